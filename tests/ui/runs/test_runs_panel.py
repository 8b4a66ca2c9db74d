"""Listing, searching and managing stored runs in the Runs panel."""

import threading
import time

import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMenu

from tests.support.model_server import write
from tests.support.runs_panel import cards, choose_path
from tests.support.stored import store_conversation
from tests.support.waiting import until
from tests.support.window import CTRL, LEFT, Driver
from workbench.store.store import Store
from workbench.ui.app import LaunchOptions, opened_window
from workbench.ui.widgets.theme import theme


async def test_runs_are_listed_by_day_filtered_named_pinned_and_cleared(open_window, home, folder):
    for title, days, place in (("New", 0, folder), ("Old", 1, folder), ("Other", 1.001, folder.parent)):
        store_conversation(home, place, 2, title=title, when=time.time() - days * 86_400)
    app = await open_window()
    await until(lambda: app.rows("runs") == ["New", "Old", "Other"])
    assert [card.heading for card in cards(app)][:2] == ["Today", "Yesterday"]
    assert cards(app)[0].details[0] == "café shop · mock"

    app.click_row("runs", 1)
    await app.do("rename-run")
    app["answer"].setText("Named")
    app.click("Rename")
    await until(lambda: app.rows("runs") == ["New", "Named", "Other"])
    await app.do("pin-run")
    await until(lambda: app.rows("runs") == ["Named", "New", "Other"])

    await app.do("filter-runs")
    menu = app["sidebar"].findChild(QMenu)
    next(action for action in menu.actions() if action.text().endswith("café shop")).trigger()
    menu.close()
    assert app.rows("runs") == ["Named", "New"]
    for answer, left in (("Cancel", 3), ("Delete", 2)):
        await app.do("clear-runs")
        assert "Delete 1 run?" in app.labels
        app.click(answer)
        await app.window.open_runs.tasks.finish()
        assert len(Store(home.data).ids()) == left
    await app.do("storage")
    app.click("Reclaim space")
    await until(lambda: "Freed" in app.labels)


async def test_h4_a_click_on_a_hit_lands_on_the_message(open_window, home, folder):
    store_conversation(home, folder, 300, lambda number: f"Message {number}." + " A needle." * (number % 2))
    app = await open_window()
    await app.do("search-runs")
    app.type("NEEDLE")
    for last_row in ("Show 147 more", "Show 47 more"):
        await until(lambda last_row=last_row: app.rows("hits")[-1:] == [last_row])
        app.click_row("hits", len(app.rows("hits")) - 1)
    await until(lambda: len(app.rows("hits")) == 151)
    app.click_row("hits", 121)
    view = app["conversation"]
    await until(lambda: view.textCursor().selectedText() == "needle")
    assert view.textCursor().block().text() == "Message 59. A needle."
    assert view.viewport().rect().contains(view.cursorRect())


async def test_search_takes_words_and_phrases_and_groups_hits_by_run(open_window, home, folder):
    for when, (title, *texts) in enumerate(
        [
            ("Redis for the login", "Unrelated."),
            ("Apart", "The login fails.", "Redis is down.", "Both redis and login."),
            ("One word", "Only the login."),
            *[(f"Filler {number}", "A login page in C.") for number in range(25)],
        ],
        1,
    ):
        store_conversation(home, folder, len(texts), texts.__getitem__, title, when)
    app = await open_window()

    async def search(query):
        await app.do("search-runs")
        app.type(query)
        await app.window.open_runs.tasks.finish()
        return app.rows("hits")

    hits = ["Both redis and login.", "Redis is down.", "The login fails."]
    assert await search("login REDIS") == ["Redis for the login", "Apart", *hits]
    image = app["hits"].viewport().grab().toImage()
    assert any(image.pixelColor(x, 8) == theme()["match"] for x in range(image.width()))
    assert await search('"login fails" is') == ["Apart", *hits]
    assert await search('"fails login"') == []
    await search("c. page")
    await until(lambda: app["hits"].scrollToBottom() or len(app.rows("hits")) == 50)
    assert not Store(home.data).search.hits("login REDIS", 10)


async def test_the_list_is_grouped_by_project_also_after_a_restart(open_window, home, tmp_path):
    for when, project in enumerate("abab", 1):
        store_conversation(home, tmp_path / project, 1, title=f"{project}{when}", when=when)
    app = await open_window()
    await app.do("group-by-project")
    await until(
        lambda: home.window_file.exists() and '"groups_by_project": true' in home.window_file.read_text()
    )
    app = await open_window()
    assert app.rows("runs") == ["b4", "b2", "a3", "a1"]
    assert [card.heading for card in cards(app)] == [str(tmp_path / "b"), "", str(tmp_path / "a"), ""]


async def test_three_waiting_tabs_fit_and_can_be_told_apart(open_window):
    app = await open_window(*(write(name, "1") for name in "abc"))
    app.window.resize(1280, 720)
    for name in ("cart", "login", "search"):
        await app.do("new-run")
        app.enter(f"Fix the failing test of the {name} page and explain it")
        await app.asked()
    tabs = app["tabs"]
    assert [tabs.tabText(index).split()[0] for index in range(3)] == ["…cart", "…login", "…search"]
    await until(lambda: tabs.tabRect(0).left() >= 0 and tabs.tabRect(2).right() <= tabs.width())


async def test_a_run_is_exported_deleted_and_imported_again(open_edited_run, tmp_path):
    app = await open_edited_run()
    await app.do("export-bundle")
    choose_path(app, tmp_path / "run.workbench")
    await until((tmp_path / "run.workbench").exists)
    await app.do("delete-run")
    app.click("Delete")
    await until(lambda: app.rows("runs") == [] and not app.current.has_run)
    await app.do("import-bundle")
    choose_path(app, tmp_path / "run.workbench")
    await app.shows("Imported from a bundle")
    assert app["mode-ask"].isChecked()


@pytest.mark.parametrize("name", ["settings.json", "keys.json", "index.sqlite", "search.sqlite"])
async def test_h2_a_wiped_file_is_set_aside_and_the_window_says_so(open_window, home, folder, name):
    store_conversation(home, folder, 2)
    (home.data / name).write_bytes(bytes(2048))
    app = await open_window()
    await until(lambda: f"{name}.damaged-" in app.labels and app.rows("runs") == ["Stored"])
    assert len(list(home.data.glob(f"{name}.damaged-*"))) == 1


async def test_the_first_screen_of_runs_shows_before_all_are_read(loop_factory, home, folder, monkeypatch):
    for number in range(45):
        store_conversation(home, folder, 2, title=str(number), when=1e9 + number)
    Store(home.data).summaries()
    may_list_all, list_all = threading.Event(), Store.summaries
    monkeypatch.setattr(Store, "summaries", lambda store: may_list_all.wait(20) and list_all(store))
    async with opened_window(home, LaunchOptions(folder)) as window:
        app = Driver(window)
        try:
            await until(lambda: app.rows("runs"))
            assert app.rows("runs") == [str(number) for number in range(44, 4, -1)]
            assert "Every run is kept here" not in app.labels
        finally:
            may_list_all.set()
        await until(lambda: len(app.rows("runs")) == 45)


async def test_a_long_list_keeps_its_place_and_selection_when_a_run_is_added(
    open_window, home, folder, monkeypatch
):
    monkeypatch.setattr("workbench.ui.runs.cards._BATCH_ROWS", 20)
    for number in range(100):
        store_conversation(home, folder, 2, title=str(number), when=1e9 - number)
    app = await open_window()
    view, open_runs = app["runs"], app.window.open_runs

    def is_laid_out():
        return view.visualRect(view.model().index(view.model().rowCount() - 1, 0)).isValid()

    def is_in_view(title):
        row = app.rows("runs").index(title)
        return view.viewport().rect().intersects(view.visualRect(view.model().index(row, 0)))

    async def add_run():
        store_conversation(home, folder, 2)
        open_runs.reload()
        await open_runs.tasks.finish()
        await until(is_laid_out)

    await until(lambda: len(app.rows("runs")) == 100 and is_laid_out())
    app.click_row("runs", 5)
    await open_runs.tasks.finish()
    place = view.visualRect(view.model().index(6, 0)).center()
    QTest.mouseClick(view.viewport(), LEFT, CTRL, place)
    view.scrollTo(view.model().index(80, 0), view.ScrollHint.PositionAtCenter)
    await add_run()
    assert is_in_view("80")
    assert sorted(index.data() for index in view.selectedIndexes()) == ["5", "6"]

    await app.do("new-run")
    await app.send("Begin")
    await app.finished()
    await until(lambda: [index.data() for index in view.selectedIndexes()] == ["Begin"])
    await until(lambda: is_in_view("Begin"))
