"""Defines the payload: what a Python hook is told, and what it may change."""

import copy
import json
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from workbench.core.messages import Message, ToolCall, Usage
from workbench.core.tool import ToolDefinition


class HookEvent(StrEnum):
    USER_MESSAGE = "user_message"
    PRE_TURN = "pre_turn"
    TOOL_DEFINITION = "tool.definition"
    BEFORE_PROVIDER_REQUEST = "before_provider_request"
    AFTER_PROVIDER_RESPONSE = "after_provider_response"
    PRE_TOOL = "pre_tool"
    POST_TOOL = "post_tool"
    POST_TURN = "post_turn"
    SESSION_END = "session_end"


@dataclass(slots=True)
class HookPayload:
    event: HookEvent
    run: str = ""
    folder: str = ""
    request: int = 0
    turn: int = 0

    user_message: str | None = None
    call_id: str | None = None
    tool_name: str | None = None
    tool_result: str | None = None
    tool_error: str | None = None
    assistant_text: str | None = None
    thinking_text: str | None = None
    tool_requests: list[ToolCall] = field(default_factory=list)
    usage: Usage | None = None
    provider_error: str | None = None
    status: str | None = None

    # A hook that the loop waits for may change these.
    inject_text: str | None = None
    inject_memory_lines: list[str] = field(default_factory=list)
    tools: list[ToolDefinition] = field(default_factory=list)
    provider_messages: list[Message] = field(default_factory=list)
    tool_args: dict[str, Any] | None = None
    # The reason to ask the user about this call, or to refuse it.
    ask: str | None = None
    deny: str | None = None


def copy_payload(payload: HookPayload) -> HookPayload:
    return replace(
        payload,
        tool_requests=copy.deepcopy(payload.tool_requests),
        inject_memory_lines=list(payload.inject_memory_lines),
        tools=copy.deepcopy(payload.tools),
        # Messages are immutable, except for the dictionaries in a reply.
        provider_messages=[
            copy.deepcopy(m) if m.role == "assistant" else m for m in payload.provider_messages
        ],
        tool_args=copy.deepcopy(payload.tool_args),
    )


def changes_made(payload: HookPayload, changed: HookPayload) -> dict[str, Any]:
    """Returns the fields that a hook may change and has. Raises ValueError or TypeError for a bad value."""
    lists = {"inject_memory_lines": str, "tools": ToolDefinition, "provider_messages": Message}
    for name, kind in lists.items():
        items = getattr(changed, name)
        if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
            raise TypeError(f"{name} must be a list of {kind.__name__}")
    singles = {"inject_text": str, "ask": str, "deny": str, "tool_args": dict}
    for name, kind in singles.items():
        if not isinstance(getattr(changed, name), kind | None):
            raise TypeError(f"{name} must be a {kind.__name__} or None")
    json.dumps(changed.tool_args, allow_nan=False)
    names = [name for name in payload.__slots__ if name in lists or name in singles]
    return {
        name: getattr(changed, name) for name in names if getattr(changed, name) != getattr(payload, name)
    }
