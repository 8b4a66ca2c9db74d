"""A request to an MCP server that is under way, and the questions that the server asks during it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar

from workbench.core.proposals import ActionProposal, Answer

# Asks the user, or returns None if nobody is there.
Ask = Callable[[ActionProposal], Awaitable[Answer | None]]

# Newer servers ask inside their answer to a call, so the question arrives in that call's own task.
_current_call: ContextVar["RunningCall | None"] = ContextVar("current MCP call", default=None)


class RunningCall:
    def __init__(self, ask: Ask | None, limit: asyncio.Timeout, seconds: float) -> None:
        self._ask = ask
        self._limit = limit
        self._seconds = seconds
        self._questions: list[asyncio.Future[Answer | None]] = []
        self._has_ended = False

    async def ask(self, proposal: ActionProposal) -> Answer | None:
        """The user's time does not count towards the call's limit, and the question ends with the call."""
        if self._ask is None or self._has_ended:
            return None
        self._limit.reschedule(None)
        question = asyncio.ensure_future(self._ask(proposal))
        self._questions.append(question)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
            if not self._has_ended:
                self._limit.reschedule(asyncio.get_running_loop().time() + self._seconds)
        return None if question.cancelled() else question.result()

    async def end(self) -> None:
        self._has_ended = True
        for question in self._questions:
            question.cancel()
        await asyncio.gather(*self._questions, return_exceptions=True)


class RunningCalls:
    """The calls that one server is working on."""

    def __init__(self) -> None:
        self._calls: list[RunningCall] = []

    @property
    def asking(self) -> RunningCall | None:
        """The call that a question is about. An older server does not say, so it is taken for the latest."""
        if _current_call.get() in self._calls:
            return _current_call.get()
        return self._calls[-1] if self._calls else None

    @asynccontextmanager
    async def running(self, ask: Ask | None, seconds: float) -> AsyncIterator[None]:
        """Raises TimeoutError if the block takes longer than `seconds`."""
        async with asyncio.timeout(seconds) as limit:
            call = RunningCall(ask, limit, seconds)
            self._calls.append(call)
            token = _current_call.set(call)
            try:
                yield
            finally:
                _current_call.reset(token)
                self._calls.remove(call)
                await call.end()
