"""Prepares new prompts for a request: runs their hooks, reads the files they mention, expands commands."""

import asyncio
import os
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.project.slash_commands import (
    expand_slash_command,
    list_slash_commands,
    parse_slash_command,
)
from workbench.agent.project.toolset import Toolset
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.pipeline import ToolPipeline
from workbench.agent.tool_calls.results.references import describe_mentioned_results
from workbench.core import events as ev
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.errors import HaltError, ToolError
from workbench.core.events.calls import MentionId
from workbench.hooks import HookEvent
from workbench.tools.builtin.read import Read
from workbench.workspace.mentions import find_mentions
from workbench.workspace.paths import written_as

_MAX_MENTIONS = 30


@dataclass(frozen=True)
class PromptIntake:
    journal: Journal
    hooks: HookRunner
    toolset: Toolset
    pipeline: ToolPipeline

    async def take_in(self, agents_commands: Container[str] = ()) -> None:
        """Handles every prompt that no request has carried yet. Raises HaltError if a hook blocks one.

        An ACP agent expands its own slash commands.
        """
        self.journal.deliver_queued_messages()
        blocked = None
        for prompt in list(self.journal.transcript.unsent_prompts):
            text = prompt.message.text
            effect, decided_by = await self.hooks.run_commands("UserPromptSubmit", prompt=text)
            name, arguments = parse_slash_command(text)
            is_command = name in list_slash_commands(self.toolset) or self.toolset.definitions.typed_as(name)
            if is_command and not effect.block:
                effect, decided_by = await self.hooks.run_commands(
                    "UserPromptExpansion", name, prompt=text, command_name=name, command_args=arguments
                )
            if effect.block or self.hooks.has_halted:
                self.journal.emit(
                    ev.MessageBlocked(
                        message_seq=prompt.seq or 0, by=str(DecidedBy(Decider.HOOK, decided_by.name))
                    )
                )
                blocked = HaltError(f"A hook blocked this prompt: {effect.block}", decided_by)
            else:
                await self.hooks.run_python_hooks(HookEvent.USER_MESSAGE, user_message=text)
                await self._read_mentioned_files(prompt)
                if name not in agents_commands:
                    await self._expand(text)
        self.hooks.raise_if_halted()
        if blocked:
            raise blocked

    async def _read_mentioned_files(self, prompt: ev.UserMessage) -> None:
        """Each mention becomes a Read call, so the rules and hooks for reading hold for it."""
        text = prompt.message.typed_text
        if "@" not in text:
            return
        folder = Path(self.journal.summary.folder)

        def exists(path: str) -> bool:
            return "\0" not in path and os.path.exists(written_as(path, folder))

        mentions = await asyncio.to_thread(find_mentions, text, exists)
        if len(mentions) > _MAX_MENTIONS:
            notice = f"Only the first {_MAX_MENTIONS} of the {len(mentions)} mentioned files were attached."
            self.journal.emit(ev.Notice(text=notice))
        for number, mention in enumerate(mentions[:_MAX_MENTIONS]):
            mention_id = MentionId(prompt.seq or 0, number)
            if mention_id in self.journal.transcript.read_mentions:  # This was before a stop or a crash.
                continue
            args: dict[str, Any] = {"file_path": mention.path}
            if mention.lines:
                first, last = mention.lines
                args |= {"offset": first, "limit": last - first + 1}
            await self.pipeline.read_mention(Read.name, args, mention_id)

    async def _expand(self, prompt: str) -> None:
        """Tells the model what a slash command, or a reference such as `$v3`, in the prompt stands for."""
        try:
            for event in await expand_slash_command(self.toolset, prompt, self.journal.summary):
                self.journal.emit(event)
        except ToolError as error:
            self.journal.emit(ev.Notice(text=f"That command could not be filled in. {error}"))
        mentioned = describe_mentioned_results(prompt, self.journal.main_transcript.results)
        self.hooks.add_reminder("values", mentioned)
