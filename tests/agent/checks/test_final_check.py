"""The check runs when the agent is about to finish an exchange that changed files."""

import json

import pytest

from tests.support.checks import PYTEST, SHOP, break_the_sandbox, make_shop
from tests.support.history import make_files, rewind, texts
from tests.support.model_server import bash, call, edit, read, write
from tests.support.runs import ask, question, reply, set_hooks, workbench
from tests.support.waiting import until
from workbench.config.settings import save_settings


def outcomes(runs):
    return [event.outcome for event in runs.of_type("check.finished")]


def headless(server, folder, *flags):
    return workbench(
        "run",
        "Go.",
        "--folder",
        folder,
        "--base-url",
        server.url,
        "--model",
        "mock",
        "--mode",
        "edits",
        *flags,
    )


async def test_a_failure_goes_to_the_model_which_fixes_it(runs, folder):
    make_shop(folder)
    replies = [
        read("shop.py"),
        edit("shop.py", "= 2", "= 3"),
        "Done.",
        edit("shop.py", "= 3", "= 1 + 1"),
        "Fixed.",
    ]
    run = await runs.start(*replies, mode="edits", check=PYTEST)
    assert (await run.wait()).status == "completed"
    failed, passed = runs.of_type("check.finished")
    assert (failed.exit_code, failed.sandboxed, passed.exit_code) == (1, True, 0)
    assert "assert 9 == 6" in runs.server.requests[3]["messages"][-1]["content"]
    assert (run.last_answer, str(run.summary.changes)) == ("Fixed.", "1 file, +1 -1")


def test_after_three_retries_a_headless_run_exits_3_and_a_resume_goes_on(server, folder):
    server.script(write("a", "1"), "Done.", "Done.", "Done.", "Done.")
    done = headless(server, folder, "--json", "--check", "seq 100000; test -e fixed")
    events = [json.loads(line) for line in done.out.splitlines()]
    checks = [event for event in events if event["type"] == "check.finished"]
    assert (done.returncode, events[-1]["status"], len(server.bodies)) == (3, "limit", 5)
    assert [(check["exit_code"], "100000" in check["output"]) for check in checks] == [(1, True)] * 4
    assert 8000 < len(server.messages[-1]["content"]) < 8600

    server.script(write("fixed", ""), "Done.")
    resumed = workbench("run", "--resume", events[0]["run"])
    assert (resumed.returncode, "The check passed" in resumed.err) == (0, True)


async def test_a_prompt_after_the_limit_is_not_sent_back_for_the_old_failure(runs):
    run = await runs.start(write("a", "1"), mode="edits", check="false")
    assert (await run.wait()).status == "limit"
    assert (await ask(run, "Leave it. Why does it fail?")).status == "completed"
    assert outcomes(runs) == ["failed"] * 4
    assert "The check failed when it last ran" in runs.of_type("notice")[-1].text


@pytest.mark.parametrize(
    ("replies", "options", "settings"),
    [
        ([write("a", "1")], {}, {}),
        ([write("a", "1")], {"check": ""}, {"check": "false"}),
        ([write("a", "1")], {"check": "false"}, {"check_at_end": False}),
        ([bash("ls; true > /dev/null"), read("missing")], {"check": "false"}, {}),
    ],
)
async def test_nothing_is_checked_without_a_check_or_without_changes(runs, home, replies, options, settings):
    save_settings(home, **settings)
    await runs.complete(*replies, **options)
    assert (outcomes(runs), len(runs.server.bodies)) == ([], len(replies) + 1)


async def test_changes_by_a_command_or_a_subagent_count_and_finish_does_not_get_round_it(runs):
    task = call("Task", description="Write", prompt="Write it.")
    replies = [
        task,
        bash("echo 1 > a"),
        "Written.",
        call("Finish", reason="All done."),
        write("b", ""),
        "Now.",
    ]
    await runs.complete(*replies, check="test -e b")
    assert outcomes(runs) == ["failed", "passed"]


async def test_stop_hooks_run_only_once_the_check_passes(runs, home, tmp_path):
    set_hooks(home, Stop=f"echo ran >> {tmp_path}/hook")
    await runs.complete(write("a", ""), "Done.", write("b", ""), check="test -e b")
    assert (tmp_path / "hook").read_text() == "ran\n"


async def test_it_runs_in_the_sandbox_and_what_it_writes_can_be_undone(runs, folder, tmp_path):
    make_files(folder, {".env": "TOKEN=hidden-value"})
    check = f"cat .env; echo made > report; touch {tmp_path}/outside; sleep 600 & true"
    run = await runs.start(write("a", "1"), mode="bypass", check=check)
    await run.wait()
    assert "hidden-value" not in runs.of_type("check.finished")[0].output
    assert (sorted(texts(folder)), (tmp_path / "outside").exists()) == ([".env", "a", "report"], False)
    assert not run.jobs.running
    assert (await run.checks.last_final_check()).is_current
    await run.aclose()
    assert workbench("runs", "rewind", run.log.id, "--force").returncode == 0
    assert list(texts(folder)) == [".env"]


async def test_what_the_user_saves_during_the_check_is_neither_vouched_for_nor_rewound(runs, folder):
    make_files(folder, {"mine": "old"})
    check = "touch begun; until grep -q new mine; do sleep 0.02; done; rm begun"
    run = await runs.start(write("a", "1"), mode="edits", check=check)
    await until((folder / "begun").exists)
    make_files(folder, {"mine": "new"})
    await run.wait()
    assert not (await run.checks.last_final_check()).is_current
    await rewind(run)
    assert texts(folder) == {"mine": "new"}


async def test_the_time_limit_is_a_failure(runs, home):
    save_settings(home, check="echo begun; test -e quick || sleep 600", check_timeout=1)
    await runs.complete(write("a", ""), "Done.", write("quick", ""))
    assert outcomes(runs) == ["timeout", "passed"]
    assert "reached its time limit" in runs.server.requests[2]["messages"][-1]["content"]


async def test_resuming_after_a_stop_does_not_skip_the_check(runs, folder):
    check = "touch begun; until [ -e go ]; do sleep 0.01; done"
    run = await runs.start(write("a", ""), mode="edits", check=check)
    await until((folder / "begun").exists)
    run.stop()
    assert (await run.wait()).status == "stopped"
    await run.aclose()
    (folder / "go").touch()
    run = await runs.reopen(run.log.id)
    await run.resume()
    assert (await run.wait()).status == "completed"
    assert (outcomes(runs), len(runs.server.bodies)) == (["stopped", "passed"], 2)


@pytest.mark.parametrize("mode", ["edits", "auto"])
async def test_outside_the_sandbox_it_asks_and_asks_again_after_a_restart(runs, home, tmp_path, mode):
    save_settings(home, check=f"touch {tmp_path}/outside", check_outside_sandbox=True)
    run = await runs.start(write("a", ""), mode=mode)
    assert (await question(run)).proposal.about == "check"
    await run.aclose()
    run = await runs.reopen(run.log.id)
    await run.resume()
    await question(run)
    assert not (tmp_path / "outside").exists()
    await reply(run)
    assert (await run.wait()).status == "completed"
    (finished,) = runs.of_type("check.finished")
    assert (finished.outcome, finished.sandboxed, (tmp_path / "outside").exists()) == ("passed", False, True)


async def test_it_asks_while_a_deny_rule_cannot_be_used(runs, home):
    save_settings(home, check="true", permissions={"deny": ["Read(a\\)"]})
    run = await runs.start(write("a", ""), mode="edits")
    await reply(run)
    assert ((await question(run)).proposal.about, outcomes(runs)) == ("check", [])
    await reply(run)
    assert ((await run.wait()).status, outcomes(runs)) == ("completed", ["passed"])


async def test_a_check_that_the_user_skips_is_not_run(runs, home, folder):
    save_settings(home, check="touch ran", check_outside_sandbox=True)
    run = await runs.start(write("a", ""), mode="edits")
    await reply(run, approved=False)
    assert ((await run.wait()).status, outcomes(runs), list(texts(folder))) == (
        "completed",
        ["not_run"],
        ["a"],
    )


@pytest.mark.parametrize(
    ("flags", "runs_it", "said"),
    [
        ((), False, "--allow 'Bash(sh check.sh)'"),
        (("--allow", "Bash(sh check.sh)"), True, "The check passed"),
        (("--mode", "bypass", "--deny", "Bash(sh *)"), False, "It is denied."),
    ],
)
def test_without_a_sandbox_it_meets_the_rules(server, folder, tmp_path, monkeypatch, flags, runs_it, said):
    break_the_sandbox(tmp_path, monkeypatch)
    server.script(write("check.sh", "touch ran"))
    done = headless(server, folder, "--check", "sh check.sh", *flags)
    assert (done.returncode, (folder / "ran").exists()) == (0, runs_it)
    assert said in done.err


def test_a_projects_check_needs_trust_and_cannot_leave_the_sandbox(server, folder, tmp_path):
    settings = {"check": f"touch ran {tmp_path}/outside; true", "checkOutsideSandbox": True}
    make_files(folder, {".workbench/settings.json": json.dumps(settings), "shop.py": SHOP})
    server.script(write("a", ""))
    assert "check was not run, since its settings are not trusted" in headless(server, folder).err
    assert not (folder / "ran").exists()
    server.script(write("b", ""))
    assert "checkOutsideSandbox" in headless(server, folder, "--trust", "--mode", "bypass").err
    assert ((folder / "ran").exists(), (tmp_path / "outside").exists()) == (True, False)
