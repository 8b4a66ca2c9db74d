"""Reads one reply from the model as it streams, shows its pieces, and logs the whole."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing

from workbench.agent.builtin.connection import ModelConnection
from workbench.agent.state.journal import Journal
from workbench.core import events as ev
from workbench.policy.guards import sentences_repeated

# A reply is checked for repeating text after this many characters, and less often as it grows.
_CHECK_INTERVAL_CHARACTERS = 2000


async def stream_reply(journal: Journal, connection: ModelConnection, body: bytes) -> ev.ReplyFinished:
    """Sends the request, and returns the reply once it is in the log."""
    connection.load_prices()  # They load while the model thinks.
    started_at = time.time()
    first_token_at = None
    unchecked_characters = 0
    async with aclosing(connection.provider.stream(body)) as stream:
        async for event in stream:
            if first_token_at is None:
                first_token_at = time.time()
            if isinstance(event, ev.ReplyFinished):
                return await _log_reply(journal, connection, event, started_at, first_token_at)
            journal.show(event)
            unchecked_characters += len(event.text)
            is_check_due = unchecked_characters > _CHECK_INTERVAL_CHARACTERS + len(journal.partial_reply)
            if is_check_due and not isinstance(event, ev.ToolInputDelta):
                unchecked_characters = 0
                # A guard pauses the run before the next turn.
                if _is_repeating_itself(journal.partial_reply):
                    return journal.emit(ev.partial_reply(journal.partial_reply))
    raise AssertionError("a provider's stream ends with its reply")


async def _log_reply(
    journal: Journal,
    connection: ModelConnection,
    reply: ev.ReplyFinished,
    started_at: float,
    first_token_at: float,
) -> ev.ReplyFinished:
    deltas = journal.partial_reply
    thinking_times = [delta.time for delta in deltas if isinstance(delta, ev.ThinkingDelta)]
    prices = await asyncio.shield(connection.load_prices())
    window = connection.known_context_window or prices.context_window
    measurements = {
        "partial": reply.partial or (not reply.message.calls and _is_repeating_itself(deltas)),
        "thinking_seconds": round(thinking_times[-1] - started_at, 1) if thinking_times else None,
        "first_token_seconds": round(first_token_at - started_at, 3),
        "cost": prices.cost(reply.usage) if reply.cost is None else reply.cost,
        "context_window": window,
    }
    return journal.emit(reply.model_copy(update=measurements))


def _is_repeating_itself(deltas: Sequence[ev.TextDelta | ev.ThinkingDelta]) -> bool:
    """Looks at the text or at the thinking, whichever is streaming now."""
    pieces = [delta.text for delta in deltas if delta.type == deltas[-1].type]
    return bool(sentences_repeated("".join(pieces)))
