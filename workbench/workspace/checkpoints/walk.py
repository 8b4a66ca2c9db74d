"""Finds the folders that a snapshot covers. After the first time, it reads only those that have changed."""

import heapq
import os
import stat
import threading
import time
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from workbench.system.folder_watcher import FolderWatcher
from workbench.workspace.checkpoints.limits import CheckpointLimits
from workbench.workspace.checkpoints.scan import (
    UNREADABLE,
    ScannedFolder,
    rescan,
    stamp_of_ignore_files,
    stamps_of_entries,
)
from workbench.workspace.checkpoints.tree import MAX_DEPTH
from workbench.workspace.search.ignore_rules import IgnoreRules, rules_inherited_by

# To choose the best files, more of them have to be seen than can be covered.
_SCANNED_PER_COVERED = 3


class AbandonedError(Exception):
    """Nobody waits for this snapshot any more. What it had stored is of use to the next."""


@dataclass
class Stopwatch:
    abandoned: threading.Event
    started: float = field(default_factory=time.monotonic)

    def seconds_taken(self) -> float:
        """Raises AbandonedError if nobody waits any more, so that every loop that watches the time ends."""
        if self.abandoned.is_set():
            raise AbandonedError
        return time.monotonic() - self.started


class Place(NamedTuple):
    """A folder, with what it inherits from those above it."""

    # The product of the numbers of subfolders at each level above.
    crowding: int
    prefix: str
    ignores: IgnoreRules
    # The state of the files that `ignores` comes from.
    rules: str


def parent_of(prefix: str) -> str:
    return prefix[: prefix.rfind("/", 0, -1) + 1]


@dataclass
class Walk:
    """The folders under a root. They are keyed by their prefix, such as "src/".

    Each folder that the walk has reached has a place, and is either in `folders` or in `skipped_folders`.
    """

    root: Path
    excluded: Container[str]
    obeys_ignores: bool
    limits: CheckpointLimits
    watcher: FolderWatcher
    # Every folder as it was last seen, also by earlier walks. This walk keeps it up to date.
    known: dict[str, ScannedFolder]

    # The folders that were scanned, each before its subfolders.
    folders: dict[str, ScannedFolder] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    # Why a whole folder is left out.
    skipped_folders: dict[str, str] = field(default_factory=dict)
    # The folders that the latest scan found to be new, different or unreadable.
    changed: set[str] = field(default_factory=set)
    # The folders that can change without the watcher's knowledge.
    _unwatched: set[str] = field(default_factory=set)
    _hard_linked_inodes: set[int] = field(default_factory=set)
    _entries_seen: int = 0
    _room: int = 0

    def scan_all(self, stopwatch: Stopwatch) -> None:
        inherited = rules_inherited_by(self.root) if self.obeys_ignores else IgnoreRules()
        self._room = self._full_room
        self._scan_from(Place(1, "", inherited, self._rules_above()), stopwatch)

    def scan_changes(self, suspects: Iterable[Path], stopwatch: Stopwatch) -> bool:
        """Scans what may have changed, and the folders of the `suspects`. Says whether that was enough."""
        paths = self.watcher.changed_folders()
        if paths is None or self.places[""].rules != self._rules_above():
            return False
        paths.update(str(path.parent) for path in suspects if path.parent.is_relative_to(self.root))
        prefixes = self._unwatched | {self._scanned_prefix_of(path) for path in paths}
        self.changed = set()
        self._room = self._full_room
        hard_links = len(self._hard_linked_inodes)
        for prefix in sorted(prefixes):
            if prefix in self.places and prefix not in self.changed:
                self._scan_from(self.places[prefix], stopwatch)
        # A write through a new hard link has also changed the file's other name, wherever that is.
        return len(self._hard_linked_inodes) == hard_links

    def is_over_a_limit(self) -> bool:
        """Says whether there are more files or bytes than a snapshot may hold."""
        folders = self.folders.values()
        return (
            sum(folder.file_count for folder in folders) > self.limits.files
            or sum(folder.total_bytes for folder in folders) > self.limits.total_bytes
        )

    def is_cut_short(self) -> bool:
        """Says whether there was no room left to scan some folder."""
        return self.limits.past_files in self.skipped_folders.values()

    def has_too_much_to_scan(self) -> bool:
        """Says whether a walk of everything has run out of room, or would do so now."""
        return self.is_cut_short() or sum(map(self._room_taken_by, self.folders.values())) >= self._full_room

    @property
    def _full_room(self) -> int:
        return self.limits.files * _SCANNED_PER_COVERED

    def _room_taken_by(self, folder: ScannedFolder) -> int:
        # One huge flat folder must not use up the room of all that follow it.
        return min(folder.file_count + 1, self.limits.files // 2)

    def _rules_above(self) -> str:
        return "".join(stamp_of_ignore_files(str(parent)) for parent in self.root.parents)

    def _scanned_prefix_of(self, path: str) -> str:
        """Returns the prefix of a folder, or that of the nearest one above it that was scanned."""
        prefix = f"{path}/"[len(f"{self.root}/") :]
        while prefix and prefix not in self.folders:
            prefix = parent_of(prefix)
        return prefix

    def _scan_from(self, start: Place, stopwatch: Stopwatch) -> None:
        """Walks the least crowded folders first, so that a limit cuts off bulk data."""
        pending = [start]
        while pending:
            place = heapq.heappop(pending)
            reason = self._why_not_scanned(place.prefix, stopwatch)
            if not reason:
                try:
                    for subfolder in self._scan(place):
                        heapq.heappush(pending, subfolder)
                    continue
                except OSError:
                    reason = UNREADABLE
            if self.skipped_folders.get(place.prefix) != reason:
                self._drop(place.prefix)
                self.changed.add(place.prefix)
            self.places[place.prefix] = place
            self.skipped_folders[place.prefix] = reason
            if reason == UNREADABLE:
                self._unwatched.add(place.prefix)

    def _why_not_scanned(self, prefix: str, stopwatch: Stopwatch) -> str:
        if not prefix:
            return ""
        if stopwatch.seconds_taken() > self.limits.seconds / 2:  # The other half is for reading files.
            return self.limits.past_time
        if self._room <= 0:
            return self.limits.past_files
        if prefix.count("/") >= MAX_DEPTH:
            return "nested too deeply"
        return ""

    def _scan(self, place: Place) -> list[Place]:
        """Scans one folder, and returns those of its subfolders that have to be scanned too."""
        crowding, prefix, ignores, rules = place
        path = f"{self.root}/{prefix}".removesuffix("/")
        is_watched = self.watcher.watch(path, self._entries_seen)
        stamps, hard_linked_inodes = stamps_of_entries(path)
        self._entries_seen += len(stamps)
        self._hard_linked_inodes |= hard_linked_inodes
        if self.obeys_ignores and (".gitignore" in stamps or ".git" in stamps):
            ignores = ignores.with_those_of(path)
            rules += stamp_of_ignore_files(path)
            if ".git" in stamps:  # The rules from above end here.
                rules += ".git"

        earlier = self.known.get(prefix)
        if earlier and earlier.rules == rules and earlier.stamps == stamps:
            folder = earlier
        else:
            reusable = earlier if earlier and earlier.rules == rules else ScannedFolder(rules)
            folder = rescan(path, stamps, reusable, ignores, self.excluded, self.limits.file_bytes)
            self.known[prefix] = folder
        self._room -= self._room_taken_by(folder)

        # The watcher hears nothing of a write through another hard link, or to an ignore file elsewhere.
        has_rules_elsewhere = ".git" in stamps or stat.S_ISLNK(stamps.get(".gitignore", (0,))[0])
        has_blind_spot = bool(hard_linked_inodes) or has_rules_elsewhere
        if is_watched and not has_blind_spot and self._watch_skipped(path, folder):
            self._unwatched.discard(prefix)
        else:
            self._unwatched.add(prefix)

        previous = self.folders.get(prefix)
        self.folders[prefix], self.places[prefix] = folder, place
        if folder is previous:
            return []
        self.changed.add(prefix)
        self.skipped_folders.pop(prefix, None)
        for name in set(previous.subfolders if previous else ()).difference(folder.subfolders):
            self._drop(f"{prefix}{name}/")
        subfolders = []
        for name in folder.subfolders:
            inner = f"{prefix}{name}/"
            if inner not in self.folders or self.places[inner].rules != rules:
                subfolders.append(
                    Place(crowding * len(folder.subfolders), inner, ignores.inside(name), rules)
                )
        return subfolders

    def _watch_skipped(self, path: str, folder: ScannedFolder) -> bool:
        """Watches the ignored subfolders, since a listing holds the time at which each last changed."""
        return all(
            self.watcher.watch(os.path.join(path, name), self._entries_seen)
            for name in folder.skipped
            if stat.S_ISDIR(folder.stamps[name][0])
        )

    def _drop(self, prefix: str) -> None:
        """Forgets a folder and all below it."""
        self.places.pop(prefix, None)
        self.skipped_folders.pop(prefix, None)
        self._unwatched.discard(prefix)
        if folder := self.folders.pop(prefix, None):
            for name in folder.subfolders:
                self._drop(f"{prefix}{name}/")
