"""The bar under a rewind or a merge, where the user confirms it."""

from dataclasses import replace

from PySide6.QtWidgets import QCheckBox, QFrame

from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.review.checks.bar import check_button
from workbench.ui.review.plan_review import ChangesReview, MergeReview, PlanReview, RewindReview
from workbench.ui.widgets.basic import STRETCH, Button, Label, named, row
from workbench.ui.widgets.theme import GRID
from workbench.util.text import pluralize


class ConfirmBar(QFrame):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self.setProperty("role", "footer")
        self._open_runs = open_runs
        self._actions = actions
        self._files = named(QCheckBox("Files"), "rewind-files")
        self._conversation = named(QCheckBox("Conversation"), "rewind-conversation")
        self._hint = Label(role="muted")
        actions.bind("confirm-undo", lambda: open_runs.current.history.confirm(), self._can_confirm)
        self._check = check_button(actions)
        layout = row(
            self._check,
            self._files,
            self._conversation,
            self._hint,
            STRETCH,
            Button(actions["close-review"], text="Cancel"),
            Button(actions["confirm-undo"], "primary"),
            margins=(2 * GRID, 12, 2 * GRID, 12),
            spacing=12,
        )
        self.setLayout(layout)
        self._files.clicked.connect(self._on_box_clicked)
        self._conversation.clicked.connect(self._on_box_clicked)

    def _can_confirm(self) -> bool:
        review = self._open_runs.current.review
        if not self._open_runs.current.is_idle:
            return False
        if isinstance(review, RewindReview):
            return review.rewind.files or review.rewind.conversation
        if isinstance(review, MergeReview):
            return review.kept > 0 or (review.merge.undoes is not None and not review.changes)
        return isinstance(review, ChangesReview) and review.undo_count > 0

    def _on_box_clicked(self) -> None:
        review = self._open_runs.current.review
        if isinstance(review, RewindReview):
            review.rewind = replace(
                review.rewind, files=self._files.isChecked(), conversation=self._conversation.isChecked()
            )
            self._open_runs.changed.emit()

    def refresh(self) -> None:
        review = self._open_runs.current.review
        self.setVisible(isinstance(review, RewindReview | MergeReview))
        if not isinstance(review, PlanReview):
            return
        rewind = review.rewind if isinstance(review, RewindReview) else None
        shows_boxes = rewind is not None and not rewind.restores
        self._check.setVisible(review.shows_diff)
        self._files.setVisible(shows_boxes)
        self._conversation.setVisible(shows_boxes)
        self._files.setChecked(rewind is not None and rewind.files)
        self._conversation.setChecked(rewind is not None and rewind.conversation)
        self._hint.show_or_hide("Stop the run first." if self._open_runs.current.is_busy else "")
        self._actions["confirm-undo"].setText(_confirm_label(review))


def _confirm_label(review: PlanReview) -> str:
    if isinstance(review, RewindReview):
        return review.verb
    if isinstance(review, MergeReview):
        return "Undo the merge" if review.merge.undoes else f"Merge {review.kept} of {review.total}"
    assert isinstance(review, ChangesReview)
    return f"Undo {pluralize(review.undo_count, 'change')}" if review.undo_count else "Undo"
