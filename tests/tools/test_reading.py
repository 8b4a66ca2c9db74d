import asyncio
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.support.model_server import call, read
from tests.support.waiting import is_running, until, wait_until
from workbench.core.errors import ToolError
from workbench.system.worker_pool import in_worker


async def test_read_numbers_lines_and_pages(runs, folder):
    (folder / "a").write_bytes(b"\xef\xbb\xbf" + b"".join(b"n%d\r\n" % n for n in range(1, 2501)))
    first, rest, past = await runs.complete(
        [read("a"), call("Read", file_path="a", offset=2499), call("Read", file_path="a", offset=2501)]
    )
    assert first.startswith("1\tn1\n2\tn2\n")
    assert first.endswith(
        "2000\tn2000\n\n[Lines 1-2000 of 2500. Go on with offset=2001.]\n[This result is $v1.]"
    )
    assert rest == "2499\tn2499\n2500\tn2500"
    assert "has 2,500 lines" in past


@pytest.mark.parametrize(("window", "lines"), [(None, 535), (32_000, 357), (200_000, 2000)])
async def test_m2_a_page_scales_with_the_context(runs, folder, window, lines):
    (folder / "a").write_text(f"{'x' * 40}\n" * 3800)
    (page,) = await runs.complete(read("a"), context_window=window)
    assert f"[Lines 1-{lines} of 3800. Go on with offset={lines + 1}.]" in page


async def test_read_pages_through_a_file_too_big_to_edit(runs, folder):
    (folder / "log").write_text("x" * 11_000_000 + "\nsecond é\nthird\n")
    (page,) = await runs.complete(call("Read", file_path="log", limit=2))
    assert len(page) < 2200
    assert page.endswith("characters]\n2\tsecond é\n\n[Lines 1-2. Go on with offset=3.]")


async def test_read_says_what_it_cannot_read(runs, folder):
    (folder / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    (folder / "prices.py").touch()
    os.mkfifo(folder / "pipe")
    (folder / "sub").mkdir()
    names = {
        "image.png": "binary file (16 bytes)",
        "pipe": "a pipe",
        "/dev/zero": "a device",
        ".": "A folder, which holds:\nsub/\nimage.png\npipe",
        "price.py": "Similar names beside it: prices.py",
        "prices.py": "The file is empty",
        "prices.py/x": "Not a directory",
        "a\0b": "NUL",
    }
    results = await runs.complete([read(name) for name in names])
    assert [said for said, result in zip(names.values(), results, strict=True) if said not in result] == []
    assert "In the folder then: sub/, image.png" in runs.server.requests[0]["messages"][0]["content"]


async def test_read_shows_a_notebook_as_cells(runs, folder):
    (folder / "n.ipynb").write_text(
        '{"cells": [{"cell_type": "code", "source": "1+1", "outputs": [{"data": {"text/plain": ["2"]}}]}]}'
    )
    assert await runs.complete(read("n.ipynb")) == ["1\t--- cell cell-0 (code)\n2\t1+1\n3\t--- output\n4\t2"]


@pytest.fixture(params=["ripgrep", "python"])
def project(request, folder, monkeypatch):
    if request.param == "python":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
    files = {
        ".gitignore": "build/\n*.log\n!keep.log\n",
        ".git/config": "needle\n",
        ".hidden": "needle\n",
        "a.py": "one\r\nneedle\r\nthree\r\nfour\r\nfive\r\nNeedle(x)\r\n",
        "src/b.ts": "needle\n",
        "src/[id]/c.tsx": "none\n",
        "src/drop.log": "needle\n",
        "keep.log": "none\n",
        "build/out.py": "needle\n",
        "binary": "\0needle\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, newline="")
    (folder.parent / "outside.py").write_text("needle\n")
    (folder / "link.py").symlink_to("../outside.py")
    (folder / "up").symlink_to("..")
    os.mkfifo(folder / "pipe.py")


async def test_glob(runs, project):
    expected = {
        "*.py": "a.py",
        "**/*.{ts,tsx}": "src/[id]/c.tsx\nsrc/b.ts",
        "src/*": "src/b.ts",
        "src/[id]/*": "src/[id]/c.tsx",
        "*.log": "keep.log",
        "**/{out,a}.py": "a.py",
        "s*/b.*": "src/b.ts",
        "src/**.tsx": "src/[id]/c.tsx",
        "!*.*": "binary",
        "./.*": ".gitignore\n.hidden",
        "build/*": "build/out.py",
        "nope/*": "There is no folder nope.",
        "{a": "'{a' is not a valid glob: check its braces and brackets.",
    }
    results = await runs.complete([call("Glob", pattern=pattern) for pattern in expected])
    assert dict(zip(expected, results, strict=True)) == expected


async def test_grep(runs, project):
    cases = [
        ({"pattern": "needle$"}, ".hidden:1:needle\na.py:2:needle\nsrc/b.ts:1:needle"),
        ({"pattern": "needle", "glob": "*.ts", "-n": False}, "src/b.ts:needle"),
        ({"pattern": "needle", "path": "src"}, "src/b.ts:1:needle"),
        (
            {"pattern": "needle", "path": "a.py", "-i": True, "-B": 1},
            "a.py-1-one\na.py:2:needle\n--\na.py-5-five\na.py:6:Needle(x)",
        ),
        ({"pattern": "eedle", "output_mode": "count"}, ".hidden:1\na.py:2\nsrc/b.ts:1"),
        ({"pattern": "eedle", "output_mode": "files_with_matches"}, ".hidden\na.py\nsrc/b.ts"),
        (
            {"pattern": "e", "path": "a.py", "head_limit": 1},
            "a.py:1:one\n[There is more. Narrow the pattern, the path or the glob.]",
        ),
        ({"pattern": "--files", "path": "a.py"}, "No matches."),
        ({"pattern": "needle", "type": "typescript"}, "src/b.ts:1:needle"),
        ({"pattern": "needle", "type": "py", "glob": "[ab].*"}, "a.py:2:needle"),
        ({"pattern": "one\\nneedle$", "multiline": True}, "a.py:1:one\na.py:2:needle"),
        (
            {"pattern": "ree.*?fi", "multiline": True, "-A": 1},
            "a.py:3:three\na.py:4:four\na.py:5:five\na.py-6-Needle(x)",
        ),
        ({"pattern": "one.*five", "multiline": True, "output_mode": "files_with_matches"}, "a.py"),
        ({"pattern": "one[^\\n]*x", "path": "a.py"}, "No matches."),
        (
            {"pattern": "one\\nneedle"},
            "The pattern has a line break, which can match only with multiline set to true.",
        ),
    ]
    *results, broken, pipe = await runs.complete(
        [call("Grep", **args) for args, _ in cases]
        + [call("Grep", pattern="Needle("), call("Grep", pattern="x", path="pipe.py")]
    )
    assert results == [result for _, result in cases]
    assert "not a valid regular expression" in broken
    assert "a pipe" in pipe


async def test_a_search_that_would_never_end_can_be_stopped(runs, folder, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (folder / "a").write_text("a" * 100 + "b\n")
    run = await runs.start(call("Grep", pattern="(a+)+$"))
    await until(lambda: runs.of_type("tool.started"))
    run.stop()
    assert (await run.wait()).status == "stopped"


async def test_a_worker_serves_the_next_call_too_unless_it_was_stopped_or_died():
    first = await in_worker(os.getpid)
    with pytest.raises(FileNotFoundError):
        await in_worker(os.stat, "/no such file")
    assert await in_worker(os.getpid) == first != os.getpid()
    with pytest.raises(ToolError, match="code 3"):
        await in_worker(os._exit, 3)
    second = await in_worker(os.getpid)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(in_worker(time.sleep, 60), 0.2)
    assert [os.path.exists(f"/proc/{each}") for each in (first, second)] == [False, False]


def test_a_worker_that_would_never_answer_ends_when_its_parent_is_killed(folder):
    work = "import os, re; os.mkdir(str(os.getpid())); re.match('(a+)+$', 'a' * 60 + '!')"
    parent = f"import asyncio, workbench.system.worker_pool as p; asyncio.run(p.in_worker(exec, {work!r}))"
    with subprocess.Popen([sys.executable, "-c", parent], cwd=folder) as process:
        try:
            worker = int(wait_until(lambda: os.listdir(folder))[0])
        finally:
            process.kill()
    try:
        wait_until(lambda: not is_running(worker), seconds=5)
    finally:
        if is_running(worker):
            os.kill(worker, signal.SIGKILL)
