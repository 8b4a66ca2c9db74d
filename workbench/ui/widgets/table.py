"""A read-only table, with buttons that act on the selected row."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtWidgets import QFrame, QPushButton

from workbench.ui.widgets.basic import STRETCH, Index, Label, column, push_button, row, table_view
from workbench.ui.widgets.safe_text import visible
from workbench.ui.widgets.table_row import TableRow
from workbench.ui.widgets.theme import GRID


class TableModel(QAbstractTableModel):
    """A base class for table models with fixed column titles."""

    def __init__(self, titles: Sequence[str]) -> None:
        super().__init__()
        self._titles = titles

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self._titles)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> object:
        is_title = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return self._titles[section] if is_title else None


class _RowsModel(TableModel):
    def __init__(self, titles: Sequence[str]) -> None:
        super().__init__(titles)
        self.rows: list[TableRow] = []

    def replace(self, rows: list[TableRow]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.rows)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        return visible(self.rows[index.row()].cells[index.column()])


class TablePage(QFrame):
    """A table of `TableRow`s above a row of buttons. It shows `empty_text` while it has no rows."""

    def __init__(
        self,
        name: str,
        titles: Sequence[str],
        empty_text: str,
        on_select: Callable[[TableRow], object],
        object_name: str = "",
    ) -> None:
        super().__init__()
        self._model = _RowsModel(titles)
        self._table = table_view(self._model, object_name or f"inspect-{name.lower()}", name)
        self._empty_label = Label(empty_text, "muted", wraps=True)
        self._empty_label.setContentsMargins(2 * GRID, 2 * GRID, 2 * GRID, 0)
        self._buttons = row(STRETCH, margins=(2 * GRID, GRID, 2 * GRID, GRID))
        self.setLayout(column(self._empty_label, self._table, self._buttons, spacing=0))
        self._on_select = on_select
        self._enabled_checks: dict[QPushButton, Callable[[TableRow], object]] = {}
        self._table.selectionModel().currentRowChanged.connect(self.refresh_selection)

    @property
    def selected_row(self) -> TableRow | None:
        """The selected row, if there is one."""
        index = self._table.currentIndex()
        return self._model.rows[index.row()] if index.isValid() else None

    @property
    def rows(self) -> list[TableRow]:
        return self._model.rows

    def refresh_selection(self) -> None:
        """Enable the buttons that apply to the selected row, and pass that row to `on_select`."""
        for button, is_enabled in self._enabled_checks.items():
            button.setEnabled(bool(self.selected_row and is_enabled(self.selected_row)))
        if self.selected_row:
            self._on_select(self.selected_row)

    def add_button(
        self, text: str, act: Callable[[TableRow], object], when: Callable[[TableRow], object] = bool
    ) -> None:
        """Add a button that calls `act` with the selected row. It is enabled if `when` accepts that row."""

        def on_click() -> None:
            if self.selected_row:
                act(self.selected_row)

        button = push_button(text, on_click)
        self._buttons.addWidget(button)
        self._enabled_checks[button] = when

    def fill(self, rows: list[TableRow]) -> None:
        self._model.replace(rows)
        self._empty_label.setVisible(not rows)
        self._table.horizontalHeader().setVisible(bool(rows))
        for index in range(self._model.columnCount() - 1):
            self._table.resizeColumnToContents(index)
        self.refresh_selection()

    def refill(self, rows: list[TableRow]) -> None:
        """Replace the rows, and select the one with the same `seq` as before, or else the first."""
        if rows != self._model.rows or not rows:
            selected = self.selected_row
            self.fill(rows)
            seqs = [table_row.seq for table_row in rows]
            if selected and selected.seq in seqs:
                self._table.selectRow(seqs.index(selected.seq))
            else:
                self._table.selectRow(0)
        self.refresh_selection()
