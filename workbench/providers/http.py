"""The HTTP client that all requests share. It turns httpx's errors into Workbench's."""

import asyncio
import contextlib
import copy
import json
import ssl
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from workbench import __version__
from workbench.core.errors import (
    ConnectionRefusedByServerError,
    ProviderError,
    SettingsError,
    ToolError,
    cause_of,
)
from workbench.core.tool import WebResponse
from workbench.providers.credentials import Credentials, OutgoingRequest
from workbench.providers.errors import ServerError, classify_error
from workbench.providers.routes.aws_event_stream import AWS_EVENT_STREAM, AwsEventStreamDecoder
from workbench.providers.sse import SseDecoder
from workbench.system.diagnostic_log import underlying_error
from workbench.system.proxies import describe_proxy, proxy_for, read_proxy_settings
from workbench.util.text import one_line

if TYPE_CHECKING:
    import httpx

_CONNECT_SECONDS = 15
_FETCH_SECONDS = 30
_MAX_WHOLE_BYTES = 30_000_000
_MAX_ERROR_BYTES = 100_000
_USUAL_BODY_BYTES = 4_000_000
# After this many chunks, a stream is read in short bursts with pauses between them. Waking up for each
# chunk would cost the window's thread ten times as much.
_UNTHROTTLED_CHUNKS = 50
_BURST_SECONDS = 0.002
_PAUSE_SECONDS = 0.008


class WholeBody(bytes):
    """The body of a response that was not streamed."""


def import_http() -> None:
    """Imports the HTTP libraries. Call it from a thread, or the first request will block the window."""
    # httpx imports its own command line, with click, rich and Pygments, unless that import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    import anyio._backends._asyncio  # noqa: F401
    import httpcore  # noqa: F401
    import httpx  # noqa: F401
    import socksio  # noqa: F401


def _new_client(proxy: str | None) -> "httpx.AsyncClient":
    import_http()
    import httpx
    import truststore

    # glibc maps fresh pages for any block that is bigger than the biggest one freed so far, and each request
    # is bigger than the last. Freeing one big block now avoids that.
    bytes(_USUAL_BODY_BYTES)
    return httpx.AsyncClient(
        verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
        headers={"user-agent": f"workbench/{__version__}"},
        proxy=proxy,
        trust_env=False,
        event_hooks={"request": [_close_after_failed_handshake]} if proxy else None,
    )


async def _close_after_failed_handshake(request: "httpx.Request") -> None:
    """Closes the connection to a SOCKS proxy if its handshake fails, since httpcore leaves it open."""
    streams = []

    async def on_step(step: str, details: dict[str, Any]) -> None:
        if step == "socks.connect_tcp.complete":
            streams.append(details["return_value"])
        elif step == "socks.setup_socks5_connection.failed":
            await streams.pop().aclose()

    request.extensions["trace"] = on_step


def _transport_errors() -> tuple[type[Exception], ...]:
    import httpx
    import socksio

    # httpx passes on the last two as they are.
    return (httpx.RequestError, httpx.InvalidURL, ssl.SSLError, socksio.SOCKSError)


class _Clients:
    """Holds one httpx client for direct connections and one for each proxy, each made on first use."""

    def __init__(self) -> None:
        self._proxy_settings: dict[str, str] | None = None
        self._by_proxy: dict[str | None, httpx.AsyncClient] = {}

    async def proxy_for(self, url: str) -> str | None:
        if self._proxy_settings is None:
            self._proxy_settings = await asyncio.to_thread(read_proxy_settings)
        return proxy_for(url, self._proxy_settings)

    async def get(self, proxy: str | None) -> "httpx.AsyncClient":
        if proxy not in self._by_proxy:
            client = await asyncio.to_thread(_new_client, proxy)
            self._by_proxy.setdefault(proxy, client)  # Another request may have been faster.
        return self._by_proxy[proxy]

    async def aclose(self) -> None:
        for client in list(self._by_proxy.values()):
            await client.aclose()


class Http:
    def __init__(self, *, shares_thread: bool = False) -> None:
        """With `shares_thread`, long streams are throttled, to leave the thread to the window."""
        self._shares_thread = shares_thread
        self._clients = _Clients()
        self._credentials: Credentials | None = None

    async def aclose(self) -> None:
        await self._clients.aclose()

    def with_credentials(self, credentials: Credentials) -> "Http":
        """Returns a client that shares this one's connections, and authenticates each request to a model."""
        authenticated = copy.copy(self)
        authenticated._credentials = credentials
        return authenticated

    async def sign_in(self, url: str) -> None:
        """Fetches the credentials, if there are any, without sending a request. Raises ProviderError."""
        if self._credentials:
            await self._credentials.headers_for(OutgoingRequest("GET", url, {}, None))

    async def get_page(self, url: str, max_bytes: int) -> WebResponse:
        """Fetches a web page. It sends no key and no cookie, and follows no redirect."""
        try:
            client = await self._clients.get(await self._clients.proxy_for(url))
        except SettingsError as error:
            raise ToolError(f"Cannot fetch {url}. {error}") from None
        import httpx

        headers = {
            "user-agent": client.headers["user-agent"],
            "accept": "text/markdown, text/html, */*;q=0.5",
            "accept-encoding": "identity",
        }
        try:
            request = httpx.Request("GET", url, headers=headers)
            async with contextlib.aclosing(await client.send(request, stream=True)) as response:
                location = response.headers["location"] if response.has_redirect_location else None
                body = b"" if location else await _read_body(response, max_bytes)
        except _transport_errors() as error:
            raise ToolError(f"Cannot fetch {url} ({cause_of(error)}).") from None
        content_type = response.headers.get("content-type", "")
        is_truncated = len(body) > max_bytes
        return WebResponse(response.status_code, content_type, location, body[:max_bytes], is_truncated)

    @contextlib.asynccontextmanager
    async def _request(
        self, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator["httpx.Response"]:
        """Sends a request to a model server and yields its response. Any failure is a ProviderError."""
        proxy = await self._clients.proxy_for(url)
        client = await self._clients.get(proxy)
        import httpx

        method = "GET" if body is None else "POST"
        request = OutgoingRequest(method, url, {"content-type": "application/json", **headers}, body)
        try:
            async with contextlib.aclosing(await self._send_authenticated(client, request)) as response:
                yield response
        except _transport_errors() as error:
            while_connecting = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            is_from_proxy = isinstance(error, httpx.ProxyError) or not isinstance(error, httpx.RequestError)
            if proxy and (while_connecting or is_from_proxy):
                raise _proxy_error(proxy, url, root_cause(error)) from None
            raise _network_error(url, root_cause(error), while_connecting) from None

    async def _send_authenticated(
        self, client: "httpx.AsyncClient", request: OutgoingRequest
    ) -> "httpx.Response":
        """Sends a request. Credentials that the server refuses may have expired, so they are renewed once."""
        credentials = self._credentials
        if credentials is None:
            return await _send(client, request)
        has_renewed = False
        while True:
            headers = {**request.headers, **await credentials.headers_for(request)}
            try:
                return await _send(client, request._replace(headers=headers))
            except ServerError as error:
                if error.kind != "auth":
                    raise
                credentials.forget()
                if has_renewed:
                    refusal = f"HTTP {error.status}: {error.server_message}"
                    error.args = (
                        f"The server refused {credentials.description} ({refusal}); {credentials.advice}.",
                    )
                    raise
                has_renewed = True

    async def fetch_json(self, url: str, headers: Mapping[str, str], body: bytes | None = None) -> Any:
        try:
            async with asyncio.timeout(_FETCH_SECONDS), self._request(url, headers, body) as response:
                content = await _read_body(response, _MAX_WHOLE_BYTES)
            return json.loads(content)
        except TimeoutError:
            raise ProviderError(
                "network", f"{url} did not answer in {_FETCH_SECONDS} s; try again."
            ) from None
        except (ValueError, RecursionError):
            raise _wrong_server_error(url, content) from None

    async def post_for_events(
        self, url: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncGenerator[list[bytes], None]:
        """Yields the data of server-sent events in batches, or one `WholeBody` if the server sends JSON."""
        decoder: SseDecoder | AwsEventStreamDecoder = SseDecoder()
        has_events = False
        before_events: list[bytes] = []
        async with (
            self._request(url, headers, body) as response,
            contextlib.aclosing(_merged_chunks(response, self._shares_thread)) as chunks,
        ):
            if response.headers.get("content-type", "").startswith(AWS_EVENT_STREAM):
                decoder = await asyncio.to_thread(AwsEventStreamDecoder)
            async for chunk in chunks:
                events = decoder.feed(chunk)
                if events:
                    has_events = True
                elif not has_events:
                    before_events.append(chunk)
                yield events
        whole = b"".join(before_events).lstrip()
        if events := decoder.flush():
            yield events
        elif not has_events and whole.startswith(b"{"):
            yield [WholeBody(whole)]
        elif not has_events and whole and not whole.startswith(b":"):  # A colon starts an SSE comment.
            raise _wrong_server_error(url, whole)


async def _send(client: "httpx.AsyncClient", request: OutgoingRequest) -> "httpx.Response":
    """Returns a successful response, whose body is still to be read, or raises the server's error."""
    built = client.build_request(request.method, request.url, headers=request.headers, content=request.body)
    response = await client.send(built, stream=True)
    if response.is_success:
        return response
    async with contextlib.aclosing(response):
        raise await _status_error(response)


async def _merged_chunks(response: "httpx.Response", throttle: bool) -> AsyncGenerator[bytes, None]:
    """Yields all that has arrived as one piece, since servers send each word in a chunk of its own."""
    pending: list[bytes] = []
    wake_up = asyncio.Event()

    async def read() -> None:
        source: AsyncIterable[bytes]
        if "content-encoding" in response.headers:
            source = response.aiter_bytes()
        else:  # httpx's decoder takes a fifth of a small chunk's time, even with nothing to decode.
            source = cast("httpx.AsyncByteStream", response.stream)
        chunk_count = 0
        pause_at = 0.0
        try:
            async for chunk in source:
                pending.append(chunk)
                wake_up.set()
                chunk_count += 1
                if throttle and chunk_count > _UNTHROTTLED_CHUNKS and time.monotonic() > pause_at:
                    await asyncio.sleep(_PAUSE_SECONDS)
                    pause_at = time.monotonic() + _BURST_SECONDS
        finally:
            wake_up.set()

    reader = asyncio.create_task(read())
    try:
        while pending or not reader.done():
            await wake_up.wait()
            wake_up.clear()
            merged = b"".join(pending)
            pending.clear()
            yield merged
    finally:
        if reader.cancel():
            await asyncio.wait([reader])
        error = None if reader.cancelled() else reader.exception()
    if error:
        raise error


async def _read_body(response: "httpx.Response", max_bytes: int) -> bytes:
    """Reads the body, and stops after the chunk that takes it over `max_bytes`."""
    content = bytearray()
    chunks = cast("AsyncGenerator[bytes, None]", response.aiter_bytes())
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            content += chunk
            if len(content) > max_bytes:
                break
    return bytes(content)


async def _status_error(response: "httpx.Response") -> ProviderError:
    if response.has_redirect_location:  # Following it could hand the key to another server.
        location = response.headers["location"]
        return ProviderError("bad_request", f"The server redirects to {location}; correct the base URL.")
    body = await _read_body(response, _MAX_ERROR_BYTES)
    return classify_error(response.status_code, body.decode(errors="replace"), response.headers)


def _wrong_server_error(url: str, body: bytes) -> ProviderError:
    excerpt = one_line(body[:400].decode(errors="replace"))
    return ProviderError(
        "bad_response", f"{url} did not answer like a model server ({excerpt}); check the base URL."
    )


def root_cause(error: BaseException) -> BaseException:
    """Returns the innermost error, such as the OSError that httpx, httpcore and anyio have each wrapped."""
    while True:
        cause = underlying_error(error)
        if not isinstance(cause, Exception):  # A cancellation is how a timeout works, not its cause.
            return error
        error = cause


def _proxy_error(proxy: str, url: str, cause: BaseException) -> ProviderError:
    return ProviderError(
        "network",
        f"Cannot reach {url} through the proxy {describe_proxy(proxy)} ({cause_of(cause)}); "
        "check the proxy, or add the server to NO_PROXY.",
        retryable=not isinstance(cause, ssl.SSLError | ConnectionRefusedError),
    )


def _network_error(url: str, cause: BaseException, while_connecting: bool) -> ProviderError:
    if isinstance(cause, ConnectionRefusedError):
        return ConnectionRefusedByServerError(url)
    if while_connecting:
        message = f"Cannot reach {url} ({cause_of(cause)}); check the base URL and your network."
        return ProviderError("network", message, retryable=not isinstance(cause, ssl.SSLError))
    message = f"The connection to {url} broke ({cause_of(cause)}); resume to try again."
    return ProviderError("network", message, retryable=True)
