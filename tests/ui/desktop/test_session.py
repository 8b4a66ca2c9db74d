"""Tabs, drafts and the layout are saved, and restored at the next start."""

import json
import subprocess
import sys

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from tests.support.model_server import write
from tests.support.stored import store_conversation
from tests.support.waiting import until
from tests.support.window import LEFT, Driver
from workbench.store.store import Store
from workbench.ui.app import LaunchOptions, opened_window
from workbench.ui.main_window import MainWindow
from workbench.ui.widgets.theme import theme
from workbench.workspace.attachments import Attachment


async def test_tabs_drafts_and_layout_come_back(loop_factory, home, folder, other):
    first, second = (store_conversation(home, folder, 2, title=title) for title in ("First", "Second"))
    async with opened_window(home, LaunchOptions(other)) as window:
        app = await Driver(window).ready()
        app.type("Not sent.")
        for run_id, draft in ((first, "To the first."), (second, "To the second.")):
            await window.open_runs.open_run(run_id)
            app.type(draft)
        app.current.draft.attachments.append(Attachment("a.txt", "text/plain", b"attached"))
        await app.do("previous-tab")
        for name in ("show-events", "zoom-in"):
            await app.do(name)
        await until(lambda: app["runs-dock"].width() == 264)
        QTest.mousePress(window, LEFT, pos=QPoint(264, 300))
        QTest.mouseMove(window, QPoint(333, 300))
        await until(lambda: app["runs-dock"].width() == 333)
        QTest.mouseRelease(window, LEFT, pos=QPoint(333, 300))
    theme().set_zoom(100)

    async with opened_window(home, LaunchOptions(is_plain=True)) as window:
        await window.open_runs.tasks.finish()
        assert [(tab.title, tab.folder, tab.draft.text) for tab in window.open_runs.tabs] == [
            ("New run", other, "Not sent."),
            ("First", folder, "To the first."),
            ("Second", folder, "To the second."),
        ]
        app = await Driver(window).ready()
        assert (app["composer"].toPlainText(), theme().zoom) == ("To the first.", 110)
        assert window.open_runs.tabs[2].draft.attachments == [("a.txt", "text/plain", b"attached")]
        await until(lambda: app["runs-dock"].width() == 333)
        assert not app["events-dock"].isVisible()
        assert window.open_runs.recent_folders == [folder, other]

    # A folder that is asked for gets a new run, and a deleted run's draft is not lost with it.
    Store(home.data).delete(first)
    async with opened_window(home, LaunchOptions(other)) as window:
        app = await Driver(window).ready()
        assert (app.current.folder, app.current.draft.text) == (other, "Not sent.")
        assert [tab.draft.text for tab in window.open_runs.tabs] == [
            "To the first.",
            "To the second.",
            "Not sent.",
        ]


async def left_with_a_draft(home, folder):
    async with opened_window(home, LaunchOptions(folder)) as window:
        app = await Driver(window).ready()
        app.type("Only plan this.")
        app.current.draft.attachments.append(Attachment("private.txt", "text/plain", b"private"))
        await app.do("mode-plan")


async def test_a_prompt_and_flags_leave_a_restored_draft_alone(open_window, home, folder, server):
    await left_with_a_draft(home, folder)
    flags = {"base_url": server.url, "model": "mock", "mode": "bypass", "allow": ["Bash"]}
    app = await open_window(prompt="Something else", flags=flags)
    await app.finished()
    kept = app.window.open_runs.tabs[0]
    assert (b"private" in server.bodies[0], app.current.draft.text) == (False, "")
    assert (kept.draft.text, len(kept.draft.attachments), kept.options.mode, kept.options.allow) == (
        "Only plan this.",
        1,
        "plan",
        (),
    )


async def test_trust_is_never_given_to_a_remembered_folder(open_window, home, folder):
    (folder / ".mcp.json").write_text('{"mcpServers": {"a": {"command": "true"}}}')
    await left_with_a_draft(home, folder)
    app = await open_window(folder=None, trust=True)
    assert [(tab.folder, tab.options.trusted) for tab in app.window.open_runs.tabs] == [
        (folder, ""),
        (None, ""),
    ]


async def test_a_plain_start_asks_again_what_was_waiting(loop_factory, home, folder, server):
    server.script(write("a", "b"))
    async with opened_window(
        home, LaunchOptions(folder, {"base_url": server.url, "model": "mock"}, "Go")
    ) as window:
        await Driver(window).asked()
    async with opened_window(home, LaunchOptions(is_plain=True)) as window:
        await Driver(window).do("approve")
        await until((folder / "a").exists)


async def test_what_was_typed_into_a_window_closed_while_loading_is_kept(loop_factory, home, folder):
    window = MainWindow("system")
    QTest.keyClicks(window.edit, "Sent early.")
    QTest.keyClick(window.edit, Qt.Key.Key_Return)
    window.close()
    async with opened_window(home, LaunchOptions(folder), window):
        await window.open_runs.tasks.finish()
    assert [tab["draft"] for tab in json.loads(home.window_file.read_text())["tabs"]] == ["Sent early."]


KILLED = """
import sys
from workbench.cli.main import main
from workbench.ui.main_window import MainWindow
show = MainWindow.show
MainWindow.show = lambda window: (show(window), window.edit.setPlainText("Half a thought"))
main(sys.argv[1:])
"""


async def test_a_draft_outlives_a_kill(open_window, home, folder, server):
    flags = ["--base-url", server.url, "--model", "mock"]
    with subprocess.Popen([sys.executable, "-c", KILLED, folder, *flags]) as process:
        try:
            await until(lambda: home.window_file.exists() and "Half a" in home.window_file.read_text(), 40)
        finally:
            process.kill()
    app = await open_window(folder=None, is_plain=True)
    assert (app.current.folder, app["composer"].toPlainText()) == (folder, "Half a thought")


async def test_the_first_form_of_the_window_file_opens(open_window, home, folder):
    home.data.mkdir()
    tab = {
        "run": None,
        "folder": str(folder),
        "draft": "Kept",
        "attachments": [],
        "is_front": True,
        "is_kept": False,
    }
    layout = {"geometry": "zz", "runs_width": 300, "events_width": "wide", "shows_runs": False, "zoom": 125}
    home.window_file.write_text(
        json.dumps({"layout": layout, "tabs": [tab], "recent_folders": ["/a"], "later": 1})
    )
    app = await open_window()
    assert (app.current.draft.text, app.current.problem, app["runs-dock"].isVisible()) == ("Kept", "", False)
    await until(lambda: (theme().zoom, app["events-dock"].width()) == (125, 384))


@pytest.mark.parametrize("content", [b"\0" * 100, b'{"tabs": 1, "layout": []}'])
async def test_a_damaged_window_file_is_set_aside(open_window, home, content):
    home.data.mkdir()
    home.window_file.write_bytes(content)
    app = await open_window()
    assert "window.json was damaged" in app.labels
    assert [each.read_bytes() for each in home.data.glob("window.json.damaged-*")] == [content]
