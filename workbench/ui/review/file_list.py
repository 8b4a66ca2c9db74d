"""Lists a review's files above the diff, each with its checkbox and line counts."""

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter
from PySide6.QtWidgets import QListWidget, QStyledItemDelegate, QStyleOptionViewItem

from workbench.ui.review.diff.labels import paint_file
from workbench.ui.review.model import HunkPosition, Review
from workbench.ui.widgets.basic import Index
from workbench.ui.widgets.safe_text import tooltip
from workbench.ui.widgets.theme import GRID, theme

_ROW_HEIGHT = 3 * GRID
_MIN_VISIBLE_ROWS = 2
_CHECKBOX_WIDTH = 5 * GRID


class FileList(QListWidget):
    """The list takes no keyboard focus, because the diff has shortcuts for all that it does."""

    # The user has changed a tick or the current file.
    choice_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("review-files")
        self.setAccessibleName("Files in this review")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setItemDelegate(_FileDelegate(self))
        self.review: Review | None = None
        self._max_rows = _MIN_VISIBLE_ROWS

    def show_review(self, review: Review) -> None:
        self.review = review
        self.clear()
        for change in review.changes:
            self.addItem(change.proposal.name)
            self.item(self.count() - 1).setToolTip(tooltip(change.proposal.path))
        self._fit_height()

    def limit_height(self, pixels: int) -> None:
        self._max_rows = max(pixels // _ROW_HEIGHT, _MIN_VISIBLE_ROWS)
        self._fit_height()

    def _fit_height(self) -> None:
        self.setFixedHeight(min(self.count(), self._max_rows) * _ROW_HEIGHT + 2 * self.frameWidth())

    def refresh(self) -> None:
        if self.review:
            self.setCurrentRow(self.review.current.file)
            self.viewport().update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        file = self.indexAt(event.position().toPoint()).row()
        if self.review and file >= 0 and event.button() == Qt.MouseButton.LeftButton:
            self.review.current = HunkPosition(file, 0)
            if self.review.is_live and event.position().x() < _CHECKBOX_WIDTH:
                self.review.toggle_file(file)
            self.choice_changed.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)


class _FileDelegate(QStyledItemDelegate):
    def __init__(self, files: FileList) -> None:
        super().__init__(files)
        self._files = files

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(GRID, _ROW_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        if review := self._files.review:
            if index.row() == review.current.file:
                painter.fillRect(option.rect, theme()["raised"])
            paint_file(painter, option.rect, review, index.row(), is_header=False)
