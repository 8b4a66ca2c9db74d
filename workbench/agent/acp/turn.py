"""One turn of an agent: its process is started, gets one prompt, and is ended with all that it started.

An overlay goes stale while it is mounted, so each turn has a new process, which reopens the session.
"""

import asyncio
import json
from contextlib import suppress
from typing import Any

from acp import schema

from workbench.agent.acp.launch import AgentLaunch
from workbench.agent.acp.permissions import PermissionRequests
from workbench.agent.acp.prompt import build_prompt
from workbench.agent.acp.protocol.connection import AgentConnection, LoginNeededError
from workbench.agent.acp.protocol.message_log import MessageLog
from workbench.agent.acp.protocol.process import AgentProcess
from workbench.agent.acp.protocol.session import AgentSession, LoginMethod
from workbench.agent.acp.protocol.session_options import MODE
from workbench.agent.acp.turn_log import TurnLog, parse_usage
from workbench.agent.builtin.prompt_intake import PromptIntake
from workbench.agent.context import ExchangeContext
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.core import events as ev
from workbench.core.errors import StorageError
from workbench.util.tasks import run_shielded

SILENCE_SECONDS = 600
_SECONDS_TO_CANCEL = 1
_SECONDS_TO_EXIT = 3
_SECONDS_TO_EXIT_WHEN_STOPPED = 0.2
_SESSION_UPDATES = schema.AvailableCommandsUpdate | schema.CurrentModeUpdate | schema.ConfigOptionUpdate


class AgentTurn:
    """While the agent works on the prompt, this is the connection's listener."""

    def __init__(self, exchange: ExchangeContext, launch: AgentLaunch, prompts: PromptIntake) -> None:
        self._exchange = exchange
        self._launch = launch
        self._prompts = prompts
        self._journal = exchange.run.journal
        self._blobs = exchange.run.services.store.blobs
        self._messages = MessageLog(self._journal, exchange.redact)
        results = ResultWriter(
            self._journal, exchange.hooks, exchange.redact, self._blobs, has_post_tool_hooks=False
        )
        self._log = TurnLog(self._journal, results, self._messages)
        self._permissions = PermissionRequests(exchange, self._log, results, launch.has_overlay)
        # These are what the agent offers, if it turns out to need a login.
        self.login_methods: list[LoginMethod] = []

    async def run(self, login_method: str | None) -> None:
        name = self._launch.agent.name
        argv = await self._launch.command_line()
        self._journal.show(ev.AcpStarting(text=name))
        process = await AgentProcess.start(
            argv, self._launch.folder, self._launch.environment, self._messages.add
        )
        connection = AgentConnection(name, process, self._messages)
        self._session = AgentSession(connection, self._journal)
        has_finished = False
        try:
            await self._converse(connection, login_method)
            has_finished = True
        except LoginNeededError:
            self.login_methods = self._session.login_methods
            raise
        finally:
            await run_shielded(self._end(connection, has_finished))

    async def _converse(self, connection: AgentConnection, login_method: str | None) -> None:
        session, journal, project = self._session, self._journal, self._exchange.project
        await session.initialize(login_method)
        servers = await asyncio.to_thread(project.mcp_servers)
        is_reopened = await session.open(servers, is_project_trusted=project.trusted_config is not None)
        await self._prompts.take_in(session.commands)
        prompt = await self._build_prompt(is_reopened)
        self._messages.flush()
        session.log_if_changed()
        journal.emit(
            ev.RequestStarted(
                number=journal.summary.requests + 1,
                turn=journal.summary.turns + 1,
                model=connection.name,
                url="",
                size=len(json.dumps(prompt)),
                fragments=(),
                tools=(),
                acp=connection.name,
            )
        )
        await journal.sync()
        params = {"sessionId": session.id, "prompt": prompt}
        result = await connection.request("session/prompt", params, self, SILENCE_SECONDS)
        stop_reason = connection.parse(schema.PromptResponse, result).stop_reason
        self._log.finish(stop_reason, parse_usage(result.get("usage")))

    async def _build_prompt(self, is_reopened: bool) -> list[dict[str, Any]]:
        transcript, session = self._journal.main_transcript, self._session
        first_new = transcript.acp.delivered
        if not is_reopened:  # All that has had a reply goes into the summary.
            replies = [
                index for index, each in enumerate(transcript.messages) if each.role in ("assistant", "tool")
            ]
            first_new = replies[-1] + 1 if replies else 0
        earlier = [] if is_reopened else transcript.messages[:first_new]
        if earlier:
            text = f"{self._launch.agent.name} has no session that holds this conversation as it is now."
            self._journal.emit(ev.Notice(text=f"{text} It starts a new one, and gets a summary."))
        capabilities = session.capabilities.prompt_capabilities
        takes_images = bool(capabilities and capabilities.image)
        new = transcript.messages[first_new:]
        return await asyncio.to_thread(
            build_prompt, earlier, new, session.commands, self._blobs, takes_images=takes_images
        )

    async def _end(self, connection: AgentConnection, has_finished: bool) -> None:
        if not has_finished and self._session.id:
            await connection.cancel(self._session.id, _SECONDS_TO_CANCEL)
        await connection.close(_SECONDS_TO_EXIT if has_finished else _SECONDS_TO_EXIT_WHEN_STOPPED)
        with suppress(StorageError):  # The exchange reports this.
            self._messages.flush()
            if not has_finished:
                self._log.log_unreported_calls()

    @property
    def is_waiting_for_a_call(self) -> bool:
        return self._log.has_running_calls

    async def on_update(self, notification: schema.SessionNotification) -> None:
        session = self._session
        if notification.session_id != session.id:
            return
        await self._log.add(notification.update)
        if isinstance(notification.update, _SESSION_UPDATES):
            await session.on_update(notification)
            mode, asking_mode = session.options.by_key.get(MODE), session.options.asking_mode
            if mode and asking_mode and not session.options.allows(MODE, mode.current):
                await session.set_option(MODE, asking_mode, listener=self)
            session.log_if_changed()

    async def on_permission_request(self, request: schema.RequestPermissionRequest) -> str | None:
        return await self._permissions.answer(request)
