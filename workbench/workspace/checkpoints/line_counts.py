"""Counts the files and the lines that a plan's changes have added and removed."""

from workbench.core.changes import ChangeCount
from workbench.core.errors import WorkbenchError
from workbench.core.file_state import FileState
from workbench.workspace.checkpoints.state_diff import MAX_SHOWN_BYTES
from workbench.workspace.checkpoints.tree import BlobReader
from workbench.workspace.checkpoints.undo.undo_types import Undo, UndoPlan
from workbench.workspace.text.diff import changed_spans
from workbench.workspace.text.encoding import detect_encoding
from workbench.workspace.text.text_file import TextFile


def count_changes(plan: UndoPlan, blobs: BlobReader) -> ChangeCount:
    """As in git, a binary file has no lines."""
    added = removed = 0
    room = MAX_SHOWN_BYTES

    def lines_of(undo: Undo, state: FileState | None) -> list[str]:
        nonlocal room
        if state is None or state.kind != "file":
            return []
        data = plan.bytes_of(state, undo.path, undo.now, blobs)
        room -= len(data)
        encoding = detect_encoding(data)
        return TextFile.decode(data, encoding).lines if encoding else []

    for undo in plan.undos:
        try:
            spans = changed_spans(lines_of(undo, undo.target), lines_of(undo, undo.with_run))
        except (OSError, WorkbenchError):
            continue
        if room < 0:
            return ChangeCount(files=len(plan.undos))
        for old_start, old_end, new_start, new_end in spans:
            removed += old_end - old_start
            added += new_end - new_start
    return ChangeCount(files=len(plan.undos), added=added, removed=removed)
