"""The messages of a run that are loaded for display, and the paging that loads earlier and later ones."""

import asyncio
from typing import NamedTuple

from workbench.core import events as ev
from workbench.core.event_text import is_noted
from workbench.store.log_reader import END, RunLog
from workbench.ui.conversation.message_item import MessageItem

_PAGE_SIZE = 20
_MAX_MESSAGES = 80
_MAX_CHARACTERS = 200_000


class _Page(NamedTuple):
    messages: list[MessageItem]
    has_earlier: bool
    # The first event after the page.
    next_seq: int
    # Selects the branch that the page is from.
    upto: int


class ConversationModel:
    """Holds a few screens of messages at most. The rest stays in the log until the user scrolls there."""

    def __init__(self) -> None:
        self._stored: list[MessageItem] = []
        self._streaming: MessageItem | None = None
        self.has_earlier = False
        # The first event that is not loaded yet, or None if the loaded messages reach the end of the run.
        self._next_seq: int | None = None
        self._last_seq = 0
        # Whether the view stays at the end as the conversation grows.
        self.is_following = True
        # It is less than END while the conversation is shown as it was before a rewind.
        self.upto = END
        # The message that the user last clicked or went to, and whether the view has yet to scroll there.
        self.selected: MessageItem | None = None
        self.wants_scroll = False
        # The text to select in that message once the view has scrolled there.
        self.highlight = ""

    @property
    def has_later(self) -> bool:
        return self._next_seq is not None

    @property
    def current_message(self) -> MessageItem | None:
        """The message that "this message" means in the menus: the selected one, or else the last prompt."""
        if self.selected in self._stored:
            return self.selected
        for message in reversed(self._stored):
            if message.role == "user":
                return message
        return None

    @property
    def current_seq(self) -> int:
        """The `seq` of `current_message`, or 0 if there is none."""
        message = self.current_message
        if message is None:
            return 0
        return message.seq or 0

    @property
    def has_room(self) -> bool:
        """Whether another page can be loaded without dropping any message."""
        return len(self._stored) + _PAGE_SIZE <= _MAX_MESSAGES

    @property
    def shown(self) -> list[MessageItem]:
        if self._streaming and not self.has_later and self.upto == END:
            return [*self._stored, self._streaming]
        return self._stored

    def apply(self, event: ev.Event) -> None:
        """Update the messages with an event that has just happened."""
        self._last_seq = event.seq or self._last_seq
        is_main_agent = not event.agent
        if isinstance(event, ev.TextDelta | ev.ThinkingDelta | ev.ToolInputDelta):
            if is_main_agent:
                if self._streaming is None:
                    self._streaming = MessageItem("assistant")
                self._streaming.apply(event)
            return
        streamed = None
        if is_main_agent and isinstance(event, ev.ReplyFinished | ev.RequestRetrying | ev.RunFinished):
            streamed = self._streaming
            self._streaming = None
        if self.upto != END or self.has_later:
            return
        is_message = is_main_agent and isinstance(event, ev.UserMessage | ev.ReplyFinished)
        if is_message and not self.is_following and self._is_full():
            self._next_seq = event.seq  # Making room would take away what the user is reading.
            return
        _add_event(self._stored, event, streamed)
        if is_message:
            self._drop_earliest()

    def _is_full(self) -> bool:
        if len(self._stored) > _MAX_MESSAGES:
            return True
        if len(self._stored) <= 2 * _PAGE_SIZE:  # Paging needs two pages, however long their messages are.
            return False
        return sum(len(message.text) for message in self._stored) > _MAX_CHARACTERS

    def _drop_earliest(self) -> None:
        while self._is_full():
            if not self.is_following and len(self._stored) <= _MAX_MESSAGES + 1:
                return
            del self._stored[0]
            self.has_earlier = True

    async def load(self, log: RunLog, last_seq: int, around: int | None = None) -> None:
        """Load the end of the run, or the messages around the event `around`, and select its message."""
        self._last_seq = max(self._last_seq, last_seq)
        page = await asyncio.to_thread(_read_page_around, log, last_seq, around)
        self._stored = page.messages
        self.has_earlier = page.has_earlier
        self._next_seq = page.next_seq
        self.upto = page.upto
        if page.next_seq > min(last_seq, page.upto):
            await self._catch_up(log)
        self.is_following = around is None
        self.wants_scroll = around is not None
        self.selected = None
        if around:
            self._select_message_holding(around)

    def _select_message_holding(self, seq: int) -> None:
        for message in reversed(self._stored):
            if (message.seq or 0) <= seq:
                self.selected = message
                message.expand(seq)
                return

    def select(self, seq: int) -> bool:
        """Select a message, and return whether it is loaded. END stands for the one that is streaming."""
        for message in self.shown:
            if (message.seq or END) == seq:
                self.selected = message
                self.is_following = False
                self.wants_scroll = True
                self.highlight = ""
                return True
        return False

    def show_partial_reply(self, deltas: list[ev.Event]) -> None:
        for delta in deltas:
            self.apply(delta)

    async def load_earlier(self, log: RunLog) -> None:
        first = self._stored[0]
        page = await asyncio.to_thread(_read_page_before, log, first.seq or 0, self.upto)
        if self._stored[0] is not first:  # The messages changed while the log was being read.
            return
        self._stored = page.messages + self._stored
        self.has_earlier = page.has_earlier
        while self._is_full():
            dropped = self._stored.pop()
            self._next_seq = dropped.seq

    async def load_later(self, log: RunLog) -> None:
        if self._next_seq is None:
            return
        seqs = await asyncio.to_thread(log.messages_after, self._next_seq, _PAGE_SIZE, upto=self.upto)
        if len(seqs) < _PAGE_SIZE:
            await self._catch_up(log)
        else:
            await self._load_through(log, seqs[-1] - 1)
        self._drop_earliest()

    async def _load_through(self, log: RunLog, last_seq: int) -> None:
        assert self._next_seq is not None
        events = await asyncio.to_thread(log.branch, self._next_seq, last_seq, upto=self.upto)
        for event in events:
            _add_event(self._stored, event)
        self._next_seq = last_seq + 1

    async def _catch_up(self, log: RunLog) -> None:
        # More may happen while the log is being read.
        while self._next_seq is not None and self._next_seq <= self._last_seq:
            await self._load_through(log, self._last_seq)
        self._next_seq = None


def _add_event(messages: list[MessageItem], event: ev.Event, streamed: MessageItem | None = None) -> None:
    """Start a new message with the event, or apply it to the last message.

    `streamed` is the item that showed a reply while it streamed. It is reused, so that the view keeps it.
    """
    if isinstance(event, ev.UserMessage):
        messages.append(MessageItem("user", event.seq, event.message.text, media=tuple(event.message.media)))
        return
    if isinstance(event, ev.ReplyFinished) and messages:
        messages[-1].remove_retry_note(event.agent)
    if isinstance(event, ev.ReplyFinished) and not event.agent:
        reply = streamed or MessageItem("assistant")
        reply.finish(event)
        messages.append(reply)
        return
    # The user's own call gets an item without text, and so does a note that has no message to go under.
    is_own_call = isinstance(event, ev.UserCalled) and not (event.mention and messages)
    if is_own_call or (not messages and is_noted(event)):
        messages.append(MessageItem("assistant", event.seq))
    if messages:
        _message_about(event, messages).apply(event)


def _message_about(event: ev.Event, messages: list[MessageItem]) -> MessageItem:
    """An ACP agent goes on while a call is open, so the call may be in an earlier message than the last."""
    call_ids = () if event.agent else ev.call_ids_of(event)
    if call_ids and call_ids[0] not in messages[-1].calls:
        for message in reversed(messages):
            call = message.calls.get(call_ids[0])
            if call and call.result is None:
                return message
    return messages[-1]


def _read_page_around(log: RunLog, last_seq: int, around: int | None) -> _Page:
    """Read the page that has the event `around` in its middle, or else the last page."""
    if not around:
        return _read_page_before(log, last_seq + 1, END)
    upto = log.branch_holding(around)
    later = log.messages_after(around, _PAGE_SIZE // 2, upto=upto)
    if len(later) == _PAGE_SIZE // 2:
        return _read_page_before(log, later[-1], upto)
    return _read_page_before(log, min(last_seq, upto) + 1, upto)


def _read_page_before(log: RunLog, seq: int, upto: int) -> _Page:
    earlier = log.messages_before(seq, _PAGE_SIZE + 1, upto=upto)
    has_earlier = len(earlier) > _PAGE_SIZE
    first_seq = earlier[_PAGE_SIZE - 1] if has_earlier else 1
    messages: list[MessageItem] = []
    for event in log.branch(first_seq, seq - 1, upto=upto):
        _add_event(messages, event)
    return _Page(messages, has_earlier, next_seq=seq, upto=upto)
