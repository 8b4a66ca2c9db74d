"""Sending, queueing and completing prompts."""

from PySide6.QtCore import Qt

from tests.support.model_server import Refusal, call
from tests.support.waiting import until
from tests.support.window import restarted


async def test_after_a_failure_the_prompt_is_kept_and_can_be_sent_again(open_window, server, closed_url):
    app = await open_window(
        Refusal(401), "Hello.", flags={"base_url": closed_url, "model": "mock"}, prompt="Hi"
    )
    for words in ("was refused", "did not accept the key"):
        await app.shows(words)
        await app.finished("failed")
        assert app["composer"].toPlainText() == "Hi"
        app.current.change_options(base_url=server.url)
        await app.do("send")
    await app.shows("Hello.")
    assert server.messages == [{"role": "user", "content": "Hi"}]
    assert app["composer"].toPlainText() == ""


async def test_a_folder_that_has_gone_is_named_and_the_prompt_is_kept(open_window, folder):
    app = await open_window()
    folder.rmdir()
    await app.send("Hi")
    await until(lambda: f"{folder} does not exist" in app.labels)
    assert app["composer"].toPlainText() == "Hi"


async def test_a_message_typed_during_a_run_shows_as_queued(open_window, server):
    gate = server.gate()
    app = await open_window(["Working", gate], "Noted.", prompt="Go")
    await app.shows("Working")
    await app.send("And this")
    await until(lambda: "Queued: And this" in app.labels)
    gate.set()
    await app.shows("Noted.")
    assert "Queued" not in app.labels


async def test_the_composer_completes_files_runs_commands_and_recalls(open_window, server, folder):
    (folder / "my notes.md").write_text("")
    app = await open_window("Hello.")
    app.type("See @NOT")
    await until(app["completions"].isVisible)
    app.press(Qt.Key.Key_Tab)
    assert app["composer"].toPlainText() == 'See @"my notes.md" '
    await app.send("!touch made; echo from me")
    await app.shows("\nfrom me")
    await app.finished()
    assert ((folder / "made").exists(), server.bodies) == (True, [])
    await app.send("What now?")
    await app.shows("Hello.")
    assert "from me" in server.messages[0]["content"]
    app.press(Qt.Key.Key_Up)
    await until(lambda: app["composer"].toPlainText() == "What now?")
    app.press(Qt.Key.Key_Down)
    assert app["composer"].toPlainText() == ""


async def test_a_queued_message_is_edited_or_taken_back_and_escape_stops(open_window, server):
    todos = [{"content": "Look", "status": "completed"}, {"content": "Fix", "status": "in_progress"}]
    app = await open_window(call("TodoWrite", todos=todos), ["Working", server.gate()], prompt="Go")
    await app.shows("Working")
    assert (app["checklist"].isVisible(), app["checklist"].accessibleDescription()) == (
        True,
        "[done] Look\n[now] Fix",
    )
    for text, button, draft in (("Wrong", "Remove from the queue", ""), ("Tpyo", "Edit", "Tpyo")):
        await app.send(text)
        await until(lambda: "Queued" in app.labels)
        app.click(button)
        await until(lambda draft=draft: "Queued" not in app.labels and app["composer"].toPlainText() == draft)
    app.press(Qt.Key.Key_Escape)
    await app.finished("stopped")
    app = await restarted(app, open_window)
    assert (app["checklist"].isVisible(), app.current.summary.queued) == (True, ())


async def test_a_queued_message_comes_back_even_if_the_draft_contains_its_letters(open_window, server):
    app = await open_window(["Working", server.gate()], prompt="Go")
    await app.shows("Working")
    await app.send("ok")
    await until(lambda: "Queued: ok" in app.labels)
    app.type("Then look again")
    await app.do("edit-queued")
    await app.current.tasks.finish()
    assert app["composer"].toPlainText() == "ok\n\nThen look again"
