import itertools
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import mcp_server
from tests.support.history import make_files
from tests.support.model_server import Refusal, call
from tests.support.runs import command_line, reply, workbench
from tests.support.waiting import is_running, until, wait_until
from workbench.config.settings import load_settings, save_settings
from workbench.core.rules import Rule
from workbench.core.tool_names import mcp_name
from workbench.policy.rule_matching import matchers_of


def offered(server):
    return {tool["function"]["name"]: tool["function"] for tool in server.requests[-1]["tools"]}


@pytest.fixture
def headless(runs, home):
    save_settings(home, mcp_servers={"my server": mcp_server.settings()})
    runs.engine = runs.new_engine(attended=False)
    return runs


async def test_tools_results_resources_and_prompts(headless):
    names = ["echo", "fail", "media", "resources"]
    calls = [call(f"mcp__my_server__{name}") for name in names] + [
        call("mcp__my_server__resources", uri="notes://a")
    ]
    results = await headless.complete(calls, prompt="/mcp__my_server__greet the whole team")
    finished = headless.of_type("tool.finished")
    assert [event.is_error for event in finished] == [False, True, False, False, False]
    assert [media.media_type for media in finished[2].media] == ["image/png", "audio/wav"]
    assert results[3:] == ["notes://a  Notes", "Noted."]
    assert "Greet the whole team." in headless.server.messages[1]["content"]

    (odd,) = (tool for name, tool in offered(headless.server).items() if "odd" in name)
    assert re.fullmatch(r"[\w-]{1,64}", odd["name"])
    tree = {"type": "object", "properties": {"children": {"type": "array", "items": {}}}}
    assert odd["parameters"] == {"type": "object", "properties": {"root": tree}}
    assert await headless.complete(call(odd["name"], root={})) == ['{"root": {}}']


async def test_a_value_reaches_a_server_with_its_type(headless):
    echo = "mcp__my_server__echo"
    results = await headless.complete(
        call(echo, rows=[1, None]), call(echo, all="$v1", inner=["$v1"], php="$v1 = 2")
    )
    assert json.loads(results[1]) == {
        "all": {"rows": [1, None]},
        "inner": [{"rows": [1, None]}],
        "php": "$v1 = 2",
    }


async def test_they_ask_unless_allowed_and_a_changed_list_is_followed(runs, home, folder):
    save_settings(home, mcp_servers={"a": mcp_server.settings()})
    run = await runs.start("Hello.")
    await run.wait()
    (server,) = runs.engine.services.mcp.servers_of(folder)
    await server.settled.wait()
    gate = runs.server.gate()
    runs.server.script(call("mcp__a__grow", size=1), [gate, call("mcp__a__grow")], call("mcp__a__die"))
    await run.send("Grow.")
    assert (await reply(run, always="run")).proposal.text == '{\n  "size": 1\n}'
    await until(lambda: len(server.tools) == 7)
    run.change_options(allow=["mcp__a__*"])
    gate.set()
    await run.wait()
    assert b"mcp__a__late" in runs.server.bodies[3]
    assert "failed" in runs.server.results[2]
    await until(lambda: server.state == "failed" and "exit code 7" in server.errors)


def test_http_with_headers(server, home, folder, closed_url):
    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_POST(self):
            seen.add(self.headers["authorization"])
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200 if "id" in message else 202)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(mcp_server.answer(message)).encode() if "id" in message else b"")

    seen = set()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.005,), daemon=True).start()
        remote = {
            "url": f"http://127.0.0.1:{http.server_port}/mcp",
            "headers": {"Authorization": "${KIND:-Bearer} ${PASS}"},
        }
        others = {"unset": {"command": "${NO_SUCH_VARIABLE}"}, "off": {"command": "x", "disabled": True}}
        save_settings(home, mcp_servers={"web": remote, **others})
        server.script(call("mcp__web__echo", a=1))
        flags = ["--base-url", server.url, "--model", "m", "--allow", "mcp__web"]
        # A server on this computer is reached directly, whatever the proxy variables say.
        proxies = {"ALL_PROXY": closed_url.replace("http", "socks"), "NO_PROXY": "fd00::/8"}
        done = workbench("run", "Go", *flags, cwd=folder, env={"PASS": "word", **proxies})
        http.shutdown()
    assert (server.results, seen) == (['{"a": 1}'], {"Bearer word"})
    assert re.findall("MCP server .*", done.err) == [
        "MCP server unset failed. The variable NO_SUCH_VARIABLE is not set."
    ]


def alive(pids):
    return [pid for pid in map(int, pids.read_text().split()) if is_running(pid)]


async def test_m2_runs_share_a_server_and_it_ends_with_the_last(runs, home, tmp_path):
    save_settings(home, mcp_servers={"a": mcp_server.settings("parent", tmp_path / "pids")})
    opened = []
    for _ in range(20):
        opened.append(await runs.start("Hello."))
        await opened[-1].wait()
        await until((tmp_path / "pids").exists)
        if len(opened) > 2:
            await opened.pop(0).aclose()
    assert len(alive(tmp_path / "pids")) == len((tmp_path / "pids").read_text().split()) == 2
    for run in opened:
        await run.aclose()
    await until(lambda: not alive(tmp_path / "pids"))


@pytest.mark.parametrize("is_killed", [False, True])
def test_m2_no_server_outlives_workbench(server, home, folder, tmp_path, is_killed):
    save_settings(home, mcp_servers={"a": mcp_server.settings("parent", tmp_path / "pids")})
    server.script([server.gate()] if is_killed else "Done.")
    with subprocess.Popen(
        command_line("run", "Go", "--base-url", server.url, "--model", "m"), cwd=folder
    ) as process:
        wait_until(lambda: server.bodies)
        if is_killed:
            process.kill()
    wait_until(lambda: not alive(tmp_path / "pids"))


@pytest.mark.parametrize(
    ("server", "tool", "rule", "allows"),
    [
        ("gh", "repo.delete", "mcp__gh__repo.delete", True),
        ("gh", "repo.delete", "mcp__gh__repo_delete", False),
        ("gh", "repo.delete", "mcp__gh__repo.*", False),
        ("my.gh", "echo", "mcp__my.gh", True),
        ("my.gh", "echo", "mcp__my.gh__echo", True),
        ("a__b", "echo", "mcp__a__b", False),
        ("s" * 59, "t" * 70, f"mcp__{'s' * 59}", True),
        ("s" * 59, "t" * 70, f"mcp__{'s' * 59}__*", True),
    ],
)
def test_a_rule_fits_a_name_that_had_to_be_changed(folder, server, tool, rule, allows):
    def fits(verdict, name):
        return any(each.is_for(name) for each in matchers_of(Rule(verdict, rule, "", str(folder)), [folder]))

    offered = mcp_name(server, tool)
    assert (fits("deny", offered), fits("allow", offered)) == (True, allows)
    assert not fits("deny", mcp_name("other", tool))


async def test_n15_a_faulty_part_of_a_list_or_a_result_costs_nothing_else(headless, home):
    save_settings(
        home, mcp_servers={"db": mcp_server.settings("untidy"), "bad": {"command": "x", "args": "y"}}
    )
    (result,) = await headless.complete(call("mcp__db__rows"))
    assert result == 'Found 2 rows.\n[A part of type hologram, which cannot be read.]\n[{"id": 1}, {"id": 2}]'
    assert {"mcp__db__rows", "mcp__db__no-schema"} < offered(headless.server).keys()
    notices = " ".join(notice.text for notice in headless.of_type("notice"))
    assert ("db is running. Its prompts could not be listed" in notices, "bad failed" in notices) == (
        True,
        True,
    )
    assert re.search(r"line \d+: mcpServers.bad.args: it must be a list", load_settings(home).notice)


async def test_n17_cwd_a_home_path_and_a_boolean_variable(headless, home, folder, tmp_path):
    (folder / "sub").mkdir()
    entry = mcp_server.settings("more", "~/server.py") | {"cwd": "sub", "env": {"DEBUG": True}}
    save_settings(home, mcp_servers={"a": entry})
    (result,) = await headless.complete(call("mcp__a__where"))
    assert json.loads(result) == {
        "cwd": f"{folder}/sub",
        "args": [f"{tmp_path}/user/server.py"],
        "debug": "true",
    }


async def test_n18_too_many_tools_are_loaded_on_demand_and_rules_still_bind_them(headless, home):
    save_settings(home, mcp_servers={"a": mcp_server.settings("many", 141)})
    refusal = {
        "error": {"message": "Invalid 'tools': array too long. Expected an array with maximum length 128."}
    }
    results = await headless.complete(
        Refusal(400, json.dumps(refusal)),
        call("LoadTools", names=["mcp__a__tool140"], query="tool139"),
        call("CallTool", name="mcp__a__tool140", arguments={"size": "3"}),
        call("CallTool", name="mcp__a__tool7", arguments="{}"),
        call("mcp__a__tool139", size=1),
        call("CallTool", name="Bash", arguments={"command": "true"}),
        deny=["mcp__a__tool7"],
    )
    assert [json.loads(line)["name"] for line in results[0].splitlines()] == [
        "mcp__a__tool140",
        "mcp__a__tool139",
    ]
    assert (results[1], results[3]) == ('{"size": 3}', '{"size": 1}')
    assert (results[2][:7], results[4][:20]) == ("Denied.", "There is no MCP tool")
    assert not [name for name in offered(headless.server) if name.startswith("mcp__")]
    names = headless.server.messages[1]["content"]
    assert ("mcp__a__tool140" in names, "mcp__a__tool7," in names) == (True, False)
    requests = headless.server.requests[1:]
    for earlier, later in itertools.pairwise(requests):
        assert later["tools"] == earlier["tools"]
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]


@pytest.mark.parametrize(("context_window", "is_deferred"), [(10_000, True), (100_000, False)])
async def test_tools_that_take_over_a_tenth_of_the_context_are_deferred(
    headless, home, context_window, is_deferred
):
    save_settings(home, mcp_servers={"a": mcp_server.settings("many", 40)})
    await headless.complete(context_window=context_window)
    tools = offered(headless.server)
    assert ("LoadTools" in tools, "mcp__a__tool0" not in tools) == (is_deferred, is_deferred)


async def test_a_tool_that_a_hook_removes_cannot_be_loaded_or_called(headless, home):
    save_settings(home, mcp_servers={"a": mcp_server.settings("many", 40)})
    hook = "def hide(p): p.tools = [t for t in p.tools if t.name != 'mcp__a__tool1']\n"
    make_files(home.config, {"hooks/hide.py": f"{hook}def register(h): h.register('tool.definition', hide)"})
    calls = [call("LoadTools", names=["mcp__a__tool1"]), call("CallTool", name="mcp__a__tool1")]
    results = await headless.complete(calls, context_window=10_000)
    assert [result[:16] for result in results] == ["There is no tool"] * 2
