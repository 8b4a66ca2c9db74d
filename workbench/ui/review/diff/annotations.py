"""Text that a diff shows under one of its lines: a check's message, a comment or a finding."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from workbench.workspace.file_change import FileChange

# An "old_message" is from a check that is out of date, or appears without the changes too.
AnnotationKind = Literal["message", "old_message", "comment", "finding"]


class DiffLine(NamedTuple):
    """A line of a file's diff, in terms that do not depend on the ticks."""

    # With a hunk, `offset` counts that hunk's new lines. Without one, it counts the lines of the old file.
    hunk: int | None
    offset: int


class Annotation(NamedTuple):
    kind: AnnotationKind
    # It is shown at the top of the diff if it has no file, and at the top of its file if it has no line.
    file: int | None
    line: DiffLine | None
    # The heading says who wrote it.
    heading: str
    text: str
    comment_id: int | None = None


def diff_line_of(change: FileChange, added: Sequence[int | None], index: int) -> DiffLine | None:
    """Find a line of the file in which some hunks are applied. Return None if it has no such line.

    `added` has the number of each hunk's new lines, or None for a hunk that is not applied.
    """
    shift = 0
    for number, (hunk, count) in enumerate(zip(change.proposal.hunks, added, strict=True)):
        start = hunk.old_start + shift
        if index < start:
            break
        if count is not None:
            if index < start + count:
                return DiffLine(number, index - start)
            shift += count - (hunk.old_end - hunk.old_start)
    return DiffLine(None, index - shift) if 0 <= index - shift < len(change.old) else None


def new_index_of(change: FileChange, line: DiffLine) -> int | None:
    """Return a line's index in the file with all hunks applied, or None if it is removed there."""
    hunks = change.proposal.hunks
    if line.hunk is not None:
        index = hunks[line.hunk].new_start + line.offset
        return index if index < hunks[line.hunk].new_end else None
    shift = 0
    for hunk in hunks:
        if line.offset < hunk.old_start:
            break
        if line.offset < hunk.old_end:
            return None
        shift = hunk.new_end - hunk.old_end
    return line.offset + shift
