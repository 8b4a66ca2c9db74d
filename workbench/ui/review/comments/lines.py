"""Ties comments and unsaved edits to the lines of a diff, and quotes those lines in a prompt."""

from collections.abc import Callable, Sequence

from workbench.store.drafts import Comment, HunkEdit
from workbench.ui.review.diff.annotations import (
    Annotation,
    AnnotationKind,
    DiffLine,
    diff_line_of,
    new_index_of,
)
from workbench.ui.review.model import HunkPosition, Review
from workbench.ui.review.plan_review import ChangesReview
from workbench.util.text import code_block, pluralize
from workbench.workspace.file_change import FileChange
from workbench.workspace.files import digest

_MAX_QUOTED_LINES = 40
_LINES_ABOVE = 5
_MAX_QUOTED_LINE_LENGTH = 500


def _as_quoted(lines: Sequence[str]) -> tuple[str, ...]:
    return tuple(line.rstrip("\r\n") for line in lines)


def _lines_above(source: Sequence[str], index: int) -> tuple[str, ...]:
    return _as_quoted(source[max(index - _LINES_ABOVE, 0) : index])


def new_comment(comment_id: int, change: FileChange, selected: Sequence[DiffLine]) -> Comment:
    """Return an empty comment on the lines that the file has now, or else on those that were removed."""
    indexes = [index for line in selected if (index := new_index_of(change, line)) is not None]
    is_removed = not indexes
    if is_removed:
        indexes = [line.offset for line in selected if line.hunk is None]
    first, last = min(indexes, default=0), max(indexes, default=0)
    source = change.old if is_removed else change.new
    return Comment(
        id=comment_id,
        path=change.proposal.name,
        line=first + 1,
        last_line=last + 1,
        lines=_as_quoted(source[first : last + 1][:_MAX_QUOTED_LINES]) if indexes else (),
        lines_above=_lines_above(source, first),
        is_removed=is_removed,
    )


def _find_lines(comment: Comment, change: FileChange) -> int | None:
    """Return the index at which the comment's lines begin now.

    Of several places, it takes the one with the most equal lines above it, and then the nearest.
    """
    source = change.old if comment.is_removed else change.new
    if not comment.lines:
        return None

    def begins_at(index: int) -> bool:
        return _as_quoted(source[index : index + len(comment.lines)]) == comment.lines

    def likeness(index: int) -> tuple[int, int]:
        pairs = zip(reversed(_lines_above(source, index)), reversed(comment.lines_above), strict=False)
        return sum(now == then for now, then in pairs), -abs(index + 1 - comment.line)

    if begins_at(comment.line - 1) and _lines_above(source, comment.line - 1) == comment.lines_above:
        return comment.line - 1
    found = [
        index for index, line in enumerate(source) if line.startswith(comment.lines[0]) and begins_at(index)
    ]
    return max(found, key=likeness, default=None)


def follow_lines(comment: Comment, review: Review) -> Comment:
    """Return the comment with the numbers that its lines have in the review's files."""
    for change in review.changes:
        if change.proposal.name == comment.path and (index := _find_lines(comment, change)) is not None:
            shift = index + 1 - comment.line
            above = _lines_above(change.old if comment.is_removed else change.new, index)
            place = {"line": index + 1, "last_line": comment.last_line + shift, "lines_above": above}
            return comment.model_copy(update=place)
    return comment


def describe_place(comment: Comment) -> str:
    if comment.line == comment.last_line:
        lines = f"line {comment.line}"
    else:
        lines = f"lines {comment.line} to {comment.last_line}"
    return f"the removed {lines}" if comment.is_removed else lines


def annotation_of(comment: Comment, review: Review) -> Annotation:
    """A comment whose lines or whose file are not in the diff is still shown, so that none is sent unseen."""
    author = "The reviewer" if comment.is_finding else "You"
    heading = f"{author}, on {describe_place(comment)}"
    names = [change.proposal.name for change in review.changes]
    file = names.index(comment.path) if comment.path in names else None
    line = None
    if file is None:
        heading += f" of {comment.path}"
    elif (index := _find_lines(comment, review.changes[file])) is None:
        heading += ", changed since" if comment.lines else ""
    else:
        change = review.changes[file]
        last = index + comment.last_line - comment.line
        if comment.is_removed:
            line = DiffLine(None, min(last, len(change.old) - 1))
        else:
            added = [hunk.new_end - hunk.new_start for hunk in change.proposal.hunks]
            line = diff_line_of(change, added, min(last, len(change.new) - 1))
    kind: AnnotationKind = "finding" if comment.is_finding else "comment"
    return Annotation(kind, file, line, heading, comment.text, comment.id)


def prompt_for(comments: Sequence[Comment], may_quote: Callable[[str], bool]) -> str:
    """Return one prompt with all the comments. `may_quote` says whether the model may see a file's lines."""
    paragraphs = [f"I have {pluralize(len(comments), 'comment')} on your changes."]
    for comment in sorted(comments, key=lambda comment: (comment.path, comment.line)):
        parts = [f"In {comment.path}, {describe_place(comment)}:"]
        if comment.lines and may_quote(comment.path):
            lines = [line[:_MAX_QUOTED_LINE_LENGTH] for line in comment.lines]
            if len(lines) <= comment.last_line - comment.line:
                lines.append("…")
            parts.append(code_block("\n".join(lines)))
        paragraphs.append("\n".join([*parts, comment.text]))
    return "\n\n".join(paragraphs)


def _digest_of(review: Review, position: HunkPosition) -> str:
    hunk = (review.hunk(position).old_start, review.old_lines(position), review.proposed_lines(position))
    return digest(ascii(hunk).encode())


def edits_with_those_of(review: ChangesReview, saved: Sequence[HunkEdit]) -> tuple[HunkEdit, ...]:
    """Return the review's edits, and those of the saved ones that are for hunks which it does not show."""
    edits = {(edit.path, edit.hunk): edit for edit in saved}
    paths = {edit.path for edit in saved}
    for position in review.positions:
        path = review.changes[position.file].proposal.name
        text = review.choice(position).altered
        if text is not None or path in paths:
            hunk = _digest_of(review, position)
            edits.pop((path, hunk), None)
            if text is not None:
                edits[path, hunk] = HunkEdit(
                    path=path,
                    hunk=hunk,
                    text=text,
                    scope=review.scope,
                    line=review.hunk(position).new_start + 1,
                )
    return tuple(edits.values())


def restore_edits(review: ChangesReview, saved: Sequence[HunkEdit]) -> list[HunkEdit]:
    """Put the saved edits into their hunks. Return those whose hunks have changed or are gone."""
    edits = {(edit.path, edit.hunk): edit for edit in saved}
    paths = {edit.path for edit in saved}
    for position in review.positions:
        path = review.changes[position.file].proposal.name
        if path in paths and (edit := edits.pop((path, _digest_of(review, position)), None)):
            review.choose(position, altered=edit.text)
    return [edit for edit in edits.values() if edit.scope is review.scope]


def comment_for_edit(comment_id: int, edit: HunkEdit) -> Comment:
    text = f"I had rewritten a change here, before it changed again:\n{code_block(edit.text.rstrip())}"
    return Comment(id=comment_id, path=edit.path, line=edit.line, last_line=edit.line, lines=(), text=text)
