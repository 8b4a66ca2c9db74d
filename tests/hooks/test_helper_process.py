"""A user's hooks and tools run in a process of their own, so that a time limit or Stop really ends them."""

import os
import signal
import subprocess
import textwrap

import pytest

from tests.support.model_server import call, read
from tests.support.runs import command_line, workbench
from tests.support.waiting import is_running, until, wait_until


@pytest.fixture
def own_file(home):
    def save(kind, source):
        (home.config / kind).mkdir(parents=True, exist_ok=True)
        header = "import enum, os, pathlib, re, subprocess, time\n"
        (home.config / kind / "mine.py").write_text(header + textwrap.dedent(source))

    return save


COUNTER = """
    calls = []

    def count(p):
        calls.append(p.turn)
        p.inject_text = f"Call {len(calls)}"

    def register(hooks):
        hooks.register("pre_tool", slow, timeout=0.1)
        hooks.register("pre_turn", count, timeout=20)
"""


def reminders(runs):
    return [event.text for event in runs.of_type("reminder.added") if event.source.startswith("hook")]


def outcomes_of(runs, name):
    return [event.outcome for event in runs.of_type("hook.finished") if event.name == name]


async def test_a_slow_regular_expression_times_out_and_the_modules_state_stays(runs, own_file):
    own_file("hooks", "\n    def slow(p): re.match('(a+)+$', 'a' * 60 + '!')\n" + COUNTER)
    await runs.complete(read("a"), read("b"))
    assert outcomes_of(runs, "slow") == ["timeout", "timeout"]
    assert reminders(runs) == ["Call 1", "Call 2", "Call 3"]


@pytest.mark.parametrize(("body", "outcome"), [("sum(range(10**13))", "timeout"), ("os._exit(7)", "error")])
async def test_after_a_kill_or_a_crash_the_files_are_loaded_again(runs, own_file, body, outcome):
    source = f"\n    def slow(p): {body}\n" + COUNTER.replace("{len(calls)}", "{len(calls)} of turn {p.turn}")
    own_file("hooks", source.replace("timeout=0.1", "timeout=0.1" if outcome == "timeout" else "timeout=20"))
    await runs.complete(read("a"))
    assert outcomes_of(runs, "slow") == [outcome]
    assert reminders(runs) == ["Call 1 of turn 1", "Call 1 of turn 2"]


async def test_a_hook_can_remove_and_add_hooks_and_use_its_own_classes(runs, own_file, monkeypatch):
    own_file(
        "hooks",
        """
        class Text(enum.StrEnum):
            FIRST = "First"

        def register(hooks):
            def later(p): p.inject_text = os.environ["SET_LATER"]
            def once(p):
                p.inject_text = Text.FIRST
                hooks.unregister("pre_turn", once)
                hooks.register("pre_turn", later)
            hooks.register("pre_turn", once)
        """,
    )
    gate = runs.server.gate()
    run = await runs.start([gate, read("a")])
    await until(lambda: runs.server.bodies)
    monkeypatch.setenv("SET_LATER", "Second")
    gate.set()
    await run.wait()
    assert reminders(runs) == ["First", "Second"]


async def test_stop_ends_a_tool_and_what_it_started(runs, folder, own_file):
    own_file(
        "tools",
        """
        def stuck(folder):
            child = subprocess.Popen(["sleep", "300"])
            (folder / "new").write_text(f"{os.getpid()} {child.pid}")
            (folder / "new").rename(folder / "pids")
            sum(range(10**13))

        def register(tools): tools.register(stuck)
        """,
    )
    run = await runs.start(call("stuck"), mode="bypass")
    await until((folder / "pids").exists)
    pids = [int(pid) for pid in (folder / "pids").read_text().split()]
    assert os.getpid() not in pids
    assert all(map(is_running, pids))
    run.stop()
    assert (await run.wait()).status == "stopped"
    await until(lambda: not any(map(is_running, pids)))


async def test_no_process_starts_without_python_files(runs, monkeypatch):
    started = []
    monkeypatch.setattr("workbench.system.user_code.host.UserPython._take_helper", started.append)
    await runs.complete(read("a"))
    assert started == []


@pytest.mark.parametrize(
    "body",
    [
        "subprocess.run('sleep 300 & echo $! > pid; wait', shell=True, cwd=folder)",
        "(folder / 'pid').write_text(str(os.getpid())); return asyncio.to_thread(time.sleep, 300)",
    ],
)
async def test_a_timeout_ends_what_a_tool_has_started(runs, folder, own_file, body):
    source = f"import asyncio\ndef slow(folder): {body}\ndef register(tools): tools.register(slow, timeout=1)"
    own_file("tools", source)
    gate = runs.server.gate()
    run = await runs.start(call("slow"), [gate, "Done."], mode="bypass")
    await until(lambda: runs.of_type("tool.finished"))
    await until(lambda: not is_running(int((folder / "pid").read_text())))
    gate.set()
    await run.wait()
    assert runs.server.results == ["slow failed: it took over 1 s."]


async def test_a_crash_is_noticed_although_a_forked_child_lives_on(runs, folder, own_file):
    own_file(
        "tools",
        """
        def dies(folder):
            if os.fork() == 0:
                while not (folder / "done").exists() and folder.exists():
                    time.sleep(0.01)
            os._exit(7)

        def register(tools): tools.register(dies, timeout=10)
        """,
    )
    results = await runs.complete(call("dies"))
    (folder / "done").touch()
    assert results == ["dies failed: its process ended with code 7."]


def test_what_a_file_has_buffered_is_written_even_after_a_timeout(server, folder, own_file):
    own_file(
        "hooks",
        """
        import atexit
        log = open("log", "w")
        atexit.register(log.close)

        def register(hooks):
            hooks.register("pre_turn", lambda p: log.write("Seen") and time.sleep(300), timeout=0.5)
        """,
    )
    assert workbench("run", "Go", "--base-url", server.url, "--model", "m", cwd=folder).returncode == 0
    wait_until(lambda: (folder / "log").read_text() == "Seen")


@pytest.mark.parametrize("body", ["re.match('(a+)+$', 'a' * 60 + '!')", "sum(range(10**13))"])
def test_killing_workbench_ends_a_hook_that_never_yields_and_what_it_started(server, folder, own_file, body):
    own_file(
        "hooks",
        f"""
        def stuck(p):
            # The child reports a moment later, when this process no longer runs any other thread.
            subprocess.Popen(["sh", "-c", "sleep 0.1; echo $PPID $$ > new; mv new pids; exec sleep 300"])
            {body}

        def register(hooks): hooks.register("pre_turn", stuck, timeout=300)
        """,
    )
    argv = command_line("run", "Go", "--base-url", server.url, "--model", "m")
    with subprocess.Popen(argv, cwd=folder, stdin=subprocess.DEVNULL) as process:
        try:
            wait_until((folder / "pids").exists)
        finally:
            process.kill()
    pids = [int(pid) for pid in (folder / "pids").read_text().split()]
    try:
        wait_until(lambda: not any(map(is_running, pids)), seconds=5)
    finally:
        for pid in filter(is_running, pids):
            os.kill(pid, signal.SIGKILL)


def test_killing_workbench_between_two_hooks_lets_their_files_clean_up(server, folder, own_file):
    own_file(
        "hooks",
        """
        import atexit
        atexit.register(pathlib.Path("cleaned").touch)

        def register(hooks): hooks.register("pre_turn", lambda p: None)
        """,
    )
    server.script([server.gate(), "Done."])
    argv = command_line("run", "Go", "--base-url", server.url, "--model", "m")
    with subprocess.Popen(argv, cwd=folder, stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: server.bodies)
        finally:
            process.kill()
    wait_until((folder / "cleaned").exists)
