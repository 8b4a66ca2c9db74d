"""Opens the store's SQLite files, and classifies and reports their errors."""

import re
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from workbench.core.errors import StorageError, cause_of
from workbench.util.atomic_files import set_aside

FORMAT_VERSION = 3


def uri_of(path: Path) -> str:
    """SQLite takes no host in a URI, so a Windows share has to be a part of the path."""
    return re.sub("^file://(?!/)", "file:////", path.as_uri())


def connect(path: Path, *, create: bool = False, exclusive: bool = False) -> sqlite3.Connection:
    """Opens a database. An `exclusive` connection locks out all others, but works on a full disk."""
    if create:
        path.touch(mode=0o600)
    connection = sqlite3.connect(f"{uri_of(path)}?mode=rw", uri=True, timeout=10, check_same_thread=False)
    try:
        if exclusive:
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
        connection.execute("PRAGMA synchronous=NORMAL")
        if sys.platform == "darwin":
            connection.execute("PRAGMA checkpoint_fullfsync=ON")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def is_out_of_space(error: sqlite3.Error) -> bool:
    """Returns whether a full disk may be the cause of this error.

    Even reading a log needs some space, for the shared-memory file beside it.
    """
    return getattr(error, "sqlite_errorcode", None) in (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_CANTOPEN,
        sqlite3.SQLITE_IOERR_SHMOPEN,
        sqlite3.SQLITE_IOERR_SHMSIZE,
    )


@contextmanager
def storage_errors(action: str, path: Path) -> Iterator[None]:
    """Turns SQLite and OS errors into a StorageError that says "Cannot <action>" and what to check."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        cause = str(error) if isinstance(error, sqlite3.Error) else cause_of(error)
        raise StorageError(
            f"Cannot {action} ({cause}); check {path} and the free space on its disk."
        ) from None


def is_damage(error: sqlite3.Error) -> bool:
    """Returns whether the file is corrupt, as opposed to locked, forbidden or on a full disk."""
    if isinstance(error, sqlite3.ProgrammingError):
        return False
    primary_code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


@contextmanager
def open_rebuildable(
    path: Path, schema: str, notices: list[str], version: int = 1
) -> Iterator[sqlite3.Connection]:
    """Opens a transaction on an index, which is a database that can be rebuilt from the logs.

    `schema` is run if the file is new or older than `version`. A damaged file is set aside, so that the
    next use rebuilds it; the user is told through `notices`, and the error is raised all the same.
    """
    try:
        with closing(connect(path, create=True)) as connection:
            if connection.execute("PRAGMA user_version").fetchone()[0] < version:
                connection.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version={version}; COMMIT")
            with connection:
                yield connection
    except sqlite3.Error as error:
        if is_damage(error):
            with suppress(OSError):
                backup = set_aside(path)
                notices.append(f"{path.name} was damaged. It is being rebuilt; the old one is {backup}.")
        raise
