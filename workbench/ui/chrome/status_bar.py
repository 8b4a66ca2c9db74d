"""The status bar, and the label and icon of each run status."""

import sys
from typing import NamedTuple

from PySide6.QtWidgets import QStatusBar

from workbench.core.events import Status
from workbench.core.options import Mode
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.widgets.basic import Button, ElidedLabel, Label, frame, named, row, set_role
from workbench.ui.widgets.safe_text import tooltip
from workbench.ui.widgets.theme import GRID
from workbench.util.text import pluralize
from workbench.workspace.paths import with_tilde
from workbench.workspace.sandbox.bubblewrap import SandboxState

# Maps a run's status to its label, its icon and its colour.
STATUSES: dict[Status, tuple[str, str, str]] = {
    "running": ("Working", "running", "accent"),
    "waiting": ("Waiting for you", "waiting", "warning"),
    "completed": ("Completed", "check", "success"),
    "stopped": ("Stopped", "pause", "muted"),
    "limit": ("Limit reached", "pause", "warning"),
    "failed": ("Failed", "alert", "danger"),
    "interrupted": ("Interrupted", "pause", "warning"),
}


_SEPARATOR = "   ·   "


class _SandboxLabel(NamedTuple):
    text: str
    explanation: str = ""
    role: str = "muted"


_AGENT_LABEL = _SandboxLabel(
    "The agent runs without a sandbox",
    "It has your permissions, the network and your home folder. "
    "Your rules bind only the calls that it asks about.",
)


def _sandbox_label(state: SandboxState | None, mode: Mode) -> _SandboxLabel:
    if state is None:
        return _SandboxLabel("Checking the sandbox…")
    if state.problem:
        return _SandboxLabel(
            "Sandbox unavailable",
            f"{state.problem} Without a sandbox, commands need your approval even in Auto mode, "
            "and you cannot preview their changes.",
            # Elsewhere there is nothing that the user could do about it.
            "warning" if sys.platform == "linux" else "muted",
        )
    if mode == "auto":
        return _SandboxLabel(
            "Commands run in a sandbox",
            "Commands have no network access and can write only in the project folder. "
            "Running one outside the sandbox needs your approval.",
        )
    return _SandboxLabel(
        "Commands run without a sandbox",
        "Commands run with your full permissions. Switch to Auto mode to run them in a sandbox, with no "
        "network access and no writing outside the project folder. Previews always use the sandbox.",
    )


def _folder_text(controller: RunController) -> str:
    if controller.folder_alias:
        return f"In {controller.folder_alias}"
    project = controller.project_folder
    folder = with_tilde(str(project)) if project else "No folder open"
    if project and controller.has_run and controller.worktree.is_used:
        folder = f"Worktree of {project.name}"
    return f"{folder}{_SEPARATOR}{controller.branch}" if controller.branch else folder


def _totals_text(controller: RunController) -> str:
    """Return the run's status, turns, token use and cost, or "" if the run has not started."""
    summary = controller.summary
    if not summary:
        return ""
    status, _, _ = STATUSES[summary.status]
    if summary.listed.is_active and not controller.is_busy and not controller.is_starting:
        status = "Running in another window or terminal"
    totals = [status, pluralize(summary.turns, "turn")]
    context_used, context_size = summary.context
    if context_size:
        totals.append(f"context {context_used / context_size:.0%}")
    usage = summary.usage
    if usage.input_tokens:
        totals.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
        totals.append(f"cache hits {usage.cache_read_tokens / usage.input_tokens:.0%}")
        totals.append(summary.listed.cost_text)
    return "·   " + _SEPARATOR.join(totals)


class StatusBar(QStatusBar):
    """Shows the current run's folder, background jobs, sandbox state and totals."""

    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self._open_runs = open_runs
        self._folder = ElidedLabel(role="muted")
        self._totals = Label(role="muted")
        self.setSizeGripEnabled(False)
        self.addWidget(frame(row(self._folder, margins=(12, 2, GRID, 2))), 1)
        self._sandbox = named(Label(role="muted"), "sandbox")
        self._jobs = Button(actions["jobs"], "quiet", icon="running")
        self._jobs.setFixedHeight(3 * GRID)
        self.addPermanentWidget(
            frame(row(self._jobs, self._sandbox, self._totals, margins=(0, 2, 12, 2), spacing=12))
        )
        open_runs.changed.connect(self._refresh)
        open_runs.status_message.connect(self._show_message)

    def _show_message(self, text: str) -> None:
        self.showMessage(text, 10_000)

    def _refresh(self) -> None:
        current = self._open_runs.current
        self._folder.setText(_folder_text(current))
        if current.has_run and current.worktree.is_used:
            self._folder.setToolTip(tooltip(f"{_folder_text(current)}\n{with_tilde(str(current.folder))}"))

        sandbox = (
            _AGENT_LABEL
            if current.agent.name
            else _sandbox_label(self._open_runs.sandbox, current.options.mode)
        )
        self._sandbox.setText(sandbox.text)
        self._sandbox.setToolTip(tooltip(sandbox.explanation))
        set_role(self._sandbox, sandbox.role)

        job_count = current.jobs.running_count
        self._jobs.setVisible(job_count > 0)
        self._jobs.show_as(pluralize(job_count, "job"))

        self._totals.show_or_hide(_totals_text(current))
