"""Replaces an argument such as `$v3` by the value of that earlier result, so the model need not repeat it."""

import json
import re
from collections.abc import Callable
from typing import Any

from workbench.agent.state.result_table import ResultTable
from workbench.agent.tool_calls.repair import repair_call
from workbench.agent.tool_calls.results.storage import load_value
from workbench.core.errors import DamagedBlobError, ToolError
from workbench.core.messages import ToolCall
from workbench.core.tool import Tool
from workbench.store.blobs import Blobs
from workbench.util.text import one_line

_INSIDE_A_STRING = re.compile(r"\$\{([\w-]+)\}")
# In these arguments of an MCP or custom tool, `${v3}` may well be a variable of the shell or the program.
_VERBATIM_ARGUMENT = re.compile(
    r"command|cmd|script$|code|content|source|function|expression|patch|diff|filetext|^(old|new)(str|text)"
)


def find_references(call: ToolCall, tool: Tool[Any], table: ResultTable) -> dict[str, int]:
    """Maps each reference in the arguments to its result's number. That result may not exist."""
    references: dict[str, int] = {}

    def record(text: str) -> str:
        number = table.number_of(text)
        if number is not None:
            references[text] = number
        return text

    _map_arguments(call.args or {}, tool, record)
    return references


def replace_references(call: ToolCall, tool: Tool[Any], table: ResultTable, blobs: Blobs) -> ToolCall:
    """Returns the call with values in place of its references. Reads the disk."""
    values = {}
    for text, number in find_references(call, tool, table).items():
        result = table.results[number]
        if result.is_partial:
            raise ToolError(
                f"Not run: {text} was cut short or redacted, so it is no true copy. Use a command."
            )
        try:
            values[text] = load_value(result, blobs)
        except DamagedBlobError:
            raise ToolError("Not run: a value that it refers to is lost. Get that result again.") from None
    args = _map_arguments(call.args or {}, tool, lambda text: values.get(text, text))
    filled_in = call.model_copy(update={"args": args})
    if tool.takes_values is None:  # Each value gets the type of its parameter.
        return repair_call(filled_in, {tool.name: tool}).call
    return filled_in


def describe_mentioned_results(prompt: str, table: ResultTable) -> str:
    """Returns a line for the model about each result that the user's prompt refers to."""
    lines = []
    for word in dict.fromkeys(re.findall(r"\$[\w-]*\w", prompt)):
        if result := table.results.get(table.number_of(word) or 0):
            start = one_line(result.text, 400)
            lines.append(f"{word} is the value $v{result.value}, from {result.name}: {start}")
    return "\n".join(lines)


def _map_arguments(args: dict[str, Any], tool: Tool[Any], convert: Callable[[str], object]) -> dict[str, Any]:
    """Applies `convert` to each text that may be a reference, such as `$v3`."""
    if tool.takes_values is None:
        return {name: _map_strings(name, value, convert) for name, value in args.items()}
    mapped = dict(args)
    for name in tool.takes_values:
        if isinstance(args.get(name), str):
            mapped[name] = _as_text(convert(args[name]))
    return mapped


def _map_strings(name: str, value: object, convert: Callable[[str], object]) -> object:
    if isinstance(value, dict):
        return {key: _map_strings(key, item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_strings(name, item, convert) for item in value]
    if not isinstance(value, str):
        return value
    if not _INSIDE_A_STRING.search(value):
        return convert(value)
    if _VERBATIM_ARGUMENT.search(name.replace("_", "").lower()):
        return value

    def replace(match: re.Match[str]) -> str:
        reference = f"${match[1]}"
        converted = convert(reference)
        # As in a shell's substitution, the line break that ends a command's output is dropped.
        return match[0] if converted is reference else _as_text(converted).removesuffix("\n")

    return _INSIDE_A_STRING.sub(replace, value)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
