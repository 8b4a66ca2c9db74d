"""Works out how a worktree's changes get into the project's files. It reads the disk, and writes nothing.

A merge is planned as the undo of one step that leads from the worktree back to its base. That gives it the
three-way merge, the conflicts and the writer of a rewind. It touches neither git's index nor a branch.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from workbench.agent.history.file_history import Write, compare_trees, read_activities, state_of
from workbench.core import events as ev
from workbench.core.errors import WorkbenchError
from workbench.core.file_state import FileState, FolderTransition, Transition
from workbench.core.run_summary import RunSummary
from workbench.store.blobs import Blobs
from workbench.store.log_reader import RunLog
from workbench.workspace.checkpoints.merge_plan import MergePlan
from workbench.workspace.checkpoints.restore import folder_mode_at, parent_folders, state_at
from workbench.workspace.checkpoints.scan import IGNORED
from workbench.workspace.checkpoints.shared_changes import advance_base, is_executable
from workbench.workspace.checkpoints.tree import entry_at, is_skipped
from workbench.workspace.checkpoints.undo.undo_plan import plan_undo
from workbench.workspace.checkpoints.undo.undo_types import Step, Undo, UndoPlan
from workbench.workspace.files import digest, read_file
from workbench.workspace.git.head_files import HeadFiles
from workbench.workspace.git.isolated import isolated_git
from workbench.workspace.git.queries import files_changed_between, newer_merge_base
from workbench.workspace.git.repository import require_repository
from workbench.workspace.text.text_file import with_line_endings_of
from workbench.workspace.text.three_way_merge import conflicting_lines, three_way_merge


class MergeSource(NamedTuple):
    """The worktree as it is, or as it was when it was removed."""

    tree: str
    head: str
    # The files that differ from that commit, and those of them that lie outside the working folder.
    uncommitted: Collection[str]
    outside: Collection[str]


class MergePlanner:
    def __init__(self, summary: RunSummary, log: RunLog, blobs: Blobs, source: MergeSource) -> None:
        assert summary.worktree
        self._worktree = summary.worktree
        self._folder = Path(summary.folder)
        self._project = Path(summary.project)
        self._log = log
        self._blobs = blobs
        self._source = source
        self._base_tree = summary.worktree.base or source.tree
        # The bytes of the versions that are in no store, by their digest.
        self._contents: dict[str, bytes] = {}

    def plan(self) -> MergePlan:
        changes = compare_trees(self._base_tree, self._source.tree, self._blobs)
        newer_bases = self._bases_from_git()
        merged_before = self._versions_merged_before()
        step = Step({}, uncovered=self._not_mergeable(changes))
        sources = {}
        # A file may be back at its first base in the worktree, and differ from a later one.
        for path in sorted({*changes.files, *newer_bases, *merged_before}):
            entry = entry_at(self._blobs, self._source.tree, path)
            if path in changes.uncovered or is_skipped(entry):
                continue
            source = sources[path] = state_of(entry)
            base = self._state_in(self._base_tree, path)
            if path in newer_bases:
                base = _with_permissions_of(source, newer_bases[path])
            step.files[path] = self._reversed_change(path, base, merged_before.get(path, ()), source)
        folders_from_git = set[str]().union(*map(parent_folders, newer_bases))
        for path, change in changes.folders.items():
            if path not in folders_from_git and folder_mode_at(self._project / path) != change.after:
                step.folders[path] = FolderTransition(before=change.after, after=change.before)

        plan = plan_undo(self._project, [step], self._blobs, self._contents)
        plan.undos[:] = [self._as_merge(undo, plan, step.files[undo.path]) for undo in plan.undos]
        return MergePlan(plan, sources, ignored_edits=self._ignored_files_written())

    def _state_in(self, tree: str, path: str) -> FileState | None:
        return state_of(entry_at(self._blobs, tree, path))

    def _bases_from_git(self) -> dict[str, FileState | None]:
        """Returns the files' newer common versions, if git has merged or rebased either side since."""
        commit = newer_merge_base(self._project, self._worktree.base_commit, self._source.head)
        if commit is None:
            return {}
        paths = files_changed_between(self._project, self._worktree.base_commit, commit) or set()
        repository = require_repository(self._project)
        with isolated_git(repository) as git:
            files = HeadFiles(git, self._folder, repository.prefix_of(self._project), commit, self._blobs)
            states = files.read(paths, known={})
        self._contents |= files.contents
        return {path: state for path, state in states.items() if state is None or state.kind != "other"}

    def _versions_merged_before(self) -> dict[str, list[FileState | None]]:
        """Returns the versions of each file that have reached the project before, the oldest first."""
        versions: dict[str, list[FileState | None]] = {}
        if shared := self._worktree.shared:
            for path, change in compare_trees(self._base_tree, shared, self._blobs).files.items():
                versions[path] = [change.after]
        for event in self._log.since_import("merge.started"):
            if isinstance(event, ev.MergeStarted):
                for path, state in event.sources.items():
                    versions.setdefault(path, []).append(state)
        return versions

    def _reversed_change(
        self,
        path: str,
        base: FileState | None,
        merged_before: Sequence[FileState | None],
        source: FileState | None,
    ) -> Transition:
        """Returns the way from the worktree's file back to what it has in common with the project's."""
        with suppress(OSError, WorkbenchError):  # The plan reports a file that cannot be read.
            now = state_at(self._project / path)
            if now and now.kind == "file":
                on_disk = read_file(self._project / path) or b""
                self._contents[now.ref] = on_disk
                if self._differ_in_line_endings(base, source, on_disk):
                    base, source, *merged_before = (
                        self._with_endings_of(on_disk, each) for each in (base, source, *merged_before)
                    )
            for version in merged_before:
                base = advance_base(base, version, now, self._bytes_of, self._contents)
        return Transition(before=source, after=base)

    def _differ_in_line_endings(
        self, base: FileState | None, source: FileState | None, on_disk: bytes
    ) -> bool:
        """git checks a file out with the endings of its settings, which the project's file may not have."""
        if not (base and source and base.kind == source.kind == "file"):
            return False
        versions = (self._bytes_of(base), self._bytes_of(source), on_disk)
        if any(b"\0" in data or b"\n" not in data for data in versions):
            return False
        in_base, in_source, in_project = (b"\r\n" in data for data in versions)
        return in_base == in_source != in_project

    def _with_endings_of(self, model: bytes, state: FileState | None) -> FileState | None:
        if state is None or state.kind != "file":
            return state
        return self._with_content(state, with_line_endings_of(model, self._bytes_of(state)), self._contents)

    def _bytes_of(self, state: FileState) -> bytes:
        return self._contents[state.ref] if state.ref in self._contents else self._blobs.get(state.ref)

    @staticmethod
    def _with_content(state: FileState, data: bytes, contents: dict[str, bytes]) -> FileState:
        contents[digest(data)] = data
        return state.model_copy(update={"ref": digest(data)})

    def _as_merge(self, undo: Undo, plan: UndoPlan, change: Transition) -> Undo:
        """Words a conflict, and offers only the worktree's hunks for it. The project's other edits stay."""
        now, source, base = undo.now, change.before, change.after
        if undo.with_run == now:
            return undo
        if now is None:
            return replace(undo, conflict="deleted in the project")
        if source and base and now.kind == source.kind == base.kind == "file":
            sides = [self._bytes_of(state) for state in (base, now, source)]
            merged = three_way_merge(*sides, prefers_theirs=True)
            lines = conflicting_lines(sides[0], ours=sides[2], theirs=sides[1])
            if merged is not None and lines:
                conflict = f"changed in the project too, at line {', '.join(map(str, lines[:10]))}"
                return replace(undo, target=self._with_content(now, merged, plan.merges), conflict=conflict)
        return replace(undo, conflict="changed in the project too")

    def _not_mergeable(self, changes: Step) -> dict[str, str]:
        """Says why some of the worktree's changes cannot be merged."""
        source = self._source
        # A checkout gives a file that no checkpoint covers a new time, so only git knows if it has changed.
        committed = files_changed_between(self._project, self._worktree.base_commit, source.head) or set()
        changed = committed.union(source.uncommitted)
        changed = changed.union(changes.files, *map(parent_folders, changed))
        reasons = {path: changes.describe_uncovered(path) for path in changes.uncovered if path in changed}
        return reasons | dict.fromkeys(source.outside, "it is outside the working folder")

    def _ignored_files_written(self) -> list[str]:
        """Lists the ignored files, such as `.env`, that the run has edited and that differ in the project."""
        written = {
            path
            for activity in read_activities(self._log)
            if isinstance(activity, Write) and not activity.is_merge
            for path in activity.files
        }
        paths = []
        for path in sorted(written):
            entry = entry_at(self._blobs, self._source.tree, path)
            if entry and is_skipped(entry) and entry.ref == IGNORED:
                with suppress(OSError, WorkbenchError):
                    state = state_at(self._folder / path)
                    if state and not state.has_content_of(state_at(self._project / path)):
                        paths.append(path)
        return paths


def _with_permissions_of(model: FileState | None, state: FileState | None) -> FileState | None:
    """git knows only whether a file is executable, so its other permissions are no change."""
    if (
        model
        and state
        and model.kind == state.kind == "file"
        and is_executable(model) == is_executable(state)
    ):
        return state.model_copy(update={"mode": model.mode})
    return state
