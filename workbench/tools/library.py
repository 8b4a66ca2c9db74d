"""Skills, subagents and commands: Markdown files with front matter, at home and in a trusted folder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import ToolError, cause_of
from workbench.core.resources import RESOURCES
from workbench.core.rules import split_rule
from workbench.core.words import one_line
from workbench.workspace.files import read_file
from workbench.workspace.folder_setup import FolderSetup
from workbench.workspace.text import text_in

_ROOTS = (".claude", ".agents", ".workbench")
_PATTERNS = {"skills": "*/SKILL.md", "agents": "*.md", "commands": "*.md"}
_MOST_CHARACTERS = 200_000
_MOST_DESCRIPTION = 1024


class Entry(NamedTuple):
    name: str
    description: str
    body: str
    path: Path
    # The tools that it narrows to, as rules, and a subagent's model.
    tools: tuple[str, ...] | None = None
    model: str = ""
    is_the_folders: bool = False


@dataclass
class Library:
    skills: dict[str, Entry] = field(default_factory=dict)
    agents: dict[str, Entry] = field(default_factory=dict)
    commands: dict[str, Entry] = field(default_factory=dict)
    # What was skipped, and why.
    problems: list[str] = field(default_factory=list)


def front_matter(text: str) -> tuple[dict[str, object], str]:
    """Raises ValueError."""
    if not re.match(r"---[ \t]*\n", text):
        return {}, text.strip()
    if not (found := re.match(r"---[ \t]*\n(.*?)^---[ \t]*$", text, re.DOTALL | re.MULTILINE)):
        raise ValueError("line 1: its front matter never ends")
    import yaml

    # People leave colons and brackets unquoted.
    quoted = re.sub(
        r"(?m)^(description|argument-hint): +([^|>\"'\s].*(?:\n[ \t]+\S.*)*)",
        lambda line: f"{line[1]}: '{line[2].replace(chr(39), chr(39) * 2)}'",
        found[1],
    )
    try:
        fields = yaml.load(quoted, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it is no YAML")
        raise ValueError(f"line {mark.line + 2 if mark else 2}: {problem}") from None
    if not isinstance(fields, dict):
        raise ValueError("line 2: its front matter is not a list of keys and values")
    return fields, text[found.end() :].strip()


def _rules(written: object) -> tuple[str, ...] | None:
    if written in (None, ""):
        return None
    if not isinstance(written, str | list) or not all(isinstance(each, str) for each in written):
        raise ValueError("its tools are neither a list nor names")
    rules = re.findall(r"[^\s,()]+(?:\([^)]*\))?", written if isinstance(written, str) else " ".join(written))
    for rule in rules:
        split_rule(rule)
    return tuple(rules)


def entry_of(kind: str, path: Path, data: bytes) -> Entry:
    """Raises ValueError."""
    if (text := text_in(data)) is None or len(text) > _MOST_CHARACTERS:
        raise ValueError(f"it is not text of up to {_MOST_CHARACTERS:,} characters")
    fields, body = front_matter(text.replace("\r\n", "\n"))
    name, description, model = (fields.get(key, "") for key in ("name", "description", "model"))
    if not (isinstance(name, str) and isinstance(description, str) and isinstance(model, str)):
        raise ValueError("its name, description and model must be text")
    if not description.strip() and kind != "commands":
        raise ValueError("it has no description")
    own_name = path.parent.name if kind == "skills" else path.stem
    name = "-".join((own_name if kind == "commands" else name or own_name).split())
    tools = _rules(fields.get("tools" if kind == "agents" else "allowed-tools"))
    return Entry(name, one_line(description or body, _MOST_DESCRIPTION), body, path, tools, model)


def _files(settings_folder: Path, setup: FolderSetup | None) -> Iterator[tuple[str, Path, bytes | None]]:
    """Of two with one name, the later holds."""
    for root in (RESOURCES, *(Path.home() / each for each in _ROOTS), settings_folder):
        for kind, pattern in _PATTERNS.items():
            found = (root / kind).glob(pattern) if kind == "skills" else (root / kind).rglob(pattern)
            yield from ((kind, path, None) for path in sorted(found))
    for prefix in _ROOTS if setup else ():
        assert setup
        for name, data in sorted(setup.files.items()):
            if found_in := re.fullmatch(
                rf"\{prefix}/(?:(skills)/[^/]+/SKILL|(agents|commands)/.+)\.md", name
            ):
                yield found_in[1] or found_in[2], setup.folder / name, data


def read_library(settings_folder: Path, setup: FolderSetup | None) -> Library:
    """`setup` is the folder's, if that is trusted. Reads the disk."""
    library = Library()
    for kind, path, data in _files(settings_folder, setup):
        try:
            entry = entry_of(kind, path, (read_file(path) or b"") if data is None else data)
            getattr(library, kind)[entry.name] = entry._replace(is_the_folders=data is not None)
        except (ValueError, OSError, ToolError) as error:
            cause = str(error) if isinstance(error, ValueError) else cause_of(error)
            library.problems.append(f"{path} is skipped: {cause.rstrip('.')}.")
    return library


def listed(entries: dict[str, Entry]) -> str:
    return "\n".join(f"- {entry.name}: {entry.description}" for entry in entries.values())
