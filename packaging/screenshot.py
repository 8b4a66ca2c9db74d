"""Takes the README's picture from the tour: `.venv/bin/python packaging/screenshot.py`."""

import asyncio
import os
import tempfile
from pathlib import Path

from PySide6.QtWidgets import QApplication

from workbench.core.home import Home
from workbench.ui.app import Start, opened_window
from workbench.ui.loop import new_loop

PICTURE = Path(__file__).parent.parent / "docs" / "review.png"


async def take(home: Home) -> None:
    async with opened_window(home, Start(tour=True)) as window:
        window.resize(1360, 800)
        for name in ("send", "next-hunk", "toggle-hunk"):
            for _ in range(1000):
                if window.commands[name].isEnabled():
                    break
                await asyncio.sleep(0.01)
            window.commands[name].trigger()
        await asyncio.sleep(1)  # For the syntax colours.
        window.grab().save(str(PICTURE))


if __name__ == "__main__":
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    QApplication([]).setQuitOnLastWindowClosed(False)
    with tempfile.TemporaryDirectory() as scratch, asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(take(Home(Path(scratch), Path(scratch))))
