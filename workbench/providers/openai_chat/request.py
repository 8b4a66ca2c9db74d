"""The transcript as a Chat Completions request."""

from collections.abc import Sequence
from typing import Any

from workbench.core.messages import Message, ThinkingBlock, ToolCall, ToolResult
from workbench.core.tools import ToolDefinition
from workbench.providers.wire import encoded, user_text


class ChatEncoder:
    def __init__(self, model: str) -> None:
        self._model = model
        self.origin = f"openai-chat/{model}"
        # By identity. Holding the message keeps its id from being reused.
        self._known: dict[int, tuple[Message, bytes]] = {}
        self._tools: tuple[list[ToolDefinition], bytes] = ([], b"]}")

    def encode(
        self, system_prompt: str, messages: Sequence[Message], tools: Sequence[ToolDefinition]
    ) -> list[bytes]:
        head = {
            "model": self._model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "messages": [{"role": "system", "content": system_prompt}],
        }
        known = self._known
        self._known = {id(m): known.get(id(m)) or (m, self._fragment(m)) for m in messages}
        fragments = [self._known[id(message)][1] for message in messages]
        return [encoded(head).removesuffix(b"]}"), *fragments, self._tail(list(tools))]

    def _tail(self, tools: list[ToolDefinition]) -> bytes:
        if tools != self._tools[0]:
            listed = [{"type": "function", "function": tool.model_dump()} for tool in tools]
            self._tools = (tools, b'],"tools":' + encoded(listed) + b"}" if tools else b"]}")
        return self._tools[1]

    def _fragment(self, message: Message) -> bytes:
        if message.role == "assistant":
            items = [self._reply(message)]
        elif message.role == "tool":
            results = [block for block in message.blocks if isinstance(block, ToolResult)]
            items = [{"role": "tool", "tool_call_id": r.call_id, "content": r.text} for r in results]
        else:
            items = [{"role": "user", "content": user_text(message)}]
        return b"".join(b"," + encoded(item) for item in items)

    def _reply(self, message: Message) -> dict[str, Any]:
        is_ours = message.origin == self.origin
        item: dict[str, Any] = {"role": "assistant", "content": message.text}
        for block in message.blocks:
            if isinstance(block, ThinkingBlock) and block.replay and is_ours:
                # Reasoning goes back in the field it came in, which is the one this server reads.
                if details := block.replay.get("details"):
                    item["reasoning_details"] = details
                elif field := block.replay.get("field"):
                    item[field] = block.text
        if message.calls:
            item["tool_calls"] = [_call(call, is_ours) for call in message.calls]
        return item


def _call(call: ToolCall, is_ours: bool) -> dict[str, Any]:
    # Broken arguments are not sent back: some servers fail on them for good.
    function = {"name": call.name, "arguments": encoded(call.args or {}).decode()}
    return {
        "id": call.id,
        "type": "function",
        "function": function,
        **((call.replay or {}) if is_ours else {}),
    }
