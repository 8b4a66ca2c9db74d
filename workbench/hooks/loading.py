"""Loads the user's `hooks/*.py`."""

import sys
import types
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from workbench.core.errors import SettingsError, cause_of
from workbench.hooks.manager import HookManager
from workbench.hooks.threads import run_apart

_LOAD_SECONDS = 10


def python_files(folder: Path) -> dict[Path, bytes]:
    try:
        return {path: path.read_bytes() for path in sorted(folder.glob("[!._]*.py"))}
    except OSError as error:
        raise SettingsError(
            f"Cannot load the hook file {error.filename} ({cause_of(error)}); correct or remove it."
        ) from None


async def load_hooks(sources: Mapping[Path, bytes]) -> HookManager:
    """A file that cannot be loaded is an error, since it may hold a guard."""
    manager = HookManager()
    for path, source in sources.items():
        try:
            problem = await run_apart(partial(_load, path, source, manager), _LOAD_SECONDS)
        except TimeoutError:
            problem = f"it took over {_LOAD_SECONDS} s"
        if problem is not None:
            raise SettingsError(f"Cannot load the hook file {path} ({problem}); correct or remove it.")
    return manager


def _load(path: Path, source: bytes, manager: HookManager) -> object:
    module = types.ModuleType(f"workbench_hook_{path.stem}")
    module.__file__ = manager._source = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), module.__dict__)
    if not hasattr(module, "register"):
        raise SettingsError("it has no function register(hooks)")
    return module.register(manager)
