"""Finds the programs of ACP agents, and says what to expect of one where there is no overlay."""

import os
from collections.abc import Mapping
from pathlib import Path

from workbench.config.acp_agents import AcpAgent, AgentSettings, known_agents
from workbench.system.programs import which
from workbench.workspace.paths import find_program


def program_of(agent: AcpAgent, project: Path | None, search_path: str) -> str | None:
    """Looks for the agent's program, but never in the project. Reads the disk."""
    command = os.path.expanduser(agent.command)
    search_path = agent.env.get("PATH", search_path)
    if not os.path.isabs(command) and os.path.dirname(command):
        return None
    if project is None or os.path.isabs(command):
        return which(command, search_path, allows_batch_files=True)
    return find_program(command, project, search_path, allows_batch_files=True)


def available_agents(
    configured: Mapping[str, AgentSettings], project: Path | None, search_path: str
) -> list[str]:
    """Names the agents of the settings, and the known ones that are installed. Reads the disk."""
    installed = [name for name, agent in known_agents().items() if program_of(agent, project, search_path)]
    return sorted({*configured, *installed})


def direct_writes_warning(agent: str) -> str:
    return (
        f"Here {agent} writes to your files itself, before any review, and not always as its question shows. "
        "Changes and rewind still cover it."
    )
