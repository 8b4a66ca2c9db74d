"""Files that a prompt names after `@` are attached under the rules for reading."""

import json

import pytest
from PIL import Image

from tests.support.history import make_files
from tests.support.model_server import edit
from tests.support.runs import question, reply, set_hooks, workbench
from workbench.workspace.attachments import TEXT, Attachment
from workbench.workspace.mentions import Mention, find_mentions

NAMES = {"a.py", "src", "src/", "my notes.txt", "odd.", "b:2", "property", ".", ".."}


@pytest.mark.parametrize(
    ("prompt", "found"),
    [
        ("@a.py", [Mention("a.py")]),
        ("See @a.py, (@src/) and @a.py's end.", [Mention("a.py"), Mention("src/")]),
        ("@a.py#L3-9? @a.py:4 @a.py#L9-L7", [("a.py", (3, 9)), ("a.py", (4, 4)), ("a.py", (7, 9))]),
        ('@"my notes.txt"#L2.', [("my notes.txt", (2, 2))]),
        ("@a.py,@src", [Mention("a.py"), Mention("src")]),
        (
            '[@a.py:2:5] "@src" @a.py—yes @a.py#L0-2',
            [("a.py", (2, 2)), ("src", None), ("a.py", None), ("a.py", (1, 2))],
        ),
        ("@a.py.bak @src-old", []),
        ("@odd. @b:2", [Mention("odd."), Mention("b:2")]),
        ("me@a.py @alice @ @... `@property`\n```\n@property\n", []),
    ],
)
def test_mentions_are_found_as_people_type_them(prompt, found):
    assert find_mentions(prompt, NAMES.__contains__) == found
    assert find_mentions(" ".join(str(Mention(*each)) for each in found), NAMES.__contains__) == found


async def test_files_lines_folders_and_images_are_attached_and_count_as_read(runs, folder):
    make_files(folder, {"a": "one\n", "src/b": "first\nsecond\nthird\n"})
    Image.new("RGB", (4, 4)).save(folder / "c.png")
    await runs.complete(edit("a", "one", "two"), prompt="Use @a, @src/b#L2 @src/ and @c.png, @alice.")
    _, whole, line, listing, image = (json.dumps(each) for each in runs.server.requests[0]["messages"][1:6])
    assert "one" in whole
    assert ("second" in line, "first" in line, "third" in line) == (True, False, False)
    assert "holds:\\nb" in listing
    assert "data:image/png" in image
    assert (folder / "a").read_text() == "two\n"


def test_headless_a_mention_meets_deny_rules_hooks_and_the_folders_edge(server, home, folder):
    make_files(folder, {"open": "PUBLIC", "denied": "SECRET", "hooked": "SECRET", ".env": "SECRET"})
    (folder.parent / "outside").write_text("SECRET")
    (folder / "link").symlink_to(folder / "denied")
    set_hooks(home, PreToolUse={"matcher": "Read", "command": "! grep -q hooked || exit 2"})
    flags = ["--folder", folder, "--base-url", server.url, "--model", "mock", "--deny", "Read(denied)"]
    done = workbench("run", "@open @denied @link @hooked @.env @../outside", *flags)
    assert done.returncode == 0
    assert b"PUBLIC" in server.bodies[0]
    assert b"SECRET" not in server.bodies[0]
    assert server.bodies[0].count(b"The user mentioned") == 6


async def test_a_mention_that_asks_survives_a_restart_and_nothing_is_read_twice(runs, folder):
    make_files(folder, {"a": "PUBLIC", ".env": "SECRET"})
    run = await runs.start(prompt="@a @.env")
    await question(run)
    await run.aclose()
    again = await runs.reopen(run.log.id)
    await again.resume()
    await reply(again)
    assert (await again.wait()).status == "completed"
    assert [runs.server.bodies[0].count(word) for word in (b"PUBLIC", b"SECRET")] == [1, 1]


async def test_an_attached_text_mentions_nothing_and_a_flood_of_mentions_is_cut(runs, folder):
    make_files(folder, {"secret": "SECRET"} | {f"f{number}": "x" for number in range(32)})
    run = await runs.create()
    await run.send(" ".join(f"@f{number}" for number in range(32)), [Attachment("n", TEXT, b" @secret ")])
    await run.wait()
    assert b"SECRET" not in runs.server.bodies[0]
    assert len(runs.of_type("tool.finished")) == 30
    assert "first 30 of the 32" in runs.of_type("notice")[-1].text


async def test_a_mention_that_was_stopped_is_read_when_the_prompt_is_sent_again(runs, folder):
    make_files(folder, {".env": "SECRET"})
    run = await runs.start(prompt="@.env")
    await question(run)
    run.stop()
    await run.wait()
    await run.send("@.env")
    await reply(run)
    await run.wait()
    assert b"SECRET" in runs.server.bodies[0]


async def test_typing_the_tag_of_an_attached_file_hides_no_mention(runs, folder):
    make_files(folder, {"a.txt": "CONTENT"})
    run = await runs.start(prompt="What is\n\n<file name='x'> for? See @a.txt")
    await run.wait()
    assert b"CONTENT" in runs.server.bodies[0]
