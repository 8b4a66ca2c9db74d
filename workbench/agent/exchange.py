"""One exchange, from mending what a crash left open to its last event. The run is owned throughout."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from workbench.agent.calls import CallPath
from workbench.agent.hook_runner import SETTLE_SECONDS
from workbench.agent.loop import Connect, pick_up_queued, work
from workbench.agent.parts import Parts
from workbench.agent.replies import Connection, keep_partial_reply
from workbench.agent.traces import export_traces
from workbench.agent.trust import load_folder_setup
from workbench.core import events as ev
from workbench.core.errors import HaltError, StorageError
from workbench.core.messages import Message
from workbench.core.proposals import ActionProposal
from workbench.hooks import HookEvent


class Exchange:
    def __init__(self, parts: Parts, connect: Connect, chosen: Collection[str], is_first: bool) -> None:
        """`is_first`: since the run was opened. `chosen` names the options that the user has set."""
        self._parts, self._connect, self._chosen, self._is_first = parts, connect, chosen, is_first
        self._calls = CallPath(parts)
        self._first_seq = parts.journal.seq + 1
        # Set when the run is closed while a question waits, which then stays in the log.
        self.leaves_question = False

    def start(self, prompt: Message | None, option_changes: dict[str, object]) -> None:
        journal, transcript = self._parts.journal, self._parts.journal.transcript
        keep_partial_reply(journal)
        journal.emit(ev.RunStarted())
        journal.change_options(**option_changes)
        # The calls of a waiting question take the path again, and so are checked against the disk.
        if prompt is not None or not transcript.question:
            self._calls.close_open_calls("the run was interrupted", "interruption")
            # Sending again what got no answer is a retry, not a second message.
            is_retry = prompt is not None and prompt.text == transcript.unanswered and not prompt.media
            pick_up_queued(journal)
            if prompt is not None and not is_retry:
                journal.emit(ev.UserMessage(message=prompt))
        journal.listeners.append(self._parts.watch.take)
        self.working = asyncio.create_task(self._work())
        self.ending = asyncio.create_task(self._see_through())

    async def _connected(self) -> Connection:
        connection = await self._connect()
        self._parts.redacted.functions.add(connection.provider.redacted)
        return connection

    async def _work(self) -> None:
        parts, journal = self._parts, self._parts.journal
        await parts.checkpoints.close_late()
        left = journal.transcript.question
        if left and not left.call_ids:
            journal.emit(ev.ApprovalWithdrawn(call_ids=()))
        await load_folder_setup(parts, self._chosen)
        await (
            self._connected()
        )  # No hook or call runs before this, since only the provider knows the keys to hide.
        if self._is_first:
            parts.hooks.report_idle(parts.tools)
            source = "resume" if journal.summary.requests else "startup"
            await parts.hooks.run_commands("SessionStart", source, source=source)
        if left and isinstance(left.proposal, ActionProposal) and left.proposal.about == "pause":
            if parts.questions.attended:
                await parts.watch.pause(journal, left)
            left = None
        await self._calls.run_open_calls(left)
        await work(parts, self._calls, self._connected)

    async def _see_through(self) -> ev.RunFinished:
        """Whatever ends the work, the log is left whole and the run is given up."""
        parts, journal = self._parts, self._parts.journal
        ending, halt = ev.RunFinished(status="completed"), None
        try:
            await self.working
        except asyncio.CancelledError:
            ending = ev.RunFinished(status="interrupted" if self.leaves_question else "stopped")
        except HaltError as error:
            ending, halt = ev.RunFinished(status="limit"), error
        except Exception as error:
            ending = ev.RunFinished(status="failed", error=ev.Failure.of(error))
        try:
            await self._wind_up(ending.status, halt)
            ending = journal.emit(ending)
        except StorageError as error:
            ending = ev.RunFinished(status="failed", error=ev.Failure.of(error))
            journal.announce(ending)
        finally:
            journal.listeners.remove(parts.watch.take)
            await journal.release()
        parts.services.in_background(
            export_traces(parts.services, journal.log.id, self._first_seq, journal.seq)
        )
        return ending

    async def _wind_up(self, status: ev.Ending, halt: HaltError | None) -> None:
        parts, journal, hooks = self._parts, self._parts.journal, self._parts.hooks
        await parts.checkpoints.finish()
        keep_partial_reply(journal)
        if halt:
            self._calls.close_open_calls("the run was stopped by a guard or a hook", halt.by)
            journal.emit(ev.Notice(text=str(halt)))
        elif status == "stopped":
            self._calls.close_open_calls("the user pressed Stop", "stop")
        elif status == "failed":
            self._calls.close_open_calls("the run failed", "failure")
        if not parts.questions.attended:  # The process is about to end.
            await parts.shell.aclose()
        parts.shell.jobs.log_endings()
        hooks.notify(HookEvent.SESSION_END, status=status)
        with suppress(TimeoutError):  # Whoever stops a run does not want to wait.
            async with asyncio.timeout(SETTLE_SECONDS if status in ("stopped", "interrupted") else None):
                await hooks.run_commands("SessionEnd", reason="other")
        await hooks.settle()
