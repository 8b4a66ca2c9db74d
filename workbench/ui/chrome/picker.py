"""A popup in which the user types a few letters and picks one of the entries that match."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QEvent, QObject, QPoint, QSize, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from workbench.ui.widgets.basic import Label, LineInput, column, named
from workbench.ui.widgets.safe_text import visible
from workbench.ui.widgets.theme import GRID, theme

_WIDTH = 76 * GRID
_ROW_HEIGHT = 28
_MAX_ROWS = 12
_NAVIGATION_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class PickerEntry(NamedTuple):
    # The entry's name, and up to two details.
    cells: tuple[str, ...]
    # This is None for an entry that cannot be picked now.
    pick: Callable[[], object] | None


class Picker(QFrame):
    """Its owner follows `query_input`, and calls `show_entries` with what matches."""

    def __init__(self, window: QWidget, name: str, placeholder: str) -> None:
        super().__init__(window, Qt.WindowType.Popup)
        self.setObjectName(f"{name}-popup")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._entries: Sequence[PickerEntry] = ()
        self.query_input = named(LineInput(placeholder), f"{name}-input")
        self._list = named(QTreeWidget(), f"{name}-list", "Matches")
        self._list.setProperty("role", "picker")
        self._list.setColumnCount(3)
        self._list.setHeaderHidden(True)
        self._list.setRootIsDecorated(False)
        self._list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        columns = self._list.header()
        columns.setStretchLastSection(False)
        columns.setMinimumSectionSize(0)
        columns.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        columns.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self._empty_label = Label(role="muted")
        self.setLayout(column(self.query_input, self._empty_label, self._list, margins=(GRID,) * 4))
        self.query_input.submitted.connect(self.pick_current)
        self.query_input.escaped.connect(self.close)
        self.query_input.installEventFilter(self)
        self._list.itemClicked.connect(self.pick_current)
        self.setFixedWidth(_WIDTH)
        self.move(window.mapToGlobal(QPoint((window.width() - _WIDTH) // 2, 9 * GRID)))
        self.query_input.setFocus()

    def show_entries(self, entries: Sequence[PickerEntry], text_if_empty: str) -> None:
        self._entries = entries
        self._list.clear()
        for entry in entries:
            item = QTreeWidgetItem(self._list, [visible(cell) for cell in entry.cells])
            item.setSizeHint(0, QSize(GRID, _ROW_HEIGHT))
            item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            item.setForeground(0, theme()["text" if entry.pick else "muted"])
            item.setForeground(1, theme()["muted"])
            item.setForeground(2, theme()["muted"])
        self._list.setCurrentIndex(self._list.model().index(0, 0))
        self._list.setVisible(bool(entries))
        self._list.setFixedHeight(min(len(entries), _MAX_ROWS) * _ROW_HEIGHT + 2)
        self._empty_label.show_or_hide("" if entries else text_if_empty)
        self.adjustSize()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Pass the arrow and page keys from the input on to the list."""
        is_navigation = (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.KeyPress
            and event.key() in _NAVIGATION_KEYS
        )
        return is_navigation and self._list.event(event)

    def pick_current(self) -> None:
        pick = self._entries[self._list.currentIndex().row()].pick if self._entries else None
        if pick:
            self.close()
            pick()
