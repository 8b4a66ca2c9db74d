"""Answers an agent's request to make a call, by Workbench's hooks, rules and question."""

import asyncio
import difflib
from dataclasses import dataclass, replace
from pathlib import Path

from acp import schema

from workbench.agent.acp.agent_call import AgentCall
from workbench.agent.acp.agent_tool import AgentTool
from workbench.agent.acp.turn_log import TurnLog
from workbench.agent.context import ExchangeContext
from workbench.agent.tool_calls.changes.result_text import note_line, notes_metadata
from workbench.agent.tool_calls.checked_call import CheckedCall
from workbench.agent.tool_calls.pipeline import ToolPipeline
from workbench.agent.tool_calls.results.writer import RefusedError, ResultWriter
from workbench.agent.tool_calls.wiring import build_pipeline
from workbench.core import events as ev
from workbench.core.decided_by import BY_USER, Decider
from workbench.core.errors import ToolError
from workbench.core.messages import subject_of
from workbench.core.proposals import ActionProposal
from workbench.core.tool import SubagentSpec, ToolOutput
from workbench.policy.decision import Decision
from workbench.util.text import one_line
from workbench.workspace.paths import is_within

_MAX_DETAIL_CHARACTERS = 20_000
_IN_THE_OVERLAY = "The change goes to the overlay, and is judged when the turn ends."


async def _no_subagents(call_id: str, spec: SubagentSpec) -> ToolOutput:
    raise ToolError("An ACP agent starts its own subagents.")


def pipeline_for(exchange: ExchangeContext) -> ToolPipeline:
    return build_pipeline(exchange, exchange.run.journal, _no_subagents)


@dataclass(frozen=True)
class PermissionRequests:
    exchange: ExchangeContext
    turn_log: TurnLog
    results: ResultWriter
    has_overlay: bool

    @property
    def _folder(self) -> Path:
        return self.exchange.project.rules.working_folder

    async def answer(self, request: schema.RequestPermissionRequest) -> str | None:
        """Returns the id of an option. It is never one that says "always", or the agent would stop asking."""
        journal = self.results.journal
        options = {option.kind: option.option_id for option in reversed(request.options)}
        call = self.turn_log.merge(request.tool_call)
        tool_call = self.turn_log.log_call(call)
        is_allowed = False
        with self.results.refusing_on_error(tool_call):
            if "allow_once" not in options:
                raise ToolError("The agent offered no way to allow just this call.")
            try:
                checked = await self._check(call)
            except RefusedError as refusal:
                # The protocol's answer has no words, so the agent gets the reason with the next prompt.
                subject = one_line(subject_of(tool_call.args), 200)
                journal.emit(
                    ev.ReminderAdded(source="refusal", text=f"Your call {call.name} {subject}: {refusal}")
                )
                raise
            self.results.start(checked)
            await journal.sync()
            is_allowed = True
        if not is_allowed:
            self.turn_log.forget(call)
        return options.get("allow_once" if is_allowed else "reject_once")

    async def _check(self, call: AgentCall) -> CheckedCall:
        """Raises RefusedError unless the call may go ahead."""
        tool = AgentTool(call.name, await asyncio.to_thread(call.targets, self._folder))
        pipeline = pipeline_for(replace(self.exchange, toolset=self.exchange.toolset.with_tool(tool)))
        preflight, tool_call = pipeline.preflight, call.as_tool_call()
        hooked = await preflight.run_pre_tool_hooks(tool_call)
        if hooked.effect.arguments != tool_call.args:
            text = "Denied: a hook changed the arguments, and the agent can only run the call as it is."
            raise RefusedError(text, hooked.decided_by, "denied")
        checked = await preflight.apply_rules(tool_call, hooked, references={})
        if self._is_reviewed_later(checked):
            return replace(checked, decision=Decision("allow", checked.decision.by, _IN_THE_OVERLAY))
        preflight.raise_if_refused(checked.decision)
        if checked.decision.verdict == "allow":
            return checked

        proposal = tool.prepare(tool.params.model_validate(tool_call.args), checked.targets)
        proposal = await asyncio.to_thread(_with_details, proposal, call)
        answer = await pipeline.approvals.ask((call.id,), checked.decision, proposal)
        if answer.note:
            text = f"{note_line(answer.note)} (on {call.name})"
            self.results.journal.emit(ev.ReminderAdded(source=ev.ReminderSource.NOTE_FOR_AGENT, text=text))
        if not answer.approved:
            raise RefusedError(
                "The user denied this call, so it was not run.",
                BY_USER,
                "denied",
                notes_metadata([answer.note]),
            )
        await preflight.permissions.refuse_if_denied_meanwhile(checked)
        return replace(checked, decision=Decision("allow", BY_USER))

    def _is_reviewed_later(self, checked: CheckedCall) -> bool:
        writes, decision = checked.targets.writes, checked.decision
        is_in_overlay = (
            self.has_overlay and bool(writes) and all(is_within(path, self._folder) for path in writes)
        )
        return (
            is_in_overlay and decision.verdict == "ask" and decision.by.kind in (Decider.MODE, Decider.RULE)
        )


def _with_details(proposal: ActionProposal, call: AgentCall) -> ActionProposal:
    details = {}
    lines: list[str] = []
    for diff in call.diffs:
        old, new = (diff.old_text or "").splitlines(), diff.new_text.splitlines()
        lines += difflib.unified_diff(old, new, diff.path, diff.path, lineterm="")
    if lines:
        details["The agent describes it so, but writes it itself"] = "\n".join(lines)[:_MAX_DETAIL_CHARACTERS]
    elif call.text and "command" not in call.arguments:
        details["The agent says"] = call.text[:_MAX_DETAIL_CHARACTERS]
    description = call.arguments.get("description")
    return proposal.model_copy(
        update={"details": details, "description": description if isinstance(description, str) else None}
    )
