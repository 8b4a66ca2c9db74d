"""Finds what a worktree holds that its branch does not, before the worktree is removed."""

import os
from pathlib import Path
from typing import NamedTuple

from workbench.workspace.checkpoints.scan import IGNORED
from workbench.workspace.checkpoints.snapshot import Snapshot
from workbench.workspace.checkpoints.tree import BlobReader, entry_at, is_skipped
from workbench.workspace.git.isolated import GitError, IsolatedGit, isolated_git
from workbench.workspace.git.objects import SUBMODULE_MODE, index_entries, read_status
from workbench.workspace.git.queries import named_branch_of
from workbench.workspace.git.repository import find_repository, unfinished_operation
from workbench.workspace.paths import is_within, name_in


class WorktreeContents(NamedTuple):
    """Paths are relative to the working folder, and a folder's ends in a slash."""

    # The files that differ from the last commit.
    uncommitted: list[str]
    # What no checkpoint has: the ignored files, and a description of any other work.
    ignored: list[str]
    unsaved: list[str]
    # The changed files of the repository that lie outside the working folder. They are unsaved too.
    outside: list[str]


def inspect_worktree(root: Path, folder: Path, snapshot: Snapshot, blobs: BlobReader) -> WorktreeContents:
    """`snapshot` is of the working folder, which is the worktree's `root` or lies in it."""
    inspector = _Inspector(folder, snapshot, blobs)
    inspector.inspect(root, is_submodule=False)
    ignored = inspector.ignored | {path for path, reason in snapshot.left_out.items() if reason == IGNORED}
    return WorktreeContents(
        sorted(inspector.uncommitted), sorted(ignored), inspector.unsaved, inspector.outside
    )


class _Inspector:
    def __init__(self, folder: Path, snapshot: Snapshot, blobs: BlobReader) -> None:
        self._folder = folder
        self._snapshot = snapshot
        self._blobs = blobs
        self.uncommitted: set[str] = set()
        self.ignored: set[str] = set()
        self.unsaved: list[str] = []
        self.outside: list[str] = []

    def inspect(self, top: Path, *, is_submodule: bool) -> None:
        repository = find_repository(top)
        name = f"the submodule {name_in(self._folder, top)}" if is_submodule else "the worktree"
        if repository is None or repository.work_tree != top:
            self.unsaved.append(f"whatever is uncommitted in {name}, which git no longer knows")
            return
        if operation := unfinished_operation(repository):
            self.unsaved.append(f"{operation} that is under way in {name}")
        try:
            with isolated_git(repository) as git:
                if _has_commits_of_its_own(git, top, is_submodule):
                    self.unsaved.append(f"commits that only {name} has")
                status = read_status(git)
                entries = index_entries(git)
        except GitError as error:
            self.unsaved.append(f"whatever is uncommitted in {name} ({error})")
            return

        for path in sorted(status.changed | status.untracked):
            self._add_uncommitted(top / path, path.endswith("/"), is_tracked=path in status.changed)
        for path in status.ignored:
            if not is_within(top / path, self._folder):
                self.ignored.add(str(top / path))
        for path, entry in entries.items():
            if entry.mode == SUBMODULE_MODE and os.path.exists(top / path / ".git"):
                self.inspect(top / path, is_submodule=True)

    def _add_uncommitted(self, path: Path, is_repository: bool, *, is_tracked: bool) -> None:
        name = name_in(self._folder, path)
        if not is_within(path, self._folder):
            self.unsaved.append(f"{name}, which is outside the working folder")
            self.outside.append(name)
            return
        entry = entry_at(self._blobs, self._snapshot.tree, name)
        if entry and is_skipped(entry):
            if entry.ref == IGNORED and not is_tracked:
                return
            self.unsaved.append(f"{name}, which no checkpoint covers ({entry.ref})")
        elif is_repository:
            self.unsaved.append(f"the history of the repository {name}")
        self.uncommitted.add(name)


def _has_commits_of_its_own(git: IsolatedGit, top: Path, is_submodule: bool) -> bool:
    if not is_submodule:
        # The worktree's branches are the project's too. Only a detached HEAD's commits go with it.
        if named_branch_of(top):
            return False
        return bool(
            git.run("rev-list", "--max-count=1", "HEAD", "--not", "--branches", "--remotes", "--tags")
        )
    # A worktree's submodule is a repository of its own, and goes with the worktree.
    first_checkout = git.run("rev-list", "--walk-reflogs", "HEAD").decode().split()[-1:]
    return bool(
        git.run("rev-list", "--max-count=1", "--all", "--not", "--remotes", "--tags", *first_checkout)
    )
