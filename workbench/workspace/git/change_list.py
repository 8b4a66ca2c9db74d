"""The changes that the Changes view shows, and what git says about committing them."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workbench.core.changes import ChangesScope
from workbench.core.errors import ToolError
from workbench.workspace.checkpoints.restore import parent_folders, state_at
from workbench.workspace.checkpoints.shared_changes import is_executable
from workbench.workspace.checkpoints.tree import BlobReader
from workbench.workspace.checkpoints.undo.undo_types import Step, Undo, UndoPlan
from workbench.workspace.git.head_files import HeadFiles, KnownFiles
from workbench.workspace.git.isolated import isolated_git
from workbench.workspace.git.objects import Status, read_status
from workbench.workspace.git.queries import files_changed_between, head_commit
from workbench.workspace.git.repository import Repository, unfinished_operation


@dataclass(frozen=True)
class ChangeList:
    """The changes come as the plan to undo them. A file's old side is `target`, and its new `with_run`."""

    scope: ChangesScope
    plan: UndoPlan
    steps: Sequence[Step] = ()
    # Why nothing can be committed now, or "".
    why_no_commit: str = ""
    # By path, why no commit ever takes that file.
    never_committed: dict[str, str] = field(default_factory=dict)


def why_no_commit(repository: Repository, status: Status) -> str:
    if operation := unfinished_operation(repository):
        return f"git is in the middle of {operation}. Finish or abort it, and then commit."
    if status.unmerged:
        return f"{min(status.unmerged)} has a merge conflict. Resolve it, and then commit."
    return ""


def never_committed(folder: Path, prefix: str, status: Status, paths: Collection[str]) -> dict[str, str]:
    """Says why git would not take some of the paths. `prefix` is the folder's path in the work tree."""
    folders = {parent for path in paths for parent in parent_folders(path)} - {"."}
    repositories = {name for name in folders if os.path.lexists(folder / name / ".git")}
    reasons = {}
    for path in paths:
        if os.path.isabs(path):
            reasons[path] = "it is outside the working folder"
        elif ".git" in path.lower().split("/"):
            reasons[path] = "it is one of git's own files"
        elif not repositories.isdisjoint(parent_folders(path)):
            reasons[path] = "it belongs to a submodule or another repository"
        elif status.is_ignored(prefix + path):
            reasons[path] = "git ignores it"
    return reasons


def mark_committed(
    steps: Sequence[Step], repository: Repository, folder: Path, known: KnownFiles, blobs: BlobReader
) -> dict[str, bytes]:
    """Fills in each step's `committed`, whoever made the commits. Returns the bytes of those files.

    A file that was not committed since a step is left alone, even if it is as HEAD has it. The step has then
    discarded somebody's uncommitted work, which the user has to see.
    """
    head = head_commit(folder)
    earlier = [step for step in steps if step.head != head]
    if not head or not earlier:
        return {}
    changed_since = {old: files_changed_between(folder, old, head) for old in {step.head for step in earlier}}
    with isolated_git(repository) as git:
        head_files = HeadFiles(git, folder, repository.prefix_of(folder), head, blobs)
        paths_by_step = []
        for step in earlier:
            changed = changed_since[step.head]
            if changed is None:  # There was no commit yet, or it is gone.
                paths_by_step.append({path for path in step.files if head_files.entry(path)})
            else:
                paths_by_step.append(changed & step.files.keys())
        states = head_files.read(set[str]().union(*paths_by_step), known)
    for step, paths in zip(earlier, paths_by_step, strict=True):
        step.committed = {path: states[path] for path in paths}
    return head_files.contents


def plan_everything_uncommitted(
    repository: Repository, folder: Path, known: KnownFiles, blobs: BlobReader
) -> UndoPlan:
    """Describes how the folder differs from HEAD. The plan is to be shown or committed, and never applied."""
    prefix = repository.prefix_of(folder)
    exact = {key: file for key, file in known.items() if not file.has_other_edits}
    with isolated_git(repository) as git:
        status = read_status(git)
        listed = sorted(status.changed | status.untracked)
        paths = [path.removeprefix(prefix) for path in listed if path.startswith(prefix)]
        head_files = HeadFiles(git, folder, prefix, head_commit(folder), blobs)
        states = head_files.read(paths, exact)

    plan = UndoPlan(folder, undos=[], folders={}, uncovered={}, merges=head_files.contents)
    for path, committed in states.items():
        try:
            now = state_at(folder / path)
        except (OSError, ToolError):
            plan.uncovered[path] = "it cannot be read"
            continue
        if now and now.mode is not None:
            now = now.model_copy(update={"mode": 0o755 if is_executable(now) else 0o644})
        if path.endswith("/"):
            plan.uncovered[path] = "another repository"
        elif any(state and state.kind == "other" for state in (now, committed)):
            plan.uncovered[path] = "too big, or not a regular file"
        elif now != committed:
            plan.undos.append(Undo(path, now, target=committed, with_run=now))
    return plan
