"""`runs diff`, `commit`, `merge` and `remove-worktree`, and `--worktree`."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.git import (
    status,
    with_lines,
)
from tests.support.history import git, make_files, texts
from tests.support.model_server import bash
from tests.support.runs import workbench


@pytest.fixture
def play(server, folder):
    """Runs a command as the agent, and returns the run as `runs list` gives it."""

    def played(command, *flags):
        server.script(bash(command))
        options = ["--base-url", server.url, "--model", "mock", "--folder", folder, "--mode", "bypass"]
        done = workbench("run", "Count in words", *options, *flags)
        assert done.returncode == 0, done.err
        return json.loads(workbench("runs", "list", "--json").out.splitlines()[0])

    return played


def test_diff_and_commit(repository, play):
    make_files(repository, {"a": with_lines(line9="mine"), "b": with_lines(line3="line 3, mine")})
    run = play("sed -i s/line.3/three/ a b")["id"]
    patch = workbench("runs", "diff", run).stdout
    assert (patch.count(b"+three"), b"+mine" in patch) == (2, False)
    subprocess.run(["git", "apply", "--reverse", "--check"], cwd=repository, input=patch, check=True)

    refused = workbench("runs", "commit", run, "-m", "Words")
    assert (refused.returncode, "b: the change at line 3 cannot be separated" in refused.err) == (1, True)
    done = workbench(
        "runs", "commit", run, "-m", "Words", "-m", "Why.", "--branch", "words", "--skip-conflicts"
    )
    assert (done.returncode, done.out) == (0, git(repository, "rev-parse", "words"))
    assert git(repository, "show", "--format=%B", "--name-only").split() == ["Words", "Why.", "a"]
    assert workbench("runs", "diff", run).stdout == patch
    assert workbench("runs", "diff", run, "--uncommitted").stdout.count(b"+three") == 1
    assert json.loads(workbench("runs", "list", "--json").out)["branch"] == "words"
    assert "You committed 1 file" in workbench("runs", "show", run).out


def test_outside_a_repository_there_is_a_patch_but_no_commit_or_worktree(play, server, folder):
    run = play("echo new > new")
    assert (run["branch"], "+new" in workbench("runs", "diff", run["id"]).out) == (None, True)
    for arguments, reason in (
        (["runs", "commit", run["id"], "-m", "x"], "not in a git repository"),
        (
            ["run", "Go", "--worktree", "--folder", folder, "--base-url", server.url, "--model", "m"],
            "needs git",
        ),
        (["run", "--resume", run["id"], "--worktree"], "Only a new run"),
        (["runs", "merge", run["id"]], "has no worktree"),
        (["runs", "remove-worktree", run["id"]], "has no worktree"),
    ):
        done = workbench(*arguments)
        assert (done.returncode, reason in done.err) == (2, True), done.err


def test_a_worktree_is_merged_removed_resumed_and_deleted(repository, play):
    run = play("sed -i s/line.3/three/ a b; echo x > .env", "--worktree", "--delete-on-success")
    folder = Path(run["folder"])
    assert (run["project"], run["branch"]) == (
        str(repository),
        git(folder, "branch", "--show-current").strip(),
    )
    make_files(repository, {"b": with_lines(line3="mine")})

    merged = workbench("runs", "merge", run["id"])
    assert (merged.returncode, merged.out, "conflict: b" in merged.err) == (1, "written  a\n", True)
    assert workbench("runs", "merge", run["id"], "--undo").returncode == 0
    assert status(repository) == [" M b"]

    removed = workbench("runs", "remove-worktree", run["id"])
    assert (removed.returncode, ".env" in removed.err, folder.exists()) == (0, True, False)
    assert workbench("run", "--resume", run["id"]).returncode == 0
    assert texts(folder)["a"] == with_lines(line3="three")

    refused = workbench("runs", "delete", run["id"])
    assert (refused.returncode, "neither merged nor committed: a, b" in refused.err) == (1, True)
    assert (workbench("runs", "delete", run["id"], "--force").returncode, folder.exists()) == (0, False)


def test_a_dry_run_of_a_merge_says_what_it_would_do(repository, play):
    run = play("echo new > a; rm b", "--worktree")
    dry = workbench("runs", "merge", run["id"], "--dry-run")
    assert (dry.returncode, dry.out, status(repository)) == (0, "written  a\nremoved  b\n", [])
    assert "This is a dry run" in dry.err
    assert workbench("runs", "merge", run["id"]).out == "written  a\nremoved  b\n"


def test_the_json_of_a_run_in_a_worktree_has_every_stored_event(repository, server):
    flags = ["--base-url", server.url, "--model", "mock", "--folder", repository, "--worktree", "--json"]
    printed = [json.loads(line) for line in workbench("run", "Go", *flags).out.splitlines()]
    stored_events = [event for event in printed if "seq" in event]
    assert [event["seq"] for event in stored_events] == list(range(1, len(stored_events) + 1))
    fork = workbench("runs", "fork", printed[0]["run"], "--worktree").out.strip()
    assert f"{fork[:4]}" in git(repository, "branch")
