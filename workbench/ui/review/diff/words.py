"""Splits a diff line into styled pieces that mark changed words and show invisible characters."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Literal, NamedTuple

from workbench.ui.widgets.safe_text import LONGEST_LINE, character_name, is_invisible
from workbench.ui.widgets.syntax import HighlightedLine
from workbench.workspace.text.diff import changed_spans
from workbench.workspace.text.text_file import line_ending_of

_WORDS = re.compile(r"\w+|[^\w]")
_ENDINGS = {"\n": "‹LF›", "\r\n": "‹CRLF›", "\r": "‹CR›", "": "‹no newline›"}
# A line's partner is looked for this many lines above and below its own offset in the hunk.
_PARTNER_SEARCH_LINES = 8
# Two lines are compared by their first characters, and are partners from this score of 100.
_COMPARED_CHARACTERS = 400
_MIN_PARTNER_SCORE = 50
# A search match may begin or end this many characters outside the part of the line that is shown.
_MATCH_MARGIN = 200

# A "word" has changed, and a "match" is a search match or an invisible character.
Shade = Literal["", "word", "match"]


class Piece(NamedTuple):
    text: str
    colour: str = ""
    shade: Shade = ""


def find_partner(line: str, offset: int, other_lines: Sequence[str], other_indexes: range) -> str | None:
    """Return the line on the hunk's other side that most resembles this one, if any does.

    `offset` is the line's position within its own side of the hunk.
    """
    from rapidfuzz import fuzz

    text = line[:_COMPARED_CHARACTERS].strip()

    def similarity(index: int) -> float:
        other = other_lines[index][:_COMPARED_CHARACTERS].strip()
        # Comparing just the beginnings, with a penalty, still pairs a line that had much added to its end.
        length = max(min(len(text), len(other)), 12)
        return max(fuzz.ratio(text, other), fuzz.ratio(text[:length], other[:length]) - 10)

    def rank(index: int) -> tuple[float, int]:
        distance = abs(index - other_indexes.start - offset)
        return similarity(index), -distance

    nearby = other_indexes[max(offset - _PARTNER_SEARCH_LINES, 0) : offset + _PARTNER_SEARCH_LINES + 1]
    best = max(nearby, key=rank, default=None)
    if best is None or similarity(best) < _MIN_PARTNER_SCORE:
        return None
    return other_lines[best]


@lru_cache(maxsize=256)
def changed_ranges(text: str, other: str) -> list[range]:
    """Return the character ranges of the words in `text` that differ from `other`."""
    if max(len(text), len(other)) > LONGEST_LINE:
        # A word diff would be too slow, so everything between the common prefix and suffix is marked.
        from rapidfuzz.distance import Postfix, Prefix

        prefix_length = Prefix.similarity(text, other)
        suffix_length = Postfix.similarity(text[prefix_length:], other[prefix_length:])
        return [range(prefix_length, len(text) - suffix_length)]
    words = _WORDS.findall(text)
    word_starts = [0, *accumulate(map(len, words))]
    spans = changed_spans(words, _WORDS.findall(other))
    return [range(word_starts[start], word_starts[end]) for start, end, _, _ in spans]


def differ_only_in_whitespace(text: str, other: str) -> bool:
    return "".join(text.split()) == "".join(other.split())


def _find_shades(
    text: str, other: str | None, window: range, search: re.Pattern[str] | None
) -> dict[int, Shade]:
    """Return the shade of each shaded character in `window`, by its index. A match covers a changed word."""
    shades: dict[int, Shade] = {}

    def fill(start: int, stop: int, shade: Shade) -> None:
        shades.update(dict.fromkeys(range(max(start, window.start), min(stop, window.stop)), shade))

    if other is not None:
        for changed in changed_ranges(text, other):
            fill(changed.start, changed.stop, "word")
    if search:
        for match in search.finditer(text, max(window.start - _MATCH_MARGIN, 0), window.stop + _MATCH_MARGIN):
            fill(match.start(), match.end(), "match")
    return shades


def pieces_of(
    line: str,
    window: range,
    *,
    colours: HighlightedLine = (),
    is_changed: bool = False,
    partner: str | None = None,
    usual_ending: str = "\n",
    search: re.Pattern[str] | None = None,
) -> list[Piece]:
    """Return the characters of `line` whose indexes are in `window`, as styled pieces.

    `colours` is the line's syntax highlighting, and `partner` is its counterpart from `find_partner`.
    """
    text = line.rstrip("\r\n")
    other = None if partner is None else partner.rstrip("\r\n")
    character_colours = [colour for token, colour in colours for _ in token]
    shades = _find_shades(text, other, window, search)
    is_whitespace_change = (
        other is not None and len(text) <= LONGEST_LINE and differ_only_in_whitespace(text, other)
    )
    trailing_spaces_start = len(text.rstrip()) if is_changed else len(text)

    def style_character(index: int) -> Piece:
        character = text[index]
        shade = shades.get(index, "")
        if character == "\t":
            return Piece("→   " if is_changed else "    ", "muted", shade)
        if character == " " and (index >= trailing_spaces_start or (shade and is_whitespace_change)):
            return Piece("·", "muted", shade)
        if is_invisible(character):
            return Piece(character_name(character), "warning", "match")
        colour = character_colours[index] if index < len(character_colours) else ""
        return Piece(character, colour, shade)

    characters = map(style_character, range(window.start, min(window.stop, len(text))))
    pieces = []
    for (colour, shade), group in groupby(characters, lambda piece: (piece.colour, piece.shade)):
        pieces.append(Piece("".join(piece.text for piece in group), colour, shade))

    ending = line_ending_of(line)
    is_unusual_ending = ending != usual_ending or (partner is not None and ending != line_ending_of(partner))
    shows_end_of_line = max(len(text) - 1, 0) in window
    if is_changed and is_unusual_ending and shows_end_of_line:
        pieces.append(Piece(_ENDINGS[ending], "muted", "word"))
    return pieces
