"""Approving a command, a plan or a project's configuration."""

import json

from tests.support.model_server import bash, call, write
from tests.support.waiting import until
from tests.support.window import cells
from workbench.config.project_state import load_project_state


async def test_the_dialog_marks_the_part_shows_the_rule_and_saves_it(open_window, home, folder):
    app = await open_window(bash("echo 😀; python3 x.py | grep a"), bash("python3 x.py -v"), prompt="Go")
    await app.asked()
    assert [mark.cursor.selectedText() for mark in app["command"].extraSelections()] == ["python3 x.py"]
    assert app["offered-rule"].text() == "Bash(python3 x.py *)"
    app.click("Always allow")
    await app.finished()
    assert load_project_state(home, folder).permissions.allow == ("Bash(python3 x.py *)",)


async def test_a_command_is_edited_in_the_dialog(open_window, folder):
    app = await open_window(bash("touch a"), prompt="Go")
    await app.asked()
    app.click("Edit")
    app.type("bc")
    assert not app["always-allow"].isEnabled()
    app.click("Run")
    await app.shows("touch abc")
    await app.finished()
    assert [path.name for path in folder.iterdir()] == ["abc"]


async def test_a_plan_is_read_and_accepted(open_window, folder):
    app = await open_window(call("ExitPlanMode", plan="# Plan\n\n1. Write **a**"), write("a", "1"))
    await app.do("mode-plan")
    await app.send("Go")
    await app.asked()
    assert "Write a" in app["plan"].toPlainText()
    await app.do("allow-edits")
    await app.finished()
    assert (folder / "a").exists()
    assert app["mode-edits"].isChecked()


async def test_trust_is_asked_in_the_review_and_can_be_taken_back(open_window, home, folder):
    (folder / ".claude").mkdir()
    (folder / ".claude" / "settings.json").write_text(json.dumps({"permissions": {"deny": ["Bash(<b>)"]}}))
    app = await open_window("Hello.", prompt="Go")
    await app.asked()
    assert "Bash(<b>)" in app["command"].toPlainText()
    app.click("Trust")
    await app.finished()
    await app.do("permissions")
    await until(lambda: cells(app["rules"]) == [["Deny", "in .claude/settings.json", "Bash(<b>)"]])
    app.click("Ask me again")
    await until(lambda: not cells(app["rules"]))
    assert not load_project_state(home, folder).trusted
    app["settings-dialog"].close()


async def test_a_command_that_was_cleared_is_still_empty_after_a_change_of_tabs(open_window):
    app = await open_window(bash("touch a"), prompt="Go")
    await app.asked()
    app.click("Edit")
    app["command-editor"].clear()
    await app.do("new-run")
    await app.do("previous-tab")
    await app.asked()
    assert (app["command-editor"].toPlainText(), app["approve"].isEnabled()) == ("", False)
