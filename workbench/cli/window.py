"""`workbench [FOLDER]`. The window shows before any heavy import, and so before options are checked."""

import argparse
import os
import sys
from pathlib import Path

from workbench.cli.arguments import given_options
from workbench.core.errors import InvalidOperationError, SettingsError
from workbench.core.home import Home
from workbench.workspace.paths import existing_folder


def open_window(arguments: argparse.Namespace) -> int:
    home, options = Home.find(), given_options(arguments)
    if arguments.folder and arguments.tour:
        raise InvalidOperationError("The tour has a sample project of its own; leave out the folder.")
    folder = existing_folder(arguments.folder) if arguments.folder else _folder_here()
    if not has_display():
        _check(home, options, arguments.resume)
        raise InvalidOperationError(
            "There is no display to open a window on; `workbench run PROMPT` needs none."
        )
    try:
        from workbench.ui.opening import first_window, load_behind
    except ImportError as error:
        message = f"Qt cannot be loaded ({error}); install that library, or use `workbench run`."
        raise InvalidOperationError(message) from None
    window = first_window(home)
    load_behind(window, lambda: _check(home, options, arguments.resume))
    from workbench.ui.app import Start, run_app

    start = Start(folder, options, arguments.prompt, arguments.resume, arguments.tour, arguments.trust)
    return run_app(home, start, window)


def _check(home: Home, options: dict[str, object], resume: str | None) -> None:
    from workbench.core.settings import Settings, load_settings
    from workbench.store.store import Store

    try:
        settings = load_settings(home)
    except SettingsError:
        settings = Settings()  # The window says what is wrong with them.
    settings.options_with(options)
    if resume:
        Store(home.data).find(resume)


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
