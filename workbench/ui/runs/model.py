"""The stored runs, as rows."""

from collections.abc import Iterable

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, Qt

from workbench.core.summary import Summary
from workbench.ui.plain import tooltip, visible
from workbench.ui.status import STATUSES

Index = QModelIndex | QPersistentModelIndex


class RunsModel(QAbstractListModel):
    def __init__(self) -> None:
        super().__init__()
        self.runs: list[Summary] = []

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.runs)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        run = self.runs[index.row()]
        match role:
            case Qt.ItemDataRole.DisplayRole:
                return visible(run.title)
            case Qt.ItemDataRole.ToolTipRole:
                return tooltip(f"{run.title}\n{run.folder}\n{run.options.model} · {run.id}")
            case Qt.ItemDataRole.AccessibleDescriptionRole:
                return STATUSES[run.status][0]
        return None

    def row_of(self, run_id: str) -> int | None:
        return next((row for row, run in enumerate(self.runs) if run.id == run_id), None)

    def replace(self, runs: Iterable[Summary]) -> None:
        runs = list(runs)
        if [run.id for run in runs] != [run.id for run in self.runs]:
            self.beginResetModel()
            self.runs = runs
            self.endResetModel()
        elif runs != self.runs:
            self.runs = runs
            self.dataChanged.emit(self.index(0), self.index(len(runs) - 1))

    def update(self, run: Summary) -> None:
        """A row keeps its place, so that the list does not shift under the pointer."""
        row = self.row_of(run.id)
        if row is None:
            self.replace([run, *self.runs])
        elif self.runs[row] is not run:
            self.runs[row] = run
            self.dataChanged.emit(self.index(row), self.index(row))
