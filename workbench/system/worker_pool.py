"""Runs a function in a process of its own, where it can be stopped and cannot starve the window."""

import asyncio
import atexit
import contextlib
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from workbench.core.errors import ToolError
from workbench.system import worker_main
from workbench.system.dead_mans_switch import DeadMansSwitch
from workbench.system.process import DETACHED, command_environment, end_group
from workbench.system.self_exec import program_command
from workbench.util.tasks import run_shielded

P = ParamSpec("P")
T = TypeVar("T")

_MAX_IDLE_WORKERS = 2
# A worker that has handled a bigger call is not reused, since it would hold on to its memory.
_MAX_REUSE_BYTES = 5_000_000


class _Worker:
    """A process that serves one call after another, and ends by itself when this process does."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self._switch = DeadMansSwitch()
        self.process = subprocess.Popen(
            program_command("worker", worker_main.__file__),
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=self._switch.pass_fds,
            **DETACHED,
        )
        self._switch.arm(self.process.pid)
        # The import path is sent once, ahead of the first request.
        self._preamble = pickle.dumps(sys.path)

    def call(self, request: bytes) -> bytes:
        assert self.process.stdin
        assert self.process.stdout
        try:
            self.process.stdin.write(self._preamble + pickle.dumps(request))
            self.process.stdin.flush()
            self._preamble = b""
            return cast(bytes, pickle.load(self.process.stdout))
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            code = self.process.returncode
            raise ToolError(f"The worker process ended with code {code} before it answered.") from None

    def kill(self) -> None:
        if self.process.returncode is None:
            end_group(self.process.pid)

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(OSError), self.process:  # Closes its pipes, and waits for it.
            pass


# Workers are reused, since starting one and importing into it takes longer than most searches do.
_idle_workers: list[_Worker] = []
_pool_lock = threading.Lock()


def _acquire_worker() -> _Worker:
    environment = command_environment({})
    with _pool_lock:
        while _idle_workers:
            worker = _idle_workers.pop()
            if worker.environment == environment and worker.process.poll() is None:
                return worker
            worker.close()
    return _Worker(environment)


@atexit.register
def close_idle_workers() -> None:
    with _pool_lock:
        while _idle_workers:
            _idle_workers.pop().close()


class _Call:
    """One call in a worker. `run` blocks a thread, and `stop` may be called from another."""

    def __init__(self, request: bytes) -> None:
        self._request = request
        self._worker: _Worker | None = None
        self._is_stopped = False

    def run(self) -> bytes:
        worker = _acquire_worker()
        self._worker = worker
        answer = b""
        if not self._is_stopped:
            answer = worker.call(self._request)
        with _pool_lock:
            self._worker = None
            is_small = len(self._request) + len(answer) < _MAX_REUSE_BYTES
            if is_small and not self._is_stopped and len(_idle_workers) < _MAX_IDLE_WORKERS:
                _idle_workers.append(worker)
                return answer
        worker.close()
        return answer

    def stop(self) -> None:
        with _pool_lock:
            self._is_stopped = True
            if self._worker:
                self._worker.kill()


async def in_worker(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls a function in a worker process. Cancelling the call kills the worker.

    A new worker has to import the function's module, so that module should import little.
    """
    call = _Call(pickle.dumps((function, args, kwargs)))
    work = asyncio.ensure_future(asyncio.to_thread(call.run))
    try:
        result, error = pickle.loads(await asyncio.shield(work))
    except asyncio.CancelledError:
        call.stop()
        with contextlib.suppress(ToolError):
            await run_shielded(asyncio.wait_for(work, None))
        raise
    if error:
        raise error
    return cast(T, result)
