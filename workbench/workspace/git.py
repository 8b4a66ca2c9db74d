"""What Workbench knows of git, which is only what can be read without running it."""

from pathlib import Path

from workbench.core.errors import ToolError
from workbench.workspace.files import read_file


def branch_of(folder: Path) -> str:
    """The branch, the start of the commit when there is none, or nothing outside a repository."""
    try:
        git = next((each / ".git" for each in (folder, *folder.parents) if (each / ".git").exists()), None)
        if git and git.is_file():  # A work tree or a submodule says where its repository is.
            git = git.parent / _line(git).removeprefix("gitdir:").strip()
        head = _line(git / "HEAD") if git else ""
    except (OSError, ValueError, ToolError):
        return ""
    return head.removeprefix("ref: ").removeprefix("refs/heads/") if head.startswith("ref: ") else head[:8]


def _line(path: Path) -> str:
    return (read_file(path) or b"")[:4096].decode(errors="replace").partition("\n")[0].strip()
