"""Tracks the files that a checkpoint does not cover, by their size and time alone.

If one of them disappears while a command writes a covered file, that file may now hold its only copy.
"""

import heapq
import json
import os
import stat
import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from workbench.core.errors import DamagedBlobError
from workbench.system.folder_watcher import FolderCache
from workbench.workspace.checkpoints.tree import BlobReader, BlobWriter, differences
from workbench.workspace.git.queries import stashes_of
from workbench.workspace.search.gitignore import ALWAYS_IGNORED, NEVER_ENTERED

_MAX_FILES = 20_000
# A folder that holds one of these is a cache or a virtual environment, which its tool can make again.
_CACHE_MARKS = frozenset({"CACHEDIR.TAG", "pyvenv.cfg"})
# File times come from a clock that lags by up to a tick. Some file systems round them to two seconds.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.01, 2


class FileInfo(NamedTuple):
    size: int
    modified_ns: int


class Inventory(NamedTuple):
    # Paths are relative to the folder, or absolute if they lie outside it.
    files: dict[str, FileInfo]
    # The uncovered files that the command names, wherever they lie.
    named: dict[str, FileInfo]
    # The commits in git's stash, whose content `git stash pop` moves into the folder.
    stashes: list[str]

    def store(self, blobs: BlobWriter) -> str:
        return blobs.put(zlib.compress(json.dumps(self).encode(), 1))

    @classmethod
    def load(cls, blobs: BlobReader, name: str | None) -> Self | None:
        """Returns None if there is none, as in older formats, or if it is lost."""
        if name is None:
            return None
        try:
            files, named, stashes = json.loads(zlib.decompress(blobs.get(name)))
        except DamagedBlobError:
            return None
        return cls(
            {path: FileInfo(*info) for path, info in files.items()},
            {path: FileInfo(*info) for path, info in named.items()},
            stashes,
        )


def info_of(path: str | Path) -> FileInfo | None:
    """Returns None unless there is a regular file with content, or a folder."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(status.st_mode):
        return FileInfo(0, 0)
    if stat.S_ISREG(status.st_mode) and status.st_size:
        return FileInfo(status.st_size, status.st_mtime_ns)
    return None


class _Entry(NamedTuple):
    name: str
    is_folder: bool
    info: FileInfo | None


class InventoryTaker:
    """Takes the inventories of one folder, and reads again only the folders that have changed."""

    def __init__(self, folder: Path, excluded: Sequence[Path]) -> None:
        self.folder = folder
        self._excluded = {str(path) for path in excluded}
        self._cache: FolderCache[list[_Entry]] = FolderCache([])
        self._prefixes: list[str] = []
        self._files_under_prefixes: dict[str, FileInfo] = {}
        self._latest: tuple[Inventory, str] | None = None

    def take(
        self, left_out: Collection[str], named: Iterable[str], blobs: BlobWriter
    ) -> tuple[Inventory, str]:
        """Lists the files at and under the paths that a snapshot has left out. Returns its blob too."""
        folder = self.folder
        prefixes = [
            path.removeprefix("./")
            for path in left_out
            if path.endswith("/") and os.path.basename(path[:-1]) not in ALWAYS_IGNORED
        ]
        if prefixes != self._prefixes:
            self._cache.close()
            self._prefixes, self._cache = prefixes, FolderCache([folder / prefix for prefix in prefixes])
        if self._cache.refresh():
            self._files_under_prefixes = self._files_under(prefixes)
        single_files = {
            path: info for path in left_out if not path.endswith("/") and (info := info_of(folder / path))
        }
        named_files = {path: info for path in named if (info := info_of(folder / path))}
        inventory = Inventory(single_files | self._files_under_prefixes, named_files, stashes_of(folder))
        if self._latest is None or self._latest[0] != inventory:
            self._latest = inventory, inventory.store(blobs)
        return self._latest

    def _files_under(self, prefixes: Iterable[str]) -> dict[str, FileInfo]:
        """Goes through the least crowded folders first, since only so many files are listed."""
        files: dict[str, FileInfo] = {}
        pending = [(1, prefix) for prefix in prefixes]
        heapq.heapify(pending)
        room = _MAX_FILES
        while pending and room > 0:
            crowding, prefix = heapq.heappop(pending)
            directory = self.folder / prefix
            if directory.name in NEVER_ENTERED or str(directory) in self._excluded:
                continue
            entries = self._cache.get(str(directory), _entries_unless_cache, _MAX_FILES - room)[:room]
            room -= len(entries)
            for name, is_folder, info in entries:
                if is_folder:
                    heapq.heappush(pending, (crowding * len(entries), f"{prefix}{name}/"))
                elif info:
                    files[prefix + name] = info
        return files

    def close(self) -> None:
        self._cache.close()


def _entries_unless_cache(directory: str) -> list[_Entry]:
    if any(os.path.lexists(os.path.join(directory, mark)) for mark in _CACHE_MARKS):
        return []
    with suppress(OSError), os.scandir(directory) as found:
        return [
            _Entry(entry.name, entry.is_dir(follow_symlinks=False), info_of(entry.path))
            for entry in islice(found, _MAX_FILES // 4)
        ]
    return []


def first_vanished(folder: Path, earlier: Inventory, later: Inventory) -> str | None:
    """Names something in the earlier inventory that has since been removed or emptied."""
    for path in sorted(earlier.files.keys() - later.files.keys()):
        if info_of(folder / path) in (None, FileInfo(0, 0)):
            return path
    if set(earlier.stashes) - set(later.stashes):
        return "a git stash"
    return None


def moved_in(folder: Path, earlier_tree: str, later_tree: str, since: float, blobs: BlobReader) -> list[str]:
    """Lists the files that changed between two trees but are older than that, as moved files are."""
    paths = []
    for path, old, new in differences(blobs, earlier_tree, later_tree):
        if new is None or new.kind != "file" or (old and old.ref == new.ref):
            continue
        if info := info_of(folder / path):
            tick = _TICK_SECONDS if info.modified_ns % 10**9 else _COARSE_TICK_SECONDS
            if info.modified_ns / 1e9 < since - tick:
                paths.append(path)
    return paths
