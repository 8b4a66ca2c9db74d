"""What the window's tables share: titled columns."""

from collections.abc import Sequence

from PySide6.QtCore import QAbstractTableModel, Qt

from workbench.ui.widgets import Index


class TableModel(QAbstractTableModel):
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
