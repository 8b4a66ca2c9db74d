"""The tour's scripted model. Like a real one, it knows only the messages of the request."""

import asyncio
import json
import re
import tomllib
from collections.abc import AsyncGenerator, Sequence
from typing import Any, NamedTuple

from workbench.core.events import ReplyFinished, TextDelta, ThinkingDelta, ToolInputDelta
from workbench.core.messages import Block, Message, TextBlock, ThinkingBlock, ToolCall, ToolResultBlock
from workbench.core.options import Options
from workbench.core.provider import Provider, StreamEvent
from workbench.core.tool import ToolDefinition
from workbench.providers.protocols.common import new_call_id
from workbench.providers.protocols.openai_chat import OpenAIChatEncoder
from workbench.providers.protocols.request_encoder import MEDIA_WORDS
from workbench.util.resources import resource_text
from workbench.util.text import one_line

_PAUSE_SECONDS = 0.012
_FILE = "checkout.sh"


class _Step(NamedTuple):
    text: str
    calls: Sequence[tuple[str, dict[str, Any]]] = ()
    thinking: str = ""


class TourProvider(Provider):
    def __init__(self, options: Options) -> None:
        self._encoder = OpenAIChatEncoder(options).with_capabilities({"refused_media": list(MEDIA_WORDS)})
        self._messages: Sequence[Message] = ()

    @property
    def url(self) -> str:
        return "scripted; nothing leaves this computer"

    def encode(
        self, system_prompt: str, messages: Sequence[Message], tools: Sequence[ToolDefinition]
    ) -> list[bytes]:
        self._messages = messages
        return self._encoder.encode(system_prompt, messages, tools)

    async def stream(self, body: bytes) -> AsyncGenerator[StreamEvent, None]:
        step = _next_step(self._messages)
        calls = [ToolCall(id=new_call_id(), name=name, args=args) for name, args in step.calls]
        deltas: list[StreamEvent] = [ThinkingDelta(text=piece) for piece in _pieces(step.thinking)]
        deltas += [TextDelta(text=piece) for piece in _pieces(step.text)]
        for call in calls:
            for piece in _pieces(json.dumps(call.args)):
                deltas.append(ToolInputDelta(call_id=call.id, name=call.name, text=piece))
        for delta in deltas:
            await asyncio.sleep(_PAUSE_SECONDS)
            yield delta
        blocks: list[Block] = [ThinkingBlock(text=step.thinking)] if step.thinking else []
        yield ReplyFinished(
            message=Message(role="assistant", blocks=(*blocks, TextBlock(text=step.text), *calls))
        )


def _pieces(text: str) -> list[str]:
    return re.findall(r".{1,12}", text, re.DOTALL)


def _results_since_prompt(messages: Sequence[Message]) -> dict[str, list[ToolResultBlock]]:
    """Returns the results since the user's last message, by the name of their tool."""
    results: dict[str, list[ToolResultBlock]] = {}
    for message in messages:
        if message.role == "user":
            results.clear()
        for block in message.blocks:
            if isinstance(block, ToolResultBlock):
                results.setdefault(block.name, []).append(block)
    return results


def _next_step(messages: Sequence[Message]) -> _Step:
    """The tour reads two files, proposes an edit, runs the tests, and says how they went."""
    script = tomllib.loads(resource_text("tour/script.toml"))
    texts = script["say"]
    results = _results_since_prompt(messages)
    if "Read" not in results:
        reads = [("Read", {"file_path": name}) for name in (_FILE, "test.sh")]
        return _Step(texts["read"], reads, thinking=texts["think"])
    if "MultiEdit" not in results:
        return _propose_fixes(script, "".join(result.text for result in results["Read"]))
    if "Bash" not in results:
        return _after_review(script, results["MultiEdit"][-1])
    return _after_tests(texts, results["Bash"][-1])


def _propose_fixes(script: dict[str, Any], files_text: str) -> _Step:
    fixes = [fix for fix in script["fix"] if fix["old"] in files_text]
    if not fixes:
        return _Step(script["say"]["nothing_left"])
    edits = [{"old_string": fix["old"], "new_string": fix["new"]} for fix in fixes]
    text = script["say"]["propose"].format(causes="\n".join(f"- {fix['cause']}" for fix in fixes))
    return _Step(text, [("MultiEdit", {"file_path": _FILE, "edits": edits})])


def _after_review(script: dict[str, Any], edit: ToolResultBlock) -> _Step:
    texts = script["say"]
    note = _quote_note(texts, edit)
    if edit.is_error:
        return _Step(texts["not_applied"].format(note=note) + texts["end"])
    metadata = edit.metadata or {}
    is_as_proposed = metadata.get("kept") == metadata.get("hunks") and not metadata.get("altered")
    text = texts["applied" if is_as_proposed else "partly_applied"].format(note=note)
    return _Step(text + texts["command"], [("Bash", {"command": script["command"]})])


def _after_tests(texts: dict[str, str], result: ToolResultBlock) -> _Step:
    checks = re.findall(r"^(?:ok|FAIL) .*", result.text, re.MULTILINE)
    if not checks:
        return _Step(texts["not_tested"].format(note=_quote_note(texts, result)) + texts["end"])
    text = texts["failing" if result.is_error else "passing"].format(checks="\n".join(checks))
    return _Step(text + texts["end"])


def _quote_note(texts: dict[str, str], result: ToolResultBlock) -> str:
    notes = (result.metadata or {}).get("notes")
    if not notes:
        return ""
    return texts["note"].format(note=one_line(notes[0], 120))
