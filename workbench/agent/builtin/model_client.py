"""Makes an agent's requests to its model: builds each one, logs it, and retries it if it fails."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from workbench.agent.builtin.connection import ModelConnection, ModelConnector
from workbench.agent.builtin.mcp_context import remind_of_deferred_tools, remind_of_instructions, split_tools
from workbench.agent.builtin.streaming import stream_reply
from workbench.agent.builtin.system_prompt import short_prompt
from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.project.tool_filter import ToolFilter
from workbench.agent.redactor import Redactor
from workbench.agent.services import Services
from workbench.agent.state.journal import Journal
from workbench.core import events as ev
from workbench.core.errors import ConnectionRefusedByServerError, DamagedBlobError, ProviderError
from workbench.core.messages import Message
from workbench.core.options import Options
from workbench.core.provider import CHARACTERS_PER_TOKEN, MEDIA_MARK, estimated_tokens, with_media
from workbench.core.tool import ToolDefinition
from workbench.hooks import HookEvent
from workbench.providers.errors import refusal_error, retry_delay
from workbench.store.blobs import Blobs
from workbench.tools.mcp.deferred import SplitTools
from workbench.util.tasks import in_slices
from workbench.workspace.checkpoints.tree import content_unless_lost

_TURNS_PER_BATCH = 50
# A server names one fault at a time, so one request may have to be changed several times.
_MAX_ADAPTATIONS = 20
_REQUEST_HOOK_EVENTS = (HookEvent.PRE_TURN, HookEvent.TOOL_DEFINITION, HookEvent.BEFORE_PROVIDER_REQUEST)


@dataclass(frozen=True)
class ModelClient:
    journal: Journal
    services: Services
    connector: ModelConnector
    hooks: HookRunner
    tool_filter: ToolFilter
    redact: Redactor
    # The options in which a subagent's model differs from the run's.
    option_overrides: Mapping[str, object]

    @property
    def options(self) -> Options:
        return self.journal.summary.options.changed(**self.option_overrides)

    async def connect(self) -> ModelConnection:
        connection = await self.connector.connect(self.options)
        self.redact.add(connection.provider.redacted)
        return connection

    async def count_fixed_characters(self) -> int:
        """Returns the size of what every request carries: the system prompt and the tools."""
        tools = await self.tool_filter.offered_tools(self.options)
        _, deferred = self._split([tool.definition for tool in tools], await self.connect())
        sizes = [tool.estimated_characters for tool in tools if tool.name not in deferred]
        return len(system_prompt_for(self.journal, self.options)) + sum(sizes)

    async def request_reply(self) -> ev.ReplyFinished:
        """Returns the next reply of the conversation, once it is in the log."""
        connection = await self.connect()
        if not connection.has_encoded_history:
            await self._encode_history(connection)
            connection.has_encoded_history = True
        turn = self.journal.summary.turns + 1
        return await self._send_with_retries(connection, lambda: self._prepare_request(connection, turn))

    async def request_side_reply(self, purpose: str, system_prompt: str, text: str) -> str:
        """Makes a request without tools, outside the conversation. `purpose` is its agent in the log."""
        journal = self.journal.for_agent(purpose)
        client = replace(self, journal=journal, hooks=self.hooks.for_agent(journal))
        connector = ModelConnector(self.services, journal.log.id)
        connection = await connector.connect(self.options.changed(web_search=False))

        async def prepare() -> bytes:
            payload, _ = await client.hooks.run_python_hooks(
                HookEvent.BEFORE_PROVIDER_REQUEST, provider_messages=[Message.of("user", text)]
            )
            fragments = connection.provider.encode(system_prompt, payload.provider_messages, [])
            return await client._log_request(
                connection, fragments, b"".join(fragments), journal.summary.turns
            )

        reply = await client._send_with_retries(connection, prepare)
        if reply.refusal:
            raise refusal_error(reply.refusal)
        if reply.partial or not reply.message.text.strip():
            raise ProviderError("empty_reply", "The model's reply was empty, or went round in circles.")
        return reply.message.text.strip()

    async def _send_with_retries(
        self, connection: ModelConnection, prepare_request: Callable[[], Awaitable[bytes]]
    ) -> ev.ReplyFinished:
        body = await prepare_request()
        failures = 0
        adaptations = 0
        while True:
            try:
                reply = await stream_reply(self.journal, connection, body)
                break
            except ProviderError as error:
                self.hooks.start_observers(HookEvent.AFTER_PROVIDER_RESPONSE, provider_error=str(error))
                if adaptations < _MAX_ADAPTATIONS and await self._adapt_to(error, connection):
                    adaptations += 1
                    body = await prepare_request()
                    continue
                failures += 1
                if not await self._wait_to_retry(error, connection, failures):
                    raise
                if error.kind == "bad_generation":
                    text = f"Your last reply was discarded. {error}"
                    self.journal.emit(ev.ReminderAdded(source="bad call", text=text))
                    self.journal.emit(ev.Notice(text="The model is told, and asked again."))
                    body = await prepare_request()
        self.hooks.start_observers(HookEvent.AFTER_PROVIDER_RESPONSE, **hook_fields(reply))
        if not connection.has_asked_for_context_window:
            await self._after_first_reply(connection, reply)
        return reply

    async def _adapt_to(self, error: ProviderError, connection: ModelConnection) -> bool:
        """Takes out of the next request what the server has refused. Returns False if there is nothing."""
        blobs = {media.blob for message in self.journal.transcript.messages for media in message.media}
        sizes = await asyncio.to_thread(_sizes_of, blobs, self.services.store.blobs) if blobs else {}
        adaptation = connection.provider.adapt(error, sizes)
        if adaptation is None:
            return False
        self.journal.emit(ev.RequestRetrying(error=ev.Failure.of(error), delay=0))
        self.journal.emit(adaptation)
        if adaptation.text:
            self.journal.notify_once(adaptation.text)
        return True

    async def _wait_to_retry(self, error: ProviderError, connection: ModelConnection, failures: int) -> bool:
        """Waits until the request may be sent again. Returns False at once if it should not be."""
        retries = self.journal.summary.options.retries
        answered = self.journal.main_transcript.last_answered_request
        if isinstance(error, ConnectionRefusedByServerError) and answered:
            # The address is right, so the server is probably restarting.
            error.retryable = answered.url == connection.provider.url
        delay = retry_delay(error, failures, retries)
        if error.kind == "bad_generation" and failures <= retries:
            delay = 0
        if delay is None:
            return False
        self.journal.emit(
            ev.RequestRetrying(
                error=ev.Failure.of(error), delay=delay, attempt=failures + 1, attempts=retries + 1
            )
        )
        await asyncio.sleep(delay)
        return True

    async def _after_first_reply(self, connection: ModelConnection, reply: ev.ReplyFinished) -> None:
        """Asks the server for its context window, which it may know only once the model is loaded."""
        connection.has_asked_for_context_window = True
        connection.context_window, warning = await connection.provider.context_window_info()
        if warning:
            self.journal.emit(ev.Notice(text=warning))
        if connection.options.max_cost and reply.cost is None:
            self.journal.emit(
                ev.Notice(text="This model's price is unknown, so the cost limit cannot stop it.")
            )

    async def _tool_definitions(self) -> list[ToolDefinition]:
        return [tool.definition for tool in await self.tool_filter.offered_tools(self.options)]

    def _split(self, tools: Sequence[ToolDefinition], connection: ModelConnection) -> SplitTools:
        return split_tools(
            self.journal, tools, connection.provider.max_tools, connection.known_context_window
        )

    async def _encode_history(self, connection: ModelConnection) -> None:
        """Encodes a long run in batches, so that its first request does not stall the window."""
        messages = self.journal.transcript.messages
        system_prompt = system_prompt_for(self.journal, connection.options)
        tools, _ = self._split(await self._tool_definitions(), connection)
        reply_indexes = [index for index, message in enumerate(messages) if message.role == "assistant"]
        async for end in in_slices(reply_indexes[_TURNS_PER_BATCH::_TURNS_PER_BATCH]):
            self.journal.writer.store_start(connection.provider.encode(system_prompt, messages[:end], tools))

    async def _prepare_request(self, connection: ModelConnection, turn: int) -> bytes:
        """Lets the hooks shape the request, logs it, and returns its body."""
        journal = self.journal
        tools, messages = await self._run_request_hooks(turn)
        # This follows the hooks, so that a tool which one of them removes cannot be loaded either.
        count_before = len(journal.transcript.messages)
        remind_of_instructions(journal, self.tool_filter.toolset.servers, tools, self.redact)
        tools, deferred = self._split(tools, connection)
        remind_of_deferred_tools(journal, deferred)
        messages += journal.transcript.messages[count_before:]
        tools, notices = connection.provider.select_tools(tools)
        for notice in notices:
            journal.notify_once(notice)
        tool_names = tuple(tool.name for tool in tools)
        cache_break = self._find_cache_break(connection, messages, tool_names)
        if journal.agent:  # Another subagent may have taken this turn's number meanwhile.
            turn = max(turn, journal.summary.turns + 1)
        while True:
            if connection.lost_media:
                messages = [message.without_media(connection.lost_media) for message in messages]
            fragments = connection.provider.encode(
                system_prompt_for(journal, connection.options), messages, tools
            )
            joined = b"".join(fragments)
            self._warn_of_unsent_media(connection, messages if cache_break else _since_last_reply(messages))
            self._warn_of_size(connection, joined)
            try:
                return await self._log_request(
                    connection, fragments, joined, turn, tool_names, cache_break, deferred
                )
            except DamagedBlobError as error:
                lost = {
                    media.name for message in messages for media in message.media if media.blob == error.name
                }
                if not lost:
                    raise
                connection.lost_media.add(error.name)
                cache_break = "an attachment was lost"
                for name in lost:
                    journal.notify_once(self.redact(f"The stored copy of {name} is lost; attach it again."))

    async def _run_request_hooks(self, turn: int) -> tuple[list[ToolDefinition], list[Message]]:
        """Returns the tools and the messages as the hooks leave them."""
        transcript = self.journal.transcript
        number = self.journal.summary.requests + 1
        tools = await self._tool_definitions()
        messages = list(transcript.messages)
        for event in _REQUEST_HOOK_EVENTS:
            count_before = len(transcript.messages)
            payload, _ = await self.hooks.run_python_hooks(
                event, request=number, turn=turn, tools=tools, provider_messages=messages
            )
            tools = payload.tools
            injected = transcript.messages[count_before:]
            messages = payload.provider_messages + injected
        return tools, messages

    def _find_cache_break(
        self, connection: ModelConnection, messages: list[Message], tool_names: tuple[str, ...]
    ) -> str | None:
        """Says why this request does not extend the last one, or returns None if it does."""
        transcript = self.journal.transcript
        last = transcript.last_request
        if messages != transcript.messages:
            return "a hook replaced the messages"
        if last is None:
            return None
        if (last.model, last.url) != (connection.options.model, connection.provider.url):
            return "the model changed"
        if last.tools != tool_names:
            return "the tools changed"
        if transcript.replaced_at > (last.seq or 0):
            return "older turns were summarised, or changed to suit the server"
        return None

    def _warn_of_unsent_media(self, connection: ModelConnection, new_messages: Sequence[Message]) -> None:
        all_media = [media for message in new_messages for media in message.media]
        names = [media.name for media in all_media if not connection.provider.accepts_media(media)]
        if names:
            text = f"This model cannot take {', '.join(names)}; it is only told the name."
            self.journal.emit(ev.Notice(text=text))

    def _warn_of_size(self, connection: ModelConnection, body: bytes) -> None:
        """Warns of the first request that is larger than the context window."""
        window = connection.known_context_window
        last = self.journal.transcript.last_request
        if not window or (last and last.size // CHARACTERS_PER_TOKEN > window):
            return
        size = estimated_tokens(body)
        if size.tokens > window:
            text = f"This request is {size}, and the model's context holds {window:,}."
            self.journal.emit(ev.Notice(text=f"{text} The server may refuse it, or drop its start."))

    async def _log_request(
        self,
        connection: ModelConnection,
        fragments: list[bytes],
        joined_fragments: bytes,
        turn: int,
        tool_names: tuple[str, ...] = (),
        cache_break: str | None = None,
        deferred_tools: tuple[str, ...] = (),
    ) -> bytes:
        """Logs a request, and returns the body to send."""
        journal = self.journal
        body = await fill_in_media(joined_fragments, self.services.store.blobs)
        journal.emit(
            ev.RequestStarted(
                number=journal.summary.requests + 1,
                turn=turn,
                model=connection.options.model,
                url=connection.provider.url,
                size=len(body),
                fragments=journal.writer.store_fragments(fragments),
                tools=tool_names,
                deferred_tools=deferred_tools or None,
                cache_break=cache_break,
            )
        )
        return body


def system_prompt_for(journal: Journal, options: Options) -> str:
    """Returns the system prompt of the agent's next request."""
    prompt = journal.transcript.system_prompt
    if options.compact and not journal.agent:
        return short_prompt(journal.summary.folder, prompt)
    return prompt.text


async def fill_in_media(body: bytes, blobs: Blobs) -> bytes:
    """Puts the content of each attachment in the place of its mark."""
    if MEDIA_MARK not in body:
        return body
    return await asyncio.to_thread(with_media, body, blobs.get)


def _sizes_of(names: Iterable[str], blobs: Blobs) -> dict[str, int]:
    return {name: len(content_unless_lost(blobs, name) or b"") for name in names}


def hook_fields(reply: ev.ReplyFinished) -> dict[str, object]:
    """Returns the fields of a hook's payload that describe a reply."""
    return {
        "assistant_text": reply.message.text,
        "thinking_text": reply.message.thinking,
        "tool_requests": reply.message.calls,
        "usage": reply.usage,
    }


def _since_last_reply(messages: Sequence[Message]) -> list[Message]:
    return list(takewhile(lambda message: message.role != "assistant", reversed(messages)))
