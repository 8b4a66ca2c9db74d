"""File locks that let only one process at a time write a run, or collect unused blobs.

The operating system releases a lock when the process that holds it dies.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.core.errors import InvalidOperationError, RunNotFoundError

if TYPE_CHECKING:
    from filelock import FileLock

# This is long enough to outlast `is_owned`, which holds a run's lock for a moment.
_RUN_LOCK_TIMEOUT_SECONDS = 0.3
_GC_LOCK_TIMEOUT_SECONDS = 120
_RUN_LOCK_FILE = "owner.lock"


def _file_lock(path: Path) -> "FileLock":
    from filelock import FileLock  # It takes 20 ms, which would delay the window's panels.

    return FileLock(path, mode=0o600, thread_local=False)


@contextmanager
def gc_lock(root: Path) -> Iterator[None]:
    """Keeps garbage collection apart from writers of blobs that it would take for unused.

    `reclaim` holds this lock throughout. So does any code that stores blobs which no locked run refers
    to yet.
    """
    lock = _file_lock(root / "store.lock")
    try:
        lock.acquire(timeout=_GC_LOCK_TIMEOUT_SECONDS, poll_interval=0.01)
    except TimeoutError:
        raise InvalidOperationError(
            "Another Workbench is importing or reclaiming space; try again."
        ) from None
    try:
        yield
    finally:
        lock.release()


class RunLock:
    """The exclusive right to write a run. Creating the object acquires the lock."""

    def __init__(self, directory: Path) -> None:
        if not directory.is_dir():  # Acquiring the lock would create the directory again.
            raise RunNotFoundError(directory.name)
        self._lock = _file_lock(directory / _RUN_LOCK_FILE)
        try:
            self._lock.acquire(timeout=_RUN_LOCK_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InvalidOperationError(
                f"Run {directory.name} is active in another window or command; stop it there or wait for it."
            ) from None

    def release(self) -> None:
        self._lock.release()


def is_owned(directory: Path) -> bool:
    """Returns whether any process holds the lock of the run in this directory."""
    path = directory / _RUN_LOCK_FILE
    if not path.exists():
        return False
    try:
        # The short wait keeps two processes that check at once from taking each other for the owner.
        with _file_lock(path).acquire(timeout=0.01, poll_interval=0.002):
            return False
    except TimeoutError:
        return True
