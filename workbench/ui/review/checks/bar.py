"""The bar under a diff that shows how the check of the ticked changes went."""

from PySide6.QtWidgets import QFrame

from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.tab.check_controller import CheckController
from workbench.ui.review.checks.dialog import open_check_settings, with_check
from workbench.ui.review.checks.state import ReviewCheck
from workbench.ui.widgets.ansi_view import OutputView
from workbench.ui.widgets.basic import Button, Label, column, frame, named, row, set_role
from workbench.ui.widgets.theme import GRID
from workbench.util.text import pluralize

_OUTPUT_LINES = 5


def check_button(actions: Actions) -> Button:
    return Button(actions["run-check"], text="Check", icon="play")


class CheckBar(QFrame):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self.setProperty("role", "footer")
        self._open_runs = open_runs
        self._actions = actions
        # The check whose output the user has shown or hidden, and which of the two they chose.
        self._output_choice: tuple[ReviewCheck, bool] | None = None
        self._bind_actions()

        self._status = named(Label(wraps=True), "check-status")
        self._stop = Button(actions["stop-check"], text="Stop", icon="stop")
        self._output_button = Button(actions["show-check-output"], text="Output")
        self._messages = Button(actions["next-annotation"], icon="alert")
        self._output = named(OutputView("What the check printed"), "check-output")
        self._details = Label(role="muted", wraps=True)
        self._compare = Button(actions["compare-check"], text="Compare without the changes")
        self._deny = Button(actions["deny-with-check"], text="Deny with this failure")
        self._failure_row = frame(row(self._details, self._compare, self._deny))
        status_row = row(self._status, self._stop, self._messages, self._output_button)
        self.setLayout(
            column(status_row, self._output, self._failure_row, margins=(2 * GRID, GRID, 2 * GRID, GRID))
        )

    @property
    def _checks(self) -> CheckController:
        return self._open_runs.current.checks

    def _bind_actions(self) -> None:
        actions = self._actions
        open_runs = self._open_runs

        def is_running() -> bool:
            return self._checks.current is not None and self._checks.current.is_running

        def run_check() -> None:
            tab = open_runs.current
            if review := tab.review:
                with_check(tab, self.window(), lambda: tab.checks.start(review))

        def can_run_check() -> bool:
            check = self._checks.current
            return self._checks.is_offered and (check is None or not check.is_running or check.is_stale)

        actions.bind("run-check", run_check, can_run_check, why_not=lambda: self._checks.why_unavailable)
        actions.bind("stop-check", lambda: self._checks.stop(), is_running)
        actions.bind("compare-check", lambda: self._checks.compare(), lambda: self._checks.can_compare)
        actions.bind(
            "deny-with-check",
            lambda: self._checks.deny_with_failure(),
            lambda: self._checks.can_deny_with_failure,
        )
        actions.bind(
            "show-check-output", self._toggle_output, lambda: self._checks.current, checked=self._shows_output
        )
        actions.bind(
            "set-up-check",
            lambda: open_check_settings(open_runs.current, self.window()),
            lambda: open_runs.current.user_folder,
        )

    def _shows_output(self) -> bool:
        check = self._checks.current
        if check is None:
            return False
        if self._output_choice and self._output_choice[0] is check:
            return self._output_choice[1]
        if check.review.takes_comments:  # The commit form leaves too little room.
            return False
        return check.is_running or (check.result is not None and check.result.has_failed)

    def _toggle_output(self) -> None:
        if check := self._checks.current:
            self._output_choice = (check, not self._shows_output())
            self.refresh()

    def refresh(self) -> None:
        checks = self._checks
        check = checks.current
        self.setVisible(check is not None)
        if check is None:
            self._output_choice = None
            return
        text, role = check.status
        self._status.setText(text)
        set_role(self._status, role)
        self._stop.setVisible(check.is_running)
        self._messages.setVisible(bool(check.messages))
        self._messages.show_as(f"Go to {pluralize(len(check.messages), 'message')}")
        self._output.setVisible(self._shows_output())
        self._output.setFixedHeight(_OUTPUT_LINES * self._output.fontMetrics().lineSpacing() + 3 * GRID)
        self._output.show_output(check.output)
        can_deny = check.has_failed and check.review.is_question
        self._details.setText(check.details)
        self._compare.setVisible(checks.can_compare)
        self._deny.setVisible(can_deny)
        self._failure_row.setVisible(bool(check.details) or checks.can_compare or can_deny)
