"""Turns a group of edits into one review, and asks again if a file changes on disk under it."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.history.file_history import edit_transition
from workbench.agent.state.journal import Journal
from workbench.agent.state.questions import Questions
from workbench.agent.tool_calls.changes.edit_staging import (
    StagedEdits,
    has_path_changed,
    is_slow_to_stage,
    stage_edits,
    unseen_after,
)
from workbench.agent.tool_calls.changes.result_text import describe_choices, edit_output, unchanged_output
from workbench.agent.tool_calls.changes.reviewed_changes import ReviewedChanges
from workbench.agent.tool_calls.checked_call import CheckedCall
from workbench.agent.tool_calls.permission_checker import PermissionChecker
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.core.decided_by import BY_USER, BY_VALIDATION
from workbench.core.errors import DamagedBlobError, StorageError, ToolError, cause_of
from workbench.core.events import ApprovalRequested
from workbench.core.file_state import Transition
from workbench.core.proposals import Answer, EditProposal
from workbench.core.tool import ToolOutput
from workbench.policy.decision import Decision, strictest
from workbench.store.blobs import Blobs
from workbench.store.drafts import load_review_draft
from workbench.system.worker_pool import in_worker
from workbench.util.tasks import in_slices, run_all
from workbench.workspace.file_change import FileChange
from workbench.workspace.files import holds


@dataclass(frozen=True)
class EditReview:
    journal: Journal
    working_folder: Path
    questions: Questions
    permissions: PermissionChecker
    checkpoints: Checkpoints
    results: ResultWriter
    blobs: Blobs

    async def review(
        self, edits: list[CheckedCall], waiting_question: ApprovalRequested | None
    ) -> ReviewedChanges | None:
        """Asks about the edits if any of them has to. Returns None if all have failed or change nothing."""
        stale_names: tuple[str, ...] = ()
        # This goes before the error of an edit that no longer fits, so that the user's work is not lost.
        error_preface = ""
        while True:
            staged = await self._stage(edits)
            if staged.errors and waiting_question and not error_preface:
                error_preface = await asyncio.to_thread(self._describe_saved_choices, waiting_question)
            edits = self._finish_those_without_changes(edits, staged, error_preface)
            if not edits:
                return None
            asking = [edit.decision for edit in edits if edit.decision.verdict == "ask"]
            if not asking:
                return await self._reviewed(edits, staged, Answer(approved=True))

            answer = await self._ask(edits, staged, strictest(asking), stale_names)
            if answer.approved:
                permitted = await self._without_newly_denied(edits)
                if len(permitted) < len(edits):
                    edits = permitted
                    continue
                await self.checkpoints.wait_until_warm()
            stale_names = await asyncio.to_thread(self._find_stale_files, edits, staged, answer)
            if not stale_names:
                by_user = [replace(edit, decision=Decision("allow", BY_USER)) for edit in edits]
                return await self._reviewed(by_user, staged, answer)
            headline = (
                f"{', '.join(stale_names)} changed on disk during the review, and this edit no longer fits."
            )
            error_preface = "\n".join([headline, *describe_choices(answer, staged.changes), ""])

    async def _stage(self, edits: Sequence[CheckedCall]) -> StagedEdits:
        """Works out the new bytes of each file, and stores them together with the old ones."""
        transcript = self.journal.transcript
        arguments = (edits, self.working_folder, transcript.seen_files, transcript.files_read_in_this_reply)
        if await asyncio.to_thread(is_slow_to_stage, edits):
            staged = await in_worker(stage_edits, *arguments)
        else:
            staged = await asyncio.to_thread(stage_edits, *arguments)
        for change in staged.changes:
            await run_all(
                self._store(change.before, change.proposal.before),
                self._store(change.after, change.proposal.after),
            )
        return staged

    async def _store(self, data: bytes | None, digest: str | None) -> None:
        if data is not None:
            await asyncio.to_thread(self.blobs.put, data, digest)

    def _describe_saved_choices(self, waiting: ApprovalRequested) -> str:
        """Describes what the user had ticked and noted in a review before a restart. Reads the disk."""
        saved = load_review_draft(self.journal.log)
        if saved is None:
            return ""
        question, draft = saved
        if question.call_ids != waiting.call_ids or not isinstance(question.proposal, EditProposal):
            return ""
        files = question.proposal.files
        fits = [len(choices) for choices in draft.choices] == [len(file.hunks) for file in files]
        answer = Answer(approved=False, choices=draft.choices if fits else (), note=draft.note)
        try:
            changes = [FileChange.stored(file, self.blobs) for file in files]
        except DamagedBlobError:
            changes = []
        lines = describe_choices(answer, changes)
        if not lines:
            return ""
        return "\n".join(["This edit was waiting for the user's review, and no longer fits.", *lines, ""])

    def _finish_those_without_changes(
        self, edits: Sequence[CheckedCall], staged: StagedEdits, error_preface: str
    ) -> list[CheckedCall]:
        """Logs the results of the edits that have nothing to review, and returns the others."""
        remaining = []
        for edit in edits:
            call = edit.call
            if call.id in staged.errors:
                self.results.fail(call, error_preface + staged.errors[call.id], BY_VALIDATION)
            elif not staged.change_of[call.id].proposal.hunks:
                self.results.finish(call, unchanged_output(staged.change_of[call.id]), BY_VALIDATION)
            else:
                remaining.append(edit)
        return remaining

    async def _ask(
        self, edits: Sequence[CheckedCall], staged: StagedEdits, decision: Decision, stale: tuple[str, ...]
    ) -> Answer:
        self.checkpoints.warm_up()
        question = ApprovalRequested(
            call_ids=tuple(edit.call.id for edit in edits),
            reason=decision.reason,
            proposal=staged.proposal,
            stale=stale,
            asked_by=str(decision.by),
        )
        return await self.questions.ask(self.journal, question, staged.changes)

    async def _without_newly_denied(self, edits: Sequence[CheckedCall]) -> list[CheckedCall]:
        permitted = []
        async for edit in in_slices(edits):
            with self.results.refusing_on_error(edit.call):
                await self.permissions.refuse_if_denied_meanwhile(edit)
                permitted.append(edit)
        return permitted

    def _find_stale_files(
        self, edits: Sequence[CheckedCall], staged: StagedEdits, answer: Answer
    ) -> tuple[str, ...]:
        """Names the files with a ticked hunk that are no longer as they were shown. Reads the disk."""
        redirected = {
            staged.change_of[edit.call.id].proposal.path
            for edit in edits
            if has_path_changed(edit, self.working_folder)
        }
        stale = []
        for index, change in enumerate(staged.changes):
            file = change.proposal
            if not any(choice.keep for choice in answer.choices_for(index, file)):
                continue
            if file.path in redirected or not holds(Path(file.path), change.before):
                stale.append(file.name)
        return tuple(stale)

    async def _reviewed(
        self, edits: Sequence[CheckedCall], staged: StagedEdits, answer: Answer
    ) -> ReviewedChanges:
        writes, failures = await asyncio.to_thread(self._store_chosen_contents, staged.changes, answer)
        describe = partial(self._describe_outcome, edits, staged, answer)
        return ReviewedChanges(
            self.results, self.working_folder, edits, staged.proposal, answer, writes, failures, describe
        )

    def _store_chosen_contents(
        self, changes: Sequence[FileChange], answer: Answer
    ) -> tuple[dict[str, Transition], dict[str, str]]:
        """Stores what each file is to hold. Returns the changes by name, and why any cannot be made."""
        writes, failures = {}, {}
        for index, change in enumerate(changes):
            file = change.proposal
            try:
                data = change.result(answer.choices_for(index, file))
                if data is None or data == change.before:
                    continue
                if change.before is not None:  # Its copy may have been damaged during the review.
                    self.blobs.put(change.before, file.before)
                writes[file.name] = edit_transition(file.before, self.blobs.put(data))
            except (ToolError, StorageError) as error:
                failures[file.name] = cause_of(error)
        return writes, failures

    def _describe_outcome(
        self,
        edits: Sequence[CheckedCall],
        staged: StagedEdits,
        answer: Answer,
        made: Mapping[str, Transition],
        failures: Mapping[str, str],
    ) -> list[ToolOutput]:
        choices = {
            change.proposal.path: answer.choices_for(index, change.proposal)
            for index, change in enumerate(staged.changes)
        }
        outputs = []
        for edit in edits:
            change = staged.change_of[edit.call.id]
            name, path = change.proposal.name, change.proposal.path
            new_state = made[name].after if name in made else None
            output = edit_output(
                edit.call.id,
                change,
                choices[path],
                note=answer.note,
                remark=staged.remarks[edit.call.id],
                written=new_state.ref if new_state else None,
                failure=failures.get(name),
                changed_since_read=path in staged.changed_since_read,
            )
            seen = self.journal.transcript.seen_files.get(path)
            if output.seen and seen and seen.unseen:
                unseen = unseen_after(change, change.result(choices[path]) or b"", seen)
                output = replace(output, unseen={path: unseen})
            outputs.append(output)
        return outputs
