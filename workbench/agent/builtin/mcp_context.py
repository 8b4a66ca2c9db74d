"""Tells the model of its MCP servers. These are reminders, since a server may be ready only later."""

from collections.abc import Sequence

from workbench.agent.redactor import Redactor
from workbench.agent.state.journal import Journal
from workbench.core.events import ReminderAdded
from workbench.core.tool import ToolDefinition
from workbench.core.tool_names import mcp_name
from workbench.tools.mcp.connection import McpConnection
from workbench.tools.mcp.deferred import CallTool, LoadTools, SplitTools, defer_tools
from workbench.workspace.files import digest

_MAX_INSTRUCTIONS = 4000


def split_tools(
    journal: Journal, tools: Sequence[ToolDefinition], max_tools: int | None, context_window: int | None
) -> SplitTools:
    last = journal.transcript.last_request
    return defer_tools(tools, max_tools, context_window, were_deferred=bool(last and last.deferred_tools))


def remind_of_instructions(
    journal: Journal, servers: Sequence[McpConnection], tools: Sequence[ToolDefinition], redact: Redactor
) -> None:
    """Passes on the instructions of each server that has a tool among `tools`."""
    for server in servers:
        prefix = f"{mcp_name(server.name)}__"
        if server.instructions and any(tool.name.startswith(prefix) for tool in tools):
            instructions = redact(server.instructions)[:_MAX_INSTRUCTIONS]
            text = f"The MCP server {server.name} says this about its tools:\n{instructions}"
            _remind(journal, f"mcp:{server.name}", text)


def remind_of_deferred_tools(journal: Journal, names: Sequence[str]) -> None:
    if names:
        text = f"You can load these tools with {LoadTools.name}, and then use them with {CallTool.name}:"
        _remind(journal, "deferred tools", f"{text}\n{', '.join(names)}")


def _remind(journal: Journal, source: str, text: str) -> None:
    state = digest(text.encode(errors="replace"))[:12]
    if not journal.transcript.was_reminded(source, state):
        journal.emit(ReminderAdded(source=source, text=text, state=state))
