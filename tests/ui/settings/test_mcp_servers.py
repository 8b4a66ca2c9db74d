"""Adding MCP servers in the settings, and seeing their state."""

import subprocess
import sys
import urllib.request
import webbrowser
from pathlib import Path

from tests.support import mcp_server
from tests.support.model_server import call
from tests.support.sdk_mcp_server import Accounts, serving
from tests.support.waiting import until
from tests.support.window import cells
from workbench.config.settings import load_settings, save_settings
from workbench.tools.mcp import connection as mcp_servers


async def test_slow_and_broken_servers_hold_nothing_up_and_each_shows_its_state(
    open_window, server, home, tmp_path, monkeypatch
):
    kinds = {
        "good": (),
        "silent": ("silent",),
        "slow": ("slow", tmp_path / "woken"),
        "broken": ("broken", tmp_path / "token"),
    }
    save_settings(
        home, mcp_servers={name: mcp_server.settings(*arguments) for name, arguments in kinds.items()}
    )
    app = await open_window("At once.", prompt="Go")
    await app.shows("At once.")
    await app.do("servers")

    async def states(*wanted):
        await until(lambda: [row[1] for row in cells(app["server-list"])] == list(wanted))

    await states("Ready", "Starting", "Starting", "Failed")
    app.click_row("server-list", 3)
    await until(lambda: "The token is missing." in app["server-output"].toPlainText())
    for name in ("woken", "token"):
        (tmp_path / name).touch()
    app.click("Retry")
    await states("Ready", "Starting", "Ready", "Ready")
    monkeypatch.setattr(mcp_servers, "START_SECONDS", 0.2)
    app.click_row("server-list", 1)
    app.click("Retry")
    await states("Ready", "Failed", "Ready", "Ready")
    assert "did not answer" in app["server-output"].toPlainText()
    app["settings-dialog"].close()
    await app.send("And now?")
    await app.shows("Done.")
    assert b"mcp__slow__echo" in server.bodies[-1]


async def test_the_real_git_and_time_servers_work_through_the_approval(open_window, server, folder, home):
    subprocess.run("git init -q && touch draft.txt", shell=True, cwd=folder, check=True)
    status = call("mcp__git__git_status", repo_path=str(folder))
    converting = call(
        "mcp__time__convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"
    )
    app = await open_window([status, converting])
    await app.do("servers")
    for number, name in enumerate(("git", "time"), 1):
        app["server-name"].setText(name)
        app["server-start"].setText(f"'{Path(sys.executable).with_name(f'mcp-server-{name}')}'")
        app.click("Add the server")
        await until(
            lambda number=number: len(cells(app["server-list"])) == number and not app["server-name"].text()
        )
    await until(lambda: [row[1] for row in cells(app["server-list"])] == ["Ready", "Ready"], 40)
    assert list(load_settings(home).mcp_servers) == ["git", "time"]
    app["settings-dialog"].close()
    await app.send("Go")
    for name in (status.name, converting.name):
        await until(lambda name=name: f"Call {name}?" in app.labels)
        await app.do("approve")
    await app.finished()
    assert ("draft.txt" in server.results[0], "T21:00:00+09:00" in server.results[1]) == (True, True)


async def test_signing_in_answering_the_servers_question_and_signing_out(
    open_window, server, home, keyring, monkeypatch
):
    monkeypatch.setattr(webbrowser, "open", lambda url: urllib.request.urlopen(url).close())
    with serving(Accounts()) as url:
        save_settings(home, mcp_servers={"shop": {"url": url}}, permissions={"allow": ["mcp__shop"]})
        app = await open_window(call("mcp__shop__book"))

        async def press(button, before, after):
            await app.do("servers")
            await until(lambda: [row[1] for row in cells(app["server-list"])] == [before])
            app.click_row("server-list", 0)
            app.click(button)
            await until(lambda: cells(app["server-list"])[0][1] == after)
            app["settings-dialog"].close()

        await press("Sign in", "Signed out", "Ready")
        await app.send("Book a table.")
        await app.asked()
        for number, answer in enumerate(("2", "inside", "yes"), 1):
            await until(lambda number=number: len(app.run.log.of_types("approval.requested")) == number)
            await app.asked()
            await app.send(answer)
        await app.finished()
        assert server.results == ["seats=2 place='inside' is_birthday=True"]
        await press("Sign out", "Ready", "Signed out")
        assert keyring == {}
