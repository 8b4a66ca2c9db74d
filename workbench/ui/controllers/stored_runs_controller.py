"""Imports, exports, forks and deletes the runs in the store."""

import asyncio
from collections.abc import Container, Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.agent.engine import Engine
from workbench.core.errors import InvalidOperationError, WorkbenchError
from workbench.core.messages import Message
from workbench.core.run_summary import RunListItem
from workbench.store.import_export.export import ExportFormat
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.controllers.tab.history_controller import find_cut_point
from workbench.util.text import pluralize

if TYPE_CHECKING:
    from workbench.ui.controllers.open_runs import OpenRuns


class StoredRunsController:
    def __init__(self, engine: Engine, open_runs: "OpenRuns") -> None:
        self._engine = engine
        self._open_runs = open_runs

    async def import_runs(self, path: Path) -> None:
        """Import a bundle or another agent's runs, and open the first of them."""
        open_runs = self._open_runs
        report = await self._engine.import_runs(path, open_runs.settings_controller.new_run_options)
        open_runs.reload()
        run_ids = report.added + report.known
        if run_ids:
            await open_runs.open_run(run_ids[0])
        if report.failures:
            count = pluralize(len(report.failures), "run")
            raise InvalidOperationError(f"{count} could not be imported. {report.failures[0]}")

    async def export(self, run_id: str, export_format: ExportFormat, path: Path) -> str:
        """Write the run to a file. Return what the user should know about what was left out, or ""."""
        from workbench.agent.history.export import export_run

        store = self._engine.store

        def write() -> str:
            # The log is opened anew, since the run's tab may be closed meanwhile.
            with closing(store.open(run_id)) as log:
                return export_run(self._engine.home, log, store.blobs, export_format, path)

        return await asyncio.to_thread(write)

    async def fork(
        self, tab: RunController, message_seq: int | None = None, *, in_worktree: bool = False
    ) -> None:
        """Open a copy of the tab's run, whole or up to a message.

        If the message is a prompt, the copy ends just before it, and the prompt becomes the copy's draft.
        """
        if not message_seq:
            await self._open_fork(tab, in_worktree=in_worktree)
            return
        log = tab.log
        assert log, "only a stored run has messages"
        branch_end = await asyncio.to_thread(log.branch_holding, message_seq)
        cut = await find_cut_point(log, message_seq, branch_end)
        await self._open_fork(tab, at=cut.seq, prompt=cut.prompt, in_worktree=in_worktree)

    async def restore_checkpoint(self, tab: RunController, seq: int, empty_folder: Path) -> None:
        """Write a checkpoint's files into an empty folder, and open a fork of the run that works there."""
        await self._open_fork(tab, at=seq, into=empty_folder)

    async def unmerged_work(self, runs: Iterable[RunListItem]) -> dict[str, list[str]]:
        """Return, by the run's id, the work that deleting the runs would destroy with their worktrees."""
        found = {}
        for run in runs:
            is_unreadable = not run.folder
            if (run.in_worktree or is_unreadable) and (work := await self._engine.unmerged_work(run.id)):
                found[run.id] = work
        return found

    async def delete(self, run_ids: Iterable[str], confirmed_unmerged: Container[str] = ()) -> None:
        """A run with unmerged work is deleted only if the user has been told of that, and has confirmed."""
        failures = []
        for run_id in run_ids:
            tab = self._open_runs.tab_of(run_id)
            if tab and tab.is_idle:
                await self._open_runs.close(tab)
            try:
                await self._engine.delete_run(run_id, force=run_id in confirmed_unmerged)
            except WorkbenchError as error:
                failures.append(error)
        self._open_runs.reload()
        if failures:
            count = pluralize(len(failures), "run")
            raise InvalidOperationError(f"{count} could not be deleted. {failures[0]}")

    async def _open_fork(
        self,
        tab: RunController,
        at: int | None = None,
        into: Path | None = None,
        prompt: Message | None = None,
        in_worktree: bool = False,
    ) -> None:
        fork = await tab.create_fork(at, into, in_worktree)
        fork_tab = await self._open_runs.show_in_new_tab(fork)
        fork_tab.keeps_tab = True
        self._open_runs.reload()
        if prompt:
            await fork_tab.draft.restore_messages([prompt])
