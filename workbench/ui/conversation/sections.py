"""The conversation's side of a run: a stretch of its log, folded into one section a message."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.core import events as ev
from workbench.core.describe import NOTED, describe
from workbench.core.messages import MediaBlock, SourcesBlock, ToolCall
from workbench.core.proposals import EditProposal
from workbench.core.words import one_line
from workbench.store.log import END, RunLog

_PAGE = 20
_MOST_SECTIONS = 80
_MOST_CHARACTERS = 200_000
_KEPT_OUTPUT = 4000


@dataclass
class CallState:
    id: str
    name: str
    # Its arguments while they stream, and then the whole call.
    streamed: str = ""
    call: ToolCall | None = None
    stage: Literal["streaming", "queued", "waiting", "previewing", "running"] = "streaming"
    # What it was run with, where a hook or the user changed that.
    replaced_args: dict[str, Any] | None = None
    output: str = ""
    result: ev.ToolFinished | None = None
    # The event from which its diff can be opened.
    review_seq: int | None = None
    # The subagents that work for it, and their calls by agent and id.
    agents: list[str] = field(default_factory=list)
    inner: dict[tuple[str, str], "CallState"] = field(default_factory=dict)
    is_users: bool = False


@dataclass(eq=False)
class Section:
    role: Literal["user", "assistant"]
    # None while the reply streams.
    seq: int | None = None
    text: str = ""
    thinking: str = ""
    media: tuple[MediaBlock, ...] = ()
    sources: SourcesBlock | None = None
    thinking_seconds: float | None = None
    calls: dict[str, CallState] = field(default_factory=dict)
    # Each is a theme token, a line, and the event that it tells of.
    notes: list[tuple[str, str, ev.Event]] = field(default_factory=list)
    # The folded parts that the user has opened.
    opened: set[str] = field(default_factory=set)
    # Goes up with every change, so that a view knows what to lay out again.
    version: int = 0

    def finish(self, event: ev.ReplyFinished) -> None:
        self.seq, self.text, self.thinking = event.seq, event.message.text, event.message.thinking
        self.thinking_seconds, self.sources = event.thinking_seconds, event.message.sources
        self.calls = {c.id: CallState(c.id, c.name, call=c, stage="queued") for c in event.message.calls}
        self.version += 1

    def unfold(self, seq: int) -> None:
        """Opens whatever holds that event's text."""
        parts = {"prompt", "thinking"} if seq == self.seq else set()
        for index, call in enumerate(self.calls.values()):
            if seq in (self.seq, call.result and call.result.seq):
                parts |= {
                    f"call-{index}",
                    f"call-{index}-args" if seq == self.seq else f"call-{index}-result",
                }
        self.opened |= parts
        self.version += 1

    def fold(self, event: ev.Event) -> None:
        """Takes a delta of this message, or an event that follows it."""
        match event:
            case ev.Event(agent=str(agent)):
                for call in (each for each in self.calls.values() if agent in each.agents):
                    _fold_inner(call, agent, event)
            case ev.UserCalled(call=own):
                self.calls[own.id] = CallState(own.id, own.name, call=own, stage="queued", is_users=True)
            case ev.AgentStarted() if event.call_id in self.calls:
                self.calls[event.call_id].agents.append(event.child)
            case ev.TextDelta():
                self.text += event.text
            case ev.ThinkingDelta():
                self.thinking += event.text
            case ev.ToolInputDelta():
                self.calls.setdefault(
                    event.call_id, CallState(event.call_id, event.name)
                ).streamed += event.text
            case ev.ToolOutputDelta() | ev.ToolStarted() | ev.ToolFinished() if event.call_id in self.calls:
                _fold_call(self.calls[event.call_id], event)
            case ev.ApprovalRequested() | ev.ApprovalAnswered() | ev.ApprovalWithdrawn() | ev.EditsSettled():
                for call in filter(None, map(self.calls.get, event.call_ids)):
                    _fold_call(call, event)
            case _ if note := _note(event):
                self.notes.append((*note, event))
            case _:
                return
        self.version += 1


def _fold_inner(task: CallState, agent: str, event: ev.Event) -> None:
    if isinstance(event, ev.AgentStarted):
        task.agents.append(event.child)
    elif isinstance(event, ev.ReplyFinished):
        for call in event.message.calls:
            # Some servers number the calls of each reply anew.
            if earlier := task.inner.pop((agent, call.id), None):
                task.inner[agent, f"{call.id} before {event.seq}"] = earlier
            task.inner[agent, call.id] = CallState(call.id, call.name, call=call, stage="queued")
    for call_id in ev.call_ids_of(event):
        if inner := task.inner.get((agent, call_id)):
            _fold_call(inner, event)


def _fold_call(call: CallState, event: ev.Event) -> None:
    match event:
        case ev.ToolOutputDelta():
            call.output = (call.output + event.text)[-_KEPT_OUTPUT:]
        case ev.ToolStarted():
            call.stage, call.replaced_args = "running", event.replaced_args
        case ev.ToolFinished():
            call.result, call.output = event, ""
        case ev.ApprovalRequested():
            call.stage, call.output = "waiting", ""
            call.review_seq = (
                event.seq if isinstance(event.proposal, EditProposal) and event.proposal.files else None
            )
        case ev.ApprovalAnswered() if event.answer.preview:
            call.stage = "previewing"
        case ev.ApprovalAnswered() | ev.ApprovalWithdrawn():
            call.stage = "queued"
        case ev.EditsSettled() if event.proposal.files:
            call.review_seq = event.seq


def _note(event: ev.Event) -> tuple[str, str] | None:
    match event:
        case ev.Notice():
            return "warning", event.text
        case ev.RequestRetrying() if event.delay:
            return (
                "warning",
                f"Trying again in {event.delay:.0f} s. {event.error.message.rpartition('; ')[0]}.",
            )
        case ev.HookFinished(outcome="error" | "timeout" | "unmatched"):
            return "warning", f"The hook {one_line(event.name, 60)} failed: {event.detail}"
        case ev.HookFinished(outcome="blocked", event="Stop" | "PostToolUse"):
            return "muted", f"The hook {one_line(event.name, 60)} {event.detail}"
        case ev.GuardFired(call_id=None, action="warn"):
            return "muted", describe(event)
        case ev.RunFinished(error=ev.Failure() as error):
            return "danger", error.message
        case ev.RunFinished(status="stopped"):
            return "muted", "You stopped the agent here."
    return (
        ("danger" if isinstance(event, ev.Repaired) else "muted", describe(event))
        if isinstance(event, NOTED)
        else None
    )


class Sections:
    """At most a few screens of them. The rest stays in the log until the user scrolls there."""

    def __init__(self) -> None:
        self._stored: list[Section] = []
        self._streaming: Section | None = None
        self.has_earlier = False
        # The first event that is not folded in yet, when the window does not reach the end.
        self._next_seq: int | None = None
        self._last_seq = 0
        self.is_following = True
        # Before END while a branch that a rewind left behind is shown.
        self.upto = END
        # The message that was last clicked or gone to, and whether the view has yet to scroll there.
        self.chosen: Section | None = None
        self.wants_scroll = False
        self.wanted = ""

    @property
    def has_later(self) -> bool:
        return self._next_seq is not None

    @property
    def pointed(self) -> Section | None:
        """The message that "this message" means: the chosen one, or else the last prompt."""
        if self.chosen in self._stored:
            return self.chosen
        return next((section for section in reversed(self._stored) if section.role == "user"), None)

    @property
    def has_room(self) -> bool:
        return len(self._stored) + _PAGE <= _MOST_SECTIONS

    @property
    def shown(self) -> list[Section]:
        return (
            [*self._stored, self._streaming]
            if self._streaming and not self.has_later and self.upto == END
            else self._stored
        )

    def take(self, event: ev.Event) -> None:
        """A live event."""
        self._last_seq = event.seq or self._last_seq
        if isinstance(event, ev.TextDelta | ev.ThinkingDelta | ev.ToolInputDelta):
            if event.agent:
                return
            self._streaming = self._streaming or Section("assistant")
            self._streaming.fold(event)
            return
        streamed = None
        if isinstance(event, ev.ReplyFinished | ev.RequestRetrying | ev.RunFinished) and not event.agent:
            streamed, self._streaming = self._streaming, None
        if self.upto != END:
            return
        is_message = isinstance(event, ev.UserMessage | ev.ReplyFinished) and not event.agent
        if is_message and not self.has_later and not self.is_following and self._is_full():
            self._next_seq = event.seq  # Making room would take away what the user is reading.
        if not self.has_later:
            _fold(self._stored, event, streamed)
            if is_message:
                self._drop_earliest()

    def _is_full(self) -> bool:
        characters = sum(len(section.text) for section in self._stored)
        return len(self._stored) > _MOST_SECTIONS or (
            len(self._stored) > 2 * _PAGE and characters > _MOST_CHARACTERS
        )

    def _drop_earliest(self) -> None:
        while self._is_full() and (self.is_following or len(self._stored) > _MOST_SECTIONS + 1):
            del self._stored[0]
            self.has_earlier = True

    async def load(self, log: RunLog, last_seq: int, around: int | None = None) -> None:
        """The end of the run, or the stretch around an event."""

        def read() -> tuple[int, int, list[Section], bool]:
            upto = log.thread_holding(around) if around else END
            later = log.messages_after(around, _PAGE // 2, upto=upto) if around else []
            end = later[-1] if len(later) == _PAGE // 2 else min(last_seq, upto) + 1
            return upto, end, *_page_before(log, end, upto)

        self._last_seq = max(self._last_seq, last_seq)
        self.upto, self._next_seq, self._stored, self.has_earlier = await asyncio.to_thread(read)
        if self._next_seq > min(last_seq, self.upto):
            await self._catch_up(log)
        self.is_following, self.wants_scroll, self.chosen = around is None, around is not None, None
        if around:
            self.chosen = next((each for each in reversed(self._stored) if (each.seq or 0) <= around), None)
            if self.chosen:
                self.chosen.unfold(around)

    def choose(self, seq: int) -> bool:
        """Whether that message is among those held."""
        found = next((each for each in self._stored if each.seq == seq), None)
        if found:
            self.chosen, self.is_following, self.wants_scroll, self.wanted = found, False, True, ""
        return found is not None

    def show_draft(self, deltas: list[ev.Event]) -> None:
        for delta in deltas:
            self.take(delta)

    async def load_earlier(self, log: RunLog) -> None:
        first = self._stored[0]
        earlier, has_earlier = await asyncio.to_thread(_page_before, log, first.seq or 0, self.upto)
        if self._stored[0] is first:
            self._stored, self.has_earlier = earlier + self._stored, has_earlier
            while self._is_full():
                self._next_seq = self._stored.pop().seq

    async def load_later(self, log: RunLog) -> None:
        if self._next_seq is None:
            return
        starts = await asyncio.to_thread(log.messages_after, self._next_seq, _PAGE, upto=self.upto)
        if len(starts) < _PAGE:
            await self._catch_up(log)
        else:
            await self._fold_until(log, starts[-1] - 1)
        self._drop_earliest()

    async def _fold_until(self, log: RunLog, last: int) -> None:
        assert self._next_seq is not None
        for event in await asyncio.to_thread(log.thread, self._next_seq, last, upto=self.upto):
            _fold(self._stored, event, None)
        self._next_seq = last + 1

    async def _catch_up(self, log: RunLog) -> None:
        # More may happen while the log is being read.
        while self._next_seq is not None and self._next_seq <= self._last_seq:
            await self._fold_until(log, self._last_seq)
        self._next_seq = None


def _fold(sections: list[Section], event: ev.Event, streamed: Section | None) -> None:
    if isinstance(event, ev.UserMessage):
        sections.append(Section("user", event.seq, event.message.text, media=tuple(event.message.media)))
    elif isinstance(event, ev.ReplyFinished) and not event.agent:
        sections.append(streamed or Section("assistant"))
        sections[-1].finish(event)
    elif sections or isinstance(event, NOTED | ev.UserCalled):
        sections += (
            [] if sections and not isinstance(event, ev.UserCalled) else [Section("assistant", event.seq)]
        )
        sections[-1].fold(event)


def _page_before(log: RunLog, seq: int, upto: int) -> tuple[list[Section], bool]:
    starts = log.messages_before(seq, _PAGE + 1, upto=upto)
    has_earlier = len(starts) > _PAGE
    sections: list[Section] = []
    for event in log.thread(starts[_PAGE - 1] if has_earlier else 1, seq - 1, upto=upto):
        _fold(sections, event, None)
    return sections, has_earlier
