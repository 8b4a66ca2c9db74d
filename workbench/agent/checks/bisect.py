"""Searches a run's steps for the one after which the check first fails."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.agent.checks.breaking_step import describe_step
from workbench.agent.checks.overlay_check import OverlayCheck
from workbench.agent.checks.process import CheckProcess
from workbench.agent.checks.run_steps import RunStep, RunSteps
from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.state.journal import Journal
from workbench.core import events as ev
from workbench.core.errors import InvalidOperationError, ToolError
from workbench.store.blobs import Blobs


class BisectProgress(NamedTuple):
    # The number of the check that begins, from 1, and how many there will be at most.
    number: int
    max_checks: int
    # What it runs on, such as "the end of the run".
    place: str


class Bisect:
    """The caller must own the run's log."""

    def __init__(
        self,
        journal: Journal,
        checkpoints: Checkpoints,
        blobs: Blobs,
        check: OverlayCheck,
        report: Callable[[BisectProgress], None],
    ) -> None:
        self._journal = journal
        self._checkpoints = checkpoints
        self._blobs = blobs
        self._check = check
        self._report = report
        # By the index of a step, the result of the check after it.
        self._results: dict[int, ev.CheckFinished] = {}
        self._max_checks = 0

    async def run(self) -> ev.BisectFinished:
        history = await asyncio.to_thread(RunSteps, self._journal.log, self._blobs)
        last = len(history.steps) - 1
        if last < 1:
            is_imported = await asyncio.to_thread(self._journal.log.of_types, "run.imported")
            since = " since it was imported" if is_imported else ""
            raise InvalidOperationError(
                f"This run has changed no file{since}, so there is no step to look for."
            )
        undos = [index for index in range(1, last) if history.steps[index].after.moment == "restore"]
        self._max_checks = _max_checks_for(last) + (1 if undos else 0)

        if not await self._fails_after(history, last):
            return self._finish(outcome="passes_at_end", evidence=self._results[last].seq)
        good, bad = 0, last
        # Work that the user has taken back may have been broken too, but is not why the check fails now.
        if undos and not await self._fails_after(history, undos[-1]):
            good = undos[-1]
        elif await self._fails_after(history, 0):
            return self._finish(outcome="fails_at_start", evidence=self._results[0].seq)
        elif undos:
            bad = undos[-1]
        while bad - good > 1:
            tries_left = self._max_checks - len(self._results)
            middle = choose_next(history.steps, good, bad, tries_left)
            if await self._fails_after(history, middle):
                bad = middle
            else:
                good = middle
        step = await asyncio.to_thread(describe_step, self._journal.log, history.steps[bad])
        return self._finish(outcome="found", step=step, evidence=self._results[bad].seq)

    async def _fails_after(self, history: RunSteps, index: int) -> bool:
        last = len(history.steps) - 1
        places = {0: "the start of the run", last: "the end of the run"}
        place = places.get(index, f"the files after step {index} of {last}")
        self._report(BisectProgress(len(self._results) + 1, self._max_checks, place))

        # The user may be editing meanwhile, so each layer is made for the folder as it is then.
        tree_now = (await self._checkpoints.snapshot()).tree
        folder = Path(self._journal.summary.folder)
        layer = await asyncio.to_thread(history.layer_of, index, folder, tree_now)
        process = CheckProcess(self._check.settings, "checkpoint", self._check.redact)
        try:
            await self._check.run(process, layer)
        finally:
            result = self._journal.emit(process.result)
        if result.outcome == "not_run":
            raise ToolError(f"The check could not be run on {place}. {result.output}")
        self._results[index] = result
        return result.has_failed

    def _finish(self, **fields: object) -> ev.BisectFinished:
        common = {"command": self._check.settings.check, "checks": len(self._results)}
        return self._journal.emit(ev.BisectFinished.model_validate(common | fields))


def _max_checks_for(step_count: int) -> int:
    """One check is for the end and one for the start. Each of the others halves the steps."""
    return 2 + (step_count - 1).bit_length()


def choose_next(steps: Sequence[RunStep], good: int, bad: int, tries_left: int) -> int:
    """Chooses a step between one that passes and one that fails, so that the tries that are left suffice.

    A real checkpoint is preferred. Half of a group of edits often fails only because the rest is missing.
    """
    reach = 1 << (tries_left - 1)
    allowed = range(max(good + 1, bad - reach), min(bad - 1, good + reach) + 1)
    middle = (good + bad) / 2
    return min(allowed, key=lambda index: (not steps[index].is_checkpoint, abs(index - middle)))
