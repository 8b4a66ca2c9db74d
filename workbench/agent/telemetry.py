"""Sends an exchange as OpenTelemetry GenAI spans, if the user has set an endpoint."""

import asyncio
import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from workbench import __version__
from workbench.agent.services import Services
from workbench.config.presets import preset_for, server_of
from workbench.config.settings import Traces, load_settings
from workbench.core import events as ev
from workbench.core.errors import WorkbenchError, cause_of
from workbench.core.messages import Message, TextBlock, ToolCall
from workbench.core.options import Options
from workbench.core.run_summary import RunSummary
from workbench.core.timeline import Timeline
from workbench.util.text import well_formed

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.trace import Span

_TIMEOUT_SECONDS = 3
_BATCH_SIZE = 500
# The names that the GenAI conventions have for providers.
_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "gemini": "gcp.gemini",
    "bedrock": "aws.bedrock",
    "vertex-claude": "gcp.vertex_ai",
    "vertex-gemini": "gcp.vertex_ai",
    "azure": "azure.ai.openai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


def provider_name_of(options: Options) -> str:
    preset = preset_for(options)
    provider = preset.name if preset else options.provider
    return _PROVIDERS.get(provider, provider)


def _collector_url(traces: Traces) -> str:
    """Returns where spans are sent, or "" if neither the settings nor the environment name a collector."""
    base = traces.endpoint
    if not base:
        if url := os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
            return url
        base = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").rstrip("/")
    if not base:
        return ""
    return f"{base.removesuffix('/v1/traces')}/v1/traces"


def _should_include_text(traces: Traces) -> bool:
    variable = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return traces.include_text or variable.lower() == "true"


async def export_traces(
    services: Services, run_id: str, first: int, last: int, redact: Callable[[str], str]
) -> None:
    """Sends the events from `first` to `last` as spans. A failure becomes a notice."""

    def export() -> None:
        traces = load_settings(services.home).traces
        url = _collector_url(traces)
        if not url:
            return
        with closing(services.store.open(run_id)) as log:
            summary, _ = log.state()
            events = log.events(first, last)
        try:
            builder = _SpanBuilder(summary, events, redact if _should_include_text(traces) else None)
            _send(builder.build(), url, traces.headers)
        except Exception as error:  # Whatever the exporter raises, the run itself went well.
            services.store.notices.append(f"Traces were not sent to {server_of(url)} ({cause_of(error)}).")

    with suppress(WorkbenchError):  # The run has said what is wrong with the settings or the store.
        await asyncio.to_thread(export)


def _send(spans: Sequence["ReadableSpan"], address: str, headers: dict[str, str]) -> None:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import SpanExportResult

    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
    exporter = OTLPSpanExporter(address, headers=headers or None, timeout=_TIMEOUT_SECONDS)
    try:
        for at in range(0, len(spans), _BATCH_SIZE):
            if exporter.export(spans[at : at + _BATCH_SIZE]) is not SpanExportResult.SUCCESS:
                raise WorkbenchError("the collector did not take them")
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]


def _as_parts(message: Message) -> dict[str, Any]:
    """Converts a message to the shape that the GenAI conventions give it."""
    parts: list[dict[str, Any]] = []
    for block in message.blocks:
        if isinstance(block, TextBlock):
            parts.append({"type": "text", "content": block.text})
        elif isinstance(block, ToolCall):
            parts.append({"type": "tool_call", "id": block.id, "name": block.name, "arguments": block.args})
    return {"role": message.role, "parts": parts}


def _finish_reason(reply: ev.ReplyFinished) -> str:
    if reply.truncated:
        return "length"
    return "tool_call" if reply.message.calls else "stop"


def _refused_calls_by_turn(events: Sequence[ev.Event]) -> dict[tuple[str | None, int], list[ev.ToolFinished]]:
    """Returns the results of the calls that never started, by their agent and turn."""
    refused: dict[tuple[str | None, int], list[ev.ToolFinished]] = {}
    started = set()
    turns: dict[str | None, int] = {}
    for event in events:
        if isinstance(event, ev.RequestStarted):
            turns[event.agent] = event.turn or 0
        elif isinstance(event, ev.ToolStarted):
            started.add((event.agent, event.call_id))
        elif isinstance(event, ev.ToolFinished):
            if (event.agent, event.call_id) not in started:
                refused.setdefault((event.agent, turns.get(event.agent, event.turn or 0)), []).append(event)
            started.discard((event.agent, event.call_id))
    return refused


def _arguments_by_event(events: Sequence[ev.Event]) -> dict[int | None, object]:
    """Maps the number of each call's start and result to its arguments. Some servers reuse call ids."""
    latest: dict[tuple[str | None, str], object] = {}
    arguments = {}
    for event in events:
        if isinstance(event, ev.ReplyFinished):
            latest |= {(event.agent, call.id): call.args for call in event.message.calls}
        elif isinstance(event, ev.ToolStarted | ev.ToolFinished):
            arguments[event.seq] = latest.get((event.agent, event.call_id))
    return arguments


class _SpanBuilder:
    """Turns the events of an exchange into spans. If `redact` is None, they hold no text of the run."""

    def __init__(
        self, summary: RunSummary, events: Sequence[ev.Event], redact: Callable[[str], str] | None
    ) -> None:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        self._summary = summary
        self._events = {event.seq: event for event in events}
        self._redact = redact
        self._arguments = _arguments_by_event(events)
        self._exporter = InMemorySpanExporter()
        service = {
            "service.name": os.environ.get("OTEL_SERVICE_NAME", "workbench"),
            "service.version": __version__,
        }
        provider = TracerProvider(resource=Resource.create(service), shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self._tracer = provider.get_tracer("workbench", __version__)

    def _add_span(
        self, name: str, parent: "Span | None", times: tuple[float, float], fields: dict[str, Any]
    ) -> "Span":
        from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

        attributes = {}
        for key, value in fields.items():
            if value is not None:
                attributes[key] = well_formed(value) if isinstance(value, str) else value
        kind = SpanKind.CLIENT if "server.address" in attributes else SpanKind.INTERNAL
        context = set_span_in_context(parent) if parent else None
        span = self._tracer.start_span(
            well_formed(name), context, kind, attributes, start_time=round(times[0] * 1e9)
        )
        if "error.type" in attributes:
            span.set_status(StatusCode.ERROR)
        span.end(round(times[1] * 1e9))
        return span

    def _text(self, value: object) -> str | None:
        return self._redact(json.dumps(value)) if self._redact else None

    def build(self) -> Sequence["ReadableSpan"]:
        events = list(self._events.values())
        options = self._summary.options
        timeline = Timeline()
        for event in events:
            timeline.fold(event)
        last = events[-1]
        common = {
            "gen_ai.provider.name": provider_name_of(options),
            "gen_ai.conversation.id": self._summary.id,
        }
        fields = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": "Workbench",
            "gen_ai.request.model": options.model,
            "gen_ai.input.messages": self._text(
                [_as_parts(e.message) for e in events if isinstance(e, ev.UserMessage)]
            ),
            "error.type": last.error.kind if isinstance(last, ev.RunFinished) and last.error else None,
        }
        run = self._add_span("invoke_agent Workbench", None, (events[0].time, last.time), common | fields)
        started_by = {event.child: event for event in events if isinstance(event, ev.AgentStarted)}
        refused = _refused_calls_by_turn(events)
        # By agent and call id, the latest span of a call. A subagent's turns come after that of its Task.
        call_spans: dict[tuple[str | None, str], Span] = {}
        for turn in timeline.turns:
            start = started_by.get(turn.agent or "")
            task = call_spans.get((start.agent, start.call_id)) if start else None
            refusals = refused.pop((turn.agent, turn.number), [])
            times = (turn.start, max([turn.end, *(result.time for result in refusals)]))
            parent = self._add_span(
                f"turn {turn.number}", task or run, times, {"workbench.agent": turn.agent}
            )
            for bar in turn.bars:
                opening = self._events[bar.first]
                ending = self._events.get(bar.last)
                if isinstance(opening, ev.ToolStarted):
                    fields = common | self._call_fields(opening, ending)
                    span = self._add_span(
                        f"execute_tool {opening.name}", parent, (bar.start, bar.end), fields
                    )
                    call_spans[turn.agent, opening.call_id] = span
                elif isinstance(opening, ev.RequestStarted):
                    fields = common | self._request_fields(opening, ending)
                    self._add_span(f"chat {opening.model}", parent, (bar.start, bar.end), fields)
            for result in refusals:
                fields = (
                    common | self._call_fields(result, result) | {"workbench.decided_by": result.decided_by}
                )
                if result.is_error:
                    fields["error.type"] = "not_run"
                self._add_span(f"execute_tool {result.name}", parent, (result.time, result.time), fields)
        return self._exporter.get_finished_spans()

    def _call_fields(self, call: ev.ToolStarted | ev.ToolFinished, ending: ev.Event | None) -> dict[str, Any]:
        result = ending if isinstance(ending, ev.ToolFinished) else None
        replaced_args = call.replaced_args if isinstance(call, ev.ToolStarted) else None
        arguments = replaced_args or self._arguments.get(call.seq)
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.call_id,
            "gen_ai.tool.call.arguments": self._text(arguments),
            "gen_ai.tool.call.result": self._text(result.text if result else None),
            "error.type": "tool_error" if result is None or result.is_error else None,
        }

    def _request_fields(self, request: ev.RequestStarted, reply: ev.Event | None) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": request.model,
            "server.address": urlsplit(request.url).hostname,
            "server.port": urlsplit(request.url).port,
        }
        if not isinstance(reply, ev.ReplyFinished) or reply.partial:
            return fields | {"error.type": "no_reply"}
        reason = _finish_reason(reply)
        return fields | {
            "gen_ai.usage.input_tokens": reply.usage.input_tokens,
            "gen_ai.usage.output_tokens": reply.usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": reply.usage.cache_read_tokens,
            "gen_ai.usage.cache_creation.input_tokens": reply.usage.cache_write_tokens,
            "gen_ai.response.finish_reasons": [reason],
            "gen_ai.output.messages": self._text([_as_parts(reply.message) | {"finish_reason": reason}]),
        }
