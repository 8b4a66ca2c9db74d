"""The conversation widget, which adds mouse and keyboard handling to the paged view."""

from PySide6.QtCore import QPoint, Qt, QUrl
from PySide6.QtGui import (
    QContextMenuEvent,
    QCursor,
    QDesktopServices,
    QKeyEvent,
    QMouseEvent,
    QPaintEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QFrame, QMenu, QToolTip

from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.conversation.clipboard import CopyActions
from workbench.ui.conversation.link_actions import link_target, open_link
from workbench.ui.conversation.message_item import MessageItem
from workbench.ui.conversation.paged_view import PagedView
from workbench.ui.conversation.render.markdown import is_external_link
from workbench.ui.conversation.render.parts import TOGGLE
from workbench.ui.widgets.safe_text import tooltip
from workbench.ui.widgets.theme import theme

# Qt reports one notch of a mouse wheel as this angle.
_WHEEL_NOTCH = 120
_CONTEXT_MENU_GROUPS = (
    ("copy", "copy-message", "copy-code", "find"),
    ("edit-message", "fork-here", "rewind", "message-to-events"),
)


class ConversationView(PagedView):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__(open_runs)
        self.setObjectName("conversation")
        self.setAccessibleName("Conversation")
        self._actions = actions
        # How far the wheel has turned with Ctrl held since the last zoom step.
        self._zoom_angle = 0
        # A bar beside the selected message, which is what "this message" means in the menus.
        self._selection_bar = QFrame(self)
        self._selection_bar.setObjectName("message-mark")
        self._selection_bar.hide()
        CopyActions(self, open_runs, actions)
        self.anchorClicked.connect(self._follow_link)
        self.highlighted.connect(self._show_link_target)
        actions.bind(
            "message-to-events",
            lambda: open_runs.event_wanted.emit(open_runs.current.conversation.current_seq),
            lambda: open_runs.current.conversation.current_seq,
        )

        def has_messages() -> bool:
            return bool(open_runs.current.conversation.shown)

        actions.bind("previous-message", lambda: self._move_selection(-1), has_messages)
        actions.bind("next-message", lambda: self._move_selection(1), has_messages)

    def _move_selection(self, step: int) -> None:
        """Select the previous or next message, or the last one if none is selected."""
        conversation = self._controller.conversation
        stored = [message for message in conversation.shown if message.seq]
        if not stored:
            return
        index = len(stored) - 1
        if conversation.selected and conversation.selected in stored:
            index = stored.index(conversation.selected) + step
            index = min(max(index, 0), len(stored) - 1)
        conversation.select(stored[index].seq or 0)
        self.setFocus()
        self.lay_out()

    def _message_at(self, point: QPoint) -> MessageItem | None:
        position = self.cursorForPosition(point).position()
        for message, start, end in self.message_ranges():
            if start < position <= end:
                return message
        return None

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._controller.conversation.selected = self._message_at(event.position().toPoint())
        self.viewport().update()
        self._actions.refresh()
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """Handle a click on a line's chevron, which is painted in the margin, where Qt knows of no link."""
        super().mouseReleaseEvent(event)
        if event.button() != Qt.MouseButton.LeftButton or self.textCursor().hasSelection():
            return
        point = event.position().toPoint()
        margin = round(self.cursorForPosition(point).blockFormat().leftMargin())
        if point.x() < margin:
            address = self.anchorAt(QPoint(margin + 2, point.y()))
            if address.startswith(f"{TOGGLE}:"):
                self._follow_link(QUrl(address))

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            super().wheelEvent(event)
        elif event.angleDelta().y():
            self._zoom_angle += event.angleDelta().y()  # A touchpad sends a notch in many small parts.
            notches = int(self._zoom_angle / _WHEEL_NOTCH)
            theme().step_zoom(notches)
            self._zoom_angle -= notches * _WHEEL_NOTCH

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_shortcut = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        is_typing = bool(event.text().strip()) and event.text().isprintable() and not is_shortcut
        if is_typing or event.key() == Qt.Key.Key_Escape:  # These are always meant for the composer.
            self._actions["focus-composer"].trigger()
            composer = QApplication.focusWidget()
            if composer and composer is not self:
                QApplication.sendEvent(composer, event)
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not self.textCursor().hasSelection() and event.reason() == QContextMenuEvent.Reason.Mouse:
            # The cursor tells the copy action which code block is meant.
            self.setTextCursor(self.cursorForPosition(event.pos()))
        menu = QMenu(self)
        if target := link_target(QUrl(self.anchorAt(event.pos()))):
            copy_link = menu.addAction("Copy link")
            copy_link.triggered.connect(lambda: QApplication.clipboard().setText(target))
        for names in _CONTEXT_MENU_GROUPS:
            menu.addActions([self._actions[name] for name in names])
            menu.addSeparator()
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.popup(event.globalPos())

    def _follow_link(self, url: QUrl) -> None:
        address = url.toString()
        if is_external_link(address):
            QDesktopServices.openUrl(url)
            return
        kind, number, argument = address.split(":")
        if kind == TOGGLE:
            self._toggle_part(int(number), argument)
        else:
            open_link(self._open_runs, self._actions, self, kind, int(number), argument)

    def _toggle_part(self, seq: int, part: str) -> None:
        for message in self._rendered:
            if (message.seq or 0) == seq:
                message.toggle(part)
                # The line that was clicked stays in place. Following resumes if the view is still at the end.
                self._controller.conversation.is_following = False
                self.lay_out()
                self._on_scrolled(self.verticalScrollBar().value())
                return

    def _show_link_target(self, url: QUrl) -> None:
        """Show where a link really leads, since its text may say anything."""
        QToolTip.showText(QCursor.pos(), tooltip(link_target(url)), self)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        selected_range = self.range_of(self._controller.conversation.selected)
        self._selection_bar.setVisible(selected_range is not None)
        if selected_range:
            start, end = selected_range
            first_line = self.area_of(self.document().findBlock(start + 1))
            last_line = self.area_of(self.document().findBlock(end))
            top = max(round(first_line.top()), 0)
            bottom = min(round(last_line.bottom()), self.viewport().height())
            self._selection_bar.setGeometry(self.viewport().x() - 12, top, 2, max(bottom - top, 0))
