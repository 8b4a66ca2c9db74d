"""The bar under the Changes view, where the user commits what is ticked or undoes what is not."""

from PySide6.QtCore import QSignalBlocker, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QComboBox, QFrame, QPlainTextEdit

from workbench.core.changes import ChangesScope
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.tab.commit_controller import CommitController
from workbench.ui.review.checks.bar import check_button
from workbench.ui.review.comments.bar import UNSAVED_EDITS
from workbench.ui.review.plan_review import ChangesReview
from workbench.ui.widgets.ansi_view import OutputView
from workbench.ui.widgets.basic import (
    STRETCH,
    Button,
    Label,
    LineInput,
    column,
    exact_text,
    frame,
    named,
    row,
    set_role,
)
from workbench.ui.widgets.theme import GRID
from workbench.util.text import pluralize

_SCOPE_LABELS = {
    ChangesScope.RUN: "This run",
    ChangesScope.RUN_WITH_COMMITS: "This run with commits",
    ChangesScope.PROMPT: "The last prompt",
    ChangesScope.UNCOMMITTED: "Everything uncommitted",
}
_MESSAGE_LINES = 3
_OUTPUT_LINES = 5


class ScopeChooser(QComboBox):
    """Chooses which changes the view shows."""

    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        named(self, "changes-scope", "Which changes to show")
        self.setProperty("role", "quiet")
        self._open_runs = open_runs
        self.setFixedWidth(
            self.fontMetrics().horizontalAdvance(_SCOPE_LABELS[ChangesScope.UNCOMMITTED]) + 6 * GRID
        )
        self.addItems(list(_SCOPE_LABELS.values()))
        self.activated.connect(
            lambda index: open_runs.current.history.show_changes(list(_SCOPE_LABELS)[index])
        )
        actions.bind(
            "show-prompt-changes",
            lambda: open_runs.current.history.show_changes(ChangesScope.PROMPT),
            lambda: open_runs.current.has_run,
        )
        actions.bind(
            "show-uncommitted",
            lambda: open_runs.current.history.show_changes(ChangesScope.UNCOMMITTED),
            lambda: open_runs.current.has_run,
            why_not=lambda: open_runs.current.why_no_git,
        )

    def refresh(self) -> None:
        review = self._open_runs.current.history.changes_review
        self.setVisible(review is not None)
        if review:
            prompt_label = _SCOPE_LABELS[ChangesScope.PROMPT] if review.at is None else "An earlier prompt"
            scope = review.scope
            if scope is ChangesScope.COMMAND:  # Only its link leads there, so it borrows that entry.
                scope, prompt_label = ChangesScope.PROMPT, "One command"
            self.setItemText(list(_SCOPE_LABELS).index(ChangesScope.PROMPT), prompt_label)
            self.setCurrentIndex(list(_SCOPE_LABELS).index(scope))


class ChangesBar(QFrame):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self.setProperty("role", "footer")
        self._open_runs = open_runs
        self._actions = actions
        self._bind_actions()

        self._message = named(QPlainTextEdit(), "commit-message", "Commit message")
        self._message.setProperty("role", "field")
        self._message.setPlaceholderText("Commit message")
        self._message.setTabChangesFocus(True)
        self._message.setFixedHeight(_MESSAGE_LINES * self._message.fontMetrics().lineSpacing() + 4 * GRID)
        self._branch = named(LineInput("New branch", "New branch (optional)"), "commit-branch")
        write = Button(actions["write-commit-message"], text="Write it with the model", icon="model")
        self._form = frame(column(self._message, row(self._branch, write)))

        self._output = named(OutputView("What git printed"), "git-output")
        self._status = Label(wraps=True)
        self._stop = Button(actions["stop"], icon="stop")
        self._status_row = frame(row(self._status, self._stop))
        self._publish_text = Label(role="muted", wraps=True)
        self._push = Button(actions["push"])
        self._pull_request = Button(actions["open-pull-request"])
        self._publish_row = frame(row(self._publish_text, self._push, self._pull_request))
        self._undo = Button(actions["confirm-undo"])
        self._merge = Button(actions["merge-worktree"], text="Merge back…")
        self._commit = Button(actions["commit"], "primary")
        self._hint = Label(role="muted", wraps=True)
        self._check = check_button(actions)
        buttons = row(self._check, self._undo, self._hint, STRETCH, self._merge, self._commit)
        buttons.setStretchFactor(self._hint, 1000)
        margins = (2 * GRID, 12, 2 * GRID, 12)
        self.setLayout(
            column(self._output, self._status_row, self._publish_row, self._form, buttons, margins=margins)
        )

        self._message.textChanged.connect(self._on_message_changed)
        self._branch.textEdited.connect(self._on_branch_edited)

    @property
    def _commits(self) -> CommitController:
        return self._open_runs.current.commits

    def _bind_actions(self) -> None:
        open_runs = self._open_runs
        actions = self._actions

        def is_ready() -> bool:
            return open_runs.current.has_run and open_runs.current.is_idle

        def can_write_message() -> bool:
            review = open_runs.current.history.changes_review
            return (
                is_ready() and open_runs.current.has_model and review is not None and review.commit_count > 0
            )

        def open_pull_request() -> None:
            self._commits.open_pull_request(lambda url: QDesktopServices.openUrl(QUrl(url)))

        actions.bind("commit", self._commit_or_show_changes, is_ready, why_not=self._why_no_commit)
        actions.bind(
            "write-commit-message",
            lambda: self._commits.write_message(),
            can_write_message,
            why_not=lambda: open_runs.current.agent.why_no_own_request(),
        )
        actions.bind(
            "push", lambda: self._commits.push(), is_ready, why_not=lambda: self._commits.why_no_push
        )
        actions.bind(
            "open-pull-request",
            open_pull_request,
            is_ready,
            why_not=lambda: self._commits.why_no_pull_request,
        )

    def _why_no_commit(self) -> str:
        review = self._open_runs.current.history.changes_review
        if review is None:
            return self._open_runs.current.why_no_git
        if review.listed.why_no_commit:
            return review.listed.why_no_commit
        if review.edit_count:
            return UNSAVED_EDITS
        if not review.commit_count:
            return "Tick what you want to commit."
        return "" if self._commits.message.strip() else "Write a commit message."

    def _commit_or_show_changes(self) -> None:
        """Nothing is committed that the user has not had in front of them."""
        if self._open_runs.current.history.changes_review:
            self._commits.commit()
        else:
            self._open_runs.current.tasks.start(self._show_form())

    async def _show_form(self) -> None:
        self._commits.clear_outcome()
        await self._open_runs.current.history.load_changes(ChangesScope.RUN)
        if self._message.isVisible():
            self._message.setFocus()

    def _on_message_changed(self) -> None:
        self._commits.edit_message(exact_text(self._message))
        self.refresh()
        self._actions.refresh()

    def _on_branch_edited(self, text: str) -> None:
        self._commits.new_branch = text
        self.refresh()

    def refresh(self) -> None:
        review = self._open_runs.current.history.changes_review
        self.setVisible(review is not None)
        self._actions["commit"].setText("Commit" if review else "Commit…")
        if review is None:
            return
        tab = self._open_runs.current
        commits = self._commits
        can_commit = bool(review.changes) and not review.listed.why_no_commit
        self._refresh_form(can_commit)
        self._refresh_outcome()

        self._publish_row.setVisible(commits.has_something_to_publish)
        self._publish_text.setText(commits.publish_text)
        # Once all is committed, the next step stands out instead.
        for button, why_not in (
            (self._push, commits.why_no_push),
            (self._pull_request, commits.why_no_pull_request),
        ):
            set_role(button, "" if review.changes or why_not else "primary")
        self._check.setVisible(review.shows_diff)
        self._undo.setVisible(review.undo_count > 0)
        self._merge.setVisible(tab.worktree.is_used)
        self._commit.setVisible(bool(review.changes))
        self._commit.show_as(f"Commit {pluralize(review.commit_count, 'change')}")
        self._hint.setText(self._hint_for(review))

    def _refresh_form(self, can_commit: bool) -> None:
        commits = self._commits
        self._form.setVisible(can_commit)
        self._message.setReadOnly(bool(commits.activity))
        if exact_text(self._message) != commits.message:
            with QSignalBlocker(self._message):
                self._message.setPlainText(commits.message)
        if self._branch.text() != commits.new_branch:
            self._branch.setText(commits.new_branch)

    def _refresh_outcome(self) -> None:
        commits = self._commits
        self._output.setVisible(bool(commits.output))
        self._output.show_output(commits.output)
        line_count = min(commits.output.rstrip().count("\n") + 1, _OUTPUT_LINES)
        self._output.setFixedHeight(line_count * self._output.fontMetrics().lineSpacing() + 4 * GRID)
        text = commits.activity.value if commits.activity else commits.problem
        self._status_row.setVisible(bool(text))
        self._status.setText(text)
        set_role(self._status, "muted" if commits.activity else "error")
        self._stop.setVisible(bool(commits.activity))

    def _hint_for(self, review: ChangesReview) -> str:
        if not review.changes or self._commits.activity:
            return ""
        if self._open_runs.current.is_busy:
            return "Stop the run to commit or undo anything."
        if review.listed.why_no_commit:
            return review.listed.why_no_commit
        if review.scope is ChangesScope.UNCOMMITTED:
            return "This includes your own changes."
        return (
            ""
            if review.undo_count
            else "Untick a change to leave it out or undo it. Click a line's number to comment."
        )
