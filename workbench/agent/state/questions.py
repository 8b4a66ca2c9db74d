"""Asks the user a question and waits for the answer.

A question is an event, and its answer is a method call. So the engine never waits on a widget.
"""

import asyncio
from collections.abc import Sequence

from workbench.agent.state.journal import Journal
from workbench.core.errors import InvalidOperationError
from workbench.core.events import ApprovalAnswered, ApprovalRequested
from workbench.core.proposals import ActionProposal, Answer, EditProposal, Proposal
from workbench.workspace.file_change import FileChange


class Questions:
    """The questions of one run. At most one waits for an answer at a time."""

    def __init__(self, journal: Journal, attended: bool) -> None:
        self._journal = journal
        # Whether anybody is there to answer. In a headless run nobody is.
        self.attended = attended
        # While a review waits, these are the very objects that will be written.
        self.changes: Sequence[FileChange] = ()
        self._answer: asyncio.Future[Answer] | None = None
        # Subagents that run side by side ask one after the other.
        self._lock = asyncio.Lock()

    @property
    def waiting(self) -> ApprovalRequested | None:
        """The question that can be answered now."""
        if self._answer is None or self._answer.done():
            return None
        return self._journal.main_transcript.question

    @property
    def left_open(self) -> ApprovalRequested | None:
        """The question to ask again after a crash.

        That includes a review that was approved but not yet applied, to keep the user's choices in it.
        """
        transcript = self._journal.main_transcript
        if transcript.question:
            return transcript.question
        return transcript.approved_question if self.attended else None

    async def ask(
        self, journal: Journal, question: ApprovalRequested, changes: Sequence[FileChange] = ()
    ) -> Answer:
        """Logs the question in the asking agent's journal, and waits for its answer."""
        async with self._lock:
            self.changes = changes
            self._answer = asyncio.get_running_loop().create_future()
            try:
                journal.emit(question)
                return await self._answer
            finally:
                self._answer = None
                self.changes = ()

    def answer(self, seq: int | None, answer: Answer) -> None:
        """Answers the question that is event `seq`, so that a late click cannot answer the next one."""
        question = self.waiting
        future = self._answer
        if question is None or future is None or question.seq != seq:
            raise InvalidOperationError("That question is no longer waiting for an answer.")
        _check_answer(answer, question.proposal)
        journal = self._journal.for_agent(question.agent)
        try:
            journal.emit(ApprovalAnswered(call_ids=question.call_ids, answer=answer))
        except Exception as error:  # An answer that was not stored must not take effect.
            future.set_exception(error)
        else:
            future.set_result(answer)


def _check_answer(answer: Answer, proposal: Proposal) -> None:
    """Raises InvalidOperationError if the answer chooses something that the proposal did not offer."""
    files = proposal.files if isinstance(proposal, EditProposal) else ()
    hunk_counts = [len(file.hunks) for file in files]
    if answer.choices and [len(choices) for choices in answer.choices] != hunk_counts:
        raise InvalidOperationError("An answer needs one choice for each hunk of each file.")

    action = proposal if isinstance(proposal, ActionProposal) else None
    if answer.preview:
        if action and action.no_preview:
            raise InvalidOperationError(action.no_preview)
        if answer.approved or action is None or action.no_preview is None:
            raise InvalidOperationError("This cannot be previewed.")
    if answer.altered is not None and not (action and action.alterable and answer.altered.strip()):
        raise InvalidOperationError("Only a command or a plan can be edited, and it cannot be left empty.")
    preview = proposal.rehearsal if isinstance(proposal, EditProposal) else None
    is_preview = preview is not None and not preview.agent
    if answer.runs_for_real and (answer.approved or not is_preview):
        raise InvalidOperationError("Only a previewed command can be run for real, in place of its changes.")
    if answer.mode and not (answer.approved and action and action.about == "plan"):
        raise InvalidOperationError("A mode can be chosen only with a plan that is accepted.")
    if answer.always and not (action and action.rules and answer.altered is None):
        raise InvalidOperationError("No rule was offered for this.")
