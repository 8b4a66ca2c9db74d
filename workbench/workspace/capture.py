"""Keeps a command's output in bounded memory: its start and its end."""

import asyncio
import codecs
import re
from collections.abc import Callable
from typing import Self

from workbench.core.words import size

_HEAD_BYTES = 8_000
_TAIL_BYTES = 16_000
_LIVE_BYTES = 4_000
_LIVE_SECONDS = 0.1
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])")


def plain_output(text: str) -> str:
    """As a terminal would leave it: no escapes, and only the last state of a progress line."""
    lines = _ESCAPE.sub("", text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


class Capture:
    """`show` gets the newest output a few times a second."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._head = self._tail = self._unshown = b""
        self._total = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._flush()

    def add(self, data: bytes) -> None:
        self._total += len(data)
        room = _HEAD_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[max(room, len(data) - _TAIL_BYTES) :])[-_TAIL_BYTES:]
        self._unshown = (self._unshown + data[-_LIVE_BYTES:])[-_LIVE_BYTES:]
        self._timer = self._timer or asyncio.get_running_loop().call_later(_LIVE_SECONDS, self._flush)

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        text, self._unshown, self._timer = self._decoder.decode(self._unshown), b"", None
        if text:
            self._show(text)

    @property
    def text(self) -> str:
        missing = self._total - len(self._head) - len(self._tail)
        gap = f"\n[… {size(missing)} of output left out …]\n".encode() if missing else b""
        return plain_output((self._head + gap + self._tail).decode(errors="replace")).rstrip("\n")
