"""Works out what one file would hold without a run's changes, and with everybody else's.

The run's steps are first combined, oldest first, into its net change to the file. What the run or an undo has
already taken back drops out there, so it is not undone again if the user later makes the same change. The net
change is then taken out of the file as it is on the disk.

If the steps say what has been committed since, that drops out of the net change too, and is not undone.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from workbench.core.file_state import FileState, is_same_state
from workbench.workspace.checkpoints.restore import state_at
from workbench.workspace.checkpoints.shared_changes import advance_base, is_executable
from workbench.workspace.checkpoints.tree import BlobReader
from workbench.workspace.checkpoints.undo.undo_types import Step, Undo, UndoPlan
from workbench.workspace.files import digest
from workbench.workspace.text.three_way_merge import three_way_merge


class UnstorableFileError(Exception):
    """The store cannot keep a copy of what is at the path, so an undo must not replace it."""


class _MergeConflictError(Exception):
    pass


class _Change(NamedTuple):
    """The net effect of some steps on the file. A state of None means that there is no such file."""

    before: FileState | None
    after: FileState | None
    steps: tuple[Step, ...]


class _Reverted(NamedTuple):
    """How far a file's changes could be taken out of it, going from the latest to the earliest."""

    state: FileState | None
    is_complete: bool
    # The earliest step that was taken out, or None if not even the latest change could be.
    earliest_step: Step | None


class FileUndoPlanner:
    def __init__(self, plan: UndoPlan, path: str, blobs: BlobReader) -> None:
        self._plan, self._path, self._blobs = plan, path, blobs
        self._has_merged = False

    @cached_property
    def _now(self) -> FileState | None:
        return state_at(self._plan.folder / self._path)

    def plan(self, steps: Sequence[Step]) -> Undo | None:
        """Takes the steps that changed the file. Returns None if nothing of the run's is left in it."""
        changes = self._net_changes(steps)
        if not changes or self._is_committed(self._now, steps[-1]):
            return None
        reverted = self._revert_all(changes)
        if reverted.is_complete:
            return self._undo_to(self._with_committed(reverted.state, self._now, steps[-1]), changes)

        original_states = (changes[0].before, steps[0].files[self._path].before)
        if not any(is_same_state(self._now, state) for state in original_states):
            conflict = "deleted since" if self._now is None else "changed since in the same place"
            return self._undo_to(changes[0].before, changes, merge_conflict=conflict)

        # The file is as the run found it, but somebody had built on the run's change in between. Their
        # version comes back if the run replaced it, and not if they or an undo did.
        if reverted.earliest_step and not reverted.earliest_step.is_restore:
            return self._undo_to(reverted.state, changes)
        return None

    def _undo_to(
        self, target: FileState | None, changes: Sequence[_Change], merge_conflict: str = ""
    ) -> Undo | None:
        if is_same_state(target, self._now):
            return None
        if self._now and self._now.kind == "other":
            raise UnstorableFileError
        steps = [step for change in changes for step in change.steps]
        doubts = [step.doubts[self._path] for step in steps if self._path in step.doubts]
        doubt = next(iter(doubts), "")
        is_merge_result = self._has_merged and target is not None and target.ref in self._plan.merges
        return Undo(
            self._path,
            self._now,
            target,
            with_run=changes[-1].after if merge_conflict else self._now,
            commands=tuple(dict.fromkeys(step.command for step in steps if step.command is not None)),
            is_merged=not merge_conflict and is_merge_result,
            conflict=merge_conflict or doubt,
            doubt=doubt,
            has_edits_of_others=bool(merge_conflict) and len(changes) > 1,
        )

    def _net_changes(self, steps: Sequence[Step]) -> list[_Change]:
        """Combines the steps. Several changes remain only if somebody changed the same lines in between."""
        changes: list[_Change] = []
        for step in steps:
            transition = step.files[self._path]
            change = _Change(transition.before, transition.after, (step,))
            if changes and self._is_committed(transition.before, changes[-1].steps[-1]):
                changes.clear()
            if changes and (combined := self._combine(changes[-1], change)):
                changes.pop()
                change = combined
            if is_same_state(change.before, change.after):
                change = self._from_doubtful_content(change)
            change = change._replace(before=self._with_committed(change.before, change.after, step))
            if not is_same_state(change.before, change.after):
                changes.append(change)
        return changes

    def _is_committed(self, state: FileState | None, since: Step) -> bool:
        """Says whether the file has been committed since that step, in exactly this state."""
        if self._path not in since.committed:
            return False
        committed = since.committed[self._path]
        if state is None or committed is None:
            return state is committed
        has_mode = state.mode is None or is_executable(state) == is_executable(committed)
        return has_mode and state.has_content_of(committed)

    def _with_committed(
        self, before: FileState | None, after: FileState | None, since: Step
    ) -> FileState | None:
        """Returns `before` with what has been committed, since that step, of the change to `after`."""
        if self._path not in since.committed:
            return before
        return advance_base(before, after, since.committed[self._path], self._bytes_of, self._plan.merges)

    def _combine(self, earlier: _Change, later: _Change) -> _Change | None:
        """Returns one change that does both, and whose `before` has what others changed between the two.

        Returns None if they changed the same lines as the earlier one.
        """
        between = _with_mode_of(later.before, earlier.after)
        earlier = earlier._replace(
            before=_with_mode_of(earlier.before, between), after=_with_mode_of(earlier.after, between)
        )
        try:
            before = self._revert(earlier, between)
        except _MergeConflictError:
            return None
        return _Change(before, _with_mode_of(later.after, between), earlier.steps + later.steps)

    def _from_doubtful_content(self, change: _Change) -> _Change:
        """Takes steps that cancel out. If the run replaced what may be the user's work, that is offered back.

        The result keeps the doubtful step, so undoing it is a conflict.
        """
        later_step = None
        for step in reversed(change.steps):
            if self._path in step.doubts:
                if later_step and (replaced := later_step.files[self._path].before):
                    return change._replace(before=replaced)
                break
            later_step = step
        return change

    def _revert_all(self, changes: Sequence[_Change]) -> _Reverted:
        state = self._now
        earliest_step = None
        for change in reversed(changes):
            try:
                state = self._revert(change, state)
            except _MergeConflictError:
                return _Reverted(state, is_complete=False, earliest_step=earliest_step)
            earliest_step = change.steps[0]
        return _Reverted(state, is_complete=True, earliest_step=earliest_step)

    def _revert(self, change: _Change, state: FileState | None) -> FileState | None:
        """Returns the state with the change taken out of it. Raises _MergeConflictError."""
        before, after = change.before, change.after
        if is_same_state(state, before):
            return state
        if state and before and after and state.kind == before.kind == after.kind == "file":
            mode = before.mode if before.mode is not None and state.mode == after.mode else state.mode
            return FileState(kind="file", ref=self._revert_content(before, after, state), mode=mode)
        was_too_big_and_is_gone = state is None and after is not None and after.kind == "other"
        if is_same_state(state, after) or was_too_big_and_is_gone:
            return before
        raise _MergeConflictError

    def _revert_content(self, before: FileState, after: FileState, state: FileState) -> str:
        """Returns the digest of the content without the change, merging if others have changed it too."""
        if state.ref == after.ref:
            return before.ref
        if before.ref in (state.ref, after.ref):
            return state.ref
        data = three_way_merge(self._bytes_of(after), self._bytes_of(state), self._bytes_of(before))
        if data is None:
            raise _MergeConflictError
        ref = digest(data)
        self._plan.merges[ref] = data
        self._has_merged = True
        return ref

    def _bytes_of(self, state: FileState) -> bytes:
        return self._plan.bytes_of(state, self._path, self._now, self._blobs)


def _with_mode_of(state: FileState | None, other: FileState | None) -> FileState | None:
    """Fills in a missing mode. An edit records none, since it keeps the one that the file has."""
    if state and other and state.mode is None and state.kind == "file":
        return state.model_copy(update={"mode": other.mode})
    return state
