"""Writes what the user has kept of a review, whether its changes came from edits or from a preview."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workbench.agent.history.apply import apply_changes, describe_failures
from workbench.agent.tool_calls.checked_call import CheckedCall, ExpectedChanges
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.core.events import EditsSettled, Notice
from workbench.core.file_state import FolderTransition, Transition
from workbench.core.proposals import Answer, EditProposal
from workbench.core.tool import ToolOutput
from workbench.util.tasks import in_slices, run_shielded

# Takes the changes that were made and the reasons why others were not, both by file name.
# Returns each call's output.
DescribeOutcome = Callable[[Mapping[str, Transition], Mapping[str, str]], Sequence[ToolOutput]]


@dataclass(frozen=True)
class ReviewedChanges:
    """A review that has its answer. If that is a denial, applying it only logs the results."""

    results: ResultWriter
    working_folder: Path
    calls: Sequence[CheckedCall]
    proposal: EditProposal
    answer: Answer
    # By file name, the changes to make, and why any other that the user kept cannot be made.
    writes: Mapping[str, Transition]
    failures: Mapping[str, str]
    describe_outcome: DescribeOutcome
    folders: Mapping[str, FolderTransition] = field(default_factory=dict)

    @property
    def _call_ids(self) -> tuple[str, ...]:
        return tuple(checked.call.id for checked in self.calls)

    async def expected_changes(self) -> ExpectedChanges | None:
        if not self.answer.approved:
            return None
        return ExpectedChanges(self._call_ids, writes=self.writes)

    async def apply(self) -> None:
        # Once the first byte may have been written, Stop waits for the truthful result.
        await run_shielded(self._write_and_log())

    async def _write_and_log(self) -> None:
        journal = self.results.journal
        failures = dict(self.failures)
        if self.answer.approved:
            async for checked in in_slices(self.calls):
                self.results.start(checked)
            new_failures = await apply_changes(
                journal, self.results.blobs, self.working_folder, self.writes, self.folders
            )
            # An edit's own result shows its failure. A preview has one result for all of its files.
            if new_failures and self.proposal.rehearsal:
                journal.emit(Notice(text=describe_failures(new_failures, "applied")))
            failures |= new_failures

        made = {name: change for name, change in self.writes.items() if name not in failures}
        outputs = await asyncio.to_thread(self.describe_outcome, made, failures)
        journal.emit(self._settled_event(made, failures))
        async for checked, output in in_slices(zip(self.calls, outputs, strict=True)):
            self.results.finish(checked.call, output, checked.decision.by)

    def _settled_event(self, made: dict[str, Transition], failures: Mapping[str, str]) -> EditsSettled:
        proposed_paths = {file.name: file.path for file in self.proposal.files}

        def path_of(name: str) -> str:
            return proposed_paths.get(name) or str(self.working_folder / name)

        written = {}
        for name, change in made.items():
            if change.after and change.after.kind == "file":
                written[path_of(name)] = change.after.ref
        return EditsSettled(
            call_ids=self._call_ids,
            proposal=self.proposal,
            answer=self.answer,
            written=written,
            failed={path_of(name): cause for name, cause in failures.items()},
            made=made if self.proposal.rehearsal else None,
        )
