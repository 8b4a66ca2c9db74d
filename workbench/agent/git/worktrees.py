"""Creates a run's worktree when it is needed, removes it, and brings it back."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from workbench.agent.builtin.system_prompt import describe_folder
from workbench.agent.git.git_session import git_session
from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.history.file_history import compare_trees
from workbench.agent.services import Services
from workbench.agent.shell.session import ShellSession
from workbench.agent.state.journal import Journal
from workbench.core import events as ev
from workbench.core.errors import FolderGoneError, InvalidOperationError, UnsavedWorkError, cause_of
from workbench.core.run_summary import RunSummary
from workbench.store.log_reader import RunLog
from workbench.util.atomic_files import remove_tree
from workbench.util.tasks import run_shielded
from workbench.util.text import list_names
from workbench.workspace.checkpoints.restore import parent_folders, write_changes
from workbench.workspace.checkpoints.tree import entry_at
from workbench.workspace.git.isolated import GitError
from workbench.workspace.git.queries import head_commit, named_branch_of
from workbench.workspace.git.repository import require_repository
from workbench.workspace.git.user_git import UserGit
from workbench.workspace.git.worktrees.checkout import (
    add_worktree,
    commit_of_branch,
    delete_branch_if_merged,
    fill_submodules,
    is_branch_of_run,
    remove_worktree,
)
from workbench.workspace.git.worktrees.contents import WorktreeContents, inspect_worktree
from workbench.workspace.git.worktrees.include import CopyReport, copy_included_files

_MAX_LOGGED_NAMES = 1000
_MAX_NOTICES = 10


def latest_files(log: RunLog) -> str | None:
    """Returns the tree of the latest checkpoint at which the working folder existed."""
    for event in reversed(log.of_types("checkpoint.taken")):
        if isinstance(event, ev.CheckpointTaken) and not event.folder_is_gone:
            return event.tree
    return None


async def delete_worktree_of(services: Services, run_id: str, summary: RunSummary | None) -> None:
    """Removes what a deleted run leaves behind. Its branch stays if it has commits of its own."""
    directory = services.store.worktree_directory_of(run_id)
    if summary and summary.worktree:
        with suppress(GitError):
            async with git_session(services, Path(summary.project)) as (git, _):
                await remove_worktree(git, directory / Path(summary.worktree.root).name)
                # The run may have switched to one of the user's branches.
                if is_branch_of_run(summary.worktree.branch, run_id):
                    await delete_branch_if_merged(git, summary.worktree.branch)
    with suppress(FileNotFoundError):
        await asyncio.to_thread(remove_tree, directory)


class RunWorktree:
    """The worktree of one run. The caller of a method that changes anything must own the run's log."""

    def __init__(
        self, journal: Journal, services: Services, checkpoints: Checkpoints, shell: ShellSession
    ) -> None:
        self._journal = journal
        self._services = services
        self._checkpoints = checkpoints
        self._shell = shell

    @property
    def _worktree(self) -> ev.Worktree:
        if self._journal.summary.worktree is None:
            raise InvalidOperationError("This run works in the project itself, and has no worktree.")
        return self._journal.summary.worktree

    @property
    def _folder(self) -> Path:
        return Path(self._journal.summary.folder)

    @property
    def _project(self) -> Path:
        return Path(self._journal.summary.project)

    async def exists(self) -> bool:
        is_created = self._journal.summary.worktree_state != "planned"
        return await asyncio.to_thread(os.path.isdir, self._worktree.root) and is_created

    async def ensure(self) -> None:
        """Creates the worktree, or brings it back, if the run has one that is not there."""
        summary = self._journal.summary
        if summary.worktree is None:
            return
        if await self.exists():
            if summary.worktree_state == "removed":  # A crash came between the event and the removal.
                await self._log_added(summary.worktree, CopyReport([], [], [], []))
            return
        if not await asyncio.to_thread(self._project.is_dir):
            raise FolderGoneError(summary.project)

        repository = await asyncio.to_thread(require_repository, self._project)
        async with git_session(self._services, repository.top) as (git, _):
            if summary.worktree_state != "planned":
                self._journal.emit(ev.WorktreePlanned(worktree=await self._plan_to_bring_back(git)))
            worktree = self._worktree
            root = Path(worktree.root)
            try:
                async with self._services.lock_of_repository(repository.git_dir):
                    branch = await add_worktree(git, root, worktree.branch, worktree.commit)
                    problems = await fill_submodules(git.at(root), repository.top)
                await asyncio.to_thread(self._folder.mkdir, parents=True, exist_ok=True)
            except (GitError, OSError) as error:
                raise GitError(f"The worktree could not be created. {cause_of(error)}") from None
        report = await asyncio.to_thread(copy_included_files, repository, self._project, root)
        report.problems.extend(problems)

        if branch != worktree.branch and worktree.base:
            reason = f"{worktree.branch} has moved on or is checked out elsewhere"
            report.problems.append(f"The worktree is on a new branch from its old commit, since {reason}.")

        checkout = await self._checkpoints.of_worktree()
        if worktree.files:
            report.problems.extend(
                await asyncio.to_thread(self._put_files_in_place, checkout, worktree.files)
            )
            checkout = await self._checkpoints.of_worktree()
            report = report._replace(uncommitted=[])
        await self._log_added(
            worktree.model_copy(update={"branch": branch, "base": worktree.base or checkout.tree}), report
        )

    async def _plan_to_bring_back(self, git: UserGit) -> ev.Worktree:
        worktree = self._worktree
        commit, files = worktree.commit, worktree.files
        if self._journal.summary.worktree_state != "removed":  # Somebody has deleted the folder.
            commit = await commit_of_branch(git, worktree.branch) or commit
            files = await asyncio.to_thread(latest_files, self._journal.log)
        if not await git.query("rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}"):
            commit = await git.query("rev-parse", "HEAD")
        return worktree.model_copy(update={"commit": commit, "files": files})

    def _put_files_in_place(self, checkout: ev.CheckpointTaken, tree: str) -> list[str]:
        """Turns the fresh checkout into the files of a checkpoint. Returns a message if any is missing."""
        blobs = self._services.store.blobs
        step = compare_trees(checkout.tree, tree, blobs)
        # The checkpoint says nothing about a submodule that was not checked out then.
        kept = tuple(
            prefix for prefix in checkout.heads or () if prefix and not entry_at(blobs, tree, f"{prefix}.git")
        )
        files = {
            path: change
            for path, change in step.files.items()
            if not path.startswith(kept) and not (change.after and change.after.kind == "other")
        }
        failed = write_changes(self._folder, files, step.folders, blobs, self._journal.log.id)
        return [f"These files could not be put in place: {list_names(failed)}."] if failed else []

    async def _log_added(self, worktree: ev.Worktree, report: CopyReport) -> None:
        options = self._journal.summary.options
        fields = await asyncio.to_thread(
            describe_folder, self._services.home, self._folder, options, self._project
        )
        self._journal.emit(
            ev.WorktreeAdded(
                worktree=worktree,
                copied=tuple(report.copied[:_MAX_LOGGED_NAMES]),
                uncommitted=tuple(report.uncommitted[:_MAX_LOGGED_NAMES]),
                ignored=tuple(report.ignored[:_MAX_LOGGED_NAMES]),
                **fields,
            )
        )
        for problem in report.problems[:_MAX_NOTICES]:
            self._journal.emit(ev.Notice(text=problem))

    async def inspect(self) -> WorktreeContents:
        """Says what the worktree holds beyond its branch. It changes nothing."""
        if not await self.exists():
            return WorktreeContents([], [], [], [])
        snapshot = await self._checkpoints.snapshot()
        root, blobs = Path(self._worktree.root), self._services.store.blobs
        return await asyncio.to_thread(inspect_worktree, root, self._folder, snapshot, blobs)

    async def remove(self, *, force: bool) -> ev.WorktreeRemoved:
        """Raises UnsavedWorkError, unless forced, if the worktree has work that no checkpoint can keep."""
        worktree = self._worktree
        if self._journal.summary.worktree_state in ("planned", "removed"):
            raise InvalidOperationError("This run's worktree is not there at present.")
        if self._shell.jobs.running:
            raise InvalidOperationError("Stop the run's background jobs before you remove its worktree.")
        contents = await self.inspect()
        if contents.unsaved and not force:
            raise UnsavedWorkError(f"Removing the worktree would destroy {'; '.join(contents.unsaved[:10])}.")

        async with git_session(self._services, self._project) as (git, _):
            if await self.exists():
                checkpoint = await self._checkpoints.of_worktree()
                await asyncio.to_thread(self._sync_files, checkpoint.tree, contents.uncommitted)
                commit, branch = await asyncio.to_thread(
                    lambda: (head_commit(self._folder), named_branch_of(self._folder))
                )
                changes = {
                    "commit": commit or worktree.commit,
                    "branch": branch or worktree.branch,
                    "files": checkpoint.tree,
                }
                worktree = worktree.model_copy(update=changes)
                uncommitted = tuple(contents.uncommitted)
            else:
                worktree = await self._plan_to_bring_back(git)
                uncommitted = None
            removed = self._journal.emit(
                ev.WorktreeRemoved(
                    worktree=worktree,
                    uncommitted=uncommitted,
                    ignored=tuple(contents.ignored[:_MAX_LOGGED_NAMES]),
                )
            )
            await self._journal.sync()
            await self._shell.aclose()  # Its sandbox has the folder mounted.
            await run_shielded(remove_worktree(git, Path(worktree.root)))
        return removed

    def _sync_files(self, tree: str, paths: list[str]) -> None:
        """Makes a checkpoint survive a power cut, as far as it is about to be the only copy."""
        blobs = self._services.store.blobs
        names = {tree}
        for path in set(paths).union(*map(parent_folders, paths)):
            entry = entry_at(blobs, tree, path)
            if entry and entry.kind in ("file", "folder"):
                names.add(entry.ref)
        blobs.sync(names)

    async def reconnect(self) -> None:
        """Tells git where the worktree and its repository are, after the project has moved."""
        if await self.exists():
            async with git_session(self._services, self._project) as (git, _):
                await git.run("worktree", "repair", "--", self._worktree.root)
