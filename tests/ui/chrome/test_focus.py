"""Where the keyboard focus is, and what acts on it."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QApplication,
)

from tests.support.model_server import write
from tests.support.waiting import until
from tests.support.window import CTRL
from workbench.ui.widgets.theme import theme


async def test_the_edit_menu_acts_where_the_keyboard_is(open_window):
    app = await open_window(write("a", "new line\n"), prompt="Go")
    await app.asked()
    app.type("typed")
    for name in ("select-all", "cut", "paste", "paste"):
        await app.do(name)
    assert app.current.draft.text == "typedtyped"
    await app.do("focus-review")
    app.press(Qt.Key.Key_C, CTRL)
    assert (QApplication.clipboard().text(), app["paste"].isEnabled()) == ("+new line\n", False)


async def test_f6_goes_round_the_panels_and_the_keyboard_shows(open_window):
    app = await open_window(write("a", "b\n"), prompt="Go")
    await app.asked()
    await until(lambda: app.rows("runs"))
    for name in ("diff", "events", "runs", "conversation"):
        app.press(Qt.Key.Key_F6)
        assert QApplication.focusWidget() is app[name]
        picture = app[name].grab().toImage()
        assert picture.pixelColor(picture.width() // 2, 0) == theme()["accent"], name
    app.press(Qt.Key.Key_F6)
    assert app["composer"].hasFocus()
