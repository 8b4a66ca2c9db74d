"""Keeps many MCP tools out of the context until the model needs them.

The model is told their names, and gets two fixed tools: one returns definitions, and the other makes a call.
A definition comes as a result, so the tools of a request never change and the prompt cache stays valid.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from workbench.core.errors import ToolError
from workbench.core.messages import ToolCall
from workbench.core.provider import CHARACTERS_PER_TOKEN
from workbench.core.tool import ActionTool, CallTargets, Params, Tool, ToolContext, ToolDefinition, ToolOutput
from workbench.core.tool_names import MCP_PREFIX
from workbench.util.json_limits import parse_storable_json
from workbench.util.text import did_you_mean, pluralize

_MAX_SHARE_OF_CONTEXT = 0.1
# This stands in for a context window that the server has not told.
_ASSUMED_CONTEXT_TOKENS = 128_000
_MAX_NAMED = 20
_MAX_FOUND = 5


class LoadParams(Params):
    names: list[str] = Field(default_factory=list, max_length=_MAX_NAMED)
    query: str = Field(default="", description="Words to look for, if you cannot tell by the names")


class LoadTools(ActionTool[LoadParams]):
    name = "LoadTools"
    params = LoadParams
    read_only = True
    is_parallel = True

    def targets(self, args: LoadParams, folder: Path) -> CallTargets:
        if not args.names and not args.query.strip():
            raise ToolError("Bad arguments: give names, or a query.")
        return CallTargets()

    async def apply(self, args: LoadParams, targets: CallTargets, context: ToolContext) -> ToolOutput:
        deferred = {tool.name: tool for tool in context.deferred_tools}
        wanted = dict.fromkeys([*args.names, *_best_matches(args.query, context.deferred_tools)])
        lines = []
        for name in wanted:
            if name in deferred:
                lines.append(deferred[name].to_json())
            else:
                lines.append(f"There is no tool {name} to load{did_you_mean(name, deferred)}.")
        found = len(wanted.keys() & deferred.keys())
        text = "\n".join(lines) or "No tool has those words."
        return ToolOutput(text, pluralize(found, "tool"), is_error=not found, is_paged=True)


def _best_matches(query: str, tools: Sequence[ToolDefinition]) -> list[str]:
    words = query.lower().split()
    scores = {}
    for tool in tools:
        name, description = tool.name.lower(), tool.description.lower()
        scores[tool.name] = 2 * sum(word in name for word in words) + sum(
            word in description for word in words
        )
    return sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])[:_MAX_FOUND]


class CallParams(Params):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class CallTool(ActionTool[CallParams]):
    """`unwrap_call` turns its calls into those of the named tool, so that hooks and rules see that one."""

    name = "CallTool"
    params = CallParams

    def targets(self, args: CallParams, folder: Path) -> CallTargets:
        raise ToolError(f"There is no MCP tool {args.name!r}. {LoadTools.name} finds the right name.")

    async def apply(self, args: CallParams, targets: CallTargets, context: ToolContext) -> ToolOutput:
        raise AssertionError("`targets` refuses every call that was not unwrapped")


DEFERRAL_TOOLS: dict[str, Tool[Any]] = {tool.name: tool for tool in (LoadTools(), CallTool())}


def unwrap_call(call: ToolCall, tools: Mapping[str, Tool[Any]]) -> ToolCall | None:
    """Returns the call that a call of CallTool stands for, or None if it is no such call."""
    if call.name != CallTool.name or call.args is None:
        return None
    args = dict(call.args)
    name = args.pop("name", None)
    # Some models put the arguments beside the name, and some send them as JSON in a string.
    arguments = args["arguments"] if list(args) == ["arguments"] else args
    if isinstance(arguments, str):
        arguments = parse_storable_json(arguments)
    if not isinstance(name, str) or not name.startswith(MCP_PREFIX) or name not in tools:
        return None
    return call.model_copy(update={"name": name, "args": arguments}) if isinstance(arguments, dict) else None


class SplitTools(NamedTuple):
    # The definitions that a request carries, and the names of the tools that it leaves to be loaded.
    sent: list[ToolDefinition]
    deferred: tuple[str, ...]


def defer_tools(
    tools: Sequence[ToolDefinition], max_tools: int | None, context_window: int | None, *, were_deferred: bool
) -> SplitTools:
    """Defers the MCP tools if they are too many or too large. Going back would break the cache again."""
    of_servers = [tool for tool in tools if tool.name.startswith(MCP_PREFIX)]
    if not of_servers:
        return SplitTools(list(tools), ())
    if not were_deferred and len(tools) <= (max_tools or len(tools)):
        tokens = sum(len(tool.to_json()) for tool in of_servers) / CHARACTERS_PER_TOKEN
        if tokens <= (context_window or _ASSUMED_CONTEXT_TOKENS) * _MAX_SHARE_OF_CONTEXT:
            return SplitTools(list(tools), ())
    sent = [tool for tool in tools if not tool.name.startswith(MCP_PREFIX)]
    sent += [tool.definition for tool in DEFERRAL_TOOLS.values()]
    return SplitTools(sent, tuple(tool.name for tool in of_servers))
