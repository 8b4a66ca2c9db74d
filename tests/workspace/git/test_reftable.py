"""In the reftable format, which git has had since 2.45, the file HEAD does not name the branch."""

import subprocess

import pytest

from tests.support.history import git
from workbench.workspace.git.queries import branch_of, head_commit, named_branch_of, stashes_of


@pytest.fixture
def repository(folder):
    try:
        git(folder, "init", "--ref-format=reftable")
    except subprocess.CalledProcessError:
        pytest.skip("this git has no reftable format")
    return folder


def test_the_branch_is_found_before_the_first_commit(repository):
    assert (branch_of(repository), named_branch_of(repository)) == ("main", "main")


def test_a_worktree_has_its_own_branch_or_none(repository, tmp_path):
    worktree = tmp_path / "worktree"
    git(repository, "commit", "--allow-empty", "-m", "First")
    git(repository, "worktree", "add", "-b", "fix/vat", str(worktree))
    assert [named_branch_of(each) for each in (repository, worktree)] == ["main", "fix/vat"]
    git(worktree, "checkout", "--detach")
    commit = git(worktree, "rev-parse", "HEAD").strip()
    assert (branch_of(worktree), named_branch_of(worktree)) == (commit[:8], None)
    assert head_commit(worktree) == commit


def test_the_stash_is_read(repository):
    git(repository, "commit", "--allow-empty", "-m", "First")
    stashed = []
    assert stashes_of(repository) == []
    for name in ("a", "b"):
        (repository / name).write_text(name)
        git(repository, "stash", "--include-untracked")
        stashed.append(git(repository, "rev-parse", "stash").strip())
    assert stashes_of(repository) == stashed
