"""Finds programs on the PATH, and the shell. Nothing is ever looked up in the current folder.

Every search loads this module in a worker, so it must stay light.
"""

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

NO_SHELL = (
    "Commands need the bash of Git for Windows, which was not found. "
    "Install it from https://git-scm.com/download/win, and then start Workbench again."
)
_BATCH_SUFFIXES = (".cmd", ".bat")


def never_search_the_current_folder() -> None:
    """Windows would look there first for a program, also on behalf of the programs that Workbench starts."""
    if sys.platform == "win32":
        os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"


def which(name: str, search_path: str | None = None, *, allows_batch_files: bool = False) -> str | None:
    """Looks in the absolute folders of the PATH, unless the name is an absolute path itself.

    Windows runs parts of a batch file's arguments as commands, so allow one only if the user wrote them.
    """
    for folder in (search_path or os.environ.get("PATH", os.defpath)).split(os.pathsep):
        path = os.path.join(folder, name)
        if not os.path.isabs(path):
            continue
        if sys.platform != "win32":
            if program := shutil.which(path):
                return program
        else:
            suffixes = (".exe", *_BATCH_SUFFIXES) if allows_batch_files else (".exe",)
            candidates = [path] if path.lower().endswith(suffixes) else [path + each for each in suffixes]
            if program := next(filter(os.path.isfile, candidates), None):
                return program
    return None


def program_that_bash_starts(name: str, folders: Sequence[str]) -> str | None:
    """On Windows that may be a script without a suffix, which the system itself would not run."""
    if sys.platform != "win32":
        return shutil.which(name, path=os.pathsep.join(folders))
    candidates = (os.path.join(folder, name + suffix) for folder in folders for suffix in ("", ".exe"))
    return next(filter(os.path.isfile, candidates), None)


def split_command(command: str) -> list[str]:
    """Splits a command that the user has typed into words. Raises ValueError for an unclosed quote."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":  # There a backslash separates folders.
        words.escape = ""
    return list(words)


def find_shell(search_path: str | None = None) -> str | None:
    """Returns bash, or else sh. Only Windows can lack both."""
    if sys.platform == "win32":
        return next(filter(os.path.isfile, map(str, _bash_candidates(search_path))), None)
    return which("bash", search_path) or "sh"


def _bash_candidates(search_path: str | None) -> Iterator[Path]:
    # git may be in the installation's `cmd`, `bin` or `mingw64/bin`, or be a shim somewhere else.
    git = which("git", search_path)
    roots = list(Path(git).parents[1:3]) if git else []
    for root in [*roots, *_git_installations()]:
        yield root / "bin" / "bash.exe"
    # These two hold the bash of WSL, which sees other files.
    of_wsl = (os.environ.get("SYSTEMROOT", "C:/Windows"), Path.home() / "AppData/Local/Microsoft/WindowsApps")
    for folder in (search_path or os.environ.get("PATH", "")).split(os.pathsep):
        if os.path.isabs(folder) and not any(Path(folder).is_relative_to(each) for each in of_wsl):
            yield Path(folder, "bash.exe")


def _git_installations() -> Iterator[Path]:
    if sys.platform == "win32":
        import winreg

        for hive in (winreg.HKEY_CURRENT_USER, winreg.HKEY_LOCAL_MACHINE):
            with contextlib.suppress(OSError), winreg.OpenKey(hive, r"Software\GitForWindows") as key:
                yield Path(winreg.QueryValueEx(key, "InstallPath")[0])
    yield Path.home() / "scoop/apps/git/current"
