"""One process at a time works on a run. The system frees the lock when that process dies."""

from pathlib import Path

from filelock import FileLock, Timeout

from workbench.core.errors import InvalidOperationError

# Long enough to outlast someone who is only looking.
_PATIENCE_SECONDS = 0.3


def _lock(directory: Path) -> FileLock:
    return FileLock(directory / "owner.lock", mode=0o600, thread_local=False)


class Ownership:
    def __init__(self, directory: Path) -> None:
        self._lock = _lock(directory)
        try:
            self._lock.acquire(timeout=_PATIENCE_SECONDS)
        except Timeout:
            raise InvalidOperationError(
                f"Run {directory.name} is at work in another window or command; stop it there or wait for it."
            ) from None

    def release(self) -> None:
        self._lock.release()


def is_owned(directory: Path) -> bool:
    try:
        # Two that look at once must not take each other for the owner.
        with _lock(directory).acquire(timeout=0.01, poll_interval=0.002):
            return False
    except Timeout:
        return True
