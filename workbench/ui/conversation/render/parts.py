"""The parts that messages and calls are both made of: internal links, and text that can be expanded."""

from collections.abc import Callable

from workbench.ui.conversation.message_item import (
    MessageItem,
)
from workbench.ui.conversation.render.paragraphs import (
    Spans,
    TextSpan,
    plain_lines,
)
from workbench.util.text import pluralize

# The kinds of internal link. The view handles TOGGLE, and `link_actions.py` handles the others.
TOGGLE = "toggle"
REVIEW = "review"
EVENT = "event"
SUMMARY = "summary"
FULL_RESULT = "whole"
CHANGES = "changes"
COMMAND_CHANGES = "command-changes"
JOBS = "jobs"
RESTART_JOB = "restart-job"
UNDO_MERGE = "undo-merge"
CHECK_OUTPUT = "check"
BISECT = "bisect"
FINDINGS = "findings"

_COLLAPSED_LINES = 24
_COLLAPSED_CHARACTERS = 3000
_EXPANDED_LINES = 2100
_EXPANDED_CHARACTERS = 60_000
BOLD = frozenset({"bold"})
GAP = "   "
_NO_BREAK_SPACE = "\u00a0"


def address_of(kind: str, seq: int | None, argument: str = "") -> str:
    return f"{kind}:{seq or 0}:{argument}"


def trailing_link(label: str, address: str, colour: str = "accent") -> list[TextSpan]:
    """Return a link for the end of a line, whose label never wraps."""
    return [TextSpan(GAP), TextSpan(label.replace(" ", _NO_BREAK_SPACE), colour=colour, link=address)]


def chevron(is_expanded: bool) -> str:
    return "down:muted" if is_expanded else "right:muted"


def _truncate(text: str, max_characters: int, max_lines: int) -> str:
    return "\n".join(text[:max_characters].split("\n")[:max_lines])


def collapsible_lines(
    message: MessageItem,
    part: str,
    text: str,
    colour: str = "",
    to_lines: Callable[[str, str], list[Spans]] = plain_lines,
) -> list[Spans]:
    """Return the lines of a text. A long one is followed by a link that expands or collapses it."""
    shown = _truncate(text, _COLLAPSED_CHARACTERS, _COLLAPSED_LINES)
    if len(shown) >= len(text.rstrip()):
        return to_lines(text.rstrip(), colour)
    if part in message.expanded:
        label = "Show less"
        shown = _truncate(text, _EXPANDED_CHARACTERS, _EXPANDED_LINES)
        if len(shown) < len(text):
            shown += "\n[Too long to show here. The Events panel has the full text.]"
    else:
        label = f"Show all {pluralize(len(text), 'character')}"
    toggle = TextSpan(label, colour="accent", link=address_of(TOGGLE, message.seq, part))
    return [*to_lines(shown, colour), (toggle,)]
