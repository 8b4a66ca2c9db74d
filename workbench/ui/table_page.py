"""A table of lines, with buttons that act on the current one."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtWidgets import QFrame, QPushButton

from workbench.ui.plain import visible
from workbench.ui.runs.inspection import Line
from workbench.ui.runs.model import Index
from workbench.ui.theme import GRID
from workbench.ui.widgets import STRETCH, Label, column, row, table_view


class _Lines(QAbstractTableModel):
    def __init__(self, titles: Sequence[str]) -> None:
        super().__init__()
        self._titles = titles
        self.lines: list[Line] = []

    def replace(self, lines: list[Line]) -> None:
        self.beginResetModel()
        self.lines = lines
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.lines)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self._titles)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> object:
        return (
            self._titles[section]
            if (orientation, role) == (Qt.Orientation.Horizontal, Qt.ItemDataRole.DisplayRole)
            else None
        )

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        return (
            visible(self.lines[index.row()].cells[index.column()])
            if role == Qt.ItemDataRole.DisplayRole
            else None
        )


class TablePage(QFrame):
    def __init__(
        self, name: str, titles: Sequence[str], empty: str, on_select: Callable[[Line], object]
    ) -> None:
        super().__init__()
        self._model = _Lines(titles)
        self._table = table_view(self._model, f"inspect-{name.lower()}", name)
        self._empty = Label(empty, "muted", wraps=True)
        self._empty.setContentsMargins(2 * GRID, 2 * GRID, 2 * GRID, 0)
        self._buttons = row(STRETCH, margins=(2 * GRID, GRID, 2 * GRID, GRID))
        self.setLayout(column(self._empty, self._table, self._buttons, spacing=0))
        self._on_select = on_select
        self._table.selectionModel().currentRowChanged.connect(self.announce)

    @property
    def line(self) -> Line | None:
        index = self._table.currentIndex()
        return self._model.lines[index.row()] if index.isValid() else None

    def announce(self) -> None:
        for button in self.findChildren(QPushButton):
            button.setEnabled(self.line is not None)
        if self.line:
            self._on_select(self.line)

    def add_button(self, text: str, act: Callable[[Line], object]) -> None:
        button = QPushButton(text, autoDefault=False)
        button.clicked.connect(lambda: self.line and act(self.line))
        self._buttons.addWidget(button)

    def fill(self, lines: list[Line]) -> None:
        self._model.replace(lines)
        self._empty.setVisible(not lines)
        self._table.horizontalHeader().setVisible(bool(lines))
        for index in range(self._model.columnCount() - 1):
            self._table.resizeColumnToContents(index)
        self.announce()
