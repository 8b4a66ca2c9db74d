"""Finds what differs between two lists of lines, in bounded time."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress, count

# Start and end in the old lines, then in the new.
ChangedSpan = tuple[int, int, int, int]
# Where equal lines start on both sides, and how many they are.
_EqualBlock = tuple[int, int, int]

# rapidfuzz holds the interpreter's lock while it works, and its cost is about length times distance.
# Past this product, some 30 ms, the differing part is given as one change.
_MAX_WORK = 200_000_000
# Up to here the longest common subsequence is cheap, and it reads better than the edit distance's path.
_MAX_EXACT_WORK = 4_000_000
_MAX_SPANS = 2000
# An edit of up to so many lines is stepped over, to where so many lines agree again.
_MAX_STEPPED_LINES = 40
_AGREEING_LINES = 8


def changed_spans(old: Sequence[str], new: Sequence[str]) -> list[ChangedSpan]:
    """Returns the stretches that differ, in order. At least one equal line lies between any two."""
    shortest = min(len(old), len(new))
    head = _count_equal_lines(old, 0, new, 0)
    backwards = zip(range(shortest - head), reversed(old), reversed(new), strict=False)
    tail = next((i for i, a, b in backwards if a != b), shortest - head)
    old_end, new_end = len(old) - tail, len(new) - tail

    spans: list[ChangedSpan] = []
    old_at = new_at = 0
    for i, j, size in _equal_blocks(old[head:old_end], new[head:new_end]):
        if i != old_at or j != new_at:
            spans.append((head + old_at, head + i, head + new_at, head + j))
        old_at, new_at = i + size, j + size
    if head + old_at < old_end or head + new_at < new_end:
        spans.append((head + old_at, old_end, head + new_at, new_end))
    return _join_closest(_MAX_SPANS, spans)


def _equal_blocks(old: Sequence[str], new: Sequence[str]) -> Iterator[_EqualBlock]:
    """Yields the blocks of equal lines.

    In a long file, small scattered edits are stepped over one by one, which is faster than a full comparison.
    """
    i = j = 0
    while (len(old) - i) * (len(new) - j) > _MAX_EXACT_WORK and (step := _next_agreement(old, i, new, j)):
        yield from _compare(old[i : step[0]], new[j : step[1]], i, j)
        i, j = step
        size = _count_equal_lines(old, i, new, j)
        yield i, j, size
        i, j = i + size, j + size
    yield from _compare(old[i:], new[j:], i, j)


def _next_agreement(old: Sequence[str], i: int, new: Sequence[str], j: int) -> tuple[int, int] | None:
    """Finds the nearest positions after `old[i]` and `new[j]` from which the two sides agree again."""
    for skipped in range(_MAX_STEPPED_LINES):
        for a, b in zip(range(i, i + skipped + 1), range(j + skipped, j - 1, -1), strict=True):
            lines = old[a : a + _AGREEING_LINES]
            # A stretch of blank lines or closing brackets would agree by chance.
            if lines == new[b : b + _AGREEING_LINES] and len(set(lines)) > 2:
                return a, b
    return None


def _count_equal_lines(old: Sequence[str], i: int, new: Sequence[str], j: int) -> int:
    """Counts the equal lines from `old[i]` and `new[j]` on."""
    most = min(len(old) - i, len(new) - j)
    size = 0
    for stride in (32, 4, 1):
        while (
            size + stride <= most and old[i + size : i + size + stride] == new[j + size : j + size + stride]
        ):
            size += stride
    return size


def _matching_blocks(a: list[int], b: list[int]) -> list[_EqualBlock]:
    from rapidfuzz.distance import Indel, Levenshtein

    if len(a) * len(b) <= _MAX_EXACT_WORK:
        steps = Indel.editops(a, b)
    else:
        most = _MAX_WORK // max(len(a), len(b))
        distance = Levenshtein.distance(a, b, score_cutoff=most, score_hint=64)
        if distance > most:
            return []
        steps = Levenshtein.editops(a, b, score_hint=distance)
    return [(block.a, block.b, block.size) for block in steps.as_matching_blocks() if block.size]


def _compare(
    old: Sequence[str], new: Sequence[str], old_offset: int, new_offset: int
) -> Iterator[_EqualBlock]:
    # A line that only one side has can match nothing. Without those, a rewrite is nearly free.
    codes = dict(zip(old, count(1)))
    new_codes = list(map(codes.get, new))
    if not any(new_codes):
        return
    old_codes = list(map(codes.__getitem__, old))
    is_shared = list(map(set(new_codes).__contains__, old_codes))
    old_places = list(compress(count(old_offset), is_shared))
    new_places = list(compress(count(new_offset), new_codes))
    blocks = _matching_blocks(list(compress(old_codes, is_shared)), list(filter(None, new_codes)))

    # A block is halved until no line that was left out lies within it.
    pending = blocks[::-1]
    while pending:
        i, j, size = pending.pop()
        if old_places[i + size - 1] - old_places[i] == new_places[j + size - 1] - new_places[j] == size - 1:
            yield old_places[i], new_places[j], size
        else:
            half = size // 2
            pending += [(i + half, j + half, size - half), (i, j, half)]


def _join_closest(limit: int, spans: list[ChangedSpan]) -> list[ChangedSpan]:
    """Joins the closest spans, since nobody ticks thousands one by one."""
    gap = 1
    while len(spans) > limit:
        joined = spans[:1]
        for span in spans[1:]:
            last = joined[-1]
            if span[0] - last[1] <= gap:
                joined[-1] = (last[0], span[1], last[2], span[3])
            else:
                joined.append(span)
        spans = joined
        gap *= 2
    return spans


class StepTracker:
    """Follows a text through its versions, keeping only the first and the latest."""

    def __init__(self, first: list[str]) -> None:
        self.first = self.latest = first
        self._regions: list[tuple[ChangedSpan, frozenset[int]]] = []
        # The lines that each step has removed and added.
        self._removed: list[list[str]] = []
        self._added: list[list[str]] = []

    def add(self, version: list[str]) -> None:
        spans = changed_spans(self.latest, version)
        self._regions = _compose(self._regions, spans, len(self._removed))
        self._removed.append([line for a, b, _, _ in spans for line in self.latest[a:b]])
        self._added.append([line for _, _, c, d in spans for line in version[c:d]])
        self.latest = version

    def spans(self) -> list[tuple[ChangedSpan, frozenset[int]]]:
        """Returns what differs between the first version and the latest, with the steps that made each part.

        Step 0 leads from the first version to the second.
        """
        removed = cache(lambda step: set(self._removed[step]))
        added = cache(lambda step: set(self._added[step]))
        result = []
        for span, steps in self._regions:
            if len(steps) == 1:
                result.append((span, steps))
                continue
            # A later step may have undone part of an earlier one.
            old, old_end, new, new_end = span
            for a, b, c, d in changed_spans(self.first[old:old_end], self.latest[new:new_end]):
                old_lines, new_lines = self.first[old + a : old + b], self.latest[new + c : new + d]
                responsible = frozenset(
                    s for s in steps if removed(s).intersection(old_lines) or added(s).intersection(new_lines)
                )
                if len(new_lines) > len(old_lines):  # Lines that one step put in and a later one reworded.
                    responsible |= {s for s in steps if not removed(s)}
                result.append(((old + a, old + b, new + c, new + d), responsible or steps))
        return result


def _compose(
    regions: list[tuple[ChangedSpan, frozenset[int]]], spans: list[ChangedSpan], step: int
) -> list[tuple[ChangedSpan, frozenset[int]]]:
    """Combines the changes made so far with those of one more step."""
    # Both lists are placed in the version between them, with how much longer each part is in the
    # first version and in the next. Parts that touch there become one.
    parts = [(c, d, (b - a) - (d - c), 0, steps) for (a, b, c, d), steps in regions]
    parts += [(a, b, 0, (d - c) - (b - a), frozenset([step])) for a, b, c, d in spans]
    result: list[tuple[ChangedSpan, frozenset[int]]] = []
    old_shift = new_shift = 0
    reach = -1
    for start, end, old_growth, new_growth, steps in sorted(parts, key=lambda part: part[:2]):
        old_start, new_start = start + old_shift, start + new_shift
        if start <= reach:
            (old_start, _, new_start, _), earlier_steps = result.pop()
            steps |= earlier_steps
        reach = max(reach, end)
        old_shift += old_growth
        new_shift += new_growth
        result.append(((old_start, reach + old_shift, new_start, reach + new_shift), steps))
    return result
