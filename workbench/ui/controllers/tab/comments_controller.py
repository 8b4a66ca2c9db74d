"""Holds the comments and unsaved edits of the Changes view, has a reviewer add findings, and sends them."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from workbench.agent.user_tasks import ReviewChanges
from workbench.core import events as ev
from workbench.core.changes import ChangesScope
from workbench.store.drafts import ChangesDraft, Comment, load_changes_draft, save_changes_draft
from workbench.ui.review.comments.lines import (
    annotation_of,
    comment_for_edit,
    edits_with_those_of,
    follow_lines,
    new_comment,
    prompt_for,
    restore_edits,
)
from workbench.ui.review.diff.annotations import DiffLine
from workbench.ui.review.plan_review import ChangesReview

if TYPE_CHECKING:
    from workbench.agent.run import Run
    from workbench.ui.controllers.run_controller import RunController


class CommentsController:
    def __init__(self, tab: "RunController") -> None:
        self._tab = tab
        self._draft = ChangesDraft()
        self._saving = asyncio.Lock()
        self.is_reviewing = False

    async def attach(self, run: "Run") -> None:
        self._draft, notice = await asyncio.to_thread(load_changes_draft, run.log.directory)
        if notice:
            self._tab.report(notice)

    @property
    def _review(self) -> ChangesReview | None:
        return self._tab.history.changes_review

    @property
    def to_send(self) -> list[Comment]:
        return [comment for comment in self._draft.comments if comment.text and not comment.is_finding]

    @property
    def findings(self) -> list[Comment]:
        """The reviewer's findings that the user has neither kept nor dismissed."""
        return [comment for comment in self._draft.comments if comment.is_finding]

    async def load_into(self, review: ChangesReview) -> None:
        """Give a Changes view that is about to be shown its comments and its unsaved edits."""
        await self._add_new_findings()
        comments = [follow_lines(comment, review) for comment in self._draft.comments if comment.text]
        self._update(comments=tuple(comments))
        if review.scope is not ChangesScope.UNCOMMITTED:
            # An edit that has lost its hunk becomes a comment, so that the user's text is not lost with it.
            for edit in restore_edits(review, self._draft.edits):
                self._update(
                    comments=(*self._draft.comments, comment_for_edit(self._next_id(), edit)),
                    edits=tuple(other for other in self._draft.edits if other != edit),
                )
        self._annotate(review)

    # Comments

    def comment(self, comment_id: int) -> Comment | None:
        return next((comment for comment in self._draft.comments if comment.id == comment_id), None)

    def add(self, file: int, lines: Sequence[DiffLine]) -> Comment:
        """Add an empty comment on lines of the Changes view."""
        assert self._review
        comment = new_comment(self._next_id(), self._review.changes[file], lines)
        self._update(comments=(*self._draft.comments, comment))
        return comment

    def change(self, comment_id: int, **changes: object) -> None:
        comments = [
            comment.model_copy(update=changes) if comment.id == comment_id else comment
            for comment in self._draft.comments
        ]
        self._update(comments=tuple(comments))

    def remove(self, *comment_ids: int) -> None:
        self._update(comments=tuple(each for each in self._draft.comments if each.id not in comment_ids))

    def send(self) -> None:
        """Send all comments as one prompt. They stay until it is stored, so that a failure loses none."""
        self._tab.report("")
        self._tab.tasks.start(self._send())

    async def _send(self) -> None:
        tab = self._tab
        async with tab.running_command():
            comments = self.to_send
            if not comments or tab.project_folder is None:
                return
            rules = (await tab.project.load(tab.project_folder)).rules
            policy = await rules.policy(tab.options)
            prompt = await asyncio.to_thread(
                prompt_for, comments, lambda path: policy.may_quote(str(rules.working_folder / path))
            )
            run = await tab.prepare_run(prompt)
            await run.send(prompt)
            self.remove(*(comment.id for comment in comments))

    # The reviewer

    def ask_reviewer(self) -> None:
        async def review(changes: ChangesReview) -> None:
            self.is_reviewing = True
            try:
                async with self._tab.running_command():
                    await self._tab.stored_run.resume(ReviewChanges(changes.changes))
                await self._tab.stored_run.wait()
                await self._add_new_findings(is_fresh=True)
            finally:
                self.is_reviewing = False
                self._tab.changed.emit()

        if self._review:
            self._tab.report("")
            self._tab.tasks.start(review(self._review))

    async def _add_new_findings(self, *, is_fresh: bool = False) -> None:
        """Take the findings from the log, which has them even if Workbench was killed at once."""
        # A fork has the log without the comments, and must not bring back findings from earlier prompts.
        types = ["review.finished"] if is_fresh else ["review.finished", "user.message"]
        events = await asyncio.to_thread(
            self._tab.stored_run.log.of_types, *types, after=self._draft.last_review
        )
        review = events[-1] if events else None
        if not isinstance(review, ev.ReviewFinished) or (review.seq or 0) <= self._draft.last_review:
            return
        known = {(comment.path, comment.line, comment.text) for comment in self._draft.comments}
        findings = [each for each in review.findings if (each.path, each.line, each.text) not in known]
        added = [_as_comment(number, finding) for number, finding in enumerate(findings, self._next_id())]
        self._update(comments=(*self._draft.comments, *added), last_review=review.seq)

    # Edits of hunks

    def save_edits(self) -> None:
        """Remember the edits in the Changes view, until the user has them written to the files."""
        if self._review and self._review.scope is not ChangesScope.UNCOMMITTED:
            self._update(edits=edits_with_those_of(self._review, self._draft.edits))

    def forget_edits(self, paths: Sequence[str]) -> None:
        self._update(edits=tuple(edit for edit in self._draft.edits if edit.path not in paths))

    # The draft

    def _next_id(self) -> int:
        return max((comment.id for comment in self._draft.comments), default=0) + 1

    def _annotate(self, review: ChangesReview) -> None:
        comments = [annotation_of(comment, review) for comment in self._draft.comments]
        review.annotate(comments, review.check_messages)

    def _update(self, **changes: object) -> None:
        draft = self._draft.model_copy(update=changes)
        if draft == self._draft:
            return
        self._draft = draft
        self._tab.tasks.start(self._write(draft))
        if self._review and "comments" in changes:
            self._annotate(self._review)
            self._tab.changed.emit()

    async def _write(self, draft: ChangesDraft) -> None:
        async with self._saving:
            if draft is self._draft:  # Otherwise a later one is waiting to be written.
                await asyncio.to_thread(save_changes_draft, self._tab.stored_run.log.directory, draft)


def _as_comment(comment_id: int, finding: ev.Finding) -> Comment:
    return Comment(
        id=comment_id,
        path=finding.path,
        line=finding.line,
        last_line=finding.line + max(len(finding.lines) - 1, 0),
        lines=finding.lines,
        text=finding.text,
        is_finding=True,
    )
