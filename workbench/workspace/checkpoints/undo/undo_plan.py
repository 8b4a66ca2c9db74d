"""Works out how to take a run's changes out of a folder, and nothing but them. It writes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from workbench.core.errors import DamagedBlobError, StorageError, ToolError
from workbench.core.file_state import FolderTransition
from workbench.util.text import format_size
from workbench.workspace.checkpoints.tree import BlobReader, content_unless_lost
from workbench.workspace.checkpoints.undo.file_undo import FileUndoPlanner, UnstorableFileError
from workbench.workspace.checkpoints.undo.moved_content import protect_moved_content
from workbench.workspace.checkpoints.undo.undo_types import Step, Undo, UndoPlan
from workbench.workspace.files import MAX_EDITABLE_BYTES

_LOST = "its earlier content is lost from the store"
_UNSTORABLE = (
    f"it is over {format_size(MAX_EDITABLE_BYTES)} or is not a regular file, so no copy of it can be kept; "
    "move it away and undo again"
)


def plan_undo(
    folder: Path, steps: Sequence[Step], blobs: BlobReader, contents: Mapping[str, bytes] | None = None
) -> UndoPlan:
    """Takes the steps oldest first. `contents` has, by digest, those of their bytes that are in no store."""
    plan = UndoPlan(
        folder, undos=[], folders=_folders_undone(steps), uncovered={}, merges=dict(contents or {})
    )
    undos: dict[str, Undo] = {}
    for path, steps_of_file in sorted(_steps_by_path(steps).items()):
        try:
            if undo := FileUndoPlanner(plan, path, blobs).plan(steps_of_file):
                undos[path] = undo
        except UnstorableFileError:
            plan.impossible[path] = _UNSTORABLE
        except DamagedBlobError:
            plan.impossible[path] = _LOST
        except (OSError, ToolError, StorageError):
            plan.impossible[path] = "it cannot be read"
    for path in _with_lost_targets(undos, plan, blobs):
        plan.impossible[path] = _LOST
        del undos[path]
    protect_moved_content(plan, undos, steps, blobs)
    plan.undos.extend(undos.values())
    for step in steps:
        plan.uncovered.update(step.uncovered)
    # A step that has left a path alone must not hide what an earlier one did to it.
    for step in steps:
        plan.uncovered.update({path: step.describe_uncovered(path) for path in step.uncovered_outcomes})
    for path in undos:  # A file that outgrew the checkpoints can still be taken back to before that.
        plan.uncovered.pop(path, None)
    plan.uncovered.update(plan.impossible)
    return plan


def _steps_by_path(steps: Sequence[Step]) -> dict[str, list[Step]]:
    """Returns the steps that changed each file, oldest first."""
    by_path: dict[str, list[Step]] = {}
    doubts: dict[str, str] = {}
    for step in steps:
        doubts |= {path: reason for path, reason in step.doubts.items() if path in step.files}
        if step.is_restore:  # It may bring a doubtful change back, which does not make that the run's own.
            step = replace(step, doubts={path: doubts[path] for path in step.files if path in doubts})
        for path in step.files:
            by_path.setdefault(path, []).append(step)
    return by_path


def _folders_undone(steps: Sequence[Step]) -> dict[str, FolderTransition]:
    """Takes each folder from how the last step left it to how the first step found it."""
    folders: dict[str, FolderTransition] = {}
    for step in steps:
        for path, change in step.folders.items():
            original = folders[path].after if path in folders else change.before
            folders[path] = FolderTransition(before=change.after, after=original)
    return {path: change for path, change in folders.items() if change.before != change.after}


def _with_lost_targets(undos: Mapping[str, Undo], plan: UndoPlan, blobs: BlobReader) -> list[str]:
    """Lists the files whose earlier content is neither in the store nor in a file that the undo replaces."""
    at_hand = {undo.now.ref for undo in undos.values() if undo.now and not undo.conflict} | plan.merges.keys()
    return [
        path
        for path, undo in undos.items()
        if undo.target
        and undo.target.kind == "file"
        and undo.target.ref not in at_hand
        and content_unless_lost(blobs, undo.target.ref) is None
    ]
