"""Makes new runs from existing events, by forking a stored run or importing one."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from workbench.agent.builtin.system_prompt import describe_folder
from workbench.agent.git.worktree_plan import plan_worktree
from workbench.agent.history.file_history import is_checkpoint_at
from workbench.agent.project.project import copy_restrictions
from workbench.agent.state.transcript import status_after
from workbench.config.app_dirs import AppDirs
from workbench.core import events as ev
from workbench.core.errors import InvalidOperationError, RunExistsError, StorageError, WorkbenchError
from workbench.core.options import Options
from workbench.core.run_summary import RunSummary, summary_of
from workbench.store.import_export.find_runs import readers_at
from workbench.store.import_export.imported_run import ImportedRun
from workbench.store.locks import gc_lock
from workbench.store.log_reader import RunLog, last_fragment_of
from workbench.store.store import Store, new_run_id
from workbench.util.text import one_line
from workbench.workspace.checkpoints.restore import unpack
from workbench.workspace.files import digest
from workbench.workspace.git.queries import has_commit


def checked_seq(seq: int, last: int) -> int:
    """Returns the event number, with 0 taken for the first event. Raises an error if it is out of range."""
    if not 0 <= seq <= last:
        raise InvalidOperationError(f"There is no event {seq}; this run's events are numbered 1 to {last}.")
    return max(seq, 1)


def _as_run(run_id: str, events: list[ev.Event], *added: ev.Event) -> list[ev.Event]:
    """Returns the copied events and then the added ones, as the events of a run with that id."""
    numbered = list(events)
    for event in added:
        numbered.append(event.model_copy(update={"seq": len(numbered) + 1, "time": time.time()}))
    return [event.model_copy(update={"run": run_id}) for event in numbered]


def checkpoint_at(log: RunLog, seq: int) -> ev.CheckpointTaken | None:
    """Returns the checkpoint that shows the folder as it was at that event, if the run has any."""
    checkpoints = [each for each in log.of_types("checkpoint.taken") if isinstance(each, ev.CheckpointTaken)]
    for checkpoint in reversed(checkpoints):
        if (checkpoint.seq or 0) <= seq:
            return checkpoint
    return next(iter(checkpoints), None)  # Before its first checkpoint, the run had not changed the folder.


def _tree_at(log: RunLog, seq: int) -> str:
    checkpoint = checkpoint_at(log, seq)
    if checkpoint is None:
        raise InvalidOperationError("This run has changed no file, so it has no checkpoint to restore.")
    return checkpoint.tree


def fork(
    store: Store, home: AppDirs, log: RunLog, at: int | None, into: Path | None, in_worktree: bool
) -> RunLog:
    """Stores a copy of a run up to event `at`. In a worktree or `into` a folder, it gets the files too.

    Two runs never share a worktree, so the fork of a run that has one gets its own.
    """
    summary, last = log.state()
    at = last if at is None else checked_seq(at, last)
    if is_checkpoint_at(log, at + 1, "after"):  # A call's second checkpoint belongs with its result.
        at += 1
    with gc_lock(store.root):
        events = log.events(1, at)
        if at == last:
            events += log.cut_off_reply()
        # If the run was imported after that event, the fork must not get back what the import revoked.
        added = log.of_types("run.imported", after=at)[-1:]
        title = one_line(f"Fork: {summary.title.removeprefix('Fork: ')}")
        added.append(ev.Forked(source=log.id, title=title, status=status_after(log.branch(upto=at))))

        run_id = new_run_id()
        folder = Path(summary.folder)
        folder_to_copy = None
        if not into and (in_worktree or summary.worktree):
            added += _events_for_worktree(store, home, log, at, summary_of(events), summary, run_id)
            folder = Path(summary_of([*events, *added]).folder)
        elif into:
            folder = Path(os.path.expanduser(into)).resolve()
            if lost := unpack(_tree_at(log, at), folder, store.blobs):
                names = one_line(", ".join(lost), 300)
                added.append(
                    ev.Notice(text=f"These could not be restored, since their copies are lost: {names}.")
                )
        elif folder.is_relative_to(store.runs.resolve()) and folder.is_dir():
            # A tour's or an import's folder goes when that run is deleted, so the fork gets one of its own.
            folder_to_copy = folder
            folder = store.directory_of(run_id).resolve() / folder.name

        def populate(directory: Path) -> None:
            if folder_to_copy:
                shutil.copytree(folder_to_copy, directory / folder_to_copy.name, symlinks=True)

        added += _events_to_catch_up(home, summary_of([*events, *added]), summary, folder)
        fragments = log.fragments(1, last_fragment_of(events))
        return store.create(_as_run(run_id, events, *added), fragments, populate)


def _events_for_worktree(
    store: Store, home: AppDirs, log: RunLog, at: int, copy: RunSummary, original: RunSummary, run_id: str
) -> list[ev.Event]:
    """Returns the events that give a fork a worktree, with the commit and the files of event `at`."""
    project = Path(original.project)
    plan = plan_worktree(store, project, run_id, original.title.removeprefix("Fork: "))
    changes: dict[str, object] = {}
    if checkpoint := checkpoint_at(log, at):
        changes["files"] = checkpoint.tree
        commit = (checkpoint.heads or {}).get("", "")
        if has_commit(project, commit):
            changes["commit"] = commit
    first = checkpoint_at(log, 1)
    if copy.worktree:  # What the original has done in its worktree is still to be merged, by the fork too.
        changes |= copy.worktree.model_dump(include={"base", "base_commit", "shared"})
    else:
        changes["base_commit"] = changes.get("commit", plan.worktree.commit)
        if first and (first.seq or 0) <= at:  # The user's own uncommitted edits are not the fork's work.
            changes |= {"base": first.tree, "shared": changes["files"]}
    return [
        ev.FolderChanged(**describe_folder(home, plan.working_folder, original.options, project)),
        ev.WorktreePlanned(worktree=plan.worktree.model_copy(update=changes)),
    ]


def _events_to_catch_up(
    home: AppDirs, copy: RunSummary, original: RunSummary, folder: Path
) -> list[ev.Event]:
    """Returns the events that give a fork its folder, and the options that the original has now."""
    events: list[ev.Event] = []
    if folder != Path(copy.folder):
        if notice := copy_restrictions(home, Path(original.project), folder):
            events.append(ev.Notice(text=notice))
        events.append(ev.FolderChanged(**describe_folder(home, folder, original.options)))
    if original.options != copy.options:
        events.append(ev.OptionsChanged(options=original.options))
    return events


class ImportReport(NamedTuple):
    added: list[str]
    known: list[str]
    failures: list[WorkbenchError]


def import_runs(store: Store, home: AppDirs, path: Path, options: Options) -> ImportReport:
    """Imports every run at the path. One that cannot be read does not hold up the others."""
    report = ImportReport([], [], [])
    readers = readers_at(path)
    store.prepare()
    for read in readers:
        try:
            with gc_lock(store.root):
                imported = read(store.blobs)
                run_id = _id_for(store, imported)
                _store_imported(store, home, imported, run_id, options)
            report.added.append(run_id)
        except RunExistsError:
            report.known.append(run_id)
        except (InvalidOperationError, StorageError) as error:
            report.failures.append(error)
    return report


def _id_for(store: Store, imported: ImportedRun) -> str:
    """Returns the run's own id, unless a stored run has that id and lacks some of its events."""
    if imported.id not in store.ids():
        return imported.id
    last = imported.events[-1]
    with closing(store.open(imported.id)) as log:
        stored = log.events(len(imported.events), len(imported.events))
    if stored and stored[0].type == last.type and stored[0].time == last.time:
        return imported.id
    return digest(last.to_json().encode())[:12]


def _store_imported(
    store: Store, home: AppDirs, imported: ImportedRun, run_id: str, options: Options
) -> None:
    # Whoever made it chose its folder, server and mode, so none of them is taken over.
    folder = store.directory_of(run_id).resolve() / "imported"
    trees = [each.tree for each in imported.events if isinstance(each, ev.CheckpointTaken)]

    def populate(directory: Path) -> None:
        (directory / folder.name).mkdir()
        if trees:
            unpack(trees[-1], directory / folder.name, store.blobs, imported.withheld)

    event = ev.Imported(
        source=imported.source,
        options=options,
        status=status_after(imported.events),
        **describe_folder(home, folder, options),
    )
    store.create(_as_run(run_id, imported.events, event), imported.fragments, populate).close()
