"""What checkpoints cover, at their limits and after unusual commands."""

import json
import subprocess

import pytest

from tests.support.history import commit_all, make_files, picture, played, rewind, texts, undo_rewind
from tests.support.model_server import bash
from tests.support.runs import answer, command_line, question
from tests.support.waiting import until
from workbench.workspace.checkpoints.limits import CheckpointLimits


@pytest.mark.parametrize(
    "limits", [CheckpointLimits(total_bytes=20_000), CheckpointLimits(files=30)], ids=["bytes", "files"]
)
@pytest.mark.parametrize("bulk", ["data/{0}", "data/{0}/part", "src/assets/{0}"])
async def test_s9_source_wins_over_bulk_and_the_user_is_told_before_approving(runs, folder, limits, bulk):
    make_files(
        folder, {"src/app.py": "source\n"} | {bulk.format(number): f"{number:1000}" for number in range(200)}
    )
    runs.engine.services.snapshot_cache_of(folder).snapshotter.limits = limits
    run = await runs.start(bash("rm src/app.py"), bash("touch other"))
    await question(run)
    (notice,) = await until(lambda: runs.of_type("notice"))
    assert notice.text.startswith(f"Not covered by checkpoints: {bulk.partition('{')[0]}")
    for _ in range(2):
        await answer(run)
    await run.wait()
    await rewind(run)
    assert (folder / "src/app.py").read_text() == "source\n"
    assert len(runs.of_type("notice")) == 1


@pytest.mark.parametrize(
    "limits", [CheckpointLimits(total_bytes=20_000), CheckpointLimits(files=50)], ids=["bytes", "files"]
)
async def test_tracked_files_win_over_smaller_untracked_ones(runs, folder, limits):
    tracked = {f"src/{number}.py": f"{number:400}" for number in range(40)}
    commit_all(folder, tracked)
    make_files(
        folder, {f"data{group}/{number}": f"{number:300}" for group in range(4) for number in range(20)}
    )
    runs.engine.services.snapshot_cache_of(folder).snapshotter.limits = limits
    run = await played(runs, bash("rm -r src"))
    assert runs.of_type("notice")[0].seq < runs.of_type("tool.started")[0].seq
    await rewind(run)
    assert tracked.items() <= texts(folder).items()


async def test_s13_a_folder_that_a_command_removed_comes_back(runs, folder):
    make_files(folder, {"a": "one", "sub/b": "two"})
    folder.chmod(0o750)
    before = picture(folder)
    run = await played(runs, bash('rm -r "$PWD"'))
    assert not folder.exists()
    await rewind(await runs.reopen(run.log.id))
    assert (picture(folder), folder.stat().st_mode & 0o777) == (before, 0o750)


async def test_a_file_that_is_ignored_for_a_while_does_not_count_as_deleted(runs, folder):
    make_files(folder, {"gen/a": "one\n", ".gitignore": ""})
    before = texts(folder)
    run = await played(
        runs, bash("echo two >> gen/a"), bash("echo gen/ > .gitignore"), bash(": > .gitignore")
    )
    await rewind(run)
    assert texts(folder) == before


async def test_s13_a_file_that_became_ignored_and_was_deleted_comes_back(runs, folder):
    make_files(folder, {"gen/a": "one", "gen/deep/b": "two", "gen/c": "three"})
    before = texts(folder)
    run = await played(runs, bash("echo gen/ >> .gitignore; rm gen/a; echo changed > gen/deep/b"))
    after = texts(folder)
    await rewind(run)
    assert texts(folder) == before
    await undo_rewind(run)
    assert texts(folder) == after


@pytest.mark.parametrize(
    "command", ["echo new > sub/a; rm sub/deep/b; touch sub/c top; chmod -R a-w .", "touch top; chmod 0 sub"]
)
def test_s13_read_only_folders_are_undone_by_a_user_whom_permissions_bind(server, folder, command):
    make_files(folder, {"sub/a": "one", "sub/deep/b": "two"})
    before = picture(folder), folder.stat().st_mode

    def unprivileged(*arguments):
        argv = ["bwrap", "--dev-bind", "/", "/", "--cap-drop", "ALL", *command_line(*arguments)]
        return subprocess.run(argv, check=True, capture_output=True).stdout

    server.script(bash(command))
    flags = ["--base-url", server.url, "--model", "mock", "--folder", folder, "--mode", "bypass", "--json"]
    unprivileged("runs", "rewind", json.loads(unprivileged("run", "Go", *flags).splitlines()[0])["run"])
    assert (picture(folder), folder.stat().st_mode) == before


async def test_many_ignored_files_are_no_cause_for_a_warning(runs, folder):
    make_files(folder, {".gitignore": "*.mo\n"} | {f"{number}.mo": "" for number in range(40)})
    run = await played(runs, bash("touch made"))
    assert (await run.list_changes()).plan.uncovered_changes == {}


async def test_a_later_command_does_not_hide_a_change_to_an_ignored_file(runs, folder):
    make_files(folder, {".gitignore": "notes\n", "notes": "one\n"})
    run = await played(runs, bash("rm notes; echo two > notes"), bash("touch made"))
    assert (await rewind(run)).uncovered_changes == {"notes": "ignored, and changed"}


@pytest.mark.parametrize(
    ("command", "changed"),
    [
        ("rm -r data/0 data/1", set()),
        ("echo more >> data/8/1; rm data/9/1", {"data/8", "data/9"}),
        ("echo more >> data/4/1; rm -r data/0 data/1 data/2", {"data/4"}),
    ],
)
async def test_a_rewind_says_which_folders_past_the_limit_were_changed(runs, folder, command, changed):
    make_files(folder, {f"data/{group}/{n}": f"{group} {n}\n" for group in range(10) for n in range(5)})
    runs.engine.services.snapshot_cache_of(folder).snapshotter.limits = CheckpointLimits(files=20)
    run = await played(runs, bash(command), bash("sh -c true"))
    uncovered = (await rewind(run)).uncovered
    assert {path for path, reason in uncovered.items() if reason.endswith(", and changed")} == changed
