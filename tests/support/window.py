"""Works the real window as a user does: by mouse, by keyboard, and through its named actions."""

from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QAction, QMouseEvent, QTextCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QWidget

from tests.support.waiting import until

LEFT = Qt.MouseButton.LeftButton
CTRL = Qt.KeyboardModifier.ControlModifier
SHIFT = Qt.KeyboardModifier.ShiftModifier
ALT = Qt.KeyboardModifier.AltModifier


def cells(table):
    model = table.model()
    return [[model.index(r, c).data() for c in range(model.columnCount())] for r in range(model.rowCount())]


def hover(widget, point):
    """With no button down, `QTest.mouseMove` runs a nested event loop, which kills other tasks."""
    places, none = (QPointF(point), QPointF(widget.mapToGlobal(point))), Qt.MouseButton.NoButton
    QApplication.sendEvent(
        widget, QMouseEvent(QEvent.Type.MouseMove, *places, none, none, Qt.KeyboardModifier.NoModifier)
    )


class Driver:
    def __init__(self, window):
        self.window = window

    async def ready(self):
        self.window.resize(1360, 860)
        self.window.activateWindow()
        await until(self.window.isActiveWindow)
        await self.window.open_runs.tasks.finish()
        return self

    def __getitem__(self, name):
        return self.window.findChild(QAction, name) or self.window.findChild(QWidget, name)

    @property
    def current(self):
        return self.window.open_runs.current

    @property
    def run(self):
        """The engine's run behind the current tab, which widgets never see."""
        return self.current._run

    @property
    def labels(self):
        return "\n".join(label.text() for label in self.window.findChildren(QLabel) if label.isVisible())

    def button(self, text):
        return next(
            b
            for b in self.window.findChildren(QAbstractButton)
            if b.isVisible() and text in (b.text(), b.accessibleName())
        )

    def click(self, text):
        QTest.mouseClick(self.button(text), LEFT)

    def type(self, text):
        QTest.keyClicks(QApplication.focusWidget(), text)

    def press(self, key, modifiers=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(QApplication.focusWidget(), key, modifiers)

    def enter(self, text):
        self.type(text)
        self.press(Qt.Key.Key_Return)

    async def do(self, name):
        await until(self[name].isEnabled)
        self[name].trigger()

    async def send(self, text):
        self["composer"].setPlainText(text)
        await self.do("send")

    async def asked(self):
        await until(self["deny"].isEnabled)

    async def shows(self, text):
        await until(lambda: text in self["conversation"].toPlainText())

    async def finished(self, status="completed"):
        await until(
            lambda: self.current.status == status and not self.current.is_starting and not self.run.is_busy
        )

    def rows(self, name):
        model = self[name].model()
        columns = range(3 if name == "events" else 1)
        return [
            " ".join(model.index(row, column).data() for column in columns) for row in range(model.rowCount())
        ]

    def click_row(self, name, row):
        view = self[name]
        view.scrollTo(view.model().index(row, 0))
        QTest.mouseClick(view.viewport(), LEFT, pos=view.visualRect(view.model().index(row, 0)).center())

    def click_diff(self, kind, number=0, x=None):
        """Clicks the nth row of that kind in view. A negative `x` counts from the right."""
        area = [area for _, row, area in self["diff"].visible_rows() if row.kind == kind][number]
        x = area.center().x() if x is None else x % area.width()
        QTest.mouseClick(self["diff"].viewport(), LEFT, pos=QPoint(x, area.center().y()))

    def click_text(self, text):
        view = self["conversation"]
        cursor = view.document().find(text)
        assert not cursor.isNull(), view.toPlainText()
        cursor.setPosition(cursor.selectionStart() + 1, QTextCursor.MoveMode.MoveAnchor)
        QTest.mouseClick(view.viewport(), LEFT, pos=view.cursorRect(cursor).center())


async def restarted(app, open_window, *replies, **start):
    """Close the window, and open its run in a new one."""
    run_id = app.current.run_id
    await app.window.open_runs.aclose()
    app.window.close()
    return await open_window(*replies, resume=run_id, **start)
