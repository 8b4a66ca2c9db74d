"""Where the user types, with the run's model, mode and state around it."""

from typing import get_args

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QInputMethodEvent, QKeyEvent, QTextCursor
from PySide6.QtWidgets import QFrame, QMenu, QPlainTextEdit

from workbench.core.options import Mode
from workbench.core.words import one_line
from workbench.ui.actions import Actions
from workbench.ui.banners import Banners
from workbench.ui.desk import Desk
from workbench.ui.theme import COLUMN_WIDTH, GRID
from workbench.ui.widgets import ENTER_KEYS, STRETCH, Button, Label, column, exact_text, frame, row, set_role

_MOST_LINES = 10
_MODES = {"ask": "Ask", "edits": "Apply edits", "bypass": "Never ask"}


class PromptEdit(QPlainTextEdit):
    submitted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("composer")
        self.setAccessibleName("Message to the agent")
        self.setTabChangesFocus(True)
        self._composing = False
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self._fit()

    def _fit(self) -> None:
        lines = min(max(self.document().lineCount(), 2), _MOST_LINES)
        self.setFixedHeight(lines * (self.fontMetrics().lineSpacing() + 1) + 10)

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self._composing = bool(event.preeditString())
        super().inputMethodEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in ENTER_KEYS:
            super().keyPressEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.insertPlainText("\n")
        elif not self._composing:
            self.submitted.emit()


class Composer(QFrame):
    def __init__(self, desk: Desk, actions: Actions) -> None:
        super().__init__()
        self._desk, self._actions = desk, actions
        self.edit = PromptEdit()
        self._queued = Label(role="muted", wraps=True)
        self._model = Button(actions["choose-model"], "quiet", icon="model")
        self._mode = self._mode_button()
        self._stop = Button(actions["stop"], icon="stop")
        self._send = Button(actions["send"], "primary")
        controls = row(self._model, self._mode, STRETCH, self._stop, self._send, spacing=4)
        self._box = frame(column(self.edit, controls, margins=(GRID, GRID, GRID, GRID), spacing=4), "input")
        self.setLayout(column(Banners(desk, actions), self._queued, self._box))
        self.setMaximumWidth(COLUMN_WIDTH)

        actions.bind("send", self._submit, lambda: desk.front.draft.strip())
        actions.bind("stop", lambda: desk.front.stop(), lambda: desk.front.is_busy)
        actions.bind("resume", self._resume, lambda: desk.front.can_resume)
        actions.bind("focus-composer", self.edit.setFocus)
        self.edit.submitted.connect(actions["send"].trigger)
        self.edit.textChanged.connect(self._typed)
        self.edit.installEventFilter(self)
        desk.changed.connect(self._refresh)

    def _mode_button(self) -> Button:
        menu, desk = QMenu(self), self._desk

        def bind(mode: Mode) -> None:
            self._actions.bind(
                f"mode-{mode}",
                lambda: desk.front.change_options(mode=mode),
                checked=lambda: desk.front.options.mode == mode,
            )
            menu.addAction(self._actions[f"mode-{mode}"])

        def pop_up() -> None:
            corner = button.mapToGlobal(button.rect().topLeft())
            corner.setY(corner.y() - menu.sizeHint().height() - 4)
            menu.popup(corner)

        for mode in get_args(Mode):
            bind(mode)
        button = Button(self._actions.local("What runs unasked", pop_up), "quiet", icon="shield")
        return button

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            set_role(self._box, "input-focused" if event.type() == QEvent.Type.FocusIn else "input")
        return False

    def _typed(self) -> None:
        self._desk.front.draft = exact_text(self.edit)
        self._actions.refresh()

    def _resume(self) -> None:
        self._desk.front.resume() if self._desk.front.has_model else self._actions["choose-model"].trigger()

    def _submit(self) -> None:
        front = self._desk.front
        if not front.folder and not front.is_tour:
            self._actions["choose-folder"].trigger()
        elif not front.has_model:
            self._actions["choose-model"].trigger()
        else:
            front.send()

    def _refresh(self) -> None:
        front = self._desk.front
        if front.draft != exact_text(self.edit):
            self.edit.setPlainText(front.draft)
            self.edit.moveCursor(QTextCursor.MoveOperation.End)
        hint = "Send a message to go on." if front.run else "Ask for a change, or ask a question."
        hint = "Add a message. The agent reads it before its next step." if front.is_busy else hint
        if hint != self.edit.placeholderText():
            self.edit.setPlaceholderText(hint)
            self.edit.viewport().update()  # Qt would repaint only the cursor.
        options = front.options
        self._model.show_as(one_line(options.model, 24) if front.has_model else "Choose a model")
        self._mode.show_as(_MODES[options.mode], "risky" if options.mode == "bypass" else "quiet")
        self._stop.setVisible(front.is_busy)
        self._send.show_as("Queue" if front.is_busy else "Send")
        queued = front.run.summary.queued if front.run else ()
        self._queued.say("\n".join(f"Queued: {one_line(text)}" for text in queued[-5:]))
