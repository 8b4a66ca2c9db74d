"""Parses the YAML front matter of a Markdown file, tolerating the mistakes that people usually make."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# After an empty line, dashes may be a rule of the Markdown instead.
_START = re.compile(r"---[ \t]*\n|\s*\n---[ \t]*\n(?=[\w-]+:)")
_END = re.compile(r"^---[ \t\xa0]*$", re.MULTILINE)
_UNQUOTED = re.compile(r"^([\w-]+):[ \t]+([^|>\"'\s].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_PROSE = ("description", "argument-hint", "when_to_use")


class FrontMatterField(NamedTuple):
    key: str
    value: object
    line: int


def _quoted(found: re.Match[str]) -> str:
    """Quotes a value in which YAML would misread a colon or a bracket.

    In prose, `#12` is kept as text, while `# note` is a comment.
    """
    key, value = found.groups()
    is_yaml_syntax = value[0] in "[{&*!#"
    has_colon = re.search(r":(\s|$)", re.sub(r"\s#.*", "", value))
    if key not in _PROSE and (is_yaml_syntax or not has_colon):
        return found[0]
    text = re.sub(r"(?:^|(?<=\s))#[ \t].*", "", value).replace("'", "''").rstrip(" \t")
    return f"{key}: '{text}'"


def parse_front_matter(text: str) -> tuple[list[FrontMatterField], str]:
    """Returns the fields and the body of a text whose lines end in line feeds.

    Raises ValueError, with a message that begins with the line number.
    """
    if not (start := _START.match(text)):
        return [], text.strip()
    first_line = start[0].count("\n") + 1
    if not (end := _END.search(text, start.end())):
        raise ValueError(f"line {first_line - 1}: its front matter never ends; add a line of ---")
    # No-break spaces come along with text that is copied from a web page.
    written = _UNQUOTED.sub(_quoted, text[start.end() : end.start()].replace("\xa0", " "))
    return list(_fields(written, first_line)), text[end.end() :].strip()


def _fields(written: str, first_line: int) -> Iterator[FrontMatterField]:
    import yaml

    def line_at(index: int) -> int:
        return first_line + written.count("\n", 0, index)

    try:
        loader = yaml.BaseLoader(written)
        root = loader.get_single_node()
        # Every value is text, and an alias is shared and never copied.
        pairs = root.value if isinstance(root, yaml.MappingNode) else []
        values = [loader.construct_object(value, deep=True) for _, value in pairs]
    except yaml.reader.ReaderError as error:
        raise ValueError(f"line {line_at(error.position)}: it holds a character that is not text") from None
    except yaml.MarkedYAMLError as error:
        line = line_at(error.problem_mark.index if error.problem_mark else 0)
        raise ValueError(f"line {line}: {error.problem}") from None
    except (RecursionError, ValueError, OverflowError) as error:
        cause = (
            "it is nested too deeply" if isinstance(error, RecursionError) else "an escape is no character"
        )
        raise ValueError(f"line {line_at(loader.index)}: {cause}") from None
    if root is not None and root.value and not pairs:
        raise ValueError(f"line {first_line}: its front matter is not a list of keys and values")
    for (key, _), value in zip(pairs, values, strict=True):
        if not isinstance(key, yaml.ScalarNode):
            raise ValueError(f"line {line_at(key.start_mark.index)}: a key must be text")
        yield FrontMatterField(key.value, value, line_at(key.start_mark.index))
