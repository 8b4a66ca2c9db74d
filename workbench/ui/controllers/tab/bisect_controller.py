"""Searches a tab's run for the step that broke the check, and holds the state of that search."""

import asyncio
from typing import TYPE_CHECKING, NamedTuple

from workbench.core import events as ev
from workbench.core.errors import StoppedError, WorkbenchError
from workbench.core.proposals import Choice
from workbench.ui.review.model import Review

if TYPE_CHECKING:
    from workbench.agent.checks.bisect import BisectProgress
    from workbench.ui.controllers.run_controller import RunController


class BisectAnswer(NamedTuple):
    event: ev.BisectFinished
    # The output of the check that shows the outcome.
    output: str
    # The step's changes, if one was found and has any.
    diff: Review | None = None
    # What the model wrote before the step.
    words: str = ""
    rewind_to: int | None = None


class BisectController:
    def __init__(self, tab: "RunController") -> None:
        self._tab = tab
        self._task: asyncio.Task[None] | None = None
        self.progress: BisectProgress | None = None
        self.answer: BisectAnswer | None = None
        # Why there is no answer, or "".
        self.problem = ""

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self) -> None:
        self._clear()
        self._task = self._tab.tasks.start(self._search())
        self._task.add_done_callback(lambda _: self._tab.changed.emit())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    def load(self, seq: int) -> None:
        """Load the answer of an earlier search, which is the event with that number."""

        async def load() -> None:
            (event,) = await asyncio.to_thread(self._tab.stored_run.log.events, seq, seq)
            assert isinstance(event, ev.BisectFinished)
            self.answer = await self._answer_of(event)
            self._tab.changed.emit()

        if not self.is_running:
            self._clear()
            self._tab.tasks.start(load())

    def _clear(self) -> None:
        self.progress = None
        self.answer = None
        self.problem = ""

    async def _search(self) -> None:
        def report(progress: "BisectProgress") -> None:
            self.progress = progress
            self._tab.changed.emit()

        try:
            async with self._tab.running_command():
                self.answer = await self._answer_of(await self._tab.stored_run.checks.bisect(report))
        except StoppedError:
            self.problem = "You stopped the search."
        except WorkbenchError as error:
            self.problem = str(error)

    async def _answer_of(self, event: ev.BisectFinished) -> BisectAnswer:
        run = self._tab.stored_run
        checks = await asyncio.to_thread(run.log.events, event.evidence, event.evidence)
        output = "".join(
            f"$ {each.command}\n{each.output}" for each in checks if isinstance(each, ev.CheckFinished)
        )
        if event.step is None:
            return BisectAnswer(event, output)
        changes, words, rewind_to = await run.checks.details_of(event.step)
        choices = [[Choice()] * len(change.proposal.hunks) for change in changes]
        diff = Review(None, is_live=False, changes=changes, choices=choices) if changes else None
        return BisectAnswer(event, output, diff, words, rewind_to)
