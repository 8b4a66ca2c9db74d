"""What an ACP agent has been told, computed from the run's events."""

from workbench.core import events as ev


class AcpState:
    def __init__(self) -> None:
        # How many of the transcript's messages the agent has. A prompt counts once it is answered.
        self.delivered = 0
        self._sent = 0
        self.has_unsent_note = False
        self.session_cost = 0.0
        self._session_id = ""

    def fold(self, event: ev.Event, message_count: int) -> None:
        match event:
            case ev.RequestStarted():
                self._sent = message_count
                self.has_unsent_note = False
            case ev.ReplyFinished():
                self.delivered = self._sent
            case ev.Compacted() | ev.CompactionUndone():
                self.delivered = 0
                self._sent = 0
            case ev.ReminderAdded(source=ev.ReminderSource.NOTE_FOR_AGENT):
                self.has_unsent_note = True
            case ev.AcpSessionChanged() if event.session.id != self._session_id:
                self._session_id = event.session.id
                self.session_cost = 0.0
            case ev.AcpTurnFinished(session_cost=float(cost)):
                self.session_cost = cost
