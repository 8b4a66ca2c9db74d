"""The window shows and accepts typing before the rest of the app has loaded."""

import subprocess
import sys

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.runs import workbench
from tests.support.waiting import until
from tests.support.window import Driver
from workbench.config.settings import save_settings
from workbench.ui.app import LaunchOptions, opened_window
from workbench.ui.main_window import MainWindow


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        (
            "workbench.cli.main, workbench.cli.gui, workbench.ui.desktop.single_instance, "
            "workbench.ui.startup",
            "asyncio pydantic sqlite3 PySide6.QtNetwork",
        ),
        ("workbench.ui.app", "acp httpx mcp keyring genai_prices markdown_it yaml tree_sitter opentelemetry"),
        (
            "workbench.ui.app",
            "workbench.agent.run workbench.tools.builtin workbench.providers.registry "
            "workbench.policy.shell.analysis workbench.agent.history.checkpoints",
        ),
        ("workbench.cli.headless, workbench.agent.backend_switch, workbench.agent.acp.review", "acp"),
        ("workbench.policy.path_access, workbench.workspace.search.grep", "asyncio pydantic"),
    ],
)
def test_the_first_paint_the_panels_and_a_search_import_nothing_heavy(modules, unwanted):
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert (modules.split()[-1] in loaded, set(unwanted.split()) & set(loaded)) == (True, set())


async def test_what_is_typed_and_sent_before_the_panels_are_there_is_kept(loop_factory, home, folder, server):
    window = MainWindow("system")
    window.show()
    QTest.keyClicks(window.edit, "First.")
    QTest.keyClick(window.edit, Qt.Key.Key_Return)
    QTest.keyClicks(window.edit, "And th")
    async with opened_window(home, LaunchOptions(folder, {"base_url": server.url, "model": "mock"}), window):
        app = await Driver(window).ready()
        await app.finished()
        app.type("en this.")
        await app.do("send")
        await until(lambda: len(server.bodies) == 2)
        await app.finished()
        assert (app["runs-dock"].width(), app["events-dock"].width()) == (264, 384)
    assert [each["content"] for each in server.messages] == ["First.", "Done.", "And then this."]


def test_the_first_paint_has_the_saved_theme_and_survives_broken_settings(home):
    save_settings(home, theme="dark")
    assert home.appearance() == "dark"
    for broken in ("[", "[]", '{"theme": {}}'):
        home.settings_file.write_text(broken)
        assert home.appearance() == "system"


def test_a_bad_option_still_ends_the_window_with_its_cause(folder):
    done = workbench(folder, "--max-turns", "0")
    assert (done.returncode, b"max_turns" in done.stderr) == (2, True)
