"""Stores what a result's event cannot hold: a very long text, or a value that differs from the text.

The text of a result is what the model reads. Its value is what a reference such as `$v3` stands for: the
raw content, without line numbers or remarks.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from workbench.core.events import ToolFinished
from workbench.core.tool import ToolOutput
from workbench.store.blobs import Blobs
from workbench.util.text import pluralize, well_formed

MAX_CHARACTERS = 25_000
MAX_LINES = 2000
# The model gets this much of the start and of the end of a result that is over those limits.
_HEAD_CHARACTERS, _HEAD_LINES = 4000, 100
_TAIL_CHARACTERS, _TAIL_LINES = 8000, 200
# Stored lines are wrapped here, since Read cuts a line off at 2,000 characters.
_WRAP_WIDTH = 1900


@dataclass(frozen=True)
class StoredResult:
    """A tool's output as the model gets it, and where the rest of it lies."""

    output: ToolOutput
    value_blob: str | None = None
    is_json: bool = False
    # This is set if the model gets only the start and the end of the text.
    text_blob: str | None = None
    # If this is set, the value is the text without its line numbers, followed by this.
    value_suffix: str | None = None
    is_cached: bool = False
    # The text before it was shortened. Hooks get this one.
    whole_text: str | None = None


def is_too_big(output: ToolOutput) -> bool:
    if output.is_paged:
        return False
    return len(output.text) > MAX_CHARACTERS or output.text.count("\n") >= MAX_LINES


def needs_blobs(output: ToolOutput) -> bool:
    has_other_value = output.content not in (None, output.text) and not output.is_error
    return has_other_value or is_too_big(output)


def value_suffix_of(output: ToolOutput) -> str | None:
    """Returns what turns the text without its line numbers into the value, or None if no suffix does.

    This saves most reads from being stored twice.
    """
    if not (output.is_paged and isinstance(output.content, str)):
        return None
    text = _without_line_numbers(output.text)
    for suffix in ("\n", ""):
        if text + suffix == output.content:
            return suffix
    return None


def store_in_blobs(output: ToolOutput, blobs: Blobs, redact: Callable[[str], str]) -> StoredResult:
    """Stores the value, and the whole text if that is too big for the model. Writes to the disk."""
    result = StoredResult(output)
    if not output.is_error:
        value = output.text if output.content is None else output.content
        serialized = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        redacted = redact(serialized)
        output = replace(output, is_partial=output.is_partial or redacted != serialized)
        value_blob = blobs.put(well_formed(redacted).encode())
        result = StoredResult(output, value_blob, is_json=not isinstance(value, str))
    if not is_too_big(output):
        return result

    text = well_formed(redact(output.text))
    text_blob = blobs.put(_wrap_long_lines(text).encode())
    head = "\n".join(text[:_HEAD_CHARACTERS].split("\n")[:_HEAD_LINES])
    tail = "\n".join(text[-_TAIL_CHARACTERS:].split("\n")[-_TAIL_LINES:])
    line_count = text.count("\n") + 1
    size = f"{pluralize(len(text), 'character')} in {pluralize(line_count, 'line')}"
    gap = (
        f"[… The middle is left out here, of {size}. Read or Grep all of it in {blobs.path_of(text_blob)} …]"
    )
    shortened = replace(output, text=f"{head}\n{gap}\n{tail}", coloured=None)
    return replace(result, output=shortened, text_blob=text_blob, whole_text=text)


def load_value(result: ToolFinished, blobs: Blobs) -> object:
    """Returns the value of a logged result. Reads the disk."""
    if result.value_ending is not None:
        return _without_line_numbers(result.text) + result.value_ending
    text = blobs.get(result.content).decode() if result.content else result.text
    return json.loads(text) if result.is_json else text


def _without_line_numbers(text: str) -> str:
    return re.sub(r"\n[0-9]+\t", "\n", text.partition("\t")[2])


def _wrap_long_lines(text: str) -> str:
    # Splitting megabytes would hold up the window, so look for a long line first.
    if all("\n" in text[start : start + 1000] for start in range(0, len(text) - 1000, 1000)):
        return text
    pieces = []
    for line in text.split("\n"):
        pieces += [line[start : start + _WRAP_WIDTH] for start in range(0, max(len(line), 1), _WRAP_WIDTH)]
    return "\n".join(pieces)
