"""A commit takes the run's changes and nothing else, through the user's own git."""

import asyncio
import os
import signal
import subprocess

import pytest

from tests.support.forked import ForkedWorkbench
from tests.support.git import (
    LINES,
    changed_paths,
    commit,
    files_on_disk,
    give_git_an_identity,
    go_on,
    repository_state,
    set_git_hook,
    status,
    stored,
    with_lines,
)
from tests.support.history import commit_all, git, make_files, played
from tests.support.model_server import bash, edit, read, write
from tests.support.waiting import is_running, until
from workbench.agent.git.commit import InseparableChangesError
from workbench.agent.git.picked_changes import pick_everything
from workbench.agent.user_tasks import WriteCommitMessage
from workbench.core.changes import ChangesScope
from workbench.core.errors import InvalidOperationError, StoppedError
from workbench.workspace.attachments import TEXT, Attachment
from workbench.workspace.git.isolated import GitError


@pytest.fixture
def edited(runs, repository):
    """Plays a run that changes line 3 of `a`."""
    return lambda: played(runs, read("a"), edit("a", "line 3\n", "three\n"))


async def test_the_users_staged_and_unstaged_edits_stay_as_they_were(runs, repository, edited):
    make_files(repository, {"a": with_lines(line10="staged"), "b": "staged\n", "untracked": "mine\n"})
    git(repository, "add", "a", "b")
    make_files(repository, {"a": with_lines(line10="staged", line4="unstaged")})
    run = await edited()
    on_disk = files_on_disk(repository)

    finished = await commit(run, "Count in words\n\n# Not a comment")

    assert stored(repository, "HEAD:a").decode() == with_lines(line3="three")
    assert stored(repository, ":a").decode() == with_lines(line3="three", line10="staged")
    assert (status(repository), files_on_disk(repository)) == (["MM a", "M  b", "?? untracked"], on_disk)
    assert git(repository, "log", "-1", "--format=%H %an %B").strip() == (
        f"{finished.commit} The User Count in words\n\n# Not a comment"
    )
    assert (finished.files, finished.branch, await changed_paths(run)) == (("a",), "main", [])
    await go_on(runs, run)
    assert f"committed changes to a as {finished.commit[:8]}" in runs.server.bodies[-1].decode()


async def test_two_runs_in_one_file_each_commit_their_own_hunk_at_the_same_time(runs, repository, edited):
    first = await edited()
    second = await played(runs, read("a"), edit("a", "line 9\n", "nine\n"))
    await asyncio.gather(commit(first, "First"), commit(second, "Second"))
    assert stored(repository, "HEAD~:a").decode() in (with_lines(line3="three"), with_lines(line9="nine"))
    assert (stored(repository, "HEAD:a").decode(), status(repository)) == (
        with_lines(line3="three", line9="nine"),
        [],
    )


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("before", "the change at line 3 cannot be separated from an uncommitted edit"),
        ("after", "the change at line 3 cannot be separated from a later edit"),
        ("between", "an edit that somebody else made between two of the run's"),
        ("staged", "the change at line 3 cannot be separated from what you have staged"),
        ("untracked", "which has never been committed"),
        ("deleted", "the file has been deleted since"),
    ],
)
async def test_a_hunk_that_cannot_be_separated_is_named_and_nothing_changes(runs, repository, when, expected):
    if when in ("before", "staged"):
        make_files(repository, {"a": with_lines(line3="line 3, mine")})
    if when == "staged":
        git(repository, "add", "a")
        make_files(repository, {"a": LINES})
    if when == "untracked":
        git(repository, "rm", "-q", "--cached", "a")
        git(repository, "commit", "-qm", "Untrack")
    run = await played(runs, read("a"), [edit("a", "line 3", "three"), write("new", "new\n")])
    if when in ("after", "between"):
        make_files(repository, {"a": with_lines(line3="three, mine")})
    if when == "between":
        await go_on(runs, run, read("a"), edit("a", "three", "3"))
    if when == "deleted":
        (repository / "a").unlink()
    before = repository_state(repository)

    with pytest.raises(InseparableChangesError, match=expected) as raised:
        await commit(run, branch="topic")
    assert (list(raised.value.obstacles), repository_state(repository)) == (["a"], before)


async def test_lines_that_the_user_added_to_the_runs_new_file_stay_uncommitted(runs, repository):
    run = await played(runs, write("new", "one\ntwo\n"))
    make_files(repository, {"new": "one\nmine\ntwo\n"})
    await commit(run)
    assert (stored(repository, "HEAD:new"), status(repository)) == (b"one\ntwo\n", [" M new"])
    assert await changed_paths(run) == []


@pytest.mark.parametrize("name", ["a", "untracked"])
async def test_a_rename_does_not_carry_the_users_edit_into_the_commit(runs, repository, name):
    make_files(repository, {name: with_lines(line3="mine")})
    run = await played(runs, bash(f"mv {name} c"), bash("mv c d"), bash("echo more >> d"))
    changes = await run.list_changes()
    with pytest.raises(InseparableChangesError, match=f"d: .* what was uncommitted in {name}"):
        await run.git.commit(run.git.pick(changes, {"d": pick_everything(changes)["d"]}), "Only the new name")


async def test_a_commit_that_is_stopped_after_it_was_made_counts(repository, edited, tmp_path):
    set_git_hook(repository, "pre-commit", "echo formatted >> a; git add a")
    set_git_hook(repository, "post-commit", f"touch {tmp_path}/made; exec sleep 600")
    run = await edited()
    committing = asyncio.ensure_future(commit(run))
    await until((tmp_path / "made").exists)
    run.stop()
    with pytest.raises(StoppedError):
        await committing
    assert (run.summary.commits, status(repository)) == (1, [])


async def test_an_earlier_version_that_the_run_staged_is_superseded(runs, repository):
    script = (
        "echo one > new; sed -i s/line.3/three/ a; git add -A; git mv b c; echo > planned; git add -N planned"
    )
    run = await played(runs, bash(script), bash("echo two > new; sed -i s/three/3/ a; chmod +x c"))
    await commit(run)
    assert (status(repository), stored(repository, "HEAD:new")) == ([], b"two\n")


async def test_ignored_files_submodules_and_files_outside_are_never_committed(runs, repository, tmp_path):
    commit_all(repository / "inner", {"x": "x\n"})
    paths = [".env", "build/out", "inner/y", str(tmp_path / "outside"), "kept"]
    run = await played(runs, [write(path, "text\n") for path in paths])
    assert sorted((await run.list_changes()).never_committed) == sorted(paths[:-1])
    assert (await commit(run)).files == ("kept",)


async def test_a_file_cannot_take_the_place_of_a_folder_whose_deletion_is_not_ticked(runs, repository):
    run = await played(runs, bash("rm a; mkdir a; echo x > a/x"))
    changes = await run.list_changes()
    only_new = {path: pick for path, pick in pick_everything(changes).items() if pick}
    with pytest.raises(InseparableChangesError, match="a/x: it takes the place"):
        await run.git.commit(run.git.pick(changes, only_new), "Half")
    await commit(run)
    assert status(repository) == []


async def test_hooks_see_only_the_commit_and_their_output_is_shown_and_stored(repository, edited):
    make_files(repository, {"b": "staged\n"})
    git(repository, "add", "b")
    set_git_hook(repository, "pre-commit", "git branch --show-current; git diff --cached --name-only")
    set_git_hook(repository, "commit-msg", 'printf "\\nChecked-by: hook\\n" >> "$1"')
    run, shown = await edited(), []
    finished = await commit(run, branch="topic/tax", show=shown.append)
    assert finished.output.startswith("topic/tax\na\n[topic/tax ")
    assert "".join(shown).strip() == finished.output
    assert "Checked-by: hook" in git(repository, "log", "-1")
    assert (git(repository, "rev-parse", "--abbrev-ref", "@{-1}"), run.summary.branch) == (
        "main\n",
        "topic/tax",
    )
    assert git(repository, "rev-list", "--count", "main") == "1\n"


async def test_a_commit_is_signed_with_the_users_program(repository, edited, tmp_path):
    signer = tmp_path / "signer"
    signer.write_text(
        "#!/bin/sh\ncat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2\n"
        "printf -- '-----BEGIN PGP SIGNATURE-----\\n\\nmine\\n-----END PGP SIGNATURE-----\\n'"
    )
    signer.chmod(0o755)
    git(repository, "config", "commit.gpgSign", "true")
    git(repository, "config", "gpg.program", str(signer))
    await commit(await edited())
    assert "gpgsig -----BEGIN PGP" in git(repository, "cat-file", "commit", "HEAD")


async def test_stop_ends_a_wait_for_a_signature_and_changes_nothing(runs, repository, edited, tmp_path):
    signer = tmp_path / "signer"
    signer.write_text(
        f"#!/bin/sh\necho $$ > {tmp_path}/pid.new; mv {tmp_path}/pid.new {tmp_path}/pid; exec sleep 600"
    )
    signer.chmod(0o755)
    git(repository, "config", "commit.gpgSign", "true")
    git(repository, "config", "gpg.program", str(signer))
    run = await edited()
    before = repository_state(repository)
    committing = asyncio.ensure_future(commit(run, "Keep me", branch="topic"))
    await until((tmp_path / "pid").exists)
    run.stop()
    with pytest.raises(StoppedError):
        await committing
    await until(lambda: not is_running(int((tmp_path / "pid").read_text())))
    assert (repository_state(repository), run.summary.status) == (before, "completed")
    assert await run.git.draft_message() == "Keep me"


@pytest.mark.parametrize("start", ["branch", "detached", "no commit"])
async def test_a_failing_hook_changes_nothing_and_the_message_is_kept(runs, folder, start):
    give_git_an_identity()
    git(folder, "init", "-q")
    if start != "no commit":
        commit_all(folder, {"a": LINES})
    if start == "detached":
        git(folder, "switch", "-q", "--detach")
    set_git_hook(folder, "pre-commit", "echo 'new:1: too plain'; exit 1")
    run = await played(runs, write("new", "new\n"))
    before = repository_state(folder)
    with pytest.raises(GitError, match=r"Nothing was committed\. new:1: too plain"):
        await commit(run, "A long message\n\nwith a body", branch="topic")
    assert repository_state(folder) == before
    reopened = await runs.reopen(run.log.id)
    assert await reopened.git.draft_message() == "A long message\n\nwith a body"
    assert await changed_paths(reopened) == ["new"]


async def test_what_a_hook_adds_to_the_commit_is_pointed_out(repository, edited):
    make_files(repository, {"b": "mine\n"})
    set_git_hook(repository, "pre-commit", "git add b")
    finished = await commit(await edited())
    assert (finished.problem.startswith("A hook staged b itself"), status(repository)) == (True, [])


async def test_after_a_formatter_has_rewritten_the_runs_line_the_commit_can_be_tried_again(
    repository, edited
):
    make_files(repository, {"a": with_lines(line9="mine")})
    set_git_hook(repository, "pre-commit", "! grep -q three a || { sed -i s/three/THREE/ a; exit 1; }")
    run = await edited()
    with pytest.raises(GitError):
        await commit(run)
    await commit(run)
    assert (stored(repository, "HEAD:a").decode(), status(repository)) == (
        with_lines(line3="THREE"),
        [" M a"],
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
async def test_a_signal_stops_the_command_as_stop_does(repository, edited, tmp_path, name):
    run = await edited()
    set_git_hook(repository, "pre-commit", f"touch {tmp_path}/begun; exec sleep 600")
    before = repository_state(repository)
    with open(os.devnull, "r+") as nothing:
        process = ForkedWorkbench(["runs", "commit", run.log.id, "--branch", "topic"], [nothing] * 3)
    await until((tmp_path / "begun").exists)
    os.kill(process.pid, signal.Signals[name])
    assert (process.wait(), repository_state(repository)) == (130, before)


async def test_a_commit_that_git_finishes_after_a_kill_is_logged_and_the_index_follows(
    runs, repository, edited, tmp_path
):
    run = await edited()
    set_git_hook(
        repository, "pre-commit", f"touch {tmp_path}/begun; until [ -e {tmp_path}/go ]; do sleep 0.01; done"
    )
    set_git_hook(repository, "post-commit", f"touch {tmp_path}/made")
    with open(os.devnull, "r+") as nothing:
        process = ForkedWorkbench(
            ["runs", "commit", run.log.id, "-m", "Late", "--branch", "topic"], [nothing] * 3
        )
    await until((tmp_path / "begun").exists)
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    reopened = await runs.reopen(run.log.id)
    assert await changed_paths(reopened) == ["a"]
    (tmp_path / "go").touch()
    await until((tmp_path / "made").exists)
    assert (status(repository), git(repository, "rev-list", "--count", "main..topic")) == (["MM a"], "1\n")

    assert (await changed_paths(reopened), status(repository), reopened.summary.commits) == ([], [], 1)


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
async def test_it_refuses_in_the_middle_of_an_operation(repository, edited, operation):
    for branch in ("other", "main"):
        git(repository, "switch", "-qC", branch, "main")
        commit_all(repository, {"b": f"{branch}\n"})
    assert subprocess.run(["git", operation, "other"], cwd=repository, capture_output=True).returncode == 1
    run = await edited()
    before = repository_state(repository)
    with pytest.raises(GitError, match=f"in the middle of a {operation}"):
        await commit(run)
    assert repository_state(repository) == before


@pytest.mark.parametrize(
    ("message", "branch", "expected"),
    [(" \n", "", "needs a message"), ("a\0", "", "NUL"), ("x", "taken", "already")]
    + [("x", name, "does not allow") for name in ("a b", "--force", "@{-1}", "HEAD", "a..b")],
)
async def test_a_bad_message_or_branch_is_refused(repository, edited, message, branch, expected):
    git(repository, "branch", "taken")
    with pytest.raises(InvalidOperationError, match=expected):
        await commit(await edited(), message, branch)


async def test_looking_at_changes_runs_none_of_the_repositorys_programs(runs, repository, edited, tmp_path):
    run = await edited()
    await commit(run)
    await go_on(runs, run, edit("a", "three", "3"))
    trap = f"touch {tmp_path}/ran; cat"
    for name in ("filter.x.clean", "filter.x.smudge", "core.fsmonitor", "diff.external", "diff.x.textconv"):
        git(repository, "config", name, trap)
    make_files(repository, {".gitattributes": "* filter=x diff=x\n"})
    for scope in ChangesScope:
        changes = await run.list_changes(scope)
        patch = run.git.pick(changes, pick_everything(changes)).as_patch()
        assert (b"+3\n" in patch) == (scope is not ChangesScope.COMMAND)  # No command made this change.
    await run.git.publish_state()
    assert not (tmp_path / "ran").exists()


async def test_the_draft_is_made_from_the_prompts_since_the_last_commit(runs, repository):
    run = await runs.start(write("x", "x"), prompt="add the tax. Use 19%, please.", mode="bypass")
    await run.wait()
    await go_on(runs, run, prompt="Round it:\nto cents")
    assert await run.git.draft_message() == "Add the tax\n\n- Round it"
    await commit(run)
    await go_on(runs, run, prompt="Test it.")
    assert await run.git.draft_message() == "Test it"


async def test_the_draft_leaves_out_a_prompt_that_is_only_an_attached_file(runs, repository):
    run = await runs.start(write("x", "x"), prompt="add the tax", mode="bypass")
    await run.wait()
    await run.send("", [Attachment("build.log", TEXT, b"It failed.")])
    await run.wait()
    assert await run.git.draft_message() == "Add the tax"


async def test_the_model_writes_a_message_from_the_files_that_it_may_read(runs, repository):
    run = await played(runs, bash("echo visible > new; echo hush-hush | rev > private"))
    run.change_options(deny=("Read(private)",))
    changes = await run.list_changes()
    runs.server.script("Here it is:\n```text\nAdd a file\n\nIt was missing.\n```")
    await run.resume(WriteCommitMessage(run.git.pick(changes, pick_everything(changes))))
    assert (await run.wait()).status == "completed"
    request = runs.server.requests[-1]
    assert ("+visible" in str(request), "hsuh-hsuh" in str(request), "tools" in request) == (
        True,
        False,
        False,
    )
    assert await run.git.draft_message() == "Add a file\n\nIt was missing."
