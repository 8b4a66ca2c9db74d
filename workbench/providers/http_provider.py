"""The provider for a model on a server. It sends one protocol's requests over HTTP."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from workbench.config.presets import is_local, is_ollama, server_of
from workbench.core.errors import ProviderError
from workbench.core.events import RequestAdapted
from workbench.core.messages import MediaBlock, Message
from workbench.core.provider import ContextWindowInfo, Provider, StreamEvent, ToolSelection
from workbench.core.tool import ToolDefinition
from workbench.providers.api_keys import redact_fetched_secrets, secrets_among, without_keys
from workbench.providers.errors import ServerError
from workbench.providers.extra_body import with_extra_fields
from workbench.providers.fallbacks import RefusedRequest, find_fallback
from workbench.providers.http import Http, WholeBody, root_cause
from workbench.providers.learned_capabilities import Learned, LearnedCapabilities
from workbench.providers.markup.reply_reader import MarkupReader
from workbench.providers.protocols.common import Json, encode_json, int_at
from workbench.providers.protocols.request_encoder import ModelInfo, RequestEncoder
from workbench.providers.protocols.response_parser import ResponseParser
from workbench.providers.protocols.tool_schemas import select_tools
from workbench.system.diagnostic_log import describe_type, logger
from workbench.util.text import format_size

# How long a server may send nothing. A local model can take many minutes over a long prompt.
LOCAL_SILENCE_SECONDS = 1800.0
FIRST_TOKEN_SECONDS = 600.0
STALL_SECONDS = 180.0
# A stream that passes one of these limits counts as endless.
MAX_CHARACTERS = 12_000_000
MAX_STREAM_BYTES = 200_000_000
MAX_STREAM_SECONDS = 7200
# The system prompt, the tools and a file or two already fill a context window that is smaller than this.
SMALL_CONTEXT = 16_000

# Reading a stream to its end keeps the connection for the next request, but is not worth a long wait.
_DRAIN_SECONDS = 0.2
_MAX_MODEL_PAGES = 20
_CONTEXT_QUERY_SECONDS = 2
# A gateway that spreads requests over several accounts rejects all reasoning, and so gets no more of it.
_MAX_REASONING_REJECTIONS = 3


class HttpProvider(Provider):
    def __init__(
        self,
        encoder: RequestEncoder,
        key: str,
        http: Http,
        headers: Mapping[str, str],
        other_keys: Iterable[str] = (),
        learned_file: LearnedCapabilities | None = None,
        extra_body: Json | None = None,
    ) -> None:
        """`headers` are added to every request. `other_keys` are never sent, only redacted.

        Reading the `learned_file` touches the disk.
        """
        self._learned_file = learned_file
        self._learned = learned_file.load() if learned_file else Learned()
        self._saved = self._learned
        self._encoder = encoder.with_capabilities(self._learned.changes)
        self._http = http
        self._headers = encoder.headers(key) | {name.lower(): value for name, value in headers.items()}
        self._secrets = secrets_among((key, *other_keys), headers)
        self._extra_body = extra_body
        self._last_messages: Sequence[Message] = ()
        self._last_tools: Sequence[ToolDefinition] = ()
        # How often the server has rejected its own reasoning since it last accepted any.
        self._reasoning_rejections = 0

    @property
    def url(self) -> str:
        return self._encoder.url

    def encode(
        self, system_prompt: str, messages: Sequence[Message], tools: Sequence[ToolDefinition]
    ) -> list[bytes]:
        self._last_messages = messages
        self._last_tools = tools
        fragments = self._encoder.encode(system_prompt, messages, tools)
        if self._extra_body:
            return [with_extra_fields(fragments[0], self._extra_body), *fragments[1:]]
        return fragments

    async def sign_in(self) -> None:
        with self._reporting_errors("sign-in"):
            await self._http.sign_in(self.url)

    @property
    def max_tools(self) -> int | None:
        return self._encoder.capabilities.max_tools

    def select_tools(self, tools: Sequence[ToolDefinition]) -> ToolSelection:
        return select_tools(tools, self._encoder.capabilities)

    def accepts_media(self, media: MediaBlock) -> bool:
        return self._encoder.accepts(media)

    def redacted(self, text: str) -> str:
        return redact_fetched_secrets(without_keys(text, self._secrets))

    def adapt(self, error: ProviderError, media_sizes: Mapping[str, int]) -> RequestAdapted | None:
        request = RefusedRequest(self._encoder, self._last_messages, self._last_tools, media_sizes)
        fallback = find_fallback(request, error)
        if fallback is None:
            return None
        if fallback.drops_reasoning:
            self._reasoning_rejections += 1
            if self._reasoning_rejections == _MAX_REASONING_REJECTIONS:
                self._encoder = self._encoder.with_capabilities({"replays_reasoning": False})
        if fallback.changes:
            self._encoder = self._encoder.with_capabilities(fallback.changes)
            self._learned = self._learned.with_changes(fallback.changes)
        return RequestAdapted(
            text=self.redacted(fallback.notice),
            dropped_media=(fallback.dropped_media.blob,) if fallback.dropped_media else (),
            drops_reasoning=fallback.drops_reasoning,
        )

    @property
    def overflow_window(self) -> int | None:
        return self._learned.overflow_window_for(self._encoder.options)

    async def remember_overflow(self, context_window: int) -> None:
        configured = self._encoder.options.context_window
        self._learned = self._learned.model_copy(
            update={"overflow_window": context_window, "configured_window": configured}
        )
        await self._save_learned()

    async def _remember_reported_window(self, reported: int | None) -> None:
        """Forgets what an overflow showed, once the server has been restarted with another context size."""
        earlier = self._learned.reported_window
        if reported is None or reported == earlier:
            return
        changes: dict[str, object] = {"reported_window": reported}
        if earlier is not None:
            changes["overflow_window"] = None
        self._learned = self._learned.model_copy(update=changes)
        await self._save_learned()

    async def _save_learned(self) -> None:
        if self._learned_file and self._learned is not self._saved:
            self._saved = self._learned
            await asyncio.to_thread(self._learned_file.save, self._learned)

    async def stream(self, body: bytes) -> AsyncGenerator[StreamEvent, None]:
        capabilities = self._encoder.capabilities
        parser = self._encoder.new_parser()
        if capabilities.writes_markup:
            parser.markup_reader = MarkupReader(self._last_tools, capabilities.starts_in_thinking)
        with self._reporting_errors("reply"):
            try:
                request: bytes | None = body
                while request:
                    async with aclosing(self._stream_response(parser, request)) as deltas:
                        async for delta in deltas:
                            yield delta
                    request = parser.start_continuation(body)
            except ProviderError:
                # Text that arrived in the same batch as the error is still part of the reply.
                for delta in parser.take_deltas(is_last=True):
                    yield delta
                raise
            for delta in parser.take_deltas(is_last=True):
                yield delta
            reply = parser.finish()
        if self._reasoning_rejections and any(map(self._encoder.can_replay, self._last_messages)):
            self._reasoning_rejections = 0
        # A fallback is remembered only once it has led to a reply, in case the error was misread.
        await self._save_learned()
        yield reply

    async def _stream_response(
        self, parser: ResponseParser, body: bytes
    ) -> AsyncGenerator[StreamEvent, None]:
        """Sends one request, feeds its response to the parser and yields the deltas."""
        is_local_server = is_local(self.url)
        deadline = time.monotonic() + MAX_STREAM_SECONDS
        characters = 0
        received_bytes = 0
        async with aclosing(self._http.post_for_events(self.url, self._headers, body)) as batches:
            while not parser.is_stream_over:
                batch = await _next_batch(batches, _allowed_silence(is_local_server, characters > 0))
                if batch is None:
                    return
                if batch and isinstance(batch[0], WholeBody):
                    parser.feed_whole(batch[0])
                else:
                    for data in batch:
                        parser.feed(data)
                received_bytes += sum(map(len, batch))
                for delta in parser.take_deltas():
                    characters += len(getattr(delta, "text", ""))
                    yield delta
                is_too_long = characters > MAX_CHARACTERS or received_bytes > MAX_STREAM_BYTES
                if is_too_long or time.monotonic() > deadline:
                    raise _endless_stream_error()
            with suppress(TimeoutError, ProviderError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await anext(batches, None)

    async def count_tokens(self, body: bytes) -> int | None:
        request = self._encoder.token_count_request(json.loads(body))
        if request is None:
            return None
        try:
            with self._reporting_errors("token count"):
                response = await self._fetch(request.url, encode_json(request.body))
        except ProviderError as error:
            # A server that is only compatible with the protocol may lack this endpoint.
            if error.kind in ("bad_request", "bad_response", "model_not_found"):
                return None
            raise
        return int_at(response, request.count_field) or None

    async def models(self) -> list[ModelInfo]:
        """Asks the server for its list of models."""
        with self._reporting_errors("model list"):
            return await list_models(self._encoder, self._http, self._headers)

    async def context_window(self, listed: int | None) -> ContextWindowInfo:
        """Returns the model's context window, with a warning if that of a local model is too small.

        `listed` is the size that the server's list of models gives.
        """
        if is_ollama(self.url):
            tokens = await self._ollama_context_window(listed)
            remedy = "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more."
            if tokens is None:
                problem = "Ollama's context may be as small as 4,096 tokens, and it silently drops the rest."
                return ContextWindowInfo(None, f"{problem} {remedy}")
        else:
            tokens = listed
            remedy = "Load it with a larger one."
        if tokens and tokens < SMALL_CONTEXT and is_local(self.url):
            problem = f"This model's context of {tokens:,} tokens is too small for most tasks."
            return ContextWindowInfo(tokens, f"{problem} {remedy}")
        return ContextWindowInfo(tokens)

    async def context_window_info(self) -> ContextWindowInfo:
        info = await self._ask_for_context_window()
        await self._remember_reported_window(info.context_window)
        return info

    async def _ask_for_context_window(self) -> ContextWindowInfo:
        # Only a local server is asked. The price data knows the vendors' models, and a vendor reports an
        # overflow instead of dropping text.
        options = self._encoder.options
        with suppress(ProviderError, TimeoutError):
            async with asyncio.timeout(_CONTEXT_QUERY_SECONDS):
                if is_ollama(self.url):
                    return await self.context_window(None)
                if is_local(self.url) and not options.route and not options.context_window:
                    models = await list_models(self._encoder, self._http, self._headers)
                    windows = {model.id: model.context_window for model in models}
                    return await self.context_window(windows.get(options.model))
        return ContextWindowInfo()

    async def _ollama_context_window(self, default: int | None) -> int | None:
        """Returns the context window that Ollama loaded the model with, or `default` if it cannot say."""
        model = self._encoder.options.model
        try:
            response = await self._fetch(f"{server_of(self.url)}/api/ps")
            for loaded in response.get("models") or ():
                if loaded.get("name") in (model, f"{model}:latest"):
                    return int_at(loaded, "context_length") or None
        except (ProviderError, AttributeError, TypeError):
            return default
        return None

    async def _fetch(self, url: str, body: bytes | None = None) -> Any:
        return await self._http.fetch_json(url, self._headers, body)

    @contextmanager
    def _reporting_errors(self, request_name: str) -> Iterator[None]:
        """Logs a ProviderError and redacts it, since servers quote a key that they refuse."""
        try:
            yield
        except ProviderError as error:
            error.args = (self.redacted(str(error)),)
            self._log_failure(request_name, error)
            raise

    def _log_failure(self, request_name: str, error: ProviderError) -> None:
        details = [error.kind]
        if isinstance(error, ServerError) and error.status:
            details.append(f"HTTP {error.status}")
        elif error.kind == "network" and error.__context__:
            details.append(describe_type(root_cause(error)))
        # The rest of the URL may hold a password or a token.
        host = urlsplit(self.url).netloc.rpartition("@")[2]
        logger.warning(
            "Provider failure: %s (%s, %s at %s)", ", ".join(details), request_name, self._encoder.name, host
        )


async def list_models(encoder: RequestEncoder, http: Http, headers: Mapping[str, str]) -> list[ModelInfo]:
    """Fetches every page of a server's list of models. Its errors are neither redacted nor logged."""
    models: list[ModelInfo] = []
    page = None
    try:
        for _ in range(_MAX_MODEL_PAGES):
            url = encoder.models_url(page)
            if url is None:
                break
            page = await http.fetch_json(url, headers)
            models += encoder.parse_models(page)
    except (AttributeError, KeyError, TypeError):
        message = "The server did not send a list of models; check the base URL and the protocol."
        raise ProviderError("bad_response", message) from None
    return models


def _allowed_silence(is_local_server: bool, has_started: bool) -> float:
    if is_local_server:
        return LOCAL_SILENCE_SECONDS
    return STALL_SECONDS if has_started else FIRST_TOKEN_SECONDS


async def _next_batch(batches: AsyncGenerator[list[bytes], None], seconds: float) -> list[bytes] | None:
    """Returns the next batch of events, or None at the end of the stream."""
    try:
        async with asyncio.timeout(seconds):
            return await anext(batches, None)
    except TimeoutError:
        message = f"The server sent nothing for {seconds:g} s; resume to try again."
        raise ProviderError("network", message, retryable=True) from None


def _endless_stream_error() -> ProviderError:
    return ProviderError(
        "bad_response",
        f"The reply did not end within {MAX_CHARACTERS:,} characters, {format_size(MAX_STREAM_BYTES)} "
        f"or {MAX_STREAM_SECONDS // 60} minutes; set an output limit.",
    )
