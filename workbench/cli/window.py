"""`workbench [FOLDER]`: checks what it can before any window shows, then starts one."""

import argparse
import os
import sys
from pathlib import Path

from workbench.cli.arguments import given_options
from workbench.core.errors import InvalidOperationError, SettingsError
from workbench.core.settings import Home, Settings, load_settings
from workbench.store.store import Store
from workbench.workspace.paths import existing_folder


def open_window(arguments: argparse.Namespace) -> int:
    home, options = Home.find(), given_options(arguments)
    try:
        settings = load_settings(home)
    except SettingsError:
        settings = Settings()  # The window says what is wrong with them.
    settings.options_with(options)
    if arguments.folder and arguments.tour:
        raise InvalidOperationError("The tour has a sample project of its own; leave out the folder.")
    folder = existing_folder(arguments.folder) if arguments.folder else _folder_here()
    if arguments.resume:
        Store(home.data).find(arguments.resume)
    if not has_display():
        raise InvalidOperationError(
            "There is no display to open a window on; `workbench run PROMPT` needs none."
        )
    try:
        from workbench.ui.app import Start, run_app
    except ImportError as error:
        message = f"Qt cannot be loaded ({error}); install that library, or use `workbench run`."
        raise InvalidOperationError(message) from None
    return run_app(
        home, Start(folder, options, arguments.prompt, arguments.resume, arguments.tour, arguments.trust)
    )


def has_display() -> bool:
    return sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    )


def _folder_here() -> Path | None:
    """A double click starts programs in the home folder or the root, which nobody means to work on."""
    try:
        here = Path.cwd()
    except OSError:
        return None
    return None if here in (Path.home().resolve(), here.parent) else here
