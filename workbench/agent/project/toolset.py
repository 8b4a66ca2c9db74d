"""Gathers the tools of a project: built-in ones, the user's own, skills, subagents and MCP tools."""

import asyncio
import contextlib
import copy
from typing import Any

from workbench.agent.project.project import Project
from workbench.agent.services import Services
from workbench.core.options import Options
from workbench.core.tool import Tool
from workbench.system.user_code.files import python_files
from workbench.system.user_code.host import UserPython
from workbench.tools.builtin.skill import Skill
from workbench.tools.builtin.task import Task
from workbench.tools.custom_tools import load_tools
from workbench.tools.definitions.definition import Definitions
from workbench.tools.mcp.connection import SIGN_IN_ADVICE, McpConnection
from workbench.tools.mcp.deferred import DEFERRAL_TOOLS
from workbench.tools.mcp.tools import tools_of
from workbench.util.text import one_line

SERVER_WAIT_SECONDS = 10
_MAX_NAMED_KEYS = 20


class Toolset:
    def __init__(self, services: Services, project: Project) -> None:
        self._services = services
        self._project = project
        # The skills, subagents and slash commands that are defined in Markdown files.
        self.definitions = Definitions()
        self._loaded_tools: dict[str, Tool[Any]] = {}
        self._stand_ins: dict[str, Tool[Any]] = {}
        self._mcp_tools: dict[str, Tool[Any]] = {}
        self._mcp_tools_made_from: list[object] = []

    @property
    def servers(self) -> list[McpConnection]:
        return self._services.mcp.servers_of(self._project.path)

    @property
    def tools(self) -> dict[str, Tool[Any]]:
        """All tools by name. An MCP server's are included from the moment that it is ready."""
        offers: list[object] = [(server, server.tools, server.has_resources) for server in self.servers]
        if offers != self._mcp_tools_made_from:
            self._mcp_tools = {tool.name: tool for server in self.servers for tool in tools_of(server)}
            if self._mcp_tools:
                self._mcp_tools |= DEFERRAL_TOOLS
            self._mcp_tools_made_from = offers
        return self._services.tools | self._loaded_tools | self._mcp_tools | self._stand_ins

    def with_tool(self, tool: Tool[Any]) -> "Toolset":
        """Returns a copy in which this tool takes the place of any other of its name."""
        toolset = copy.copy(self)
        toolset._stand_ins = {tool.name: tool}
        return toolset

    async def load_definitions(self, options: Options) -> None:
        """Reads the skills, subagents and slash commands. This runs none of the user's code."""
        policy = await self._project.rules.policy(options)
        self.definitions = await asyncio.to_thread(self._project.definitions, policy)

    async def load(self, options: Options, python: UserPython) -> list[str]:
        """Loads the definitions and the Python tools. Returns a notice for each one that is skipped."""
        await self.load_definitions(options)
        sources = await asyncio.to_thread(python_files, self._services.home.config / "tools")
        if config := self._project.trusted_config:
            sources = sources | config.python_in("tools")
        custom_tools, problems = await load_tools(sources, python)

        skills = self.definitions.skills_for_model
        tools: dict[str, Tool[Any]] = {Task.name: Task(self.definitions.agents, skills)}
        if skills:
            tools[Skill.name] = Skill(skills)
        clashing = custom_tools.keys() & {*self._services.tools, Task.name, Skill.name}
        tools |= {name: tool for name, tool in custom_tools.items() if name not in clashing}
        self._loaded_tools = tools

        clashes = [f"Your tool {name} is skipped: a built-in one has that name." for name in sorted(clashing)]
        return [*self.definitions.problems, *_unsupported_keys(self.definitions), *problems, *clashes]

    async def start_servers(self, holder: object, options: Options) -> None:
        """Starts the project's MCP servers in the background. They run until `holder` releases them."""
        if options.acp:  # That agent starts them itself.
            self._services.mcp.release(holder)
        elif not options.is_tour:
            servers = await asyncio.to_thread(self._project.mcp_servers)
            policy = await self._project.rules.policy(options)
            self._services.mcp.hold(holder, self._project.path, servers, policy.folders)

    async def wait_for_servers(self) -> None:
        """Waits a limited time for each MCP server to be ready or to fail."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SERVER_WAIT_SECONDS):
                for server in self.servers:
                    await server.settled.wait()

    def server_problems(self, *, include_starting: bool) -> list[str]:
        """Returns a notice for each MCP server that has failed, and perhaps for each that is not ready."""
        problems = []
        for server in self.servers:
            if server.state == "failed":
                details = f"{server.problem} {one_line(server.errors[-300:], 300)}"
                problems.append(f"The MCP server {server.name} failed. {details}".strip())
            elif server.state == "signed out":
                problems.append(f"The MCP server {server.name} needs you to sign in. {SIGN_IN_ADVICE}")
            elif server.state == "ready" and server.problem:
                problems.append(f"The MCP server {server.name} is running. {server.problem}")
            elif server.state == "starting" and include_starting:
                problems.append(f"The MCP server {server.name} is not ready yet; its tools come when it is.")
        return problems


def _unsupported_keys(definitions: Definitions) -> list[str]:
    """Returns one notice for all files, since a project may have dozens with the same key."""
    keys = sorted({key for definition in definitions.all for key in definition.unsupported})
    if not keys:
        return []
    names = ", ".join(keys[:_MAX_NAMED_KEYS])
    text = f"Some skills, commands or subagents use what Workbench does not support: {names}."
    return [f"{text} `workbench doctor` names the files."]
