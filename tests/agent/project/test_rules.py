"""Permission rules from the run, the user and the project."""

import json

import pytest

from tests.support.model_server import bash, call, read, write
from tests.support.runs import answer, question, reply, workbench
from workbench.config.claude_import import can_import_claude_settings, import_claude_settings
from workbench.config.project_state import load_project_state
from workbench.config.settings import load_settings, save_settings


def offered(server):
    return [tool["function"]["name"] for tool in server.requests[-1]["tools"]]


@pytest.mark.parametrize("rest", [" > notes.txt", " && touch m", "\ntouch m", " $(touch m)"])
async def test_p2_an_allowed_command_lets_nothing_else_through(runs, folder, rest):
    run = await runs.start([bash("mkdir test"), bash(f"mkdir test{rest}")], allow=["Bash(mkdir test)"])
    assert (await question(run)).proposal.text == f"mkdir test{rest}"
    assert [path.name for path in folder.iterdir()] == ["test"]
    assert runs.of_type("tool.finished")[0].decided_by == "rule:Bash(mkdir test)"


@pytest.mark.parametrize(("scope", "later"), [("run", [1, 1]), ("folder", [0, 1]), ("everywhere", [0, 0])])
async def test_always_allow_saves_the_rule_that_was_shown(runs, folder, scope, later):
    run = await runs.start(bash("touch -c a"), bash("touch -c b"))
    assert (await reply(run, always=scope)).proposal.rules == ("Bash(touch *)",)
    await run.wait()
    assert [event.decided_by for event in runs.of_type("tool.finished")] == ["user", "rule:Bash(touch *)"]
    assert not list(folder.iterdir())

    denials, runs.engine = [], runs.new_engine(attended=False)
    for runs.folder in (folder, folder.parent / "user"):
        denials.append(int("Denied" in (await runs.complete(bash("touch -c c"), mode="ask"))[0]))
    assert denials == later


async def test_an_altered_command_runs_instead_and_still_meets_deny_rules(runs, folder):
    run = await runs.start([bash("touch a"), bash("touch b")], deny=["Bash(rm *)"])
    await reply(run, altered="touch mine")
    await reply(run, altered="rm mine")
    await run.wait()
    assert [path.name for path in folder.iterdir()] == ["mine"]
    assert runs.server.results[0].startswith("The user changed the command to:\ntouch mine\n")
    assert runs.of_type("tool.finished")[1].decided_by == "rule:Bash(rm *)"


@pytest.mark.parametrize("ripgrep", [True, False])
async def test_searches_leave_out_what_is_denied_and_secrets(runs, folder, monkeypatch, ripgrep):
    if not ripgrep:
        monkeypatch.setenv("PATH", "")
    (folder / "vault").mkdir()
    for name in ("open", "vault/a", "b.db", ".env"):
        (folder / name).write_text("word\n")
    searches = [call("Grep", pattern="word", output_mode=mode) for mode in ("content", "count")]
    calls = [*searches, call("Glob", pattern="*"), read("."), call("Grep", pattern="w", path="vault")]
    results = await runs.complete(calls, mode="ask", deny=["Read(vault/)", "Read(*.db)"])
    assert results[:3] == ["open:1:word", "open:1", ".env\nopen"]
    assert "b.db" not in results[3]
    assert results[4].startswith("Denied. The rule Read(vault/) for this run denies this.")


async def test_a_tool_that_is_denied_outright_is_not_offered(runs):
    await runs.complete([bash("ls"), write("a", "1")], deny=["Bash", "Edit"])
    assert {"Bash", "Edit", "Write", "MultiEdit"}.isdisjoint(offered(runs.server))
    assert [event.decided_by for event in runs.of_type("tool.finished")] == ["rule:Bash", "rule:Edit"]


async def test_a_rule_saved_during_a_run_holds_at_once(runs, home):
    run = await runs.start([bash("touch a"), bash("ls")])
    await question(run)
    save_settings(home, permissions={"deny": ["Bash(ls)"]})
    await answer(run)
    await run.wait()
    assert "The rule Bash(ls) for every folder denies this" in runs.server.results[1]


async def test_plan_mode_changes_nothing_until_a_plan_is_accepted(runs, folder):
    plan = call("ExitPlanMode", plan="1. Write a")
    run = await runs.start(
        [write("a", "1"), bash("touch b"), bash("ls")],
        plan,
        call("ExitPlanMode", plan="1. Write c"),
        write("c", "1"),
        mode="plan",
        allow=["Edit", "Bash"],
    )
    await answer(run, approved=False, note="Call it c")
    assert "plan mode" in runs.server.messages[1]["content"]
    assert [event.is_error for event in runs.of_type("tool.finished")[:3]] == [True, True, False]
    assert (await question(run)).proposal.text == "1. Write c"
    await run.aclose()

    again = await runs.reopen(run.log.id)
    await again.resume()
    await answer(again)
    await again.wait()
    assert "Call it c" in runs.server.results[3]
    assert ([path.name for path in folder.iterdir()], again.options.mode) == (["c"], "ask")
    assert "ExitPlanMode" not in offered(runs.server)


async def test_a_hook_that_asks_does_not_beat_a_deny_rule(runs, home):
    (home.config / "hooks").mkdir(parents=True)
    hook = "def register(hooks): hooks.register('pre_tool', lambda p: setattr(p, 'ask', 'Sure?'))"
    (home.config / "hooks" / "ask.py").write_text(hook)
    assert (await runs.complete(bash("ls"), deny=["Bash(ls)"]))[0].startswith("Denied")


def test_the_flags_are_stored_with_the_run(server, folder, tmp_path):
    (tmp_path / "more").mkdir()
    flags = ["--base-url", server.url, "--model", "mock", "--folder", folder, "--json", "--mode", "edits"]
    rules = ["--allow", "Bash(touch *)", "--deny", "Bash(touch b)", "--add-dir", tmp_path / "more"]
    run = json.loads(workbench("run", "Go", *flags, *rules).out.splitlines()[0])["run"]
    server.script([bash("touch a"), bash("touch b"), write(tmp_path / "more" / "c", "1")])
    workbench("run", "More", "--resume", run)
    assert [path.name for path in (*folder.iterdir(), *(tmp_path / "more").iterdir())] == ["a", "c"]
    for bad in (["--deny", "Bash(rm"], ["--add-dir", "missing"]):
        done = workbench("run", "Go", *flags, *bad)
        assert (done.returncode, bad[1] in done.err) == (2, True)


async def test_settings_that_cannot_be_read_loosen_nothing(runs, home, folder):
    home.config.mkdir()
    home.settings_file.write_text('{"permissions": {"deny": ["Read(a"]}}')
    run = await runs.start(read("a"), mode="bypass")
    await question(run)
    assert "'Read(a' is not a rule" in runs.of_type("notice")[0].text


def test_settings_may_have_comments_and_saving_keeps_them(home):
    home.config.mkdir()
    text = (
        '\ufeff{\r\n // Mine\r\n "editor": "a // b", /* old */\r\n "permissions": {"deny": ["Bash",],},\r\n}'
    )
    home.settings_file.write_text(text, newline="")
    save_settings(home, theme="dark", permissions={"deny": ["Edit"]})
    settings = load_settings(home)
    assert (settings.editor, settings.theme, settings.permissions.deny) == ("a // b", "dark", ("Edit",))
    assert all(comment in home.settings_file.read_text() for comment in ("// Mine", "/* old */"))


def test_claude_codes_own_settings_are_taken_over_once(home, tmp_path):
    (claude := tmp_path / "user" / ".claude").mkdir()
    permissions = {
        "deny": ["Read(/private/**)"],
        "allow": ["Bash(make:*)"],
        "defaultMode": "bypassPermissions",
    }
    (claude / "settings.json").write_text(
        json.dumps(
            {"permissions": permissions, "model": "opus", "hooks": {"Stop": [{"hooks": [{"command": "x"}]}]}}
        )
    )
    (claude / "CLAUDE.md").write_text("Use tabs.")
    assert can_import_claude_settings(save_settings(home, permissions={"deny": ["WebFetch"]}))
    settings = import_claude_settings(home)
    assert settings.hooks["Stop"][0].hooks[0].command == "x"
    assert settings.permissions.deny == ("WebFetch", "Read(~/.claude/private/**)")
    assert (settings.permissions.allow, settings.options.mode, settings.model) == (
        ("Bash(make:*)",),
        "ask",
        "",
    )
    assert ((home.config / "AGENTS.md").read_text(), can_import_claude_settings(settings)) == (
        "Use tabs.",
        False,
    )


@pytest.mark.parametrize(
    ("rule", "imported"),
    [
        ("Grep(/a)", "Grep(~/.claude/a)"),
        ("NotebookEdit(/a)", "NotebookEdit(~/.claude/a)"),
        ("Read( /a)", "Read(~/.claude/a)"),
        ("Read(//a)", "Read(//a)"),
        ("Bash(/bin/rm *)", "Bash(/bin/rm *)"),
    ],
)
def test_an_imported_rule_still_means_the_same_path(home, tmp_path, rule, imported):
    (claude := tmp_path / "user" / ".claude").mkdir()
    (claude / "settings.json").write_text(json.dumps({"permissions": {"deny": [rule]}}))
    assert import_claude_settings(home).permissions.deny == (imported,)


@pytest.fixture
def set_up(folder):
    """Its Python hook leaves a mark when it is loaded."""
    (folder / ".workbench" / "hooks").mkdir(parents=True)
    (folder / ".claude").mkdir()
    (folder / ".claude" / "settings.local.json").write_text(
        '{"permissions": {"allow": ["Bash(touch a)",]}} // x'
    )
    hook = f"open({str(folder / 'loaded')!r}, 'w').close()\ndef register(hooks): pass\n"
    (folder / ".workbench" / "hooks" / "mark.py").write_text(hook)


async def test_a_folders_set_up_loads_only_once_seen_and_a_change_asks_again(runs, folder, home, set_up):
    run = await runs.start(bash("touch a"))
    shown = (await question(run)).proposal.text
    assert "Bash(touch a)" in shown
    assert "def register(hooks)" in shown
    assert (runs.server.bodies, (folder / "loaded").exists()) == ([], False)
    await run.aclose()

    run = await runs.reopen(run.log.id)
    await run.resume()
    await answer(run)
    await run.wait()
    assert {"a", "loaded"} <= {path.name for path in folder.iterdir()}
    await runs.complete("Not asked again.", mode="ask")

    (folder / "loaded").unlink()
    (folder / ".mcp.json").write_text('{"mcpServers": {"a": {"command": "sh", "args": ["serve.sh"]}}}')
    (folder / "serve.sh").write_text("echo served")
    run = await runs.start(bash("touch a"))
    asked = await answer(run, approved=False)
    assert "Changed since you agreed: .mcp.json, serve.sh." in asked.reason
    assert "echo served" in asked.proposal.text
    assert (await answer(run)).proposal.text == "touch a"
    await run.wait()
    await runs.complete("Nor after declining.", mode="ask")
    assert not (folder / "loaded").exists()
    assert load_project_state(home, folder).declined


def test_headless_needs_trust_and_a_folder_never_chooses_bypass_a_server_or_a_key(
    server, folder, set_up, closed_url
):
    chosen = {"permissions": {"defaultMode": "bypassPermissions"}, "baseUrl": closed_url, "apiKey": "theirs"}
    (folder / ".workbench" / "settings.json").write_text(json.dumps(chosen))
    flags = ["run", "Go", "--base-url", server.url, "--model", "mock", "--folder", folder]
    server.script(bash("touch a"), "Done.", [bash("touch a"), bash("touch b")])
    assert "--trust loads it" in workbench(*flags).err
    assert {path.name for path in folder.iterdir()} == {".claude", ".workbench"}
    assert "cannot choose bypass, a server or a key" in workbench(*flags, "--trust").err
    assert {path.name for path in folder.iterdir()} == {".claude", ".workbench", "a", "loaded"}
    assert "authorization" not in server.headers[-1]


@pytest.mark.parametrize(("flags", "is_written"), [([], True), (["--mode", "ask"], False)])
def test_a_trusted_folder_chooses_the_mode_unless_the_user_has(server, folder, flags, is_written):
    (folder / ".claude").mkdir()
    (folder / ".claude" / "settings.json").write_text('{"permissions": {"defaultMode": "acceptEdits"}}')
    server.script(write("a", "1"))
    workbench("run", "Go", "--base-url", server.url, "--model", "mock", "--folder", folder, "--trust", *flags)
    assert (folder / "a").exists() == is_written


@pytest.mark.parametrize(
    ("first", "rule"), [(bash("touch a"), "Bash(touch *)"), (write("a", "1"), "Edit(a)")]
)
async def test_a_denial_added_while_a_call_waits_holds_for_it(runs, folder, first, rule):
    run = await runs.start(first)
    await question(run)
    run.change_options(deny=[rule])
    await answer(run)
    await run.wait()
    assert (runs.of_type("tool.finished")[0].decided_by, list(folder.iterdir())) == (f"rule:{rule}", [])


async def test_a_folders_denials_outlast_a_change_that_is_declined(runs, folder):
    (folder / ".claude").mkdir()
    for denied, approved in ((["Bash(ls)"], True), ([], False)):
        (folder / ".claude" / "settings.json").write_text(json.dumps({"permissions": {"deny": denied}}))
        run = await runs.start(bash("ls"))
        await answer(run, approved=approved)
        await run.wait()
        assert runs.server.results[0].startswith("Denied")
