"""The review panel, where approvals are answered. It is not modal, and never takes the focus by itself."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QFrame

from workbench.core.proposals import CommandPreview
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.review import texts
from workbench.ui.review.action_page import ActionPage, shown_text
from workbench.ui.review.changes_bar import ChangesBar, ScopeChooser
from workbench.ui.review.checks.bar import CheckBar, check_button
from workbench.ui.review.comments.bar import CommentsBar
from workbench.ui.review.confirm_bar import ConfirmBar
from workbench.ui.review.diff.view import DiffView
from workbench.ui.review.edits_page import EditsPage
from workbench.ui.review.model import Review
from workbench.ui.review.plan_review import ChangesReview, PlanReview, RewindReview
from workbench.ui.widgets.ansi_view import OutputView
from workbench.ui.widgets.basic import (
    STRETCH,
    Button,
    ElidedLabel,
    Label,
    LineInput,
    column,
    frame,
    header,
    named,
    row,
)
from workbench.ui.widgets.theme import GRID
from workbench.util.text import one_line

_SIDE_MARGIN = 2 * GRID
_SHORT_HEIGHT = 52 * GRID
_FULL_HEIGHT = 78 * GRID
_HEIGHT_WITH_COMMIT_FORM = 100 * GRID
# These are the action and the icon of each button in the title bar.
_DIFF_BUTTONS = (("find-in-diff", "search"), ("side-by-side", "columns"), ("open-in-editor", "external"))
# The keys of these two are values of `ActionProposal.about`.
_DENY_LABELS = {
    "plan": "Keep planning",
    "trust": "Continue without it",
    "pause": "Stop here",
    "setup": "Skip it",
    "failed setup": "Stop here",
    "check": "Skip it",
    "question": "Skip",
}
_NOTE_PLACEHOLDERS = {
    "pause": "A note for the model. Press Enter to continue with it.",
    "question": "Your own answer. You can also type it in the composer.",
}
_DEFAULT_NOTE_PLACEHOLDER = "A note for the model, sent with your answer"
_KINDS_THAT_ENTER_APPROVES = ("pause", "question")
_MODES_AFTER_PLAN = {"ask": "Then ask me", "edits": "Then apply edits", "auto": "Then work in Auto"}


class ApprovalPanel(QFrame):
    # The arguments are the share of the window's width that the panel asks for, and the height it needs.
    wants_room = Signal(float, int)

    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self.setObjectName("approval")
        self._open_runs = open_runs
        self._actions = actions
        self._review: Review | None = None
        self._edits_page = EditsPage(open_runs, actions)
        self._bind_actions()

        title_bar = self._build_title_bar()
        self._warning = Label(role="warning", wraps=True)
        warning_margins = (_SIDE_MARGIN, GRID, _SIDE_MARGIN, GRID)
        self._warning_bar = frame(row(self._warning, margins=warning_margins), "caution")
        self._action_page = ActionPage(open_runs, actions)
        self._output = named(OutputView("What the command printed"), "preview-output")
        self._output_bar = frame(column(self._output, margins=(_SIDE_MARGIN, 12, _SIDE_MARGIN, 12)), "header")
        self._comments_bar = CommentsBar(open_runs, actions)
        self._check_bar = CheckBar(open_runs, actions)
        self._footer = self._build_footer()
        self._confirm_bar = ConfirmBar(open_runs, actions)
        self._changes_bar = ChangesBar(open_runs, actions)
        self._empty_page = Label(role="muted")
        self._empty_page.setAlignment(Qt.AlignmentFlag.AlignCenter)

        pages = (self._edits_page, self._action_page, self._empty_page)
        layout = column(
            title_bar,
            self._output_bar,
            self._warning_bar,
            *pages,
            self._comments_bar,
            self._check_bar,
            self._footer,
            self._confirm_bar,
            self._changes_bar,
            spacing=0,
        )
        for page in pages:
            layout.setStretchFactor(page, 1)
        self.setLayout(layout)

        self._note.textChanged.connect(self._on_note_changed)
        self._note.submitted.connect(self._submit_note)
        self._note.escaped.connect(self._take_focus)
        actions.escape.closes(self._close_button, actions["close-review"].trigger)
        self._action_page.text_edited.connect(self._on_choice_changed)
        self._edits_page.choice_changed.connect(self._on_choice_changed)
        self._edits_page.view_changed.connect(self._ask_for_room)
        open_runs.changed.connect(self._show_current_review)

    def _build_title_bar(self) -> QFrame:
        actions = self._actions
        self._title = ElidedLabel(role="heading")
        buttons = [Button(actions[name], "quiet", text="", icon=icon) for name, icon in _DIFF_BUTTONS]
        self._diff_buttons = frame(row(*buttons, spacing=0))
        self._close_button = Button(actions["close-review"], "quiet", text="", icon="close")
        self._scope = ScopeChooser(self._open_runs, actions)
        self._reviewer_button = Button(actions["review-changes"], text="Review", icon="model")
        return header(self._scope, self._title, self._reviewer_button, self._diff_buttons, self._close_button)

    def _build_footer(self) -> QFrame:
        self._note = named(LineInput("Note for the model", _DEFAULT_NOTE_PLACEHOLDER), "note")
        self._allow_edits_button = Button(self._actions["allow-edits"])
        self._for_real_button = Button(self._actions["run-for-real"])
        self._mode_box = named(QComboBox(), "plan-mode", "The mode in which the plan is carried out")
        for mode, label in _MODES_AFTER_PLAN.items():
            self._mode_box.addItem(label, mode)
        self._mode_box.activated.connect(self._on_mode_chosen)
        approve_button = Button(self._actions["approve"], "primary")
        approve_button.setMinimumWidth(14 * GRID)
        self._check_button = check_button(self._actions)
        self._deny_button = Button(self._actions["deny"])
        buttons = row(
            self._check_button,
            self._allow_edits_button,
            self._for_real_button,
            self._mode_box,
            STRETCH,
            self._deny_button,
            approve_button,
        )
        return frame(column(self._note, buttons, margins=(_SIDE_MARGIN, 12, _SIDE_MARGIN, 12)), "footer")

    # Answering

    def _bind_actions(self) -> None:
        actions = self._actions
        open_runs = self._open_runs

        def allow_edits() -> None:
            if self._review and self._action_kind == "plan":
                self._review.mode_after_plan = "edits"
            else:
                open_runs.current.change_options(mode="edits")
            open_runs.current.answer(approved=True)

        def can_run_for_real() -> bool:
            return open_runs.current.can_answer and bool(self._review and self._review.previewed_command)

        def can_close() -> bool:
            return self._review is not None and not self._review.is_question

        actions.bind("approve", lambda: open_runs.current.answer(approved=True), self._can_approve)
        actions.bind(
            "deny", lambda: open_runs.current.answer(approved=False), lambda: open_runs.current.can_answer
        )
        actions.bind("allow-edits", allow_edits, lambda: self._can_approve() and self._offers_edits_mode)
        actions.bind(
            "run-for-real", lambda: open_runs.current.answer(approved=False, for_real=True), can_run_for_real
        )
        actions.bind("close-review", lambda: open_runs.current.history.close(), can_close)
        actions.bind("focus-review", self._take_focus, lambda: self._review is not None)

    def _can_approve(self) -> bool:
        review = self._review
        if review is None or not self._open_runs.current.can_answer:
            return False
        if review.edit_error or review.is_text_empty:
            return False
        if self._action_kind == "question":
            return bool(review.note.strip())
        return review.kept > 0 or not review.changes

    @property
    def _offers_edits_mode(self) -> bool:
        """Whether the user can approve and switch to `edits` mode in one click."""
        review = self._review
        mode = self._open_runs.current.options.mode
        if review is None:
            return False
        if review.action:
            return review.action.about == "plan" and mode == "plan"
        return bool(review.changes) and not review.previewed_command and mode == "ask"

    @property
    def _action_kind(self) -> str:
        """What the shown `ActionProposal` is about, or "" if none is shown."""
        return self._review.about if self._review else ""

    @property
    def diff(self) -> DiffView:
        return self._edits_page.diff

    def _take_focus(self) -> None:
        if self._review and self._review.action:
            self._action_page.focus_target.setFocus()
        elif self._edits_page.isVisible():
            self._edits_page.diff.setFocus()
        else:
            self._output.setFocus()

    def _submit_note(self) -> None:
        """Enter keeps a note for the answer, and decides nothing unless the text is the answer itself."""
        if self._action_kind not in _KINDS_THAT_ENTER_APPROVES:
            self._take_focus()
        elif self._note.text().strip():
            self._actions["approve"].trigger()

    def _on_mode_chosen(self) -> None:
        if self._review:
            self._review.mode_after_plan = self._mode_box.currentData()
            self._on_choice_changed()

    def _on_note_changed(self, text: str) -> None:
        if self._review and self._review.is_live:
            self._review.note = text
            self._open_runs.current.save_review()
            self._actions.refresh()

    def _on_choice_changed(self) -> None:
        self._refresh()
        self._open_runs.current.save_review()

    # Showing a review

    def _show_current_review(self) -> None:
        review = self._open_runs.current.review
        if review is not self._review:
            self._switch_to(review)
        self._refresh()

    def _switch_to(self, review: Review | None) -> None:
        # Keys that were meant for one question must not reach the next.
        focused = self.window().focusWidget()
        if focused and self.isAncestorOf(focused):
            self._actions["focus-composer"].trigger()
        self._review = review
        self._edits_page.show_review(review if review and review.changes else None)
        self._action_page.show_review(review)
        if review is None:
            return
        self._diff_buttons.setVisible(bool(review.changes))
        self._action_page.setVisible(review.action is not None)
        self._footer.setVisible(review.is_question)
        self._close_button.setVisible(not review.is_question)
        self._note.setVisible(self._action_kind not in ("setup", "failed setup", "check"))
        self._note.setText(review.note)
        self._note.setPlaceholderText(_NOTE_PLACEHOLDERS.get(self._action_kind, _DEFAULT_NOTE_PLACEHOLDER))
        self._output_bar.setVisible(review.previewed_command is not None)
        if review.previewed_command:
            self._show_output(review.previewed_command, max_lines=7 if review.changes else 20)
        self._ask_for_room()

    def _show_output(self, preview: CommandPreview, max_lines: int) -> None:
        output = f"$ {one_line(preview.command, 60)}\n{preview.output or '[No output.]'}"
        self._output.show_output(output)
        line_count = min(output.count("\n") + 2, max_lines)
        self._output.setFixedHeight(line_count * self._output.fontMetrics().lineSpacing() + 4 * GRID)

    def _ask_for_room(self) -> None:
        action = self._review.action if self._review else None
        if action is None:
            height = _HEIGHT_WITH_COMMIT_FORM if isinstance(self._review, ChangesReview) else _FULL_HEIGHT
            self.wants_room.emit(0.6 if self.diff.side_by_side else 0.46, height)
        elif action.about in ("plan", "trust"):
            self.wants_room.emit(0.46, _FULL_HEIGHT)
        else:
            is_long = shown_text(action).count("\n") + len(action.choices) > 5
            self.wants_room.emit(0.32, _FULL_HEIGHT if is_long else _SHORT_HEIGHT)

    def _refresh(self) -> None:
        review = self._review
        self._open_runs.current.checks.update_messages()
        self._edits_page.update_annotations()
        has_diff = False
        empty_text = ""
        warning = ""
        if review:
            self._title.setText(texts.title_of(review))
            has_diff = review.shows_diff
            if not review.action and not has_diff:
                empty_text = texts.empty_text(review)
            if not review.action and not _rewinds_no_files(review):
                warning = texts.warning_for(review)
        self._update_button_labels()
        self._edits_page.setVisible(has_diff)
        self._empty_page.show_or_hide(empty_text)
        self._scope.refresh()
        self._comments_bar.refresh()
        self._check_bar.refresh()
        self._check_button.setVisible(has_diff)
        self._reviewer_button.setVisible(has_diff and isinstance(review, ChangesReview))
        self._confirm_bar.refresh()
        self._changes_bar.refresh()
        self._warning.setText(warning)
        self._warning_bar.setVisible(bool(warning))
        self._allow_edits_button.setVisible(self._offers_edits_mode and not self._action_kind)
        self._for_real_button.setVisible(bool(review and review.previewed_command))
        self._mode_box.setVisible(self._action_kind == "plan")
        if review:
            self._mode_box.setCurrentIndex(self._mode_box.findData(review.mode_after_plan))
        self._actions.refresh()

    def _update_button_labels(self) -> None:
        review = self._review
        if not isinstance(review, PlanReview):  # That has its own buttons.
            self._actions["approve"].setText(texts.approve_label(review))
        takes_comments = review is not None and review.takes_comments
        self._actions["note-hunk"].setText(
            "Comment on the selected lines" if takes_comments else "Leave a note on the change"
        )
        if review and review.preview:
            self._deny_button.show_as("Apply none")
        else:
            self._deny_button.show_as(_DENY_LABELS.get(self._action_kind, "Deny"))


def _rewinds_no_files(review: Review) -> bool:
    return isinstance(review, RewindReview) and not review.rewind.files
