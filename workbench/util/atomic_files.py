"""Reads and writes files so that a crash never leaves one half written.

The window imports this before its first paint, so it must stay light.
"""

import contextlib
import errno
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from io import BufferedWriter
from pathlib import Path
from typing import IO, TypeVar

T = TypeVar("T")

MAX_SETTINGS_BYTES = 1_000_000
# The pauses between attempts at a file that is in use. They add up to about a second.
_RETRY_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4) if sys.platform == "win32" else ()


def retry_while_in_use(operation: Callable[[], T]) -> T:
    """On Windows a file cannot be replaced or deleted while a reader, such as a scanner, has it open."""
    for seconds in _RETRY_SECONDS:
        with contextlib.suppress(PermissionError):
            return operation()
        time.sleep(seconds)
    return operation()


@contextlib.contextmanager
def replacing(
    path: str | Path, temporary: str | Path | None = None, *, mode: int = 0o600, retries: bool = True
) -> Iterator[BufferedWriter]:
    """Yields a new file that takes the place of `path` when the block ends, unless the block raises."""
    if not temporary:
        temporary = os.path.join(os.path.dirname(path), f".new-{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        if retries:
            retry_while_in_use(lambda: os.replace(temporary, path))
        else:
            os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def sync_file(file: IO[bytes]) -> None:
    """Returns once what was written to the file would survive a power cut."""
    file.flush()
    if sys.platform == "darwin":  # There `fsync` leaves the data in the disk's own cache.
        import fcntl

        with contextlib.suppress(OSError):  # Not every file system has this.
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)
            return
    os.fsync(file.fileno())


def write_private(path: Path, data: bytes, *, synced: bool = True) -> None:
    """Writes one of Workbench's own files, whole or not at all, so that only this user can read it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(data)
        if synced:
            sync_file(file)


def read_small(path: Path, max_bytes: int = MAX_SETTINGS_BYTES) -> bytes:
    """Reads a configuration file. Raises OSError, also for a file that is too big or might never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "it is a folder, a pipe or a device, not a file", str(path))
    with path.open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise OSError(errno.EFBIG, f"it is over the limit of {max_bytes / 10**6:g} MB", str(path))
    return data


def set_aside(path: Path) -> Path:
    """Renames a damaged file. Nothing that a user stored is ever deleted for being unreadable."""
    timestamp = time.strftime("%Y%m%d-%H%M%S")
    new_path = path.with_name(f"{path.name}.damaged-{timestamp}-{os.urandom(2).hex()}")
    return retry_while_in_use(lambda: path.rename(new_path))


def remove_tree(path: Path) -> None:
    """Removes a folder with all that is in it, even if a command has made parts of it read-only."""
    import shutil

    from workbench.util.path_names import is_junction

    for folder, subfolders, files in os.walk(path):
        if sys.platform == "win32":
            subfolders[:] = [name for name in subfolders if not is_junction(os.lstat(f"{folder}/{name}"))]
        # Windows does not delete a read-only file either.
        names = [*subfolders, *files] if sys.platform == "win32" else subfolders
        for entry in (os.path.join(folder, name) for name in names):
            if not os.path.islink(entry):
                with contextlib.suppress(OSError):
                    os.chmod(entry, 0o700)
    retry_while_in_use(lambda: shutil.rmtree(path))
