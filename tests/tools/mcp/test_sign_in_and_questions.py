"""Signing in to a server that is built with the official SDK, and answering its questions."""

import urllib.request
import webbrowser

import pytest
from mcp import types

from tests.support import mcp_server
from tests.support.model_server import call
from tests.support.runs import ask, question, reply, workbench
from tests.support.sdk_mcp_server import Accounts, serving
from tests.support.waiting import until
from workbench.config.settings import load_settings, save_settings
from workbench.core.proposals import Answer
from workbench.tools.mcp.elicitation import elicit

ADD = call("mcp__shop__add", a=1, b=2)


@pytest.fixture
def accounts(home):
    accounts = Accounts()
    with serving(accounts) as url:
        save_settings(home, mcp_servers={"shop": {"url": url}})
        yield accounts


@pytest.fixture
def open_server(home):
    with serving() as url:
        save_settings(home, mcp_servers={"shop": {"url": url}})
        yield


@pytest.fixture
def browser(monkeypatch):
    opened = []

    def visit(url):
        opened.append(url)
        urllib.request.urlopen(url).close()

    monkeypatch.setattr(webbrowser, "open", visit)
    return opened


async def connected(runs, state="ready", **options):
    run = await runs.start("Hello.", mode="bypass", **options)
    await run.wait()
    (server,) = runs.engine.services.mcp.servers_of(runs.folder)
    await server.settled.wait()
    assert server.state == state, server.problem
    return run, server


async def result_of(runs, run, made):
    runs.server.script(made)
    await ask(run)
    return runs.server.results[-1]


async def test_sign_in_refresh_revocation_and_sign_out(accounts, runs, keyring, browser, home):
    run, server = await connected(runs, "signed out")
    assert browser == []
    await server.sign_in()
    await until(lambda: server.state == "ready")
    assert (await result_of(runs, run, ADD), len(browser)) == ("3", 1)
    (token,) = accounts.access
    assert token in "".join(keyring.values())
    assert not [
        path for path in home.data.rglob("*") if path.is_file() and token.encode() in path.read_bytes()
    ]

    accounts.access.clear()
    assert (await result_of(runs, run, ADD), accounts.refreshes) == ("3", 1)

    await accounts.revoke_token(None)
    assert "has to sign in to the MCP server shop" in await result_of(runs, run, ADD)
    assert (server.state, len(browser)) == ("signed out", 1)
    await server.sign_in()
    await until(lambda: server.state == "ready")

    await server.sign_out()
    await until(lambda: server.state == "signed out")
    assert (keyring, accounts.access, accounts.refresh) == ({}, {}, {})


async def test_a_later_headless_run_uses_the_saved_tokens(accounts, runs, keyring, browser):
    _, server = await connected(runs, "signed out")
    await server.sign_in()
    await until(lambda: server.state == "ready")
    runs.engine = runs.new_engine(attended=False)
    assert await runs.complete(ADD) == ["3"]


async def test_without_a_keyring_the_sign_in_lasts_for_the_process_and_says_so(accounts, runs, browser):
    _, server = await connected(runs, "signed out")
    await server.sign_in()
    await until(lambda: server.state == "ready")
    assert "lasts until you quit" in server.problem
    await server.sign_out()


def test_headless_it_says_what_to_do(accounts, server, folder, home):
    url = load_settings(home).mcp_servers["shop"].url
    save_settings(
        home,
        mcp_servers={"shop": {"url": url}, "keyed": {"url": url, "headers": {"Authorization": "Bearer old"}}},
    )
    done = workbench("run", "Go", "--base-url", server.url, "--model", "m", cwd=folder, env={})
    assert done.returncode == 0
    assert "shop needs you to sign in. In the window, open File → MCP servers" in done.err
    assert "keyed failed. It refused the request with HTTP 401. Check the token" in done.err


async def test_a_form_is_asked_field_by_field(open_server, runs):
    run, _ = await connected(runs)
    runs.server.script(call("mcp__shop__book"))
    await run.send("Book.")
    first = await reply(run, note="12")
    assert (first.proposal.title, first.proposal.about) == ("The MCP server shop asks", "question")
    assert "Tell me about the booking." in first.proposal.text
    assert "it must be from 1 to 8" in (await reply(run, note="4")).proposal.text
    assert (await reply(run, note="terrace")).proposal.choices == ("inside", "terrace")
    await reply(run, approved=False)
    await run.wait()
    assert runs.server.results == ["seats=4 place='terrace' is_birthday=False"]

    runs.server.script(call("mcp__shop__book"))
    await run.send("Again.")
    await reply(run, approved=False)
    await run.wait()
    assert runs.server.results[-1] == "decline"


async def test_with_nobody_there_the_question_is_cancelled_and_the_model_is_told(open_server, runs):
    runs.engine = runs.new_engine(attended=False)
    (result,) = await runs.complete(call("mcp__shop__book"))
    assert result.startswith("cancel\n[The server had a question, and nobody is there")


async def test_roots_and_instructions(open_server, runs, folder, tmp_path):
    (tmp_path / "more").mkdir()
    run, _ = await connected(runs, added_folders=[str(tmp_path / "more")])
    assert (
        await result_of(runs, run, call("mcp__shop__roots"))
        == f"{folder.as_uri()} {(tmp_path / 'more').as_uri()}"
    )
    assert runs.server.bodies[-1].count(b"Book before noon.") == 1


async def test_an_older_server_asks_twice_and_stop_ends_its_question(runs, home):
    save_settings(home, mcp_servers={"old": mcp_server.settings("more")})
    run, _ = await connected(runs)
    runs.server.script(call("mcp__old__confirm"), call("mcp__old__confirm"))
    await run.send("Go.")
    await reply(run, note="Yes")
    await reply(run, note="No")
    await question(run)
    assert runs.server.results == ['[{"action": "accept", "content": {}}, {"action": "decline"}]']
    run.stop()
    assert ((await run.wait()).status, run.question) == ("stopped", None)


async def test_a_call_whose_server_was_asking_is_not_made_again_after_a_restart(open_server, runs):
    run, _ = await connected(runs)
    runs.server.script(call("mcp__shop__book"))
    await run.send("Book.")
    await question(run)
    await run.aclose()
    run = await runs.reopen(run.log.id)
    await run.resume()
    await run.wait()
    assert runs.server.results[-1].startswith("Outcome unknown")


@pytest.mark.parametrize("required", [["confirm"], []])
async def test_skipping_never_says_yes(required):
    async def skip(proposal):
        return Answer(approved=False)

    form = {"type": "object", "properties": {"confirm": {"type": "boolean", "default": True}}}
    request = types.ElicitRequestFormParams(
        message="Drop it?", requested_schema=form | {"required": required}
    )
    assert (await elicit("db", request, skip)).action == "decline"


@pytest.mark.parametrize(
    ("field", "clicked", "value"),
    [
        ({"type": "string", "enum": ["mb", "MB"]}, "MB", "MB"),
        ({"type": "string", "enum": ["1", "2"], "enumNames": ["0", "1"]}, "1", "2"),
        ({"type": "array", "items": {"enum": ["Paris, Texas", "Paris"]}}, "Paris, Texas", ["Paris, Texas"]),
    ],
)
async def test_the_server_gets_the_choice_that_was_clicked(field, clicked, value):
    answers = iter([Answer(approved=True, note=clicked), Answer(approved=False)])

    async def click(proposal):
        assert clicked in proposal.choices
        return next(answers)

    form = {"type": "object", "properties": {"which": field}}
    request = types.ElicitRequestFormParams(message="Which?", requested_schema=form)
    assert (await elicit("db", request, click)).content == {"which": value}
