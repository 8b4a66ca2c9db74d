"""Whether the check is due when the agent finishes, computed from the run's events."""

from workbench.core import events as ev


class CheckState:
    def __init__(self) -> None:
        self._has_unchecked_changes = False
        self._is_failing = False
        self.has_last_failed = False
        self._before: ev.CheckpointTaken | None = None
        # How often a failure has sent the agent back in this exchange.
        self.retries = 0

    @property
    def is_due(self) -> bool:
        """This outlasts a stop or a crash, so that resuming the run cannot skip the check."""
        return self._has_unchecked_changes or self._is_failing

    def fold(self, event: ev.Event) -> None:
        match event:
            case ev.CheckpointTaken(moment="before"):
                self._before = event
            case ev.CheckpointTaken(moment="after") if self._before and not self._before.by_user:
                if self._before.writes or self._before.tree != event.tree:
                    self._has_unchecked_changes = True
            case ev.CheckFinished(subject="exchange") if event.outcome != "stopped":
                self._has_unchecked_changes = False
                self._is_failing = event.has_failed
                self.has_last_failed = event.has_failed
            case ev.ReminderAdded(source=ev.ReminderSource.FAILED_CHECK):
                self.retries += 1
            case ev.UserMessage(queued=False):
                # The user has seen the failure, and may want something else than a fix for it.
                self._is_failing = False
                self.retries = 0
            case ev.RunFinished(status="completed") | ev.Imported():
                self._has_unchecked_changes = False
                self._is_failing = False
                self.retries = 0
            case ev.FilesRestored():
                self.has_last_failed = False
            case ev.RunFinished(status="limit"):
                self.retries = 0
