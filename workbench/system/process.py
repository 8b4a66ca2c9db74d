"""Runs another program and ends it, together with every process that it started."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.config.presets import key_variables
from workbench.util.tasks import run_shielded

# How long output is still read after the program has ended, should something hold its pipe open.
_DRAIN_SECONDS = 0.2
# These keep a command from waiting for input, since nobody is at its keyboard.
_NON_INTERACTIVE_VARIABLES = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "EDITOR": "true",
    "VISUAL": "true",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_NO_INPUT": "1",
    "PYTHONUNBUFFERED": "1",
    "TERM": "dumb",
}
# Popen arguments that detach a process from our terminal: it gets its own session, or a hidden console.
DETACHED: dict[str, Any]
if sys.platform == "win32":
    from workbench.system.supervisor import WindowsJob

    _CREATE_SUSPENDED = 0x4
    DETACHED = {"creationflags": subprocess.CREATE_NO_WINDOW}
    # A program must not run before it is in its Job Object, or what it starts at once would stay outside.
    _GROUPED: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW | _CREATE_SUSPENDED}
else:
    DETACHED = {"start_new_session": True}
    _GROUPED = DETACHED


# The variables with which Workbench has signed in to a cloud. Until it does, they are the user's own
# business, and a command such as `aws` may need them.
taken_variables: set[str] = set()


def take_secret_variables(names: Sequence[str]) -> list[str]:
    """Keeps these environment variables from all later commands, and returns their values."""
    taken_variables.update(names)
    return [os.environ[name] for name in names if name in os.environ]


def user_environment() -> dict[str, str]:
    """Returns this process's environment without the API keys."""
    hidden = key_variables() | taken_variables
    return {name: value for name, value in os.environ.items() if name not in hidden}


def command_environment(extra: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment for a command that runs unattended, with the `extra` variables set."""
    environment = user_environment()
    # With CDPATH, `cd` could lead to another folder than the one that the permission rules checked.
    environment.pop("CDPATH", None)
    if sys.platform == "win32":  # Python would write to a pipe in the code page, and fail on most of Unicode.
        environment.setdefault("PYTHONIOENCODING", "utf-8")
    return environment | _NON_INTERACTIVE_VARIABLES | dict(extra)


class _OutputProtocol(asyncio.SubprocessProtocol):
    def __init__(self, on_output: Callable[[bytes], None], on_error: Callable[[bytes], None] | None) -> None:
        self._callbacks = {1: on_output, 2: on_error or on_output}
        self._open_pipes = {1, 2} if on_error else {1}
        self.transport: asyncio.SubprocessTransport | None = None
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        if sys.platform == "win32":
            self.job: WindowsJob | None = None

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self._callbacks[fd](data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_pipes.discard(fd)
        if not self._open_pipes:
            self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()


async def run_process(
    argv: Sequence[str],
    on_output: Callable[[bytes], None],
    *,
    folder: Path | None = None,
    stdin: bytes | None = None,
    on_error: Callable[[bytes], None] | None = None,
    more: Mapping[str, str] | None = None,
    leaves_children: bool = False,
    seconds_to_clean_up: float = 0,
) -> int:
    """Runs a program and returns its exit code.

    Standard error goes to `on_output` too, unless `on_error` is given. `more` holds extra environment
    variables. The program's process group is killed afterwards, unless `leaves_children` is set and the
    program exited by itself. With `seconds_to_clean_up`, cancelling first interrupts it as Ctrl+C does.
    """
    protocol = _OutputProtocol(on_output, on_error)

    async def start() -> None:
        protocol.transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: protocol,
            *argv,
            cwd=folder,
            env=command_environment(more or {}),
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stderr=subprocess.PIPE if on_error else subprocess.STDOUT,
            **_GROUPED,
        )
        if sys.platform == "win32":
            protocol.job = WindowsJob(protocol.transport.get_pid(), is_suspended=True)
        pipe = protocol.transport.get_pipe_transport(0)
        if stdin is not None and isinstance(pipe, asyncio.WriteTransport):
            pipe.write(stdin)
            pipe.write_eof()

    try:
        await run_shielded(start())
        await protocol.exited.wait()
    finally:
        if protocol.transport:
            spares_group = leaves_children and protocol.exited.is_set()
            await run_shielded(_close(protocol.transport, protocol, spares_group, seconds_to_clean_up))
    assert protocol.transport
    return protocol.transport.get_returncode() or 0


def end_group(leader: int) -> None:
    """Kills the process group of a process that was started with `DETACHED`."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":  # It has no such groups.
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


async def _close(
    transport: asyncio.SubprocessTransport, protocol: _OutputProtocol, spares_group: bool, seconds: float
) -> None:
    if seconds and not protocol.exited.is_set() and sys.platform != "win32":
        with contextlib.suppress(TimeoutError, ProcessLookupError):
            os.killpg(transport.get_pid(), signal.SIGINT)
            async with asyncio.timeout(seconds):
                await protocol.exited.wait()
                await protocol.drained.wait()
    if sys.platform == "win32":
        if protocol.job:
            if not spares_group:
                protocol.job.kill()
            protocol.job.close()
    elif not spares_group:
        end_group(transport.get_pid())
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            await protocol.exited.wait()
            await protocol.drained.wait()
    transport.close()


def on_signals(handler: Callable[[], object], *names: str) -> None:
    """Calls `handler` on each of the named signals. Windows has only Ctrl+C and Ctrl+Break."""
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(handler))
    else:
        for name in names:
            loop.add_signal_handler(signal.Signals[name], handler)
