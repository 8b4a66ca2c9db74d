"""Full-text search over the messages, tool calls and results of stored runs.

The index is brought up to date before a search, so it never slows down a run.
"""

import heapq
import re
import sqlite3
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import NamedTuple

from workbench.core import events as ev
from workbench.core.errors import StorageError
from workbench.store.database import is_damage, open_rebuildable, storage_errors
from workbench.store.log_reader import END, RunLog
from workbench.util.text import well_formed

_SCHEMA = """
DROP TABLE IF EXISTS runs;
DROP TABLE IF EXISTS trigrams;
DROP TABLE IF EXISTS texts;
CREATE TABLE runs (id TEXT PRIMARY KEY, stamp TEXT, seq INTEGER);
CREATE TABLE texts (id INTEGER PRIMARY KEY, run TEXT, seq INTEGER, text TEXT);
CREATE INDEX texts_by_run ON texts (run);
CREATE VIRTUAL TABLE trigrams USING
    fts5 (text, content=texts, content_rowid=id, tokenize=trigram, detail=none, columnsize=0)
"""
# The index knows which trigrams a text has, but not where, which would make it four times as big.
# So GLOB checks each text that it finds.
_TRIGRAM_QUERY = """
SELECT run, seq, texts.text, id FROM trigrams CROSS JOIN texts ON id = trigrams.rowid
WHERE trigrams MATCH :trigrams AND trigrams.rowid < :before AND texts.text GLOB :glob
ORDER BY trigrams.rowid DESC LIMIT :limit
"""
_GLOB_QUERY = """
SELECT run, seq, text, id FROM texts WHERE text GLOB :glob AND id < :before ORDER BY id DESC LIMIT :limit
"""
_RUNS_QUERY = """
SELECT DISTINCT run FROM texts WHERE id IN (SELECT rowid FROM trigrams WHERE trigrams MATCH ?) AND text GLOB ?
"""
_ANY_QUERY = "SELECT 1 FROM texts WHERE run = ? AND text GLOB ? LIMIT 1"

# Raise this when events declare other searchable texts, so that an older index is built again.
_INDEX_VERSION = 4
_MAX_QUERY_CHARACTERS = 1000
_MAX_TERMS = 20
_RUNS_PER_COMMIT = 20
_EVENTS_PER_PAGE = 1000
_SNIPPET_CONTEXT_CHARACTERS = 60


class Hit(NamedTuple):
    """An event that contains the text that was searched for."""

    run: str
    seq: int
    snippet: str
    # The position in the index. Pass the last hit's as `before` to get the next page.
    place: int


def _sanitize(text: str) -> str:
    """Removes what SQLite cannot store or match: lone surrogates and NUL characters."""
    return well_formed(text).replace("\0", " ")


def _searchable_text(event: ev.Event) -> str:
    return _sanitize("\n".join(filter(None, event.searchable_texts())))


def messages_holding(directory: Path, text: str, upto: int) -> list[list[int]]:
    """Finds text in one branch of a run's conversation, ignoring case and without using the index.

    Returns a list for each message that contains the text: the `seq` at which the message starts,
    followed by the `seq` of each of its events that matches.
    """
    pattern = re.compile(re.escape(text), re.IGNORECASE)
    matches: list[list[int]] = []
    message_seq = 0
    with closing(RunLog(directory)) as log:
        _, last_seq = log.stored_state()
        for first in range(1, min(last_seq, upto) + 1, _EVENTS_PER_PAGE):
            for event in log.branch(first, first + _EVENTS_PER_PAGE - 1, upto=upto):
                if event.agent or not event.seq or isinstance(event, ev.Compacted | ev.Labelled):
                    continue
                is_users_call = isinstance(event, ev.UserCalled) and not event.mention
                if is_users_call or isinstance(event, ev.UserMessage | ev.ReplyFinished):
                    message_seq = event.seq
                if pattern.search(_searchable_text(event)):
                    if not matches or matches[-1][0] != message_seq:
                        matches.append([message_seq])
                    matches[-1].append(event.seq)
    return matches


class SearchIndex:
    """A trigram index of all runs. It holds nothing that the logs do not, and is rebuilt if damaged."""

    def __init__(self, path: Path, notices: list[str]) -> None:
        self._path = path
        self._notices = notices
        self._write_lock = threading.Lock()

    def _open(self) -> AbstractContextManager[sqlite3.Connection]:
        return open_rebuildable(self._path, _SCHEMA, self._notices, _INDEX_VERSION)

    def update(
        self, stamps: Mapping[str, str], runs_directory: Path, cancelled: threading.Event | None = None
    ) -> None:
        """Indexes the runs that have changed, and removes those that are gone.

        `stamps` maps the id of every run to its log's stamp, with the oldest run first.
        """
        with self._write_lock, storage_errors("update the search index", self._path):
            try:
                self._update(stamps, runs_directory, cancelled)
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                # The damaged file has been set aside, so the second attempt builds a new one.
                self._update(stamps, runs_directory, cancelled)

    def _update(
        self, stamps: Mapping[str, str], runs_directory: Path, cancelled: threading.Event | None
    ) -> None:
        with self._open() as connection:
            indexed_stamps = dict(connection.execute("SELECT id, stamp FROM runs"))
            deleted = list(indexed_stamps.keys() - stamps.keys())
            changed = [run_id for run_id, stamp in stamps.items() if indexed_stamps.get(run_id) != stamp]
            stale = deleted + changed
            for start in range(0, len(stale), _RUNS_PER_COMMIT):
                if cancelled and cancelled.is_set():
                    return
                connection.execute("BEGIN IMMEDIATE")
                for run_id in stale[start : start + _RUNS_PER_COMMIT]:
                    if run_id in stamps:
                        _index_run(connection, runs_directory / run_id, stamps[run_id])
                    else:
                        _remove_run(connection, run_id)
                connection.commit()

    def remove(self, run_id: str) -> None:
        if not self._path.exists():
            return
        with (
            self._write_lock,
            storage_errors("update the search index", self._path),
            self._open() as connection,
        ):
            _remove_run(connection, run_id)

    def shrink(self) -> None:
        """Frees the disk space that removed runs still take up in the index."""
        if not self._path.exists():
            return
        with (
            self._write_lock,
            storage_errors("shrink the search index", self._path),
            self._open() as connection,
        ):
            connection.execute("INSERT INTO trigrams (trigrams) VALUES ('optimize')")
            connection.commit()
            connection.execute("VACUUM")

    def hits(self, text: str, limit: int, before: int = END) -> list[Hit]:
        """Returns a hit for each event that contains the text, ignoring case, newest first."""
        text = _sanitize(text)[:_MAX_QUERY_CHARACTERS]
        query = _TRIGRAM_QUERY if len(text) >= 3 else _GLOB_QUERY
        values = {"trigrams": _all_trigrams(text), "glob": _as_glob(text), "before": before, "limit": limit}
        pattern = re.compile(re.escape(text), re.IGNORECASE)
        with storage_errors("search the runs", self._path), self._open() as connection:
            rows = connection.execute(query, values)
            return [Hit(run, seq, _snippet(content, pattern), row_id) for run, seq, content, row_id in rows]

    def runs_with_all(self, terms: Sequence[str], titles: Mapping[str, str]) -> list[str]:
        """Returns the runs that have each term in their title or in any event.

        `titles` has the title of each run to search, by its id. Those that have all terms in it come first.
        """
        runs = list(titles)
        with storage_errors("search the runs", self._path), self._open() as connection:
            # Long terms use the index, and leave few runs to scan for the short ones.
            for term in sorted(map(_sanitize, terms), key=len, reverse=True):
                glob = _as_glob(term)
                if len(term) >= 3:
                    found = {run for (run,) in connection.execute(_RUNS_QUERY, (_all_trigrams(term), glob))}
                else:
                    found = {run for run in runs if connection.execute(_ANY_QUERY, (run, glob)).fetchone()}
                runs = [run for run in runs if run in found or term.casefold() in titles[run].casefold()]

        def is_title_match(run: str) -> bool:
            return all(term.casefold() in titles[run].casefold() for term in terms)

        return sorted(runs, key=is_title_match, reverse=True)

    def hits_in_run(self, run: str, terms: Sequence[str], limit: int) -> tuple[list[Hit], int]:
        """Returns the first of a run's events that have any of the terms, and how many there are in all.

        Those with the most terms come first, and among them the newest.
        """
        term_count = " + ".join(["(text GLOB ?)"] * len(terms))
        query = f"SELECT id, {term_count} FROM texts WHERE run = ?"
        globs = [_as_glob(_sanitize(term)) for term in terms]
        pattern = pattern_of(terms)
        hits = []
        with storage_errors("search the runs", self._path), self._open() as connection:
            ranked = [(count, place) for place, count in connection.execute(query, (*globs, run)) if count]
            for _, place in heapq.nlargest(limit, ranked):
                for seq, text in connection.execute("SELECT seq, text FROM texts WHERE id = ?", (place,)):
                    hits.append(Hit(run, seq, _snippet(text, pattern), place))
        return hits, len(ranked)


def terms_of(query: str) -> list[str]:
    """Splits a query into its words and its phrases in quotation marks."""
    terms = []
    for phrase, word in re.findall(r'["“]([^"“”]*)["”]?|(\S+)', query[:_MAX_QUERY_CHARACTERS]):
        terms.append(phrase.strip() or word)
    return list(dict.fromkeys(filter(None, terms)))[:_MAX_TERMS]


def pattern_of(terms: Sequence[str]) -> re.Pattern[str]:
    """Returns a pattern that finds any of the terms, ignoring case."""
    return re.compile("|".join(map(re.escape, sorted(terms, key=len, reverse=True))), re.IGNORECASE)


def _all_trigrams(text: str) -> str:
    """Returns the FTS5 query for the texts that have every trigram of this one."""
    trigrams = dict.fromkeys(text[start : start + 3] for start in range(len(text) - 2))
    return " AND ".join('"' + trigram.replace('"', '""') + '"' for trigram in trigrams)


def _as_glob(text: str) -> str:
    return "*" + "".join(map(_case_insensitive_glob, text)) + "*"


def _case_insensitive_glob(character: str) -> str:
    """Returns the SQLite GLOB pattern that matches this character in upper or lower case."""
    forms = {form for form in (character, character.lower(), character.upper()) if len(form) == 1}
    if len(forms) > 1 or character in "*?[":
        return f"[{''.join(forms)}]"
    return character


def _snippet(text: str, pattern: re.Pattern[str]) -> str:
    """Returns the text around the first match, on one line."""
    match = pattern.search(text)
    match_start, match_end = match.span() if match else (0, 0)
    start = 0
    if match_start >= _SNIPPET_CONTEXT_CHARACTERS // 2:
        start = match_start - _SNIPPET_CONTEXT_CHARACTERS // 3
    end = match_end + _SNIPPET_CONTEXT_CHARACTERS
    snippet = " ".join(text[start:end].split())
    if start > 0:
        snippet = "…" + snippet
    if end < len(text):
        snippet += "…"
    return snippet


def _remove_run(connection: sqlite3.Connection, run_id: str) -> None:
    connection.execute(
        "INSERT INTO trigrams (trigrams, rowid, text) SELECT 'delete', id, text FROM texts WHERE run = ?",
        (run_id,),
    )
    connection.execute("DELETE FROM texts WHERE run = ?", (run_id,))
    connection.execute("DELETE FROM runs WHERE id = ?", (run_id,))


def _index_run(connection: sqlite3.Connection, directory: Path, stamp: str) -> None:
    """Adds the events that the run has gained since it was last indexed."""
    run_id = directory.name
    row = connection.execute("SELECT seq FROM runs WHERE id = ?", (run_id,)).fetchone()
    indexed_seq = row[0] if row else 0
    try:
        with closing(RunLog(directory)) as log:
            # After a repair, a `seq` that was indexed may belong to another event.
            if indexed_seq and log.of_types("log.repaired"):
                _remove_run(connection, run_id)
                indexed_seq = 0
            events = log.of_types(*ev.SEARCHABLE_TYPES, after=indexed_seq)
    except StorageError:  # The run is indexed once it has been repaired, which changes its stamp.
        events = []

    (last_id,) = connection.execute("SELECT coalesce(max(id), 0) FROM texts").fetchone()
    rows = [(run_id, event.seq, text) for event in events if (text := _searchable_text(event))]
    connection.executemany("INSERT INTO texts (run, seq, text) VALUES (?, ?, ?)", rows)
    connection.execute(
        "INSERT INTO trigrams (rowid, text) SELECT id, text FROM texts WHERE id > ?", (last_id,)
    )
    if events:
        indexed_seq = events[-1].seq
    connection.execute("REPLACE INTO runs VALUES (?, ?, ?)", (run_id, stamp, indexed_seq))
