"""Finds the files that may hold the only copy of something that no checkpoint covers.

After `mv data/r.csv r.csv` with `data/` ignored, an undo could remove `r.csv` but not bring the original
back. These signs point to that:

- An uncovered file disappeared while the command ran.
- The new file is older than the command.
- An uncovered file that it may have been copied from has been lost since.
- The file is new, and the run later deleted an uncovered file that it could have been made from.
"""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from workbench.agent.history.file_history import Activity, Interval, Write
from workbench.agent.history.uncovered_files import deleted_during, recoverable_deletions
from workbench.core import events as ev
from workbench.policy.shell.analysis import reads_only_named_files
from workbench.store.log_reader import RunLog
from workbench.workspace.checkpoints.inventory import FileInfo, Inventory, info_of
from workbench.workspace.checkpoints.tree import BlobReader, add_blobs_of, content_unless_lost
from workbench.workspace.checkpoints.undo.undo_types import Step
from workbench.workspace.files import EMPTY_FILE
from workbench.workspace.git.queries import stashes_of
from workbench.workspace.paths import name_in


class OnlyCopyFinder:
    """Marks the possible only copies in the steps of one undo, which it must be given oldest first."""

    def __init__(
        self, folder: Path, blobs: BlobReader, log: RunLog, all_activities: Sequence[Activity]
    ) -> None:
        self._folder = folder
        self._blobs = blobs
        self._log = log
        self._all_activities = all_activities
        self._info_now = cache(lambda path: info_of(folder / path))
        self._lost_by_size = cache(self._read_lost_by_size)
        # The store has the earlier content of a file that the run has edited, even of an ignored one.
        self._written = {path for each in all_activities if isinstance(each, Write) for path in each.files}
        # For each content that the steps have replaced or removed, the paths to which the undo returns it.
        self._displaced: dict[str, set[str]] = defaultdict(set)

    def mark(self, step: Step, activity: Activity) -> None:
        """Fills in `step.only_copies`."""
        for path, change in step.files.items():
            if change.before:
                self._displaced[change.before.ref].add(path)
            if change.after:
                self._displaced[change.after.ref].discard(path)
        checkpoint = activity.before or activity.after
        if checkpoint is None:
            return
        new_content = {
            path: change.after.ref
            for path, change in step.files.items()
            if change.after and change.after.kind == "file" and change.after.ref != EMPTY_FILE
        }
        suspects = self._copies_of_lost_files(step, new_content, checkpoint.inventory)
        created = {path: blob for path, blob in new_content.items() if step.files[path].before is None}
        if created and (source := self._source_deleted_later(activity, created.values())):
            suspects |= dict.fromkeys(created, _came_from(source))
        if isinstance(activity, Interval):
            for path in self._moved_in(activity):
                suspects[path] = "may have been moved here from a place that no checkpoint covers"
            if source := self._lost_source(step, activity):
                suspects |= dict.fromkeys(new_content, _came_from(source))
            for path in step.removed_uncovered:
                if os.path.basename(path) == ".git":  # A moved repository would be left without its files.
                    step.only_copies |= dict.fromkeys(new_content, _came_from(path))

        suspects = {
            path: reason
            for path, reason in suspects.items()
            if path in new_content and not self._displaced[new_content[path]]
        }
        if suspects:
            covered: set[str] = set()
            if activity.before:
                add_blobs_of(self._blobs, activity.before.tree, covered, set())
            step.only_copies |= {
                path: why for path, why in suspects.items() if new_content[path] not in covered
            }

    def _moved_in(self, interval: Interval) -> list[str]:
        name = interval.after.moved_in
        content = content_unless_lost(self._blobs, name) if name else None
        return list(json.loads(content)) if content else []

    def _lost_source(self, step: Step, interval: Interval) -> str | None:
        """Names something uncovered and now lost, from which the command may have made any of its files."""
        if interval.after.vanished:
            return interval.after.vanished
        if step.removed_uncovered:
            return step.removed_uncovered[0]
        inventory = Inventory.load(self._blobs, interval.before.inventory)
        if inventory is None:  # Without one, a change to an ignored folder is all that shows.
            return next(iter(step.changed_uncovered), None)
        if "stash" in interval.command and set(inventory.stashes) - set(self._stashes_now):
            return "a git stash"
        for path, info in inventory.named.items():
            now = self._info_now(path)
            # A file outside the folder, such as a log, may change for reasons of its own.
            is_lost = now is None if os.path.isabs(path) else now != info
            if is_lost and not self._was_made_by_the_run(info):
                return path
        return None

    @cached_property
    def _stashes_now(self) -> list[str]:
        return stashes_of(self._folder)

    def _source_deleted_later(self, activity: Activity, new_blobs: Iterable[str]) -> str | None:
        """Names an uncovered file that a later command deleted, and that this activity may have drawn on."""
        deleted = [path for path, seq in self._deleted_by_the_run.items() if seq > activity.seq]
        if not deleted or (isinstance(activity, Write) and activity.is_restore):
            return None
        if isinstance(activity, Interval) and not reads_only_named_files(activity.command):
            is_written_out = all(self._is_written_out_in(activity.command, blob) for blob in new_blobs)
            if not is_written_out:
                return deleted[0]  # A script can read anything.
        for path in deleted:
            if self._first_read.get(path, math.inf) < activity.seq:
                return path
        return None

    def _is_written_out_in(self, command: str, blob: str) -> bool:
        """Says whether a command's own text has every line of a file, as with `echo` or a here-document."""
        content, text = content_unless_lost(self._blobs, blob), command.encode()
        if content is None or len(content) > len(text):
            return False
        return all(line in text for line in content.splitlines())

    @cached_property
    def _deleted_by_the_run(self) -> dict[str, int]:
        """The uncovered files that the run found and deleted for good, each with the command's event."""
        deleted = {}
        for activity in self._all_activities:
            if not isinstance(activity, Interval):
                continue
            recoverable = recoverable_deletions(activity, self._all_activities, self._blobs)
            for path, info in deleted_during(activity, self._blobs).items():
                is_gone = info.size > 0 and self._info_now(path) is None
                has_copy = path in self._written or path in recoverable
                if is_gone and not has_copy and not self._was_made_by_the_run(info):
                    deleted[path] = activity.seq
        return deleted

    @cached_property
    def _first_read(self) -> dict[str, int]:
        """The first event at which the model may have seen each file, by a tool or through a command."""
        reads: list[tuple[int, str]] = []
        for event in self._log.of_types("tool.finished"):
            if isinstance(event, ev.ToolFinished):
                reads += [(event.seq or 0, name_in(self._folder, Path(path))) for path in event.seen]
        for activity in self._all_activities:
            if isinstance(activity, Interval):
                inventory = Inventory.load(self._blobs, activity.before.inventory)
                if inventory:
                    reads += [(activity.seq, path) for path in inventory.named]
        return {path: seq for seq, path in sorted(reads, reverse=True)}

    def _was_made_by_the_run(self, info: FileInfo) -> bool:
        modified = info.modified_ns / 1e9
        return any(each.start <= modified <= each.end for each in self._all_activities)

    def _copies_of_lost_files(
        self, step: Step, new_content: dict[str, str], inventory: str | None
    ) -> dict[str, str]:
        """Finds files of the same size as an uncovered file that was there then and has since been lost."""
        copies = {}
        if lost := self._lost_by_size(inventory):
            for path, name in new_content.items():
                size = step.sizes.get(path) or len(content_unless_lost(self._blobs, name) or b"")
                if size in lost:
                    copies[path] = _came_from(lost[size])
        return copies

    def _read_lost_by_size(self, name: str | None) -> dict[int, str]:
        inventory = Inventory.load(self._blobs, name)
        files = inventory.files if inventory else {}
        return {
            info.size: path
            for path, info in files.items()
            if info.size and path not in self._written and self._info_now(path) != info
        }


def _came_from(source: str) -> str:
    return f"may hold what was in {source}, which no checkpoint covers"
