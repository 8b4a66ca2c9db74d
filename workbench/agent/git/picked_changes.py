"""Turns the hunks that the user has ticked into changes that git can commit, or print as a patch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from workbench.core.errors import StalePlanError
from workbench.core.file_state import FileState, FileVersions
from workbench.workspace.checkpoints.restore import is_in_state
from workbench.workspace.checkpoints.shared_changes import is_executable
from workbench.workspace.checkpoints.state_diff import renames_in
from workbench.workspace.checkpoints.tree import BlobReader, content_unless_lost
from workbench.workspace.checkpoints.undo.undo_types import Undo
from workbench.workspace.files import EMPTY_FILE
from workbench.workspace.git.change_list import ChangeList
from workbench.workspace.git.commits.commit_tree import PickedChange, describe_clash
from workbench.workspace.git.commits.version_merge import ConflictError, apply_change
from workbench.workspace.git.isolated import find_git
from workbench.workspace.git.objects import EXECUTABLE_MODE, FILE_MODE, LINK_MODE, Version
from workbench.workspace.git.patch import make_patch
from workbench.workspace.git.repository import find_repository


def pick_everything(changes: ChangeList) -> FileVersions:
    return {undo.path: undo.with_run for undo in changes.plan.undos}


@dataclass(frozen=True)
class PickedChanges:
    """Every method reads the disk."""

    changes: ChangeList
    picks: FileVersions
    blobs: BlobReader

    @property
    def prefix(self) -> str:
        """The working folder's path in its repository."""
        folder = self.changes.plan.folder
        repository = find_repository(folder)
        return repository.prefix_of(folder) if repository and repository.work_tree else ""

    def for_commit(self) -> tuple[list[PickedChange], dict[str, str]]:
        """Returns the changes that git can take, and why some of them must not be committed."""
        prefix = self.prefix
        picked_changes = []
        obstacles = {}
        origins = self._origins_of_renamed_files()
        for undo in self._picked_undos():
            if undo.path in self.changes.never_committed:
                continue
            base, picked = self._sides_of(undo)
            if obstacle := self._obstacle_on_disk(undo, base, picked):
                obstacles[prefix + undo.path] = obstacle
            else:
                earlier_versions = partial(self._versions_written, undo)
                renamed_from = None
                origin = origins.get(undo.path)
                if picked and origin and (old_version := self._version_of(origin, origin.target)):
                    renamed_from = (prefix + origin.path, old_version)
                picked_changes.append(
                    PickedChange(prefix + undo.path, base, picked, earlier_versions, renamed_from)
                )
        return picked_changes, obstacles

    def as_patch(self, *, has_binary_data: bool = True) -> bytes:
        """Paths are relative to the repository, as in git's own patches. Files outside it are left out."""
        prefix = self.prefix
        old, new = {}, {}
        for undo in self._picked_undos():
            if os.path.isabs(undo.path) or ".git" in undo.path.lower().split("/"):
                continue
            base, picked = self._sides_of(undo)
            if base:
                old[prefix + undo.path] = base
            if picked:
                new[prefix + undo.path] = picked
        return make_patch(find_git(self.changes.plan.folder), old, new, has_binary_data=has_binary_data)

    def _origins_of_renamed_files(self) -> dict[str, Undo]:
        """Maps each file's new path to the change of its old one. It may have been renamed several times."""
        old_paths: dict[str, str] = {}
        for step in self.changes.steps:
            for old, new in renames_in(step.files).items():
                state = step.files[old].before
                if state and state.ref != EMPTY_FILE:  # Empty files are all alike.
                    old_paths[new] = old_paths.pop(old, old)
        undos = {undo.path: undo for undo in self.changes.plan.undos}
        return {new: undos[old] for new, old in old_paths.items() if old in undos and old != new}

    def _picked_undos(self) -> list[Undo]:
        return [undo for undo in self.changes.plan.undos if undo.path in self.picks]

    def _sides_of(self, undo: Undo) -> tuple[Version | None, Version | None]:
        """Returns the file without the picked change, and with it."""
        base = self._version_of(undo, undo.target)
        pick = self.picks[undo.path]
        whole = self._version_of(undo, undo.with_run)
        picked = Version(whole.mode, pick) if whole and isinstance(pick, bytes) else whole
        # What was read of the file on the disk has to be what the user has seen.
        if not is_in_state(self.changes.plan.folder / undo.path, _without_mode(undo.now)):
            raise StalePlanError(undo.path)
        return base, picked

    def _version_of(self, undo: Undo, state: FileState | None) -> Version | None:
        if state is None or state.kind == "other":
            return None
        if state.kind == "link":
            return Version(LINK_MODE, os.fsencode(state.ref))
        # An edit records no mode, since it keeps the one that the file has.
        with_mode = undo.now if state.mode is None and undo.now else state
        mode = EXECUTABLE_MODE if is_executable(with_mode) else FILE_MODE
        return Version(mode, self.changes.plan.bytes_of(state, undo.path, undo.now, self.blobs))

    def _obstacle_on_disk(self, undo: Undo, base: Version | None, picked: Version | None) -> str:
        """A change that somebody has since changed again is no longer in the folder to be committed."""
        if undo.with_run == undo.now:
            return ""
        if undo.has_edits_of_others or (undo.with_run and undo.with_run.kind == "other"):
            return describe_clash([], "an edit that somebody else made between two of the run's")
        now = self._version_of(undo, undo.now)
        if now is None:
            return "the file has been deleted since"
        try:
            has_the_change = apply_change(base, picked, now) == now
        except ConflictError as conflict:
            return describe_clash(conflict.lines, "a later edit to the same lines")
        return "" if has_the_change else "the change has been taken back since"

    def _versions_written(self, undo: Undo) -> Iterator[Version | None]:
        """Yields the file as each of the run's steps left it, the latest first."""
        for step in reversed(self.changes.steps):
            if undo.path not in step.files:
                continue
            state = step.files[undo.path].after
            if state is None or state.kind == "link":
                yield self._version_of(undo, state)
            elif state.kind == "file" and (data := content_unless_lost(self.blobs, state.ref)) is not None:
                yield Version(FILE_MODE, data)


def _without_mode(state: FileState | None) -> FileState | None:
    return state.model_copy(update={"mode": None}) if state else None
