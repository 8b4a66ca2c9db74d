"""Records a folder's state as a tree of blobs. It only ever reads the folder."""

import heapq
import os
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.core.events import CheckpointMoment, CheckpointTaken
from workbench.util.text import pluralize
from workbench.workspace.checkpoints.limits import Candidate, CheckpointLimits, by_priority, past_the_limits
from workbench.workspace.checkpoints.scan import (
    IGNORED,
    UNREADABLE,
    ScannedFolder,
    rescan,
    stamp_of_ignore_files,
    stamps_of_entries,
    store_file,
)
from workbench.workspace.checkpoints.tree import MAX_DEPTH, BlobWriter, TreeEntry, put_listing
from workbench.workspace.git.queries import tracked_files
from workbench.workspace.search.ignore_rules import IgnoreRules, rules_inherited_by

_MAX_NAMED = 20
# To choose the best files, more of them have to be seen than can be covered.
_SCANNED_PER_COVERED = 3
# Reading more than this may run into the time limit, so the order starts to matter.
_MANY_FILES, _MANY_BYTES = 5000, 50_000_000


@dataclass
class Snapshot:
    tree: str = ""
    files: int = 0
    # The size of the files that had to be read, since the previous snapshot did not have them.
    new_bytes: int = 0
    # Why each path is not covered. A folder's path ends in a slash.
    left_out: dict[str, str] = field(default_factory=dict)
    # The folders that hold a `.git`, each as a prefix for the paths in it.
    repositories: list[str] = field(default_factory=list)
    # The permissions of the root, or None if it does not exist.
    folder_mode: int | None = None


def checkpoint_of(snapshot: Snapshot, moment: CheckpointMoment, **more: Any) -> CheckpointTaken:
    # What the user did not choose to ignore is what they need to hear of.
    surprising_first = sorted(snapshot.left_out.items(), key=lambda item: item[1] == IGNORED)
    return CheckpointTaken(
        moment=moment,
        tree=snapshot.tree,
        files=snapshot.files,
        new_bytes=snapshot.new_bytes,
        left_out=dict(surprising_first[:_MAX_NAMED]),
        left_out_count=len(snapshot.left_out),
        folder_mode=snapshot.folder_mode,
        folder_is_gone=snapshot.folder_mode is None or None,
        **more,
    )


class AbandonedError(Exception):
    """Nobody waits for this snapshot any more. What it had stored is of use to the next."""


@dataclass
class _Progress:
    """The state of one snapshot while it is taken. Folders are keyed by their prefix, such as "src/"."""

    abandoned: threading.Event
    started: float
    snapshot: Snapshot = field(default_factory=Snapshot)
    # The folders that were scanned, each before its subfolders, and how crowded the way to each is.
    folders: dict[str, ScannedFolder] = field(default_factory=dict)
    crowding: dict[str, int] = field(default_factory=dict)
    # Why a whole folder is left out, and by folder and name why single files are.
    skipped_folders: dict[str, str] = field(default_factory=dict)
    skipped_files: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))

    def seconds_taken(self) -> float:
        """Raises AbandonedError if nobody waits any more, so that every loop that watches the time ends."""
        if self.abandoned.is_set():
            raise AbandonedError
        return time.monotonic() - self.started

    def candidates(self, sizes_of: Callable[[ScannedFolder], dict[str, int]]) -> list[Candidate]:
        return [
            Candidate(prefix, name, size, self.crowding[prefix] * folder.file_count)
            for prefix, folder in self.folders.items()
            for name, size in sizes_of(folder).items()
        ]


class Snapshotter:
    """Remembers the last snapshot, so that the next reads only the files that have changed."""

    def __init__(
        self, root: Path, blobs: BlobWriter, excluded: Iterable[Path] = (), *, obeys_ignores: bool = True
    ) -> None:
        self._obeys_ignores = obeys_ignores
        self._root, self._blobs = root, blobs
        self._excluded = {Path(path).as_posix() for path in excluded}
        self._known: dict[str, ScannedFolder] = {}
        # The same as text. Encoding all folders in one go would keep the window from the interpreter.
        self._lines: dict[str, str] = {}
        self.limits = CheckpointLimits()
        self.has_unsaved_changes = False

    def take(self, abandoned: threading.Event) -> Snapshot:
        progress = _Progress(abandoned, time.monotonic())
        if not os.path.isdir(self._root):
            return Snapshot(put_listing(self._blobs, {}))
        progress.snapshot.folder_mode = stat.S_IMODE(os.stat(self._root).st_mode)
        self._scan(progress)
        self._store(self._choose(progress), progress)
        self._write_listings(progress)
        for prefix in self._known.keys() - progress.folders.keys():
            del self._known[prefix]
            self._lines.pop(prefix, None)
        return progress.snapshot

    def _scan(self, progress: _Progress) -> None:
        """Walks the folders, the least crowded first, so that a limit cuts off bulk data."""
        inherited = rules_inherited_by(self._root) if self._obeys_ignores else IgnoreRules()
        stamp_above = "".join(stamp_of_ignore_files(str(parent)) for parent in self._root.parents)
        pending = [(1, "", inherited, stamp_above)]
        room = self.limits.files * _SCANNED_PER_COVERED
        while pending:
            crowding, prefix, ignores, rules = heapq.heappop(pending)
            if prefix and (reason := self._why_not_scanned(prefix, room, progress)):
                progress.skipped_folders[prefix] = reason
                continue
            path = f"{self._root}/{prefix}".removesuffix("/")
            try:
                stamps = stamps_of_entries(path)
            except OSError:
                progress.skipped_folders[prefix] = UNREADABLE
                continue
            if self._obeys_ignores and (".gitignore" in stamps or ".git" in stamps):
                ignores = ignores.with_those_of(path)
                rules += stamp_of_ignore_files(path)
            folder = self._known.get(prefix)
            if folder is None or folder.rules != rules or folder.stamps != stamps:
                earlier = folder if folder and folder.rules == rules else ScannedFolder(rules)
                folder = rescan(path, stamps, earlier, ignores, self._excluded, self.limits.file_bytes)
                self._known[prefix] = folder
            progress.folders[prefix], progress.crowding[prefix] = folder, crowding
            # One huge flat folder must not use up the room of all that follow it.
            room -= min(folder.file_count + 1, self.limits.files // 2)
            for name in folder.subfolders:
                inner = (crowding * len(folder.subfolders), f"{prefix}{name}/", ignores.inside(name), rules)
                heapq.heappush(pending, inner)

    def _why_not_scanned(self, prefix: str, room: int, progress: _Progress) -> str:
        if progress.seconds_taken() > self.limits.seconds / 2:  # The other half is for reading files.
            return self.limits.past_time
        if room <= 0:
            return self.limits.past_files
        if prefix.count("/") >= MAX_DEPTH:
            return "nested too deeply"
        return ""

    def _choose(self, progress: _Progress) -> list[Candidate]:
        """Leaves out what is past a limit. Returns the files that have to be read, the best first."""
        folders, limits = progress.folders.values(), self.limits
        unread = progress.candidates(lambda folder: folder.unread)
        is_over_a_limit = (
            sum(folder.file_count for folder in folders) > limits.files
            or sum(folder.total_bytes for folder in folders) > limits.total_bytes
        )
        is_much_to_read = len(unread) > _MANY_FILES or sum(each.size for each in unread) > _MANY_BYTES
        if not is_over_a_limit and not is_much_to_read:
            return unread
        tracked = tracked_files(self._root)
        if is_over_a_limit:
            left_out = past_the_limits(progress.candidates(ScannedFolder.file_sizes), tracked, limits)
            for candidate, reason in left_out.items():
                progress.skipped_files[candidate.prefix][candidate.name] = reason
            unread = [each for each in unread if each not in left_out]
        return by_priority(unread, tracked)

    def _store(self, unread: list[Candidate], progress: _Progress) -> None:
        for candidate in unread:
            if progress.seconds_taken() > self.limits.seconds:
                progress.skipped_files[candidate.prefix][candidate.name] = self.limits.past_time
                continue
            entry = store_file(f"{self._root}/{candidate.path}", self._blobs)
            folder = progress.folders[candidate.prefix]
            del folder.unread[candidate.name]
            folder.listing = ""
            if entry is None:
                del folder.stamps[candidate.name]
            elif entry.kind == "skipped":
                folder.skipped[candidate.name] = entry
            else:
                folder.stored[candidate.name] = entry
                progress.snapshot.new_bytes += entry.size

    def _write_listings(self, progress: _Progress) -> None:
        """Goes from the deepest folders up, since a listing names those of its subfolders."""
        for prefix, folder in reversed(progress.folders.items()):
            past_limit = progress.skipped_files.get(prefix, {})
            others = {name: TreeEntry("skipped", reason) for name, reason in past_limit.items()}
            for name in folder.subfolders:
                mode, inner = stat.S_IMODE(folder.stamps[name][0]), f"{prefix}{name}/"
                if inner in progress.skipped_folders:
                    others[name] = TreeEntry("skipped", progress.skipped_folders[inner], mode)
                else:
                    others[name] = TreeEntry("folder", progress.folders[inner].listing, mode)
            covered = folder.file_count - len(past_limit)
            if prefix and past_limit and not covered and not folder.subfolders:
                progress.skipped_folders[prefix] = next(iter(past_limit.values()))
                continue
            progress.snapshot.files += covered
            _report(prefix, folder, progress)
            if not folder.listing or others != folder.listed_with:
                folder.listing = put_listing(self._blobs, folder.skipped | folder.stored | others)
                folder.listed_with = others
                folder.verified_ns = folder.verified_ns or time.time_ns()
                self._lines[prefix], self.has_unsaved_changes = folder.to_line(prefix), True
        snapshot = progress.snapshot
        snapshot.left_out |= {prefix or "./": reason for prefix, reason in progress.skipped_folders.items()}
        snapshot.left_out = dict(sorted(snapshot.left_out.items()))
        if root := progress.folders.get(""):
            snapshot.tree = root.listing
        else:
            snapshot.tree = put_listing(self._blobs, {})

    def forget_damaged(self, looks_intact: Callable[[str, int | None, int], bool]) -> None:
        for folder in self._known.values():
            folder.forget_damaged(looks_intact)

    def memory(self) -> list[str]:
        """Returns what it knows, a line for each folder, for `remember` in another process."""
        return list(self._lines.values())

    def remember(self, lines: Iterable[str]) -> None:
        """Replaces all that it knows. Lines that cannot be read cost only time."""
        self._known, self._lines, self.has_unsaved_changes = {}, {}, False
        try:
            for line in lines:
                prefix, folder = ScannedFolder.from_line(line)
                self._known[prefix], self._lines[prefix] = folder, line.rstrip("\n")
        except (ValueError, TypeError, AttributeError, KeyError):
            self._known, self._lines = {}, {}


def _report(prefix: str, folder: ScannedFolder, progress: _Progress) -> None:
    """Adds a folder's repository, and what is left out of it, to the snapshot."""
    snapshot = progress.snapshot
    for name, entry in folder.skipped.items():
        if name == ".git":
            snapshot.repositories.append(prefix)
        elif stat.S_ISDIR(folder.stamps[name][0]):
            snapshot.left_out[f"{prefix}{name}/"] = entry.ref
        else:
            snapshot.left_out[prefix + name] = entry.ref
    past_limit = progress.skipped_files.get(prefix, {})
    if len(past_limit) > 3:
        reason = next(iter(past_limit.values()))
        snapshot.left_out[prefix or "./"] = f"{pluralize(len(past_limit), 'file')} of it, {reason}"
    else:
        snapshot.left_out |= {prefix + name: reason for name, reason in past_limit.items()}
