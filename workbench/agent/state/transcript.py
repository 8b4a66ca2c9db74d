"""An agent's conversation with its model, computed from the run's events."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import NamedTuple

from workbench.agent.state.pinned_context import PinnedContext
from workbench.agent.state.reads_in_context import ReadsInContext, pointer_to
from workbench.core import events as ev
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.events.calls import MentionId
from workbench.core.messages import FinalAnswer, Message, TextBlock, ToolCall, ToolResultBlock, subject_of
from workbench.core.proposals import ActionProposal, Answer, EditProposal, Proposal
from workbench.core.system_prompt import SystemPrompt
from workbench.util.line_ranges import LineRanges, intersect_ranges


class SeenFile(NamedTuple):
    """The version of a file that the model has read or written, and the lines of it that it has not seen."""

    digest: str
    unseen: LineRanges = ()


class _UnreceivedRead(NamedTuple):
    """A read of a file, from the time of its result until the model's next reply."""

    path: str
    call_id: str
    seen_before: SeenFile | None


_ALL_LINES: LineRanges = ((0, sys.maxsize),)
_ENDS_OF_AN_EXCHANGE = (Decider.STOP, Decider.FAILURE, Decider.INTERRUPTION)


class TokenUsage(NamedTuple):
    """The server's count of a conversation's tokens, and the number of characters that it had then."""

    tokens: int = 0
    characters: int = 0


class AppliedCompaction(NamedTuple):
    event: ev.Compacted
    replaced_messages: list[Message]


class Transcript:
    """The messages that one agent's model is sent, and what the loop needs to know about them."""

    def __init__(self, agent: str | None) -> None:
        self.agent = agent
        # The number of the latest event that has been folded in.
        self.seq = 0
        self.folder = ""
        self.system_prompt = SystemPrompt()
        # For a subagent, this is the event that started it.
        self.started_by: ev.AgentStarted | None = None

        self.messages: list[Message] = []
        self.characters = 0
        self.last_usage = TokenUsage()
        self.last_request: ev.RequestStarted | None = None
        self.last_answered_request: ev.RequestStarted | None = None
        # Whether the last request had every message so far.
        self._is_all_sent = False
        self.pinned = PinnedContext()
        # The last reminder from each source, so that one is repeated only when it changes.
        self.reminders: dict[str, ev.ReminderAdded] = {}
        # The prompts that no request has carried yet.
        self.unsent_prompts: list[ev.UserMessage] = []
        # The last prompt, for as long as the model has not begun to answer it.
        self.unanswered_prompt: str | None = None
        # Whether the agent has nothing left to do.
        self.is_complete = True
        self._was_complete_before_prompt = True
        # Whether the server paused the last reply, or cut it off at its output limit.
        self.is_paused = False
        self.is_cut_off = False
        self.final_answer: FinalAnswer | None = None

        # The last reply's calls that have no result yet, and those of them that have begun, by their ids.
        self.open_calls: dict[str, ToolCall] = {}
        self.started_calls: dict[str, ev.ToolStarted] = {}
        # This is set while the open call is the user's own, such as a command typed after `!`.
        self.user_call: ev.UserCalled | None = None
        # This is set while the open call applies what an ACP agent has left in its overlay.
        self.is_applying_agents_changes = False
        # The mentions in the unsent prompts that have been read already.
        self.read_mentions: set[MentionId] = set()
        # Whether the user has denied one of the last reply's calls.
        self.has_denied_call = False
        # By call id, the parts of its question that the user has answered.
        self.answered_parts: dict[str, list[tuple[ActionProposal, Answer]]] = {}
        self._last_proposal: Proposal | None = None
        # By call id, the changes of a previewed command that still wait for their review.
        self.previews: dict[str, EditProposal] = {}
        # By call id, a subagent's answer that waits for the results of earlier calls.
        self.subagent_answers: dict[str, str] = {}
        # By call id, the results that PostToolUse hooks have yet to see.
        self.unchecked_results: dict[str, ev.ToolFinished] = {}
        self._unchecked_messages: dict[str, Message] = {}
        # Nothing may stand between calls and their results, so both wait here until the last call ends.
        self._pending_results: dict[str, Message | None] = {}
        self._pending_messages: list[Message] = []

        # By path, what the model knows of each file.
        self.seen_files: dict[str, SeenFile] = {}
        self._unreceived_reads: list[_UnreceivedRead] = []
        self._edit_call_ids: tuple[str, ...] = ()
        self._reads_in_context = ReadsInContext()
        # The directory in which the next command starts, or "" for the working folder.
        self.directory = ""
        # The background jobs whose end the model has not been told of.
        self.unreported_jobs: list[ev.JobFinished] = []

        self.requested_compaction: ev.CompactionRequested | None = None
        self.compactions: list[AppliedCompaction] = []
        self.is_compaction_undone = False
        # The number of the latest event that replaced messages instead of adding some.
        self.replaced_at = 0

    @property
    def ending(self) -> ev.Ending:
        """The status that the run has if it ends here."""
        return "completed" if self.is_complete else "stopped"

    @property
    def files_read_in_this_reply(self) -> set[str]:
        """The paths of which the last reply's calls have shown something new. The model wrote it unaware."""
        return {read.path for read in self._unreceived_reads}

    def earlier_read_of(self, seen: Mapping[str, str], text: str) -> int | None:
        """Returns the number of a result in the context that shows the same files with the same text."""
        # A hook that replaces a request's messages may have left that result out.
        if self.user_call or (self.last_request and self.last_request.cache_break):
            return None
        return self._reads_in_context.find(seen, text)

    def was_reminded(self, source: str, state: str) -> bool:
        """Says whether the last reminder from that source reported that state."""
        return source in self.reminders and self.reminders[source].state == state

    def current_directory(self, working_folder: Path) -> Path:
        """Returns the directory in which this agent's next command starts."""
        return Path(self.directory) if self.directory else working_folder

    def fold(self, event: ev.Event) -> None:
        """Updates the transcript with the run's next event."""
        self.seq = event.seq or self.seq
        if isinstance(event, ev.AgentStarted) and event.child == self.agent:
            self.started_by = event
            self.system_prompt = SystemPrompt(event.system_prompt)
            self.is_complete = False
            self.pinned.request = [Message.of("user", event.prompt)]
            self._extend(self.pinned.request)
        elif event.agent == self.agent:
            self.pinned.fold(event)
            self._reads_in_context.fold(event)
            self._fold_message(event)
            self._fold_call(event)
            self._fold_compaction(event)

    def _fold_message(self, event: ev.Event) -> None:
        match event:
            case ev.FolderEvent():
                self._change_folder(event)
            case ev.UserMessage():
                self._add_prompt(event)
            case ev.MessageBlocked():
                self._remove_prompt(event.message_seq)
            case ev.ReminderAdded():
                self._add_reminder(event)
            case ev.JobFinished(is_told=False):
                self.unreported_jobs.append(event)
            case ev.RequestStarted():
                self.last_request = event
                self.unsent_prompts = []
                self.read_mentions = set()
                self.final_answer = None
                self._is_all_sent = True
            case ev.RequestAdapted():
                self._drop_refused_parts(event)
            case ev.ReplyFinished():
                self.last_answered_request = self.last_request
                if self._pending_results and self.open_calls and self.last_request and self.last_request.acp:
                    self._extend_reply(event.message)
                elif event.paused or not event.message.is_empty:
                    self._add_reply(event)

    def _drop_refused_parts(self, event: ev.RequestAdapted) -> None:
        if not event.dropped_media and not event.drops_reasoning:
            return
        changed = {}
        for message in self.messages:
            sendable = message.without_media(event.dropped_media, "is left out, since the server refused it")
            # A reply without an origin is sent like another model's, and so without its reasoning.
            if event.drops_reasoning and message.origin:
                sendable = sendable.model_copy(update={"origin": None})
            changed[id(message)] = sendable
        self.pinned.request = [changed.get(id(message), message) for message in self.pinned.request]
        self._replace([changed[id(message)] for message in self.messages])

    def _add_prompt(self, event: ev.UserMessage) -> None:
        self._append(event.message)
        if not self.unsent_prompts:
            self._was_complete_before_prompt = self.is_complete
        if self.is_complete:
            self.pinned.request = [event.message]
        else:
            self.pinned.request = [*self.pinned.request, event.message]
        self.unsent_prompts.append(event)
        self.unanswered_prompt = event.message.text
        self.is_complete = False
        self.final_answer = None

    def _remove_prompt(self, seq: int) -> None:
        blocked = [id(prompt.message) for prompt in self.unsent_prompts if prompt.seq == seq]
        self._replace([message for message in self.messages if id(message) not in blocked])
        self.pinned.request = [message for message in self.pinned.request if id(message) not in blocked]
        self.unsent_prompts = [prompt for prompt in self.unsent_prompts if prompt.seq != seq]
        self.unanswered_prompt = None
        self.is_complete = self._was_complete_before_prompt and not self.unsent_prompts

    def _add_reminder(self, event: ev.ReminderAdded) -> None:
        message = Message.of("reminder", event.text)
        if self._is_all_sent:
            message = message.model_copy(update={"follows_request": True})
        self._append(message)
        self.reminders[event.source] = event
        match event.source:
            case ev.ReminderSource.SLASH_COMMAND:
                self.pinned.request.append(message)
            case (
                ev.ReminderSource.STOP_HOOK
                | ev.ReminderSource.FAILED_CHECK
                | ev.ReminderSource.NOTE_FOR_AGENT
            ):
                self.is_complete = False
            case ev.ReminderSource.FINISHED_JOBS:
                self.unreported_jobs = []

    def _add_reply(self, event: ev.ReplyFinished) -> None:
        self._extend([event.message])
        self._unreceived_reads = []
        self._edit_call_ids = ()
        self.has_denied_call = False
        if event.usage.input_tokens:
            self.last_usage = TokenUsage(event.usage.total, self.characters)
        self.open_calls = {call.id: call for call in event.message.calls}
        self._pending_results = dict.fromkeys(self.open_calls)
        self.unsent_prompts = []  # An imported run has no request that would have cleared these.
        self.unanswered_prompt = None
        self.is_paused = event.paused
        self.is_complete = not (self.open_calls or event.partial or event.paused)
        self.is_cut_off = event.truncated

    def _extend_reply(self, more: Message) -> None:
        """An ACP agent goes on while its calls are open, but their results must follow one reply."""
        reply = self.messages[-1]
        self.messages[-1] = reply.model_copy(update={"blocks": (*reply.blocks, *more.blocks)})
        self.characters += more.estimated_characters
        for call in more.calls:
            self.open_calls[call.id] = call
            self._pending_results[call.id] = None

    def _change_folder(self, event: ev.FolderEvent) -> None:
        """Assumes that files of the same name in the new folder are those that the model has seen."""
        old, new = PurePath(self.folder), PurePath(event.folder)
        seen_files = {}
        for path, file in self.seen_files.items():
            if PurePath(path).is_relative_to(old):
                moved = new / PurePath(path).relative_to(old)
                if ".." not in moved.parts:
                    seen_files[str(moved)] = file
        self.seen_files = seen_files

        if self.messages and old != new:
            before = f", not {old}" if self.folder else ""
            text = f"The folder is now {new}{before}. Use the tools that you are offered now."
            self._append(Message.of("reminder", text))
        self.folder = event.folder
        self.system_prompt = event.prompt_in_sections()
        self.forget_old_folder()
        if isinstance(event, ev.Imported) and self.user_call:
            # The user who made that call is not this one.
            self.user_call = self.user_call.model_copy(update={"asks": True})

    def forget_old_folder(self) -> None:
        """Drops previews, which were changes to another folder and may come from somebody else's log."""
        self.previews = {}
        self.directory = ""

    def _fold_call(self, event: ev.Event) -> None:
        match event:
            case ev.UserCalled():
                self.user_call = event
                self.open_calls = {event.call.id: event.call}
                self._pending_results = {}
            case ev.AcpChangesFound():
                self.is_applying_agents_changes = True
                self.open_calls = {event.call.id: event.call}
                self._pending_results = {}
            case ev.ApprovalRequested():
                self._last_proposal = event.proposal
            case ev.ApprovalAnswered() if event.call_ids:
                self._note_answer(event.call_ids[0], event.answer)
            case ev.EditsSettled():
                self._edit_call_ids = event.call_ids
            case ev.CommandPreviewed():
                self.previews[event.call_id] = event.proposal
            case ev.AgentFinished(call_id=str(call_id), answer=str(answer)):
                self.subagent_answers[call_id] = answer
            case ev.ToolStarted():
                self.started_calls[event.call_id] = event
            case ev.ToolFinished() if event.call_id in self.open_calls:
                self._finish_call(event)
            case ev.ResultChecked() if event.call_id in self.unchecked_results:
                result = self.unchecked_results.pop(event.call_id)
                message = self._unchecked_messages.pop(event.call_id)
                if event.replacement is not None:
                    self._replace_result(result, message, event.replacement)
            case ev.Unreadable(type="tool.finished", stored={"call_id": str(call_id)}):
                self._finish_unreadable_call(call_id)

    def _note_answer(self, call_id: str, answer: Answer) -> None:
        proposal = self._last_proposal
        if isinstance(proposal, ActionProposal) and proposal.about == "question":
            self.answered_parts.setdefault(call_id, []).append((proposal, answer))
        elif answer.runs_for_real:
            self.previews.pop(call_id, None)
        elif answer.is_denial:
            self.has_denied_call = True

    def _finish_unreadable_call(self, call_id: str) -> None:
        """Makes up a result, since servers refuse a conversation in which a call has none."""
        if call := self.open_calls.get(call_id):
            text = "The result of this call can no longer be read."
            self._finish_call(
                ev.ToolFinished(call_id=call_id, name=call.name, is_error=True, decided_by="", text=text)
            )

    def _finish_call(self, event: ev.ToolFinished) -> None:
        self._note_seen_files(event)
        self.started_calls.pop(event.call_id, None)
        self.previews.pop(event.call_id, None)
        self.subagent_answers.pop(event.call_id, None)
        self.answered_parts.pop(event.call_id, None)
        if event.directory is not None:
            self.directory = event.directory
        if event.last_word:
            self.final_answer = event.last_word

        call = self.open_calls.pop(event.call_id)
        message = self._result_message(call, event)
        self._pending_results[call.id] = message
        if event.awaits_hooks:
            self.unchecked_results[call.id] = event
            self._unchecked_messages[call.id] = message
        was_cut_short = DecidedBy.parse(event.decided_by).kind in _ENDS_OF_AN_EXCHANGE
        if self.user_call and self.user_call.mention and not was_cut_short:
            self.read_mentions.add(self.user_call.mention)
        self.user_call = None
        self.is_applying_agents_changes = False
        if not self.open_calls:
            self._extend([*filter(None, self._pending_results.values()), *self._pending_messages])
            self._pending_messages.clear()
            if self.final_answer:
                self.is_complete = True

    def _replace_result(self, result: ev.ToolFinished, old: Message, text: str) -> None:
        """No request has carried the old message, so this does not break the prompt cache."""
        block = old.blocks[0].model_copy(update={"text": text})
        if isinstance(block, ToolResultBlock):
            block = block.model_copy(update={"media": (), "metadata": None})
        new = old.model_copy(update={"blocks": (block,)})
        if self._pending_results.get(result.call_id) is old:
            self._pending_results[result.call_id] = new
        for index in reversed(range(len(self.messages))):
            if self.messages[index] is old:
                self.messages[index] = new
                self.characters += new.estimated_characters - old.estimated_characters
                break
        for path, digest in result.seen.items():
            self.seen_files[path] = SeenFile(digest, _ALL_LINES)

    def _result_message(self, call: ToolCall, event: ev.ToolFinished) -> Message:
        text = event.text
        if event.repeats:
            text = pointer_to(event.repeats)
        elif event.is_labelled:
            text += f"\n[This result is $v{event.value}.]"
        if self.is_applying_agents_changes:
            return Message.of("reminder", f"About the changes that you made to files: {text}")
        if self.user_call:
            subject = subject_of(call.args)
            if self.user_call.mention:
                heading = f"The user mentioned {subject}. This is the result of {call.name} for it:"
            else:
                heading = f"The user made this call themselves: {call.name} {subject}"
            return Message(role="reminder", blocks=(TextBlock(text=f"{heading}\n{text}"), *event.media))
        result = ToolResultBlock(
            call_id=call.id,
            # Servers pair a result with the name that the model used, whatever a repair made of it.
            name=call.name,
            text=text,
            is_error=event.is_error,
            media=event.media,
            metadata=event.metadata or None,
        )
        return Message(role="tool", blocks=(result,))

    def _note_seen_files(self, event: ev.ToolFinished) -> None:
        for path, digest in event.seen.items():
            unseen = (event.unseen or {}).get(path, ())
            earlier = self.seen_files.get(path)
            if earlier and earlier.digest == digest:  # The pages of one version add up.
                unseen = intersect_ranges(earlier.unseen, unseen)
            self.seen_files[path] = SeenFile(digest, unseen)
            if self.seen_files[path] != earlier and event.call_id not in self._edit_call_ids:
                self._unreceived_reads.append(_UnreceivedRead(path, event.call_id, earlier))

    def _forget_reads_lost_in_compaction(self, old_messages: list[Message]) -> None:
        """A result that was summarised or cut before the model received it does not count as seen."""
        latest_results = {}
        for message in old_messages:
            for block in message.blocks:
                if isinstance(block, ToolResultBlock):
                    latest_results[block.call_id] = message
        for read in reversed(self._unreceived_reads):
            seen = self.seen_files.get(read.path)
            if seen is None or latest_results.get(read.call_id) in self.messages:
                continue
            if read.seen_before and read.seen_before.digest == seen.digest:
                self.seen_files[read.path] = read.seen_before
            else:
                self.seen_files[read.path] = SeenFile(seen.digest, _ALL_LINES)

    def _fold_compaction(self, event: ev.Event) -> None:
        match event:
            case ev.CompactionRequested():
                self.requested_compaction = event
            case ev.CompactionSkipped() | ev.RunFinished(status="stopped"):
                self.requested_compaction = None
            case ev.Compacted():
                self._apply_compaction(event)
            case ev.SummaryEdited() if self.compactions:
                self._replace([event.message, *self.messages[1:]])
            case ev.CompactionUndone() if self.compactions:
                compaction = self.compactions.pop()
                later_messages = self.messages[len(compaction.event.messages) :]
                self._replace([*compaction.replaced_messages, *later_messages])
                self.is_compaction_undone = True

    def _apply_compaction(self, event: ev.Compacted) -> None:
        first_kept = len(self.messages) - event.kept
        self.compactions.append(AppliedCompaction(event, self.messages[:first_kept]))
        # The current request differs from equal, earlier prompts only by identity, which the log loses.
        request = self.pinned.request
        replacement = []
        for message in event.messages:
            replacement.append(request[request.index(message)] if message in request else message)
        old_messages = self.messages
        self._replace([*replacement, *old_messages[first_kept:]])
        self._forget_reads_lost_in_compaction(old_messages)

        self.reminders = {
            source: reminder for source, reminder in self.reminders.items() if source in event.kept_reminders
        }
        self.requested_compaction = None
        self.is_compaction_undone = False

    def _replace(self, messages: list[Message]) -> None:
        self.messages = []
        self.characters = 0
        self.last_usage = TokenUsage()
        self.replaced_at = self.seq
        self._reads_in_context = ReadsInContext()
        self._extend(messages)

    def _extend(self, messages: list[Message]) -> None:
        self.messages += messages
        self._is_all_sent = False
        self.characters += sum(message.estimated_characters for message in messages)

    def _append(self, message: Message) -> None:
        if self.open_calls:
            self._pending_messages.append(message)
        else:
            self._extend([message])


def build_transcript(events: Iterable[ev.Event], agent: str | None = None) -> Transcript:
    """Returns an agent's transcript as it is after those events."""
    transcript = Transcript(agent)
    for event in events:
        transcript.fold(event)
    return transcript


def status_after(events: Iterable[ev.Event]) -> ev.Ending:
    """Returns the status of a run that was cut to these events, as by a fork or an import."""
    return build_transcript(events).ending
