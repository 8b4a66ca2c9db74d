"""The one path that every call takes: arguments, hooks, rules, prepare, approval, apply, result."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import groupby

from pydantic import ValidationError

from workbench.agent.approvals import approve, judge, refusal_of
from workbench.agent.context import CallContext
from workbench.agent.edits import review_and_write
from workbench.agent.formatters import run_post_tool_commands
from workbench.agent.parts import Admitted, Parts
from workbench.agent.reports import failure_text
from workbench.core.errors import HaltError, StorageError, ToolError
from workbench.core.events import ApprovalRequested, ApprovalWithdrawn
from workbench.core.messages import ToolCall, subject_of
from workbench.core.model import problems_in
from workbench.core.tasks import together
from workbench.core.tools import ActionTool, EditTool, Output
from workbench.core.words import one_line
from workbench.hooks.commands import Effect
from workbench.policy.decisions import Decision
from workbench.policy.permissions import denial_of_tool
from workbench.workspace.terminal import plain_output


class CallPath:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._running: dict[str, CallContext] = {}

    async def run_open_calls(self, left_waiting: ApprovalRequested | None = None) -> None:
        """A question that was left waiting is asked again, whatever the rules now say."""
        parts = self._parts
        for group in self._groups(list(parts.journal.transcript.open_calls.values())):
            parts.done.clear()
            admitted = [each for call in group if (each := await self._admit(call, left_waiting))]
            if admitted and isinstance(admitted[0].tool, EditTool):
                await review_and_write(parts, admitted)
            else:
                approved = [each for call in admitted if (each := await approve(parts, call))]
                await together(*map(self._apply, approved))
            await run_post_tool_commands(parts, parts.done, all(each.only_reads for each in admitted))
            parts.hooks.check_halt()

    def _groups(self, calls: Sequence[ToolCall]) -> Iterator[list[ToolCall]]:
        """Neighbouring reads go together, and so do neighbouring edits. Any other call goes alone."""

        def kind(call: ToolCall) -> object:
            tool = self._parts.tools.get(call.name)
            if isinstance(tool, EditTool):
                return "edit"
            return "read" if isinstance(tool, ActionTool) and tool.is_parallel else object()

        return (list(group) for _, group in groupby(calls, kind))

    async def _admit(self, call: ToolCall, left_waiting: ApprovalRequested | None) -> Admitted | None:
        parts = self._parts
        if denied := denial_of_tool(await parts.places(), call.name):
            self._refuse(call, denied)
            return None
        request = parts.journal.transcript.last_request
        offered = [name for name in (request.tools if request else ()) if name in parts.tools]
        try:
            if call.name not in offered:
                raise ToolError(
                    f"There is no tool {call.name!r}. The tools are: {', '.join(offered) or 'none'}."
                )
            if call.args is None:
                raise ToolError(
                    "Not run: the arguments were cut off or are not one JSON object. "
                    "Send the call again; if it was long, split it into smaller ones."
                )
            tool = parts.tools[call.name]
            targets = tool.targets(tool.params.model_validate(call.args), parts.folder)
            if objection := await parts.watch.before_call(parts.journal, call, targets):
                parts.refuse(call, objection[1], f"guard:{objection[0]}", "turned back")
                return None
            hooked, hook = await parts.hooks.before_tool(call)
            parts.hooks.check_halt()
            if hooked.block:
                parts.refuse(call, f"A hook denied this call: {hooked.block}", f"hook:{hook}", "denied")
                return None
            call = call.model_copy(update={"args": hooked.arguments})
            args = tool.params.model_validate(call.args)
            targets = tool.targets(args, parts.folder)
            decision = await judge(parts, call.name, targets)
        except ValidationError as error:
            takes = ", ".join(tool.definition.parameters["properties"])
            parts.refuse(
                call, f"Bad arguments: {problems_in(error)}. {call.name} takes: {takes}.", "validation"
            )
            return None
        except (StorageError, HaltError):
            raise
        except Exception as error:
            parts.refuse(call, failure_text(call, error), "validation")
            return None

        decision = _with_hooks_word(decision, hooked, f"hook:{hook}")
        was_waiting = left_waiting and call.id in left_waiting.call_ids and parts.questions.attended
        if was_waiting and decision.verdict == "allow":
            decision = replace(decision, verdict="ask", reason="This was waiting for you.", rules=None)
        return None if self._refuse(call, decision) else Admitted(call, tool, args, targets, decision)

    def _refuse(self, call: ToolCall, decision: Decision) -> bool:
        """Whether the decision did refuse it."""
        if refusal := refusal_of(decision, self._parts.questions.attended):
            self._parts.refuse(call, refusal[0], decision.by, refusal[1])
        return refusal is not None

    async def _apply(self, admitted: Admitted) -> None:
        parts, call, tool, decision = self._parts, admitted.call, admitted.tool, admitted.decision
        assert isinstance(tool, ActionTool)
        command, only_reads = one_line(subject_of(call.args) or call.name, 200), admitted.only_reads
        async with nullcontext() if only_reads else parts.checkpoints.around((call.id,), command):
            context = CallContext(parts, admitted, await parts.places(), decision.by)
            parts.begin(call, decision)
            if not only_reads:
                await parts.journal.sync()
            self._running[call.id] = context
            try:
                output = await tool.apply(admitted.args, admitted.targets, context)
            except Exception as error:
                output = Output(failure_text(call, error), "failed", is_error=True)
            del self._running[call.id]
            parts.finish(call, replace(output, text=admitted.preface + output.text), context.decided_by)

    def close_open_calls(self, why: str, decided_by: str) -> None:
        """Gives a result to every call that lacks one, without running any."""
        transcript = self._parts.journal.transcript
        if transcript.question:
            self._parts.journal.emit(ApprovalWithdrawn(call_ids=transcript.question.call_ids))
        for call in list(transcript.open_calls.values()):
            if context := self._running.pop(call.id, None):
                output = f" Its last output:\n{plain_output(context.shown)}" if context.shown else ""
                text, summary = (
                    f"Ended early, perhaps with part of its work done: {why}.{output}",
                    "stopped",
                )
            elif call.id in transcript.started:
                text = f"Outcome unknown: {why} while this ran. Check its effect before you repeat it."
                summary = "outcome unknown"
            else:
                text, summary = f"Not run: {why}.", "not run"
            self._parts.refuse(call, text, decided_by, summary)


def _with_hooks_word(decision: Decision, hooked: Effect, by: str) -> Decision:
    """A hook beats no rule, and nothing that always asks."""
    if hooked.ask and decision.verdict != "deny":
        return replace(decision, verdict="ask", by=by, reason=hooked.ask, rules=None)
    is_open = decision.verdict == "ask" and not decision.is_firm and decision.by.startswith("mode:")
    return (
        replace(decision, verdict="allow", by=by, reason=hooked.allow)
        if is_open and hooked.allow is not None
        else decision
    )
