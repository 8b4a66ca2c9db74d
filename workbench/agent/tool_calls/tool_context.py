"""What a tool can reach while it runs. `core.tool.ToolContext` documents each method."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from workbench.agent.project.toolset import Toolset
from workbench.agent.redactor import Redactor
from workbench.agent.services import Services
from workbench.agent.shell.session import CommandRequest, ShellSession
from workbench.agent.state.journal import Journal
from workbench.agent.state.questions import Questions
from workbench.agent.tool_calls.approval import Approvals
from workbench.agent.tool_calls.changes.result_text import denial_text
from workbench.agent.tool_calls.checked_call import CheckedCall
from workbench.agent.tool_calls.permission_checker import PermissionChecker, refusal_for
from workbench.core.decided_by import BY_USER, DecidedBy
from workbench.core.errors import ToolError
from workbench.core.events import ApprovalRequested, Event, ToolOutputDelta
from workbench.core.proposals import ActionProposal, Answer
from workbench.core.tool import CallTargets, Command, SubagentSpec, ToolDefinition, ToolOutput, WebResponse
from workbench.policy.path_access import PathPolicy

# If a call is stopped, the model is given this much of the end of its output.
_KEPT_CHARACTERS = 8000


@dataclass
class CallContext:
    checked: CheckedCall
    policy: PathPolicy
    folder: Path
    journal: Journal
    services: Services
    toolset: Toolset
    questions: Questions
    permissions: PermissionChecker
    approvals: Approvals
    shell: ShellSession
    redact: Redactor
    run_subagent: Callable[[str, SubagentSpec], Awaitable[ToolOutput]]
    # This changes if the call has to ask again on its way, as a fetch does at a redirect.
    decided_by: DecidedBy = field(init=False)

    def __post_init__(self) -> None:
        self.decided_by = self.checked.decision.by

    @property
    def context_window(self) -> int | None:
        summary, request = self.journal.summary, self.journal.transcript.last_request
        if request and request.model != summary.options.model:  # A subagent can have a model of its own.
            return None
        _, last_known = summary.context
        return min(filter(None, (summary.options.context_window, last_known)), default=None)

    @property
    def run_id(self) -> str:
        return self.journal.log.id

    @property
    def deferred_tools(self) -> list[ToolDefinition]:
        request, tools = self.journal.transcript.last_request, self.toolset.tools
        names = (request.deferred_tools or ()) if request else ()
        return [tools[name].definition for name in names if name in tools]

    def show(self, text: str) -> None:
        running, call_id = self.journal.running_calls, self.checked.call.id
        running[call_id] = (running.get(call_id, "") + text)[-_KEPT_CHARACTERS:]
        self.journal.show(ToolOutputDelta(call_id=call_id, text=self.redact(text)))

    def keep(self, data: bytes) -> str:
        return self.services.store.blobs.put(data)

    def holds_key(self, text: str) -> bool:
        return self.redact(text) != text

    @property
    def is_unreadable(self) -> Callable[[str], bool]:
        return self.policy.after_asking().is_unreadable

    @property
    def is_unlisted(self) -> Callable[[str], bool]:
        return self.policy.is_unlisted

    async def permit(self, targets: CallTargets, proposal: ActionProposal) -> None:
        call = self.checked.call
        decision = await self.permissions.check(call.name, targets)
        if refusal := refusal_for(decision, self.questions.attended):
            self.decided_by = refusal.decided_by
            raise ToolError(f"It leads on to {proposal.text}. {refusal}")
        if decision.verdict == "ask":
            answer = await self.approvals.ask((call.id,), decision, proposal)
            self.decided_by = BY_USER
            if not answer.approved:
                text = f"It leads on to {proposal.text}, which the user denied."
                raise ToolError(denial_text(text, answer.note))

    async def get(self, url: str, most_bytes: int) -> WebResponse:
        return await self.services.http.get_page(url, most_bytes)

    async def run(self, command: Command) -> ToolOutput:
        directory = self.journal.transcript.current_directory(self.folder)
        request = CommandRequest(self.checked.call.id, command, directory, self.checked.decision, self.policy)
        return await self.shell.run(request, self.show, self.redact)

    def job_output(self, job: str) -> ToolOutput:
        return self.shell.jobs.read_output(job)

    async def stop_job(self, job: str) -> ToolOutput:
        await self.shell.jobs.stop(job, "stopped by the model", model_knows=True)
        return self.job_output(job)

    def record(self, event: Event) -> None:
        self.journal.emit(event)

    async def ask(self, proposal: ActionProposal) -> Answer | None:
        if not self.questions.attended:
            return None
        # A server's question is no approval of its call, and may rightly be the same as an earlier one.
        if not self.checked.targets.is_opaque:
            self.decided_by = BY_USER
            for part, answer in self.journal.transcript.answered_parts.get(self.checked.call.id, ()):
                if part == proposal:  # The user answered this before a restart.
                    return answer
        question = ApprovalRequested(call_ids=(self.checked.call.id,), reason="", proposal=proposal)
        return await self.questions.ask(self.journal, question)

    async def spawn(self, spec: SubagentSpec) -> ToolOutput:
        return await self.run_subagent(self.checked.call.id, spec)

    def leave_plan(self) -> str:
        if self.journal.summary.options.mode == "plan":
            self.journal.change_options(mode="ask")
        return self.journal.summary.options.mode
