"""Workbench's small questions to git. All of them work, with less knowledge, where git is missing."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench.workspace.git.isolated import GitError, isolated_git
from workbench.workspace.git.repository import (
    OBJECT_ID,
    Repository,
    find_repository,
    first_line,
    read_head,
    text_of,
)


def _relative_to(folder: Path, repository: Repository, paths: Iterable[str]) -> set[str]:
    """Turns paths in the work tree into paths in the folder, and drops those outside it."""
    prefix = repository.prefix_of(folder)
    return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}


def tracked_files(folder: Path) -> set[str]:
    if repository := find_repository(folder):
        with suppress(GitError), isolated_git(repository) as git:
            return _relative_to(folder, repository, git.paths("ls-files", "-z"))
    return set()


def _has_reftable(repository: Repository) -> bool:
    """Says whether the references are in a format that only git can read. The file HEAD is then a dummy."""
    return os.path.isdir(repository.common_dir / "reftable")


def _head_of(folder: Path) -> str:
    """Returns HEAD as the file usually has it: "ref: " and a reference, or a commit. It is "" if unknown."""
    repository = find_repository(folder)
    if repository is None:
        return ""
    if not _has_reftable(repository):
        return first_line(repository.git_dir / "HEAD")
    with suppress(GitError), isolated_git(repository) as git:
        if branch := os.fsdecode(git.run("branch", "--show-current")).strip():
            return f"ref: refs/heads/{branch}"
    return head_commit(folder)


def branch_of(folder: Path) -> str:
    """Returns the branch, the start of the commit if there is none, or "" outside a repository."""
    head = _head_of(folder)
    if head.startswith("ref: "):
        return head.removeprefix("ref: ").removeprefix("refs/heads/")
    return head[:8]


def named_branch_of(folder: Path) -> str | None:
    """Returns the branch that is checked out, or None if there is none."""
    head = _head_of(folder)
    if not head.startswith("ref: refs/heads/"):
        return None
    return head.removeprefix("ref: refs/heads/")


def head_commit(folder: Path) -> str:
    """Returns the commit that is checked out in the folder, or "" if there is none."""
    repository = find_repository(folder)
    if repository is None:
        return ""
    if _has_reftable(repository):
        with suppress(GitError), isolated_git(repository) as git:
            return git.run("rev-parse", "--verify", "HEAD").decode().strip()
    return read_head(repository)


def stashes_of(folder: Path) -> list[str]:
    """Returns the commits in the stash of the folder's repository, the oldest first."""
    repository = find_repository(folder)
    if repository is None:
        return []
    if not _has_reftable(repository):
        reflog = text_of(repository.common_dir / "logs/refs/stash")
        return re.findall(r"(?m)^[0-9a-f]+ ([0-9a-f]+) ", reflog)
    with suppress(GitError), isolated_git(repository) as git:  # It fails if nothing is stashed.
        return git.run("rev-list", "--walk-reflogs", "refs/stash").decode().split()[::-1]
    return []


def files_changed_between(folder: Path, old_commit: str, new_commit: str) -> set[str] | None:
    """Returns None if git cannot tell, for example because one of the commits is gone."""
    repository = find_repository(folder)
    if repository and OBJECT_ID.fullmatch(old_commit) and OBJECT_ID.fullmatch(new_commit):
        with suppress(GitError), isolated_git(repository) as git:
            paths = git.paths("diff-tree", "-r", "-z", "--name-only", old_commit, new_commit)
            return _relative_to(folder, repository, paths)
    return None


class Overview(NamedTuple):
    # The two letters of `git status --short` for each path in the folder that has uncommitted changes.
    uncommitted: dict[str, str]
    # The short id and the subject of the latest commits.
    commits: list[str]


def overview_of(folder: Path, commit_count: int) -> Overview | None:
    """Returns None outside a repository, and if git fails."""
    repository = find_repository(folder)
    if repository is None:
        return None
    with suppress(GitError), isolated_git(repository) as git:
        prefix = repository.prefix_of(folder)
        entries = git.paths(
            "--literal-pathspecs", "status", "--porcelain", "-z", "--no-renames", "--", prefix or "."
        )
        uncommitted = {entry[3:].removeprefix(prefix) or "./": entry[:2] for entry in entries}
        log = b""
        with suppress(GitError):  # A new repository has no commit.
            log = git.run("log", f"--max-count={commit_count}", "--format=%h %s")
        return Overview(uncommitted, log.decode(errors="replace").splitlines())
    return None


def recent_subjects(folder: Path, count: int = 5) -> list[str]:
    """Returns the first lines of the latest commits' messages."""
    if repository := find_repository(folder):
        with suppress(GitError), isolated_git(repository) as git:
            return git.run("log", f"--max-count={count}", "--format=%s").decode(errors="replace").splitlines()
    return []


def has_commit(folder: Path, commit: str) -> bool:
    repository = find_repository(folder)
    if repository and OBJECT_ID.fullmatch(commit):
        with suppress(GitError), isolated_git(repository) as git:
            return git.run("cat-file", "-t", commit).strip() == b"commit"
    return False


def newer_merge_base(folder: Path, base: str, commit: str) -> str | None:
    """Returns the latest commit that the folder's HEAD and `commit` share, if that has come after `base`."""
    repository = find_repository(folder)
    if repository and OBJECT_ID.fullmatch(base) and OBJECT_ID.fullmatch(commit):
        with suppress(GitError), isolated_git(repository) as git:
            shared = git.run("merge-base", "HEAD", commit).decode().strip()
            git.run("merge-base", "--is-ancestor", base, shared)
            return None if shared == base else shared
    return None
