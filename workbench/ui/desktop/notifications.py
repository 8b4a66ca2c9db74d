"""Sends a desktop notification when a run in the background needs an answer or ends."""

import asyncio

from PySide6.QtWidgets import QApplication, QMainWindow

from workbench.core import events as ev
from workbench.system.desktop.notifications import notify
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.widgets.safe_text import visible
from workbench.util.text import one_line

# A user who stops a run or closes its tab does not need to be told.
_ENDINGS = {
    "completed": "The agent is done.",
    "failed": "The run failed.",
    "limit": "A limit stopped the run.",
}


def _message_for(event: ev.Event) -> str:
    """Return the notification's text, or "" if the event does not deserve one."""
    if isinstance(event, ev.ApprovalRequested):
        return "The agent is waiting for your answer."
    if isinstance(event, ev.RunFinished):
        return _ENDINGS.get(event.status, "")
    return ""


def notify_about_background_runs(open_runs: OpenRuns, window: QMainWindow) -> None:
    def on_event(tab: RunController, event: ev.Event) -> None:
        message = _message_for(event)
        if not message or not open_runs.settings.notifications or open_runs.closing.is_set():
            return
        if tab is open_runs.current and window.isActiveWindow():
            return
        QApplication.alert(window)
        title = visible(one_line(tab.title, 80))
        open_runs.tasks.start(asyncio.to_thread(notify, title, message))

    open_runs.event_stored.connect(on_event)
