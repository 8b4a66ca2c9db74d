"""Runs the PostToolUse command hooks, and shows what they change as plainly as an edit."""

import asyncio
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.history.file_history import compare
from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.changes.result_text import describe_hook_changes
from workbench.agent.tool_calls.permission_checker import PermissionChecker
from workbench.agent.tool_calls.results.storage import MAX_CHARACTERS
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.core import events as ev
from workbench.core.proposals import EditProposal
from workbench.hooks.claude_format import call_fields, result_fields
from workbench.store.blobs import Blobs
from workbench.util.text import one_line
from workbench.workspace.checkpoints.state_diff import stored_changes
from workbench.workspace.file_change import FileChange

_MAX_SHOWN_FILES = 200


def _shortened(text: str) -> str:
    if len(text) <= MAX_CHARACTERS:
        return text
    half = MAX_CHARACTERS // 2
    return f"{text[:half]}\n[… The middle is left out here, of {len(text):,} characters. …]\n{text[-half:]}"


@dataclass(frozen=True)
class PostToolHooks:
    journal: Journal
    working_folder: Path
    hooks: HookRunner
    permissions: PermissionChecker
    checkpoints: Checkpoints
    blobs: Blobs

    async def run(self, results: ResultWriter, *, is_read_only: bool) -> None:
        """Runs PostToolUse for each call that succeeded, and PostToolUseFailure for each that failed."""
        commands = set()
        for event, finished in (("PostToolUse", results.succeeded), ("PostToolUseFailure", results.failed)):
            for call, _ in finished:
                commands |= {hook.command for hook in self.hooks.commands_for(event, call.name)}
        if not commands:
            return
        if is_read_only:
            await self._run_commands(results)
            return

        call_ids = tuple(call.id for call, _ in (*results.succeeded, *results.failed))
        name = one_line(", ".join(sorted(commands)), 200)
        async with self.checkpoints.around(call_ids, command=f"the hook {name}") as taken:
            await self._run_commands(results)
        before, after = taken
        if before.tree == after.tree:
            return
        if changes := await asyncio.to_thread(self._changes_between, before, after):
            proposal = EditProposal(files=tuple(change.proposal for change in changes))
            self.journal.emit(ev.HookChangedFiles(name=name, call_ids=call_ids, proposal=proposal))
            text = describe_hook_changes(changes, self.journal.transcript.seen_files)
            self.hooks.add_reminder("hook:changes", text)

    async def _run_commands(self, results: ResultWriter) -> None:
        for call, output in results.succeeded:
            matches_rule = partial(self.permissions.matches_rule, call)
            fields = result_fields(call, output, self.working_folder)
            effect, _ = await self.hooks.run_commands("PostToolUse", call.name, matches_rule, **fields)
            if call.id in self.journal.transcript.unchecked_results:
                is_replaced = effect.output is not None and effect.output != output.text
                replacement = _shortened(results.redact(str(effect.output))) if is_replaced else None
                self.journal.emit(ev.ResultChecked(call_id=call.id, replacement=replacement))
        for call, output in results.failed:
            matches_rule = partial(self.permissions.matches_rule, call)
            fields = call_fields(call, self.working_folder) | {"error": output.text}
            await self.hooks.run_commands("PostToolUseFailure", call.name, matches_rule, **fields)

    def withhold_unchecked_results(self) -> None:
        """A stop or a crash can come between a result and the hook that would have redacted it."""
        for call_id, result in list(self.journal.transcript.unchecked_results.items()):
            text = f"The call ran ({result.summary}), but its result is withheld: a hook did not check it."
            self.journal.emit(ev.ResultChecked(call_id=call_id, replacement=text))

    def _changes_between(self, before: ev.CheckpointTaken, after: ev.CheckpointTaken) -> list[FileChange]:
        files = compare(before, after, self.blobs).files
        return stored_changes(self.working_folder, dict(islice(files.items(), _MAX_SHOWN_FILES)), self.blobs)
