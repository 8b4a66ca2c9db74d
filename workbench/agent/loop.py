"""The loop: ask the model, run its calls, and repeat until it answers without any."""

from collections.abc import Awaitable, Callable, Collection
from itertools import count

from workbench.agent.calls import CallPath
from workbench.agent.journal import Journal
from workbench.agent.parts import Parts
from workbench.agent.reminders import remind
from workbench.agent.replies import Connection, hook_fields, request_reply
from workbench.agent.trust import load_folder_setup
from workbench.core import events as ev
from workbench.core.errors import ProviderError
from workbench.core.words import cost_text
from workbench.hooks import HookEvent

# Anything with an effect syncs the log anyway. This bounds its write-ahead file in a run that only reads.
_TURNS_BETWEEN_SYNCS = 50


async def work(
    parts: Parts,
    calls: CallPath,
    connect: Callable[[], Awaitable[Connection]],
    prompts: list[str],
    chosen: Collection[str],
) -> ev.Ending:
    """One exchange. `prompts` are already in the log. Stop is a cancellation of this."""

    async def connected() -> Connection:
        """No call runs before this, since only the provider knows the keys to hide."""
        connection = await connect()
        parts.redactors.add(connection.provider.redacted)
        return connection

    journal, hooks = parts.journal, parts.hooks
    await parts.checkpoints.close_late()
    left_waiting = journal.transcript.question
    await load_folder_setup(parts, chosen)
    if journal.transcript.open_calls:  # Only on resuming a run in which an approval was waiting.
        await connected()
        await calls.run_open_calls(left_waiting)
    was_empty = False
    for turn in count(1):
        await hooks.settle()
        if journal.transcript.is_complete and not journal.summary.queued:
            return "completed"
        if limit := _limit_reached(journal, turn):
            journal.emit(ev.Notice(text=limit))
            return "limit"

        for text in prompts + pick_up_queued(journal):
            await hooks.consult(HookEvent.USER_MESSAGE, user_message=text)
        prompts = []
        if journal.transcript.messages[-1].role == "assistant" and not journal.transcript.is_paused:
            journal.emit(
                ev.ReminderAdded(source="resume", text="Your reply was interrupted. Go on from there.")
            )

        await remind(parts, is_first_turn=turn == 1)
        reply = await request_reply(parts, await connected())
        _report_trouble(journal, reply, was_empty)
        was_empty = reply.message.is_empty
        await calls.run_open_calls()
        hooks.notify(HookEvent.POST_TURN, **hook_fields(reply))
        if turn % _TURNS_BETWEEN_SYNCS == 0:
            await journal.sync()
    raise AssertionError("turns never run out")


def _limit_reached(journal: Journal, turn: int) -> str:
    summary, options = journal.summary, journal.summary.options
    if options.max_cost and (summary.cost or 0) >= options.max_cost:
        return (
            f"This run has cost {summary.listed.cost_text}, and its limit is {cost_text(options.max_cost)}."
        )
    return (
        f"The limit of {options.max_turns} turns was reached."
        if options.max_turns and turn > options.max_turns
        else ""
    )


def pick_up_queued(journal: Journal) -> list[str]:
    queued = journal.summary.queued
    for message in queued:
        journal.emit(ev.UserMessage(message=message, queued=True))
    return [message.text for message in queued]


def _report_trouble(journal: Journal, reply: ev.ReplyFinished, was_empty: bool) -> None:
    if reply.truncated:
        journal.emit(ev.Notice(text="The server cut this reply off, at its output limit or by a filter."))
    if reply.paused or not reply.message.is_empty:
        return
    if was_empty:
        raise ProviderError(
            "empty_reply", "The model sent two empty replies; resume, or choose another model."
        )
    journal.emit(ev.Notice(text="The model sent an empty reply and is asked once more."))
    journal.emit(ev.ReminderAdded(source="empty", text="Your reply was empty. Answer, or call a tool."))
