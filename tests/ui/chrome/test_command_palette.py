"""The command palette and the list of shortcuts."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtTest import QTest

from tests.support.window import CTRL, SHIFT, cells


async def test_the_palette_has_every_action_and_runs_only_what_can_act(open_window):
    app = await open_window()
    app.press(Qt.Key.Key_P, CTRL | SHIFT)
    named = [each for each in app.window.findChildren(QAction) if each.objectName() and not each.menu()]
    named = [each for each in named if not each.objectName().startswith("_")]
    assert {row[0] for row in cells(app["palette-list"])} >= {each.text() for each in named}
    typed = app["palette-input"]
    QTest.keyClicks(typed, "stop")
    QTest.keyClick(typed, Qt.Key.Key_Return)
    assert cells(app["palette-list"]) == [
        ["Stop", "unavailable", "Run"],
        ["Stop the check", "unavailable", "Check"],
    ]
    typed.setText("mode ed")
    QTest.keyClick(typed, Qt.Key.Key_Down)
    QTest.keyClick(typed, Qt.Key.Key_Return)
    assert (app.current.options.mode, typed.isVisible()) == ("edits", False)


async def test_no_key_has_two_meanings_and_the_sheet_lists_them(open_window):
    app = await open_window()
    keys = [key.toString() for _, action in app.window.commands.listed for key in action.shortcuts()]
    assert sorted(keys) == sorted(set(keys) - {""})
    await app.do("shortcuts")
    rows = cells(app["shortcut-list"])
    assert ["Ctrl+Shift+Enter", "Approve", "Review menu"] in rows
    assert ["J", "Next change", "In the diff"] in rows
