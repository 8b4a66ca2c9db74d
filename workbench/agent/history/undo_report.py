"""What the model is told when the user undoes changes to files, but keeps the conversation.

The files are named at once. Their lines follow with the next request, since only an exchange knows which
files may be read and which keys to redact.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from workbench.core import events as ev
from workbench.core.file_state import Transition
from workbench.store.blobs import Blobs
from workbench.util.text import list_names
from workbench.workspace.checkpoints.state_diff import mode_change, stored_changes
from workbench.workspace.checkpoints.undo.undo_types import UndoPlan
from workbench.workspace.file_change import FileChange

_MAX_NAMED = 30


def describe_undo(plan: UndoPlan, restore: ev.FilesRestored, failed: Mapping[str, str]) -> str:
    """Says what became of each file that the undo was about."""
    made = {path: change for path, change in restore.files.items() if path not in failed}
    if restore.is_edit:
        return f"The user edited your changes to: {list_names(made)}."
    modes = {path: mode_change(change.before, change.after) for path, change in made.items()}
    groups = {
        "The user undid changes to": list(made),
        "These no longer exist": [path for path, change in made.items() if change.after is None],
        "These exist again": [path for path, change in made.items() if change.before is None],
        "These have other permissions": [f"{path} ({change})" for path, change in modes.items() if change],
        "These were left as they are": [undo.path for undo in plan.undos if undo.path not in restore.files],
        "These could not be restored": list(failed),
    }
    lines = []
    for title, paths in groups.items():
        if paths:
            more = f" and {len(paths) - _MAX_NAMED:,} more" if len(paths) > _MAX_NAMED else ""
            lines.append(f"{title}: {', '.join(paths[:_MAX_NAMED])}{more}.")
    return "\n".join(lines)


def reported_undos(events: Iterable[ev.Event]) -> Iterator[tuple[int, dict[str, Transition]]]:
    """Yields the number and the changes of each undo among the events that the model has been told of."""
    seq = 0
    files: dict[str, Transition] = {}
    for event in events:
        if isinstance(event, ev.FilesRestored):
            seq, files = event.seq or 0, event.files
        elif isinstance(event, ev.RestoreFinished):
            files = {path: change for path, change in files.items() if path not in event.failed}
        elif isinstance(event, ev.ReminderAdded) and event.source == ev.ReminderSource.RESTORE:
            yield seq, files


def changed_lines(folder: Path, files: Mapping[str, Transition], blobs: Blobs) -> list[FileChange]:
    """Returns the changes to those text files that exist both before and after. Reads the disk."""
    kept = ((path, change) for path, change in files.items() if change.before and change.after)
    changes = stored_changes(folder, dict(islice(kept, _MAX_NAMED)), blobs)
    return [change for change in changes if not change.proposal.is_described]
