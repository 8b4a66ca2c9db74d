"""One request to the model: what is sent, the stream that comes back, and retries."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import aclosing
from typing import NamedTuple

from workbench.agent.journal import Journal
from workbench.agent.parts import Parts
from workbench.core import events as ev
from workbench.core.errors import ProviderError
from workbench.core.messages import Block, Message, TextBlock, ThinkingBlock
from workbench.core.options import Options
from workbench.core.provider import Provider
from workbench.hooks import HookEvent
from workbench.providers.prices import Pricer
from workbench.providers.retry import retry_delay
from workbench.providers.wire import joined


class Connection(NamedTuple):
    options: Options
    provider: Provider
    # Prices load while the first reply streams.
    pricer: Awaitable[Pricer]


async def request_reply(parts: Parts, connection: Connection) -> ev.ReplyFinished:
    journal = parts.journal
    body = await _log_request(parts, connection.provider)
    failures = 0
    while True:
        try:
            reply = await _stream(journal, connection, body)
        except ProviderError as error:
            failures += 1
            parts.hooks.notify(HookEvent.AFTER_PROVIDER_RESPONSE, provider_error=str(error))
            delay = retry_delay(error, failures, journal.summary.options.retries)
            if delay is None:
                raise
            journal.emit(ev.RequestRetrying(error=ev.Failure.of(error), delay=delay))
            await asyncio.sleep(delay)
        else:
            parts.hooks.notify(HookEvent.AFTER_PROVIDER_RESPONSE, **hook_fields(reply))
            return reply


def hook_fields(reply: ev.ReplyFinished) -> dict[str, object]:
    message = reply.message
    return {
        "assistant_text": message.text,
        "thinking_text": message.thinking,
        "tool_requests": message.calls,
        "usage": reply.usage,
    }


async def _log_request(parts: Parts, provider: Provider) -> bytes:
    """Lets hooks shape the request, stores it, and returns its body."""
    journal, transcript = parts.journal, parts.journal.transcript
    number, turn = journal.summary.requests + 1, journal.summary.turns + 1
    tools = [tool.definition for tool in parts.tools.values()]
    messages = list(transcript.messages)
    for event in (HookEvent.PRE_TURN, HookEvent.TOOL_DEFINITION, HookEvent.BEFORE_PROVIDER_REQUEST):
        known = len(transcript.messages)
        hooked, _ = await parts.hooks.consult(
            event, request=number, turn=turn, tools=tools, provider_messages=messages
        )
        tools, messages = hooked.tools, hooked.provider_messages + transcript.messages[known:]

    names, model, last = (
        tuple(tool.name for tool in tools),
        journal.summary.options.model,
        transcript.last_request,
    )
    cache_break = None
    if messages != transcript.messages:
        cache_break = "a hook replaced the messages"
    elif last and (last.model, last.url) != (model, provider.url):
        cache_break = "the model changed"
    elif last and last.tools != names:
        cache_break = "the tools changed"
    fragments = provider.encode(transcript.system_prompt, messages, tools)
    body = b"".join(fragments)
    journal.emit(
        ev.RequestStarted(
            turn=turn,
            number=number,
            model=model,
            url=provider.url,
            size=len(body),
            fragments=journal.writer.store_fragments(fragments),
            tools=names,
            cache_break=cache_break,
        )
    )
    return body


async def _stream(journal: Journal, connection: Connection, body: bytes) -> ev.ReplyFinished:
    started = time.time()
    async with aclosing(connection.provider.stream(body)) as stream:
        async for event in stream:
            if isinstance(event, ev.ReplyFinished):
                thought = [delta.time for delta in journal.draft if isinstance(delta, ev.ThinkingDelta)]
                seconds = round(thought[-1] - started, 1) if thought else None
                cost = (await asyncio.shield(connection.pricer))(event.usage)
                return journal.emit(event.model_copy(update={"thinking_seconds": seconds, "cost": cost}))
            journal.show(event)
    raise AssertionError("a provider's stream ends with its reply")


def keep_partial_reply(journal: Journal) -> None:
    """Stores what had arrived of a reply that will not finish. A call that was not whole is dropped."""
    if not journal.draft:
        return
    thinking = joined([delta.text for delta in journal.draft if isinstance(delta, ev.ThinkingDelta)])
    text = joined([delta.text for delta in journal.draft if isinstance(delta, ev.TextDelta)])
    blocks: list[Block] = [ThinkingBlock(text=thinking)] if thinking else []
    blocks += [TextBlock(text=text)] if text else []
    journal.emit(ev.ReplyFinished(message=Message(role="assistant", blocks=tuple(blocks)), partial=True))
