"""The paths that a set of deny or ask rules covers, under whatever name they are reached."""

import contextlib
import math
import os
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from workbench.policy.rule_matching import RuleMatcher
from workbench.workspace.paths import is_within
from workbench.workspace.search.gitignore import NEVER_ENTERED
from workbench.workspace.sensitive_paths import TooManyFilesError, scan

_MAX_SCANNED = 200_000
# A search asks about many files in a row, which must not walk the folder for each.
_REUSE_SECONDS = 0.5


class PathRules:
    """A set of deny or ask rules, which can also find the files on disk that it covers."""

    def __init__(self, rules: Sequence[RuleMatcher]) -> None:
        self.rules = rules
        self._hard_links: dict[int, str] = {}
        self._hard_links_found_at = -math.inf

    @property
    def patterns(self) -> list[str]:
        """The rules as regular expressions for absolute paths."""
        return [rule.pattern.pattern if rule.pattern else ".*" for rule in self.rules]

    @property
    def starts(self) -> list[str]:
        """The files and folders that the rules' patterns start in. Nothing outside them is covered."""
        return sorted({rule.start for rule in self.rules if rule.start})

    def covers(self, path: str, is_folder: bool = False) -> bool:
        return any(rule.covers(path, is_folder) for rule in self.rules)

    def is_lifted_by_renaming(self, folder: Path, path: Path) -> bool:
        """Return whether a covered path would escape the rules if a folder above it had another name."""
        # No rule spells out a control character, so only a wildcard matches this name.
        renamed = folder.with_name("\1") / path.relative_to(folder)
        return self.covers(str(path), path.is_dir()) and not self.covers(str(renamed), path.is_dir())

    def covered_under(self, root: Path) -> Iterator[Path]:
        """Yield the covered files and folders that exist under a folder."""
        for start in map(Path, self.starts):
            if is_within(start, root):
                yield from self._covered_from(start)
            elif is_within(root, start):
                yield from self._covered_from(root)

    def _covered_from(self, start: Path) -> Iterator[Path]:
        if os.path.lexists(start) and self.covers(str(start), start.is_dir()):
            yield start
        with contextlib.suppress(TooManyFilesError):
            for entry in scan(start, lambda each: each.name not in NEVER_ENTERED, _MAX_SCANNED):
                if self.covers(entry.path, entry.is_dir(follow_symlinks=False)):
                    yield Path(entry.path)

    def hard_linked_inodes(self) -> dict[int, str]:
        """Return the covered files that have further names, by their inode."""
        paths_by_inode = {}
        for start in self.starts:
            for path in self._covered_from(Path(start)):
                if (inode := _inode_if_hard_linked(path)) is not None:
                    paths_by_inode[inode] = str(path)
        return paths_by_inode

    def covered_name_of(self, path: str | Path) -> str | None:
        """If the path is a hard link to a covered file, return the name under which that is covered."""
        if not self.rules:
            return None
        inode = _inode_if_hard_linked(path)
        if inode is None:
            return None
        if time.monotonic() - self._hard_links_found_at > _REUSE_SECONDS:
            self._hard_links = self.hard_linked_inodes()
            self._hard_links_found_at = time.monotonic()

        covered_name = self._hard_links.get(inode)
        # The same inode number on another device is another file.
        with contextlib.suppress(OSError):
            if covered_name and os.path.samefile(path, covered_name):
                return covered_name
        return None


def _inode_if_hard_linked(path: str | Path) -> int | None:
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return None
    if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
        return status.st_ino
    return None
