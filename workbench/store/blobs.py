"""Stores file contents as blobs, which all runs share and which are named by their SHA-256."""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from workbench.core.errors import DamagedBlobError, StorageError
from workbench.store.database import storage_errors
from workbench.util.atomic_files import replacing, set_aside, sync_file
from workbench.util.file_stamps import changed_ns
from workbench.workspace.files import digest

DIGEST = re.compile("[0-9a-f]{64}")
# No write takes this long, so a temporary file of this age was left by a process that died.
_LEFTOVER_AGE_SECONDS = 60


class Blobs:
    """A content-addressed store in a directory, with one file for each blob."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._temporary_directory = directory / "unfinished"

    def path_of(self, name: str) -> str:
        if not DIGEST.fullmatch(name):
            raise StorageError(f"{name!r} is not the name of a stored file; the run's log is damaged.")
        return f"{self._directory}/{name[:2]}/{name[2:]}"

    def put(self, data: bytes, known_digest: str | None = None) -> str:
        """Stores the data and returns its name. The blob survives a power cut only after `sync`."""
        name = known_digest or digest(data)
        path = self.path_of(name)
        with storage_errors("store a copy of a file", self._directory):
            if os.path.exists(path):
                if Path(path).read_bytes() == data:
                    return name
                set_aside(Path(path))
            try:
                self._write(path, data)
            except FileNotFoundError:
                for folder in (self._directory, self._temporary_directory, Path(path).parent):
                    folder.mkdir(mode=0o700, exist_ok=True)
                self._write(path, data)
        return name

    def _write(self, path: str, data: bytes) -> None:
        with replacing(path, f"{self._temporary_directory}/{secrets.token_hex(8)}") as file:
            file.write(data)

    def sync(self, names: Iterable[str]) -> None:
        """Returns once these blobs would survive a power cut."""
        with storage_errors("store a copy of a file", self._directory):
            for name in names:
                with open(self.path_of(name), "r+b") as file:
                    sync_file(file)

    def get(self, name: str) -> bytes:
        """Returns a blob's data, after checking it against its name.

        Raises DamagedBlobError if it is missing or damaged, and StorageError for any other failure.
        """
        with storage_errors("read the stored copy of a file", self._directory):
            try:
                data = Path(self.path_of(name)).read_bytes()
            except FileNotFoundError:
                raise DamagedBlobError(name) from None
        if digest(data) != name:
            raise DamagedBlobError(name)
        return data

    def looks_intact(self, name: str, size: int | None, since_ns: int) -> bool:
        """Returns whether a blob has this size and is unchanged since this time, without reading it."""
        try:
            status = os.stat(self.path_of(name))
        except (OSError, StorageError):
            return False
        return size in (None, status.st_size) and changed_ns(status) <= since_ns

    def sweep_leftovers(self, older_than: float = _LEFTOVER_AGE_SECONDS) -> None:
        """Deletes the temporary files of unfinished writes that are at least this many seconds old."""
        with contextlib.suppress(OSError):
            for path in self._temporary_directory.iterdir():
                if time.time() - path.stat().st_mtime >= older_than:
                    path.unlink()

    def names(self) -> Iterator[str]:
        for folder in self._directory.glob("??"):
            for file_name in os.listdir(folder):
                name = folder.name + file_name
                if DIGEST.fullmatch(name):
                    yield name

    def remove(self, name: str) -> None:
        os.unlink(self.path_of(name))
