"""An agent's process, as a transport of JSON-RPC messages for the protocol's SDK."""

import asyncio
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from workbench.system.ansi import plain_output
from workbench.system.process import DETACHED
from workbench.system.shell_process import supervisor_command
from workbench.util.text import format_size

_MAX_LINE_BYTES = 50_000_000
_KEPT_OUTPUT_BYTES = 1500
# Some agents print a banner or a warning among their messages.
_MAX_OTHER_LINES = 50

Observer = Callable[[Literal["sent", "received"], dict[str, Any]], None]


class AgentProcess:
    def __init__(self, process: asyncio.subprocess.Process, observe: Observer) -> None:
        assert process.stdin
        assert process.stdout
        self._process = process
        self._stdin = process.stdin
        self._stdout = process.stdout
        self._observe = observe
        self._output = b""
        self._other_lines = 0
        # What it did that made Workbench stop reading, if anything.
        self.problem = ""
        self._error_reader = asyncio.create_task(self._read_errors())

    @classmethod
    async def start(
        cls, argv: Sequence[str], folder: Path, environment: Mapping[str, str], observe: Observer
    ) -> "AgentProcess":
        """The supervisor ends all that the agent has started, also if Workbench is killed."""
        process = await asyncio.create_subprocess_exec(
            *supervisor_command("wrap"),
            str(os.getpid()),
            *argv,
            cwd=folder,
            env=environment,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            limit=_MAX_LINE_BYTES,
            **DETACHED,
        )
        return cls(process, observe)

    @property
    def last_output(self) -> str:
        """The end of what it has printed other than messages."""
        return plain_output(self._output.decode(errors="replace")).strip()

    def _keep(self, data: bytes) -> None:
        self._output = (self._output + data)[-_KEPT_OUTPUT_BYTES:]

    async def _read_errors(self) -> None:
        assert self._process.stderr
        while data := await self._process.stderr.read(65536):
            self._keep(data)

    async def send(self, message: dict[str, Any]) -> None:
        self._observe("sent", message)
        self._stdin.write(json.dumps(message).encode() + b"\n")
        await self._stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        while self._other_lines <= _MAX_OTHER_LINES:
            # Reading does not wait while lines are buffered, and the window has to get its turn.
            await asyncio.sleep(0)
            try:
                line = await self._stdout.readline()
            except ValueError:
                self.problem = f"sent a line of over {format_size(_MAX_LINE_BYTES)}"
                return None
            if not line:
                return None
            if message := _message_in(line):
                self._other_lines = 0
                self._observe("received", message)
                return message
            self._keep(line)
            self._other_lines += 1
        self.problem = "does not speak the Agent Client Protocol"
        return None

    async def close(self) -> None:
        """An agent takes the end of its input as the sign to save its session and exit."""
        self._stdin.close()

    async def end(self, seconds_to_exit: float) -> None:
        """Returns once the agent and everything that it started have ended."""
        self._stdin.close()
        discarding = asyncio.create_task(self._discard_messages())
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), seconds_to_exit)
        with suppress(ProcessLookupError):
            self._process.terminate()
        await self._process.wait()
        await asyncio.gather(discarding, self._error_reader)

    async def _discard_messages(self) -> None:
        while await self._stdout.read(65536):
            pass


def _message_in(line: bytes) -> dict[str, Any] | None:
    try:
        message = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(message, dict) or not isinstance(message.get("error", {}), dict):
        return None
    return message if "jsonrpc" in message and ("method" in message or "id" in message) else None
