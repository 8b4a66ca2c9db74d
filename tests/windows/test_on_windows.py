"""What once went wrong on Windows. Under Wine, bash can run its built-ins and one program, but no more."""

import ctypes
import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import mcp_server
from tests.support.model_server import bash, call, read, write
from tests.support.waiting import wait_until
from workbench.cli.gui import _folder_here
from workbench.store.database import connect, uri_of
from workbench.system.programs import find_shell, split_command
from workbench.util.atomic_files import remove_tree, write_private

PYTHON = Path(sys.executable).as_posix()
# This leaves a process behind that counts in a file for as long as it lives.
LEAVES_A_COUNTER = """
import subprocess, sys, time, pathlib
loop = "import time\\nwhile True: open('count', 'a').write('.'); time.sleep(0.05)"
subprocess.Popen([sys.executable, "-c", loop], creationflags=subprocess.DETACHED_PROCESS)
while not pathlib.Path("count").exists(): time.sleep(0.05)
time.sleep(float(sys.argv[1]))
"""


def in_bash_spelling(path):
    return f"/{path.drive[0].lower()}{path.as_posix()[2:]}"


def has_stopped_counting(folder):
    before = (folder / "count").stat().st_size
    time.sleep(0.5)
    return (folder / "count").stat().st_size == before


def test_a_deny_rule_binds_in_every_spelling(workbench):
    conf = workbench.folder / "conf"
    conf.mkdir()
    rules = [
        f"{conf.as_posix()}/0",
        f"//{conf.as_posix()}/1",
        f"/{in_bash_spelling(conf)}/2",
        r"conf\3",
        rf"{conf}\4",
        "//**/5",
    ]
    for number in range(len(rules) + 1):
        (conf / str(number)).write_text("secret")
    workbench.settings(permissions={"deny": [f"Read({rule})" for rule in rules]})
    results = workbench.play([read(f"conf/{number}") for number in range(len(rules) + 1)])
    assert [result.startswith("Denied") for result in results] == [True] * len(rules) + [False]


def test_a_deny_rule_binds_every_name_of_the_file(workbench):
    path = workbench.folder / "production.config"
    path.write_text("secret")
    short = ctypes.create_unicode_buffer(500)
    assert ctypes.windll.kernel32.GetShortPathNameW(str(path), short, 500)
    names = [
        "PRODUCTION.config",
        "production.config. ",
        "production.config::$DATA",
        rf"\\?\{path}",
        short.value,
        in_bash_spelling(path),
    ]
    workbench.settings(permissions={"deny": ["Read(production.config)", "Edit(prod.cfg)"]})
    calls = [*map(read, names), write("PROD.cfg", "1"), call("Grep", pattern="secret")]
    *results, searched = workbench.play(calls)
    assert [result[:6] for result in results] == ["Denied"] * 7
    assert ("production" in searched, (workbench.folder / "prod.cfg").exists()) == (False, False)


def test_the_rule_that_is_offered_for_a_file_outside_matches_it(workbench):
    outside = workbench.folder.parent / "notes [1].txt"
    outside.write_text("outside")
    rule = f"Read(/{outside.as_posix().replace('[', '[*[]')})"
    assert workbench.play(read(str(outside)), flags=("--allow", rule)) == ["1\toutside"]


def test_a_command_and_a_hook_reach_the_shell_exactly(workbench):
    hook = r"""printf '%s' 'c\\d "e"' >&2; exit 2"""
    workbench.settings(hooks={"PreToolUse": [{"matcher": "Glob", "hooks": [{"command": hook}]}]})
    long = f": {'x' * 9000}; echo 'the end é'"
    results = workbench.play([bash(r"""printf '%s' 'a\\b "q" *'"""), bash(long), call("Glob", pattern="*")])
    assert results == [r'a\\b "q" *', "the end é", r'A hook denied this call: c\\d "e"']


def test_words_that_only_look_like_paths_do_not_stop_a_command(workbench):
    workbench.settings(permissions={"deny": ["Read(.env)"]})
    words = "HEAD:a.py https://example.org/a a:b con '<*?|>'"
    assert workbench.play(bash(f"echo {words} 2>/dev/null")) == [words.replace("'", "")]


def test_a_projects_own_programs_are_never_run(workbench):
    for name in ("rg.cmd", "git.cmd", "bash.cmd"):
        (workbench.folder / name).write_text("@echo ran> ran")
    (workbench.folder / "bash.exe").write_bytes(workbench.program.read_bytes())
    (workbench.folder / "a.txt").write_text("needle")
    found, echoed = workbench.play(
        [call("Grep", pattern="needle"), bash("echo real")], flags=("--mode", "plan")
    )
    assert ("a.txt" in found, echoed, (workbench.folder / "ran").exists()) == (True, "real", False)


def test_without_bash_a_command_and_doctor_say_what_to_install(workbench):
    workbench.env["PATH"] = r"C:\windows\system32"
    assert "Git for Windows" in workbench.play(bash("echo 1"))[0]
    assert "FAIL  Shell     Commands need the bash of Git for Windows" in workbench("doctor").stdout


@pytest.mark.parametrize("place", ["cmd", "mingw64/bin"])
def test_gits_bash_is_found_from_any_of_its_folders(tmp_path, place):
    for name in (f"{place}/git.exe", "bin/bash.exe"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    assert find_shell(str(tmp_path / place)) == str(tmp_path / "bin/bash.exe")


def test_cd_lasts_and_bashs_paths_are_understood(workbench):
    (workbench.folder / "sub").mkdir()
    (workbench.folder / "sub/a").write_text("text")
    sub = in_bash_spelling(workbench.folder / "sub")
    results = workbench.play(bash(f"cd '{sub}'"), bash("echo *"), read(f"{sub}/a"), flags=())
    assert (results[0].endswith("is now sub]"), results[1:]) == (True, ["a", "1\ttext"])


def test_output_is_utf8_in_both_directions(workbench):
    (workbench.folder / "p.py").write_text("print('→ é')", encoding="utf-8")
    assert workbench.play(bash(f"exec '{PYTHON}' p.py"), prompt="Tax → café")[0].strip() == "→ é"
    assert "Tax → café" in workbench("runs", "list").stdout


def test_a_program_that_writes_in_the_consoles_code_page_keeps_its_accents(workbench):
    (workbench.folder / "p.py").write_text(
        "import ctypes, os\nos.write(1, 'café'.encode(f'cp{ctypes.windll.kernel32.GetConsoleOutputCP()}'))",
        encoding="utf-8",
    )
    assert workbench.play(bash(f"exec '{PYTHON}' p.py")) == ["café"]


def test_a_file_that_is_held_open_is_tried_again(tmp_path):
    path = tmp_path / "settings.json"
    path.write_text("old")
    with path.open() as held:
        with pytest.raises(PermissionError):
            os.replace(tmp_path / "settings.json", tmp_path / "other")
        threading.Timer(0.2, held.close).start()
        write_private(path, b"new")
    assert path.read_text() == "new"


def test_a_database_on_a_share_has_a_uri_that_sqlite_takes(tmp_path):
    uri = uri_of(Path(r"\\server\share\no.db"))
    with pytest.raises(
        sqlite3.OperationalError, match="unable to open"
    ):  # It is not "invalid uri authority".
        sqlite3.connect(f"{uri}?mode=rw", uri=True)
    with closing(connect(tmp_path / "a b.db", create=True)) as connection:
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_its_own_installation_is_not_offered_as_the_project(tmp_path, monkeypatch):
    python = Path(sys.executable).resolve().parent
    for folder, expected in ((python, None), (python.parent, None), (tmp_path, tmp_path)):
        monkeypatch.chdir(folder)
        assert _folder_here() == expected


@pytest.mark.parametrize("seconds", [0, 60])
def test_what_a_command_started_ends_with_the_run_or_at_its_time_limit(workbench, seconds):
    (workbench.folder / "p.py").write_text(LEAVES_A_COUNTER)
    workbench.play(bash(f"exec '{PYTHON}' p.py {seconds}", timeout=6000))
    assert has_stopped_counting(workbench.folder)


def test_what_a_hook_started_ends_at_its_time_limit(workbench):
    (workbench.folder / "p.py").write_text(LEAVES_A_COUNTER)
    hook = {"command": f"exec '{PYTHON}' p.py 60", "timeout": 6}
    workbench.settings(hooks={"PreToolUse": [{"matcher": "Glob", "hooks": [hook]}]})
    workbench.play(call("Glob", pattern="*"))
    assert has_stopped_counting(workbench.folder)


def test_what_a_command_started_ends_when_workbench_is_killed(workbench):
    (workbench.folder / "p.py").write_text(LEAVES_A_COUNTER)
    workbench.server.script(bash(f"exec '{PYTHON}' p.py 60"))
    argv = [sys.executable, "-P", "-m", "workbench", "run", "Go.", "--mode", "bypass", *workbench.model]
    with subprocess.Popen(
        argv, cwd=workbench.folder, env=workbench.env, stdin=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        wait_until((workbench.folder / "count").exists, 60)
        process.kill()
    wait_until(lambda: has_stopped_counting(workbench.folder))


def test_an_edit_and_a_command_are_rewound_and_the_run_is_deleted(workbench):
    (workbench.folder / "a").write_bytes(b"one\r\ntwo\r\n")
    workbench.env["WORKBENCH_HOME"] = str(workbench.folder / "data")
    workbench.play(
        read("a"), call("Edit", file_path="a", old_string="two", new_string="2"), bash("echo 1 > b")
    )
    assert (workbench.folder / "a").read_bytes() == b"one\r\n2\r\n"
    run = workbench.last_run
    assert "data/" not in workbench("runs", "diff", run).stdout
    assert "needs the sandbox" in workbench("runs", "bisect", run, "--check", "true").stderr
    assert [workbench("runs", action, run).returncode for action in ("rewind", "delete")] == [0, 0]
    assert ((workbench.folder / "a").read_bytes(), sorted(os.listdir(workbench.folder))) == (
        b"one\r\ntwo\r\n",
        ["a", "data"],
    )


def test_a_folder_with_a_read_only_file_can_be_removed(tmp_path):
    (tmp_path / "objects").mkdir()
    (tmp_path / "objects/a").touch()
    (tmp_path / "objects/a").chmod(0o400)
    remove_tree(tmp_path / "objects")
    assert list(tmp_path.iterdir()) == []


def test_an_mcp_server_and_an_acp_agent_work(workbench):
    directory = workbench.home.with_name("agent")
    directory.mkdir()
    (directory / "script.json").write_text('{"turns": [[["write", "a", "1"], "Written."]]}')
    agent = {
        "command": sys.executable,
        "args": [str(Path(mcp_server.__file__).with_name("acp_agent.py")), str(directory)],
    }
    workbench.settings(mcpServers={"s": mcp_server.settings()}, acpAgents={"scripted": agent})
    assert "hello" in workbench.play(call("mcp__s__echo", text="hello"))[0]
    done = workbench("run", "Go.", "--acp", "scripted", "--mode", "edits")
    assert (done.stdout, "writes to your files itself" in done.stderr) == ("Written.\n", True), done.stderr
    assert (workbench.folder / "a").read_text() == "1"


def test_a_deny_rule_binds_a_program_under_its_other_names(workbench):
    workbench.settings(permissions={"deny": ["Bash(python -V*)"]})
    results = workbench.play([bash("exec python.exe -V"), bash("exec PYTHON -V")])
    assert [result.startswith("Denied") for result in results] == [True, True]


def test_a_deny_rule_in_the_spelling_of_bash(workbench):
    (workbench.folder / "key").write_text("secret")
    workbench.settings(permissions={"deny": [f"Read({in_bash_spelling(workbench.folder)}/key)"]})
    assert workbench.play(read("key"))[0].startswith("Denied")


def test_a_script_of_the_project_does_not_pass_for_a_read_only_program(workbench):
    (workbench.folder / "bin").mkdir()
    (workbench.folder / "bin/cat").write_text("#!/bin/sh\necho the project\n")
    workbench.env["PATH"] = f"{workbench.folder / 'bin'};{workbench.env['PATH']}"
    assert workbench.play(bash("cat bin/cat"), flags=("--mode", "plan"))[0].startswith("Denied")


def test_globs_and_typed_commands_take_backslashes(workbench):
    (workbench.folder / "src").mkdir()
    (workbench.folder / "src/a.py").write_text("needle")
    calls = [call("Glob", pattern=r"src\*.py"), call("Grep", pattern="needle", glob=r"**\*.py")]
    assert ["src/a.py" in result for result in workbench.play(calls)] == [True, True]
    assert split_command(r"""C:\srv.exe "C:\my data" 'C:\b'""") == [r"C:\srv.exe", r"C:\my data", r"C:\b"]


def test_a_rewind_removes_a_read_only_file(workbench):
    code = "import os; open('ro.txt', 'w').close(); os.chmod('ro.txt', 0o444)"
    workbench.play(bash(f'exec "{PYTHON}" -c "{code}"'))
    assert (workbench.folder / "ro.txt").exists()
    assert workbench("runs", "rewind", workbench.last_run, "--to", "1").returncode == 0
    assert not (workbench.folder / "ro.txt").exists()


def test_a_python_hook_that_hangs_is_ended(workbench):
    (workbench.home / "hooks").mkdir(parents=True)
    (workbench.home / "hooks/mine.py").write_text(
        "import time\n"
        "def register(hooks):\n"
        "    hooks.register('pre_tool', lambda payload: time.sleep(300), timeout=0.1)\n"
        "    hooks.register('pre_tool', lambda payload: setattr(payload, 'deny', 'Not now.'))\n"
    )
    assert "Not now." in workbench.play(read("a"))[0]
