"""Runs git so that nothing in a repository can make it start a program.

A repository can name programs in its configuration, in its hooks, and in those of its submodules. So git is
given a private common directory instead of the real one. That has links to the objects and references, no
hooks, and only settings that are plain data. git also finds no other program, not even itself.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from workbench.core.errors import ToolError, cause_of
from workbench.system.process import DETACHED
from workbench.util import path_names
from workbench.util.text import one_line
from workbench.workspace.git.repository import Repository, text_of
from workbench.workspace.paths import find_program

_TIMEOUT_SECONDS = 20
_SHARED = ("objects", "refs", "packed-refs", "reftable", "logs", "shallow")
# Only these settings are passed on, whether they are the repository's or the user's.
_DATA_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|symlinks|ignorecase|precomposeunicode|autocrlf|eol|quotepath"
    r"|abbrev|trustctime|checkstat|longpaths)"
    r"|extensions\.(objectformat|refstorage)"
    r"|branch\..+\.(remote|merge)|remote\..+\.(url|pushurl|fetch)"
    r"|diff\.(renames|algorithm)|status\.showuntrackedfiles"
)
# git starts itself again to look inside a submodule, and finds this script instead.
_NO_NESTED_GIT = """#!/bin/sh
echo "[Uncommitted changes in the submodule ${PWD##*/} are not shown. Run git inside it to see them.]" >&2
"""


class GitError(ToolError):
    pass


def run_git(
    argv: Sequence[str], directory: Path, environment: Mapping[str, str], stdin: bytes = b""
) -> bytes:
    """Runs a quick query that starts no other program. `user_git.py` runs the actions that may."""
    try:
        done = subprocess.run(
            argv,
            cwd=directory,
            env=environment,
            input=stdin,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
            **DETACHED,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git could not be run: {cause_of(error)}.") from None
    if done.returncode:
        raise GitError(f"git failed: {one_line(done.stderr.decode(errors='replace'), 200)}")
    return bytes(done.stdout)


def find_git(folder: Path, search_path: str | None = None) -> str:
    """Returns the path of git, which is never one inside the folder. Raises GitError."""
    git = find_program("git", folder, search_path)
    if git is None:
        raise GitError("git is not installed.")
    return git


def read_settings(git: str, file: Path | None) -> list[tuple[str, str]]:
    """Returns the settings in a file, or with None the user's own. git runs outside any repository here."""
    source = ["--no-includes", "--file", str(file)] if file else []
    environment = os.environ | {"GIT_DIR": os.devnull}
    output = run_git([git, "config", *source, "--null", "--list"], Path(Path(git).anchor), environment)
    settings = []
    for item in os.fsdecode(output).split("\0")[:-1]:
        name, has_value, value = item.partition("\n")
        settings.append((name, value if has_value else "true"))
    return settings


def repository_settings(git: str, repository: Repository) -> list[tuple[str, str]]:
    """Returns the repository's own settings. git is asked again only when their file has changed."""
    file = repository.common_dir / "config"
    text = text_of(file)
    return _read_settings_once(git, file, text) if text else []


@lru_cache(maxsize=32)
def _read_settings_once(git: str, file: Path, text_for_the_cache_key: str) -> list[tuple[str, str]]:
    return read_settings(git, file)


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _config_text(settings: Sequence[tuple[str, str]]) -> str:
    lines = []
    for name, value in settings:
        if _DATA_SETTING.fullmatch(name) and (name + value).isprintable():
            section, _, rest = name.partition(".")
            subsection, _, key = rest.rpartition(".")
            header = f"{section} {_quoted(subsection)}" if subsection else section
            lines.append(f"[{header}]\n\t{key} = {_quoted(value)}\n")
    return "".join(lines)


def _users_ignore_patterns(settings: Sequence[tuple[str, str]]) -> str:
    default = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "ignore")
    return text_of(Path(os.path.expanduser(dict(settings).get("core.excludesfile", default))))


def _share_data(real: Path, private: Path) -> None:
    """Windows lets few users make links. There a variable names the objects, and the rest is copied."""
    for name in _SHARED:
        if not path_names.IS_WINDOWS:
            (private / name).symlink_to(real / name)
        elif (real / name).is_file():
            shutil.copyfile(real / name, private / name)
        elif (real / name).is_dir() and name != "objects":
            shutil.copytree(real / name, private / name)


class IsolatedGit:
    """Sets git up for one repository, in a folder that the caller provides and removes."""

    def __init__(self, git: str, repository: Repository, directory: Path, attributes: str = "") -> None:
        """Writes git's private files. `attributes` are gitattributes lines that override all others."""
        if repository.work_tree is None:
            raise GitError("It is a bare repository.")
        self._git, self._work_tree, self._directory = git, repository.work_tree, directory
        real = repository.common_dir
        users_settings = read_settings(git, None)
        own_settings = repository_settings(git, repository)
        files = {
            "config": _config_text([*users_settings, *own_settings]),
            "info/exclude": f"{_users_ignore_patterns(users_settings)}\n{text_of(real / 'info/exclude')}",
            "info/attributes": f"{text_of(real / 'info/attributes')}\n{attributes}",
            "programs/git": _NO_NESTED_GIT,
        }
        try:
            for name, text in files.items():
                (directory / name).parent.mkdir(exist_ok=True)
                (directory / name).write_bytes(os.fsencode(text))
            (directory / "programs/git").chmod(0o700)
            _share_data(real, directory)
        except OSError as error:
            raise GitError(f"git could not be set up: {cause_of(error)}.") from None
        self._environment = {
            "GIT_DIR": str(repository.git_dir),
            "GIT_WORK_TREE": str(repository.work_tree),
            "GIT_COMMON_DIR": str(directory),
            "GIT_OBJECT_DIRECTORY": str(real / "objects"),
            "GIT_EXEC_PATH": str(directory / "programs"),
            "PATH": str(directory / "programs"),
            "HOME": str(directory),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_PAGER": "cat",
        }
        for name in ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "SYSTEMROOT"):
            if name in os.environ:
                self._environment[name] = os.environ[name]

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Runs git at the top of the work tree and returns its output. Raises GitError."""
        return run_git([self._git, *arguments], self._work_tree, self._environment, stdin)

    def paths(self, *arguments: str) -> list[str]:
        """Runs a command that was given `-z`, and returns the paths that it prints."""
        return os.fsdecode(self.run(*arguments)).split("\0")[:-1]

    def write_launcher(self) -> Path:
        """Writes a script that a shell command can call in place of git."""
        variables = [f"{name}={value}" for name, value in self._environment.items()]
        command = shlex.join(["/usr/bin/env", "-i", *variables, self._git])
        launcher = self._directory / "git"
        launcher.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
        launcher.chmod(0o700)
        return launcher


@contextmanager
def isolated_git(repository: Repository, git: str | None = None) -> Iterator[IsolatedGit]:
    """Yields an isolated git for Workbench's own queries. Raises GitError."""
    git = git or find_git(repository.work_tree or repository.git_dir)
    try:
        directory = tempfile.TemporaryDirectory(prefix="workbench-git-")
    except OSError as error:
        raise GitError(f"git could not be set up: {cause_of(error)}.") from None
    with directory:
        yield IsolatedGit(git, repository, Path(directory.name))
