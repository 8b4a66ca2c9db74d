import json

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QInputMethodEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.model_server import bash, call, edit, read, write
from tests.support.waiting import until
from tests.support.window import LEFT
from workbench.ui.review.diff.words import pieces_of

LINES = "".join(f"line {number}\n" for number in range(1, 101))
CONTROL_SHIFT = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier


def changed(**lines):
    text = LINES
    for name, new in lines.items():
        text = text.replace(f"line {name[2:]}\n", f"{new}\n")
    return text


@pytest.fixture
def review(open_window, folder):
    """Three changes to one file, and a new file."""

    async def opened(*later):
        (folder / "a.txt").write_text(LINES)
        edits = [write("a.txt", changed(at2="two", at50="fifty", at99="last")), write("new.txt", "fresh\n")]
        app = await open_window(read("a.txt"), edits, *later, prompt="Go")
        await app.asked()
        return app

    return opened


async def test_d3_by_mouse_alone(review, folder, server):
    app = await review()
    assert app["approve"].text() == "Apply 4 of 4"
    app.click_diff("hunk", 1, x=20)
    app.click_diff("hunk", 1, x=-30)
    app.type("keep this one")
    app.click("Done")
    files = app["review-files"]
    QTest.mouseClick(files.viewport(), LEFT, pos=QPoint(20, files.visualItemRect(files.item(1)).center().y()))
    assert (folder / "a.txt").read_text() == LINES
    app.click("Apply 2 of 4")
    await app.finished()

    assert (folder / "a.txt").read_text() == changed(at2="two", at99="last")
    assert not (folder / "new.txt").exists()
    assert "-line 50\n+fifty\nThe user's note: keep this one" in server.results[1]


async def test_by_keyboard_alone(review, folder, server):
    app = await review()
    app.press(Qt.Key.Key_R, Qt.KeyboardModifier.ControlModifier)
    app.type("f jje")  # Untick the file, tick its first change again, and alter the third.
    app.press(Qt.Key.Key_End)
    app.type(" by me")
    app.press(Qt.Key.Key_Escape)
    assert "+last by me\n" in app["diff"].toPlainText()
    app.type("nc")
    app.type("nice")
    app.press(Qt.Key.Key_Return)
    app.press(Qt.Key.Key_Return, CONTROL_SHIFT)
    await app.finished()

    assert (folder / "a.txt").read_text() == changed(at2="two", at99="last by me")
    assert "+last by me" in server.results[1]
    assert "The user's note: nice" in server.results[2]
    assert app["composer"].hasFocus()


async def test_nothing_ticked_cannot_be_applied(review):
    app = await review()
    for action in ("toggle-file", "next-file", "toggle-file"):
        await app.do(action)
    assert (app["approve"].text(), app["approve"].isEnabled(), app["deny"].isEnabled()) == (
        "Apply 0 of 4",
        False,
        True,
    )


async def test_context_expands_and_find_reaches_into_it(review):
    app = await review()
    diff = app["diff"]
    assert " line 5\n line 47\n" in diff.toPlainText()
    app.click_diff("gap")
    assert " line 5\n line 6\n" in diff.toPlainText()

    await app.do("find-in-diff")
    app.type("LINE 7")
    assert "1 of 11" in app.labels
    app.press(Qt.Key.Key_Return)
    assert " line 70\n" in diff.toPlainText()
    app.press(Qt.Key.Key_Escape)
    assert diff.hasFocus()
    assert app["approve"].text() == "Apply 4 of 4"


async def test_side_by_side_pairs_lines_and_numbers_follow_the_ticks(open_window, folder):
    (folder / "a").write_text("a\nb\nc\n")
    app = await open_window(read("a"), edit("a", "a\nb\nc", "A\nmore\nb\nC"), prompt="Go")
    await app.do("side-by-side")

    def numbers():
        rows = [row for _, row, _ in app["diff"].visible_rows() if row.kind in ("change", "context")]
        return [tuple(side.number if side.indexes else None for side in (row.old, row.new)) for row in rows]

    assert numbers() == [(1, 1), (None, 2), (2, 3), (3, 4)]
    await app.do("toggle-hunk")
    assert numbers() == [(1, 0), (None, 0), (2, 2), (3, 3)]


async def test_d2_a_stale_review_comes_back_with_the_users_choices(review, folder):
    app = await review()
    await app.do("toggle-hunk")
    (folder / "new.txt").write_text("mine\n")
    await app.do("approve")
    await until(lambda: "new.txt changed on disk" in app.labels)
    assert (folder / "a.txt").read_text() == LINES
    assert app["approve"].text() == "Apply 2 of 3"
    await app.do("approve")
    await app.finished()
    assert (folder / "a.txt").read_text() == changed(at50="fifty", at99="last")
    assert (folder / "new.txt").read_text() == "mine\n"


async def test_an_alteration_that_cannot_be_encoded_cannot_be_applied(open_window, folder):
    (folder / "a").write_bytes(b"caf\xe9\r\nn = 1\r\n")
    app = await open_window(read("a"), edit("a", "1", "2"), prompt="Go")
    await app.do("alter-hunk")
    app["altered-text"].setPlainText("日")
    assert "cannot hold '日'" in app.labels
    assert not app["approve"].isEnabled()
    app["altered-text"].setPlainText("é\u00a0\nx")
    await app.do("approve")
    await app.finished()
    assert (folder / "a").read_bytes() == b"caf\xe9\r\n\xe9\xa0\r\nx\r\n"


async def test_a_past_edit_opens_with_what_was_kept_and_goes_to_its_line(review, open_window, folder, home):
    app = await review()
    await app.do("next-hunk")
    await app.do("toggle-hunk")
    await app.do("approve")
    await app.finished()
    (folder / "a.txt").write_text("all different now\n")
    record = folder / "opened"
    home.settings_file.write_text(
        json.dumps({"editor": f"sh -c 'echo \"$0\" > \"$1\"' {{file}}:{{line}} '{record}'"})
    )

    again = await open_window(resume=app.current.run_id)
    await again.shows("View diff")
    again.click_text("View")
    await until(again["approval"].isVisible)
    assert "Applied 3 of 4 changes in 2 files" in again.labels
    assert [choice.keep for choice in again.current.review.choices[0]] == [True, False, True]
    assert "-line 50\n+fifty\n" in again["diff"].toPlainText()
    assert not any(again[name].isEnabled() for name in ("approve", "deny", "toggle-hunk", "alter-hunk"))
    await again.do("next-hunk")
    await again.do("open-in-editor")
    await until(lambda: record.exists() and record.read_text() == f"{folder}/a.txt:50\n")


async def test_allow_edits_applies_this_review_and_later_edits(review, folder):
    app = await review(write("later", "x"), bash("touch made"))
    app.click("Allow edits for this run")
    await until(lambda: app["command"].isVisible())
    assert (folder / "later").exists()
    assert (folder / "new.txt").exists()
    assert app["mode-edits"].isChecked()


async def test_e7_a_notebook_shows_cell_text(open_window, folder):
    cell = {"cell_type": "code", "id": "sum", "source": ['print("a")\n', "x = 1"], "outputs": []}
    (folder / "n.ipynb").write_text(json.dumps({"cells": [cell]}, indent=1))
    change = call("NotebookEdit", notebook_path="n.ipynb", cell_id="sum", new_source='print("b")\nx = 1')
    app = await open_window(read("n.ipynb"), change, prompt="Go")
    await app.asked()
    assert app["diff"].toPlainText().endswith('cell sum (code)\n-print("a")\n+print("b")\n x = 1\n')


async def test_a_huge_rewrite_lays_out_only_what_is_in_view(open_window, folder):
    (folder / "a").write_text("".join(f"old {n}\n" for n in range(100_000)))
    content = "".join(f"new {n}\n" for n in range(100_000)) + "x" * 1_000_000 + "END"
    app = await open_window(read("a"), edit("a", (folder / "a").read_text(), content), prompt="Go")
    await app.asked()
    diff = app["diff"]
    diff.repaint()
    assert len(diff._diff.painter._cells) < 150
    diff.verticalScrollBar().setValue(diff.verticalScrollBar().maximum())
    *_, (_, last, area) = diff.visible_rows()
    assert last.part == 1_000_003 // 240
    assert area.bottom() < diff.viewport().height()


@pytest.mark.parametrize(
    ("line", "partner", "shown"),
    [
        ("total = round(a)\n", "total = sum(a)\n", "total = [round](a)"),
        ("    a \n", "\ta\n", "[····]a[·]"),
        ("\ta\n", "    a\n", "[→   ]a"),
        ("a\r\n", "a\n", "a[‹CRLF›]"),
        ("a\n", "a\r\n", "a[‹LF›]"),
        ("a", "a\n", "a[‹no newline›]"),
        ("a\u202eb\u200b\u00a0\u3164\udcff\n", None, "a[‹U+202E›]b[‹U+200B›‹U+00A0›‹U+3164›‹0xFF›]"),
    ],
)
def test_what_changed_in_a_line_is_marked_and_nothing_is_invisible(line, partner, shown):
    pieces = pieces_of(line, range(240), is_changed=True, partner=partner)
    assert "".join(f"[{piece.text}]" if piece.shade else piece.text for piece in pieces) == shown


@pytest.mark.parametrize("box", ["composer", "note"])
async def test_g3_the_enter_that_confirms_an_input_method_sends_nothing(open_window, server, box):
    app = await open_window(bash("touch made"), prompt="Go")
    await app.asked()
    app[box].setFocus()
    app.type("a")
    events = app.current.seq
    QApplication.sendEvent(app[box], QInputMethodEvent("にほ", []))
    app.press(Qt.Key.Key_Return)
    commit = QInputMethodEvent()
    commit.setCommitString("日本")
    QApplication.sendEvent(app[box], commit)
    await app.current.tasks.finish()
    assert (app.current.seq, app[box].hasFocus()) == (events, True)
    app.press(Qt.Key.Key_Return)
    await app.do("deny")
    await until(lambda: "a日本" in "".join(event.to_json() for event in app.current.log.events(events + 1)))


async def test_g4_typing_and_double_clicks_approve_nothing_by_accident(open_window, server, folder):
    gate = server.gate()
    app = await open_window(["Wait.", gate, bash("touch one"), bash("touch two")], prompt="Go")
    await app.shows("Wait.")
    app.type("my dr")
    gate.set()
    await app.asked()
    app.type("aft 1 y")
    app.press(Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    assert app["composer"].toPlainText() == "my draft 1 y\n"
    app.press(Qt.Key.Key_Return)
    await until(lambda: app.current.summary.queued)
    assert not list(folder.iterdir())

    QApplication.setDoubleClickInterval(30_000)  # However slow this machine, the second click is in time.
    try:
        app.click("Run")
        await until(lambda: "two" in app["command"].toPlainText() and app["command"].isVisible())
        QTest.mouseDClick(app.button("Run"), LEFT)
        app.click("Run")
        app.press(Qt.Key.Key_Return, CONTROL_SHIFT)
    finally:
        QApplication.setDoubleClickInterval(400)
    assert app.run.question.proposal.text == "touch two"
    assert [path.name for path in folder.iterdir()] == ["one"]


async def test_d2_an_untick_stays_with_its_place_when_a_twin_appears(open_window, folder):
    text = "def a():\n    foo()\ndef b():\n    foo()\n"
    (folder / "a").write_text(text)
    app = await open_window(read("a"), edit("a", "foo", "bar", replace_all=True), prompt="Go")
    await app.do("toggle-hunk")
    (folder / "a").write_text("def z():\n    foo()\n" + text.replace("foo()", "foo(1)", 1))
    await app.do("approve")
    await until(lambda: "changed on disk" in app.labels)
    assert [choice.keep for choice in app.current.review.choices[0]] == [True, False, True]


async def test_an_open_hunk_editor_leaves_the_keyboard_alone_when_the_review_ends(review):
    app = await review()
    await app.do("alter-hunk")
    app["composer"].setFocus()
    await app.do("approve")
    await app.finished()
    assert app["composer"].hasFocus()
