"""Logs the protocol's raw messages, in batches."""

import json
from typing import Any, Literal

from workbench.agent.redactor import Redactor
from workbench.agent.state.journal import Journal
from workbench.core.events import AcpMessage, AcpMessages

_BATCH_SIZE = 100
_MAX_CHARACTERS = 50_000


class MessageLog:
    def __init__(self, journal: Journal, redact: Redactor) -> None:
        self._journal = journal
        self._redact = redact
        self._pending: list[AcpMessage] = []
        # While the agent replays a session, its updates are left out. The log has them from the first time.
        self.is_replaying = False

    def add(self, direction: Literal["sent", "received"], message: dict[str, Any]) -> None:
        if self.is_replaying and message.get("method") == "session/update":
            return
        if direction == "sent":
            message = _without_server_secrets(message)
        text = self._redact(json.dumps(message, ensure_ascii=False))
        if len(text) > _MAX_CHARACTERS:
            text = f"{text[:_MAX_CHARACTERS]} [and {len(text) - _MAX_CHARACTERS:,} more characters]"
        self._pending.append(AcpMessage(direction=direction, text=text))

    def flush_if_full(self) -> None:
        if len(self._pending) >= _BATCH_SIZE:
            self.flush()

    def flush(self) -> None:
        messages, self._pending = self._pending, []
        if messages:
            self._journal.emit(AcpMessages(messages=tuple(messages)))


def _without_server_secrets(message: dict[str, Any]) -> dict[str, Any]:
    """The variables and headers of an MCP server often hold a token, and so may its address or arguments."""
    servers = (message.get("params") or {}).get("mcpServers")
    if not servers:
        return message
    names = [{"name": server["name"], "settings": "[hidden]"} for server in servers]
    return message | {"params": message["params"] | {"mcpServers": names}}
