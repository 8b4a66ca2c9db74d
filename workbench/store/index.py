"""Every run's summary in one file, for listing. It holds nothing that the logs do not."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from workbench.core.model import from_json
from workbench.core.summary import Summary
from workbench.store.database import connect
from workbench.store.log import SUMMARY


class Index:
    """When it cannot be used it counts as empty, which makes listing slower and no less right."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(connect(self._path, create=True)) as connection, connection:
            connection.execute("CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, stamp TEXT, data TEXT)")
            yield connection

    def read(self) -> dict[str, tuple[str, Summary]]:
        """By run id: the log's stamp when it was read, and what it said."""
        try:
            with self._open() as connection:
                rows = connection.execute("SELECT id, stamp, data FROM runs").fetchall()
            return {run_id: (stamp, from_json(SUMMARY, data)) for run_id, stamp, data in rows}
        except (sqlite3.OperationalError, OSError):
            return {}
        except (sqlite3.DatabaseError, ValueError):
            with contextlib.suppress(OSError):
                self._path.replace(self._path.with_suffix(".damaged"))
            return {}

    def update(self, fresh: Iterable[tuple[str, Summary]], gone: Iterable[str]) -> None:
        with contextlib.suppress(sqlite3.Error, OSError), self._open() as connection:
            rows = [(summary.id, stamp, summary.to_json()) for stamp, summary in fresh]
            connection.executemany("REPLACE INTO runs VALUES (?, ?, ?)", rows)
            connection.executemany("DELETE FROM runs WHERE id = ?", [(run_id,) for run_id in gone])
