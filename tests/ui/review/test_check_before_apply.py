"""The Check button runs the project's check on exactly the ticked hunks, and never touches the folder."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import Qt

from tests.support.checks import PYTEST, RENAME, SHOP, break_the_sandbox, make_shop
from tests.support.history import make_files, picture, texts
from tests.support.model_server import bash, edit, read, write
from tests.support.waiting import until, wait_until
from tests.support.window import restarted
from workbench.config.settings import save_settings
from workbench.store.store import Store

FOREVER = "echo begun; sleep 600"


@pytest.fixture
def with_check(open_window, home):
    async def opened(check, *replies, **start):
        save_settings(home, check=check, check_at_end=False)
        return await open_window(*replies, prompt="Go", **start)

    return opened


async def says(app, text):
    await until(lambda: text in app["check-status"].text() and app["check-status"].isVisible())


async def check(app):
    """Presses Check, and returns its event once the window shows it."""
    earlier = app.current.checks.current
    await app.do("run-check")
    await until(
        lambda: app.current.checks.current not in (None, earlier) and not app["stop-check"].isEnabled()
    )
    return app.current.checks.current.result


async def test_a_proposal_passes_whole_and_fails_with_one_hunk_unticked(with_check, folder, server):
    make_shop(folder)
    before = picture(folder)
    app = await with_check(PYTEST, read("shop.py"), RENAME)
    await app.asked()
    app.click("Check")
    await says(app, "The check passed")

    app.click_diff("hunk", 0)
    await says(app, "Out of date")
    assert (await check(app)).exit_code == 1
    await says(app, "The check failed with exit code 1")
    assert "1 failed" in app["check-output"].toPlainText()
    app["diff"].setFocus()
    app.press(Qt.Key.Key_M)
    assert "+    return price * FACTOR\nFrom the check: NameError: name 'FACTOR'" in app["diff"].toPlainText()

    app.click("Compare without the changes")
    await until(lambda: "It passes without these changes." in app.labels)
    assert picture(folder) == before
    logged = [(event.subject, event.exit_code) for event in app.run.log.of_types("check.finished")]
    assert logged == [("review", 0), ("review", 1), ("folder", 0)]

    app["note"].setText("Keep the old name.")
    app.click("Deny with this failure")
    await app.finished()
    told = "".join(server.results[-2:])
    for part in ("Keep the old name.", "except for those at shop.py:1", "NameError", "passes without"):
        assert part in told
    assert picture(folder) == before


async def test_an_old_failure_is_not_blamed_and_ticking_back_makes_a_result_current(with_check, folder):
    make_shop(folder)
    app = await with_check("echo 'shop.py:8: an old fault'; false", read("shop.py"), RENAME)
    await app.asked()
    await check(app)
    # That line was hidden between the two hunks.
    assert " # line 6\nFrom the check: an old fault" in app["diff"].toPlainText()
    await app.do("compare-check")
    await until(lambda: "It also fails without these changes." in app.labels)
    assert "without the changes too: an old fault" in app["diff"].toPlainText()
    await app.do("toggle-hunk")
    assert (app["deny-with-check"].isEnabled(), "out of date" in app["diff"].toPlainText()) == (False, True)
    await app.do("toggle-hunk")
    assert app["deny-with-check"].isEnabled()


async def test_it_sees_edited_hunks_new_and_protected_files_and_the_ignored_ones(with_check, folder):
    make_files(
        folder, {"a": "old\n", ".gitignore": "deps/\n", "deps/tool": "tool\n", ".vscode/tasks.json": "1\n"}
    )
    (folder / "a").chmod(0o755)
    edits = [edit("a", "old", "new"), write("new/dir/b", "b\n"), edit(".vscode/tasks.json", "1", "2")]
    command = "cat a new/dir/b .vscode/tasks.json deps/tool; test -x a && pwd; rm -r deps; echo 1 > cache"
    before = picture(folder)
    app = await with_check(command, [read("a"), read(".vscode/tasks.json")], edits)
    await app.asked()
    await app.do("alter-hunk")
    app["altered-text"].setPlainText("mine")
    assert (await check(app)).output == f"mine\nb\n2\ntool\n{folder}"
    assert picture(folder) == before


async def test_it_sees_what_the_user_has_saved_since_the_review_opened(with_check, folder):
    make_files(folder, {"a": "old\n2\n3\n", "b": "old\n"})
    edits = [edit("a", "old", "new"), edit("b", "old", "new")]
    app = await with_check("cat a b | xargs", [read("a"), read("b")], edits)
    await app.asked()
    make_files(folder, {"a": "old\n2\n3\nmine\n", "b": "mine\n"})
    assert (await check(app)).output == "new 2 3 mine mine"
    await until(lambda: "whatever the ticks: b (changed since in the same place)" in app.labels)


async def test_in_changes_the_comparison_is_with_the_files_before_the_run(open_window, folder, server):
    make_files(folder, {"a": "old\n", "b": "old\n"})
    flags = {"base_url": server.url, "model": "mock", "mode": "edits"}
    edits = [edit("a", "old", "BUG"), edit("b", "old", "new")]
    app = await open_window([read("a"), read("b")], edits, prompt="Go", flags=flags)
    await app.finished()
    make_files(folder, {"b": "mine\n"})
    app.current.change_options(check="! grep BUG a")
    await app.do("show-changes")
    assert (await check(app)).outcome == "failed"
    await until(lambda: "whatever the ticks: b (changed since in the same place)" in app.labels)
    await app.do("compare-check")
    await until(lambda: "It passes without these changes." in app.labels)


async def test_the_dialog_saves_only_what_was_changed_in_it(open_window, home, server):
    save_settings(home, check="make test", check_at_end=False)
    app = await open_window(flags={"base_url": server.url, "model": "mock", "check": "true"})
    await app.do("set-up-check")
    await until(lambda: app["check-dialog"])
    app["check-at-end"].setChecked(True)
    app.click("Save")
    await app.current.tasks.finish()
    assert (await app.current.checks.read_settings()).check == "true"
    save_settings(home, check_timeout=7)
    app.current.change_options(check=None)
    settings = await app.current.checks.read_settings()
    assert (settings.check, settings.check_at_end, settings.check_timeout) == ("make test", True, 7)


async def test_a_preview_and_a_rewind_are_checked_with_their_deletions(with_check, folder):
    make_files(folder, {"gone/file": "1", "stays": "1"})
    app = await with_check(
        "find . -mindepth 1 | sort | xargs", bash("rm -r gone stays; mkdir made; echo 2 > made/b")
    )
    await app.do("preview")
    await until(lambda: app.current.review and app.current.review.preview)
    assert (await check(app)).output == "./made ./made/b"
    app.current.review.toggle_file(2)
    assert (await check(app)).output == "./made ./made/b ./stays"
    await app.do("approve")
    await app.finished()

    await app.do("rewind")
    assert (await check(app)).output == "./gone ./gone/file ./stays"
    assert texts(folder) == {"made/b": "2\n", "stays": "1"}
    await app.do("confirm-undo")
    await until(lambda: app.current.review is None)
    assert texts(folder) == {"gone/file": "1", "stays": "1"}


async def test_a_merge_is_checked_on_the_project(with_check, repository):
    app = await with_check("cat new mine; pwd", write("new", "from the worktree\n"), worktree=True)
    await app.do("approve")
    await app.finished()
    make_files(repository, {"mine": "from the project\n"})
    await app.do("merge-worktree")
    assert (await check(app)).output == f"from the worktree\nfrom the project\n{repository}"
    assert not (repository / "new").exists()


async def test_it_can_be_stopped_has_a_time_limit_and_never_holds_up_apply(with_check, home, folder):
    app = await with_check(FOREVER, write("a", "1"))

    async def start():
        await app.do("run-check")
        await until(lambda: app["stop-check"].isEnabled() and "begun" in app["check-output"].toPlainText())

    await start()
    await app.do("stop-check")
    await says(app, "was stopped")
    save_settings(home, check_timeout=1)
    assert (await check(app)).outcome == "timeout"
    save_settings(home, check_timeout=600)
    await start()
    await app.do("approve")
    await app.finished()
    await app.current.tasks.finish()
    assert texts(folder) == {"a": "1"}
    assert [event.outcome for event in app.run.log.of_types("check.finished")] == [
        "stopped",
        "timeout",
        "stopped",
    ]


async def test_the_first_time_a_command_is_suggested_and_the_choice_is_kept(open_window, folder):
    make_files(folder, {"test.sh": "test -e a"})
    app = await open_window(write("a", "1"), prompt="Go")
    await app.do("run-check")
    await until(lambda: app["check-dialog"])
    assert app["check-command"].text() == "sh test.sh"
    assert app.run.log.of_types("check.finished") == []
    app["check-on-review"].setChecked(True)
    app.click("Save and check")
    await says(app, "The check passed")

    app = await restarted(app, open_window)
    await says(app, "The check passed")
    await app.do("approve")
    await app.finished()
    await app.shows("Check passed")


async def test_without_a_sandbox_the_button_says_why(with_check, home, tmp_path, monkeypatch):
    break_the_sandbox(tmp_path, monkeypatch)
    save_settings(home, check_on_review=True, check_outside_sandbox=True)
    app = await with_check(f"touch {tmp_path}/ran", write("a", "1"))
    await app.asked()
    await app.current.tasks.finish()
    assert not app["run-check"].isEnabled()
    assert "needs the sandbox. bubblewrap cannot start" in app.button("Check").toolTip()
    assert not (tmp_path / "ran").exists()


async def test_the_result_stands_on_the_card_and_beside_commit(open_window, repository, server):
    flags = {"base_url": server.url, "model": "mock", "mode": "edits", "check": "echo all is well"}
    app = await open_window(write("new", "1"), prompt="Go", flags=flags)
    await app.finished()
    app = await restarted(app, open_window)
    await app.shows("1 file, +1 -0   Check passed")
    app.click_text("passed")
    await until(lambda: app["whole-text"] and "all is well" in app["whole-text"].toPlainText())
    await app.do("show-changes")
    await says(app, "when the agent finished")
    assert app["commit"].isEnabled()

    await app.do("close-review")
    make_files(repository, {"a": "my own edit"})
    await app.do("show-changes")
    await says(app, "Out of date")
    assert (await check(app)).outcome == "passed"


async def test_the_tour_shows_a_check_that_fails_on_the_unticked_line(open_window):
    app = await open_window(tour=True)
    await app.do("send")
    await app.asked()
    assert "Check runs the tests on the ticked changes" in app.labels
    assert (await check(app)).outcome == "passed"
    await app.do("toggle-hunk")
    await check(app)
    assert (
        "-    echo $(( $1 * VAT_PERCENT / 100 ))\nFrom the check: expected a total"
        in app["diff"].toPlainText()
    )


_UNTICK_AND_CHECK = """
import sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMainWindow

steps, show = ["toggle-hunk", "run-check"], QMainWindow.show

def act(window):
    if steps and window.commands["deny"].isEnabled():
        window.commands[steps.pop(0)].trigger()

def driven(window):
    show(window)
    timer = QTimer(window)
    timer.timeout.connect(lambda: act(window))
    timer.start(20)

QMainWindow.show = driven
from workbench.cli.main import main
main(sys.argv[1:])
"""


def processes_named(name):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes().startswith(name.encode()):
                found.append(path)
    return found


@pytest.fixture
def killed_during_a_check(home, folder, server):
    """Returns the id of a run whose real window got SIGKILL while pytest had run, and the check went on."""
    make_shop(folder)
    server.script(read("shop.py"), RENAME)
    name = f"check-of-{os.getpid()}"
    command = f"{PYTEST}; rm shop.py; exec -a {name} sleep 600"
    flags = ["--base-url", server.url, "--model", "mock", "--prompt", "Go", "--check", command]
    with subprocess.Popen([sys.executable, "-c", _UNTICK_AND_CHECK, folder, *flags]) as window:
        try:
            wait_until(lambda: processes_named(name), seconds=40)
        finally:
            window.send_signal(signal.SIGKILL)
    wait_until(lambda: not processes_named(name))
    return Store(home.data).summaries()[0].id


async def test_a_kill_during_a_check_loses_nothing(killed_during_a_check, open_window, folder, server):
    assert (sorted(picture(folder)), texts(folder)["shop.py"]) == (["shop.py", "test_shop.py"], SHOP)
    flags = {"check": PYTEST}
    app = await open_window(resume=killed_during_a_check, flags=flags)
    await app.asked()
    assert (app["approve"].text(), len(server.bodies)) == ("Apply 1 of 2", 2)
    await app.do("toggle-hunk")
    assert (await check(app)).outcome == "passed"
    await app.do("approve")
    await app.finished()
    assert (folder / "shop.py").read_text() == SHOP.replace("RATE", "FACTOR")
