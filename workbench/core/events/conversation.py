"""Events that make up the conversation with the model."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Literal

from pydantic import Field

from workbench.core.base_model import FrozenModel, optional
from workbench.core.events.base import Event, Failure
from workbench.core.messages import (
    Message,
    TextBlock,
    ThinkingBlock,
    Todo,
    Usage,
)
from workbench.util.text import join_deltas


class UserMessage(Event):
    type: Literal["user.message"] = "user.message"
    message: Message
    # Whether this is the oldest queued message, now picked up.
    queued: bool = False

    def blob_names(self) -> Iterator[str]:
        yield from self.message.blob_names()

    def searchable_texts(self) -> Iterator[str]:
        yield from self.message.searchable_texts()


class MessageQueued(Event):
    type: Literal["message.queued"] = "message.queued"
    message: Message

    def blob_names(self) -> Iterator[str]:
        yield from self.message.blob_names()


class MessageUnqueued(Event):
    """The user takes back the queued message at that index."""

    type: Literal["message.unqueued"] = "message.unqueued"
    index: int


class MessageBlocked(Event):
    """A hook has blocked a prompt, so the model never gets it."""

    type: Literal["message.blocked"] = "message.blocked"
    message_seq: int
    by: str


class ReminderSource(StrEnum):
    """The sources of reminders that the loop tells apart. Hooks and guards name sources of their own."""

    # The text that a slash command stands for. It counts as part of the user's request.
    SLASH_COMMAND = "command"
    # A Stop hook has told the agent to go on.
    STOP_HOOK = "unfinished"
    # The check at the end of the exchange has failed, so the agent has to go on.
    FAILED_CHECK = "check"
    # The user has written a note in an answer, which an ACP agent can get only with another prompt.
    NOTE_FOR_AGENT = "note for the agent"
    FINISHED_JOBS = "jobs"
    MODE = "mode"
    # The user has undone changes to files. The lines follow under this, a colon and the restore's number.
    RESTORE = "restore"
    # The project instructions have changed. A subfolder's have this, a colon and the subfolder's path.
    INSTRUCTIONS = "instructions"


class ReminderAdded(Event):
    """Workbench itself adds a message for the model, in the tags of a system reminder."""

    type: Literal["reminder.added"] = "reminder.added"
    source: str
    text: str
    # Identifies the facts that the text reports, so that they are reported again only once they change.
    state: str | None = optional()


class RequestStarted(Event):
    type: Literal["request.started"] = "request.started"
    number: int
    model: str
    url: str
    size: int
    # The body is these ranges of the log's fragments, ends included, joined.
    fragments: tuple[tuple[int, int], ...]
    tools: tuple[str, ...]
    # The tools that the model may call too, but whose definitions it has to load.
    deferred_tools: tuple[str, ...] | None = optional()
    # Why this request does not extend the one before it.
    cache_break: str | None = optional()
    # If this is a prompt to an ACP agent, that agent's name. Its own requests are not known.
    acp: str | None = optional()


class RequestRetrying(Event):
    """The request failed and is sent again after `delay` seconds. What it had streamed is void."""

    type: Literal["request.retrying"] = "request.retrying"
    error: Failure
    delay: float
    # The number of the attempt that follows, and how many there may be. A changed request has neither.
    attempt: int | None = optional()
    attempts: int | None = optional()


class RequestAdapted(Event):
    """The server refused something in a request, which is sent again without it."""

    type: Literal["request.adapted"] = "request.adapted"
    # The blobs of the attachments that are taken out of the conversation so far.
    dropped_media: tuple[str, ...] = ()
    # Whether the reasoning of the replies so far is no longer sent back.
    drops_reasoning: bool = False
    # What the user is told, if anything.
    text: str = ""


class TextDelta(Event):
    type: Literal["text.delta"] = "text.delta"
    text: str


class ThinkingDelta(Event):
    type: Literal["thinking.delta"] = "thinking.delta"
    text: str


class ToolInputDelta(Event):
    type: Literal["tool_input.delta"] = "tool_input.delta"
    call_id: str
    name: str
    text: str


class ReplyFinished(Event):
    type: Literal["reply.finished"] = "reply.finished"
    message: Message
    usage: Usage = Field(default_factory=Usage)
    # Whether it was cut off by the model's output limit.
    truncated: bool = False
    # Whether it was cut off by Stop, an error or a crash.
    partial: bool = False
    thinking_seconds: float | None = optional()
    first_token_seconds: float | None = optional()
    context_window: int | None = optional()
    # The server has paused a long turn of its own tools, and goes on when the reply is sent back.
    paused: bool = False
    # The cost in US dollars, or None if the price is not known.
    cost: float | None = optional()
    # The server's reason, if it filtered the reply or the model refused to give one.
    refusal: str | None = optional()
    # The text as the model wrote it, if calls or reasoning were read out of it.
    raw_text: str | None = optional()
    # The tool of what looks like a call in the middle of the text. It is not run.
    unrun_call: str | None = optional()
    # Whether an ACP agent's turn goes on. The last reply of the turn has the usage and the cost of all.
    is_midway: bool | None = optional()
    # The size of an ACP agent's context, which its usage does not show.
    context_tokens: int | None = optional()

    def searchable_texts(self) -> Iterator[str]:
        yield from self.message.searchable_texts()


def partial_reply(deltas: Sequence[Event]) -> ReplyFinished:
    """Builds a reply from the deltas of one that will not finish. An incomplete call is dropped."""
    thinking = join_deltas([delta.text for delta in deltas if isinstance(delta, ThinkingDelta)])
    text = join_deltas([delta.text for delta in deltas if isinstance(delta, TextDelta)])
    blocks: list[ThinkingBlock | TextBlock] = []
    if thinking:
        blocks.append(ThinkingBlock(text=thinking))
    if text:
        blocks.append(TextBlock(text=text))
    return ReplyFinished(message=Message(role="assistant", blocks=tuple(blocks)), partial=True)


Trigger = Literal["auto", "manual", "overflow"]


class Compacted(Event):
    """A compaction: the model now gets these messages in place of all earlier ones but the last `kept`."""

    type: Literal["context.compacted"] = "context.compacted"
    messages: tuple[Message, ...]
    kept: int = 0
    # The sources of the reminders that the messages repeat. All others have to be given again.
    kept_reminders: tuple[str, ...] = ()
    # This is None in a run imported from another agent. Otherwise the first message is the summary.
    trigger: Trigger | None = optional()
    # Estimates of the context's size.
    tokens_before: int | None = optional()
    tokens_after: int | None = optional()

    def blob_names(self) -> Iterator[str]:
        for message in self.messages:
            yield from message.blob_names()

    def searchable_texts(self) -> Iterator[str]:
        for message in self.messages:
            yield message.text


class CompactionRequested(Event):
    type: Literal["context.requested"] = "context.requested"
    focus: str


class CompactionSkipped(Event):
    type: Literal["context.skipped"] = "context.skipped"
    reason: str


class SummaryEdited(Event):
    """The user has edited the summary of the latest compaction that is in effect."""

    type: Literal["context.edited"] = "context.edited"
    message: Message


class CompactionUndone(Event):
    type: Literal["context.undone"] = "context.undone"


class TodosSet(Event):
    type: Literal["todos.set"] = "todos.set"
    todos: tuple[Todo, ...]


class PlanAccepted(Event):
    type: Literal["plan.accepted"] = "plan.accepted"
    plan: str


class CallLimits(FrozenModel):
    """What a skill or a subagent restricts, beside the list of the only tools that it may use."""

    # The rules of the calls that it may not make.
    denied: tuple[str, ...] = ()
    # If there is a list, a call that is not on it asks for approval, unless it only reads.
    unasked: tuple[str, ...] | None = optional()
    is_read_only: bool = False
    denies_instead_of_asking: bool = False


class SkillLoaded(Event):
    type: Literal["skill.loaded"] = "skill.loaded"
    name: str
    text: str
    directory: str
    allowed_tools: tuple[str, ...] | None = optional()
    limits: CallLimits | None = optional()

    @property
    def text_for_model(self) -> str:
        """The skill's text, and the tools that it is limited to."""
        if not self.allowed_tools:
            return self.text
        names = ", ".join(self.allowed_tools)
        return f"{self.text}\n\nUntil the user's next message, only these tools run: {names}."


class AgentStarted(Event):
    """A subagent starts. Its events have `child` as their `agent`."""

    type: Literal["agent.started"] = "agent.started"
    child: str
    call_id: str
    kind: str
    description: str
    system_prompt: str
    prompt: str
    tools: tuple[str, ...] | None = optional()
    limits: CallLimits | None = optional()
    max_turns: int | None = optional()


class AgentFinished(Event):
    type: Literal["agent.finished"] = "agent.finished"
    child: str
    # These are None if it was ended early.
    call_id: str | None = optional()
    answer: str | None = optional()
