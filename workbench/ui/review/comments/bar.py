"""The bar in the Changes view from which comments are sent and edits are saved."""

from PySide6.QtWidgets import QFrame

from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.review.plan_review import ChangesReview
from workbench.ui.widgets.basic import Button, Label, named, row
from workbench.ui.widgets.theme import GRID
from workbench.util.text import pluralize

UNSAVED_EDITS = "Save your edits first, or undo them."


class CommentsBar(QFrame):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self.setProperty("role", "footer")
        self._open_runs = open_runs
        self._bind_actions(actions)
        self._hint = named(Label(role="muted", wraps=True), "comments-hint")
        self._stop = Button(actions["stop"], icon="stop")
        self._save = Button(actions["save-edits"], "primary")
        self._send = Button(actions["send-notes"], "primary")
        buttons = (self._stop, self._save, self._send)
        self.setLayout(row(self._hint, *buttons, margins=(2 * GRID, GRID, 2 * GRID, GRID)))

    @property
    def _review(self) -> ChangesReview | None:
        return self._open_runs.current.history.changes_review

    def _bind_actions(self, actions: Actions) -> None:
        open_runs = self._open_runs

        def has_edits() -> bool:
            return self._review is not None and self._review.edit_count > 0

        def can_send() -> bool:
            tab = open_runs.current
            return bool(tab.comments.to_send) and tab.has_model and not tab.is_starting

        def can_ask_reviewer() -> bool:
            tab = open_runs.current
            has_changes = self._review is not None and bool(self._review.changes)
            return has_changes and tab.is_idle and tab.has_model and not tab.is_tour

        def why_not_yet() -> str:
            return UNSAVED_EDITS if has_edits() else ""

        actions.bind("send-notes", lambda: open_runs.current.comments.send(), can_send, why_not=why_not_yet)
        actions.bind(
            "review-changes",
            lambda: open_runs.current.comments.ask_reviewer(),
            can_ask_reviewer,
            why_not=lambda: open_runs.current.agent.why_no_own_request() or why_not_yet(),
        )
        actions.bind(
            "save-edits",
            lambda: open_runs.current.history.write_edits(),
            lambda: has_edits() and open_runs.current.is_idle,
            why_not=lambda: self._review.edit_error if self._review else "",
        )

    def refresh(self) -> None:
        review = self._review
        comments = self._open_runs.current.comments
        edit_count = review.edit_count if review else 0
        has_content = edit_count or comments.to_send or comments.findings or comments.is_reviewing
        self.setVisible(review is not None and bool(has_content))
        self._stop.setVisible(comments.is_reviewing)
        self._save.setVisible(edit_count > 0)
        self._save.show_as(f"Save {pluralize(edit_count, 'edit')}")
        self._send.setVisible(bool(comments.to_send) and not edit_count)
        self._send.show_as(f"Send {pluralize(len(comments.to_send), 'comment')}")
        if comments.is_reviewing:
            self._hint.setText("A subagent is reviewing these changes…")
        elif edit_count:
            self._hint.setText("Your edits are not in the files yet.")
        elif comments.findings:
            self._hint.setText(f"{pluralize(len(comments.findings), 'finding')} to keep or dismiss.")
        else:
            self._hint.setText("The comments go to the model as one prompt.")
