"""Slash commands: the user's command files, skills, and the prompts of MCP servers."""

import re
from pathlib import Path

from workbench.agent.project.toolset import Toolset
from workbench.core.events import Event, ReminderAdded, ReminderSource
from workbench.core.run_summary import RunSummary
from workbench.tools.builtin.skill import skill_loaded_event
from workbench.tools.definitions.arguments import fill_in
from workbench.tools.mcp.tools import prompt_text, qualified_name

COMPACT_COMMAND = "compact"


def parse_slash_command(text: str) -> tuple[str, str]:
    """Returns the command's name and its arguments. Both are empty if the text is not a command."""
    match = re.fullmatch(r"/([^\s/]+)(?:\s+(.*))?", text.strip(), re.DOTALL)
    if match is None:
        return "", ""
    return match[1], match[2] or ""


def list_slash_commands(toolset: Toolset) -> dict[str, str]:
    """Maps the name of each command to its description."""
    commands = {}
    for server in toolset.servers:
        for prompt in server.prompts:
            commands[qualified_name(server, prompt.name)] = prompt.description or ""
    for name, definition in (toolset.definitions.skills | toolset.definitions.commands).items():
        if definition.is_for_user:
            commands[name] = f"{definition.argument_hint} {definition.description}".strip()
    commands[COMPACT_COMMAND] = "Replace the older turns by a summary; you can say what to keep."
    return commands


async def expand_slash_command(toolset: Toolset, prompt: str, run: RunSummary) -> list[Event]:
    """Returns the events that tell the model what the prompt's command means, if it has one.

    Raises ToolError if an MCP server cannot fill in its prompt.
    """
    name, arguments = parse_slash_command(prompt)
    if definition := toolset.definitions.typed_as(name):
        folder = Path(run.folder)
        loaded = skill_loaded_event(definition, arguments, run.id, folder)
        # A command is only text, unless it restricts calls as a skill does.
        if definition.name in toolset.definitions.commands and not loaded.limits:
            return [_expansion(name, fill_in(definition, arguments, run.id, folder))]
        return [loaded, _expansion(name, loaded.text_for_model)]
    for server in toolset.servers:
        for server_prompt in server.prompts:
            if qualified_name(server, server_prompt.name) == name:
                return [_expansion(name, await prompt_text(server, server_prompt, arguments))]
    return []


def _expansion(name: str, text: str) -> ReminderAdded:
    return ReminderAdded(
        source=ReminderSource.SLASH_COMMAND, text=f"The user's /{name} stands for:\n\n{text}"
    )
