"""The seam between a run and the agent that does its work. `builtin` and `acp` implement it."""

from collections.abc import Callable
from typing import Protocol

from workbench.agent.context import ExchangeContext, RunContext
from workbench.agent.project.tool_filter import ToolFilter
from workbench.agent.redactor import Redactor
from workbench.agent.user_tasks import UserTask
from workbench.core.events import ApprovalRequested
from workbench.core.options import Options
from workbench.core.provider import TokenCount


class AgentBackend(Protocol):
    """Takes a prompt, emits events, and stops when it is cancelled.

    Whatever the backend, the exchange sees to the project's trust, the session's hooks, and a whole log.
    """

    @property
    def runs_claude_code_hooks(self) -> bool:
        """Whether the agent runs the hooks in a project's `.claude` itself. It is known after `connect`."""

    async def connect(self, redact: Redactor) -> None:
        """Gets ready for an exchange, and tells `redact` of its keys. No hook or call has run yet."""

    async def run(
        self, exchange: ExchangeContext, task: UserTask | None, waiting_question: ApprovalRequested | None
    ) -> None:
        """Does the task or else answers the prompts in the log, and emits all that happens to the journal.

        Deltas go to `Journal.show`, and stored events to `Journal.emit`.
        `waiting_question` is one that a crash left unanswered. HaltError ends the exchange at a limit.
        """

    def disconnect(self) -> None:
        """Forgets its connection, since the options or the key may have changed."""

    async def count_tokens(self, options: Options, tool_filter: ToolFilter) -> TokenCount:
        """Returns the size that the next request would have before any hook."""


BackendFactory = Callable[[RunContext], AgentBackend]
