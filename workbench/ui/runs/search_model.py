"""The list model of a search through all runs: each run that matches, followed by its best hits."""

import asyncio
import datetime
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from PySide6.QtCore import QModelIndex, Signal

from workbench.core.run_summary import RunListItem
from workbench.store.search import Hit, pattern_of, terms_of
from workbench.ui.chrome.status_bar import STATUSES
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.runs.model import Card, CardModel, day_of
from workbench.ui.widgets.basic import Index

_RUNS_PER_PAGE = 20
_FIRST_HITS = 3
_HITS_PER_PAGE = 100


class SearchRow(NamedTuple):
    """A run's own row, one of its hits, or the row that stands for the hits that are not listed yet."""

    run: RunListItem
    # For a run's own row, this is its best hit, if it has any.
    hit: Hit | None = None
    is_heading: bool = False
    unlisted_hits: int = 0


class SearchModel(CardModel):
    """It fetches more runs as the view scrolls, and more of a run's hits on request."""

    page_loaded = Signal()

    def __init__(self, open_runs: OpenRuns) -> None:
        super().__init__()
        self._open_runs = open_runs
        self.rows: list[SearchRow] = []
        # Each search has a list of its own, by which the results of an older one are known and dropped.
        self.terms: list[str] = []
        self.is_searching = False
        # The runs that match and have no rows yet.
        self._unlisted_runs: list[RunListItem] = []
        self._lock = asyncio.Lock()

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.rows)

    def detail_count(self, row: int) -> int:
        return 1 if self.rows[row].is_heading else 0

    def card(self, row: int) -> Card:
        run, hit, is_heading, unlisted_hits = self.rows[row]
        search = pattern_of(self.terms) if self.terms else None
        if is_heading:
            _, icon, colour = STATUSES[run.status]
            details = f"{day_of(run, datetime.date.today())} · {PurePath(run.project).name}"
            return Card("", icon, colour, run.title, (details,), search)
        if hit:
            return Card("", "", "muted", hit.snippet, (), search)
        return Card("", "", "accent", f"Show {unlisted_hits:,} more", ())

    def search(self, query: str, within: list[RunListItem]) -> None:
        self.terms = terms_of(query)
        self._unlisted_runs = []
        self.is_searching = bool(self.terms)
        self._open_runs.tasks.start(self._find_runs(self.terms, {run.id: run for run in within}))

    async def _find_runs(self, terms: list[str], runs: dict[str, RunListItem]) -> None:
        store = self._open_runs.store

        def find() -> tuple[list[SearchRow], list[RunListItem]]:
            if not terms or not store.update_search(self._open_runs.closing):
                return [], []
            titles = {run.id: run.title for run in runs.values()}
            found = [runs[run_id] for run_id in store.search.runs_with_all(terms, titles)]
            return self._read_rows(found[:_RUNS_PER_PAGE], terms, _FIRST_HITS), found[_RUNS_PER_PAGE:]

        async with self._lock:
            if terms is not self.terms:  # The user has typed more.
                return
            rows, unlisted_runs = await asyncio.to_thread(find)
        if terms is self.terms:
            self.beginResetModel()
            self.rows = rows
            self._unlisted_runs = unlisted_runs
            self.is_searching = False
            self.endResetModel()
            self.page_loaded.emit()

    def _read_rows(self, runs: Sequence[RunListItem], terms: list[str], limit: int) -> list[SearchRow]:
        """This reads the disk, so call it in a thread."""
        rows = []
        for run in runs:
            hits, total = self._open_runs.store.search.hits_in_run(run.id, terms, limit)
            rows.append(SearchRow(run, hits[0] if hits else None, is_heading=True))
            rows += [SearchRow(run, hit) for hit in hits]
            if total > len(hits):
                rows.append(SearchRow(run, unlisted_hits=total - len(hits)))
        return rows

    def canFetchMore(self, parent: Index) -> bool:
        return bool(self._unlisted_runs)

    def fetchMore(self, parent: Index) -> None:
        async def fetch(runs: list[RunListItem], terms: list[str]) -> None:
            async with self._lock:
                rows = await asyncio.to_thread(self._read_rows, runs[:_RUNS_PER_PAGE], terms, _FIRST_HITS)
            if terms is self.terms:
                self._unlisted_runs = runs[_RUNS_PER_PAGE:]
                self._insert(len(self.rows), rows)

        self._open_runs.tasks.start(fetch(self._unlisted_runs, self.terms))
        self._unlisted_runs = []

    async def list_more_hits(self, more: SearchRow) -> None:
        """Put the next hits of a run in the place of the row that stood for them."""
        terms = self.terms
        listed = [row for row in self.rows if row.run is more.run and row is not more]
        async with self._lock:
            limit = sum(not row.is_heading for row in listed) + _HITS_PER_PAGE
            rows = await asyncio.to_thread(self._read_rows, [more.run], terms, limit)
        new_rows = [row for row in rows if not row.is_heading and row not in listed]
        if terms is self.terms and not self.is_searching and more in self.rows and new_rows:
            place = self.rows.index(more)
            self.rows[place] = new_rows[0]
            self.dataChanged.emit(self.index(place), self.index(place))
            self._insert(place + 1, new_rows[1:])

    def _insert(self, place: int, rows: list[SearchRow]) -> None:
        if rows:
            self.beginInsertRows(QModelIndex(), place, place + len(rows) - 1)
            self.rows[place:place] = rows
            self.endInsertRows()
