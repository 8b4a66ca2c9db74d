"""The manual's examples are run as they stand, and what it names exists."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.model_server import bash, call, read, write
from tests.support.runs import workbench
from workbench.cli.arguments import parse
from workbench.config.settings import Settings, load_settings
from workbench.ui.actions import _MENUS

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)


def example(page, language, containing=""):
    (text,) = [text for kind, text in blocks(page) if kind == language and containing in text]
    return text


def put(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


@pytest.fixture
def play(server, folder):
    """Play these replies in a headless run that gives no warning, and return the results of their calls."""

    def run_headless(*replies, flags=("--mode", "bypass")):
        server.script(*replies)
        done = workbench("run", "Go", "--folder", folder, "--base-url", server.url, "--model", "mock", *flags)
        assert (done.returncode, b"does not know" in done.stderr) == (0, False), done.stderr
        return server.results

    return run_headless


def test_no_example_is_left_out_below():
    found = sorted((page, kind) for page in PAGES for kind, _ in blocks(page) if kind not in ("sh", "text"))
    assert found == [
        ("agents.md", "json"),
        *(("extending.md", kind) for kind in ("markdown", "markdown", "markdown", "python")),
        *(("hooks.md", kind) for kind in ("json", "json", "json", "python")),
        ("mcp.md", "json"),
        ("permissions.md", "json"),
        ("settings.md", "json"),
    ]


def test_the_readmes_headless_command_may_edit_and_run_the_tests(server, folder):
    command = example("README.md", "sh", "--provider").replace("\\\n", "")
    program, *arguments = shlex.split(command)
    server.script(write("a", "b"), bash("make test"), "Fixed.")
    done = workbench(*arguments, "--base-url", server.url, "--folder", folder)
    assert (program, done.stdout, server.requests[0]["model"]) == ("packaging/run", b"Fixed.\n", "qwen3")
    assert (folder / "a").read_text() == "b"
    assert "Exit code" in server.results[1]  # It ran, and found no Makefile.


def test_the_complete_settings_file_loads_and_has_every_key(home):
    text = example("settings.md", "json")
    put(home.settings_file, text)
    assert load_settings(home).options.model == "qwen3"
    keys = {field.alias for field in Settings.model_fields.values()}
    assert set(re.findall(r'^  "(\w+)":', text, re.MULTILINE)) == keys


def test_the_python_hook(play, home):
    put(home.config / "hooks/example.py", example("hooks.md", "python"))
    refused, run = play([bash("echo git push"), bash("echo fine")])
    assert ("Leave pushing to me." in refused, run.strip()) == (True, "fine")


def test_the_command_hook(play, home, folder):
    put(home.settings_file, example("hooks.md", "json", "./check"))
    put(folder / "check", "#!/bin/sh\n! grep -q secret\n", 0o755)
    play(write("plain", "a"), write("secret", "a"))
    assert [(folder / name).exists() for name in ("plain", "secret")] == [True, False]


def test_the_input_and_output_of_a_command_hook(server, home, folder):
    put(home.settings_file, example("hooks.md", "json", "./check").replace("Edit|Write", "Bash"))
    put(folder / "output.json", example("hooks.md", "json", "hookSpecificOutput"))
    put(folder / "check", "#!/bin/sh\ncat > input.json\ncat output.json\n", 0o755)
    server.script(bash("./deploy"))
    flags = ["--base-url", server.url, "--model", "mock", "--mode", "bypass"]
    done = workbench("run", "Go", "--folder", folder, *flags)
    documented_input = json.loads(example("hooks.md", "json", "session_id"))
    assert json.loads((folder / "input.json").read_text()).keys() == documented_input.keys()
    assert b"turned the deployment into a dry run" in done.stderr
    assert "Deployments need a second look." in server.results[0]
    assert b"Only dry runs are allowed" in server.bodies[-1]


def test_the_tool(play, home, folder):
    put(home.config / "tools/example.py", example("extending.md", "python"))
    put(folder / "a", "one two three")
    assert play(call("word_count", file="a")) == ["3"]


def test_the_skill(play, home):
    put(home.config / "skills/release/SKILL.md", example("extending.md", "markdown", "allowed-tools"))
    loaded, narrowed = play(call("Skill", name="release"), bash("touch a"))
    assert ("Raise the version" in loaded, "release" in narrowed) == (True, True)


def test_the_slash_command(server, home, folder):
    put(home.config / "commands/explain.md", example("extending.md", "markdown", "$ARGUMENTS"))
    workbench("run", "/explain checkout.sh", "--folder", folder, "--base-url", server.url, "--model", "mock")
    assert b"Explain checkout.sh to someone" in server.bodies[0]


def test_the_subagent(play, server, home):
    put(home.config / "agents/reviewer.md", example("extending.md", "markdown", "Reviews code"))
    task = call("Task", description="Review", prompt="Look at a", subagent_type="reviewer")
    (report,) = play(task, "No bugs.")
    assert "No bugs." in report
    assert b"list the likely bugs" in server.bodies[1]


def test_the_agent_of_ones_own(home):
    put(home.settings_file, example("agents.md", "json"))
    settings = load_settings(home)
    assert (settings.acp_agents["mine"].args, settings.notice) == (("--acp",), "")


def test_the_mcp_servers(play, home, tmp_path, monkeypatch, closed_url):
    """With a `uvx` that starts the installed server, and the address on loopback."""
    put(home.settings_file, example("mcp.md", "json").replace("https://example.org", closed_url))
    put(tmp_path / "bin/uvx", f'#!/bin/sh\nexec {Path(sys.executable).parent}/"$1"\n', 0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("DOCS_TOKEN", "a token")
    (result,) = play(call("mcp__time__get_current_time", timezone="UTC"))
    assert json.loads(result)["timezone"] == "UTC"


def test_the_rules(play, home, folder, tmp_path):
    put(home.settings_file, example("permissions.md", "json"))
    put(tmp_path / "user/shared-lib/a", "shared")
    put(folder / "secrets/a", "hidden")
    shared, secret, made = play([read("~/shared-lib/a"), read("secrets/a"), bash("make test")], flags=())
    assert (shared, "Read(secrets/)" in secret, "Exit code" in made) == ("1\tshared", True, True)


@pytest.mark.parametrize("page", PAGES)
def test_links_scripts_and_menu_items_exist(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    text, missing = PAGES[page].read_text(), []
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        target = PAGES[page].parent / name if name else PAGES[page]
        if not target.exists() or (anchor and anchor not in anchors(target)):
            missing.append(f"{name}#{anchor}")
    missing += [name for name in re.findall(r"\bpackaging/[\w./-]*\w", text) if not (ROOT / name).exists()]
    items = {
        (title.replace("&", ""), spec.text.rstrip("…"))
        for title, specs in _MENUS.items()
        for spec in specs
        if spec
    }
    missing += [
        each for each in re.findall(r"\*\*(\w+) → (.*?)\*\*", " ".join(text.split())) if each not in items
    ]
    assert missing == []


def test_every_flag_and_setting_is_described(capsys):
    text = " ".join(path.read_text() for path in PAGES.values())
    actions = (
        "list show search request rewind diff commit merge remove-worktree fork export import delete".split()
    )
    for command in ([], ["run"], ["doctor"], *(["runs", each] for each in actions)):
        with pytest.raises(SystemExit):
            parse([*command, "--help"])
    flags = {each.replace("--no-", "--") for each in re.findall(r"--[a-z-]+[a-z]", capsys.readouterr().out)}
    described = {each.replace("--no-", "--") for each in re.findall(r"(?<!\w)--[a-z-]+[a-z]", text)}
    assert flags - described == {"--help", "--version"}
    # These are of the benchmarks, an editor, gh and the build.
    assert described - flags == {"--scale", "--goto", "--fill", "--windows"}
    keys = {field.alias for field in Settings.model_fields.values()}
    assert [key for key in keys if f"`{key}`" not in PAGES["settings.md"].read_text()] == []
