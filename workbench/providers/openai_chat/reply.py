"""Builds a reply from the events of a Chat Completions stream. No I/O."""

import json
from dataclasses import dataclass, field
from typing import Any

from workbench.core.errors import ProviderError
from workbench.core.events import ReplyFinished, TextDelta, ThinkingDelta, ToolInputDelta
from workbench.core.messages import Block, Message, TextBlock, ThinkingBlock, Usage
from workbench.core.provider import StreamEvent
from workbench.core.words import one_line
from workbench.providers.failures import failure
from workbench.providers.wire import joined, new_call_id, parsed_call


@dataclass
class _Call:
    id: str
    # As the server gave it, which may be empty or repeat another.
    given_id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    shown: int = 0
    replay: dict[str, Any] | None = None


class ChatReply:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._shown_text = self._shown_thinking = 0
        self._thinking_field = ""
        self._details: list[dict[str, Any]] = []
        self._calls: list[_Call] = []
        self._call_at: dict[int | None, _Call] = {}
        self._usage: dict[str, Any] = {}
        self._finish_reason = ""
        self.is_done = False

    def feed(self, data: bytes) -> None:
        if data.startswith(b"[DONE]"):
            self.is_done = True
            return
        text = data.decode(errors="replace")
        try:
            chunk = json.loads(text)
        except (ValueError, RecursionError):
            raise _unreadable(text) from None
        try:
            self._take(chunk)
        except (AttributeError, TypeError, KeyError):
            raise _unreadable(text) from None

    def _take(self, chunk: dict[str, Any]) -> None:
        self._usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or self._usage
        if error := chunk.get("error"):
            raise failure(None, json.dumps({"error": error}))
        for choice in (chunk.get("choices") or ())[:1]:
            if choice.get("error") or choice.get("finish_reason") == "error":
                raise failure(
                    None, json.dumps({"error": choice.get("error") or "the reply ended in an error"})
                )
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            delta = choice.get("delta") or {}
            self._take_reasoning(delta)
            if content := delta.get("content") or delta.get("refusal"):
                self._take_content(content, self._text)
            for piece in delta.get("tool_calls") or ():
                self._take_call(piece)

    def _take_content(self, content: str | list[dict[str, Any]], into: list[str]) -> None:
        if isinstance(content, str):
            into.append(content)
            return
        for part in content:
            if part["type"] == "thinking":
                self._take_content(part["thinking"], self._thinking)
            elif part["type"] == "text":
                self._take_content(part["text"], into)

    def _take_reasoning(self, delta: dict[str, Any]) -> None:
        name = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if text := delta.get(name):
            self._thinking_field = name
            self._take_content(text, self._thinking)
        for detail in delta.get("reasoning_details") or ():
            if not text:  # Gateways mostly send the same words in both fields.
                self._take_content(detail.get("text") or detail.get("summary") or "", self._thinking)
            self._take_detail(detail)

    def _take_detail(self, detail: dict[str, Any]) -> None:
        last = self._details[-1] if self._details else {}
        same_item = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not last or not same_item or "data" in detail or (last.get("signature") and detail.get("text")):
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _take_call(self, piece: dict[str, Any]) -> None:
        given_id, index, function = (
            str(piece.get("id") or ""),
            piece.get("index"),
            piece.get("function") or {},
        )
        call = self._call_at.get(index)
        if call is None or (given_id and given_id != call.given_id) or _begins_another(call, function):
            usable = given_id and all(other.id != given_id for other in self._calls)
            call = self._call_at[index] = _Call(given_id if usable else new_call_id(), given_id)
            self._calls.append(call)
        call.name = call.name or str(function.get("name") or "")
        if arguments := function.get("arguments"):
            call.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if extra := piece.get("extra_content"):
            call.replay = {"extra_content": extra}

    def deltas(self) -> list[StreamEvent]:
        """What arrived since this was last asked, merged."""
        deltas: list[StreamEvent] = []
        if text := "".join(self._thinking[self._shown_thinking :]):
            deltas.append(ThinkingDelta(text=text))
        if text := "".join(self._text[self._shown_text :]):
            deltas.append(TextDelta(text=text))
        self._shown_thinking, self._shown_text = len(self._thinking), len(self._text)
        for call in self._calls:
            if text := "".join(call.pieces[call.shown :]):
                deltas.append(ToolInputDelta(call_id=call.id, name=call.name, text=text))
                call.shown = len(call.pieces)
        return deltas

    def finished(self) -> ReplyFinished:
        if not self.is_done and not self._finish_reason:
            message = "The server's stream ended before the reply did; resume to try again."
            raise ProviderError("network", message, retryable=True)
        truncated = self._finish_reason in ("length", "model_length", "content_filter")
        blocks: list[Block] = []
        if (thinking := joined(self._thinking)) or self._details:
            replay = {"field": self._thinking_field, "details": self._details}
            blocks.append(ThinkingBlock(text=thinking, replay={k: v for k, v in replay.items() if v} or None))
        if text := joined(self._text):
            blocks.append(TextBlock(text=text))
        for call in self._calls:
            cut_off = truncated and call is self._calls[-1]
            blocks.append(
                parsed_call(call.id, call.name or "unnamed", joined(call.pieces), cut_off, call.replay)
            )
        reply = Message(role="assistant", blocks=tuple(blocks), origin=self._origin)
        return ReplyFinished(message=reply, usage=_usage(self._usage), truncated=truncated)


def _begins_another(call: _Call, function: dict[str, Any]) -> bool:
    """Some servers send whole calls one after another, with neither index nor id to part them."""
    if not function.get("name") or not call.pieces or not call.pieces[-1].rstrip().endswith("}"):
        return False
    return (
        bool(function.get("arguments")) and parsed_call("", "", "".join(call.pieces), False).args is not None
    )


def _usage(usage: Any) -> Usage:
    def number(*keys: str) -> int:
        value = usage
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, int) else 0

    prompt, output = number("prompt_tokens"), number("completion_tokens")
    reasoning = number("completion_tokens_details", "reasoning_tokens")
    if number("total_tokens") == prompt + output + reasoning:  # This server counts reasoning apart.
        output += reasoning
    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read_tokens=number("prompt_tokens_details", "cached_tokens")
        or number("prompt_cache_hit_tokens"),
        cache_write_tokens=number("prompt_tokens_details", "cache_write_tokens"),
    )


def _unreadable(text: str) -> ProviderError:
    message = (
        f"The server sent something that is not Chat Completions ({one_line(text)}); check the base URL."
    )
    return ProviderError("bad_response", message, retryable=True)
