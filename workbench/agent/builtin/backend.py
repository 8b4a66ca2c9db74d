"""Workbench's own agent as a backend. It puts together the loop of the main agent and of each subagent."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from workbench.agent.builtin.commit_draft import write_commit_message
from workbench.agent.builtin.compaction import Compactor
from workbench.agent.builtin.connection import ModelConnector
from workbench.agent.builtin.loop import AgentLoop
from workbench.agent.builtin.mcp_context import split_tools
from workbench.agent.builtin.model_client import ModelClient, fill_in_media, system_prompt_for
from workbench.agent.builtin.prompt_intake import PromptIntake
from workbench.agent.builtin.reminders import Reminders
from workbench.agent.builtin.reviewer import review_changes
from workbench.agent.builtin.skill_draft import draft_skill
from workbench.agent.builtin.subagents import Subagents
from workbench.agent.checks.finishing import build_finishing
from workbench.agent.context import ExchangeContext, RunContext
from workbench.agent.project.tool_filter import ToolFilter
from workbench.agent.redactor import Redactor
from workbench.agent.shell.user_commands import run_users_command
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.wiring import build_pipeline
from workbench.agent.user_tasks import (
    Compact,
    DraftSkill,
    RestartJob,
    ReviewChanges,
    RunCommand,
    UserTask,
    WriteCommitMessage,
)
from workbench.core import events as ev
from workbench.core.errors import ProviderError
from workbench.core.options import Options
from workbench.core.provider import TokenCount, estimated_tokens
from workbench.tools.builtin.write import Write


class BuiltinBackend:
    """Implements `AgentBackend` for one open run."""

    runs_claude_code_hooks = False

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._connector = ModelConnector(run.services, run.journal.log.id)

    async def connect(self, redact: Redactor) -> None:
        connection = await self._connector.connect(self._run.journal.summary.options)
        redact.add(connection.provider.redacted)
        # A secret has to be known before a command can print it. The first request reports a failure.
        with suppress(ProviderError):
            await connection.provider.sign_in()

    def disconnect(self) -> None:
        self._connector.disconnect()

    async def run(
        self, exchange: ExchangeContext, task: UserTask | None, waiting_question: ev.ApprovalRequested | None
    ) -> None:
        journal = self._run.journal
        subagents = Subagents(
            self._run.services, self._run.questions, exchange.project, partial(_build_loop, exchange)
        )
        loop = _build_loop(exchange, subagents, journal, self._connector, {})
        await loop.pipeline.run_open_calls(waiting_question)
        if task:
            await self._do_task(task, loop, subagents, exchange)
        if not task or journal.queued:
            await loop.run()

    async def _do_task(
        self, task: UserTask, loop: AgentLoop, subagents: Subagents, exchange: ExchangeContext
    ) -> None:
        match task:
            case RunCommand() | RestartJob():
                await run_users_command(task, loop.pipeline, self._run.shell)
            case Compact():
                loop.journal.emit(ev.CompactionRequested(focus=task.focus))
                await loop.compactor.compact_if_due()
            case DraftSkill():
                path, text = await draft_skill(loop.model, self._run.services.home.config / "skills")
                args = {"file_path": str(path), "content": text}
                await loop.pipeline.run_user_call(Write.name, args, asks=True)
            case WriteCommitMessage():
                policy = await exchange.project.rules.policy(self._run.journal.summary.options)
                await write_commit_message(loop.model, task.picked, policy)
            case ReviewChanges():
                policy = await exchange.project.rules.policy(self._run.journal.summary.options)
                await review_changes(subagents, loop.model, task.changes, policy)

    async def count_tokens(self, options: Options, tool_filter: ToolFilter) -> TokenCount:
        journal = self._run.journal
        provider = await self._connector.create_provider(options)
        tools = [tool.definition for tool in await tool_filter.offered_tools(options)]
        tools, _ = split_tools(journal, tools, provider.max_tools, options.context_window)
        encode = partial(provider.encode, system_prompt_for(journal, options))
        body = b"".join(await asyncio.to_thread(encode, list(journal.transcript.messages), tools))
        exact = await provider.count_tokens(await fill_in_media(body, self._run.services.store.blobs))
        if exact:
            return TokenCount(exact, is_estimate=False)
        return estimated_tokens(body)


def _build_loop(
    exchange: ExchangeContext,
    subagents: Subagents,
    journal: Journal,
    connector: ModelConnector,
    option_overrides: Mapping[str, object],
) -> AgentLoop:
    """Returns the loop of the agent whose journal this is."""
    run, rules = exchange.run, exchange.project.rules
    services = run.services
    hooks = exchange.hooks.for_agent(journal)
    tool_filter = ToolFilter(journal, exchange.toolset, rules)
    model = ModelClient(journal, services, connector, hooks, tool_filter, exchange.redact, option_overrides)
    pipeline = build_pipeline(exchange, journal, partial(subagents.run, model))
    return AgentLoop(
        journal=journal,
        hooks=hooks,
        guards=exchange.guards,
        prompts=PromptIntake(journal, hooks, exchange.toolset, pipeline),
        compactor=Compactor(journal, model, hooks, services.store.blobs),
        reminders=Reminders(journal, rules, run.shell, services.store, exchange.redact, hooks),
        model=model,
        pipeline=pipeline,
        finishing=build_finishing(exchange, journal, hooks, pipeline.approvals),
    )
