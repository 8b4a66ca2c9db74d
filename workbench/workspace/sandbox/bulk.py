"""Finds the parts of an overlay's changes that are too big for a review, and applies them whole."""

import filecmp
import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from workbench.core.errors import cause_of
from workbench.util.atomic_files import remove_tree
from workbench.workspace.checkpoints.restore import folder_mode_at
from workbench.workspace.files import MAX_EDITABLE_BYTES
from workbench.workspace.sandbox.overlay import (
    MAX_REVIEWED_BYTES,
    MAX_REVIEWED_FILES,
    is_opaque,
    make_listable,
)
from workbench.workspace.search.gitignore import ALWAYS_IGNORED, CACHES
from workbench.workspace.search.ignore_rules import IgnoreRules, rules_inherited_by

# Up to this many files, a folder that git ignores is reviewed like any other.
_MAX_IGNORED_FILES = 50


@dataclass
class Size:
    files: int = 0
    bytes: int = 0

    def add(self, other: "Size") -> None:
        self.files += other.files
        self.bytes += other.bytes

    @property
    def share_of_a_review(self) -> float:
        return max(self.files / MAX_REVIEWED_FILES, self.bytes / MAX_REVIEWED_BYTES)


@dataclass
class Bulk:
    """Paths are relative to the folder."""

    parts: dict[str, Size] = field(default_factory=dict)
    # Tools make these again, so they are dropped without a word.
    caches: set[str] = field(default_factory=set)


def find_bulk(upper: Path, folder: Path) -> Bulk:
    """Picks installed packages, repositories, big ignored folders, huge files, and then what is biggest."""
    bulk, reviewed, deleted = _sort_changes(upper, folder)
    total = Size()
    for name in sorted(reviewed, key=lambda each: reviewed[each].share_of_a_review):
        total.add(reviewed[name])
        if total.share_of_a_review > 1:
            for path in [path for path in bulk.parts if path.startswith(f"{name}/")]:
                reviewed[name].add(bulk.parts.pop(path))
            bulk.parts[name] = reviewed[name]
    bulk.caches.update(path for path, size in bulk.parts.items() if not size.files)
    bulk.parts = {path: size for path, size in sorted(bulk.parts.items()) if size.files}
    # The other half of a move must share its fate, or the file could be lost from both places.
    for path in _moved_into(bulk, deleted, upper, folder):
        bulk.parts[path] = Size(1, _bytes_at(folder / path))
    return bulk


def _moved_into(bulk: Bulk, deleted: list[str], upper: Path, folder: Path) -> list[str]:
    """Returns those of the deleted files whose content is in the bulk."""
    by_size: dict[int, list[str]] = {}
    for path in deleted:
        if path.partition("/")[0] not in bulk.parts and _is_regular(folder / path):
            by_size.setdefault(_bytes_at(folder / path), []).append(path)
    by_size.pop(0, None)
    if not by_size:
        return []
    moved: set[str] = set()
    for part in bulk.parts:
        for name in changed_paths(upper, folder, part):
            candidates = by_size.get(_bytes_at(upper / name), []) if _is_regular(upper / name) else []
            for path in candidates:
                if path not in moved and filecmp.cmp(upper / name, folder / path, shallow=False):
                    moved.add(path)
    return sorted(moved)


def _is_regular(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _sort_changes(upper: Path, folder: Path) -> tuple[Bulk, dict[str, Size], list[str]]:
    """Returns what is bulk by its kind, the size of the rest by each path's first name, and its deletions."""
    bulk = Bulk()
    reviewed: dict[str, Size] = {}
    deleted = []
    pending: list[tuple[str, IgnoreRules, bool]] = [("", rules_inherited_by(folder), False)]
    while pending:
        prefix, rules, replaces = pending.pop()
        rules = rules.with_those_of(str(folder / prefix))
        for name in _names_in(upper, folder, prefix, replaces):
            path = prefix + name
            if all(folder_mode_at(root / path) is None for root in (upper, folder)):
                size = _size_of(upper, folder, path, replaces)
                if max(_bytes_at(upper / path), _bytes_at(folder / path)) > MAX_EDITABLE_BYTES:
                    bulk.parts[path] = size
                else:
                    reviewed.setdefault(path.partition("/")[0], Size()).add(size)
                    if not _is_regular(upper / path):
                        deleted.append(path)
            elif name in CACHES:
                bulk.caches.add(path)
            elif name != ".git":
                is_whole = name in ALWAYS_IGNORED or os.path.lexists(upper / path / ".git")
                is_ignored = rules.folders.ignored_among([name])
                size = _size_of(upper, folder, path, replaces) if is_whole or is_ignored else Size()
                if is_whole or size.files > _MAX_IGNORED_FILES:
                    bulk.parts[path] = size
                else:
                    pending.append((f"{path}/", rules.inside(name), replaces or _hides_lower(upper / path)))
    return bulk, reviewed, deleted


def _hides_lower(upper_path: Path) -> bool:
    return folder_mode_at(upper_path) is None or is_opaque(upper_path)


def _names_in(upper: Path, folder: Path, prefix: str, replaces: bool) -> list[str]:
    names: set[str] = set()
    if folder_mode_at(upper / prefix) is not None:
        make_listable(upper / prefix)
        names.update(os.listdir(upper / prefix))
    if replaces and folder_mode_at(folder / prefix) is not None:
        names.update(os.listdir(folder / prefix))
    return sorted(names)


def changed_paths(upper: Path, folder: Path, path: str, replaces: bool = False) -> Iterator[str]:
    """Yields each file at or under a path that the layer writes or deletes."""
    pending = [(path, replaces)]
    while pending:
        path, replaces = pending.pop()
        modes = [folder_mode_at(root / path) for root in (upper, folder)]
        if modes[0] is None and (modes[1] is None or os.path.isfile(upper / path)):
            yield path
        if modes != [None, None]:
            replaces = replaces or _hides_lower(upper / path)
            pending += [(f"{path}/{name}", replaces) for name in _names_in(upper, folder, path, replaces)]


def _bytes_at(path: Path) -> int:
    return path.lstat().st_size if os.path.lexists(path) else 0


def _size_of(upper: Path, folder: Path, path: str, replaces: bool) -> Size:
    """Counts the bytes before and after, since a review stores both."""
    size = Size()
    for name in changed_paths(upper, folder, path, replaces):
        size.add(Size(1, _bytes_at(upper / name) + _bytes_at(folder / name)))
    return size


def apply_whole(upper: Path, folder: Path, path: str) -> str:
    """Makes a path in the folder what it is in the overlay. Returns why that failed, or ""."""
    try:
        for parent in reversed(Path(path).parents[:-1]):
            if not os.path.lexists(folder / parent):
                (folder / parent).mkdir()
            if folder_mode_at(folder / parent) is None:
                return f"{parent} is not a folder"
        _copy_over(upper / path, folder / path)
    except OSError as error:
        return cause_of(error)
    return ""


def _copy_over(source: Path, target: Path) -> None:
    # The old file is removed and never written to, since package managers share files by hard links.
    if folder_mode_at(target) is None:
        target.unlink(missing_ok=True)
    elif _hides_lower(source):
        remove_tree(target)
    if not os.path.lexists(source):
        return
    status = source.lstat()
    if stat.S_ISDIR(status.st_mode):
        target.mkdir(exist_ok=True)
        for name in os.listdir(source):
            _copy_over(source / name, target / name)
        target.chmod(status.st_mode & 0o777)
    elif stat.S_ISLNK(status.st_mode):
        target.symlink_to(os.readlink(source))
    elif stat.S_ISREG(status.st_mode):
        shutil.copyfile(source, target)
        target.chmod(status.st_mode & 0o777)
        # Build tools compare these times.
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
