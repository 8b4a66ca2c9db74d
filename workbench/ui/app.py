"""Starts the window and ends it cleanly."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from PySide6.QtWidgets import QApplication

from workbench.agent.engine import Engine
from workbench.core.settings import Home
from workbench.ui.conversation.markdown import parser
from workbench.ui.desk import Desk
from workbench.ui.loop import new_loop
from workbench.ui.window import MainWindow
from workbench.workspace.folder_setup import read_setup

# A thread that runs Python then makes the window wait this long at a time, not the usual 5 ms.
SWITCH_SECONDS = 0.0005


@dataclass(frozen=True)
class Start:
    """What the command line asked for."""

    folder: Path | None = None
    flags: dict[str, object] = field(default_factory=dict)
    prompt: str | None = None
    resume: str | None = None
    tour: bool = False
    trust: bool = False


def run_app(home: Home, start: Start) -> int:
    app = QApplication.instance() or QApplication(sys.argv[:1])
    assert isinstance(app, QApplication)
    app.setApplicationName("Workbench")
    app.setQuitOnLastWindowClosed(False)
    sys.setswitchinterval(SWITCH_SECONDS)

    async def until_closed() -> None:
        async with opened_window(home, start) as window:
            if sys.platform != "win32":
                for number in (signal.SIGINT, signal.SIGTERM):
                    asyncio.get_running_loop().add_signal_handler(number, window.closed.set)
            await window.closed.wait()

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(until_closed())
    return 0


@contextlib.asynccontextmanager
async def opened_window(home: Home, start: Start) -> AsyncIterator[MainWindow]:
    desk = Desk(Engine(home, attended=True), start.folder, start.flags)
    window = MainWindow(desk)
    window.show()
    desk.tasks.start(_begin(window, start))
    try:
        yield window
    finally:
        window.close()
        await desk.aclose()
        window.deleteLater()


async def _begin(window: MainWindow, start: Start) -> None:
    desk = window.desk
    if start.tour:
        desk.start_tour()
    elif start.resume:
        await desk.open_run(start.resume)
        desk.front.change_options(**desk.settings.resolved(start.flags, desk.front.options))
        desk.front.keeps_tab = True
    front = desk.front
    if start.trust and front.folder:
        setup = await asyncio.to_thread(read_setup, front.folder, desk.engine.home.config)
        front.change_options(trusted=setup.digest)
    desk.look_for_models()
    desk.tasks.start(desk.look_around())
    if start.prompt:
        front.draft = start.prompt
        desk.changed.emit()
        window.commands["send"].trigger()
    elif front.run and front.can_resume and await asyncio.to_thread(front.run.log.has_open_question):
        front.resume()
    await asyncio.to_thread(_warm_up)
    # So that the first search answers at once.
    await asyncio.to_thread(desk.engine.store.update_search, desk.closing)
    desk.show_notices()


def _warm_up() -> None:
    """Imports what the first reply and the first diff need, while the user is still typing."""
    import markdown_it.tree  # noqa: F401
    import rapidfuzz  # noqa: F401

    parser()
