"""Events on the path of a tool call: questions, hooks, guards, results and background jobs."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import Field

from workbench.core.base_model import optional
from workbench.core.events.base import Event
from workbench.core.messages import (
    FinalAnswer,
    MediaBlock,
    ToolCall,
)
from workbench.core.proposals import Answer, EditProposal, Proposal
from workbench.util.line_ranges import LineRanges


class MentionId(NamedTuple):
    """Identifies the mention of a file, after `@`, in a prompt."""

    prompt_seq: int
    # Its place among the prompt's mentions, from 0.
    number: int


class UserCalled(Event):
    """A call that the user makes, such as a command typed after `!`. It goes through the same pipeline."""

    type: Literal["user.called"] = "user.called"
    call: ToolCall
    asks: bool
    # If this reads a mentioned file, the rules for reading decide whether it asks, and not `asks`.
    mention: MentionId | None = optional()

    def searchable_texts(self) -> Iterator[str]:
        yield from self.call.searchable_texts()


class CallRepaired(Event):
    """A call did not fit its tool, and goes on in this form. The model's own is in its reply."""

    type: Literal["call.repaired"] = "call.repaired"
    call_id: str
    name: str
    args: dict[str, Any] | None
    repairs: tuple[str, ...]


class ApprovalRequested(Event):
    type: Literal["approval.requested"] = "approval.requested"
    call_ids: tuple[str, ...]
    reason: str
    proposal: Proposal
    # Files that changed on disk under the previous review of these calls.
    stale: tuple[str, ...] = ()
    # The rule, hook or mode that asks.
    asked_by: str = ""

    def blob_names(self) -> Iterator[str]:
        if isinstance(self.proposal, EditProposal):
            yield from self.proposal.blob_names()


class ApprovalAnswered(Event):
    type: Literal["approval.answered"] = "approval.answered"
    call_ids: tuple[str, ...]
    answer: Answer

    def searchable_texts(self) -> Iterator[str]:
        yield from self.answer.notes
        yield self.answer.altered or ""
        for file in self.answer.choices:
            for choice in file:
                yield choice.altered or ""


class ApprovalWithdrawn(Event):
    type: Literal["approval.withdrawn"] = "approval.withdrawn"
    call_ids: tuple[str, ...]


class ToolStarted(Event):
    type: Literal["tool.started"] = "tool.started"
    call_id: str
    name: str
    subject: str
    decided_by: str
    reason: str = ""
    sandboxed: bool = False
    # The arguments, if a repair, a hook or the user changed them. The model's own are in its reply.
    replaced_args: dict[str, Any] | None = optional()
    # The values that its arguments referred to.
    values: tuple[int, ...] = ()


class ToolOutputDelta(Event):
    type: Literal["tool_output.delta"] = "tool_output.delta"
    call_id: str
    text: str


class ToolFinished(Event):
    type: Literal["tool.finished"] = "tool.finished"
    call_id: str
    name: str
    is_error: bool
    decided_by: str
    # What the model reads, and a few words of it for people.
    text: str
    summary: str = ""
    metadata: dict[str, Any] = Field(default_factory=dict)
    media: tuple[MediaBlock, ...] = ()
    # By path, the digest of each file as the model now knows it.
    seen: dict[str, str] = Field(default_factory=dict)
    # For those of them that this result does not show in full, the lines that it leaves out.
    unseen: dict[str, LineRanges] | None = optional()
    coloured: str | None = optional()
    # Where commands start from now on; "" stands for the folder.
    directory: str | None = optional()
    last_word: FinalAnswer | None = optional()
    # The number by which later calls can refer to this result, and whether the model is told that number.
    value: int | None = optional()
    is_labelled: bool = False
    # Two blobs: the value if it differs from the text, and the whole text if the model got only a part.
    content: str | None = optional()
    is_json: bool = False
    whole: str | None = optional()
    # If this is set, the value is the text without its line numbers, followed by this ending.
    value_ending: str | None = optional()
    cached: bool | None = optional()
    # Whether the value lacks a part, or had a key taken out of it.
    is_partial: bool | None = optional()
    # The number of an earlier result with the same text. The model then gets only a pointer to that one.
    repeats: int | None = optional()
    # Whether the model may get it only after a `ResultChecked`, since a hook may replace it.
    awaits_hooks: bool | None = optional()

    def searchable_texts(self) -> Iterator[str]:
        yield self.text

    def blob_names(self) -> Iterator[str]:
        yield from filter(None, (self.content, self.whole))
        for media in self.media:
            yield media.blob


class ResultChecked(Event):
    """The PostToolUse hooks have seen a call's result."""

    type: Literal["result.checked"] = "result.checked"
    call_id: str
    # What the model gets in its place, if anything.
    replacement: str | None = optional()

    def searchable_texts(self) -> Iterator[str]:
        yield self.replacement or ""


class ValueNamed(Event):
    type: Literal["value.named"] = "value.named"
    value: int
    name: str


class JobStarted(Event):
    """A command goes on in the background, or has left a process behind."""

    type: Literal["job.started"] = "job.started"
    job: str
    # This is empty for a worktree's setup command, which no call has started.
    call_id: str
    command: str
    sandboxed: bool | None = optional()


class JobFinished(Event):
    type: Literal["job.finished"] = "job.finished"
    job: str
    command: str
    ending: str
    # What the model had not read of it.
    output: str = ""
    # Whether the model knows already.
    is_told: bool = False


HookOutcome = Literal["ok", "changed", "blocked", "error", "timeout", "stopped", "unmatched"]


class HookRunning(Event):
    type: Literal["hook.running"] = "hook.running"
    text: str


class HookFinished(Event):
    type: Literal["hook.finished"] = "hook.finished"
    event: str
    name: str
    outcome: HookOutcome
    # Its effect, or what went wrong.
    detail: str = ""
    seconds: float
    call_id: str | None = optional()
    # The file that holds it.
    source: str = ""
    # These are set for a command hook. Each text is cut to its start.
    exit_code: int | None = optional()
    input: str | None = optional()
    stdout: str | None = optional()
    stderr: str | None = optional()


class GuardFired(Event):
    type: Literal["guard.fired"] = "guard.fired"
    name: str
    # "excused": the user has said to go on.
    action: Literal["warn", "pause", "excused"]
    reason: str
    call_id: str | None = optional()
