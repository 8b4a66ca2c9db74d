"""What an ACP agent changes reaches the folder only through the review at the end of its turn."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.checks import break_the_sandbox
from tests.support.git import LINES, commit, played_in_worktree, status, with_lines
from tests.support.history import git, make_files, rewind
from tests.support.runs import answer, ask, command_line, question, reply
from tests.support.waiting import is_running, until
from workbench.core.errors import InvalidOperationError, UnsavedWorkError
from workbench.core.proposals import Answer, Choice

TWO_HUNKS = with_lines(line2="two", line18="eighteen")


def layer_of(run):
    return run.log.directory / "agent-layer"


async def test_one_review_holds_edits_and_a_commands_effects_and_the_agent_is_told(runs, repository, agent):
    turns = (
        [["write", "a", TWO_HUNKS], ["run", "rm b; mkdir new; echo 1 > new/c", False], "Done."],
        [["run", "cat a"]],
    )
    run = await agent.start(runs, *turns, mode="ask")
    asked = await question(run)
    assert ([file.name for file in asked.proposal.files], status(repository)) == (["a", "b", "new/c"], [])
    with pytest.raises(InvalidOperationError):
        run.answer(asked, Answer(approved=False, runs_for_real=True))
    await answer(run, [True, False], [False], [True])
    ending = await run.wait()
    assert (ending.status, ending.changes.files, run.last_answer) == ("completed", 2, "Done.")
    assert (status(repository), (repository / "a").read_text()) == (
        [" M a", "?? new/"],
        with_lines(line2="two"),
    )
    assert not layer_of(run).exists()

    await ask(run, "Look.")
    assert "Declined at line 18; this was not done:\n-line 18\n+eighteen" in agent.prompts[1]
    assert "b (the user declined it)" in agent.prompts[1]
    assert runs.of_type("tool.finished")[-1].text == with_lines(line2="two")
    await rewind(run)
    assert status(repository) == []


async def test_a_note_in_the_review_sends_the_agent_back_at_once(runs, repository, agent):
    run = await agent.start(runs, [["write", "a", TWO_HUNKS]], ["As you say."], mode="ask")
    await answer(run, [True, Choice(keep=False, note="Use digits.")])
    assert ((await run.wait()).status, run.last_answer) == ("completed", "As you say.")
    assert "The user's note: Use digits." in agent.prompts[1]


async def test_what_the_user_saved_meanwhile_is_merged_and_a_clash_is_unticked(runs, repository, agent):
    steps = [["write", "a", with_lines(line2="two")], ["write", "b", TWO_HUNKS], ["wait_for", "go"]]
    run = await agent.start(runs, steps, mode="edits")
    await agent.until_waiting()
    mine = with_lines(line2="mine", line10="ten")
    make_files(repository, {"a": with_lines(line10="ten"), "b": mine})
    agent.go_on()
    asked = await answer(run)
    await run.wait()
    assert asked.proposal.rehearsal.clashes == ("b",)
    assert [len(file.hunks) for file in asked.proposal.files] == [1, 2]
    assert [(repository / name).read_text() for name in "ab"] == [with_lines(line2="two", line10="ten"), mine]


async def test_a_file_that_the_user_adds_to_a_deleted_folder_or_saves_in_an_ignored_one_stays(
    runs, repository, agent
):
    make_files(repository, {"old/x": "x", "build/out": "0"})
    run = await agent.start(runs, [["run", "rm -r old; echo 1 > build/out"], ["wait_for", "go"]])
    await agent.until_waiting()
    make_files(repository, {"old/mine": "mine", "build/out": "mine"})
    agent.go_on()
    assert (await answer(run)).proposal.rehearsal.clashes == ("build/out",)
    await run.wait()
    assert (os.listdir(repository / "old"), (repository / "build/out").read_text()) == (["mine"], "mine")


async def test_a_save_while_the_review_is_open_is_merged_and_asked_again(runs, repository, agent):
    run = await agent.start(runs, [["write", "a", with_lines(line2="two")]], mode="ask")
    await question(run)
    make_files(repository, {"a": with_lines(line10="ten")})
    await answer(run)
    assert (await answer(run)).stale == ("a",)
    await run.wait()
    assert (repository / "a").read_text() == with_lines(line2="two", line10="ten")


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ({"mode": "ask"}, []),
        ({"mode": "plan"}, []),
        ({"mode": "ask", "allow": ["Edit(a)"]}, [" M a"]),
        ({"mode": "edits"}, [" M a", " M b"]),
        ({"mode": "edits", "deny": ["Edit(b)"]}, [" M a"]),
    ],
)
async def test_with_nobody_there_the_mode_and_the_edit_rules_decide(
    runs, repository, agent, options, changed
):
    runs.engine = runs.new_engine(attended=False)
    await agent.complete(runs, [["run", "echo 1 >> a; echo 1 >> b; echo {} > .mcp.json", False]], **options)
    assert status(repository) == changed
    assert "Not applied: .mcp.json (" in runs.notices


async def test_git_is_read_only_and_a_write_through_the_client_is_refused(runs, repository, agent):
    head = git(repository, "rev-parse", "HEAD")
    through_client = ["request", "fs/write_text_file", {"path": str(repository / "b"), "content": "x"}]
    await agent.complete(runs, [["run", "git commit --allow-empty -m x"], through_client])
    assert "Read-only file system" in runs.of_type("tool.finished")[0].text
    assert (git(repository, "rev-parse", "HEAD"), status(repository)) == (head, [])
    assert [message["error"]["code"] for message in agent.received if "error" in message] == [-32601]


INSTALL = (
    "mkdir -p node_modules/x __pycache__; echo 1 > node_modules/x/i.js; ln -s x node_modules/l; "
    "rm -r node_modules/old; touch __pycache__/c"
)


@pytest.mark.parametrize("approved", [True, False])
async def test_installed_packages_are_offered_whole(runs, repository, agent, approved):
    make_files(repository, {"node_modules/old/i.js": "", "node_modules/kept/i.js": ""})
    run = await agent.start(runs, [["run", f"{INSTALL}; echo 1 > a; rm b", False]], mode="edits")
    asked = await reply(run, approved=approved)
    await run.wait()
    assert asked.proposal.text.startswith("node_modules: 3 files")
    assert sorted(os.listdir(repository / "node_modules")) == (
        ["kept", "l", "x"] if approved else ["kept", "old"]
    )
    assert (status(repository), (repository / "__pycache__").exists()) == (
        [" M a", " D b", "?? node_modules/"],
        False,
    )


async def test_a_big_ignored_folder_and_too_many_files_are_bulk_too(runs, repository, agent):
    many = "mkdir build data; (cd build; touch $(seq 60)); (cd data; touch $(seq 2001)); echo 1 > a"
    run = await agent.start(runs, [["run", many, False]], mode="edits")
    asked = await reply(run)
    await run.wait()
    assert [line.partition(" files")[0] for line in asked.proposal.text.splitlines()] == [
        "build: 60",
        "data: 2,001",
    ]
    assert len(os.listdir(repository / "data")) == 2001


async def test_stop_ends_all_that_the_agent_started_and_keeps_its_changes(runs, repository, agent):
    pid_file = agent.directory / "pid"
    steps = [["write", "a", TWO_HUNKS], ["run", f"setsid sleep 60 & echo $! > {pid_file}; wait"]]
    run = await agent.start(runs, steps, ["Resumed."])
    await until(lambda: pid_file.exists() and pid_file.read_text())
    run.stop()
    assert (await run.wait()).status == "stopped"
    assert (is_running(int(pid_file.read_text())), status(repository)) == (False, [])
    assert runs.of_type("tool.finished")[-1].summary == "outcome unknown"
    assert "is kept, and is not in your folder yet" in runs.notices
    with pytest.raises(UnsavedWorkError):
        await runs.engine.delete_run(run.log.id)
    await run.resume()
    await answer(run)
    await run.wait()
    assert ((repository / "a").read_text(), run.last_answer) == (TWO_HUNKS, "Resumed.")


async def test_a_kill_loses_nothing_and_the_session_is_loaded_again(runs, repository, agent):
    agent.script(["First.", ["write", "a", TWO_HUNKS], ["wait_for", "never"]], ["Resumed."])
    argv = command_line("run", "Go.", "--acp", "scripted", "--json")
    with subprocess.Popen(argv, cwd=repository, stdout=subprocess.PIPE) as process:
        run_id = json.loads(process.stdout.readline())["run"]
        await agent.until_waiting()
        await until(lambda: json.loads(process.stdout.readline())["type"] == "tool.finished")
        process.send_signal(signal.SIGKILL)
    run = await runs.reopen(run_id)
    await run.resume()
    first = await question(run)
    await run.aclose()

    run = await runs.reopen(run_id)
    await run.resume()
    assert (await answer(run, [False, True])).call_ids == first.call_ids
    assert ((await run.wait()).status, run.last_answer) == ("completed", "Resumed.")
    assert (repository / "a").read_text() == with_lines(line18="eighteen")
    assert (len(agent.params_of("session/new")), len(agent.params_of("session/load"))) == (1, 1)
    assert "Replayed." not in "".join(event.to_json() for event in run.log.events())


async def test_the_model_takes_over_only_after_the_agents_changes_are_reviewed(runs, repository, agent):
    calls = [{"toolCallId": name, "title": name, "status": "in_progress"} for name in "xy"]
    steps = [
        ["write", "a", TWO_HUNKS],
        *(["update", "tool_call", call] for call in calls),
        ["wait_for", "never"],
    ]
    run = await agent.start(runs, steps)
    await until(lambda: len(runs.of_type("tool.started")) == 3)
    with pytest.raises(InvalidOperationError):
        run.change_options(acp=None)
    run.stop()
    await run.wait()
    run.change_options(acp=None)
    await run.send("Now you.")
    await answer(run)
    assert (await run.wait()).status == "completed"
    assert (repository / "a").read_text() == TWO_HUNKS
    roles = [message["role"] for message in runs.server.messages]
    assert roles[:6] == ["user", "assistant", "tool", "assistant", "tool", "tool"]


async def test_the_check_a_worktree_and_commit_work_as_for_any_run(runs, repository, agent):
    agent.script([["write", "a", "broken"], ["run", f"echo 1 > '{repository}/b'"]], [["write", "a", "fixed"]])
    run, _ = await played_in_worktree(runs, acp="scripted", check="grep fixed a")
    assert [event.outcome for event in runs.of_type("check.finished")] == ["failed", "passed"]
    assert "grep fixed a" in agent.prompts[1]
    await commit(run)
    assert git(repository, "show", f"{run.summary.branch}:a").strip() == "fixed"
    assert [(repository / name).read_text() for name in "ab"] == [LINES, LINES]


async def test_without_an_overlay_each_edit_asks_and_a_rewind_covers_it(
    runs, repository, agent, tmp_path, monkeypatch
):
    break_the_sandbox(tmp_path, monkeypatch)
    run = await agent.start(runs, [["write", "a", "1"], ["run", "rm b", False]], mode="ask")
    assert (await reply(run)).proposal.title == "Let the agent change this?"
    assert (await run.wait()).changes.files == 2
    assert "writes to your files itself, before any review" in runs.notices
    await rewind(run)
    assert status(repository) == []


async def test_apply_whole_asks_again_if_it_would_delete_a_new_save(runs, repository, agent):
    make_files(repository, {"build/old": ""})
    run = await agent.start(
        runs, [["run", "rm -r build; mkdir build; cd build; touch $(seq 60)", False]], mode="edits"
    )
    await question(run)
    make_files(repository, {"build/mine": "mine"})
    await reply(run)
    assert "changed on disk meanwhile: build/mine" in (await reply(run, approved=False)).reason
    await run.wait()
    assert sorted(os.listdir(repository / "build")) == ["mine", "old"]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_move_into_the_bulk_shares_its_fate(runs, repository, agent, approved):
    run = await agent.start(runs, [["run", "mkdir node_modules; mv a node_modules", False]], mode="edits")
    await reply(run, approved=approved)
    await run.wait()
    assert [(repository / name).exists() for name in ("a", "node_modules/a")] == [not approved, approved]


@pytest.mark.parametrize(("attended", "mode"), [(True, "edits"), (True, "plan"), (False, "edits")])
async def test_changes_from_before_a_rewind_are_never_applied_unasked(
    runs, repository, agent, attended, mode
):
    runs.engine = runs.new_engine(attended=attended)
    run = await agent.start(runs, [["run", "rm b", False], ["wait_for", "never"]], mode="edits")
    await agent.until_waiting()
    run.stop()
    await run.wait()
    await rewind(run)
    run.change_options(mode=mode)
    await run.send("Something else.")
    if attended:
        assert "before your last rewind" in (await answer(run, approved=False)).reason
    assert ((await run.wait()).status, status(repository)) == ("completed", [])


async def test_reading_the_layer_twice_changes_no_folders_mode(runs, repository, agent):
    make_files(repository, {"d/x": LINES})
    mode = (repository / "d").stat().st_mode
    run = await agent.start(runs, [["write", "d/x", TWO_HUNKS]], mode="ask")
    await question(run)
    make_files(repository, {"d/x": with_lines(line10="ten")})
    await answer(run)
    await answer(run)
    await run.wait()
    assert (repository / "d").stat().st_mode == mode


async def test_a_folders_mode_needs_its_own_permission(runs, repository, agent):
    runs.engine = runs.new_engine(attended=False)
    make_files(repository, {"d/x": "0"})
    await agent.complete(runs, [["run", "echo 1 > d/x; chmod 777 d", False]], mode="ask", allow=["Edit(d/x)"])
    assert ((repository / "d/x").read_text(), (repository / "d").stat().st_mode & 0o2) == ("1\n", 0)


async def test_a_new_ignored_file_and_a_move_onto_a_saved_file_clash(runs, repository, agent):
    make_files(repository, {"draft": "draft\n"})
    run = await agent.start(runs, [["run", "mkdir build; echo 1 > build/o; mv draft a"], ["wait_for", "go"]])
    await agent.until_waiting()
    make_files(repository, {"build/o": "mine", "a": with_lines(line2="mine")})
    agent.go_on()
    assert sorted((await answer(run)).proposal.rehearsal.clashes) == ["a", "build/o", "draft"]
    await run.wait()
    assert [(repository / name).read_text() for name in ("draft", "build/o")] == ["draft\n", "mine"]
