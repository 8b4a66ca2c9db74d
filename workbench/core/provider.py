"""Defines the interface between the agent loop and a model."""

import base64
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from workbench.core.errors import ProviderError
from workbench.core.events import ReplyFinished, RequestAdapted, TextDelta, ThinkingDelta, ToolInputDelta
from workbench.core.messages import MediaBlock, Message
from workbench.core.tool import ToolDefinition

StreamEvent = TextDelta | ThinkingDelta | ToolInputDelta | ReplyFinished

# In an encoded request, a blob's digest between two of these stands for its base64. JSON never holds one.
MEDIA_MARK = b"\0"
# For estimates, where no server has counted.
CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_ATTACHMENT = 1500


def with_media(body: bytes, blob: Callable[[str], bytes]) -> bytes:
    """Returns the body as it is sent, with each attachment in place of its mark.

    The body is stored with the marks, so that an attachment is stored only once.
    """
    parts = body.split(MEDIA_MARK)
    parts[1::2] = [base64.b64encode(blob(name.decode(errors="replace"))) for name in parts[1::2]]
    return b"".join(parts)


class TokenCount(NamedTuple):
    tokens: int
    is_estimate: bool

    def __str__(self) -> str:
        if self.is_estimate:
            return f"about {self.tokens:,} tokens (an estimate)"
        return f"{self.tokens:,} tokens"


def estimated_tokens(marked_body: bytes) -> TokenCount:
    attachments = marked_body.count(MEDIA_MARK) // 2
    tokens = len(marked_body) // CHARACTERS_PER_TOKEN + attachments * _TOKENS_PER_ATTACHMENT
    return TokenCount(tokens, is_estimate=True)


class ContextWindowInfo(NamedTuple):
    context_window: int | None = None
    warning: str = ""


class ToolSelection(NamedTuple):
    tools: list[ToolDefinition]
    # These tell the user which tools are left out, and why.
    notices: list[str]


class Provider(Protocol):
    @property
    def url(self) -> str: ...

    def encode(
        self, system_prompt: str, messages: Sequence[Message], tools: Sequence[ToolDefinition]
    ) -> list[bytes]:
        """Returns the request's body, in fragments that stay the same from one request to the next."""

    def stream(self, body: bytes) -> AsyncGenerator[StreamEvent, None]:
        """Yields the reply's deltas, and then one `ReplyFinished`. Raises ProviderError."""

    async def sign_in(self) -> None:
        """Fetches the credentials, unless they are a fixed key. Raises ProviderError."""
        return

    def accepts_media(self, media: MediaBlock) -> bool:
        """Says whether the model accepts an attachment. If not, it gets a line of text in its place."""
        return False

    @property
    def max_tools(self) -> int | None:
        """How many tools a request may have, if the server has a limit."""
        return None

    def select_tools(self, tools: Sequence[ToolDefinition]) -> ToolSelection:
        """Returns the tools that the server accepts."""
        return ToolSelection(list(tools), [])

    def adapt(self, error: ProviderError, media_sizes: Mapping[str, int]) -> RequestAdapted | None:
        """Avoids in later requests what the error says the server refuses. Returns None if it cannot.

        `media_sizes` has the size of each attachment in the last request, by its blob.
        """
        return None

    @property
    def overflow_window(self) -> int | None:
        """The context window that an earlier overflow has shown, if there was one."""
        return None

    async def remember_overflow(self, context_window: int) -> None:
        """Saves the context window that an overflow has shown."""
        return

    async def count_tokens(self, body: bytes) -> int | None:
        """Asks the server for the size of a request. Returns None if it cannot count."""
        return None

    async def context_window_info(self) -> ContextWindowInfo:
        """Returns what the server says of its model's context window. It is asked after the first reply."""
        return ContextWindowInfo()

    def redacted(self, text: str) -> str:
        """Returns the text without the API key."""
        return text
