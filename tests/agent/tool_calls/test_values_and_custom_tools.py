"""Repeated reads, values in the arguments of custom tools, and the strict guards that watch such tools."""

import base64
import json

import pytest

from tests.support.history import make_files, played, rewind, texts
from tests.support.mcp_server import PNG
from tests.support.model_server import bash, call, read, write
from tests.support.runs import ask
from workbench.agent.user_tasks import Compact

TEXT = "".join(f"line {number}\n" for number in range(40))
TOOLS = """
from pydantic import BaseModel
from workbench.tools import ToolResult

class Args(BaseModel):
    count: int = 0
    rate: float = 0
    options: dict = {}
    label: str = ""
    content: str = ""

def register(tools):
    tools.register(lambda args: args.model_dump(exclude_unset=True), name="show", parameters=Args)
    tools.register(lambda: 4217, name="total")
    tools.register(lambda: ToolResult("A chart.", images=["chart.png"]), name="chart")
"""


@pytest.fixture(autouse=True)
def files(home, folder):
    make_files(home.config, {"tools/mine.py": TOOLS})
    make_files(folder, {"a": TEXT})


def are_pointers(runs):
    return [result.startswith("The file is unchanged") for result in runs.server.results]


async def test_a_repeated_read_is_a_pointer_and_still_a_value(runs, folder):
    await runs.complete(read("a"), read("a"), write("b", "$v2"), bash("echo more >> a"), read("a"))
    assert are_pointers(runs) == [False, True, False, False, False]
    assert texts(folder)["b"] == TEXT


async def test_the_loop_guard_sees_the_repeat(runs):
    await runs.complete(*[read("a")] * 3)
    assert [event.name for event in runs.of_type("guard.fired")] == ["same-call"]


async def test_after_a_rewind_or_a_compaction_the_text_comes_again(runs):
    run = await played(runs, read("a"), bash("echo 4217"))
    first_end = run.log.of_types("run.finished")[0].seq
    await ask(run)
    await rewind(run, to=first_end, files=False)
    runs.server.script(read("a"))
    await ask(run)
    assert not are_pointers(runs)[-1]

    await run.name_value(2, "total")
    runs.server.script("A summary.", read("a"))
    await run.resume(Compact(""))
    await run.wait()
    await ask(run)
    assert are_pointers(runs) == [False]
    told = runs.server.messages[1]["content"]
    assert ("$v1, from Read a: 1 line 0" in told, "$v2 ($total), from Bash: 4217" in told) == (True, True)


async def test_a_value_gets_its_parameters_type_and_can_stand_inside_a_string(runs, folder):
    results = await runs.complete(
        [bash("echo 42"), bash("""echo '{"deep": [1]}'"""), call("total")],
        call("show", count="$v1", rate="$v1", options="$v2", label="$v3"),
        call("show", label="${v1} of ${v3}, ${HOME}", content="`${v1}`"),
        call("show", count="$v2"),
        call("show", label="${v99}"),
        [bash("v1=own; echo ${v1}"), write("b", "${v1}")],
    )
    assert json.loads(results[3]) == {"count": 42, "rate": 42.0, "options": {"deep": [1]}, "label": "4217"}
    assert json.loads(results[4]) == {"label": "42 of 4217, ${HOME}", "content": "`${v1}`"}
    assert (results[5][:13], results[6]) == (
        "Bad arguments",
        "Not run: no result of this run is labelled $v99.",
    )
    assert (results[7], texts(folder)["b"]) == ("own", "${v1}")


@pytest.mark.parametrize(
    ("guards", "then", "is_pointed_out"),
    [("strict", "ls", True), ("strict", "echo 4217", False), ("smooth", "ls", False)],
)
async def test_strict_guards_point_out_an_unused_result(runs, guards, then, is_pointed_out):
    await runs.complete(call("total"), bash("pwd"), bash(then), guards=guards)
    assert (b"has not been used: $v1 from total" in runs.server.bodies[-1]) == is_pointed_out


async def test_strict_guards_stop_a_number_that_appeared_nowhere(runs):
    calls = [call("show", rate=1200.5, count=3), call("show", rate=987654.25), bash("echo 987654.25")]
    results = await runs.complete(*calls, prompt="The price is 1,200.50.", guards="strict")
    assert [result.startswith("Not run: 987654.25 has appeared nowhere") for result in results] == [
        False,
        True,
        False,
    ]


async def test_a_custom_tool_can_return_an_image(runs, folder):
    assert "missing, or is no image" in (await runs.complete(call("chart")))[0]
    (folder / "chart.png").write_bytes(base64.b64decode(PNG))
    await runs.complete(call("chart"))
    assert PNG.encode() in runs.server.bodies[-1]
