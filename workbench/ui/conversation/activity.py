"""Keeps track of what a working agent waits for, so that the conversation can say so while it is silent."""

import time

from workbench.core import events as ev
from workbench.util.text import one_line

# A shorter wait goes unmentioned, or the line would flicker between any two steps.
_QUIET_SECONDS = 1


class Activity:
    def __init__(self) -> None:
        # This is "" while the agent is idle, or waits for the user.
        self._label = ""
        self._since = 0.0
        self._model = ""
        # Stop can take a while, as when the files that a command has made still have to be recorded.
        self.is_stopping = False
        # The names of the running calls, by agent and call id.
        self._running: dict[tuple[str | None, str], str] = {}

    @property
    def text(self) -> str:
        """What the agent waits for and how long it has, or "" if there is nothing to say."""
        if self.is_stopping:
            return "Stopping…"
        seconds = int(time.monotonic() - self._since)
        if not self._label or seconds < _QUIET_SECONDS:
            return ""
        minutes, seconds = divmod(seconds, 60)
        duration = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
        return f"{self._label}… {duration}"

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.RunStarted | ev.RunFinished):
            self.is_stopping = False
        label = self._label_after(event)
        if label is not None:
            self._label = label
            self._since = time.monotonic()

    def _label_after(self, event: ev.Event) -> str | None:
        """Return None for an event that does not end the current wait."""
        match event:
            case ev.RunStarted():
                self._running = {}
                return "Getting ready"
            case ev.RunFinished() | ev.ApprovalRequested():
                return ""
            case ev.RequestStarted():
                self._model = one_line(event.model, 40)
                return f"Waiting for {self._model}"
            case ev.TextDelta() | ev.ThinkingDelta() | ev.ToolInputDelta():
                return f"Waiting for more from {self._model}"
            case ev.RequestRetrying():
                return "Waiting to try again"
            case ev.HookRunning():
                return one_line(event.text, 60).rstrip(".…")
            case ev.AcpStarting():
                return f"Starting {one_line(event.text, 40)}"
            case ev.CheckRunning():
                return "Running the check"
            case ev.ApprovalAnswered() if event.answer.preview:
                return "Previewing the command"
            case ev.ToolStarted():
                self._running[event.agent, event.call_id] = event.name
            case ev.ToolFinished():
                self._running.pop((event.agent, event.call_id), None)
            case ev.ReplyFinished() | ev.ApprovalAnswered() | ev.CheckFinished(subject="exchange"):
                pass
            case _:
                return None
        if self._running:
            return f"Running {one_line(list(self._running.values())[-1], 40)}"
        return "Working"
