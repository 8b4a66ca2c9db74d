"""Learns from Linux's inotify which folders have changed, so that a big tree need not be walked again.

The kernel queues an event before the call that caused it returns, so reading the queue misses no finished
change. Whatever is in doubt is reported as unwatched or unknown, and the caller then looks for itself.
"""

import errno
import os
import re
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# A smaller tree is walked in a few milliseconds, which is not worth any of the user's quota of watches.
MIN_ENTRIES = 2000
# Other file systems, such as NFS and FUSE, can change without this kernel's knowledge.
_LOCAL_FILE_SYSTEMS = frozenset("bcachefs btrfs ext2 ext3 ext4 f2fs overlay rootfs tmpfs xfs zfs".split())
_MOUNTS = Path("/proc/self/mounts")


def _read_mounts() -> dict[str, bool]:
    """Maps each mount point, with a final slash, to whether its file system is local."""
    mounts = {}
    for line in _MOUNTS.read_bytes().splitlines():
        _, escaped, kind, *_ = line.split(b" ")
        place = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), escaped)
        mounts[os.fsdecode(place).rstrip("/") + "/"] = kind.decode() in _LOCAL_FILE_SYSTEMS
    return mounts


def _identity_of(path: Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class FolderWatcher:
    """Watches single folders under some roots, without their subfolders. It is for one thread at a time."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._is_available = sys.platform == "linux"
        self._inotify: Any = None
        self._mask = 0
        self._paths_by_watch: dict[int, set[str]] = defaultdict(set)
        self._identities: list[tuple[int, int] | None] = []
        self._mounts: dict[str, bool] = {}
        self._passed_over: set[str] = set()

    def watch(self, path: str, entries_so_far: int) -> bool:
        """Says whether the folder's changes will be reported. Call it before reading the folder.

        `entries_so_far` is how much of the tree the caller has seen. Watching begins once that is much. The
        folders before that may have changed unheard, so the caller has to read them once more.
        """
        if not self._is_available:
            return False
        if self._inotify is None and entries_so_far < MIN_ENTRIES:
            self._passed_over.add(path)
            return False
        try:
            if self._inotify is None:
                self._start()
                # These lie above the others, and moving one would take those along without an event.
                for earlier in self._passed_over.copy():
                    self.watch(earlier, entries_so_far)
                if not self._is_available:
                    return False
            if not self._is_local(path):
                return False
            self._paths_by_watch[self._inotify.add_watch(path, self._mask)].add(path)
        except OSError as error:
            # At the system's limit, all watches are given back, since the user's editor needs some too.
            if self._inotify is None or error.errno in (errno.ENOSPC, errno.ENOMEM):
                self.close()
                self._is_available = False
            return False
        return True

    def _is_local(self, path: str) -> bool:
        """The nearest mount point decides, since a local disk can be mounted inside any file system."""
        while path and f"{path}/" not in self._mounts:
            path = path.rpartition("/")[0]
        return self._mounts.get(f"{path}/", False)

    def _start(self) -> None:
        from inotify_simple import INotify, flags, masks

        self._mounts = _read_mounts()
        self._identities = [_identity_of(root) for root in self._roots]
        reading = flags.ACCESS | flags.OPEN | flags.CLOSE_NOWRITE
        self._mask = (masks.ALL_EVENTS & ~reading) | flags.ONLYDIR | flags.DONT_FOLLOW
        self._inotify = INotify()
        self._close_inotify = weakref.finalize(self, self._inotify.close)

    def changed_folders(self) -> set[str] | None:
        """Returns the watched folders in which anything has changed since the last call.

        None means that this is not known. No folder is watched any more then.
        """
        self._passed_over.clear()
        if self._inotify is None:
            return None
        from inotify_simple import flags

        changed: set[str] = set()
        is_known = self._identities == [_identity_of(root) for root in self._roots]
        for event in self._inotify.read(timeout=0):
            # A watch follows its folder, so after a move the paths of all below it are wrong.
            has_folder_moved = event.mask & flags.ISDIR and event.mask & (flags.MOVED_FROM | flags.MOVED_TO)
            if has_folder_moved or event.mask & (flags.Q_OVERFLOW | flags.UNMOUNT | flags.MOVE_SELF):
                is_known = False
                break
            paths = self._paths_by_watch[event.wd]
            changed |= paths
            # A deleted folder says nothing itself for as long as a process is still in it.
            if event.mask & flags.ISDIR and event.name:
                changed.update(f"{path}/{event.name}" for path in paths)
            if event.mask & flags.IGNORED:
                del self._paths_by_watch[event.wd]
        if not is_known:
            self.close()
            return None
        return changed

    def close(self) -> None:
        """Ends all watches. The watcher can be used again."""
        if self._inotify is not None:
            self._close_inotify()
            self._inotify = None
            self._paths_by_watch.clear()


class FolderCache(Generic[T]):
    """Remembers what a walk has found in each folder, for as long as that folder does not change."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._watcher = FolderWatcher(roots)
        self._found: dict[str, T] = {}
        # What was found in the folders that could not be watched, and how to read each again.
        self._unwatched: dict[str, tuple[T, Callable[[str], T]]] = {}

    def refresh(self) -> bool:
        """Forgets the folders that have changed. If it returns True, the caller must walk the tree again."""
        changed = self._watcher.changed_folders()
        unwatched, self._unwatched = self._unwatched, {}
        if changed is None:
            self._found.clear()
            return True
        for path in changed:
            self._found.pop(path, None)
        # Watching has begun by now, so the number of entries no longer matters.
        return bool(changed) or any(
            self.get(path, read, MIN_ENTRIES) != found for path, (found, read) in unwatched.items()
        )

    def get(self, path: str, read: Callable[[str], T], entries_so_far: int) -> T:
        """Returns `read(path)`, or what that returned before if the folder has not changed since."""
        if path in self._found:
            return self._found[path]
        is_watched = self._watcher.watch(path, entries_so_far)
        found = read(path)
        if is_watched:
            self._found[path] = found
        else:
            self._unwatched[path] = found, read
        return found

    def close(self) -> None:
        self._watcher.close()
