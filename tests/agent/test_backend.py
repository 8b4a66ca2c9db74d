"""A run works with any backend, and with listeners that fail."""

import asyncio

import pytest

from tests.support.waiting import until
from workbench.agent.engine import Engine
from workbench.core import events as ev
from workbench.core.messages import Message
from workbench.core.provider import TokenCount


class EchoBackend:
    """Repeats the prompt, or waits for ever if the prompt says so."""

    runs_claude_code_hooks = False

    def __init__(self, run):
        self._journal = run.journal

    async def connect(self, redact):
        pass

    async def run(self, exchange, task, waiting_question):
        prompt = self._journal.transcript.messages[-1].text
        self._journal.show(ev.TextDelta(text=prompt))
        if prompt == "Wait.":
            await asyncio.Event().wait()
        self._journal.emit(ev.ReplyFinished(message=Message.of("assistant", prompt)))

    def disconnect(self):
        pass

    async def count_tokens(self, options, tool_filter):
        return TokenCount(7, is_estimate=True)


@pytest.fixture
def echo_runs(runs, home, cleanup):
    runs.engine = Engine(home, attended=True, create_backend=EchoBackend)
    cleanup.push_async_callback(runs.engine.aclose)
    return runs


async def test_another_backends_work_is_stored_like_any_run(echo_runs):
    run = await echo_runs.start(prompt="Say this.")
    assert (await run.wait()).status == "completed"
    assert (await run.count_tokens()).tokens == 7
    (reply,) = (await echo_runs.reopen(run.log.id)).log.of_types("reply.finished")
    assert reply.message.text == "Say this."
    assert echo_runs.server.requests == []


async def test_stop_ends_another_backend_and_keeps_what_it_had_said(echo_runs):
    run = await echo_runs.start(prompt="Wait.")
    await until(lambda: echo_runs.of_type("text.delta"))
    run.stop()
    assert (await run.wait()).status == "stopped"
    assert run.last_answer == "Wait."


@pytest.mark.parametrize(("is_essential", "status"), [(False, "completed"), (True, "failed")])
async def test_a_fault_in_a_listener_fails_the_run_only_if_that_is_essential(runs, is_essential, status):
    def listener(event):
        if isinstance(event, ev.TextDelta):
            raise RuntimeError("a widget's fault")

    faults = []
    runs.engine.services.fault_watchers.append(faults.append)
    runs.server.script("Hello.")
    run = await runs.create()
    run.subscribe(listener, is_essential=is_essential)
    await run.send("Go.")
    assert (await run.wait()).status == status
    assert {str(fault) for fault in faults} == {"a widget's fault"}
