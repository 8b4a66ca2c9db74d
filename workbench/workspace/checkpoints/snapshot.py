"""Records a folder's state as a tree of blobs. It only ever reads the folder."""

import copy
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.core.events import CheckpointMoment, CheckpointTaken
from workbench.system.folder_watcher import FolderWatcher
from workbench.util.text import pluralize
from workbench.workspace.checkpoints.file_chooser import FileChooser
from workbench.workspace.checkpoints.limits import Candidate, CheckpointLimits
from workbench.workspace.checkpoints.scan import IGNORED, ScannedFolder, store_file
from workbench.workspace.checkpoints.tree import BlobWriter, TreeEntry, put_listing
from workbench.workspace.checkpoints.walk import Stopwatch, Walk, parent_of

_MAX_NAMED = 20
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


@dataclass
class _Progress:
    """The state of one snapshot while it is taken."""

    walk: Walk
    is_out_of_time: bool = False
    snapshot: Snapshot = field(default_factory=Snapshot)
    # By folder and name, why single files are left out.
    skipped_files: dict[str, dict[str, str]] = field(default_factory=dict)
    # Why a whole folder is left out: either the walk has skipped it, or all its files are past a limit.
    skipped_folders: dict[str, str] = field(default_factory=dict)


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
        self._watcher = FolderWatcher([root])
        self._chooser = FileChooser(root)
        # The latest snapshot, if the next one may start from it.
        self._latest: _Progress | None = None

    def take(self, abandoned: threading.Event, suspects: Iterable[Path] = ()) -> Snapshot:
        """`suspects` are files to look at even if the watcher has heard nothing of them."""
        stopwatch = Stopwatch(abandoned)
        latest, self._latest = self._latest, None
        if not os.path.isdir(self._root):
            return Snapshot(put_listing(self._blobs, {}))
        folder_mode = stat.S_IMODE(os.stat(self._root).st_mode)
        progress = self._update(latest, suspects, stopwatch) if latest else None
        if progress is None:
            walk = Walk(
                self._root, self._excluded, self._obeys_ignores, self.limits, self._watcher, self._known
            )
            walk.scan_all(stopwatch)
            progress = self._record(walk, stopwatch)
        if not progress.is_out_of_time:
            self._latest = progress
        progress.snapshot.folder_mode = folder_mode
        return copy.copy(progress.snapshot)

    def stop_watching(self) -> None:
        """Makes the next snapshot look at every file."""
        self._latest = None
        self._watcher.close()
        self._chooser = FileChooser(self._root)

    def _update(self, latest: _Progress, suspects: Iterable[Path], stopwatch: Stopwatch) -> _Progress | None:
        """Takes a snapshot from the changed folders alone, or returns None if all have to be scanned."""
        walk = latest.walk
        was_cut_short = walk.is_cut_short()
        if walk.limits != self.limits or not walk.scan_changes(suspects, stopwatch):
            return None
        if not walk.changed:
            latest.snapshot.new_bytes = 0
            return latest
        # Which folders a walk reaches before it runs out of room depends on all that came before them.
        if was_cut_short or walk.has_too_much_to_scan():
            return None
        return self._record(walk, stopwatch, latest)

    def _record(self, walk: Walk, stopwatch: Stopwatch, earlier: _Progress | None = None) -> _Progress:
        progress = _Progress(walk, self.limits.past_time in walk.skipped_folders.values())
        self._chooser.forget(walk.changed)
        if walk.is_over_a_limit():
            progress.skipped_files = self._chooser.past_the_limits(walk)
        self._store(self._files_to_read(progress), progress, stopwatch)
        self._write_listings(progress, earlier.skipped_files if earlier else {})
        gone = self._known.keys() - walk.folders.keys()
        self._chooser.forget(gone)
        for prefix in gone:
            del self._known[prefix]
            self._lines.pop(prefix, None)
        return progress

    def _files_to_read(self, progress: _Progress) -> list[Candidate]:
        """Returns the covered files that are not in the store yet, the best first."""
        unread = []
        for prefix, folder in progress.walk.folders.items():
            past_limit = progress.skipped_files.get(prefix, {})
            if folder.unread and len(past_limit) < folder.file_count:
                unread += [
                    Candidate(prefix, name, size)
                    for name, size in folder.unread.items()
                    if name not in past_limit
                ]
        self._chooser.forget({each.prefix for each in unread})  # A file can turn out to be gone.
        if len(unread) > _MANY_FILES or sum(each.size for each in unread) > _MANY_BYTES:
            return self._chooser.best_first(unread)
        return unread

    def _store(self, unread: list[Candidate], progress: _Progress, stopwatch: Stopwatch) -> None:
        for candidate in unread:
            if stopwatch.seconds_taken() > self.limits.seconds:
                past_limit = progress.skipped_files.setdefault(candidate.prefix, {})
                past_limit[candidate.name] = self.limits.past_time
                progress.is_out_of_time = True
                continue
            entry = store_file(f"{self._root}/{candidate.path}", self._blobs)
            folder = progress.walk.folders[candidate.prefix]
            del folder.unread[candidate.name]
            folder.listing = ""
            if entry is None:
                del folder.stamps[candidate.name]
            elif entry.kind == "skipped":
                folder.skipped[candidate.name] = entry
            else:
                folder.stored[candidate.name] = entry
                progress.snapshot.new_bytes += entry.size

    def _write_listings(self, progress: _Progress, skipped_before: dict[str, dict[str, str]]) -> None:
        """Goes from the deepest folders up, since a listing names those of its subfolders."""
        walk, snapshot = progress.walk, progress.snapshot
        changed = walk.changed | {
            prefix
            for prefix in skipped_before.keys() | progress.skipped_files.keys()
            if skipped_before.get(prefix) != progress.skipped_files.get(prefix)
        }
        outdated = changed | set(map(parent_of, changed))
        progress.skipped_folders = dict(walk.skipped_folders)
        for prefix, folder in reversed(walk.folders.items()):
            past_limit = progress.skipped_files.get(prefix, {})
            covered = folder.file_count - len(past_limit)
            if prefix and past_limit and not covered and not folder.subfolders:
                progress.skipped_folders[prefix] = next(iter(past_limit.values()))
                continue
            snapshot.files += covered
            if folder.skipped or past_limit:
                _report(prefix, folder, progress)
            if prefix in outdated:
                self._write_listing(prefix, past_limit, progress)
                outdated.add(parent_of(prefix))
        snapshot.left_out |= {prefix or "./": reason for prefix, reason in progress.skipped_folders.items()}
        snapshot.left_out = dict(sorted(snapshot.left_out.items()))
        snapshot.repositories.sort()
        if root := walk.folders.get(""):
            snapshot.tree = root.listing
        else:
            snapshot.tree = put_listing(self._blobs, {})

    def _write_listing(self, prefix: str, past_limit: dict[str, str], progress: _Progress) -> None:
        walk = progress.walk
        folder = walk.folders[prefix]
        others = {name: TreeEntry("skipped", reason) for name, reason in past_limit.items()}
        for name in folder.subfolders:
            mode, inner = stat.S_IMODE(folder.stamps[name][0]), f"{prefix}{name}/"
            if inner in progress.skipped_folders:
                others[name] = TreeEntry("skipped", progress.skipped_folders[inner], mode)
            else:
                others[name] = TreeEntry("folder", walk.folders[inner].listing, mode)
        if not folder.listing or others != folder.listed_with:
            folder.listing = put_listing(self._blobs, folder.skipped | folder.stored | others)
            folder.listed_with = others
            folder.verified_ns = folder.verified_ns or time.time_ns()
            self._lines[prefix], self.has_unsaved_changes = folder.to_line(prefix), True

    def forget_damaged(self, looks_intact: Callable[[str, int | None, int], bool]) -> None:
        self._latest = None
        for folder in self._known.values():
            folder.forget_damaged(looks_intact)

    def memory(self) -> list[str]:
        """Returns what it knows, a line for each folder, for `remember` in another process."""
        return list(self._lines.values())

    def remember(self, lines: Iterable[str]) -> None:
        """Replaces all that it knows. Lines that cannot be read cost only time."""
        self._latest = None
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
