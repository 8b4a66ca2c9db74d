"""JSON as people write it, with comments and trailing commas."""

import json
import re
from typing import Any

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"


def _blanked(text: str, unwanted: str) -> str:
    """Every other character keeps its place, and so errors keep their line."""
    pattern = re.compile(f"({_STRING})|{unwanted}", re.DOTALL)
    return pattern.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)


def without_comments(text: str) -> str:
    return _blanked(text, _COMMENT)


def strict(text: str) -> str:
    return _blanked(without_comments(text), r",(?=\s*+[}\]])")


def decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data))


def with_values(text: str, values: dict[str, Any]) -> str:
    """The text of one object with these keys set, and all else as it was written.

    Raises ValueError if that would lose a comment.
    """
    for key, value in values.items():
        plain, written = strict(text), json.dumps(value, indent=2).replace("\n", "\n  ")
        spans = _spans(plain)
        if key in spans:
            start, end = spans[key]
            if json.loads(plain[start:end]) == value:
                continue
            if without_comments(text[start:end]) != text[start:end]:
                raise ValueError(f"that would lose the comments within {key!r}; change it by hand")
            text = text[:start] + written + text[end:]
        else:
            at = plain.index("{") + 1
            text = f"{text[:at]}\n  {json.dumps(key)}: {written}{',' * bool(spans)}{text[at:]}"
    return text


def _spans(plain: str) -> dict[str, tuple[int, int]]:
    """Where each value of the outermost object lies."""
    spans, at = {}, 0
    while found := re.compile(rf"\s*[{{,]\s*({_STRING})\s*:\s*").match(plain, at):
        _, at = json.JSONDecoder().raw_decode(plain, found.end())
        spans[json.loads(found[1])] = found.end(), at
    return spans
