"""Reads and writes the mention of a file in a prompt, such as `@src/app.py` or `@"my notes.txt"#L10-20`."""

import re
from collections.abc import Callable
from typing import NamedTuple

from workbench.util.path_names import IS_WINDOWS

# The lines after a name, as in "#L10-20", "#L10-L20", "#10" or ":10-20".
LINE_RANGE = r"(?:#L?|:)(?P<first>\d{1,9})(?:-L?(?P<last>\d{1,9}))?"
_LINES = re.compile(LINE_RANGE)
# Code is matched too, so that a decorator in it is passed over.
_CODE_OR_MENTION = re.compile(
    r"""```.*?(?:```|\Z) | `[^`\n]*`
    | (?<![^\s(\[,"']) @ (?: "(?P<quoted>[^"\n]{1,1000})" )? (?P<word> (?:(?!,@)\S){0,1000} )""",
    re.DOTALL | re.VERBOSE,
)
# A name can end before its lines, or before the punctuation of the sentence around it.
_END_OF_NAME = re.compile(r"""[#:,;!?)\]"'—…，。]|\.(?![\w/])|\Z""")
_MAX_ENDS = 10


class Mention(NamedTuple):
    path: str
    # The first and the last line, counted from 1, or None for the whole file.
    lines: tuple[int, int] | None = None

    def __str__(self) -> str:
        text = f'@"{self.path}"' if re.search(r"\s", self.path) else f"@{self.path}"
        if self.lines is None:
            return text
        first, last = self.lines
        return f"{text}#L{first}" if first == last else f"{text}#L{first}-{last}"


def find_mentions(prompt: str, exists: Callable[[str], bool]) -> list[Mention]:
    """Returns the prompt's distinct mentions. A word such as `@alice` that names nothing is no mention."""
    mentions = []
    words = [(match["quoted"], match["word"]) for match in _CODE_OR_MENTION.finditer(prompt)]
    for quoted, word in dict.fromkeys(words):
        readings = [Mention(quoted, _lines_at(word))] if quoted else _readings_of(word or "")
        if mention := next((reading for reading in readings if exists(reading.path)), None):
            mentions.append(mention)
    return list(dict.fromkeys(mentions))


def _readings_of(word: str) -> list[Mention]:
    """Returns what the word after an `@` can mean, with the longest name first."""
    ends = [match.start() for match in _END_OF_NAME.finditer(word)][-_MAX_ENDS:]
    readings = [Mention(word[:end], _lines_at(word[end:])) for end in reversed(ends)]
    if IS_WINDOWS:  # It would find the file even with the sentence's full stop on its name.
        readings = [each for each in readings if not re.search(r"[^./\\]\.+$", each.path)]
    return [reading for reading in readings if reading.path.strip(".") or reading.path == word == "."]


def _lines_at(text: str) -> tuple[int, int] | None:
    """Returns the range of lines with which a text begins."""
    match = _LINES.match(text)
    if match is None:
        return None
    first, last = sorted([int(match["first"]), int(match["last"] or match["first"])])
    return max(first, 1), max(last, 1)
