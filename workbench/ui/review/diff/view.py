"""The diff widget. It lays out only the rows in view, and a click on a hunk ticks or unticks it."""

import re
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from PySide6.QtCore import QPoint, QRect, Qt, QTimer, Signal
from PySide6.QtGui import (
    QAccessible,
    QAccessibleEvent,
    QColor,
    QContextMenuEvent,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QMenu

from workbench.ui.actions import Actions
from workbench.ui.review.diff.annotations import DiffLine
from workbench.ui.review.diff.labels import link_at
from workbench.ui.review.diff.painter import RowPainter, Word
from workbench.ui.review.diff.rows import CONTEXT_LINES, ROW_CHARACTERS, Row, Rows, Side
from workbench.ui.review.model import Review
from workbench.ui.widgets.basic import reserve_scroll_bar
from workbench.ui.widgets.syntax import lexers
from workbench.ui.widgets.theme import theme
from workbench.util.text import code_block

# Expanding a gap shows this many more lines at an end.
_EXPAND_LINES = 20
_HIGHLIGHT_SLICE_SECONDS = 0.005
_MAX_MATCHES = 1000
_MAX_SELECTED_ROWS = 2000
# No screen shows this many rows.
_MAX_VISIBLE_ROWS = 250


class _Diff(NamedTuple):
    review: Review
    rows: Rows
    painter: RowPainter


class _Match(NamedTuple):
    # For a hidden line, this is the row of its gap.
    row_index: int
    line_index: int


class DiffView(QAbstractScrollArea):
    # The user has changed a tick or the current hunk.
    choice_changed = Signal()
    # The user has clicked a link, or a line's number. The argument is the name of its action.
    link_clicked = Signal(str)

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self._actions = actions
        self.setObjectName("diff")
        self.setAccessibleName("Proposed changes")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        reserve_scroll_bar(self)
        self.viewport().setMouseTracking(True)
        self.side_by_side = False
        self._diff: _Diff | None = None
        # This maps a file's index to the unchanged lines that the user has expanded.
        self._revealed: dict[int, list[range]] = {}
        self._pressed_row: int | None = None
        self._selected_rows = range(0)
        # After a double click, only this word of the one selected row is selected.
        self._selected_word: Word | None = None
        # Whether the selection began in the left half of the side-by-side view.
        self._is_old_side_selected = False
        # The row of code on which the latest click has changed a tick.
        self._toggled_row: int | None = None
        self._highlight_timer = QTimer(self, singleShot=True, interval=0)
        self._highlight_timer.timeout.connect(self._continue_highlighting)
        theme().changed.connect(self._lay_out)
        lexers().loaded.connect(self._lay_out)

    def show_review(self, review: Review | None) -> None:
        self._revealed = {}
        self._selected_rows = range(0)
        self._pressed_row = None
        self._toggled_row = None
        if review:
            self._diff = _Diff(review, Rows(review, self.side_by_side, {}), RowPainter(review))
        else:
            self._diff = None
        self.verticalScrollBar().setValue(0)
        self._lay_out()
        self._announce_current_hunk()

    def rebuild(self) -> None:
        """Compute the rows again, after the choices, the expanded lines or the view have changed."""
        if not self._diff:
            return
        rows = Rows(self._diff.review, self.side_by_side, self._revealed)
        if rows.starts != self._diff.rows.starts:
            self._selected_rows = range(0)
        self._diff = self._diff._replace(rows=rows)
        self._lay_out()
        self._announce_current_hunk()

    def _announce_current_hunk(self) -> None:
        """Tell screen readers which hunk is the current one, and whether it is ticked."""
        if not self._diff:
            return
        review = self._diff.review
        state = "ticked" if review.choice(review.current).keep else "unticked"
        name = review.changes[review.current.file].proposal.name
        description = f"{name}, change {review.current.hunk + 1}, {state}"
        if review.current_annotation is not None:
            annotation = review.annotations[review.current_annotation]
            description = f"{annotation.heading}: {annotation.text}"
        self.setAccessibleDescription(description)
        QAccessible.updateAccessibility(QAccessibleEvent(self, QAccessible.Event.DescriptionChanged))

    # Layout and scrolling. The scroll bar counts rows, and not pixels.

    def _lay_out(self) -> None:
        if self._diff:
            painter = self._diff.painter
            if painter.width != self.viewport().width() or len(self._selected_rows) != 1:
                self._selected_word = None
            painter.width = self.viewport().width()
            painter.side_by_side = self.side_by_side
            painter.clear_layouts()
        self._update_scroll_range()

    def _update_scroll_range(self) -> None:
        if self._diff:
            bar = self.verticalScrollBar()
            last_row = len(self._diff.rows) - 1
            # The last rows are measured only once the view is near them.
            if last_row - bar.value() > _MAX_VISIBLE_ROWS:
                bar.setRange(0, last_row)
            else:
                bar.setRange(0, self._top_row_showing(last_row))
        self.viewport().update()

    def _top_row_showing(self, bottom_row: int) -> int:
        """Return the earliest row that can be at the top while `bottom_row` is wholly in view."""
        assert self._diff
        height_left = self.viewport().height()
        for index in range(bottom_row, -1, -1):
            height_left -= self._diff.painter.height(index, self._diff.rows[index])
            if height_left < 0:
                return min(index + 1, bottom_row)
        return 0

    def _scroll_to(self, rows: range) -> None:
        """Scroll the rows to the top with some context above them, unless they are in view already."""
        assert self._diff
        bar = self.verticalScrollBar()
        is_near = 0 <= rows.start - bar.value() < _MAX_VISIBLE_ROWS
        if is_near and self._top_row_showing(rows[-1]) <= bar.value():
            return
        top_row = rows.start - CONTEXT_LINES
        # If the file's header is just above, it is shown too.
        for index in range(max(top_row - 4, 0), rows.start):
            if self._diff.rows[index].kind == "file":
                top_row = index
        bar.setValue(top_row)

    def scroll_to_current_hunk(self) -> None:
        if self._diff:
            self._scroll_to(self._diff.rows.span_of(self._diff.review.current))

    def go_to_next_annotation(self) -> None:
        """Make the next annotation the current one, wrapping around at the end, and scroll to it."""
        if not self._diff:
            return
        order = list(self._diff.rows.annotation_rows())
        current = self._diff.review.current_annotation
        position = order.index(current) + 1 if current in order else 0
        self._diff.review.current_annotation = order[position % len(order)]
        self.scroll_to_current_annotation()

    def scroll_to_current_annotation(self) -> None:
        if self._diff and self._diff.review.current_annotation is not None:
            row = self._diff.rows.annotation_rows()[self._diff.review.current_annotation]
            self._scroll_to(range(row, row + 1))
            self.viewport().update()

    def selected_lines(self) -> tuple[int, list[DiffLine]]:
        """Return a file, and its lines that are selected or else those of the current hunk."""
        assert self._diff
        rows = [self._diff.rows[index] for index in self._selected_rows[:_MAX_SELECTED_ROWS]]
        if not any(row.diff_lines() for row in rows):
            span = self._diff.rows.span_of(self._diff.review.current)
            rows = [self._diff.rows[index] for index in span[:_MAX_SELECTED_ROWS]]
        file = next((row for row in rows if row.diff_lines()), rows[0]).position.file
        lines = [line for row in rows if row.position.file == file for line in row.diff_lines()]
        if self._selected_rows and self._is_old_side_selected:
            return file, [line for line in lines if line.hunk is None] or lines
        return file, lines

    def clear_selection(self) -> None:
        self._select(range(0))

    def _select(self, rows: range) -> None:
        self._selected_rows = rows
        self._selected_word = None
        self.viewport().update()

    def _move_selection(self, step: int, *, extends: bool) -> None:
        """Select the next row above or below. Without a selection, that is the current hunk's first line."""
        assert self._diff
        self._is_old_side_selected = False
        selected = self._selected_rows
        if not selected:
            row = self._diff.rows.span_of(self._diff.review.current).start + 1
        else:
            row = selected.stop if step > 0 else selected.start - 1
        row = max(min(row, len(self._diff.rows) - 1), 0)
        if extends and selected:
            self._select(range(min(row, selected.start), max(row + 1, selected.stop)))
        else:
            self._select(range(row, row + 1))
        self._scroll_to(range(row, row + 1))

    def visible_rows(self) -> Iterator[tuple[int, Row, QRect]]:
        """Yield each row in view, with its index and its area."""
        if not self._diff:
            return
        rows = self._diff.rows
        painter = self._diff.painter
        top = 0
        for index in range(self.verticalScrollBar().value(), len(rows)):
            if top >= self.viewport().height():
                return
            row = rows[index]
            area = QRect(0, top, self.viewport().width(), painter.height(index, row))
            yield index, row, area
            top += area.height()

    def _row_index_at(self, point: QPoint) -> int | None:
        for index, _, area in self.visible_rows():
            if area.top() <= point.y() <= area.bottom():
                return index
        return None

    # Expanding hidden lines

    def expand_around_current_hunk(self) -> None:
        """Show more of the nearest gap above the current hunk, and of the nearest below it."""
        if not self._diff:
            return
        review = self._diff.review
        file = review.current.file
        hunk_start = review.hunk(review.current).old_start
        gaps = []
        for block in self._diff.rows.blocks:
            if block.kind == "gap" and block.position.file == file:
                gaps.append(block.old.indexes)
        above = [gap for gap in gaps if gap.stop <= hunk_start]
        below = [gap for gap in gaps if gap.start >= hunk_start]
        ranges = []
        if above:
            ranges.append(above[-1][-_EXPAND_LINES:])
        if below:
            ranges.append(below[0][:_EXPAND_LINES])
        self._reveal(file, *ranges)

    def _expand_gap(self, gap: Row) -> None:
        lines = gap.old.indexes
        if len(lines) <= 3 * _EXPAND_LINES:
            self._reveal(gap.position.file, lines)
        else:
            self._reveal(gap.position.file, lines[:_EXPAND_LINES], lines[-_EXPAND_LINES:])

    def _reveal(self, file: int, *ranges: range) -> None:
        self._revealed.setdefault(file, []).extend(ranges)
        self.rebuild()

    # Finding and copying

    def find_text(self, text: str, number: int) -> int:
        """Highlight the text, go to the match with that number, and return how many lines match.

        Hidden lines are searched too, and `number` wraps around.
        """
        if not self._diff:
            return 0
        search = re.compile(re.escape(text), re.IGNORECASE) if text else None
        self._diff.painter.search = search
        matches = _find_matches(self._diff.rows, search) if search else []
        if search and matches:
            number %= len(matches)
            match = matches[number]
            row = self._diff.rows[match.row_index]
            if row.kind == "gap":
                self._reveal(row.position.file, range(match.line_index - 1, match.line_index + 2))
                match = _find_matches(self._diff.rows, search)[number]
            self._select(range(match.row_index, match.row_index + 1))
            self._scroll_to(self._selected_rows)
        self._lay_out()
        return len(matches)

    def toPlainText(self) -> str:
        """Return the text of the rows in view."""
        return self._text_of(
            [index for index, _, _ in self.visible_rows()], with_signs=True, with_annotations=True
        )

    def copy(self) -> None:
        """Copy the selected lines as plain text, or else the current hunk as a diff."""
        if not self._diff:
            return
        if self._selected_word:
            text = self._selected_word.text
        elif self._selected_rows:
            text = self._text_of(self._selected_rows, with_signs=False)
        else:
            text = self._text_of(self._diff.rows.span_of(self._diff.review.current), with_signs=True)
        QApplication.clipboard().setText(text)

    def text_for_prompt(self) -> str:
        """Quote the selected lines, or else the current hunk. What is proposed is in no file to mention."""
        assert self._diff
        rows = self._selected_rows or self._diff.rows.span_of(self._diff.review.current)
        code_rows = [self._diff.rows[index] for index in rows if self._diff.rows[index].kind != "hunk"]
        first = code_rows[0] if code_rows else self._diff.rows[rows[0]]
        place = self._diff.review.changes[first.position.file].proposal.name
        if line := first.new.number or first.old.number:
            place += f", from line {line}"
        diff = self._text_of(rows, with_signs=True).removesuffix("\n")
        return f"In {place}:\n{code_block(diff, 'diff')}\n"

    def _text_of(
        self, row_indexes: Iterable[int], *, with_signs: bool, with_annotations: bool = False
    ) -> str:
        if not self._diff:
            return ""
        lines = []
        for index in row_indexes:
            row = self._diff.rows[index]
            if row.kind == "annotation" and with_annotations:
                annotation = self._diff.review.annotations[row.annotation]
                lines.append(f"{annotation.heading}: {annotation.text}")
            elif row.kind == "file" and with_signs:
                lines.append(self._diff.review.changes[row.position.file].proposal.name)
            elif row.kind in ("context", "change") and not row.part:
                for sign, side in _signed_sides(row):
                    prefix = sign if with_signs else ""
                    lines += [prefix + line.rstrip("\r\n") for line in side.lines]
        return "".join(f"{line}\n" for line in lines)

    # Painting

    def _continue_highlighting(self) -> None:
        """Work on the syntax highlighting for a few milliseconds, and repaint once it is done."""
        if not self._diff:
            return
        painter = self._diff.painter
        deadline = time.perf_counter() + _HIGHLIGHT_SLICE_SECONDS
        for highlighter in painter.unfinished_highlighters:
            highlighter.advance(deadline)
        if painter.unfinished_highlighters:
            self._highlight_timer.start()
        else:
            self._lay_out()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._diff:
            return
        selection_colour = QColor(theme()["accent"])
        selection_colour.setAlpha(40)
        word_colour = QColor(theme()["accent"])
        word_colour.setAlpha(80)
        rows = list(self.visible_rows())
        self.verticalScrollBar().setPageStep(max(len(rows) - 2, 1))
        with QPainter(self.viewport()) as painter:
            for index, row, area in rows:
                self._diff.painter.paint(painter, index, row, area.top())
                if index in self._selected_rows and self._selected_word:
                    painter.fillRect(self._selected_word.area.translated(0, area.top()), word_colour)
                elif index in self._selected_rows:
                    painter.fillRect(area, selection_colour)
        if self._diff.painter.unfinished_highlighters:
            self._highlight_timer.start()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self._update_scroll_range()

    # Keyboard and mouse

    def keyPressEvent(self, event: QKeyEvent) -> None:
        bar = self.verticalScrollBar()
        modifiers = event.modifiers() & (
            Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.ControlModifier
        )
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif self._diff and event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down) and modifiers:
            step = 1 if event.key() == Qt.Key.Key_Down else -1
            self._move_selection(step, extends=bool(modifiers & Qt.KeyboardModifier.ShiftModifier))
        elif event.key() == Qt.Key.Key_Home:
            bar.setValue(0)
        elif event.key() == Qt.Key.Key_End:
            bar.setValue(bar.maximum())
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_row = None
        self._toggled_row = None
        if event.button() == Qt.MouseButton.LeftButton:
            self._pressed_row = self._row_index_at(event.position().toPoint())
            is_in_left_half = event.position().x() < self.viewport().width() / 2
            self._is_old_side_selected = self.side_by_side and is_in_left_half
            self.clear_selection()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Select a word of code, and take back the tick that the first of the two clicks has changed."""
        point = event.position().toPoint()
        index = self._row_index_at(point)
        if not self._diff or index is None or self._diff.rows[index].kind not in ("context", "change"):
            self.mousePressEvent(event)
            return
        if self._toggled_row is not None:
            self._diff.review.toggle(self._diff.rows[self._toggled_row].position)
            self._toggled_row = None
            self.choice_changed.emit()
        for each, row, area in self.visible_rows():
            if each == index:
                self._selected_rows = range(index, index + 1)
                self._selected_word = self._diff.painter.word_at(index, row, point - area.topLeft())
        self.viewport().update()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        names = ["copy", "add-to-prompt", "open-in-editor"]
        if self._diff and self._diff.review.takes_comments:
            names.insert(0, "note-hunk")
            index = self._row_index_at(event.pos())
            if index is not None and not self._selected_rows:
                self._select(range(index, index + 1))
        menu.addActions([self._actions[name] for name in names])
        menu.popup(event.globalPos())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """Select lines while the user drags, and show a hand over a row that can be clicked."""
        index = self._row_index_at(event.position().toPoint())
        pressed = self._pressed_row
        if index is not None and pressed is not None and (self._selected_rows or index != pressed):
            self._selected_rows = range(min(index, pressed), max(index, pressed) + 1)
            self.viewport().update()
        if index is not None and self._is_clickable(index, round(event.position().x())):
            self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        else:
            self.viewport().setCursor(Qt.CursorShape.ArrowCursor)

    def _is_clickable(self, index: int, x: int) -> bool:
        assert self._diff
        row = self._diff.rows[index]
        if row.kind == "gap" or self._link_at(index, x):
            return True
        return self._diff.review.is_live and row.kind not in ("context", "annotation")

    def _link_at(self, index: int, x: int) -> str | None:
        """Return the name of the action that a click there triggers, if there is one."""
        assert self._diff
        review, rows, painter = self._diff
        if rows[index].kind == "note":
            return "note-hunk"
        if review.takes_comments and painter.is_on_line_number(index, rows[index], x):
            return "note-hunk"
        return link_at(review, rows[index], x, self.viewport().width())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed = self._pressed_row
        self._pressed_row = None
        if not self._diff or pressed is None or self._selected_rows:
            return
        if self._row_index_at(event.position().toPoint()) == pressed:
            self._click_row(pressed, round(event.position().x()))

    def _click_row(self, index: int, x: int) -> None:
        assert self._diff
        review = self._diff.review
        row = self._diff.rows[index]
        link = self._link_at(index, x) if review.is_live else None
        if row.kind == "gap":
            self._expand_gap(row)
            return
        if row.kind in ("context", "tag") and not link:
            return
        review.current_annotation = row.annotation if row.kind == "annotation" else None
        review.current = row.position
        if link and row.diff_lines():
            self._select(range(index, index + 1))
        elif review.is_live and not link and row.kind == "file":
            review.toggle_file(row.position.file)
        elif review.is_live and not link and row.kind != "annotation":
            review.toggle(row.position)
            self._toggled_row = index if row.kind == "change" else None
        self.choice_changed.emit()
        if link:
            self.link_clicked.emit(link)


def _signed_sides(row: Row) -> list[tuple[str, Side]]:
    """Return the sides that hold a row's lines of code, each with its sign in a unified diff."""
    if row.kind == "change":
        return [("-", row.old), ("+", row.new)]
    if row.kind in ("context", "gap"):
        return [(" ", row.old)]
    return []


def _find_matches(rows: Rows, search: re.Pattern[str]) -> list[_Match]:
    """Return the matching lines, in the order of their rows."""
    matches: list[_Match] = []
    for first_row, block in zip(rows.starts, rows.blocks, strict=False):
        for _, side in _signed_sides(block):
            if not search.search("".join(side.lines)):  # One search rules out most blocks quickly.
                continue
            for offset, line in enumerate(side.lines):
                if len(matches) >= _MAX_MATCHES:
                    break
                found = search.search(line)
                if not found:
                    continue
                if block.kind == "gap":
                    row_index = first_row
                elif block.part is None:
                    row_index = first_row + offset
                else:
                    row_index = first_row + found.start() // ROW_CHARACTERS
                matches.append(_Match(row_index, side.indexes[offset]))
    return sorted(matches)
