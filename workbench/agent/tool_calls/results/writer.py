"""Logs the start and the result of a call. Every call gets exactly one result, and always from here."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.redactor import Redactor
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.checked_call import CheckedCall, failure_text
from workbench.agent.tool_calls.results.storage import (
    StoredResult,
    is_too_big,
    needs_blobs,
    store_in_blobs,
    value_suffix_of,
)
from workbench.core.decided_by import BY_VALIDATION, DecidedBy
from workbench.core.errors import HaltError, StorageError
from workbench.core.events import AgentFinished, ApprovalWithdrawn, ToolFinished, ToolStarted
from workbench.core.messages import ToolCall, subject_of
from workbench.core.tool import ToolOutput
from workbench.hooks import HookEvent
from workbench.store.blobs import Blobs
from workbench.system.ansi import plain_output
from workbench.util.text import one_line

# From this size on, the model is told how to refer to a result.
_LABELLED_CHARACTERS = 2000
_MAX_REPORTED_CALLS = 30


class RefusedError(Exception):
    """Ends a call before it runs. The model reads the message, and the user sees the summary."""

    def __init__(
        self, text: str, decided_by: DecidedBy, summary: str, metadata: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(text)
        self.decided_by = decided_by
        self.output = ToolOutput(text, summary, is_error=True, metadata=dict(metadata or {}))


@dataclass(frozen=True)
class ResultWriter:
    journal: Journal
    hooks: HookRunner
    redact: Redactor
    blobs: Blobs
    # This is off for an ACP agent, which has its results before any hook could see them.
    has_post_tool_hooks: bool = True
    # The calls of the current group that have succeeded, with the arguments that they ran with.
    succeeded: list[tuple[ToolCall, ToolOutput]] = field(default_factory=list)
    # The same for those that ran and failed.
    failed: list[tuple[ToolCall, ToolOutput]] = field(default_factory=list)

    def start(self, checked: CheckedCall) -> None:
        call, decision = checked.call, checked.decision
        self.journal.emit(
            ToolStarted(
                call_id=call.id,
                name=call.name,
                subject=one_line(subject_of(call.args), 200),
                decided_by=str(decision.by),
                reason=decision.reason,
                sandboxed=decision.sandboxed,
                replaced_args=call.args if checked.is_altered else None,
                values=checked.references,
            )
        )

    async def store(self, output: ToolOutput) -> StoredResult:
        """Puts into blobs whatever part of a tool's output the event will not hold."""
        suffix = value_suffix_of(output)
        if suffix is not None:
            return StoredResult(output, value_suffix=suffix)
        if needs_blobs(output):
            return await asyncio.to_thread(store_in_blobs, output, self.blobs, self.redact)
        return StoredResult(output)

    def finish(self, call: ToolCall, output: ToolOutput, decided_by: DecidedBy) -> None:
        self.finish_stored(call, StoredResult(output), decided_by)

    def finish_stored(self, call: ToolCall, result: StoredResult, decided_by: DecidedBy) -> None:
        output = result.output
        text = self.redact(output.text)
        held_a_key = text != output.text
        is_partial = output.is_partial or held_a_key
        transcript = self.journal.transcript
        has_run = call.id in transcript.started_calls
        if has_run:
            whole = replace(output, text=result.whole_text) if result.whole_text else output
            (self.failed if output.is_error else self.succeeded).append((call, whole))
        hooks = []
        if has_run and not output.is_error and self.has_post_tool_hooks:
            hooks = self.hooks.commands_for("PostToolUse", call.name)
        self.journal.emit(
            ToolFinished(
                call_id=call.id,
                name=call.name,
                decided_by=str(decided_by),
                is_error=output.is_error,
                text=text,
                summary=output.summary,
                metadata=output.metadata,
                media=output.media,
                seen=output.seen,
                unseen=output.unseen,
                directory=output.directory,
                last_word=output.last_word,
                # Colour codes inside a key would hide it from the redactor.
                coloured=None if held_a_key else output.coloured,
                value=None if output.is_error else self.journal.summary.values + 1,
                is_labelled=not (output.is_error or is_partial) and len(text) >= _LABELLED_CHARACTERS,
                is_partial=is_partial or None,
                content=result.value_blob,
                is_json=result.is_json,
                whole=result.text_blob,
                value_ending=result.value_suffix,
                cached=result.is_cached or None,
                repeats=transcript.earlier_read_of(output.seen, text) if output.is_paged else None,
                awaits_hooks=any(not hook.in_background for hook in hooks) or None,
            )
        )
        outcome = {"tool_error": text} if output.is_error else {"tool_result": text}
        self.hooks.start_observers(
            HookEvent.POST_TOOL, call_id=call.id, tool_name=call.name, tool_args=call.args, **outcome
        )

    def fail(self, call: ToolCall, text: str, decided_by: DecidedBy, summary: str = "failed") -> None:
        self.finish(call, ToolOutput(text, summary, is_error=True), decided_by)

    @contextmanager
    def refusing_on_error(self, call: ToolCall) -> Iterator[None]:
        """Makes an exception in the block the call's result, unless it has to end the whole exchange."""
        try:
            yield
        except RefusedError as refusal:
            self.finish(call, refusal.output, refusal.decided_by)
        except (StorageError, HaltError):
            raise
        except Exception as error:
            self.fail(call, failure_text(call, error), BY_VALIDATION)

    def close_open_calls(self, cause: str, decided_by: DecidedBy) -> None:
        """Gives a result to every call that lacks one, those of subagents first, without running any."""
        journal, transcript = self.journal, self.journal.transcript
        subagent_reports = self.close_subagents(cause, decided_by)
        question = journal.main_transcript.question
        if question and question.agent == journal.agent:
            journal.emit(ApprovalWithdrawn(call_ids=question.call_ids))
        for call in list(transcript.open_calls.values()):
            last_output = journal.running_calls.pop(call.id, None)
            if call.id in transcript.subagent_answers:
                self._finish_with_answer(call, transcript.subagent_answers[call.id])
                continue
            if last_output is not None:
                text, summary = f"Ended early, perhaps with part of its work done: {cause}.", "stopped"
                if last_output:
                    text += f" Its last output:\n{plain_output(last_output)}"
            elif call.id in transcript.started_calls:
                text = f"Outcome unknown: {cause} while this ran. Check its effect before you repeat it."
                summary = "outcome unknown"
            else:
                text, summary = f"Not run: {cause}.", "not run"
            for part, answer in transcript.answered_parts.get(call.id, ()):
                text += f"\nTo {one_line(part.text, 200)!r} the user had answered: {answer.note}"
            self.fail(call, text + subagent_reports.get(call.id, ""), decided_by, summary)
        if started_by := transcript.started_by:
            journal.for_agent(started_by.agent).emit(AgentFinished(child=started_by.child))

    def close_subagents(self, cause: str, decided_by: DecidedBy) -> dict[str, str]:
        """Ends this agent's subagents. Returns a report of what each had done, by the id of its call."""
        reports = {}
        for subagent in list(self.journal.main_transcript.subagents.values()):
            started_by = subagent.started_by
            if started_by is None or started_by.agent != self.journal.agent:
                continue
            calls = [call for message in subagent.messages for call in message.calls][-_MAX_REPORTED_CALLS:]
            if calls:
                names = "; ".join(f"{call.name} {one_line(subject_of(call.args))}" for call in calls)
                reports[started_by.call_id] = f" Its last calls: {names}"
            journal = self.journal.for_agent(started_by.child)
            writer = ResultWriter(journal, self.hooks.for_agent(journal), self.redact, self.blobs)
            writer.close_open_calls(cause, decided_by)
        return reports

    def _finish_with_answer(self, call: ToolCall, answer: str) -> None:
        """Logs the answer of a subagent that had finished, and was waiting only for earlier calls."""
        result = StoredResult(ToolOutput(answer, "done"))
        if is_too_big(result.output):
            result = store_in_blobs(result.output, self.blobs, self.redact)
        decided_by = self.journal.transcript.started_calls[call.id].decided_by
        self.finish_stored(call, result, DecidedBy.parse(decided_by))
