"""Knows the programs that run another command, such as `timeout`, `sudo` and `sh -c`."""

import re
from collections.abc import Sequence

from workbench.policy.shell.words import Word
from workbench.util.path_names import program_name

# A wrapper changes nothing about what its command can do, so even allow rules look through it.
_WRAPPER = re.compile(
    r"timeout( (-[ks] \w+|--(foreground|preserve-status)|--(signal|kill-after)=\w+))* [\d.]+[smh]?"
    r"|time( -p)?"
    r"|nice( -n -?\d+| -\d+)?"
    r"|nohup"
)
_MAX_WRAPPER_WORDS = 8
# A runner has a command somewhere among its arguments. Only deny and ask rules look through it.
RUNNERS = frozenset(
    "sudo doas env command builtin exec xargs find timeout time nice nohup stdbuf setsid ionice"
    " watch !".split()
)
_MAX_RUNNER_WORDS = 100
# A shell takes its arguments as code.
SHELLS = frozenset({"sh", "bash", "zsh", "dash", "eval"})


def count_wrapper_words(arguments: Sequence[str]) -> int:
    """Returns how many words at the start only say how the rest is run, as `timeout 5 nice` does."""
    longest = min(len(arguments) - 1, _MAX_WRAPPER_WORDS)
    for length in range(longest, 0, -1):
        prefix = arguments[:length]
        has_space_in_a_word = any(" " in word for word in prefix)
        if not has_space_in_a_word and _WRAPPER.fullmatch(" ".join(prefix)):
            return length + count_wrapper_words(arguments[length:])
    return 0


def possible_program_positions(words: Sequence[Word]) -> range:
    """Returns the positions at which a program may be named. After a runner or `A=1`, that is any."""
    if not words:
        return range(0)
    if program_name(words[0].value) in RUNNERS or "=" in words[0].raw:
        return range(min(len(words), _MAX_RUNNER_WORDS))
    return range(1)


def code_given_to_shell(words: Sequence[Word]) -> str | None:
    """Returns the code that a command hands to a shell, as in `sh -c CODE`, or None if it starts none."""
    for position in possible_program_positions(words):
        if program_name(words[position].value) in SHELLS:
            arguments = [word.value for word in words[position + 1 :]]
            return " ".join(argument for argument in arguments if not argument.startswith("-"))
    return None
