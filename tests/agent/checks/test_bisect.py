"""A bisect finds the call after which the check first fails, on overlays."""

import json
import random
from types import SimpleNamespace

import pytest

from tests.support.checks import PYTEST, break_the_sandbox, make_shop
from tests.support.history import make_files, picture, played, rewind, texts
from tests.support.model_server import bash, edit, read, write
from tests.support.runs import ask, workbench
from workbench.agent.checks.bisect import choose_next
from workbench.core.errors import InvalidOperationError


async def bisect(run, command):
    found = await run.checks.bisect(lambda progress: None, command)
    return found, await run.checks.details_of(found.step) if found.step else None


def changing_calls(runs):
    return [event for event in runs.of_type("tool.finished") if event.name != "Read"]


async def test_thirty_calls_of_a_pytest_project_take_at_most_seven_checks(runs, folder):
    make_shop(folder)
    replies = [[f"Step {number}.", write(f"notes/{number}.txt", "A note.\n")] for number in range(30)]
    replies[7] = bash("mkdir -p empty; echo 1 > notes/by-command.txt")
    replies[18] = ["Doubling is too little.", edit("shop.py", "= 2", "= 3")]
    run = await played(runs, read("shop.py"), *replies)
    await run.aclose()
    before = picture(folder)

    done = workbench("runs", "bisect", run.log.id, "--check", PYTEST, "--json")
    *checks, answer = map(json.loads, done.out.splitlines())
    culprit = changing_calls(runs)[18]
    assert (done.returncode, answer["call_id"], answer["seq"]) == (0, culprit.call_id, culprit.seq)
    assert {check["type"] for check in checks} == {"check.finished"}
    assert len(checks) == answer["checks"] <= 7
    assert (answer["words"], "+ RATE = 3" in answer["diff"]) == ("Doubling is too little.", True)
    assert "Check 1 of at most 7" in done.err
    assert picture(folder) == before

    assert workbench("runs", "rewind", run.log.id, "--to", answer["rewind_to"]).returncode == 0
    assert ("RATE = 2" in texts(folder)["shop.py"], len(list(folder.glob("notes/*")))) == (True, 18)


@pytest.mark.parametrize("group_size", [30, 6])
async def test_edits_of_one_reply_are_told_apart(runs, folder, group_size):
    make_files(folder, {"a": "".join(f"line {number}.\n\n" for number in range(30))})
    edits = [
        edit("a", f"line {number}.", "BROKEN" if number == 20 else f"new {number}") for number in range(30)
    ]
    groups = [edits[start : start + group_size] for start in range(0, 30, group_size)]
    run = await played(runs, read("a"), *groups)
    found, details = await bisect(run, "! grep -q BROKEN a")
    assert (found.step.call_id, found.checks <= 7) == (changing_calls(runs)[20].call_id, True)
    (change,) = details.changes
    assert [change.new[hunk.new_start : hunk.new_end] for hunk in change.proposal.hunks] == [["BROKEN\n"]]


@pytest.mark.parametrize("seed", range(5))
def test_any_step_is_found_within_the_promised_number_of_checks(seed):
    rng = random.Random(seed)
    for count in range(1, 70):
        steps = [SimpleNamespace(is_checkpoint=rng.random() < 0.3) for _ in range(count + 1)]
        for culprit in range(1, count + 1):
            good, bad = 0, count
            for tries_left in range((count - 1).bit_length(), 0, -1):
                if bad - good > 1:
                    middle = choose_next(steps, good, bad, tries_left)
                    good, bad = (good, middle) if middle >= culprit else (middle, bad)
            assert (good, bad) == (culprit - 1, culprit)


async def test_each_try_sees_that_checkpoint_and_the_ignored_files_of_now(runs, folder):
    make_files(
        folder, {".gitignore": "deps/\n", "deps/tool": "", "old/file": "1", "run.sh": "", "swap": "file"}
    )
    commands = [
        "rm -r old; ln -s run.sh link",
        "rm swap; mkdir -p swap/in; echo 2 > swap/in/file; chmod 755 run.sh",
        "rm -r swap link; mv run.sh moved.sh; touch broken",
    ]
    describe = "find . -mindepth 1 -printf '%p %y %m\\n' | sort"
    replies = [bash(f"{command}; {describe}") for command in ["true", *commands]]
    run = await played(runs, *replies)
    await bisect(run, f"{describe}; ! test -e broken")
    seen = {event.output for event in runs.of_type("check.finished")}
    assert seen == {result.strip() for result in runs.server.results}


async def test_it_says_when_the_start_fails_or_the_end_passes(runs, folder):
    run = await played(runs, write("a", "1"), write("b", "1"))
    await run.aclose()
    failing = workbench("runs", "bisect", run.log.id, "--check", "echo the cause; false")
    assert ("already fails" in failing.out, "the cause" in failing.out) == (True, True)
    (folder / "broken later").touch()
    passing = workbench("runs", "bisect", run.log.id, "--check", "! test -e 'broken later'", "--json")
    answer = json.loads(passing.out.splitlines()[-1])
    assert [answer[key] for key in ("outcome", "call_id", "seq", "checks")] == [
        "passes_at_end",
        None,
        None,
        1,
    ]


async def test_the_users_own_change_between_two_calls_is_not_blamed_on_a_call(runs, folder):
    run = await played(runs, write("a", "1"))
    (folder / "broken").touch()
    runs.server.script(write("b", "1"))
    await ask(run)
    found, details = await bisect(run, "! test -e broken")
    assert (found.step.call_id, details.rewind_to) == (None, None)
    assert "between the run's calls" in found.step.description
    assert [change.proposal.name for change in details.changes] == ["broken"]


async def test_an_edit_of_an_ignored_file_is_found(runs, folder):
    make_files(folder, {".gitignore": "local.ini\n", "local.ini": "good\n"})
    run = await played(
        runs, read("local.ini"), write("a", ""), edit("local.ini", "good", "bad"), write("b", "")
    )
    found, _ = await bisect(run, "grep -q good local.ini")
    assert found.step.description == "Edit local.ini"


async def test_rewinding_keeps_what_the_same_reply_had_changed_before(runs, folder):
    run = await played(runs, [bash("touch fine"), bash("touch broken")], write("later", ""))
    _, details = await bisect(run, "! test -e broken")
    await rewind(run, details.rewind_to)
    assert list(texts(folder)) == ["fine"]
    assert (await ask(run, "Try another way.")).status == "completed"


async def test_a_secret_that_only_a_checkpoint_has_stays_hidden(runs, folder):
    make_files(folder, {".env": "TOKEN=hidden-value"})
    run = await played(runs, bash("rm .env"))
    found, _ = await bisect(run, "cat .env")
    assert found.outcome == "found"
    assert not any("hidden-value" in event.output for event in runs.of_type("check.finished"))


async def test_work_that_was_rewound_is_not_blamed(runs, folder):
    run = await played(runs, write("a", "BUG"), *(write(f"first{number}", "1") for number in range(4)))
    await rewind(run)
    runs.server.script(write("b", "BUG"))
    await ask(run, "Try again.")
    found, _ = await bisect(run, "! grep -r BUG .")
    assert found.step.description == "Write b"


async def test_it_says_what_is_missing(runs, tmp_path, monkeypatch):
    run = await played(runs, "Nothing to do.")
    with pytest.raises(InvalidOperationError, match="has changed no file"):
        await bisect(run, "true")
    await run.aclose()
    done = workbench("runs", "bisect", run.log.id)
    assert (done.returncode, "--check" in done.err) == (2, True)
    break_the_sandbox(tmp_path, monkeypatch)
    done = workbench("runs", "bisect", run.log.id, "--check", "true")
    assert (done.returncode, "needs the sandbox" in done.err) == (2, True)
