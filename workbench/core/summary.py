"""A run's totals: the fold that is kept beside its log, so that listing or opening it reads no events."""

from typing import Any

from workbench.core import events as ev
from workbench.core.messages import Usage
from workbench.core.model import Frozen
from workbench.core.options import Options


class Summary(Frozen):
    id: str
    title: str
    folder: str
    status: ev.Status
    created: float
    updated: float
    options: Options
    turns: int = 0
    requests: int = 0
    usage: Usage = Usage()
    queued: tuple[str, ...] = ()

    @classmethod
    def of(cls, event: ev.RunCreated) -> "Summary":
        return cls(
            id=event.run,
            title=event.title,
            folder=event.folder,
            status="running",
            created=event.time,
            updated=event.time,
            options=event.options,
        )

    @property
    def is_active(self) -> bool:
        return self.status in ("running", "waiting")

    def after(self, event: ev.Event) -> "Summary":
        """This very object when the event changes no total."""
        changes = self._changes(event)
        return self.model_copy(update=changes | {"updated": event.time}) if changes else self

    def _changes(self, event: ev.Event) -> dict[str, Any]:
        match event:
            case ev.RunStarted() | ev.ApprovalAnswered() | ev.ApprovalWithdrawn():
                return {"status": "running"}
            case ev.ApprovalRequested():
                return {"status": "waiting"}
            case ev.RunFinished():
                return {"status": event.status}
            case ev.OptionsChanged():
                return {"options": event.options}
            case ev.RequestStarted():
                return {"requests": event.number, "turns": event.turn}
            case ev.ReplyFinished():
                return {"usage": self.usage + event.usage}
            case ev.MessageQueued():
                return {"queued": (*self.queued, event.message.text)}
            case ev.UserMessage(queued=True):
                return {"queued": self.queued[1:]}
        return {}
