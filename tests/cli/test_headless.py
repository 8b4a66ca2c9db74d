import json
import signal
import subprocess

import pytest

from tests.support.model_server import KILL_WORKBENCH, Refusal, bash, read, write
from tests.support.runs import command_line, workbench
from tests.support.waiting import wait_until
from workbench.store.store import Store


@pytest.fixture
def flags(server, folder):
    return ["--base-url", server.url, "--model", "mock", "--folder", folder]


def lines(done):
    return [json.loads(line) for line in done.out.splitlines()]


def only_run():
    (run,) = lines(workbench("runs", "list", "--json"))
    return run


def test_the_answer_goes_to_stdout_and_progress_to_stderr(server, folder, flags):
    server.script(["Writing.", write("a", "x")], "All \x1b[2Jdone.")
    done = workbench("run", "-", *flags, stdin="Make é\r\nnow\r\n".encode("utf-16"))
    assert (done.returncode, done.out) == (0, "All \\x1b[2Jdone.\n")
    assert "Write: denied" in done.err
    assert server.messages[0]["content"] == "Make é\nnow"
    assert not (folder / "a").exists()


def test_json_events_are_what_the_store_gives_back(server, folder, flags):
    server.script(["a\u2028b", write("a", "x")], "Done.")
    printed = lines(workbench("run", "Make a file", "--json", "--mode", "edits", *flags))
    run = only_run()

    assert (run["title"], run["folder"], run["status"]) == ("Make a file", str(folder), "completed")
    assert all(event["run"] == run["id"] and event["time"] for event in printed)
    assert lines(workbench("runs", "show", run["id"], "--json")) == [
        event for event in printed if "seq" in event
    ]
    by_type = {event["type"]: event for event in reversed(printed)}
    assert by_type["text.delta"]["text"] == "a\u2028b"
    assert by_type["reply.finished"]["message"]["blocks"][1]["args"] == {"file_path": "a", "content": "x"}
    assert by_type["tool.finished"]["decided_by"] == "mode:edits"
    assert workbench("runs", "request", run["id"][:5], 2).stdout == server.bodies[1]
    assert "Write a: new, +1" in workbench("runs", "show", run["id"]).out
    assert workbench("runs", "request", run["id"], 3).returncode == 2


def test_the_turn_limit_exits_3_and_resume_goes_on_with_stored_options(server, flags):
    server.script(read("a"), "Finished.")
    assert workbench("run", "Go", "--max-turns", 1, *flags).returncode == 3
    run_id = only_run()["id"]
    for _ in range(2):  # Resuming what is complete asks the model nothing.
        done = workbench("run", "--resume", run_id, "--model", "other")
        assert (done.returncode, done.out) == (0, "Finished.\n")
    assert [request["model"] for request in server.requests] == ["mock", "other"]


def test_settings_give_the_model_and_qt_is_never_imported(server, folder, home):
    home.config.mkdir()
    home.settings_file.write_text(json.dumps({"baseUrl": server.url, "model": "saved", "colour": 1}))
    done = workbench("run", "Go", cwd=folder, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.out == "Done.\n"
    assert "ignores them: colour" in done.err
    assert "workbench.agent.builtin.loop" in done.err
    assert "PySide6" not in done.err


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["run", "Go", "FLAGS", "--base-url", "CLOSED"], 1, "was refused"),
        (["run", "Go", "FLAGS"], 1, "did not accept the key"),
        (["run", "Go", "FLAGS", "--folder", "missing"], 2, "missing does not exist"),
        (["run", "Go", "FLAGS", "--base-url", "localhost:80"], 2, "not an address"),
        (["run", "Go", "FLAGS", "--provider", "smoke"], 2, "no provider 'smoke'"),
        (["run", "Go", "FLAGS", "--max-turns", "0"], 2, "max_turns"),
        (["run", " ", "FLAGS"], 2, "no prompt"),
        (["run", "Go"], 2, "No model is set"),
        (["run", "--resume", "../nope"], 2, "no run '../nope'"),
        (["runs", "show", "nope"], 2, "no run 'nope'"),
        (["--resume", "nope"], 2, "no run 'nope'"),
        (["missing"], 2, "missing does not exist"),
        ([], 2, "`workbench run PROMPT`"),
    ],
)
def test_bad_input_gives_one_sentence_and_its_status(
    server, folder, flags, closed_url, monkeypatch, arguments, status, words
):
    server.script(Refusal(401))
    given = [
        each for word in arguments for each in {"FLAGS": flags, "CLOSED": [closed_url]}.get(word, [word])
    ]
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.setenv(name, "")
    done = workbench(*given, cwd=folder)
    assert (done.returncode, done.out) == (status, "")
    assert words in done.err
    assert len(done.err.splitlines()) == 1


def test_broken_settings_are_named_with_their_line(home, flags):
    home.config.mkdir()
    home.settings_file.write_text('{\n"model" "x"}')
    done = workbench("run", "Go", *flags)
    assert done.returncode == 2
    assert "settings.json, line 2" in done.err


def test_ctrl_c_stops_it_and_exits_130(server, flags):
    server.script(["Half", server.gate()])
    with subprocess.Popen(command_line("run", "Go", "--json", *flags), stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if b"text.delta" in line)
        process.send_signal(signal.SIGINT)
        last = json.loads(process.stdout.readlines()[-1])
    assert (process.returncode, last["status"]) == (130, "stopped")


def test_r1_a_kill_during_a_call_resumes_and_runs_nothing_twice(server, folder, flags):
    server.script([bash("echo 1 >> log"), bash(f"echo 2 >> log; {KILL_WORKBENCH}"), bash("echo 3 >> log")])
    assert workbench("run", "Go", "--mode", "bypass", *flags).returncode == -signal.SIGKILL
    run = only_run()
    assert run["status"] == "interrupted"

    assert workbench("run", "--resume", run["id"]).returncode == 0
    assert [result.split(":")[0] for result in server.results] == [
        "[No output. Exit code 0.]",
        "Outcome unknown",
        "Not run",
    ]
    assert (folder / "log").read_text() == "1\n2\n"


def test_a_kill_during_a_reply_keeps_what_had_arrived(server, home, flags):
    server.script(["Half a reply", server.gate()])
    with subprocess.Popen(command_line("run", "Go", "--json", *flags), stdout=subprocess.PIPE) as process:
        log = Store(home.data).open(json.loads(process.stdout.readline())["run"])
        wait_until(log.draft)
        assert only_run()["status"] == "running"
        process.kill()
    log.close()
    assert "Half a reply" in workbench("runs", "show", log.id).out
    assert workbench("run", "--resume", log.id).returncode == 0
    assert server.messages[1] == {"role": "assistant", "content": "Half a reply"}


def test_an_ascii_locale_and_a_pasted_model_name_change_nothing(server, folder):
    (folder / "crème.txt").write_text("brûlée", encoding="utf-8")
    server.script(read("crème.txt"))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flags = "--folder", folder, "--base-url", server.url, "--model", "my\xa0model\xa0"
    assert workbench("run", "Go", *flags, env=ascii_only).returncode == 0
    assert (server.results, server.requests[0]["model"]) == (["1\tbrûlée"], "my model")


def test_a_folder_of_an_unknown_user_is_refused_before_a_window_opens():
    done = workbench("~no-such-user")
    assert (done.returncode, "~no-such-user does not exist" in done.err) == (2, True)
