"""Creates and opens runs. The window and the command line both start here.

The window creates the engine before it shows its panels. So what only an open run needs, which is most of
Workbench, is imported on first use.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, closing
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.agent.git.worktree_plan import plan_worktree
from workbench.agent.services import Services
from workbench.agent.tour import SAMPLE_FOLDER_NAME, copy_sample_project
from workbench.config.app_dirs import AppDirs
from workbench.core.errors import UnsavedWorkError
from workbench.core.events import UNFINISHED, RunCreated, WorktreePlanned
from workbench.core.options import Options
from workbench.core.run_summary import RunListItem, digest_of_prompt
from workbench.providers.api_keys import secrets_for, without_keys, without_likely_keys
from workbench.providers.http import Http
from workbench.store.log_reader import RunLog
from workbench.store.store import Store, new_run_id
from workbench.util.text import list_names, one_line
from workbench.workspace.git.queries import named_branch_of
from workbench.workspace.paths import existing_folder

if TYPE_CHECKING:
    from workbench.agent.backend import BackendFactory
    from workbench.agent.history.fork_import import ImportReport
    from workbench.agent.run import Run

# A title is made from this many characters of the first prompt.
_TITLE_SOURCE_CHARACTERS = 5000


class Engine:
    def __init__(
        self, home: AppDirs, *, attended: bool, create_backend: "BackendFactory | None" = None
    ) -> None:
        """`attended` says whether anybody is there to answer a question."""
        self.home = home
        self.store = Store(home.data)
        self.services = Services(home, self.store, attended, Http(shares_thread=attended))
        self._create_backend = create_backend

    async def aclose(self) -> None:
        await self.services.aclose()

    async def create_run(
        self, project: Path, options: Options, first_prompt: str, *, in_worktree: bool = False
    ) -> "Run":
        """Stores a new run, with a title from the prompt. Nothing is sent yet, and no worktree created."""

        def create_log() -> RunLog:
            from workbench.providers.registry import check_options

            check_options(options)
            folder = existing_folder(project)
            run_id = new_run_id()
            if not in_worktree:
                return self.store.create([self._first_event(run_id, folder, options, first_prompt)])
            plan = plan_worktree(self.store, folder, run_id, self._title_for(first_prompt, options))
            created = self._first_event(run_id, plan.working_folder, options, first_prompt, folder)
            planned = WorktreePlanned(run=run_id, time=created.time, seq=2, worktree=plan.worktree)
            return self.store.create([created, planned])

        return await self._open(create_log)

    async def create_tour(self, options: Options, first_prompt: str) -> "Run":
        """Stores a run whose sample project lies beside its log, and so lasts as long as the run."""

        def create_log() -> RunLog:
            run_id = new_run_id()
            folder = self.store.directory_of(run_id).resolve() / SAMPLE_FOLDER_NAME
            event = self._first_event(run_id, folder, options, f"Tour: {first_prompt}")
            return self.store.create([event], populate=copy_sample_project)

        return await self._open(create_log)

    async def open_run(self, run_id: str, *, check_all: bool = False) -> "Run":
        """Opens a stored run. `check_all` looks for damage in the whole log, which takes longer."""
        return await self._open(lambda: self.store.open(run_id, check_all=check_all))

    async def fork(
        self, run: "Run", at: int | None = None, into: Path | None = None, *, in_worktree: bool = False
    ) -> "Run":
        """Copies a run up to event `at`. In a worktree or `into` a folder, it gets the files as they were."""

        def create_log() -> RunLog:
            from workbench.agent.history.fork_import import fork

            # This opens the log anew, since the run may be closed meanwhile.
            with closing(self.store.open(run.log.id)) as log:
                return fork(self.store, self.home, log, at, into, in_worktree)

        copy = await self._open(create_log)
        try:
            if copy.summary.worktree:
                await copy.git.ensure_worktree()
        except BaseException:
            await copy.aclose()
            raise
        return copy

    async def unmerged_work(self, run_id: str) -> list[str]:
        """Names the work that deleting the run would destroy with its worktree or its agent's overlay."""
        from workbench.agent.acp.layer import AgentLayer

        if await asyncio.to_thread(lambda: AgentLayer(self.store.directory_of(run_id)).has_changes()):
            return ["changes of its agent that you have not reviewed"]
        summary = await asyncio.to_thread(self.store.summary_of, run_id)
        if summary is None:
            has_worktree = await asyncio.to_thread(self.store.worktree_directory_of(run_id).exists)
            return ["its worktree, which cannot be checked"] if has_worktree else []
        if summary.worktree is None:
            return []
        async with aclosing(await self.open_run(run_id)) as run:
            return await run.git.unmerged_work()

    async def delete_run(self, run_id: str, *, force: bool = False) -> None:
        """Deletes a run and its worktree. Unless forced, it raises UnsavedWorkError for unmerged work."""
        from workbench.agent.git.worktrees import delete_worktree_of

        run_id = await asyncio.to_thread(self.store.find, run_id)
        if not force and (work := await self.unmerged_work(run_id)):
            raise UnsavedWorkError(
                f"Run {run_id} has work that is neither merged nor committed: {list_names(work)}."
            )
        summary = await asyncio.to_thread(self.store.summary_of, run_id)
        await asyncio.to_thread(self.store.delete, run_id)
        await delete_worktree_of(self.services, run_id, summary)

    async def import_runs(self, path: Path, options: Options) -> "ImportReport":
        """Imports the runs at that path. They get these options, but none that lets a call run unasked."""
        from workbench.agent.history.fork_import import import_runs

        cautious = options.changed(
            mode="ask", allow=(), added_folders=(), trusted="", trusted_for_agents=None
        )
        return await asyncio.to_thread(import_runs, self.store, self.home, path, cautious)

    async def _open(self, open_log: Callable[[], RunLog]) -> "Run":
        def open_run() -> "Run":
            from workbench.agent.backend_switch import BackendSwitch
            from workbench.agent.run import Run

            log = open_log()
            try:
                return Run(log, self.services, self._create_backend or BackendSwitch)
            except BaseException:
                log.close()
                raise

        return await asyncio.to_thread(open_run)

    def _first_event(
        self, run_id: str, folder: Path, options: Options, prompt: str, project: Path | None = None
    ) -> RunCreated:
        from workbench.agent.builtin.system_prompt import describe_folder

        return RunCreated(
            run=run_id,
            time=time.time(),
            seq=1,
            title=self._title_for(prompt, options),
            branch=named_branch_of(project or folder),
            options=options,
            prompt_digest=digest_of_prompt(prompt),
            **describe_folder(self.home, folder, options, project),
        )

    def _title_for(self, prompt: str, options: Options) -> str:
        title = prompt.lstrip()[:_TITLE_SOURCE_CHARACTERS]
        return one_line(without_likely_keys(without_keys(title, secrets_for(self.home, options.base_url))))


def find_duplicate_run(runs: list[RunListItem], folder: Path, prompt: str) -> RunListItem | None:
    """Returns the first listed run in that folder that began with this prompt and did not finish."""
    digest = digest_of_prompt(prompt)
    for run in runs:
        if run.project == str(folder) and run.prompt_digest == digest and run.status in UNFINISHED:
            return run
    return None
