"""Small helpers for text that people and models read."""

import difflib
import json
import re
from collections.abc import Collection, Iterable
from itertools import islice

_MAX_LISTED_NAMES = 8
_SURROGATE = re.compile("[\ud800-\udfff]")


def pluralize(number: int, noun: str, plural: str = "") -> str:
    """Returns the number with its noun, as in "1 file" or "1,200 files"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def format_size(byte_count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("KB", 10**3)):
        if byte_count >= scale:
            return f"{byte_count / scale:.1f}".removesuffix(".0") + f" {unit}"
    return pluralize(byte_count, "byte")


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:,.0f} min"


def format_cost(cost: float | None, unpriced: int = 0) -> str:
    """Formats a cost in dollars, with a plus sign if there are `unpriced` requests that it leaves out."""
    if cost is None:
        return "cost unknown"
    if cost >= 0.1 or cost == 0:
        amount = f"${cost:,.2f}"
    else:
        amount = f"${cost:.4f}"
    return f"{amount}+" if unpriced else amount


def one_line(text: str, limit: int = 80) -> str:
    """Collapses whitespace, and shortens the text to `limit` characters with an ellipsis."""
    line = " ".join(text.split(maxsplit=limit)[:limit])
    if len(line) <= limit:
        return line
    return line[: limit - 1].rstrip() + "…"


def list_names(names: Collection[str]) -> str:
    """Joins the first few names with commas, and says how many more there are."""
    text = one_line(", ".join(islice(names, _MAX_LISTED_NAMES)), 500)
    if len(names) > _MAX_LISTED_NAMES:
        text += f" and {len(names) - _MAX_LISTED_NAMES:,} more"
    return text


def well_formed(text: str) -> str:
    """Replaces each lone surrogate, so that the text can be encoded. Its length stays the same."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def join_deltas(pieces: list[str]) -> str:
    """Joins streamed text, repairing any surrogate pair that was split between two deltas."""
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Returns the known name that is most like `name`, ignoring case, or None if none is close."""
    by_folded_name = {candidate.casefold(): candidate for candidate in known}
    wanted = name[:200].casefold()
    matches = difflib.get_close_matches(wanted, by_folded_name, n=1, cutoff=0.75)
    if not matches:
        # Two letters swapped in a short word leave too little in common for difflib.
        matches = [candidate for candidate in by_folded_name if sorted(candidate) == sorted(wanted)]
    return by_folded_name[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Returns " (did you mean ...?)" to append to an error message, or "" if no known name is close."""
    suggestion = nearest(name, known)
    return f" (did you mean {suggestion}?)" if suggestion else ""


def decode_text(data: bytes) -> str:
    """Decodes a Markdown file. It may be UTF-8 or UTF-16, and a byte that fits neither becomes U+FFFD."""
    text = data.decode(json.detect_encoding(data), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def undecodable_line(text: str) -> int | None:
    """Returns the number of the first line in which `decode_text` had to replace a byte."""
    position = text.find("\ufffd")
    if position < 0:
        return None
    return text.count("\n", 0, position) + 1


def code_block(text: str, language: str = "") -> str:
    """Returns the text inside a Markdown fence that is too long for anything in the text to close it."""
    longest_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_backticks + 1)
    return f"{fence}{language}\n{text}\n{fence}"
