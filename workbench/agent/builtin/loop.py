"""The agent loop: compact if due, request a reply, run its calls, and repeat until a reply has none."""

from dataclasses import dataclass
from itertools import count

from workbench.agent.builtin.compaction import MAX_OVERFLOW_RETRIES, Compactor
from workbench.agent.builtin.model_client import ModelClient, hook_fields
from workbench.agent.builtin.prompt_intake import PromptIntake
from workbench.agent.builtin.reminders import Reminders
from workbench.agent.checks.finishing import Finishing
from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.guard_runner import GuardRunner
from workbench.agent.tool_calls.pipeline import ToolPipeline
from workbench.core import events as ev
from workbench.core.errors import ProviderError, TokenLimitError
from workbench.hooks import HookEvent
from workbench.providers.errors import refusal_error
from workbench.util.text import pluralize

# Anything with an effect syncs the log anyway. This bounds its write-ahead file in a run that only reads.
_TURNS_BETWEEN_SYNCS = 50


class TurnLimitError(Exception):
    """A subagent has had all the turns that its definition gives it."""


@dataclass
class AgentLoop:
    """The loop of the main agent, or of one subagent, for one exchange."""

    journal: Journal
    hooks: HookRunner
    guards: GuardRunner
    prompts: PromptIntake
    compactor: Compactor
    reminders: Reminders
    model: ModelClient
    pipeline: ToolPipeline
    finishing: Finishing
    _was_last_reply_empty: bool = False

    async def run(self) -> None:
        """Runs until the agent is done. Stop cancels this, and a guard or a hook raises HaltError."""
        for turn in count(1):
            if await self._is_done(is_first_turn=turn == 1):
                return
            self._check_turn_limit(turn)
            await self.hooks.refresh()
            await self.prompts.take_in()
            await self.guards.before_turn(self.journal)

            await self.compactor.compact_if_due()
            reply = await self._request_reply(is_first_turn=turn == 1)
            await self.pipeline.run_open_calls()

            self.hooks.start_observers(HookEvent.POST_TURN, **hook_fields(reply))
            if turn % _TURNS_BETWEEN_SYNCS == 0:
                await self.journal.sync()

    def _check_turn_limit(self, turn: int) -> None:
        started_by = self.journal.transcript.started_by
        if started_by and started_by.max_turns and turn > started_by.max_turns:
            raise TurnLimitError(f"It was stopped at its limit of {pluralize(started_by.max_turns, 'turn')}.")

    async def _request_reply(self, *, is_first_turn: bool) -> ev.ReplyFinished:
        """Requests the next reply. If the request seems too long for the server, compacts and tries again."""
        overflows = 0
        has_guessed = False
        while True:
            await self.reminders.add(is_first_turn=is_first_turn)
            try:
                reply = await self.model.request_reply()
            except TokenLimitError as error:
                overflows += 1
                if overflows > MAX_OVERFLOW_RETRIES:
                    raise
                if not await self.compactor.compact_after_overflow(error, is_repeated=overflows > 1):
                    raise
            except ProviderError as error:
                may_be_too_long = error.is_unexplained or error.kind == "request_too_large"
                if has_guessed or not may_be_too_long:
                    raise
                has_guessed = True
                if not await self.compactor.compact_after_unexplained_error():
                    raise
            else:
                self._check_reply(reply)
                return reply

    def _check_reply(self, reply: ev.ReplyFinished) -> None:
        """Reports a reply that is cut off or empty, or that has a call in the middle of its text.

        Raises ProviderError for one that was refused, and for the second empty one in a row.
        """
        if reply.refusal:
            raise refusal_error(reply.refusal)
        if reply.truncated:
            self.journal.emit(ev.Notice(text="The server cut this reply off at its output limit."))
        if reply.unrun_call:
            text = f"The reply holds what looks like a call of {reply.unrun_call}."
            text += " It was not run, since more text follows it."
            self.journal.emit(ev.Notice(text=f"{text} If it was meant, tell the model to go on."))
            self.journal.emit(ev.ReminderAdded(source="bad call", text=text))
        if reply.message.is_empty and not reply.paused and not reply.partial:
            self._ask_again_after_empty_reply(reply)
        self._was_last_reply_empty = reply.message.is_empty

    def _ask_again_after_empty_reply(self, reply: ev.ReplyFinished) -> None:
        if reply.truncated:
            problem = (
                "The model spent its whole output limit on thinking twice; raise it, or lower the thinking."
            )
            reminder = "You reached your output limit while thinking. Think less, and answer or call a tool."
        else:
            problem = "The model sent two empty replies; resume, or choose another model."
            reminder = "Your reply was empty. Answer, or call a tool."
        if self._was_last_reply_empty:
            raise ProviderError("empty_reply", problem)
        self.journal.emit(ev.Notice(text="The model sent an empty reply and is asked once more."))
        self.journal.emit(ev.ReminderAdded(source="empty", text=reminder))

    async def _is_done(self, *, is_first_turn: bool) -> bool:
        """Finishes what is left of the last turn, and says whether there is no need for another."""
        await self.hooks.wait_for_observers()
        self.hooks.raise_if_halted()
        if self.journal.transcript.requested_compaction:
            await self.compactor.compact_if_due()
        return await self.finishing.is_done(is_first_turn=is_first_turn)
