"""Converts calls, results and conversations to the shapes that hooks written for Claude Code expect."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.core.messages import Block, Message, TextBlock, ToolCall, ToolResultBlock
from workbench.core.options import Mode
from workbench.core.tool import ToolOutput
from workbench.core.tool_names import MCP_PREFIX
from workbench.workspace.paths import written_as

_PATH_ARGUMENTS = ("file_path", "notebook_path", "path")
_MODES = {"ask": "default", "edits": "acceptEdits", "bypass": "bypassPermissions"}


def permission_mode(mode: Mode) -> str:
    return _MODES.get(mode, mode)


def call_fields(call: ToolCall, folder: Path) -> dict[str, Any]:
    """Returns the fields that describe a call, with its paths made absolute."""
    args = dict(call.args or {})
    if not call.name.startswith(MCP_PREFIX):  # The paths that an MCP tool takes may be another machine's.
        for name in _PATH_ARGUMENTS:
            if isinstance(args.get(name), str):
                args[name] = str(written_as(args[name], folder))
    return {"tool_name": call.name, "tool_input": args, "tool_use_id": call.id}


def result_fields(call: ToolCall, output: ToolOutput, folder: Path) -> dict[str, Any]:
    fields = call_fields(call, folder)
    response: dict[str, Any] = {"success": not output.is_error, "content": output.text, **output.metadata}
    if "exit_code" in output.metadata:
        response |= {"stdout": output.text, "stderr": "", "interrupted": False}
    if path := fields["tool_input"].get("file_path"):
        response["filePath"] = path
        if output.is_paged:
            response["file"] = {"filePath": path, "content": output.text}
    return fields | {"tool_response": response}


def with_text(response: dict[str, Any], text: str) -> dict[str, Any]:
    """Returns a `tool_response` with another text, so that the next hook sees what an earlier one left."""
    changed = response | {key: text for key in ("content", "stdout") if key in response}
    if "file" in response:
        changed["file"] = response["file"] | {"content": text}
    return changed


def text_of_response(response: object, original: str) -> str:
    """Returns the text of a result that a hook has rewritten.

    A `tool_response` has the text under several keys, and a hook changes only the one that it knows.
    """
    if isinstance(response, str):
        return response
    if isinstance(response, list):
        return "\n".join(text_of_response(block, original) for block in response)
    if isinstance(response, dict):
        keys = [key for key in ("stdout", "content", "text", "file") if key in response]
        texts = [text_of_response(response[key], original) for key in keys]
        if texts:
            changed = next((text for text in texts if text != original), original)
            return f"{changed}{response.get('stderr') or ''}"
    return json.dumps(response, ensure_ascii=False)


def _convert_block(block: Block) -> dict[str, Any] | None:
    match block:
        case TextBlock():
            return {"type": "text", "text": block.text}
        case ToolCall():
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.args or {}}
        case ToolResultBlock():
            return {
                "type": "tool_result",
                "tool_use_id": block.call_id,
                "content": block.text,
                "is_error": block.is_error,
            }
    return None


def _transcript_entry(message: Message) -> dict[str, Any]:
    role = "assistant" if message.role == "assistant" else "user"
    content: object
    if message.role == "user":
        content = message.text
    else:
        content = [converted for block in message.blocks if (converted := _convert_block(block))]
    entry: dict[str, Any] = {"type": role, "message": {"role": role, "content": content}}
    if message.role == "reminder":
        entry["isMeta"] = True
    return entry


class TranscriptFile:
    """The conversation as a file of JSON lines, which a command hook finds at `transcript_path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._written: list[Message] = []

    def update(self, messages: Sequence[Message]) -> None:
        """Appends the new messages, or writes the file anew if earlier ones have changed."""
        kept = len(self._written)
        if list(messages[:kept]) != self._written:
            kept = 0
        self.path.touch(0o600)
        with self.path.open("a" if kept else "w") as file:
            for message in messages[kept:]:
                file.write(json.dumps(_transcript_entry(message)) + "\n")
        self._written = list(messages)
