"""Syntax highlighting with pygments, arranged so that the window never waits for it."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from workbench.ui.widgets.safe_text import LONGEST_LINE

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# The fragments of one line. Each is a text and a theme token, which is "" for plain text.
HighlightedLine = tuple[tuple[str, str], ...]

# Maps a prefix of a pygments token type to a theme token. The first prefix that matches wins.
_TOKENS = {
    "Token.Comment": "comment",
    "Token.Keyword.Type": "type",
    "Token.Keyword": "keyword",
    "Token.Operator.Word": "keyword",
    "Token.Literal.String": "string",
    "Token.Literal": "number",
    "Token.Name.Function": "function",
    "Token.Name.Decorator": "function",
    "Token.Name.Tag": "function",
    "Token.Name.Class": "type",
    "Token.Name.Builtin": "type",
    "Token.Name.Attribute": "type",
    "Token.Name.Variable": "function",
    "Token.Generic.Inserted": "success",
    "Token.Generic.Deleted": "danger",
    "Token.Generic.Heading": "function",
    "Token.Generic.Subheading": "function",
}


@cache
def _theme_token(token_type: object) -> str:
    for prefix, token in _TOKENS.items():
        if str(token_type).startswith(prefix):
            return token
    return ""


def _find_lexer(name: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
    from pygments.util import ClassNotFound

    for find in (get_lexer_by_name, get_lexer_for_filename):
        try:
            return find(name)
        except ClassNotFound:
            continue
    return None


class LexerCache(QObject):
    """Loads lexers in a thread, because importing and compiling one takes a tenth of a second."""

    loaded = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._by_name: dict[str, Lexer | None] = {}
        # A review names many files at once, and a thread for each would crowd out the window's.
        self._loader = ThreadPoolExecutor(1, "lexers")

    def get(self, name: str) -> "Lexer | None":
        """Return the lexer for a language or a file name, and start to load it if necessary.

        The result is None until `loaded` is emitted, and for anything that pygments does not know.
        """
        name = PurePath(name).name
        if name and name not in self._by_name:
            self._by_name[name] = None
            self._loader.submit(self._load, name)
        return self._by_name.get(name)

    def _load(self, name: str) -> None:
        if lexer := _find_lexer(name):
            self._by_name[name] = lexer
            self.loaded.emit()


@cache
def lexers() -> LexerCache:
    return LexerCache()


def highlight_lines(lexer: "Lexer", lines: Sequence[str]) -> Iterator[HighlightedLine]:
    """Yield each line's fragments, lexing only as far as the caller reads. A very long line has none."""
    text = "".join(line.rstrip("\r\n") + "\n" if len(line) <= LONGEST_LINE else "\n" for line in lines)
    fragments: list[tuple[str, str]] = []
    for _, token_type, value in lexer.get_tokens_unprocessed(text):
        for index, part in enumerate(value.split("\n")):
            if index > 0:
                yield tuple(fragments)
                fragments = []
            if part:
                fragments.append((part, _theme_token(token_type)))


class IncrementalHighlighter:
    """Highlights a file from its top in short time slices, as far as lines have been requested."""

    def __init__(self, lexer: "Lexer", lines: Sequence[str]) -> None:
        self._remaining = highlight_lines(lexer, lines)
        self._highlighted: list[HighlightedLine] = []
        self._last_requested = -1

    def request_line(self, index: int) -> HighlightedLine:
        """Return a line's fragments, or none if `advance` has not reached that line yet."""
        self._last_requested = max(self._last_requested, index)
        return self._highlighted[index] if index < len(self._highlighted) else ()

    @property
    def is_behind(self) -> bool:
        return len(self._highlighted) <= self._last_requested

    def advance(self, deadline: float) -> None:
        while self.is_behind and time.perf_counter() < deadline:
            self._highlighted.append(next(self._remaining, ()))
