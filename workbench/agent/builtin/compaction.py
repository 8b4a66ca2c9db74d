"""Replaces older turns by a summary, so that a long run fits its model's context window."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.agent.builtin.connection import ModelConnection
from workbench.agent.builtin.model_client import ModelClient
from workbench.agent.builtin.summary import request_summary, summary_message
from workbench.agent.history.file_history import changed_paths
from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.state.journal import Journal
from workbench.core import events as ev
from workbench.core.errors import ProviderError, TokenLimitError
from workbench.core.messages import Message, ToolResultBlock
from workbench.core.provider import CHARACTERS_PER_TOKEN
from workbench.store.blobs import Blobs
from workbench.workspace.search.list_files import format_list

MAX_OVERFLOW_RETRIES = 3

# No model's context is smaller than this, so a shorter request cannot have overflowed.
_SMALLEST_CONTEXT_TOKENS = 4096

# These are shares of the context window.
# The latest turns stay as they are, up to this much.
_KEPT_SHARE = 0.15
# A summary of less than this, such as little more than the last summary, frees nothing.
_MIN_SUMMARISED_SHARE = 0.2
# One skill, or one file of instructions, is kept word for word up to this size.
_MAX_PINNED_SHARE = 0.25
# The window is at most this full after a compaction.
_MAX_SHARE_AFTERWARDS = 0.7

# When the user compacts and the window is unknown, it is taken to be this many times the context's size.
_ASSUMED_HEADROOM = 4
_MAX_LISTED_FILES = 200
_MIN_USEFUL_RESULT_LENGTH = 300
_CUT_OFF_NOTE = "\n[Cut off here, to fit your context. Ask for less at a time.]"


@dataclass
class Compactor:
    journal: Journal
    model: ModelClient
    hooks: HookRunner
    blobs: Blobs
    # After a failure, it tries again only when the context has grown to this many tokens.
    _retry_at_tokens: int = 0

    async def compact_if_due(self) -> None:
        """Compacts if the user has asked for it, or if the context is nearly full."""
        transcript = self.journal.transcript
        window = await self._context_window(await self.model.connect())
        if requested := transcript.requested_compaction:
            window = window or _ASSUMED_HEADROOM * await self._estimate_tokens()
            await self._compact("manual", window, focus=requested.focus)
            return
        if not window or transcript.is_compaction_undone or transcript.is_paused:
            return
        tokens = await self._estimate_tokens()
        is_due = tokens >= max(window * self.model.options.compact_at / 100, self._retry_at_tokens)
        if is_due and not await self._compact("auto", window):
            self._retry_at_tokens = tokens + window // 20

    async def compact_after_overflow(self, error: TokenLimitError, *, is_repeated: bool) -> bool:
        """Compacts after the server has refused a request as too long. Returns False if it could not."""
        connection = await self.model.connect()
        # Whatever the window was thought to be, it is smaller than that request.
        tokens = await self._estimate_tokens()
        window = min(await self._context_window(connection) or tokens, error.context_window or tokens, tokens)
        has_replies = any(message.role == "assistant" for message in self.journal.transcript.messages)
        if not await self._compact("overflow", window, is_last_resort=is_repeated or not has_replies):
            return False
        await connection.provider.remember_overflow(window)
        return True

    async def compact_after_unexplained_error(self) -> bool:
        """Compacts if the failed request has outgrown the last good one, in case its size was the cause.

        That is only a guess, so nothing is concluded about the context window.
        """
        transcript = self.journal.transcript
        failed = transcript.last_request
        answered = transcript.last_answered_request
        tokens = await self._estimate_tokens()
        has_grown = failed and answered and failed.model == answered.model and failed.size > answered.size
        if not has_grown or tokens < _SMALLEST_CONTEXT_TOKENS:
            return False
        return await self._compact("overflow", tokens)

    async def _context_window(self, connection: ModelConnection) -> int | None:
        if connection.known_context_window:
            return connection.known_context_window
        answered = self.journal.transcript.last_answered_request
        if answered and (answered.model, answered.url) != (connection.options.model, connection.provider.url):
            # The run's last known window is that of another model.
            return (await asyncio.shield(connection.load_prices())).context_window
        if self.model.option_overrides:
            return None
        _, last_known = self.journal.summary.context
        return last_known

    async def _estimate_tokens(self) -> int:
        """Returns the larger of two estimates: from the characters, and from the server's last count."""
        fixed_characters = await self.model.count_fixed_characters()
        transcript = self.journal.transcript
        estimate = (fixed_characters + transcript.characters) // CHARACTERS_PER_TOKEN
        added_since = (transcript.characters - transcript.last_usage.characters) // CHARACTERS_PER_TOKEN
        return max(estimate, transcript.last_usage.tokens + added_since)

    async def _compact(
        self, trigger: ev.Trigger, window: int, *, focus: str = "", is_last_resort: bool = False
    ) -> bool:
        """Returns False if nothing was compacted. As a last resort it keeps only the latest prompt."""
        transcript = self.journal.transcript
        messages = transcript.messages
        window_characters = window * CHARACTERS_PER_TOKEN
        keeps_latest_turns = not is_last_resort and trigger != "manual"
        first_kept = self._find_first_kept(
            round(window_characters * _KEPT_SHARE) if keeps_latest_turns else 0
        )

        # The user's current request stays word for word. Equal earlier prompts differ from it by identity.
        request = (
            _from_last_prompt(transcript.pinned.request) if is_last_resort else transcript.pinned.request
        )
        request_ids = {id(message) for message in request}
        replaced = messages[:first_kept]
        summarised = [message for message in replaced if id(message) not in request_ids]
        if not _is_worth_summarising(summarised, trigger, window_characters):
            if trigger == "manual":
                self._log_skipped("There is too little to summarise.")
            return False
        summary = await self._get_summary(replaced, trigger, window, focus)
        if summary is None:
            return False

        max_pinned_length = round(window_characters * _MAX_PINNED_SHARE)
        kept_reminders = self._reminders_to_keep(max_pinned_length)
        pinned_text = await self._describe_pinned_context(kept_reminders, max_pinned_length)
        replacement = [summary_message(summary), Message.of("reminder", pinned_text)]
        replacement += [message for message in replaced if id(message) in request_ids]
        if keeps_latest_turns and first_kept == len(messages):
            used = await self.model.count_fixed_characters() + sum(
                message.estimated_characters for message in replacement
            )
            replacement += _fit_last_turn(summarised, round(window_characters * _MAX_SHARE_AFTERWARDS) - used)
        kept_count = len(messages) - first_kept
        remaining = sum(message.estimated_characters for message in (*replacement, *messages[first_kept:]))
        characters_after = await self.model.count_fixed_characters() + remaining
        self.journal.emit(
            ev.Compacted(
                messages=tuple(replacement),
                kept=kept_count,
                kept_reminders=tuple(reminder.source for reminder in kept_reminders),
                trigger=trigger,
                tokens_before=await self._estimate_tokens(),
                tokens_after=characters_after // CHARACTERS_PER_TOKEN,
            )
        )
        hook_trigger = _hook_trigger(trigger)
        await self.hooks.run_commands(
            "PostCompact", hook_trigger, trigger=hook_trigger, compact_summary=summary
        )
        if self.journal.agent is None:
            await self.hooks.run_commands("SessionStart", "compact", source="compact")
        return True

    def _find_first_kept(self, room: int) -> int:
        """Returns the index from which messages stay. It never lies between a call and its result."""
        transcript = self.journal.transcript
        messages = transcript.messages
        first_kept = len(messages)
        characters = 0
        for index in range(len(messages) - 1, 0, -1):
            message = messages[index]
            characters += message.estimated_characters
            # Without its answer, a request that is done would look open.
            is_final_answer = index == len(messages) - 1 and message.role == "assistant"
            if characters > room and not is_final_answer:
                break
            if message.role in ("assistant", "user"):
                first_kept = index

        # A prompt that has not been sent stays too, since a hook may yet block it.
        unsent_ids = {id(prompt.message) for prompt in transcript.unsent_prompts}
        for index, message in enumerate(messages[:first_kept]):
            if id(message) in unsent_ids:
                return index
        return first_kept

    async def _get_summary(
        self, messages: Sequence[Message], trigger: ev.Trigger, window: int, focus: str
    ) -> str | None:
        """Returns None, and logs why, if a hook prevents the summary or the request for it fails."""
        hook_trigger = _hook_trigger(trigger)
        effect, _ = await self.hooks.run_commands(
            "PreCompact", hook_trigger, trigger=hook_trigger, custom_instructions=focus
        )
        self.hooks.raise_if_halted()
        if effect.block:
            self._log_skipped(f"A hook prevented the compaction: {effect.block}")
            return None
        try:
            return await request_summary(self.model, messages, window, focus)
        except ProviderError as error:
            self._log_skipped(f"The compaction failed, and nothing was lost. {error}")
            return None

    def _log_skipped(self, reason: str) -> None:
        self.journal.emit(ev.CompactionSkipped(reason=reason))

    def _reminders_to_keep(self, max_length: int) -> list[ev.ReminderAdded]:
        """Returns the reminders that gave project instructions, unless they are too long."""
        kept = []
        for source, reminder in self.journal.transcript.reminders.items():
            kind, _, _ = source.partition(":")
            if kind == ev.ReminderSource.INSTRUCTIONS and len(reminder.text) <= max_length:
                kept.append(reminder)
        return kept

    async def _describe_pinned_context(self, reminders: Sequence[ev.ReminderAdded], max_length: int) -> str:
        """Returns what the model is told again, word for word, after the summary."""
        transcript = self.journal.transcript
        paragraphs = [reminder.text for reminder in reminders]
        paragraphs += transcript.pinned.paragraphs(max_length)

        if values := self.journal.main_transcript.results.describe_for(self.journal.agent):
            paragraphs.append(values)

        changed = await asyncio.to_thread(changed_paths, self.journal.log, self.blobs)
        paragraphs.append(f"Files changed in this run:\n{format_list(changed, _MAX_LISTED_FILES)}")

        if transcript.is_complete:
            state = "The user's request below has been answered."
        else:
            state = (
                "The user's request below is under way: go on from where the summary ends, "
                "and do not start again."
            )
        prompts = [message for message in transcript.pinned.request if message.role == "user"]
        if len(prompts) > 1:
            state += " A later message overrides an earlier one, which the user may have stopped."
        return "\n\n".join([*paragraphs, state])


def _hook_trigger(trigger: ev.Trigger) -> str:
    return "manual" if trigger == "manual" else "auto"


def _last_index_of(role: str, messages: Sequence[Message]) -> int:
    return max((index for index, message in enumerate(messages) if message.role == role), default=0)


def _from_last_prompt(request: list[Message]) -> list[Message]:
    return request[_last_index_of("user", request) :]


def _is_worth_summarising(messages: Sequence[Message], trigger: ev.Trigger, window_characters: int) -> bool:
    if not any(message.role in ("assistant", "user") for message in messages):
        return False
    if trigger != "auto":
        return True
    return (
        sum(message.estimated_characters for message in messages) > window_characters * _MIN_SUMMARISED_SHARE
    )


def _fit_last_turn(messages: Sequence[Message], room: int) -> list[Message]:
    """Returns the last calls, with as much of their results as fits, or the model would only repeat them."""
    reply_index = _last_index_of("assistant", messages)
    reply = messages[reply_index]
    results = [message for message in messages[reply_index:] if message.role == "tool"]
    if not results:
        return []
    max_length = (room - reply.estimated_characters) // len(results)
    if max_length < _MIN_USEFUL_RESULT_LENGTH:
        return []
    return [reply, *(_cut_result(result, max_length) for result in results)]


def _cut_result(message: Message, max_length: int) -> Message:
    if message.estimated_characters <= max_length:
        return message
    blocks = []
    for block in message.blocks:
        if isinstance(block, ToolResultBlock):
            text = block.text[: max_length - len(_CUT_OFF_NOTE)] + _CUT_OFF_NOTE
            blocks.append(block.model_copy(update={"text": text, "media": ()}))
    return Message(role="tool", blocks=tuple(blocks))
