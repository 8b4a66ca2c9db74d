"""Paints the parts of a diff that are not code: checkboxes, labels, links and annotations."""

from typing import NamedTuple

from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPen

from workbench.ui.review.diff.annotations import Annotation
from workbench.ui.review.diff.rows import Row
from workbench.ui.review.model import Review
from workbench.ui.widgets.safe_text import visible
from workbench.ui.widgets.theme import GRID, theme

# A header's text begins here, to the right of its checkbox or icon.
HEADER_TEXT_LEFT = 5 * GRID
_HEADING_HEIGHT = 22
_WRAPPING = Qt.TextFlag.TextWordWrap
# By the kind of annotation, its background and the colour of its heading.
_ANNOTATION_COLOURS = {
    "message": ("danger_soft", "danger"),
    "old_message": ("raised", "muted"),
    "comment": ("accent_soft", "accent"),
    "finding": ("warning_soft", "warning"),
}


class _Link(NamedTuple):
    action: str
    label: str
    width: int = 6 * GRID


_EDIT_HUNK = _Link("alter-hunk", "Edit")
# All of these are listed from right to left.
_QUESTION_LINKS = (_Link("note-hunk", "Note"), _EDIT_HUNK)
_CHANGES_LINKS = (_Link("note-hunk", "Comment", 9 * GRID), _EDIT_HUNK)
_ANNOTATION_LINKS = {
    "comment": (_Link("delete-comment", "Delete", 9 * GRID), _Link("edit-comment", "Edit")),
    "finding": (_Link("delete-comment", "Dismiss", 9 * GRID), _Link("keep-finding", "Keep")),
}


def paint_checkbox(painter: QPainter, left: int, middle: int, state: bool | None) -> None:
    """Paint a checkbox. A state of None means partly ticked."""
    colours = theme()
    box = QRectF(left + 0.5, middle - 6.5, 14, 14)
    is_empty = state is False
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(colours["muted" if is_empty else "accent"]))
    painter.setBrush(colours["background" if is_empty else "accent"])
    painter.drawRoundedRect(box, 3, 3)
    if not is_empty:
        colours.paint_icon(painter, "check" if state else "minus", "on_accent", box.left(), box.top(), 14)
    painter.restore()


def paint_labels(painter: QPainter, area: QRect, *labels: tuple[str, str], bold: bool = False) -> None:
    """Paint some texts side by side, each in its colour.

    The first is the one that `bold` applies to, and that is shortened to make room for the others.
    """
    font = QFont(theme().text_font)
    font.setPixelSize(12)
    first_font = font
    if bold:
        first_font = QFont(theme().text_font)
        first_font.setWeight(QFont.Weight.DemiBold)
    labels = tuple((visible(text), colour) for text, colour in labels if text)
    width_of_others = sum(QFontMetrics(font).horizontalAdvance(text) + GRID for text, _ in labels[1:])
    area = QRect(area)
    for index, (text, colour) in enumerate(labels):
        if index == 0:
            painter.setFont(first_font)
            width = max(area.width() - width_of_others, area.width() // 2)
        else:
            painter.setFont(font)
            width = area.width()
        elided = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, width)
        painter.setPen(theme()[colour])
        painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, elided)
        area.setLeft(area.left() + painter.fontMetrics().horizontalAdvance(elided) + GRID)


def paint_file(painter: QPainter, area: QRect, review: Review, file: int, *, is_header: bool) -> None:
    """Paint a file's checkbox, name and line counts, as a header in the diff or as a row of the file list."""
    proposal = review.changes[file].proposal
    added, removed = review.count_lines(file)
    labels = [(proposal.name, "text")]
    if proposal.before is None:
        labels.append(("new file", "accent"))
    if added:
        labels.append((f"+{added:,}", "success"))
    if removed:
        labels.append((f"−{removed:,}", "danger"))
    if not is_header:  # In the diff, each tag has a row of its own.
        for tag in review.tags.get(file, ()):
            labels.append((tag.short_text or tag.text, tag.colour))
    if proposal.via:
        labels.append((f"through the link {proposal.via}", "warning"))
    if proposal.encoding != "utf-8":
        labels.append((proposal.encoding, "muted"))
    paint_checkbox(painter, area.left() + 2 * GRID, area.center().y() + 1, review.ticked(file))
    paint_labels(painter, area.adjusted(HEADER_TEXT_LEFT, 0, -GRID, 0), *labels, bold=is_header)


def _links_of(review: Review, row: Row) -> tuple[_Link, ...]:
    if row.kind == "annotation":
        return _ANNOTATION_LINKS.get(review.annotations[row.annotation].kind, ())
    if row.kind == "hunk" and review.takes_comments:
        return _CHANGES_LINKS
    return _QUESTION_LINKS if row.kind == "hunk" and review.is_question else ()


def paint_links(painter: QPainter, area: QRect, review: Review, row: Row) -> QRect:
    """Paint a row's links at its right end, and return the area that is left for its text."""
    left = area.right() + 1
    for link in _links_of(review, row):
        left -= link.width
        paint_labels(painter, QRect(left, area.top(), link.width, area.height()), (link.label, "accent"))
    return QRect(HEADER_TEXT_LEFT, area.top(), left - GRID - HEADER_TEXT_LEFT, area.height())


def link_at(review: Review, row: Row, x: int, width: int) -> str | None:
    """Return the name of the action whose link is at `x` in a row, if there is one."""
    right = width - GRID
    for link in _links_of(review, row):
        if right - link.width < x <= right:
            return link.action
        right -= link.width
    return None


def _text_area(annotation: Annotation, width: int) -> QRect:
    """Return the place of an annotation's wrapped text within its row."""
    area = QRect(HEADER_TEXT_LEFT, _HEADING_HEIGHT, max(width - HEADER_TEXT_LEFT - 2 * GRID, GRID), 0)
    needed = QFontMetrics(theme().text_font).boundingRect(area, _WRAPPING, visible(annotation.text))
    area.setHeight(needed.height())
    return area


def annotation_height(annotation: Annotation, width: int) -> int:
    return _text_area(annotation, width).bottom() + GRID


def paint_annotation(painter: QPainter, area: QRect, review: Review, row: Row) -> None:
    annotation = review.annotations[row.annotation]
    background, colour = _ANNOTATION_COLOURS[annotation.kind]
    painter.fillRect(area, theme()[background])
    for edge in (area.top(), area.bottom()):
        painter.fillRect(0, edge, area.width(), 1, theme()["outline"])
    if row.annotation == review.current_annotation:
        painter.fillRect(0, area.top(), 3, area.height(), theme()["accent"])
    icon = "comment" if annotation.comment_id is not None else "alert"
    theme().paint_icon(painter, icon, colour, 2 * GRID, area.top() + 6, 14)
    heading = QRect(0, area.top() + 2, area.width(), _HEADING_HEIGHT)
    paint_labels(painter, paint_links(painter, heading, review, row), (annotation.heading, colour))
    painter.setFont(theme().text_font)
    painter.setPen(theme()["muted" if annotation.kind == "old_message" else "text"])
    text_area = _text_area(annotation, area.width()).translated(0, area.top())
    painter.drawText(text_area, _WRAPPING, visible(annotation.text))
