"""Runs a function in a process of its own, where it can be stopped and cannot starve the window."""

import pickle
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from workbench.core.errors import ToolError
from workbench.workspace.processes import run_process

P = ParamSpec("P")
T = TypeVar("T")

# Isolated mode and our own import path keep it from importing anything out of the user's folder.
_PROGRAM = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
try:
    function, args, kwargs = pickle.load(sys.stdin.buffer)
    outcome = function(*args, **kwargs), None
except Exception as error:
    outcome = None, error
pickle.dump(outcome, sys.stdout.buffer)
"""


async def in_worker(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """The function's module is imported anew for each call, so it should import little."""
    request = pickle.dumps(sys.path) + pickle.dumps((function, args, kwargs))
    chunks: list[bytes] = []
    argv = [sys.executable, "-I", "-S", "-c", _PROGRAM]
    code = await run_process(argv, chunks.append, stdin=request, on_error=lambda data: None)
    if code:
        raise ToolError(f"The worker process ended with code {code} before it had an answer.")
    result, error = pickle.loads(b"".join(chunks))
    if error:
        raise error
    return cast(T, result)
