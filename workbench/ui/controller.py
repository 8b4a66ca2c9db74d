"""One open run as the window sees it. Widgets read it and send it commands."""

import asyncio
import time
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QApplication

from workbench.agent.engine import Engine
from workbench.agent.run import Run
from workbench.core import events as ev
from workbench.core.errors import WorkbenchError
from workbench.core.options import TOUR_PROVIDER, Options
from workbench.core.proposals import Answer
from workbench.ui.conversation.sections import Sections
from workbench.ui.loop import Tasks
from workbench.ui.review.state import Review, live_review, past_review

_RESUMABLE = ("stopped", "limit", "failed", "interrupted")


class RunController(QObject):
    # Anything that enables an action or shows in a label.
    changed = Signal()
    conversation_changed = Signal()
    happened = Signal(object)

    def __init__(self, engine: Engine, folder: Path | None, options: Options) -> None:
        """There is no run until the first prompt is sent."""
        super().__init__()
        self._engine = engine
        self._options = options
        self.folder = folder
        self.run: Run | None = None
        self.sections = Sections()
        self.tasks = Tasks(self.report)
        self.draft = ""
        # Why the last command could not be carried out.
        self.problem = ""
        self.is_busy = False
        self._live_review: Review | None = None
        self._past_review: Review | None = None
        self._answered: Review | None = None
        self._answered_at = 0.0
        self._arming = QTimer(self, singleShot=True)
        self._arming.timeout.connect(self.changed)
        self._sending = asyncio.Lock()
        self._paging = asyncio.Lock()

    async def attach(self, run: Run) -> None:
        self.run, self.folder = run, Path(run.summary.folder)
        await self.sections.load_end(run.log, run.seq)
        self.sections.show_draft(await asyncio.to_thread(run.log.draft))
        run.subscribe(self._on_event)

    async def aclose(self) -> None:
        await self.tasks.finish()
        if self.run:
            await self.run.aclose()
        await self.tasks.finish()

    @property
    def options(self) -> Options:
        return self.run.options if self.run else self._options

    @property
    def is_tour(self) -> bool:
        return self.options.provider == TOUR_PROVIDER

    @property
    def has_model(self) -> bool:
        return self.is_tour or bool(self.options.base_url and self.options.model)

    @property
    def status(self) -> ev.Status | None:
        return self.run.summary.status if self.run else None

    @property
    def is_starting(self) -> bool:
        return self._sending.locked()

    @property
    def can_resume(self) -> bool:
        return not self.is_busy and not self.is_starting and self.status in _RESUMABLE

    @property
    def review(self) -> Review | None:
        """What the approval panel shows."""
        return self._past_review or self._live_review

    @property
    def can_answer(self) -> bool:
        return self._live_review is not None and self._past_review is None and not self._arming.isActive()

    def report(self, problem: str) -> None:
        self.problem = problem
        self.changed.emit()

    def change_options(self, **changes: object) -> None:
        try:
            if self.run:
                self.run.change_options(**changes)
            else:
                self._options = self._options.changed(**changes)
        except WorkbenchError as error:
            self.problem = str(error)
        self.changed.emit()

    def send(self) -> None:
        text, self.draft = self.draft, ""
        self.tasks.start(self._start(text))
        self.report("")

    def resume(self) -> None:
        if self.run and self.draft == self.run.unanswered_prompt:
            self.draft = ""
        self.tasks.start(self._start(None))
        self.report("")

    async def _start(self, text: str | None) -> None:
        try:
            async with self._sending:
                self.changed.emit()
                run = self.run or await self._create(text or "")
                await self._go_to_end(run)
                await (run.resume() if text is None else run.send(text))
        except Exception:
            self._give_back(text)
            raise
        finally:
            self.changed.emit()

    async def _create(self, prompt: str) -> Run:
        if self.is_tour:
            run = await self._engine.create_tour(self._options, prompt)
        else:
            assert self.folder, "the composer asks for a folder first"
            run = await self._engine.create_run(self.folder, self._options, prompt)
        await self.attach(run)
        self.changed.emit()
        return run

    def _give_back(self, text: str | None) -> None:
        if text and text not in self.draft:
            self.draft = f"{text}\n\n{self.draft}" if self.draft else text

    def stop(self) -> None:
        if self.run:
            self.run.stop()

    def answer(self, approved: bool) -> None:
        review = self._live_review
        if self.run and review and self.run.question:
            self._answered, self._answered_at = review, time.monotonic()
            choices = tuple(map(tuple, review.choices))
            self.run.answer(
                self.run.question, Answer(approved=approved, note=review.note.strip(), choices=choices)
            )

    def open_past_review(self, seq: int, call: str) -> None:
        async def load(run: Run) -> None:
            (event,) = await asyncio.to_thread(run.log.events, seq, seq)
            assert isinstance(event, ev.ApprovalRequested | ev.EditsSettled)
            review = await asyncio.to_thread(past_review, self._engine.store.blobs, event)
            review.go_to_call(call)
            self._past_review = review
            self.changed.emit()

        if self.run:
            self.tasks.start(load(self.run))

    def close_past_review(self) -> None:
        self._past_review = None
        self.changed.emit()

    def page(self, *, later: bool) -> None:
        async def load(run: Run) -> None:
            async with self._paging:
                await (self.sections.load_later if later else self.sections.load_earlier)(run.log)
            self.conversation_changed.emit()

        if self.run and not self._paging.locked():
            self.tasks.start(load(self.run))

    async def _go_to_end(self, run: Run) -> None:
        async with self._paging:
            if self.sections.has_later:
                await self.sections.load_end(run.log, run.seq)
        self.sections.is_following = True

    def _on_event(self, event: ev.Event) -> None:
        self.sections.take(event)
        match event:
            case ev.RunStarted():
                self.is_busy = True
            case ev.RunFinished():
                self.is_busy, self._live_review = False, None
                if event.error and self.run:
                    self._give_back(self.run.unanswered_prompt)
            case ev.ApprovalRequested() if self.run and self.run.question:
                self._offer(live_review(event, self.run.proposed_changes), is_again=bool(event.stale))
            case ev.ApprovalAnswered() | ev.ApprovalWithdrawn():
                self._live_review = None
        self.happened.emit(event)
        self.conversation_changed.emit()
        if not isinstance(event, ev.Delta):
            self.changed.emit()

    def _offer(self, review: Review, is_again: bool) -> None:
        if is_again and self._answered:
            review.inherit(self._answered)
        self._live_review, self._past_review, self._answered = review, None, None
        # A doubled click or key press was meant for the question before.
        too_soon = QApplication.doubleClickInterval() - round((time.monotonic() - self._answered_at) * 1000)
        if too_soon > 0:
            self._arming.start(too_soon)
