"""Mends a server's answers before the SDK validates them, so that one faulty part does not cost the rest."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types
from pydantic import TypeAdapter, ValidationError

from workbench.util.json_schema import plain_schema

Json = dict[str, Any]

_CONTENT_BLOCK: TypeAdapter[Any] = TypeAdapter(types.ContentBlock)
_PROMPT = TypeAdapter(types.Prompt)
_RESOURCE = TypeAdapter(types.Resource)
# Workbench uses none of these.
_OPTIONAL_KEYS = ("annotations", "icons", "_meta", "size", "title")


async def mend_result(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """This is middleware for the SDK's client."""
    result = await call_next(message)
    match message.method:
        case "tools/list":
            tools = [tool for tool in _objects_in(result, "tools") if isinstance(tool.get("name"), str)]
            return result | {"tools": [_mended_tool(tool) for tool in tools if tool["name"]]}
        case "prompts/list":
            return result | {"prompts": _valid_ones(_objects_in(result, "prompts"), _PROMPT)}
        case "resources/list":
            return result | {"resources": _valid_ones(_objects_in(result, "resources"), _RESOURCE)}
        case "tools/call" if "content" in result or "structuredContent" in result:
            return _mended_call_result(result)
    return result


def _objects_in(result: Json, key: str) -> list[Json]:
    items = result.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _valid_ones(items: list[Json], adapter: TypeAdapter[Any]) -> list[Json]:
    valid = []
    for item in items:
        needed = {key: value for key, value in item.items() if key not in _OPTIONAL_KEYS}
        try:
            adapter.validate_python(needed, by_name=False)
        except ValidationError:
            continue
        valid.append(needed)
    return valid


def _mended_tool(tool: Json) -> Json:
    schema, hints = tool.get("inputSchema"), tool.get("annotations")
    schema = plain_schema(schema if isinstance(schema, dict) else {})
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if isinstance(name, str)]
    return {
        "name": tool["name"],
        "description": tool["description"] if isinstance(tool.get("description"), str) else "",
        "inputSchema": schema,
        "annotations": {"readOnlyHint": isinstance(hints, dict) and hints.get("readOnlyHint") is True},
    }


def _mended_call_result(result: Json) -> Json:
    content = []
    if isinstance(result.get("content"), str):
        content.append({"type": "text", "text": result["content"]})
    for block in _objects_in(result, "content"):
        note = {"type": "text", "text": f"[A part of type {block.get('type')}, which cannot be read.]"}
        content += _valid_ones([block], _CONTENT_BLOCK) or [note]
    mended = result | {"content": content, "isError": bool(result.get("isError"))}
    structured = mended.pop("structuredContent", None)
    if structured is not None:  # Older versions of the protocol allow only an object.
        mended["structuredContent"] = structured if isinstance(structured, dict) else {"result": structured}
    return mended
