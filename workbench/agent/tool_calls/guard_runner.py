"""Shows the guards what an exchange does, and carries out their verdicts."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from workbench.agent.state.journal import Journal
from workbench.agent.state.questions import Questions
from workbench.agent.state.transcript import Transcript
from workbench.agent.tool_calls.changes.result_text import note_line
from workbench.agent.tool_calls.results.writer import RefusedError
from workbench.core import events as ev
from workbench.core.decided_by import BY_USER, DecidedBy, Decider
from workbench.core.errors import HaltError
from workbench.core.messages import ToolCall, ToolResultBlock
from workbench.core.proposals import ActionProposal
from workbench.policy.guards import (
    AttemptedCall,
    BudgetUse,
    CallHistory,
    Guard,
    GuardContext,
    GuardVerdict,
    all_guards,
    limits_of,
)
from workbench.policy.guards.unused_results import note_reply, note_result


class GuardRunner:
    """Lasts for one exchange. Each agent has its own history, and all of them share the budgets."""

    def __init__(self, journal: Journal, questions: Questions) -> None:
        self._journal = journal
        self._questions = questions
        self._guards = all_guards()
        self._summary_at_start = journal.summary
        # Time that is spent waiting for the user moves this forward, so that it does not count.
        self._start_time = time.time()
        self._asked_at = 0.0
        self._calls_by_tool: Counter[str] = Counter()
        self._histories: dict[str | None, CallHistory] = defaultdict(CallHistory)
        self._open_calls: dict[tuple[str | None, str], ToolCall] = {}
        # The open calls whose results are watched for being used.
        self._watched_calls: set[tuple[str | None, str]] = set()

    def observe(self, event: ev.Event) -> None:
        history = self._histories[event.agent]
        match event:
            case ev.UserMessage():
                history.clear()
            case ev.ReplyFinished():
                note_reply(history, event.message)
                history.texts.append(event.message.text.strip() or event.message.thinking)
                # A turn with calls counts as failed until one of them succeeds.
                history.failures.append(bool(event.message.calls))
                for call in event.message.calls:
                    self._open_calls[event.agent, call.id] = call
            case ev.ToolFinished() if (event.agent, event.call_id) in self._open_calls:
                self._observe_result(history, self._open_calls.pop((event.agent, event.call_id)), event)
            case ev.ApprovalRequested():
                self._asked_at = event.time
            case ev.ApprovalAnswered():
                self._start_time += event.time - self._asked_at

    def _observe_result(self, history: CallHistory, call: ToolCall, result: ev.ToolFinished) -> None:
        args = {name: value for name, value in (call.args or {}).items() if name != "description"}
        fingerprint = hash((call.name, json.dumps(args, sort_keys=True), result.text))
        # A model that says the same thing while it makes progress is dull, but not stuck.
        made_progress = not result.is_error and fingerprint not in history.calls
        if made_progress and self._journal.summary.options.guards == "smooth":
            history.texts.clear()
        history.calls.append(fingerprint)
        if (result.agent, call.id) in self._watched_calls:
            self._watched_calls.remove((result.agent, call.id))
            note_result(history, call, result)
        if history.failures and not _counts_as_failure(result):
            history.failures[-1] = False

    async def before_turn(self, journal: Journal) -> None:
        """Raises HaltError if a guard pauses the run and the user does not let it go on."""
        context = self._context(journal)
        for guard in self._guards:
            if verdict := guard.before_turn(context):
                await self._carry_out(journal, guard, verdict, call_id=None)
                if verdict.action == "warn":
                    journal.emit(ev.ReminderAdded(source=f"guard:{guard.name}", text=verdict.reason))

    async def before_call(self, journal: Journal, attempt: AttemptedCall) -> None:
        """Works like `before_turn`, and also raises RefusedError if a guard warns about the call."""
        context = self._context(journal)
        for guard in self._guards:
            if verdict := guard.before_call(context, attempt):
                await self._carry_out(journal, guard, verdict, attempt.call.id)
                if verdict.action == "warn":
                    decided_by = DecidedBy(Decider.GUARD, guard.name)
                    raise RefusedError(
                        verdict.reason, decided_by, "blocked by a guard", {"guard": guard.name}
                    )
        self._calls_by_tool[attempt.call.name] += 1
        if attempt.targets.is_opaque and context.limits.guards == "strict":
            self._watched_calls.add((journal.agent, attempt.call.id))

    async def ask_to_go_on(self, journal: Journal, question: ev.ApprovalRequested) -> None:
        """Asks the question of a pause, and raises HaltError unless the user says to go on."""
        assert isinstance(question.proposal, ActionProposal)
        guard = DecidedBy.parse(question.asked_by)
        halt = HaltError(" ".join(question.proposal.text.split()), guard)
        if not self._questions.attended:
            raise halt
        answer = await self._questions.ask(journal, question)
        if answer.note:
            journal.emit(ev.ReminderAdded(source="note", text=note_line(answer.note)))
        if not answer.approved:
            raise halt
        journal.emit(ev.GuardFired(name=guard.name, action="excused", reason=""))

    async def _carry_out(
        self, journal: Journal, guard: Guard, verdict: GuardVerdict, call_id: str | None
    ) -> None:
        journal.emit(
            ev.GuardFired(name=guard.name, action=verdict.action, reason=verdict.reason, call_id=call_id)
        )
        if verdict.action != "pause":
            return
        text = f"{verdict.reason}\n\nSpent: {self._budget_use()}"
        question = ev.ApprovalRequested(
            call_ids=(call_id,) if call_id else (),
            reason="",
            proposal=ActionProposal(title="Paused. Go on?", text=text, verb="Go on", about="pause"),
            asked_by=str(DecidedBy(Decider.GUARD, guard.name)),
        )
        await self.ask_to_go_on(journal, question)
        guard.excuse(self._context(journal))

    def _budget_use(self) -> BudgetUse:
        now, start = self._journal.summary, self._summary_at_start
        turns = now.turns - start.turns
        tokens = now.usage.total - start.usage.total
        minutes = (time.time() - self._start_time) / 60
        return BudgetUse(turns, self._calls_by_tool, tokens, now.cost, minutes, now.excused_cost)

    def _context(self, journal: Journal) -> GuardContext:
        return GuardContext(
            limits_of(journal.summary.options, attended=self._questions.attended),
            self._budget_use(),
            self._histories[journal.agent],
            journal.transcript.seen_files,
            partial(_texts_given_to_model, journal.transcript),
        )


def _counts_as_failure(result: ev.ToolFinished) -> bool:
    if not result.is_error:
        return False
    if DecidedBy.parse(result.decided_by) == BY_USER:  # A user who decides is watching.
        return False
    # Exit code 1 without any output is how grep and test say no.
    return not (result.metadata.get("exit_code") == 1 and result.metadata.get("no_output"))


def _texts_given_to_model(transcript: Transcript) -> Iterator[str]:
    """Yields all text that the model did not write itself, the latest first."""
    yield transcript.system_prompt.text
    for message in reversed(transcript.messages):
        if message.role != "assistant":
            yield message.text
        for block in message.blocks:
            # A guard's warning only quotes what the model made up.
            if isinstance(block, ToolResultBlock) and "guard" not in (block.metadata or {}):
                yield block.text
