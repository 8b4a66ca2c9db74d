"""Runs a user's Python in a helper process, where it cannot hold up the window and can really be ended."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from workbench.core.errors import SettingsError, WorkbenchError, cause_of
from workbench.system.dead_mans_switch import DeadMansSwitch
from workbench.system.process import DETACHED, end_group
from workbench.system.self_exec import program_command
from workbench.system.user_code.files import forget_registries, update_environment
from workbench.util.tasks import run_shielded

if sys.platform == "win32":
    from workbench.system.supervisor import WindowsJob

T = TypeVar("T")

_START_SECONDS = 30
_LOAD_SECONDS = 10
# One for hooks, and one for tools.
_MAX_IDLE_HELPERS = 2
# How long a call that nobody waits for gets to end, before its process is killed.
_GRACE_SECONDS = 0.5


class UserCodeError(WorkbenchError):
    """A user's hook or tool raised an exception, or its process ended."""


class _Helper:
    """The helper process. It ends by itself when it finds its pipe closed."""

    def __init__(self) -> None:
        self.environment = dict(os.environ)
        self._switch = DeadMansSwitch()
        self._switch_lock = threading.Lock()
        self._process = subprocess.Popen(
            program_command("user-code"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if sys.stderr else subprocess.DEVNULL,
            pass_fds=self._switch.pass_fds,
            **DETACHED,
        )
        if sys.platform == "win32":
            self._job = WindowsJob(self._process.pid)
        self.is_alive = True
        self._numbers = itertools.count()
        self._answers: dict[int, concurrent.futures.Future[bytes]] = {}
        # The latest call that went to its main thread. Only a call there can be interrupted.
        self._main_thread_call: int | None = None
        self._abandoned: list[concurrent.futures.Future[bytes]] = []
        self._write_lock = threading.Lock()
        self._reader = threading.Thread(target=self._read_answers, name="user code", daemon=True)
        self._reader.start()

    def _read_answers(self) -> None:
        assert self._process.stdout
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                number, answer = pickle.load(self._process.stdout)
                waiting = self._answers.pop(number)
                self._arm_switch_if_busy()
                waiting.set_result(answer)
        self.is_alive = False
        with self._write_lock, contextlib.suppress(OSError), self._process:  # Closes its pipes, and waits.
            pass
        self._fail_open_calls()

    def _arm_switch_if_busy(self) -> None:
        """An idle process notices by itself that Workbench has died, and runs the user's `atexit` code."""
        with self._switch_lock:
            if self.is_alive and self.is_busy:
                self._switch.arm(self._process.pid)
            else:
                self._switch.disarm()

    def _fail_open_calls(self) -> None:
        self._arm_switch_if_busy()
        answer = pickle.dumps((None, f"its process ended with code {self._process.returncode}"))
        with contextlib.suppress(KeyError):
            while True:
                self._answers.popitem()[1].set_result(answer)

    def _send(self, number: int, is_for_main_thread: bool, request: bytes) -> None:
        assert self._process.stdin
        with self._write_lock, contextlib.suppress(OSError, ValueError):
            pickle.dump((number, is_for_main_thread, request), self._process.stdin)
            self._process.stdin.flush()

    async def call(self, function: Callable[..., T], arguments: tuple[object, ...], seconds: float) -> T:
        request = await asyncio.to_thread(pickle.dumps, (function, arguments))
        number = next(self._numbers)
        answer: concurrent.futures.Future[bytes] = concurrent.futures.Future()
        answer.set_running_or_notify_cancel()  # From now on it cannot be cancelled, only answered.
        is_main_thread_free = self._main_thread_call not in self._answers
        if is_main_thread_free:
            self._main_thread_call = number
        self._answers[number] = answer
        self._arm_switch_if_busy()
        if not self.is_alive:
            self._fail_open_calls()
        try:
            async with asyncio.timeout(seconds):
                await asyncio.to_thread(self._send, number, is_main_thread_free, request)
                data = await asyncio.wrap_future(answer)
        finally:
            if not answer.done():
                self._abandon(number, answer)
        try:
            result, error = await asyncio.to_thread(pickle.loads, data)
        except (ImportError, AttributeError) as unknown_class:
            result, error = None, f"it returned an object of a class of its own ({cause_of(unknown_class)})"
        if error is not None:
            raise UserCodeError(error)
        return cast(T, result)

    def _abandon(self, number: int, answer: concurrent.futures.Future[bytes]) -> None:
        """Interrupts a call, which keeps the user's modules as they are, or else kills the process."""
        self._abandoned.append(answer)
        if sys.platform != "win32" and number == self._main_thread_call and self.is_alive:
            with contextlib.suppress(OSError):
                os.kill(self._process.pid, signal.SIGUSR1)

        def kill_unless_answered() -> None:
            if not answer.done():
                self.kill()

        asyncio.get_running_loop().call_later(_GRACE_SECONDS, kill_unless_answered)

    @property
    def is_busy(self) -> bool:
        return bool(self._answers)

    async def wait_for_abandoned_calls(self) -> None:
        """Returns once it is known whether the process survives them."""
        for answer in list(self._abandoned):
            await asyncio.wrap_future(answer)
        self._abandoned = [answer for answer in self._abandoned if not answer.done()]

    def kill(self) -> None:
        """Ends the process, and all that it has started."""
        self.is_alive = False
        if self._process.returncode is None:
            if sys.platform == "win32":
                self._job.kill()
            end_group(self._process.pid)

    def close(self) -> None:
        """Lets an idle process end by itself, so that the user's `atexit` functions run."""
        assert self._process.stdin
        with self._write_lock, contextlib.suppress(OSError):
            self._process.stdin.close()

    def wait(self) -> None:
        """Waits a moment for a closed process, so that Workbench ends after what it writes on exit."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)


# Processes are kept for the next exchange, since starting one and importing into it takes a while.
_idle_helpers: list[_Helper] = []


@atexit.register
def close_idle_helpers() -> None:
    while _idle_helpers:
        helper = _idle_helpers.pop()
        helper.close()
        helper.wait()


class _Load(NamedTuple):
    key: str
    function: Callable[..., object]
    arguments: tuple[object, ...]


class UserPython:
    """The user's hooks, or their tools, of one exchange. The process starts with the first file.

    The functions that it is given run in that process, so they must be at the top level of a module.
    """

    def __init__(self) -> None:
        self._helper: _Helper | None = None
        self._loads: list[_Load] = []
        # What a process that has replaced a killed one still has to load.
        self._missing_loads: list[_Load] = []
        self._lock = asyncio.Lock()

    async def load(
        self, function: Callable[[str, Path, bytes], T], key: str, path: Path, source: bytes, kind: str
    ) -> T:
        """Loads a file with `function`, now and in any later process. `kind` is "hook" or "tool"."""
        try:
            result = await self.call(function, key, path, source, seconds=_LOAD_SECONDS)
        except (TimeoutError, UserCodeError) as error:
            problem = str(error) or f"it took over {_LOAD_SECONDS} s"
            raise SettingsError(
                f"Cannot load the {kind} file {path} ({problem}); correct or remove it."
            ) from None
        self._loads.append(_Load(key, function, (key, path, source)))
        return result

    def unload(self, key: str) -> None:
        """Keeps the files that were loaded under this key from being loaded again."""
        self._loads = [load for load in self._loads if load.key != key]

    async def call(self, function: Callable[..., T], *arguments: Any, seconds: float) -> T:
        """Raises UserCodeError for whatever the function raises, and TimeoutError after `seconds`."""
        async with self._lock:
            helper = await self._ready_helper()
        return await helper.call(function, arguments, seconds)

    async def _ready_helper(self) -> _Helper:
        if self._helper:
            await self._helper.wait_for_abandoned_calls()
        if self._helper is None or not self._helper.is_alive:
            await run_shielded(self._take_helper())
        helper = self._helper
        assert helper
        # The variables of the login shell may have arrived since the process started.
        if helper.environment != (environment := dict(os.environ)):
            await helper.call(update_environment, (helper.environment, environment), _START_SECONDS)
            helper.environment = environment
        while self._missing_loads:
            _, function, arguments = self._missing_loads[0]
            await helper.call(function, arguments, _START_SECONDS)
            del self._missing_loads[0]
        return helper

    async def _take_helper(self) -> None:
        helper = _idle_helpers.pop() if _idle_helpers else None
        if helper is None or not helper.is_alive:
            try:
                helper = await asyncio.to_thread(_Helper)
            except OSError as error:
                raise UserCodeError(f"its process could not be started: {cause_of(error)}") from None
        self._helper = helper
        # The first call also waits for the process to start, which must not count against a hook's time.
        self._missing_loads = [_Load("", forget_registries, ()), *self._loads]

    def close(self) -> None:
        """Gives up the process. No call may be under way."""
        helper, self._helper = self._helper, None
        self._loads = []
        if helper is None:
            return
        if helper.is_busy:
            helper.kill()
        elif len(_idle_helpers) >= _MAX_IDLE_HELPERS:
            helper.close()
        else:
            _idle_helpers.append(helper)
