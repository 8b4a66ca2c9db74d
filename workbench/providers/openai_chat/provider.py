import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from workbench.core.errors import ProviderError
from workbench.core.messages import Message
from workbench.core.options import Options
from workbench.core.provider import StreamEvent
from workbench.core.tools import ToolDefinition
from workbench.providers.http import Http
from workbench.providers.openai_chat.reply import ChatReply
from workbench.providers.openai_chat.request import ChatEncoder

# Reading to the end keeps the connection for the next request, but is not worth a wait.
_DRAIN_SECONDS = 0.2


class OpenAIChat:
    def __init__(self, options: Options, key: str, http: Http) -> None:
        self.url = f"{options.base_url}/chat/completions"
        self._key = key
        self._http = http
        self._encoder = ChatEncoder(options.model)

    def encode(
        self, system_prompt: str, messages: Sequence[Message], tools: Sequence[ToolDefinition]
    ) -> list[bytes]:
        return self._encoder.encode(system_prompt, messages, tools)

    async def stream(self, body: bytes) -> AsyncGenerator[StreamEvent, None]:
        reply = ChatReply(self._encoder.origin)
        headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            async with aclosing(self._http.post_for_events(self.url, headers, body)) as batches:
                async for batch in batches:
                    for data in batch:
                        reply.feed(data)
                    for delta in reply.deltas():
                        yield delta
                    if reply.is_done:
                        with suppress(TimeoutError, ProviderError):
                            async with asyncio.timeout(_DRAIN_SECONDS):
                                await anext(batches, None)
                        break
        except ProviderError as error:
            for delta in reply.deltas():
                yield delta
            if len(self._key) >= 6:  # Servers quote a key that they refuse, and errors are stored.
                error.args = (str(error).replace(self._key, "[key]"),)
            raise
        yield reply.finished()
