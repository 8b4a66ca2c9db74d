import json
import os
import subprocess
import sys
from unittest import mock

import pytest

from tests.support import mcp_server
from tests.support.model_server import KILL_WORKBENCH, bash, call
from tests.support.runs import command_line, set_hooks, workbench
from tests.support.waiting import is_running, until, wait_until
from workbench.config.settings import save_settings
from workbench.system import login_shell
from workbench.system.ansi import Styled, plain_output, styled_lines


async def test_output_and_exit_code(runs, folder):
    results = await runs.complete(
        [
            bash("pwd; echo problem >&2; exit 3"),
            bash("cat"),
            bash("cat", stdin="fed"),
            bash("true", stdin="x" * 500_000),
        ]
    )
    assert results == [
        f"{folder}\nproblem\n[Exit code 3]",
        "[No output. Exit code 0.]",
        "fed",
        "[No output. Exit code 0.]",
    ]
    assert [event.metadata["exit_code"] for event in runs.of_type("tool.finished")] == [3, 0, 0, 0]


async def test_the_time_limit_ends_it_and_keeps_its_output(runs):
    (result,) = await runs.complete(bash("echo begun; sleep 300", timeout=500))
    assert result.startswith("begun\n[Ended at the time limit of 0.5 s")


async def test_long_output_keeps_its_start_and_end(runs):
    (result,) = await runs.complete(bash("seq 2000000"))
    assert result.startswith("1\n2\n")
    assert "\n2000000\n[Of 14.9 MB of output, only the first and last 4.5 MB were kept.]" in result
    assert len(result) < 25_000


async def test_escapes_and_progress_lines_are_dropped(runs):
    assert await runs.complete(bash(r"printf '\033[31mred\033[0m\n10%%\r100%%\r\n'")) == ["red\n100%"]


async def test_a_command_never_gets_the_key(runs, monkeypatch):
    monkeypatch.setenv("WORKBENCH_API_KEY", "sk-very-secret")
    (result,) = await runs.complete(bash("env"))
    assert "PATH=" in result
    assert "sk-very-secret" not in result
    assert runs.server.headers[0]["authorization"] == "Bearer sk-very-secret"


def test_colours_are_kept_for_people_and_other_escapes_dropped():
    text = "\x1b[1;31mFAIL\x1b[0m a\x1b]0;title\x07\x1b[2J\n\x1b[38;5;2m1%\r9%\x1b[K\r\x1b[2Kok\nab\bc\x1b[3"
    assert styled_lines(text) == [
        [Styled("FAIL", "danger", True), Styled(" a")],
        [Styled("ok", "success")],
        [Styled("ac", "success")],
    ]
    assert plain_output(text) == "FAIL a\nok\nac"


async def test_the_directory_carries_over_also_across_a_restart(runs, folder):
    (folder / "sub").mkdir()
    run = await runs.start([bash("cd sub; exit 1"), bash("pwd")], "Done.", mode="bypass")
    await run.wait()
    assert runs.server.results == ["[Exit code 1]\n[The working directory is now sub]", str(folder / "sub")]
    again = await runs.reopen(run.log.id)
    runs.server.script([bash("rmdir ../sub"), bash("touch wrong"), bash("pwd")])
    await again.send("Go on.")
    await again.wait()
    assert runs.server.results[3].startswith(f"Not run: {folder / 'sub'} is gone")
    assert (runs.server.results[4], list(folder.iterdir())) == (str(folder), [])


async def test_nothing_waits_for_a_person(runs):
    commands = ["read -r x </dev/tty", "git init -q; git -c user.name=a -c user.email=b commit --allow-empty"]
    results = await runs.complete([bash(each) for each in commands])
    assert "No such device" in results[0]
    assert "empty commit message" in results[1]


# A daemon's way of leaving its parent: a new session, and a second fork.
ESCAPING = "(setsid sh -c 'trap \"\" TERM HUP; echo $$ > pid; exec sleep 300' >/dev/null 2>&1 &)"


async def escaped_pid(folder):
    return int(await until(lambda: (folder / "pid").exists() and (folder / "pid").read_text()))


@pytest.mark.parametrize("by", ["stop", "limit"])
async def test_stop_and_the_time_limit_end_the_whole_tree(runs, folder, by):
    run = await runs.start(
        bash(f"{ESCAPING}; sleep 300", timeout=700 if by == "limit" else None), mode="bypass"
    )
    pid = await escaped_pid(folder)
    if by == "stop":
        run.stop()
    await run.wait()
    assert not is_running(pid)


async def test_t1_a_background_child_does_not_hold_the_command_up_and_can_be_stopped(runs, folder):
    loop = "(while true; do echo tick; sleep 0.01; done) & echo ok"
    run = await runs.start([bash("sleep 300 & echo $! > pid; echo ok"), bash(loop)], mode="bypass")
    await run.wait()
    assert runs.server.results[0] == "ok\n[What it left running is job 1.]"
    assert "ok" in runs.server.results[1].split("\n")
    assert [job.id for job in run.jobs.running] == ["1", "2"]
    await until(lambda: "tick" in run.jobs.all["2"].shown)
    pid = await escaped_pid(folder)
    assert is_running(pid)
    await run.jobs.stop("1", "stopped by the user")
    assert not is_running(pid)
    await until(lambda: runs.of_type("job.finished"))

    await run.send("And now?")
    await run.wait()
    assert "Job 1 (sleep 300 & echo $! > pid; echo ok) is over: stopped by the user." in str(
        runs.server.messages[-1]
    )


async def test_a_job_is_read_stopped_and_heard_of_when_it_ends(runs, folder):
    read_on, go_on = runs.server.gate(), runs.server.gate()
    waiting = "echo begun; until [ -e go ]; do sleep 0.01; done; echo last; exit 4"
    run = await runs.start(
        [bash(waiting, run_in_background=True), bash("sleep 300", run_in_background=True)],
        [
            read_on,
            call("BashOutput", id="1"),
            call("BashOutput", id=1),
            call("KillShell", id="2"),
            call("KillShell", id="7"),
        ],
        [go_on, bash("true")],
        mode="bypass",
    )
    await until(lambda: "1" in run.jobs.all and run.jobs.all["1"].shown)
    read_on.set()
    await until(lambda: len(runs.server.bodies) == 3)
    (folder / "go").touch()
    await until(lambda: len(runs.of_type("job.finished")) == 2)
    go_on.set()
    await run.wait()
    assert runs.server.results[2:5] == [
        "begun\n[Job 1 is still running.]",
        "[No new output.]\n[Job 1 is still running.]",
        "[No new output.]\n[Job 2 is over: stopped by the model.]",
    ]
    assert "There is no job '7'" in runs.server.results[5]
    (told,) = runs.of_type("reminder.added")
    assert told.text.endswith("is over: exit code 4. Its last output:\nlast")


async def test_a_finished_jobs_output_does_not_get_round_a_hook(runs, home, folder):
    set_hooks(home, PostToolUse={"command": "true", "matcher": "Bash|BashOutput"})
    gate = runs.server.gate()
    job = call("Bash", command="until [ -e go ]; do sleep 0.01; done; echo $((6*7))x", run_in_background=True)
    run = await runs.start(job, [gate, bash("true")], call("BashOutput", id="1"), mode="bypass")
    await until(lambda: len(runs.server.bodies) == 2)
    (folder / "go").touch()
    await until(lambda: run.jobs.all["1"].ending)
    gate.set()
    await run.wait()
    assert b"BashOutput reads its output." in runs.server.bodies[2]
    assert b"42x" not in runs.server.bodies[2]
    assert runs.server.results[-1].startswith("42x")


@pytest.mark.parametrize("ending", ["true", KILL_WORKBENCH])
def test_no_job_outlives_workbench_and_a_resumed_run_is_told(server, folder, ending):
    server.script([bash(ESCAPING), bash(f"until [ -s pid ]; do sleep 0.01; done; {ending}")])
    flags = ["--base-url", server.url, "--model", "mock", "--mode", "bypass", "--json"]
    done = workbench("run", "Go", "--folder", folder, *flags)
    wait_until(lambda: not is_running(int((folder / "pid").read_text())))
    workbench("run", "More", "--resume", json.loads(done.out.splitlines()[0])["run"])
    assert "is over: " in server.messages[-1]["content"]


# From a small process, since Linux counts a parent's peak towards its child's.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def test_memory_stays_bounded_whatever_is_printed(server, folder):
    server.script(bash("head -c 600000000 /dev/zero"))
    flags = ["--base-url", server.url, "--model", "mock", "--mode", "bypass", "--folder", folder]
    peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *command_line("run", "Go", *flags)])
    assert "Of 600 MB of output" in server.results[0]
    assert int(peak) < 400_000


@pytest.fixture
def profile(tmp_path, monkeypatch):
    """As a desktop starts programs: a minimal PATH and no terminal."""
    tool = tmp_path / "user" / "my bin" / "my-tool"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho found\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setenv("SHELL", "/bin/bash")
    monkeypatch.setattr(os, "isatty", lambda fd: False)
    with mock.patch.dict(os.environ):  # The profile's variables are added to this process.
        yield tmp_path / "user" / ".profile"


async def test_n14_the_profiles_variables_reach_commands_the_key_and_mcp(runs, home, profile, monkeypatch):
    monkeypatch.setenv("KEPT", "given")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    profile.write_text(
        "export JAVA_HOME='/opt/my\njdk' WORKBENCH_API_KEY=sk-from-the-profile KEPT=other\n"
        f"export MY_PYTHON={sys.executable} WORKBENCH_HOME=/elsewhere\n"
    )
    save_settings(home, mcp_servers={"a": mcp_server.settings() | {"command": "${MY_PYTHON}"}})
    runs.engine = runs.new_engine(attended=False)
    results = await runs.complete(bash('echo "$JAVA_HOME $KEPT [$WORKBENCH_API_KEY]"'))
    assert results == ["/opt/my\njdk given []"]
    assert runs.server.headers[0]["Authorization"] == "Bearer sk-from-the-profile"
    assert "mcp__a__echo" in [tool["function"]["name"] for tool in runs.server.requests[0]["tools"]]
    assert os.environ["WORKBENCH_HOME"] != "/elsewhere"
    assert os.environ.get("GIT_EDITOR") is None


async def test_t3_commands_get_the_login_path_and_not_its_banner(runs, profile):
    profile.write_text('echo "PATH=/banner"; printf Welcome; PATH="$HOME/my bin:$PATH"\n')
    assert await runs.complete(bash("my-tool")) == ["found"]


async def test_t3_a_profile_that_hangs_is_given_up(runs, profile, monkeypatch):
    monkeypatch.setattr(login_shell, "_TIMEOUT_SECONDS", 0.3)
    profile.write_text("sleep 300\n")
    assert await runs.complete([bash("echo $PATH"), bash("echo again")]) == ["/usr/bin:/bin", "again"]
    assert ["login shell" in notice.text for notice in runs.of_type("notice")] == [True]
