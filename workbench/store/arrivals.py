"""A run that comes from elsewhere, and the limits on it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from workbench.core.events import Event
from workbench.core.words import size

MOST_TEXT_BYTES = 250_000_000
MOST_LINES = 1_000_000
MOST_FILE_BYTES = 50_000_000
MOST_TOTAL_BYTES = 4_000_000_000
# Parsed, a value takes up to a hundred times the room that it does in a file.
_MOST_STRUCTURE_BYTES = 5_000_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


@dataclass(frozen=True)
class Arrival:
    # The same whenever the same thing is imported.
    id: str
    source: str
    events: list[Event]
    fragments: list[bytes] = field(default_factory=list)


def lines_of(content: IO[bytes], name: str) -> Iterator[tuple[int, bytes]]:
    """Numbered, and never all held at once. Raises ValueError, for too many before the first is given."""
    count = 0
    while piece := content.read(1 << 20):
        if (count := count + piece.count(b"\n")) > MOST_LINES:
            raise ValueError(f"{name} has over {MOST_LINES:,} lines")
    content.seek(0)
    for number, line in enumerate(iter(lambda: content.readline(MOST_FILE_BYTES + 1), b""), 1):
        if len(line) > MOST_FILE_BYTES:
            raise ValueError(f"line {number} of {name} is over the limit of {size(MOST_FILE_BYTES)}")
        if len(line) > _MOST_STRUCTURE_BYTES and _has_too_many_values(line):
            raise ValueError(f"line {number} of {name} holds too many values")
        yield number, line


def _has_too_many_values(line: bytes) -> bool:
    """By its length without what its strings hold."""
    text_bytes = 0
    for found in _STRING.finditer(line):
        if found.start() - text_bytes > _MOST_STRUCTURE_BYTES:
            return True
        text_bytes += found.end() - found.start() - 2
    return len(line) - text_bytes > _MOST_STRUCTURE_BYTES
