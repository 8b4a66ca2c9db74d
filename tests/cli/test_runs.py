import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from tests.support.forked import ForkedWorkbench
from tests.support.model_server import KILL_WORKBENCH, Call, bash, edit, read, write
from tests.support.runs import command_line, workbench
from tests.support.stored import store_conversation
from tests.support.waiting import wait_until
from workbench.store.store import Store


@pytest.fixture
def flags(server, folder):
    return ["--base-url", server.url, "--model", "mock", "--folder", folder, "--mode", "bypass"]


def lines(*arguments, **more):
    return [json.loads(line) for line in workbench(*arguments, "--json", **more).out.splitlines()]


def test_rewind_leaves_a_conflict_alone_and_exits_1(server, folder, flags):
    for name in "ab":
        (folder / name).write_text("one")
    server.script([read("a"), read("b")], [edit("a", "one", "two"), edit("b", "one", "two")])
    run_id = lines("run", "Go", *flags)[0]["run"]
    (folder / "b").write_text("mine")

    def texts():
        return [(folder / name).read_text() for name in "ab"]

    assert (workbench("runs", "rewind", run_id, "--dry-run").out, texts()) == (
        "restored  a\n",
        ["two", "mine"],
    )
    done = workbench("runs", "rewind", run_id)
    assert (done.returncode, done.out, texts()) == (1, "restored  a\n", ["one", "mine"])
    assert "conflict: b" in done.err
    assert "Done." not in workbench("runs", "show", run_id).out
    assert (workbench("runs", "rewind", run_id, "--undo").returncode, texts()) == (0, ["two", "mine"])
    assert workbench("runs", "rewind", run_id, "--to", 999).returncode == 2


def test_search_fork_export_import_delete_and_reclaim(server, tmp_path, flags):
    server.script(write("a", "needle"))
    run_id = lines("run", "Go", *flags)[0]["run"]
    assert lines("runs", "search", "NEEDLE") == [{"run": run_id, "seq": 5, "snippet": "Write a needle"}]
    fork = workbench("runs", "fork", run_id, "--at", 3).out.strip()
    assert workbench("runs", "export", run_id, "--output", tmp_path / "out").returncode == 0
    assert workbench("runs", "delete", run_id).returncode == 0
    assert [run["id"] for run in lines("runs", "list")] == [fork]
    assert workbench("runs", "reclaim").out.startswith("Freed")

    assert workbench("runs", "import", tmp_path / "out").out == f"{run_id}\n"
    assert "No model is set" in workbench("run", "More", "--resume", run_id).err
    assert workbench("run", "More", "--resume", run_id, *flags[:4]).out == "Done.\n"
    for path in (tmp_path / "missing", tmp_path / "user", tmp_path / "home/format"):
        assert workbench("runs", "import", path).returncode == 2


def test_delete_on_success_keeps_what_did_not_complete_and_that_is_pointed_out(server, flags):
    server.script(read("a"))
    assert workbench("run", "Go", "--delete-on-success", "--max-turns", 1, *flags).returncode == 3
    done = workbench("run", "Go", "--delete-on-success", *flags)
    (kept,) = lines("runs", "list")
    assert (done.out, kept["status"]) == ("Done.\n", "limit")
    assert f"--resume {kept['id']}" in done.err


def test_a_full_disk_stops_that_run_with_a_clear_message(server, folder, flags):
    other = lines("run", "Other", *flags)[0]["run"]
    server.script(["x" * 600_000, bash("touch never")])
    done = subprocess.run(
        command_line("run", "Go", *flags),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert done.returncode == 1
    assert done.stderr.startswith("workbench: Cannot save run")
    assert "free space" in done.stderr
    assert not (folder / "never").exists()
    stopped, untouched = lines("runs", "list")
    assert (untouched["id"], untouched["status"]) == (other, "completed")
    assert workbench("run", "--resume", stopped["id"]).out == "Done.\n"


def test_c1_a_kill_in_the_middle_of_a_checkpoint_harms_nothing(server, folder, home, flags):
    subprocess.run(["git", "init", "-q", folder], check=True)
    for number in range(3000):
        (folder / str(number)).write_text(str(number))
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    server.script(bash("touch made"))
    with subprocess.Popen(command_line("run", "Go", *flags), stderr=subprocess.DEVNULL) as process:
        wait_until((home.data / "blobs").exists)
        process.kill()
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
    assert workbench("run", "--resume", Store(home.data).ids()[0]).returncode == 0
    assert server.results == ["Not run: the run was interrupted."]


def test_what_changed_after_a_crash_is_not_rewound_unasked(server, folder, flags):
    server.script(bash(KILL_WORKBENCH))
    run_id = lines("run", "Go", *flags)[0]["run"]
    (folder / "days of work").write_text("mine")
    done = workbench("runs", "rewind", run_id)
    assert (done.returncode, (folder / "days of work").read_text()) == (1, "mine")
    assert "after a crash" in done.err


@pytest.mark.parametrize("seed", range(3))
def test_killed_again_and_again_a_run_finishes_and_runs_nothing_twice(server, folder, home, flags, seed):
    turns, chance, asked = 12, random.Random(seed), iter(range(10**6))

    def reply(request, checked=server.next_reply):
        checked(request)  # Notes any call without its result.
        if sum("tool_calls" in message for message in request["messages"]) == turns:
            return "Finished."
        n = next(asked)
        commands = [
            Call("Bash", json.dumps({"command": f"echo {n}{part} >> log"}), f"{n}{part}") for part in "ab"
        ]
        return ["Next ", "step.", commands[0], read("log"), write(f"file{n}", "x"), commands[1]]

    server.next_reply = reply
    arguments, kills = ["Go", *flags], 0
    while True:
        reading, writing = os.pipe()
        with open(os.devnull) as nothing, open(writing, "w") as output:
            process = ForkedWorkbench(["run", "--json", *arguments], [nothing, output, sys.__stderr__])
        with open(reading) as output:
            printed = [output.readline() for _ in range(chance.randrange(3, 40))]
            if printed[-1]:
                time.sleep(chance.random() * 0.004)  # Moves the kill to between two events.
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            status = process.wait()
        if not printed[-1]:
            break
        kills += 1
        (run,) = Store(home.data).summaries()
        assert run.status in ("interrupted", "completed")
        arguments = ["--resume", run.id]

    assert status == 0
    assert kills > 3
    ran = (folder / "log").read_text().split() if (folder / "log").exists() else []
    results = {m["tool_call_id"]: m["content"] for m in server.messages if m["role"] == "tool"}
    assert len(results) == 4 * turns
    assert len(ran) == len(set(ran))
    assert {name for name, text in results.items() if "Exit code 0" in text} <= set(ran)
    assert not {name for name, text in results.items() if text.startswith("Not run")} & set(ran)


def test_s19_output_that_cannot_be_written_is_one_line_of_error(home, folder):
    with open("/dev/full", "w") as full:
        argv = command_line("runs", "show", store_conversation(home, folder, 2))
        done = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "workbench: Cannot write the output: No space left on device.\n",
    )


def test_s19_an_async_hook_that_exits_is_one_line_of_error(home, flags):
    (home.config / "hooks").mkdir(parents=True)
    (home.config / "hooks/exits.py").write_text(
        "import sys\nasync def leave(payload): sys.exit(3)\n"
        "def register(hooks): hooks.register('pre_turn', leave)\n"
    )
    done = workbench("run", "Go", *flags)
    assert (done.returncode, done.err.count("\n"), "SystemExit: 3" in done.err) == (0, 1, True)
