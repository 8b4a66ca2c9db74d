"""Opens the way to an MCP server: a process of its own, or HTTP."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from workbench.config.mcp_settings import ServerSettings
from workbench.core.errors import SettingsError
from workbench.system.process import command_environment
from workbench.system.programs import which
from workbench.system.proxies import proxy_for, read_proxy_settings
from workbench.system.shell_process import supervisor_command

NewClient = Callable[..., httpx2.AsyncClient]


async def local_transport(settings: ServerSettings, project: Path, path: str, errors: TextIO) -> Any:
    environment = command_environment({"PATH": path, "CLAUDE_PROJECT_DIR": str(project), **settings.env})
    folder = project / settings.cwd
    if not await asyncio.to_thread(folder.is_dir):
        raise SettingsError(f"Its cwd, {folder}, is not a folder.")
    name = str(folder / settings.command) if os.path.dirname(settings.command) else settings.command
    if not (program := await asyncio.to_thread(which, name, environment["PATH"], allows_batch_files=True)):
        raise SettingsError(f"{settings.command} was not found.")
    supervisor, *argv = supervisor_command("wrap")
    argv += [str(os.getpid()), program, *settings.args]
    return stdio_client(
        StdioServerParameters(command=supervisor, args=argv, env=environment, cwd=folder), errors
    )


def http_clients_for(url: str) -> NewClient:
    """Returns a factory of clients that go through the proxy for that address. Reads the disk."""
    # A client that is given a transport does not read the proxy variables itself.
    proxy = proxy_for(url, read_proxy_settings())
    certificates = httpx2.create_ssl_context()

    def new_client(**options: Any) -> httpx2.AsyncClient:
        transport = httpx2.AsyncHTTPTransport(proxy=proxy, verify=certificates)
        return httpx2.AsyncClient(transport=transport, **options)

    return new_client


def can_sign_in_to(settings: ServerSettings) -> bool:
    """A server with a token in its entry needs no sign-in, and OAuth forbids plain HTTP to other hosts."""
    if any(name.lower() == "authorization" for name in settings.headers):
        return False
    address = urlsplit(settings.url)
    return address.scheme == "https" or address.hostname in ("localhost", "127.0.0.1", "::1")


async def remote_transport(
    settings: ServerSettings,
    new_client: NewClient,
    auth: httpx2.Auth | None,
    on_refusal: Callable[[int], None],
    stack: AsyncExitStack,
) -> Any:
    """`on_refusal` gets the status of each 401 or 403, which the SDK's errors leave out."""

    async def watch(response: httpx2.Response) -> None:
        if response.status_code in (401, 403):
            on_refusal(response.status_code)

    def new_watched_client(**options: Any) -> httpx2.AsyncClient:
        return new_client(event_hooks={"response": [watch]}, **options)

    if settings.type == "sse":
        factory: Any = new_watched_client
        return sse_client(settings.url, settings.headers, httpx_client_factory=factory, auth=auth)
    http = new_watched_client(headers=settings.headers, timeout=httpx2.Timeout(30, read=None), auth=auth)
    return streamable_http_client(settings.url, http_client=await stack.enter_async_context(http))
