"""Knows which of their arguments common programs write to, move or remove.

These are the paths that a command's text shows. A command may change others too.
"""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from workbench.policy.shell.git_arguments import GitCommand, parse_git_command
from workbench.policy.shell.options import has_option
from workbench.policy.shell.read_only_programs import split_find_arguments
from workbench.util.path_names import program_name

_WRITES_ALL_OPERANDS = frozenset("rm rmdir touch mkdir tee truncate unlink shred".split())
# The first operand of these is a mode or an owner.
_WRITES_LATER_OPERANDS = frozenset({"chmod", "chown", "chgrp"})
_TAKES_SOURCES_AND_TARGET = frozenset({"cp", "mv", "ln", "install", "rsync"})
# `-t DIR`, which may end a group of options that take no value.
_TARGET_OPTION = re.compile(r"(?:-[abdfilnprsuvDHLPRT]*t|--target-directory=?)(.*)", re.DOTALL)
# These programs work on the files that they are given, and start nothing else.
FILE_PROGRAMS = _WRITES_ALL_OPERANDS | _WRITES_LATER_OPERANDS | {"cp", "mv", "ln", "cd"}
_FIND_NAME_TESTS = ("-name", "-iname")


def written_by(words: Sequence[str]) -> list[str]:
    """Returns the paths that a command writes to."""
    program = program_name(words[0])
    operands = _operands(words[1:])
    if program == "git":
        git = parse_git_command(words)
        if git.subcommand == "init":
            return [".git"]
        return _changed_by_git(git)
    if program == "sed":
        return _edited_by_sed(words)
    if program == "sort":
        return _output_of_sort(words)
    if program == "dd":
        return [operand.removeprefix("of=") for operand in operands if operand.startswith("of=")]
    if program in _TAKES_SOURCES_AND_TARGET:
        sources, target = sources_and_target(words)
        return [*sources, *target] if program == "mv" else target
    if program in _WRITES_LATER_OPERANDS:
        return operands[1:]
    if program in _WRITES_ALL_OPERANDS:
        return operands
    return []


def relocated_by(words: Sequence[str]) -> list[str]:
    """Returns the paths that a command moves or copies somewhere else."""
    program = program_name(words[0])
    if program == "git" and (git := parse_git_command(words)).subcommand == "mv":
        return _changed_by_git(git)[:-1]
    if program not in ("mv", "cp", "rsync"):
        return []
    return sources_and_target(words)[0]


def sources_and_target(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Splits the operands of a program such as `cp`. The second list has the target, if there is one."""
    if program_name(words[0]) != "rsync":  # Its `-t` keeps the times of files.
        for position, word in enumerate(words):
            if option := _TARGET_OPTION.fullmatch(word):
                before, after = words[1:position], list(words[position + 1 :])
                if option[1]:
                    after.insert(0, option[1])
                return _operands([*before, *after[1:]]), after[:1]
    operands = _operands(words[1:])
    return operands[:-1], operands[-1:]


def removed_by(words: Sequence[str]) -> list[str]:
    """Returns the paths that a command removes or replaces, with all that lies under them."""
    program = program_name(words[0])
    if program == "rm":
        return _operands(words[1:])
    if program == "mv":
        return relocated_by(words)
    if program == "git":
        git = parse_git_command(words)
        return relocated_by(words) if git.subcommand == "mv" else _changed_by_git(git)
    return []


def deleted_by_find(words: Sequence[str]) -> tuple[Sequence[str], str]:
    """Returns the folders in which `find -delete` deletes, and a lower-case pattern for the names."""
    if program_name(words[0]) != "find" or "-delete" not in words:
        return [], "*"
    folders, expression = split_find_arguments(words[1:])
    tests = expression[: list(expression).index("-delete")]
    patterns = [value for option, value in pairwise(tests) if option in _FIND_NAME_TESTS]
    has_operators = any(word in ("!", "-not", "-o", "-or", ",") for word in tests)
    if patterns and not has_operators:
        return folders, patterns[0].lower()
    return folders, "*"


def _operands(arguments: Sequence[str]) -> list[str]:
    return [argument for argument in arguments if not argument.startswith("-")]


def _changed_by_git(git: GitCommand) -> list[str]:
    """Returns the paths in the work tree that a git command is told to change."""
    arguments = list(git.arguments)
    if git.subcommand == "rm" and "--cached" in arguments:
        return []
    changes_only_index = has_option(arguments, "-S", "--staged") and not has_option(
        arguments, "-W", "--worktree"
    )
    if git.subcommand == "restore" and changes_only_index:
        return []
    if git.subcommand not in ("rm", "mv", "restore", "checkout"):
        return []
    if "--" in arguments:
        paths = arguments[arguments.index("--") + 1 :]
    else:  # A branch among these does no harm, unless a rule covers a path of the same name.
        paths = _operands(arguments)
    return [os.path.join(git.directory, path) for path in paths]


def _edited_by_sed(words: Sequence[str]) -> list[str]:
    if not any(re.match("-[a-zA-Z]*i|--in-place", word) for word in words):
        return []
    scripts = [value for option, value in pairwise(words) if option in ("-e", "-f", "--expression")]
    operands = [operand for operand in _operands(words[1:]) if operand and operand not in scripts]
    if scripts:
        return operands
    return operands[1:]  # The first is the script.


def _output_of_sort(words: Sequence[str]) -> list[str]:
    for word, next_word in pairwise([*words, ""]):
        if option := re.fullmatch("(?:-[a-np-zA-Z]*o|--output=?)(.*)", word):
            return [option[1] or next_word]
    return []
