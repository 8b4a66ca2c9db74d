"""The model is told of every change of mode."""


def told(runs):
    return [event.text for event in runs.of_type("reminder.added") if event.source == "mode"]


async def go_on(run, mode):
    run.change_options(mode=mode)
    await run.send("Go ahead.")
    await run.wait()


async def test_m1_leaving_plan_mode_is_said_in_so_many_words_also_after_a_restart(runs):
    run = await runs.start(mode="plan")
    await run.wait()
    await run.aclose()
    await go_on(await runs.reopen(run.log.id), "auto")
    assert told(runs)[1].startswith("Plan mode has ended")
    assert "The mode is now auto" in runs.server.messages[-1]["content"]


async def test_each_change_is_told_once_and_an_ordinary_first_mode_not_at_all(runs):
    run = await runs.start(mode="ask")
    await run.wait()
    changes = ["edits", "bypass", "plan", "auto", "ask"]
    for mode in changes:
        await go_on(run, mode)
    await go_on(run, "ask")
    for mode, text in zip(changes, told(runs), strict=True):
        assert ("chosen plan mode" if mode == "plan" else f"The mode is now {mode}.") in text
    assert "sandbox of auto mode no longer holds" in told(runs)[-1]


async def test_a_reworded_reminder_is_not_given_again(runs, monkeypatch):
    run = await runs.start(mode="plan")
    await run.wait()
    monkeypatch.setattr("workbench.agent.builtin.reminders.prompt_text", lambda name: "Other words.")
    await go_on(run, "plan")
    assert len(told(runs)) == 1
