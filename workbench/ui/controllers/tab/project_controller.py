"""Loads the configuration of a tab's project, and manages its MCP servers and slash commands."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from workbench.agent.engine import Engine
from workbench.agent.project.project import Project, load_project
from workbench.config.mcp_settings import ServerSettings

if TYPE_CHECKING:
    from workbench.agent.project.toolset import Toolset
    from workbench.ui.controllers.run_controller import RunController


class McpServerInfo(NamedTuple):
    name: str
    settings: ServerSettings
    # One of "starting", "ready", "signed out", "signing in", "failed" and "off".
    state: str
    is_signed_in: bool
    tool_count: int
    prompt_count: int
    has_resources: bool
    # Why the server failed, or "".
    problem: str
    error_output: str


def slash_command_in(text: str) -> tuple[str, str]:
    """Return the name and the arguments of a prompt such as `/mode plan`. Both are empty for any other."""
    from workbench.agent.project.slash_commands import parse_slash_command

    return parse_slash_command(text)


class ProjectController:
    def __init__(self, engine: Engine, tab: "RunController") -> None:
        self._services = engine.services
        self._tab = tab

    async def load(self, folder: Path) -> Project:
        """Read the project's configuration as the next prompt would find it. Only controllers call this."""
        return await asyncio.to_thread(
            load_project, self._services.home, folder, self._tab.options, self._tab.folder
        )

    async def start_servers(self) -> None:
        if self._tab.project_folder:
            await self._load_toolset(self._tab.project_folder)

    async def slash_commands(self) -> dict[str, str]:
        """Return each slash command's description by its name. This starts the MCP servers too."""
        from workbench.agent.project.slash_commands import COMPACT_COMMAND, list_slash_commands

        if self._tab.project_folder is None:
            return {}
        toolset = await self._load_toolset(self._tab.project_folder)
        commands = list_slash_commands(toolset)
        if self._tab.agent.name:
            del commands[COMPACT_COMMAND]  # The agent has one of its own, or none.
        return commands | self._tab.agent.commands

    def servers(self) -> list[McpServerInfo]:
        return [
            McpServerInfo(
                name=server.name,
                settings=server.settings,
                state=server.state,
                is_signed_in=server.is_signed_in,
                tool_count=len(server.tools),
                prompt_count=len(server.prompts),
                has_resources=server.has_resources,
                problem=server.problem,
                error_output=server.errors,
            )
            for server in self._services.mcp.servers_of(self._tab.project_folder)
        ]

    async def restart_server(self, name: str) -> None:
        for server in self._services.mcp.servers_of(self._tab.project_folder):
            if server.name == name:
                await server.retry()

    async def sign_in(self, name: str) -> None:
        for server in self._services.mcp.servers_of(self._tab.project_folder):
            if server.name == name:
                await server.sign_in()

    async def sign_out(self, name: str) -> None:
        for server in self._services.mcp.servers_of(self._tab.project_folder):
            if server.name == name:
                await server.sign_out()

    def release_servers(self) -> None:
        """Give up this tab's use of the MCP servers. They stop when no other tab uses them."""
        self._services.mcp.release(self)

    async def _load_toolset(self, folder: Path) -> "Toolset":
        """Start the folder's MCP servers, and read its skills and commands."""
        from workbench.agent.project.toolset import Toolset

        toolset = Toolset(self._services, await self.load(folder))
        if not self._tab.is_closing:
            await toolset.start_servers(self, self._tab.options)
        await toolset.load_definitions(self._tab.options)
        return toolset
