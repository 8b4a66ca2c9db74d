"""What is far too big, too deep or endless is refused by a process that could not hold it."""

import itertools
import json
import os
import struct
import sys
import zipfile

import pytest

if sys.platform != "linux":
    pytest.skip("only Linux holds a process to a limit of memory", allow_module_level=True)

from tests.support.capped import capped
from tests.support.model_server import edit, read
from workbench.workspace.files import digest

ALIASES = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]\n" for n in range(30))


def huge(path):
    """It takes no room on the disk."""
    path.write_bytes(b"line\n" * 60_000)
    os.truncate(path, 3 * 10**9)


def endless(path):
    path.symlink_to("/dev/zero")


def text(content):
    return lambda path: path.write_text(content)


class Endless(list):
    def __iter__(self):
        return itertools.chain(self[:1], itertools.repeat(self[1]))


@pytest.fixture
def go(server):
    return ["run", "Go", "--base-url", server.url, "--model", "mock", "--mode", "edits", "--retries", 0]


def check(commands, expected):
    for (status, said), (wanted, words) in zip(capped(*commands), expected, strict=True):
        assert (status, words in said) == (wanted, True), (words, said)


def test_files_of_the_set_up(tmp_path, go):
    cases = [
        ("home/settings.json", huge, 2, "over the limit of 1 MB"),
        ("home/settings.json", text('{"a":' + "[" * 900_000), 2, "line 1: It is nested over 100 levels"),
        ("home/settings.json", text('"' + '\\"' * 400_000), 2, "A closing quote is missing"),
        ("home/settings.json", os.mkfifo, 2, "not a file"),
        ("home/folders.json", endless, 2, "not a file"),
        ("home/keys.json", os.mkfifo, 2, "not a file"),
        ("home/hooks/a.py", huge, 2, "over the limit of 1 MB"),
        ("home/skills/a/SKILL.md", huge, 0, "over the limit of 200,000 characters"),
        ("home/skills/a/SKILL.md", os.mkfifo, 0, "a pipe, not a file"),
        ("home/agents/a.md", text(f"---\nx:\n {'- ' * 90_000}\n---\n"), 0, "line 3: it is nested too deeply"),
        ("home/agents/a.md", text(f"---\ndescription: d\n{ALIASES}tools: *a29\n---\n"), 0, "neither a list"),
        ("shop/.mcp.json", huge, 2, "over the limit of 1 MB"),
        ("shop/.claude/settings.json", endless, 2, "it is a device"),
        ("shop/AGENTS.md", huge, 0, "over 32 KiB"),
    ]
    commands = []
    for number, (name, make, *_) in enumerate(cases):
        root = tmp_path / str(number)
        for each in (root / "shop", (root / name).parent):
            each.mkdir(parents=True, exist_ok=True)
        make(root / name)
        commands.append([root / "home", *go, "--folder", root / "shop", "--trust"])
    check(commands, [each[2:] for each in cases])


def test_prompts_attachments_files_and_streams(home, folder, server, go):
    huge(folder / "a")
    server.script(
        Endless([b"data: ", b"x" * 65536]),
        Endless([b"data: a\n", b"data: ab\n" * 7000]),
        read("a"),
        edit("a", "line", "x"),
    )
    go = [home.config, *go, "--folder", folder]
    check(
        [
            [*go[:2], "-", *go[3:]],
            [*go, "--attach", folder / "a"],
            [*go, "--attach", "/dev/zero"],
            go,
            go,
            go,
        ],
        [
            (2, "Standard input is over the limit of 10 MB"),
            (2, "it is 3 GB, and the limit is 200 KB"),
            (2, "a device, not a file"),
            (1, "an event of over 64 MB"),
            (1, "a million lines"),
            (0, ""),
        ],
    )
    assert server.results[0].endswith("Go on with offset=2001.]")
    assert "too big to edit" in server.results[1]


def test_an_event_that_is_too_wide_to_parse(home, folder, server):
    server.script([b'data: {"a":[' + b"[]," * 20_000_000 + b"1]}\n\n"])
    flags = ["--folder", folder, "--base-url", server.url, "--model", "m", "--retries", "0"]
    check([[home.config, "run", "Go", *flags]], [(1, "too many values")])


def test_imports(home, folder):
    def bundle(name, events, blobs=()):
        with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
            file.writestr("workbench.json", '{"format": 2}')
            file.writestr("events.jsonl", events)
            file.writestr("fragments.jsonl", "")
            for blob in blobs:
                file.writestr(f"blobs/{digest(blob)}", blob)
        return folder / name

    def tree(width, depth, leaf=b""):
        """Each level names the one below it `width` times."""
        blobs = [leaf]
        for level in range(depth):
            entry = ["folder" if level else "file", digest(blobs[-1]), 0o700, 0]
            blobs.append(json.dumps({f"n{n}": entry for n in range(width)}).encode())
        created = {"type": "run.created", "title": "", "folder": "", "options": {}, "system_prompt": ""}
        taken = {"type": "checkpoint.taken", "tree": digest(blobs[-1]), "moment": "after"}
        taken |= {"files": 0, "new_bytes": 0, "seconds": 0}
        events = (each | {"run": "a" * 12, "time": 1, "seq": n} for n, each in enumerate([created, taken], 1))
        return bundle(f"tree{depth}", "\n".join(map(json.dumps, events)), blobs)

    with (folder / "members").open("wb") as file:
        file.seek(listing := 2 * 10**9)
        file.write(struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 65535, 65535, listing, 0, 0))
    huge(folder / "state.json")
    (folder / "stirrup").mkdir()
    (folder / "stirrup/state.json").write_bytes(b'{"a":[' + b"[]," * 30_000_000 + b"1]}")
    cases = {
        folder / "stirrup": "state.json holds too many values",
        bundle("lines", b"\n" * 1_000_001): "over 1,000,000 lines",
        bundle("long", b"[" + b"1," * 25_000_000): "line 1 of events.jsonl is over the limit of 50 MB",
        bundle("wide", b'{"a":[' + b"[]," * 16_000_000 + b"1]}"): "too many values",
        bundle("deep", b'{"a":' + b"[" * 100_000): "line 1 of events.jsonl is not an event",
        tree(10, 12): "over 500,000 files",
        tree(10, 4, bytes(1_000_000)): "or 4 GB",
        tree(1, 102): "over 100 levels deep",
        folder / "members": "over 500,000 files",
        folder / "state.json": "the limit is 250 MB",
    }
    check([[home.config, "runs", "import", path] for path in cases], [(2, words) for words in cases.values()])
