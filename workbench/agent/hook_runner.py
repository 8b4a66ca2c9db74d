"""Fires a run's hooks and logs what they did."""

import asyncio
from typing import Any

from workbench.agent.journal import Journal
from workbench.core.events import Notice, ReminderAdded
from workbench.hooks.loading import load_hooks
from workbench.hooks.manager import HookManager, fire, has_hooks
from workbench.hooks.payload import HookEvent, HookPayload
from workbench.workspace.folder_setup import FolderSetup

_SETTLE_SECONDS = 5


class HookRunner:
    def __init__(self, manager: HookManager, journal: Journal) -> None:
        self._manager = manager
        self._journal = journal
        self._observers: list[asyncio.Task[object]] = []

    async def load(self, setup: FolderSetup) -> None:
        await load_hooks(setup.python_in("hooks"), self._manager)

    def _payload(self, event: HookEvent, fields: dict[str, Any]) -> HookPayload:
        summary = self._journal.summary
        known: dict[str, Any] = {
            "run": summary.id,
            "folder": summary.folder,
            "request": summary.requests,
            "turn": summary.turns,
        }
        return HookPayload(event, **known | fields)

    async def consult(self, event: HookEvent, **fields: Any) -> tuple[HookPayload, str]:
        """Waits for the hooks. Returns their payload, and the name of one that asked or denied."""
        payload, decider = await fire(self._manager, self._payload(event, fields), self._journal.emit)
        # What belongs to one prompt or call is said each time; a standing text only when it changes.
        standing = event not in (HookEvent.USER_MESSAGE, HookEvent.PRE_TOOL)
        self._remind(f"hook:{event}", payload.inject_text, standing)
        self._remind(f"memory:{event}", "\n".join(payload.inject_memory_lines), standing=True)
        return payload, decider

    def _remind(self, source: str, text: str | None, standing: bool) -> None:
        if text and not (standing and self._journal.transcript.reminded.get(source) == text):
            self._journal.emit(ReminderAdded(source=source, text=text))

    def notify(self, event: HookEvent, **fields: Any) -> None:
        """Starts the hooks and goes on."""
        if has_hooks(self._manager, event):
            work = fire(self._manager, self._payload(event, fields), self._journal.emit)
            self._observers.append(asyncio.create_task(work))

    async def settle(self) -> None:
        """Gives the hooks started by `notify` a bounded time, and leaves none that could still log."""
        if not self._observers:
            return
        _, late = await asyncio.wait(self._observers, timeout=_SETTLE_SECONDS)
        for task in late:
            task.cancel()
        observers, self._observers = self._observers, []
        await asyncio.gather(*observers, return_exceptions=True)
        if late:
            self._journal.emit(Notice(text=f"Hooks still running after {_SETTLE_SECONDS} s were given up."))
