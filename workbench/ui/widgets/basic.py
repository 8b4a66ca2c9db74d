"""Basic widgets and layout helpers. A widget's `role` selects its appearance in the style sheet."""

from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import QAbstractItemModel, QModelIndex, QObject, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QAction, QInputMethodEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QAbstractScrollArea,
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QTableView,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from workbench.ui.widgets.safe_text import menu_text, safe, tooltip, visible, wrap_long_lines
from workbench.ui.widgets.theme import GRID, theme

ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
HEADER_HEIGHT = 5 * GRID
# Pass this to `row` or `column` for a spacer that takes up the spare room.
STRETCH = None

Index = QModelIndex | QPersistentModelIndex
Item = QWidget | QBoxLayout | None
Margins = tuple[int, int, int, int]
W = TypeVar("W", bound=QWidget)


def set_look(widget: QWidget, name: str, value: object) -> None:
    """Set a property that the style sheet selects on, and restyle the widget."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        widget.update()


def set_role(widget: QWidget, role: str) -> None:
    set_look(widget, "role", role)


class _FontFollower(QObject):
    """Keeps a widget's font equal to the theme's, which changes with the zoom."""

    def __init__(self, widget: QWidget, is_code: bool) -> None:
        super().__init__(widget)
        self._widget = widget
        self._is_code = is_code
        theme().changed.connect(self._update_font)
        self._update_font()

    def _update_font(self) -> None:
        font = theme().code_font if self._is_code else theme().prose_font
        if font == self._widget.font():
            return
        self._widget.setFont(font)
        if isinstance(self._widget, QAbstractScrollArea):
            # The placeholder is drawn in the viewport's font, not in the widget's.
            self._widget.viewport().setFont(font)


def zooming(widget: W, *, is_code: bool = True) -> W:
    """Make the widget's font follow the zoom level, and return the widget."""
    _FontFollower(widget, is_code)
    return widget


def _fill_layout(layout: QBoxLayout, items: tuple[Item, ...], margins: Margins, spacing: int) -> QBoxLayout:
    layout.setContentsMargins(*margins)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)
    return layout


def row(*items: Item, margins: Margins = (0, 0, 0, 0), spacing: int = GRID) -> QBoxLayout:
    return _fill_layout(QHBoxLayout(), items, margins, spacing)


def column(*items: Item, margins: Margins = (0, 0, 0, 0), spacing: int = GRID) -> QBoxLayout:
    return _fill_layout(QVBoxLayout(), items, margins, spacing)


def frame(layout: QBoxLayout, role: str = "") -> QFrame:
    """Wrap a layout in a widget, so that it can be styled and hidden."""
    widget = QFrame()
    widget.setProperty("role", role)
    widget.setLayout(layout)
    return widget


def header(*items: Item, left: int = 2 * GRID) -> QFrame:
    """Return a panel's title bar, with the items in a row."""
    widget = frame(row(*items, margins=(left, 0, GRID, 0), spacing=GRID // 2), "header")
    widget.setFixedHeight(HEADER_HEIGHT)
    return widget


class Label(QLabel):
    """A label that shows plain text and never interprets it as HTML."""

    def __init__(self, text: str = "", role: str = "", *, wraps: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setWordWrap(wraps)
        if wraps:
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            # Otherwise one long word, such as a path, would widen the window.
            self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
            self.setMinimumWidth(GRID)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(safe(text))

    def show_or_hide(self, text: str) -> None:
        """Set the text, and hide the label if the text is empty."""
        self.setText(text)
        self.setVisible(bool(text))


class ElidedLabel(Label):
    """A one-line label that shortens its text to fit, and has the full text as its tooltip."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__(text, role)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    def setText(self, text: str) -> None:
        super().setText(visible(text))
        self.setToolTip(tooltip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(GRID, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        # The end of a path matters most, and the start of a heading.
        is_heading = self.property("role") == "heading"
        mode = Qt.TextElideMode.ElideRight if is_heading else Qt.TextElideMode.ElideMiddle
        text = self.fontMetrics().elidedText(self.text(), mode, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, text)


class Button(QPushButton):
    """A button that mirrors and triggers an action. Clicking it does not move the keyboard focus."""

    def __init__(self, action: QAction, role: str = "", *, text: str | None = None, icon: str = "") -> None:
        super().__init__()
        self._action = action
        # None means that the button shows the action's text.
        self._text = text
        self._icon = icon
        self.setProperty("role", role)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAutoDefault(False)
        self.setCheckable(action.isCheckable())
        self.clicked.connect(action.trigger)
        action.changed.connect(self._sync_with_action)
        theme().changed.connect(self._update_icon)
        self._sync_with_action()
        self._update_icon()

    def show_as(self, text: str, role: str | None = None) -> None:
        """Override the action's text, and optionally change the button's role."""
        self._text = text
        self._sync_with_action()
        if role is not None and role != self.property("role"):
            set_role(self, role)
            self._update_icon()

    def _sync_with_action(self) -> None:
        action = self._action
        if self._text is None:
            self.setText(action.text())
        else:
            self.setText(menu_text(self._text))
        self.setAccessibleName(action.text())
        self.setEnabled(action.isEnabled())
        self.setChecked(action.isChecked())
        # The status tip says why the action is disabled.
        self.setToolTip(
            tooltip(action.statusTip() or f"{action.text()}  {action.shortcut().toString()}".strip())
        )

    def _update_icon(self) -> None:
        if self._icon:
            token = {"primary": "on_accent", "risky": "danger"}.get(self.property("role"), "muted")
            self.setIcon(theme().icon(self._icon, token))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Let Enter press the button that has the focus. Outside a dialog, Qt takes only the space bar."""
        has_modifier = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        if event.key() in ENTER_KEYS and not has_modifier and not event.isAutoRepeat():
            self.click()
        else:
            super().keyPressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Ignore a second click, which could answer whatever the first click brought up."""
        if self.property("role") == "quiet":
            super().mouseDoubleClickEvent(event)


def push_button(text: str, on_click: Callable[[], object], role: str = "") -> QPushButton:
    """Return a button that has no action. The Enter key does not press it unless it has the focus."""
    button = QPushButton(text, autoDefault=False)
    button.setProperty("role", role)
    button.clicked.connect(lambda: on_click())
    return button


def add_choice(menu: QMenu, label: str, is_current: bool, choose: Callable[[], object]) -> QAction:
    """Add an item to a menu of alternatives, with a check mark if it is the current one."""
    action = menu.addAction(menu_text(label))
    action.setCheckable(True)
    action.setChecked(is_current)
    action.triggered.connect(lambda: choose())
    return action


class LineInput(QLineEdit):
    """A one-line input that emits `submitted` on Enter, unless Enter confirms an input method's text."""

    submitted = Signal()
    escaped = Signal()

    def __init__(self, name: str, placeholder: str = "") -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setPlaceholderText(placeholder or name)
        self._is_composing = False

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self._is_composing = bool(event.preeditString())
        super().inputMethodEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER_KEYS:
            if not self._is_composing and not event.isAutoRepeat():
                self.submitted.emit()
        elif event.key() == Qt.Key.Key_Escape and not self._is_composing:
            self.escaped.emit()
        else:
            super().keyPressEvent(event)


class CodeView(QPlainTextEdit):
    """A read-only view of monospace text that spells out invisible characters."""

    def __init__(self, name: str, role: str = "") -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setProperty("role", role)
        self.setReadOnly(True)
        zooming(self)
        self.setTabChangesFocus(True)
        self.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse | Qt.TextInteractionFlag.TextSelectableByKeyboard
        )

    def show_text(self, text: str) -> None:
        self.setPlainText(wrap_long_lines(visible(text)))


def exact_text(edit: QPlainTextEdit) -> str:
    """Return the editor's text unchanged. `toPlainText` would turn no-break spaces into plain ones."""
    return edit.document().toRawText().replace("\u2029", "\n")


def named(widget: W, object_name: str, accessible_name: str = "") -> W:
    """Set a widget's object name (for scripts) and accessible name (for screen readers), and return it."""
    widget.setObjectName(object_name)
    if accessible_name:
        widget.setAccessibleName(accessible_name)
    return widget


def tab_widget(accessible_name: str) -> QTabWidget:
    tabs = QTabWidget()
    tabs.tabBar().setAccessibleName(accessible_name)
    return tabs


def reserve_scroll_bar(area: QAbstractScrollArea) -> None:
    """Always leave room for the vertical scroll bar, so that text does not rewrap when it appears.

    The bar is disabled, and so invisible, while there is nothing to scroll.
    """
    bar = area.verticalScrollBar()
    area.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    bar.rangeChanged.connect(lambda start, end: bar.setEnabled(end > start))
    bar.setEnabled(False)


def table_view(model: QAbstractItemModel, object_name: str, accessible_name: str) -> QTableView:
    """Return a table whose rows have a fixed height, so that it stays fast with any number of rows."""
    table = named(QTableView(showGrid=False, wordWrap=False), object_name, accessible_name)
    table.setModel(model)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.setTabKeyNavigation(False)
    font = table.font()
    font.setPixelSize(12)
    table.setFont(font)
    rows = table.verticalHeader()
    rows.hide()
    rows.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    rows.setDefaultSectionSize(3 * GRID)
    columns = table.horizontalHeader()
    columns.setStretchLastSection(True)
    columns.setHighlightSections(False)
    columns.setResizeContentsPrecision(100)
    columns.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    return table
