"""Finds the files outside the checkpoints that a command has changed or deleted, and earlier copies."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from workbench.agent.history.file_history import Activity, Interval, state_of
from workbench.core import events as ev
from workbench.core.file_state import Transition
from workbench.workspace.checkpoints.inventory import FileInfo, Inventory, info_of
from workbench.workspace.checkpoints.limits import PAST_A_LIMIT
from workbench.workspace.checkpoints.tree import BlobReader, all_entries, entry_at, is_skipped
from workbench.workspace.checkpoints.undo.undo_types import Step


def _differing_inventories(
    interval: Interval, blobs: BlobReader
) -> tuple[dict[str, FileInfo], dict[str, FileInfo]]:
    """Returns the uncovered files before and after a command, or none if they are the same or unknown."""
    if interval.before.inventory == interval.after.inventory:
        return {}, {}
    earlier = Inventory.load(blobs, interval.before.inventory)
    later = Inventory.load(blobs, interval.after.inventory)
    if earlier is None or later is None:
        return {}, {}
    return earlier.files, later.files


def deleted_during(interval: Interval, blobs: BlobReader) -> dict[str, FileInfo]:
    """Returns the uncovered files that were there before a command, and were not found after it."""
    earlier, later = _differing_inventories(interval, blobs)
    # A file that is no longer ignored has moved from the inventory into the tree.
    return {
        path: info
        for path, info in earlier.items()
        if path not in later and state_of(entry_at(blobs, interval.after.tree, path)) is None
    }


def mark_changes_past_the_limits(step: Step, interval: Interval, folder: Path, blobs: BlobReader) -> None:
    """Corrects which of the paths past a limit the step calls changed.

    The trees cannot tell: they differ when a path has only come within the limits, and not when it changes.
    """
    reasons = (*step.uncovered.values(), *interval.before.left_out.values())
    if not any(PAST_A_LIMIT in reason for reason in reasons):
        return
    for path, reason in step.uncovered.items():
        if PAST_A_LIMIT in reason and step.uncovered_outcomes.get(path) == "changed":
            del step.uncovered_outcomes[path]
    before, after = interval.before.tree, interval.after.tree
    for root in _by_uncovered_root(_changed_during(interval, folder, blobs), before, blobs):
        entry = entry_at(blobs, before, root)
        if entry and is_skipped(entry) and PAST_A_LIMIT in entry.ref and entry_at(blobs, after, root):
            step.uncovered[root] = entry.ref
            step.uncovered_outcomes[root] = "changed"


def _changed_during(interval: Interval, folder: Path, blobs: BlobReader) -> dict[str, FileInfo]:
    """Returns the uncovered files that were there before a command, and were different or gone after it."""
    earlier, later = _differing_inventories(interval, blobs)

    def has_changed(path: str, info: FileInfo) -> bool:
        if path in later:
            return later[path] != info
        entry = entry_at(blobs, interval.after.tree, path)
        if is_skipped(entry):  # The later inventory may only have had no room for it.
            return info_of(folder / path) != info
        return entry is None or entry.size != info.size

    return {path: info for path, info in earlier.items() if has_changed(path, info)}


def recoverable_deletions(
    interval: Interval, activities: Sequence[Activity], blobs: BlobReader
) -> dict[str, Transition]:
    """Returns the deletions of uncovered files of which an earlier checkpoint holds an exact copy.

    That happens when one call adds a path to `.gitignore` and a later one removes it.
    """
    deleted = deleted_during(interval, blobs)
    if not deleted:
        return {}
    earlier_checkpoints = [
        each.after for each in reversed(activities) if each.after and each.seq < interval.seq
    ]
    deletions: dict[str, Transition] = {}
    for root, files in _by_uncovered_root(deleted, interval.before.tree, blobs).items():
        for checkpoint in earlier_checkpoints:
            if not is_skipped(entry_at(blobs, checkpoint.tree, root)):
                deletions |= _deletions_with_copies(files, root, checkpoint, blobs)
                break
    return deletions


def _by_uncovered_root(
    files: Mapping[str, FileInfo], tree: str, blobs: BlobReader
) -> dict[str, dict[str, FileInfo]]:
    """Groups files by the outermost path above them that the tree leaves out."""

    @cache
    def is_left_out(path: str) -> bool:
        return is_skipped(entry_at(blobs, tree, path))

    groups: dict[str, dict[str, FileInfo]] = {}
    for path, info in files.items():
        root = path
        while "/" in root and is_left_out(root.rpartition("/")[0]):
            root = root.rpartition("/")[0]
        groups.setdefault(root, {})[path] = info
    return groups


def _deletions_with_copies(
    files: Mapping[str, FileInfo], root: str, checkpoint: ev.CheckpointTaken, blobs: BlobReader
) -> dict[str, Transition]:
    root_entry = entry_at(blobs, checkpoint.tree, root)
    if root_entry is None:
        return {}
    entries = {root: root_entry}
    if root_entry.kind == "folder":
        entries = {f"{root}/{path}": entry for path, entry in all_entries(blobs, root_entry.ref)}

    deletions = {}
    for path, info in files.items():
        entry = entries.get(path)
        is_unchanged_since = info.modified_ns / 1e9 < (checkpoint.started or 0)
        if entry and entry.kind == "file" and entry.size == info.size and is_unchanged_since:
            deletions[path] = Transition(before=state_of(entry), after=None)
    return deletions
