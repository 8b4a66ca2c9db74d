"""A profile's key command, extra fields and prices."""

import json

import pytest

from tests.support.model_server import Refusal, bash
from tests.support.runs import ask, reply
from workbench.config.settings import save_settings
from workbench.core.errors import SettingsError
from workbench.providers import key_command

# It runs in the home folder, and prints a new key each time.
COUNTING_COMMAND = "echo >> calls; echo $OPENAI_API_KEY-$(wc -l < calls)"


@pytest.fixture(autouse=True)
def plain_login_shell(monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/true")


async def test_a_key_command_runs_again_only_when_its_key_is_refused(runs, server, folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "vault")
    run = await runs.with_profile(baseUrl=server.url, model="m", keyCommand=COUNTING_COMMAND)
    await ask(run)
    server.script(Refusal(401))
    assert (await ask(run)).status == "completed"
    assert [each["authorization"] for each in server.headers] == [f"Bearer vault-{n}" for n in "112"]
    assert not (folder / "calls").exists()


async def test_a_commands_key_is_redacted_and_not_stored(runs, server, folder, home):
    (folder / "leak").write_text("key=from-the-vault\n")
    server.script(bash("cat leak; env | grep -c from-the"))
    run = await runs.with_profile(baseUrl=server.url, model="m", keyCommand="echo from-the-vault")
    await ask(run)
    await ask(run, "Is from-the-vault right?")
    assert "key=[key]\n0" in server.results[0]
    assert "from-the-vault" not in server.bodies[-1].decode() + "".join(
        each.to_json() for each in runs.events
    )


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("echo hidden-output; echo locked hidden-output >&2; exit 3", "ended with status 3 (locked [key])"),
        ("true", "printed nothing"),
        ("echo hidden-output; echo user: me", "printed something other than one key"),
        ("sleep 30", "did not finish in 0.1 s"),
    ],
)
async def test_a_failing_key_command_is_explained(runs, server, monkeypatch, command, problem):
    if command.startswith("sleep"):
        monkeypatch.setattr(key_command, "COMMAND_SECONDS", 0.1)
    error = (await ask(await runs.with_profile(baseUrl=server.url, model="m", keyCommand=command))).error
    assert (error.kind, problem in error.message, server.bodies) == ("auth", True, [])
    assert "hidden-output" not in error.message


async def test_extra_fields_are_merged_into_the_body_that_is_logged(runs, server):
    extra = {"top_k": 20, "stream_options": {"x": 1}, "temperature": None}
    run = await runs.with_profile(baseUrl=server.url, model="m", temperature=1, extraBody=extra)
    await ask(run)
    (body,) = server.requests
    assert (body["top_k"], body["stream_options"]) == (20, {"include_usage": True, "x": 1})
    assert "temperature" not in body
    assert run.log.request_body(1) == server.bodies[0]


@pytest.mark.parametrize("extra", [{"messages": []}, {"stream": False}, {"a": float("nan")}, []])
def test_extra_fields_that_would_break_a_request_are_rejected(home, extra):
    with pytest.raises(SettingsError, match=r"profiles\.work\.extraBody"):
        save_settings(home, profiles={"work": {"extraBody": extra}})


async def test_another_server_gets_neither_the_key_nor_the_fields(runs, server, closed_url, home):
    profile = {"baseUrl": closed_url, "keyCommand": "echo not-for-you", "extraBody": {"top_k": 20}}
    save_settings(home, profiles={"work": profile})
    await runs.complete("Done.", profile="work")
    assert ("authorization" in server.headers[0], "top_k" in server.requests[0]) == (False, False)


async def test_a_project_can_set_neither(runs, server, folder):
    fields = {"keyCommand": "echo from-the-project", "extraBody": {"top_k": 20}}
    (folder / ".workbench").mkdir()
    settings = fields | {"profiles": {"work": fields | {"baseUrl": server.url}}}
    (folder / ".workbench/settings.json").write_text(json.dumps(settings))
    run = await runs.with_profile(baseUrl=server.url, model="m")
    await run.send("Go.")
    await reply(run)  # This trusts the project.
    await run.wait()
    assert ("authorization" in server.headers[0], "top_k" in server.requests[0]) == (False, False)
    assert any("A project cannot choose" in notice.text for notice in runs.of_type("notice"))


async def test_a_profiles_prices_survive_a_resume_and_belong_to_its_model(runs, server, home):
    prices = {"input": 10, "output": 100, "cacheRead": 1}
    run = await runs.with_profile(baseUrl=server.url, model="m", prices=prices)
    await ask(run)
    await run.aclose()
    run = await runs.reopen(run.log.id)
    await ask(run)
    # Each reply has 60 new tokens of input, 40 from the cache, and 10 of output.
    assert [reply.cost for reply in runs.of_type("reply.finished")] == [pytest.approx(0.00164)] * 2
    assert run.options.changed(model="other").prices is None
    settings = save_settings(home)
    for flags in ({"model": "other"}, {"provider": "work", "model": "other"}, {"provider": "ollama"}):
        assert settings.options_with(flags).prices is None
    assert settings.options_with({"provider": "work", "model": "m"}).prices.cache_read == 1


@pytest.mark.parametrize("saved_model", ["", "m", "other"])
def test_a_profiles_context_window_belongs_to_its_model(home, server, saved_model):
    profiles = {"work": {"baseUrl": server.url, "model": "m", "contextWindow": 9000}}
    settings = save_settings(home, profiles=profiles, provider="work", model=saved_model)
    assert settings.options.context_window == (None if saved_model == "other" else 9000)
    for model, window in (("m", 9000), ("other", None)):
        flags = {"provider": "work", "model": model}
        assert settings.options_with(flags).context_window == window
        assert settings.resolved(flags, settings.options)["context_window"] == window
        assert settings.options_with(flags | {"context_window": 5000}).context_window == 5000
