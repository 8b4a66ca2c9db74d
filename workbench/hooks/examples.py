"""Copies one of the example hooks into the user's settings folder."""

import shlex
import sys
from pathlib import Path

from workbench.config.app_dirs import AppDirs
from workbench.config.hook_settings import HookEntry, HookGroup
from workbench.config.settings import save_settings, with_hooks
from workbench.core.errors import SettingsError, cause_of
from workbench.util.atomic_files import write_private
from workbench.util.resources import resource_text

EXAMPLES = {
    "Format a file after an edit": "_format_after_edit.py",
    "Protect a path": "protect_path.py",
    "Tell the model MEMORY.md": "memory_file.py",
}


def add_example(home: AppDirs, title: str) -> None:
    """Installs an example. A file that is there already stays as it is, since it may have been edited."""
    path = home.config / "hooks" / EXAMPLES[title]
    try:
        if not path.exists():
            write_private(path, resource_text(f"examples/{path.name}").encode())
    except OSError as error:
        raise SettingsError(f"Cannot save {path}: {cause_of(error)}.") from None
    if path.name.startswith("_"):  # A command, not a Python hook.
        # On Windows, `python3` usually only opens the Microsoft Store.
        python = (
            Path(sys.executable).with_name("python.exe").as_posix() if sys.platform == "win32" else "python3"
        )
        entry = HookEntry(type="command", command=shlex.join([python, "-I", str(path)]))
        group = HookGroup(matcher="Edit|MultiEdit|Write", hooks=(entry,))
        save_settings(home, hooks=with_hooks(home, {"PostToolUse": (group,)}))
