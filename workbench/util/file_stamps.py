"""Tells whether a file has changed, without reading it."""

import os
import sys
from pathlib import Path

# A file's mode, size, time of modification, time of change and inode.
Stamp = tuple[int, int, int, int, int]

# How long after a change a file can change again and keep its times. Some file systems round them coarsely.
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 3_000_000_000


def changed_ns(status: os.stat_result) -> int:
    """Returns when a file last changed in any way."""
    if sys.platform == "win32":  # There `st_ctime` is the time of its creation.
        return max(status.st_ctime_ns, status.st_mtime_ns)
    return status.st_ctime_ns


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_mode, status.st_size, status.st_mtime_ns, changed_ns(status), status.st_ino


def file_stamp(path: str | Path, *, follow_symlinks: bool = True) -> Stamp | None:
    """Returns a value that changes whenever the file does, or None if there is no such file."""
    try:
        return stamp_of(os.stat(path, follow_symlinks=follow_symlinks))
    except OSError:
        return None


def stamps_in(folder: Path) -> dict[str, Stamp | None]:
    """Returns the stamp of each entry of a folder, by name. An unreadable folder has no entries."""
    try:
        return {name: file_stamp(folder / name) for name in os.listdir(folder)}
    except OSError:
        return {}


def is_recent(stamp: Stamp, now_ns: int) -> bool:
    """Says whether a file changed so recently that it could change again and keep its stamp."""
    changed_ns = stamp[3]
    is_rounded = changed_ns % 10_000_000 == 0
    tick = _COARSE_TICK_NS if is_rounded else _FINE_TICK_NS
    return now_ns - changed_ns < tick
