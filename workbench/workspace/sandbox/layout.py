"""Works out which paths the sandbox hides, makes read-only, and keeps from being renamed or created."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import ToolError
from workbench.workspace.sandbox.path_guard import Rules
from workbench.workspace.sandbox.protected_paths import ProtectedPaths, Restriction
from workbench.workspace.sensitive_paths import PROTECTED_NAMES

_MAX_MOUNTS = 2000


class SandboxLayout(NamedTuple):
    writable: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    # Folders that cannot be renamed, since that would take a file in them away from its rule.
    pinned: tuple[Path, ...] = ()
    # What cannot be created.
    guarded: Rules = Rules()
    # Folders that are readable although they lie in a hidden one.
    exposed: tuple[Path, ...] = ()
    # Replacing a file takes the mount off it, and so calls for a new sandbox.
    inodes: tuple[int, ...] = ()


def layout_of(
    folders: Sequence[Path],
    closed: Sequence[Path],
    unreadable: Restriction,
    unwritable: Restriction,
    exposed: Sequence[Path],
    protected: ProtectedPaths,
) -> SandboxLayout:
    """Returns the sandbox's layout for these folders.

    `closed` are further paths to hide, and `exposed` are folders inside those that stay readable.
    """
    hidden_outright = {str(each) for each in closed} | _whole_starts(unreadable)
    hidden, read_only = protected.find(folders, hidden_outright, unreadable, unwritable)
    hidden = hidden | hidden_outright
    # Anything outside the folders is read-only anyway.
    read_only = read_only | {each for each in _whole_starts(unwritable) if _is_below(Path(each), folders)}

    # With the home folder open, the user's keys and Workbench's own settings lie inside it.
    closed_inside = [each for each in closed if _is_below(each, folders)]
    layout = SandboxLayout(
        writable=tuple(each for each in folders if each.is_dir()),
        read_only=_outermost(read_only, folders),
        hidden=_outermost(hidden, [*folders, *exposed]),
        exposed=tuple(exposed),
        guarded=Rules(
            folders=tuple(map(str, folders)),
            names=tuple(sorted(PROTECTED_NAMES)),
            patterns=(*unwritable.patterns, *(f"{re.escape(str(each))}(/.*)?" for each in closed_inside)),
            starts=(*unwritable.starts, *map(str, closed_inside)),
        ),
    )
    pinned = _folders_to_pin(layout.hidden, folders, unreadable)
    pinned |= _folders_to_pin(layout.read_only, folders, unwritable)
    for closed_path in closed_inside:
        pinned.update(each for each in closed_path.parents if _is_below(each, folders) and each.is_dir())
    mounted = (*layout.read_only, *layout.hidden, *sorted(pinned))
    if len(mounted) > _MAX_MOUNTS:
        raise ToolError(f"The sandbox cannot protect over {_MAX_MOUNTS:,} separate files and folders.")
    return layout._replace(pinned=tuple(sorted(pinned)), inodes=tuple(each.stat().st_ino for each in mounted))


def _is_below(path: Path, folders: Sequence[Path]) -> bool:
    return not set(path.parents).isdisjoint(folders)


def _whole_starts(restriction: Restriction) -> set[str]:
    """Returns the paths that rules name outright. These are protected even where the walk does not go."""
    return {start for start in restriction.starts if restriction.covers(start, is_folder=True)}


def _outermost(paths: set[str], folders: Sequence[Path]) -> tuple[Path, ...]:
    real = {Path(os.path.realpath(each)) for each in paths if os.path.exists(each)}

    def is_covered(path: Path) -> bool:
        """Says whether a mount higher up covers the path, with none of the folders in between."""
        nearest = next((each for each in path.parents if each in real or each in folders), None)
        return nearest in real and nearest not in folders

    return tuple(sorted(each for each in real if not is_covered(each)))


def _folders_to_pin(paths: Sequence[Path], folders: Sequence[Path], restriction: Restriction) -> set[Path]:
    return {
        parent
        for path in paths
        for parent in path.parents
        if _is_below(parent, folders) and restriction.is_lifted_by_renaming(parent, path)
    }
