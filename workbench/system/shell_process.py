"""Runs a shell command under the supervisor (see `supervisor.py`), and reads its output and its reports."""

import asyncio
import contextlib
import errno
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from workbench.core.errors import ToolError
from workbench.system import supervisor
from workbench.system.process import DETACHED, end_group
from workbench.system.programs import NO_SHELL, find_shell
from workbench.system.self_exec import program_command
from workbench.util.tasks import run_shielded
from workbench.util.text import one_line

SUPERVISOR = os.path.realpath(supervisor.__file__)
_END_SECONDS = 0.7
# How long output is still read after the last report, should something else hold its pipe open.
_DRAIN_SECONDS = 0.05
_MAX_REPORT_BYTES = 200_000
# Linux takes 128 KiB in one argument, and a character can need four bytes.
_MAX_ARGUMENT_CHARACTERS = 30_000
# The exit code after SIGKILL, which Windows has no name for.
_KILLED = -9


class LostDirectoryError(ToolError):
    """The command's working directory cannot be entered."""


class Exit(NamedTuple):
    """How a shell ended."""

    code: int
    # The shell's last working directory, or empty if it could not report it.
    directory: str
    # Whether processes that the shell started are still running.
    has_survivors: bool


class Launch(NamedTuple):
    """How to start a supervisor: directly, or in a sandbox."""

    argv: Sequence[str]
    environment: Mapping[str, str]
    pass_fds: Sequence[int] = ()
    is_sandboxed: bool = False
    # A program that starts the shell, as bubblewrap does.
    wrapper: Sequence[str] = ()


def supervisor_command(role: str, script: str = SUPERVISOR) -> list[str]:
    return [*program_command("supervisor", script), role]


def require_shell(search_path: str | None) -> str:
    shell = find_shell(search_path)
    if shell is None:
        raise ToolError(NO_SHELL)
    return shell


@contextlib.contextmanager
def shell_command(command: str, search_path: str | None = None) -> Iterator[list[str]]:
    """Yields the command line that runs `command` in the shell. Raises OSError if there is no shell."""
    shell = find_shell(search_path)
    if shell is None:
        raise FileNotFoundError(errno.ENOENT, NO_SHELL)
    if sys.platform == "win32":
        with supervisor.script_file(command) as script:
            yield [shell, script]
    else:
        yield [shell, "-c", command]


def _shell_arguments(shell: str, command: str) -> tuple[list[str], str | None]:
    """Returns the shell's command line, and the command if the supervisor has to hand it over instead."""
    if sys.platform == "win32":
        return [shell], command
    script = None
    if len(command) > _MAX_ARGUMENT_CHARACTERS:
        script = command
        command = f'eval "$(command -p cat /dev/fd/{supervisor.SCRIPT_FD})"'
    if shell != "sh":
        # This reports the last working directory. It shares the command's first line, so that errors name
        # the lines that the model wrote.
        trap = f"trap '{{ set +x; builtin pwd -P >&{supervisor.DIRECTORY_FD}; }} 2>&-' EXIT"
        command = f"{trap}; {command}"
    return [shell, "-c", command], script


class ShellProcess(asyncio.SubprocessProtocol):
    """A running shell command. The subprocess is its supervisor, which reports on standard error."""

    def __init__(self, on_output: Callable[[bytes], None], is_sandboxed: bool) -> None:
        self.on_output = on_output
        self._is_sandboxed = is_sandboxed
        self._transport: asyncio.SubprocessTransport | None = None
        self._stderr = b""
        self._reports: dict[str, object] = {}
        self._first_report = asyncio.Event()
        self._shell_exited = asyncio.Event()
        self._all_exited = asyncio.Event()
        self._output_closed = asyncio.Event()
        self._supervisor_exited = asyncio.Event()

    @classmethod
    async def start(
        cls,
        launch: Launch,
        command: str,
        directory: Path,
        stdin: str | None,
        on_output: Callable[[bytes], None],
    ) -> Self:
        process = cls(on_output, launch.is_sandboxed)
        shell, script = _shell_arguments(require_shell(launch.environment.get("PATH")), command)
        request = {
            "argv": [*launch.wrapper, *shell],
            "script": script,
            "directory": str(directory),
            "environment": {**launch.environment, "PWD": directory.as_posix()},
            "stdin": stdin,
        }

        async def spawn() -> None:
            process._transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: process,
                *launch.argv,
                cwd=directory.anchor,
                env=launch.environment,
                pass_fds=launch.pass_fds,
                **DETACHED,
            )
            process._request_pipe.write(json.dumps(request).encode() + b"\n")

        try:
            await run_shielded(spawn())
        except asyncio.CancelledError:
            await process.kill()
            raise
        return process

    @property
    def _request_pipe(self) -> asyncio.WriteTransport:
        pipe = self._transport and self._transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        return pipe

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1:
            self.on_output(data)
            return
        self._stderr = (self._stderr + data)[-_MAX_REPORT_BYTES:]
        for line in self._stderr.splitlines():
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                self._reports.update(json.loads(line))
        self._first_report.set()
        if "code" in self._reports:
            self._shell_exited.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._output_closed.set()
        elif fd == 2:
            self._first_report.set()
            self._shell_exited.set()
            self._all_exited.set()

    def process_exited(self) -> None:
        self._supervisor_exited.set()

    async def wait_until_started(self) -> None:
        """Waits until the shell runs. Raises ToolError if it could not be started."""
        await self._first_report.wait()
        if "pid" not in self._reports:
            await self.wait_for_shell()

    async def wait_for_shell(self) -> Exit:
        """Waits for the shell to exit. Processes that it started may live on."""
        await self._shell_exited.wait()
        await _wait_up_to(self._output_closed, _DRAIN_SECONDS)
        match self._reports:
            case {"code": int(code), "directory": str(directory), "survivors": bool(survivors)}:
                return Exit(code, directory, survivors)
            case {"is_directory_missing": True}:
                raise LostDirectoryError("Its working directory cannot be entered.")
            case {"error": cause}:
                raise ToolError(f"The command could not be started: {cause}.")
            case {"pid": _}:
                return Exit(_KILLED, "", has_survivors=False)
        stderr = one_line(self._stderr.decode(errors="replace"), 300)
        raise ToolError(f"The command could not be started: {stderr}")

    async def wait_for_all(self) -> None:
        """Waits until the shell and every process that it started have exited."""
        await self._all_exited.wait()

    async def kill(self) -> None:
        """Kills the shell and every process that it started."""
        if self._transport and not self._transport.is_closing():
            await run_shielded(self._end(self._transport))

    async def _end(self, transport: asyncio.SubprocessTransport) -> None:
        # Closing this pipe tells the supervisor to kill the process tree.
        if not self._request_pipe.is_closing():
            self._request_pipe.abort()
        await _wait_up_to(self._all_exited, _END_SECONDS)
        shell_pid = self._reports.get("pid")
        # On Windows, the supervisor's job ends with it.
        may_be_left = "code" not in self._reports and not self._is_sandboxed and sys.platform != "win32"
        if may_be_left and isinstance(shell_pid, int):
            end_group(shell_pid)  # The supervisor itself was killed or stopped.
        await _wait_up_to(self._output_closed, _DRAIN_SECONDS)
        await _wait_up_to(self._supervisor_exited, _DRAIN_SECONDS)
        transport.close()
        await _wait_up_to(self._supervisor_exited, _END_SECONDS)


async def run_to_end(
    launch: Launch,
    command: str,
    directory: Path,
    seconds: float,
    on_output: Callable[[bytes], None],
    stdin: str | None = None,
) -> Exit | None:
    """Runs a command, and then kills whatever it left running. Returns None if it ran out of time."""
    process = await ShellProcess.start(launch, command, directory, stdin, on_output)
    try:
        return await asyncio.wait_for(process.wait_for_shell(), seconds)
    except TimeoutError:
        return None
    finally:
        await process.kill()


async def _wait_up_to(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
