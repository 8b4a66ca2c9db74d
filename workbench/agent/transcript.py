"""The model's side of a run, folded from its events."""

from workbench.core import events as ev
from workbench.core.messages import Message, ToolCall, ToolResult


class Transcript:
    def __init__(self) -> None:
        self.seq = 0
        self.system_prompt = ""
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
        self.is_complete = True
        self._results: dict[str, Message | None] = {}
        self._held: list[Message] = []

    def fold(self, event: ev.Event) -> None:
        self.seq = event.seq or self.seq
        match event:
            case ev.RunCreated():
                self.system_prompt = event.system_prompt
            case ev.UserMessage():
                self._append(event.message)
                self.unanswered, self.is_complete = event.message.text, False
            case ev.ReminderAdded():
                self._append(Message.of("reminder", event.text))
                self.reminded[event.source] = event.text
            case ev.RequestStarted():
                self.last_request = event
            case ev.ReplyFinished() if not event.message.is_empty:
                self.messages.append(event.message)
                self.open_calls = {call.id: call for call in event.message.calls}
                self._results = dict.fromkeys(self.open_calls)
                self.unanswered, self.is_complete = None, not self.open_calls and not event.partial
            case ev.ApprovalRequested():
                self.question = event
            case ev.ApprovalAnswered() | ev.ApprovalWithdrawn():
                self.question = None
            case ev.ToolStarted():
                self.started[event.call_id] = event
            case ev.ToolFinished():
                self._finish_call(event)

    def _append(self, message: Message) -> None:
        # Nothing may stand between calls and their results.
        (self._held if self.open_calls else self.messages).append(message)

    def _finish_call(self, event: ev.ToolFinished) -> None:
        self.seen |= event.seen
        self.started.pop(event.call_id, None)
        del self.open_calls[event.call_id]
        result = ToolResult(call_id=event.call_id, name=event.name, text=event.text, is_error=event.is_error)
        self._results[event.call_id] = Message(role="tool", blocks=(result,))
        if not self.open_calls:
            self.messages += [*filter(None, self._results.values()), *self._held]
            self._held.clear()
