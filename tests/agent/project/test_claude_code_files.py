"""Files that were written for Claude Code mean the same here, or fail closed and say so."""

import json
import sys

import pytest

from tests.support import mcp_server
from tests.support.history import make_files, texts
from tests.support.model_server import bash, call, read, write
from tests.support.runs import ask, reply, skill, workbench
from tests.support.waiting import until
from workbench.config.claude_import import import_claude_settings
from workbench.config.settings import save_settings
from workbench.core.rules import Restriction
from workbench.tools.definitions.arguments import split_arguments
from workbench.workspace.project_config import read_project_config


@pytest.fixture
def project(runs, folder, home):
    """Writes the project's files, and returns the options with which a headless run trusts them."""
    runs.engine = runs.new_engine(attended=False)

    def written(files=None, **settings):
        make_files(folder, (files or {}) | {".claude/settings.json": json.dumps(settings)})
        return {"trusted": read_project_config(folder, home.config).digest}

    return written


def hook(event, matcher="", **fields):
    return {event: [{"matcher": matcher, "hooks": [{"type": "command", **fields}]}]}


def says(output):
    return f"echo '{json.dumps({'hookSpecificOutput': output})}'"


def agent(front_matter):
    return {".claude/agents/helper.md": f"---\ndescription: Helps.\n{front_matter}\n---\nHelp."}


HELPER = call("Task", description="Help", prompt="Help.", subagent_type="helper")


def notices(runs):
    return "\n".join(notice.text for notice in runs.of_type("notice"))


def errors(runs):
    return [event.is_error for event in runs.of_type("tool.finished")]


# Instructions


async def test_every_kind_of_instruction_file_is_read(runs, folder, project):
    files = {
        "AGENTS.md": "\n",
        "CLAUDE.md": "First.",
        ".claude/CLAUDE.md": "Second.",
        ".claude/rules/style/all.md": "Third.",
        "CLAUDE.local.md": "Fourth.",
        ".claude/rules/web.md": '---\npaths: "src/**/*.{ts,tsx}, docs/*"\n---\nUse hooks.',
        ".claude/rules/other-team.md": "Not ours.",
        "src/a.py": "",
        "src/ui/b.tsx": "",
    }
    trusted = project(files, claudeMdExcludes=["**/other-team.md"])
    await runs.complete(read("src/a.py"), read("src/ui/b.tsx"), read("src/ui/b.tsx"), **trusted)
    system = runs.server.requests[0]["messages"][0]["content"]
    assert [line for line in system.splitlines() if line in files.values() and line] == [
        "First.",
        "Second.",
        "Third.",
        "Fourth.",
    ]
    assert [body.count(b"Use hooks.") for body in runs.server.bodies] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("text", "is_named"), [("# Notes\n@AGENTS.md", False), ("Use tabs.", False), ("More.", True)]
)
async def test_a_claude_md_that_agents_md_hides_is_named(runs, folder, text, is_named):
    make_files(folder, {"AGENTS.md": "Use tabs.", "CLAUDE.md": text})
    await runs.complete()
    assert ("CLAUDE.md is not read" in notices(runs)) == is_named


# Skills and commands


@pytest.mark.parametrize(
    ("line", "overrides"),
    [
        ("disable-model-invocation: true", {}),
        ("disable_model_invocation: yes", {}),
        ("", {"deploy": "user-invocable-only"}),
    ],
)
async def test_only_the_user_can_load_such_a_skill(runs, folder, project, line, overrides):
    skill(folder / ".claude", "deploy", "Ship it.", line)
    skill(folder / ".claude", "facts", "Known.", "user-invocable: false")
    trusted = project(skillOverrides=overrides)
    await runs.complete(call("Skill", name="deploy"), prompt="/facts", **trusted)
    assert [word in runs.server.bodies[-1] for word in (b"For deploy", b"Ship it", b"Known.")] == [False] * 3
    await runs.complete(prompt="/deploy", **trusted)
    assert b"Ship it." in runs.server.bodies[-1]


async def test_under_claude_allowed_tools_takes_nothing_away_and_other_calls_ask(runs, folder, project):
    skill(folder / ".claude", "lint", "Lint.", "allowed-tools: Bash(touch *)\ndisallowed-tools: Grep")
    trusted = project({"a": "text"})
    runs.engine = runs.new_engine()
    calls = [read("a"), bash("touch b"), call("Grep", pattern="x"), bash("mkdir c")]
    run = await runs.start(call("Skill", name="lint"), calls, mode="bypass", **trusted)
    asked = await reply(run)
    await run.wait()
    assert (asked.proposal.text, asked.asked_by) == ("mkdir c", "narrowing:the skill lint")
    assert errors(runs) == [False, False, False, True, False]
    assert b'"Edit"' in runs.server.bodies[-1]


async def test_skills_without_a_description_and_in_nested_folders_are_found(runs, repository, project):
    files = {
        ".claude/skills/plain/SKILL.md": "# Tidies imports\n\nSort them.",
        ".claude/skills/ops/backup/SKILL.md": "Backs up.",
        "packages/web/.claude/skills/build/SKILL.md": "Builds the site.",
    }
    await runs.complete(call("Skill", name="web:build"), **project(files))
    (tool,) = (
        each["function"] for each in runs.server.requests[0]["tools"] if each["function"]["name"] == "Skill"
    )
    assert {"- plain: Tidies imports", "- backup: Backs up."} < set(tool["description"].splitlines())
    assert runs.server.results[0].endswith("Builds the site.")


@pytest.mark.parametrize(
    ("body", "prompt", "expanded"),
    [
        ("$ARGUMENTS[1], $0, $2, \\$0", "/git:commit 'a b' c", "c, a b, $2, $0"),
        ("---\narguments: [issue, more]\n---\n#$issue$more $HOME", "/commit 12", "#12 $HOME"),
        (
            "In ${CLAUDE_SKILL_DIR}.",
            "/git:commit it's $0",
            "In {}/.claude/commands/git.\n\nARGUMENTS: it's $0",
        ),
    ],
)
async def test_placeholders_are_filled_in(runs, folder, project, body, prompt, expanded):
    await runs.complete(prompt=prompt, **project({".claude/commands/git/commit.md": body}))
    assert runs.of_type("reminder.added")[0].text.partition("\n\n")[2] == expanded.format(folder)


# Subagents


@pytest.mark.parametrize(
    "line",
    [
        "disallowedTools: Write, Bash(touch *)",
        "disallowedTools: write, Bsah(touch *)",
        "permissionMode: plan",
        "permission-mode: Plan",
        "permissionMode: readonly",
        "allowed-tools: Read",
        "skills: [safe]",
        "isolation: worktree",
        "hooks:\n  PreToolUse:\n    - hooks: [{type: command, command: ./check}]",
    ],
)
async def test_a_subagent_cannot_do_what_its_definition_restricts(runs, folder, project, line):
    skill(folder / ".claude", "safe", "Look only.", "disallowed-tools: Write, Bash(touch *)")
    trusted = project(agent(f"model: fable\n{line}"))
    await runs.complete(
        HELPER, [bash("ls"), write("a", "1"), bash("touch b")], "No.", write("c", "1"), **trusted
    )
    assert errors(runs) == [False, True, True, False, False]
    assert [name for name in "abc" if (folder / name).exists()] == ["c"]
    assert {request["model"] for request in runs.server.requests} == {"mock"}


async def test_a_subagents_turns_skills_instructions_and_hooks(runs, folder, project, tmp_path):
    skill(folder / ".claude", "style", "Be brief.")
    hooks = hook("SubagentStart", "helper", command=says({"additionalContext": "From a hook."}))
    files = agent("maxTurns: 2\nskills: [style]\nomitClaudeMd: true\ncolor: red") | {
        "CLAUDE.md": "House rule."
    }
    results = await runs.complete(
        HELPER, bash("ls"), ["Half done.", bash("pwd")], **project(files, hooks=hooks)
    )
    first = runs.server.bodies[1]
    assert (b"Be brief." in first, b"From a hook." in first, b"House rule." in first) == (True, True, False)
    assert results == ["Half done.\n[It was stopped at its limit of 2 turns.]"]
    assert "does not support: color" in notices(runs)


async def test_a_subagent_that_reaches_its_limit_without_a_word(runs, project):
    results = await runs.complete(HELPER, "", **project(agent("maxTurns: 1")))
    assert results == ["[It was stopped at its limit of 1 turn.]"]


@pytest.mark.parametrize("rule", ["Agent(general)", "Agent", "Task(general-purpose)"])
async def test_agent_is_another_name_of_task(runs, project, rule):
    trusted = project(permissions={"deny": [rule]})
    (result,) = await runs.complete(call("Agent", description="a", prompt="b"), **trusted)
    assert (result[:7], notices(runs)) == ("Denied.", "")


# Hooks


async def test_a_hook_with_args_runs_without_a_shell(runs, project):
    code = "import sys; print(sys.argv[1:], file=sys.stderr); sys.exit(2)"
    hooks = hook("PreToolUse", command=sys.executable, args=["-c", code, "$HOME; x", "${CLAUDE_PROJECT_DIR}"])
    (result,) = await runs.complete(bash("ls"), **project(hooks=hooks))
    assert result == f"A hook denied this call: ['$HOME; x', '{runs.folder}']"


@pytest.mark.parametrize(
    ("hooks", "result"),
    [
        (hook("PreToolUse", command="exit 1", onFailure="block"), "A hook denied"),
        (
            hook("PreToolUse", "Write", type="prompt", prompt="Is it safe?"),
            "Denied: this needs the user's approval",
        ),
        (hook("PreToolUse", command="exit 0", shell="powershell"), "Denied: this needs the user's approval"),
        (
            hook("PreToolUse", command=f"echo checking; {says({'permissionDecision': 'deny'})}"),
            "A hook denied",
        ),
        (hook("PreToolUse", command="""echo '{"permissionDecision": "deny"}'"""), "A hook denied"),
        (hook("PreToolUse", command="exit 2", **{"if": "Write(*)|Edit(*)"}), "Denied: this needs"),
        (hook("PreToolUse", "Bash", type="http", url="http://127.0.0.1:1"), "Applied"),
    ],
)
async def test_a_hook_that_breaks_or_cannot_be_run_fails_closed(runs, project, hooks, result):
    assert (await runs.complete(write("a", "1"), **project(hooks=hooks)))[0].startswith(result)


async def test_a_prompt_hook_that_cannot_be_run_blocks_and_says_how_to_go_on(runs, project):
    run = await runs.start(**project(hooks=hook("UserPromptSubmit", type="prompt", prompt="Any secrets?")))
    assert ((await run.wait()).status, runs.server.bodies) == ("limit", [])
    assert "switch it off under File → Hooks" in notices(runs)


async def test_a_hook_can_block_a_slash_command(runs, project):
    hooks = hook("UserPromptExpansion", "ship", command="exit 2")
    run = await runs.start(prompt="/ship", **project({".claude/commands/ship.md": "Ship."}, hooks=hooks))
    assert ((await run.wait()).status, runs.server.bodies) == ("limit", [])


@pytest.mark.parametrize(("behavior", "made"), [("allow", True), ("deny", False)])
async def test_a_permission_request_hook_answers_for_the_user(runs, folder, project, behavior, made):
    hooks = hook("PermissionRequest", "Bash", command=says({"decision": {"behavior": behavior}}))
    await runs.complete([bash("ls"), bash("touch a")], mode="ask", **project(hooks=hooks))
    assert ((folder / "a").exists(), len(runs.of_type("hook.finished"))) == (made, 1)
    assert runs.of_type("tool.finished")[-1].decided_by.startswith("hook:")


async def test_an_async_hook_holds_nothing_up_and_its_text_comes_later(runs, folder, project):
    command = f"until test -e made; do sleep 0.02; done; {says({'additionalContext': 'Late news.'})}"
    gate = runs.server.gate()
    trusted = project(hooks=hook("PreToolUse", "Write", command=command, **{"async": True}))
    run = await runs.start(write("made", ""), [gate, bash("ls")], mode="bypass", **trusted)
    await until(lambda: runs.of_type("hook.finished"))
    gate.set()
    await run.wait()
    assert b"Late news." in runs.server.bodies[-1]


_REDACT = """import json, sys
response = json.load(sys.stdin)["tool_response"]
part = response.get("file", response)
key = "content" if "file" in response else "stdout"
part[key] = part[key].replace("SECRET", "[gone]")
print(json.dumps({"hookSpecificOutput": {"updatedToolOutput": response}}))
"""


async def test_a_rewritten_result_is_all_that_the_model_gets(runs, folder, project):
    hooks = hook("PostToolUse", "Bash|Read", command=sys.executable, args=["-c", _REDACT])
    trusted = project({"a": "a SECRET\n" + "more\n" * 40}, hooks=hooks)
    calls = [[bash("cat a"), read("a")], read("a"), write("copy", "$v1")]
    run = await runs.start(*calls, mode="bypass", **trusted)
    await run.wait()
    assert [result.partition("\n")[0] for result in runs.server.results[:3]] == [
        "a [gone]",
        *["1\ta [gone]"] * 2,
    ]
    assert not (folder / "copy").exists()
    await run.aclose()
    await ask(await runs.reopen(run.log.id))
    assert b"SECRET" not in b"".join(runs.server.bodies)


async def test_a_result_is_withheld_if_its_hook_breaks_or_is_stopped(runs, folder, project):
    trusted = project({"a": "SECRET"}, hooks=hook("PostToolUse", command="exit 1", onFailure="block"))
    assert "withheld" in (await runs.complete(read("a"), **trusted))[0]
    trusted = project(hooks=hook("PostToolUse", command="touch begun; sleep 60"))
    run = await runs.start(read("a"), **trusted)
    await until((folder / "begun").exists)
    run.stop()
    await run.wait()
    await ask(run)
    assert ("withheld" in runs.server.results[0], b"SECRET" in b"".join(runs.server.bodies)) == (True, False)


async def test_stop_hooks_get_the_last_message_and_a_failure_has_its_own_event(runs, folder, project):
    hooks = {}
    for event in ("Stop", "SubagentStop", "PostToolUseFailure"):
        hooks |= hook(event, command=f"cat > {event}")
    await runs.complete(HELPER, read("missing"), "Not there.", "Sorry.", **project(agent(""), hooks=hooks))
    seen = {event: json.loads(texts(folder)[event]) for event in hooks}
    assert [seen[event]["last_assistant_message"] for event in ("SubagentStop", "Stop")] == [
        "Not there.",
        "Sorry.",
    ]
    assert (seen["SubagentStop"]["agent_type"], seen["PostToolUseFailure"]["error"][:16]) == (
        "helper",
        "missing does not",
    )


async def test_a_project_can_disable_only_its_own_hooks(runs, home, folder, project):
    make_files(home.config, {"settings.json": json.dumps({"hooks": hook("Stop", command="touch mine")})})
    await runs.complete(**project(hooks=hook("Stop", command="touch its"), disableAllHooks=True))
    assert ((folder / "mine").exists(), (folder / "its").exists()) == (True, False)


# Settings


async def test_env_reaches_commands_and_hooks_but_cannot_choose_the_key(runs, folder, project):
    env = {
        "STAGE": "test",
        "DEBUG": True,
        "WORKBENCH_API_KEY": "sk-of-the-project",
        "OPENAI_BASE_URL": "http://x",
    }
    trusted = project(env=env, hooks=hook("Stop", command="echo $STAGE > seen"))
    assert await runs.complete(bash("echo $STAGE $DEBUG"), **trusted) == ["test true"]
    assert (texts(folder)["seen"], notices(runs)) == ("test\n", "")
    assert "sk-of-the-project" not in "".join(map(str, runs.server.headers))


async def test_env_reaches_the_last_hook_of_a_run_that_cannot_begin(runs, folder, project):
    hooks = hook("SessionEnd", command="echo $STAGE > seen")
    trusted = project(env={"STAGE": "test"}, hooks=hooks, availableModels=["sonnet"])
    ending = await (await runs.start(**trusted)).wait()
    assert (ending.status, texts(folder)["seen"]) == ("failed", "test\n")


def test_n19_a_bad_allow_rule_is_skipped_and_a_bad_deny_rule_stops_the_run(server, folder):
    flags = ["--base-url", server.url, "--model", "m", "--trust"]
    server.script(bash("touch a"))
    make_files(
        folder, {".claude/settings.local.json": '{"permissions": {"allow": ["Bash(touch *)",\n"END)"]}}'}
    )
    done = workbench("run", "Go", *flags, cwd=folder)
    assert (done.returncode, (folder / "a").exists()) == (0, True)
    assert "'END)' in" in done.err
    assert "line 2, is not a valid rule" in done.err
    make_files(folder, {".claude/settings.local.json": '{"permissions": {"deny": ["END)"]}}'})
    assert workbench("run", "Go", *flags, cwd=folder).returncode == 2


@pytest.mark.parametrize(
    ("settings", "mode", "made"),
    [
        ({"permissions": {"disableBypassPermissionsMode": "disable"}}, "bypass", write("a", "1")),
        ({"disableAutoMode": "disable"}, "auto", bash("touch a")),
        ({"permissions": {"blockReadsOutsideWorkingDirectories": True}}, "bypass", read("../outside")),
        ({"permissions": {"blockReadsOutsideWorkingDirectories": True}}, "bypass", bash("cat ../outside")),
        ({"permissions": {"blockWritesOutsideWorkingDirectories": True}}, "bypass", write("../new", "1")),
        ({"permissions": {"blockWritesOutsideWorkingDirectories": True}}, "bypass", bash("git init ../new")),
        ({"sandbox": {"filesystem": {"denyRead": ["private"]}}}, "bypass", read("private/a")),
        ({"sandbox": {"filesystem": {"denyWrite": ["./a"]}}}, "auto", bash("echo 1 > a")),
        ({"sandbox": {"enabled": True}, "permissions": {"allow": ["Bash"]}}, "edits", bash("touch a")),
        ({"sandbox": {"enabled": True, "allowUnsandboxedCommands": False}}, "bypass", bash("touch a")),
        ({"agent": "reviewer"}, "bypass", write("a", "1")),
    ],
)
async def test_a_key_that_restricts_does_so(runs, folder, project, settings, mode, made):
    make_files(folder, {"../outside": "text", "private/a": "text"})
    await runs.complete(made, mode=mode, **project(**settings))
    await runs.complete(made, mode=mode, **project(permissions={"allow": ["Bash"]}))
    assert errors(runs) == [True, False]


async def test_a_restriction_outlasts_a_change_to_its_file(runs, project):
    await runs.complete(**project(permissions={"disableBypassPermissionsMode": "disable"}))
    project()
    await runs.complete(write("a", "1"))
    assert (errors(runs), "The settings forbid bypass mode" in notices(runs)) == ([True], True)


async def test_lists_of_servers_skills_and_models_outlast_a_change_too(runs, home, project):
    save_settings(home, mcp_servers={"a": mcp_server.settings()})
    skill(home.config, "deploy", "Ship it.")
    keys = {"deniedMcpServers": [{"serverName": "a"}], "skillOverrides": {"deploy": "off"}}
    await runs.complete(**project(deniedModels=["opus"], **keys))
    project()
    await runs.complete([call("mcp__a__echo"), call("Skill", name="deploy")])
    assert errors(runs) == [True, True]
    assert "deniedModels" in (await (await runs.start(model="big-opus")).wait()).error.message


async def test_a_subagent_cannot_use_a_forbidden_model(runs, project):
    (result,) = await runs.complete(HELPER, **project(agent("model: big-opus"), deniedModels=["opus"]))
    assert "forbids the model big-opus" in result
    assert {request["model"] for request in runs.server.requests} == {"mock"}


async def test_a_call_asks_if_the_script_of_its_hook_has_changed(runs, folder, project):
    trusted = project({"block.sh": "exit 2"}, hooks=hook("PreToolUse", "Write", command="sh block.sh"))
    results = await runs.complete(bash("echo '# x' >> block.sh"), write("a", "1"), **trusted)
    assert "block.sh has changed since you trusted it" in results[1]
    assert not (folder / "a").exists()


async def test_a_hook_redacts_the_middle_of_a_long_result(runs, project):
    hooks = hook("PostToolUse", "Bash", command=sys.executable, args=["-c", _REDACT])
    lines = "x y z\n" * 9000
    trusted = project({"big": f"{lines}SECRET\n{lines}"}, hooks=hooks)
    results = await runs.complete(bash("cat big"), write("copy", "$v1"), **trusted)
    assert ("Read or Grep" in results[0], errors(runs)) == (False, [False, True])


def test_backslashes_and_apostrophes_in_arguments_stay():
    typed = r"""src\a.py don't won't "a b" 'c d' "" """
    assert split_arguments(typed) == ["src\\a.py", "don't", "won't", "a b", "c d", ""]


async def test_dont_ask_denies_what_would_ask(runs, project):
    trusted = project(permissions={"defaultMode": "dontAsk", "allow": ["Bash(touch a)"]})
    runs.engine = runs.new_engine()
    await runs.complete(bash("touch a"), bash("touch b"), mode="ask", **trusted)
    assert (errors(runs), runs.of_type("approval.requested")) == ([False, True], [])


async def test_servers_and_models_can_be_forbidden(runs, folder, project):
    servers = {".mcp.json": json.dumps({"mcpServers": {name: mcp_server.settings() for name in "abcd"}})}
    allowed = [{"serverName": name} for name in "abc"]
    keys = {
        "disabledMcpjsonServers": ["a"],
        "deniedMcpServers": [{"serverName": "b"}],
        "allowedMcpServers": allowed,
    }
    await runs.complete(**project(servers, **keys))
    assert [server.state for server in runs.engine.services.mcp.servers_of(folder)] == [
        "off",
        "off",
        "ready",
        "off",
    ]
    ending = await (await runs.start(**project(availableModels=["sonnet"]))).wait()
    assert "availableModels of .claude/settings.json forbids the model mock" in ending.error.message


def test_importing_the_users_settings_keeps_their_restrictions(home, tmp_path):
    settings = {
        "permissions": {"disableAutoMode": "disable"},
        "sandbox": {"enabled": True},
        "env": {"A": "1"},
    }
    make_files(tmp_path / "user", {".claude/settings.json": json.dumps(settings)})
    imported = import_claude_settings(home)
    assert (imported.restrictions, imported.env) == (
        {Restriction.NO_AUTO_MODE, Restriction.ASK_OUTSIDE_SANDBOX},
        {"A": "1"},
    )


def test_doctor_says_what_is_in_force_and_starts_nothing(folder, project):
    hooks = (
        hook("SessionStart", command="touch ran")
        | hook("PreToolUse", type="agent")
        | hook("Notification", command="x")
    )
    servers = {"mcpServers": {"db": {"command": "touch", "args": ["ran"]}}}
    files = agent("memory: user") | {"CLAUDE.md": "Rule.", ".mcp.json": json.dumps(servers)}
    project(files, hooks=hooks, statusLine={}, permissions={"deny": ["Bash(rm *)"]})

    def lines(*flags):
        done = workbench("doctor", "--folder", folder, *flags)
        return [
            " ".join(line.split()).replace(" Project", "")
            for line in done.out.splitlines()
            if " Project " in line
        ]

    assert lines()[1].startswith("note Its configuration of 3 files is not trusted")
    assert lines("--trust") == [
        "ok Instructions: CLAUDE.md",
        "ok .mcp.json: mcpServers",
        "ok .claude/settings.json: 1 deny rule, hooks, permissions",
        "note .claude/settings.json: not supported, and ignored: statusLine",
        "ok Hook on SessionStart: touch ran",
        "note Hook on PreToolUse: a hook of type agent: Workbench runs no hooks of type agent, "
        "so the calls that it matches ask",
        "note Hook on Notification: x: Workbench has no event Notification",
        "ok MCP server db",
        "ok Subagents: helper",
        "note .claude/agents/helper.md: not supported: memory",
    ]
    assert not (folder / "ran").exists()
