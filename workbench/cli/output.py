"""Writes to the terminal without letting a model, a file or a tool steer it."""

import os
import re
import sys
from typing import TextIO

from workbench.core.errors import WorkbenchError, cause_of
from workbench.util.text import well_formed

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_out(text: str) -> None:
    _write_line(sys.__stdout__, _escape_control_characters(text))


def print_err(text: str) -> None:
    """Prints progress or an error on standard error."""
    _write_line(sys.stderr, _escape_control_characters(text))


def print_notices(notices: list[str]) -> None:
    while notices:
        print_err(f"workbench: {notices.pop(0)}")


def print_bytes(data: bytes) -> None:
    _write_bytes(sys.__stdout__, data)


def print_json(line: str) -> None:
    # These characters are escaped, so that no reader takes them for the end of the line.
    for separator in "\x85\u2028\u2029":
        line = line.replace(separator, f"\\u{ord(separator):04x}")
    _write_bytes(sys.__stdout__, f"{line}\n".encode())


def _escape_control_characters(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", well_formed(text).replace("\r\n", "\n"))


def _write_line(stream: TextIO | None, text: str) -> None:
    if stream:
        # On Windows a pipe would get the code page, which holds few characters.
        encoding = "utf-8" if sys.platform == "win32" else stream.encoding
        _write_bytes(stream, f"{text}\n".encode(encoding, "backslashreplace"))


def _write_bytes(stream: TextIO | None, data: bytes) -> None:
    if stream is None:  # A windowed launcher has no terminal.
        return
    try:
        stream.buffer.write(data)
        stream.buffer.flush()
    except OSError as error:
        # Otherwise Python tries the buffered bytes again as it exits, and prints a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A reader that has seen enough, as `head` does, is no reason to stop a run. Nor is lost progress.
        if not isinstance(error, BrokenPipeError) and stream is not sys.stderr:
            raise WorkbenchError(f"Cannot write the output: {cause_of(error)}.") from None
