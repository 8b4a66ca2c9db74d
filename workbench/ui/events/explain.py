"""Explains a tool call or a model request from the log alone, so that it works for old runs too.

This module does not import Qt, so that a worker process can run it.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from workbench.core import events as ev
from workbench.core.decided_by import BY_USER, DecidedBy, Decider
from workbench.core.event_text import describe
from workbench.core.messages import (
    MEDIA_CHARACTERS,
    Message,
    TextBlock,
    ThinkingBlock,
    ToolCall,
    ToolResultBlock,
    subject_of,
)
from workbench.core.provider import CHARACTERS_PER_TOKEN
from workbench.store.log_reader import RunLog
from workbench.ui.controllers.log_queries import read_messages_of_request
from workbench.util.text import format_duration, format_size, one_line, pluralize

_PAGE_SIZE = 200
_CACHE_LIFETIME_SECONDS = 300
_CATEGORY_BY_ROLE = {
    "user": "Your prompts",
    "assistant": "Replies",
    "reminder": "Reminders and hooks",
    "tool": "Results",
}


def _events_after(log: RunLog, event: ev.Event) -> Iterator[ev.Event]:
    first = (event.seq or 0) + 1
    while page := log.events(first, first + _PAGE_SIZE - 1):
        yield from page
        first += _PAGE_SIZE


def _latest_event(log: RunLog, event_type: str, upto: int, agent: str | None) -> ev.Event | None:
    found = log.latest(event_type, upto, agent)
    return found[0] if found else None


def explain_decisions(log: RunLog, event: ev.Event) -> str:
    """List, in order, every guard, hook, rule and answer that affected the calls of this event."""
    call_ids = ev.call_ids_of(event)
    if not call_ids:
        return ""
    reply = _reply_with_call(log, event, call_ids[0])
    if reply is None:
        return ""
    calls = {call.id: call for call in reply.message.calls if call.id in call_ids}
    steps: dict[str, list[str]] = {call_id: [] for call_id in calls}
    for later in _events_after(log, reply):
        if later.agent != event.agent:
            continue
        if isinstance(later, ev.RequestStarted | ev.Rewound):
            break
        for call_id in calls.keys() & ev.call_ids_of(later):
            if step := _describe_step(later):
                steps[call_id].append(step)
    return "\n\n".join(_format_steps(call, steps[call.id]) for call in calls.values())


def _reply_with_call(log: RunLog, event: ev.Event, call_id: str) -> ev.ReplyFinished | None:
    """An ACP agent goes on while a call is open, so the reply may be an earlier one of its turn."""
    reply = _latest_event(log, "reply.finished", event.seq or 0, event.agent)
    while isinstance(reply, ev.ReplyFinished):
        if any(call.id == call_id for call in reply.message.calls):
            return reply
        if not reply.is_midway:
            break
        reply = _latest_event(log, "reply.finished", (reply.seq or 0) - 1, event.agent)
    return None


def _format_steps(call: ToolCall, steps: list[str]) -> str:
    lines = [f"The model called {call.name} {one_line(subject_of(call.args), 200)}"]
    for number, step in enumerate(steps, 1):
        lines.append(f"{number}. {step.strip()}")
    return "\n".join(lines)


def _describe_step(event: ev.Event) -> str | None:
    """Describe an event on a call's path, or return None if it is not worth listing."""
    match event:
        case ev.GuardFired():
            return f"Guard {event.name}. {describe(event)}"
        case ev.HookFinished() if event.source:
            return f"Hook {describe(event)}\n   from {event.source}"
        case ev.HookFinished():
            return f"Hook {describe(event)}"
        case ev.ApprovalRequested() if event.asked_by and DecidedBy.parse(event.asked_by) != BY_USER:
            return f"You were asked because of {_describe_decider(event.asked_by)}. {event.reason}"
        case ev.ApprovalRequested():
            return f"You were asked. {event.reason}"
        case ev.ApprovalAnswered():
            return f"Your answer: {describe(event)}"
        case ev.ToolStarted():
            text = f"Allowed by {_describe_decider(event.decided_by)}. {event.reason}"
            if event.replaced_args:
                text += f" It ran with {one_line(str(event.replaced_args), 300)}"
            return text
        case ev.ToolFinished():
            outcome = "Failed or refused" if event.is_error else "Done"
            decider = _describe_decider(event.decided_by)
            return f"{outcome}; decided by {decider}.\n   {one_line(event.text, 600)}"
        case ev.CheckpointTaken():
            return None
    return describe(event)


def _describe_decider(stored: str) -> str:
    kind, name = DecidedBy.parse(stored)
    match kind:
        case Decider.USER:
            return "you"
        case Decider.VALIDATION:
            return "argument validation"
        case Decider.MODE:
            return f"{name} mode"
        case Decider.ALLOWLIST:
            return f"the allowed tools of {name}"
        case Decider.UNKNOWN:  # In an imported run, this is the agent that the run came from.
            return name
    if name:
        return f"the {kind} {name}"
    return f"the {kind}"


def find_request(log: RunLog, event: ev.Event) -> ev.RequestStarted | None:
    """Return the model request that an event is part of, if it is part of one."""
    if not isinstance(event, ev.RequestStarted | ev.ReplyFinished | ev.RequestRetrying):
        return None
    request = _latest_event(log, "request.started", event.seq or 0, event.agent)
    return request if isinstance(request, ev.RequestStarted) else None


def _find_outcome(log: RunLog, request: ev.RequestStarted) -> tuple[ev.ReplyFinished | None, list[str]]:
    """Return a request's reply, if it got one, and a line for each failure on the way."""
    failures = []
    for event in _events_after(log, request):
        if isinstance(event, ev.RunFinished):
            failures.append(describe(event))
            break
        if event.agent != request.agent:
            continue
        if isinstance(event, ev.ReplyFinished):
            return event, failures
        if isinstance(event, ev.RequestStarted):
            break
        if isinstance(event, ev.RequestRetrying):
            failures.append(describe(event))
    return None, failures


def explain_reply(log: RunLog, request: ev.RequestStarted) -> str:
    """Return a request's failures, followed by its reply as JSON."""
    reply, failures = _find_outcome(log, request)
    if reply:
        text = json.dumps(reply.model_dump(include={"message", "usage"}), indent=2, ensure_ascii=False)
    else:
        text = "There is no reply."
    return "\n".join([*failures, text])


class _RequestBody(NamedTuple):
    """The bytes of a request, in the parts in which the log stores them."""

    # The system prompt and the settings.
    head: bytes
    messages: list[bytes]
    tools: bytes

    @property
    def size(self) -> int:
        return len(self.head) + sum(len(message) for message in self.messages) + len(self.tools)


def _read_body(log: RunLog, request: ev.RequestStarted) -> _RequestBody:
    fragments: list[bytes] = []
    for first, last in request.fragments:
        fragments += log.fragments(first, last)
    return _RequestBody(fragments[0], fragments[1:-1], fragments[-1])


def explain_context(directory: Path, seq: int) -> str:
    """Say how a request differs from the previous one, and what fills its context.

    This replays the run up to that request, so call it in a worker process.
    """
    with closing(RunLog(directory)) as log:
        (request,) = log.events(seq, seq)
        assert isinstance(request, ev.RequestStarted)
        reply, _ = _find_outcome(log, request)
        body = _read_body(log, request)
        lines = []
        input_tokens = 0
        if reply and reply.usage.input_tokens:
            input_tokens = reply.usage.input_tokens
            lines.append(f"{reply.usage.cache_read_tokens / input_tokens:.0%} came from the server's cache.")
        lines += _compare_with_previous(log, request, body)
        lines.append("")
        lines += _context_breakdown(read_messages_of_request(log, request), body, input_tokens)
        return "\n".join(lines)


def _sizes_by_category(message: Message) -> Iterator[tuple[str, int]]:
    for block in message.blocks:
        if isinstance(block, ToolResultBlock):
            yield f"Results of {block.name}", len(block.text)
        elif isinstance(block, ToolCall):
            yield "Calls", len(str(block.args or block.raw_args))
        elif isinstance(block, ThinkingBlock):
            yield "Thinking", len(block.text)
        elif isinstance(block, TextBlock):
            yield _CATEGORY_BY_ROLE[message.role], len(block.text)
    yield "Attachments", MEDIA_CHARACTERS * len(message.media)


def _context_breakdown(messages: Sequence[Message], body: _RequestBody, input_tokens: int) -> list[str]:
    """Return a line for each category of content, with its estimated share of the tokens."""
    sizes = Counter({"System prompt and settings": len(body.head), "Tool definitions": len(body.tools)})
    for message in messages:
        for category, size in _sizes_by_category(message):
            sizes[category] += size
    if not messages:  # The request is not a turn of the conversation. It asks for a summary, for example.
        sizes["Input text"] = sum(len(message) for message in body.messages)
    total = sizes.total()
    tokens = input_tokens or total // CHARACTERS_PER_TOKEN
    lines = [f"What fills the context, of {pluralize(tokens, 'token')} (shares are estimates):"]
    for category, size in sizes.most_common():
        if size:
            lines.append(f"{size / total:>4.0%} {round(tokens * size / total):>8,}  {category}")
    return lines


def _compare_with_previous(log: RunLog, request: ev.RequestStarted, body: _RequestBody) -> list[str]:
    """Say what has changed since the previous request, and whether that breaks the prompt cache."""
    previous = _latest_event(log, "request.started", (request.seq or 0) - 1, request.agent)
    if not isinstance(previous, ev.RequestStarted):
        return ["This is the first request, so there is no earlier one to compare it with."]
    old_body = _read_body(log, previous)
    lines = []
    if request.cache_break:
        lines.append(f"The cache breaks, since {request.cache_break}.")
    if old_body.head != body.head:
        lines.append("The system prompt or a setting changed:")
        lines += _first_difference(old_body.head, body.head)
    if old_body.tools != body.tools:
        if names := _added_and_removed_tools(previous, request):
            lines.append(f"The tools changed: {' '.join(names)}")
        else:
            lines.append("A tool changed:")
            lines += _first_difference(old_body.tools, body.tools)
    lines += _first_changed_message(old_body.messages, body.messages)
    if not lines:
        added_messages = pluralize(len(body.messages) - len(old_body.messages), "message")
        added = f"{added_messages}, {format_size(body.size - old_body.size)}"
        lines.append(f"It only adds to request {previous.number}: {added}. Nothing here breaks the cache.")
    pause = request.time - previous.time
    if pause > _CACHE_LIFETIME_SECONDS:
        lines.append(f"{format_duration(pause)} had passed, after which most caches have expired.")
    return lines


def _added_and_removed_tools(previous: ev.RequestStarted, request: ev.RequestStarted) -> list[str]:
    names = []
    for name in sorted(set(previous.tools) ^ set(request.tools)):
        sign = "+" if name in request.tools else "−"
        names.append(sign + name)
    return names


def _first_changed_message(old: list[bytes], new: list[bytes]) -> list[str]:
    for index, old_message in enumerate(old):
        new_message = new[index] if index < len(new) else None
        if new_message != old_message:
            heading = f"Message {index + 1} of {len(old)} is no longer the same:"
            return [heading, *_first_difference(old_message, new_message or b"")]
    return []


def _first_difference(old: bytes, new: bytes) -> list[str]:
    """Quote both versions around the first byte at which they differ."""
    common_length = 0
    for old_byte, new_byte in zip(old, new, strict=False):
        if old_byte != new_byte:
            break
        common_length += 1
    start = max(common_length - 30, 0)
    old_excerpt = old[start : start + 160].decode(errors="replace")
    new_excerpt = new[start : start + 160].decode(errors="replace")
    return [f"  was: …{old_excerpt}…", f"  now: …{new_excerpt}…"]
