"""One message of the conversation, with the tool calls and notes that follow it, built up from events."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from workbench.core import events as ev
from workbench.core.event_text import describe, describe_retry, is_noted, is_problem
from workbench.core.messages import MediaBlock, SourcesBlock, ToolCall
from workbench.core.proposals import ActionProposal, EditProposal
from workbench.util.text import one_line

MAX_LIVE_OUTPUT = 4000

# The names of the parts of a message that can be expanded. `CallParts` has those of a tool call.
PROMPT_PART = "prompt"
THINKING_PART = "thinking"


def note_part(seq: int | None) -> str:
    """Name the part that holds the notes which the user sent with the answer at that event."""
    return f"note-{seq}"


class CallParts(NamedTuple):
    """The names of the parts of a tool call that can be expanded."""

    call: str
    arguments: str
    result: str

    @classmethod
    def of(cls, index: int) -> "CallParts":
        return cls(f"call-{index}", f"call-{index}-args", f"call-{index}-result")


class Note(NamedTuple):
    """A line under a message that reports an event, such as a retry or a compaction."""

    colour: Literal["muted", "warning", "danger"]
    text: str
    event: ev.Event
    # Whether this is the card that ends an exchange which has changed files.
    is_card: bool = False
    # On a card, this is the check with which the exchange ended.
    check: ev.CheckFinished | None = None


@dataclass
class CallState:
    """What is known so far about one tool call."""

    id: str
    name: str
    # The arguments' JSON while it streams in. `call` is set once the reply is complete.
    streamed_args: str = ""
    call: ToolCall | None = None
    stage: Literal["streaming", "queued", "waiting", "previewing", "running"] = "streaming"
    # The arguments that it ran with, if a repair, a hook or the user changed them.
    replaced_args: dict[str, Any] | None = None
    live_output: str = ""
    result: ev.ToolFinished | None = None
    # The event from which its diff can be opened.
    review_seq: int | None = None
    # The subagents that it started, and their calls, keyed by subagent and call id.
    subagents: list[str] = field(default_factory=list)
    subagent_calls: dict[tuple[str, str], "CallState"] = field(default_factory=dict)
    # Whether the user made the call, as with a command typed after `!`.
    by_user: bool = False
    # Whether it reads a file that the prompt mentions.
    is_mention: bool = False
    # The plan that it offered, with the user's edits.
    plan: str = ""
    # The event in which the user has edited its text.
    edited_at: int | None = None
    # The review in which it changed files, and the lines of that change once they are loaded, if it is small.
    applied: ev.EditsSettled | None = None
    diff_lines: list[str] | None = None
    # For a command: the folder's state before it, and the checkpoint after it if it has changed files.
    tree_before: str = ""
    changed_at: int | None = None

    @classmethod
    def queued(cls, call: ToolCall, *, by_user: bool = False) -> "CallState":
        return cls(call.id, call.name, call=call, stage="queued", by_user=by_user)

    def apply(self, event: ev.Event) -> None:
        """Update the state with an event about this call."""
        match event:
            case ev.ToolOutputDelta():
                self.live_output = (self.live_output + event.text)[-MAX_LIVE_OUTPUT:]
            case ev.CallRepaired():
                self.name = event.name
                self.replaced_args = event.args
            case ev.ToolStarted():
                self.stage = "running"
                self.replaced_args = event.replaced_args or self.replaced_args
            case ev.ToolFinished():
                self.result = event
                self.live_output = ""
            case ev.ApprovalRequested():
                self.stage = "waiting"
                self.live_output = ""
                has_diff = isinstance(event.proposal, EditProposal) and event.proposal.files
                self.review_seq = event.seq if has_diff else None
                if isinstance(event.proposal, ActionProposal) and event.proposal.about == "plan":
                    self.plan = event.proposal.text
            case ev.ApprovalAnswered() if event.answer.preview:
                self.stage = "previewing"
            case ev.ApprovalAnswered():
                self.stage = "queued"
                if event.answer.altered:
                    self.edited_at = event.seq
                    if self.plan:
                        self.plan = event.answer.altered
                if event.answer.runs_for_real:
                    self.review_seq = None
            case ev.ApprovalWithdrawn():
                self.stage = "queued"
            case ev.CheckpointTaken(moment="before") if self.result is None:
                self.tree_before = event.tree
            case ev.CheckpointTaken(moment="after") if self.tree_before:
                self.changed_at = event.seq if event.tree != self.tree_before else None
                self.tree_before = ""
            case ev.EditsSettled() if event.proposal.files:
                self.review_seq = event.seq
                self.applied = event

    def apply_from_subagent(self, agent: str, event: ev.Event) -> None:
        """Update the state with an event of a subagent that this call started."""
        if isinstance(event, ev.AgentStarted):
            self.subagents.append(event.child)
        elif isinstance(event, ev.ReplyFinished):
            for call in event.message.calls:
                # Some servers reuse call ids in every reply, so an earlier call moves to another key.
                if earlier := self.subagent_calls.pop((agent, call.id), None):
                    self.subagent_calls[agent, f"{call.id} before {event.seq}"] = earlier
                self.subagent_calls[agent, call.id] = CallState.queued(call)
        for call_id in ev.call_ids_of(event):
            if subagent_call := self.subagent_calls.get((agent, call_id)):
                subagent_call.apply(event)


@dataclass(eq=False)
class MessageItem:
    role: Literal["user", "assistant"]
    # It is None while the reply streams.
    seq: int | None = None
    text: str = ""
    thinking: str = ""
    media: tuple[MediaBlock, ...] = ()
    # By blob, the thumbnail of each image. It is empty until it is loaded, and for an image that is lost.
    thumbnails: dict[str, bytes] = field(default_factory=dict)
    sources: SourcesBlock | None = None
    thinking_seconds: float | None = None
    calls: dict[str, CallState] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    # The names of the parts that the user has expanded.
    expanded: set[str] = field(default_factory=set)
    # It goes up with every change, so that the view knows what to lay out again.
    version: int = 0

    def finish(self, event: ev.ReplyFinished) -> None:
        """Replace what was streamed with the complete reply."""
        self.seq = event.seq
        self.text = event.message.text
        self.thinking = event.message.thinking
        self.thinking_seconds = event.thinking_seconds
        self.sources = event.message.sources
        self.calls = {call.id: CallState.queued(call) for call in event.message.calls}
        self.version += 1

    def expand(self, seq: int) -> None:
        """Expand the parts that hold the text of that event."""
        if seq == self.seq:
            self.expanded |= {PROMPT_PART, THINKING_PART}
        self.expanded.add(note_part(seq))
        for index, call in enumerate(self.calls.values()):
            parts = CallParts.of(index)
            if seq == self.seq:
                self.expanded |= {parts.call, parts.arguments}
            elif call.result and seq == call.result.seq:
                self.expanded |= {parts.call, parts.result}
            elif seq == call.edited_at:
                self.expanded.add(parts.call)
        self.version += 1

    def toggle(self, part: str) -> None:
        """Expand a collapsed part, or collapse an expanded one."""
        if part in self.expanded:
            self.expanded.remove(part)
        else:
            self.expanded.add(part)
        self.version += 1

    def apply(self, event: ev.Event) -> None:
        """Update the message with one of its deltas, or with an event that follows it."""
        if isinstance(event, ev.ApprovalAnswered):
            self.notes += [Note("muted", text, event) for text in event.answer.notes]
        elif isinstance(event, ev.ApprovalRequested) and isinstance(event.proposal, ActionProposal):
            self._note_question(event, event.proposal)
        match event:
            case ev.Event(agent=str(agent)):
                for call in self.calls.values():
                    if agent in call.subagents:
                        call.apply_from_subagent(agent, event)
            case ev.UserCalled():
                self.calls[event.call.id] = CallState.queued(event.call, by_user=True)
                self.calls[event.call.id].is_mention = event.mention is not None
            case ev.AcpChangesFound():
                self.calls[event.call.id] = CallState.queued(event.call)
            case ev.AgentStarted() if event.call_id in self.calls:
                self.calls[event.call_id].subagents.append(event.child)
            case ev.TextDelta():
                self.text += event.text
            case ev.ThinkingDelta():
                self.thinking += event.text
            case ev.ToolInputDelta():
                call = self.calls.setdefault(event.call_id, CallState(event.call_id, event.name))
                call.streamed_args += event.text
            case ev.ToolOutputDelta() | ev.CallRepaired() | ev.ToolStarted() | ev.ToolFinished() if (
                event.call_id in self.calls
            ):
                self.calls[event.call_id].apply(event)
            case (
                ev.ApprovalRequested()
                | ev.ApprovalAnswered()
                | ev.ApprovalWithdrawn()
                | ev.EditsSettled()
                | ev.CheckpointTaken(command=str())
            ):
                for call_id in event.call_ids:
                    if call_id in self.calls:
                        self.calls[call_id].apply(event)
            case _:
                notes = _notes_for(event)
                if not notes:
                    return
                if isinstance(event, ev.RequestRetrying):
                    self.remove_retry_note(event.agent)
                self.notes += [self._with_check(note) if note.is_card else note for note in notes]
        self.version += 1

    def _with_check(self, card: Note) -> Note:
        """Move the result of the exchange's last check from its own note to the card."""
        for note in reversed(self.notes):
            if note.is_card:
                break
            if isinstance(note.event, ev.CheckFinished) and note.event.subject == "exchange":
                if note.event.outcome != "not_run":  # That note also says why.
                    self.notes.remove(note)
                return card._replace(check=note.event)
        return card

    def _note_question(self, event: ev.ApprovalRequested, proposal: ActionProposal) -> None:
        """Put a question above its answer. After a restart it is asked again, but not shown again."""
        is_shown = bool(self.notes) and self.notes[-1].text == proposal.text
        if proposal.about == "question" and not is_shown:
            self.notes.append(Note("muted", proposal.text, event))

    def remove_retry_note(self, agent: str | None) -> None:
        """Remove the note on that agent's last retry, since it has succeeded or another has followed it."""
        for note in self.notes:
            if isinstance(note.event, ev.RequestRetrying) and note.event.agent == agent:
                self.notes.remove(note)
                self.version += 1
                return


def _notes_for(event: ev.Event) -> list[Note]:
    notes = []
    if note := _note_for(event):
        notes.append(note)
    if isinstance(event, ev.RunFinished) and event.changes:
        notes.append(Note("muted", str(event.changes), event, is_card=True))
    return notes


def _note_for(event: ev.Event) -> Note | None:
    """Return the note that the conversation shows for an event, if it shows one."""
    match event:
        case ev.Notice():
            return Note("warning", event.text, event)
        case ev.RequestRetrying() if event.delay:
            return Note("warning", describe_retry(event), event)
        case ev.HookFinished(outcome="error" | "timeout" | "unmatched"):
            return Note("warning", f"The hook {one_line(event.name, 60)} failed: {event.detail}", event)
        case ev.HookFinished(outcome="blocked", event="Stop" | "PostToolUse"):
            return Note("muted", f"The hook {one_line(event.name, 60)} {event.detail}", event)
        case ev.GuardFired(call_id=None, action="warn"):
            return Note("muted", describe(event), event)
        case ev.RunFinished(error=ev.Failure() as error):
            return Note("danger", error.message, event)
        case ev.RunFinished(status="stopped", was_unfinished=None):
            return Note("muted", "You stopped the agent here.", event)
        case (
            ev.JobStarted(call_id="")
            | ev.JobStarted(sandboxed=True)
            | ev.OptionsChanged(previous_model=str())
        ):
            return Note("muted", describe(event), event)
        case ev.CommitFinished() | ev.PushFinished() if event.problem:
            return Note("warning", describe(event), event)
        case ev.WorktreeAdded() | ev.WorktreeRemoved():
            return Note("muted", describe(event, limit=1000), event)
        case ev.CheckFinished(subject="exchange") if is_problem(event):
            return Note("warning", describe(event), event)
        case ev.ReviewFinished():
            return Note("muted", describe(event, limit=1000), event)
        case ev.Repaired():
            return Note("danger", describe(event), event)
    if is_noted(event):
        return Note("muted", describe(event), event)
    return None
