"""Runs a command once, over an overlay of the working folder, and turns its changes into a review."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.services import Services
from workbench.agent.shell.output import exit_line, time_limit_line, with_new_directory
from workbench.agent.shell.overlays import open_overlay, why_no_overlay
from workbench.agent.shell.session import ShellSession
from workbench.agent.state.journal import Journal
from workbench.agent.state.questions import Questions
from workbench.agent.tool_calls.changes.layer_choices import (
    changed_on_disk,
    choices_by_name,
    is_ticked,
    store_chosen_contents,
    why_writing_is_denied,
)
from workbench.agent.tool_calls.changes.result_text import note_line, preview_output
from workbench.agent.tool_calls.changes.reviewed_changes import ReviewedChanges
from workbench.agent.tool_calls.checked_call import CheckedCall
from workbench.agent.tool_calls.permission_checker import PermissionChecker
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.core import events as ev
from workbench.core.decided_by import BY_USER
from workbench.core.errors import DamagedBlobError, ToolError, cause_of
from workbench.core.file_state import Transition
from workbench.core.proposals import Answer, CommandPreview, EditProposal
from workbench.core.tool import Command, ToolOutput
from workbench.policy.decision import Decision
from workbench.store.blobs import Blobs
from workbench.system.output_buffer import OutputBuffer
from workbench.system.shell_process import Exit, Launch, run_to_end
from workbench.util.tasks import run_shielded
from workbench.workspace.checkpoints.restore import folders_following
from workbench.workspace.checkpoints.state_diff import stored_changes
from workbench.workspace.file_change import FileChange
from workbench.workspace.sandbox.layer import Layer
from workbench.workspace.sandbox.overlay import effects_of

_KEPT_OUTPUT_BYTES = 20_000


@dataclass(frozen=True)
class CommandPreviews:
    journal: Journal
    working_folder: Path
    services: Services
    shell: ShellSession
    questions: Questions
    permissions: PermissionChecker
    checkpoints: Checkpoints
    results: ResultWriter

    @property
    def _blobs(self) -> Blobs:
        return self.services.store.blobs

    @property
    def _directory(self) -> Path:
        return self.journal.transcript.current_directory(self.working_folder)

    async def why_unavailable(self, command: Command) -> str:
        """Says why the command cannot be previewed, or returns "" if it can."""
        if problem := await why_no_overlay(self.services, self.working_folder, "A preview"):
            return problem
        return "A background job cannot be previewed." if command.in_background else ""

    async def run(self, checked: CheckedCall) -> None:
        """Runs the command and logs its changes. A failure raises ToolError, worded for the user."""
        command = checked.targets.command
        assert command, "only a command is offered a preview"
        folder, policy = self.working_folder, await self.permissions.policy()
        why_denied = partial(why_writing_is_denied, policy)
        try:
            async with open_overlay(self.shell, policy, Layer(folder), is_discarded=False) as overlay:
                started_ns = time.time_ns()
                exit, output = await self._run_process(overlay.launch, command, checked.call.id)
                effects = await run_shielded(
                    asyncio.to_thread(
                        effects_of, overlay.scratch, folder, started_ns, self._blobs, why_denied
                    )
                )
        except (OSError, ToolError) as error:
            raise ToolError(
                f"It could not be previewed, and nothing was changed. {cause_of(error)}"
            ) from None

        preview = CommandPreview(
            command=command.text,
            output=self.results.redact(output),
            exit_code=exit.code if exit else None,
            directory=exit.directory if exit else "",
            files=effects.files,
            folders=effects.folders,
            dropped=effects.dropped,
        )
        changes = await asyncio.to_thread(stored_changes, folder, preview.files, self._blobs)
        proposal = EditProposal(files=tuple(change.proposal for change in changes), rehearsal=preview)
        self.journal.emit(ev.CommandPreviewed(call_id=checked.call.id, proposal=proposal))

    async def _run_process(self, launch: Launch, command: Command, call_id: str) -> tuple[Exit | None, str]:
        """Returns how the command ended, which is None at its time limit, and its output."""

        def show(text: str) -> None:
            self.journal.show(ev.ToolOutputDelta(call_id=call_id, text=self.results.redact(text)))

        with OutputBuffer(show, _KEPT_OUTPUT_BYTES) as buffer:
            exit = await run_to_end(
                launch, command.text, self._directory, command.seconds, buffer.add, command.stdin
            )
        lines = [buffer.raw.rstrip("\n")]
        if exit is None:
            lines.append(time_limit_line(command))
        elif exit.code:
            lines.append(exit_line(exit.code))
        if exit and exit.has_survivors:
            lines.append("[What it left running was ended.]")
        return exit, "\n".join(filter(None, lines))

    async def review(self, checked: CheckedCall, proposal: EditProposal) -> ReviewedChanges | None:
        """Asks which of a preview's changes to keep. Returns None if the command is to run for real."""
        preview = proposal.rehearsal
        assert preview
        assert checked.targets.command
        try:
            changes = await asyncio.to_thread(
                lambda: [FileChange.stored(file, self._blobs) for file in proposal.files]
            )
        except DamagedBlobError:
            raise ToolError("The changes of its preview are lost, and nothing was applied.") from None
        answer, conflicts = await self._ask_until_settled(checked.call.id, proposal, changes)
        if answer.runs_for_real:
            if answer.note:
                self.journal.emit(ev.ReminderAdded(source="note", text=note_line(answer.note)))
            return None

        policy = await self.permissions.policy()
        writes, failures = await asyncio.to_thread(
            store_chosen_contents, self._blobs, policy, proposal, changes, answer, conflicts
        )
        preface = checked.preface
        if preview.command != checked.targets.command.text:  # The user's edit of it came before a restart.
            preface = f"The user changed the command to:\n{preview.command}\n\n"
        directory_before = self._directory

        def describe(made: Mapping[str, Transition], failed: Mapping[str, str]) -> list[ToolOutput]:
            output = preview_output(
                preview, changes, choices_by_name(proposal, answer), made, failed, answer, policy.may_quote
            )
            if os.path.isdir(preview.directory):
                output = with_new_directory(output, self.working_folder, directory_before, preview.directory)
            return [replace(output, text=preface + output.text)]

        decision = Decision("allow", BY_USER, "It was previewed.", sandboxed=True)
        return ReviewedChanges(
            self.results,
            self.working_folder,
            [replace(checked, decision=decision)],
            proposal,
            answer,
            writes,
            failures,
            describe,
            folders_following(preview.folders, preview.files, writes, with_empty=True),
        )

    async def _ask_until_settled(
        self, call_id: str, proposal: EditProposal, changes: Sequence[FileChange]
    ) -> tuple[Answer, tuple[str, ...]]:
        """Asks again whenever a ticked file has changed on disk. Returns the answer and all such files."""
        assert proposal.rehearsal
        conflicts = await asyncio.to_thread(changed_on_disk, self.working_folder, proposal.rehearsal)
        if not self.questions.attended:
            return Answer(approved=False), conflicts
        while True:
            question = ev.ApprovalRequested(
                call_ids=(call_id,), reason="", proposal=proposal, stale=conflicts, asked_by=str(BY_USER)
            )
            answer = await self.questions.ask(self.journal, question, changes)
            if not answer.approved:
                return answer, conflicts
            await self.checkpoints.wait_until_warm()
            conflicts = await asyncio.to_thread(changed_on_disk, self.working_folder, proposal.rehearsal)
            choices = choices_by_name(proposal, answer)
            ticked = {name for name in choices if is_ticked(choices[name])}
            new_conflicts = set(conflicts) - set(question.stale)
            if ticked.isdisjoint(new_conflicts):
                return answer, conflicts
