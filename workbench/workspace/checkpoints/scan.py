"""Scans one folder for a snapshot: which of its entries have changed, and which are ignored."""

import json
import os
import stat
import time
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from workbench.core.errors import ToolError
from workbench.util.file_stamps import Stamp, file_stamp, is_recent, stamp_of
from workbench.util.path_names import is_junction
from workbench.util.text import format_size
from workbench.workspace.checkpoints.tree import BlobWriter, TreeEntry, is_plain_name
from workbench.workspace.files import is_temporary_name, read_file
from workbench.workspace.search.gitignore import ALWAYS_IGNORED, IGNORE_FILES
from workbench.workspace.search.ignore_rules import IgnoreRules

IGNORED = "ignored"
UNREADABLE = "unreadable"
REPOSITORY = TreeEntry("skipped", "a repository")

_UNSETTLED: Stamp = (0, 0, 0, 0, 0)


@dataclass
class ScannedFolder:
    """One folder as it was last seen, without what lies in its subfolders."""

    # The state of the ignore files that apply to it.
    rules: str
    stamps: dict[str, Stamp] = field(default_factory=dict)
    subfolders: list[str] = field(default_factory=list)
    # What is ignored, too big or no regular file.
    skipped: dict[str, TreeEntry] = field(default_factory=dict)
    # Its other files: the entries of those that are in the store, and the sizes of those that are not yet.
    stored: dict[str, TreeEntry] = field(default_factory=dict)
    unread: dict[str, int] = field(default_factory=dict)
    total_bytes: int = 0
    # The digest of its latest listing, and that listing's entries for subfolders and for files past a limit.
    listing: str = ""
    listed_with: dict[str, TreeEntry] = field(default_factory=dict)
    # When its blobs were last known to be intact.
    verified_ns: int = 0

    @property
    def file_count(self) -> int:
        return len(self.stored) + len(self.unread)

    def file_sizes(self) -> dict[str, int]:
        return {name: entry.size for name, entry in self.stored.items()} | self.unread

    def forget_damaged(self, looks_intact: Callable[[str, int | None, int], bool]) -> None:
        """Makes the next snapshot store again each file whose blob may have been damaged."""
        damaged = [
            name
            for name, entry in self.stored.items()
            if entry.kind == "file" and not looks_intact(entry.ref, entry.size, self.verified_ns)
        ]
        for name in damaged:
            self.unread[name] = self.stored.pop(name).size
        if damaged or not looks_intact(self.listing, None, self.verified_ns):
            self.listing, self.verified_ns = "", 0

    def to_line(self, prefix: str) -> str:
        return json.dumps([prefix, vars(self)])

    @classmethod
    def from_line(cls, line: str) -> tuple[str, Self]:
        prefix, fields = json.loads(line)
        fields["stamps"] = {name: tuple(stamp) for name, stamp in fields["stamps"].items()}
        for key in ("skipped", "stored", "listed_with"):
            fields[key] = {name: TreeEntry(*entry) for name, entry in fields[key].items()}
        return prefix, cls(**fields)


def stamps_of_entries(path: str) -> tuple[dict[str, Stamp], set[int]]:
    """Returns the stamp of each entry of a folder, and the inodes of the files that have further names."""
    stamps = {}
    hard_linked_inodes = set()
    with os.scandir(path) as entries:
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            stamps[entry.name] = stamp_of(status)
            if is_junction(status):  # Without its mode it counts as no folder, and is left out.
                stamps[entry.name] = (0, *stamps[entry.name][1:])
            elif status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                hard_linked_inodes.add(status.st_ino)
    if ".git" in stamps:  # Only its presence is recorded, so that a move of it can be noticed.
        stamps[".git"] = _UNSETTLED
    return stamps, hard_linked_inodes


def stamp_of_ignore_files(folder: str) -> str:
    return "".join(str(file_stamp(f"{folder}/{name}") or "") for name in IGNORE_FILES)


def rescan(
    path: str,
    stamps: dict[str, Stamp],
    earlier: ScannedFolder,
    ignores: IgnoreRules,
    excluded: Container[str],
    max_file_bytes: int,
) -> ScannedFolder:
    """Sorts a folder's entries anew, and keeps what is known of the files that have not changed."""
    folder = ScannedFolder(earlier.rules, verified_ns=earlier.verified_ns)
    now = time.time_ns()
    ignored = _ignored_names(stamps, ignores)
    for name, stamp in sorted(stamps.items()):
        mode, length, modified = stamp[:3]
        is_folder = stat.S_ISDIR(mode)
        folder.stamps[name] = stamp if is_folder or not is_recent(stamp, now) else _UNSETTLED
        full = f"{path}/{name}"
        if name == ".git":
            folder.skipped[name] = REPOSITORY
        elif name in earlier.stored and earlier.stamps.get(name) == stamp:
            folder.stored[name] = earlier.stored[name]
        elif not is_plain_name(name) or is_temporary_name(name):
            continue
        elif name in ignored or full.replace(os.sep, "/") in excluded:
            folder.skipped[name] = TreeEntry("skipped", IGNORED, 0, modified)
        elif is_folder:
            folder.subfolders.append(name)
        elif reason := why_not_storable(mode, length, max_file_bytes):
            folder.skipped[name] = TreeEntry("skipped", reason, 0, modified)
        else:
            # A link takes no room in the store, and must count the same before and after it is read.
            folder.unread[name] = 0 if stat.S_ISLNK(mode) else length
    folder.total_bytes = sum(folder.file_sizes().values())
    return folder


def _ignored_names(stamps: dict[str, Stamp], ignores: IgnoreRules) -> set[str]:
    folders = {name for name, stamp in stamps.items() if stat.S_ISDIR(stamp[0])}
    files = [name for name in stamps if name not in folders]
    ignored = ignores.files.ignored_among(files) | ignores.folders.ignored_among(list(folders))
    return ignored | (folders & ALWAYS_IGNORED)


def why_not_storable(mode: int, length: int, max_file_bytes: int) -> str:
    """Returns "" for a link, and for a regular file that is small enough."""
    if stat.S_ISLNK(mode):
        return ""
    if not stat.S_ISREG(mode):
        return "not a regular file"
    if length > max_file_bytes:
        return f"{format_size(length)}, over the limit of {format_size(max_file_bytes)}"
    return ""


def store_file(path: str, blobs: BlobWriter) -> TreeEntry | None:
    """Stores a file or a link and returns its entry, or None if it has disappeared."""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return TreeEntry("link", os.readlink(path))
        data = read_file(Path(path))
    except FileNotFoundError:
        return None
    except (OSError, ToolError):
        return TreeEntry("skipped", UNREADABLE)
    if data is None:
        return None
    return TreeEntry("file", blobs.put(data), stat.S_IMODE(status.st_mode), len(data))
