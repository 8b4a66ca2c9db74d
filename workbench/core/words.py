"""Small helpers for text that people and models read."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(byte_count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("KB", 10**3)):
        if byte_count >= scale:
            return f"{byte_count / scale:.1f}".removesuffix(".0") + f" {unit}"
    return count(byte_count, "byte")


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.0095 or not amount else "<$0.01"


def one_line(text: str, limit: int = 80) -> str:
    line = " ".join(text.lstrip()[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def well_formed(text: str) -> str:
    """The same number of characters, with each lone surrogate replaced, so that it can be encoded."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text
