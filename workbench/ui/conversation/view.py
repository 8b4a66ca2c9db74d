"""The conversation widget: one document, so that text can be selected across messages."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote

from PySide6.QtCore import QPoint, QRectF, Qt, QTimer, QUrl, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QCursor,
    QDesktopServices,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTextBlock,
    QTextCursor,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QFrame, QMenu, QTextBrowser, QToolTip

from workbench.core.events import CheckpointTaken, Event
from workbench.ui.actions import Actions
from workbench.ui.controller import RunController
from workbench.ui.conversation.compose import TOGGLE, compose
from workbench.ui.conversation.copying import Copying
from workbench.ui.conversation.decorations import decorate
from workbench.ui.conversation.document import PANEL_PADDING, DocumentWriter, Stretch
from workbench.ui.conversation.file_links import FileLinks
from workbench.ui.conversation.links import open_link, place_of
from workbench.ui.conversation.markdown import LINK_SCHEMES, GrowingMarkdown
from workbench.ui.conversation.sections import Section
from workbench.ui.desk import Desk
from workbench.ui.plain import qt_length, tooltip
from workbench.ui.syntax import lexers
from workbench.ui.theme import COLUMN_WIDTH, GRID, theme
from workbench.ui.widgets import reserve_scroll_bar

_FRAME_MILLISECONDS = 25
# This near an end of what is laid out, the next page is fetched.
_PAGING_PIXELS = 300
_NOTCH = 120
_MENU = (
    ("copy", "copy-message", "copy-code", "find"),
    ("edit-message", "fork-here", "rewind", "message-to-events"),
)


@dataclass
class _LaidOut(Stretch):
    markdown: GrowingMarkdown = field(default_factory=GrowingMarkdown)
    # The section's version and whether the run was at work, when it was written.
    state: tuple[int, bool] | None = None


class ConversationView(QTextBrowser):
    laid_out = Signal()

    def __init__(self, desk: Desk, actions: Actions) -> None:
        super().__init__()
        self.setObjectName("conversation")
        self.setAccessibleName("Conversation")
        self.setOpenLinks(False)
        reserve_scroll_bar(self)
        self.setTabStopDistance(28)
        self._desk, self._actions = desk, actions
        self._laid_out: dict[Section, _LaidOut] = {}
        self._writer = DocumentWriter(self.document())
        self._files = FileLinks(self, desk.tasks)
        self._files.found.connect(lambda names: self._write_anew(*names, *map(quote, names)))
        # Beside the chosen message, which is what "this message" means in the menus.
        self._mark = QFrame(self)
        self._mark.setObjectName("message-mark")
        self._mark.hide()
        Copying(self, desk, actions)
        self._is_moving, self._turned = False, 0
        self._frame = QTimer(self, singleShot=True, interval=_FRAME_MILLISECONDS)
        self._frame.timeout.connect(self.lay_out)
        self.anchorClicked.connect(self._follow_link)
        self.highlighted.connect(self._show_address)
        self.verticalScrollBar().valueChanged.connect(self._scrolled)
        self.verticalScrollBar().rangeChanged.connect(self._follow)
        actions.bind(
            "message-to-events", lambda: desk.event_wanted.emit(self._pointed_seq), lambda: self._pointed_seq
        )
        for name, step in (("previous-message", -1), ("next-message", 1)):
            actions.bind(name, partial(self._step, step), lambda: desk.front.sections.shown)
        desk.happened.connect(self._happened)
        desk.switched.connect(self._start_over)
        desk.conversation_changed.connect(self._schedule)
        desk.changed.connect(self._schedule)
        theme().changed.connect(self._start_over)
        lexers().loaded.connect(self._recolour)

    @property
    def _controller(self) -> RunController:
        return self._desk.front

    @property
    def _pointed_seq(self) -> int:
        pointed = self._controller.sections.pointed
        return (pointed and pointed.seq) or 0

    def loadResource(self, type: int, name: QUrl | str) -> bytes:
        """Qt would read the file itself if this returned nothing."""
        return b" "

    def _schedule(self) -> None:
        if not self._frame.isActive():
            self._frame.start()

    def _start_over(self) -> None:
        self._is_moving = True
        self.document().clear()
        self._files.look_again()
        self._laid_out, self._writer = {}, DocumentWriter(self.document())
        self.lay_out()

    def _recolour(self) -> None:
        self._write_anew("```", "~~~")

    def _write_anew(self, *texts: str) -> None:
        """The sections that hold any of these."""
        for section, laid_out in self._laid_out.items():
            last_words = (call.result.last_word for call in section.calls.values() if call.result)
            if any(text in section.text for text in texts) or any(last_words):
                laid_out.markdown, laid_out.state = GrowingMarkdown(self._files), None
        self._schedule()

    def _happened(self, event: Event) -> None:
        if isinstance(event, CheckpointTaken) and event.moment != "before":
            self._files.look_again()

    def lay_out(self) -> None:
        self._frame.stop()
        bar, layout = self.verticalScrollBar(), self.document().documentLayout()
        top = QTextCursor(self._top_block())
        top.setKeepPositionOnInsert(True)
        offset = bar.value() - layout.blockBoundingRect(top.block()).top()
        self._is_moving = True
        selected = self.textCursor().selectedText()
        self._write_sections()
        self._keep_selection(selected)
        if not self._controller.sections.is_following:
            layout.documentSize()  # Finishes the layout, so that the bar has its new range.
            bar.setValue(round(layout.blockBoundingRect(top.block()).top() + offset))
        self._scroll_to_chosen()
        self._is_moving = False
        self._follow()
        self._fetch_more()
        self.laid_out.emit()

    def extent_of(self, wanted: Section | None) -> tuple[int, int] | None:
        return next(((start, end) for section, start, end in self._extents() if section is wanted), None)

    def area_of(self, block: QTextBlock) -> QRectF:
        """In the viewport."""
        area = self.document().documentLayout().blockBoundingRect(block)
        return area.translated(0, -self.verticalScrollBar().value())

    def show_cursor(self, cursor: QTextCursor) -> None:
        self.setTextCursor(cursor)
        self.document().documentLayout().documentSize()
        bar = self.verticalScrollBar()
        bar.setValue(bar.value() + self.cursorRect(cursor).top() - self.viewport().height() // 4)

    def _step(self, step: int) -> None:
        sections = self._controller.sections
        seqs = [each.seq for each in sections.shown if each.seq]
        chosen = sections.chosen.seq if sections.chosen in sections.shown and sections.chosen else None
        if seqs:
            sections.choose(seqs[min(max(seqs.index(chosen) + step, 0), len(seqs) - 1) if chosen else -1])
            self.setFocus()
            self.lay_out()

    def _extents(self) -> Iterator[tuple[Section, int, int]]:
        start = 0
        for section, laid_out in self._laid_out.items():
            yield section, start, (start := start + sum(laid_out.lengths))

    def _scroll_to_chosen(self) -> None:
        """Puts the cursor at its start, and selects the words searched for if it has them."""
        sections = self._controller.sections
        for section, start, end in self._extents() if sections.wants_scroll else ():
            if section is sections.chosen:
                cursor = self.document().find(sections.wanted, start) if sections.wanted else QTextCursor()
                if cursor.isNull() or cursor.position() > end:
                    cursor = QTextCursor(self.document())
                    cursor.setPosition(min(start + 1, end))
                self.show_cursor(cursor)
        sections.wants_scroll = False

    def _point_at(self, position: int) -> None:
        chosen = next((section for section, start, end in self._extents() if start < position <= end), None)
        self._controller.sections.chosen = chosen
        self.viewport().update()
        self._actions.refresh()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._point_at(self.cursorForPosition(event.position().toPoint()).position())
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """A line's chevron is painted in the margin, where Qt knows of no link."""
        super().mouseReleaseEvent(event)
        point = event.position().toPoint()
        margin = round(self.cursorForPosition(point).blockFormat().leftMargin())
        is_in_margin = point.x() < margin and not self.textCursor().hasSelection()
        link = self.anchorAt(QPoint(margin + 2, point.y())) if is_in_margin else ""
        if event.button() == Qt.MouseButton.LeftButton and link.startswith(f"{TOGGLE}:"):
            self._follow_link(QUrl(link))

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            super().wheelEvent(event)
        elif event.angleDelta().y():
            self._turned += event.angleDelta().y()  # A touchpad sends a notch in many small parts.
            theme().step_zoom(notches := int(self._turned / _NOTCH))
            self._turned -= notches * _NOTCH

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._actions["stop"].trigger()
        elif event.text().strip() and event.text().isprintable():  # Typing is always meant for the composer.
            self._actions["focus-composer"].trigger()
            if (composer := QApplication.focusWidget()) and composer is not self:
                QApplication.sendEvent(composer, event)
        else:
            super().keyPressEvent(event)

    def _write_sections(self) -> None:
        controller = self._controller
        shown = controller.sections.shown
        self._files.look_in(controller.folder)
        cursor = QTextCursor(self.document())
        wanted, start = set(shown), 0
        for section, laid_out in list(self._laid_out.items()):
            if section not in wanted:
                cursor.beginEditBlock()
                self._writer.rewrite(cursor, start, self._laid_out.pop(section), ())
                cursor.endEditBlock()
            start += sum(laid_out.lengths)
        self._laid_out = {
            section: self._laid_out.get(section) or _LaidOut(markdown=GrowingMarkdown(self._files))
            for section in shown
        }
        start = 0
        for section, laid_out in self._laid_out.items():
            state = (section.version, controller.is_busy and section is shown[-1])
            if state != laid_out.state:
                laid_out.state = state
                pieces = compose(section, laid_out.markdown, str(controller.folder), is_live=state[1])
                # One edit a section: Qt lays out all that lies between the ends of an edit.
                cursor.beginEditBlock()
                self._writer.rewrite(cursor, start, laid_out, pieces)
                cursor.endEditBlock()
            start += sum(laid_out.lengths)

    def _keep_selection(self, selected: str) -> None:
        """Qt stretches a selection over whatever is added at its end."""
        cursor = self.textCursor()
        if selected and cursor.selectedText() != selected and cursor.selectedText().startswith(selected):
            start = cursor.selectionStart()
            cursor.setPosition(start)
            cursor.setPosition(start + qt_length(selected), QTextCursor.MoveMode.KeepAnchor)
            self.setTextCursor(cursor)

    def _top_block(self) -> QTextBlock:
        block = self.cursorForPosition(QPoint(0, 0)).block()
        # The first block is an empty one before all sections, and would not move with them.
        return block.next() if block.blockNumber() == 0 and block.next().isValid() else block

    def _follow(self) -> None:
        if self._controller.sections.is_following:
            self.verticalScrollBar().setValue(self.verticalScrollBar().maximum())

    def _scrolled(self, value: int) -> None:
        if not self._is_moving:
            sections = self._controller.sections
            sections.is_following = value >= self.verticalScrollBar().maximum() - 2 and not sections.has_later
            self._fetch_more()

    def _fetch_more(self) -> None:
        bar, sections = self.verticalScrollBar(), self._controller.sections
        if sections.has_earlier and sections.has_room and bar.maximum() == 0 and self.isVisible():
            self._controller.page(later=False)  # Too little to scroll, though there is more.
        elif sections.has_later and bar.value() > max(bar.maximum() - _PAGING_PIXELS, bar.maximum() // 2):
            self._controller.page(later=True)
        elif (
            sections.has_earlier
            and not sections.is_following
            and bar.value() < min(_PAGING_PIXELS, bar.maximum() // 2)
        ):
            self._controller.page(later=False)

    def _follow_link(self, url: QUrl) -> None:
        address = url.toString()
        if address.lower().startswith(LINK_SCHEMES):
            QDesktopServices.openUrl(url)
            return
        kind, seq, part = address.split(":")
        open_link(self._desk, self, kind, int(seq), part)
        for section in self._laid_out if kind == TOGGLE else ():
            if (section.seq or 0) == int(seq):
                section.opened ^= {part}
                section.version += 1
                self._controller.sections.is_following = False  # The line that was clicked stays put.
                self.lay_out()
                self._scrolled(self.verticalScrollBar().value())
                return

    def _show_address(self, url: QUrl) -> None:
        """A link's words may say anything, so show where it really leads."""
        QToolTip.showText(QCursor.pos(), tooltip(place_of(url)), self)

    def resizeEvent(self, event: QResizeEvent) -> None:
        side = max((self.width() - COLUMN_WIDTH) // 2, 3 * GRID)
        if side != self.viewportMargins().left():
            self.setViewportMargins(side, 0, side - self.verticalScrollBar().sizeHint().width(), 0)
        self._is_moving = True
        super().resizeEvent(event)
        self._is_moving = False
        self._follow()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not self.textCursor().hasSelection() and event.reason() == QContextMenuEvent.Reason.Mouse:
            self.setTextCursor(self.cursorForPosition(event.pos()))  # Says which code block is meant.
        menu = QMenu(self)
        if place := place_of(QUrl(self.anchorAt(event.pos()))):
            menu.addAction("Copy the link").triggered.connect(lambda: QApplication.clipboard().setText(place))
        for names in _MENU:
            menu.addActions([self._actions[name] for name in names])
            menu.addSeparator()
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.popup(event.globalPos())

    def _visible_blocks(self) -> Iterator[tuple[QTextBlock, QRectF]]:
        block = self._top_block()
        block = block.previous() if block.previous().isValid() else block
        while block.isValid():
            area = self.area_of(block)
            if area.top() > self.viewport().height() + PANEL_PADDING:
                return
            yield block, area
            block = block.next()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            for block, area in self._visible_blocks():
                decorate(painter, block, area, self.viewport().width())
        super().paintEvent(event)
        self._place_mark()

    def _place_mark(self) -> None:
        extent = self.extent_of(self._controller.sections.chosen)
        self._mark.setVisible(extent is not None)
        if extent:
            first, last = (self.area_of(self.document().findBlock(at)) for at in (extent[0] + 1, extent[1]))
            top, bottom = max(round(first.top()), 0), min(round(last.bottom()), self.viewport().height())
            self._mark.setGeometry(self.viewport().x() - 12, top, 2, max(bottom - top, 0))
