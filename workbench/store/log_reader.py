"""Reads one run's log, which is a SQLite file of events."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from workbench.core import events as ev
from workbench.core.base_model import from_json
from workbench.core.errors import DamagedLogError, InvalidOperationError, NewerFormatError, StorageError
from workbench.core.provider import with_media
from workbench.core.run_summary import RunSummary, summary_of
from workbench.store.blobs import Blobs
from workbench.store.database import (
    FORMAT_VERSION,
    connect,
    is_damage,
    is_out_of_space,
    storage_errors,
    uri_of,
)
from workbench.store.locks import is_owned
from workbench.util.text import pluralize

LOG_FILE = "log.sqlite"
# A reader that finds damage creates this file, so that the log is repaired when the run is next opened.
DAMAGE_MARKER = "needs-repair"
# An upper bound that is larger than any `seq` or row id.
END = 2**62

_SUMMARY_ADAPTER = TypeAdapter(RunSummary)


def stored_version(directory: Path) -> int:
    """Returns the format version of a run's log, or 0 if it cannot be read.

    The file is opened as immutable, since a normal open could change a newer release's database.

    Only SQLite may open the file. Closing any other handle to it drops this process's locks on it, and
    another process would then delete the write-ahead log while it is in use.
    """
    uri = f"{uri_of(directory / LOG_FILE)}?mode=ro&immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        connection.execute("PRAGMA writable_schema=ON")  # This lets SQLite read a truncated file.
        return int(connection.execute("PRAGMA user_version").fetchone()[0])
    return 0


def log_stamp(directory: str) -> tuple[str, int]:
    """Returns a string that changes whenever the log changes, and the log's size in bytes."""
    stamp = ""
    size = 0
    for name in (LOG_FILE, f"{LOG_FILE}-wal"):
        path = f"{directory}/{name}"
        # Most runs have no write-ahead log, and checking for it is cheaper than an exception.
        if name != LOG_FILE and not os.access(path, os.F_OK):
            continue
        try:
            status = os.stat(path)
        except OSError:
            continue
        if status.st_size:
            stamp += f"{status.st_mtime_ns}:{status.st_size} "
            size += status.st_size
    return stamp, size


def why_no_request(agent: str) -> str:
    return (
        f"{agent} makes its own requests, and Workbench does not see them. "
        "The run's acp.messages events hold what the agent was sent."
    )


def last_fragment_of(events: Iterable[ev.Event]) -> int:
    """Returns the highest fragment id that the requests among these events refer to, or 0."""
    highest = 0
    for event in events:
        if isinstance(event, ev.RequestStarted):
            for _, last in event.fragments:
                highest = max(highest, last)
    return highest


class RunLog:
    """Read access to a run's log, from any thread.

    `events` returns everything that happened. `branch` returns the events that make up the conversation,
    without those that a rewind abandoned. Its `upto` argument selects the branch as it was at that `seq`.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.id = directory.name
        self._lock = threading.Lock()
        with storage_errors(f"open run {self.id}", directory):
            version = stored_version(directory)
            if version > FORMAT_VERSION:
                raise NewerFormatError(f"Run {self.id}", version)
            self._inode = (directory / LOG_FILE).stat().st_ino
            try:
                self._connection = self._connect()
            except sqlite3.Error as error:
                if is_damage(error):
                    raise self._mark_damaged() from None
                raise

    def _connect(self) -> sqlite3.Connection | None:
        """Opens the database. Returns None while the disk is too full for a connection that can stay open."""
        try:
            return connect(self.directory / LOG_FILE)
        except sqlite3.Error as error:
            if is_out_of_space(error):
                return None
            raise

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()

    @property
    def needs_repair(self) -> bool:
        return (self.directory / DAMAGE_MARKER).exists()

    def check_is_current(self) -> None:
        """Raises an error if the log's file has been deleted or replaced since it was opened."""
        with suppress(FileNotFoundError):
            if (self.directory / LOG_FILE).stat().st_ino == self._inode:
                return
        raise InvalidOperationError(f"Run {self.id} was deleted or repaired elsewhere; open it again.")

    def _query(self, query: str, *parameters: object) -> list[Any]:
        with self._lock, storage_errors(f"read run {self.id}", self.directory):
            try:
                if self._connection is None:
                    self._connection = self._connect()
                if self._connection:
                    return self._connection.execute(query, parameters).fetchall()
                # The disk is full, so only a brief exclusive connection works.
                with closing(connect(self.directory / LOG_FILE, exclusive=True)) as connection:
                    return connection.execute(query, parameters).fetchall()
            except sqlite3.Error as error:
                if is_damage(error):
                    raise self._mark_damaged() from None
                raise

    def _query_events(self, query: str, *parameters: object) -> list[ev.Event]:
        rows = self._query(query, *parameters)
        try:
            return [ev.parse_event(data) for (data,) in rows]
        except (ValueError, TypeError, RecursionError):
            raise self._mark_damaged() from None

    def _mark_damaged(self) -> DamagedLogError:
        """Marks the log for repair, and returns the error to raise."""
        with suppress(OSError):
            (self.directory / DAMAGE_MARKER).touch(0o600)
        return DamagedLogError(self.id)

    def state(self) -> tuple[RunSummary, int]:
        """Returns the run's summary and the `seq` of the last event that it covers.

        A run that is stored as active, but whose process has died, gets the status "interrupted".
        """
        summary, last_seq = self.stored_state()
        if not summary.listed.is_active or is_owned(self.directory):
            return summary, last_seq
        # A second read tells a process that has just finished the run from one that died.
        summary, new_last_seq = self.stored_state()
        if new_last_seq == last_seq:
            summary = summary.model_copy(update={"status": "interrupted"})
        return summary, new_last_seq

    def stored_state(self) -> tuple[RunSummary, int]:
        """Returns the summary as it is stored, and the `seq` of the last event."""
        rows = self._query("SELECT data, (SELECT max(seq) FROM events) FROM summary")
        try:
            data, last_seq = rows[0]
            return from_json(_SUMMARY_ADAPTER, data), int(last_seq)
        except ValidationError:  # Another release wrote the summary. It can be computed from the events.
            events = self.events()
            if not events or not isinstance(events[0], ev.RunCreated):
                raise self._mark_damaged() from None
            return summary_of(events), len(events)
        except (ValueError, TypeError, IndexError):
            raise self._mark_damaged() from None

    def events(self, first: int = 1, last: int = END) -> list[ev.Event]:
        """Returns all events whose `seq` is from `first` to `last`, inclusive."""
        events = self._query_events("SELECT data FROM events WHERE seq BETWEEN ? AND ?", first, last)
        if any(event.seq != seq for seq, event in enumerate(events, max(first, 1))):
            raise self._mark_damaged()
        return events

    def of_types(self, *types: str, after: int = 0) -> list[ev.Event]:
        """Returns the events of these types, from all branches, whose `seq` is greater than `after`."""
        placeholders = ", ".join("?" * len(types))
        query = f"SELECT data FROM events WHERE type IN ({placeholders}) AND seq > ? ORDER BY seq"
        return self._query_events(query, *types, after)

    def since_import(self, *types: str) -> list[ev.Event]:
        """Returns the events of those types that happened here, and not in a log that was imported."""
        imports = self.of_types("run.imported")
        return self.of_types(*types, after=max((event.seq or 0 for event in imports), default=0))

    def unknown_types(self) -> set[str]:
        """Returns the event types in the log that this release does not know."""
        return {name for (name,) in self._query("SELECT DISTINCT type FROM events")} - ev.STORED_TYPES

    def latest(self, type: str, upto: int, agent: str | None) -> list[ev.Event]:
        """Returns an agent's last event of a type, up to and including `upto`, as a list of one or none."""
        query = (
            "SELECT data FROM events WHERE type = ? AND seq <= ? AND json_extract(data, '$.agent') IS ? "
            "ORDER BY seq DESC LIMIT 1"
        )
        return self._query_events(query, type, upto, agent)

    def rewinds(self) -> list[ev.Rewound]:
        """Returns the rewinds of the conversation, leaving out those that only restored files."""
        events = self.of_types("run.rewound")
        return [event for event in events if isinstance(event, ev.Rewound) and event.conversation]

    def _branch_ranges(self, first: int, last: int, upto: int) -> list[tuple[int, int]]:
        """Returns the inclusive ranges of `seq`, within `first` to `last`, that make up a branch."""
        # Walk back from the branch's end. Each rewind skips to the event that it went back to.
        ranges = []
        end = upto
        for rewind in reversed(self.rewinds()):
            if rewind.seq and rewind.to < rewind.seq <= end:
                ranges.append((rewind.seq, end))
                end = max(rewind.to, 1)
        ranges.append((1, end))
        clipped = [(max(start, first), min(end, last)) for start, end in reversed(ranges)]
        return [(start, end) for start, end in clipped if start <= end]

    def branch(self, first: int = 1, last: int = END, *, upto: int = END) -> list[ev.Event]:
        """Returns the events from `first` to `last` that were part of the conversation at `upto`."""
        events = []
        for start, end in self._branch_ranges(first, last, upto):
            events += self.events(start, end)
        return events

    def branch_holding(self, seq: int) -> int:
        """Returns the `upto` that selects the latest branch that contains this event."""
        if self._branch_ranges(seq, seq, END):
            return END
        return next(rewind.seq - 1 for rewind in self.rewinds() if rewind.seq and rewind.seq > seq)

    def messages_before(self, seq: int, limit: int, *, upto: int = END) -> list[int]:
        """Returns the `seq` of the branch's prompts and replies before this event, nearest first.

        A view can start to build the conversation at any of them.
        """
        ranges = self._branch_ranges(1, seq - 1, upto)
        return self._message_seqs(reversed(ranges), "DESC", limit)

    def messages_after(self, seq: int, limit: int, *, upto: int = END) -> list[int]:
        """Returns the `seq` of the branch's prompts and replies after this event, nearest first."""
        return self._message_seqs(self._branch_ranges(seq + 1, END, upto), "ASC", limit)

    def _message_seqs(
        self, ranges: Iterable[tuple[int, int]], order: Literal["ASC", "DESC"], limit: int
    ) -> list[int]:
        # The unary plus makes SQLite scan by `seq`. With the index on `type` it would sort every message.
        is_message = "+type IN ('user.message', 'reply.finished') AND json_extract(data, '$.agent') IS NULL"
        query = (
            f"SELECT seq FROM events WHERE {is_message} AND seq BETWEEN ? AND ? ORDER BY seq {order} LIMIT ?"
        )
        seqs: list[int] = []
        for start, end in ranges:
            seqs += [seq for (seq,) in self._query(query, start, end, limit - len(seqs))]
        return seqs

    def has_open_question(self) -> bool:
        """Returns whether the last request for approval is still waiting for an answer."""
        types = "'approval.requested', 'approval.answered', 'approval.withdrawn', 'run.rewound'"
        events = self._query_events(
            f"SELECT data FROM events WHERE +type IN ({types}) ORDER BY seq DESC LIMIT 1"
        )
        if not events or not isinstance(events[0], ev.ApprovalRequested):
            return False
        question = events[0]
        later_results = self.of_types("tool.finished", after=question.seq or 0)
        return all(result.agent != question.agent for result in later_results)

    def draft(self) -> list[ev.Event]:
        """Returns the saved deltas of a reply that has not finished."""
        return self._query_events("SELECT data FROM draft ORDER BY id")

    def cut_off_reply(self) -> list[ev.Event]:
        """Returns the partial reply that resuming would add after a crash, as a list of one or none."""
        summary, last_seq = self.state()
        deltas = self.draft()
        if not deltas or summary.status != "interrupted":
            return []
        fields = {"run": self.id, "seq": last_seq + 1, "time": deltas[-1].time, "turn": summary.turns}
        return [ev.partial_reply(deltas).model_copy(update=fields)]

    def fragments(self, first: int = 1, last: int = END) -> Iterator[bytes]:
        """Yields the pieces of request bodies whose ids are from `first` to `last`, inclusive."""
        query = "SELECT data FROM fragments WHERE id BETWEEN ? AND ? LIMIT 500"
        while rows := self._query(query, first, last):
            for (data,) in rows:
                yield data
            first += len(rows)

    def request_body(self, number: int) -> bytes:
        """Returns the exact bytes of one of the run's model requests, counted from 1."""
        summary, _ = self.stored_state()
        if not 1 <= number <= summary.requests:
            raise InvalidOperationError(
                f"There is no request {number}: "
                f"this run has made {pluralize(summary.requests, 'request')}, counted from 1."
            )
        query = "SELECT data FROM events WHERE type = 'request.started' ORDER BY seq LIMIT 1 OFFSET ?"
        events = self._query_events(query, number - 1)
        if events and isinstance(events[0], ev.RequestStarted):
            request = events[0]
            if request.acp:
                raise InvalidOperationError(why_no_request(request.acp))
            pieces: list[bytes] = []
            for first, last in request.fragments:
                pieces += self.fragments(first, last)
            blobs = Blobs(self.directory.parents[1] / "blobs")
            body = with_media(b"".join(pieces), blobs.get)
            if len(body) == request.size:
                return body
        raise StorageError(f"Part of request {number} was lost when the log of run {self.id} was damaged.")
