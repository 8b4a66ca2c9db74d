"""One run's log: a SQLite file of events, read by anyone and written by its owner."""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from workbench.core import events as ev
from workbench.core.errors import InvalidOperationError, StorageError
from workbench.core.model import from_json
from workbench.core.summary import Summary
from workbench.core.words import count
from workbench.store.database import connect, storing
from workbench.store.ownership import Ownership, is_owned

FORMAT_VERSION = 1
SUMMARY = TypeAdapter(Summary)

_FILE = "log.sqlite"
_SCHEMA = f"""
PRAGMA journal_mode=WAL;
BEGIN;
PRAGMA user_version={FORMAT_VERSION};
CREATE TABLE events (seq INTEGER PRIMARY KEY, type TEXT NOT NULL, data TEXT NOT NULL);
CREATE INDEX events_by_type ON events (type, seq);
CREATE TABLE summary (id INTEGER PRIMARY KEY CHECK (id = 1), data TEXT NOT NULL);
CREATE TABLE fragments (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE draft (id INTEGER PRIMARY KEY, data TEXT NOT NULL);
COMMIT;
"""


def create_log(directory: Path, first: ev.RunCreated) -> None:
    with closing(connect(directory / _FILE, create=True)) as connection:
        connection.executescript(_SCHEMA)
        with connection:
            _insert(connection, first, Summary.of(first))


def _insert(connection: sqlite3.Connection, event: ev.Event, summary: Summary | None) -> None:
    connection.execute("INSERT INTO events VALUES (?, ?, ?)", (event.seq, event.type, event.to_json()))
    if summary:
        connection.execute("REPLACE INTO summary VALUES (1, ?)", (summary.to_json(),))


class RunLog:
    """Reads a run, from any thread."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.id = directory.name
        self._lock = threading.Lock()
        with storing(f"open run {self.id}", directory):
            self._connection = connect(directory / _FILE)
        try:
            if (version := self._rows("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
                raise StorageError(
                    f"Run {self.id} was stored by a newer Workbench (format {version}); update to open it."
                )
        except StorageError:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._lock, storing(f"read run {self.id}", self.directory):
            return self._connection.execute(query, values).fetchall()

    def _parsed(self, rows: list[Any]) -> list[ev.Event]:
        try:
            return [ev.parse_event(data) for (data,) in rows]
        except (ValueError, TypeError):
            raise self._damaged() from None

    def _damaged(self) -> StorageError:
        return StorageError(f"Run {self.id} has a damaged record; its files are in {self.directory}.")

    def state(self) -> tuple[Summary, int]:
        """The totals, and the `seq` of the last event that they cover."""
        summary, last = self._stored_state()
        # Looking again tells an owner that has just finished from one that died.
        if summary.is_active and not is_owned(self.directory):
            summary, now_last = self._stored_state()
            if now_last == last:
                return summary.model_copy(update={"status": "interrupted"}), last
            last = now_last
        return summary, last

    def _stored_state(self) -> tuple[Summary, int]:
        rows = self._rows("SELECT data, (SELECT max(seq) FROM events) FROM summary")
        try:
            return from_json(SUMMARY, rows[0][0]), rows[0][1]
        except (ValueError, TypeError, IndexError):
            raise self._damaged() from None

    def events(self, first: int = 1, last: int = 2**62) -> list[ev.Event]:
        return self._parsed(self._rows("SELECT data FROM events WHERE seq BETWEEN ? AND ?", first, last))

    def messages_before(self, seq: int, most: int) -> list[int]:
        """Where prompts and replies begin, nearest first. A view can fold from any of these."""
        return self._message_seqs("seq < ? ORDER BY seq DESC", seq, most)

    def messages_after(self, seq: int, most: int) -> list[int]:
        return self._message_seqs("seq > ? ORDER BY seq", seq, most)

    def _message_seqs(self, condition: str, seq: int, most: int) -> list[int]:
        # The plus keeps SQLite walking from `seq`, where the index would have it sort every message.
        is_message = "+type IN ('user.message', 'reply.finished')"
        query = f"SELECT seq FROM events WHERE {is_message} AND {condition} LIMIT ?"
        return [found for (found,) in self._rows(query, seq, most)]

    def has_open_question(self) -> bool:
        kinds = "'approval.requested', 'approval.answered', 'approval.withdrawn'"
        latest = self._rows(f"SELECT type FROM events WHERE type IN ({kinds}) ORDER BY seq DESC LIMIT 1")
        return latest == [("approval.requested",)]

    def draft(self) -> list[ev.Event]:
        """The saved deltas of a reply that has not finished."""
        return self._parsed(self._rows("SELECT data FROM draft ORDER BY id"))

    def request_body(self, number: int) -> bytes:
        total = self._stored_state()[0].requests
        if not 1 <= number <= total:
            raise InvalidOperationError(
                f"There is no request {number}: this run has made {count(total, 'request')}, counted from 1."
            )
        query = "SELECT data FROM events WHERE type = 'request.started' ORDER BY seq LIMIT 1 OFFSET ?"
        (request,) = self._parsed(self._rows(query, number - 1))
        assert isinstance(request, ev.RequestStarted)
        query = "SELECT data FROM fragments WHERE id BETWEEN ? AND ? ORDER BY id"
        return b"".join(data for ends in request.fragments for (data,) in self._rows(query, *ends))


class LogWriter:
    """Owns a run until it is closed. Nobody else writes, so no write ever waits for a lock."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._fragment_ids: dict[bytes, int] = {}
        with self._saving():
            self._ownership = Ownership(directory)
            try:
                self._connection = connect(directory / _FILE)
                # Else an append would now and then wait for the disk. `sync` does that work instead.
                self._connection.execute("PRAGMA wal_autocheckpoint=0")
            except BaseException:
                self._ownership.release()
                raise

    def _saving(self) -> AbstractContextManager[None]:
        return storing(f"save run {self._directory.name}", self._directory)

    def close(self) -> None:
        with suppress(StorageError):  # What it could not move stays in the write-ahead log.
            self.sync()
        self._connection.close()
        self._ownership.release()

    def append(self, event: ev.Event, summary: Summary | None) -> None:
        """Survives the death of this process at once, and a power cut after `sync`."""
        with self._saving(), self._connection:
            _insert(self._connection, event, summary)
            if isinstance(event, ev.ReplyFinished | ev.RequestRetrying):
                self._connection.execute("DELETE FROM draft")

    def extend_draft(self, deltas: Sequence[ev.Event]) -> None:
        with self._saving(), self._connection:
            self._connection.executemany(
                "INSERT INTO draft (data) VALUES (?)", [(d.to_json(),) for d in deltas]
            )

    def store_fragments(self, fragments: Sequence[bytes]) -> tuple[tuple[int, int], ...]:
        """Stores those that are new, and returns them all as ranges of ids."""
        ranges: list[tuple[int, int]] = []
        with self._saving(), self._connection:
            for fragment in fragments:
                found = self._fragment_ids.get(fragment) or self._store_fragment(fragment)
                if ranges and ranges[-1][1] + 1 == found:
                    ranges[-1] = (ranges[-1][0], found)
                else:
                    ranges.append((found, found))
        return tuple(ranges)

    def _store_fragment(self, fragment: bytes) -> int:
        digest = hashlib.sha256(fragment).digest()
        self._connection.execute(
            "INSERT OR IGNORE INTO fragments (digest, data) VALUES (?, ?)", (digest, fragment)
        )
        (found,) = self._connection.execute("SELECT id FROM fragments WHERE digest = ?", (digest,)).fetchone()
        self._fragment_ids[fragment] = found
        return int(found)

    def sync(self) -> None:
        """Waits for the disk, so call it from a thread."""
        with self._saving(), closing(connect(self._directory / _FILE)) as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")


def stamp_of(directory: Path) -> str:
    """Changes whenever the log does."""
    parts = []
    for name in (_FILE, f"{_FILE}-wal"):
        with suppress(OSError):
            if (status := os.stat(f"{directory}/{name}")).st_size:
                parts.append(f"{status.st_mtime_ns}:{status.st_size}")
    return " ".join(parts)
