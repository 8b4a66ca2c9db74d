"""Finds where a branch is pushed to, and the web page that opens a pull request for it."""

import re
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from workbench.workspace.git.isolated import find_git, isolated_git, read_settings, repository_settings
from workbench.workspace.git.queries import named_branch_of
from workbench.workspace.git.repository import Repository

_SCP_ADDRESS = re.compile(r"(?:[^@/]+@)?(?P<host>[^:/]{2,}):(?!//)(?P<path>.+)")


class PushTarget(NamedTuple):
    """Where the branch that is checked out would go. `branch` and `remote` are empty if there is none."""

    branch: str = ""
    remote: str = ""
    url: str = ""
    has_upstream: bool = False
    # Whether the branch has commits that the remote's lacked when it was last seen, or the remote has none.
    is_ahead: bool = False


def find_push_target(repository: Repository, base_branch: str | None) -> PushTarget:
    """Chooses the remote as `git push` does. A new branch goes where its base does. Raises GitError."""
    branch = named_branch_of(repository.top)
    if branch is None:
        return PushTarget()
    program = find_git(repository.top)
    settings = dict([*read_settings(program, None), *repository_settings(program, repository)])
    urls = {
        found[1]: url for name, url in settings.items() if (found := re.fullmatch(r"remote\.(.+)\.url", name))
    }
    candidates = [
        settings.get(f"branch.{branch}.pushremote"),
        settings.get("remote.pushdefault"),
        settings.get(f"branch.{branch}.remote"),
        settings.get(f"branch.{base_branch}.remote"),
        "origin",
    ]
    if len(urls) == 1:
        candidates += urls
    remote = next((name for name in candidates if name and name in urls), None)
    if remote is None:
        return PushTarget(branch)

    local, tracking = f"refs/heads/{branch}", f"refs/remotes/{remote}/{branch}"
    with isolated_git(repository) as git:
        existing = (
            git.run("for-each-ref", "--format=%(refname)", local, tracking).decode(errors="replace").split()
        )
        is_ahead = local in existing
        if local in existing and tracking in existing:
            is_ahead = bool(git.run("rev-list", "--max-count=1", f"{tracking}..{local}", "--"))
    return PushTarget(branch, remote, urls[remote], f"branch.{branch}.remote" in settings, is_ahead)


def compare_page(remote_url: str, base: str, branch: str) -> str | None:
    """Returns the forge's page for a new pull request, or None if the remote is a folder."""
    site = _web_address(remote_url)
    if site is None:
        return None
    host = urlsplit(site).hostname or ""
    if "gitlab" in host:
        query = urlencode({"merge_request[source_branch]": branch, "merge_request[target_branch]": base})
        return f"{site}/-/merge_requests/new?{query}"
    if host == "bitbucket.org":
        return f"{site}/pull-requests/new?{urlencode({'source': branch, 'dest': base})}"
    # GitHub, Gitea and Forgejo share this form.
    return f"{site}/compare/{quote(base)}...{quote(branch)}?expand=1"


def _web_address(remote_url: str) -> str | None:
    """Turns a remote's address into that of the repository's web page. A user name or token is dropped."""
    if scp := _SCP_ADDRESS.fullmatch(remote_url):
        site, path = f"https://{scp['host']}", scp["path"]
    else:
        try:
            parts = urlsplit(remote_url)
        except ValueError:
            return None
        if parts.scheme in ("http", "https"):
            site = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        elif parts.scheme in ("ssh", "git") and parts.hostname:
            site = f"https://{parts.hostname}"
        else:
            return None
        path = parts.path
    return f"{site}/{path.strip('/').removesuffix('.git')}"
