"""Runs one command hook, and reads what it answers. The run's text reaches it on standard input only."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from workbench.config.hook_settings import CommandHook
from workbench.core.base_model import FrozenModel, describe_validation_error
from workbench.core.errors import cause_of
from workbench.core.events import HookFinished, HookOutcome
from workbench.system.process import run_process
from workbench.system.shell_process import shell_command
from workbench.util.text import one_line, well_formed

# This variable is set for a hook's command, so that a Workbench that it starts fires only the guards.
INSIDE_HOOK = "WORKBENCH_INSIDE_HOOK"
_MAX_BYTES = 1_000_000
_MAX_LOGGED = 4000
_MAX_FOR_MODEL = 10_000
_BLOCKING_EXIT_CODE = 2
_DENIAL = re.compile(r'"permissionDecision"\s*:\s*"deny"|"decision"\s*:\s*"block"')
_NO_REASON = "It gave no reason."
_TAKES_PLAIN_TEXT = ("UserPromptSubmit", "UserPromptExpansion", "SessionStart")
# These hooks can keep something from happening.
_GUARDED = ("PreToolUse", "PermissionRequest", "UserPromptSubmit", "UserPromptExpansion")
_CAN_BLOCK = (*_GUARDED, "PostToolUse", "PostToolUseFailure", "Stop", "SubagentStop", "PreCompact")


class _PermissionDecision(FrozenModel):
    model_config = ConfigDict(alias_generator=to_camel)

    behavior: Literal["allow", "deny"]
    message: str | None = None
    interrupt: bool | None = None
    updated_input: dict[str, Any] | None = None


class _HookSpecificOutput(FrozenModel):
    model_config = ConfigDict(alias_generator=to_camel)

    permission_decision: Literal["allow", "ask", "deny"] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None
    decision: _PermissionDecision | None = None
    updated_tool_output: Any = None
    updated_mcp_tool_output: Any = Field(default=None, alias="updatedMCPToolOutput")


class _JsonOutput(FrozenModel):
    model_config = ConfigDict(alias_generator=lambda name: to_camel(name.removesuffix("_")))

    continue_: bool | None = True
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["block", "approve"] | None = None
    reason: str | None = None
    hook_specific_output: _HookSpecificOutput | None = None


@dataclass
class HookEffect:
    """What a hook asks for. The first four fields each hold its reason, or None if it does not ask that."""

    block: str | None = None
    ask: str | None = None
    allow: str | None = None
    halt: str | None = None
    arguments: dict[str, Any] | None = None
    # What the model gets in place of a call's result, in any of the shapes of a `tool_response`.
    output: object = None
    # A text for the model, and one for the user.
    context: str | None = None
    message: str | None = None

    def __str__(self) -> str:
        effects = {
            "blocks": self.block,
            "asks": self.ask,
            "allows": self.allow,
            "stops the run": self.halt,
            "replaces the arguments": self.arguments,
            "replaces the result": self.output,
            "tells the model": self.context,
            "tells you": self.message,
        }
        return "; ".join(
            f"{verb}: {one_line(str(value), 200)}".removesuffix(": ")
            for verb, value in effects.items()
            if value is not None
        )


def effect_of_failure(hook: CommandHook, why: str) -> HookEffect:
    """Returns the effect of a hook that broke. A guard blocks, and any other hook has no effect."""
    if hook.guard and hook.event in _GUARDED:
        return HookEffect(block=f"The guard {one_line(hook.command)} broke: {why}")
    if hook.guard and hook.event == "PostToolUse":  # It may have been meant to redact the result.
        return HookEffect(
            output=f"The call ran, but its result is withheld. A hook that checks it broke: {why}"
        )
    return HookEffect()


def effect_of_unsupported(hook: CommandHook) -> HookEffect:
    """Returns what stands in for a hook that Workbench cannot run, and that might have blocked."""
    reason = f"A {hook.event} hook cannot be run, since {hook.problem}."
    if hook.event in ("PreToolUse", "PermissionRequest"):
        return HookEffect(ask=reason)
    if hook.event in _GUARDED:
        return HookEffect(block=f"{reason} To go on without it, switch it off under File → Hooks.")
    return HookEffect()


def _command_line(hook: CommandHook, variables: Mapping[str, str]) -> AbstractContextManager[list[str]]:
    if hook.argv is None:
        return shell_command(hook.command, variables["PATH"])
    return nullcontext(
        [word.replace("${CLAUDE_PROJECT_DIR}", variables["CLAUDE_PROJECT_DIR"]) for word in hook.argv]
    )


async def run_command_hook(
    hook: CommandHook,
    fields: Mapping[str, object],
    folder: Path,
    variables: Mapping[str, str],
    redact: Callable[[str], str],
) -> tuple[HookEffect, HookFinished]:
    """Runs the hook with `fields` as its input, and returns its effect and its event.

    `variables` are added to its environment, and include the PATH.
    """
    stdin = well_formed(json.dumps(fields, ensure_ascii=False))
    # A hook that rewrites a result prints all of it again, perhaps under two keys and with escapes.
    max_output_bytes = _MAX_BYTES + 6 * len(stdin)
    stdout = bytearray()
    stderr = bytearray()

    def text_of(data: bytearray) -> str:
        # Keys are taken out before the text is cut, since a cut could leave most of one.
        return redact(data.decode(errors="replace"))

    started = time.monotonic()
    exit_code = None
    outcome: HookOutcome
    try:
        async with asyncio.timeout(hook.timeout):
            with _command_line(hook, variables) as argv:
                exit_code = await run_process(
                    argv,
                    lambda data: stdout.extend(data[: max_output_bytes - len(stdout)]),
                    on_error=lambda data: stderr.extend(data[: _MAX_BYTES - len(stderr)]),
                    folder=folder,
                    stdin=f"{stdin}\n".encode(),
                    more={**variables, INSIDE_HOOK: "1"},
                    leaves_children=True,
                )
        effect = _read_effect(hook.event, exit_code, text_of(stdout).strip(), text_of(stderr).strip())
        outcome = _outcome_of(effect)
        detail = str(effect)
    except (OSError, ValueError) as error:
        outcome = "timeout" if isinstance(error, TimeoutError) else "error"
        detail = _describe_failure(hook, error)
        effect = effect_of_failure(hook, detail)
        detail += "; as a guard, it blocks" if effect != HookEffect() else "; it has no effect"
    return effect, HookFinished(
        event=hook.event,
        name=hook.command,
        source=hook.source,
        outcome=outcome,
        detail=detail,
        seconds=round(time.monotonic() - started, 4),
        exit_code=exit_code,
        input=redact(stdin)[:_MAX_LOGGED],
        stdout=text_of(stdout)[:_MAX_LOGGED],
        stderr=text_of(stderr)[:_MAX_LOGGED],
    )


def _outcome_of(effect: HookEffect) -> HookOutcome:
    if effect.block:
        return "blocked"
    return "ok" if effect == HookEffect() else "changed"


def _describe_failure(hook: CommandHook, error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"it took over {hook.timeout:g} s"
    if isinstance(error, ValidationError):
        return f"it printed JSON that cannot be used ({describe_validation_error(error)})"
    if isinstance(error, OSError):
        return cause_of(error)
    return str(error)


def _read_effect(event: str, exit_code: int, stdout: str, stderr: str) -> HookEffect:
    """Interprets a hook's exit code and output. Raises ValueError for a hook that broke."""
    if exit_code == _BLOCKING_EXIT_CODE and event in _CAN_BLOCK:
        return HookEffect(block=stderr[:_MAX_FOR_MODEL] or _NO_REASON)
    if exit_code and stderr:
        raise ValueError(f"exit code {exit_code} ({one_line(stderr, 200)})")
    if exit_code:
        raise ValueError(f"exit code {exit_code}")
    effect = HookEffect()
    if stdout.startswith("{"):
        effect = _effect_of_json(event, _JsonOutput.model_validate_json(stdout))
    elif stdout and event in _TAKES_PLAIN_TEXT:
        effect.context = stdout[:_MAX_FOR_MODEL]
    if event == "PreToolUse" and not effect.block and _DENIAL.search(stdout):
        effect.allow = None
        effect.block = "It printed a denial, but after other text or outside hookSpecificOutput."
    return effect


def _effect_of_json(event: str, output: _JsonOutput) -> HookEffect:
    specific = output.hook_specific_output or _HookSpecificOutput()
    effect = HookEffect(message=output.system_message or None)
    if output.continue_ is False:
        effect.halt = output.stop_reason or _NO_REASON
    if specific.additional_context:
        effect.context = specific.additional_context[:_MAX_FOR_MODEL]

    if event == "PostToolUse":
        effect.output = specific.updated_tool_output
        if effect.output is None:
            effect.output = specific.updated_mcp_tool_output
    if event == "PermissionRequest" and specific.decision:
        _add_permission_decision(effect, specific.decision)

    decision = None
    if event == "PreToolUse":
        decision = specific.permission_decision
        effect.arguments = specific.updated_input
    reason = (specific.permission_decision_reason or output.reason or "")[:_MAX_FOR_MODEL]
    if decision == "deny" or (output.decision == "block" and event in _CAN_BLOCK):
        effect.block = reason or _NO_REASON
    elif decision == "ask":
        effect.ask = reason or "A hook asks about this."
    elif event == "PreToolUse" and (decision == "allow" or output.decision == "approve"):
        effect.allow = reason
    return effect


def _add_permission_decision(effect: HookEffect, decision: _PermissionDecision) -> None:
    if decision.behavior == "deny":
        effect.block = (decision.message or _NO_REASON)[:_MAX_FOR_MODEL]
        effect.halt = effect.block if decision.interrupt else effect.halt
    elif decision.updated_input is None:  # Otherwise it allows another call than this, so the user is asked.
        effect.allow = ""
