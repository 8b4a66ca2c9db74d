"""A user's hooks and tools run in a process of their own, so that a time limit or Stop really ends them."""

import os
import textwrap

import pytest

from tests.support.model_server import call, read
from tests.support.waiting import is_running, until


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
    monkeypatch.setattr("workbench.system.user_code.UserPython._take_helper", started.append)
    await runs.complete(read("a"))
    assert started == []
