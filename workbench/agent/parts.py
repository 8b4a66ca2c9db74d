"""What the loop and the call path of one exchange work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.agent.checkpoints import Checkpoints
from workbench.agent.hook_runner import HookRunner
from workbench.agent.journal import Journal
from workbench.agent.questions import Questions
from workbench.agent.rulebook import Rulebook
from workbench.agent.services import Services
from workbench.agent.shell import Shell
from workbench.agent.watch import Watch
from workbench.core.events import ApprovalRequested, ToolFinished, ToolStarted
from workbench.core.messages import ToolCall, subject_of
from workbench.core.proposals import Answer
from workbench.core.settings import Home
from workbench.core.tools import ActionTool, Output, Params, Targets, Tool
from workbench.core.words import one_line
from workbench.hooks import HookEvent
from workbench.policy.decisions import Decision
from workbench.policy.places import Places
from workbench.store.blobs import Blobs
from workbench.workspace.changes import FileChange


@dataclass(frozen=True)
class Admitted:
    """A call whose arguments are valid and that no hook or rule has denied."""

    call: ToolCall
    tool: Tool[Any]
    args: Params
    targets: Targets
    decision: Decision
    # What the model reads before the result, and why a preview that was tried is not offered again.
    preface: str = ""
    no_preview: str = ""

    @property
    def only_reads(self) -> bool:
        return self.decision.read_only or (isinstance(self.tool, ActionTool) and self.tool.read_only)


class Redactor:
    """Takes keys out of a text, should a file, a command or a hook give one away."""

    def __init__(self) -> None:
        self.functions: set[Callable[[str], str]] = set()

    def __call__(self, text: str) -> str:
        for redact in self.functions:
            text = redact(text)
        return text


@dataclass(frozen=True)
class Parts:
    folder: Path
    services: Services
    journal: Journal
    questions: Questions
    hooks: HookRunner
    checkpoints: Checkpoints
    rulebook: Rulebook
    shell: Shell
    watch: Watch
    redacted: Redactor
    # The calls of the group in hand that have succeeded, with the arguments that they ran with.
    done: list[tuple[ToolCall, Output]] = field(default_factory=list)

    @property
    def home(self) -> Home:
        return self.services.home

    @property
    def tools(self) -> dict[str, Tool[Any]]:
        return self.services.tools

    @property
    def blobs(self) -> Blobs:
        return self.services.store.blobs

    async def places(self) -> Places:
        return await self.rulebook.places(self.journal.summary.options)

    async def ask(self, question: ApprovalRequested, changes: Sequence[FileChange] = ()) -> Answer:
        return await self.questions.ask(self.journal, question, changes)

    def begin(self, call: ToolCall, decision: Decision) -> None:
        replaced = call.args != self.journal.transcript.open_calls[call.id].args
        self.journal.emit(
            ToolStarted(
                call_id=call.id,
                name=call.name,
                subject=one_line(subject_of(call.args), 200),
                decided_by=decision.by,
                reason=decision.reason,
                sandboxed=decision.sandboxed,
                replaced_args=call.args if replaced else None,
            )
        )

    def finish(self, call: ToolCall, output: Output, decided_by: str) -> None:
        """The one way in which a call gets its result."""
        text = self.redacted(output.text)
        # A key could hide from the search for it among the colours.
        output = replace(output, text=text, coloured=output.coloured if text == output.text else None)
        if call.id in self.journal.transcript.started and not output.is_error:
            self.done.append((call, output))
        self.journal.emit(
            ToolFinished(call_id=call.id, name=call.name, decided_by=decided_by, **vars(output))
        )
        outcome = {"tool_error" if output.is_error else "tool_result": output.text}
        self.hooks.notify(
            HookEvent.POST_TOOL, call_id=call.id, tool_name=call.name, tool_args=call.args, **outcome
        )

    def refuse(self, call: ToolCall, text: str, decided_by: str, summary: str = "failed") -> None:
        self.finish(call, Output(text, summary, is_error=True), decided_by)
