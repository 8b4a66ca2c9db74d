"""A list view that paints each row as a card with an icon, a title and some lines of details."""

import re

from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtGui import QFont, QPainter
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from workbench.ui.runs.model import Card, CardModel
from workbench.ui.widgets.basic import Index, named
from workbench.ui.widgets.safe_text import visible
from workbench.ui.widgets.theme import GRID, theme

_TITLE_HEIGHT = 4 * GRID
_DETAIL_HEIGHT = 2 * GRID
_CHARACTERS_BEFORE_MATCH = 10
_HEADING_HEIGHT = 28
_BATCH_ROWS = 1000


def _from_match(card: Card) -> str:
    """Cut off the start of a hit's text, so that its match is in view in a narrow panel."""
    match = card.search.search(card.title) if card.search else None
    if match is None or match.start() <= _CHARACTERS_BEFORE_MATCH:
        return card.title
    return "…" + card.title[match.start() - _CHARACTERS_BEFORE_MATCH :]


def _mark_matches(painter: QPainter, line: QRect, text: str, search: re.Pattern[str]) -> None:
    width_of = painter.fontMetrics().horizontalAdvance
    for match in search.finditer(text):
        left = line.left() + width_of(text[: match.start()])
        painter.fillRect(QRect(left, line.top(), width_of(match[0]), line.height()), theme()["match"])


class _CardDelegate(QStyledItemDelegate):
    def __init__(self, model: CardModel, view: QListView) -> None:
        super().__init__(view)
        self._model = model

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        detail_count = self._model.detail_count(index.row())
        height = _TITLE_HEIGHT + detail_count * _DETAIL_HEIGHT if detail_count else 3 * GRID
        if self._model.heading(index.row()):
            height += _HEADING_HEIGHT
        return QSize(GRID, height)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        card = self._model.card(index.row())
        colours = theme()
        area = option.rect.adjusted(GRID, 1, -GRID // 2, -1)
        if card.heading:
            area.setTop(area.top() + _HEADING_HEIGHT)

        def draw_text(
            text: str, left: int, top: int, size: int, colour: str, bold: bool = False, marks: bool = False
        ) -> None:
            font = QFont(colours.text_font)
            font.setPixelSize(size)
            font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
            painter.setFont(font)
            painter.setPen(colours[colour])
            line = QRect(area.left() + left, area.top() + top, area.width() - left - 4, 18)
            shown = painter.fontMetrics().elidedText(visible(text), Qt.TextElideMode.ElideRight, line.width())
            if marks and card.search:
                _mark_matches(painter, line, shown, card.search)
            painter.drawText(line, Qt.AlignmentFlag.AlignVCenter, shown)

        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
            has_focus = option.state & QStyle.StateFlag.State_HasFocus
            painter.setPen(colours["outline" if has_focus else "raised"])
            painter.setBrush(colours["raised"])
            painter.drawRoundedRect(area.toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        draw_text(card.heading, left=GRID, top=-22, size=11, colour="muted", bold=True)
        if card.icon:
            colours.paint_icon(painter, card.icon, card.colour, area.left() + GRID, area.top() + 7, 14)
            draw_text(card.title, left=28, top=5, size=13, colour="text", marks=True)
        else:
            draw_text(_from_match(card), left=28, top=2, size=12, colour=card.colour, marks=True)
        for line, detail in enumerate(card.details):
            draw_text(detail, left=28, top=23 + _DETAIL_HEIGHT * line, size=11, colour="muted")
        painter.restore()


def card_list(model: CardModel, object_name: str, accessible_name: str) -> QListView:
    view = named(QListView(), object_name, accessible_name)
    view.setModel(model)
    view.setItemDelegate(_CardDelegate(model, view))
    view.setMouseTracking(True)
    # Each row's height is asked of Python, so thousands of rows are laid out over several frames.
    view.setLayoutMode(QListView.LayoutMode.Batched)
    view.setBatchSize(_BATCH_ROWS)
    # The first batch has to reach past the rows in view, or Qt would scroll back to the end of it.
    view.verticalScrollBar().valueChanged.connect(
        lambda: view.setBatchSize(_BATCH_ROWS + max(view.indexAt(QPoint(0, 0)).row(), 0))
    )
    view.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
    view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return view
