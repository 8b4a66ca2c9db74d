"""Turns the paths that people and models write into the places they lead to."""

import os
from pathlib import Path

from workbench.core.errors import InvalidOperationError, ToolError
from workbench.system.programs import which
from workbench.util.lookalikes import first_difference, plain_spelling
from workbench.util.path_names import usual_spelling

# A path that takes more steps than this to resolve has a loop of links in it.
_MAX_PATH_STEPS = 1000


def resolve(path: str, folder: Path) -> Path:
    """Returns the absolute path, with `~`, `..` and links resolved. It need not exist."""
    if "\0" in path:
        raise ToolError("A path cannot hold a NUL character.")
    return Path(os.path.realpath(folder / usual_spelling(os.path.expanduser(path))))


def is_within(path: Path, folder: Path) -> bool:
    """Says whether an absolute path is the folder or lies in it. `is_relative_to` is twenty times slower."""
    inner, outer = os.path.normcase(path), os.path.normcase(folder).rstrip(os.sep)
    return inner.startswith(outer) and inner[len(outer) : len(outer) + 1] in ("", os.sep)


def name_in(folder: Path, path: Path) -> str:
    """Returns the path relative to the folder if it lies inside, and otherwise the absolute path."""
    return path.relative_to(folder).as_posix() if is_within(path, folder) else str(path)


def written_as(path: str, folder: Path) -> Path:
    """Returns the absolute path without following any link."""
    return Path(os.path.normpath(folder / usual_spelling(os.path.expanduser(path))))


def existing_spelling(path: str, folder: Path) -> str:
    """Returns the path with each name that does not exist replaced by the existing one that looks the same.

    Raises ToolError if several look the same. Reads the disk.
    """
    parts = list(Path(path).parts)
    for index, name in enumerate(parts):
        reached = folder / os.path.expanduser(Path(*parts[: index + 1]))
        if os.path.lexists(reached):
            continue
        try:
            neighbours = os.listdir(reached.parent)
        except (OSError, ValueError):
            break
        wanted = plain_spelling(name)
        lookalikes = sorted(each for each in neighbours if plain_spelling(each) == wanted)
        if len(lookalikes) > 1:
            listed = "; ".join(f"{each} has {first_difference(each, name)}" for each in lookalikes)
            raise ToolError(f"{name} does not exist, and several names look the same: {listed}.")
        if not lookalikes:
            break
        parts[index] = lookalikes[0]
    if tuple(parts) == Path(path).parts:
        return path
    return Path(*parts).as_posix() + ("/" if path.endswith("/") else "")


def link_to(path: str, folder: Path) -> str | None:
    """Returns the name that was written if a link leads from it to somewhere else, and otherwise None."""
    written = written_as(path, folder)
    return None if written == resolve(path, folder) else name_in(folder, written)


def with_tilde(path: str) -> str:
    home = Path.home()
    return str("~" / Path(path).relative_to(home)) if Path(path).is_relative_to(home) else path


def existing_folder(path: str | Path) -> Path:
    folder = Path(os.path.realpath(usual_spelling(os.path.expanduser(path))))
    if not os.path.isdir(folder):
        problem = "is a file" if os.path.exists(folder) else "does not exist"
        raise InvalidOperationError(f"{folder} {problem}; choose a folder that Workbench can work in.")
    return folder


def find_program(
    name: str, folder: Path, search_path: str | None = None, *, allows_batch_files: bool = False
) -> str | None:
    """Looks a program up on the PATH, but never takes one that lies in the folder, as in its `.venv`."""
    for directory in (search_path or os.environ.get("PATH", os.defpath)).split(os.pathsep):
        program = which(name, directory, allows_batch_files=allows_batch_files) if directory else None
        if program is None:
            continue
        if not is_within(Path(program), folder) and not is_within(Path(os.path.realpath(program)), folder):
            return program
    return None


def depends_on_the_process(path: Path) -> bool:
    """Says whether a path leads through /proc, where `self` and its like differ from process to process."""
    pending = list(reversed(path.parts))
    reached = Path()
    for _ in range(_MAX_PATH_STEPS):
        if not pending:
            return False
        reached = Path(os.path.normpath(reached / pending.pop()))
        if reached.parts[1:2] == ("proc",):
            return True
        if os.path.islink(reached):
            pending += reversed(Path(os.readlink(reached)).parts)
            reached = reached.parent
    return True
