"""Adds and removes a linked worktree, with its branch and its submodules."""

import asyncio
import re
import secrets
from contextlib import suppress
from pathlib import Path

from workbench.util.atomic_files import remove_tree, retry_while_in_use
from workbench.workspace.git.isolated import GitError
from workbench.workspace.git.user_git import UserGit

_MAX_NAME_LENGTH = 24
_FILLER_WORDS = frozenset("a an the to of in on for and it is please".split())


def branch_name_for(title: str, run_id: str) -> str:
    """Returns a name such as `workbench/fix-login-form-3fa2`."""
    words = [word for word in re.findall("[a-z0-9]+", title.lower()) if word not in _FILLER_WORDS]
    name = words[0][:_MAX_NAME_LENGTH] if words else "run"
    for word in words[1:]:
        if len(f"{name}-{word}") > _MAX_NAME_LENGTH:
            break
        name += f"-{word}"
    return f"workbench/{name}-{run_id[:4]}"


def is_branch_of_run(branch: str, run_id: str) -> bool:
    return re.fullmatch(f"workbench[/-].+-{run_id[:4]}(-[0-9a-f]{{4}})*", branch) is not None


async def commit_of_branch(git: UserGit, branch: str) -> str:
    """Returns "" if there is no such branch."""
    return await git.query("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")


async def add_worktree(git: UserGit, root: Path, branch: str, commit: str) -> str:
    """Checks the commit out in a new worktree, and returns its branch. `git` runs in the project.

    If the wanted branch has moved on or is checked out elsewhere, the worktree gets a new one.
    """
    await remove_worktree(git, root)  # An earlier attempt may have been cut short.
    await asyncio.to_thread(root.parent.mkdir, mode=0o700, parents=True, exist_ok=True)
    # git cannot have both a branch `a` and a branch `a/b`.
    if "/" in branch and await commit_of_branch(git, branch.partition("/")[0]):
        branch = branch.replace("/", "-")
    tip = await commit_of_branch(git, branch)
    checked_out = (await git.query("worktree", "list", "--porcelain")).splitlines()
    if tip == commit and f"branch refs/heads/{branch}" not in checked_out:
        await git.run_in_view("worktree", "add", "--quiet", "--", str(root), branch)
        return branch
    if tip:
        branch = f"{branch}-{secrets.token_hex(2)}"
    await git.run_in_view("worktree", "add", "--quiet", "--no-track", "-b", branch, "--", str(root), commit)
    return branch


async def fill_submodules(git: UserGit, original: Path) -> list[str]:
    """Checks out the submodules where `git` runs, and returns a message for each that failed.

    They are cloned from their checkouts in `original`. That needs no network, and finds a commit that has not
    been pushed. One that the user has not checked out stays empty, as git would initialise it for them too.
    """
    listed = await git.query(
        "config", "--null", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$"
    )
    problems = []
    for item in filter(None, listed.split("\0")):
        key, _, path = item.partition("\n")
        if not await asyncio.to_thread((original / path / ".git").exists):
            continue
        try:
            await _fill_submodule(git, key.removesuffix(".path"), path, original / path)
        except GitError as error:
            problems.append(f"The submodule {path} is empty in the worktree. {error}")
            continue
        if await asyncio.to_thread((git.directory / path / ".git").exists):
            problems += await fill_submodules(git.at(git.directory / path), original / path)
    return problems


async def _fill_submodule(git: UserGit, section: str, path: str, original: Path) -> None:
    submodule = ("--literal-pathspecs", "submodule", "--quiet")
    await git.run(*submodule, "init", "--", path)
    url = await git.query("config", f"{section}.url")
    from_original = ("-c", "protocol.file.allow=always", "-c", f"{section}.url={original}")
    await git.run_in_view(*from_original, *submodule, "update", "--checkout", "--", path)
    if await asyncio.to_thread((git.directory / path / ".git").exists):
        await git.at(git.directory / path).run("remote", "set-url", "--", "origin", url)


async def remove_worktree(git: UserGit, root: Path) -> None:
    """Deletes the worktree with all that is in it. The worktree or the project may be missing already."""
    await asyncio.to_thread(_delete_folder, root)
    # `git worktree prune` would also forget the user's own worktrees on a disk that is not mounted.
    with suppress(GitError):
        await git.try_to_run("worktree", "remove", "--force", "--force", "--", str(root))


def _delete_folder(root: Path) -> None:
    """Deletes the worktree's folder and the one around it, so that it is either whole or gone."""
    trash = root.parent / ".gone"
    with suppress(FileNotFoundError):
        remove_tree(trash)
    with suppress(FileNotFoundError):
        remove_tree(retry_while_in_use(lambda: root.rename(trash)))
    with suppress(OSError):
        root.parent.rmdir()


async def delete_branch_if_merged(git: UserGit, branch: str) -> None:
    """Deletes a branch that has no commit which the project's HEAD lacks."""
    if await git.query("rev-list", "--count", f"HEAD..refs/heads/{branch}", "--") == "0":
        await git.try_to_run("branch", "--delete", "--", branch)
