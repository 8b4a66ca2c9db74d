"""Finds the tool calls that a model wrote as text, because its server did not recognise them.

A call counts only if nothing but other calls follows it, and it is not quoted. Every chat template has the
model stop after its calls, so anything else is prose about a call.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from workbench.core.messages import ToolCall
from workbench.core.tool import ToolDefinition
from workbench.providers.markup.call_syntaxes import Text, WrittenCall, name_of_malformed_call, parse_call_at
from workbench.providers.markup.quoting import is_quoted, starts_sentence
from workbench.providers.protocols.common import new_call_id, parse_arguments, parse_call

# A model's special tokens may stand anywhere. Ordinary tags must begin a line or follow a sentence.
# `call_syntaxes.py` says which model writes what.
_SPECIAL_TOKEN = re.compile(
    r"\[TOOL_CALLS\]|<｜tool▁calls?▁begin｜>|<｜+DSML｜|<\|tool_calls_section_begin\|>|<\|python_tag\|>"
    r"|<\|start\|>assistant|<\|channel\|>commentary to="
)
# As long as each alternative begins with a plain character, `re` skips quickly through a long reply.
_CALL_START = re.compile(
    _SPECIAL_TOKEN.pattern + r"|<(\w+:)?(tool_call|function_calls?|tools)>|<function=|to=functions\."
)
# The tokens and tags around and between calls.
# Python's `re` can fail on a capturing group inside a possessive repeat, so this has none.
_WRAPPING = re.compile(
    r"(?:\s|;|```|\[TOOL_CALLS\]|</?(?:\w+:)?(?:tool_call|function_calls?|tools)>|<｜tool▁calls?▁(?:begin|end)｜>"
    r"|</?｜+DSML｜+ ?(?:function_|tool_)?calls>|<\|start\|>assistant"
    r"|<\|(?:tool_calls_section_(?:begin|end)|tool_call_(?:begin|end)|python_(?:tag|start|end)|call)\|>"
    r"|<\|(?:eom_id|eot_id|im_end|endoftext|eot|observation)\|>|</s>|<｜end▁of▁sentence｜>)*+"
)
_CALL_END = re.compile(r"(</(\w+:)?(tool_call|function)>|calls>|end｜>|end\|>|<\|call\|>|[}\]])\s*\Z")
_CODE_BLOCK = re.compile(r"```(json|xml|tool_call)?\n(?P<content>.*)\n```", re.DOTALL)
# Prose with more tags than this is about such tags. The limit also bounds the time spent on it.
_MAX_STARTS = 20


class TextCalls(NamedTuple):
    # What the model wrote before the calls.
    text: str
    calls: list[ToolCall]


def find_text_calls(text: str, tools: Sequence[ToolDefinition], *, is_truncated: bool) -> TextCalls | None:
    """Returns the calls with which a reply ends, or None if it has none."""
    tools_by_name = {tool.name: tool for tool in tools}
    if not tools_by_name:
        return None

    # Without any tag, only a reply that is nothing but calls to the offered tools leaves no doubt.
    whole = text.strip()
    if block := _CODE_BLOCK.fullmatch(whole):
        whole = block["content"]
    written, end = _parse_calls_from(whole, 0)
    if written and end == len(whole) and all(call.name in tools_by_name for call in written):
        return TextCalls("", [_as_tool_call(call, tools_by_name) for call in written])

    for position in _possible_starts(text):
        written, end = _parse_calls_from(text, position)
        calls = [_as_tool_call(call, tools_by_name) for call in written]
        if end < len(text):
            # A broken call gets an error as its result, so that the model can write it again.
            name = name_of_malformed_call(text, end)
            if name is None or not (is_truncated or _CALL_END.search(text, max(end, len(text) - 100))):
                continue
            calls.append(ToolCall(id=new_call_id(), name=name, args=None, raw_args=text[end:]))
        if calls:
            return TextCalls(text[:position].rstrip(), calls)
    return None


def find_call_within_prose(text: str, tools: Sequence[ToolDefinition]) -> str | None:
    """Returns the tool of a call that is neither quoted nor at the end, and so may or may not be meant."""
    names = {tool.name for tool in tools}
    for position in _possible_starts(text):
        written, _ = _parse_calls_from(text, position)
        if written and written[0].name in names:
            return written[0].name
    return None


def _possible_starts(text: str) -> Iterator[int]:
    for start in islice(_CALL_START.finditer(text), _MAX_STARTS):
        position = start.start()
        is_special = _SPECIAL_TOKEN.match(text, position) is not None
        if not is_quoted(text, position) and (is_special or starts_sentence(text, position)):
            yield position


def _parse_calls_from(text: str, position: int) -> tuple[list[WrittenCall], int]:
    """Returns the calls that follow one another from a position on, and where they end."""
    calls: list[WrittenCall] = []
    while True:
        wrapping = _WRAPPING.match(text, position)
        assert wrapping, "it matches the empty text too"
        parsed = parse_call_at(text, wrapping.end())
        if parsed is None:
            return calls, wrapping.end()
        calls += parsed.calls
        position = parsed.end


def _as_tool_call(call: WrittenCall, tools: Mapping[str, ToolDefinition]) -> ToolCall:
    if isinstance(call.arguments, str):
        raw_arguments = call.arguments
    else:
        properties = tools[call.name].parameters.get("properties", {}) if call.name in tools else {}
        arguments = {name: _typed(value, properties.get(name)) for name, value in call.arguments.items()}
        raw_arguments = json.dumps(arguments)
    return parse_call(new_call_id(), call.name, raw_arguments, is_cut_off=False, replay=None)


def _typed(value: Any, schema: Any) -> Any:
    """Reads an argument that was written as bare text as JSON, if its schema takes no string."""
    if not isinstance(value, Text):
        return value
    if not isinstance(schema, dict) or _takes_string(schema):
        return value.text
    # Qwen's template writes values as Python prints them.
    text = {"True": "true", "False": "false", "None": "null"}.get(value.text.strip(), value.text)
    parsed = parse_arguments(f'{{"value": {text}}}')
    return parsed["value"] if parsed else value.text


def _takes_string(schema: dict[str, Any]) -> bool:
    alternatives = schema.get("anyOf") or schema.get("oneOf")
    if isinstance(alternatives, list):
        return any(_takes_string(each) for each in alternatives if isinstance(each, dict))
    return "string" in str(schema.get("type", "string"))
