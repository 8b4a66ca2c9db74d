"""File contents, shared by all runs and named by their SHA-256."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from workbench.core.errors import StorageError
from workbench.core.settings import write_private
from workbench.store.database import storing
from workbench.workspace.files import digest


class Blobs:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def _path(self, name: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", name):
            raise StorageError(f"{name!r} is not the name of a stored file; the run's log is damaged.")
        return self._directory / name[:2] / name[2:]

    def put(self, data: bytes, known_digest: str | None = None) -> str:
        """Survives a power cut only after `sync`."""
        name = known_digest or digest(data)
        path = self._path(name)
        with storing("store a copy of the file", self._directory):
            if not path.exists() or path.read_bytes() != data:
                self._directory.mkdir(mode=0o700, exist_ok=True)
                write_private(path, data, synced=False)
        return name

    def sync(self, names: Iterable[str]) -> None:
        with storing("store a copy of the file", self._directory):
            for name in names:
                with self._path(name).open("r+b") as file:
                    os.fsync(file.fileno())

    def get(self, name: str) -> bytes:
        with storing("read the stored copy of the file", self._directory):
            data = self._path(name).read_bytes()
        if digest(data) != name:
            raise StorageError(f"The stored copy {self._path(name)} is damaged, so it cannot be shown.")
        return data
