"""Commits and pushes a tab's changes, and holds the state of the form for that."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from enum import Enum
from typing import TYPE_CHECKING

from workbench.agent.git.picked_changes import PickedChanges
from workbench.agent.git.publish import PublishState
from workbench.agent.user_tasks import WriteCommitMessage
from workbench.core import events as ev
from workbench.core.changes import ChangesScope
from workbench.core.errors import WorkbenchError
from workbench.store.drafts import CommitDraft, save_commit_draft
from workbench.ui.review.plan_review import ChangesReview

if TYPE_CHECKING:
    from workbench.agent.run import Run
    from workbench.ui.controllers.run_controller import RunController

_KEPT_OUTPUT_CHARACTERS = 20_000
_NOTHING_COMMITTED = "Open Changes and commit something first."


class Activity(Enum):
    """What the form is waiting for. The value is what it says meanwhile."""

    WRITING = "The model is writing the message…"
    COMMITTING = "Waiting for git, its hooks and any signing…"
    PUSHING = "Pushing…"
    OPENING_PULL_REQUEST = "Opening a pull request…"


class CommitController:
    def __init__(self, tab: "RunController") -> None:
        self._tab = tab
        self.message = ""
        self.new_branch = ""
        self.activity: Activity | None = None
        # Why the last action failed, or "".
        self.problem = ""
        # What git and its hooks have printed during the last action.
        self.output = ""
        self._publish: PublishState | None = None
        self._saving = asyncio.Lock()

    def attach(self, run: "Run") -> None:
        run.subscribe(self._on_event)

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.CommitDrafted):
            self.message = event.message

    async def load(self) -> None:
        """Read the draft of the message, and what there is to push."""
        async with self._saving:
            self.message = await self._tab.stored_run.git.draft_message()
        await self.load_publish_state()

    async def load_publish_state(self) -> None:
        state = await self._tab.stored_run.git.publish_state()
        if state != self._publish:
            self._publish = state
            self._tab.changed.emit()

    def clear_outcome(self) -> None:
        if not self.activity:
            self.problem = ""
            self.output = ""

    # The message

    @property
    def is_writing_message(self) -> bool:
        return self.activity is Activity.WRITING

    def edit_message(self, message: str) -> None:
        async def save(draft: CommitDraft) -> None:
            async with self._saving:
                if draft.message == self.message:  # Otherwise a later one is waiting to be written.
                    await asyncio.to_thread(save_commit_draft, self._tab.stored_run.log.directory, draft)

        self.message = message
        self._tab.tasks.start(save(CommitDraft(seq=self._tab.stored_run.seq, message=message)))

    def write_message(self) -> None:
        """Have the model write the message for the ticked changes."""

        async def write(review: ChangesReview) -> None:
            async with self._working(Activity.WRITING):
                await self._tab.stored_run.resume(WriteCommitMessage(await self._ticked_changes(review)))
                ending = await self._tab.stored_run.wait()
                if ending.error:
                    self.problem = ending.error.message

        if review := self._tab.history.changes_review:
            self._tab.tasks.start(write(review))

    # Committing

    def commit(self) -> None:
        if review := self._tab.history.changes_review:
            self._tab.tasks.start(self._commit(review))

    async def _commit(self, review: ChangesReview) -> None:
        from workbench.agent.git.commit import InseparableChangesError

        history = self._tab.history
        async with self._working(Activity.COMMITTING):
            try:
                picked = await self._ticked_changes(review)
                finished = await self._tab.stored_run.git.commit(
                    picked, self.message, self.new_branch.strip(), self._show_output
                )
            except InseparableChangesError as error:
                history.show(review.with_obstacles(error.obstacles))
                raise
            except WorkbenchError:  # The files have changed, or a hook may have changed them.
                await history.load_changes(review.scope, review.at, review)
                raise
            self.problem = finished.problem
            self.new_branch = ""
            self._tab.refresh_folder_info()
            scope = review.scope if review.scope is ChangesScope.UNCOMMITTED else ChangesScope.RUN
            await history.load_changes(scope)

    async def _ticked_changes(self, review: ChangesReview) -> PickedChanges:
        return self._tab.stored_run.git.pick(review.listed, await asyncio.to_thread(review.ticked_versions))

    # Pushing

    @property
    def why_no_push(self) -> str:
        return self._tab.why_no_git or (self._publish.why_no_push if self._publish else _NOTHING_COMMITTED)

    @property
    def why_no_pull_request(self) -> str:
        return self._tab.why_no_git or (
            self._publish.why_no_pull_request if self._publish else _NOTHING_COMMITTED
        )

    @property
    def has_something_to_publish(self) -> bool:
        """Whether the run has been committed, here or elsewhere, so that pushing is the next step."""
        review = self._tab.history.changes_review
        if self._publish is None or review is None:
            return False
        return self._tab.stored_run.summary.commits > 0 or any(step.committed for step in review.listed.steps)

    @property
    def publish_text(self) -> str:
        if self._publish is None:
            return ""
        target, why_no_push, why_no_pull_request = self._publish
        if not why_no_push:
            return f"{target.branch} is not yet on {target.remote}."
        return why_no_pull_request or f"{target.branch} is on {target.remote}."

    def push(self) -> None:
        async def push() -> None:
            async with self._working(Activity.PUSHING):
                try:
                    await self._tab.stored_run.git.push(
                        self._publish.target.branch if self._publish else None, self._show_output
                    )
                finally:
                    await self.load_publish_state()

        self._tab.tasks.start(push())

    def open_pull_request(self, open_page: Callable[[str], object]) -> None:
        async def open_it() -> None:
            async with self._working(Activity.OPENING_PULL_REQUEST):
                open_page((await self._tab.stored_run.git.open_pull_request(self._show_output)).url)

        self._tab.tasks.start(open_it())

    @asynccontextmanager
    async def _working(self, activity: Activity) -> AsyncIterator[None]:
        """Show the activity while the block runs, and afterwards its error, if it raises one."""
        self.activity = activity
        self.problem = ""
        self.output = ""
        try:
            async with self._tab.running_command():
                yield
        except WorkbenchError as error:
            if self._tab.history.changes_review is None:
                raise
            self.problem = str(error)
        finally:
            self.activity = None
            self._tab.changed.emit()

    def _show_output(self, text: str) -> None:
        self.output = (self.output + text)[-_KEPT_OUTPUT_CHARACTERS:]
        self._tab.changed.emit()
