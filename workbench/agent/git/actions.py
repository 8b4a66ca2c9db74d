"""What the user can do with git in an open run. The window and the command line both call this."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Protocol, TypeVar

from workbench.agent.context import RunContext
from workbench.agent.git import publish
from workbench.agent.git.commit import CommitRequest
from workbench.agent.git.commit_message import draft_commit_message
from workbench.agent.git.git_session import ShowOutput, show_nothing
from workbench.agent.git.merge import apply_merge, plan_undo_of_merge
from workbench.agent.git.merge_planner import MergePlanner, MergeSource
from workbench.agent.git.picked_changes import PickedChanges
from workbench.agent.git.worktrees import latest_files
from workbench.core import events as ev
from workbench.core.errors import FolderGoneError, InvalidOperationError
from workbench.core.file_state import FileVersions
from workbench.util.tasks import run_shielded
from workbench.workspace.checkpoints.merge_plan import MergePlan
from workbench.workspace.git.change_list import ChangeList
from workbench.workspace.git.queries import head_commit
from workbench.workspace.git.worktrees.contents import WorktreeContents

T = TypeVar("T")


class Perform(Protocol):
    """Does some work while the run is idle and its log is owned. The run's `stop` ends that work."""

    async def __call__(self, work: Callable[[], Awaitable[T]]) -> T: ...


class GitActions:
    def __init__(self, run: RunContext, perform: Perform) -> None:
        self._run = run
        self._journal = run.journal
        self._blobs = run.services.store.blobs
        self._perform = perform

    # Commits

    def pick(self, changes: ChangeList, picks: FileVersions) -> PickedChanges:
        return PickedChanges(changes, picks, self._blobs)

    async def draft_message(self) -> str:
        return await asyncio.to_thread(draft_commit_message, self._journal.log)

    async def commit(
        self, picked: PickedChanges, message: str, new_branch: str = "", show: ShowOutput = show_nothing
    ) -> ev.CommitFinished:
        request = CommitRequest(picked, message, new_branch)
        return await self._perform(lambda: self._run.committer.commit(request, show))

    async def publish_state(self) -> publish.PublishState:
        return await asyncio.to_thread(publish.read_publish_state, self._journal.summary)

    async def push(self, branch: str | None = None, show: ShowOutput = show_nothing) -> ev.PushFinished:
        """Pushes the branch that is checked out. `branch` is the one that the user saw, if any."""
        return await self._perform(lambda: publish.push(self._journal, self._run.services, branch, show))

    async def open_pull_request(self, show: ShowOutput = show_nothing) -> ev.PullRequestOpened:
        return await self._perform(lambda: publish.open_pull_request(self._journal, self._run.services, show))

    # The worktree

    async def inspect_worktree(self) -> WorktreeContents:
        return await self._run.worktree.inspect()

    async def remove_worktree(self, *, force: bool = False) -> ev.WorktreeRemoved:
        return await self._perform(lambda: self._run.worktree.remove(force=force))

    async def ensure_worktree(self) -> None:
        await self._perform(self._run.worktree.ensure)

    async def plan_merge(self) -> MergePlan:
        """Works out how the worktree's changes get into the project. A removed worktree can be merged too."""
        return await self._plan_merge(await self.inspect_worktree())

    async def _plan_merge(self, contents: WorktreeContents) -> MergePlan:
        summary, log = self._journal.summary, self._journal.log
        assert summary.worktree
        head = summary.worktree.commit
        tree: str | None
        if await self._run.worktree.exists():
            tree = (await self._run.checkpoints.snapshot()).tree
            head = await asyncio.to_thread(head_commit, Path(summary.folder))
        elif summary.worktree_state in ("planned", "removed"):
            tree = summary.worktree.files
        else:  # Somebody has deleted the folder.
            tree = await asyncio.to_thread(latest_files, log)
        if tree is None:
            raise InvalidOperationError(
                "This run's worktree has not been created yet, so there is nothing to merge."
            )
        await self._check_project()
        source = MergeSource(tree, head, contents.uncommitted, contents.outside)
        return await asyncio.to_thread(MergePlanner(summary, log, self._blobs, source).plan)

    async def plan_undo_of_merge(self) -> MergePlan:
        await self._check_project()
        return await asyncio.to_thread(
            plan_undo_of_merge, self._journal.summary, self._journal.log, self._blobs
        )

    async def merge(self, plan: MergePlan, targets: FileVersions) -> dict[str, str]:
        """Carries out a merge or its undo. Returns why any file could not be written, by its name."""
        return await self._perform(
            lambda: run_shielded(apply_merge(self._journal, self._blobs, plan, targets))
        )

    async def unmerged_work(self) -> list[str]:
        """Names what only the worktree or its checkpoint has, and neither the project nor a commit."""
        summary = self._journal.summary
        if summary.worktree is None or summary.worktree.base is None:
            return []
        contents = await self.inspect_worktree()
        uncommitted: Collection[str] | None = contents.uncommitted
        if not await self._run.worktree.exists():
            uncommitted = await asyncio.to_thread(self._uncommitted_when_removed)
        try:
            merge = await self._plan_merge(contents)
        except FolderGoneError:
            return ["its files, which cannot be compared with the missing project"]
        unmerged = [*(undo.path for undo in merge.plan.undos), *merge.plan.impossible]
        if uncommitted is not None:
            unmerged = sorted(set(unmerged).intersection(uncommitted))
        return [*unmerged, *merge.ignored_edits, *contents.unsaved]

    def _uncommitted_when_removed(self) -> tuple[str, ...] | None:
        """Returns None if that is not known, since somebody else has deleted the folder."""
        if self._journal.summary.worktree_state != "removed":
            return None
        removal = self._journal.log.of_types("worktree.removed")[-1]
        return removal.uncommitted if isinstance(removal, ev.WorktreeRemoved) else None

    async def _check_project(self) -> None:
        project = self._journal.summary.project
        if not await asyncio.to_thread(Path(project).is_dir):
            raise FolderGoneError(project)
