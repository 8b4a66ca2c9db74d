"""Runs the project's check on a review's ticked hunks, and saves the check's settings."""

import asyncio
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.agent.engine import Engine
from workbench.config.check_settings import CheckSettings
from workbench.core.errors import WorkbenchError
from workbench.core.events import CheckFinished, CheckSubject
from workbench.core.proposals import Choice
from workbench.ui.review.checks.layer import layer_of
from workbench.ui.review.checks.state import (
    ReviewCheck,
    describe_comparison,
    describe_selection,
    messages_for,
    selection_of,
)
from workbench.ui.review.model import Review
from workbench.ui.review.plan_review import ChangesReview, PlanReview
from workbench.workspace.checks.suggest import Suggestion, suggest_check
from workbench.workspace.sandbox.layer import Layer

if TYPE_CHECKING:
    from workbench.ui.controllers.run_controller import RunController

_LIVE_CHARACTERS = 8000


class CheckController:
    def __init__(self, engine: Engine, tab: "RunController") -> None:
        self._services = engine.services
        self._blobs = engine.store.blobs
        self._tab = tab
        # The open reviews that can be checked, each with its latest check.
        self._checks: dict[Review, ReviewCheck | None] = {}
        self._why_no_overlay = ""
        tab.changed.connect(self._follow_reviews)

    def close(self) -> None:
        """Stop every check. Call it once the tab is closing, so that none starts again."""
        self._follow_reviews()

    # Settings

    async def read_settings(self) -> CheckSettings:
        assert self._tab.project_folder
        project = await self._tab.project.load(self._tab.project_folder)
        return await asyncio.to_thread(project.check_settings, self._tab.options)

    async def suggest(self) -> Suggestion | None:
        assert self._tab.folder
        return await asyncio.to_thread(suggest_check, self._tab.folder)

    async def has_untrusted_check(self) -> bool:
        assert self._tab.project_folder
        project = await self._tab.project.load(self._tab.project_folder)
        return await asyncio.to_thread(project.has_untrusted_check)

    async def save_settings(self, settings: CheckSettings) -> None:
        """Save the project's settings. A command from --check stays this run's, unless it is edited."""
        tab = self._tab
        assert tab.project_folder
        project = await tab.project.load(tab.project_folder)
        is_command_of_run = tab.options.check is not None and settings.check == tab.options.check.strip()
        if is_command_of_run:
            lasting = await asyncio.to_thread(project.check_settings, tab.options.changed(check=None))
            settings = settings.model_copy(update={"check": lasting.check})
        await asyncio.to_thread(project.save_check_settings, settings)
        if tab.options.check is not None and not is_command_of_run:
            tab.change_options(check=None)

    # The review in front

    @property
    def current(self) -> ReviewCheck | None:
        review = self._tab.review
        return self._checks.get(review) if review and review.shows_diff else None

    @property
    def is_offered(self) -> bool:
        review = self._tab.review
        return review in self._checks and review.shows_diff

    @property
    def why_unavailable(self) -> str:
        review = self._tab.review
        return (self._why_no_overlay or review.edit_error) if review and self.is_offered else ""

    @property
    def can_compare(self) -> bool:
        check = self.current
        return check is not None and check.has_failed and not check.is_running and not check.baseline

    @property
    def can_deny_with_failure(self) -> bool:
        return self.current is not None and self.current.has_failed and self._tab.can_answer

    def start(self, review: Review) -> None:
        """Check the review's hunks as they are ticked and edited now."""
        if review in self._checks:
            self._cancel(self._checks[review])
            check = ReviewCheck(review, selection_of(review))
            self._checks[review] = check
            self._start_task(check, self._check_ticked(check, review.copy()))

    def compare(self) -> None:
        """Check the files without the changes, to tell whether the failure is older than they are."""
        if check := self.current:
            self._start_task(check, self._check_without_changes(check))

    def stop(self) -> None:
        self._cancel(self.current)

    def deny_with_failure(self) -> None:
        from workbench.agent.checks.failure_text import describe_failure

        check = self.current
        if check is None or check.result is None:
            return
        paragraphs = [
            check.review.note.strip(),
            describe_selection(check.review),
            describe_failure(check.result),
        ]
        if check.baseline:
            paragraphs.append(describe_comparison(check.baseline))
        check.review.note = "\n".join(paragraphs).strip()
        self._tab.answer(approved=False)

    def update_messages(self) -> None:
        """Show the check's messages in each diff. How they look depends on the ticks."""
        for review, check in self._checks.items():
            review.annotate(review.comments, check.annotations if check else [])

    # Following the reviews

    def _follow_reviews(self) -> None:
        """Stop the check of a review that has closed, and prepare one that has opened."""
        tab = self._tab
        shown = () if tab.is_closing else (tab.waiting_review, tab.history.review)
        reviews = [review for review in shown if review and review.is_live and review.changes]
        for review in self._checks.keys() - reviews:
            self._cancel(self._checks.pop(review))
        for review in reviews:
            if review not in self._checks:
                self._checks[review] = None
                tab.tasks.start(self._prepare(review))
        self.update_messages()

    async def _prepare(self, review: Review) -> None:
        from workbench.agent.shell.overlays import why_no_overlay

        problem = await why_no_overlay(self._services, self._folder_of(review), "A check before Apply")
        if problem != self._why_no_overlay:
            self._why_no_overlay = problem
            self._tab.changed.emit()
        if isinstance(review, ChangesReview):
            await self._show_final_check(review)
        elif not problem:
            settings = await self.read_settings()
            if settings.check and settings.check_on_review and not self._checks.get(review):
                self.start(review)

    async def _show_final_check(self, review: ChangesReview) -> None:
        last = await self._tab.stored_run.checks.last_final_check()
        if last is None:
            return
        check = ReviewCheck(review, selection=None, result=last.result)
        if last.is_current:
            whole = review.copy()
            for position in whole.positions:
                whole.choose(position, keep=True, altered=None)
            check.selection = selection_of(whole)
            check.messages = await asyncio.to_thread(messages_for, last.result, whole, review.plan.folder)
        if review in self._checks and self._checks[review] is None:
            self._checks[review] = check
            self._tab.changed.emit()

    def _folder_of(self, review: Review) -> Path:
        """A merge changes the project, and any other review the working folder."""
        if isinstance(review, PlanReview):
            return review.plan.folder
        return Path(self._tab.stored_run.summary.folder)

    # Running

    def _start_task(self, check: ReviewCheck, work: Coroutine[Any, Any, None]) -> None:
        check.task = self._tab.tasks.start(work)
        check.task.add_done_callback(lambda _: self._tab.changed.emit())
        self._tab.changed.emit()

    def _cancel(self, check: ReviewCheck | None) -> None:
        if check and check.task:
            check.task.cancel()

    async def _check_ticked(self, check: ReviewCheck, ticked: Review) -> None:
        folder = self._folder_of(ticked)
        try:
            layer, check.left_out = await asyncio.to_thread(layer_of, ticked, folder, self._blobs)
            result = await self._run(check, layer, "review")
        except WorkbenchError as error:
            check.result = CheckFinished(
                subject="review", command="", outcome="not_run", exit_code=None, output=str(error)
            )
            return
        check.messages = await asyncio.to_thread(messages_for, result, ticked, folder)
        check.result = result

    async def _check_without_changes(self, check: ReviewCheck) -> None:
        folder = self._folder_of(check.review)
        # In the Changes view that is not the folder as it is, which has the changes already.
        unticked = check.review.copy()
        unticked.choices = [[Choice(keep=False)] * len(choices) for choices in unticked.choices]
        layer, check.left_out_of_baseline = await asyncio.to_thread(layer_of, unticked, folder, self._blobs)
        baseline = await self._run(check, layer, "folder")
        messages = await asyncio.to_thread(messages_for, baseline, check.review.copy(), folder)
        check.baseline_messages = {(message.file, message.text) for message in messages}
        check.baseline = baseline

    async def _run(self, check: ReviewCheck, layer: Layer, subject: CheckSubject) -> CheckFinished:
        def show(text: str) -> None:
            check.live_output = (check.live_output + text)[-_LIVE_CHARACTERS:]
            self._tab.changed.emit()

        return await self._tab.stored_run.checks.check_layer(layer, subject, show)
