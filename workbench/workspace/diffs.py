"""Finds what differs between two lists of lines, in bounded time."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import compress, count

# Start and end in the old lines, then in the new.
Span = tuple[int, int, int, int]
# Where equal lines start on both sides, and how many they are.
_Run = tuple[int, int, int]

# rapidfuzz holds the interpreter's lock while it works, and its cost is about length times distance.
# Past this product, some 30 ms, the differing part is given as one change.
_MOST_WORK = 200_000_000
# Up to here the longest common subsequence is cheap, and it reads better than the edit distance's path.
_MOST_EXACT_WORK = 25_000_000
_MOST_SPANS = 2000


def changed_spans(old: Sequence[str], new: Sequence[str]) -> list[Span]:
    """The differing stretches, in order, each parted from the next by an equal line."""
    shortest = min(len(old), len(new))
    head = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), shortest)
    backwards = zip(range(shortest - head), reversed(old), reversed(new), strict=False)
    tail = next((i for i, a, b in backwards if a != b), shortest - head)
    old_end, new_end = len(old) - tail, len(new) - tail

    spans: list[Span] = []
    old_at = new_at = 0
    for i, j, size in _equal_runs(old[head:old_end], new[head:new_end]):
        if i != old_at or j != new_at:
            spans.append((head + old_at, head + i, head + new_at, head + j))
        old_at, new_at = i + size, j + size
    if head + old_at < old_end or head + new_at < new_end:
        spans.append((head + old_at, old_end, head + new_at, new_end))
    return _at_most(_MOST_SPANS, spans)


def _blocks(a: Sequence[Hashable], b: Sequence[Hashable], most_work: int) -> list[_Run] | None:
    """None when finding them would take too long."""
    from rapidfuzz.distance import Indel, Levenshtein

    if len(a) * len(b) <= _MOST_EXACT_WORK:
        steps = Indel.editops(a, b)
    else:
        most = most_work // max(len(a), len(b))
        distance = Levenshtein.distance(a, b, score_cutoff=most, score_hint=256)
        if distance > most:
            return None
        steps = Levenshtein.editops(a, b, score_hint=distance)
    return [(block.a, block.b, block.size) for block in steps.as_matching_blocks() if block.size]


def _equal_runs(old: Sequence[str], new: Sequence[str]) -> Iterable[_Run]:
    if not old or not new:
        return ()
    blocks = _blocks(old, new, _MOST_WORK // 8)
    # rapidfuzz compares hashes, and nothing may rest on their being unique.
    if blocks is not None and all(old[i : i + size] == new[j : j + size] for i, j, size in blocks):
        return blocks
    return _equal_runs_of_shared_lines(old, new)


def _equal_runs_of_shared_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[_Run]:
    """A line that only one side has can match nothing. Without those, a rewrite is nearly free."""
    codes = dict(zip(old, count(1)))
    old_codes, new_codes = list(map(codes.get, old)), list(map(codes.get, new))
    is_shared = list(map(set(new_codes).__contains__, old_codes))
    old_places, new_places = list(compress(count(), is_shared)), list(compress(count(), new_codes))
    blocks = _blocks(list(compress(old_codes, is_shared)), list(filter(None, new_codes)), _MOST_WORK)

    # A block is halved until no line that was left out lies within it.
    pending = (blocks or [])[::-1]
    while pending:
        i, j, size = pending.pop()
        if old_places[i + size - 1] - old_places[i] == new_places[j + size - 1] - new_places[j] == size - 1:
            yield old_places[i], new_places[j], size
        else:
            half = size // 2
            pending += [(i + half, j + half, size - half), (i, j, half)]


def _at_most(limit: int, spans: list[Span]) -> list[Span]:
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
        spans, gap = joined, gap * 2
    return spans


def spans_by_step(versions: Sequence[Sequence[str]]) -> list[tuple[Span, frozenset[int]]]:
    """What differs between the first version and the last, and which steps, from 0, made each part."""
    regions: list[tuple[Span, frozenset[int]]] = []
    for step in range(len(versions) - 1):
        regions = _followed_by(regions, changed_spans(versions[step], versions[step + 1]), step)
    result = []
    for span, steps in regions:
        if len(steps) == 1:
            result.append((span, steps))
            continue
        # A later step may have undone part of an earlier one.
        old, old_end, new, new_end = span
        for a, b, c, d in changed_spans(versions[0][old:old_end], versions[-1][new:new_end]):
            result.append(((old + a, old + b, new + c, new + d), steps))
    return result


def _followed_by(
    regions: list[tuple[Span, frozenset[int]]], spans: list[Span], step: int
) -> list[tuple[Span, frozenset[int]]]:
    # Both lists are placed in the version between them, with how much longer each part is in the
    # first version and in the next. Parts that touch there become one.
    parts = [(c, d, (b - a) - (d - c), 0, steps) for (a, b, c, d), steps in regions]
    parts += [(a, b, 0, (d - c) - (b - a), frozenset([step])) for a, b, c, d in spans]
    result: list[tuple[Span, frozenset[int]]] = []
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
