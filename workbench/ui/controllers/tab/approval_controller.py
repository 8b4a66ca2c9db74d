"""Holds the review that a run is waiting on, saves the user's work on it, and sends the answer."""

import asyncio
import time
from typing import TYPE_CHECKING, cast, get_args

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from workbench.core import events as ev
from workbench.core.proposals import Answer, ModeAfterPlan
from workbench.core.rules import Scope
from workbench.store.blobs import Blobs
from workbench.store.drafts import ReviewDraft, save_review_draft
from workbench.ui.review.builders import live_review, saved_review
from workbench.ui.review.model import Review

if TYPE_CHECKING:
    from workbench.agent.run import Run
    from workbench.ui.controllers.run_controller import RunController


def _choice_for(text: str, review: Review) -> str:
    """Return the choice that a number alone stands for, and any other text as it is."""
    choices = review.action.choices if review.action else ()
    by_number = {str(number): choice for number, choice in enumerate(choices, 1)}
    return text if text in choices else by_number.get(text, text)


class ApprovalController:
    """The part of a `RunController` that deals with approvals. Widgets reach it through that class."""

    def __init__(self, tab: "RunController", run: "Run", blobs: Blobs) -> None:
        self._tab = tab
        self._run = run
        self._blobs = blobs
        self.review: Review | None = None
        self._last_answered: Review | None = None
        self._last_answered_at = 0.0
        # The review that was waiting when Workbench last ended.
        self._interrupted: Review | None = None
        # The user's choices as they were last saved, or are about to be.
        self._draft: ReviewDraft | None = None
        self._saving = asyncio.Lock()
        # While this runs, the review cannot be answered.
        self._double_click_guard = QTimer(tab, singleShot=True)
        self._double_click_guard.timeout.connect(tab.changed)

    @property
    def can_answer(self) -> bool:
        return self.review is not None and not self._double_click_guard.isActive()

    async def load_interrupted_review(self) -> None:
        """Read the saved choices, so that they are back when the run asks the same question again."""
        self._interrupted = await asyncio.to_thread(saved_review, self._run.log, self._blobs)

    def show(self, event: ev.ApprovalRequested) -> None:
        review = live_review(event, self._run.proposed_changes)
        answered = self._last_answered
        if self._interrupted and review.is_about_same_calls_as(self._interrupted):
            if review.about == "question" and review.action != self._interrupted.action:
                self._interrupted.note = ""  # It was the answer to an earlier part.
            review.inherit(self._interrupted)
            self._interrupted = None
        elif event.stale and answered and answered.changes and review.is_about_same_calls_as(answered):
            review.inherit(answered)
        self.review = review
        self._last_answered = None
        self.save_draft()
        # The second half of a double click or of a repeated key press was meant for the previous question.
        elapsed_milliseconds = round((time.monotonic() - self._last_answered_at) * 1000)
        remaining_milliseconds = QApplication.doubleClickInterval() - elapsed_milliseconds
        if remaining_milliseconds > 0:
            self._double_click_guard.start(remaining_milliseconds)

    def hide(self) -> None:
        self.review = None

    def end_exchange(self) -> None:
        self.review = None
        self._interrupted = None

    def answer(self, approved: bool, *, preview: bool, always: Scope | None, for_real: bool) -> None:
        review = self.review
        question = self._run.question
        if review is None or question is None:
            return
        self._last_answered = review
        self._last_answered_at = time.monotonic()
        is_edited_plan = review.about == "plan" and not review.is_text_empty
        answer = Answer(
            approved=approved,
            note=_choice_for(review.note.strip(), review),
            choices=tuple(map(tuple, review.choices)),
            altered=review.edited_text if approved or preview or is_edited_plan else None,
            always=always,
            preview=preview,
            runs_for_real=for_real or None,
            mode=review.mode_after_plan if approved and review.about == "plan" else None,
        )
        self._run.answer(question, answer)

    def follow_mode(self, mode: str) -> None:
        """A mode that the user sets while a plan waits is the one that they want to carry it out in."""
        if self.review and self.review.about == "plan" and mode in get_args(ModeAfterPlan):
            self.review.mode_after_plan = cast(ModeAfterPlan, mode)

    @property
    def has_question(self) -> bool:
        return self.review is not None and self.review.about == "question" and self._run.question is not None

    def answer_question(self, text: str) -> None:
        """Answer the agent's question with a text, followed by whatever is in the panel's own field."""
        assert self.review
        self.review.note = f"{_choice_for(text, self.review)}\n{self.review.note}"
        self.answer(True, preview=False, always=None, for_real=False)

    def save_draft(self) -> None:
        review = self.review
        if review is None or review.event is None:
            return
        was_saved = self._draft is not None and self._draft.question == review.event.seq
        if not (review.is_touched or was_saved):
            return
        draft = review.draft
        if draft != self._draft:
            self._draft = draft
            self._tab.tasks.start(self._write(draft))

    async def _write(self, draft: ReviewDraft) -> None:
        async with self._saving:
            if draft is self._draft:  # Otherwise a later one is waiting to be written.
                await asyncio.to_thread(save_review_draft, self._run.log.directory, draft)
