"""The settings page that lists the current project's MCP servers, and adds, restarts and signs in to them."""

import re
import shlex

from shiboken6 import isValid

from workbench.core.errors import SettingsError
from workbench.system.programs import split_command
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.tab.project_controller import McpServerInfo
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets.ansi_view import OutputView
from workbench.ui.widgets.basic import Label, LineInput, column, named, push_button, row
from workbench.ui.widgets.table import TablePage
from workbench.ui.widgets.table_row import TableRow
from workbench.ui.widgets.theme import GRID
from workbench.util.text import one_line, pluralize

_COLUMNS = ("Name", "State", "Offers", "Command or URL")
_EMPTY_TEXT = "An MCP server gives the agent more tools. Add one below, or in the project's .mcp.json."
_SERVER_NAME = re.compile(r"[a-zA-Z0-9-]+(_[a-zA-Z0-9-]+)*")


def _parse_pairs(text: str, separator: str) -> dict[str, str]:
    """Parse text such as `A=1; B=2`, where `separator` stands between a name and its value."""
    pairs = {}
    for entry in text.split(";"):
        if not entry.strip():
            continue
        name, found, value = entry.partition(separator)
        if not found:
            raise SettingsError(
                "Write a header as Name: value, and a variable as NAME=value. Separate them with semicolons."
            )
        pairs[name.strip()] = value.strip()
    return pairs


def _parse_server(command_or_url: str, variables_or_headers: str) -> dict[str, object]:
    """Return a server's entry for the settings file."""
    if command_or_url.startswith(("http://", "https://")):
        return {"type": "http", "url": command_or_url, "headers": _parse_pairs(variables_or_headers, ":")}
    variables = _parse_pairs(variables_or_headers, "=")
    try:
        command, *args = split_command(command_or_url)
    except ValueError:
        raise SettingsError("Enter a command with its arguments, or an http or https URL.") from None
    return {"command": command, "args": args, "env": variables}


def _describe_capabilities(server: McpServerInfo) -> str:
    if server.state != "ready":
        return ""
    capabilities = [pluralize(server.tool_count, "tool")]
    if server.prompt_count:
        capabilities.append(pluralize(server.prompt_count, "prompt"))
    if server.has_resources:
        capabilities.append("resources")
    return ", ".join(capabilities)


def _build_row(index: int, server: McpServerInfo) -> TableRow:
    settings = server.settings
    command_or_url = settings.url or shlex.join([settings.command, *settings.args])
    cells = (
        server.name,
        server.state.capitalize(),
        _describe_capabilities(server),
        one_line(command_or_url, 200),
    )
    return TableRow(index, cells)


class McpPage(SettingsPage):
    def __init__(self, open_runs: OpenRuns) -> None:
        super().__init__(open_runs)
        # There is one for each row of the table.
        self._servers: list[McpServerInfo] = []
        self._output = named(OutputView("The server's error output"), "server-output")
        self._table = TablePage("MCP servers", _COLUMNS, _EMPTY_TEXT, self._show_output, "server-list")
        self._table.add_button("Sign in", self._sign_in, self._can_sign_in)
        self._table.add_button("Sign out", self._sign_out, lambda line: self._servers[line.seq].is_signed_in)
        self._table.add_button("Remove", self._remove, self._can_remove)
        self._table.add_button("Retry", self._restart)

        self._name = named(LineInput("Name"), "server-name")
        self._name.setMaximumWidth(18 * GRID)
        self._command_or_url = LineInput("Command or URL", "uvx mcp-server-git, or https://…")
        self._command_or_url.setObjectName("server-start")
        self._variables = LineInput("Variables or headers", "NAME=value, or Authorization: Bearer ${TOKEN}")
        self._variables.setObjectName("server-more")
        footer = column(
            self._output,
            Label("Add a server for all projects", "heading"),
            row(self._name, self._command_or_url),
            row(self._variables, push_button("Add the server", lambda: self.start(self._add()))),
            self.problem,
            margins=(2 * GRID, 0, 2 * GRID, 2 * GRID),
        )
        self.setLayout(column(self._table, footer))

        open_runs.servers_changed.connect(self._refresh)
        self._refresh()
        self.start(self.current.project.start_servers())

    def _refresh(self) -> None:
        self._servers = self.current.project.servers()
        self._output.setVisible(bool(self._servers))
        self._table.refill([_build_row(index, server) for index, server in enumerate(self._servers)])

    def _show_output(self, line: TableRow) -> None:
        server = self._servers[line.seq]
        output = f"{server.problem}\n{server.error_output}".strip()
        self._output.show_output(output or "The server has written no error output.")

    def _can_remove(self, line: TableRow) -> bool:
        """Return False for a server from the project's own files, which Workbench does not edit."""
        server = self._servers[line.seq]
        return self.open_runs.settings.mcp_servers.get(server.name) == server.settings

    def _remove(self, line: TableRow) -> None:
        self.start(self._save(self._servers[line.seq].name, None))

    def _restart(self, line: TableRow) -> None:
        self.start(self.current.project.restart_server(self._servers[line.seq].name))

    def _can_sign_in(self, line: TableRow) -> bool:
        return self._servers[line.seq].state in ("signed out", "signing in")

    def _sign_in(self, line: TableRow) -> None:
        self.start(self.current.project.sign_in(self._servers[line.seq].name))

    def _sign_out(self, line: TableRow) -> None:
        self.start(self.current.project.sign_out(self._servers[line.seq].name))

    async def _add(self) -> None:
        name = self._name.text().strip()
        if not _SERVER_NAME.fullmatch(name) or name in self.open_runs.settings.mcp_servers:
            raise SettingsError("Enter a name that no other server has, made of letters, digits and dashes.")
        await self._save(name, _parse_server(self._command_or_url.text().strip(), self._variables.text()))
        if isValid(self):
            for field in (self._name, self._command_or_url, self._variables):
                field.clear()

    async def _save(self, name: str, settings: dict[str, object] | None) -> None:
        await self.open_runs.settings_controller.save_mcp_server(name, settings)
        self.report("")
        await self.current.project.start_servers()
