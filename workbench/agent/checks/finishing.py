"""Decides whether an agent may finish. The check and the Stop hooks can send it back to work."""

from dataclasses import dataclass
from typing import Any

from workbench.agent.checks.final_check import FinalCheck
from workbench.agent.context import ExchangeContext
from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.approval import Approvals
from workbench.core import events as ev

_MAX_STOP_HOOK_RETRIES = 8


@dataclass
class Finishing:
    journal: Journal
    hooks: HookRunner
    final_check: FinalCheck
    _stop_hook_retries: int = 0

    async def is_done(self, *, is_first_turn: bool) -> bool:
        is_subagent = self.journal.agent is not None
        if not self._has_work() and not is_subagent:
            await self.final_check.run_if_due()
        if not self._has_work() and not is_first_turn:
            await self._run_stop_hooks()
        return not self._has_work()

    def _has_work(self) -> bool:
        return not self.journal.transcript.is_complete or bool(self.journal.queued)

    async def _run_stop_hooks(self) -> None:
        """A Stop hook that blocks gives the agent more work."""
        retries = self._stop_hook_retries
        transcript = self.journal.transcript
        replies = (message.text for message in reversed(transcript.messages) if message.role == "assistant")
        fields: dict[str, Any] = {
            "stop_hook_active": retries > 0,
            "last_assistant_message": next(replies, ""),
        }
        if transcript.started_by:
            effect, _ = await self.hooks.run_commands("SubagentStop", transcript.started_by.kind, **fields)
        else:
            effect, _ = await self.hooks.run_commands("Stop", **fields)
        self.hooks.raise_if_halted()
        if effect.block and retries >= _MAX_STOP_HOOK_RETRIES:
            text = f"A Stop hook sent the agent back {retries} times, which is the limit."
            self.journal.emit(ev.Notice(text=text))
        elif effect.block:
            text = f"A hook says that you are not done: {effect.block}"
            self.hooks.add_reminder(ev.ReminderSource.STOP_HOOK, text)
            self._stop_hook_retries += 1


def build_finishing(
    exchange: ExchangeContext, journal: Journal, hooks: HookRunner, approvals: Approvals
) -> Finishing:
    run = exchange.run
    blobs = run.services.store.blobs
    check = FinalCheck(
        journal, exchange.project, run.shell, run.checkpoints, approvals, exchange.redact, blobs
    )
    return Finishing(journal, hooks, check)
