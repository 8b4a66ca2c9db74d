"""Where every event goes: first into the log, then into the folds, and only then to whoever listens."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from itertools import groupby
from typing import TypeVar

from workbench.agent.transcript import Transcript
from workbench.core import events as ev
from workbench.core.errors import StorageError
from workbench.core.tasks import uninterrupted
from workbench.store.log import RunLog
from workbench.store.ownership import blobs_steady
from workbench.store.writer import LogWriter

E = TypeVar("E", bound=ev.Event)
Listener = Callable[[ev.Event], None]

# How much of a streaming reply a crash can cost.
_DRAFT_SECONDS = 0.25


class Journal:
    def __init__(self, log: RunLog) -> None:
        self.log = log
        self.summary, self.seq = log.state()
        self.agent: str | None = None
        self.transcript = Transcript()
        self.listeners: list[Listener] = []
        # The text and thinking of the reply now streaming, or of one that a crash cut off.
        self.draft: list[ev.TextDelta | ev.ThinkingDelta] = []
        self._saved = 0
        self._timer: asyncio.TimerHandle | None = None
        self._writer: LogWriter | None = None

    @property
    def writer(self) -> LogWriter:
        assert self._writer, "only a run's owner writes"
        return self._writer

    async def take_over(self) -> None:
        """Becomes the run's owner, and folds what this process has not seen of it."""
        events = await uninterrupted(asyncio.to_thread(self._lock_and_fold))
        for event in events:
            if event.seq and event.seq > self.seq:
                self.summary, self.seq = self.summary.after(event), event.seq
                self._publish(event)

    def _lock_and_fold(self) -> list[ev.Event]:
        self.log.check_is_current()
        with blobs_steady(self.log.directory.parents[1]):
            self._writer = LogWriter(self.log.directory)
        events = self.log.events(self.transcript.seq + 1)
        if any(isinstance(event, ev.Rewound) and event.conversation for event in events):
            self.fold_anew()
        else:
            for event in events:
                self.transcript.fold(event)
        self.draft = [d for d in self.log.draft() if isinstance(d, ev.TextDelta | ev.ThinkingDelta)]
        self._saved = len(self.draft)
        return events

    def fold_anew(self) -> None:
        """After a rewind. Where the run works, and that it was imported, is not taken back with it."""
        transcript, thread = Transcript(), self.log.thread()
        in_thread = {event.seq for event in thread}
        moves = [
            move for move in self.log.of_types("folder.changed", "run.imported") if move.seq not in in_thread
        ]
        for event in sorted([*thread, *moves], key=lambda each: each.seq or 0):
            transcript.fold(event)
        self.transcript = transcript

    async def release(self) -> None:
        self._stop_timer()
        if self._writer:
            writer, self._writer = self._writer, None
            await uninterrupted(asyncio.to_thread(writer.close))

    async def sync(self) -> None:
        """Returns once the log would survive a power cut."""
        await uninterrupted(asyncio.to_thread(self.writer.sync))

    def emit(self, event: E) -> E:
        event = self._stamped(event, self.seq + 1)
        summary = self.summary.after(event)
        self.writer.append(event, None if summary is self.summary else summary)
        self.summary, self.seq = summary, self.seq + 1
        self.transcript.fold(event)
        if isinstance(event, ev.ReplyFinished | ev.RequestRetrying):
            self._stop_timer()
            self.draft, self._saved = [], 0
        self._publish(event)
        return event

    def change_options(self, **changes: object) -> bool:
        """Whether that changed any."""
        options = self.summary.options.changed(**changes)
        return options != self.summary.options and bool(self.emit(ev.OptionsChanged(options=options)))

    def show(self, event: ev.Delta) -> None:
        event = self._stamped(event, None)
        if isinstance(event, ev.TextDelta | ev.ThinkingDelta):
            self.draft.append(event)
            self._timer = self._timer or asyncio.get_running_loop().call_later(
                _DRAFT_SECONDS, self._save_draft
            )
        self._publish(event)

    def announce(self, ending: ev.RunFinished) -> None:
        """Tells of an ending that the log cannot take."""
        ending = self._stamped(ending, None)
        self.summary = self.summary.after(ending)
        self._publish(ending)

    def _stamped(self, event: E, seq: int | None) -> E:
        turn = event.turn or self.summary.turns or None
        return event.model_copy(update={"run": self.log.id, "time": time.time(), "seq": seq, "turn": turn})

    def _publish(self, event: ev.Event) -> None:
        for listener in tuple(self.listeners):
            listener(event)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _save_draft(self) -> None:
        self._timer = None
        batches = [list(batch) for _, batch in groupby(self.draft[self._saved :], type)]
        merged = [batch[0].model_copy(update={"text": "".join(d.text for d in batch)}) for batch in batches]
        # A full disk is reported by the event that ends this reply.
        with contextlib.suppress(StorageError):
            self.writer.extend_draft(merged)
            self._saved = len(self.draft)
