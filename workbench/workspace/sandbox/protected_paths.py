"""Finds the secrets, and the files that rules protect, in the folders that a sandbox can write to."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from workbench.system.folder_watcher import FolderCache
from workbench.workspace.search.gitignore import NEVER_ENTERED
from workbench.workspace.sensitive_paths import PROTECTED_NAMES, is_secret_file

_MAX_SCANNED = 200_000


class Restriction(Protocol):
    """The paths that the user's rules keep from being read, or from being written."""

    @property
    def rules(self) -> Sequence[object]: ...

    @property
    def patterns(self) -> Sequence[str]: ...

    @property
    def starts(self) -> Sequence[str]: ...

    def covers(self, path: str, is_folder: bool = False) -> bool: ...

    def is_lifted_by_renaming(self, folder: Path, path: Path) -> bool: ...

    def hard_linked_inodes(self) -> dict[int, str]: ...


class _Found(NamedTuple):
    """What one folder holds, without its subfolders."""

    hidden: list[str]
    read_only: list[str]
    subfolders: list[str]
    entries: int


class ProtectedPaths:
    """Finds the paths to hide or make read-only, and reads again only the folders that have changed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inputs: object = None
        self._cache: FolderCache[_Found] = FolderCache([])
        self._hidden: set[str] = set()
        self._read_only: set[str] = set()

    def find(
        self, folders: Sequence[Path], closed: set[str], unreadable: Restriction, unwritable: Restriction
    ) -> tuple[set[str], set[str]]:
        """Returns the paths to hide, and those to make read-only. The `closed` folders are not entered."""
        hidden_inodes, read_only_inodes = unreadable.hard_linked_inodes(), unwritable.hard_linked_inodes()

        def read(folder: str) -> _Found:
            entries: list[os.DirEntry[str]] = []
            with contextlib.suppress(OSError), os.scandir(folder) as listing:
                entries = list(listing)
            found = _Found([], [], [], len(entries))
            for entry in entries:
                path, is_folder = entry.path, entry.is_dir(follow_symlinks=False)
                if (
                    is_secret_file(path)
                    or unreadable.covers(path, is_folder)
                    or entry.inode() in hidden_inodes
                ):
                    found.hidden.append(path)
                    continue
                if (
                    entry.name.lower() in PROTECTED_NAMES
                    or unwritable.covers(path, is_folder)
                    or entry.inode() in read_only_inodes
                ):
                    found.read_only.append(path)
                if is_folder and entry.name not in NEVER_ENTERED and path not in closed:
                    found.subfolders.append(path)
            return found

        inputs = (folders, closed, unreadable.rules, unwritable.rules, hidden_inodes, read_only_inodes)
        with self._lock:
            if inputs != self._inputs:
                self._cache.close()
                self._inputs, self._cache = inputs, FolderCache(folders)
            if self._cache.refresh():
                self._hidden, self._read_only = set(), set()
                for folder in folders:
                    self._walk(folder, read)
            return self._hidden, self._read_only

    def _walk(self, root: Path, read: Callable[[str], _Found]) -> None:
        """Goes through the nearest folders first, since it gives up in a huge tree.

        Unlike `sensitive_paths.scan`, it takes an unchanged folder from the cache and does not list it.
        """
        pending = deque([str(root)])
        entries = 0
        while pending and entries <= _MAX_SCANNED:
            found = self._cache.get(pending.popleft(), read, entries)
            self._hidden.update(found.hidden)
            self._read_only.update(found.read_only)
            pending += found.subfolders
            entries += found.entries

    def close(self) -> None:
        with self._lock:
            self._cache.close()
