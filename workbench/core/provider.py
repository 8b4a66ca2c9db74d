"""The seam between the loop and a model."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from workbench.core.events import ReplyFinished, TextDelta, ThinkingDelta, ToolInputDelta
from workbench.core.messages import Message
from workbench.core.tools import ToolDefinition

StreamEvent = TextDelta | ThinkingDelta | ToolInputDelta | ReplyFinished


class Provider(Protocol):
    @property
    def url(self) -> str: ...

    def encode(
        self, system_prompt: str, messages: Sequence[Message], tools: Sequence[ToolDefinition]
    ) -> list[bytes]:
        """The request's body, in fragments that stay the same from one request to the next."""

    def stream(self, body: bytes) -> AsyncGenerator[StreamEvent, None]:
        """Deltas, then one `ReplyFinished`. Raises ProviderError."""
