"""Merging a worktree's changes into the project's files."""

import subprocess

import pytest

from tests.support.git import (
    LINES,
    changed_paths,
    commit,
    files_on_disk,
    go_on,
    merge,
    played_in_worktree,
    repository_state,
    status,
    with_lines,
)
from tests.support.history import commit_all, git, make_files, paused_in_a_command, played, rewind, texts
from tests.support.model_server import bash, edit, read, write
from workbench.agent.history.rewind import all_targets, safe_targets
from workbench.core.errors import StalePlanError


async def test_it_merges_onto_local_edits_leaves_conflicts_alone_and_can_be_undone(runs, repository):
    run, folder = await played_in_worktree(
        runs, bash("sed -i s/line.3/three/ a b; mkdir d; echo 1 > d/committed")
    )
    await commit(run)
    await go_on(runs, run, bash("echo 2 > tool; chmod +x tool; echo secret > .env"))
    make_files(repository, {"a": with_lines(line9="staged"), "b": with_lines(line3="mine")})
    git(repository, "add", "a")
    references, index, before, _ = repository_state(repository)
    in_worktree = files_on_disk(folder)

    assert await merge(run) == ["b"]
    assert files_on_disk(repository) == before | {
        "a": (0o644, with_lines(line3="three", line9="staged").encode()),
        **{name: in_worktree[name] for name in ("d", "d/committed", "tool")},
    }
    assert (repository_state(repository)[:2], files_on_disk(folder)) == ((references, index), in_worktree)

    make_files(repository, {"a": with_lines(line3="three", line9="staged", line15="later")})
    assert await merge(await runs.reopen(run.log.id), undoes=True) == []
    assert files_on_disk(repository) == before | {
        "a": (0o644, with_lines(line9="staged", line15="later").encode())
    }


async def test_a_rebase_in_the_project_goes_on_undisturbed(runs, repository):
    run, _ = await played_in_worktree(runs, write("new", "new\n"))
    for branch in ("other", "main"):
        git(repository, "switch", "-qC", branch, "main")
        commit_all(repository, {"b": f"{branch}\n"})
    subprocess.run(["git", "rebase", "other"], cwd=repository, capture_output=True)
    assert (await merge(run), status(repository), git(repository, "stash", "list")) == (
        [],
        ["UU b", "?? new"],
        "",
    )
    assert (repository / ".git/rebase-merge").is_dir()


async def test_a_later_merge_brings_only_what_has_changed_since(runs, repository):
    run, _ = await played_in_worktree(
        runs, bash("sed -i s/line.3/three/ a; echo 1 > new; echo 1 > temporary; rm b")
    )
    await merge(run)
    assert (await run.git.plan_merge()).plan.undos == []
    make_files(repository, {"a": with_lines(line3="three", line4="mine")})
    await go_on(runs, run, bash("sed -i s/three/3/ a; echo 2 > new; rm temporary; git checkout -q b"))
    assert await merge(run) == []
    assert texts(repository) == {
        ".gitignore": ".env\nbuild/\n",
        "a": with_lines(line3="3", line4="mine"),
        "b": LINES,
        "new": "2\n",
    }


async def test_a_deleted_line_that_the_project_has_rewritten_is_a_conflict(runs, repository):
    run, _ = await played_in_worktree(runs, read("a"), edit("a", "line 3\n", ""))
    make_files(repository, {"a": with_lines(line3="mine")})
    assert await merge(run) == ["a"]


async def test_a_line_that_the_project_has_added_for_another_purpose_is_a_conflict(runs, repository):
    run, _ = await played_in_worktree(runs, read("a"), edit("a", "line 3\n", "line 3\nsave()\n"))
    make_files(repository, {"a": with_lines(line3="line 3\ndef other():\nsave()")})
    assert (await merge(run), await run.git.unmerged_work()) == (["a"], ["a"])


async def test_a_removed_worktree_can_be_merged_and_a_rewind_does_not_touch_the_project(runs, repository):
    run, folder = await played_in_worktree(runs, write("new", "new\n"))
    await run.git.remove_worktree()
    await merge(run)
    await go_on(runs, run)
    await rewind(run)
    assert (status(folder), status(repository)) == ([], ["?? new"])


async def test_a_file_that_changed_after_the_preview_stops_the_merge(runs, repository):
    run, _ = await played_in_worktree(runs, bash("echo x >> a; echo x >> b"))
    plan = await run.git.plan_merge()
    make_files(repository, {"b": "mine\n"})
    with pytest.raises(StalePlanError):
        await run.git.merge(plan, safe_targets(plan.plan))
    assert status(repository) == [" M b"]


async def test_a_merge_is_not_taken_for_the_work_of_a_command_in_the_project(runs, repository):
    run, _ = await played_in_worktree(runs, write("merged", "x\n"))
    finish = await paused_in_a_command(runs, then="touch own")
    await merge(run)
    assert await changed_paths(await finish()) == ["own"]


async def test_a_conflict_names_its_line_and_ticking_it_keeps_the_projects_other_edits(runs, repository):
    run, _ = await played_in_worktree(runs, bash("sed -i 's/line 3/three/; s/line 9/nine/' a"))
    make_files(repository, {"a": with_lines(line3="mine", line15="unrelated")})
    merge_plan = await run.git.plan_merge()
    assert merge_plan.plan.undos[0].conflict == "changed in the project too, at line 3"
    await run.git.merge(merge_plan, all_targets(merge_plan.plan))
    assert texts(repository)["a"] == with_lines(line3="three", line9="nine", line15="unrelated")


@pytest.mark.parametrize("update", ["merge --no-edit", "rebase"])
async def test_what_git_brought_into_the_worktree_from_the_project_is_not_merged_back(
    runs, repository, update
):
    run, folder = await played_in_worktree(runs, write("new", "new\n"))
    await commit(run)
    commit_all(repository, {"dir/temporary": "x\n", "b": with_lines(line3="first")})
    git(folder, *update.split(), "-q", "main")
    git(repository, "rm", "-qr", "dir")
    commit_all(repository, {"b": with_lines(line3="second")})
    assert (await merge(run), status(repository), (repository / "dir").exists()) == ([], ["?? new"], False)


@pytest.mark.parametrize(("setting", "newline"), [("true", "\n"), ("input", "\r\n")])
async def test_the_project_keeps_line_endings_that_a_checkout_does_not_have(
    runs, repository, setting, newline
):
    git(repository, "config", "core.autocrlf", setting)
    (repository / "a").write_text(LINES, newline=newline)
    run, _ = await played_in_worktree(runs, read("a"), edit("a", "line 3", "three"))
    assert await merge(run) == []
    await go_on(runs, run, edit("a", "three", "3"))
    assert await merge(run) == []
    assert (repository / "a").read_bytes().decode() == with_lines(line3="3").replace("\n", newline)


async def test_what_cannot_be_merged_is_named_and_counts_as_unmerged(runs, repository):
    commit_all(repository, {"app/c": "c\n", "app/big": "x" * 11_000_000})
    runs.folder = repository / "app"
    run, folder = await played_in_worktree(
        runs, write(".env", "new\n"), bash("touch big; echo x >> ../a; truncate -s 11M data")
    )
    merge_plan = await run.git.plan_merge()
    assert (sorted(merge_plan.plan.uncovered), merge_plan.ignored_edits) == (
        [str(folder.parent / "a"), "data"],
        [".env"],
    )
    assert ".env" in await run.git.unmerged_work()


@pytest.mark.parametrize("original", ["kept", "rewound"])
async def test_a_fork_merges_the_runs_work_and_its_own_but_not_the_users_discarded_edit(
    runs, repository, original
):
    make_files(repository, {"b": "discarded later\n"})
    run = await played(runs, read("a"), edit("a", "line 3", "three"), write("new", "new\n"))
    fork = await runs.watch(await runs.engine.fork(run, in_worktree=True))
    await go_on(runs, fork, edit("a", "three", "3"))
    git(repository, "checkout", "-q", "b")
    if original == "rewound":
        await rewind(run)
    assert (await merge(fork), status(repository)) == ([], [" M a", "?? new"])
    assert texts(repository)["a"] == with_lines(line3="3")
