"""Stores each event in the run's log, updates the run's state from it, and then tells the listeners."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Self, TypeVar

from workbench.agent.state.main_transcript import MainTranscript
from workbench.agent.state.transcript import Transcript
from workbench.core import events as ev
from workbench.core.errors import StorageError
from workbench.core.messages import Message
from workbench.core.run_summary import RunSummary
from workbench.store.locks import gc_lock
from workbench.store.log_reader import RunLog
from workbench.store.log_writer import LogWriter
from workbench.util.tasks import run_shielded

E = TypeVar("E", bound=ev.Event)
Listener = Callable[[ev.Event], None]

# A reply is saved this often while it streams, so a crash can lose no more of it.
_SAVE_INTERVAL_SECONDS = 0.25


@dataclass
class _SharedState:
    """The state that the journals of a run's main agent and of its subagents have in common."""

    log: RunLog
    summary: RunSummary
    seq: int
    main_transcript: MainTranscript = field(default_factory=MainTranscript)
    # Only the process that owns the run has a writer.
    writer: LogWriter | None = None
    listeners: list[Listener] = field(default_factory=list)
    running_calls: dict[str | None, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    shown_notices: set[str] = field(default_factory=set)


class Journal:
    """One agent's access to a run's log. Every event that it emits is marked with that agent's name."""

    def __init__(self, shared: _SharedState, agent: str | None) -> None:
        self._shared = shared
        self.log = shared.log
        # This is None for the main agent.
        self.agent = agent
        # An exception from one of these fails the run. `Run.subscribe` adds listeners that cannot do that.
        self.listeners = shared.listeners
        # The text and thinking of the reply that is streaming, or of one that a crash cut off.
        self.partial_reply: list[ev.TextDelta | ev.ThinkingDelta] = []
        self._saved_deltas = 0
        self._save_timer: asyncio.TimerHandle | None = None

    @classmethod
    def open(cls, log: RunLog) -> Self:
        """Returns the journal of the run's main agent. Reads the disk."""
        summary, seq = log.state()
        return cls(_SharedState(log, summary, seq), agent=None)

    def for_agent(self, agent: str | None) -> "Journal":
        """Returns a journal on the same log for another agent."""
        return Journal(self._shared, agent)

    @property
    def summary(self) -> RunSummary:
        return self._shared.summary

    @property
    def seq(self) -> int:
        """The number of the latest stored event."""
        return self._shared.seq

    @property
    def main_transcript(self) -> MainTranscript:
        return self._shared.main_transcript

    @property
    def transcript(self) -> Transcript:
        """This agent's own conversation with its model."""
        return self.main_transcript.of_agent(self.agent)

    @property
    def queued(self) -> tuple[Message, ...]:
        """The user's messages that wait for this agent. Only the main agent gets any."""
        if self.agent:
            return ()
        return self.summary.queued

    @property
    def running_calls(self) -> dict[str, str]:
        """Maps the id of each of this agent's calls that runs in this process to the end of its output."""
        return self._shared.running_calls[self.agent]

    @property
    def writer(self) -> LogWriter:
        assert self._shared.writer, "only a run's owner writes"
        return self._shared.writer

    async def acquire(self) -> None:
        """Makes this process the run's owner, and catches up with the events that it has not seen."""
        events = await run_shielded(asyncio.to_thread(self._lock_and_read))
        for event in events:
            if event.seq and event.seq > self.seq:
                self._shared.summary = self.summary.after(event)
                self._shared.seq = event.seq
                self._publish(event)

    def _lock_and_read(self) -> list[ev.Event]:
        self.log.check_is_current()
        with gc_lock(self.log.directory.parents[1]):
            self._shared.writer = LogWriter(self.log.directory)
        events = self.log.events(self.main_transcript.seq + 1)
        if any(isinstance(event, ev.Rewound) and event.conversation for event in events):
            self.rebuild_transcript()
        else:
            for event in events:
                self.main_transcript.fold(event)
        self.partial_reply = [
            delta for delta in self.log.draft() if isinstance(delta, ev.TextDelta | ev.ThinkingDelta)
        ]
        self._saved_deltas = len(self.partial_reply)
        return events

    def rebuild_transcript(self) -> None:
        """Computes the transcript again after a rewind. Reads the disk."""
        events = self.log.branch()
        # A rewind does not take back a change of folder, or the fact that the run was imported.
        in_branch = {event.seq for event in events}
        moves = self.log.of_types("folder.changed", "run.imported", "worktree.added")
        events = events + [move for move in moves if move.seq not in in_branch]
        transcript = MainTranscript()
        for event in sorted(events, key=lambda event: event.seq or 0):
            transcript.fold(event)
        self._shared.main_transcript = transcript

    async def release(self) -> None:
        """Gives up the ownership of the run, so that another process can continue it."""
        self._cancel_save_timer()
        writer = self._shared.writer
        if writer:
            self._shared.writer = None
            await run_shielded(asyncio.to_thread(writer.close))

    async def sync(self) -> None:
        """Waits until the log would survive a power cut."""
        await run_shielded(asyncio.to_thread(self.writer.sync))

    def emit(self, event: E) -> E:
        """Stores and publishes the event. Returns it with its number and time filled in."""
        return self.emit_together([event])[0]

    def emit_together(self, events: Sequence[E]) -> list[E]:
        """Works like `emit`, but a crash leaves either all of the events in the log or none."""
        stamped = []
        summary = self.summary
        for seq, event in enumerate(events, self.seq + 1):
            stamped.append(self._stamp(event, seq))
            summary = summary.after(stamped[-1])
        changed_summary = None if summary is self.summary else summary
        self.writer.append(stamped, changed_summary)
        self._shared.summary = summary
        self._shared.seq += len(stamped)
        for event in stamped:
            self.main_transcript.fold(event)
            if isinstance(event, ev.ReplyFinished | ev.RequestRetrying):
                self._cancel_save_timer()
                self.partial_reply = []
                self._saved_deltas = 0
            self._publish(event)
        return stamped

    def deliver_queued_messages(self) -> None:
        """Moves the messages that the user sent while the agent was at work into the conversation."""
        for message in self.queued:
            self.emit(ev.UserMessage(message=message, queued=True))

    def notify_once(self, text: str) -> None:
        """Shows the user a notice, unless the same one has been shown since the run was opened."""
        if text not in self._shared.shown_notices:
            self._shared.shown_notices.add(text)
            self.emit(ev.Notice(text=text))

    def change_options(self, **changes: object) -> bool:
        """Logs a change of the run's options. Returns False if they had those values already."""
        options = self.summary.options.changed(**changes)
        if options == self.summary.options:
            return False
        model = self.summary.options.agent_or_model
        is_switch = self.summary.requests > 0 and options.agent_or_model != model
        self.emit(ev.OptionsChanged(options=options, previous_model=model if is_switch else None))
        return True

    def show(self, delta: ev.Delta) -> None:
        """Publishes a piece of a stream. The event that ends the stream stores the whole of it."""
        delta = self._stamp(delta, None)
        if isinstance(delta, ev.TextDelta | ev.ThinkingDelta):
            self.partial_reply.append(delta)
            # Only the main agent's reply is saved while it streams.
            if not self._save_timer and not self.agent:
                loop = asyncio.get_running_loop()
                self._save_timer = loop.call_later(_SAVE_INTERVAL_SECONDS, self._save_new_deltas)
        self._publish(delta)

    def keep_partial_reply(self) -> None:
        """Logs what had arrived of a reply that will not finish, if there is one."""
        if self.partial_reply:
            self.emit(ev.partial_reply(self.partial_reply))

    def publish_without_storing(self, ending: ev.RunFinished) -> None:
        """Tells the listeners that the exchange has ended, when the log cannot be written."""
        ending = self._stamp(ending, None)
        self._shared.summary = self.summary.after(ending)
        self._publish(ending)

    def _stamp(self, event: E, seq: int | None) -> E:
        turn = event.turn or self.summary.turns or None
        return event.model_copy(
            update={"run": self.log.id, "time": time.time(), "seq": seq, "turn": turn, "agent": self.agent}
        )

    def _publish(self, event: ev.Event) -> None:
        for listener in tuple(self.listeners):
            listener(event)

    def _cancel_save_timer(self) -> None:
        if self._save_timer:
            self._save_timer.cancel()
            self._save_timer = None

    def _save_new_deltas(self) -> None:
        self._save_timer = None
        merged = []
        for _, group in groupby(self.partial_reply[self._saved_deltas :], type):
            deltas = list(group)
            merged.append(deltas[0].model_copy(update={"text": "".join(delta.text for delta in deltas)}))
        # A full disk is reported by the event that ends this reply.
        with contextlib.suppress(StorageError):
            self.writer.extend_draft(merged)
            self._saved_deltas = len(self.partial_reply)
