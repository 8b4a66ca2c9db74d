"""Logs what an agent says and does in one turn, as the same events that Workbench's own agent has."""

from acp import schema
from pydantic import ValidationError

from workbench.agent.acp.agent_call import AgentCall, CallUpdate
from workbench.agent.acp.protocol.message_log import MessageLog
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.core import events as ev
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.messages import Message, Todo, ToolCall, Usage, subject_of
from workbench.core.tool import ToolOutput
from workbench.util.text import one_line

_BY_AGENT = DecidedBy(Decider.AGENT)
_UNASKED = "The agent began this call without asking."
_NOTICES = {
    "max_tokens": "The agent stopped at its limit of tokens.",
    "max_turn_requests": "The agent stopped at its limit of requests for one turn.",
    "refusal": "The agent refused to go on.",
}


class TurnLog:
    def __init__(self, journal: Journal, results: ResultWriter, messages: MessageLog) -> None:
        self._journal = journal
        self._results = results
        self._messages = messages
        # The calls that have no result yet. One is logged once it begins or asks, with its arguments whole.
        self._calls: dict[str, AgentCall] = {}
        self._finished_ids: set[str] = set()
        self._usage = Usage()
        self._context: schema.UsageUpdate | None = None
        self._session_cost: float | None = None

    @property
    def has_running_calls(self) -> bool:
        return bool(self._journal.transcript.started_calls)

    async def add(self, update: object) -> None:
        journal, redact = self._journal, self._results.redact
        if isinstance(update, schema.ToolCallStart) and update.status != "failed":  # It may reuse an id.
            self._finished_ids.discard(update.tool_call_id)
        match update:
            # Qwen reports the usage of each request in a chunk without text.
            case schema.AgentMessageChunk(
                content=schema.TextContentBlock(text=""), field_meta={"usage": reported}
            ):
                self._usage += parse_usage(reported) or Usage()
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                journal.show(ev.TextDelta(text=redact(text)))
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)):
                journal.show(ev.ThinkingDelta(text=redact(text)))
            case schema.ToolCallStart() | schema.ToolCallProgress() if (
                update.tool_call_id not in self._finished_ids
            ):
                await self._on_call_update(update)
            case schema.AgentPlanUpdate():
                todos = tuple(Todo(content=entry.content, status=entry.status) for entry in update.entries)
                journal.emit(ev.TodosSet(todos=todos))
            case schema.UsageUpdate():
                self._context = update
                if update.cost and update.cost.currency == "USD":
                    self._session_cost = update.cost.amount
            case schema.SessionUpdateTokenUsage():
                self._usage += _usage_of(update.usage)
            case schema.SessionUpdateNotice():
                journal.emit(ev.Notice(text=redact(f"{update.title} {update.description or ''}".strip())))

    def merge(self, update: CallUpdate) -> AgentCall:
        self._finished_ids.discard(update.tool_call_id)
        call = self._calls.setdefault(update.tool_call_id, AgentCall(update.tool_call_id))
        call.update(update)
        return call

    async def _on_call_update(self, update: CallUpdate) -> None:
        is_new = update.tool_call_id not in self._calls
        call = self.merge(update)
        if call.status == "pending":
            if is_new:
                self._journal.show(ev.ToolInputDelta(call_id=call.id, name=call.name, text=""))
            return
        self._start_unasked(call)
        if call.status != "in_progress":
            is_error = call.status == "failed"
            output = ToolOutput(call.output, "failed" if is_error else "done", is_error, is_partial=True)
            decided_by = DecidedBy.parse(self._journal.transcript.started_calls[call.id].decided_by)
            stored = await self._results.store(output)
            self._results.finish_stored(self.log_call(call), stored, decided_by)
            self.forget(call)
        elif update.field_meta and "terminal_output_delta" in update.field_meta and call.streamed_output:
            text = self._results.redact(call.streamed_output[-1])
            self._journal.show(ev.ToolOutputDelta(call_id=call.id, text=text))

    def forget(self, call: AgentCall) -> None:
        """Ignores further updates of a call that has its result."""
        del self._calls[call.id]
        self._finished_ids.add(call.id)

    def log_call(self, call: AgentCall) -> ToolCall:
        """Ends the reply so far with this call, unless the call is in the log already."""
        tool_call = call.as_tool_call()
        if call.id not in self._journal.transcript.open_calls:
            self._messages.flush()
            blocks = (*self._streamed_message().blocks, tool_call)
            self._journal.emit(
                ev.ReplyFinished(message=Message(role="assistant", blocks=blocks), is_midway=True)
            )
        return tool_call

    def _start_unasked(self, call: AgentCall) -> None:
        tool_call = self.log_call(call)
        if call.id not in self._journal.transcript.started_calls:
            subject = one_line(subject_of(tool_call.args), 200)
            self._journal.emit(
                ev.ToolStarted(
                    call_id=call.id,
                    name=call.name,
                    subject=subject,
                    decided_by=str(_BY_AGENT),
                    reason=_UNASKED,
                )
            )

    def _streamed_message(self) -> Message:
        return ev.partial_reply(self._journal.partial_reply).message

    def log_unreported_calls(self) -> None:
        """A call that is still pending may well be running, since not every agent says when one begins."""
        for call in self._calls.values():
            if call.id not in self._journal.transcript.open_calls:
                self._start_unasked(call)

    def finish(self, stop_reason: str, usage: Usage | None) -> None:
        journal = self._journal
        self._messages.flush()
        self.log_unreported_calls()
        self._results.close_open_calls("the agent ended its turn", _BY_AGENT)
        cost = self._session_cost
        cost_before = journal.main_transcript.acp.session_cost
        # Some agents count from zero in each process.
        if cost is not None and cost >= cost_before:
            cost -= cost_before
        reply = ev.ReplyFinished(
            message=self._streamed_message(),
            usage=usage or self._usage,
            truncated=stop_reason == "max_tokens",
            cost=cost,
            context_tokens=self._context.used if self._context else 0,
            context_window=self._context.size if self._context else None,
        )
        journal.emit_together(
            [reply, ev.AcpTurnFinished(stop_reason=stop_reason, session_cost=self._session_cost)]
        )
        if stop_reason in _NOTICES:
            journal.emit(ev.Notice(text=_NOTICES[stop_reason]))


def parse_usage(reported: object) -> Usage | None:
    """Reads token counts from a field that agents send, but that the protocol does not have."""
    try:
        return _usage_of(schema.Usage.model_validate(reported))
    except ValidationError:
        return None


def _usage_of(usage: schema.Usage) -> Usage:
    """Agents differ on whether the input includes cached tokens, but the total always does."""
    output = usage.output_tokens or 0
    return Usage(
        input_tokens=max(usage.total_tokens - output, 0),
        output_tokens=output,
        cache_read_tokens=usage.cached_read_tokens or 0,
        cache_write_tokens=usage.cached_write_tokens or 0,
    )
