"""`workbench [FOLDER]`. The window shows before any heavy import, and so before options are checked."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from workbench.cli.arguments import given_options
from workbench.config.app_dirs import BUNDLE_SUFFIX, AppDirs
from workbench.core.errors import InvalidOperationError, SettingsError
from workbench.system.self_exec import has_display, runtime_folder
from workbench.workspace.paths import existing_folder


def open_window(arguments: argparse.Namespace) -> int:
    home = AppDirs.find()
    options = given_options(arguments)
    folder, bundle = _folder_or_bundle(arguments)
    if arguments.worktree and (arguments.resume or arguments.tour or bundle):
        raise InvalidOperationError("--worktree is for a new run in a folder of yours.")
    if not has_display():
        _check(home, options, arguments.resume)
        raise InvalidOperationError(
            "There is no display to open a window on; `workbench run PROMPT` needs none."
        )
    # Flags apply to a whole window, so a launch that has any gets its own.
    has_flags = any(
        (options, arguments.prompt, arguments.resume, arguments.tour, arguments.trust, arguments.worktree)
    )
    may_hand_over = not has_flags and not arguments.new_window

    with _explaining_missing_qt():
        from workbench.ui.desktop.single_instance import SingleInstance
        from workbench.ui.startup import load_in_background, show_window

        instance = SingleInstance(home)
        if may_hand_over and instance.has_other_primary():
            if instance.hand_over(bundle or folder):
                return 0
            may_hand_over = False

    def become_primary() -> None:
        with _explaining_missing_qt():
            instance.become_primary()

    with contextlib.closing(instance):
        window = show_window(home)
        load_in_background(window, lambda: _check(home, options, arguments.resume), become_primary)
        # Another launch at the same moment may have become the primary.
        lost_the_race = may_hand_over and instance.has_other_primary()
        if lost_the_race and not window.has_typing and instance.hand_over(bundle or folder):
            return 0
        from workbench.system.diagnostic_log import diagnostic_log
        from workbench.ui.app import LaunchOptions, run_app

        launch = LaunchOptions(
            folder=folder,
            flags=options,
            prompt=arguments.prompt,
            resume=arguments.resume,
            tour=arguments.tour,
            trust=arguments.trust,
            worktree=arguments.worktree,
            bundle=bundle,
            is_plain=not has_flags and not arguments.folder,
        )
        with diagnostic_log(home.log_file, "window"):
            return run_app(home, launch, window, instance)


def _folder_or_bundle(arguments: argparse.Namespace) -> tuple[Path | None, Path | None]:
    """Return the folder and the run bundle to open. At most one of them is set."""
    if not arguments.folder:
        return _folder_here(), None
    if arguments.tour:
        raise InvalidOperationError("The tour has a sample project of its own; leave out the folder.")
    path = Path(os.path.realpath(os.path.expanduser(arguments.folder)))
    if path.suffix != BUNDLE_SUFFIX or not path.is_file():
        return existing_folder(path), None
    if arguments.prompt or arguments.resume:
        raise InvalidOperationError("A bundle is opened by itself; leave out --prompt and --resume.")
    return None, path


@contextlib.contextmanager
def _explaining_missing_qt() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        message = f"Qt cannot be loaded ({error}); install that library, or use `workbench run`."
        raise InvalidOperationError(message) from None


def _check(home: AppDirs, options: dict[str, object], resume: str | None) -> None:
    from workbench.config.settings import Settings, load_settings, without_profile
    from workbench.store.store import Store

    try:
        settings = load_settings(home)
    except SettingsError:
        settings, options = Settings(), without_profile(options)  # The window says what is wrong with them.
    settings.options_with(options)
    if resume:
        Store(home.data).find(resume)


def _folder_here() -> Path | None:
    """Returns the current folder, unless it is one in which a double click starts a program."""
    try:
        here = Path.cwd()
    except OSError:
        return None
    unmeant = [Path.home().resolve(), Path(here.anchor), Path(runtime_folder())]
    if sys.platform == "win32":
        installation = Path(runtime_folder()).parent
        unmeant += [
            installation,
            installation / "bin",
            Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32"),
        ]
    return None if here in unmeant else here
