"""Takes an API key from the output of a profile's `keyCommand`, such as a password manager's."""

import asyncio
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from workbench.core.errors import ProviderError, WorkbenchError, cause_of
from workbench.providers.api_keys import redact_fetched_secrets, remember_secrets, without_likely_keys
from workbench.providers.credentials import Credentials, OutgoingRequest
from workbench.system.login_shell import load_login_environment
from workbench.system.process import run_process
from workbench.system.shell_process import shell_command
from workbench.util.text import one_line

# The command may wait for the user to unlock something.
COMMAND_SECONDS = 120.0
_MAX_OUTPUT_BYTES = 16_000


@dataclass
class _SavedKey:
    value: str = ""
    # Requests that start together wait for one run of the command.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


@cache
def saved_key(command: str) -> _SavedKey:
    """Returns the place in memory where all runs keep a command's key, until a server refuses it."""
    return _SavedKey()


class CommandKey(Credentials):
    description = "the key that the profile's key command printed"
    advice = "check that command"

    def __init__(self, command: str, headers_with_key: Callable[[str], dict[str, str]]) -> None:
        self._command = command
        self._headers_with_key = headers_with_key
        self._key = saved_key(command)

    async def headers_for(self, request: OutgoingRequest) -> dict[str, str]:
        async with self._key.lock:
            if not self._key.value:
                self._key.value = await _run_key_command(self._command)
        # The request's own headers win, as they do over a fixed key.
        return self._headers_with_key(self._key.value) | dict(request.headers)

    def forget(self) -> None:
        self._key.value = ""


async def _run_key_command(command: str) -> str:
    stdout = bytearray()
    stderr = bytearray()
    try:
        async with asyncio.timeout(COMMAND_SECONDS):
            path, _ = await load_login_environment()
            with shell_command(command, path) as argv:
                exit_code = await run_process(
                    argv,
                    lambda data: stdout.extend(data[: _MAX_OUTPUT_BYTES - len(stdout)]),
                    on_error=lambda data: stderr.extend(data[: _MAX_OUTPUT_BYTES - len(stderr)]),
                    # In a project's folder, the project could choose what a relative path runs.
                    folder=Path.home(),
                    # Unlike the agent's commands, this one may need the secrets in the environment.
                    more={**os.environ, "PATH": path},
                    # A password manager may start an agent that remembers the passphrase.
                    leaves_children=True,
                )
    except TimeoutError:
        raise _command_error(f"did not finish in {COMMAND_SECONDS:g} s") from None
    except (OSError, ValueError, WorkbenchError) as error:
        raise _command_error(f"could not be started ({cause_of(error)})") from None

    # The messages never quote the standard output, which may hold the key.
    key = stdout.decode(errors="replace").strip()
    is_key = re.fullmatch(r"[!-~]+", key) is not None and len(stdout) < _MAX_OUTPUT_BYTES
    if is_key:
        remember_secrets(key)
    if exit_code != 0:
        problem = f"ended with status {exit_code}"
        if complaint := stderr.decode(errors="replace").strip():
            problem += f" ({one_line(without_likely_keys(redact_fetched_secrets(complaint)), 300)})"
        raise _command_error(problem)
    if not key:
        raise _command_error("printed nothing")
    if not is_key:
        raise _command_error("printed something other than one key (`| head -1` keeps only the first line)")
    return key


def _command_error(problem: str) -> ProviderError:
    return ProviderError("auth", f"The profile's key command {problem}; try it in a terminal.")
