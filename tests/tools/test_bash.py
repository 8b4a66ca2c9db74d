from tests.support.model_server import bash
from tests.support.waiting import is_running, until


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


async def test_a_background_child_neither_holds_it_up_nor_outlives_it(runs):
    (result,) = await runs.complete(bash("sleep 300 & echo $!"))
    await until(lambda: not is_running(int(result)))


async def test_long_output_keeps_its_start_and_end(runs):
    (result,) = await runs.complete(bash("seq 2000000"))
    assert result.startswith("1\n2\n")
    assert result.endswith("\n2000000")
    assert "14.9 MB of output left out" in result
    assert len(result) < 25_000


async def test_escapes_and_progress_lines_are_dropped(runs):
    assert await runs.complete(bash(r"printf '\033[31mred\033[0m\n10%%\r100%%\r\n'")) == ["red\n100%"]


async def test_a_command_never_gets_the_key(runs, monkeypatch):
    monkeypatch.setenv("WORKBENCH_API_KEY", "sk-very-secret")
    (result,) = await runs.complete(bash("env"))
    assert "PATH=" in result
    assert "sk-very-secret" not in result
    assert runs.server.headers[0]["authorization"] == "Bearer sk-very-secret"
