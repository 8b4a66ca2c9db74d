"""Measures and paints the rows of a diff."""

import re
from collections.abc import Sequence
from typing import NamedTuple, cast

from PySide6.QtCore import QPoint, QPointF, QRect, Qt
from PySide6.QtGui import (
    QFontMetrics,
    QPainter,
    QTextCharFormat,
    QTextLayout,
    QTextLine,
    QTextOption,
)

from workbench.ui.review.diff.labels import (
    HEADER_TEXT_LEFT,
    annotation_height,
    paint_annotation,
    paint_checkbox,
    paint_file,
    paint_labels,
    paint_links,
)
from workbench.ui.review.diff.rows import ROW_CHARACTERS, Row, Side
from workbench.ui.review.diff.words import Piece, differ_only_in_whitespace, find_partner, pieces_of
from workbench.ui.review.model import Review
from workbench.ui.widgets.safe_text import qt_length, visible
from workbench.ui.widgets.syntax import IncrementalHighlighter, lexers
from workbench.ui.widgets.theme import GRID, theme
from workbench.util.text import one_line, pluralize
from workbench.workspace.file_change import FileChange
from workbench.workspace.text.notebook import HEADER
from workbench.workspace.text.text_file import line_ending_of

# Rows of the other kinds are as tall as their wrapped text.
_FIXED_HEIGHTS = {"file": 36, "hunk": 28, "gap": 24, "note": 26, "tag": 22}
_LINE_HEIGHT = 19
_MAX_HIGHLIGHTED_BYTES = 2_000_000
_MAX_CACHED_ROWS = 500
# A larger hunk is not checked for whether it changes only whitespace.
_MAX_CLASSIFIED_LINES = 2000
_MIDDLE = Qt.AlignmentFlag.AlignVCenter
_SIGN_COLOURS = {"added": "success", "removed": "danger"}


class _Cell(NamedTuple):
    """A laid-out line of code. A row has one cell, or two in the side-by-side view."""

    left: int
    width: int
    # A 0 leaves its column of the gutter blank.
    line_numbers: tuple[int, ...]
    sign: str
    # This names a colour of the theme, or is "" for no background.
    background: str
    text: QTextLayout | None


class Word(NamedTuple):
    text: str
    # Its place within its row.
    area: QRect


def _describe_subtle_change(old: Sequence[str], new: Sequence[str]) -> str:
    """Return a label for a hunk whose change is hard to see, or "" for an ordinary one."""
    if not old and not new:
        return "no lines"
    if len(old) + len(new) >= _MAX_CLASSIFIED_LINES:
        return ""
    if not differ_only_in_whitespace("".join(old), "".join(new)):
        return ""
    if [line.rstrip("\r\n") for line in old] == [line.rstrip("\r\n") for line in new]:
        return "line endings only"
    return "whitespace only"


class RowPainter:
    def __init__(self, review: Review) -> None:
        self._review = review
        self._max_line_count = max(max(len(change.old), len(change.new)) for change in review.changes)
        # The key is the row's index.
        self._cells: dict[int, list[_Cell]] = {}
        # The key is the `id` of a list of lines. The value holds on to that list, so the `id` is not reused.
        self._highlighters: dict[int, tuple[object, IncrementalHighlighter]] = {}
        self.width = 0
        self.side_by_side = False
        self.search: re.Pattern[str] | None = None
        self.clear_layouts()

    def clear_layouts(self) -> None:
        """Drop the cached layouts. Call this when the rows, the width, the font or the search change."""
        self._digit_width = QFontMetrics(theme().code_font).horizontalAdvance("0")
        digit_count = max(len(str(self._max_line_count)), 2)
        self._number_width = digit_count * self._digit_width + GRID
        self._cells.clear()

    @property
    def unfinished_highlighters(self) -> list[IncrementalHighlighter]:
        """The syntax highlighters that have not yet reached the lines in view."""
        return [highlighter for _, highlighter in self._highlighters.values() if highlighter.is_behind]

    def height(self, index: int, row: Row) -> int:
        if row.kind in _FIXED_HEIGHTS:
            return _FIXED_HEIGHTS[row.kind]
        if row.kind == "annotation":
            return annotation_height(self._review.annotations[row.annotation], self.width)
        line_count = 1
        for cell in self._cells_of(index, row):
            if cell.text:
                line_count = max(line_count, cell.text.lineCount())
        return line_count * theme().zoomed(_LINE_HEIGHT)

    def paint(self, painter: QPainter, index: int, row: Row, top: int) -> None:
        review = self._review
        colours = theme()
        area = QRect(0, top, self.width, self.height(index, row))
        if row.kind == "file":
            painter.fillRect(area, colours["panel"])
            if index > 0:
                painter.fillRect(0, area.top(), self.width, 1, colours["border"])
            painter.fillRect(0, area.bottom(), self.width, 1, colours["border"])
            paint_file(painter, area, review, row.position.file, is_header=True)
        elif row.kind == "tag":
            painter.fillRect(area, colours["panel"])
            file, tag_index = row.position
            tag = review.tags[file][tag_index]
            paint_labels(painter, area.adjusted(HEADER_TEXT_LEFT, 0, -GRID, 0), (tag.text, tag.colour))
        elif row.kind == "gap":
            colours.paint_icon(painter, "unfold", "muted", 2 * GRID, top + 5, 14)
            text = pluralize(len(row.old.indexes), "unchanged line")
            paint_labels(painter, area.adjusted(HEADER_TEXT_LEFT, 0, 0, 0), (text, "muted"))
        elif row.kind == "note":
            painter.fillRect(area, colours["warning_soft"])
            text = f"Note: {one_line(review.choice(row.position).note, 300)}"
            paint_labels(painter, area.adjusted(HEADER_TEXT_LEFT, 0, -GRID, 0), (text, "text"))
        elif row.kind == "annotation":
            paint_annotation(painter, area, review, row)
        elif row.kind == "hunk":
            self._paint_hunk_header(painter, area, row)
        else:
            for cell in self._cells_of(index, row):
                self._paint_cell(painter, cell, area)
        if row.kind in ("hunk", "change", "note") and row.position == review.current:
            painter.fillRect(0, top, 3, area.height(), colours["accent"])

    def is_on_line_number(self, index: int, row: Row, x: int) -> bool:
        if row.kind not in ("context", "change"):
            return False
        cells = self._cells_of(index, row)
        return any(0 <= x - cell.left < self._gutter_width(len(cell.line_numbers)) for cell in cells)

    def word_at(self, index: int, row: Row, point: QPoint) -> Word | None:
        """Return the word at a point within a row of code, if there is one."""
        for cell in self._cells_of(index, row):
            text_left = cell.left + self._gutter_width(len(cell.line_numbers))
            if cell.text is None or not text_left <= point.x() < cell.left + cell.width:
                continue
            line_height = theme().zoomed(_LINE_HEIGHT)
            line = cell.text.lineAt(min(point.y() // line_height, cell.text.lineCount() - 1))
            position = line.xToCursor(point.x() - text_left, QTextLine.CursorPosition.CursorOnCharacter)
            text = cell.text.text()
            for match in re.finditer(r"\w+", text):
                start, end = qt_length(text[: match.start()]), qt_length(text[: match.end()])
                if start <= position < end:
                    left, right = _x_of(line, start), _x_of(line, end)
                    top = line.lineNumber() * line_height
                    return Word(match[0], QRect(text_left + left, top, right - left, line_height))
        return None

    def _paint_hunk_header(self, painter: QPainter, area: QRect, row: Row) -> None:
        review = self._review
        painter.fillRect(area, theme()["accent_soft" if row.position == review.current else "panel"])
        paint_checkbox(painter, 2 * GRID, area.center().y() + 1, review.choice(row.position).keep)
        paint_labels(painter, paint_links(painter, area, review, row), *self._hunk_labels(row))

    def _hunk_labels(self, row: Row) -> list[tuple[str, str]]:
        review = self._review
        file, hunk = row.position
        choice = review.choice(row.position)
        title = f"Change {hunk + 1} of {len(review.choices[file])}"
        if choice.keep:
            labels = [(title, "text"), (review.ticked_label, "success")]
        else:
            labels = [(title, "muted"), (review.unticked_label, "warning")]
        if choice.altered is not None:
            labels.append(("edited by you", "accent"))
        labels.append((_describe_subtle_change(row.old.lines, row.new.lines), "muted"))
        if hunk > 0 and len(review.changes) > 1:  # The file's own header may have scrolled away.
            base_name = review.changes[file].proposal.name.rpartition("/")[2]
            labels.append((one_line(base_name, 30), "muted"))
        return labels

    def _paint_cell(self, painter: QPainter, cell: _Cell, area: QRect) -> None:
        colours = theme()
        if cell.background:
            painter.fillRect(cell.left, area.top(), cell.width, area.height(), colours[cell.background])
        if cell.left:
            painter.fillRect(cell.left, area.top(), 1, area.height(), colours["border"])
        painter.setFont(colours.code_font)
        painter.setPen(colours["muted"])
        gutter = QRect(cell.left + 4, area.top(), self._number_width, colours.zoomed(_LINE_HEIGHT))
        for number in cell.line_numbers:
            if number:
                painter.drawText(gutter, _MIDDLE | Qt.AlignmentFlag.AlignRight, str(number))
            gutter.translate(self._number_width, 0)
        painter.setPen(colours[_SIGN_COLOURS.get(cell.background, "muted")])
        painter.drawText(gutter.translated(GRID, 0), _MIDDLE, cell.sign)
        if cell.text:
            painter.setPen(colours["text"])
            text_left = cell.left + self._gutter_width(len(cell.line_numbers))
            cell.text.draw(painter, QPointF(text_left, area.top()))

    def _gutter_width(self, number_columns: int) -> int:
        """Return the width of a cell's line numbers and its sign."""
        return 4 + number_columns * self._number_width + 2 * GRID + self._digit_width

    def _cells_of(self, index: int, row: Row) -> list[_Cell]:
        if index not in self._cells:
            if len(self._cells) > _MAX_CACHED_ROWS:
                self._cells.clear()
            self._cells[index] = self._build_cells(row)
        return self._cells[index]

    def _build_cells(self, row: Row) -> list[_Cell]:
        old_number = _line_number(row, row.old)
        new_number = _line_number(row, row.new)
        if self.side_by_side:
            half = self.width // 2
            return [
                self._build_cell(row, 0, half, (old_number,), is_new=False),
                self._build_cell(row, half, self.width - half, (new_number,), is_new=True),
            ]
        return [self._build_cell(row, 0, self.width, (old_number, new_number), is_new=not row.old.indexes)]

    def _build_cell(
        self, row: Row, left: int, width: int, numbers: tuple[int, ...], *, is_new: bool
    ) -> _Cell:
        side = row.new if is_new else row.old
        if not side.indexes:
            return _Cell(left, width, numbers, "", "panel", None)
        sign = ""
        background = ""
        is_struck_out = False
        if row.kind == "change":
            if self._review.choice(row.position).keep:
                sign = "+" if is_new else "−"
                background = "added" if is_new else "removed"
            elif is_new:  # The old lines of an unticked hunk stay, so they look like context.
                sign = "+"
                is_struck_out = True
        if row.part:
            sign = ""
        pieces = self._style_line(row, side, is_new)
        text_width = width - self._gutter_width(len(numbers)) - GRID
        formats = _formats_for(pieces, background, is_struck_out)
        text = "".join(piece.text for piece in pieces)
        layout = _wrap_text(text, formats, text_width, self._digit_width)
        return _Cell(left, width, numbers, sign, background, layout)

    def _style_line(self, row: Row, side: Side, is_new: bool) -> list[Piece]:
        change = self._review.changes[row.position.file]
        line_index = side.indexes.start
        line = side.source[line_index]
        if change.proposal.view == "cells" and line.startswith(HEADER):
            return [Piece(visible(line[1:-1][:ROW_CHARACTERS]), "accent")]
        is_changed = row.kind == "change"
        highlighter = self._highlighter_for(change, side.source)
        first_line_ending = line_ending_of(change.old[0]) if change.old else ""
        start = (row.part or 0) * ROW_CHARACTERS
        return pieces_of(
            line,
            range(start, start + ROW_CHARACTERS),
            colours=highlighter.request_line(line_index) if highlighter else (),
            is_changed=is_changed,
            partner=self._find_partner(row, line_index, is_new) if is_changed else None,
            usual_ending=first_line_ending or "\n",
            search=self.search,
        )

    def _find_partner(self, row: Row, line_index: int, is_new: bool) -> str | None:
        hunk = self._review.hunk(row.position)
        old_lines = self._review.changes[row.position.file].old
        old_indexes = range(hunk.old_start, hunk.old_end)
        new_lines, new_indexes = self._review.new_lines(row.position)
        if is_new:
            return find_partner(new_lines[line_index], line_index - new_indexes.start, old_lines, old_indexes)
        return find_partner(old_lines[line_index], line_index - old_indexes.start, new_lines, new_indexes)

    def _highlighter_for(self, change: FileChange, lines: Sequence[str]) -> IncrementalHighlighter | None:
        if id(lines) not in self._highlighters:
            lexer = lexers().get("python" if change.proposal.view == "cells" else change.proposal.name)
            if not lexer or len(change.after) >= _MAX_HIGHLIGHTED_BYTES:
                return None
            self._highlighters[id(lines)] = (lines, IncrementalHighlighter(lexer, lines))
        _, highlighter = self._highlighters[id(lines)]
        return highlighter


def _x_of(line: QTextLine, position: int) -> int:
    # PySide returns the position too, which its stubs do not say.
    x, _ = cast("tuple[float, int]", line.cursorToX(position))
    return round(x)


def _line_number(row: Row, side: Side) -> int:
    """Return 0 if the side has no line, or if the row continues a long one."""
    if not side.indexes or row.part:
        return 0
    return side.number


def _formats_for(pieces: list[Piece], background: str, is_struck_out: bool) -> list[QTextLayout.FormatRange]:
    colours = theme()
    formats = []
    start = 0
    for piece in pieces:
        style = QTextCharFormat()
        if is_struck_out:
            style.setForeground(colours["muted"])
        else:
            style.setForeground(colours[piece.colour or "text"])
        style.setFontStrikeOut(is_struck_out)
        if piece.shade == "match":
            style.setBackground(colours["match"])
        elif piece.shade == "word" and background:
            style.setBackground(colours[f"{background}_word"])
        length = qt_length(piece.text)
        format_range = QTextLayout.FormatRange()
        format_range.start = start
        format_range.length = length
        format_range.format = style
        formats.append(format_range)
        start += length
    return formats


def _wrap_text(
    text: str, formats: list[QTextLayout.FormatRange], width: int, digit_width: int
) -> QTextLayout:
    """Lay out a line of code. It always wraps, so that no part of a change can hide beyond the right edge."""
    line_height = theme().zoomed(_LINE_HEIGHT)
    # A continuation is indented further than the line itself, so that it is not taken for outer code.
    indentation = len(text) - len(text.lstrip(" →·"))
    hanging_indent = min((indentation + 2) * digit_width, width // 2)
    option = QTextOption()
    option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
    option.setTextDirection(Qt.LayoutDirection.LeftToRight)
    layout = QTextLayout(text, theme().code_font)
    layout.setTextOption(option)
    layout.setFormats(formats)
    layout.setCacheEnabled(True)
    layout.beginLayout()
    while (line := layout.createLine()).isValid():
        indent = hanging_indent if line.lineNumber() else 0
        line.setLineWidth(max(width - indent, 8 * GRID))
        top = line.lineNumber() * line_height + (line_height - line.height()) // 2
        line.setPosition(QPointF(indent, top))
    layout.endLayout()
    return layout
