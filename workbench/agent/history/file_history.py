"""Reads from a run's log when and how it changed its folder."""

from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path, PurePath

from workbench.core import events as ev
from workbench.core.file_state import FileState, FolderTransition, Transition
from workbench.store.log_reader import RunLog
from workbench.workspace.checkpoints.restore import parent_folders
from workbench.workspace.checkpoints.scan import IGNORED, UNREADABLE
from workbench.workspace.checkpoints.tree import BlobReader, TreeEntry, differences, is_skipped
from workbench.workspace.checkpoints.undo.undo_types import Step
from workbench.workspace.search.gitignore import ALWAYS_IGNORED

_EVENT_TYPES = (
    "run.created",
    "folder.changed",
    "run.imported",
    "checkpoint.taken",
    "edits.settled",
    "files.restored",
    "restore.finished",
    "merge.started",
    "merge.finished",
)


@dataclass
class Write:
    """Changes that Workbench made itself, and so knows exactly: edits, a preview, a restore or a merge."""

    # A rewind to an earlier event than this takes it back.
    seq: int
    # Where it happened, or None if that was on another machine.
    folder: Path | None
    start: float
    end: float
    files: dict[str, Transition]
    folders: dict[str, FolderTransition] = field(default_factory=dict)
    # The checkpoints around it, of which a restore has only the second, and what a preview did to folders.
    before: ev.CheckpointTaken | None = None
    after: ev.CheckpointTaken | None = None
    previewed_folders: frozenset[str] = frozenset()
    # A merge writes to the project, so it matters only to the other runs that work there.
    is_merge: bool = False

    @property
    def is_restore(self) -> bool:
        return self.before is None


@dataclass
class Interval:
    """The time in which a command or a job ran. Its changes are known only by comparing two checkpoints."""

    seq: int
    folder: Path | None
    before: ev.CheckpointTaken
    after: ev.CheckpointTaken
    command: str
    is_job: bool = False
    # The paths that the run wrote itself in that time, and that a Write accounts for.
    written: frozenset[str] = frozenset()

    @property
    def start(self) -> float:
        return self.before.started or self.before.time

    @property
    def end(self) -> float:
        return self.after.time


Activity = Write | Interval


class _ActivityReader:
    def __init__(self) -> None:
        self.activities: list[Activity] = []
        self._folder: Path | None = None
        self._previous: ev.CheckpointTaken | None = None
        # The write that has begun since the previous checkpoint, and whether its outcome is in the log.
        self._write: Write | None = None
        self._is_settled = False
        self._merge: Write | None = None

    def fold(self, event: ev.Event) -> None:
        match event:
            case ev.RunCreated() | ev.FolderChanged():
                self._folder = Path(event.folder)
            case ev.Imported():
                self.activities = [replace(each, folder=None) for each in self.activities]
                self._folder, self._previous, self._write = Path(event.folder), None, None
            case ev.CheckpointTaken():
                self._fold_checkpoint(event)
            case ev.EditsSettled() if self._write and not self._write.is_restore:
                self._write.files = _written(event) if event.made is None else event.made
                self._write.end, self._is_settled = event.time, True
                if event.proposal.rehearsal:
                    self._write.previewed_folders = frozenset(event.proposal.rehearsal.folders)
            case ev.FilesRestored():
                self._begin(Write(event.seq or 0, self._folder, event.time, inf, event.files, event.folders))
            case ev.RestoreFinished() if self._write:
                files = self._write.files
                self._write.files = {path: files[path] for path in files if path not in event.failed}
                self._write.end = event.time
            case ev.MergeStarted():
                self._merge = _write_of_merge(event)
                self.activities.append(self._merge)
            case ev.MergeFinished() if self._merge:
                files = self._merge.files
                self._merge.files = {path: files[path] for path in files if path not in event.failed}
                self._merge.end = event.time

    def _begin(self, write: Write) -> None:
        self.activities.append(write)
        self._write, self._is_settled = write, False

    def _fold_checkpoint(self, checkpoint: ev.CheckpointTaken) -> None:
        previous, write = self._previous, self._write
        self._previous, self._write = checkpoint, None
        if previous:
            ends_a_call = previous.moment == "before" and checkpoint.moment == "after"
            if write and write.is_restore:
                write.after = checkpoint
            if ends_a_call:
                self._close_call(previous, checkpoint, write)
            # What jobs change while a command runs is already among that command's changes.
            if checkpoint.jobs and not (ends_a_call and previous.command):
                self._add_jobs(previous, checkpoint, write)
        if checkpoint.moment == "before" and checkpoint.command is None:
            files = checkpoint.writes or {}
            seq = checkpoint.seq or 0
            self._begin(Write(seq, self._folder, checkpoint.time, inf, files, before=checkpoint))

    def _close_call(self, before: ev.CheckpointTaken, after: ev.CheckpointTaken, write: Write | None) -> None:
        if write is None:
            command = before.command or "an edit"
            self.activities.append(Interval(before.seq or 0, self._folder, before, after, command))
        elif self._is_settled:
            write.after = after
        elif before.writes is not None:  # A crash or a failure came between the writing and its record.
            write.files = before.writes if after.writes is None else after.writes
            write.after, write.end = after, after.time
        else:  # The same in an older format, which did not record what was about to be written.
            self.activities.append(Interval(write.seq, self._folder, before, after, "an edit"))

    def _add_jobs(self, previous: ev.CheckpointTaken, now: ev.CheckpointTaken, write: Write | None) -> None:
        self.activities.append(
            Interval(
                # A rewind to the previous checkpoint takes back what came after it.
                seq=(previous.seq or 0) + 1,
                folder=self._folder,
                before=previous,
                after=now,
                command="; ".join(now.jobs or ()),
                is_job=True,
                written=frozenset(write.files if write else ()),
            )
        )


def _write_of_merge(event: ev.MergeStarted) -> Write:
    return Write(
        event.seq or 0, Path(event.project), event.time, inf, event.files, event.folders, is_merge=True
    )


def read_activities(log: RunLog) -> list[Activity]:
    """Returns the run's writes and commands, oldest first.

    Every branch of the conversation counts, since a rewind of the conversation changes no file.
    """
    reader = _ActivityReader()
    for event in log.of_types(*_EVENT_TYPES):
        reader.fold(event)
    return reader.activities


def is_checkpoint_at(log: RunLog, seq: int, moment: ev.CheckpointMoment) -> bool:
    """Says whether the event with that number is a checkpoint of that kind."""
    return any(
        isinstance(each, ev.CheckpointTaken) and each.moment == moment for each in log.events(seq, seq)
    )


def changed_paths(log: RunLog, blobs: BlobReader) -> list[str]:
    """Lists the files that changed during the run's calls, the latest first."""
    paths: dict[str, None] = {}
    for activity in reversed(read_activities(log)):
        if isinstance(activity, Write):
            paths |= dict.fromkeys(activity.files)
        elif not activity.is_job:
            paths |= dict.fromkeys(compare(activity.before, activity.after, blobs).files)
    return list(paths)


def _written(event: ev.EditsSettled) -> dict[str, Transition]:
    return {
        file.name: edit_transition(file.before, event.written[file.path])
        for file in event.proposal.files
        if file.path in event.written
    }


def edit_transition(before: str | None, after: str) -> Transition:
    """Describes an edit by the file's digests before and after it. An edit leaves the mode as it is."""
    old = None if before is None else FileState(kind="file", ref=before)
    return Transition(before=old, after=FileState(kind="file", ref=after))


def step_of_write(write: Write, blobs: BlobReader) -> Step:
    step = Step(dict(write.files), dict(write.folders), is_restore=write.is_restore)
    if write.before and write.after:
        parents = set[str]().union(*map(parent_folders, write.files))
        for path, change in compare(write.before, write.after, blobs).folders.items():
            is_new_parent = path in parents and change.before is None
            if is_new_parent or (path in write.previewed_folders and not write.after.late):
                step.folders[path] = change
    return step


def state_of(entry: TreeEntry | None) -> FileState | None:
    if entry and entry.kind == "file":
        return FileState(kind="file", ref=entry.ref, mode=entry.mode & 0o777)
    if entry and entry.kind == "link":
        return FileState(kind="link", ref=entry.ref)
    return None


def folder_mode_of(entry: TreeEntry | None) -> int | None:
    return entry.mode if entry and entry.kind == "folder" else None


def compare(before: ev.CheckpointTaken, after: ev.CheckpointTaken, blobs: BlobReader) -> Step:
    """Returns all that differs between two checkpoints, whoever changed it."""
    step = compare_trees(before.tree, after.tree, blobs)
    is_root_known = before.folder_mode is not None and (after.folder_mode is not None or after.folder_is_gone)
    if is_root_known and before.folder_mode != after.folder_mode:
        step.folders["."] = FolderTransition(before=before.folder_mode, after=after.folder_mode)
    for path, reason in before.left_out.items():
        step.uncovered.setdefault(path.rstrip("/"), reason)
    # A checkpoint names the ignored paths last. If it names any, all the unnamed ones are ignored too.
    unnamed = before.left_out_count - len(before.left_out)
    if unnamed > 0 and IGNORED in before.left_out.values():
        step.uncovered[f"{unnamed:,} more"] = IGNORED
    elif unnamed > 0:
        step.uncovered["…"] = f"{unnamed:,} more that were left out"
    return step


def compare_trees(before: str, after: str, blobs: BlobReader) -> Step:
    step = Step({})
    for path, old, new in differences(blobs, before, after):
        if is_skipped(old) or is_skipped(new):
            _add_uncovered(step, path, old, new)
            continue
        if state_of(old) != state_of(new):
            step.files[path] = Transition(before=state_of(old), after=state_of(new))
            step.sizes[path] = new.size if new else 0
        if folder_mode_of(old) != folder_mode_of(new):
            step.folders[path] = FolderTransition(before=folder_mode_of(old), after=folder_mode_of(new))
    return step


def _add_uncovered(step: Step, path: str, old: TreeEntry | None, new: TreeEntry | None) -> None:
    skipped = old if is_skipped(old) else new
    assert skipped
    is_tool_folder = PurePath(path).name in ALWAYS_IGNORED
    step.uncovered[path] = skipped.ref
    if old is None:
        step.uncovered_outcomes[path] = "made"
    elif new is None:
        step.uncovered_outcomes[path] = "removed"
        if not is_tool_folder:
            step.removed_uncovered.append(path)
    else:
        step.uncovered_outcomes[path] = "changed"
        if not is_tool_folder:
            step.changed_uncovered.append(path)
    if earlier_state := state_of(old):  # Its earlier bytes are there to be offered.
        step.files[path] = Transition(before=earlier_state, after=FileState(kind="other", ref=""))
    if old and new and old.kind == "folder" and new.ref == UNREADABLE:
        step.folders[path] = FolderTransition(before=old.mode, after=new.mode)
