"""Finds and reads the skills, subagents and slash commands of Workbench, the user and a project."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from workbench.config.claude_settings import SkillOverride
from workbench.core.errors import ToolError, cause_of
from workbench.tools.definitions.definition import Definition, Definitions
from workbench.tools.definitions.parser import MAX_BYTES, parse_definition
from workbench.util.resources import RESOURCES
from workbench.workspace.files import start_of
from workbench.workspace.instructions import ReadingRule
from workbench.workspace.project_config import ProjectConfig
from workbench.workspace.sensitive_paths import is_secret_file

_ROOTS = (".claude", ".agents", ".workbench")
# A skill's folder is often a link, which `**` does not follow.
_PATTERNS = {"skills": ("*/*", "*/*/*"), "agents": ("**/*",), "commands": ("**/*",)}
# Letter case is ignored, as on macOS and Windows. macOS leaves `._NAME` files beside what it copies.
_FILE_NAME = re.compile(r"(skills)/.+/(?i:SKILL\.md)|(agents|commands)/(?:.*/)?(?!\._)[^/]+(?i:\.md)")


def _personal_files(settings_folder: Path) -> Iterator[tuple[str, Path, Path]]:
    """Yields the kind, root and path of each built-in definition, and then of the user's own."""
    for root in (RESOURCES, *(Path.home() / name for name in _ROOTS), settings_folder):
        for kind, patterns in _PATTERNS.items():
            for path in sorted(path for pattern in patterns for path in (root / kind).glob(pattern)):
                if _FILE_NAME.fullmatch(path.relative_to(root).as_posix()):
                    yield kind, root, path


def _project_files(config: ProjectConfig) -> Iterator[tuple[str, str, str]]:
    """Yields the kind of each of a project's definitions, and its root and name in the configuration."""
    for root in (*config.nested_roots, *_ROOTS):
        for name in sorted(config.files):
            if name.startswith(f"{root}/") and (match := _FILE_NAME.fullmatch(name, len(root) + 1)):
                yield match[1] or match[2], root, name


def _read_project_file(config: ProjectConfig, name: str, rule_against: ReadingRule) -> bytes:
    path = config.folder / name
    if name in config.unread:
        raise ValueError(config.unread[name])
    if rule := rule_against(path):
        raise ValueError(f"the rule {rule} covers it")
    if is_secret_file(os.path.realpath(path)):
        raise ValueError("it leads to a file that may hold secrets")
    return config.files[name]


def read_definitions(
    settings_folder: Path,
    config: ProjectConfig | None,
    rule_against: ReadingRule,
    overrides: Mapping[str, SkillOverride] | None = None,
) -> Definitions:
    """Reads all definitions from the disk. Of two with the same name, the later one wins.

    `config` is the project's configuration, or None if that is not trusted.
    """
    definitions = Definitions()

    def add(kind: str, root: Path, path: Path, read: Callable[[], bytes], is_from_project: bool) -> None:
        try:
            definition = parse_definition(kind, path, read(), is_for_claude_code=root.name == ".claude")
        except (ValueError, OSError, ToolError) as error:
            cause = str(error) if isinstance(error, ValueError) else cause_of(error)
            definitions.problems.append(f"{path} is skipped: {cause.rstrip('.')}.")
            return
        folders: tuple[str, ...] = ()
        if kind == "commands":
            folders = path.parent.relative_to(root / kind).parts
        elif config and is_from_project and root.parent != config.folder:  # It is a package's, in a monorepo.
            folders = (root.parent.name,)
        name = ":".join([*("-".join(folder.split()) for folder in folders), definition.name])
        definition = definition._replace(name=name, is_from_project=is_from_project)
        if kind != "agents":
            definition = _overridden(definition, (overrides or {}).get(name, "on"))
        getattr(definitions, kind)[name] = definition
        definitions.problems += [f"{path}, {warning}." for warning in definition.warnings]

    for kind, root, path in _personal_files(settings_folder):
        add(kind, root, path, partial(start_of, path, MAX_BYTES + 1), is_from_project=False)
    if config:
        for kind, root_name, name in _project_files(config):
            read = partial(_read_project_file, config, name, rule_against)
            add(kind, config.folder / root_name, config.folder / name, read, is_from_project=True)
    return definitions


def _overridden(definition: Definition, override: SkillOverride) -> Definition:
    match override:
        case "name-only":
            return definition._replace(description="", when_to_use="")
        case "user-invocable-only":
            return definition._replace(is_for_model=False)
        case "off":
            return definition._replace(is_for_model=False, is_for_user=False)
    return definition
