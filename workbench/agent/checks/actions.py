"""What the user can do with the check in an open run. The window and the command line both call this."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from workbench.agent.checks.bisect import Bisect, BisectProgress
from workbench.agent.checks.breaking_step import StepDetails, read_step_details
from workbench.agent.checks.overlay_check import OverlayCheck
from workbench.agent.checks.process import CheckProcess, ShowOutput
from workbench.agent.context import RunContext, existing_working_folder
from workbench.agent.git.actions import Perform
from workbench.core import events as ev
from workbench.core.options import Options
from workbench.util.tasks import run_shielded
from workbench.workspace.sandbox.layer import Layer


class LastCheck(NamedTuple):
    result: ev.CheckFinished
    # Whether the files are still those that it left behind.
    is_current: bool


class CheckActions:
    def __init__(
        self,
        run: RunContext,
        options: Callable[[], Options],
        perform: Perform,
        log_event: Callable[[ev.Event], Awaitable[None]],
    ) -> None:
        self._run = run
        self._journal = run.journal
        self._options = options
        self._perform = perform
        self._log_event = log_event

    async def _load(self, folder: Path, options: Options) -> OverlayCheck:
        project = Path(self._journal.summary.project)
        return await OverlayCheck.load(self._run.services, self._run.shell, project, folder, options)

    async def check_layer(self, layer: Layer, subject: ev.CheckSubject, show: ShowOutput) -> ev.CheckFinished:
        """Runs the check with the layer over its folder, whatever the run is doing. Cancelling stops it."""
        check = await self._load(layer.folder, self._options())
        process = CheckProcess(check.settings, subject, check.redact, show)

        async def log_result() -> None:
            await self._log_event(process.result)

        try:
            await check.run(process, layer)
        finally:
            await run_shielded(log_result())
        return process.result

    async def bisect(
        self, report: Callable[[BisectProgress], None], command: str | None = None
    ) -> ev.BisectFinished:
        """Finds the step after which the check first fails. `command` replaces the project's check."""
        run = self._run

        async def search() -> ev.BisectFinished:
            folder = await existing_working_folder(self._journal.summary)
            options = self._options() if command is None else self._options().changed(check=command)
            check = await self._load(folder, options)
            return await Bisect(self._journal, run.checkpoints, run.services.store.blobs, check, report).run()

        return await self._perform(search)

    async def details_of(self, step: ev.BreakingStep) -> StepDetails:
        journal = self._journal
        blobs = self._run.services.store.blobs
        return await asyncio.to_thread(
            read_step_details, journal.log, blobs, Path(journal.summary.folder), step
        )

    async def last_final_check(self) -> LastCheck | None:
        """Returns the latest check that ran to its end when the agent finished."""
        for event in reversed(await asyncio.to_thread(self._journal.log.since_import, "check.finished")):
            if isinstance(event, ev.CheckFinished) and event.tree:
                return LastCheck(event, (await self._run.checkpoints.snapshot()).tree == event.tree)
        return None
