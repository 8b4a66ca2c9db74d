"""Defines the messages of a conversation, in a form that belongs to no vendor."""

from collections.abc import Container, Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from workbench.core.base_model import FrozenModel, optional

# The arguments that say what a call is about, the most telling first.
SUBJECT_ARGUMENTS = (
    "file_path",
    "notebook_path",
    "command",
    "pattern",
    "path",
    "url",
    "id",
    "name",
    "question",
    "description",
)
# For estimates of size: the characters that an attachment counts as, and that a request adds to each part.
MEDIA_CHARACTERS = 6000
_MESSAGE_OVERHEAD = 60
_CALL_OVERHEAD = 80


class TextBlock(FrozenModel):
    type: Literal["text"] = "text"
    text: str
    replay: dict[str, Any] | None = optional()


class ThinkingBlock(FrozenModel):
    type: Literal["thinking"] = "thinking"
    text: str
    # Signatures and the like. They go back unchanged, and only to the message's origin.
    replay: dict[str, Any] | None = optional()


class ToolCall(FrozenModel):
    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    # None when the arguments were cut off or are no JSON object.
    args: dict[str, Any] | None
    # What came, if that was not one JSON object.
    raw_args: str | None = optional()
    replay: dict[str, Any] | None = optional()

    def searchable_texts(self) -> Iterator[str]:
        return _values_in([self.name, self.args, self.raw_args])


def _values_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _values_in(item)
    elif value is not None:
        yield str(value)


class MediaBlock(FrozenModel):
    type: Literal["media"] = "media"
    media_type: str
    name: str
    blob: str

    @property
    def category(self) -> str:
        """The first half of the media type, such as "image"."""
        return self.media_type.partition("/")[0]


class ToolResultBlock(FrozenModel):
    type: Literal["tool_result"] = "tool_result"
    call_id: str
    name: str
    text: str
    is_error: bool = False
    media: tuple[MediaBlock, ...] = ()
    # Facts about the result, such as a command's exit code. They are never sent to a server.
    metadata: dict[str, Any] | None = optional()


class Source(FrozenModel):
    url: str
    title: str = ""


class SourcesBlock(FrozenModel):
    """What a vendor's own search looked for, and the pages that the reply rests on."""

    type: Literal["sources"] = "sources"
    sources: tuple[Source, ...]
    queries: tuple[str, ...]


class OpaqueBlock(FrozenModel):
    """Something that only the model that wrote it can read, such as the result of its server's own tool."""

    type: Literal["opaque"] = "opaque"
    replay: dict[str, Any]


Block = Annotated[
    TextBlock | ThinkingBlock | ToolCall | ToolResultBlock | MediaBlock | SourcesBlock | OpaqueBlock,
    Field(discriminator="type"),
]


class Message(FrozenModel):
    role: Literal["user", "assistant", "tool", "reminder"]
    blocks: tuple[Block, ...]
    # The protocol and model that wrote a reply.
    origin: str | None = optional()
    # Whether a request was sent just before this reminder, which so cannot join the message before it.
    follows_request: bool | None = optional()
    # If text files are attached to a prompt, this many characters at its start are what the user typed.
    typed_length: int | None = optional()

    @classmethod
    def of(cls, role: Literal["user", "assistant", "reminder"], text: str) -> "Message":
        return cls(role=role, blocks=(TextBlock(text=text),))

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, TextBlock))

    @property
    def typed_text(self) -> str:
        """A prompt without the text files that were attached to it."""
        return self.text[: self.typed_length]

    @property
    def thinking(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, ThinkingBlock))

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.blocks if isinstance(block, ToolCall)]

    @property
    def media(self) -> list[MediaBlock]:
        returned = [
            media for block in self.blocks if isinstance(block, ToolResultBlock) for media in block.media
        ]
        return [block for block in self.blocks if isinstance(block, MediaBlock)] + returned

    def blob_names(self) -> Iterator[str]:
        for media in self.media:
            yield media.blob

    def searchable_texts(self) -> Iterator[str]:
        yield from (self.thinking, self.text)
        for media in self.media:
            yield media.name
        for call in self.calls:
            yield from call.searchable_texts()

    def without_media(self, blobs: Container[str], reason: str = "is no longer available") -> "Message":
        """Returns the message with a line of text in place of each attachment that is among those blobs."""
        if not any(media.blob in blobs for media in self.media):
            return self
        blocks: list[Block] = []
        for block in self.blocks:
            if isinstance(block, MediaBlock) and block.blob in blobs:
                block = TextBlock(text=f"\n[{block.name} {reason}.]")
            elif isinstance(block, ToolResultBlock) and any(media.blob in blobs for media in block.media):
                kept = tuple(media for media in block.media if media.blob not in blobs)
                text = f"{block.text}\n[What was attached here {reason}.]"
                block = block.model_copy(update={"media": kept, "text": text})
            blocks.append(block)
        return self.model_copy(update={"blocks": tuple(blocks)})

    @property
    def sources(self) -> SourcesBlock | None:
        return next((block for block in self.blocks if isinstance(block, SourcesBlock)), None)

    @property
    def estimated_characters(self) -> int:
        """About how many characters the message takes up in a request."""
        total = _MESSAGE_OVERHEAD + MEDIA_CHARACTERS * len(self.media)
        for block in self.blocks:
            if isinstance(block, TextBlock | ThinkingBlock | ToolResultBlock):
                total += len(block.text)
            elif isinstance(block, ToolCall):
                total += _CALL_OVERHEAD + len(str(block.args))
        return total

    @property
    def weight(self) -> int:
        """The same as `estimated_characters`. Hooks may use this name."""
        return self.estimated_characters

    @property
    def is_empty(self) -> bool:
        return not self.calls and not self.text.strip()


class FinalAnswer(FrozenModel):
    """The answer with which the model ends its work by calling the Finish tool."""

    reason: str
    paths: tuple[str, ...] = ()


class Usage(FrozenModel):
    """Token counts. The input includes cached tokens, and the output includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in self})


def subject_of(args: dict[str, Any] | None) -> str:
    """Returns the file, command or pattern that a call is about."""
    values = ((args or {}).get(name) for name in SUBJECT_ARGUMENTS)
    return next((value for value in values if isinstance(value, str)), "")


_MARKS = {"pending": "[ ]", "in_progress": "[now]", "completed": "[done]"}


class Todo(FrozenModel):
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


def checklist(todos: Sequence[Todo]) -> str:
    return "\n".join(f"{_MARKS[todo.status]} {todo.content}" for todo in todos)
