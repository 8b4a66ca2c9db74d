"""Caches every run's summary in one file, so that listing runs does not have to open their logs."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from workbench.core.run_summary import RunListItem
from workbench.store.database import open_rebuildable

# `data` is a RunListItem as a JSON array. The order is that of the Runs panel: pinned runs, then the newest.
_PINNED, _UPDATED = RunListItem._fields.index("pinned"), RunListItem._fields.index("updated")
_ORDER = f"json_extract(data, '$[{_PINNED}]') DESC, json_extract(data, '$[{_UPDATED}]') DESC"
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, stamp TEXT, data TEXT);
CREATE INDEX IF NOT EXISTS runs_in_order ON runs ({_ORDER})
"""
_SCHEMA_VERSION = 2


class RunIndex:
    """The cache of run summaries. It holds nothing that the logs do not.

    An index that cannot be used counts as empty, which makes listing slower but still correct.
    """

    def __init__(self, path: Path, notices: list[str]) -> None:
        self._path = path
        self._notices = notices

    def _open(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return open_rebuildable(self._path, _SCHEMA, self._notices, _SCHEMA_VERSION)

    def read(self, first: int | None = None) -> dict[str, tuple[str, RunListItem]]:
        """Returns, by run id, the stamp that the log had when it was indexed, and its summary.

        With `first`, it returns only that many runs from the top of the list.
        """
        query = "SELECT stamp, data FROM runs"
        if first is not None:
            query += f" ORDER BY {_ORDER} LIMIT {first}"
        try:
            with self._open() as connection:
                rows = connection.execute(query).fetchall()
            # Parsing all rows as one JSON array is much faster than parsing them one by one.
            json_array = "[" + ",".join(data for _, data in rows) + "]"
            runs = map(RunListItem._make, json.loads(json_array))
            return {run.id: (stamp, run) for (stamp, _), run in zip(rows, runs, strict=True)}
        except (sqlite3.Error, OSError, ValueError, TypeError):
            return {}

    def update(self, changed: Iterable[tuple[str, RunListItem]], deleted: Iterable[str]) -> None:
        """Stores the changed summaries, each with its log's stamp, and removes the deleted run ids."""
        with contextlib.suppress(sqlite3.Error, OSError), self._open() as connection:
            rows = [(summary.id, stamp, json.dumps(summary)) for stamp, summary in changed]
            connection.executemany("REPLACE INTO runs VALUES (?, ?, ?)", rows)
            connection.executemany("DELETE FROM runs WHERE id = ?", [(run_id,) for run_id in deleted])
