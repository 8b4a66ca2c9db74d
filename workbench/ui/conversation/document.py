"""Writes paragraphs and tables into a Qt document, and later rewrites only those that have changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import (
    QFont,
    QImage,
    QTextBlock,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextOption,
    QTextTableCellFormat,
    QTextTableFormat,
)

from workbench.ui.conversation.file_links import UNCHECKED
from workbench.ui.conversation.render.paragraphs import Paragraph, Piece, Table, TextSpan
from workbench.ui.widgets.theme import GRID, theme

# Block properties that the view paints behind the text.
_DECORATION = QTextFormat.Property.UserProperty + 1
ICON = QTextFormat.Property.UserProperty + 2
INDENT = 3 * GRID
PANEL_PADDING = 12

_PIECES_PER_STEP = 100
_CHARACTERS_PER_STEP = 40_000
_MAX_DEPTH = 8
_DEFAULT_FONT_SIZE = 14
_FONT_SIZES = {"h1": 19, "h2": 16, "call": 13, "note": 13, "card": 13}
_SPACE_ABOVE = {
    "text": 10,
    "item": 4,
    "h1": 20,
    "h2": 18,
    "h3": 16,
    "rule": 8,
    "call": 6,
    "note": 6,
    "code": 22,
    "failure": 22,
    "prompt": 32,
    "card": 24,
}
_PANEL_KINDS = ("code", "failure", "prompt", "card")
_HEADING_KINDS = ("h1", "h2", "h3")
_KINDS_WITHOUT_UNDERLINE = ("call", "note", "code", "failure", "prompt", "card")
_CODE_KINDS = ("code", "failure")
_ALIGNMENTS = {"right": Qt.AlignmentFlag.AlignRight, "center": Qt.AlignmentFlag.AlignHCenter}


class Decoration(NamedTuple):
    """What is painted behind a block."""

    # One of "code", "failure", "prompt", "card", "quote" and "rule", or "" for nothing.
    kind: str
    # Whether the block is the first or the last line of a code or prompt panel.
    is_first: bool
    is_last: bool


def decoration_of(block: QTextBlock) -> Decoration:
    kind, *edges = block.blockFormat().stringProperty(_DECORATION).split(" ")
    return Decoration(kind, "first" in edges, "last" in edges)


def _decoration_property(paragraph: Paragraph) -> str:
    """Encode a paragraph's decoration as the block property that `decoration_of` reads."""
    if paragraph.kind in _PANEL_KINDS:
        words: list[str] = [paragraph.kind]
        if paragraph.first:
            words.append("first")
        if paragraph.last:
            words.append("last")
        return " ".join(words)
    if paragraph.quoted:
        return "quote"
    if paragraph.kind == "rule":
        return "rule"
    return ""


@dataclass
class WrittenMessage:
    """The pieces of one message that are in the document, and how many positions each takes up."""

    pieces: Sequence[Piece] = ()
    lengths: list[int] = field(default_factory=list)


class DocumentWriter:
    """Writes pieces into a document. Each begins with a block break, so it can be replaced on its own."""

    def __init__(self, document: QTextDocument) -> None:
        self._document = document
        self._format_cache: dict[tuple[str, frozenset[str], str], QTextCharFormat] = {}
        document.setUndoRedoEnabled(False)
        document.setDocumentMargin(0)
        frame_format = document.rootFrame().frameFormat()
        frame_format.setBottomMargin(3 * GRID)
        document.rootFrame().setFrameFormat(frame_format)
        QTextCursor(document).setBlockFormat(_invisible_block_format())

    def rewrite(
        self, cursor: QTextCursor, start: int, written: WrittenMessage, pieces: Sequence[Piece]
    ) -> None:
        """Make the message at position `start` consist of `pieces`, and record that in `written`."""
        old = written.pieces
        # old[first:old_end] is replaced by pieces[first:new_end].
        first, old_end, new_end = _changed_range(old, pieces)
        cursor.setPosition(start + sum(written.lengths[:first]))
        if first < old_end and first < new_end:
            # Appending to a paragraph keeps a selection in it, which writing it again would not.
            appended = _appended_text(old[first], pieces[first])
            if appended is not None:
                paragraph_start = cursor.position()
                cursor.setPosition(paragraph_start + written.lengths[first])
                self._write_spans(cursor, appended.kind, appended.spans)
                written.lengths[first] = cursor.position() - paragraph_start
                first += 1
        self._remove_text(cursor, sum(written.lengths[first:old_end]))
        written.lengths[first:old_end] = [self._write_piece(cursor, piece) for piece in pieces[first:new_end]]
        written.pieces = pieces

    def _remove_text(self, cursor: QTextCursor, length: int) -> None:
        if not length:
            return
        cursor.setPosition(cursor.position() + length, QTextCursor.MoveMode.KeepAnchor)
        block_format = self._document.findBlock(cursor.anchor()).blockFormat()
        cursor.removeSelectedText()
        cursor.setBlockFormat(block_format)  # An empty block would take on the format of what was removed.

    def _write_piece(self, cursor: QTextCursor, piece: Piece) -> int:
        """Write a paragraph or a table, and return its length in the document."""
        start = cursor.position()
        if isinstance(piece, Table):
            self._write_table(cursor, piece)
        else:
            cursor.insertBlock(_block_format(piece), self._span_format(piece.kind, TextSpan("")))
            self._write_spans(cursor, piece.kind, piece.spans)
        return cursor.position() - start

    def _write_spans(self, cursor: QTextCursor, kind: str, spans: Sequence[TextSpan]) -> None:
        for span in spans:
            if span.image:
                cursor.insertImage(QImage.fromData(span.image))
            else:
                cursor.insertText(span.text, self._span_format(kind, span))

    def _write_table(self, cursor: QTextCursor, table: Table) -> None:
        cell_format = _cell_format()
        cursor.insertBlock(_invisible_block_format(), QTextCharFormat())
        text_table = cursor.insertTable(len(table.rows), len(table.alignments), _table_format(table))
        for row, cells in enumerate(table.rows):
            kind = "h3" if row == 0 else "text"
            for column, spans in enumerate(cells):
                cell = text_table.cellAt(row, column)
                cell.setFormat(cell_format)
                alignment = _ALIGNMENTS.get(table.alignments[column], Qt.AlignmentFlag.AlignLeft)
                block_format = QTextBlockFormat()
                block_format.setAlignment(alignment)
                cell_cursor = cell.firstCursorPosition()
                cell_cursor.setBlockFormat(block_format)
                self._write_spans(cell_cursor, kind, spans)
        cursor.setPosition(text_table.lastPosition() + 1)
        cursor.setBlockFormat(_invisible_block_format())

    def _span_format(self, kind: str, span: TextSpan) -> QTextCharFormat:
        key = (kind, span.styles, span.colour)
        text_format = self._format_cache.get(key)
        if text_format is None:
            text_format = _character_format(kind, span.styles, span.colour)
            self._format_cache[key] = text_format
        if not span.link or span.link.startswith(UNCHECKED):
            return text_format
        link_format = QTextCharFormat(text_format)
        link_format.setAnchor(True)
        # In prose, colour must not be the only sign of a link.
        link_format.setFontUnderline(kind not in _KINDS_WITHOUT_UNDERLINE)
        link_format.setAnchorHref(span.link)
        return link_format


def _changed_range(old: Sequence[Piece], new: Sequence[Piece]) -> tuple[int, int, int]:
    """Return where the two sequences begin to differ, and where the difference ends in each."""
    first = 0
    old_end = len(old)
    new_end = len(new)
    while first < old_end and first < new_end and old[first] == new[first]:
        first += 1
    while first < old_end and first < new_end and old[old_end - 1] == new[new_end - 1]:
        old_end -= 1
        new_end -= 1
    return first, old_end, new_end


def step_towards(old: Sequence[Piece], new: Sequence[Piece]) -> Sequence[Piece]:
    """Return `new`, or a version on the way to it that can be written within one frame."""
    first, old_end, new_end = _changed_range(old, new)
    end, characters = first, 0
    while end < new_end and end - first < _PIECES_PER_STEP and characters < _CHARACTERS_PER_STEP:
        piece = new[end]
        if isinstance(piece, Paragraph):
            characters += sum(len(span.text) for span in piece.spans)
        end += 1
    if end == new_end:
        return new
    return [*new[:end], *old[min(end, old_end) :]]


def _appended_text(old: Piece, new: Piece) -> Paragraph | None:
    """Return the text that `new` adds at the end of `old`, or None if they differ in any other way."""
    if isinstance(old, Table) or isinstance(new, Table):
        return None
    if not 0 < len(old.spans) <= len(new.spans):
        return None
    last = len(old.spans) - 1
    old_length = len(old.spans[last].text)
    grown = new.spans[last]
    if grown.image:
        return None
    kept = grown._replace(text=grown.text[:old_length])
    if old != new._replace(spans=(*new.spans[:last], kept)):
        return None
    added = grown._replace(text=grown.text[old_length:])
    return new._replace(spans=(added, *new.spans[last + 1 :]))


def _invisible_block_format() -> QTextBlockFormat:
    """Return the format of an empty block that Qt requires, such as the one after a table."""
    block_format = QTextBlockFormat()
    block_format.setLineHeight(1, QTextBlockFormat.LineHeightTypes.FixedHeight.value)
    return block_format


def _table_format(table: Table) -> QTextTableFormat:
    table_format = QTextTableFormat()
    table_format.setBorder(0)
    table_format.setBorderCollapse(True)
    table_format.setCellSpacing(0)
    table_format.setCellPadding(6)
    table_format.setTopMargin(GRID)
    table_format.setLeftMargin(table.depth * INDENT)
    return table_format


def _cell_format() -> QTextTableCellFormat:
    cell_format = QTextTableCellFormat()
    cell_format.setBottomBorder(1)
    cell_format.setBottomBorderStyle(QTextTableFormat.BorderStyle.BorderStyle_Solid)
    cell_format.setBottomBorderBrush(theme()["border"])
    cell_format.setRightPadding(2 * GRID)
    return cell_format


def _block_format(paragraph: Paragraph) -> QTextBlockFormat:
    kind = paragraph.kind
    block_format = QTextBlockFormat()
    line_spacing = 2 if kind in _CODE_KINDS else 4
    block_format.setLineHeight(line_spacing, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value)
    block_format.setTopMargin(_SPACE_ABOVE[kind] if paragraph.first else 0)
    left = min(paragraph.depth, _MAX_DEPTH) * INDENT
    if kind in _PANEL_KINDS:
        left += PANEL_PADDING
        block_format.setRightMargin(PANEL_PADDING)
        block_format.setBottomMargin(22 if paragraph.last else 0)
    elif kind in ("call", "note"):
        left += INDENT
    elif kind == "item":
        # The bullet or number hangs in the margin, which grows with the zoom.
        marker_width = theme().zoomed(INDENT - 4)
        left += marker_width - (INDENT - 4)
        block_format.setTextIndent(-marker_width)
        block_format.setTabPositions([QTextOption.Tab(marker_width, QTextOption.TabType.LeftTab)])
    block_format.setLeftMargin(left)
    block_format.setProperty(_DECORATION, _decoration_property(paragraph))
    block_format.setProperty(ICON, paragraph.icon)
    return block_format


def _character_format(kind: str, styles: frozenset[str], colour: str) -> QTextCharFormat:
    size = _FONT_SIZES.get(kind, _DEFAULT_FONT_SIZE)
    if kind in _CODE_KINDS:
        font = QFont(theme().code_font)
    elif "code" in styles:
        font = QFont(theme().code_font)
        font.setPixelSize(theme().zoomed(size - 1))
    else:
        font = QFont(theme().text_font)
        font.setPixelSize(theme().zoomed(size))
    is_bold = "bold" in styles or kind in _HEADING_KINDS
    font.setWeight(QFont.Weight.DemiBold if is_bold else QFont.Weight.Normal)
    font.setItalic("italic" in styles)
    font.setStrikeOut("struck" in styles)
    text_format = QTextCharFormat()
    text_format.setFont(font)
    text_format.setForeground(theme()[colour or "text"])
    if "code" in styles:
        text_format.setBackground(theme()["raised"])
    return text_format
