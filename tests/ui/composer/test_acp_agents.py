"""Choosing an ACP agent in the window, and reviewing its work there."""

from tests.support.checks import break_the_sandbox
from tests.support.git import with_lines
from tests.support.waiting import until
from tests.support.window import restarted
from workbench.config.settings import load_settings


def choose(menu, text):
    action = next(action for action in menu.actions() if action.text() == text)
    action.trigger()
    return action


async def test_an_agent_is_chosen_reviewed_and_given_another_model(open_window, home, repository, agent):
    parallel = [
        ["update", "tool_call", {"toolCallId": name, "title": name, "status": "in_progress"}]
        for name in ("One", "Two")
    ]
    ends = [
        ["update", "tool_call_update", {"toolCallId": name, "status": "completed"}] for name in ("One", "Two")
    ]
    agent.script([*parallel, *ends, ["write", "a", with_lines(line2="two", line18="eighteen")], "Written."])
    app = await open_window(flags={})
    await until(lambda: "The agent scripted" in app.labels)
    await app.do("switch-model")
    choose(app["model-menu"], "Agent: scripted")
    app["model-menu"].close()
    await until(lambda: app.current.options.acp == "scripted")
    await app.send("Go.")
    await app.asked()
    assert ("Review 2 changes in 1 file" in app.labels, app["preview-output"].isVisible()) == (True, False)
    await app.do("toggle-hunk")

    app = await restarted(app, open_window, flags={})
    await app.asked()
    assert app["approve"].text() == "Apply 1 of 2"
    await app.do("approve")
    await app.finished()
    assert (repository / "a").read_text() == with_lines(line18="eighteen")
    assert [
        bool(call.result) for message in app.current.conversation.shown for call in message.calls.values()
    ] == [True] * 4
    assert (app["compact"].isEnabled(), "makes its requests itself" in app["compact"].toolTip()) == (
        False,
        True,
    )
    assert await app.current.project.slash_commands() == {"compact": "Shorten."}
    assert any("protocol message" in row for row in app.rows("events"))

    await app.do("switch-model")
    modes, models = (action.menu() for action in app["model-menu"].actions()[:2])
    assert [action.isEnabled() for action in modes.actions()] == [False, True, True]
    choose(models, "Large")
    app["model-menu"].close()
    await app.send("Again.")
    await until(lambda: len(agent.prompts) == 2)
    await app.finished()
    assert (agent.params_of("session/set_config_option")[0]["value"], load_settings(home).acp) == (
        "large",
        "scripted",
    )


async def test_without_an_overlay_the_window_warns_before_the_first_prompt(
    open_window, agent, tmp_path, monkeypatch
):
    break_the_sandbox(tmp_path, monkeypatch)
    app = await open_window(flags={"acp": "scripted"})
    await until(lambda: "scripted writes to your files itself, before any review" in app.labels)
