"""Writes one run's log.

Each model request repeats most of the one before it. So a request's body is stored as fragments, about one
for each message, and its event refers to them by ranges of their ids.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from workbench.core import events as ev
from workbench.core.errors import StorageError
from workbench.core.run_summary import RunSummary, summary_of
from workbench.store.database import FORMAT_VERSION, connect, storage_errors
from workbench.store.locks import RunLock
from workbench.store.log_reader import LOG_FILE
from workbench.util.atomic_files import sync_file

# The first and the last of some consecutive fragment ids.
IdRange = tuple[int, int]

_BIG_FRAGMENT_BYTES = 20_000
_SCHEMA = f"""
BEGIN;
PRAGMA user_version={FORMAT_VERSION};
CREATE TABLE events (seq INTEGER PRIMARY KEY, type TEXT NOT NULL, data TEXT NOT NULL);
CREATE INDEX events_by_type ON events (type, seq);
CREATE TABLE summary (id INTEGER PRIMARY KEY CHECK (id = 1), data TEXT NOT NULL);
CREATE TABLE fragments (id INTEGER PRIMARY KEY, digest BLOB NOT NULL, data BLOB NOT NULL);
CREATE INDEX fragments_by_digest ON fragments (digest);
CREATE TABLE draft (id INTEGER PRIMARY KEY, data TEXT NOT NULL);
"""


def create_log(directory: Path, events: Sequence[ev.Event], fragments: Iterable[bytes] = ()) -> None:
    """Creates a log that holds these events and request fragments."""
    with closing(connect(directory / LOG_FILE, create=True)) as connection:
        connection.executescript(_SCHEMA)
        with connection:
            _insert_events(connection, events, summary_of(events))
            rows = ((hashlib.sha256(fragment).digest(), fragment) for fragment in fragments)
            connection.executemany("INSERT INTO fragments (digest, data) VALUES (?, ?)", rows)
        connection.execute("PRAGMA journal_mode=WAL")


def _insert_events(
    connection: sqlite3.Connection, events: Iterable[ev.Event], summary: RunSummary | None
) -> None:
    rows = ((event.seq, event.type, event.to_json()) for event in events)
    connection.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)
    if summary:
        connection.execute("REPLACE INTO summary VALUES (1, ?)", (summary.to_json(),))


def _truncate_ranges(ranges: Sequence[IdRange], count: int) -> list[IdRange]:
    """Returns the ranges that hold the first `count` ids."""
    truncated = []
    for first, last in ranges:
        if count <= 0:
            break
        truncated.append((first, min(last, first + count - 1)))
        count -= last - first + 1
    return truncated


def _append_id(ranges: list[IdRange], fragment_id: int) -> None:
    """Extends the last range if the id follows it directly, and otherwise starts a new range."""
    if ranges and ranges[-1][1] == fragment_id - 1:
        ranges[-1] = (ranges[-1][0], fragment_id)
    else:
        ranges.append((fragment_id, fragment_id))


class LogWriter:
    """Appends to a log, and holds the run's lock until closed. As the only writer, it never has to wait."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        # The fragments of the latest request, and their ids.
        self._last_request: tuple[list[bytes], list[IdRange]] | None = None
        with self._storage_errors():
            self._run_lock = RunLock(directory)
            try:
                self._connection = connect(directory / LOG_FILE)
                # An automatic checkpoint would make some appends wait for the disk. `sync` does that work.
                self._connection.execute("PRAGMA wal_autocheckpoint=0")
                if self._connection.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
                    # Without the new version, an older release would take the new events for damage.
                    self._connection.execute(f"PRAGMA user_version={FORMAT_VERSION}")
                    self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            except BaseException:
                self._run_lock.release()
                raise

    def _storage_errors(self) -> AbstractContextManager[None]:
        return storage_errors(f"save run {self._directory.name}", self._directory)

    def close(self) -> None:
        with suppress(StorageError):  # If the checkpoint fails, the data stays in the write-ahead log.
            self.sync("TRUNCATE")
        self._connection.close()
        self._run_lock.release()

    def append(self, events: Sequence[ev.Event], summary: RunSummary | None) -> None:
        """Stores all of the events or none. They survive a crash at once, and a power cut after `sync`."""
        with self._storage_errors(), self._connection:
            _insert_events(self._connection, events, summary)
            for event in events:
                if isinstance(event, ev.ReplyFinished | ev.RequestRetrying) and not event.agent:
                    self._connection.execute("DELETE FROM draft")

    def extend_draft(self, deltas: Sequence[ev.Event]) -> None:
        """Saves deltas of the reply that is streaming, so that a crash does not lose them."""
        with self._storage_errors(), self._connection:
            rows = [(delta.to_json(),) for delta in deltas]
            self._connection.executemany("INSERT INTO draft (data) VALUES (?)", rows)

    def store_fragments(self, fragments: list[bytes]) -> tuple[IdRange, ...]:
        """Stores a request's fragments and returns their ids. The previous request's prefix is reused.

        A message that repeats an earlier one is stored again, since referring back to it would add a range
        to every later request. Only the first fragment, the last one and big ones are looked up by digest.
        """
        last_index = len(fragments) - 1
        with self._storage_errors(), self._connection:
            previous, previous_ranges = self._last_request or self._load_last_request()
            prefix_length = min(len(previous), last_index)
            if previous[:prefix_length] != fragments[:prefix_length]:
                prefix_length = next(i for i in range(prefix_length) if previous[i] != fragments[i])
            ranges = _truncate_ranges(previous_ranges, prefix_length)
            for index in range(prefix_length, len(fragments)):
                fragment = fragments[index]
                deduplicate = index in (0, last_index) or len(fragment) > _BIG_FRAGMENT_BYTES
                _append_id(ranges, self._store_fragment(fragment, deduplicate))
        self._last_request = (list(fragments), ranges)
        return tuple(ranges)

    def store_start(self, fragments: list[bytes]) -> None:
        """Stores a request that holds only the first messages, unless the previous one began with them.

        This lets a long history be stored a slice at a time, ahead of the real request.
        """
        if self._last_request is None:
            with self._storage_errors():
                self._last_request = self._load_last_request()
        previous, _ = self._last_request
        if previous[: len(fragments) - 1] != fragments[:-1]:
            self.store_fragments(fragments)

    def _load_last_request(self) -> tuple[list[bytes], list[IdRange]]:
        """Returns the fragments of the last request in the log, and their ids."""
        query = "SELECT data FROM events WHERE type = 'request.started' ORDER BY seq DESC LIMIT 1"
        rows = self._connection.execute(query).fetchall()
        if not rows:
            return [], []
        (event_json,) = rows[0]
        ranges = [(first, last) for first, last in json.loads(event_json)["fragments"]]
        fragments = []
        for id_range in ranges:
            cursor = self._connection.execute("SELECT data FROM fragments WHERE id BETWEEN ? AND ?", id_range)
            fragments += [data for (data,) in cursor]
        return fragments, ranges

    def _store_fragment(self, fragment: bytes, deduplicate: bool) -> int:
        """Stores a fragment and returns its id. With `deduplicate`, an equal one is reused if it exists."""
        digest = hashlib.sha256(fragment).digest()
        if deduplicate:
            rows = self._connection.execute("SELECT id FROM fragments WHERE digest = ?", (digest,)).fetchall()
            if rows:
                return int(rows[0][0])
        query = "INSERT INTO fragments (digest, data) VALUES (?, ?)"
        return self._connection.execute(query, (digest, fragment)).lastrowid or 0

    def sync(self, checkpoint_mode: str = "PASSIVE") -> None:
        """Makes the log survive a power cut. This waits for the disk, so call it from a thread."""
        with self._storage_errors(), closing(connect(self._directory / LOG_FILE)) as connection:
            # SQLite's checkpoint syncs nothing while a reader keeps it from moving any page.
            with open(self._directory / f"{LOG_FILE}-wal", "r+b") as write_ahead_log:
                sync_file(write_ahead_log)
            connection.execute("PRAGMA busy_timeout=100")
            connection.execute(f"PRAGMA wal_checkpoint({checkpoint_mode})")
