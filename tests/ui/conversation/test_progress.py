"""What the conversation shows of the agent's work without a click."""

import re
import threading
from itertools import pairwise

import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.support.events_panel import details_page, select_event
from tests.support.model_server import bash, call, edit, read, write
from tests.support.waiting import until
from tests.support.window import CTRL, LEFT, SHIFT, restarted
from workbench.ui.conversation.document import decoration_of, step_towards
from workbench.ui.conversation.render.markdown import StreamingMarkdown
from workbench.ui.events.request_text import request_as_text
from workbench.workspace.checkpoints.scan import store_file


async def test_a_silent_model_shows_what_is_waited_for_and_how_long(open_window, server):
    gate = server.gate()
    app = await open_window([gate, "Here."], prompt="Go")
    await until(lambda: re.search(r"Waiting for mock… \d s$", app["conversation"].toPlainText()))
    gate.set()
    await until(lambda: app["conversation"].toPlainText() == "\nGo\nHere.")


async def test_a_command_keeps_its_last_lines_and_a_failure_looks_like_one(open_window, server):
    flags = {"base_url": server.url, "model": "mock", "mode": "bypass"}
    app = await open_window(
        [bash("seq 11 19"), bash("true"), bash("seq 77 77; exit 3")], flags=flags, prompt="Go"
    )
    await app.shows("Done.")
    view = app["conversation"]
    assert "done\n17\n18\n19\nBash  true   done\nBash" in view.toPlainText()
    kinds = [decoration_of(view.document().find(text).block()).kind for text in ("18", "[Exit code 3]")]
    assert kinds == ["code", "failure"]


async def test_a_small_edit_shows_the_lines_that_were_really_written(open_window, folder):
    (folder / "a").write_text("one\n" + "same\n" * 9 + "two\n")
    edits = [edit("a", "one", "ONE"), edit("a", "two", "TWO"), write("big", "line\n" * 40)]
    app = await open_window(read("a"), edits, prompt="Go")
    await app.asked()
    app.press(Qt.Key.Key_R, CTRL)
    app.type(" je")
    app.type("!")
    app.press(Qt.Key.Key_Return, CTRL | SHIFT)
    await app.finished()
    app = await restarted(app, open_window)
    await app.shows("\n- two\n+ !TWO\n")
    assert not re.search(r"ONE|\+ line", app["conversation"].toPlainText())


async def test_a_finished_checklist_folds_away(open_window, server):
    gates = [server.gate(), server.gate()]

    def todos(status):
        return call("TodoWrite", todos=[{"content": name, "status": status} for name in "abc"])

    app = await open_window(todos("pending"), [gates[0], todos("completed")], [gates[1], "End."], prompt="Go")
    checklist = app["checklist"]
    await until(checklist.isVisible)
    unfolded = checklist.height()
    gates[0].set()
    await until(lambda: checklist.height() < unfolded / 2)
    QTest.mouseClick(checklist, LEFT)
    assert checklist.height() == unfolded
    gates[1].set()
    await until(checklist.isHidden)


async def test_an_attached_image_has_a_thumbnail_before_and_after_it_is_sent(open_window, folder):
    Image.new("RGB", (900, 600), "#ff00ff").save(folder / "a.png")
    app = await open_window()
    app.window.dropped.emit(folder / "a.png")
    await until(app["thumbnail"].isVisible)
    app.enter("Look")
    await app.shows("\ufffc\nAttachment: a.png")
    view = app["conversation"]
    area = view.area_of(view.document().find("\ufffc").block())
    assert 120 <= area.height() < 140
    assert view.viewport().grab().toImage().pixelColor(80, round(area.center().y())).name() == "#ff00ff"


def spans_of(text):
    return [span for paragraph in StreamingMarkdown().render(text) for span in paragraph.spans]


@pytest.mark.parametrize(
    "text",
    [
        "See pkg/__init__.py and __main__ or x.__class__.__name__",
        "Match src/*.py and lib/*.js, **/*.md, a/**/b/**/c or *.c and *.h",
        "f(*args, **kwargs) and g(*args, **kwargs) give a*b*c, x**2 + y**2",
        "In _app.js, pkg/_util_ and self._x_, or C:\\Users\\_me\\.ssh",
        "At https://example.org/__a__/*b*c now",
    ],
)
def test_n21_code_like_words_keep_their_characters(text):
    assert "".join(span.text for span in spans_of(text)) == text
    assert {style for span in spans_of(f"**{text} x**") for style in span.styles} == {"bold"}
    assert "".join(span.text for span in spans_of(f"**{text} x**")) == f"{text} x"


@pytest.mark.parametrize(
    "text",
    ["**src/**", "**.env**", "**/etc/hosts**", "*word*", "_word_", "__two words__", "**a.py**", "**args**"],
)
def test_emphasis_still_works(text):
    (span,) = spans_of(text)
    assert (span.text, len(span.styles)) == (text.strip("*_"), 1)


@pytest.mark.parametrize(
    "text",
    ["**Yes**/**No**", "**a.py**/**b.py**", "*yes*/*no*", "**https://a.org**—ok", "请看**https://a.org**。"],
)
def test_emphasis_works_beside_a_slash_or_an_address(text):
    assert "".join(span.text for span in spans_of(text)) == text.replace("*", "")


def test_bare_addresses_are_links():
    text = "At http://localhost:3000. (https://a.org/b_(c)), **https://d.org**, `https://e.org/?f=1`"
    text += " [x](https://g)"
    links = [span.link for span in spans_of(text) if span.link]
    assert links == [
        "http://localhost:3000",
        "https://a.org/b_(c)",
        "https://d.org",
        "https://e.org/?f=1",
        "https://g",
    ]


async def test_the_dock_shows_a_request_as_readable_messages(open_window, folder):
    (folder / "a").write_text("one\ntwo\n")
    app = await open_window(read("a"), prompt="Two\nlines")
    await app.finished()
    await select_event(app, "Request 2")
    text = details_page(app, "Messages")
    tabs = app["event-pages"]
    await until(lambda: tabs.tabRect(tabs.count() - 1).right() <= tabs.width())
    assert "── user ──\nTwo\nlines\n\n── assistant ──\n" in text
    assert 'name: Read\narguments: {"file_path":"a"}' in text


@pytest.mark.parametrize(
    "body",
    [
        '{"system": [{"type": "text", "text": "S"}], "messages": [{"role": "user", "content": "U"}]}',
        '{"instructions": "S", "input": [{"role": "user", "content": [{"text": "U"}]}]}',
        '{"systemInstruction": {"parts": [{"text": "S"}]}, '
        '"contents": [{"role": "user", "parts": [{"text": "U"}]}]}',
    ],
)
def test_every_protocols_request_is_readable(body):
    assert request_as_text(body) == "── system ──\nS\n\n── user ──\nU"


async def test_n21_a_path_with_underscores_is_shown_whole_and_opens_its_file(open_window, folder):
    (folder / "pkg").mkdir()
    (folder / "pkg/__init__.py").write_text("x = 1\n")
    app = await open_window("It is in pkg/__init__.py now.")
    app.enter("Where?")
    document = app["conversation"].document()
    await until(lambda: document.find("pkg/__init__.py").charFormat().isAnchor())
    app.click_text("pkg/__init__.py")
    await until(lambda: app["file-viewer"].toPlainText() == "x = 1")


async def test_a_long_reply_is_laid_out_in_steps_and_ends_as_a_reopened_one_looks(open_window, server):
    block = (
        "## Step {0}\n\n```python\ndef step_{0}() -> list[int]:\n\n    return [{0}]\n```\n\n- a\n\n- b\n\n"
    )
    gate = server.gate()
    app = await open_window([gate, "".join(map(block.format, range(150))) + "The end."], prompt="Go")
    await app.shows("Go")
    view, lengths = app["conversation"], []
    view.laid_out.connect(lambda: lengths.append(len(view.toPlainText())))
    gate.set()
    await app.finished()
    await until(lambda: view.toPlainText().endswith("The end."))
    text = view.toPlainText()
    assert max(later - earlier for earlier, later in pairwise([0, *lengths])) < len(text) / 2

    app = await restarted(app, open_window)
    await until(lambda: app["conversation"].toPlainText() == text)


async def test_stop_shows_at_once_although_the_checkpoint_takes_a_while(open_window, server, monkeypatch):
    is_recording, may_go_on = threading.Event(), threading.Event()

    def store_slowly(*arguments):
        is_recording.set()
        may_go_on.wait(15)
        return store_file(*arguments)

    monkeypatch.setattr("workbench.workspace.checkpoints.snapshot.store_file", store_slowly)
    flags = {"base_url": server.url, "model": "mock", "mode": "bypass"}
    app = await open_window(bash("touch new"), flags=flags, prompt="Go")
    await until(is_recording.is_set)
    await app.do("stop")
    await app.shows("Stopping…")
    may_go_on.set()
    await app.finished("stopped")
    await until(lambda: "Stopping…" not in app["conversation"].toPlainText())


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_long_reply_is_rendered_in_steps_that_add_up_to_the_whole(qapp, line_end):
    text = "".join(f"Paragraph {number}.{line_end}{line_end}" for number in range(1000))
    markdown, lengths = StreamingMarkdown(), [0]
    while lengths[-1] < len(text):
        lengths.append(markdown.next_step(text, lengths[-1]))
        pieces = markdown.render(text[: lengths[-1]])
    assert len(lengths) > 4
    assert pieces == StreamingMarkdown().render(text)


def test_a_very_long_line_is_written_in_steps(qapp):
    wanted, written, steps = StreamingMarkdown().render("word " * 40_000), (), 0
    while written is not wanted:
        written, steps = step_towards(written, wanted), steps + 1
    assert (len(wanted), steps) == (50, 5)
