"""How every SQLite file of the store is opened, and how its errors are told."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.core.errors import StorageError, cause_of


def connect(path: Path, *, create: bool = False) -> sqlite3.Connection:
    if create:
        path.touch(mode=0o600)
    connection = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=10, check_same_thread=False)
    try:
        connection.execute("PRAGMA synchronous=NORMAL")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


@contextmanager
def storing(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = str(error) if isinstance(error, sqlite3.Error) else cause_of(error)
        raise StorageError(
            f"Cannot {action} ({cause}); check {path} and the free space on its disk."
        ) from None
