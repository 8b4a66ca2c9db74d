"""Fills the placeholders of a skill or a command, such as `$ARGUMENTS` and `$0`."""

import re
from pathlib import Path

from workbench.tools.definitions.definition import Definition

_PLACEHOLDER = re.compile(
    r"(?P<escape>\\)?\$(?:ARGUMENTS\[(?P<index>\d{1,3})\]|(?P<all>ARGUMENTS)|(?P<word>\w+)|\{(?P<variable>\w+)\})"
)
_ARGUMENT = re.compile(r""" "([^"]*)"(?!\S) | '([^']*)'(?!\S) | \S+ """, re.VERBOSE)


def split_arguments(typed: str) -> list[str]:
    """Splits at spaces outside quotes. A backslash, and an apostrophe inside a word, are plain characters."""
    return [match[match.lastindex or 0] for match in _ARGUMENT.finditer(typed)]


def fill_in(definition: Definition, typed: str, run_id: str, folder: Path) -> str:
    """Returns the body with the typed arguments in place. They are added at its end if it has no place."""
    words = split_arguments(typed)
    # A number without its argument stays, since it may be a price, or a part of a shell command.
    arguments = {str(index): word for index, word in enumerate(words)}
    for index, name in enumerate(definition.argument_names):
        arguments[name] = words[index] if index < len(words) else ""
    variables = {
        "CLAUDE_SKILL_DIR": str(definition.path.parent),
        "CLAUDE_SESSION_ID": run_id,
        "CLAUDE_PROJECT_DIR": str(folder),
    }
    has_used_arguments = False

    def value_of(match: re.Match[str]) -> str:
        nonlocal has_used_arguments
        if match["variable"]:
            value = variables.get(match["variable"])
            return match[0] if value is None else f"{match['escape'] or ''}{value}"
        value = typed if match["all"] else arguments.get(match["index"] or match["word"])
        if value is None:
            return match[0]
        if match["escape"]:
            return match[0][1:]
        has_used_arguments = True
        return value

    text = _PLACEHOLDER.sub(value_of, definition.body)
    if typed and not has_used_arguments:
        text += f"\n\nARGUMENTS: {typed}"
    return text
