"""Rules bind a tool by what it declares, so a new tool needs no change in the policy."""

import os

import pytest

from tests.support.model_server import call
from tests.support.runs import answer, question
from workbench.agent.project.rule_loader import RuleLoader
from workbench.core.options import Options
from workbench.core.tool import ActionTool, CallTargets, Command, EditResult, Params, ToolOutput
from workbench.policy.permissions import decide, denial_of_tool
from workbench.policy.shell.analysis import ShellEnvironment
from workbench.tools.builtin import BUILT_IN
from workbench.tools.builtin.file_tool import FileTool


class PathParams(Params):
    file_path: str


class Stamp(FileTool[PathParams]):
    """This is all that a new file-editing tool needs, besides its line in BUILT_IN."""

    name = "Stamp"
    description = "Adds a line to the end of a file."
    params = PathParams

    def path(self, args):
        return args.file_path

    def prepare(self, args, file):
        return EditResult((file.data or b"") + b"stamped\n")


class CountBytes(ActionTool[PathParams]):
    name = "CountBytes"
    description = "Says how long a file is."
    params = PathParams
    read_only = True

    def targets(self, args, folder):
        return CallTargets(reads=(folder / args.file_path,))

    async def apply(self, args, targets, context):
        return ToolOutput(f"{targets.reads[0].stat().st_size} bytes")


@pytest.fixture
def runs(runs, monkeypatch):
    monkeypatch.setattr("workbench.tools.builtin.BUILT_IN", (*BUILT_IN, Stamp(), CountBytes()))
    runs.engine = runs.new_engine()
    return runs


def stamp(path):
    return [call("Stamp", file_path=path)]


def decided_by(runs):
    return [event.decided_by for event in runs.of_type("tool.finished")]


@pytest.mark.parametrize(
    "rule", ["Edit(locked/**)", "Write(locked/**)", "Read(locked/**)", "Stamp(locked/**)"]
)
async def test_a_deny_rule_binds_a_new_edit_tool(runs, folder, rule):
    await runs.complete(stamp("locked/a"), stamp("open/a"), "Done.", deny=[rule])
    assert decided_by(runs) == [f"rule:{rule}", "mode:bypass"]
    assert not (folder / "locked").exists()
    assert (folder / "open/a").read_text() == "stamped\n"


async def test_a_bare_deny_rule_binds_a_new_edit_tool(runs, folder):
    await runs.complete(stamp("a"), "Done.", deny=["Edit"])
    assert not (folder / "a").exists()
    assert runs.of_type("tool.finished")[0].is_error


async def test_plan_mode_denies_a_new_edit_tool(runs, folder):
    await runs.complete(stamp("a"), "Done.", mode="plan", allow=["Edit"])
    assert decided_by(runs) == ["mode:plan"]
    assert not (folder / "a").exists()


@pytest.mark.parametrize("rule", ["Edit(locked/**)", "Edit"])
@pytest.mark.parametrize("approved", [True, False])
async def test_an_ask_rule_has_a_new_edit_tool_reviewed(runs, folder, rule, approved):
    run = await runs.start(stamp("locked/a"), "Done.", mode="edits", ask=[rule])
    asked = await question(run)
    assert asked.asked_by == f"rule:{rule}"
    assert [(file.name, len(file.hunks)) for file in asked.proposal.files] == [("locked/a", 1)]
    assert not (folder / "locked").exists()
    await answer(run, approved=approved)
    await run.wait()
    assert (folder / "locked/a").exists() == approved


async def test_an_allow_rule_spares_a_new_edit_tool_its_review(runs, folder):
    run = await runs.start(stamp("open/a"), stamp("b"), "Done.", mode="ask", allow=["Edit(open/**)"])
    asked = await answer(run, [True])
    await run.wait()
    assert [file.name for file in asked.proposal.files] == ["b"]
    assert decided_by(runs) == ["rule:Edit(open/**)", "user"]
    assert (folder / "open/a").read_text() == (folder / "b").read_text() == "stamped\n"


async def test_a_read_rule_binds_a_new_reading_tool(runs, folder):
    for name in ("a.db", "a.txt"):
        (folder / name).write_text("four")
    replies = [[call("CountBytes", file_path=name)] for name in ("a.db", "a.txt")]
    denied, counted = await runs.complete(*replies, "Done.", deny=["Read(*.db)"])
    assert "Read(*.db)" in denied
    assert "4 bytes" not in denied
    assert "4 bytes" in counted


@pytest.fixture
def policy(home, folder):
    return lambda **options: RuleLoader(home, folder, folder).read(Options(**options))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"allow": ["Edit"]}, {"Edit": "allow", "Write": "allow", "Stamp": "allow"}),
        ({"allow": ["Write(a)"]}, {"Edit": "ask", "Write": "allow", "Stamp": "ask"}),
        ({"allow": ["Stamp(a)"]}, {"Edit": "ask", "Write": "ask", "Stamp": "allow"}),
        ({"deny": ["Write"]}, {"Edit": "ask", "Write": "deny", "Stamp": "ask"}),
        ({"deny": ["NotebookEdit(a)"]}, {"Edit": "deny", "Write": "deny", "Stamp": "deny"}),
    ],
)
def test_a_rule_with_one_edit_tools_name(policy, folder, rules, expected):
    targets = CallTargets(writes=(folder / "a",))
    assert {tool: decide(policy(mode="ask", **rules), tool, targets).verdict for tool in expected} == expected


@pytest.mark.parametrize("name", ["Grep", "Glob"])
def test_a_rule_with_a_search_tools_name_binds_no_other_reader(policy, folder, name):
    targets = CallTargets(reads=(folder / "a",))
    tools = ("Read", "Grep", "Glob", "CountBytes")
    denied = [tool for tool in tools if decide(policy(deny=[f"{name}(a)"]), tool, targets).verdict == "deny"]
    assert denied == [name]


def test_a_bare_deny_rule_withholds_every_tool_with_that_access(policy):
    def withheld(rule):
        tools = (*BUILT_IN, Stamp())
        return {tool.name for tool in tools if denial_of_tool(policy(deny=[rule]), tool.name, tool.access)}

    assert withheld("Edit") == {"Edit", "MultiEdit", "Write", "NotebookEdit", "Stamp"}
    assert withheld("Read") == {"Read", "Grep", "Glob"}
    assert withheld("Write") == {"Write"}


@pytest.mark.parametrize("rule", ["Bash(make *)", "Edit(out)", "Read(in)", "WebFetch(domain:a.test)"])
def test_every_target_of_a_call_is_checked(policy, folder, rule):
    targets = CallTargets(
        reads=(folder / "in",), writes=(folder / "out",), command=Command("make all"), domains=("a.test",)
    )
    start = ShellEnvironment(folder, os.environ["PATH"], has_sandbox=False)
    assert decide(policy(mode="bypass"), "Build", targets, start).verdict == "allow"
    decision = decide(policy(mode="bypass", deny=[rule]), "Build", targets, start)
    assert (decision.verdict, str(decision.by)) == ("deny", f"rule:{rule}")
