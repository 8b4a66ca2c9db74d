"""Resuming runs, switching between them and typing in them."""

import subprocess

from PySide6.QtCore import Qt

from tests.support.model_server import write
from tests.support.runs_panel import choose_path
from tests.support.waiting import until
from workbench.store.store import Store
from workbench.ui.widgets.theme import theme
from workbench.workspace.attachments import Attachment


async def test_the_prompt_of_an_unfinished_run_offers_to_resume_it(open_window, server, home):
    app = await open_window(["Begun", server.gate()], prompt="Fix it")
    await app.shows("Begun")
    await app.do("stop")
    await app.finished("stopped")
    for choice, runs in (("Start a new run", 2), ("Resume it", 2)):
        await app.do("new-run")
        await app.send("Fix  it")
        await until(lambda: "began with the same prompt" in app.labels and app.current.is_idle)
        app.click(choice)
        await app.finished()
        assert len(Store(home.data).ids()) == runs
    await app.shows("Begun")


async def test_tabs_say_who_needs_an_answer_and_a_neighbour_is_pointed_out(open_window, folder):
    subprocess.run(["git", "init", "-q", "-b", "fix/vat", folder], check=True)
    app = await open_window(write("a", "x"), prompt="One")
    await app.asked()
    await app.do("new-run")
    await until(lambda: "fix/vat" in app.labels)
    assert "Another run is working in this folder: One" in app.labels
    await app.send("Two")
    await app.finished()
    tabs = app["tabs"]
    assert [tabs.tabText(index) for index in range(tabs.count())] == ["One", "Two"]
    assert tabs.accessibleTabName(0) == "Waiting for you: One"
    assert tabs.tabIcon(0).cacheKey() == theme().icon("waiting", "warning").cacheKey()
    await app.do("close-tab")
    await app.do("approve")
    await app.finished()
    assert tabs.count() == 1


async def test_a_folder_that_has_moved_is_found_again(open_edited_run, open_window, folder):
    run_id = (await open_edited_run()).current.run_id
    moved = folder.rename(folder.with_name("moved"))
    app = await open_window(resume=run_id, folder=None)
    await until(lambda: "has been moved or deleted" in app.labels)
    app.click("Locate folder…")
    choose_path(app, moved)
    await until(lambda: app.current.folder == moved and "no longer" not in app.labels)


async def test_typing_in_the_conversation_goes_to_the_composer(open_edited_run):
    app = await open_edited_run()
    app["conversation"].setFocus()
    app.press(Qt.Key.Key_H)
    app.type("i")
    assert app["composer"].toPlainText() == "hi"


async def test_the_draft_survives_when_a_run_that_changed_elsewhere_is_opened_again(open_window):
    app = await open_window(prompt="Go")
    await app.finished()
    run_id = app.current.run_id
    app.type("See this")
    app["composer"].attached.emit(lambda: Attachment("notes.txt", "text/plain", b"notes"))
    other = await open_window(resume=run_id)
    await other.current.rename("Renamed")
    await app.window.open_runs.open_run(run_id)
    assert (app.current.title, app["composer"].toPlainText()) == ("Renamed", "See this")
    assert "Attached: notes.txt" in app.labels


async def test_resuming_the_run_with_the_same_prompt_keeps_what_was_typed_since(open_window, server):
    app = await open_window(["Begun", server.gate()], prompt="Fix it")
    await app.shows("Begun")
    await app.do("stop")
    await app.finished("stopped")
    await app.do("new-run")
    await app.send("Fix it")
    await until(lambda: "began with the same prompt" in app.labels and app.current.is_idle)
    app.type(", and add a test")
    app.click("Resume it")
    await app.finished()
    assert app["tabs"].count() == 2
    await app.do("next-tab")
    assert app["composer"].toPlainText() == "Fix it, and add a test"


async def test_closing_a_working_tab_warns_of_its_draft_too(open_window, server):
    app = await open_window(["Begun", server.gate()], prompt="Go")
    await app.shows("Begun")
    app.type("Then this")
    await app.do("close-tab")
    assert "The agent is still working." in app.labels
    assert "The message that you have not sent will be lost." in app.labels
    app.click("Stop and close")
    await until(lambda: not app.current.has_run)
