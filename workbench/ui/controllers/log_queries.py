"""Answers the questions about a stored run that take the agent's reading of its log.

These functions read the disk, so call them in a thread or a worker process. The module does not import Qt.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from workbench.agent.state.transcript import build_transcript
from workbench.core import events as ev
from workbench.core.messages import Message
from workbench.store.blobs import Blobs
from workbench.store.log_reader import RunLog


class Compaction(NamedTuple):
    summary: str
    # What the model got word for word beside the summary.
    kept_text: str
    # Only the latest compaction that is still in effect can be edited or undone.
    can_change: bool


def read_compaction(log: RunLog, seq: int) -> Compaction | None:
    """Return the compaction at that event, or None if it left no messages."""
    from workbench.agent.builtin.summary import summary_text_of

    (event,) = log.events(seq, seq)
    assert isinstance(event, ev.Compacted)
    if not event.messages:
        return None
    transcript = build_transcript(log.branch())
    is_latest = bool(transcript.compactions) and transcript.compactions[-1].event.seq == seq
    can_change = bool(event.trigger) and is_latest
    # The transcript has the summary with the user's edits.
    summary = transcript.messages[0] if can_change else event.messages[0]
    kept_text = "\n\n".join(message.text for message in event.messages[1:])
    return Compaction(summary_text_of(summary), kept_text, can_change)


def read_messages_of_request(log: RunLog, request: ev.RequestStarted) -> Sequence[Message]:
    """Return the conversation as it stood when the request was made."""
    return build_transcript(log.branch(upto=request.seq or 0), request.agent).messages


def read_full_result(log: RunLog, seq: int, blobs: Blobs) -> str:
    """Return the whole value or error of the tool result at that event, or the output of its check."""
    from workbench.agent.tool_calls.results.storage import load_value

    (result,) = log.events(seq, seq)
    if isinstance(result, ev.CheckFinished):
        return f"$ {result.command}\n{result.output}"
    assert isinstance(result, ev.ToolFinished)
    if result.whole and not result.content:
        return blobs.get(result.whole).decode()
    content = load_value(result, blobs)
    if isinstance(content, str):
        return content
    return json.dumps(content, indent=2, ensure_ascii=False)
