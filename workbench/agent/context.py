"""The objects that last as long as an open run, and those that last for one exchange.

The steps of the loop and of the tool pipeline do not take these. Each is handed the few objects that it uses.
"""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from workbench.agent.git.commit import Committer
from workbench.agent.git.worktrees import RunWorktree
from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.project.project import Project
from workbench.agent.project.toolset import Toolset
from workbench.agent.redactor import Redactor
from workbench.agent.services import Services
from workbench.agent.shell.session import ShellSession
from workbench.agent.state.journal import Journal
from workbench.agent.state.questions import Questions
from workbench.agent.tool_calls.guard_runner import GuardRunner
from workbench.agent.tool_calls.results.cache import ResultCache
from workbench.core.errors import FolderGoneError, InvalidOperationError, WorktreeGoneError
from workbench.core.run_summary import RunSummary
from workbench.workspace.paths import existing_folder


@dataclass(eq=False)
class RunContext:
    services: Services
    # This is the main agent's journal.
    journal: Journal
    questions: Questions
    shell: ShellSession
    checkpoints: Checkpoints
    worktree: RunWorktree
    committer: Committer
    cache: ResultCache = field(default_factory=ResultCache)
    # The names of the options that the user has set. A project's settings do not override these.
    options_set_by_user: set[str] = field(default_factory=set)
    has_run_session_start_hooks: bool = False

    async def recover(self) -> None:
        """Logs whatever a crash or a background job has left unrecorded. The caller must own the log."""
        await self.checkpoints.recover()
        await self.checkpoints.after_jobs()
        await self.committer.recover()


@dataclass(frozen=True)
class ExchangeContext:
    run: RunContext
    project: Project
    toolset: Toolset
    guards: GuardRunner
    hooks: HookRunner
    redact: Redactor


async def existing_working_folder(summary: RunSummary) -> Path:
    """Returns a run's working folder. If it is not there, raises an error that says what to do."""
    try:
        return await asyncio.to_thread(existing_folder, summary.folder)
    except InvalidOperationError:
        if summary.worktree:
            raise WorktreeGoneError from None
        raise FolderGoneError(summary.folder) from None
