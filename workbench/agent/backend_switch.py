"""Hands each exchange to the backend that the run's options choose, which can change between exchanges."""

import asyncio

from workbench.agent.acp.layer import AgentLayer
from workbench.agent.backend import AgentBackend
from workbench.agent.builtin.backend import BuiltinBackend
from workbench.agent.context import ExchangeContext, RunContext
from workbench.agent.project.tool_filter import ToolFilter
from workbench.agent.redactor import Redactor
from workbench.agent.user_tasks import UserTask
from workbench.core.events import ApprovalRequested
from workbench.core.options import Options
from workbench.core.provider import TokenCount


class BackendSwitch:
    """Implements `AgentBackend`. The code for ACP agents is imported only by a run that has one."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._builtin = BuiltinBackend(run)
        self._current: AgentBackend = self._builtin

    async def _backend_for(self, options: Options) -> AgentBackend:
        def create_acp_backend() -> AgentBackend:
            from workbench.agent.acp.backend import AcpBackend  # The protocol's SDK takes a second to import.

            return AcpBackend(self._run)

        return await asyncio.to_thread(create_acp_backend) if options.acp else self._builtin

    @property
    def runs_claude_code_hooks(self) -> bool:
        return self._current.runs_claude_code_hooks

    async def connect(self, redact: Redactor) -> None:
        self._current = await self._backend_for(self._run.journal.summary.options)
        await self._current.connect(redact)

    async def run(
        self, exchange: ExchangeContext, task: UserTask | None, waiting_question: ApprovalRequested | None
    ) -> None:
        # What an agent changed before a Stop or a crash comes first, whoever works next.
        transcript = self._run.journal.transcript
        layer = AgentLayer(self._run.journal.log.directory)
        if transcript.is_applying_agents_changes or (layer.exists and not transcript.user_call):
            from workbench.agent.acp.review import LayerReview

            await LayerReview(exchange, layer).run(is_left_over=True)
            waiting_question = None
        await self._current.run(exchange, task, waiting_question)

    def disconnect(self) -> None:
        self._builtin.disconnect()

    async def count_tokens(self, options: Options, tool_filter: ToolFilter) -> TokenCount:
        backend = await self._backend_for(options)
        return await backend.count_tokens(options, tool_filter)
