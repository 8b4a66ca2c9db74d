"""Finds the places of the form `path:line` in a check's output or a reviewer's answer."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from workbench.util.text import one_line
from workbench.workspace.paths import name_in

_MAX_MESSAGE_CHARACTERS = 300
_MAX_MESSAGES = 200
# How far below a place its explanation is looked for.
_REACH_LINES = 30
# What follows a path: `:3`, `:3:7` and `:3-5`, Python's `", line 3`, or TypeScript's `(3,7)`.
_LINE_NUMBER = re.compile(
    r'(?::L?|", line |\((?=\d+,\d+\)))(?P<first>\d{1,9})(?:[-–]L?(?P<last>\d{1,9})|:\d+|,\d+\))?'
)
_BEFORE_A_PATH = " \t\"'`([<*"
_MAX_PATH_CHARACTERS = 300
_PARENT_FOLDERS = re.compile(r"^(\.\./)+")
# A line of a traceback, which names only the function.
_FRAME = re.compile(r"(in \S+)?")
# pytest marks an error with an E, and Python's own traceback ends with the exception.
_EXPLANATION = re.compile(r"E {3,}(?P<text>\S.*)|(?P<exception>[\w.]*(Error|Exception)\b.*)")


class Location(NamedTuple):
    name: str
    # These count from 1.
    first: int
    last: int
    # Where the path begins in the line of text, and where the numbers end.
    start: int
    end: int


class LineMessage(NamedTuple):
    name: str
    line: int
    text: str


class LocationFinder:
    """Knows the names of some files in a folder, and finds the places that refer to them."""

    def __init__(self, folder: Path, names: Collection[str], *, finds_other_files: bool = False) -> None:
        self._finds_other_files = finds_other_files
        # A tool that runs in a subfolder prints only the end of a name. That counts if no other file has it.
        endings: dict[str, list[str]] = {}
        for name in names:
            parts = name.split("/")
            for index in range(1, len(parts)):
                endings.setdefault("/".join(parts[index:]), []).append(name)
        self._folder = folder
        self._endings = {ending: found[0] for ending, found in endings.items() if len(found) == 1}
        self._spellings = {
            spelling: name for name in names for spelling in (name, f"./{name}", str(folder / name))
        }

    def find(self, line: str) -> Location | None:
        """Returns the first place in one line of text. It may read the disk."""
        for number in _LINE_NUMBER.finditer(line):
            end = number.start()
            # A name can have spaces, so each possible start is tried, for the longest name first.
            for start in range(max(end - _MAX_PATH_CHARACTERS, 0), end):
                if start > 0 and line[start - 1] not in _BEFORE_A_PATH:
                    continue
                if name := self._name_of(line[start:end].rstrip("`*")):
                    first = int(number["first"])
                    return Location(name, first, max(int(number["last"] or 0), first), start, number.end())
        return None

    def _name_of(self, written: str) -> str | None:
        if written.startswith("file://"):  # Node names a module by its URL.
            written = unquote(written.removeprefix("file://"))
        # A tool that runs in a subfolder reaches other folders through its parents.
        written = _PARENT_FOLDERS.sub("", written)
        if written in self._spellings:
            return self._spellings[written]
        ending = written.removeprefix("./")
        if ending in self._endings and not (self._folder / ending).exists():
            return self._endings[ending]
        if self._finds_other_files and os.path.isfile(self._folder / ending):
            return name_in(self._folder, self._folder / ending)
        return None


def messages_in(output: str, folder: Path, names: Collection[str]) -> list[LineMessage]:
    """Returns what a check's output says about lines of those files, each message once. Reads the disk."""
    messages = dict.fromkeys(_messages(output.split("\n"), LocationFinder(folder, names)))
    return list(messages)[:_MAX_MESSAGES]


def _messages(lines: Sequence[str], finder: LocationFinder) -> Iterator[LineMessage]:
    for index, line in enumerate(lines):
        location = finder.find(line)
        if location is None:
            continue
        text = line[location.end :].lstrip(" \t:,-)]").strip()
        if line[: location.start].strip() == "-->" and index > 0:  # rustc and Ruff put the message above.
            text = lines[index - 1]
        elif _FRAME.fullmatch(text):
            text = _explanation_in(lines[index + 1 : index + _REACH_LINES]) or line
        elif text.isidentifier():  # pytest names only the exception here, and has said the rest above.
            text = _pytest_error_above(lines[max(index - _REACH_LINES, 0) : index]) or text
        yield LineMessage(location.name, location.first, one_line(text, _MAX_MESSAGE_CHARACTERS))


def _explanation_in(lines: Sequence[str]) -> str:
    for line in lines:
        if match := _EXPLANATION.fullmatch(line):
            return match["text"] or match["exception"]
    return ""


def _pytest_error_above(lines: Sequence[str]) -> str:
    """Returns the first of the lines that begin with an E and stand directly above."""
    error = ""
    for line in reversed(lines):
        if line.startswith("E "):
            error = line[1:].strip() or error
        elif line.strip():
            break
    return error
