"""Opens an agent's session, or the one that it had before, and puts it in the mode that asks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import acp
from acp import schema

from workbench import __version__
from workbench.agent.acp.protocol.connection import AgentConnection, AgentRefusedError, Listener
from workbench.agent.acp.protocol.session_options import MODE, SessionOptions
from workbench.agent.state.journal import Journal
from workbench.config.mcp_settings import ServerSettings
from workbench.core import events as ev
from workbench.core.errors import SettingsError
from workbench.util.text import one_line

LoginMethod = schema.TerminalAuthMethod | schema.AuthMethodAgent

_LOGIN_SECONDS = 600
# Gemini goes on replaying a session after it has answered the request to load it.
_QUIET_SECONDS_AFTER_LOAD = 0.3


class AgentSession:
    """Until the prompt is sent, this is the connection's listener."""

    is_waiting_for_a_call = False

    def __init__(self, connection: AgentConnection, journal: Journal) -> None:
        self._connection = connection
        self._journal = journal
        self.id = ""
        self.options = SessionOptions()
        self.capabilities = schema.AgentCapabilities()
        self.login_methods: list[LoginMethod] = []
        earlier = journal.summary.acp_session
        self._earlier = earlier if earlier and earlier.name == connection.name else None
        self.commands = dict(self._earlier.commands or {}) if self._earlier else {}

    async def on_update(self, notification: schema.SessionNotification) -> None:
        match update := notification.update:
            case schema.AvailableCommandsUpdate():
                self.commands = {
                    each.name: one_line(each.description, 100) for each in update.available_commands
                }
            case schema.CurrentModeUpdate():
                self.options.set_current(MODE, update.current_mode_id)
            case schema.ConfigOptionUpdate():
                self.options.take_config_options(update.config_options)

    async def on_permission_request(self, request: schema.RequestPermissionRequest) -> str | None:
        return None

    async def initialize(self, login_method: str | None) -> None:
        connection = self._connection
        params = {
            "protocolVersion": acp.PROTOCOL_VERSION,
            "clientCapabilities": {
                "fs": {"readTextFile": False, "writeTextFile": False},
                "terminal": False,
                # This is for a login that the user does in a terminal of their own.
                "auth": {"terminal": True},
            },
            "clientInfo": {"name": "workbench", "version": __version__},
        }
        answer = connection.parse(
            schema.InitializeResponse, await connection.request("initialize", params, self)
        )
        if answer.protocol_version != acp.PROTOCOL_VERSION:
            raise connection.error(
                f"speaks version {answer.protocol_version} of the protocol, and Workbench only 1"
            )
        self.capabilities = answer.agent_capabilities or self.capabilities
        self.login_methods = answer.auth_methods or []
        if login_method:
            await connection.request("authenticate", {"methodId": login_method}, self, _LOGIN_SECONDS)

    async def open(self, servers: Mapping[str, ServerSettings], *, is_project_trusted: bool) -> bool:
        """Returns whether the session is the earlier one, and so holds the conversation."""
        summary = self._journal.summary
        params: dict[str, Any] = {"cwd": summary.folder, "mcpServers": self._usable(servers)}
        if not is_project_trusted:
            # Claude Code would run the project's hooks unasked. Other agents ignore this field.
            params["_meta"] = {"claudeCode": {"options": {"settingSources": ["user"]}}}
        result = None
        if self._earlier and summary.is_acp_session_current:
            result = await self._reopen(params | {"sessionId": self._earlier.id})
        is_reopened = result is not None
        if result is None:
            result = await self._connection.request("session/new", params, self)
        elif self._earlier:
            result = result | {"sessionId": self._earlier.id}
        opened = self._connection.parse(schema.NewSessionResponse, result)
        self.id = opened.session_id
        self.options.take_modes(opened.modes)
        self.options.take_models(result.get("models"))
        self.options.take_config_options(opened.config_options)
        await self._apply_choices()
        return is_reopened

    async def _reopen(self, params: dict[str, Any]) -> dict[str, Any] | None:
        """Returns None if the agent cannot go on with that session."""
        connection, sessions = self._connection, self.capabilities.session_capabilities
        connection.log.is_replaying = True
        try:
            if sessions and sessions.resume is not None:
                return await connection.request("session/resume", params, self)
            if not self.capabilities.load_session:
                return None
            result = await connection.request("session/load", params, self)
            while await connection.handle_next(self, _QUIET_SECONDS_AFTER_LOAD):
                pass
        except AgentRefusedError:
            return None
        finally:
            connection.log.is_replaying = False
        return result

    def _usable(self, servers: Mapping[str, ServerSettings]) -> list[dict[str, Any]]:
        """Returns the MCP servers in the protocol's form, and tells the user of those that are left out."""
        entries = []
        for name, server in servers.items():
            try:
                if not server.disabled:
                    entries.append(
                        self._entry_for(name, server.expanded(Path(self._journal.summary.project)))
                    )
            except SettingsError as error:
                self._journal.notify_once(f"The MCP server {name} is not passed on to the agent. {error}")
        return entries

    def _entry_for(self, name: str, server: ServerSettings) -> dict[str, Any]:
        def pairs(values: Mapping[str, str]) -> list[dict[str, str]]:
            return [{"name": key, "value": value} for key, value in values.items()]

        if server.cwd:
            raise SettingsError("The protocol cannot say in which folder a server starts.")
        if server.command:
            return {
                "name": name,
                "command": server.command,
                "args": list(server.args),
                "env": pairs(server.env),
            }
        kind = "sse" if server.type == "sse" else "http"
        if not getattr(self.capabilities.mcp_capabilities, kind, False):
            raise SettingsError(f"The agent takes no servers of type {kind}.")
        return {"type": kind, "name": name, "url": server.url, "headers": pairs(server.headers)}

    async def _apply_choices(self) -> None:
        name, options = self._connection.name, self.options
        chosen = dict(self._journal.summary.options.acp_choices or {})
        if not options.allows(MODE, chosen.get(MODE, "")):
            chosen.pop(MODE, None)
        if options.asking_mode:
            chosen.setdefault(MODE, options.asking_mode)
        elif MODE not in chosen:
            self._journal.notify_once(
                f"Workbench knows no mode in which {name} asks before it acts. "
                "Your rules and hooks bind only the calls that it asks about."
            )
        # The mode comes last, since a change of model can reset it.
        for key in sorted(chosen, key=lambda each: each == MODE):
            if key not in options.by_key:
                self._journal.notify_once(f"{name} offers no choice of {key}, so {chosen[key]} is not used.")
            elif options.allows(key, chosen[key]):
                await self.set_option(key, chosen[key])
            else:
                offered = ", ".join(choice.value for choice in options.by_key[key].choices)
                raise SettingsError(
                    f"{name} has no {key} {chosen[key]!r}; choose from {one_line(offered, 500)}."
                )

    async def set_option(self, key: str, value: str, listener: Listener | None = None) -> None:
        method, params = self.options.request_to_set(key, value)
        result = await self._connection.request(method, {"sessionId": self.id, **params}, listener or self)
        self.options.set_current(key, value)
        if "configOptions" in result:
            answer = self._connection.parse(schema.SetSessionConfigOptionResponse, result)
            self.options.take_config_options(answer.config_options)

    def log_if_changed(self) -> None:
        session = ev.AcpSession(
            name=self._connection.name,
            id=self.id,
            options=tuple(self.options.by_key.values()),
            commands=self.commands or None,
        )
        summary = self._journal.summary
        if session != summary.acp_session or not summary.is_acp_session_current:
            self._journal.emit(ev.AcpSessionChanged(session=session))
