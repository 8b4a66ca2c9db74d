import asyncio
import gc

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from tests.support.model_server import Thinking, bash, call, chunk, read, write
from tests.support.stored import store_conversation
from tests.support.waiting import until
from workbench.ui.conversation.file_links import file_link
from workbench.ui.conversation.render.markdown import StreamingMarkdown
from workbench.ui.widgets.theme import theme

MARKDOWN = """# Title 😀

Some **bold**, *slanted* and `code` text
with a [link](https://example.com).

1. one
2. two
   - nested

   more of two

> quoted

| a | b |
|---|--:|
| 1 | 2 |

```python
def f():

    return "s"
```
Setext
---
The end."""


def fragments(view):
    block = view.document().begin()
    while block.isValid():
        for item in block:
            yield item.fragment().text(), item.fragment().charFormat()
        block = block.next()


def shape(view):
    blocks = (view.document().findBlockByNumber(number) for number in range(view.document().blockCount()))
    return [
        (b.text(), b.blockFormat().leftMargin(), b.blockFormat().topMargin(), b.blockFormat().lineHeight())
        for b in blocks
    ]


async def test_markdown_parsed_as_it_grows_equals_markdown_parsed_whole(loop_factory):
    text, growing = MARKDOWN.replace("python", ""), StreamingMarkdown()
    for end in range(len(text) + 1):
        assert growing.render(text[:end]) == StreamingMarkdown().render(text[:end]), text[:end]


async def test_a_streamed_reply_looks_like_a_reopened_one(open_window, server):
    steps = [(MARKDOWN[at : at + 9], server.gate()) for at in range(0, len(MARKDOWN), 9)]
    app = await open_window([part for step in steps for part in step], prompt="Go")
    view = app["conversation"]
    for number, (_, gate) in enumerate(steps, 1):
        await until(
            lambda n=number: (
                app.current.conversation.shown
                and app.current.conversation.shown[-1].text == MARKDOWN[: 9 * n]
            )
        )
        view.lay_out()
        gate.set()
    await app.finished()
    await until(
        lambda: any(t == "def" and f.foreground().color() == theme()["keyword"] for t, f in fragments(view))
    )

    again = await open_window(resume=app.current.run_id)
    await again.shows("The end.")
    assert shape(view) == shape(again["conversation"])
    assert "Some bold, slanted and code text\nwith a link.\n1.\tone\n2.\ttwo\n•\tnested" in view.toPlainText()


async def test_text_from_a_model_a_file_or_a_tool_stays_text(open_window, folder):
    picture = folder / "p.png"
    QImage(400, 400, QImage.Format.Format_RGB32).save(str(picture))
    tag = "<img src='p.png'><h1>x</h1>"
    reply = f"List<String> {tag} ![alt](<{picture}>) [a](file:///etc/passwd) [b](review:1:00) \ufdd0 end"
    app = await open_window([reply, write("<b>name", tag), call("<i>Tool</i>")], prompt=tag)
    await app.asked()
    await app.shows("<i>Tool</i>")

    view = app["conversation"]
    assert f"{tag}\nList<String> {tag} [image: alt]" in view.toPlainText()
    assert "‹U+FDD0› end" in view.toPlainText()
    assert not any(form.isImageFormat() for _, form in fragments(view))
    await until(lambda: any(form.anchorHref().startswith("file") for _, form in fragments(view)))
    links = {form.anchorHref() for _, form in fragments(view) if not form.anchorHref().startswith("toggle:")}
    assert links == {"", file_link("p.png")}  # The folder's own file, named in the prose.
    assert {label.textFormat() for label in app.window.findChildren(QLabel)} == {Qt.TextFormat.PlainText}
    assert "<img" not in app["runs"].model().index(0).data(Qt.ItemDataRole.ToolTipRole)
    assert app["diff"].toPlainText() == f"<b>name\n+{tag}\n"


async def test_thinking_and_calls_are_folded_until_clicked(open_window, folder):
    (folder / "a.txt").write_text("the content\n")
    app = await open_window([Thinking("my reasons"), read("a.txt")], prompt="Go")
    await app.shows("Done.")
    text = app["conversation"].toPlainText
    assert text() == "\nGo\nThought\nRead  a.txt   1 line\nDone."
    app.click_text("Thought")
    app.click_text("Read")
    assert (
        text()
        == "\nGo\nThought\nmy reasons\nRead  a.txt   1 line   Why?\nfile_path: a.txt\n1\tthe content\nDone."
    )
    app.click_text("Thought")
    assert "my reasons" not in text()
    view = app["conversation"]
    chevron = QPoint(8, view.cursorRect(view.document().find("Read")).center().y())
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=chevron)
    assert "the content" not in text()


async def test_an_edit_shows_its_file_and_text_while_it_streams(open_window, server):
    def arguments(text):
        return chunk(
            {"tool_calls": [{"index": 0, "id": "c", "function": {"name": "Write", "arguments": text}}]}
        )

    gate = server.gate()
    parts = [
        arguments('{"file_path": "new.py", "content": "first\\nsec'),
        gate,
        arguments("ond"),
        server.gate(),
    ]
    app = await open_window(parts, prompt="Go")
    await app.shows("Write  new.py   writing…\nfirst\nsec")
    gate.set()
    await app.shows("first\nsecond")


async def test_a_commands_output_shows_while_it_runs(open_window, server):
    flags = {"base_url": server.url, "model": "mock", "mode": "bypass"}
    app = await open_window(bash("echo $((6 * 7)); sleep 300"), flags=flags, prompt="Go")
    await app.shows("running…\n42")


async def test_a_long_run_opens_at_its_end_and_pages_both_ways(open_window, home, folder):
    app = await open_window(resume=store_conversation(home, folder, messages=240))
    view, bar = app["conversation"], app["conversation"].verticalScrollBar()
    await app.shows("Message 239.")
    assert view.toPlainText().count("Message") == 20

    for end, wanted in ((bar.minimum, "Message 0."), (bar.maximum, "Message 239.")):
        while wanted not in view.toPlainText():
            before = view.toPlainText()
            bar.setValue(end())
            top = view.cursorForPosition(QPoint(0, 0)).block().text()
            await until(lambda before=before: view.toPlainText() != before)
            assert not top or view.cursorForPosition(QPoint(0, 0)).block().text() == top
            numbers = [int(line[8:-1]) for line in view.toPlainText().split("\n") if line]
            assert numbers == list(range(numbers[0], numbers[-1] + 1))
            assert len(numbers) <= 100


async def test_g1_a_huge_run_lays_out_little_and_answers_while_it_streams(open_window, server, home, folder):
    run_id = store_conversation(home, folder, 10_000, lambda n: "x" * 10**6 if n == 9998 else f"Message {n}.")
    flags = {"base_url": server.url, "model": "mock", "mode": "bypass"}
    streaming = [*(f"Part {number}.\n\n" for number in range(100)), server.gate()]
    app = await open_window(bash("seq 750000"), streaming, resume=run_id, prompt="Go", flags=flags)
    await app.shows("Part 99.")
    app.type("typed")
    await app.do("stop")
    await app.finished("stopped")
    document = app["conversation"].document()
    assert (app["composer"].toPlainText(), len(server.messages)) == ("typed", 10_003)
    assert (document.blockCount() < 200, document.characterCount() < 10_000) == (True, True)
    assert all(each in document.toPlainText() for each in ("Show all 1,000,000 characters", "Open all"))
    assert app.current.log.request_body(2) == server.bodies[1]


async def test_g2_the_top_line_and_the_selection_stay_through_600_messages(open_window, server, home, folder):
    gate, run_id = server.gate(), store_conversation(home, folder, messages=20)
    (folder / "a").write_text("a\n")
    turns = [[f"Turn {number}.", call("Read", file_path="a", limit=number)] for number in range(1, 301)]
    flags = {"base_url": server.url, "model": "mock", "max_turns": 400}
    app = await open_window(
        ["Begun.", gate, read("a")], *turns, "End.", flags=flags, resume=run_id, prompt="Go"
    )
    view, bar = app["conversation"], app["conversation"].verticalScrollBar()
    await app.shows("Begun.")
    await until(lambda: bar.value() == bar.maximum() > 100)
    view.setTextCursor(view.document().find("Message 15."))
    bar.setValue(bar.maximum() - 60)
    top = view.cursorForPosition(QPoint(0, 0)).block().text()
    gate.set()
    await until(lambda: not app.current.is_busy, 40)
    assert view.cursorForPosition(QPoint(0, 0)).block().text() == top
    assert (view.textCursor().selectedText(), "End." in view.toPlainText()) == ("Message 15.", False)

    await until(lambda: bar.setValue(bar.maximum()) or app.current.conversation.is_following, 20)
    server.script("The very end.")
    await app.run.send("More")
    await app.shows("The very end.")
    await until(lambda: bar.value() == bar.maximum())


async def test_g2_reading_and_selecting_are_not_disturbed_by_a_stream(open_window, server, home, folder):
    gate = server.gate()
    run_id = store_conversation(home, folder, messages=20)
    app = await open_window(["Begun.", gate, *["\n\nMore text."] * 500, " End."], resume=run_id, prompt="Go")
    view, bar = app["conversation"], app["conversation"].verticalScrollBar()
    await app.shows("Begun.")
    await until(lambda: bar.value() == bar.maximum() > 100)
    view.setTextCursor(view.document().find("Begun."))
    bar.setValue(place := bar.maximum() - 60)
    gate.set()
    await app.shows("End.")
    await asyncio.sleep(0)
    assert (bar.value(), view.textCursor().selectedText()) == (place, "Begun.")


async def test_a_very_long_line_is_broken_up(open_window):
    app = await open_window(f"{'x' * 50_000}\n```\n{'y' * 50_000}\n```\nEnd.", prompt="z" * 50_000)
    await app.shows("End.")
    assert max(map(len, app["conversation"].toPlainText().split("\n"))) <= 4000
    assert "Show all 50,000 characters" in app["conversation"].toPlainText()


async def test_a_very_long_table_cell_loses_no_text(open_window):
    app = await open_window(f"| Name |\n|---|\n| {'word ' * 2000}last |\n\nEnd.", prompt="Go")
    await app.shows("End.")
    assert "last" in app["conversation"].toPlainText()


@pytest.mark.parametrize(
    "reply", ["".join(f"{'  ' * n}- item\n" for n in range(40)), "*" * 999 + "x" + "*" * 999]
)
async def test_markdown_nested_too_deeply_loses_no_text(open_window, reply):
    app = await open_window(f"{reply}\n\nEnd.", prompt="Go")
    await app.shows("End.")
    assert app["conversation"].toPlainText().count("item") == reply.count("item")


async def test_an_error_inside_a_stream_is_shown(open_window):
    app = await open_window(["Begun", b'data: {"error": {"code": "insufficient_quota"}}\n\n'], prompt="Go")
    await app.shows("quota is spent")
    gc.collect()  # An async generator that was left open complains only now.
