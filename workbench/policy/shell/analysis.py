"""Decides whether a shell command runs, asks first or is denied, and whether it runs in a sandbox.

Outside the sandbox, a command runs unasked only if all of its syntax is understood, and each simple command
in it either only reads or is allowed by a rule. `script_checks.py` collects the findings for this decision.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.core.rules import Restriction
from workbench.core.tool import Command
from workbench.policy.decision import Decision, GitCall, strictest
from workbench.policy.path_access import PathPolicy
from workbench.policy.shell.findings import Findings
from workbench.policy.shell.parser import parse_script
from workbench.policy.shell.read_only_programs import read_only_access_of
from workbench.policy.shell.script_checks import MAX_COMMANDS, MAX_GLOB_MATCHES, ScriptChecker
from workbench.policy.shell.words import Word, expand_glob
from workbench.policy.shell.writing_programs import FILE_PROGRAMS
from workbench.workspace.paths import written_as

_MAX_PATHS_PER_WORD = 200
_BOUND_TO_THE_FOLDERS = {Restriction.NO_READS_OUTSIDE, Restriction.NO_WRITES_OUTSIDE}


@dataclass(frozen=True)
class ShellEnvironment:
    """Where a command would start."""

    directory: Path
    # The value of PATH.
    path: str
    has_sandbox: bool


def decide_command(
    policy: PathPolicy, tool: str, command: Command, environment: ShellEnvironment
) -> Decision:
    if policy.mode == "bypass" and policy.restrictions & _BOUND_TO_THE_FOLDERS:
        # A command that is not understood could reach any path, so it asks.
        policy = replace(policy, mode="edits")
    is_sandbox_mode = policy.mode == "auto" and environment.has_sandbox
    is_sandboxed = is_sandbox_mode and not command.leaves_sandbox
    checker = ScriptChecker(policy, tool, environment.directory, environment.path, is_sandboxed)
    findings = checker.check(command.text)

    if any(decision.verdict == "deny" for decision in findings.decisions):
        decision = strictest(findings.decisions)
    elif policy.mode == "bypass":
        decision = Decision("allow", policy.by_mode, "Everything runs unasked in this mode.")
    elif is_sandbox_mode:
        decision = _decide_in_sandbox_mode(policy, command, findings)
    elif policy.mode == "plan" and not findings.is_read_only:
        decision = _deny_in_plan_mode(policy, findings)
    else:
        decision = _decide_by_findings(findings, environment.has_sandbox)
    if decision.verdict != "deny" and not decision.sandboxed and not findings.is_read_only:
        decision = _restrict_outside_sandbox(policy, decision)
    return replace(decision, git_calls=_git_calls_to_isolate(policy, decision, findings, is_sandbox_mode))


def _restrict_outside_sandbox(policy: PathPolicy, decision: Decision) -> Decision:
    """Claude Code can sandbox commands in every mode. Here only `auto` does, so the others hold back."""
    if Restriction.DENY_OUTSIDE_SANDBOX in policy.restrictions:
        reason = "The settings allow commands only in the sandbox, which takes auto mode."
        return Decision("deny", policy.by_mode, reason)
    if Restriction.ASK_OUTSIDE_SANDBOX in policy.restrictions:
        reason = (
            "The settings want commands in the sandbox, which takes auto mode. This would run outside it."
        )
        return replace(
            decision, verdict="ask", by=policy.by_mode, reason=reason, rules=None, overrides_hook_allow=True
        )
    return decision


def _decide_in_sandbox_mode(policy: PathPolicy, command: Command, findings: Findings) -> Decision:
    """Decides for `auto`, where the sandbox answers every doubt and only restrictions ask."""
    if command.leaves_sandbox:
        reason = "It would run outside the sandbox, with your permissions and the network."
        return Decision("ask", policy.by_mode, reason, overrides_hook_allow=True)
    if not findings.restrictions:
        reason = "It runs in the sandbox."
        return Decision("allow", policy.by_mode, reason, sandboxed=True, read_only=findings.is_read_only)
    decision = strictest(findings.restrictions)
    if findings.is_blocked_by_sandbox:
        return replace(decision, reason=f"{decision.reason} It would run outside the sandbox.")
    return replace(decision, reason=f"{decision.reason} It would run in the sandbox.", sandboxed=True)


def _deny_in_plan_mode(policy: PathPolicy, findings: Findings) -> Decision:
    reasons = ["In plan mode only commands that are known to be read-only run."]
    reasons += dict.fromkeys(findings.git_problems)
    return Decision("deny", policy.by_mode, " ".join(reasons))


def _decide_by_findings(findings: Findings, has_sandbox: bool) -> Decision:
    """Takes the strictest finding. A command that runs unasked as read-only gets the read-only sandbox."""
    decision = replace(strictest(findings.decisions), read_only=findings.is_read_only)
    runs_as_read_only = decision.verdict == "allow" and findings.is_read_only
    if runs_as_read_only and has_sandbox and findings.fits_read_only_sandbox:
        return replace(decision, sandboxed=True, is_confined=True)
    return decision


def _git_calls_to_isolate(
    policy: PathPolicy, decision: Decision, findings: Findings, is_sandbox_mode: bool
) -> tuple[GitCall, ...]:
    """Returns the calls of git that are replaced by an isolated git.

    A command that may run any program anyway gets the user's own git, unless there are files to hide from it.
    """
    is_asked = decision.verdict != "allow"
    may_run_anything = is_asked or policy.mode == "bypass" or (is_sandbox_mode and not findings.is_read_only)
    if may_run_anything:
        return tuple(call for call in findings.git_calls if call.attributes)
    return tuple(findings.git_calls)


def paths_named_by(text: str, directory: Path) -> list[Path]:
    """Lists the existing paths among a command's arguments, as far as its text shows them."""
    paths: list[Path] = []
    for command in parse_script(text).commands[:MAX_COMMANDS]:
        is_cd = bool(command.words) and command.words[0].value == "cd"
        for word in (*command.words[1:], *command.reads):
            named = _paths_in_word(word, directory)
            if not is_cd:
                paths += [path for path in named if os.path.lexists(path)]
            elif named:
                directory = named[0]
    return list(dict.fromkeys(paths))[:MAX_GLOB_MATCHES]


def reads_only_named_files(text: str) -> bool:
    """Says whether a command line is made only of common programs that read no file but those it names."""
    script = parse_script(text)
    if script.unclear:
        return False
    for command in script.commands:
        arguments = [word.value for word in command.words]
        if not arguments or arguments[0] in FILE_PROGRAMS:
            continue
        access = read_only_access_of(arguments)
        if access is None or access.is_recursive:
            return False
    return True


def _paths_in_word(word: Word, directory: Path) -> list[Path]:
    names = [word.value]
    if word.glob:
        names = expand_glob(word.glob, directory, _MAX_PATHS_PER_WORD)
    return [written_as(name, directory) for name in names if name]
