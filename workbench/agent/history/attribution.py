"""Decides, from evidence, which of the changes in a folder are a run's own.

Edits are known exactly. For a command, only the folder before and after it is known, so the logs of other
runs and git's HEAD are used to take out or to flag what somebody else did in that time.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from workbench.agent.history.file_history import (
    Activity,
    Interval,
    Write,
    compare,
    is_checkpoint_at,
    read_activities,
    state_of,
    step_of_write,
)
from workbench.agent.history.only_copies import OnlyCopyFinder
from workbench.agent.history.uncovered_files import mark_changes_past_the_limits, recoverable_deletions
from workbench.core.errors import StorageError
from workbench.core.file_state import FileState, Transition, is_same_state
from workbench.store.log_reader import END, RunLog
from workbench.store.store import Store
from workbench.util.text import one_line
from workbench.workspace.checkpoints.tree import BlobReader, entry_at, is_plain_name, is_skipped
from workbench.workspace.checkpoints.undo.undo_types import Step
from workbench.workspace.git.queries import files_changed_between
from workbench.workspace.paths import is_within, name_in


class _OtherActivity(NamedTuple):
    run_id: str
    activity: Activity


def steps_after(
    store: Store, log: RunLog, folder: Path, seq: int, until: int = END, *, is_for_undo: bool = True
) -> list[Step]:
    """Returns what the run did to the folder after that event, oldest first.

    Steps that are not for an undo do not say which files may be only copies, which is slow to find out.
    """
    # At a call's first checkpoint the call has not begun.
    if is_checkpoint_at(log, seq, "before"):
        seq -= 1
    everything = read_activities(log)
    wanted = [each for each in everything if seq < each.seq <= until and not _is_the_users(each)]
    return _steps_of(wanted, everything, store, log, folder, is_for_undo)


def _steps_of(
    wanted: Sequence[Activity],
    everything: Sequence[Activity],
    store: Store,
    log: RunLog,
    folder: Path,
    is_for_undo: bool = True,
) -> list[Step]:
    others = _activities_of_other_runs(store, log.id, everything, wanted)
    only_copies = OnlyCopyFinder(folder, store.blobs, log, everything)
    steps = []
    for activity in wanted:
        if isinstance(activity, Write):
            own = [step_of_write(activity, store.blobs)]
        else:
            own = _steps_of_interval(activity, everything, folder, others, store.blobs)
        checkpoint = activity.before or activity.after
        for step in own:
            if checkpoint and checkpoint.heads:
                step.head = checkpoint.heads.get("", "")
            if activity.folder is None:
                step = _inside_the_folder(step)
            elif is_for_undo:
                only_copies.mark(step, activity)
            steps.append(step)
    return steps


def steps_of_restores(store: Store, log: RunLog, folder: Path, seqs: Sequence[int]) -> list[Step]:
    """Returns only the restores that were logged as those events."""
    everything = read_activities(log)
    restores = [
        each for each in everything if isinstance(each, Write) and each.is_restore and each.seq in seqs
    ]
    return _steps_of(restores, everything, store, log, folder)


def _is_the_users(activity: Activity) -> bool:
    if isinstance(activity, Interval) and activity.is_job:
        return False
    if isinstance(activity, Write) and activity.is_merge:
        return True
    return bool(activity.before and activity.before.by_user)


def _activities_of_other_runs(
    store: Store, run_id: str, everything: Sequence[Activity], wanted: Sequence[Activity]
) -> list[_OtherActivity]:
    intervals = [each for each in wanted if isinstance(each, Interval) and each.folder]
    if not intervals:
        return []
    # A fork holds copies of the events of the run that it was made from.
    known = {(each.seq, each.start) for each in everything}
    others = []
    for run in store.summaries():
        overlaps = any(run.created <= each.end and run.updated >= each.start for each in intervals)
        if run.id == run_id or not overlaps:
            continue
        with suppress(StorageError), closing(RunLog(store.directory_of(run.id))) as log:
            for activity in read_activities(log):
                if activity.folder and (activity.seq, activity.start) not in known:
                    known.add((activity.seq, activity.start))
                    others.append(_OtherActivity(run.id, activity))
    return sorted(others, key=lambda other: other.activity.start)


def _steps_of_interval(
    interval: Interval,
    everything: Sequence[Activity],
    folder: Path,
    others: Sequence[_OtherActivity],
    blobs: BlobReader,
) -> list[Step]:
    """Returns what a command did, in several steps if another run wrote to a file between its changes."""
    step = compare(interval.before, interval.after, blobs)
    step.command = one_line(interval.command, 200)
    step.files = recoverable_deletions(interval, everything, blobs) | step.files
    step.files = {path: change for path, change in step.files.items() if path not in interval.written}
    if interval.folder is None:
        return [step]
    mark_changes_past_the_limits(step, interval, folder, blobs)
    concurrent = [
        other
        for other in others
        if other.activity.start <= interval.end and other.activity.end >= interval.start
    ]
    later_pieces = _take_out_writes(step, interval, concurrent, blobs)
    paths = step.files.keys() | {path for piece in later_pieces for path in piece}
    step.doubts |= _changed_during_other_commands(interval, concurrent, blobs)
    step.doubts |= _explained_by_head(interval, folder, paths)
    if interval.after.late:
        step.doubts |= dict.fromkeys(paths, "may have been changed by you after a crash")
    elif interval.is_job and interval.after.after_waiting:
        step.doubts |= dict.fromkeys(paths, "may have been changed by you while a background job ran")
    elif interval.before.is_check:
        # The agent has said that it is done, so this is when people start to edit.
        step.doubts |= dict.fromkeys(paths, "may have been changed by you while the check ran")
    if interval.after.late or (interval.is_job and interval.after.after_waiting):
        # A folder that is missing may be needed for its files. Any other change to one may be the user's.
        step.folders = {path: change for path, change in step.folders.items() if change.after is None}
    return [step, *(replace(step, files=piece, folders={}, sizes={}) for piece in later_pieces)]


def _path_here(interval: Interval, other: Activity, path: str) -> str | None:
    """Translates a path of another run, or returns None if it lies outside this run's folder."""
    assert interval.folder
    assert other.folder
    absolute = other.folder / path
    return name_in(interval.folder, absolute) if is_within(absolute, interval.folder) else None


def _take_out_writes(
    step: Step, interval: Interval, concurrent: Sequence[_OtherActivity], blobs: BlobReader
) -> list[dict[str, Transition]]:
    """Removes from the step what other runs wrote. Returns what this command changed after their writes."""
    by_path: dict[str, list[tuple[Write, Transition]]] = {}
    for _, write in concurrent:
        if isinstance(write, Write):
            for other_path, change in write.files.items():
                if path := _path_here(interval, write, other_path):
                    by_path.setdefault(path, []).append((write, change))
            for other_path in step_of_write(write, blobs).folders:
                step.folders.pop(_path_here(interval, write, other_path) or "", None)

    later_pieces: list[dict[str, Transition]] = []
    for path, writes in by_path.items():
        first = entry_at(blobs, interval.before.tree, path)
        last = entry_at(blobs, interval.after.tree, path)
        if is_skipped(first) or is_skipped(last) or path in interval.written:
            continue
        step.files.pop(path, None)
        for index, gap in enumerate(_gaps(state_of(first), state_of(last), writes, interval)):
            if index > len(later_pieces):
                later_pieces.append({})
            piece = step.files if index == 0 else later_pieces[index - 1]
            piece[path] = gap
    return later_pieces


def _gaps(
    state: FileState | None,
    final: FileState | None,
    writes: Sequence[tuple[Write, Transition]],
    interval: Interval,
) -> Iterator[Transition]:
    """Yields the changes that lead from `state` to `final` and that none of the writes accounts for."""
    for write, change in writes:
        # A write that came during one of the two scans may or may not lie between what they saw.
        second_scan_start = interval.after.started or interval.before.time
        is_surely_between = write.start >= interval.before.time and write.end <= second_scan_start
        if not is_surely_between:
            follows_on = is_same_state(state, change.before) and not is_same_state(final, change.before)
            is_last = is_same_state(final, change.after) and not is_same_state(state, change.after)
            if not follows_on and not is_last:
                continue
        mode = state.mode if state else None
        if not is_same_state(state, change.before):
            yield Transition(before=state, after=change.before)
        state = change.after
        if state and state.mode is None and state.kind == "file":  # An edit keeps the mode.
            state = state.model_copy(update={"mode": mode})
    if not is_same_state(state, final):
        yield Transition(before=state, after=final)


def _changed_during_other_commands(
    interval: Interval, concurrent: Sequence[_OtherActivity], blobs: BlobReader
) -> dict[str, str]:
    """Flags the files that changed while a command of another run was running too."""
    doubts = {}
    for run_id, other in concurrent:
        # A job or a crash can span hours, which says little about who changed a file.
        if isinstance(other, Interval) and not other.is_job and not other.after.late:
            for other_path in compare(other.before, other.after, blobs).files:
                if path := _path_here(interval, other, other_path):
                    doubts[path] = f"may have been changed by a command of run {run_id}, at the same time"
    return doubts


def _explained_by_head(interval: Interval, folder: Path, paths: set[str]) -> dict[str, str]:
    """Flags the files that changed together with git's HEAD.

    A rewind does not move HEAD back, so undoing a checkout would only make the folder differ from it.
    """
    doubts = {}
    old_heads, new_heads = interval.before.heads or {}, interval.after.heads or {}
    for prefix in old_heads.keys() & new_heads.keys():
        old, new = old_heads[prefix], new_heads[prefix]
        if old == new:
            continue
        changed = files_changed_between(folder / prefix, old, new)
        for path in paths:
            if path.startswith(prefix) and (changed is None or path.removeprefix(prefix) in changed):
                doubts[path] = f"changed as git's HEAD moved from {old[:8]} to {new[:8]}"
    return doubts


def _inside_the_folder(step: Step) -> Step:
    """Drops the paths outside the folder, since an imported log must not make a rewind write there."""

    def is_inside(path: str) -> bool:
        return all(map(is_plain_name, path.split("/")))

    files = {path: change for path, change in step.files.items() if is_inside(path)}
    folders = {path: change for path, change in step.folders.items() if is_inside(path)}
    return replace(step, files=files, folders=folders)
