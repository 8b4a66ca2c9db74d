"""Writes changes as text in which each line has its number in the new file."""

from collections.abc import Iterator, Sequence

from workbench.util.text import list_names
from workbench.workspace.file_change import FileChange

_CONTEXT_LINES = 3


def numbered_diff(changes: Sequence[FileChange], limit: int) -> str:
    """Returns at most about `limit` characters."""
    lines: list[str] = []
    for index, change in enumerate(changes):
        for line in _lines_of(change):
            limit -= len(line) + 1
            if limit < 0:
                names = list_names([each.proposal.name for each in changes[index:]])
                return "\n".join([*lines, f"[The diff is cut off. It goes on in {names}.]"])
            lines.append(line)
    return "\n".join(lines)


def _lines_of(change: FileChange) -> Iterator[str]:
    def new_lines(start: int, end: int, sign: str) -> Iterator[str]:
        for number, line in enumerate(change.new[start:end], start + 1):
            yield f"{number:>5} {sign} {line.rstrip()}"

    yield f"## {change.proposal.name}"
    hunks = change.proposal.hunks
    shown_to = 0
    for index, hunk in enumerate(hunks):
        start = max(hunk.new_start - _CONTEXT_LINES, shown_to)
        if start > shown_to:
            yield "..."
        yield from new_lines(start, hunk.new_start, " ")
        for line in change.old[hunk.old_start : hunk.old_end]:
            yield f"      - {line.rstrip()}"
        yield from new_lines(hunk.new_start, hunk.new_end, "+")
        next_start = hunks[index + 1].new_start if index + 1 < len(hunks) else len(change.new)
        shown_to = min(hunk.new_end + _CONTEXT_LINES, next_start)
        yield from new_lines(hunk.new_end, shown_to, " ")
