"""Suggests the rule that "always allow" saves for a command: wide enough to be useful, and no wider."""

import re
from collections.abc import Sequence

from workbench.policy.shell.words import Word
from workbench.policy.shell.wrappers import RUNNERS, SHELLS
from workbench.util.path_names import program_name

# With other arguments these programs do something entirely different, so their rules get no wildcard.
_EXACT_ONLY = (
    RUNNERS
    | SHELLS
    | set("rm rmdir mv cp ln dd chmod chown tee truncate shred kill pkill killall sed awk perl tar".split())
    | set("curl wget ssh scp rsync nc source . cd".split())
)
# The first operand of these programs says what is run, so their rules must include it.
_DISPATCHER = re.compile(
    r"python[\d.]*|node|ruby|php|java|deno|bun|git|make|npm|npx|pnpm|yarn|uvx?|cargo|go|docker"
)
# After one of these words, the next one says what is run, as in `npm run build`.
_FORWARDING_WORDS = ("run", "exec", "-m", "x", "dlx", "compose")
_SUBCOMMAND = re.compile("[a-z][a-z-]*")


def suggest_rule(words: Sequence[Word]) -> str:
    escaped = [word.raw.replace("*", "\\*") for word in words]
    length = _prefix_length(words)
    if length is None:
        return f"Bash({' '.join(escaped)})"
    return f"Bash({' '.join(escaped[:length])} *)"


def _prefix_length(words: Sequence[Word]) -> int | None:
    """Returns how many words the rule keeps before its wildcard, or None if it must have no wildcard."""
    program_position = _program_position(words)
    program = program_name(words[program_position].value)
    if program in _EXACT_ONLY:
        return None

    operand_position = program_position + 1
    while operand_position < len(words) and words[operand_position].value in _FORWARDING_WORDS:
        operand_position += 1
    is_forwarding = operand_position > program_position + 1
    operand = words[operand_position].value if operand_position < len(words) else None

    if not is_forwarding and not _DISPATCHER.fullmatch(program):
        has_subcommand = operand is not None and _SUBCOMMAND.fullmatch(operand)
        return operand_position + 1 if has_subcommand else operand_position
    if operand is None or operand.startswith("-"):
        return None
    if is_forwarding and _can_run_anything(program_name(operand)):
        return None
    return operand_position + 1


def _program_position(words: Sequence[Word]) -> int:
    """Returns the position of the first word that does not set a variable."""
    for position, word in enumerate(words):
        if "=" not in word.raw:
            return position
    return 0


def _can_run_anything(program: str) -> bool:
    return program in _EXACT_ONLY or _DISPATCHER.fullmatch(program) is not None
