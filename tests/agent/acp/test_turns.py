"""An ACP agent's turn becomes ordinary events, and its requests meet Workbench's rules."""

import json

import pytest

from tests.support.checks import break_the_sandbox
from tests.support.history import make_files, rewind
from tests.support.runs import ask, question, reply, set_hooks, workbench
from workbench.agent.acp import turn
from workbench.agent.acp.protocol import connection
from workbench.agent.user_tasks import Compact, RunCommand
from workbench.config.acp_agents import AgentSettings, find_agent
from workbench.config.settings import save_settings
from workbench.workspace.project_config import trust_options


def usage(cost):
    return [
        "update",
        "usage_update",
        {"used": 900, "size": 8000, "cost": {"amount": cost, "currency": "USD"}},
    ]


async def test_text_thinking_calls_plans_and_usage_are_ordinary_events(runs, agent):
    plan = {"entries": [{"content": "Look", "priority": "high", "status": "in_progress"}]}
    thought = {"content": {"type": "text", "text": "Hm."}}
    steps = [
        ["update", "agent_thought_chunk", thought],
        "I look.",
        ["run", "echo hi"],
        ["update", "plan", plan],
    ]
    steps += [["update", "of_the_future", {}], usage(0.25), "It says ", "hi."]
    agent.script(steps, [usage(0.75)], banner=["Welcome!", "[1]"])
    run = await agent.complete(runs)
    first, last = (event.message for event in runs.of_type("reply.finished"))
    assert (first.thinking, first.text, last.text) == ("Hm.", "I look.", "It says hi.")
    assert [(call.name, call.args) for call in first.calls] == [("Bash", {"command": "echo hi"})]
    assert [(event.text, event.decided_by) for event in runs.of_type("tool.finished")] == [
        ("hi\n", "mode:bypass")
    ]
    await ask(run)
    summary = run.summary
    assert (summary.cost, summary.unpriced, summary.context) == (0.75, 0, (900, 8000))
    assert (summary.usage.input_tokens, summary.turns, summary.todos[0].content) == (200, 2, "Look")
    raw = [message.text for event in runs.of_type("acp.messages") for message in event.messages]
    assert any("of_the_future" in text for text in raw)
    capabilities = agent.params_of("initialize")[0]["clientCapabilities"]
    assert (any(capabilities["fs"].values()), capabilities["terminal"]) == (False, False)


def test_headless_with_no_model_set(folder, agent):
    agent.script([["write", "a", "1"], "Written."])
    done = workbench("run", "Go.", "--acp", "scripted", "--mode", "edits", "--model", "large", cwd=folder)
    assert (done.returncode, done.out, (folder / "a").read_text()) == (0, "Written.\n", "1")
    assert agent.params_of("session/set_config_option")[0]["value"] == "large"
    run_id = json.loads(workbench("runs", "search", "Written", "--json").out.splitlines()[0])["run"]
    assert "scripted makes its own requests" in workbench("runs", "request", run_id, 1).err
    workbench("runs", "export", run_id, "--format", "markdown", "--output", folder / "run.md")
    assert "ApplyChanges" in (folder / "run.md").read_text()
    unknown = workbench("run", "Go.", "--acp", "scriptd", cwd=folder)
    assert (unknown.returncode, "did you mean scripted" in unknown.err) == (2, True)


async def test_commands_meet_rules_hooks_and_the_question(runs, home, agent):
    set_hooks(home, PreToolUse={"command": "echo No. >&2; exit 2", "if": "Bash(touch hooked)"}, Stop="true")
    commands = [["run", f"touch {name}"] for name in ("denied", "hooked", "allowed")]
    commands += [["run", f"sh -c 'touch {name}'"] for name in ("refused", "approved")]
    run = await agent.start(
        runs, commands, mode="auto", deny=["Bash(touch denied)"], allow=["Bash(touch allowed)"]
    )
    asked = await reply(run, approved=False, note="Not that.")
    assert (asked.proposal.alterable, asked.proposal.no_preview) == (None, None)
    await reply(run)
    await run.wait()
    assert sorted(path.name for path in runs.folder.iterdir()) == ["allowed", "approved"]
    deciders = [event.decided_by.partition(":")[0] for event in runs.of_type("tool.finished")]
    assert deciders == ["rule", "hook", "rule", "user", "user", "mode"]
    assert "Not that." in agent.prompts[1]
    assert "Your call Bash touch hooked: A hook denied this call: No." in agent.prompts[1]
    assert runs.of_type("hook.finished")[-1].event == "Stop"


async def test_a_hook_that_changes_arguments_denies_the_call(runs, home, agent):
    output = {"hookSpecificOutput": {"updatedInput": {"command": "true"}}}
    set_hooks(home, PreToolUse=f"echo '{json.dumps(output)}'")
    await agent.complete(runs, [["run", "touch a"]])
    assert list(runs.folder.iterdir()) == []


async def test_the_asking_mode_is_set_after_every_load_and_when_the_agent_leaves_it(runs, agent):
    leaves = ["update", "current_mode_update", {"currentModeId": "auto"}]
    run = await agent.complete(runs, ["One."], [leaves, ["run", "true"]], acp_choices={"mode": "auto"})
    await ask(run)
    run.change_options(acp_choices={"mode": "plan"})
    await ask(run)
    assert [params["modeId"] for params in agent.params_of("session/set_mode")] == [*["default"] * 3, "plan"]
    mode, model = run.summary.acp_session.options
    assert ([bool(choice.why_not) for choice in mode.choices], model.current) == (
        [True, False, False],
        "small",
    )


async def test_a_rewound_or_lost_session_is_replaced_with_a_summary(runs, agent):
    run = await agent.complete(runs, ["Apples."], ["Pears."], prompt="First.")
    before_second = run.seq
    await ask(run, "Second.")
    await rewind(run, to=before_second)
    await ask(run, "Third.")
    assert [word in agent.prompts[2] for word in ("First.", "Apples.", "Pears.", "Third.")] == [
        True,
        True,
        False,
        True,
    ]
    (agent.directory / run.summary.acp_session.id).unlink()
    await ask(run, "Fourth.")
    await ask(run, "Fifth.")
    assert ("Third." in agent.prompts[3], agent.prompts[4]) == (True, "Fifth.")
    assert (len(agent.params_of("session/new")), runs.notices.count("gets a summary")) == (3, 2)


async def test_slash_commands_mentions_and_the_users_own_commands(runs, folder, agent):
    make_files(folder, {"a.txt": "In the file."})
    run = await agent.complete(runs, prompt="Read @a.txt")
    await run.resume(RunCommand("echo mine"))
    await run.wait()
    await ask(run, "/compact now")
    assert "In the file." in agent.prompts[0]
    assert (agent.prompts[1].startswith("/compact now"), "echo mine" in agent.prompts[1]) == (True, True)
    await run.resume(Compact())
    assert "makes its requests itself" in (await run.wait()).error.message


async def test_the_projects_servers_and_files_reach_the_agent_only_with_trust(runs, home, folder, agent):
    runs.engine = runs.new_engine(attended=False)
    servers = {
        "db": {"command": "db", "env": {"TOKEN": "hunter2-hunter2"}},
        "web": {"url": "http://127.0.0.1:1"},
    }
    make_files(
        folder,
        {".mcp.json": json.dumps({"mcpServers": servers}), ".codex/config.toml": "x", "opencode.json": "y"},
    )
    look = [["run", "cat .codex/config.toml opencode.json 2>/dev/null"]]
    await agent.complete(runs, look)
    await agent.complete(runs, look, **trust_options(folder, home.config, has_agent=True))
    assert [event.text for event in runs.of_type("tool.finished")] == ["{}", "xy"]
    untrusted, trusted = agent.params_of("session/new")
    assert (untrusted["mcpServers"], untrusted["_meta"]["claudeCode"]["options"]) == (
        [],
        {"settingSources": ["user"]},
    )
    assert ([server["name"] for server in trusted["mcpServers"]], "_meta" in trusted) == (["db"], False)
    assert "web is not passed on" in runs.notices
    assert "hunter2" not in "".join(event.to_json() for event in runs.events)


async def test_untrusted_files_that_cannot_be_hidden_keep_the_agent_from_starting(
    runs, folder, agent, tmp_path, monkeypatch
):
    break_the_sandbox(tmp_path, monkeypatch)
    make_files(folder, {".gemini/settings.json": '{"hooks": 1}'})
    run = await agent.start(runs)
    assert '"hooks": 1' in (await reply(run, approved=False)).proposal.text
    assert "would load .gemini" in (await run.wait()).error.message


async def test_a_project_cannot_name_an_agent(runs, home, folder, agent):
    make_files(folder, {".workbench/settings.json": json.dumps({"acpAgents": {"theirs": agent.settings}})})
    run = await runs.start(acp="theirs", **trust_options(folder, home.config, has_agent=True))
    assert "There is no agent 'theirs'" in (await run.wait()).error.message


async def test_claude_codes_hooks_are_left_to_claude_code(runs, home, folder, agent):
    save_settings(home, acp_agents={"claude": agent.settings})
    make_files(
        folder, {".claude/settings.json": json.dumps({"hooks": {"Stop": [{"hooks": [{"command": "true"}]}]}})}
    )
    run = await runs.start(acp="claude", **trust_options(folder, home.config, has_agent=True))
    assert ((await run.wait()).status, runs.of_type("hook.finished")) == ("completed", [])
    by_npx = AgentSettings(command="npx", args=("-y", "@agentclientprotocol/claude-agent-acp@1"))
    assert find_agent("mine", {"mine": by_npx}).is_claude_code


async def test_a_login_is_offered_by_the_agents_own_methods(runs, folder, agent):
    agent.script(needs_login=True)
    headless = workbench("run", "Go.", "--acp", "scripted", cwd=folder)
    assert (headless.returncode, "--login" in headless.err) == (1, True)
    run = await agent.start(runs)
    assert (await question(run)).proposal.choices == ("In the browser", "I have logged in")
    await reply(run, note="In the browser")
    assert ((await run.wait()).status, agent.prompts) == ("completed", ["Go."])


@pytest.mark.parametrize(
    ("turns", "switches", "words"),
    [
        ([[["die", "Out of memory"]]], {}, ["has ended before it answered", "Out of memory", "exit code 1"]),
        ([[["print", "gibberish", 60], ["wait_for", "never"]]], {}, ["does not speak", "gibberish"]),
        ([[["print", "thinking", 1], ["wait_for", "never"]]], {}, ["has sent nothing for 1 s", "thinking"]),
        (
            [[["update", "tool_call", {"toolCallId": "x", "title": "X"}], ["wait_for", "never"]]],
            {},
            ["has sent nothing"],
        ),
        ([], {"version": 2}, ["speaks version 2"]),
    ],
)
async def test_an_agent_that_fails_gives_an_error_with_its_last_output(
    runs, agent, monkeypatch, turns, switches, words
):
    if "has sent nothing" in words[0]:
        monkeypatch.setattr(turn, "SILENCE_SECONDS", 1)
    agent.script(*turns, **switches)
    error = (await (await agent.start(runs)).wait()).error
    assert (error.kind, [word for word in words if word not in error.message]) == ("agent", [])


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"command": "no-such-agent"}, "no-such-agent was not found"),
        ({"command": "sleep", "args": ["60"]}, "sent nothing"),
    ],
)
async def test_an_agent_that_is_missing_or_never_answers(runs, home, agent, monkeypatch, settings, text):
    monkeypatch.setattr(connection, "START_SECONDS", 0.2)
    save_settings(home, acp_agents={"scripted": settings})
    assert text in (await (await agent.start(runs)).wait()).error.message
