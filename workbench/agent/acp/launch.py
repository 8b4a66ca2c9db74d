"""Works out how an agent is started: its program, its variables, its overlay and what is hidden from it."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from workbench.agent.acp.installed import direct_writes_warning, program_of
from workbench.agent.acp.layer import AgentLayer
from workbench.agent.context import ExchangeContext
from workbench.agent.project.trust import proposal_for_trust
from workbench.agent.shell.overlays import why_no_overlay
from workbench.config.acp_agents import AcpAgent
from workbench.config.project_state import load_project_state, save_project_state
from workbench.core import events as ev
from workbench.core.decided_by import Decider
from workbench.core.errors import SettingsError
from workbench.system.process import command_environment
from workbench.util.text import list_names
from workbench.workspace.project_config import read_agent_config
from workbench.workspace.sandbox.overlay import mount_for


@dataclass(frozen=True)
class AgentLaunch:
    agent: AcpAgent
    program: str
    environment: dict[str, str]
    folder: Path
    project: Path
    layer: AgentLayer
    # This is empty where there is no overlay, and the agent writes to the folder itself.
    bubblewrap: str
    # The project's files for this agent that the user does not trust.
    hidden: tuple[str, ...]

    @property
    def has_overlay(self) -> bool:
        return bool(self.bubblewrap)

    async def command_line(self) -> list[str]:
        agent = [self.program, *self.agent.args]
        if not self.has_overlay:
            return agent
        mount = await mount_for(self.bubblewrap, self.folder, self.layer.directory)
        before, after = await asyncio.to_thread(
            self.layer.mounts_around, self.folder, self.project, self.hidden
        )
        overlay = [*mount.source, str(self.folder)]
        return [*mount.outer, self.bubblewrap, *before, *overlay, *after, *mount.options, "--", *agent]


async def plan_launch(exchange: ExchangeContext, agent: AcpAgent) -> AgentLaunch:
    """May ask the user for trust. Raises SettingsError if the agent cannot be started."""
    run, project = exchange.run, exchange.project
    folder = project.rules.working_folder
    search_path, _ = await run.services.login_path()
    program = await asyncio.to_thread(program_of, agent, project.path, search_path)
    if program is None:
        raise SettingsError(
            f"The agent {agent.name} is not installed: {agent.command} was not found. "
            "Install it, or give its whole path under acpAgents in your settings."
        )
    # Unlike a command, the agent gets the vendors' keys, since it may need one of them.
    environment = dict(os.environ) | command_environment({"PATH": search_path}) | agent.env
    environment.pop("WORKBENCH_API_KEY", None)

    hidden = await _untrusted_files(exchange, agent)
    bubblewrap = (await run.services.sandbox(folder)).program
    if problem := await why_no_overlay(run.services, folder, "The overlay"):
        bubblewrap = ""
        if hidden:
            raise SettingsError(
                f"{agent.name} would load {list_names(hidden)}, which you have not trusted, and only an "
                "overlay could hide that. Trust it, or give --trust."
            )
        run.journal.notify_once(f"{direct_writes_warning(agent.name)} {problem}")
    elif hidden:
        text = f"The project's {list_names(hidden)} is not trusted, so {agent.name} does not see it."
        run.journal.notify_once(text if run.questions.attended else f"{text} --trust loads it.")
    layer = AgentLayer(run.journal.log.directory)
    return AgentLaunch(agent, program, environment, folder, project.path, layer, bubblewrap, tuple(hidden))


async def _untrusted_files(exchange: ExchangeContext, agent: AcpAgent) -> list[str]:
    run, project = exchange.run, exchange.project
    if not agent.project_files:
        return []
    config = await asyncio.to_thread(read_agent_config, project.rules.working_folder)
    names = sorted({name.partition("/")[0] for name in config.files}.intersection(agent.project_files))
    state = await asyncio.to_thread(load_project_state, project.home, project.path)
    if not names or config.digest in (
        state.trusted_for_agents,
        run.journal.summary.options.trusted_for_agents,
    ):
        return []
    if not run.questions.attended or config.digest == state.declined_for_agents:
        return names
    question = ev.ApprovalRequested(
        call_ids=(),
        reason=f"{agent.name} loads these files. They can start programs, and let its calls run unasked.",
        proposal=await asyncio.to_thread(proposal_for_trust, config),
        asked_by=Decider.TRUST.value,
    )
    answer = await run.questions.ask(run.journal, question)
    decision = {"trusted_for_agents" if answer.approved else "declined_for_agents": config.digest}
    await asyncio.to_thread(save_project_state, project.home, project.path, **decision)
    return [] if answer.approved else names
