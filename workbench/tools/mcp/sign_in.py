"""Signs in to a remote MCP server with the SDK's OAuth client, and keeps the tokens in the keyring."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress

import httpx2
import keyring
from mcp.client import oauth

from workbench.config.mcp_settings import ServerSettings
from workbench.system.desktop.external_programs import open_in_browser

_KEYRING_SERVICE = "workbench-mcp"


class KeyringStore:
    """Implements the SDK's `OAuthStore`. What the keyring does not take lasts until Workbench ends."""

    def __init__(self) -> None:
        self._in_memory = oauth.InMemoryOAuthStore()
        self._lock = threading.Lock()
        self._unsaved: dict[str, str] = {}

    @property
    def has_unsaved_tokens(self) -> bool:
        return bool(self._unsaved)

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        if key.kind != "tokens":  # The other kinds matter only during a sign-in.
            return await self._in_memory.get(key)
        return await asyncio.to_thread(self._read, str(key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if key.kind != "tokens":
            return await self._in_memory.compare_and_set(key, expected, value, ttl)
        return await asyncio.to_thread(self._replace, str(key), expected, value)

    def _read(self, name: str) -> str | None:
        if name in self._unsaved:
            return self._unsaved[name]
        # Backends raise errors of their own, and a locked keyring must not bar a server that needs no token.
        with suppress(Exception):
            return keyring.get_password(_KEYRING_SERVICE, name)
        return None

    def _replace(self, name: str, expected: str | None, value: str | None) -> bool:
        with self._lock:
            if self._read(name) != expected:
                return False
            try:
                if value is None:
                    keyring.delete_password(_KEYRING_SERVICE, name)
                else:
                    keyring.set_password(_KEYRING_SERVICE, name, value)
            except Exception:
                if value is not None:
                    self._unsaved[name] = value
                    return True
                if name not in self._unsaved:  # Signing out must not seem to have worked.
                    raise
            self._unsaved.pop(name, None)
            return True


class _StepsWithClientId(oauth.OAuthSteps):
    """Uses a client that the user has registered, with the authorization server that the server names."""

    def __init__(self, client_id: str) -> None:
        self._client_id = client_id

    async def get_client(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, scopes: object, /
    ) -> oauth.RegisteredClient:
        return oauth.RegisteredClient(issuer=discovery.authorization_server.issuer, client_id=self._client_id)


def auth_for(
    settings: ServerSettings, store: KeyringStore, new_client: Callable[[], httpx2.AsyncClient]
) -> oauth.UserAuth:
    """Returns what adds and refreshes a server's token. It never opens the browser by itself."""
    options = settings.oauth
    port = options.callback_port
    for_server = oauth.ServerSettings(
        scopes=options.scopes.split() or None,
        # This is the address that people have registered for Claude Code.
        redirect_uri=f"http://localhost:{port}/callback" if port else None,
        allow_fixed_redirect_uri=bool(port),
    )
    app = oauth.OAuthApp(
        "Workbench",
        store=store,
        server_settings={settings.url: for_server},
        steps=_StepsWithClientId(options.client_id) if options.client_id else None,
        http_client_factory=new_client,
    )
    return app.auth(settings.url, user_id="local")


async def sign_in(auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
    """Opens the browser, and waits up to five minutes for the user. Raises the SDK's OAuthError."""

    async def open_url(url: str) -> None:
        open_in_browser(url)

    await oauth.authorize_in_browser(auth, challenge, open_url=open_url)
