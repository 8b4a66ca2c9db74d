import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.store.disk_space import reclaim, space_used
from workbench.store.snapshot_cache import SnapshotCache
from workbench.store.store import Store
from workbench.workspace.checkpoints import scan
from workbench.workspace.checkpoints.limits import CheckpointLimits
from workbench.workspace.checkpoints.tree import all_entries
from workbench.workspace.checkpoints.walk import AbandonedError
from workbench.workspace.git.queries import branch_of
from workbench.workspace.text.three_way_merge import three_way_merge


@pytest.fixture
def store(home):
    made = Store(home.data)
    made.prepare()
    return made


def take(memory):
    return memory.snapshot(threading.Event())


class AfterSoManyLooks(threading.Event):
    def __init__(self, looks):
        self.looks = looks

    def is_set(self):
        self.looks -= 1
        return self.looks < 0


def test_c2_limits_hold_and_what_they_leave_out_is_named(store, folder):
    for group in range(100):
        (folder / f"d{group:02}").mkdir()
        for number in range(1000):
            os.close(os.open(f"{folder}/d{group:02}/{number}", os.O_CREAT))
    with (folder / "sparse").open("wb") as file:
        file.truncate(5_000_000_000)
    memory = SnapshotCache(store.root, store.blobs, folder, ())
    memory.snapshotter.limits = CheckpointLimits(files=3000)
    for _ in range(10):
        with pytest.raises(AbandonedError):
            memory.snapshot(AfterSoManyLooks(150))

    taken = take(memory)
    assert taken.files == 3000
    assert taken.left_out["sparse"] == "5 GB, over the limit of 10 MB"
    assert taken.left_out["d99/"] == "past the limit of 3,000 files"
    assert sum(entry.kind == "file" for _, entry in all_entries(store.blobs, taken.tree)) == 3000
    memory.snapshotter.limits = CheckpointLimits(seconds=0)
    assert take(memory).left_out["d00/"] == "past the limit of 0 s"
    assert 0 < space_used(store).blobs < 1_000_000


def test_c2_the_size_limit_holds_and_leftovers_are_swept(store, folder):
    for number in range(10):
        (folder / str(number)).write_bytes(bytes([number]) * 1000)
    leftover = store.root / "blobs/unfinished/half"
    leftover.parent.mkdir(parents=True)
    leftover.touch()
    os.utime(leftover, (1e9, 1e9))
    memory = SnapshotCache(store.root, store.blobs, folder, ())
    memory.snapshotter.limits = CheckpointLimits(total_bytes=4000)
    assert [take(memory).files for _ in range(2)] == [4, 4]
    assert not leftover.exists()


def test_only_changed_files_are_read_again_even_by_another_process(store, folder, monkeypatch):
    monkeypatch.setattr(scan, "is_recent", lambda stamp, now: False)
    (folder / "sub").mkdir()
    for name in ("a", "sub/b", "sub/c"):
        (folder / name).write_text("12345")
    first = SnapshotCache(store.root, store.blobs, folder, ())
    assert take(first).new_bytes == 15
    first.save()
    (folder / "sub/b").write_text("123")
    second = SnapshotCache(store.root, store.blobs, folder, ())
    assert [take(second).new_bytes for _ in range(2)] == [3, 0]

    reclaim(store)  # No run names these copies, so they go, and what was remembered must go with them.
    assert take(second).new_bytes == 13


def test_a_file_rewritten_within_the_clocks_tick_is_noticed(store, folder):
    memory = SnapshotCache(store.root, store.blobs, folder, ())
    trees = set()
    for number in range(200):
        (folder / "a").write_text(f"{number:03}")
        trees.add(take(memory).tree)
    assert len(trees) == 200


@given(st.lists(st.sampled_from("-ot"), max_size=12), st.sampled_from(["utf-8", "utf-16", "cp1252"]))
def test_changes_to_different_lines_merge(owners, encoding):
    def version(*changers):
        return "".join(f"é{n}{who * (who in changers)}\r\n" for n, who in enumerate(owners)).encode(encoding)

    assert three_way_merge(version(), version("o"), version("t")) == version("o", "t")


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        (b"a\n", b"b\n", b"c\n"),
        (b"a\n", b"a\nb\n", b"a\nc\n"),
        (b"a\n", b"a", b"a\nb\n"),
        (b"\0a", b"\0b", b"\0a\n"),
    ],
)
def test_changes_to_the_same_place_do_not(base, ours, theirs):
    assert three_way_merge(base, ours, theirs) is None


def test_the_branch_is_read_without_git(folder):
    (folder / ".git/worktrees/w").mkdir(parents=True)
    (folder / ".git/HEAD").write_text("ref: refs/heads/fix/vat\n")
    (folder / ".git/worktrees/w/HEAD").write_text("0123456789abcdef\n")
    for name in ("sub", "tree"):
        (folder / name).mkdir()
    (folder / "tree/.git").write_text("gitdir: ../.git/worktrees/w\n")
    assert [branch_of(folder / name) for name in ("sub", "tree")] == ["fix/vat", "01234567"]
