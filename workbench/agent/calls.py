"""The one path that every call takes: arguments, hooks, rules, prepare, approval, apply, result."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from pydantic import ValidationError

from workbench.agent.edits import review_and_write
from workbench.agent.parts import Admitted, Parts
from workbench.agent.reports import denial, failure_text, note_line
from workbench.core.errors import StorageError, ToolError
from workbench.core.events import ApprovalRequested, ApprovalWithdrawn, ReminderAdded, ToolOutputDelta
from workbench.core.messages import ToolCall, subject_of
from workbench.core.model import problems_in
from workbench.core.tasks import together
from workbench.core.tools import ActionTool, EditTool, Output
from workbench.core.words import one_line
from workbench.hooks import HookEvent
from workbench.policy.permissions import Decision, decide
from workbench.workspace.capture import plain_output

_KEPT_OUTPUT = 8000


@dataclass
class _Context:
    folder: Path
    parts: Parts
    call_id: str
    shown: str = ""

    def show(self, text: str) -> None:
        self.shown = (self.shown + text)[-_KEPT_OUTPUT:]
        self.parts.journal.show(ToolOutputDelta(call_id=self.call_id, text=self.parts.redacted(text)))

    def keep(self, data: bytes) -> str:
        return self.parts.blobs.put(data)


class CallPath:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._running: dict[str, _Context] = {}

    async def run_open_calls(self) -> None:
        for group in self._groups(list(self._parts.journal.transcript.open_calls.values())):
            admitted = [each for call in group if (each := await self._admit(call))]
            if admitted and isinstance(admitted[0].tool, EditTool):
                await review_and_write(self._parts, admitted)
                continue
            approved = [each for call in admitted if (each := await self._approve(call))]
            await together(*map(self._apply, approved))

    def _groups(self, calls: Sequence[ToolCall]) -> Iterator[list[ToolCall]]:
        """Neighbouring reads go together, and so do neighbouring edits. Any other call goes alone."""

        def kind(call: ToolCall) -> object:
            tool = self._parts.tools.get(call.name)
            if isinstance(tool, EditTool):
                return "edit"
            return "read" if isinstance(tool, ActionTool) and tool.read_only else object()

        return (list(group) for _, group in groupby(calls, kind))

    async def _admit(self, call: ToolCall) -> Admitted | None:
        parts = self._parts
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
            tool.params.model_validate(call.args)
            hooked, hook = await parts.hooks.consult(
                HookEvent.PRE_TOOL, call_id=call.id, tool_name=call.name, tool_args=call.args
            )
            if hooked.deny:
                parts.refuse(call, f"A hook denied this call: {hooked.deny}", f"hook:{hook}", "denied")
                return None
            call = call.model_copy(update={"args": hooked.tool_args})
            args = tool.params.model_validate(call.args)
            targets = tool.targets(args, parts.folder)
        except ValidationError as error:
            takes = ", ".join(tool.definition.parameters["properties"])
            parts.refuse(
                call, f"Bad arguments: {problems_in(error)}. {call.name} takes: {takes}.", "validation"
            )
            return None
        except StorageError:
            raise
        except Exception as error:
            parts.refuse(call, failure_text(call, error), "validation")
            return None

        mode = parts.journal.summary.options.mode
        decision = decide(targets, mode, parts.folder, (parts.home.config, parts.home.data))
        if hooked.ask:
            decision = Decision("ask", f"hook:{hook}", hooked.ask)
        if decision.verdict == "ask" and not parts.questions.attended:
            text = (
                f"Denied: this needs the user's approval, and nobody is there to give it. {decision.reason}"
            )
            advice = "Go on without it if you can, and say in your answer what could not be done."
            parts.refuse(call, f"{text.strip()} {advice}", decision.by, "denied, nobody to ask")
            return None
        return Admitted(call, tool, args, targets, decision)

    async def _approve(self, admitted: Admitted) -> Admitted | None:
        call, tool = admitted.call, admitted.tool
        assert isinstance(tool, ActionTool)
        if admitted.decision.verdict == "allow":
            return admitted
        try:
            proposal = tool.prepare(admitted.args, admitted.targets)
        except Exception as error:
            self._parts.refuse(call, failure_text(call, error), "validation")
            return None
        question = ApprovalRequested(call_ids=(call.id,), reason=admitted.decision.reason, proposal=proposal)
        if not tool.read_only:
            self._parts.checkpoints.warm_up()
        answer = await self._parts.questions.ask(question)
        if not answer.approved:
            self._parts.refuse(
                call, denial("The user denied this call, so it was not run.", answer.note), "user", "denied"
            )
            return None
        if answer.note:
            self._parts.journal.emit(
                ReminderAdded(source="note", text=f"{note_line(answer.note)} (on {call.name})")
            )
        return replace(admitted, decision=Decision("allow", "user"))

    async def _apply(self, admitted: Admitted) -> None:
        parts, call, tool = self._parts, admitted.call, admitted.tool
        assert isinstance(tool, ActionTool)
        command = one_line(subject_of(call.args) or call.name, 200)
        async with nullcontext() if tool.read_only else parts.checkpoints.around((call.id,), command):
            parts.begin(call, admitted.decision.by)
            if not tool.read_only:
                await parts.journal.sync()
            context = self._running[call.id] = _Context(parts.folder, parts, call.id)
            try:
                output = await tool.apply(admitted.args, admitted.targets, context)
            except Exception as error:
                output = Output(failure_text(call, error), "failed", is_error=True)
            del self._running[call.id]
            parts.finish(call, output, admitted.decision.by)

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
