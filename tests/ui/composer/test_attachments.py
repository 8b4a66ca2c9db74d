"""Pasting and dropping into the composer."""

import threading

from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtGui import QImage

from tests.support.waiting import until
from workbench.workspace.attachments import Attachment


async def test_pictures_are_pasted_and_files_dropped(open_window, server, folder):
    app = await open_window()
    (folder / "a.pdf").write_bytes(b"%PDF-1.4")
    pasted, dropped = QMimeData(), QMimeData()
    image = QImage(4, 4, QImage.Format.Format_RGB32)
    image.fill(0)
    pasted.setImageData(image)
    dropped.setUrls([QUrl.fromLocalFile(str(folder / name)) for name in ("a.pdf", "missing")])
    for source in (pasted, dropped):
        app["composer"].insertFromMimeData(source)
        await app.current.tasks.finish()
    assert "missing cannot be sent" in app.labels
    await app.do("send")
    await app.shows("Attachment: pasted.png\nAttachment: a.pdf")
    await app.finished()
    assert [part["type"] for part in server.messages[0]["content"]] == ["image_url", "file"]


async def test_copied_cells_are_pasted_as_text(open_window):
    app = await open_window()
    cells = QMimeData()
    cells.setImageData(QImage(4, 4, QImage.Format.Format_RGB32))
    cells.setText("a\tb")
    app["composer"].insertFromMimeData(cells)
    assert app["composer"].toPlainText() == "a\tb"


async def test_a_file_that_is_still_loading_at_send_stays_for_the_next_message(open_window):
    app = await open_window()
    is_loading, may_finish = threading.Event(), threading.Event()

    def load():
        is_loading.set()
        may_finish.wait(30)
        return Attachment("late.txt", "text/plain", b"late")

    app["composer"].attached.emit(load)
    await until(is_loading.is_set)
    await app.send("Go")
    await app.finished()
    may_finish.set()
    await app.current.tasks.finish()
    assert "Attached: late.txt" in app.labels


async def send_with_pdf(app, text, name):
    app["composer"].attached.emit(lambda: Attachment(name, "application/pdf", b"%PDF-1.4"))
    await until(lambda: f"Attached: {name}" in app.labels)
    await app.send(text)


async def test_edit_and_resend_keeps_the_prompts_attachment(open_window, server):
    app = await open_window("Read.", "Read again.")
    await send_with_pdf(app, "Read this", "a.pdf")
    await app.finished()
    await app.do("edit-message")
    await until(lambda: app["composer"].toPlainText() == "Read this")
    await until(lambda: "Attached: a.pdf" in app.labels)
    await app.send("Read all of this")
    await app.shows("Read again.")
    assert [part["type"] for part in server.messages[0]["content"]] == ["text", "file"]


async def test_a_rewind_gives_back_the_attachments_of_the_prompt_and_the_queue(open_window, server):
    app = await open_window(["Working", server.gate()])
    await send_with_pdf(app, "First", "a.pdf")
    await app.shows("Working")
    await send_with_pdf(app, "Second", "b.pdf")
    await until(lambda: "Queued: Second" in app.labels)
    await app.do("stop")
    await app.finished("stopped")
    # The second rewind finds the prompt in the composer already, and adds nothing.
    for action in ("rewind", "undo-rewind", "rewind"):
        await app.do(action)
        await app.do("confirm-undo")
        await app.current.tasks.finish()
        assert app["composer"].toPlainText() == "First\n\nSecond"
        assert "Attached: a.pdf (8 bytes), b.pdf (8 bytes)" in app.labels.split("\n")
