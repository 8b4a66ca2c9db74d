"""The base class that turns a conversation into a request. Each protocol has a subclass."""

import hashlib
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self
from urllib.parse import urlsplit

from workbench.core.messages import MediaBlock, Message, ToolResultBlock
from workbench.core.options import Options
from workbench.core.provider import MEDIA_MARK
from workbench.core.tool import ToolDefinition
from workbench.providers.capabilities import Capabilities, known_capabilities
from workbench.providers.protocols.common import (
    CALL_ID_LENGTH,
    Json,
    bearer_header,
    budget_for,
    effort_for,
    encode_json,
    remove_field,
)
from workbench.providers.protocols.response_parser import ResponseParser
from workbench.providers.protocols.tool_schemas import without_keywords

IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF_TYPE = "application/pdf"
# What servers call each category of media in their errors. A category is the first half of a media type.
MEDIA_WORDS = {
    "image": "images?|vision",
    "audio": "audio",
    "video": "video",
    "application": "pdfs?|files?|documents?",
}
# Introduces the media of tool results, where a protocol takes media only in a user message.
RESULT_MEDIA_INTRO = "What the calls above returned:"

# Some servers reject a message without text.
_EMPTY_TEXT = "(empty)"
# These fill a gap for a model whose chat template needs the user and the assistant to take turns.
_FILLER_REPLY = Message.of("assistant", "Understood.")
_FILLER_PROMPT = "Continue."
_CACHE_CONTROL: dict[str, Json | None] = {
    "none": None,
    "short": {"type": "ephemeral"},
    "long": {"type": "ephemeral", "ttl": "1h"},
}
# Stands in for MEDIA_MARK until the JSON is written. No text can hold it, by chance or by design.
_PLACEHOLDER = secrets.token_hex(16)
# The names that servers give to the context window in their lists of models.
_CONTEXT_WINDOW_FIELDS = (
    "context_window",
    "context_length",
    "max_input_tokens",
    "max_model_len",
    "max_context_length",
)


class ModelInfo(NamedTuple):
    id: str
    context_window: int | None = None


class TokenCountRequest(NamedTuple):
    url: str
    body: Json
    # The field of the response that holds the count.
    count_field: str


def base64_placeholder(media: MediaBlock) -> str:
    """Returns a reference to the media's blob, which becomes its base64 when the request is sent."""
    return f"{_PLACEHOLDER}{media.blob}{_PLACEHOLDER}"


def data_url(media: MediaBlock) -> str:
    return f"data:{media.media_type};base64,{base64_placeholder(media)}"


def safe_tool_name(name: str) -> str:
    """Returns a name that servers accept. A model can invent any name, and the history must stay valid."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


class RequestEncoder(ABC):
    """Encodes the requests of one run. Each message is encoded once and its bytes are reused."""

    name: ClassVar[str]
    # The media types that a request can hold.
    media_types: ClassVar[frozenset[str]]
    # A call id that matches this is sent back unchanged to the model that made it.
    id_pattern: ClassVar[str] = r"[A-Za-z0-9_-]{1,64}"

    def __init__(self, options: Options, run_id: str = "", capabilities: Capabilities | None = None) -> None:
        self.options = options
        self.run_id = run_id
        self.capabilities = capabilities or known_capabilities(options, self.name)
        # It names the server too, as two servers with one model do not accept each other's signatures.
        self.origin = f"{self.name}/{options.model} {urlsplit(options.base_url).netloc}".rstrip()
        self._encoded_messages: list[Message] = []
        self._fragments: list[bytes] = []
        # The id that is sent for each call of the latest reply.
        self._wire_ids: dict[str, str] = {}
        self._used_wire_ids: set[str] = set()
        self._encoded_tools: Sequence[ToolDefinition] | None = None
        self._tail = b""
        # The items of the last fragment, and the role of the last message that had any.
        self._last_items: list[Json] = []
        self._last_role = ""
        # The fields of the latest request, apart from its messages and tools.
        self.last_options: Json = {}

    def with_capabilities(self, changes: dict[str, Any]) -> Self:
        """Returns a new encoder, for a model whose capabilities differ by these changes."""
        return type(self)(self.options, self.run_id, self.capabilities.with_changes(changes))

    # The run's options, as far as the model accepts them

    @property
    def streams(self) -> bool:
        return self.options.stream and self.capabilities.streams

    @property
    def output_limit(self) -> int | None:
        return (
            self.cap_output_limit(self.options.max_output_tokens) if self.options.max_output_tokens else None
        )

    def cap_output_limit(self, tokens: int) -> int:
        return min(tokens, self.capabilities.max_output_tokens or tokens)

    @property
    def effort(self) -> str | None:
        """The accepted thinking effort that is nearest to the user's setting, or None to send none."""
        wanted = self.options.thinking
        if wanted is None:
            return None
        return self.capabilities.nearest_effort(effort_for(wanted) if isinstance(wanted, int) else wanted)

    @property
    def thinking(self) -> str | int | None:
        """The thinking setting in the form that the model takes: "off", an effort or a budget."""
        effort = self.effort
        style = self.capabilities.thinking_style
        if effort is None or effort == "off" or style == "effort":
            return effort
        if isinstance(self.options.thinking, int):
            return self.options.thinking
        return budget_for(effort) if style == "budget" else effort

    @property
    def cache_control(self) -> Json | None:
        """The marker that asks for prompt caching, or None if none is sent."""
        if self.capabilities.cache_marker == "none":
            return None
        return _CACHE_CONTROL[self.options.cache]

    def can_replay(self, message: Message) -> bool:
        """Says whether this model wrote the message, and takes its signed reasoning back."""
        return message.origin == self.origin and self.capabilities.replays_reasoning

    # What each protocol defines

    @property
    @abstractmethod
    def url(self) -> str: ...

    @abstractmethod
    def new_parser(self) -> ResponseParser: ...

    @abstractmethod
    def base_body(self, system_prompt: str, messages: Sequence[Message]) -> Json:
        """Returns the body without the conversation and the tools.

        Its last field must be the list of messages, which is empty or holds the system prompt.
        """

    @abstractmethod
    def encode_tools(self, tools: Sequence[ToolDefinition]) -> list[Json]: ...

    @abstractmethod
    def encode_user(self, text: str, media: list[MediaBlock]) -> list[Json]: ...

    @abstractmethod
    def encode_assistant(self, message: Message, can_replay: bool) -> list[Json]:
        """Encodes a reply. With `can_replay`, this model wrote it and takes its signed reasoning back."""

    @abstractmethod
    def encode_results(self, results: list[ToolResultBlock], reply: Message | None) -> list[Json]:
        """Encodes the results of all the calls in one reply."""

    def headers(self, key: str) -> dict[str, str]:
        return bearer_header(key)

    def token_count_request(self, body: Json) -> TokenCountRequest | None:
        """Returns the request that counts the tokens of `body`, or None if the protocol has none."""
        return None

    def models_url(self, previous_page: Json | None) -> str | None:
        """Returns the URL of the next page of the model list, or None after the last page."""
        if previous_page is not None:
            return None
        return f"{self.options.base_url}/models"

    def parse_models(self, page: Json) -> Iterator[ModelInfo]:
        models = page if isinstance(page, list) else page.get("data")
        for model in models or ():
            yield ModelInfo(str(model["id"]), _listed_context_window(model))

    def accepts(self, media: MediaBlock) -> bool:
        return media.media_type in self.media_types and media.category not in self.capabilities.refused_media

    def wire_id(self, call_id: str) -> str:
        """Returns the id under which a call of the latest reply is sent."""
        return self._wire_ids.get(call_id, call_id)

    def encode(
        self, system_prompt: str, messages: Sequence[Message], tools: Sequence[ToolDefinition]
    ) -> list[bytes]:
        """Returns the body in fragments: the head, one for each message, and the tail with the tools."""
        if not self.capabilities.takes_parallel_calls:
            messages = _with_one_call_per_reply(messages)
        if not self._extends_encoded_messages(messages):
            self._encoded_messages = []
            self._fragments = []
            self._used_wire_ids = set()
            self._last_role = ""
        self.last_options = self.base_body(system_prompt, messages)
        for path in self.capabilities.unsupported_fields:
            remove_field(self.last_options, path)
        # The head ends inside the list of messages.
        head = encode_json(self.last_options).removesuffix(b"]}")
        for role, items in self._encode_new_messages(messages):
            if items:
                is_first = not self._fragments and head.endswith(b"[")
                self._fragments.append(_as_fragment(items, is_first))
                self._last_items = items
                self._last_role = role
        self._encoded_messages = list(messages)
        if self._encoded_tools != tools:
            self._tail = self._encode_tail(tools)
            self._encoded_tools = tools
        return [head, *self._fragments_with_cache_marker(), self._tail]

    def _extends_encoded_messages(self, messages: Sequence[Message]) -> bool:
        """Says whether the fragments so far still hold. A rewind or a compaction makes them void."""
        count = len(self._encoded_messages)
        if list(messages[:count]) != self._encoded_messages:
            return False
        return count == len(messages) or not self._joins_previous(messages, count)

    def _fragments_with_cache_marker(self) -> list[bytes]:
        """Marks the end of the conversation, for a server that caches only up to such a mark."""
        if self.capabilities.cache_marker != "last-message" or not self.cache_control or not self._fragments:
            return self._fragments
        *earlier_items, item = self._last_items
        content = item.get("content")
        if isinstance(content, str):
            content = [{"type": "text", "text": content}]
        if not content or item.get("role") == "assistant":
            return self._fragments
        marked = item | {"content": [*content[:-1], content[-1] | {"cache_control": self.cache_control}]}
        is_first = not self._fragments[-1].startswith(b",")
        return [*self._fragments[:-1], _as_fragment([*earlier_items, marked], is_first)]

    def _encode_tail(self, tools: Sequence[ToolDefinition]) -> bytes:
        if keywords := self.capabilities.unsupported_schema_keywords:
            tools = [
                tool.model_copy(update={"parameters": without_keywords(tool.parameters, keywords)})
                for tool in tools
            ]
        if items := self.encode_tools(tools):
            return b'],"tools":' + encode_json(items) + b"}"
        return b"]}"

    def _joins_previous(self, messages: Sequence[Message], index: int) -> bool:
        """Says whether a message is encoded together with the one before it."""
        if index == 0:
            return False
        message = messages[index]
        previous_role = messages[index - 1].role
        if message.role == "tool":
            return previous_role == "tool"
        # A model that needs roles to alternate would take a reminder of its own for a new request.
        is_new_reminder = message.role == "reminder" and not message.follows_request
        return self.capabilities.alternates_roles and is_new_reminder and previous_role != "assistant"

    def _encode_new_messages(self, messages: Sequence[Message]) -> Iterator[tuple[str, list[Json]]]:
        """Yields the role and the items of each group of messages that is not encoded yet."""
        start = len(self._encoded_messages)
        while start < len(messages):
            end = start + 1
            while end < len(messages) and self._joins_previous(messages, end):
                end += 1
            group = messages[start:end]
            if group[0].role == "assistant":
                yield "calls" if group[0].calls else "assistant", self._encode_reply(group[0])
            elif group[0].role == "tool":
                reply = messages[start - 1] if start else None
                yield "tool", self.encode_results(self._sendable_results(group), reply)
            else:
                yield "user", self._encode_prompt(group)
            start = end

    def encode_filler_reply(self) -> list[Json]:
        """Returns the reply that must stand before a user's message that would otherwise be out of turn."""
        if not self.capabilities.alternates_roles:
            return []
        return self.encode_assistant(_FILLER_REPLY, can_replay=False)

    def _encode_reply(self, message: Message) -> list[Json]:
        is_own = message.origin == self.origin
        self._wire_ids = {call.id: self._assign_wire_id(call.id, is_own) for call in message.calls}
        items = self.encode_assistant(message, self.can_replay(message))
        if items and self.capabilities.alternates_roles and self._last_role in ("", "assistant"):
            return [*self.encode_user(_FILLER_PROMPT, []), *items]
        return items

    def _encode_prompt(self, messages: Sequence[Message]) -> list[Json]:
        """Encodes a user's message or a reminder, with the reminders that join it."""
        text = "\n\n".join(map(self._text_of_prompt, messages))
        media = [media for message in messages for media in message.media if self.accepts(media)]
        if not text.strip():
            text = "" if media else _EMPTY_TEXT
        if self._last_role in ("user", "tool"):
            return [*self.encode_filler_reply(), *self.encode_user(text, media)]
        return self.encode_user(text, media)

    def _text_of_prompt(self, message: Message) -> str:
        text = message.text + self._describe_unsent(message.media)
        if message.role == "reminder":
            return f"<system-reminder>\n{text}\n</system-reminder>"
        return text

    def _assign_wire_id(self, call_id: str, is_own: bool) -> str:
        """Returns an id that is valid, unique in the request, and the same each time it is encoded."""
        wire_id = ""
        if is_own and self.capabilities.takes_own_call_ids and re.fullmatch(self.id_pattern, call_id):
            wire_id = call_id
        while not wire_id or wire_id in self._used_wire_ids:
            seed = ascii((call_id, wire_id, len(self._used_wire_ids)))
            wire_id = hashlib.sha256(seed.encode()).hexdigest()[:CALL_ID_LENGTH]
        self._used_wire_ids.add(wire_id)
        return wire_id

    def _describe_unsent(self, media: Sequence[MediaBlock]) -> str:
        """Returns a line for each attachment that the model does not accept."""
        return "".join(
            f"\n[{attachment.name} ({attachment.media_type}) cannot be shown to you.]"
            for attachment in media
            if not self.accepts(attachment)
        )

    def _sendable_results(self, messages: Sequence[Message]) -> list[ToolResultBlock]:
        results: list[ToolResultBlock] = []
        for message in messages:
            if message.role == "reminder":
                text = f"{results[-1].text}\n\n{self._text_of_prompt(message)}"
                results[-1] = results[-1].model_copy(update={"text": text})
            for block in message.blocks:
                if isinstance(block, ToolResultBlock):
                    results.append(self._sendable_result(block))
        return results

    def _sendable_result(self, result: ToolResultBlock) -> ToolResultBlock:
        """Returns the result with some text, and with only the media that the model accepts."""
        if not result.media and result.text.strip():
            return result
        text = result.text + self._describe_unsent(result.media)
        if not text.strip():
            text = _EMPTY_TEXT
        return result.model_copy(update={"text": text, "media": tuple(filter(self.accepts, result.media))})


def _with_one_call_per_reply(messages: Sequence[Message]) -> list[Message]:
    """Splits each reply with several calls, as if the model had made them one at a time."""
    result = []
    later_calls: list[Message] = []
    for message in messages:
        if message.role == "assistant" and len(message.calls) > 1:
            others = message.calls[1:]
            blocks = tuple(block for block in message.blocks if block not in others)
            result.append(message.model_copy(update={"blocks": blocks}))
            later_calls = [message.model_copy(update={"blocks": (call,)}) for call in others]
            continue
        result.append(message)
        # The results stand in the order of their calls.
        if message.role == "tool" and later_calls:
            result.append(later_calls.pop(0))
    return result


def _as_fragment(items: Sequence[Json], is_first: bool) -> bytes:
    fragment = b",".join(map(encode_json, items)).replace(_PLACEHOLDER.encode(), MEDIA_MARK)
    return fragment if is_first else b"," + fragment


def _listed_context_window(model: Json) -> int | None:
    sizes = [model.get(name) for name in _CONTEXT_WINDOW_FIELDS]
    sizes.append((model.get("meta") or {}).get("n_ctx"))
    for size in sizes:
        if isinstance(size, int) and size > 0:
            return size
    return None
