"""Take the manual's pictures by playing the tour in the real window. It needs a working sandbox.

xvfb-run -s "-screen 0 1440x900x24" .venv/bin/python packaging/screenshot.py
"""

import asyncio
import os
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from PySide6.QtWidgets import QApplication

from workbench.config.app_dirs import AppDirs
from workbench.config.presets import key_variables
from workbench.providers import discovery
from workbench.ui.app import LaunchOptions, opened_window
from workbench.ui.event_loop import new_loop
from workbench.ui.main_window import MainWindow
from workbench.ui.widgets.theme import theme

IMAGES = Path(__file__).parent.parent / "docs" / "images"
WINDOW_SIZE = (1360, 800)
TIMEOUT_SECONDS = 30


async def wait_until_enabled(window: MainWindow, action: str) -> None:
    for _ in range(TIMEOUT_SECONDS * 100):
        if window.commands[action].isEnabled():
            return
        await asyncio.sleep(0.01)
    raise SystemExit(f"The action {action} was never enabled. Check the sandbox with `workbench doctor`.")


async def trigger(window: MainWindow, *actions: str) -> None:
    for action in actions:
        await wait_until_enabled(window, action)
        window.commands[action].trigger()


async def save_picture(window: MainWindow, name: str) -> None:
    await asyncio.sleep(2)  # Syntax colours arrive after the text.
    if not window.grab().save(str(IMAGES / f"{name}.png")):
        raise SystemExit(f"{name}.png could not be written. Check that {IMAGES} exists.")


async def photograph_first_screen(home: AppDirs) -> None:
    project = Path.home() / "shop"
    project.mkdir()
    async with opened_window(home, LaunchOptions(project)) as window:
        window.resize(*WINDOW_SIZE)
        await save_picture(window, "start")


async def photograph_tour(home: AppDirs) -> None:
    async with opened_window(home, LaunchOptions(tour=True)) as window:
        window.resize(*WINDOW_SIZE)
        await trigger(window, "send", "next-hunk", "toggle-hunk")
        await save_picture(window, "review")

        await trigger(window, "run-check")
        await wait_until_enabled(window, "compare-check")
        await trigger(window, "next-annotation")
        await save_picture(window, "check")

        folder = window.open_runs.current.folder
        assert folder
        await asyncio.to_thread(make_repository, folder)
        await trigger(window, "toggle-hunk", "approve")
        await wait_until_enabled(window, "preview")
        await save_picture(window, "command")

        await trigger(window, "preview")
        await wait_until_enabled(window, "next-hunk")
        await save_picture(window, "preview")

        await trigger(window, "approve")
        await wait_until_enabled(window, "rewind")
        log = window.open_runs.current.log
        assert log
        theme().choose("dark")
        window.open_runs.event_wanted.emit(log.of_types("tool.finished")[-1].seq)
        await save_picture(window, "events")

        theme().choose("light")
        await trigger(window, "rewind")
        await wait_until_enabled(window, "confirm-undo")
        await save_picture(window, "rewind")

        await trigger(window, "close-review", "show-changes", "next-file", "toggle-hunk")
        await save_picture(window, "commit")


def make_repository(folder: Path) -> None:
    identity = ["-c", "user.name=Workbench", "-c", "user.email=workbench@example.com"]
    for arguments in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--message=Start"]):
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def make_app_dirs(folder: Path) -> AppDirs:
    folder.mkdir()
    (folder / "settings.json").write_text('{"notifications": false, "theme": "light"}')
    return AppDirs(folder, folder)


def main() -> None:
    QApplication([]).setQuitOnLastWindowClosed(False)
    # The pictures must not show the paths, API keys or model servers of whoever takes them.
    for name in key_variables():
        os.environ.pop(name, None)
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, HOME=scratch, XDG_RUNTIME_DIR=scratch),
        mock.patch.object(discovery, "local_presets", return_value=[]),
        asyncio.Runner(loop_factory=new_loop) as runner,
    ):
        runner.run(photograph_first_screen(make_app_dirs(Path(scratch, "first-screen"))))
        runner.run(photograph_tour(make_app_dirs(Path(scratch, "workbench"))))


if __name__ == "__main__":
    main()
