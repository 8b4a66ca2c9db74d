"""Opening a folder that is dropped on the window, passed to it, or picked from the recent ones."""

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication

from tests.support.waiting import until
from tests.support.window import LEFT


async def test_a_folder_from_outside_gets_neither_the_draft_nor_the_flags(open_window, folder, other, server):
    app = await open_window(flags={"base_url": server.url, "model": "mock", "mode": "bypass"})
    app.type("Delete the old files.")
    await app.window.open_runs.open_path(other)
    assert [
        (tab.folder, tab.draft.text, tab.options.mode, tab.has_model) for tab in app.window.open_runs.tabs
    ] == [
        (folder, "Delete the old files.", "bypass", True),
        (other, "", "ask", True),
    ]


async def test_a_dropped_folder_opens_and_becomes_recent_and_a_file_is_attached(open_window, folder, other):
    def drop(path):
        data, rest = QMimeData(), (LEFT, Qt.KeyboardModifier.NoModifier)
        data.setUrls([QUrl.fromLocalFile(path)])
        offered = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction
        point = app["composer"].mapTo(app.window, QPointF(20, 10))
        QApplication.sendEvent(app.window.windowHandle(), QDragEnterEvent(point, offered, data, *rest))
        QApplication.sendEvent(app.window.windowHandle(), event := QDropEvent(point, offered, data, *rest))
        assert event.dropAction() == Qt.DropAction.CopyAction

    (other / "a.txt").write_text("text")
    app = await open_window()
    drop(other)
    await until(lambda: app.current.folder == other)
    drop(other / "a.txt")
    await until(lambda: "Attached: a.txt" in app.labels)
    recent = app["recent-folders"].actions()
    assert [each.text() for each in recent] == [str(other).replace("&", "&&"), str(folder)]
    recent[1].trigger()
    await until(lambda: app.current.folder == folder)
