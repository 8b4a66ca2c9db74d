"""Saves the snapshotter's cache of file hashes for the next process. Losing it only costs time."""

import contextlib
import os
import threading
from collections.abc import Iterable
from pathlib import Path

from workbench.core.errors import StorageError, cause_of
from workbench.store.blobs import Blobs
from workbench.util.atomic_files import write_private
from workbench.util.file_stamps import file_stamp
from workbench.workspace.checkpoints.snapshot import Snapshot, Snapshotter
from workbench.workspace.files import digest

_GENERATION_FILE = "generation"


def clear_snapshot_caches(root: Path) -> None:
    """Invalidates the caches of all folders. Call this before deleting any blob.

    A cache entry promises that its blob exists, so it must not outlive the blob. Other processes notice
    from the timestamp of an empty file, which can be changed even on a full disk.
    """
    directory = root / "folders"
    if directory.is_dir():
        for path in directory.iterdir():
            if path.name != _GENERATION_FILE:
                path.unlink(missing_ok=True)
        (directory / _GENERATION_FILE).touch(0o600)


class SnapshotCache:
    """Takes snapshots of one folder, loading and saving the cache that makes them fast."""

    def __init__(self, root: Path, blobs: Blobs, folder: Path, excluded: tuple[Path, ...]) -> None:
        self.snapshotter = Snapshotter(folder, blobs, excluded)
        self.folder = folder
        self.excluded = excluded
        self._blobs = blobs
        self._directory = root / "folders"
        self._file = self._directory / digest(os.fsencode(folder))[:32]
        self._generation: str | None = None
        self._lock = threading.Lock()

    def snapshot(
        self,
        abandoned: threading.Event,
        *,
        verify: bool = False,
        scans_all: bool = False,
        suspects: Iterable[Path] = (),
    ) -> Snapshot:
        """Takes a snapshot. With `verify`, it first checks that the cached blobs are still intact.

        With `scans_all` it looks at every file, and otherwise at those that have changed and the `suspects`.
        """
        with self._lock:
            try:
                self._load()
                if verify:
                    self.snapshotter.forget_damaged(self._blobs.looks_intact)
                if scans_all:
                    self.snapshotter.stop_watching()
                return self.snapshotter.take(abandoned, suspects)
            except OSError as error:
                raise StorageError(
                    f"Cannot take a checkpoint of {self.folder} ({cause_of(error)})."
                ) from None

    def _load(self) -> None:
        """Loads the saved cache on first use, and again after the caches have been invalidated."""
        generation = str(file_stamp(self._directory / _GENERATION_FILE))
        if generation == self._generation:
            return
        self._directory.mkdir(mode=0o700, exist_ok=True)
        self._generation = generation
        self._blobs.sweep_leftovers()
        self.snapshotter.remember(())
        with contextlib.suppress(OSError), self._file.open(errors="replace") as lines:
            if lines.readline().strip() == generation:
                self.snapshotter.remember(lines)

    def save(self) -> None:
        """Writes the cache to disk if it has changed, and stops watching the folder."""
        with self._lock, contextlib.suppress(OSError):
            self.snapshotter.stop_watching()
            if self.snapshotter.has_unsaved_changes and self._generation:
                lines = [self._generation, *self.snapshotter.memory()]
                write_private(self._file, "\n".join(lines).encode(), synced=False)
                self.snapshotter.has_unsaved_changes = False
