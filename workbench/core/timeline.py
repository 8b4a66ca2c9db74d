"""Computes from a run's events where its time went, for the Events panel and for traces."""

from dataclasses import dataclass, field
from typing import Literal

from workbench.core import events as ev
from workbench.core.messages import Usage
from workbench.util.text import one_line

Kind = Literal["model", "tool", "hook", "checkpoint", "waiting"]
_HOOKS_BEFORE_A_REQUEST = ("pre_turn", "tool.definition", "before_provider_request", "user_message")


@dataclass(slots=True)
class Bar:
    kind: Kind
    name: str
    start: float
    end: float
    # The events with which it begins and ends. It has no last one while it lasts, or if it was cut short.
    first: int
    last: int | None = None


@dataclass
class Turn:
    number: int
    agent: str | None = None
    bars: list[Bar] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None
    waited: float = 0

    @property
    def start(self) -> float:
        return min(bar.start for bar in self.bars)

    @property
    def end(self) -> float:
        return max(bar.end for bar in self.bars)


class Timeline:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.totals: dict[Kind, float] = {}
        # The longest time that a turn has worked, without waiting for the user.
        self.longest = 0.0
        self.seq = 0
        # For each agent, its current turn and whether that has made its request yet.
        self._current: dict[str | None, tuple[Turn, bool]] = {}
        # The bars that have not ended, by their agent and a key.
        self._open: dict[tuple[str | None, str], tuple[Bar, Turn]] = {}
        # For each kind, the time up to which `totals` has counted it.
        self._covered: dict[Kind, float] = {}
        # The time of the latest event.
        self._time = 0.0

    def fold(self, event: ev.Event) -> None:
        match event:
            case ev.RunStarted() | ev.RunFinished():
                # Time between a crash and the resume is nobody's.
                end = event.time if isinstance(event, ev.RunFinished) else self._time
                for key in list(self._open):
                    self._end(key, end, None)
                self._current.clear()
            case ev.RequestStarted():
                self._end((event.agent, "model"), event.time, None)
                self._begin(event, "model", "model", event.model, opens_turn=True)
            case ev.ReplyFinished():
                if turn := self._end((event.agent, "model"), event.time, event.seq):
                    turn.usage += event.usage
                    if event.cost is not None:
                        turn.cost = (turn.cost or 0) + event.cost
            case ev.HookFinished():
                name = f"{event.event}: {one_line(event.name, 60)}"
                precedes_request = event.event in _HOOKS_BEFORE_A_REQUEST
                self._add(event, "hook", name, event.time - event.seconds, precedes_request)
            case ev.CheckpointTaken(moment="before" | "after") if self._current:
                self._add(event, "checkpoint", "Checkpoint", self._time, precedes_request=False)
            case _:
                self._fold_call(event)
        self._time = event.time
        self.seq = event.seq or self.seq

    def _fold_call(self, event: ev.Event) -> None:
        match event:
            case ev.ToolStarted():
                self._begin(
                    event, f"call {event.call_id}", "tool", f"{event.name} {one_line(event.subject, 60)}"
                )
            case ev.ToolFinished():
                self._end((event.agent, f"call {event.call_id}"), event.time, event.seq)
            case ev.ApprovalRequested():
                self._end((event.agent, "preview"), event.time, event.seq)
                self._begin(event, "question", "waiting", "Waiting for you")
            case ev.ApprovalAnswered() | ev.ApprovalWithdrawn():
                self._end((event.agent, "question"), event.time, event.seq)
                if isinstance(event, ev.ApprovalAnswered) and event.answer.preview:
                    self._begin(event, "preview", "tool", "Preview")

    def _turn(self, event: ev.Event, precedes_request: bool) -> Turn:
        """Returns the event's turn. What comes before a request belongs to the turn that it leads up to."""
        turn, has_requested = self._current.get(event.agent, (None, True))
        if turn is None or (precedes_request and has_requested):
            turn = Turn(event.turn or 0, event.agent)
            self.turns.append(turn)
            self._current[event.agent] = turn, False
        return turn

    def _begin(self, event: ev.Event, key: str, kind: Kind, name: str, opens_turn: bool = False) -> None:
        turn = self._turn(event, opens_turn)
        if opens_turn:
            turn.number = event.turn or 0
            self._current[event.agent] = turn, True
        bar = Bar(kind, name.strip(), event.time, event.time, event.seq or 0)
        turn.bars.append(bar)
        self._open[event.agent, key] = bar, turn

    def _add(self, event: ev.Event, kind: Kind, name: str, start: float, precedes_request: bool) -> None:
        turn = self._turn(event, precedes_request)
        bar = Bar(kind, name, start, event.time, event.seq or 0, event.seq)
        turn.bars.append(bar)
        self._count(bar, turn)

    def _end(self, key: tuple[str | None, str], time: float, seq: int | None) -> Turn | None:
        if key not in self._open:
            return None
        bar, turn = self._open.pop(key)
        bar.end = max(time, bar.start)
        bar.last = seq
        self._count(bar, turn)
        return turn

    def _count(self, bar: Bar, turn: Turn) -> None:
        """Adds a finished bar to the totals. Bars of one kind that overlap count once."""
        start = max(bar.start, self._covered.get(bar.kind, 0))
        self.totals[bar.kind] = self.totals.get(bar.kind, 0) + max(bar.end - start, 0)
        self._covered[bar.kind] = max(bar.end, start)
        if bar.kind == "waiting":
            turn.waited += bar.end - bar.start
        self.longest = max(self.longest, bar.end - turn.bars[0].start - turn.waited)
