"""Lists the states that a run's folder went through, and lays any of them over the folder as it is now."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.agent.history.file_history import folder_mode_of, state_of
from workbench.core import events as ev
from workbench.core.file_state import FileState, FolderTransition
from workbench.store.blobs import Blobs
from workbench.store.log_reader import RunLog
from workbench.workspace.checkpoints.tree import differences, entry_at, is_skipped
from workbench.workspace.file_change import FileChange
from workbench.workspace.sandbox.layer import Layer, can_be_layered

Version = FileState | bytes | None


@dataclass(frozen=True)
class RunStep:
    """One change to the folder, which lies between two checkpoints."""

    before: ev.CheckpointTaken
    after: ev.CheckpointTaken
    # This is None for a change that no call made.
    call_id: str | None = None
    # The edits of one reply share their checkpoints. Each is a step, which leaves the later ones out.
    edits: ev.EditsSettled | None = None
    later_calls: frozenset[str] = frozenset()

    @property
    def is_checkpoint(self) -> bool:
        """Whether the folder has really been in the state after this step."""
        return not self.later_calls


class RunSteps:
    """Step 0 stands for the start of the run. Everything here reads the disk."""

    def __init__(self, log: RunLog, blobs: Blobs) -> None:
        self._blobs = blobs
        self.steps = list(_read_steps(log))
        # The ignored files that edits have changed are in no checkpoint. These are as the run found them.
        self._uncovered: dict[str, FileState | None] = {}
        for step in self.steps:
            if step.edits is None:
                continue
            for file in step.edits.proposal.files:
                if can_be_layered(file.name) and is_skipped(entry_at(blobs, step.after.tree, file.name)):
                    before = FileState(kind="file", ref=file.before) if file.before else None
                    self._uncovered.setdefault(file.name, before)

    def layer_of(self, index: int, folder: Path, tree_now: str) -> Layer:
        """Returns what turns the folder into the state after that step. What no checkpoint covers stays."""
        files: dict[str, Version] = {}
        folders = {}
        for path, now, then in differences(self._blobs, tree_now, self._tree_of(index)):
            if is_skipped(then) or (then is None and is_skipped(now)):
                continue
            if state_of(now) != state_of(then):
                files[path] = state_of(then)
            if folder_mode_of(now) != folder_mode_of(then):
                folders[path] = FolderTransition(before=folder_mode_of(now), after=folder_mode_of(then))
        files |= self._edited_files(index)
        return Layer(folder, files, folders, lambda path, state: self._blobs.get(state.ref))

    def changes_of(self, index: int) -> dict[str, tuple[Version, Version]]:
        """Returns each file that the step changed, as it was before and after it."""
        trees = (self._tree_of(index - 1), self._tree_of(index))
        edited = (self._edited_files(index - 1), self._edited_files(index))
        paths = {*edited[0], *edited[1]}
        for path, old, new in differences(self._blobs, *trees):
            if not is_skipped(old) and not is_skipped(new):
                paths.add(path)

        def version_of(path: str, side: int) -> Version:
            return edited[side].get(path, state_of(entry_at(self._blobs, trees[side], path)))

        return {path: (version_of(path, 0), version_of(path, 1)) for path in sorted(paths)}

    def _tree_of(self, index: int) -> str:
        step = self.steps[index]
        return step.after.tree if step.is_checkpoint else step.before.tree

    def _edited_files(self, index: int) -> dict[str, Version]:
        """Returns the files that are not as the step's tree has them."""
        files: dict[str, Version] = dict(self._uncovered)
        for step in self.steps[: index + 1]:
            if step.edits and step.is_checkpoint:
                for file in step.edits.proposal.files:
                    if file.name in self._uncovered and file.path in step.edits.written:
                        files[file.name] = FileState(kind="file", ref=step.edits.written[file.path])
        step = self.steps[index]
        if step.edits and not step.is_checkpoint:
            files |= self._partly_edited_files(step.edits, step.later_calls)
        return files

    def _partly_edited_files(self, edits: ev.EditsSettled, later_calls: frozenset[str]) -> dict[str, bytes]:
        files = {}
        for index, file in enumerate(edits.proposal.files):
            if file.path not in edits.written or not can_be_layered(file.name):
                continue
            choices = [
                choice.model_copy(update={"keep": choice.keep and later_calls.isdisjoint(hunk.call_ids)})
                for hunk, choice in zip(file.hunks, edits.answer.choices_for(index, file), strict=True)
            ]
            if any(choice.keep for choice in choices):
                files[file.name] = FileChange.stored(file, self._blobs).result(choices) or b""
        return files


def _read_steps(log: RunLog) -> Iterator[RunStep]:
    """Every branch of the conversation counts, since a rewind of the conversation changes no file."""
    previous = None
    edits = None
    for event in log.since_import("checkpoint.taken", "edits.settled"):
        if isinstance(event, ev.EditsSettled):
            edits = event
        elif isinstance(event, ev.CheckpointTaken):
            if previous is None:
                yield RunStep(event, event)
            elif previous.tree != event.tree or (edits and edits.written):
                yield from _steps_between(previous, event, edits)
            previous = event
            edits = None


def _steps_between(
    before: ev.CheckpointTaken, after: ev.CheckpointTaken, edits: ev.EditsSettled | None
) -> Sequence[RunStep]:
    call_ids = after.call_ids if after.moment == "after" else ()
    step = RunStep(before, after, call_ids[-1] if call_ids else None, edits)
    if edits is None or edits.proposal.rehearsal:
        return [step]
    # A hunk that several calls have worked on belongs to the last of them.
    authors = {
        max(hunk.call_ids, key=edits.call_ids.index)
        for index, file in enumerate(edits.proposal.files)
        for hunk, choice in zip(file.hunks, edits.answer.choices_for(index, file), strict=True)
        if choice.keep and file.path in edits.written and hunk.call_ids
    }
    ordered = [call_id for call_id in edits.call_ids if call_id in authors]
    steps = [
        replace(step, call_id=call_id, later_calls=frozenset(ordered[position + 1 :]))
        for position, call_id in enumerate(ordered)
    ]
    return steps or [step]
