"""Finds the files outside the checkpoints that a command has deleted, and any earlier copies of them."""

from collections.abc import Mapping, Sequence
from functools import cache

from workbench.agent.history.file_history import Activity, Interval, state_of
from workbench.core import events as ev
from workbench.core.file_state import Transition
from workbench.workspace.checkpoints.inventory import FileInfo, Inventory
from workbench.workspace.checkpoints.tree import BlobReader, all_entries, entry_at, is_skipped


def deleted_during(interval: Interval, blobs: BlobReader) -> dict[str, FileInfo]:
    """Returns the uncovered files that were there before a command, and were not found after it."""
    if interval.before.inventory == interval.after.inventory:
        return {}
    earlier = Inventory.load(blobs, interval.before.inventory)
    later = Inventory.load(blobs, interval.after.inventory)
    if earlier is None or later is None:
        return {}
    # A file that is no longer ignored has moved from the inventory into the tree.
    return {
        path: info
        for path, info in earlier.files.items()
        if path not in later.files and state_of(entry_at(blobs, interval.after.tree, path)) is None
    }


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
