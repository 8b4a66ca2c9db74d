"""Sends requests to an agent, and hands over what it says meanwhile, one thing at a time and in order."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar

import acp
from acp import schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from workbench.agent.acp.protocol.message_log import MessageLog
from workbench.agent.acp.protocol.process import AgentProcess
from workbench.core.base_model import describe_validation_error
from workbench.core.errors import AgentError
from workbench.util.text import one_line

M = TypeVar("M", bound=BaseModel)

START_SECONDS = 60
_AUTHENTICATION_REQUIRED = -32000
_CANCELLED = {"outcome": {"outcome": "cancelled"}}


class AgentRefusedError(AgentError):
    """The agent has answered a request with an error."""


class LoginNeededError(AgentError):
    kind = "auth"


class Listener(Protocol):
    @property
    def is_waiting_for_a_call(self) -> bool:
        """Whether the agent has a reason to be silent."""

    async def on_update(self, notification: schema.SessionNotification) -> None: ...

    async def on_permission_request(self, request: schema.RequestPermissionRequest) -> str | None:
        """Returns the id of the chosen option, or None to cancel."""


class _PermissionRequest(NamedTuple):
    request: schema.RequestPermissionRequest
    answer: asyncio.Future[str | None]


class AgentConnection:
    def __init__(self, name: str, process: AgentProcess, log: MessageLog) -> None:
        self.name = name
        self.log = log
        self._process = process
        # None only wakes the reader, since a request has been answered.
        self._inbox: asyncio.Queue[schema.SessionNotification | _PermissionRequest | None] = asyncio.Queue()
        self._open_questions: set[asyncio.Future[str | None]] = set()
        self._requests: set[asyncio.Task[Any]] = set()
        self._connection = Connection(self._on_message, process)

    async def _on_message(self, method: str, params: Any, is_notification: bool) -> object:
        if method == "session/update":
            # A kind of update that this version of the SDK does not know is in the log of raw messages.
            with suppress(ValidationError):
                self._inbox.put_nowait(_validated(schema.SessionNotification, params))
        elif method == "session/request_permission":
            request = _validated(schema.RequestPermissionRequest, params)
            answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
            self._open_questions.add(answer)
            answer.add_done_callback(self._open_questions.discard)
            self._inbox.put_nowait(_PermissionRequest(request, answer))
            option = await answer
            return _CANCELLED if option is None else {"outcome": {"outcome": "selected", "optionId": option}}
        elif not is_notification:
            # That includes `fs/write_text_file`, which opencode sends anyway. It would pass by the overlay.
            raise acp.RequestError.method_not_found(method)
        return None

    async def request(
        self, method: str, params: dict[str, Any], listener: Listener, silence_seconds: float | None = None
    ) -> dict[str, Any]:
        """Returns the result. Raises AgentError if the agent refuses, ends, or is silent for too long."""
        request = asyncio.create_task(self._connection.send_request(method, params))
        self._requests.add(request)
        request.add_done_callback(lambda _: self._inbox.put_nowait(None))
        seconds = silence_seconds or START_SECONDS
        while not request.done() or not self._inbox.empty():
            if not await self.handle_next(listener, None if listener.is_waiting_for_a_call else seconds):
                raise self.error(f"has sent nothing for {seconds:g} s")
        self._requests.discard(request)
        try:
            result = request.result()
        except acp.RequestError as error:
            raise self._refusal(method, error) from None
        except ConnectionError:
            await self.close(0 if self._process.problem else 1)
            raise self.error(self._process.problem or "has ended before it answered") from None
        return result if isinstance(result, dict) else {}

    async def handle_next(self, listener: Listener, seconds: float | None) -> bool:
        """Returns False if nothing came in that time."""
        try:
            async with asyncio.timeout(seconds):
                item = await self._inbox.get()
        except TimeoutError:
            return False
        if isinstance(item, _PermissionRequest):
            self.log.flush()
            if not item.answer.done():  # The agent can withdraw a request.
                option = await listener.on_permission_request(item.request)
                if not item.answer.done():
                    item.answer.set_result(option)
        elif item is not None:
            await listener.on_update(item)
            self.log.flush_if_full()
            await asyncio.sleep(0)
        return True

    def parse(self, model: type[M], result: dict[str, Any]) -> M:
        try:
            return _validated(model, result)
        except ValidationError as error:
            problem = one_line(describe_validation_error(error), 300)
            raise self.error(f"sent an answer that the protocol does not allow ({problem})") from None

    def error(self, what_happened: str) -> AgentError:
        message = f"The agent {self.name} {what_happened}."
        if output := self._process.last_output:
            message += f" Its last output:\n{output}"
        return AgentError(message)

    def _refusal(self, method: str, error: acp.RequestError) -> AgentError:
        reason = one_line(f"{error} {error.data or ''}", 1000)
        if error.code == _AUTHENTICATION_REQUIRED:
            return LoginNeededError(f"The agent {self.name} needs you to log in ({reason}).")
        return AgentRefusedError(f"The agent {self.name} answered {method} with an error: {reason}")

    async def cancel(self, session_id: str, seconds: float) -> None:
        """Gives the agent a moment to note the interruption in its session."""
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(seconds):
                await self._connection.send_notification("session/cancel", {"sessionId": session_id})
                for question in list(self._open_questions):
                    if not question.done():
                        question.set_result(None)
                if self._requests:
                    await asyncio.wait(self._requests)

    async def close(self, seconds_to_exit: float) -> None:
        await self._connection.close()
        await self._process.end(seconds_to_exit)
        await asyncio.gather(*self._requests, return_exceptions=True)


def _validated(model: type[M], data: object) -> M:
    return model.model_validate(data, context=acp.WIRE_VALIDATION_CONTEXT)
