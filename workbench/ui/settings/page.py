"""The base class of the settings pages."""

from collections.abc import Coroutine
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame
from shiboken6 import isValid

from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.event_loop import Tasks
from workbench.ui.widgets.basic import Label, set_role


class SettingsPage(QFrame):
    """A page applies to the tab that was the current one when the page was created."""

    # The page's task is complete, as when a model has been saved.
    done = Signal()

    def __init__(self, open_runs: OpenRuns) -> None:
        super().__init__()
        self.open_runs = open_runs
        self.current = open_runs.current
        self.problem = Label(role="error", wraps=True)
        self.problem.show_or_hide(open_runs.settings_controller.problem)
        self._tasks = Tasks(self.report)

    def report(self, problem: str, role: str = "error") -> None:
        """Show a message on the page, unless the page has been closed. An empty text hides it."""
        if isValid(self):
            self.problem.show_or_hide(problem)
            set_role(self.problem, role)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a task whose errors the page shows. It may outlive the page, and quitting waits for it."""
        self._tasks.start(work)
        self.open_runs.tasks.start(self._tasks.finish())
