"""Loads the user's `hooks/*.py`."""

import asyncio
import sys
import types
from functools import partial
from pathlib import Path

from workbench.core.errors import SettingsError
from workbench.hooks.manager import HookManager
from workbench.hooks.threads import run_apart

_LOAD_SECONDS = 10


async def load_hooks(folder: Path) -> HookManager:
    """A file that cannot be loaded is an error, since it may hold a guard."""
    manager = HookManager()
    for path in await asyncio.to_thread(lambda: sorted(folder.glob("[!._]*.py"))):
        try:
            problem = await run_apart(partial(_load, path, manager), _LOAD_SECONDS)
        except TimeoutError:
            problem = f"it took over {_LOAD_SECONDS} s"
        if problem is not None:
            raise SettingsError(f"Cannot load the hook file {path} ({problem}); correct or remove it.")
    return manager


def _load(path: Path, manager: HookManager) -> object:
    module = types.ModuleType(f"workbench_hook_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    if not hasattr(module, "register"):
        raise SettingsError("it has no function register(hooks)")
    return module.register(manager)
