import os
import shutil
import subprocess

import pytest

from tests.support.history import conflicts, picture, played, rewind, undo_rewind
from tests.support.model_server import bash, edit, read, write
from tests.support.runs import answer
from tests.support.waiting import until
from workbench.agent.history.rewind import Rewind, safe_targets
from workbench.core.errors import FolderGoneError, InvalidOperationError, StalePlanError

LINES = "".join(f"line {number}\n" for number in range(1, 11))


async def test_c3_what_a_command_did_is_undone_without_git(runs, folder):
    for name, mode in (("a", 0o644), ("b", 0o600), ("tool", 0o644), ("old/deep/f", 0o755), ("swap", 0o644)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"\0\xff" + name.encode())
        (folder / name).chmod(mode)
    (folder / "empty").mkdir(0o750)
    (folder / "link").symlink_to("a")
    before = picture(folder)
    run = await played(
        runs,
        bash("echo new > a; chmod 400 a; rm b; mkdir -p c/d; touch c/d/e $'\\xff'"),
        bash("chmod +x tool; ln -sf tool link"),
        bash("rm -r old empty swap; ln -s .. old; mkdir swap; touch swap/inner"),
    )
    after = picture(folder)
    await rewind(run)
    assert picture(folder) == before
    await undo_rewind(run)
    assert picture(folder) == after


async def test_c3_what_is_not_covered_is_listed_and_never_deleted(runs, folder):
    (folder / ".gitignore").write_text(".env\nbuild/\n")
    (folder / ".env").write_text("secret")
    run = await played(
        runs, bash("mkdir build; touch build/out; truncate -s 20M big"), bash(": > .gitignore")
    )
    plan = await rewind(run)
    assert set(plan.uncovered) == {".env", "build", "big"}
    assert "over the limit of 10 MB" in plan.uncovered["big"]
    assert sorted(picture(folder)) == [".env", ".gitignore", "big", "build", "build/out"]


async def test_an_edit_is_undone_even_where_checkpoints_do_not_reach(runs, folder):
    (folder / ".gitignore").write_text(".env\n")
    for path in (folder / ".env", folder.parent / "outside"):
        path.write_text("one")
    before = picture(folder)
    edits = [edit(".env", "one", "two"), edit("../outside", "one", "two"), write("sub/new", "x")]
    await rewind(await played(runs, [read(".env"), read("../outside")], edits))
    assert picture(folder) == before
    assert (folder.parent / "outside").read_text() == "one"


async def test_c4_the_users_later_work_is_merged_or_left_as_a_conflict(runs, folder):
    for name in ("merged", "clash", "b"):
        (folder / name).write_text(LINES)
    edits = [
        edit("merged", "line 2\n", "agent\n"),
        edit("clash", "line 2\n", "agent\n"),
        write("made", "agent\n"),
    ]
    run = await played(runs, [read("merged"), read("clash")], edits)
    mine = {
        "merged": LINES.replace("line 2", "agent") + "mine\n",
        "clash": LINES.replace("line 2", "agent, mine"),
    }
    mine |= {"b": "mine", "c": "mine", "made": "agent\nmine\n"}
    for name, text in mine.items():
        (folder / name).write_text(text)

    assert conflicts(await rewind(run)) == ["clash", "made"]
    assert {name: (folder / name).read_text() for name in mine} == mine | {"merged": LINES + "mine\n"}


async def test_d4_changes_hold_only_the_runs_own_even_between_calls(runs, folder):
    for name in ("a", "dirty"):
        (folder / name).write_text(LINES)
    run = await runs.start(
        read("a"), edit("a", "line 1\n", "one\n"), bash("sed -i s/line.9/nine/ a; touch b")
    )
    await answer(run)
    await until(lambda: run.question and run.question.proposal.kind == "action")
    (folder / "dirty").write_text("mine")
    (folder / "a").write_text((folder / "a").read_text().replace("line 5", "mine"))
    await answer(run)
    await run.wait()

    plan = await run.plan_undo(1)
    assert [(undo.path, len(undo.commands)) for undo in plan.undos] == [("a", 1), ("b", 1)]
    assert plan.merges[plan.undos[0].target.ref].decode() == LINES.replace("line 5", "mine")


async def test_c5_other_files_keep_their_times_and_a_rewind_can_be_undone(runs, folder):
    for number in range(100):
        (folder / f"f{number}").write_text("old")
        os.utime(folder / f"f{number}", (1e9, 1e9))
    run = await played(runs, read("f0"), edit("f0", "old", "new"), "Changed.")
    await rewind(run)
    assert ((folder / "f0").read_text(), run.last_answer) == ("old", "")

    again = await runs.reopen(run.log.id)
    await undo_rewind(again)
    assert ((folder / "f0").read_text(), again.last_answer) == ("new", "Changed.")
    assert {(folder / f"f{number}").stat().st_mtime for number in range(1, 100)} == {1e9}


@pytest.mark.parametrize(("conversation", "files"), [(True, False), (False, True), (True, True)])
async def test_c6_each_way_changes_only_what_it_names(runs, folder, conversation, files):
    run = await played(runs, write("1", "x"), write("2", "x"), write("3", "x"), "Third.")
    first_result = runs.of_type("tool.finished")[0].seq
    await rewind(run, first_result, conversation, files)
    await run.send("Next")
    await run.wait()

    assert sorted(picture(folder)) == (["1"] if files else ["1", "2", "3"])
    assert len(runs.server.results) == (1 if conversation else 3)
    assert (b"The user undid changes to: 2, 3." in runs.server.bodies[-1]) == (not conversation)
    third = runs.of_type("reply.finished")[3]
    assert third in run.log.branch(upto=run.log.branch_holding(third.seq))
    assert run.summary.branches == conversation


async def test_c7_a_file_saved_during_a_command_is_labelled_and_can_be_kept(runs, folder):
    for name in "ab":
        (folder / name).write_text("old")
    run = await runs.start(bash("echo agent > a; until grep -q mine b; do sleep .01; done"), mode="bypass")
    await until(lambda: (folder / "a").read_text() == "agent\n")
    (folder / "b").write_text("mine")
    await run.wait()

    plan = await run.plan_undo(1)
    assert [(undo.path, undo.commands[0][:10]) for undo in plan.undos] == [
        ("a", "echo agent"),
        ("b", "echo agent"),
    ]
    await run.undo(plan, {"a": plan.undos[0].target}, Rewind(1, True, True))
    assert [(folder / name).read_text() for name in "ab"] == ["old", "mine"]
    await undo_rewind(run)
    assert [(folder / name).read_text() for name in "ab"] == ["agent\n", "mine"]


async def test_a_stopped_command_is_covered_too(runs, folder):
    run = await runs.start(bash("touch made; sleep 300"), mode="bypass")
    await until((folder / "made").exists)
    run.stop()
    await run.wait()
    await rewind(run)
    assert picture(folder) == {}


async def test_nothing_is_undone_when_a_file_changed_after_the_preview(runs, folder):
    run = await played(runs, [write("a", "x"), write("b", "x")])
    plan = await run.plan_undo(1)
    (folder / "b").write_text("mine")
    with pytest.raises(StalePlanError, match="b changed after the preview"):
        await run.undo(plan, safe_targets(plan), Rewind(1, True, True))
    assert sorted(picture(folder)) == ["a", "b"]
    assert not runs.of_type("run.rewound")


async def test_a_rewind_into_the_middle_of_a_turn_leaves_a_valid_history(runs):
    run = await played(runs, [bash("true"), bash("true")])
    for to in range(1, run.seq + 1):
        await rewind(run, to)
        await run.send("Next")
        assert (await run.wait()).status == "completed"


async def test_c1_every_git_folder_stays_as_it_is_and_nested_files_are_covered(runs, folder):
    (folder / "nested").mkdir()
    (folder / "module").mkdir()
    (folder / "module/.git").write_text("gitdir: ../.git/modules/module\n")
    for place in (folder, folder / "nested"):
        subprocess.run(["git", "init", "-q", place], check=True)
    for name in ("nested/a", "module/b"):
        (folder / name).write_text("old")
    before = picture(folder)
    await rewind(await played(runs, bash("echo new > nested/a; rm module/b")))
    assert picture(folder) == before


async def test_a_fork_goes_its_own_way_and_the_original_stays(runs, folder):
    run = await played(runs, write("a", "first"), write("a", "second"), "Original.")
    events = run.log.events()
    fork = await runs.watch(await runs.engine.fork(run, runs.of_type("tool.finished")[0].seq))
    assert (fork.summary.title, fork.summary.status, fork.summary.turns) == ("Fork: Go.", "stopped", 1)
    await fork.send("Other way")
    await fork.wait()

    assert len(runs.server.results) == 1
    assert "have changed since you last read or wrote them:\na" in runs.server.messages[-1]["content"]
    assert [fork.log.request_body(number) for number in (1, 2)] == [
        runs.server.bodies[0],
        runs.server.bodies[-1],
    ]
    assert run.log.events() == events
    assert (folder / "a").read_text() == "second"


async def test_a_checkpoint_is_restored_into_an_empty_folder_and_resumed_there(runs, folder, tmp_path):
    (folder / "kept").write_text("mine")
    run = await played(runs, write("a", "first"), bash("rm a kept"))
    at = runs.of_type("tool.finished")[0].seq
    with pytest.raises(InvalidOperationError, match="not empty"):
        await runs.engine.fork(run, at, tmp_path)
    fork = await runs.watch(await runs.engine.fork(run, at, tmp_path / "there"))
    runs.server.script(edit("a", "first", "again"))
    await fork.resume()
    await fork.wait()
    assert {path.name: path.read_text() for path in (tmp_path / "there").iterdir()} == {
        "a": "again",
        "kept": "mine",
    }
    assert picture(folder) == {}


async def test_a_folder_that_has_moved_is_pointed_to_again(runs, folder):
    (folder / "a").write_text("one")
    run = await played(runs, read("a"), edit("a", "one", "two"))
    moved = folder.rename(folder.with_name("moved"))
    with pytest.raises(FolderGoneError):
        await run.send("More")
    await run.move_to(moved)
    runs.server.script(edit("a", "two", "three"))
    await run.send("More")
    await run.wait()
    assert (moved / "a").read_text() == "three"
    assert f"Folder: {moved}" in runs.server.requests[-1]["messages"][0]["content"]
    await rewind(run)
    assert (moved / "a").read_text() == "one"


async def test_the_model_hears_once_of_each_change_to_a_file_it_knew(runs, folder):
    for name in "abc":
        (folder / name).write_text("one")
    run = await played(runs, [read(name) for name in "abc"])
    (folder / "a").write_text("two")
    (folder / "b").unlink()
    for _ in range(2):
        await run.send("More")
        await run.wait()
    assert [event.text.split("\n")[1:] for event in runs.of_type("reminder.added")] == [["a", "b (gone)"]]


@pytest.mark.parametrize("moved", [".env", "lib"])
async def test_what_may_be_the_only_copy_of_something_moved_is_a_conflict(runs, folder, moved):
    (folder / "lib/.git").mkdir(parents=True)
    for name, text in ((".gitignore", ".env\n"), (".env", "only copy"), ("lib/a", "code")):
        (folder / name).write_text(text)
    plan = await rewind(await played(runs, bash(f"mv {moved} elsewhere")))
    assert conflicts(plan) == ["elsewhere" if moved == ".env" else "elsewhere/a"]
    assert (folder / conflicts(plan)[0]).exists()


async def test_a_rewind_that_failed_or_was_cut_short_can_be_tried_again(runs, folder, monkeypatch):
    (folder / "a").write_text("old")
    run = await played(runs, bash("rm a; touch b"))
    (folder / "a/in the way").mkdir(parents=True)
    plan = await run.plan_undo(1)
    assert list(await run.undo(plan, safe_targets(plan), Rewind(1, False, True))) == ["a"]
    shutil.rmtree(folder / "a")

    with monkeypatch.context() as crash:
        crash.setattr("workbench.agent.history.apply.write_changes", lambda *arguments: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await rewind(run)
    await rewind(run)
    assert (folder / "a").read_text() == "old"


async def test_a_copy_made_after_a_rewind_has_the_rewound_files(runs, folder, tmp_path):
    run = await played(runs, bash("touch junk"))
    await rewind(run)
    await runs.watch(await runs.engine.fork(run, None, tmp_path / "copy"))
    assert picture(tmp_path / "copy") == {}


async def test_rewinding_twice_is_undone_once(runs, folder):
    run = await played(runs, bash("touch made"))
    for _ in range(2):
        await rewind(run, runs.of_type("checkpoint.taken")[0].seq)
        assert picture(folder) == {}
    await undo_rewind(run)
    assert list(picture(folder)) == ["made"]


async def test_a_change_that_was_already_undone_is_no_conflict_later(runs, folder):
    (folder / "a").write_text(LINES)
    run = await played(runs, read("a"), edit("a", "line 2\n", "agent\n"))
    (folder / "a").write_text((folder / "a").read_text() + "mine\n")
    await rewind(run)
    (folder / "a").write_text((folder / "a").read_text().replace("line 2", "mine too"))
    assert (await run.plan_undo(1)).undos == []


@pytest.mark.parametrize("saved_before_the_rewind", ["", "mine\n"])
async def test_a_second_rewind_keeps_a_change_that_the_user_typed_again(
    runs, folder, saved_before_the_rewind
):
    (folder / "a").write_text(LINES)
    run = await played(runs, read("a"), edit("a", "line 2\n", "agent\n"))
    typed_again = LINES.replace("line 2", "agent") + saved_before_the_rewind
    (folder / "a").write_text(typed_again)
    await rewind(run)
    assert (folder / "a").read_text() == LINES + saved_before_the_rewind
    (folder / "a").write_text(typed_again)
    assert (await rewind(run)).undos == []


async def test_a_file_that_became_ignored_is_still_offered(runs, folder):
    (folder / "a").write_text("old")
    plan = await (await played(runs, bash("echo bad > a; echo a > .gitignore"))).plan_undo(1)
    assert runs.engine.store.blobs.get(plan.undos[1].target.ref) == b"old"


async def test_a_queued_message_follows_neither_a_rewind_nor_a_fork(runs):
    run = await runs.start(["Begun", runs.server.gate()])
    await until(lambda: runs.server.bodies)
    await run.send("Old")
    run.stop()
    await run.wait()
    fork = await runs.watch(await runs.engine.fork(run))
    await rewind(run)
    for each in (run, fork):
        await each.send("New")
        await each.wait()
        assert b"Old" not in runs.server.bodies[-1]
