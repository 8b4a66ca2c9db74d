"""The list model of the stored runs, and the cards that the Runs panel's lists consist of."""

import datetime
import re
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

from PySide6.QtCore import QAbstractListModel, Qt

from workbench.core.run_summary import RunListItem
from workbench.ui.chrome.status_bar import STATUSES
from workbench.ui.widgets.basic import Index
from workbench.ui.widgets.safe_text import tooltip, visible
from workbench.util.text import pluralize
from workbench.workspace.paths import with_tilde


class Card(NamedTuple):
    """The content of one row. Only the first row of a group has a heading."""

    heading: str
    icon: str
    colour: str
    title: str
    details: tuple[str, ...]
    # What to mark in the title.
    search: re.Pattern[str] | None = None


def day_of(run: RunListItem, today: datetime.date) -> str:
    """Name the day on which a run last changed."""
    return _name_of_day(datetime.date.fromtimestamp(run.updated), today)


@cache
def _name_of_day(day: datetime.date, today: datetime.date) -> str:
    days_ago = (today - day).days
    if days_ago == 0:
        return "Today"
    if days_ago == 1:
        return "Yesterday"
    text = f"{day:%A}, {day.day} {day:%B}"
    if day.year != today.year:
        text += f" {day.year}"
    return text


def _join_details(parts: list[str]) -> str:
    return " · ".join(part for part in parts if part)


class CardModel(QAbstractListModel):
    """A base class for the models that `card_list` shows."""

    def card(self, row: int) -> Card:
        raise NotImplementedError

    def heading(self, row: int) -> str:
        return ""

    def detail_count(self, row: int) -> int:
        """Return how many lines of details a card has, without building it."""
        raise NotImplementedError

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role == Qt.ItemDataRole.DisplayRole:
            return visible(self.card(index.row()).title)
        if role == Qt.ItemDataRole.ToolTipRole:
            card = self.card(index.row())
            return tooltip("\n".join([card.title, *card.details]))
        if role == Qt.ItemDataRole.AccessibleDescriptionRole:
            return ", ".join(self.card(index.row()).details)
        return None


class RunsModel(CardModel):
    def __init__(self) -> None:
        super().__init__()
        self.runs: list[RunListItem] = []
        # The group of each run.
        self._groups: list[str] = []
        self.groups_by_project = False

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.runs)

    def heading(self, row: int) -> str:
        if row > 0 and self._groups[row] == self._groups[row - 1]:
            return ""
        return self._groups[row]

    def detail_count(self, row: int) -> int:
        return 2

    def card(self, row: int) -> Card:
        run = self.runs[row]
        status, icon, colour = STATUSES[run.status]
        first_line = [PurePath(run.project).name, "worktree" if run.in_worktree else "", run.model]
        if run.branches:
            first_line.append(pluralize(run.branches, "rewind"))
        second_line = [status, pluralize(run.turns, "turn")]
        if run.cost is not None:
            second_line.append(run.cost_text)
        second_line.append(run.lines_changed)
        details = (_join_details(first_line), _join_details(second_line))
        return Card(self.heading(row), icon, colour, run.title, details)

    def row_of(self, run_id: str) -> int | None:
        for row, run in enumerate(self.runs):
            if run.id == run_id:
                return row
        return None

    def replace(self, runs: list[RunListItem]) -> None:
        """Show these runs. The model is reset only if their order or their groups have changed."""
        runs = sorted(runs, key=lambda run: (run.pinned, run.updated), reverse=True)
        if self.groups_by_project:  # The project that was last worked on comes first.
            projects = dict.fromkeys(run.project for run in runs)
            places = {project: place for place, project in enumerate(projects)}
            runs.sort(key=lambda run: places[run.project])
            groups = [with_tilde(run.project) or "No project" for run in runs]
        else:
            today = datetime.date.today()
            groups = ["Pinned" if run.pinned else day_of(run, today) for run in runs]
        is_same_order = [run.id for run in runs] == [run.id for run in self.runs]
        if not is_same_order or groups != self._groups:
            self.beginResetModel()
            self.runs = runs
            self._groups = groups
            self.endResetModel()
        elif runs:
            self.runs = runs
            self.dataChanged.emit(self.index(0), self.index(len(runs) - 1), [Qt.ItemDataRole.DisplayRole])

    def update(self, run: RunListItem) -> bool:
        """Update a run's row, and return whether it has one.

        The row keeps its place, so that nothing shifts under the pointer.
        """
        row = self.row_of(run.id)
        if row is None:
            return False
        self.runs[row] = run._replace(size=max(run.size, self.runs[row].size))
        return True
