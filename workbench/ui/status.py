"""The status bar, and the words and icons for a run's status."""

from PySide6.QtWidgets import QStatusBar

from workbench.core.events import Status
from workbench.core.words import count
from workbench.ui.desk import Desk
from workbench.ui.theme import GRID
from workbench.ui.widgets import ElidedLabel, Label, frame, row
from workbench.workspace.paths import with_tilde

# Words, icon and colour.
STATUSES: dict[Status, tuple[str, str, str]] = {
    "running": ("Working", "running", "accent"),
    "waiting": ("Waiting for you", "waiting", "warning"),
    "completed": ("Completed", "check", "success"),
    "stopped": ("Stopped", "pause", "muted"),
    "limit": ("At its limit", "pause", "warning"),
    "failed": ("Failed", "alert", "danger"),
    "interrupted": ("Interrupted", "pause", "warning"),
}


class StatusBar(QStatusBar):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk = desk
        self._folder, self._totals = ElidedLabel(role="muted"), Label(role="muted")
        self.setSizeGripEnabled(False)
        self.addWidget(frame(row(self._folder, margins=(12, 2, GRID, 2))), 1)
        self.addPermanentWidget(frame(row(self._totals, margins=(0, 2, 12, 2))))
        desk.changed.connect(self._refresh)

    def _refresh(self) -> None:
        front = self._desk.front
        folder = with_tilde(str(front.folder)) if front.folder else "No folder chosen"
        branch = f"   ·   {front.branch}" if front.branch else ""
        self._folder.setText("Sample project, kept with this run" if front.is_tour else folder + branch)
        totals = []
        if front.run:
            summary, usage = front.run.summary, front.run.summary.usage
            elsewhere = summary.listed.is_active and not front.is_busy and not front.is_starting
            totals = [
                "At work elsewhere" if elsewhere else STATUSES[summary.status][0],
                count(summary.turns, "turn"),
            ]
            if summary.context[1]:
                totals.append(f"context {summary.context[0] / summary.context[1]:.0%}")
            if usage.input_tokens:
                totals.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
                totals.append(f"cache hits {usage.cache_read_tokens / usage.input_tokens:.0%}")
                totals.append(summary.listed.cost_text)
        self._totals.setText("   ·   ".join(totals))
