"""Finds a git repository, and reads what can be read of it without running git."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import InvalidOperationError, ToolError
from workbench.workspace.files import read_file

OBJECT_ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
# The files that git keeps while an operation waits for the user.
_OPERATIONS = {
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
}


class Repository(NamedTuple):
    # None for a bare repository.
    work_tree: Path | None
    git_dir: Path
    # The folder with the objects and branches. It differs from `git_dir` in a linked worktree.
    common_dir: Path

    @property
    def top(self) -> Path:
        """The work tree of a repository that is known to have one."""
        assert self.work_tree
        return self.work_tree

    def prefix_of(self, folder: Path) -> str:
        """Returns what turns a path in that folder into one in the work tree, such as "app/" or ""."""
        if folder == self.top:
            return ""
        return f"{folder.relative_to(self.top).as_posix()}/"


def require_repository(folder: Path) -> Repository:
    """Returns the repository whose work tree holds the folder, or raises InvalidOperationError."""
    repository = find_repository(folder)
    if repository is None or repository.work_tree is None:
        raise InvalidOperationError(f"{folder} is not in a git repository.")
    return repository


def find_repository(folder: Path) -> Repository | None:
    """Returns the repository that git would use in that folder."""
    for each in (folder, *folder.parents):
        dot_git = each / ".git"
        if os.path.isfile(dot_git):  # A worktree or a submodule says where its repository is.
            return _repository(each, each / first_line(dot_git).removeprefix("gitdir:").strip())
        if os.path.exists(dot_git / "HEAD"):
            return _repository(each, dot_git)
        has_objects = os.path.exists(each / "objects") or os.path.exists(each / "commondir")
        if has_objects and os.path.exists(each / "HEAD"):
            return _repository(None, each)
    return None


def _repository(work_tree: Path | None, git_dir: Path) -> Repository:
    git_dir = Path(os.path.realpath(git_dir))
    common_dir = Path(os.path.realpath(git_dir / first_line(git_dir / "commondir")))
    return Repository(work_tree, git_dir, common_dir)


def unfinished_operation(repository: Repository) -> str:
    """Names what git is in the middle of, such as "a merge", or returns ""."""
    for marker, name in _OPERATIONS.items():
        if os.path.exists(repository.git_dir / marker):
            return name
    return ""


def read_head(repository: Repository) -> str:
    """Returns the commit that is checked out, or "" if the files do not say."""
    head = first_line(repository.git_dir / "HEAD")
    if head.startswith("ref: refs/"):
        branch = head.removeprefix("ref: ")
        head = first_line(repository.common_dir / branch)
        if not head:
            packed = text_of(repository.common_dir / "packed-refs")
            head = packed.partition(f" {branch}\n")[0].rpartition("\n")[2]
    return head if OBJECT_ID.fullmatch(head) else ""


def text_of(path: Path) -> str:
    """Returns "" for a file that cannot be read."""
    try:
        return os.fsdecode(read_file(path) or b"").replace("\0", "")
    except (OSError, ValueError, ToolError):
        return ""


def first_line(path: Path) -> str:
    return text_of(path)[:4096].partition("\n")[0].strip()
