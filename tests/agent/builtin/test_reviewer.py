"""A subagent that can only read reviews the changes, and its answer becomes findings."""

import pytest

from tests.support.history import make_files, played, texts
from tests.support.model_server import bash, write
from workbench.agent.builtin.reviewer import findings_in
from workbench.agent.user_tasks import ReviewChanges
from workbench.workspace.file_change import FileChange


def new_file(folder, name, text="one\ntwo\nthree\n"):
    return FileChange.propose(str(folder / name), name, None, "utf-8", None, {"": text.encode()})


@pytest.mark.parametrize(
    ("answer", "found"),
    [
        (
            "a.py:2: Wrong.\nsrc/b.py:1-2: Also wrong.",
            [(2, ("two",), "Wrong."), (1, ("one", "two"), "Also wrong.")],
        ),
        (
            "I found:\n\n1. **`a.py:3`** – Off by one,\n   as in src/b.py:1.\n"
            "2. `a.py:1`: Slow.\n\nThat is all.",
            [(3, ("three",), "Off by one, as in src/b.py:1."), (1, ("one",), "Slow.")],
        ),
        ("### a.py:L2\n\nIt leaks.\nClose it.\n\n### Summary\nFine.", [(2, ("two",), "It leaks. Close it.")]),
        ("- The loop in a.py:2 never ends.", [(2, ("two",), "The loop in a.py:2 never ends.")]),
        ("a.py:99: Past the end.", [(99, (), "Past the end.")]),
        ("a.py:1: Renamed.\ncaller.py:4: Now broken.", [(1, ("one",), "Renamed."), (4, (), "Now broken.")]),
        ("I found nothing to change.", []),
    ],
)
def test_findings_are_read_from_untidy_answers(folder, answer, found):
    make_files(folder, {"caller.py": ""})
    findings = findings_in(answer, folder, [new_file(folder, "a.py"), new_file(folder, "src/b.py")])
    assert [(finding.line, finding.lines, finding.text) for finding in findings] == found


async def test_the_reviewer_can_only_read_and_is_not_shown_a_denied_file(runs, folder):
    make_files(folder, {"a.py": "one\n"})
    run = await played(runs, "Hello.")
    run.change_options(deny=("Read(private.txt)",))
    runs.server.script([write("b", ""), bash("touch c")], "a.py:1: Wrong.")
    await run.resume(
        ReviewChanges([new_file(folder, "a.py", "one\n"), new_file(folder, "private.txt", "PRIVATE")])
    )
    assert (await run.wait()).status == "completed"

    request = runs.server.requests[1]
    assert [tool["function"]["name"] for tool in request["tools"]] == ["Read", "Glob", "Grep"]
    assert "    1 + one" in request["messages"][1]["content"]
    assert (b"PRIVATE" in b"".join(runs.server.bodies), list(texts(folder))) == (False, ["a.py"])
    assert [finding.text for finding in runs.of_type("review.finished")[0].findings] == ["Wrong."]
    await run.send("Go on.")
    await run.wait()
    assert b"Wrong." not in runs.server.bodies[-1]


async def test_a_review_leaves_a_run_at_its_limit(runs, folder):
    run = await runs.start(write("a.py", "one\n"), mode="edits", check="false")
    await run.wait()
    await run.resume(ReviewChanges([new_file(folder, "a.py")]))
    assert (await run.wait()).status == "limit"
