"""Loads `hooks/*.py`."""

from collections.abc import Mapping
from pathlib import Path

from workbench.core.user_code import load_file
from workbench.hooks.manager import HookManager


async def load_hooks(sources: Mapping[Path, bytes]) -> HookManager:
    """A file that cannot be loaded is an error, since it may hold a guard."""
    manager = HookManager()
    for path, source in sources.items():
        manager._source = str(path)
        await load_file(path, source, manager, "hook")
    return manager
