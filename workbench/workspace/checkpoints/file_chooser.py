"""Applies the limits to a project that is over them, again and again as its files change."""

from collections.abc import Iterable
from pathlib import Path

from workbench.util.file_stamps import Stamp, file_stamp
from workbench.workspace.checkpoints.limits import Candidate, FolderFiles, by_priority, past_the_limits
from workbench.workspace.checkpoints.walk import Walk, parent_of
from workbench.workspace.git.queries import tracked_files
from workbench.workspace.git.repository import find_repository


class FileChooser:
    """Remembers which files git tracks in each folder, so that choosing again does not look at every file."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._index_stamp: Stamp | None = None
        self._tracked: set[str] = set()
        self._folders: dict[str, FolderFiles] = {}

    def forget(self, prefixes: Iterable[str]) -> None:
        """Call this for the folders whose files have changed."""
        for prefix in prefixes:
            self._folders.pop(prefix, None)

    def past_the_limits(self, walk: Walk) -> dict[str, dict[str, str]]:
        """Returns the files to leave out, by folder and name, each with the limit that it is past."""
        self._read_index()
        # A folder's crowding is its number of files, times the number of subfolders at each level above.
        # Data sets score high, whether they are flat or spread over many folders.
        siblings_above = {"": 1}
        ranked = []
        for prefix, folder in walk.folders.items():
            for name in folder.subfolders:
                siblings_above[f"{prefix}{name}/"] = siblings_above[prefix] * len(folder.subfolders)
            if prefix not in self._folders:
                self._folders[prefix] = FolderFiles.of(prefix, folder.file_sizes(), self._tracked)
            ranked.append((siblings_above[prefix] * folder.file_count, prefix))
        return past_the_limits([self._folders[prefix] for _, prefix in sorted(ranked)], walk.limits)

    def best_first(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        self._read_index()
        return by_priority(
            Candidate(each.prefix, each.name, each.size, each.path in self._tracked) for each in candidates
        )

    def _read_index(self) -> None:
        repository = find_repository(self._root)
        stamp = file_stamp(repository.git_dir / "index") if repository else None
        if stamp != self._index_stamp:
            tracked = tracked_files(self._root)
            self.forget(map(parent_of, tracked ^ self._tracked))
            self._index_stamp, self._tracked = stamp, tracked
