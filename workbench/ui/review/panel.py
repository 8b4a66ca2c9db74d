"""The approval panel. It is not modal, and it never takes the keyboard by itself."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame

from workbench.core.events import ApprovalRequested, EditsSettled
from workbench.core.proposals import ActionProposal
from workbench.core.words import count
from workbench.ui.actions import Actions
from workbench.ui.desk import Desk
from workbench.ui.review.edits_page import EditsPage
from workbench.ui.review.state import Review
from workbench.ui.review.undo import UndoReview
from workbench.ui.review.undo_bar import UndoBar
from workbench.ui.theme import GRID
from workbench.ui.widgets import (
    STRETCH,
    Button,
    CodeView,
    ElidedLabel,
    Label,
    LineInput,
    column,
    frame,
    header,
    row,
)
from workbench.workspace.paths import with_tilde

_SIDES = 2 * GRID


class ApprovalPanel(QFrame):
    # Shares of the window's width and height.
    wants_room = Signal(float, float)

    def __init__(self, desk: Desk, actions: Actions) -> None:
        super().__init__()
        self.setObjectName("approval")
        self._desk, self._actions = desk, actions
        self._review: Review | None = None
        self._edits = EditsPage(desk, actions)
        self._bind_actions()

        self._title = ElidedLabel(role="heading")
        tools = (("find-in-diff", "search"), ("side-by-side", "columns"), ("open-in-editor", "external"))
        self._tools = frame(
            row(*(Button(actions[name], "quiet", text="", icon=icon) for name, icon in tools), spacing=0)
        )
        self._close = Button(actions["close-review"], "quiet", text="", icon="close")
        self._caution = Label(role="warning", wraps=True)
        self._caution_bar = frame(row(self._caution, margins=(_SIDES, GRID, _SIDES, GRID)), "caution")
        self._command, self._about = CodeView("What will be done", "code"), Label(role="muted", wraps=True)
        self._command.setObjectName("command")
        self._action = frame(column(self._command, self._about, margins=(_SIDES, _SIDES, _SIDES, 12)))
        self.note = LineInput("Note for the model", "A note for the model. Enter denies with it.")
        self.note.setObjectName("note")
        self._allow = Button(actions["allow-edits"], "quiet")
        self._approve = Button(actions["approve"], "primary")
        self._approve.setMinimumWidth(14 * GRID)
        buttons = row(self._allow, STRETCH, Button(actions["deny"]), self._approve)
        self._footer = frame(column(self.note, buttons, margins=(_SIDES, 12, _SIDES, 12)), "footer")
        top = header(self._title, self._tools, self._close)
        self._undo_bar, self._nothing = UndoBar(desk, actions), Label(role="muted")
        self._nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        pages = (self._edits, self._action, self._nothing)
        layout = column(top, self._caution_bar, *pages, self._footer, self._undo_bar, spacing=0)
        for page in pages:
            layout.setStretchFactor(page, 1)
        self.setLayout(layout)

        self.note.textChanged.connect(self._noted)
        self.note.submitted.connect(self._deny_with_note)
        self._edits.chosen.connect(self._refresh)
        self._edits.view_changed.connect(self._ask_for_room)
        desk.changed.connect(self._show_front)

    def _bind_actions(self) -> None:
        actions, desk = self._actions, self._desk

        def can_approve() -> bool:
            review = self._review
            return bool(
                desk.front.can_answer and review and (review.action or (review.kept and not review.fault))
            )

        def allow_edits() -> None:
            desk.front.change_options(mode="edits")
            desk.front.answer(approved=True)

        actions.bind("approve", lambda: desk.front.answer(approved=True), can_approve)
        actions.bind("deny", lambda: desk.front.answer(approved=False), lambda: desk.front.can_answer)
        actions.bind("allow-edits", allow_edits, lambda: can_approve() and self._offers_mode)
        actions.bind(
            "close-review",
            lambda: desk.front.history.close(),
            lambda: self._review and not self._review.is_question,
        )
        actions.bind("focus-review", self._take_focus, lambda: self._review)

    @property
    def _offers_mode(self) -> bool:
        return bool(self._review and self._review.changes) and self._desk.front.options.mode == "ask"

    def _take_focus(self) -> None:
        (self._command if self._review and self._review.action else self._edits.diff).setFocus()

    def _deny_with_note(self) -> None:
        if self.note.text().strip():
            self._actions["deny"].trigger()

    def _noted(self, text: str) -> None:
        if self._review and self._review.is_live:
            self._review.note = text

    def _show_front(self) -> None:
        review = self._desk.front.review
        if review is not self._review:
            if self.isAncestorOf(self.window().focusWidget() or self.window()):
                self._actions[
                    "focus-composer"
                ].trigger()  # Keys meant for one question must not reach the next.
            self._review = review
            self._edits.show_review(review if review and review.changes else None)
            if review:
                self._show_new(review)
        self._refresh()

    def _show_new(self, review: Review) -> None:
        self._tools.setVisible(bool(review.changes))
        self._action.setVisible(bool(review.action))
        self._footer.setVisible(review.is_question)
        self._close.setVisible(not review.is_question)
        self.note.setText(review.note)
        if review.action:
            text = _exact_text(review.action)
            self._command.show_text(text)
            # Saying how long it is keeps lines from hiding below the edge.
            lines = count(text.count("\n") + 1, "line")
            place = (
                "the sample project" if self._desk.front.is_tour else with_tilde(str(self._desk.front.folder))
            )
            self._about.setText(f"{lines}, in {place}. {_reason(review)}")
        self._ask_for_room()

    def _ask_for_room(self) -> None:
        if self._review and self._review.action:
            self.wants_room.emit(0.3, 0.75 if _exact_text(self._review.action).count("\n") > 5 else 0.4)
        else:
            self.wants_room.emit(0.6 if self._edits.diff.side_by_side else 0.42, 0.86)

    def _refresh(self) -> None:
        review, approve = self._review, self._actions["approve"]
        if review is None:
            approve.setText("Approve")
        elif isinstance(review, UndoReview):
            changed = f"{count(review.total, 'change')} in {count(len(review.changes), 'file')}"
            self._title.setText(review.title or f"This run made {changed}")
        elif review.action:
            self._title.setText(review.action.title)
            approve.setText(review.action.verb)
        else:
            files, changes = count(len(review.changes), "file"), count(review.total, "change")
            done = f"Applied {review.kept} of {changes} in {files}"
            self._title.setText(f"Review {changes} in {files}" if review.is_live else done)
            approve.setText(f"Apply {review.kept} of {review.total}")
        keeps_files = isinstance(review, UndoReview) and review.rewind is not None and not review.rewind.files
        has_diff = bool(review and review.changes) and not keeps_files
        self._edits.setVisible(has_diff)
        self._nothing.say("" if has_diff or not isinstance(review, UndoReview) else _nothing_to_show(review))
        self._undo_bar.refresh()
        caution = _caution(review) if review and not review.action and not keeps_files else ""
        self._caution.setText(caution)
        self._caution_bar.setVisible(bool(caution))
        self._allow.setVisible(self._offers_mode)
        self._actions.refresh()


def _exact_text(action: ActionProposal) -> str:
    return "\n\n".join([action.text, *(f"# {name}:\n{value}" for name, value in action.details.items())])


def _nothing_to_show(review: UndoReview) -> str:
    return "No file will change." if review.rewind else "No change of this run is in the folder."


def _reason(review: Review) -> str:
    return review.event.reason if isinstance(review.event, ApprovalRequested) else ""


def _caution(review: Review) -> str:
    if isinstance(review, UndoReview):
        return review.caution
    event = review.event
    if isinstance(event, EditsSettled):
        failures = [f"Not written: {cause}" for cause in event.failed.values()]
        return " ".join([*failures, f"Your note: {review.note}" if review.note else ""]).strip()
    if not review.is_live or event is None:
        return "This was proposed, and not applied."
    stale = f"{', '.join(event.stale)} changed on disk, so nothing was written. Please review it again."
    return " ".join(filter(None, [review.fault, stale if event.stale else "", event.reason]))
