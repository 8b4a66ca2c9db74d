"""Reads and runs a user's Python files. They are run only in the process that `host.py` starts."""

import asyncio
import inspect
import os
import sys
import types
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from workbench.core.errors import SettingsError, cause_of
from workbench.util.atomic_files import read_small

# In the helper process, what the files have registered, by the key under which they were loaded.
registries: dict[str, Any] = {}


def python_files(folder: Path) -> dict[Path, bytes]:
    """Reads the Python files of a folder, except those whose names begin with a dot or an underscore."""
    try:
        return {path: read_small(path) for path in sorted(folder.glob("[!._]*.py"))}
    except OSError as error:
        raise SettingsError(
            f"Cannot load {error.filename} ({cause_of(error)}); correct or remove it."
        ) from None


def run_file(path: Path, source: bytes, registry: object, kind: str) -> object:
    """Runs the file, and returns what its `register(registry)` does. `kind` is "hook" or "tool"."""
    module = types.ModuleType(f"workbench_{kind}_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), module.__dict__)
    if not hasattr(module, "register"):
        raise SettingsError(f"it has no function register({kind}s)")
    return module.register(registry)


def forget_registries() -> None:
    registries.clear()


def call_plain_or_async(function: Callable[[], object]) -> object:
    """Calls a function, and runs an event loop for its result if that has to be awaited."""

    async def wait_for(work: Awaitable[object]) -> object:
        return await work

    result = function()
    if not inspect.isawaitable(result):
        return result
    # Unlike `asyncio.run`, this does not wait for the threads that an interrupted call leaves behind.
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(wait_for(result))
    finally:
        unfinished = asyncio.all_tasks(loop)
        for task in unfinished:
            task.cancel()
        if unfinished:
            loop.run_until_complete(asyncio.wait(unfinished))
        loop.close()


def update_environment(old: Mapping[str, str], new: Mapping[str, str]) -> None:
    """Makes the changes that Workbench's environment has seen, and keeps those of the user's code."""
    for name in old.keys() - new.keys():
        os.environ.pop(name, None)
    os.environ.update(new.items() - old.items())
