"""Offers an MCP server's tools and resources to the model, and its prompts as slash commands."""

import asyncio
import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, Field

from workbench.core.errors import ToolError
from workbench.core.messages import MediaBlock
from workbench.core.proposals import ActionProposal, Answer
from workbench.core.tool import ActionTool, CallTargets, Params, ToolContext, ToolDefinition, ToolOutput
from workbench.core.tool_names import mcp_name
from workbench.tools.definitions.arguments import split_arguments
from workbench.tools.mcp.connection import McpConnection, all_pages
from workbench.util.json_limits import parse_storable_json
from workbench.util.text import one_line, pluralize
from workbench.workspace.attachments import TEXT, attachment_of

if TYPE_CHECKING:
    import mcp

_MAX_DESCRIPTION = 4000


def qualified_name(server: McpConnection, name: str) -> str:
    return mcp_name(server.name, name)


def _convert_content(blocks: Iterable[Any], context: ToolContext) -> tuple[str, tuple[MediaBlock, ...]]:
    """Converts the content blocks of a result to text and attachments."""
    texts = []
    media: list[MediaBlock] = []
    for block in blocks:
        block = getattr(block, "resource", block)
        if (text := getattr(block, "text", None)) is not None:
            texts.append(text)
        elif (data := getattr(block, "data", None) or getattr(block, "blob", None)) is None:
            texts.append(f"[A link to the resource {getattr(block, 'uri', '')}]")
        else:
            try:
                name, kind, content = attachment_of(f"result-{len(media) + 1}", base64.b64decode(data))
            except (ValueError, ToolError) as error:
                texts.append(f"[{block.mime_type}, which cannot be passed on: {error}]")
                continue
            if kind == TEXT:
                texts.append(content.decode())
            else:
                texts.append(f"[{kind}]")
                media.append(MediaBlock(media_type=kind, name=name, blob=context.keep(content)))
    return "\n".join(texts), tuple(media)


def _repeats(blocks: Iterable[Any], structured: object) -> bool:
    """Says whether the text of a result has all of its structured content, as the protocol recommends."""
    texts = [block.text for block in blocks if block.type == "text"]
    values = [parse_storable_json(text) for text in texts]
    if structured in (*texts, *values) or (texts and structured in (texts, values)):
        return True
    # Many servers put the same text under one key, such as `content`.
    if isinstance(structured, dict) and len(structured) == 1:
        (value,) = structured.values()
        return value is not None and (value in texts or value in values)
    return {"result": structured} in values


class AnyParams(Params):
    """Accepts any arguments, since the server checks them."""

    model_config = ConfigDict(extra="allow")


class McpTool(ActionTool[AnyParams]):
    params = AnyParams
    takes_values = None

    def __init__(self, server: McpConnection, tool: "mcp.types.Tool") -> None:
        self.name = qualified_name(server, tool.name)
        self._server = server
        self._tool = tool

    @cached_property
    def definition(self) -> ToolDefinition:
        description = (self._tool.description or self._tool.name)[:_MAX_DESCRIPTION]
        return ToolDefinition(name=self.name, description=description, parameters=self._tool.input_schema)

    def json_as_text(self, value: object, args: Mapping[str, Any]) -> str:
        return json.dumps(value, ensure_ascii=False)

    def targets(self, args: AnyParams, folder: Path) -> CallTargets:
        hints = self._tool.annotations
        return CallTargets(is_opaque=True, claims_to_read=bool(hints and hints.read_only_hint))

    async def apply(self, args: AnyParams, targets: CallTargets, context: ToolContext) -> ToolOutput:
        unanswered = []

        async def ask(proposal: ActionProposal) -> Answer | None:
            answer = await context.ask(proposal)
            if answer is None:
                unanswered.append(one_line(proposal.text, 300))
            return answer

        result = await self._server.request(
            lambda client: client.call_tool(self._tool.name, args.model_extra), ask
        )
        text, media = await asyncio.to_thread(_convert_content, result.content, context)
        content = result.structured_content
        # Servers built on the SDK wrap a value that is not an object in one.
        if isinstance(content, dict) and list(content) == ["result"]:
            content = content["result"]
        if content is not None and not await asyncio.to_thread(_repeats, result.content, content):
            text = f"{text}\n{json.dumps(content, ensure_ascii=False)}".lstrip("\n")
        text = text or "[No output.]"
        for question in unanswered:
            text += f"\n[The server had a question, and nobody is there to answer it: {question}]"
        return ToolOutput(
            text, "failed" if result.is_error else "done", result.is_error, media=media, content=content
        )


class ResourceParams(Params):
    uri: str | None = Field(default=None, description="Leave it out to list them")


class Resources(ActionTool[ResourceParams]):
    params = ResourceParams
    read_only = True

    def __init__(self, server: McpConnection) -> None:
        self.name = qualified_name(server, "resources")
        self._server = server
        self.description = f"Lists or reads the resources of the MCP server {server.name}."

    def targets(self, args: ResourceParams, folder: Path) -> CallTargets:
        return CallTargets(is_opaque=True, claims_to_read=True)

    async def apply(self, args: ResourceParams, targets: CallTargets, context: ToolContext) -> ToolOutput:
        if uri := args.uri:
            result = await self._server.request(lambda client: client.read_resource(uri), context.ask)
            text, media = await asyncio.to_thread(_convert_content, result.contents, context)
            return ToolOutput(text or "[Empty.]", "read", media=media)
        found = await self._server.request(lambda client: all_pages(client.list_resources, "resources"))
        lines = [f"{each.uri}  {each.name}  {each.description or ''}".strip() for each in found]
        return ToolOutput("\n".join(lines) or "It lists none.", pluralize(len(lines), "resource"))


def tools_of(server: McpConnection) -> Iterator[ActionTool[Any]]:
    if server.has_resources:
        yield Resources(server)
    yield from (McpTool(server, tool) for tool in server.tools)


async def prompt_text(server: McpConnection, prompt: "mcp.types.Prompt", typed: str) -> str:
    """Fetches a prompt. The typed words fill its arguments in order, and the last takes all that is left."""
    names = [each.name for each in prompt.arguments or ()]
    words = split_arguments(typed) if len(names) > 1 else [typed]
    last = len(names) - 1
    rest = " ".join(words[last:])
    words = words[:last]
    if rest:
        words.append(rest)
    given = dict(zip(names, words, strict=False))
    if missing := [each.name for each in prompt.arguments or () if each.required and each.name not in given]:
        raise ToolError(f"It needs {', '.join(missing)} after its name.")
    result = await server.request(lambda client: client.get_prompt(prompt.name, given))
    blocks = (getattr(message.content, "resource", message.content) for message in result.messages)
    return "\n\n".join(getattr(block, "text", "[not text]") for block in blocks)
