"""The `hooks` key of a settings file, in Claude Code's format."""

import re
import shlex
from typing import Literal, NamedTuple

from pydantic import Field, field_validator

from workbench.core.base_model import FrozenModel
from workbench.core.options import RuleText
from workbench.core.rules import SUBAGENT_ALIASES, TOOL_ALIASES
from workbench.util.text import did_you_mean

COMMAND_EVENTS = (
    "PreToolUse PermissionRequest PostToolUse PostToolUseFailure UserPromptSubmit UserPromptExpansion Stop"
    " SubagentStart SubagentStop PreCompact PostCompact SessionStart SessionEnd"
).split()
# The matcher of these events is tested against a tool's name.
TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
# These are real events of Claude Code, although they look like misspellings of the ones above.
_UNSUPPORTED_EVENTS = ("PostToolBatch", "StopFailure", "PermissionDenied", "Setup")


def event_name_hint(name: str) -> str:
    """Returns a "did you mean" hint for an unknown event, or "" if it is not a misspelling."""
    if name in _UNSUPPORTED_EVENTS:
        return ""
    return did_you_mean(name, COMMAND_EVENTS)


def _is_name_list(matcher: str) -> bool:
    """Says whether a matcher only lists names, as `Edit|Write` does, and so is not a pattern."""
    return re.fullmatch(r"[\w\s|,-]+", matcher) is not None


class HookEntry(FrozenModel):
    type: str = "command"
    command: str = ""
    # If there is a list, even an empty one, the command is a program and no shell reads it.
    args: tuple[str, ...] | None = None
    shell: str = "bash"
    timeout: float = Field(default=60, gt=0, allow_inf_nan=False)
    # These two mean the same.
    guard: bool = False
    on_failure: Literal["continue", "block"] = Field(default="continue", alias="onFailure")
    in_background: bool = Field(default=False, alias="async")
    # A permission rule that a tool call must match for the hook to run.
    condition: RuleText | None = Field(default=None, alias="if")


class HookGroup(FrozenModel):
    matcher: str | None = ""
    hooks: tuple[HookEntry, ...]

    @field_validator("matcher")
    @classmethod
    def _check_matcher(cls, matcher: str | None) -> str | None:
        if matcher is None or matcher == "*":
            return matcher
        try:
            re.compile(matcher)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"{matcher!r} is not a regular expression ({error})") from None
        return matcher


HookSettings = dict[str, tuple[HookGroup, ...]]


class CommandHook(NamedTuple):
    """One hook of a settings file, together with its event and its matcher."""

    event: str
    matcher: str
    command: str
    timeout: float
    guard: bool
    # The settings file that defines the hook.
    source: str
    condition: str | None
    # Why the hook can never run, or empty if it can.
    problem: str
    # The program and its arguments, if it runs without a shell. `command` then only names the hook.
    argv: tuple[str, ...] | None = None
    in_background: bool = False

    def matches(self, subject: str) -> bool:
        """Tests the matcher against a name, and against the one that Claude Code has for the same thing."""
        aliases = [alias for alias, name in (TOOL_ALIASES | SUBAGENT_ALIASES).items() if name == subject]
        return any(self._matches(name) for name in (subject, *aliases))

    def _matches(self, subject: str) -> bool:
        if self.matcher in ("", "*"):
            return True
        if _is_name_list(self.matcher):
            return subject in map(str.strip, re.split("[|,]", self.matcher))
        return re.search(self.matcher, subject) is not None


def command_hooks(settings: HookSettings, source: str) -> list[CommandHook]:
    """Flattens the `hooks` setting of the file `source` into a list."""
    hooks = []
    for event, groups in settings.items():
        for group in groups:
            for entry in group.hooks:
                argv = None if entry.args is None else (entry.command, *entry.args)
                is_guard = entry.guard or entry.on_failure == "block"
                hook = CommandHook(
                    event=event,
                    matcher=group.matcher or "",
                    command=shlex.join(argv) if argv else entry.command or f"a hook of type {entry.type}",
                    timeout=entry.timeout,
                    guard=is_guard,
                    source=source,
                    condition=None if _has_several_rules(entry) else entry.condition,
                    problem=_find_problem(event, entry),
                    argv=argv,
                    # Only a hook that is waited for can block.
                    in_background=entry.in_background and not is_guard,
                )
                hooks.append(hook)
    return hooks


def _has_several_rules(entry: HookEntry) -> bool:
    return re.search(r"\)\s*[|,&]+\s*[A-Z]\w*\(", entry.condition or "") is not None


def _find_problem(event: str, entry: HookEntry) -> str:
    if event not in COMMAND_EVENTS:
        return f"Workbench has no event {event}{event_name_hint(event)}"
    if entry.type != "command":
        return f"Workbench runs no hooks of type {entry.type}{did_you_mean(entry.type, ['command'])}"
    if not entry.command.strip():
        return "it has no command"
    if _has_several_rules(entry):
        return "its `if` holds more than one rule"
    if entry.shell != "bash" and entry.args is None:
        return f"Workbench runs no hooks in the shell {entry.shell}"
    return ""


def hook_id(source: str, event: str, name: str) -> str:
    """Returns the name under which the `disabledHooks` setting lists a hook."""
    return f"{source}: {event}: {name}"
