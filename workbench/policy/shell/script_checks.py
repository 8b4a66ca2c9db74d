"""Goes through a command line, one simple command at a time, and collects findings about it."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from workbench.core.errors import ToolError
from workbench.policy.decision import Decision, GitCall
from workbench.policy.git_commands import check_git_command
from workbench.policy.path_access import PathPolicy
from workbench.policy.rule_matching import RuleMatcher
from workbench.policy.shell.command_rules import CommandRules
from workbench.policy.shell.findings import Findings
from workbench.policy.shell.git_arguments import can_print_files, parse_git_command
from workbench.policy.shell.git_output import restriction_on_git_output
from workbench.policy.shell.parser import SimpleCommand, parse_script
from workbench.policy.shell.path_checks import PathChecker
from workbench.policy.shell.read_only_programs import ReadOnlyAccess, read_only_access_of
from workbench.policy.shell.suggest_rule import suggest_rule
from workbench.policy.shell.words import Word, expand_glob
from workbench.policy.shell.wrappers import (
    code_given_to_shell,
    count_wrapper_words,
    possible_program_positions,
)
from workbench.system.programs import program_that_bash_starts
from workbench.system.shell_process import require_shell
from workbench.util.path_names import program_name
from workbench.util.text import one_line
from workbench.workspace.files import start_of
from workbench.workspace.git.isolated import GitError
from workbench.workspace.paths import depends_on_the_process, resolve, written_as
from workbench.workspace.sandbox.bubblewrap import is_system_program

MAX_COMMANDS = 200
MAX_GLOB_MATCHES = 2000
_MAX_DIRECTORIES = 16
_MAX_NESTED_SHELLS = 3
# The shell lets a pattern such as `.*` match `..`, and Python's glob does not.
_MAY_MATCH_PARENT = re.compile(r"(^|/)\.[*?]")


class ScriptChecker:
    """Checks one command line. Make a new one for each."""

    def __init__(
        self, policy: PathPolicy, tool: str, directory: Path, search_path: str, is_sandboxed: bool
    ) -> None:
        self._policy = policy
        self._start_directory = directory
        self._search_path = search_path
        self._findings = Findings(policy.by_mode)
        self._rules = CommandRules(policy, tool)
        self._paths = PathChecker(policy, self._findings, is_sandboxed)
        # Every directory in which the current command may run. There are several if a `cd` may have failed.
        self._directories = {directory}

    def check(self, text: str) -> Findings:
        findings = self._findings
        script = parse_script(text)
        if len(script.commands) > MAX_COMMANDS:
            findings.add_doubt("It is too long to check.")
        self._check_shell()
        for span in script.unclear:
            findings.span = span
            findings.add_doubt("Workbench cannot tell what the marked syntax will do.")
        if not script.commands:  # A rule on every command, such as `Bash(*)`, still applies.
            findings.span = (0, len(text))
            self._check_restricting_rules([])
        for rule, span in self._rules.find_rules_across(text, script.commands[:MAX_COMMANDS]):
            findings.span = span
            findings.add_restriction(rule.decision)
        self._check_commands(script.commands, self._check_command)
        return findings

    def _check_shell(self) -> None:
        shell = require_shell(self._search_path)
        self._paths.note_access(self._start_directory)
        if not is_system_program(shell):
            self._findings.fits_read_only_sandbox = False
        if shell != "sh" and self._is_in_run_folders(shell):
            self._findings.add_doubt(f"The shell that would run it, {shell}, is inside the project.")

    def _check_commands(
        self, commands: Sequence[SimpleCommand], check: Callable[[SimpleCommand, bool], None]
    ) -> None:
        visited = set(self._directories)
        previous_operator = ";"
        for command in commands:
            must_succeed = previous_operator in (";", "&&") and command.next_operator == "&&"
            check(command, must_succeed)
            visited |= self._directories
            if command.next_operator not in ("&&", "|", "|&"):
                self._directories = set(visited)  # What follows runs even if an earlier `cd` has failed.
            previous_operator = command.next_operator

    def _check_command(self, command: SimpleCommand, must_succeed: bool) -> None:
        """Checks a simple command. `must_succeed` says that the next one runs only after it has succeeded."""
        self._findings.span = (command.start, command.end)
        self._check_restricting_rules(command.words)
        self._check_redirects(command)
        self._check_nested_shell(command.words, depth=1)

        wrapper_count = count_wrapper_words([word.value for word in command.words])
        wrappers, words = command.words[:wrapper_count], command.words[wrapper_count:]
        if not words:
            return
        if not wrappers and _is_simple_cd(words):
            self._check_cd(words[1].value)
            self._follow_cd(words[1].value, must_succeed)
            return

        allow_rule = self._rules.find_allow_rule(command.words, words)
        outcomes = {
            self._check_program(wrappers, words, directory, allow_rule) for directory in self._directories
        }
        git_calls = [call for call in outcomes if call]
        if len(git_calls) > 1:
            self._findings.add_doubt("Workbench cannot tell in which repository git would run.")
        else:
            self._findings.git_calls += git_calls
        is_isolated_everywhere = len(git_calls) == 1 and None not in outcomes
        # A variable or a substitution could add an option such as `--text`, which defeats the isolation.
        if not is_isolated_everywhere or not all(word.is_plain for word in words):
            self._check_git_output(words)
        if allow_rule and words[0].value in ("cd", "pushd", "popd"):
            self._findings.add_doubt("Workbench cannot tell which folder this leads to.")

    def _check_program(
        self, wrappers: Sequence[Word], words: Sequence[Word], directory: Path, allow_rule: RuleMatcher | None
    ) -> GitCall | None:
        """Checks a program and its arguments in one directory. Returns the call if it is an isolated git."""
        arguments = self._expand(words, directory)
        access = self._read_only_access(wrappers, words[0], arguments, directory)
        reason_to_ask = "No rule allows it, and it may change something."
        git_call = None
        if access and arguments[0] == "git" and arguments[1:] != ["--version"]:
            try:
                git_call = self._isolate_git(words[0], arguments, access, directory)
            except GitError as error:
                access = None
                reason_to_ask = str(error)
                self._findings.git_problems.append(reason_to_ask)

        if access:
            self._paths.check_read_only_command(arguments[0], access, directory, allow_rule is not None)
            self._findings.add_permission(
                Decision("allow", self._policy.by_mode, "It only reads.", read_only=True)
            )
            return git_call

        self._findings.is_read_only = False
        self._paths.check_other_command(arguments, directory)
        if allow_rule:
            self._findings.add_permission(allow_rule.decision)
        else:
            self._findings.add_doubt(reason_to_ask, (suggest_rule(words),))
        return None

    def _check_restricting_rules(self, words: Sequence[Word]) -> None:
        if rule := self._rules.find_restricting_rule(words):
            self._findings.add_restriction(rule.decision)

    def _check_redirects(self, command: SimpleCommand) -> None:
        for directory in self._directories:
            self._paths.check_redirects(command, directory)

    def _check_nested_shell(self, words: Sequence[Word], depth: int) -> None:
        """Applies the restrictions to the code in `sh -c CODE`. Nothing in that code can allow the call."""
        code = code_given_to_shell(words)
        if code is None or depth > _MAX_NESTED_SHELLS:
            return
        outer_directories = self._directories
        self._check_commands(parse_script(code).commands, partial(self._check_nested_command, depth=depth))
        self._directories = outer_directories

    def _check_nested_command(self, command: SimpleCommand, must_succeed: bool, depth: int) -> None:
        self._check_restricting_rules(command.words)
        self._check_nested_shell(command.words, depth + 1)
        self._check_redirects(command)
        self._check_git_output(command.words)
        words = command.words[count_wrapper_words([word.value for word in command.words]) :]
        if not words:
            return
        for directory in self._directories:
            self._paths.check_other_command(self._expand(words, directory), directory)
        if _is_simple_cd(command.words):
            self._follow_cd(words[1].value, must_succeed)

    def _check_git_output(self, words: Sequence[Word]) -> None:
        """Checks each git in a command for files that it could print, if it is not made to leave them out."""
        for position in possible_program_positions(words):
            if program_name(words[position].value) != "git":
                continue
            # `xargs` adds arguments, and a pattern can match a file that is named like an option.
            are_arguments_known = position == 0 and all(word.is_plain and not word.glob for word in words)
            git = parse_git_command([word.value for word in words[position:]])
            if not can_print_files(git, are_arguments_known):
                continue
            for directory in self._directories:
                if restriction := restriction_on_git_output(self._policy, git, directory):
                    self._findings.add_restriction(restriction)

    def _expand(self, words: Sequence[Word], directory: Path) -> list[str]:
        """Returns the arguments that the program receives, with `*` and `?` expanded."""
        arguments = []
        for word in words:
            if word.glob is None:
                arguments.append(word.value)
                continue
            matches = expand_glob(word.glob, directory, MAX_GLOB_MATCHES)
            if len(matches) == MAX_GLOB_MATCHES or _MAY_MATCH_PARENT.search(word.glob):
                self._findings.add_doubt(
                    f"Workbench cannot tell everything that {one_line(word.raw, 40)} matches."
                )
            arguments += sorted(matches) or [word.value]
        return arguments

    def _read_only_access(
        self, wrappers: Sequence[Word], program: Word, arguments: Sequence[str], directory: Path
    ) -> ReadOnlyAccess | None:
        """Returns what a command reads, or None if it may do more than that."""
        access = read_only_access_of(arguments)
        if access is None or program.glob:
            return None
        for word in (*wrappers, program):
            if not self._is_genuine_program(word.value, directory):
                return None
        if arguments[0] == "diff" and any(resolve(name, directory).is_dir() for name in access.files):
            return None  # It would read the files in that folder, and follow links among them.
        return access

    def _is_genuine_program(self, name: str, directory: Path) -> bool:
        """Says whether a name starts the well-known program, and not one that the project has chosen."""
        entries = [str(directory / entry) for entry in self._search_path.split(os.pathsep)]
        program = program_that_bash_starts(name, entries)
        if program is None:  # It is built into the shell, or is an argument of a wrapper.
            return True
        if self._is_in_run_folders(program):
            return False
        if is_system_program(program):
            return True
        self._findings.fits_read_only_sandbox = False
        return not _may_be_shim(program)

    def _is_in_run_folders(self, program: str) -> bool:
        return self._policy.folder_of(Path(os.path.realpath(program))) is not None

    def _isolate_git(
        self, word: Word, arguments: Sequence[str], access: ReadOnlyAccess, directory: Path
    ) -> GitCall:
        """Returns how to run a read-only git command in isolation. Raises GitError if it cannot be."""
        if self._policy.mode == "bypass" and not self._policy.restricted["Read"].rules:
            raise GitError("Nothing needs to be hidden from it.")
        program = shutil.which("git", path=self._search_path)
        if program is None or not os.path.isabs(program) or word.start is None:
            raise GitError("Workbench cannot tell which git this would run.")
        git = parse_git_command(arguments)
        prints_files = can_print_files(git, are_arguments_known=True)
        repository, attributes = check_git_command(
            self._policy, program, git.subcommand, access.files, directory, prints_files
        )
        return GitCall(word.start, word.start + len(word.raw), program, repository, attributes)

    def _targets_of_cd(self, name: str) -> set[Path]:
        # For the shell, `link/..` is the folder of the link. For the system, it is that of its target.
        targets = set()
        for directory in self._directories:
            targets.add(resolve(name, directory))
            targets.add(Path(os.path.realpath(written_as(name, directory))))
        return targets

    def _check_cd(self, name: str) -> None:
        written_targets = {written_as(name, directory) for directory in self._directories}
        targets = self._targets_of_cd(name)
        for target in targets:
            self._findings.add_path_decision(self._policy.on_reading("Glob", target))
            self._paths.note_access(target)

        leads_through_proc = any(depends_on_the_process(directory / name) for directory in self._directories)
        if leads_through_proc or not written_targets <= targets:
            self._findings.add_doubt("It changes folder through a link.")

    def _follow_cd(self, name: str, must_succeed: bool) -> None:
        targets = self._targets_of_cd(name)
        if must_succeed:
            self._directories = targets
        else:
            self._directories = self._directories | targets
        if len(self._directories) > _MAX_DIRECTORIES:
            self._findings.add_doubt("It changes folder too often to follow.")
            self._directories = set(sorted(targets)[:_MAX_DIRECTORIES])


def _is_simple_cd(words: Sequence[Word]) -> bool:
    """Says whether a command is a `cd` whose target can be read from its text."""
    if len(words) != 2 or words[0].value != "cd":
        return False
    target = words[1]
    return target.is_plain and not target.glob and target.value != "" and not target.value.startswith("-")


def _may_be_shim(program: str) -> bool:
    """Says whether a program may be a version manager's shim, which starts what a project's file names."""
    real_path = Path(os.path.realpath(program))
    try:
        is_script = start_of(real_path, 2) == b"#!"
    except (OSError, ToolError):
        return True
    # Outside Linux, a GNU program has a "g" before its name, and `ls` may be a link to `gls`.
    expected_name = program_name(program).lstrip("g")
    links_to_other_program = not real_path.name.lstrip("g").startswith(expected_name)
    return is_script or links_to_other_program
