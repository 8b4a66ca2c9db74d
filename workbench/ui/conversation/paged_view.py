"""The scrolling text view under the conversation, which loads more messages as the user nears an end.

All loaded messages are in one document, so that a selection can span several of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from PySide6.QtCore import QPoint, QRectF, QTimer, QUrl, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent, QTextBlock, QTextCursor
from PySide6.QtWidgets import QTextBrowser

from workbench.core.events import CheckpointTaken, Event
from workbench.store.log_reader import END
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.conversation.decorations import paint_decorations
from workbench.ui.conversation.document import PANEL_PADDING, DocumentWriter, WrittenMessage, step_towards
from workbench.ui.conversation.file_links import FileLinks
from workbench.ui.conversation.inline_content import InlineContent
from workbench.ui.conversation.message_item import MessageItem
from workbench.ui.conversation.render.markdown import StreamingMarkdown
from workbench.ui.conversation.render.messages import render_activity, render_message
from workbench.ui.conversation.render.paragraphs import Piece
from workbench.ui.widgets.basic import reserve_scroll_bar
from workbench.ui.widgets.safe_text import qt_length
from workbench.ui.widgets.syntax import lexers
from workbench.ui.widgets.theme import COLUMN_WIDTH, GRID, theme

_FRAME_MILLISECONDS = 25
_CLOCK_MILLISECONDS = 250
# The next page is loaded when the view is this close to an end of the document.
_PAGING_PIXELS = 300


class _RenderState(NamedTuple):
    """A message is rendered again when one of these changes."""

    version: int
    is_live: bool


@dataclass
class _RenderedMessage(WrittenMessage):
    markdown: StreamingMarkdown = field(default_factory=StreamingMarkdown)
    # The state in which the message was last rendered. None forces it to be rendered again.
    state: _RenderState | None = None
    # How much of the text has been rendered. A long reply that arrives at once takes several frames.
    characters: int = 0
    # What was last rendered. Writing many pieces into the document takes several frames too.
    wanted: Sequence[Piece] = ()


class PagedView(QTextBrowser):
    laid_out = Signal()

    def __init__(self, open_runs: OpenRuns) -> None:
        super().__init__()
        self.setOpenLinks(False)
        reserve_scroll_bar(self)
        self.setTabStopDistance(28)
        self._open_runs = open_runs
        # The messages that are in the document, in their order.
        self._rendered: dict[MessageItem, _RenderedMessage] = {}
        self._writer = DocumentWriter(self.document())
        self._file_links = FileLinks(self, open_runs.tasks)
        self._activity = WrittenMessage()
        self._inline_content = InlineContent(open_runs.store.blobs, open_runs.tasks, self._schedule_layout)
        # While the agent works, this keeps the time in the activity line current.
        self._clock = QTimer(self, singleShot=True, interval=_CLOCK_MILLISECONDS)
        self._clock.timeout.connect(self._schedule_layout)
        self._file_links.found.connect(self._on_files_found)
        # While this is set, it is the layout that moves the scroll bar, and not the user.
        self._is_laying_out = False
        self._layout_timer = QTimer(self, singleShot=True, interval=_FRAME_MILLISECONDS)
        self._layout_timer.timeout.connect(self.lay_out)
        self.verticalScrollBar().valueChanged.connect(self._on_scrolled)
        self.verticalScrollBar().rangeChanged.connect(self._scroll_to_end_if_following)
        open_runs.event_received.connect(self._on_event)
        open_runs.switched.connect(self._rebuild)
        open_runs.conversation_changed.connect(self._schedule_layout)
        open_runs.changed.connect(self._schedule_layout)
        theme().changed.connect(self._on_theme_changed)
        lexers().loaded.connect(self._on_lexer_loaded)

    @property
    def _controller(self) -> RunController:
        return self._open_runs.current

    def loadResource(self, type: int, name: QUrl | str) -> bytes:
        """Return a placeholder, because Qt would read the file itself if this returned nothing."""
        return b" "

    def _schedule_layout(self) -> None:
        if not self._layout_timer.isActive():
            self._layout_timer.start()

    def _rebuild(self) -> None:
        self._is_laying_out = True
        self.document().clear()
        self._file_links.recheck()
        self._rendered = {}
        self._activity = WrittenMessage()
        self._writer = DocumentWriter(self.document())
        self.lay_out()

    def _on_theme_changed(self) -> None:
        top_position = self._top_block().position()
        self._rebuild()
        if not self._controller.conversation.is_following:
            top_block = self.document().findBlock(top_position)
            bar = self.verticalScrollBar()
            bar.setValue(bar.value() + round(self.area_of(top_block).top()))

    def _on_lexer_loaded(self) -> None:
        """Render the messages with code blocks again, so that they are highlighted."""
        for message, rendered in self._rendered.items():
            if "```" in message.text or "~~~" in message.text:
                rendered.markdown = StreamingMarkdown(self._file_links)
                rendered.state = None
        self._schedule_layout()

    def _on_files_found(self, names: set[str]) -> None:
        """Render the messages that may mention these files again, so that the names become links."""
        for message, rendered in self._rendered.items():
            mentions_file = any(name in message.text or quote(name) in message.text for name in names)
            has_final_answer = any(call.result and call.result.last_word for call in message.calls.values())
            if mentions_file or has_final_answer:
                rendered.markdown.refresh_links()
                rendered.state = None
        self._schedule_layout()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, CheckpointTaken) and event.moment != "before":
            self._file_links.recheck()

    def lay_out(self) -> None:
        """Bring the document up to date. The top line stays in place unless the view follows the end."""
        self._layout_timer.stop()
        bar = self.verticalScrollBar()
        layout = self.document().documentLayout()
        top = QTextCursor(self._top_block())
        top.setKeepPositionOnInsert(True)
        offset = bar.value() - layout.blockBoundingRect(top.block()).top()
        self._is_laying_out = True
        selected_text = self.textCursor().selectedText()
        self._write_messages()
        self._restore_selection(selected_text)
        if not self._controller.conversation.is_following:
            self._finish_layout()
            bar.setValue(round(layout.blockBoundingRect(top.block()).top() + offset))
        if self._controller.conversation.wants_scroll:
            self._scroll_to_selected()
        self._is_laying_out = False
        self._scroll_to_end_if_following()
        self._load_more_if_needed()
        self.laid_out.emit()

    def _finish_layout(self) -> None:
        """Make Qt lay out the whole document now, so that the scroll bar has its new range."""
        self.document().documentLayout().documentSize()

    def message_ranges(self) -> Iterator[tuple[MessageItem, int, int]]:
        """Yield each message with its start and end position in the document."""
        start = 0
        for message, rendered in self._rendered.items():
            end = start + sum(rendered.lengths)
            yield message, start, end
            start = end

    def range_of(self, wanted: MessageItem | None) -> tuple[int, int] | None:
        for message, start, end in self.message_ranges():
            if message is wanted:
                return start, end
        return None

    def area_of(self, block: QTextBlock) -> QRectF:
        """Return a block's rectangle in the coordinates of the viewport."""
        area = self.document().documentLayout().blockBoundingRect(block)
        return area.translated(0, -self.verticalScrollBar().value())

    def show_cursor(self, cursor: QTextCursor) -> None:
        """Set the text cursor, and scroll it to a quarter of the way down the view."""
        self.setTextCursor(cursor)
        self._finish_layout()
        bar = self.verticalScrollBar()
        bar.setValue(bar.value() + self.cursorRect(cursor).top() - self.viewport().height() // 4)

    def _scroll_to_selected(self) -> None:
        """Scroll to the searched text in the selected message, or else to the start of that message."""
        conversation = self._controller.conversation
        if selected_range := self.range_of(conversation.selected):
            start, end = selected_range
            cursor = QTextCursor()
            if conversation.highlight:
                cursor = self.document().find(conversation.highlight, start)
            if cursor.isNull() or cursor.position() > end:
                cursor = QTextCursor(self.document())
                cursor.setPosition(min(start + 1, end))
            self.show_cursor(cursor)
        conversation.wants_scroll = False

    def _write_messages(self) -> None:
        controller = self._controller
        shown = controller.conversation.shown
        self._file_links.set_folder(controller.folder)
        cursor = QTextCursor(self.document())
        self._remove_messages_except(cursor, set(shown))
        previous = self._rendered
        self._rendered = {}
        for message in shown:
            rendered = previous.get(message)
            if rendered is None:
                rendered = _RenderedMessage(markdown=StreamingMarkdown(self._file_links))
            self._rendered[message] = rendered
        conversation = controller.conversation
        may_take_steps = bool(previous) and conversation.is_following and not conversation.wants_scroll
        start = 0
        for message, rendered in self._rendered.items():
            is_live = controller.is_busy and message is shown[-1]
            state = _RenderState(message.version, is_live)
            # Anywhere but at the followed end, text that grows would move what the user is reading.
            in_steps = may_take_steps and message is shown[-1]
            if state != rendered.state:
                self._render(message, rendered, state, in_steps)
            if rendered.pieces is not rendered.wanted:
                pieces = step_towards(rendered.pieces, rendered.wanted) if in_steps else rendered.wanted
                self._rewrite(cursor, start, rendered, pieces)
            if rendered.state is None or rendered.pieces is not rendered.wanted:
                self._schedule_layout()
            start += sum(rendered.lengths)
        self._write_activity(cursor, start)

    def _render(
        self, message: MessageItem, rendered: _RenderedMessage, state: _RenderState, in_steps: bool
    ) -> None:
        """Turn a message into pieces. With `in_steps`, the end of a long text is left for later frames."""
        self._inline_content.load_for(message)
        length = len(message.text)
        if in_steps and message.role != "user":
            length = rendered.markdown.next_step(message.text, rendered.characters)
        folder = str(self._controller.folder)
        rendered.wanted = render_message(message, rendered.markdown, folder, state.is_live, length)
        rendered.characters = length
        rendered.state = state if length == len(message.text) else None

    def _write_activity(self, cursor: QTextCursor, start: int) -> None:
        controller = self._controller
        shows_end = not controller.conversation.has_later and controller.conversation.upto == END
        pieces = render_activity(controller.activity.text if shows_end else "")
        if pieces != list(self._activity.pieces):
            self._rewrite(cursor, start, self._activity, pieces)
        if controller.is_busy:
            self._clock.start()

    def _remove_messages_except(self, cursor: QTextCursor, kept: set[MessageItem]) -> None:
        start = 0
        for message, rendered in list(self._rendered.items()):
            if message in kept:
                start += sum(rendered.lengths)
            else:
                del self._rendered[message]
                self._rewrite(cursor, start, rendered, ())

    def _rewrite(
        self, cursor: QTextCursor, start: int, rendered: WrittenMessage, pieces: Sequence[Piece]
    ) -> None:
        # Each message is an edit of its own, because Qt lays out everything between the ends of an edit.
        cursor.beginEditBlock()
        self._writer.rewrite(cursor, start, rendered, pieces)
        cursor.endEditBlock()

    def _restore_selection(self, selected_text: str) -> None:
        """Shrink the selection back to this text, because Qt extends it over whatever is added at its end."""
        if not selected_text:
            return
        cursor = self.textCursor()
        current_text = cursor.selectedText()
        if current_text != selected_text and current_text.startswith(selected_text):
            start = cursor.selectionStart()
            cursor.setPosition(start)
            cursor.setPosition(start + qt_length(selected_text), QTextCursor.MoveMode.KeepAnchor)
            self.setTextCursor(cursor)

    def _top_block(self) -> QTextBlock:
        block = self.cursorForPosition(QPoint(0, 0)).block()
        # The document begins with an empty block, which would not move with the messages.
        if block.blockNumber() == 0 and block.next().isValid():
            return block.next()
        return block

    def _scroll_to_end_if_following(self) -> None:
        if self._controller.conversation.is_following:
            self.verticalScrollBar().setValue(self.verticalScrollBar().maximum())

    def _on_scrolled(self, value: int) -> None:
        if self._is_laying_out:
            return
        conversation = self._controller.conversation
        is_at_bottom = value >= self.verticalScrollBar().maximum() - 2
        conversation.is_following = is_at_bottom and not conversation.has_later
        self._load_more_if_needed()

    def _load_more_if_needed(self) -> None:
        conversation = self._controller.conversation
        position = self.verticalScrollBar().value()
        maximum = self.verticalScrollBar().maximum()
        is_too_short_to_scroll = maximum == 0 and self.isVisible()
        is_near_top = position < min(_PAGING_PIXELS, maximum // 2)
        is_near_bottom = position > max(maximum - _PAGING_PIXELS, maximum // 2)
        if is_too_short_to_scroll and conversation.has_earlier and conversation.has_room:
            self._controller.page(later=False)
        elif is_near_bottom and conversation.has_later:
            self._controller.page(later=True)
        elif is_near_top and conversation.has_earlier and not conversation.is_following:
            self._controller.page(later=False)

    def resizeEvent(self, event: QResizeEvent) -> None:
        margin = max((self.width() - COLUMN_WIDTH) // 2, 3 * GRID)
        if margin != self.viewportMargins().left():
            self.setViewportMargins(margin, 0, margin - self.verticalScrollBar().sizeHint().width(), 0)
        self._is_laying_out = True
        super().resizeEvent(event)
        self._is_laying_out = False
        self._scroll_to_end_if_following()

    def _visible_blocks(self) -> Iterator[tuple[QTextBlock, QRectF]]:
        block = self._top_block()
        if block.previous().isValid():  # Its panel may reach into the view.
            block = block.previous()
        while block.isValid():
            area = self.area_of(block)
            if area.top() > self.viewport().height() + PANEL_PADDING:
                return
            yield block, area
            block = block.next()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            for block, area in self._visible_blocks():
                paint_decorations(painter, block, area, self.viewport().width())
        super().paintEvent(event)
