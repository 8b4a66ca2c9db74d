"""The inspector finds the step that broke the check, and offers the way back."""

import pytest

from tests.support.history import texts
from tests.support.model_server import write
from tests.support.waiting import until
from tests.support.window import restarted
from workbench.config.settings import save_settings


@pytest.fixture
def broken_run(open_window, home, server):
    async def opened(check):
        save_settings(home, check=check, check_at_end=False)
        replies = [write("a", "1\n"), ["This is safe.", write("broken", "oops\n")], write("c", "3\n")]
        app = await open_window(
            *replies, prompt="Go", flags={"base_url": server.url, "model": "mock", "mode": "edits"}
        )
        await app.finished()
        return app

    return opened


async def test_the_answer_has_the_call_its_diff_its_words_and_a_rewind(broken_run, open_window, folder):
    app = await broken_run("! cat broken")
    await app.do("inspect")
    app.click("Find the step that broke the check…")
    await until(lambda: "The check first fails after Write broken." in app.labels)
    assert ("+oops" in app["bisect-diff"].toPlainText(), "This is safe." in app.labels) == (True, True)
    app.click("Close")

    app = await restarted(app, open_window)
    await app.shows("The check first fails after Write broken.")
    app.click_text("Show")
    await until(lambda: "This is safe." in app.labels)
    app.click("Rewind to before this…")
    await app.do("confirm-undo")
    await until(lambda: app.current.review is None)
    assert texts(folder) == {"a": "1\n"}


async def test_progress_is_shown_and_stop_ends_the_search(broken_run):
    app = await broken_run("sleep 600")
    await app.do("bisect")
    await until(lambda: "Check 1 of at most 4, on the end of the run." in app.labels)
    app["bisect-dialog"].reject()
    await app.current.tasks.finish()
    assert (app.current.is_idle, app.run.log.of_types("bisect.finished")) == (True, [])
