"""Runs a user's code where it can hold up neither the window nor the end of the process."""

import asyncio
import concurrent.futures
import inspect
import threading
from collections.abc import Awaitable, Callable

from workbench.core.errors import cause_of


async def run_apart(function: Callable[[], object], seconds: float) -> str | None:
    """Returns what went wrong, if anything. Raises TimeoutError, and abandons a thread that is stuck."""
    outcome: concurrent.futures.Future[str | None] = concurrent.futures.Future()

    async def bounded(work: Awaitable[object]) -> None:
        # Later than the caller's limit, which decides; this only ends what can be ended.
        await asyncio.wait_for(work, seconds + 0.1)

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            if inspect.isawaitable(result := function()):
                asyncio.run(bounded(result))
        except BaseException as error:  # `sys.exit` in a hook ends only the hook.
            outcome.set_result(cause_of(error))
        else:
            outcome.set_result(None)

    threading.Thread(target=run, name="hook", daemon=True).start()
    return await asyncio.wait_for(asyncio.wrap_future(outcome), seconds)
