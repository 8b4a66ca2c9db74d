"""Connects to one MCP server, and keeps track of its state, tools and prompts."""

import asyncio
import contextlib
import importlib
import logging
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO, TypeVar

from workbench import __version__
from workbench.config.mcp_settings import ServerSettings
from workbench.core.errors import ToolError, cause_of
from workbench.system.supervisor import ENDED
from workbench.tools.mcp.running_call import Ask, RunningCalls
from workbench.util.text import one_line

if TYPE_CHECKING:
    import mcp
    from mcp.client import oauth

    from workbench.tools.mcp.sign_in import KeyringStore

T = TypeVar("T")
State = Literal["starting", "ready", "signed out", "signing in", "failed", "off"]

START_SECONDS = 60
_CALL_SECONDS = 600
_MAX_PAGES = 100
_MAX_ERROR_CHARACTERS = 20_000


# The SDK takes a while to import, so the modules that use it are imported in a thread when a server starts.
_MODULES_WITH_SDK = ("transports", "sign_in", "elicitation", "lenient_results")
SIGN_IN_ADVICE = "In the window, open File → MCP servers and choose Sign in."


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _cause(error: BaseException) -> str:
    return one_line(cause_of(_innermost(error)), 300)


def _import_sdk() -> None:
    for name in _MODULES_WITH_SDK:
        importlib.import_module(f"workbench.tools.mcp.{name}")
    logging.getLogger("mcp").setLevel(logging.CRITICAL)


@cache
def _token_store() -> "KeyringStore":
    from workbench.tools.mcp.sign_in import KeyringStore

    return KeyringStore()


async def all_pages(fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    found = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await fetch(cursor=cursor)
        found += getattr(page, field)
        if not (cursor := page.next_cursor):
            break
    return found


class McpConnection:
    def __init__(
        self,
        name: str,
        settings: ServerSettings,
        folder: Path,
        path_variable: Callable[[], Awaitable[str]],
        roots: Callable[[], Sequence[Path]],
        on_change: Callable[[], None],
    ) -> None:
        self.name = name
        self.settings = settings
        self._folder = folder
        self._path_variable = path_variable
        self._roots = roots
        self._on_change = on_change
        self.state: State = "off"
        # Why it failed, and the end of what it wrote to its error output.
        self.problem = ""
        self.errors = ""
        self.tools: list[mcp.types.Tool] = []
        self.prompts: list[mcp.types.Prompt] = []
        self.has_resources = False
        self.instructions = ""
        self.is_signed_in = False
        # This is set once the server is no longer starting.
        self.settled = asyncio.Event()
        self._client: mcp.Client | None = None
        self._task: asyncio.Task[None] | None = None
        # This is set when the lists of tools and prompts have to be fetched again.
        self._stale = asyncio.Event()
        self._have_roots_changed = False
        self._calls = RunningCalls()
        # For a remote server: what adds its token, and how it last refused a request.
        self._auth: oauth.UserAuth | None = None
        self._challenge: oauth.Challenge | None = None
        self._refusal_status = 0

    def _set_state(self, state: State, problem: str = "") -> None:
        self.state = state
        self.problem = problem
        if state != "ready":
            self._client = None
            self.tools = []
            self.prompts = []
            self.has_resources = False
            self.instructions = ""
        if state == "starting":
            self.settled.clear()
        else:
            self.settled.set()
        self._on_change()

    def start(self) -> None:
        if self.settings.disabled:
            self._set_state(
                "off",
                "A settings file switches it off, by disabled, "
                "disabledMcpjsonServers, deniedMcpServers or allowedMcpServers.",
            )
            return
        self._set_state("starting")
        self.errors = ""
        self._task = asyncio.create_task(self._serve())

    async def aclose(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.wait([task])
        self._set_state("off")

    async def retry(self) -> None:
        await self.aclose()
        self.start()

    def notify_of_new_roots(self) -> None:
        self._have_roots_changed = True
        self._stale.set()

    # Signing in

    async def sign_in(self) -> None:
        """Opens the browser, and connects once the user is done there. Starting over ends the waiting."""
        await self.aclose()
        self._set_state("signing in", "Finish signing in in your browser.")
        self._task = asyncio.create_task(self._sign_in_and_serve())

    async def _sign_in_and_serve(self) -> None:
        from workbench.tools.mcp.sign_in import sign_in

        assert self._auth, "only a server that has asked for a sign-in offers one"
        try:
            await sign_in(self._auth, self._challenge)
        except Exception as error:
            self._set_state("signed out", f"Signing in failed: {_cause(error).rstrip('.')}.")
            return
        self._set_state("starting")
        await self._serve()

    async def sign_out(self) -> None:
        """Deletes the tokens, and asks the server to revoke them. Raises ToolError if they stay."""
        await self.aclose()
        try:
            if self._auth:
                await self._auth.delete_tokens()
        except Exception as error:
            raise ToolError(f"The tokens of {self.name} could not be deleted: {_cause(error)}") from None
        finally:
            self.start()
        self.is_signed_in = False

    def _take_as_signed_out(self, error: Exception) -> bool:
        """Changes the state and returns True if the error says that the user has to sign in."""
        from mcp.client.oauth import AuthorizationRequiredError

        for cause in (_innermost(error), _innermost(error).__cause__):
            if isinstance(cause, AuthorizationRequiredError):
                self._challenge = cause.challenge
                self.is_signed_in = False
                self._set_state("signed out", "It needs you to sign in.")
                return True
        return False

    # The connection

    async def _serve(self) -> None:
        """Holds the connection open. The SDK's contexts must be left by the task that entered them."""
        await asyncio.to_thread(_import_sdk)
        self._refusal_status = 0
        try:
            async with asyncio.timeout(START_SECONDS) as limit, self._connected() as client:
                await self._fetch_lists(client)
                limit.reschedule(None)
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._listen(client))
                    while True:
                        await self._stale.wait()
                        self._stale.clear()
                        await self._send_new_roots(client)
                        await self._fetch_lists(client)
        except TimeoutError:
            self._set_state("failed", f"It did not answer in {START_SECONDS:g} s.")
        except Exception as error:
            if not self._take_as_signed_out(error):
                self._set_state("failed", self._describe_failure(error))

    def _describe_failure(self, error: Exception) -> str:
        if self._refusal_status and self._auth is None:
            return f"It refused the request with HTTP {self._refusal_status}. Check the token in its headers."
        return f"{_cause(error).rstrip('.')}."

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator["mcp.Client"]:
        from mcp import Client, types

        from workbench.tools.mcp.elicitation import elicit
        from workbench.tools.mcp.lenient_results import mend_result

        async def on_message(message: object) -> None:
            kinds = (
                types.ToolListChangedNotification,
                types.PromptListChangedNotification,
                types.ResourceListChangedNotification,
            )
            if isinstance(message, kinds):
                self._stale.set()

        async def list_roots(context: object) -> types.ListRootsResult:
            roots = [{"uri": root.as_uri(), "name": root.name} for root in self._roots()]
            return types.ListRootsResult.model_validate({"roots": roots})

        async def on_elicitation(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
            call = self._calls.asking
            return await elicit(self.name, params, call.ask) if call else types.ElicitResult(action="cancel")

        async with contextlib.AsyncExitStack() as stack:
            path = await self._path_variable()  # The entry may name a variable of the login shell.
            client = Client(
                await self._transport(self.settings.expanded(self._folder), path, stack),
                client_info=types.Implementation(name="workbench", version=__version__),
                message_handler=on_message,
                list_roots_callback=list_roots,
                elicitation_callback=on_elicitation,
                middleware=[mend_result],
                validate_tool_results=False,
                cache=None,
            )
            async with client:
                yield client

    async def _transport(self, settings: ServerSettings, path: str, stack: contextlib.AsyncExitStack) -> Any:
        from workbench.tools.mcp import sign_in, transports

        if settings.command and settings.type != "sse":
            errors = stack.enter_context(self._error_pipe())
            return await transports.local_transport(settings, self._folder, path, errors)

        def note_refusal(status: int) -> None:
            self._refusal_status = status

        new_client = await asyncio.to_thread(transports.http_clients_for, settings.url)
        if transports.can_sign_in_to(settings):
            self._auth = sign_in.auth_for(settings, _token_store(), new_client)
            self.is_signed_in = await self._auth.get_tokens() is not None
        return await transports.remote_transport(settings, new_client, self._auth, note_refusal, stack)

    def _error_pipe(self) -> TextIO:
        def read() -> None:
            with open(reading, "rb", buffering=0) as pipe:
                while data := pipe.read(65536):
                    self.errors = (self.errors + data.decode(errors="replace"))[-_MAX_ERROR_CHARACTERS:]
                    with contextlib.suppress(RuntimeError):  # The loop has closed.
                        loop.call_soon_threadsafe(
                            self._on_error_output, ENDED in self.errors[-len(data) - len(ENDED) :]
                        )

        reading, writing = os.pipe()
        loop = asyncio.get_running_loop()
        threading.Thread(target=read, name="mcp errors", daemon=True).start()
        return open(writing, "w")

    def _on_error_output(self, has_ended: bool) -> None:
        if has_ended:  # This forces a new listing, which fails and marks the server as failed.
            self._stale.set()
        self._on_change()

    async def _listen(self, client: "mcp.Client") -> None:
        """Subscribes to changes of the lists, which newer servers report only on request."""
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=True, prompts_list_changed=True) as changes:
                async for _ in changes:
                    self._stale.set()

    async def _send_new_roots(self, client: "mcp.Client") -> None:
        from mcp import types

        if self._have_roots_changed:
            self._have_roots_changed = False
            with contextlib.suppress(Exception):  # Newer servers ask each time, and have no such message.
                await client.session.send_notification(types.RootsListChangedNotification())

    async def _fetch_lists(self, client: "mcp.Client") -> None:
        """A list that fails keeps its earlier entries. The server counts as failed only if all of them do."""
        capabilities = client.server_capabilities
        is_offered = {"tools": capabilities.tools, "prompts": capabilities.prompts}
        fetch = {"tools": client.list_tools, "prompts": client.list_prompts}
        kinds = [kind for kind in fetch if is_offered[kind] is not None]
        errors = {}
        for kind in kinds:
            try:
                setattr(self, kind, await all_pages(fetch[kind], kind))
            except Exception as error:
                errors[kind] = error
        if errors and len(errors) == len(kinds):
            raise errors[kinds[0]]
        self._client = client
        self.has_resources = capabilities.resources is not None
        self.instructions = client.instructions or ""
        remarks = [
            f"Its {kind} could not be listed: {_cause(error).rstrip('.')}." for kind, error in errors.items()
        ]
        if self.is_signed_in and _token_store().has_unsaved_tokens:
            remarks.append("There is no keyring to keep its tokens, so the sign-in lasts until you quit.")
        self._set_state("ready", " ".join(remarks))

    async def request(self, send: Callable[["mcp.Client"], Awaitable[T]], ask: Ask | None = None) -> T:
        """`ask` gets the questions that the server has for the user meanwhile. Raises ToolError."""
        if self._client is None:
            raise ToolError(f"The MCP server {self.name} is not running. {self.problem}".strip())
        try:
            async with self._calls.running(ask, _CALL_SECONDS):
                return await send(self._client)
        except TimeoutError:
            raise ToolError(f"The MCP server {self.name} did not answer in {_CALL_SECONDS} s.") from None
        except Exception as error:
            if self._take_as_signed_out(error):
                raise ToolError(
                    f"The user has to sign in to the MCP server {self.name}. {SIGN_IN_ADVICE}"
                ) from None
            self._stale.set()
            raise ToolError(f"The MCP server {self.name} failed: {_cause(error)}") from None
