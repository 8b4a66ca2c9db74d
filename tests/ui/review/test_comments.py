"""Comments, edits and a reviewer's findings in the Changes view."""

import pytest
from PySide6.QtCore import Qt

from tests.support.git import LINES, stored, with_lines
from tests.support.history import make_files
from tests.support.model_server import bash, edit, read, write
from tests.support.waiting import until
from tests.support.window import CTRL, SHIFT, restarted

EDITS = [edit("a", "line 2\n", "two\nand a half\n"), edit("a", "line 12\n", "")]


async def show_changes(app):
    await app.do("show-changes")
    await until(lambda: app.current.review)
    await app.current.tasks.finish()
    app["diff"].setFocus()
    return app


@pytest.fixture
def finished_work(open_window, repository, server):
    async def opened(*replies, **flags):
        flags = {"base_url": server.url, "model": "mock", "mode": "edits"} | flags
        app = await open_window(*(replies or (read("a"), EDITS)), prompt="Go", flags=flags)
        await app.finished()
        app.window.resize(1360, 1200)
        return await show_changes(app)

    return opened


def comment_on_row(app, kind, number, text):
    app.click_diff(kind, number, x=12)
    app.enter(text)


async def test_comments_on_any_lines_survive_a_restart_and_go_out_as_one_prompt(
    finished_work, open_window, repository, server
):
    app = await finished_work()
    assert not app["send-notes"].isEnabled()
    comment_on_row(app, "context", 0, "An unchanged line.")
    comment_on_row(app, "change", 3, "Why is this gone?")
    await app.do("previous-hunk")
    app.press(Qt.Key.Key_Down, CTRL)
    app.press(Qt.Key.Key_Down, CTRL)
    app.press(Qt.Key.Key_Down, SHIFT)
    app.press(Qt.Key.Key_C)
    app.type("Not finished yet")
    assert app.current.review.kept == 2
    await app.current.tasks.finish()

    make_files(repository, {"a": "a new top\n" + (repository / "a").read_text()})
    app = await show_changes(await restarted(app, open_window))
    assert "+and a half\nYou, on lines 3 to 4: Not finished yet" in app["diff"].toPlainText()
    app.click("Send 3 comments")
    await until(lambda: len(server.bodies) == 4)
    await app.finished()
    assert app.run.log.of_types("user.message")[-1].message.text == (
        "I have 3 comments on your changes.\n\n"
        "In a, line 2:\n```\nline 1\n```\nAn unchanged line.\n\n"
        "In a, lines 3 to 4:\n```\ntwo\nand a half\n```\nNot finished yet\n\n"
        "In a, the removed line 13:\n```\nline 12\n```\nWhy is this gone?"
    )
    app = await restarted(app, open_window)
    assert not app["send-notes"].isEnabled()


async def test_a_comment_outlives_its_lines_and_can_be_edited_and_deleted(finished_work, server):
    app = await finished_work()
    comment_on_row(app, "change", 1, "")
    assert app.current.review.comments == []
    comment_on_row(app, "change", 1, "First")
    app.press(Qt.Key.Key_R)
    app.enter(" thought")
    server.script(edit("a", "two\n", "2\n"))
    await app.send("Use digits.")
    await until(lambda: len(server.bodies) == 5)
    await app.finished()
    await show_changes(app)
    assert "a\nYou, on line 2, changed since: First thought" in app["diff"].toPlainText()
    app.click_diff("annotation", x=-40)
    assert (app.current.review.comments, app["send-notes"].isEnabled()) == ([], False)


async def test_the_lines_of_a_file_that_may_not_be_read_are_not_quoted(finished_work, server):
    app = await finished_work(bash("echo PRI''VATE > b"), mode="bypass")
    app.current.change_options(deny=("Read(b)",))
    await app.do("note-hunk")
    app.enter("Undo this.")
    await app.do("send-notes")
    await until(lambda: len(server.bodies) == 3)
    assert (b"Undo this." in server.bodies[-1], b"PRIVATE" in server.bodies[-1]) == (True, False)


async def test_an_edited_hunk_is_written_on_a_click_and_the_model_is_told(
    finished_work, open_window, repository, server
):
    app = await finished_work()
    by_the_agent = (repository / "a").read_text()
    app.click_diff("hunk", x=-100)
    app["altered-text"].setPlainText("my two")
    assert not app["commit"].isEnabled()
    await app.current.tasks.finish()

    app = await show_changes(await restarted(app, open_window))
    assert ("+my two" in app["diff"].toPlainText(), (repository / "a").read_text()) == (True, by_the_agent)
    await app.do("next-hunk")
    await app.do("toggle-hunk")
    app.click("Save 1 edit")
    await app.shows("You edited 1 file: a")
    await app.current.tasks.finish()
    assert (repository / "a").read_text() == by_the_agent.replace("two\nand a half", "my two")

    await app.do("commit")
    await until(lambda: app.current.summary.commits)
    assert stored(repository, "HEAD:a").decode() == with_lines(LINES, line2="my two")
    await app.send("Go on.")
    await until(lambda: len(server.bodies) == 4)
    assert (
        "The user edited your changes to: a." in str(server.messages),
        b"my two" in server.bodies[-1],
    ) == (
        True,
        True,
    )


async def test_an_edit_never_overwrites_what_was_saved_meanwhile(finished_work, repository):
    app = await finished_work()
    await app.do("alter-hunk")
    app["altered-text"].setPlainText("my two")
    saved = (repository / "a").read_text() + "saved meanwhile\n"
    make_files(repository, {"a": saved})
    await app.do("save-edits")
    await until(lambda: "changed after the preview" in app.current.problem)
    assert (repository / "a").read_text() == saved
    await app.do("save-edits")
    await until(lambda: "my two" in (repository / "a").read_text())
    assert (repository / "a").read_text().endswith("saved meanwhile\n")


async def test_findings_are_kept_or_dismissed_and_only_kept_ones_are_sent(finished_work, open_window, server):
    app = await finished_work()
    go_on = server.gate()
    server.script(read("a"), [go_on, "a:1: Nothing checks this.\na:3: Half of what?\na:4: Undecided."])
    app.click("Review these changes")
    await until(lambda: "A subagent is reviewing" in app.labels)
    go_on.set()
    await until(lambda: "3 findings to keep or dismiss." in app.labels)
    assert "+and a half\nThe reviewer, on line 3: Half of what?" in app["diff"].toPlainText()
    assert not app["send-notes"].isEnabled()

    app.click_diff("annotation", 0, x=-40)
    app.press(Qt.Key.Key_M)
    app.press(Qt.Key.Key_Y)
    await app.current.tasks.finish()
    app = await show_changes(await restarted(app, open_window))
    assert [each.kind for each in app.current.review.comments] == ["comment", "finding"]
    await app.do("send-notes")
    await until(lambda: len(server.bodies) == 6)
    said = [text.encode() in server.bodies[-1] for text in ("Nothing checks", "Half of what?", "Undecided")]
    assert said == [False, True, False]


async def test_a_damaged_file_of_comments_is_set_aside(finished_work, open_window):
    app = await finished_work()
    directory = app.current.log.directory
    (directory / "changes.json").write_text('{"comments": [{"text": "Mine')
    app = await restarted(app, open_window)
    assert "Your comments could not be read" in app.current.problem
    assert "Mine" in next(directory.glob("changes.json.damaged-*")).read_text()


async def test_a_comment_stays_with_its_own_line_among_equal_ones(finished_work, server):
    app = await finished_work(write("new.py", "def a():\n    return None\n\ndef b():\n    return None\n"))
    comment_on_row(app, "change", 4, "Return a value.")
    await app.do("close-review")
    server.script(edit("new.py", "def a", "import x\n\n\ndef a"))
    await app.send("More.")
    await until(lambda: len(server.bodies) == 4)
    await app.finished()
    await show_changes(app)
    assert [comment.line for comment in app.current.comments.to_send] == [8]


async def test_side_by_side_a_comment_is_on_the_side_that_was_clicked(finished_work):
    app = await finished_work()
    app.window.resize(2200, 1000)
    await app.do("side-by-side")
    comment_on_row(app, "change", 0, "Long. " * 500)
    app.click_diff("change", 0, x=app["diff"].viewport().width() // 2 + 12)
    app.enter("On the right.")
    left, right = app.current.comments.to_send
    assert (left.lines, len(left.text), right.lines) == (("line 2",), 2999, ("two",))


async def test_an_unsaved_edit_whose_hunk_has_changed_becomes_a_comment(finished_work, server):
    app = await finished_work()
    await app.do("alter-hunk")
    app["altered-text"].setPlainText("my careful edit")
    await app.do("close-review")
    server.script(edit("a", "and a half", "and a bit"))
    await app.send("More.")
    await until(lambda: len(server.bodies) == 5)
    await app.finished()
    await show_changes(app)
    assert (app.current.review.edit_count, "my careful edit" in app["diff"].toPlainText()) == (0, True)
