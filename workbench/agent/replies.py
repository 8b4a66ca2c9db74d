"""One request to the model: what is sent, the stream that comes back, and retries."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from workbench.agent.journal import Journal
from workbench.agent.parts import Parts
from workbench.agent.prompts import compact_prompt
from workbench.core import events as ev
from workbench.core.errors import ProviderError
from workbench.core.messages import Message
from workbench.core.options import Options
from workbench.core.provider import MEDIA_MARK, Provider, estimated_tokens, with_media
from workbench.core.tools import Tool, ToolDefinition
from workbench.hooks import HookEvent
from workbench.policy.guards import sentences_repeated
from workbench.policy.permissions import denial_of_tool
from workbench.policy.places import Places
from workbench.providers.prices import Prices
from workbench.providers.retry import retry_delay
from workbench.store.blobs import Blobs

# Characters between two looks for repeating text. They grow with the reply, which each look must join.
_CHECKED_EVERY = 2000


@dataclass
class Connection:
    options: Options
    provider: Provider
    # They load while the first reply streams.
    prices: Awaitable[Prices]
    has_advised: bool = False
    context_window: int | None = None


async def request_reply(parts: Parts, connection: Connection) -> ev.ReplyFinished:
    journal, provider = parts.journal, connection.provider
    turn = journal.summary.turns + 1
    body = await _log_request(parts, provider, turn)
    failures = 0
    while True:
        try:
            reply = await _stream(journal, connection, body)
        except ProviderError as error:
            failures += 1
            parts.hooks.notify(HookEvent.AFTER_PROVIDER_RESPONSE, provider_error=str(error))
            change = provider.adapt(error)
            if error.kind == "bad_generation" and failures <= journal.summary.options.retries:
                change = "The model is told, and asked again."
                journal.emit(
                    ev.ReminderAdded(source="bad call", text=f"Your last reply was discarded. {error}")
                )
            delay = 0 if change else retry_delay(error, failures, journal.summary.options.retries)
            if delay is None:
                raise
            journal.emit(ev.RequestRetrying(error=ev.Failure.of(error), delay=delay))
            if change:
                journal.emit(ev.Notice(text=change))
                body = await _log_request(parts, provider, turn)
            await asyncio.sleep(delay)
        else:
            parts.hooks.notify(HookEvent.AFTER_PROVIDER_RESPONSE, **hook_fields(reply))
            await _advise(journal, connection, reply)
            return reply


async def _advise(journal: Journal, connection: Connection, reply: ev.ReplyFinished) -> None:
    if not connection.has_advised:
        connection.has_advised = True
        connection.context_window, warning = await connection.provider.advice()
        if warning:
            journal.emit(ev.Notice(text=warning))
        if connection.options.max_cost and reply.cost is None:
            journal.emit(ev.Notice(text="This model's price is unknown, so the cost limit cannot stop it."))


def hook_fields(reply: ev.ReplyFinished) -> dict[str, object]:
    message = reply.message
    return {
        "assistant_text": message.text,
        "thinking_text": message.thinking,
        "tool_requests": message.calls,
        "usage": reply.usage,
    }


def offered(tools: Iterable[Tool[Any]], options: Options, places: Places) -> list[ToolDefinition]:
    return [
        tool.definition
        for tool in tools
        if (tool.is_core or not options.compact)
        and tool.only_in_mode in (None, options.mode)
        and not denial_of_tool(places, tool.name)
    ]


def system_prompt_of(journal: Journal, options: Options) -> str:
    return compact_prompt(journal.summary.folder) if options.compact else journal.transcript.system_prompt


async def sendable(marked_body: bytes, blobs: Blobs) -> bytes:
    return (
        await asyncio.to_thread(with_media, marked_body, blobs.get)
        if MEDIA_MARK in marked_body
        else marked_body
    )


async def _log_request(parts: Parts, provider: Provider, turn: int) -> bytes:
    """Lets hooks shape the request, stores it, and returns its body."""
    journal, transcript, options = parts.journal, parts.journal.transcript, parts.journal.summary.options
    number = journal.summary.requests + 1
    tools, messages = offered(parts.tools.values(), options, await parts.places()), list(transcript.messages)
    for event in (HookEvent.PRE_TURN, HookEvent.TOOL_DEFINITION, HookEvent.BEFORE_PROVIDER_REQUEST):
        known = len(transcript.messages)
        hooked, _ = await parts.hooks.consult(
            event, request=number, turn=turn, tools=tools, provider_messages=messages
        )
        tools, messages = hooked.tools, hooked.provider_messages + transcript.messages[known:]

    names, last = tuple(tool.name for tool in tools), transcript.last_request
    cache_break = None
    if messages != transcript.messages:
        cache_break = "a hook replaced the messages"
    elif last and (last.model, last.url) != (options.model, provider.url):
        cache_break = "the model changed"
    elif last and last.tools != names:
        cache_break = "the tools changed"
    fragments = provider.encode(system_prompt_of(journal, options), messages, tools)
    marked = b"".join(fragments)
    body = await sendable(marked, parts.blobs)
    _warn(journal, provider, messages if cache_break else _since_last_reply(messages), marked)
    journal.emit(
        ev.RequestStarted(
            turn=turn,
            number=number,
            model=options.model,
            url=provider.url,
            size=len(body),
            fragments=journal.writer.store_fragments(fragments),
            tools=names,
            cache_break=cache_break,
        )
    )
    return body


def _since_last_reply(messages: Sequence[Message]) -> list[Message]:
    return list(takewhile(lambda message: message.role != "assistant", reversed(messages)))


def _warn(journal: Journal, provider: Provider, new_messages: Sequence[Message], marked_body: bytes) -> None:
    if unsent := [media.name for each in new_messages for media in each.media if not provider.takes(media)]:
        journal.emit(ev.Notice(text=f"This model cannot take {', '.join(unsent)}; it is only told the name."))
    window, last = journal.summary.options.context_window, journal.transcript.last_request
    if window and estimated_tokens(marked_body).tokens > window >= (last.size // 4 if last else 0):
        text = f"This request is {estimated_tokens(marked_body)}, and the model's context holds {window:,}."
        journal.emit(ev.Notice(text=f"{text} The server may refuse it, or drop its start."))


async def _stream(journal: Journal, connection: Connection, body: bytes) -> ev.ReplyFinished:
    started, first_token, unchecked = time.time(), None, 0
    async with aclosing(connection.provider.stream(body)) as stream:
        async for event in stream:
            first_token = first_token or time.time()
            if isinstance(event, ev.ReplyFinished):
                thought = [delta.time for delta in journal.draft if isinstance(delta, ev.ThinkingDelta)]
                prices = await asyncio.shield(connection.prices)
                measured = {
                    "partial": event.partial or (not event.message.calls and _is_going_round(journal.draft)),
                    "thinking_seconds": round(thought[-1] - started, 1) if thought else None,
                    "first_token_seconds": round(first_token - started, 3),
                    "cost": prices.cost(event.usage),
                    "context_window": connection.options.context_window
                    or connection.context_window
                    or prices.context_window,
                }
                return journal.emit(event.model_copy(update=measured))
            journal.show(event)
            unchecked += len(event.text)
            if unchecked > _CHECKED_EVERY + len(journal.draft) and not isinstance(event, ev.ToolInputDelta):
                unchecked = 0
                if _is_going_round(journal.draft):  # The guard pauses before the next turn.
                    return journal.emit(ev.partial_reply(journal.draft))
    raise AssertionError("a provider's stream ends with its reply")


def _is_going_round(draft: Sequence[ev.TextDelta | ev.ThinkingDelta]) -> bool:
    latest = [delta.text for delta in draft if delta.type == draft[-1].type]
    return bool(sentences_repeated("".join(latest)))


def keep_partial_reply(journal: Journal) -> None:
    if journal.draft:
        journal.emit(ev.partial_reply(journal.draft))
