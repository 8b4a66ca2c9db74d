"""The one HTTP client, and the one place where its errors become ours."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING

from workbench import __version__
from workbench.core.errors import ProviderError, SettingsError, cause_of
from workbench.core.words import one_line
from workbench.providers.failures import failure
from workbench.providers.sse import SseDecoder

if TYPE_CHECKING:
    import httpx

_CONNECT_SECONDS = 15
# A local model can take many minutes over a long prompt. Stop works all the while.
_SILENCE_SECONDS = 1800
_MOST_ERROR_BYTES = 100_000


def _new_client() -> "httpx.AsyncClient":
    import anyio._backends._asyncio  # noqa: F401  Else the first request imports these on the window's thread.
    import httpcore  # noqa: F401
    import httpx
    import truststore

    try:
        return httpx.AsyncClient(
            verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            timeout=httpx.Timeout(_SILENCE_SECONDS, connect=_CONNECT_SECONDS),
            headers={"user-agent": f"workbench/{__version__}"},
            # A proxy cannot reach this machine's loopback.
            mounts=dict.fromkeys(["all://localhost", "all://127.0.0.1", "all://[::1]"]),
        )
    except (ValueError, ImportError) as error:
        raise SettingsError(f"The proxy variables cannot be used ({error}); correct or unset them.") from None


class Http:
    def __init__(self) -> None:
        self._client: httpx.AsyncClient | None = None

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()

    async def post_for_events(
        self, url: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncGenerator[list[bytes], None]:
        """The data of server-sent events, in the batches in which they arrive."""
        if self._client is None:
            client = await asyncio.to_thread(_new_client)
            self._client = self._client or client
        import httpx

        headers = {"content-type": "application/json", "accept": "text/event-stream", **headers}
        try:
            async with self._client.stream("POST", url, headers=headers, content=body) as response:
                if not response.is_success:
                    raise await _refusal(response)
                decoder, start, any_event = SseDecoder(), b"", False
                async with contextlib.aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
                    async for chunk in chunks:
                        if events := decoder.feed(chunk):
                            any_event = True
                            yield events
                        elif not any_event:
                            start = (start + chunk)[:_MOST_ERROR_BYTES]
                if events := decoder.flush():
                    yield events
                elif not any_event and start.lstrip().startswith((b"{", b"[", b"<")):
                    raise _no_stream(url, start.decode(errors="replace"))
        except (httpx.RequestError, httpx.InvalidURL, ssl.SSLError) as error:
            raise _network_failure(url, error, isinstance(error, httpx.ConnectError)) from None


async def _refusal(response: "httpx.Response") -> ProviderError:
    if response.has_redirect_location:  # Following it could hand the key to another server.
        place = response.headers["location"]
        return ProviderError("bad_request", f"The server redirects to {place}; correct the base URL.")
    body = b""
    async with contextlib.aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
        async for chunk in chunks:
            body += chunk
            if len(body) > _MOST_ERROR_BYTES:
                break
    return failure(response.status_code, body.decode(errors="replace"), response.headers)


def _no_stream(url: str, body: str) -> ProviderError:
    if '"error"' in body:
        return failure(None, body)
    return ProviderError(
        "bad_response", f"{url} did not answer with a stream ({one_line(body)}); check the base URL."
    )


def _network_failure(url: str, error: BaseException, connecting: bool) -> ProviderError:
    while (
        deeper := error.exceptions[0]
        if isinstance(error, ExceptionGroup)
        else error.__cause__ or error.__context__
    ):
        if not isinstance(deeper, Exception):
            break
        error = deeper
    if isinstance(error, ConnectionRefusedError):
        return ProviderError(
            "network", f"The connection to {url} was refused; start the server or correct the base URL."
        )
    if connecting:
        message = f"Cannot reach {url} ({cause_of(error)}); check the base URL and your network."
        return ProviderError("network", message, retryable=not isinstance(error, ssl.SSLError))
    message = f"The connection to {url} broke ({cause_of(error)}); resume to try again."
    return ProviderError("network", message, retryable=True)
