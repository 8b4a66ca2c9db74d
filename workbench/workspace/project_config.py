"""Reads a project's configuration: its settings, hooks, tools, skills and MCP servers.

The files are read once, so that what the user was shown and trusted is what runs.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from workbench.config.acp_agents import all_project_files
from workbench.config.settings_file import JsonFile
from workbench.core.errors import SettingsError, ToolError, cause_of
from workbench.util.file_stamps import changed_ns
from workbench.util.text import format_size
from workbench.workspace.files import digest, read_file
from workbench.workspace.search.gitignore import ALWAYS_IGNORED, NEVER_ENTERED

# Where two of these disagree, the later one wins.
SETTINGS_FILES = (
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".workbench/settings.json",
)
CONFIG_FOLDERS = (".agents", ".claude", ".workbench")
_KINDS = ("hooks", "tools", "skills", "agents", "commands")
_PACKAGE_SKILLS = ".claude/skills"
_MAX_PACKAGES = 1000
_MAX_FILES = 5000
_MAX_SCRIPT_BYTES = 1_000_000
_MAX_BYTES = 250_000_000
_PROJECT_VARIABLE = re.compile(r"""["']?\$\{?(?:CLAUDE|WORKBENCH)_PROJECT_DIR\}?["']?/""")
_SHELL_WORD = re.compile(r""""([^"]+)"|'([^']+)'|([^\s"';&|<>()]+)""")


@dataclass(frozen=True)
class ProjectConfig:
    folder: Path
    # Each file's bytes, by its name. A file that is too big has a placeholder with its size and time.
    files: dict[str, bytes]
    # For each file that has only a placeholder, the reason.
    unread: dict[str, str] = field(default_factory=dict)

    def json_file(self, name: str) -> JsonFile:
        if name in self.unread:
            raise SettingsError(f"Cannot read {self.folder / name}: {self.unread[name]}.")
        return JsonFile(self.folder / name, self.files[name])

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: digest(data)[:32] for name, data in sorted(self.files.items())}

    @property
    def digest(self) -> str:
        return digest(ascii(self.digests).encode()) if self.files else ""

    @cached_property
    def scripts(self) -> list[str]:
        """The files of the folder that its hooks and servers name."""
        return [name for name in self.files if name not in SETTINGS_FILES and name in self._named]

    @cached_property
    def _named(self) -> set[str]:
        return set(_named_files(self.folder, self.files))

    @property
    def nested_roots(self) -> list[str]:
        """The `.claude` folders of a monorepo's packages that hold skills."""
        parts = (name.partition(f"/{_PACKAGE_SKILLS}/") for name in self.files)
        packages = {package for package, found, _ in parts if found and not package.startswith(".")}
        return sorted(f"{package}/.claude" for package in packages)

    def python_in(self, kind: str) -> dict[Path, bytes]:
        return {
            self.folder / name: data
            for name, data in sorted(self.files.items())
            if re.fullmatch(rf"\.workbench/{kind}/[^._/][^/]*\.py", name)
        }

    def changed_script_in(self, command: str, working_folder: Path) -> str | None:
        """Names a script that the command runs, if it has changed on disk since it was read.

        A command finds a script in the working folder, unless it asks for the project's by a variable.
        """
        for name in self.scripts:
            basename = Path(name).name
            folders = {self.folder} if basename in command else set()
            if basename in re.sub(_PROJECT_VARIABLE.pattern + re.escape(name), "", command):
                folders.add(working_folder)
            if any(_read_or_describe(folder / name)[0] != self.files[name] for folder in folders):
                return name
        return None


def read_project_config(folder: Path, settings_folder: Path) -> ProjectConfig:
    """Reads a project's configuration. The user's settings folder never counts as a part of it."""
    names = [name for name in SETTINGS_FILES if os.path.lexists(folder / name)]
    for root in CONFIG_FOLDERS:
        if os.path.lexists(folder / root):
            for kind in _KINDS:
                names += _files_under(folder, f"{root}/{kind}")
    for package in _packages_in(folder):
        if os.path.isdir(f"{folder}/{package}/{_PACKAGE_SKILLS}"):
            names += _files_under(folder, f"{package}/{_PACKAGE_SKILLS}")

    files: dict[str, bytes] = {}
    unread: dict[str, str] = {}
    total_bytes = 0

    def add(name: str) -> None:
        nonlocal total_bytes
        files[name], problem = _read_or_describe(folder / name)
        if problem:
            unread[name] = problem
        total_bytes += len(files[name])
        if total_bytes > _MAX_BYTES:
            raise SettingsError(
                f"The configuration of {folder} holds over {format_size(_MAX_BYTES)}, too much to check."
            )

    for name in names:
        if folder / name.partition("/")[0] != settings_folder:
            add(name)
    for name in list(_named_files(folder, files)):
        if name not in files:
            add(name)
    return ProjectConfig(folder, files, unread)


def read_agent_config(folder: Path) -> ProjectConfig:
    """Reads the project's files that only ACP agents load, such as `.codex`."""
    names: list[str] = []
    for name in all_project_files():
        if os.path.isdir(folder / name):
            names += _files_under(folder, name)
        elif os.path.exists(folder / name):
            names.append(name)
    return ProjectConfig(folder, {name: _read_or_describe(folder / name)[0] for name in names})


def trust_options(folder: Path, settings_folder: Path, *, has_agent: bool) -> dict[str, object]:
    """Returns the options with which a run trusts the project as it is now."""
    options: dict[str, object] = {"trusted": read_project_config(folder, settings_folder).digest}
    if has_agent:
        options["trusted_for_agents"] = read_agent_config(folder).digest or None
    return options


def _packages_in(folder: Path) -> list[str]:
    """Lists the subfolders of a repository, two levels deep, such as `packages/web`."""

    def subfolders_of(prefix: str) -> list[str]:
        try:
            with os.scandir(folder / prefix) as entries:
                names = [
                    each.name for each in islice(entries, _MAX_PACKAGES) if each.is_dir(follow_symlinks=False)
                ]
        except OSError:
            return []
        return sorted(f"{prefix}{name}" for name in names if name[0] != "." and name not in ALWAYS_IGNORED)

    # Elsewhere, as in a home folder, the subfolders are other projects.
    if not os.path.lexists(folder / ".git"):
        return []
    packages = subfolders_of("")
    for name in list(packages):
        if len(packages) < _MAX_PACKAGES:
            packages += subfolders_of(f"{name}/")
    return packages


def _files_under(folder: Path, name: str) -> Iterator[str]:
    count = 0
    for directory, subfolders, files in os.walk(folder / name, followlinks=True):
        subfolders[:] = [each for each in subfolders if each not in NEVER_ENTERED]
        count += len(files) + len(subfolders)
        if count > _MAX_FILES:
            raise SettingsError(f"{folder / name} holds over {_MAX_FILES:,} files, too many to check.")
        for file in files:
            yield Path(directory, file).relative_to(folder).as_posix()


def _read_or_describe(path: Path) -> tuple[bytes, str]:
    """Returns a file's bytes and "". If it cannot be read, returns a placeholder and the reason."""
    try:
        status = path.stat()
        if status.st_size > _MAX_SCRIPT_BYTES:
            cause = f"it is over the limit of {format_size(_MAX_SCRIPT_BYTES)}"
            return f"[{status.st_size:,} bytes, changed at {changed_ns(status)}]".encode(), cause
        return read_file(path) or b"", ""
    except (OSError, ToolError) as error:
        cause = cause_of(error).rstrip(".").replace(str(path), "it")
        return f"[cannot be read: {cause_of(error)}]".encode(errors="replace"), cause


def _named_files(folder: Path, files: dict[str, bytes]) -> Iterator[str]:
    """Yields the project's files that the command of a hook, an MCP server or the setup names."""
    for name in files.keys() & SETTINGS_FILES:
        with contextlib.suppress(SettingsError):
            for command in _commands_in(JsonFile(folder / name, files[name]).content):
                for alternatives in _SHELL_WORD.findall(_PROJECT_VARIABLE.sub("", command)):
                    path = Path(os.path.normpath(folder / "".join(alternatives)))
                    if path.is_relative_to(folder) and os.path.isfile(path):
                        yield path.relative_to(folder).as_posix()


def _commands_in(value: object, is_command: bool = False) -> Iterator[str]:
    """Yields every text under a `command`, `args` or `worktreeSetup` key, at any depth."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _commands_in(item, key in ("command", "args", "worktreeSetup"))
    elif isinstance(value, list):
        for item in value:
            yield from _commands_in(item, is_command)
    elif isinstance(value, str) and is_command:
        yield value
