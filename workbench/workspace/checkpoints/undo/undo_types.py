"""What goes into planning an undo, and what comes out."""

from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Literal

from workbench.core.file_state import FileState, FolderTransition, Transition
from workbench.workspace.checkpoints.scan import IGNORED
from workbench.workspace.checkpoints.tree import BlobReader
from workbench.workspace.files import read_file
from workbench.workspace.search.gitignore import ALWAYS_IGNORED


@dataclass
class Step:
    """What one group of edits, one command or one restore did. Paths are relative, if inside the folder."""

    files: dict[str, Transition]
    folders: dict[str, FolderTransition] = field(default_factory=dict)
    # The command or job, if the changes are known only by comparing the checkpoints around it.
    command: str | None = None
    is_restore: bool = False
    # Why a file's change may be somebody else's, and why a file may hold the only copy of something.
    doubts: dict[str, str] = field(default_factory=dict)
    only_copies: dict[str, str] = field(default_factory=dict)
    # Why each path is not covered, and those of them that were seen to disappear or to change.
    uncovered: dict[str, str] = field(default_factory=dict)
    removed_uncovered: list[str] = field(default_factory=list)
    changed_uncovered: list[str] = field(default_factory=list)
    # What to tell the user has happened to a path that is not covered.
    uncovered_outcomes: dict[str, Literal["made", "removed", "changed"]] = field(default_factory=dict)
    # The new size of each file, where that is known without reading it.
    sizes: dict[str, int] = field(default_factory=dict)
    # The commit that was checked out when the step began, or "".
    head: str = ""
    # If what is committed is to be left out: what HEAD has for each file that was committed since the step.
    committed: dict[str, FileState | None] = field(default_factory=dict)

    def describe_uncovered(self, path: str) -> str:
        if outcome := self.uncovered_outcomes.get(path):
            return f"{self.uncovered[path]}, and {outcome}"
        return self.uncovered[path]


@dataclass(frozen=True)
class Undo:
    """How one file is taken back. A state of None means that there is no such file."""

    path: str
    now: FileState | None
    # The file as it would be without the run. If that cannot be merged, as it was before the run touched it.
    target: FileState | None
    # The file with all of the run's changes. It is `now`, unless it cannot be merged.
    with_run: FileState | None
    commands: tuple[str, ...] = ()
    is_merged: bool = False
    # Why it is left alone unless the user says otherwise.
    conflict: str = ""
    # Why the change may not be the run's at all.
    doubt: str = ""
    # Whether the way from `target` to `with_run` includes edits that others made between two of the run's.
    has_edits_of_others: bool = False


@dataclass(frozen=True)
class UndoPlan:
    folder: Path
    undos: list[Undo]
    folders: dict[str, FolderTransition]
    # Why the undo does not reach each of these paths. It includes the `impossible` ones.
    uncovered: dict[str, str]
    # The results of merging, which are in no store yet, by their digest.
    merges: dict[str, bytes]
    # The files that hold a known change of the run which not even force can undo, and why.
    impossible: dict[str, str] = field(default_factory=dict)

    @property
    def uncovered_changes(self) -> dict[str, str]:
        """The uncovered paths that may hold a change that matters. Caches and mere ignored files do not."""
        return {
            path: reason
            for path, reason in self.uncovered.items()
            if reason != IGNORED and PurePath(path).name not in ALWAYS_IGNORED
        }

    def bytes_of(self, state: FileState, path: str, now: FileState | None, blobs: BlobReader) -> bytes:
        """Returns the content of one of a file's states. `now` is the state that it has on the disk."""
        if state.has_content_of(now):
            return read_file(self.folder / path) or b""
        if state.ref in self.merges:
            return self.merges[state.ref]
        return blobs.get(state.ref)
