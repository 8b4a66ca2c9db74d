"""Turns a review into the numbered rows of a diff. It does not use Qt.

Consecutive rows of one kind are stored as a single block, so a huge diff costs little more than a small one.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from workbench.ui.review.diff.annotations import Annotation, DiffLine
from workbench.ui.review.model import FIRST_HUNK, HunkPosition, Review
from workbench.workspace.text.notebook import HEADER

CONTEXT_LINES = 3
# A longer line continues in further rows, so that no row is taller than the view.
ROW_CHARACTERS = 240

# A "file" or "hunk" row is a header. A "gap" stands for unchanged lines that are hidden.
Kind = Literal["file", "tag", "hunk", "note", "gap", "context", "change", "annotation"]


class Side(NamedTuple):
    """The old or the new lines of a row, as indexes into a list of lines."""

    source: Sequence[str] = ()
    indexes: range = range(0)
    # This is the first line's number, or 0 if the lines show no numbers.
    number: int = 0
    # For new lines, this is the index at which their hunk begins.
    hunk_start: int = 0

    def slice(self, start: int, end: int) -> "Side":
        number = self.number + start if self.number else 0
        return Side(self.source, self.indexes[start:end], number, self.hunk_start)

    @property
    def lines(self) -> Sequence[str]:
        return self.source[self.indexes.start : self.indexes.stop]


class Row(NamedTuple):
    """A block of `size` rows. Indexing `Rows` gives a single one."""

    kind: Kind
    # In a "tag" row, `position.hunk` is the index of the tag.
    position: HunkPosition
    old: Side = Side()
    new: Side = Side()
    size: int = 1
    # A long line has a block to itself, where this is 0. In a single row, it says which part of the line.
    part: int | None = None
    # In an "annotation" row, this is its index in `Review.annotations`.
    annotation: int = 0

    def diff_lines(self) -> list[DiffLine]:
        """Return the first line of each side that a block of code has."""
        lines = []
        if self.kind in ("context", "change") and self.old.indexes:
            lines.append(DiffLine(None, self.old.indexes.start))
        if self.kind == "change" and self.new.indexes:
            lines.append(DiffLine(self.position.hunk, self.new.indexes.start - self.new.hunk_start))
        return lines

    def slice(self, start: int, end: int) -> "Row":
        return Row(
            self.kind, self.position, self.old.slice(start, end), self.new.slice(start, end), end - start
        )


class Rows:
    def __init__(self, review: Review, side_by_side: bool, revealed: dict[int, list[range]]) -> None:
        """`revealed` maps a file's index to the old lines that the user has expanded."""
        self._review = review
        self._side_by_side = side_by_side
        self._revealed = revealed
        # By file and line, the indexes of the annotations that are shown there.
        self._annotations: dict[int | None, dict[DiffLine | None, list[int]]] = {}
        for index, annotation in enumerate(review.annotations):
            self._annotations.setdefault(annotation.file, {}).setdefault(
                self._line_of(annotation), []
            ).append(index)
        self.blocks = self._annotation_rows(None, None, FIRST_HUNK)
        for file in range(len(review.changes)):
            for block in self._with_annotations(file):
                if block.kind in ("context", "change") and _has_long_line(block):
                    self.blocks += _split_at_long_lines(block)
                elif block.size:
                    self.blocks.append(block)
        # This has the index of each block's first row, followed by the number of rows.
        self.starts = [0, *accumulate(block.size for block in self.blocks)]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: int) -> Row:
        block_index = bisect_right(self.starts, index) - 1
        block = self.blocks[block_index]
        offset = index - self.starts[block_index]
        if block.part is not None:
            return block._replace(size=1, part=offset)
        if block.kind in ("context", "change"):
            return block.slice(offset, offset + 1)
        return block

    def span_of(self, position: HunkPosition) -> range:
        """Return the indexes of a hunk's rows, including its header and its note."""
        block_indexes = []
        for index, block in enumerate(self.blocks):
            if block.position == position and block.kind in ("hunk", "note", "change"):
                block_indexes.append(index)
        return range(self.starts[block_indexes[0]], self.starts[block_indexes[-1] + 1])

    def annotation_rows(self) -> dict[int, int]:
        """Map the index of each annotation to that of its row, from the top down."""
        blocks = zip(self.blocks, self.starts, strict=False)
        return {block.annotation: start for block, start in blocks if block.kind == "annotation"}

    def _line_of(self, annotation: Annotation) -> DiffLine | None:
        """Return the line under which an annotation is shown. The user may have edited its own away."""
        line = annotation.line
        if annotation.file is None or line is None or line.hunk is None:
            return line
        _, new_indexes = self._review.new_lines(HunkPosition(annotation.file, line.hunk))
        return line._replace(offset=min(line.offset, len(new_indexes) - 1)) if new_indexes else None

    def _annotation_rows(self, file: int | None, line: DiffLine | None, position: HunkPosition) -> list[Row]:
        indexes = self._annotations.get(file, {}).get(line, ())
        return [Row("annotation", position, annotation=index) for index in indexes]

    def _with_annotations(self, file: int) -> Iterator[Row]:
        """Yield a file's blocks, each split below its lines that have annotations."""
        annotated = [line for line in self._annotations.get(file, ()) if line]
        for block in self._file_blocks(file):
            if not annotated:
                yield block
                continue
            # Each entry is a row of the block, and an annotated line that it shows.
            found = []
            for first in block.diff_lines():
                size = len((block.old if first.hunk is None else block.new).indexes)
                for line in annotated:
                    if line.hunk == first.hunk and 0 <= line.offset - first.offset < size:
                        found.append((line.offset - first.offset, line))
            done = 0
            for row, line in sorted(found, key=lambda entry: entry[0]):
                yield block.slice(done, row + 1)
                yield from self._annotation_rows(file, line, block.position)
                done = row + 1
            yield block.slice(done, block.size) if found else block

    def _file_blocks(self, file: int) -> Iterator[Row]:
        review = self._review
        change = review.changes[file]
        yield Row("file", HunkPosition(file, 0))
        for index in range(len(review.tags.get(file, ()))):
            yield Row("tag", HunkPosition(file, index))
        yield from self._annotation_rows(file, None, HunkPosition(file, 0))

        next_line = 0
        # New line numbers are those that the current ticks would give. They are this far from the old ones.
        shift = 0
        for index, hunk in enumerate(change.proposal.hunks):
            position = HunkPosition(file, index)
            above = range(next_line, hunk.old_start)
            yield from self._unchanged_blocks(position, above, shift, after_hunk=index > 0, before_hunk=True)
            is_ticked = review.choice(position).keep
            new_source, new_indexes = review.new_lines(position)
            removed = Side(change.old, range(hunk.old_start, hunk.old_end), hunk.old_start + 1)
            number = hunk.old_start + shift + 1 if is_ticked else 0
            added = Side(new_source, new_indexes, number, new_indexes.start)
            yield from self._hunk_blocks(position, removed, added)
            if is_ticked:
                shift += len(added.indexes) - len(removed.indexes)
            next_line = hunk.old_end

        last_hunk = HunkPosition(file, len(change.proposal.hunks) - 1)
        below = range(next_line, len(change.old))
        yield from self._unchanged_blocks(last_hunk, below, shift, after_hunk=True, before_hunk=False)

    def _hunk_blocks(self, position: HunkPosition, removed: Side, added: Side) -> Iterator[Row]:
        yield Row("hunk", position, removed, added)
        if self._side_by_side:
            yield Row("change", position, removed, added, max(len(removed.indexes), len(added.indexes)))
        else:
            yield Row("change", position, old=removed, size=len(removed.indexes))
            yield Row("change", position, new=added, size=len(added.indexes))
        if self._review.choice(position).note:
            yield Row("note", position)

    def _unchanged_blocks(
        self, position: HunkPosition, lines: range, shift: int, *, after_hunk: bool, before_hunk: bool
    ) -> Iterator[Row]:
        """Yield a stretch of unchanged lines as context where they are shown, and as gaps elsewhere."""
        old_lines = self._review.changes[position.file].old

        def make_block(start: int, end: int, is_hidden: bool) -> Row:
            indexes = range(start, end)
            old = Side(old_lines, indexes, start + 1)
            new = Side(old_lines, indexes, start + shift + 1)
            if is_hidden and len(indexes) > 1:  # A gap for a single line would save no room.
                return Row("gap", position, old, new)
            return Row("context", position, old, new, end - start)

        next_line = lines.start
        for shown in self._shown_ranges(position.file, lines, after_hunk, before_hunk):
            start = max(shown.start, next_line)
            if start > next_line:
                yield make_block(next_line, start, is_hidden=True)
            next_line = max(shown.stop, next_line)
            yield make_block(start, next_line, is_hidden=False)
        if lines.stop > next_line:
            yield make_block(next_line, lines.stop, is_hidden=True)

    def _shown_ranges(self, file: int, lines: range, after_hunk: bool, before_hunk: bool) -> list[range]:
        """Return the parts of the unchanged `lines` that are shown, in order. They may overlap."""
        change = self._review.changes[file]
        shown = []
        if after_hunk:
            shown.append(lines[:CONTEXT_LINES])
        if before_hunk:
            shown.append(lines[-CONTEXT_LINES:])
        annotated = [
            range(line.offset - 1, line.offset + 2)
            for line in self._annotations.get(file, ())
            if line and line.hunk is None
        ]
        for revealed in (*self._revealed.get(file, ()), *annotated):
            shown.append(range(max(revealed.start, lines.start), min(revealed.stop, lines.stop)))
        if before_hunk and change.proposal.view == "cells":
            # A change in a notebook means little without the header of its cell.
            for index in reversed(lines):
                if change.old[index].startswith(HEADER):
                    shown.append(range(index, index + 1))
                    break
        return sorted((part for part in shown if part), key=lambda part: part.start)


def _has_long_line(block: Row) -> bool:
    return max(map(len, [*block.old.lines, *block.new.lines]), default=0) > ROW_CHARACTERS


def _split_at_long_lines(block: Row) -> Iterator[Row]:
    """Give each long line a block of its own, with as many rows as the line needs."""
    sides = (block.old.lines, block.new.lines)
    next_offset = 0
    for offset in range(block.size):
        length = max(len(lines[offset].rstrip("\r\n")) for lines in sides if offset < len(lines))
        if length <= ROW_CHARACTERS:
            continue
        if offset > next_offset:
            yield block.slice(next_offset, offset)
        yield block.slice(offset, offset + 1)._replace(size=math.ceil(length / ROW_CHARACTERS), part=0)
        next_offset = offset + 1
    if next_offset < block.size:
        yield block.slice(next_offset, block.size)
