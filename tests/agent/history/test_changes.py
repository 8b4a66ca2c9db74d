"""The scopes of Changes, the counts of lines, and the patch."""

import shutil
import subprocess

import pytest

from tests.support.git import (
    LINES,
    commit,
    files_on_disk,
    go_on,
    status,
    stored,
    with_lines,
)
from tests.support.history import commit_all, git, make_files, played, rewind
from tests.support.model_server import bash, edit, read, write
from workbench.agent.git.picked_changes import pick_everything
from workbench.agent.user_tasks import RunCommand
from workbench.core.changes import ChangesScope


async def changed_lines(run, scope=ChangesScope.RUN, **more):
    changes = await run.list_changes(scope, **more)
    patch = run.git.pick(changes, pick_everything(changes)).as_patch().decode()
    return [line for line in patch.splitlines() if line[0] in "+-" and line[:3] not in ("+++", "---")]


async def test_each_scope_shows_its_own_changes(runs, repository):
    run = await played(runs, write("first", "1\n"))
    first_ending = runs.events[-1]
    await commit(run)
    await go_on(runs, run, write("second", "2\n"))
    await go_on(runs, run, write("third", "3\n"))
    make_files(repository, {"mine": "mine\n", ".env": "ignored\n"})
    assert {scope.value: await changed_lines(run, scope) for scope in ChangesScope} == {
        "run": ["+2", "+3"],
        "run-with-commits": ["+1", "+2", "+3"],
        "prompt": ["+3"],
        "command": [],
        "uncommitted": ["+mine", "+2", "+3"],
    }
    assert await changed_lines(run, ChangesScope.PROMPT, at=first_ending.seq) == ["+1"]


@pytest.mark.parametrize("committer", ["workbench", "terminal", "agent"])
async def test_lines_that_were_committed_can_be_changed_and_committed_again(runs, repository, committer):
    run = await played(runs, read("a"), edit("a", "line 3\n", "three\n"))
    if committer == "workbench":
        await commit(run)
    elif committer == "terminal":
        git(repository, "commit", "-qam", "Mine")
    else:
        await go_on(runs, run, bash("git commit -qam Mine"))
    make_files(repository, {"a": with_lines(line3="three", line9="mine")})
    await go_on(runs, run, read("a"), edit("a", "three", "3"))
    assert await changed_lines(run) == ["-three", "+3"]
    await commit(run)
    assert (stored(repository, "HEAD:a").decode(), await changed_lines(run)) == (with_lines(line3="3"), [])

    git(repository, "reset", "-q", "HEAD~2")
    assert await changed_lines(run) == ["-line 3", "+3"]


async def test_a_run_that_discards_the_users_uncommitted_work_shows_that(runs, repository):
    make_files(repository, {"a": with_lines(line3="mine"), "notes": "mine too\n"})
    run = await played(runs, bash("git checkout a; rm notes"))
    commit_all(repository, {"b": "something else\n"})
    assert await changed_lines(run) == ["-mine", "+line 3", "-mine too"]


async def test_everything_uncommitted_has_no_hunks_for_converted_line_endings_and_can_be_committed(
    runs, repository
):
    git(repository, "config", "core.autocrlf", "true")
    run = await played(runs)
    (repository / "a").write_bytes(with_lines(line3="mine").replace("\n", "\r\n").encode())
    assert await changed_lines(run, ChangesScope.UNCOMMITTED) == ["-line 3", "+mine"]
    await commit(run, scope=ChangesScope.UNCOMMITTED)
    assert (stored(repository, "HEAD:a").decode(), status(repository)) == (with_lines(line3="mine"), [])


async def test_a_file_that_was_committed_with_crlf_keeps_them_under_autocrlf(runs, repository):
    (repository / "a").write_bytes(LINES.replace("\n", "\r\n").encode())
    git(repository, "commit", "-qam", "With CRLF")
    git(repository, "config", "core.autocrlf", "true")
    await commit(await played(runs, read("a"), edit("a", "line 3\n", "three\n")))
    assert git(repository, "diff", "--numstat", "HEAD~", "HEAD") == "1\t1\ta\n"


async def test_an_exchange_counts_its_changes_and_the_list_has_those_of_the_run(runs, folder):
    make_files(folder, {"a": LINES})
    run = await played(runs, read("a"), [edit("a", "line 3\n", "x\ny\n"), write("new", "1\n2\n")])
    assert str(runs.events[-1].changes) == "2 files, +4 -1"
    assert str((await go_on(runs, run, bash("echo 1 > new"))).changes) == "1 file, +0 -1"
    assert (await go_on(runs, run, bash("ls"))).changes is None
    await run.resume(RunCommand("echo mine > mine"))
    assert (await run.wait()).changes is None
    assert runs.engine.store.summaries()[0].lines_changed == "+3 -1"
    await rewind(run)
    assert runs.engine.store.summaries()[0].lines_changed == ""


@pytest.mark.parametrize("subfolder", ["", "app"])
async def test_git_apply_turns_the_earlier_files_into_the_later_ones(runs, folder, tmp_path, subfolder):
    runs.folder = folder / subfolder
    make_files(runs.folder, {"gone": "x\n", "moved": LINES, "script": "run\n", 'odd "é"\n': "a"})
    (runs.folder / "crlf").write_bytes(b"a\r\nb\xe9\r\n")
    commit_all(folder, {})
    shutil.copytree(folder, tmp_path / "copy")
    script = r"""rm gone; mv moved 'new name'; chmod +x script; printf b > odd*; printf '\0\1' > binary
    ln -s script link; printf 'a\r\nc\351\r\n' > crlf; touch empty"""
    run = await played(runs, bash(script))
    changes = await run.list_changes()
    patch = run.git.pick(changes, pick_everything(changes)).as_patch()
    subprocess.run(["git", "apply"], cwd=tmp_path / "copy" / subfolder, input=patch, check=True)
    assert files_on_disk(tmp_path / "copy") == files_on_disk(folder)
