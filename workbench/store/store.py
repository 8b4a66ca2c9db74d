"""The cache: all stored runs."""

import os
import re
import secrets
import tempfile
from contextlib import closing
from pathlib import Path

from workbench.core.errors import InvalidOperationError, RunExistsError, RunNotFoundError, StorageError
from workbench.core.events import RunCreated
from workbench.core.options import Options
from workbench.core.summary import Summary
from workbench.store.blobs import Blobs
from workbench.store.database import storing
from workbench.store.index import Index
from workbench.store.log import RunLog, create_log, stamp_of

_RUN_ID = re.compile("[0-9a-f]{12}")


def new_run_id() -> str:
    return secrets.token_hex(6)


class Store:
    """Every method touches the disk, so the window calls them from a thread."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._runs = root / "runs"
        self._index = Index(root / "index.sqlite")
        self.blobs = Blobs(root / "blobs")

    def directory_of(self, run_id: str) -> Path:
        return self._runs / run_id

    def create(self, first: RunCreated) -> RunLog:
        directory = self.directory_of(first.run)
        with storing("store a new run", self._runs):
            if directory.exists():
                raise RunExistsError(first.run)
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._runs.mkdir(mode=0o700, exist_ok=True)
            # Made aside and then renamed, so that nobody meets half a run.
            with tempfile.TemporaryDirectory(dir=self._runs, prefix=".new-") as aside:
                create_log(Path(aside), first)
                os.rename(aside, directory)
        return RunLog(directory)

    def open(self, run_id: str) -> RunLog:
        """Takes the id, or a start of it that only one run has."""
        matches = [known for known in self._ids() if run_id and known.startswith(run_id)]
        if not matches:
            raise RunNotFoundError(run_id)
        if len(matches) > 1:
            raise InvalidOperationError(f"{len(matches)} runs begin with {run_id!r}; give more of the id.")
        return RunLog(self.directory_of(matches[0]))

    def summaries(self) -> list[Summary]:
        """The latest first. Only logs that changed since the last listing are opened."""
        indexed = self._index.read()
        summaries, fresh = [], []
        for run_id in self._ids():
            stamp = stamp_of(self.directory_of(run_id))
            known_stamp, summary = indexed.pop(run_id, ("", None))
            if summary is None or stamp != known_stamp:
                try:
                    with closing(RunLog(self.directory_of(run_id))) as log:
                        summary = log.state()[0]
                except StorageError:
                    summary = self._unreadable(run_id)
                else:
                    # An active run can die without a trace in its log, so it is always read afresh.
                    fresh += [] if summary.is_active else [(stamp, summary)]
            summaries.append(summary)
        if fresh or indexed:
            self._index.update(fresh, gone=indexed)
        return sorted(summaries, key=lambda summary: summary.updated, reverse=True)

    def _ids(self) -> list[str]:
        with storing("list the stored runs", self._runs):
            return list(filter(_RUN_ID.fullmatch, os.listdir(self._runs))) if self._runs.exists() else []

    def _unreadable(self, run_id: str) -> Summary:
        with storing("list the stored runs", self._runs):
            time = self.directory_of(run_id).stat().st_mtime
        title = "A run that cannot be read"
        return Summary(
            id=run_id, title=title, folder="", status="failed", created=time, updated=time, options=Options()
        )
