"""Looks back at one run from the window: its past diffs, its changes, rewinds and merges."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from workbench.core import events as ev
from workbench.core.changes import ChangesScope
from workbench.core.errors import FolderGoneError, StalePlanError
from workbench.core.messages import Message
from workbench.store.blobs import Blobs
from workbench.store.log_reader import END, RunLog
from workbench.ui.review.builders import past_review
from workbench.ui.review.model import Review, Reviewed
from workbench.ui.review.plan_review import (
    ChangesReview,
    MergeReview,
    PlanReview,
    RewindRequest,
    RewindReview,
)
from workbench.util.text import one_line
from workbench.workspace.checkpoints.undo.undo_types import UndoPlan

if TYPE_CHECKING:
    from workbench.ui.controllers.run_controller import RunController


class CutPoint(NamedTuple):
    """The place where a rewind or a fork cuts a run."""

    # The last event that is kept.
    seq: int
    # The prompt that was cut off, or None if the cut is at the end of a turn.
    prompt: Message | None = None


async def find_cut_point(log: RunLog, message_seq: int, upto: int = END) -> CutPoint:
    """Return the place just before a prompt, or the end of a reply's turn."""
    (message,) = await asyncio.to_thread(log.events, message_seq, message_seq)
    if isinstance(message, ev.UserMessage):
        return CutPoint(message_seq - 1, message.message)
    later_messages = await asyncio.to_thread(log.messages_after, message_seq, 1, upto=upto)
    turn_end = later_messages[0] - 1 if later_messages else END
    last_kept = message_seq
    for event in await asyncio.to_thread(log.branch, message_seq, turn_end, upto=upto):
        if event.seq and isinstance(event, ev.ToolFinished | ev.CheckpointTaken):
            last_kept = max(last_kept, event.seq)
    return CutPoint(last_kept)


class HistoryController:
    def __init__(self, tab: "RunController", blobs: Blobs) -> None:
        self._tab = tab
        self._blobs = blobs
        # The review panel shows this in place of any approval that is waiting.
        self.review: Review | None = None
        # The prompt that the previewed rewind cuts off. It goes back into the composer.
        self._cut_prompt: Message | None = None
        # The Changes view as the user closed it, so that a stray Esc does not lose their ticks.
        self._closed_changes: ChangesReview | None = None

    @property
    def has_undone_anything(self) -> bool:
        summary = self._tab.summary
        return summary is not None and bool(summary.last_rewind or summary.restores)

    @property
    def changes_review(self) -> ChangesReview | None:
        """The Changes view, if it is open."""
        return self.review if isinstance(self.review, ChangesReview) else None

    def close(self) -> None:
        if self.changes_review:
            self._closed_changes = self.changes_review
        self.show(None)

    def open_edit(self, seq: int, call_id: str) -> None:
        """Show the diff of a past edit."""

        async def load() -> None:
            (event,) = await asyncio.to_thread(self._tab.stored_run.log.events, seq, seq)
            assert isinstance(event, Reviewed)
            review = await asyncio.to_thread(past_review, self._blobs, event)
            review.go_to_call(call_id)
            self.show(review)

        self._tab.tasks.start(load())

    def show_changes(self, scope: ChangesScope = ChangesScope.RUN, at: int | None = None) -> None:
        """Show the Changes view. For the scope of one prompt, `at` is an event of that prompt."""
        self._tab.commits.clear_outcome()
        closed = self._closed_changes
        self._closed_changes = None
        earlier = closed if closed and closed.scope is scope else None
        self._tab.tasks.start(self.load_changes(scope, at, earlier))

    async def load_changes(
        self, scope: ChangesScope, at: int | None = None, earlier: PlanReview | None = None
    ) -> None:
        log = self._tab.stored_run.log
        is_of_a_prompt = scope is not ChangesScope.COMMAND
        if at and is_of_a_prompt and not await asyncio.to_thread(log.of_types, "user.message", after=at):
            at = None
        listed = await self._tab.stored_run.list_changes(scope, at or END)
        await self._tab.commits.load()
        await self._load_and_show(
            ChangesReview(None, is_live=True, plan=listed.plan, listed=listed, at=at), earlier
        )

    def preview_merge(self, *, undoes: bool = False) -> None:
        """Show what merging the worktree into the project would do, or what undoing the last merge would."""
        self._tab.tasks.start(self._load_merge(undoes))

    def preview_rewind(self, message_seq: int) -> None:
        async def preview() -> None:
            cut = await find_cut_point(self._tab.stored_run.log, message_seq, self._tab.conversation.upto)
            self._cut_prompt = cut.prompt
            if cut.prompt:
                text = cut.prompt.text or ", ".join(media.name for media in cut.prompt.media)
                title = f"Rewind to before “{one_line(text)}”"
            else:
                title = "Rewind to the end of this turn"
            await self._load_rewind(RewindRequest(cut.seq, conversation=True, files=True), title, "Rewind")

        self._tab.tasks.start(preview())

    def preview_rewind_to(self, seq: int, title: str) -> None:
        """Offer a rewind that keeps the events up to and including `seq`."""
        self._cut_prompt = None
        self._tab.tasks.start(
            self._load_rewind(RewindRequest(seq, conversation=True, files=True), title, "Rewind")
        )

    def preview_undo_of_rewind(self, at: int | None = None) -> None:
        """Offer to reverse the latest undo, or the one that restored files at event `at`."""

        async def preview() -> None:
            self._cut_prompt = None
            opposite = await self._tab.stored_run.opposite_of_last_rewind(at)
            request = RewindRequest(opposite.to, opposite.conversation, opposite.files, opposite.restores)
            title = "Restore the files from before the undo" if opposite.restores else "Undo the rewind"
            await self._load_rewind(request, title, "Restore")

        self._tab.tasks.start(preview())

    def confirm(self) -> None:
        """Carry out the rewind, the merge or the undo that is being previewed."""
        self._tab.report("")
        match self.review:
            case RewindReview():
                self._tab.tasks.start(self._rewind(self.review))
            case MergeReview():
                self._tab.tasks.start(self._merge(self.review))
            case ChangesReview():
                self._tab.tasks.start(self._undo_unticked(self.review))

    def write_edits(self) -> None:
        """Write the user's edits of hunks in the Changes view to the files."""
        self._tab.report("")
        if review := self.changes_review:
            self._tab.tasks.start(self._write_edits(review))

    def show(self, review: Review | None) -> None:
        self.review = review
        self._tab.changed.emit()

    async def _load_and_show(self, review: PlanReview, earlier: PlanReview | None) -> None:
        await asyncio.to_thread(review.load, self._blobs)
        # Nothing that the user has not seen is written or undone, and what they left out is not committed.
        if earlier and review.writes_ticked:
            review.keep_choices_of(earlier, new_hunks="unticked")
        elif earlier and self._tab.commits.activity:
            review.keep_choices_of(earlier, new_hunks="as the file")
        elif earlier:
            review.keep_choices_of(earlier, new_hunks="ticked")
        if isinstance(review, ChangesReview):
            await self._tab.comments.load_into(review)
        self.show(review)

    async def _load_rewind(
        self, request: RewindRequest, title: str, verb: str, earlier: PlanReview | None = None
    ) -> None:
        try:
            plan = await self._tab.stored_run.plan_undo(request.to, request.restores)
        except FolderGoneError:  # The conversation can still be rewound.
            plan = UndoPlan(Path(self._tab.stored_run.summary.folder), [], {}, {}, {})
            request = replace(request, files=False)
        review = RewindReview(None, is_live=True, plan=plan, rewind=request, heading=title, verb=verb)
        await self._load_and_show(review, earlier)

    async def _load_merge(self, undoes: bool, earlier: PlanReview | None = None) -> None:
        git = self._tab.stored_run.git
        merge = await (git.plan_undo_of_merge() if undoes else git.plan_merge())
        await self._load_and_show(MergeReview(None, is_live=True, plan=merge.plan, merge=merge), earlier)

    async def _rewind(self, review: RewindReview) -> None:
        from workbench.agent.history.rewind import Rewind

        request = review.rewind
        queued = self._tab.stored_run.summary.queued
        rewind = Rewind(request.to, request.conversation, request.files, request.restores)
        try:
            async with self._tab.running_command():
                targets = await asyncio.to_thread(review.build_targets)
                await self._tab.stored_run.undo(review.plan if request.files else None, targets, rewind)
        except StalePlanError:
            await self._load_rewind(request, review.heading, review.verb, review)
            raise
        self.show(None)
        if request.conversation:
            await self._tab.draft.restore_messages(
                [self._cut_prompt, *queued] if self._cut_prompt else queued
            )

    async def _merge(self, review: MergeReview) -> None:
        try:
            async with self._tab.running_command():
                await self._tab.stored_run.git.merge(
                    review.merge, await asyncio.to_thread(review.build_targets)
                )
        except StalePlanError:
            await self._load_merge(review.merge.undoes is not None, review)
            raise
        self.show(None)

    async def _undo_unticked(self, review: ChangesReview) -> None:
        try:
            async with self._tab.running_command():
                await self._tab.stored_run.undo(review.plan, await asyncio.to_thread(review.build_targets))
        except StalePlanError:
            await self.load_changes(review.scope, review.at, review)
            raise
        await self.load_changes(review.scope, review.at)

    async def _write_edits(self, review: ChangesReview) -> None:
        try:
            async with self._tab.running_command():
                versions = await asyncio.to_thread(review.copy().edited_versions)
                failed = await self._tab.stored_run.undo(review.plan, versions, is_edit=True)
                self._tab.comments.forget_edits([path for path in versions if path not in failed])
        finally:
            await self.load_changes(review.scope, review.at, review)
