"""Another agent as a backend: it takes a turn behind an overlay, and then its changes are reviewed."""

import asyncio
from functools import partial
from itertools import count

from workbench.agent.acp.launch import AgentLaunch, plan_launch
from workbench.agent.acp.layer import count_undos
from workbench.agent.acp.login import ask_to_log_in
from workbench.agent.acp.permissions import pipeline_for
from workbench.agent.acp.protocol.connection import LoginNeededError
from workbench.agent.acp.review import LayerReview
from workbench.agent.acp.turn import AgentTurn
from workbench.agent.builtin.prompt_intake import PromptIntake
from workbench.agent.checks.finishing import build_finishing
from workbench.agent.context import ExchangeContext, RunContext
from workbench.agent.project.tool_filter import ToolFilter
from workbench.agent.redactor import Redactor
from workbench.agent.shell.user_commands import run_users_command
from workbench.agent.user_tasks import RestartJob, RunCommand, UserTask, why_agent_cannot
from workbench.config.acp_agents import AcpAgent, find_agent
from workbench.config.settings import load_settings
from workbench.core import events as ev
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.errors import AgentError, HaltError, InvalidOperationError
from workbench.core.options import Options
from workbench.core.provider import TokenCount
from workbench.providers.api_keys import secrets_among, secrets_for, without_keys
from workbench.util.tasks import run_shielded

_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_PLAN_MODE = "The user wants only a plan for now. No change to a file is applied, and you may only read."
_PLAN_MODE_ENDED = "Planning is over, and you can change files again."


class AcpBackend:
    """Implements `AgentBackend` for one exchange."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._journal = run.journal
        self._agent: AcpAgent | None = None

    @property
    def runs_claude_code_hooks(self) -> bool:
        return self._agent is not None and self._agent.is_claude_code

    async def connect(self, redact: Redactor) -> None:
        home, options = self._run.services.home, self._journal.summary.options
        settings = await asyncio.to_thread(load_settings, home)
        self._agent = find_agent(options.acp or "", settings.acp_agents)
        own_keys = [
            value
            for name, value in self._agent.env.items()
            if any(word in name.upper() for word in _SECRET_WORDS)
        ]
        secrets = secrets_among(
            [*own_keys, *await asyncio.to_thread(secrets_for, home, options.base_url)], {}
        )
        redact.add(partial(without_keys, secrets=secrets))

    def disconnect(self) -> None:
        """No process outlasts a turn, so there is nothing to forget."""

    async def count_tokens(self, options: Options, tool_filter: ToolFilter) -> TokenCount:
        raise InvalidOperationError(why_agent_cannot(options.agent_or_model))

    async def run(
        self, exchange: ExchangeContext, task: UserTask | None, waiting_question: ev.ApprovalRequested | None
    ) -> None:
        assert self._agent
        journal, pipeline = self._journal, pipeline_for(exchange)
        if journal.transcript.user_call:
            await pipeline.run_open_calls(waiting_question)
        # The process that was waiting for an answer is gone. The next one asks again if it needs to.
        pipeline.results.close_open_calls("the run was interrupted", DecidedBy(Decider.INTERRUPTION))
        if isinstance(task, RunCommand | RestartJob):
            await run_users_command(task, pipeline, self._run.shell)
        elif task:
            raise InvalidOperationError(why_agent_cannot(self._agent.name))
        if task and not journal.queued:
            return

        prompts = PromptIntake(journal, exchange.hooks, exchange.toolset, pipeline)
        finishing = build_finishing(exchange, journal, exchange.hooks, pipeline.approvals)
        for turn in count(1):
            if await finishing.is_done(is_first_turn=turn == 1):
                return
            # The last turn may have changed the files that need trust.
            launch = await plan_launch(exchange, self._agent)
            await exchange.hooks.refresh()
            await exchange.guards.before_turn(journal)
            self._remind_of_plan_mode()
            if launch.has_overlay:
                await self._take_turn_behind_overlay(exchange, launch, prompts)
            else:
                async with self._run.checkpoints.around((), command=f"a turn of {self._agent.name}"):
                    await self._take_turn(exchange, launch, prompts)

    def _remind_of_plan_mode(self) -> None:
        source, transcript = ev.ReminderSource.MODE, self._journal.transcript
        is_planning = self._journal.summary.options.mode == "plan"
        if is_planning != transcript.was_reminded(source, "plan"):
            text, state = (_PLAN_MODE, "plan") if is_planning else (_PLAN_MODE_ENDED, "")
            self._journal.emit(ev.ReminderAdded(source=source, text=text, state=state))

    async def _take_turn_behind_overlay(
        self, exchange: ExchangeContext, launch: AgentLaunch, prompts: PromptIntake
    ) -> None:
        layer, name = launch.layer, launch.agent.name
        if layer.exists:
            await LayerReview(exchange, layer).run(is_left_over=True)
        checkpoint = await self._run.checkpoints.of_turn()
        undos = count_undos(self._journal.summary)
        await run_shielded(asyncio.to_thread(layer.create, launch.folder, name, checkpoint.tree, undos))
        try:
            await self._take_turn(exchange, launch, prompts)
            await LayerReview(exchange, layer).run(is_left_over=False)
        except (asyncio.CancelledError, AgentError, HaltError):
            if await run_shielded(asyncio.to_thread(layer.has_changes)):
                text = f"What {name} has changed so far is kept, and is not in your folder yet."
                self._journal.emit(ev.Notice(text=f"{text} Resume, or send a message, to review it."))
            raise

    async def _take_turn(self, exchange: ExchangeContext, launch: AgentLaunch, prompts: PromptIntake) -> None:
        login_method = None
        while True:
            turn = AgentTurn(exchange, launch, prompts)
            try:
                return await turn.run(login_method)
            except LoginNeededError as error:
                login_method = await ask_to_log_in(self._run, launch, turn.login_methods, error)
