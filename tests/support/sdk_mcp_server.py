"""A remote MCP server on loopback that is built with the official SDK, with its own authorization server."""

import secrets
import socket
import threading
from contextlib import contextmanager
from typing import Annotated, Literal

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Elicit, ElicitationResult, ListRoots, MCPServer, Resolve
from mcp.shared.auth import OAuthToken
from mcp.types import ListRootsResult
from pydantic import BaseModel, Field


class Accounts:
    """An authorization server at which the user always agrees."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.refreshes = 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=2e10, client_id=client.client_id, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        del self.refresh[token.token]
        self.refreshes += 1
        return await self.exchange_authorization_code(client, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


class Booking(BaseModel):
    seats: int = Field(ge=1, le=8, description="How many people come?")
    place: Literal["inside", "terrace"]
    is_birthday: bool = False


def _ask_for_booking() -> Elicit[Booking]:
    return Elicit("Tell me about the booking.", Booking)


def _ask_for_roots() -> ListRoots:
    return ListRoots()


def _add_tools(server):
    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    def book(answer: Annotated[ElicitationResult[Booking], Resolve(_ask_for_booking)]) -> str:
        return str(answer.data) if answer.action == "accept" else answer.action

    @server.tool()
    def roots(listed: Annotated[ListRootsResult, Resolve(_ask_for_roots)]) -> str:
        return " ".join(str(root.uri) for root in listed.roots)


@contextmanager
def serving(accounts=None):
    """Yields the server's address. With `accounts`, it answers only those who have signed in."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/mcp",
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        protection = {"auth": auth, "auth_server_provider": accounts} if accounts else {}
        server = MCPServer("restaurant", instructions="Book before noon.", log_level="CRITICAL", **protection)
        _add_tools(server)
        config = uvicorn.Config(
            server.streamable_http_app(), log_config=None, ws="none", timeout_graceful_shutdown=0.1
        )
        http = uvicorn.Server(config)
        thread = threading.Thread(target=http.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"{origin}/mcp"
        finally:
            http.should_exit = True
            thread.join()
