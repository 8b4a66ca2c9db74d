"""The `acpAgents` setting, and the agents that Workbench knows without it."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import PurePath

from pydantic import Field

from workbench.config.mcp_settings import Variables
from workbench.core.base_model import FrozenModel
from workbench.core.errors import SettingsError
from workbench.util.resources import resource_text
from workbench.util.text import did_you_mean


class AgentSettings(FrozenModel):
    """How to start one ACP agent."""

    command: str = Field(min_length=1)
    args: tuple[str, ...] = ()
    env: Variables = Field(default_factory=dict)


class AcpAgent(AgentSettings):
    """`resources/acp_agents.toml` explains the fields."""

    name: str
    project_files: tuple[str, ...] = ()
    is_claude_code: bool = False


@cache
def known_agents() -> dict[str, AcpAgent]:
    entries = tomllib.loads(resource_text("acp_agents.toml"))
    return {name: AcpAgent(name=name, **entry) for name, entry in entries.items()}


def all_project_files() -> tuple[str, ...]:
    return tuple(name for agent in known_agents().values() for name in agent.project_files)


def find_agent(name: str, configured: Mapping[str, AgentSettings]) -> AcpAgent:
    """Returns the agent of that name. One in the settings takes the place of a known one."""
    known = known_agents()
    settings = configured.get(name)
    if settings is None and name in known:
        return known[name]
    if settings is None:
        names = sorted({*configured, *known})
        raise SettingsError(
            f"There is no agent {name!r}{did_you_mean(name, names)}. "
            f"Choose from {', '.join(names)}, or add it to acpAgents in your settings."
        )
    # The program may be named by its path, or by its package after `npx`.
    programs = {PurePath(word).name.partition("@")[0] for word in (settings.command, *settings.args)}
    for agent in known.values():
        if agent.name == name or agent.command in programs:
            return agent.model_copy(update=dict(settings) | {"name": name, "env": agent.env | settings.env})
    # It could be any of them under another name.
    return AcpAgent(name=name, project_files=all_project_files(), **dict(settings))
