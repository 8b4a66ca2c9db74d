"""On Windows, Workbench's own git has to work without symbolic links."""

from tests.support.git import commit, status
from tests.support.history import git, played
from tests.support.model_server import bash, write
from workbench.util import path_names


async def test_git_is_read_and_a_commit_is_made(runs, repository, monkeypatch):
    def refuse(*arguments):
        raise PermissionError("A required privilege is not held by the client")

    monkeypatch.setattr(path_names, "IS_WINDOWS", True)
    monkeypatch.setattr("pathlib.Path.symlink_to", refuse)
    git(repository, "pack-refs", "--all")
    await commit(await played(runs, write("c", "1")), "Add c")
    assert status(repository) == []
    assert await runs.complete(bash("git log -1 --format=%s"), mode="plan") == ["Add c"]
