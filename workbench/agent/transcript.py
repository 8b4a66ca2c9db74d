"""The model's side of a run, folded from its events."""

from collections.abc import Iterable
from pathlib import PurePath

from workbench.core import events as ev
from workbench.core.messages import Message, ToolCall, ToolResult
from workbench.core.proposals import EditProposal


class Transcript:
    def __init__(self, agent: str | None = None) -> None:
        self.agent, self.seq = agent, 0
        self.folder = self.system_prompt = ""
        self.messages: list[Message] = []
        # The last reply's calls that have no result yet, and which of them had begun.
        self.open_calls: dict[str, ToolCall] = {}
        self.started: dict[str, ev.ToolStarted] = {}
        self.question: ev.ApprovalRequested | None = None
        self.last_request: ev.RequestStarted | None = None
        # By path, the digest of each file as the model knows it.
        self.seen: dict[str, str] = {}
        # By source, the text last appended, so that a reminder is repeated only when it changes.
        self.reminded: dict[str, str] = {}
        # The last prompt, for as long as the model has not begun to answer it.
        self.unanswered: str | None = None
        self.is_complete, self.is_paused = True, False
        # Where the next command starts, if not in the folder.
        self.directory = ""
        # By call: what a preview would change. And the jobs whose end the model has not heard of.
        self.rehearsed: dict[str, EditProposal] = {}
        self.untold_jobs: list[ev.JobFinished] = []
        # The prompts that no request has carried yet, and how things stood before them.
        self.unsent: list[ev.UserMessage] = []
        self._was_complete = True
        self._results: dict[str, Message | None] = {}
        self._held: list[Message] = []

    def fold(self, event: ev.Event) -> None:
        self.seq = event.seq or self.seq
        if event.agent != self.agent:
            return
        match event:
            case ev.RunCreated() | ev.FolderChanged() | ev.Imported():
                self._move(event)
            case ev.Compacted():
                self.messages, self.reminded = list(event.messages), {}
            case ev.UserMessage():
                self._append(event.message)
                self._was_complete = self._was_complete if self.unsent else self.is_complete
                self.unsent.append(event)
                self.unanswered, self.is_complete = event.message.text, False
            case ev.MessageBlocked():
                self._take_out(event.message_seq)
            case ev.ReminderAdded():
                self._append(Message.of("reminder", event.text))
                self.reminded[event.source] = event.text
                self.is_complete = self.is_complete and event.source != "unfinished"
                self.untold_jobs = [] if event.source == "jobs" else self.untold_jobs
            case ev.JobFinished(is_told=False):
                self.untold_jobs.append(event)
            case ev.RequestStarted():
                self.last_request, self.unsent = event, []
            case ev.ReplyFinished() if event.paused or not event.message.is_empty:
                self.messages.append(event.message)
                self.unsent = []  # An imported run has no requests.
                self.open_calls = {call.id: call for call in event.message.calls}
                self._results = dict.fromkeys(self.open_calls)
                self.unanswered, self.is_complete = (
                    None,
                    not (self.open_calls or event.partial or event.paused),
                )
                self.is_paused = event.paused
            case _:
                self._fold_call(event)

    def _fold_call(self, event: ev.Event) -> None:
        match event:
            case ev.Rehearsed():
                self.rehearsed[event.call_id] = event.proposal
            case ev.ApprovalRequested():
                self.question = event
            case ev.ApprovalAnswered() | ev.ApprovalWithdrawn():
                self.question = None
            case ev.ToolStarted():
                self.started[event.call_id], self.question = event, None
            case ev.ToolFinished() if event.call_id in self.open_calls:
                self._finish_call(event)

    def _move(self, event: ev.RunCreated | ev.FolderChanged | ev.Imported) -> None:
        """What the model knew of the old folder's files, it knows of the same names in the new one."""
        old, new = PurePath(self.folder), PurePath(event.folder)
        inside = {path: digest for path, digest in self.seen.items() if PurePath(path).is_relative_to(old)}
        moved = {str(new / PurePath(path).relative_to(old)): digest for path, digest in inside.items()}
        self.seen = {path: digest for path, digest in moved.items() if ".." not in PurePath(path).parts}
        if self.messages and old != new:
            before = f", not {old}" if self.folder else ""
            text = f"The folder is now {new}{before}. Use the tools that you are offered now."
            self._append(Message.of("reminder", text))
        self.folder, self.system_prompt, self.directory = event.folder, event.system_prompt, ""
        self.rehearsed.clear()  # Those were changes to another folder.

    def _take_out(self, seq: int) -> None:
        blocked = [each.message for each in self.unsent if each.seq == seq]
        self.messages = [each for each in self.messages if not any(each is other for other in blocked)]
        self.unsent = [each for each in self.unsent if each.seq != seq]
        self.unanswered, self.is_complete = None, self._was_complete and not self.unsent

    def _append(self, message: Message) -> None:
        # Nothing may stand between calls and their results.
        (self._held if self.open_calls else self.messages).append(message)

    def _finish_call(self, event: ev.ToolFinished) -> None:
        self.seen |= event.seen
        self.started.pop(event.call_id, None)
        self.rehearsed.pop(event.call_id, None)
        self.directory = self.directory if event.directory is None else event.directory
        del self.open_calls[event.call_id]
        result = ToolResult(
            call_id=event.call_id,
            name=event.name,
            text=event.text,
            is_error=event.is_error,
            media=event.media,
        )
        self._results[event.call_id] = Message(role="tool", blocks=(result,))
        if not self.open_calls:
            self.messages += [*filter(None, self._results.values()), *self._held]
            self._held.clear()
            self.question = None


def status_after(events: Iterable[ev.Event]) -> ev.Ending:
    """Of a run that ends with these events because they were selected, not because anything stopped it."""
    transcript = Transcript()
    for event in events:
        transcript.fold(event)
    return "completed" if transcript.is_complete else "stopped"
