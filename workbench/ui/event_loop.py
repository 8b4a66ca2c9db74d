"""Runs asyncio on Qt's event loop.

No code may start a nested Qt event loop, such as `QDialog.exec`, because that kills the other tasks.
"""

import asyncio
import math
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimerEvent
from PySide6.QtWidgets import QApplication
from qasync import QEventLoop

from workbench.core.errors import WorkbenchError

# Qt takes a timer's interval as a 32-bit integer.
_MAX_TIMER_MS = 2**31 - 1


class _Clock(QObject):
    """Runs each asyncio timer on a precise Qt timer."""

    def __init__(self) -> None:
        super().__init__()
        # The key is the id of the Qt timer.
        self.handles: dict[int, asyncio.TimerHandle] = {}
        # The key is `id(handle)`, because different handles can compare equal.
        self._timer_ids: dict[int, int] = {}

    def add(self, handle: asyncio.TimerHandle, seconds: float) -> None:
        milliseconds = math.ceil(max(seconds, 0) * 1000)
        timer_id = self.startTimer(min(milliseconds, _MAX_TIMER_MS), Qt.TimerType.PreciseTimer)
        self.handles[timer_id] = handle
        self._timer_ids[id(handle)] = timer_id

    def remove(self, handle: asyncio.TimerHandle) -> None:
        timer_id = self._timer_ids.pop(id(handle), None)
        if timer_id is not None:
            self.killTimer(timer_id)
            del self.handles[timer_id]

    def timerEvent(self, event: QTimerEvent) -> None:
        if handle := self.handles.get(event.timerId()):
            self.remove(handle)
            handle._run()


class _Loop(QEventLoop):  # type: ignore[misc]
    """This is qasync's loop with different timers.

    Those of qasync are coarse, and stay registered after being cancelled. One HTTP stream leaves thousands.
    """

    def __init__(self) -> None:
        self.clock = _Clock()
        super().__init__(QApplication.instance())
        self.set_default_executor(ThreadPoolExecutor(thread_name_prefix="workbench"))

    def call_later(
        self, delay: float, callback: Callable[..., object], *args: object, context: Context | None = None
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(self.time() + delay, callback, args, self, context)
        self.clock.add(handle, delay)
        return handle

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        self.clock.remove(handle)

    def run_forever(self) -> object:
        # asyncio's own loop installs these hooks too. httpx relies on them to close its async generators.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(self._asyncgen_firstiter_hook, self._asyncgen_finalizer_hook)
        try:
            return super().run_forever()
        finally:
            sys.set_asyncgen_hooks(*hooks)

    def close(self) -> None:
        for handle in list(self.clock.handles.values()):
            handle.cancel()
        super().close()


def new_loop() -> asyncio.AbstractEventLoop:
    loop: asyncio.AbstractEventLoop = _Loop()
    return loop


class Tasks:
    """Runs the background tasks that the window starts, and passes a `WorkbenchError`'s text to `report`."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.ensure_future(work)
        self._running.add(task)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if task.cancelled():
            return
        error = task.exception()
        if isinstance(error, WorkbenchError):
            self._report(str(error))
        elif error:
            task.get_loop().call_exception_handler(
                {"message": "A task of the window failed", "exception": error}
            )

    async def finish(self) -> None:
        """Wait for all tasks, including those that are started meanwhile."""
        while self._running:
            await asyncio.wait(self._running)
