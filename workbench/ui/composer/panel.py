"""The composer panel: the message box, with the controls for the model, the mode, Stop and Send."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar, get_args

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent, QTextCursor
from PySide6.QtWidgets import QFrame, QMenu

from workbench.core.options import Mode
from workbench.core.proposals import ModeAfterPlan
from workbench.ui.actions import Actions
from workbench.ui.composer.attachment_bar import AttachmentBar
from workbench.ui.composer.banners import Banners
from workbench.ui.composer.completion import Completion
from workbench.ui.composer.model_menu import ModelMenu, pop_up_above
from workbench.ui.composer.prompt_edit import PromptEdit
from workbench.ui.composer.sending import Sender
from workbench.ui.composer.todos_and_queue import Checklist, Queue
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.widgets.basic import (
    STRETCH,
    Button,
    column,
    exact_text,
    frame,
    row,
    set_role,
)
from workbench.ui.widgets.dialogs import choose_file
from workbench.ui.widgets.theme import COLUMN_WIDTH, GRID
from workbench.util.text import one_line
from workbench.workspace.attachments import attachment_from

_ATTACHMENT_FILTER = (
    "Media (*.png *.jpg *.jpeg *.gif *.webp *.pdf *.wav *.mp3 *.ogg *.flac *.m4a *.mp4 *.mov *.webm)"
)
# A composer that is narrower than this shortens the model's name.
_ROOMY_WIDTH = 66 * GRID
_MODE_LABELS = {"ask": "Ask", "edits": "Apply edits", "plan": "Plan", "auto": "Auto", "bypass": "Never ask"}
# `bypass` has to be chosen by name.
_CYCLED_MODES: tuple[Mode, ...] = ("ask", "edits", "plan", "auto")

T = TypeVar("T")


def _next_of(current: T, values: Sequence[T]) -> T:
    """Return the value after the current one, or the first if there is none."""
    if current not in values:
        return values[0]
    return values[(values.index(current) + 1) % len(values)]


class Composer(QFrame):
    def __init__(self, open_runs: OpenRuns, actions: Actions, edit: PromptEdit) -> None:
        super().__init__()
        self._open_runs = open_runs
        self._actions = actions
        self.edit = edit
        self._completion = Completion(open_runs, self.edit)
        self._model_button = Button(actions["switch-model"], "quiet", icon="model")
        attach = Button(actions["attach"], "quiet", text="", icon="plus")
        self._mode_button = self._create_mode_button()
        self._place_button = self._create_place_button()
        self._stop = Button(actions["stop"], icon="stop")
        self._send_now = Button(actions["send-now"])
        self._send = Button(actions["send"], "primary")
        controls = row(
            attach,
            self._model_button,
            self._mode_button,
            self._place_button,
            STRETCH,
            self._stop,
            self._send_now,
            self._send,
            spacing=4,
        )
        self._box = frame(
            column(
                self._completion,
                AttachmentBar(open_runs, actions),
                self.edit,
                controls,
                margins=(GRID, GRID, GRID, GRID),
                spacing=4,
            ),
            "input",
        )
        self.setLayout(
            column(Banners(open_runs, actions), Checklist(open_runs), Queue(open_runs, actions), self._box)
        )
        self.setMaximumWidth(COLUMN_WIDTH)

        self._bind_actions()
        self.edit.attached.connect(lambda load: open_runs.current.draft.attach(load))
        self.edit.submitted.connect(actions["send"].trigger)
        self.edit.escaped.connect(self._on_escape)
        self.edit.textChanged.connect(self._on_text_changed)
        self.edit.installEventFilter(self)
        open_runs.changed.connect(self._refresh)

    def _bind_actions(self) -> None:
        open_runs = self._open_runs
        actions = self._actions
        sender = Sender(open_runs, actions)

        def send_now() -> None:
            if open_runs.current.draft.has_content:
                sender.send(interrupts=True)
            else:
                open_runs.current.send_queued_now()

        actions.bind(
            "send",
            sender.send,
            lambda: open_runs.current.draft.text.strip() or open_runs.current.draft.attachments,
        )
        actions.bind("send-now", send_now, self._can_send_now)
        actions.bind("switch-model", self._pop_up_models)
        actions.bind("cycle-mode", self._cycle_mode, within=self.edit)
        actions.bind("attach", lambda: choose_file(self, "Attach a file", _ATTACHMENT_FILTER, self._attach))
        actions.bind("stop", lambda: open_runs.current.stop(), lambda: open_runs.current.can_stop)
        actions.bind("resume", self._resume, lambda: open_runs.current.can_resume)
        actions.bind("focus-composer", self.edit.setFocus)

    def _create_mode_button(self) -> Button:
        open_runs = self._open_runs
        menu = QMenu(self)

        def bind(mode: Mode) -> None:
            self._actions.bind(
                f"mode-{mode}",
                lambda: open_runs.current.change_options(mode=mode),
                checked=lambda: open_runs.current.options.mode == mode,
            )
            menu.addAction(self._actions[f"mode-{mode}"])

        for mode in get_args(Mode):
            bind(mode)
        menu.addSeparator()
        menu.addActions([self._actions["add-folder"], self._actions["permissions"]])
        button = Button(self._actions["choose-mode"], "quiet", icon="shield")
        self._actions.bind("choose-mode", lambda: pop_up_above(button, menu))
        return button

    def _create_place_button(self) -> Button:
        menu = QMenu(self)
        menu.setToolTipsVisible(True)
        menu.addActions([self._actions["work-here"], self._actions["work-in-worktree"]])
        action = self._actions.local("Where the run works", lambda: pop_up_above(button, menu))
        button: Button = Button(action, "quiet", icon="branch")
        return button

    def _pop_up_models(self) -> None:
        open_runs = self._open_runs
        has_agents = open_runs.models.agents or open_runs.current.agent.name
        if open_runs.settings.profiles or open_runs.current.options.base_url or has_agents:
            ModelMenu(self._open_runs, self._actions, self._model_button)
        else:
            self._actions["choose-model"].trigger()

    def _cycle_mode(self) -> None:
        """Go to the next mode or, while a plan waits, to the next mode to carry it out in."""
        current = self._open_runs.current
        review = current.review
        if review and review.about == "plan":
            review.mode_after_plan = _next_of(review.mode_after_plan, get_args(ModeAfterPlan))
            current.save_review()
            current.changed.emit()
        else:
            current.change_options(mode=_next_of(current.options.mode, _CYCLED_MODES))

    def _on_escape(self) -> None:
        if self._actions.escape.close_latest():
            return
        if self._open_runs.current.review:
            self._open_runs.status_message.emit("The agent is waiting for your answer. Ctrl+. stops it.")
        else:
            self._actions["stop"].trigger()

    def _can_send_now(self) -> bool:
        current = self._open_runs.current
        has_queue = bool(current.summary and current.summary.queued)
        return current.is_busy and (current.draft.has_content or has_queue)

    def add_to_prompt(self, text: str) -> None:
        """Append a text to the draft, and move the keyboard focus there."""
        draft = exact_text(self.edit)
        self.edit.moveCursor(QTextCursor.MoveOperation.End)
        if draft[-1:].strip():
            self.edit.insertPlainText("\n" if "\n" in text else " ")
        self.edit.insertPlainText(text)
        self.edit.setFocus()

    def _attach(self, path: Path) -> None:
        self._open_runs.current.draft.attach(partial(attachment_from, path))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            set_role(self._box, "input-focused" if event.type() == QEvent.Type.FocusIn else "input")
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            return event.key() == Qt.Key.Key_Tab and self._completion.isHidden() and self._focus_choices()
        return False

    def _focus_choices(self) -> bool:
        """Tab leads straight to the choices of a waiting question. Return whether there are any."""
        review = self._open_runs.current.review
        if not (review and review.action and review.action.choices):
            return False
        self._actions["focus-review"].trigger()
        return True

    def resizeEvent(self, event: QResizeEvent) -> None:
        if (event.size().width() < _ROOMY_WIDTH) != (event.oldSize().width() < _ROOMY_WIDTH):
            self._refresh()

    def _on_text_changed(self) -> None:
        self._open_runs.current.draft.text = exact_text(self.edit)
        if not self._open_runs.current.draft.text:
            self._open_runs.current.draft.is_older_than_question = False
        self._open_runs.typed.emit()
        self._refresh_send_buttons()
        self._refresh_placeholder()
        self._actions.refresh()

    def _resume(self) -> None:
        current = self._open_runs.current
        if current.has_model:
            current.resume()
        else:
            self._actions["choose-model"].trigger()

    def _refresh(self) -> None:
        current = self._open_runs.current
        if current.draft.text != exact_text(self.edit):
            self.edit.setPlainText(current.draft.text)
            self.edit.moveCursor(QTextCursor.MoveOperation.End)
        self._refresh_placeholder()
        self._model_button.show_as(self._model_label())
        mode = current.options.mode
        self._mode_button.show_as(_MODE_LABELS[mode], "risky" if mode == "bypass" else "quiet")
        self._place_button.setVisible(current.is_unsent and current.folder is not None)
        self._place_button.show_as("In a worktree" if current.worktree.is_chosen else "Here")
        self._refresh_send_buttons()

    def _refresh_send_buttons(self) -> None:
        current = self._open_runs.current
        offers_send_now = self._can_send_now() and not current.awaits_typed_answer
        self._send_now.setVisible(offers_send_now)
        self._stop.setVisible(current.can_stop)
        self._stop.show_as("" if offers_send_now and self.width() < _ROOMY_WIDTH else "Stop")
        if current.awaits_typed_answer:
            self._send.show_as("Answer")
        else:
            self._send.show_as("Queue" if current.is_busy else "Send")

    def _refresh_placeholder(self) -> None:
        placeholder = self._placeholder()
        if placeholder != self.edit.placeholderText():
            self.edit.setPlaceholderText(placeholder)
            self.edit.viewport().update()  # Qt would repaint only the cursor.

    def _placeholder(self) -> str:
        current = self._open_runs.current
        if current.awaits_typed_answer:
            return "Type your answer, or the number of a choice."
        if current.is_busy:
            return "Queue a message for the agent's next step."
        if current.has_run:
            return "Send a message to continue."
        return "Ask for anything.  @ files, / commands, ! shell"

    def _model_label(self) -> str:
        current = self._open_runs.current
        is_narrow = self.width() < _ROOMY_WIDTH
        if is_narrow and current.is_busy:
            return ""  # The Stop button needs the room.
        if not current.has_model:
            return "Choose a model"
        return one_line(current.options.agent_or_model, 14 if is_narrow else 24)
