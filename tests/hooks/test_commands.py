import json
import shlex
from pathlib import Path

import pytest

from tests.support.model_server import bash, read, write
from tests.support.runs import answer, command_line, question, set_hooks, workbench
from tests.support.waiting import until
from workbench.agent.history.rewind import safe_targets
from workbench.config.settings import save_settings


def printing(**fields):
    return f"echo {shlex.quote(json.dumps(fields))}"


def deciding(decision, **more):
    specific = {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": "Because",
    }
    return printing(hookSpecificOutput=specific | more)


def told(server):
    return [message["content"] for message in server.messages if message["role"] == "user"]


async def test_each_event_gets_its_fields_on_standard_input_alone(runs, home, folder):
    record = 'cat >> "$CLAUDE_PROJECT_DIR/../seen"; env >> ../environment'
    events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"]
    set_hooks(home, **dict.fromkeys(events, record))
    await runs.complete(write("$(touch x)", "1"), "All done.", mode="edits", prompt="Mind `touch y`")
    seen = [json.loads(line) for line in (folder.parent / "seen").read_text().splitlines()]
    assert [each.pop("hook_event_name") for each in seen] == events
    transcript = Path(seen[0]["transcript_path"])
    common = {"session_id": runs.events[0].run, "cwd": str(folder), "permission_mode": "acceptEdits"}
    common["transcript_path"] = str(transcript)
    path = str(folder / "$(touch x)")
    call = {"tool_name": "Write", "tool_input": {"file_path": path, "content": "1"}}
    call["tool_use_id"] = runs.of_type("tool.finished")[0].call_id
    assert seen[3].pop("tool_response").items() >= {"success": True, "filePath": path}.items()
    own = [{"source": "startup"}, {"prompt": "Mind `touch y`"}, call, call]
    own.append({"stop_hook_active": False, "last_assistant_message": "All done."})
    assert seen == [common | each for each in [*own, {"reason": "other"}]]
    last = json.loads(transcript.read_text().splitlines()[-1])
    assert last == {
        "type": "assistant",
        "message": {"role": "assistant", "content": [{"type": "text", "text": "All done."}]},
    }
    assert [each.name for each in folder.iterdir()] == ["$(touch x)"]
    assert "touch" not in (folder.parent / "environment").read_text()


@pytest.mark.parametrize(
    ("matcher", "fits"), [("", 2), ("*", 2), ("Read|Write", 2), ("Read, Bash", 1), ("Rea", 0), ("^R.*d$", 1)]
)
async def test_matchers(runs, home, matcher, fits):
    set_hooks(home, PreToolUse={"command": "true", "matcher": matcher})
    await runs.complete([read("a"), write("b", "1")])
    assert [event.outcome for event in runs.of_type("hook.finished")] == (["ok"] * fits or ["unmatched"])


@pytest.mark.parametrize(
    "command", ["echo Because >&2; exit 2", deciding("deny"), printing(decision="block", reason="Because")]
)
async def test_pre_tool_use_blocks_in_every_mode(runs, home, folder, command):
    set_hooks(home, PreToolUse=[command, deciding("allow")])
    assert await runs.complete(write("a", "1")) == ["A hook denied this call: Because"]
    assert runs.of_type("tool.finished")[0].decided_by.startswith("hook:echo")
    assert not list(folder.iterdir())


async def test_an_allow_saves_a_question_but_beats_no_rule_and_nothing_that_always_asks(runs, home):
    set_hooks(home, PreToolUse=deciding("allow"))
    runs.engine = runs.new_engine(attended=False)
    calls = [bash("touch $(echo a)"), write("b", ""), bash("touch c"), bash("touch d"), write(".git/e", "")]
    await runs.complete(calls, mode="ask", deny=["Bash(touch c)"], ask=["Bash(touch d)"])
    results = [(each.is_error, each.decided_by.partition(":")[0]) for each in runs.of_type("tool.finished")]
    assert results == [(False, "hook"), (False, "hook"), (True, "rule"), (True, "rule"), (True, "mode")]


async def test_ask_replaced_input_context_and_a_message(runs, home, folder):
    replacing = deciding(
        "allow", updatedInput={"file_path": "other", "content": "2"}, additionalContext="Noted"
    )
    set_hooks(
        home, PreToolUse=[replacing, "grep -q other", deciding("ask"), printing(systemMessage="For you")]
    )
    run = await runs.start(write("a", "1"), mode="edits")
    asked = await answer(run)
    await run.wait()
    assert (asked.reason, (folder / "other").read_text(), (folder / "a").exists()) == ("Because", "2", False)
    assert [event.outcome for event in runs.of_type("hook.finished")] == [
        "changed",
        "ok",
        "changed",
        "changed",
    ]
    assert "Noted" in told(runs.server)[-1]
    assert [notice.text for notice in runs.of_type("notice")] == ["For you"]
    assert b"For you" not in runs.server.bodies[-1]


BROKEN = {
    "missing": ({"command": "./no-such-hook"}, "error", 127, "No such file"),
    "exit 1": ({"command": "echo out; echo oops >&2; exit 1"}, "error", 1, "oops"),
    "hangs": ({"command": "sleep 300", "timeout": 0.2}, "timeout", None, "over 0.2 s"),
    "bad JSON": ({"command": "echo '{\"decision\": '"}, "error", 0, "JSON"),
    "wrong JSON": ({"command": deciding("never")}, "error", 0, "permissionDecision"),
}


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("kind", BROKEN)
async def test_o1_a_broken_hook_is_logged_and_blocks_only_as_a_guard(runs, home, folder, kind, guard):
    hook, outcome, code, words = BROKEN[kind]
    set_hooks(home, PreToolUse=hook | {"guard": guard})
    await runs.complete(write("a", "1"))
    (event,) = runs.of_type("hook.finished")
    assert (event.outcome, event.exit_code, json.loads(event.input)["tool_name"]) == (outcome, code, "Write")
    assert words in event.detail
    assert event.detail.endswith("it blocks" if guard else "it has no effect")
    assert (folder / "a").exists() != guard


async def test_hooks_that_can_never_run_are_named(runs, home):
    set_hooks(
        home, Notification="true", Stop={"type": "prompt"}, PostToolUse={"command": "true", "matcher": "edit"}
    )
    await runs.complete("Hello.")
    assert [event.detail.removesuffix(", so it never runs") for event in runs.of_type("hook.finished")] == [
        "Workbench has no event Notification",
        "Workbench runs no hooks of type prompt",
        "its matcher edit fits no tool",
    ]


async def test_plain_output_is_context_for_a_prompt_and_a_start_only(runs, home):
    set_hooks(home, SessionStart="echo Branch", UserPromptSubmit="echo Today", PreToolUse="echo Noise")
    await runs.complete(read("a"))
    assert [text.split("\n")[1] for text in told(runs.server)[1:]] == ["Branch", "Today"]


async def test_a_blocked_prompt_never_reaches_the_model_not_even_after_stop(runs, home, folder):
    set_hooks(
        home, UserPromptSubmit="if grep -q password; then until [ -e go ]; do sleep 0.01; done; exit 2; fi"
    )
    run = await runs.start(prompt="My password is x")
    await until((run.log.directory / "transcript.jsonl").exists)
    run.stop()
    await run.wait()
    (folder / "go").touch()
    await run.resume()
    assert ((await run.wait()).status, runs.server.bodies) == ("limit", [])
    again = await runs.reopen(run.log.id)
    await again.send("Hello")
    await again.wait()
    assert told(runs.server) == ["Hello"]


async def test_a_stop_hook_sends_the_agent_back_eight_times_at_most(runs, home):
    set_hooks(home, Stop="echo Run the tests >&2; exit 2")
    await runs.complete()
    assert len(runs.server.bodies) == 9
    assert "Run the tests" in told(runs.server)[-1]
    active = [json.loads(event.input)["stop_hook_active"] for event in runs.of_type("hook.finished")]
    assert active == [False] + [True] * 8


async def test_a_message_sent_during_a_stop_hook_is_not_taken_for_its_doing(runs, home, folder):
    set_hooks(home, Stop="touch began; until [ -e sent ]; do sleep 0.01; done")
    run = await runs.start("First.", "Second.")
    await until((folder / "began").exists)
    await run.send("One more thing.")
    (folder / "sent").touch()
    await run.wait()
    active = [json.loads(event.input)["stop_hook_active"] for event in runs.of_type("hook.finished")]
    assert active == [False, False]


@pytest.mark.parametrize(
    ("event", "written"), [("PreToolUse", []), ("PostToolUse", ["a"]), ("Stop", ["a", "b"])]
)
def test_continue_false_ends_the_run_with_its_reason(server, home, folder, event, written):
    set_hooks(home, **{event: printing(**{"continue": False, "stopReason": "Enough"})})
    server.script([bash("touch a"), bash("touch b")])
    done = workbench("run", "Go", "--base-url", server.url, "--model", "m", "--mode", "bypass", cwd=folder)
    assert (done.returncode, "Enough" in done.err) == (3, True)
    assert sorted(path.name for path in folder.iterdir()) == written


async def test_what_a_formatter_changes_is_told_and_can_be_undone(runs, home, folder):
    (folder / "other").write_text("unread\n")
    set_hooks(
        home, PostToolUse={"matcher": "Write", "command": "sed -i 's/^/> /' a other; echo Lint >&2; exit 2"}
    )
    run = await runs.start(write("a", "line\n"), mode="edits")
    await run.wait()
    assert [file.name for file in runs.of_type("hook.changed_files")[0].proposal.files] == ["a", "other"]
    said = "\n".join(told(runs.server))
    assert all(words in said for words in ("Lint", "a hook changed: a, other", "-line\n+> line"))
    assert "unread" not in said
    plan = await run.plan_undo(1)
    await run.undo(plan, safe_targets(plan))
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"other": "unread\n"}


async def test_a_folders_script_that_was_changed_after_trust_is_not_run(runs, folder):
    (folder / ".claude").mkdir()
    hooks = {
        "PreToolUse": [{"matcher": "Glob|Bash", "hooks": [{"command": 'sh "$CLAUDE_PROJECT_DIR"/check.sh'}]}]
    }
    (folder / ".claude" / "settings.json").write_text(json.dumps({"hooks": hooks}))
    (folder / "check.sh").write_text("exit 0")
    run = await runs.start(
        bash("ls"), read("check.sh"), write("check.sh", "touch ran"), bash("ls"), mode="edits"
    )
    assert "exit 0" in (await question(run)).proposal.text
    await answer(run)
    assert "check.sh has changed since you trusted it" in (await answer(run)).reason
    await run.wait()
    assert [event.outcome for event in runs.of_type("hook.finished")] == ["ok", "error"]
    assert not (folder / "ran").exists()


async def test_a_hook_that_is_switched_off_does_not_run(runs, home):
    set_hooks(home, PreToolUse="exit 2")
    save_settings(home, disabled_hooks=[f"{home.settings_file}: PreToolUse: exit 2"])
    assert await runs.complete(bash("echo ran")) == ["ran"]


async def test_a_hook_that_starts_workbench_triggers_no_hooks(runs, home):
    set_hooks(
        home, Stop=shlex.join(command_line("run", "Inner", "--base-url", runs.server.url, "--model", "m"))
    )
    await runs.complete()
    assert ([event.stdout for event in runs.of_type("hook.finished")], len(runs.server.bodies)) == (
        ["Done.\n"],
        2,
    )


async def test_a_condition_and_null_fields(runs, home):
    denying = printing(decision="block", reason="No", hookSpecificOutput=None, **{"continue": None})
    set_hooks(home, PreToolUse={"command": denying, "if": "Bash(git push *)"})
    results = await runs.complete([bash("echo ran"), bash("ls && git push"), write("a", "")])
    assert [result.startswith("A hook denied") for result in results] == [False, True, False]


async def test_a_hook_shows_while_it_runs_and_when_stop_ends_it(runs, home):
    set_hooks(home, PreToolUse="sleep 300")
    run = await runs.start(read("a"))
    await until(lambda: runs.of_type("hook.running"))
    run.stop()
    await run.wait()
    assert [event.outcome for event in runs.of_type("hook.finished")] == ["stopped"]


async def test_no_part_of_a_key_is_logged_where_output_is_cut(runs, home, monkeypatch):
    monkeypatch.setenv("WORKBENCH_API_KEY", "sk-very-secret")
    set_hooks(home, Stop="printf '%3990s' ''; printf sk-very-%s secret")
    await runs.complete()
    assert runs.of_type("hook.finished")[0].stdout.strip() == "[key]"
