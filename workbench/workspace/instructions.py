"""Reads project instructions from `AGENTS.md`, `CLAUDE.md`, `.claude/rules` and what they import."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import ToolError, cause_of
from workbench.util.front_matter import FrontMatterField, parse_front_matter
from workbench.util.text import decode_text, undecodable_line
from workbench.workspace.files import start_of
from workbench.workspace.sensitive_paths import is_secret_file, secrets_at_home

NAMES = tuple(
    f"{stem}.{ending}" for stem in ("AGENTS.override", "AGENTS", "CLAUDE") for ending in ("md", "MD")
)
_MAX_CHARACTERS = 32 * 1024
_MAX_BYTES = 8 * _MAX_CHARACTERS
_MAX_DEPTH = 5
_MAX_IMPORTS = 200
_MAX_PROBLEMS = 8
_MAX_RULE_FILES = 500
_MAX_PATTERNS = 1000
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_IMPORT = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)@((?:\\ |\S)*[^\s.,;:)])", re.DOTALL)


# Takes a path, and returns the rule that keeps the model from reading it, or "".
ReadingRule = Callable[[Path], str]


def _read(path: Path, within: Path, rule_against: ReadingRule) -> str:
    """Reads one file, unless it is secret or outside `within`. An untrusted project chooses these paths."""
    real = Path(os.path.realpath(path))
    if rule := rule_against(path):
        raise ToolError(f"the rule {rule} covers it")
    if not real.is_relative_to(within):
        raise ToolError(f"it leads outside {within}")
    if is_secret_file(str(real)) or any(map(real.is_relative_to, secrets_at_home())) or ".git" in real.parts:
        raise ToolError("it may hold secrets")
    text = decode_text(start_of(real, _MAX_BYTES))
    if "\0" in text:
        raise ToolError("it is not text")
    return text.strip()[: _MAX_CHARACTERS + 1]


class PathInstructions(NamedTuple):
    """A file in `.claude/rules` that holds only for the files which its `paths` match."""

    path: Path
    # The folder that the patterns are relative to.
    directory: Path
    patterns: tuple[str, ...]
    text: str

    def holds_for(self, file: Path) -> bool:
        return file.is_relative_to(self.directory) and _matches(
            self.patterns, file.relative_to(self.directory)
        )


@dataclass
class Instructions:
    text: str = ""
    # The files that the text comes from.
    files: list[Path] = field(default_factory=list)
    for_paths: list[PathInstructions] = field(default_factory=list)
    # What is left out, and why.
    problems: list[str] = field(default_factory=list)


class _InstructionReader:
    def __init__(self, rule_against: ReadingRule, excluded: Sequence[str]) -> None:
        self._rule_against = rule_against
        self._excluded = excluded
        self.found = Instructions()
        self.problems = self.found.problems
        self._real_paths: set[str] = set()
        self._imports_left = _MAX_IMPORTS

    def read_directory(self, directory: Path, root: Path) -> str:
        """Reads the instructions of a directory. They may import files under `root`."""
        candidates = [directory / name for name in NAMES if os.path.isfile(directory / name)]
        sections = []
        for index, path in enumerate(candidates):
            if section := self._read_section(path, root):
                sections.append(section)
                self._report_hidden(path, candidates[index + 1 :], root)
                break
        sections.append(self._read_section(directory / ".claude" / "CLAUDE.md", root))
        for path in _rule_files_in(directory):
            sections.append(self._read_rule(path, directory, root))
        sections.append(self._read_section(directory / "CLAUDE.local.md", root))
        return "\n\n".join(section for section in sections if section)

    def _is_wanted(self, path: Path) -> bool:
        return os.path.isfile(path) and not _matches(self._excluded, path)

    def _read_section(self, path: Path, root: Path) -> str:
        text = self._read_with_imports(path, root, ()) if self._is_wanted(path) else ""
        if not text:
            return ""
        self.found.files.append(path)
        return f"## {path}\n{text}"

    def _report_hidden(self, taken: Path, others: Sequence[Path], root: Path) -> None:
        """Names a CLAUDE.md that says more than the AGENTS.md beside it. Most only point to that."""
        for path in others:
            if path.stem != "CLAUDE" or not self._is_wanted(path):
                continue
            with suppress(OSError, ToolError):
                text = _read(path, root, self._rule_against)
                own_lines = [line for line in text.splitlines() if line.strip() and "AGENTS" not in line]
                has_own_text = any(not line.startswith("#") for line in own_lines)
                if has_own_text and text != _read(taken, root, self._rule_against):
                    self.problems.append(
                        f"{path} is not read, since {taken.name} comes first. "
                        "To have both read, move it to .claude/CLAUDE.md."
                    )

    def _read_rule(self, path: Path, directory: Path, root: Path) -> str:
        """Returns a rule that always holds, and keeps one with `paths` for later."""
        text = self._read_with_imports(path, root, ()) if self._is_wanted(path) else ""
        fields: list[FrontMatterField] = []
        with suppress(ValueError):  # A rule whose paths cannot be read holds everywhere.
            fields, text = parse_front_matter(text)
        patterns = _patterns_in(next((each.value for each in fields if each.key == "paths"), ""))
        if not text:
            return ""
        if patterns:
            self.found.for_paths.append(PathInstructions(path, directory, patterns, _truncate(text)))
            return ""
        self.found.files.append(path)
        return f"## {path}\n{text}"

    def read_all(self, folder: Path, settings_folder: Path) -> str:
        root = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), folder)
        sections = [self.read_directory(settings_folder, Path(settings_folder.anchor))]
        for directory in (*reversed(folder.parents), folder):
            if directory.is_relative_to(root):
                sections.append(self.read_directory(directory, root))
        text = "\n\n".join(section for section in sections if section)
        if len(text) > _MAX_CHARACTERS:
            self.problems.append("The project instructions are over 32 KiB; the model gets only their start.")
        return _truncate(text)

    def _read_with_imports(self, path: Path, within: Path, importers: tuple[str, ...]) -> str:
        try:
            # A file that several others import, or link to, is read once.
            if (real := os.path.realpath(path)) in self._real_paths:
                return ""
            text = _read(path, within, self._rule_against)
            self._real_paths.add(real)
        except (OSError, ToolError) as error:
            self.problems.append(f"The instructions in {path} are left out: {cause_of(error).rstrip('.')}.")
            return ""
        if line := undecodable_line(text):
            self.problems.append(
                f"{path}, line {line}: some characters are lost, since it is not saved as UTF-8."
            )
        # The AGENTS.md format has no imports, so they are followed only in the user's own.
        is_project_agents_file = path.stem == "AGENTS" and within != Path(path.anchor) and not importers
        if is_project_agents_file or len(importers) >= _MAX_DEPTH:
            return text
        for name in dict.fromkeys(each.replace("\\ ", " ") for each in _IMPORT.findall(text) if each):
            # Most words after an @ are no file, but a person or a package.
            if len(text) <= _MAX_CHARACTERS and (file := self._find_import(path.parent, name)):
                imported = self._read_with_imports(file, within, (*importers, real))
                if imported:
                    text += f"\n\n## {name}\n{imported}"
        return text

    def _find_import(self, directory: Path, name: str) -> Path | None:
        if "\0" in name or not os.path.isfile(file := directory / os.path.expanduser(name)):
            return None
        self._imports_left -= 1
        if self._imports_left == -1:
            self.problems.append(f"The instructions import over {_MAX_IMPORTS} files; the rest is left out.")
        return file if self._imports_left >= 0 else None


def _truncate(text: str) -> str:
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}\n[Cut off at 32 KiB.]"


def _rule_files_in(directory: Path) -> list[Path]:
    paths = []
    # Shared rules are often linked in, and the limit ends a circle of links.
    for parent, _, names in islice(
        os.walk(directory / ".claude" / "rules", followlinks=True), _MAX_RULE_FILES
    ):
        paths += [Path(parent, name) for name in names if name.lower().endswith(".md") and name[0] != "."]
    return sorted(paths)[:_MAX_RULE_FILES]


def _patterns_in(value: object) -> tuple[str, ...]:
    """Reads a list of globs, or globs between commas, and spells out alternatives such as `*.{ts,tsx}`."""
    pending = (
        [str(each) for each in value] if isinstance(value, list) else re.split(r",(?![^{]*\})", str(value))
    )
    patterns: list[str] = []
    while pending and len(patterns) + len(pending) <= _MAX_PATTERNS:
        pattern = pending.pop().strip()
        if braces := _BRACES.search(pattern):
            pending += [
                pattern[: braces.start()] + each + pattern[braces.end() :] for each in braces[1].split(",")
            ]
        elif pattern:
            patterns.append(pattern.removeprefix("./"))
    return tuple(reversed(patterns))


def _matches(patterns: Sequence[str], path: Path) -> bool:
    if not patterns:
        return False
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(patterns).match_file(path)
    except (ValueError, re.error):
        return False


def instructions_in(
    directory: Path, root: Path, rule_against: ReadingRule, excluded: Sequence[str] = ()
) -> Instructions:
    """Returns the instructions of one directory. `excluded` are the patterns of files to leave out."""
    reader = _InstructionReader(rule_against, excluded)
    text = _truncate(reader.read_directory(directory, root))
    return replace(reader.found, text=text, problems=reader.problems[-_MAX_PROBLEMS:])


def read_instructions(
    folder: Path, settings_folder: Path, rule_against: ReadingRule, excluded: Sequence[str] = ()
) -> Instructions:
    """Returns the user's own instructions, and then those from the repository's root down to the folder."""
    reader = _InstructionReader(rule_against, excluded)
    text = reader.read_all(folder, settings_folder)
    return replace(reader.found, text=text, problems=list(dict.fromkeys(reader.problems))[-_MAX_PROBLEMS:])
