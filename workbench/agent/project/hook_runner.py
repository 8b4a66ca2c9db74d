"""Runs an agent's hooks, both Python functions and commands, and logs what they did."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from workbench.agent.project.hook_loader import HookLoader
from workbench.agent.redactor import Redactor
from workbench.agent.services import Services
from workbench.agent.state.journal import Journal
from workbench.config.hook_settings import TOOL_EVENTS, CommandHook, hook_id
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.errors import HaltError, SettingsError, StorageError
from workbench.core.events import HookFinished, HookOutcome, HookRunning, Notice, ReminderAdded
from workbench.core.messages import ToolCall
from workbench.hooks.claude_format import (
    TranscriptFile,
    call_fields,
    permission_mode,
    text_of_response,
    with_text,
)
from workbench.hooks.command_hooks import (
    HookEffect,
    effect_of_failure,
    effect_of_unsupported,
    run_command_hook,
)
from workbench.hooks.hosted import PythonHook
from workbench.hooks.payload import HookEvent, HookPayload
from workbench.hooks.python_hooks import fire
from workbench.store.database import storage_errors
from workbench.util.text import one_line

# This is how long the run waits for hooks that only observe it.
OBSERVER_TIMEOUT_SECONDS = 5

# Says whether the current call matches a permission rule, for the `if` condition of a command hook.
RuleTest = Callable[[str], Awaitable[bool]]


class HookResult(NamedTuple):
    """The combined effect of the hooks of one event, and the hook that blocked, asked or allowed."""

    effect: HookEffect
    decided_by: DecidedBy


@dataclass
class _SharedState:
    """The state that the hook runners of an exchange's main agent and subagents have in common."""

    transcript_file: TranscriptFile
    observers: list[asyncio.Task[object]] = field(default_factory=list)
    # The command hooks that are marked `async`.
    background_commands: list[asyncio.Task[object]] = field(default_factory=list)
    # What they have for the model. It waits for the next turn, so that it cannot fall into a request.
    late_context: list[str] = field(default_factory=list)
    # This is set once a hook has said that the run must not go on.
    halt: HaltError | None = None


class HookRunner:
    def __init__(
        self,
        loader: HookLoader,
        journal: Journal,
        services: Services,
        redact: Redactor,
        shared: _SharedState | None = None,
    ) -> None:
        self._loader = loader
        self._journal = journal
        self._services = services
        self._redact = redact
        self._shared = shared or _SharedState(TranscriptFile(journal.log.directory / "transcript.jsonl"))

    def for_agent(self, journal: Journal) -> "HookRunner":
        """Returns a runner of the same hooks that logs to another agent's journal."""
        return HookRunner(self._loader, journal, self._services, self._redact, self._shared)

    @property
    def has_halted(self) -> bool:
        return self._shared.halt is not None

    def raise_if_halted(self) -> None:
        if self._shared.halt:
            raise self._shared.halt

    async def refresh(self) -> None:
        """Picks up changes to the user's hooks, and tells the model what background hooks have said."""
        while self._shared.late_context and self._journal.agent is None:
            self.add_reminder("hook:async", self._shared.late_context.pop(0))
        try:
            await self._loader.refresh()
        except SettingsError as error:
            self._journal.emit(Notice(text=f"{error} The hooks from before still hold."))

    def add_reminder(self, source: str, text: str | None, *, only_if_changed: bool = False) -> None:
        """Gives the model a hook's text, if there is any."""
        if not text:
            return
        last_reminder = self._journal.transcript.reminders.get(source)
        if only_if_changed and last_reminder and last_reminder.text == text:
            return
        self._journal.emit(ReminderAdded(source=source, text=self._redact(text)))

    async def run_pre_tool_hooks(self, call: ToolCall, matches_rule: RuleTest) -> HookResult:
        """Runs the Python hooks and then the commands. The effect always holds the call's arguments."""
        payload, name = await self.run_python_hooks(
            HookEvent.PRE_TOOL, call_id=call.id, tool_name=call.name, tool_args=call.args
        )
        effect = HookEffect(block=payload.deny or None, ask=payload.ask or None, arguments=payload.tool_args)
        python = HookResult(effect, DecidedBy(Decider.HOOK, name))
        if effect.block or not self.commands_for("PreToolUse", call.name):
            return python

        call = call.model_copy(update={"args": effect.arguments})
        fields = call_fields(call, Path(self._journal.summary.folder))
        commands = await self.run_commands("PreToolUse", call.name, matches_rule, **fields)
        arguments = effect.arguments if commands.effect.arguments is None else commands.effect.arguments
        # A command can block what a Python hook asks about, but cannot allow it.
        deciding = python if effect.ask and not commands.effect.block else commands
        return HookResult(replace(deciding.effect, arguments=arguments), deciding.decided_by)

    async def run_python_hooks(self, event: HookEvent, **fields: Any) -> tuple[HookPayload, str]:
        """Waits for the Python hooks. Returns their payload, and the name of one that asked or denied."""
        payload, name = await fire(self._python_hooks(event), self._payload(event, fields), self._log)
        # Text about one prompt or call is given each time, and any other only when it changes.
        is_about_one_thing = event in (HookEvent.USER_MESSAGE, HookEvent.PRE_TOOL)
        self.add_reminder(f"hook:{event}", payload.inject_text, only_if_changed=not is_about_one_thing)
        self.add_reminder(f"memory:{event}", "\n".join(payload.inject_memory_lines), only_if_changed=True)
        return payload, name

    def start_observers(self, event: HookEvent, **fields: Any) -> None:
        """Starts the Python hooks of an event that they cannot change, without waiting for them."""
        if hooks := self._python_hooks(event):
            task = asyncio.create_task(fire(hooks, self._payload(event, fields), self._log))
            self._shared.observers.append(task)

    async def wait_for_observers(self, *, with_background_commands: bool = False) -> None:
        """Waits a limited time for the observers, and cancels the rest so that none can log later."""
        if with_background_commands:
            self._shared.observers += self._shared.background_commands
            self._shared.background_commands = []
        observers = list(self._shared.observers)
        if not observers:
            return
        _, late = await asyncio.wait(observers, timeout=OBSERVER_TIMEOUT_SECONDS)
        for task in late:
            task.cancel()
        await asyncio.gather(*observers, return_exceptions=True)
        self._shared.observers = [task for task in self._shared.observers if not task.done()]
        if late:
            text = f"Hooks still running after {OBSERVER_TIMEOUT_SECONDS} s were given up."
            self._journal.emit(Notice(text=text))

    def _python_hooks(self, event: HookEvent) -> list[PythonHook]:
        return [hook for hook in self._loader.python_hooks(event) if self._loader.is_enabled(hook.spec)]

    def _payload(self, event: HookEvent, fields: dict[str, Any]) -> HookPayload:
        summary = self._journal.summary
        defaults: dict[str, Any] = {
            "run": summary.id,
            "folder": summary.folder,
            "request": summary.requests,
            "turn": summary.turns,
        }
        return HookPayload(event, **(defaults | fields))

    def commands_for(self, event: str, subject: str | None = None) -> list[CommandHook]:
        """Returns the command hooks to run. Matchers are tested against `subject`, such as a tool's name."""
        hooks = []
        for hook in self._loader.commands:
            # One that cannot run stays in the list if something has to stand in for it.
            has_effect = not hook.problem or effect_of_unsupported(hook) != HookEffect()
            is_usable = hook.event == event and has_effect and self._loader.is_enabled(hook)
            if is_usable and (subject is None or hook.matches(subject)):
                hooks.append(hook)
        # A command that is listed twice runs once, and is a guard if either entry says so.
        guards = {hook.command for hook in hooks if hook.guard}
        unique = {(hook.command, hook.condition): hook for hook in hooks}
        return [hook._replace(guard=hook.command in guards) for hook in unique.values()]

    def report_unusable_commands(self, tool_names: Collection[str]) -> None:
        """Logs the command hooks that can never run, since nothing else would show that."""
        for hook in self._loader.commands:
            if not self._loader.is_enabled(hook):
                continue
            problem = hook.problem
            # An MCP server's tools may come later.
            needs_a_tool = hook.event in TOOL_EVENTS and "mcp" not in hook.matcher
            if not problem and needs_a_tool and not any(hook.matches(name) for name in tool_names):
                problem = f"its matcher {hook.matcher} fits no tool"
            if problem:
                self._log_unfinished(hook, "unmatched", f"{problem}, so it never runs")

    async def run_commands(
        self, event: str, subject: str | None = None, matches_rule: RuleTest | None = None, **fields: Any
    ) -> HookResult:
        """Runs an event's command hooks in order, until one of them blocks."""
        combined = HookEffect()
        deciding_hook = ""
        for hook in self.commands_for(event, subject):
            if hook.condition and not (matches_rule and await matches_rule(hook.condition)):
                continue
            if hook.in_background and not hook.problem:
                task = asyncio.create_task(self._run_in_background(hook, dict(fields)))
                self._shared.background_commands.append(task)
                continue
            effect = effect_of_unsupported(hook) if hook.problem else await self._run_command(hook, fields)
            name = one_line(hook.command)
            if effect.message:
                self._journal.emit(Notice(text=self._redact(effect.message)))
            if effect.halt and not self._shared.halt:
                decided_by = DecidedBy(Decider.HOOK, name)
                self._shared.halt = HaltError(f"A hook stopped the run: {effect.halt}", decided_by)
            if effect.arguments is not None:
                combined.arguments = effect.arguments
                fields["tool_input"] = effect.arguments
            if effect.output is not None:
                text = text_of_response(effect.output, fields["tool_response"]["content"])
                combined.output = text
                fields["tool_response"] = with_text(fields["tool_response"], text)
            if effect.block or effect.ask or (effect.allow is not None and not combined.ask):
                deciding_hook = name
                combined = replace(combined, block=effect.block, ask=effect.ask, allow=effect.allow)
            combined.context = "\n".join(filter(None, [combined.context, effect.context]))
            if effect.halt or (effect.block and event not in ("PostToolUse", "PostToolUseFailure")):
                break
            if effect.block:  # The call has run, so the model can only be told.
                text = f"A hook says of that {fields['tool_name']} call: {effect.block}"
                self.add_reminder(f"hook:{event}", text)
        has_blocked_a_prompt = combined.block and event in ("UserPromptSubmit", "UserPromptExpansion")
        if not has_blocked_a_prompt:
            self.add_reminder(f"hook:{event}", combined.context)
        return HookResult(combined, DecidedBy(Decider.HOOK, deciding_hook))

    async def _run_in_background(self, hook: CommandHook, fields: dict[str, Any]) -> None:
        """Runs a hook that nobody waits for. It can only add text, since what it is about has gone ahead."""
        with suppress(StorageError):  # The agent's own next write reports this.
            effect = await self._run_command(hook, fields)
            if effect.message:
                self._journal.emit(Notice(text=self._redact(effect.message)))
            if effect.context:
                self._shared.late_context.append(effect.context)

    async def _run_command(self, hook: CommandHook, fields: dict[str, Any]) -> HookEffect:
        journal = self._journal
        call_id = fields.get("tool_use_id")
        folder = Path(journal.summary.folder)
        if script := await self._loader.changed_script(hook, folder):
            reason = f"{script} has changed since you trusted it, so it was not run"
            self._log_unfinished(hook, "error", reason, call_id)
            if not hook.guard and hook.event in ("PreToolUse", "PermissionRequest"):
                return HookEffect(ask=f"A hook might have blocked this, but {reason}.")
            return effect_of_failure(hook, reason)

        transcript_file = self._shared.transcript_file
        with storage_errors("export the conversation for a hook", transcript_file.path):
            await asyncio.to_thread(transcript_file.update, list(journal.main_transcript.messages))
        hook_input = {
            "session_id": journal.summary.id,
            "transcript_path": str(transcript_file.path),
            "cwd": journal.summary.folder,
            "permission_mode": permission_mode(journal.summary.options.mode),
            "hook_event_name": hook.event,
            **fields,
        }
        if started_by := journal.transcript.started_by:
            hook_input |= {"agent_id": started_by.child, "agent_type": started_by.kind}
        path_variable, _ = await self._services.login_path()
        variables = {
            "PATH": path_variable,
            **self._loader.variables,
            "CLAUDE_PROJECT_DIR": journal.summary.project,
        }
        started = time.monotonic()
        if not hook.in_background:
            journal.show(HookRunning(text=f"{one_line(hook.command)} on {hook.event}. "))
        try:
            effect, finished = await run_command_hook(hook, hook_input, folder, variables, self._redact)
        except asyncio.CancelledError:
            seconds = time.monotonic() - started
            self._log_unfinished(hook, "stopped", "it was ended with the run", call_id, seconds)
            raise
        self._log(finished.model_copy(update={"call_id": call_id}))
        return effect

    def _log(self, event: HookFinished) -> None:
        event = self._journal.emit(event.model_copy(update={"detail": self._redact(event.detail)}))
        self._services.hook_outcomes[hook_id(event.source, event.event, event.name)] = event

    def _log_unfinished(
        self,
        hook: CommandHook,
        outcome: HookOutcome,
        detail: str,
        call_id: str | None = None,
        seconds: float = 0,
    ) -> None:
        self._log(
            HookFinished(
                event=hook.event,
                name=hook.command,
                source=hook.source,
                call_id=call_id,
                outcome=outcome,
                detail=detail,
                seconds=round(seconds, 4),
            )
        )
