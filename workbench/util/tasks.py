"""Helpers for asyncio tasks that must neither be left half done nor hold up the window."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

_SLICE_SECONDS = 0.008


async def run_shielded(work: Coroutine[Any, Any, T]) -> T:
    """Lets `work` finish even when the caller is cancelled, then passes the cancellation on."""
    task = asyncio.ensure_future(work)
    cancelled = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            cancelled = True
    result = task.result()
    if cancelled:
        raise asyncio.CancelledError
    return result


async def run_all(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Runs the coroutines concurrently. None outlives this call, and the first error is raised unwrapped."""
    if len(coroutines) == 1:
        await coroutines[0]
        return
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    """Yields the items, and lets the window run whenever a few milliseconds have been spent on them."""
    started = time.monotonic()
    for item in items:
        if time.monotonic() - started > _SLICE_SECONDS:
            await asyncio.sleep(0.001)  # Unlike a sleep of 0, this lets Qt handle its own events.
            started = time.monotonic()
        yield item
