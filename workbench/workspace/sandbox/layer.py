"""Fills an overlay's upper layer beforehand, so that a command sees changes which are not on the disk."""

import os
import stat
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from workbench.core.file_state import FileState, FileVersions, FolderTransition
from workbench.workspace.checkpoints.restore import folder_mode_at, parent_folders
from workbench.workspace.checkpoints.tree import is_plain_name

_NEW_FILE_MODE = 0o644
_NEW_FOLDER_MODE = 0o755


def _nothing_stored(path: str, state: FileState) -> bytes:
    raise AssertionError("a layer that holds states says how to read them")


@dataclass(frozen=True)
class Layer:
    """Changes to lay over a folder. Paths are relative to it."""

    folder: Path
    files: FileVersions = field(default_factory=dict)
    folders: Mapping[str, FolderTransition] = field(default_factory=dict)
    # Returns the content of one of the states in `files`, given its path.
    read: Callable[[str, FileState], bytes] = _nothing_stored


def can_be_layered(path: str) -> bool:
    """A layer holds nothing outside its folder, and none of git's own files."""
    return all(map(is_plain_name, path.split("/")))


def fill_upper(upper: Path, layer: Layer) -> None:
    """Writes the layer into the upper folder of an overlay that is not mounted yet."""
    files = {path: version for path, version in layer.files.items() if can_be_layered(path)}
    folders = {path: change for path, change in layer.folders.items() if can_be_layered(path)}
    writer = _UpperWriter(upper, layer)
    for path in sorted(folders):
        if folders[path].after is not None:
            writer.make_folder(path)
    for path in sorted(files):
        if (version := files[path]) is not None:
            writer.write(path, version)

    # As when the changes are applied, a folder that holds anything else stays.
    removed = {path for path, version in files.items() if version is None}
    for path in sorted(folders, reverse=True):
        if folders[path].after is None and folder_mode_at(layer.folder / path) is not None:
            names = os.listdir(layer.folder / path)
            if removed.issuperset(f"{path}/{name}" for name in names):
                removed.add(path)
    for path in sorted(removed):
        writer.remove(path)


class _UpperWriter:
    def __init__(self, upper: Path, layer: Layer) -> None:
        self._upper = upper
        self._layer = layer

    def make_folder(self, path: str) -> bool:
        """Makes a folder and those above it. Returns False if a file or a link is in the way."""
        for name in reversed([path, *parent_folders(path)]):
            if not os.path.lexists(self._upper / name):
                mode = folder_mode_at(self._layer.folder / name) or _NEW_FOLDER_MODE
                (self._upper / name).mkdir()
                (self._upper / name).chmod(mode | stat.S_IRWXU)
            elif not stat.S_ISDIR((self._upper / name).lstat().st_mode):
                return False
        return True

    def _is_free(self, path: str) -> bool:
        """Makes the folders above a path, and says whether something can be created there."""
        return self.make_folder(next(parent_folders(path))) and not os.path.lexists(self._upper / path)

    def write(self, path: str, version: FileState | bytes) -> None:
        is_unknown = isinstance(version, FileState) and version.kind == "other"
        if is_unknown or not self._is_free(path):
            return
        target = self._upper / path
        if isinstance(version, FileState) and version.kind == "link":
            target.symlink_to(version.ref)
            return

        lower = self._layer.folder / path
        old = lower.stat() if lower.is_file() and not lower.is_symlink() else None
        mode = stat.S_IMODE(old.st_mode) if old else _NEW_FILE_MODE
        if isinstance(version, FileState):
            target.write_bytes(self._layer.read(path, version))
            mode = version.mode or mode
        else:
            target.write_bytes(version)
        target.chmod(mode & 0o777)
        # Python takes a cached .pyc for current if the source has the same size, and time in whole seconds.
        if old and int(old.st_mtime) >= int(target.stat().st_mtime):
            os.utime(target, (time.time(), int(old.st_mtime) + 1))

    def remove(self, path: str) -> None:
        if sys.platform == "linux" and os.path.lexists(self._layer.folder / path) and self._is_free(path):
            # This device is how an overlay marks a deletion. Any user may create it.
            os.mknod(self._upper / path, stat.S_IFCHR | 0o600, os.makedev(0, 0))
