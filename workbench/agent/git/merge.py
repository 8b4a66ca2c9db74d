"""Writes a merge into the project's files, and takes one back. `merge_planner.py` works the merge out."""

import asyncio
from pathlib import Path

from workbench.agent.history.apply import apply_changes, describe_failures
from workbench.agent.history.rewind import prepare_restore
from workbench.agent.state.journal import Journal
from workbench.core import events as ev
from workbench.core.errors import InvalidOperationError
from workbench.core.file_state import FileVersions
from workbench.core.run_summary import RunSummary
from workbench.store.blobs import Blobs
from workbench.store.log_reader import RunLog
from workbench.util.text import list_names
from workbench.workspace.checkpoints.merge_plan import MergePlan
from workbench.workspace.checkpoints.undo.undo_plan import plan_undo
from workbench.workspace.checkpoints.undo.undo_types import Step


def plan_undo_of_merge(summary: RunSummary, log: RunLog, blobs: Blobs) -> MergePlan:
    """Works out how to take the latest merge out of the project, and keep what was changed since."""
    if not summary.merges:
        raise InvalidOperationError("This run has no merge to undo.")
    seq = summary.merges[-1]
    (merge,) = log.events(seq, seq)
    assert isinstance(merge, ev.MergeStarted)
    step = Step(dict(merge.files), dict(merge.folders), is_restore=True)
    return MergePlan(plan_undo(Path(summary.project), [step], blobs), undoes=seq)


async def apply_merge(
    journal: Journal, blobs: Blobs, merge: MergePlan, targets: FileVersions
) -> dict[str, str]:
    """Logs and writes the chosen files, and returns why any could not be written.

    The caller must own the run's log.
    """
    plan = merge.plan
    prepared = await asyncio.to_thread(prepare_restore, plan, targets, blobs, is_rewind=True)
    if prepared is None and merge.undoes is None:
        return {}
    # An undo is logged even if nothing is left to take back, so that the merge before it comes next.
    files, folders = (prepared.files, prepared.folders) if prepared else ({}, {})
    sources = {path: state for path, state in merge.sources.items() if path in files}
    journal.emit(
        ev.MergeStarted(
            project=str(plan.folder), files=files, folders=folders, sources=sources, undoes=merge.undoes
        )
    )
    failed = await apply_changes(journal, blobs, plan.folder, files, folders)
    journal.emit(ev.MergeFinished(failed=failed))
    if failed:
        journal.emit(ev.Notice(text=describe_failures(failed, "written")))
    if written := [path for path in files if path not in failed]:
        action = "took back the merge of" if merge.undoes else "merged"
        text = (
            f"The user {action} changes to {list_names(written)} into the project. The worktree is unchanged."
        )
        journal.emit(ev.ReminderAdded(source="merge", text=text))
    return failed
