"""What the loop and the call path of one exchange work with."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.agent.checkpoints import Checkpoints
from workbench.agent.hook_runner import HookRunner
from workbench.agent.journal import Journal
from workbench.agent.questions import Questions
from workbench.core.events import ToolFinished, ToolStarted
from workbench.core.messages import ToolCall, subject_of
from workbench.core.settings import Home
from workbench.core.tools import Output, Params, Targets, Tool
from workbench.core.words import one_line
from workbench.hooks import HookEvent
from workbench.policy.permissions import Decision
from workbench.store.blobs import Blobs


@dataclass(frozen=True)
class Admitted:
    """A call whose arguments are valid and that no hook or rule has denied."""

    call: ToolCall
    tool: Tool[Any]
    args: Params
    targets: Targets
    decision: Decision


@dataclass(frozen=True)
class Parts:
    folder: Path
    home: Home
    journal: Journal
    questions: Questions
    hooks: HookRunner
    tools: dict[str, Tool[Any]]
    blobs: Blobs
    checkpoints: Checkpoints
    # Each takes a key out of a text, should a file or a command give it away.
    redactors: set[Callable[[str], str]] = field(default_factory=set)

    def redacted(self, text: str) -> str:
        for redact in self.redactors:
            text = redact(text)
        return text

    def begin(self, call: ToolCall, decided_by: str) -> None:
        replaced = call.args != self.journal.transcript.open_calls[call.id].args
        self.journal.emit(
            ToolStarted(
                call_id=call.id,
                name=call.name,
                subject=one_line(subject_of(call.args), 200),
                decided_by=decided_by,
                replaced_args=call.args if replaced else None,
            )
        )

    def finish(self, call: ToolCall, output: Output, decided_by: str) -> None:
        """The one way in which a call gets its result."""
        output = replace(output, text=self.redacted(output.text))
        self.journal.emit(
            ToolFinished(call_id=call.id, name=call.name, decided_by=decided_by, **vars(output))
        )
        outcome = {"tool_error" if output.is_error else "tool_result": output.text}
        self.hooks.notify(
            HookEvent.POST_TOOL, call_id=call.id, tool_name=call.name, tool_args=call.args, **outcome
        )

    def refuse(self, call: ToolCall, text: str, decided_by: str, summary: str = "failed") -> None:
        self.finish(call, Output(text, summary, is_error=True), decided_by)
