"""What is learnt from the watcher equals what a scan of everything finds."""

import contextlib
import errno
import os
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from workbench.policy.restrictions import PathRules
from workbench.store.blobs import Blobs
from workbench.system import folder_watcher
from workbench.workspace.checkpoints import walk
from workbench.workspace.checkpoints.inventory import InventoryTaker
from workbench.workspace.checkpoints.limits import CheckpointLimits
from workbench.workspace.checkpoints.snapshot import Snapshotter
from workbench.workspace.sandbox.protected_paths import ProtectedPaths

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the watcher.")

NAMES = ["a", "b", "c", "build", "x.log", ".env", ".claude", "node_modules"]
NO_RULES = PathRules(())


@pytest.fixture(autouse=True)
def watches_small_folders_too(monkeypatch):
    monkeypatch.setattr(folder_watcher, "MIN_ENTRIES", 0)


@pytest.fixture
def blobs(tmp_path):
    return Blobs(tmp_path / "blobs")


@pytest.fixture
def scanned(monkeypatch):
    paths = []
    real = walk.stamps_of_entries
    monkeypatch.setattr(walk, "stamps_of_entries", lambda path: paths.append(path) or real(path))
    return paths


def take(snapshotter, *suspects):
    snapshot = snapshotter.take(threading.Event(), suspects)
    snapshot.new_bytes = 0
    return snapshot


def overflow_the_queue(folder):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    names = [folder / "noise1", folder / "noise2"]  # The kernel merges equal events that follow each other.
    for name in names:
        name.touch()
    for number in range(limit + 1):
        os.utime(names[number % 2])


def change_something(root, chance):
    entries = sorted(root.rglob("*"))
    folders = [root, *(each for each in entries if each.is_dir() and not each.is_symlink())]
    old = chance.choice(entries) if entries else root / "a"
    new = chance.choice(folders) / chance.choice(NAMES)

    def write():
        if not new.is_symlink():
            new.write_text(str(chance.random()))

    def append():
        if not old.is_symlink():
            with old.open("a") as file:
                file.write("more\n")

    def replace_folder():
        shutil.rmtree(old)
        old.mkdir()
        (old / "a").write_text(str(chance.random()))

    def move_and_copy_back():
        moved = old.rename(root / f"moved{chance.randrange(1000)}")
        shutil.copytree(moved, old, symlinks=True)

    def ignore():
        new.with_name(".gitignore").write_text(chance.choice(["build/", "*.log", "/a", "b/c", "!*.log", ""]))

    def exclude():
        (new.parent / ".git/info").mkdir(parents=True, exist_ok=True)
        (new.parent / ".git/info/exclude").write_text(chance.choice(["a", "bb\nb", "build"]))

    def hard_link():
        if {".git", "build", "node_modules"}.isdisjoint(new.parts) and new.parent == root:
            os.link(old, new, follow_symlinks=False)

    changes = [
        *[write, append] * 3,
        *[lambda: (new / chance.choice(NAMES)).mkdir(parents=True)] * 3,
        old.unlink,
        lambda: shutil.rmtree(old),
        lambda: old.rename(new),
        lambda: old.is_symlink() or old.chmod(chance.choice([0o700, 0o755])),
        lambda: new.symlink_to("missing"),
        replace_folder,
        move_and_copy_back,
        ignore,
        exclude,
        hard_link,
    ]
    with contextlib.suppress(OSError):
        chance.choice(changes)()


@pytest.mark.parametrize("seed", range(24))
def test_random_changes_give_the_same_as_a_full_scan(folder, blobs, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(folder_watcher, "MIN_ENTRIES", chance.choice([0, 4]))
    limits = CheckpointLimits(files=12) if seed % 4 == 3 else CheckpointLimits()
    if seed >= 16:  # These start over a limit, with few enough folders that all are scanned.
        limits = CheckpointLimits(files=30, total_bytes=chance.choice([10**9, 500]))
        for number in range(36):
            path = folder / NAMES[number % 3] / NAMES[number % 2] / f"file{number}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("x" * (20 + number))

    def new_readers():
        snapshotter = Snapshotter(folder, blobs)
        snapshotter.limits = limits
        return snapshotter, InventoryTaker(folder, ()), ProtectedPaths()

    def read(snapshotter, inventories, protected):
        snapshot = take(snapshotter)
        inventory, _ = inventories.take(snapshot.left_out, (), blobs)
        return snapshot, inventory, protected.find([folder], set(), NO_RULES, NO_RULES)

    watching = new_readers()
    for step in range(50):
        if step == 25 and seed % 3 == 0:
            overflow_the_queue(folder)
        for _ in range(chance.choice([0, 1, 1, 2, 6])):
            change_something(folder, chance)
        watched = read(*watching)
        with monkeypatch.context() as patch:
            patch.setattr(folder_watcher, "MIN_ENTRIES", 10**9)
            assert watched == read(*new_readers()), step


@pytest.fixture
def watching(folder, blobs):
    for name in ("one/deep/a", "two/b"):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(name)
    (folder / "empty").mkdir()
    snapshotter = Snapshotter(folder, blobs)
    take(snapshotter)
    return snapshotter


def test_only_changed_folders_are_read(watching, folder, scanned):
    first = take(watching)
    assert scanned == []
    (folder / "one/deep/a").write_text("new")
    assert take(watching).tree != first.tree
    assert scanned == [str(folder / "one/deep")]


def test_a_change_that_a_full_queue_has_dropped_is_found(watching, folder, blobs):
    overflow_the_queue(folder / "two")
    (folder / "one/deep/a").write_text("new")
    assert take(watching) == take(Snapshotter(folder, blobs))


def test_a_folder_that_is_replaced_while_a_process_is_in_it(watching, folder, blobs):
    held = os.open(folder / "empty", os.O_RDONLY)
    (folder / "empty").rmdir()
    (folder / "empty").mkdir()
    (folder / "empty/new").write_text("new")
    assert take(watching) == take(Snapshotter(folder, blobs))
    os.close(held)


def test_writes_through_a_hard_link_from_outside(watching, folder, blobs, tmp_path):
    os.link(folder / "two/b", tmp_path / "link")
    (tmp_path / "link").write_text("by the command that named it")
    assert take(watching, folder / "two/b") == take(Snapshotter(folder, blobs))
    (tmp_path / "link").write_text("later")
    assert take(watching) == take(Snapshotter(folder, blobs))


def test_a_folder_from_before_the_watching_began_is_moved_and_copied_back(folder, blobs, monkeypatch):
    monkeypatch.setattr(folder_watcher, "MIN_ENTRIES", 3)
    deep = folder / "app/src/core/deep"
    deep.mkdir(parents=True)
    snapshotter, protected = Snapshotter(folder, blobs), ProtectedPaths()

    def read():
        return take(snapshotter), protected.find([folder], set(), NO_RULES, NO_RULES)[0]

    read()
    shutil.copytree((folder / "app").rename(folder / "app.bak"), folder / "app")
    read()
    (deep / ".env").write_text("TOKEN=1")
    assert read() == (take(Snapshotter(folder, blobs)), {str(deep / ".env")})


def test_the_folder_above_is_replaced(tmp_path, blobs):
    root = tmp_path / "above/root"
    root.mkdir(parents=True)
    snapshotter = Snapshotter(root, blobs)
    take(snapshotter)
    root.parent.rename(tmp_path / "moved")
    root.mkdir(parents=True)
    (root / "new").touch()
    assert take(snapshotter).files == 1


def test_at_the_limit_of_watches_everything_is_scanned(watching, folder, blobs, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("inotify_simple.INotify.add_watch", refuse)
    for name in ("empty/new", "one/deep/a", "two/b"):
        (folder / name).write_text("changed")
        assert take(watching) == take(Snapshotter(folder, blobs))


def test_a_file_system_that_is_not_local_is_not_watched(folder, monkeypatch):
    monkeypatch.setattr(folder_watcher, "_LOCAL_FILE_SYSTEMS", frozenset())
    assert not folder_watcher.FolderWatcher([folder]).watch(str(folder), 0)


def test_past_the_limit_of_files_only_changed_folders_are_read(folder, blobs, scanned):
    def limited():
        snapshotter = Snapshotter(folder, blobs)
        snapshotter.limits = CheckpointLimits(files=8)
        return snapshotter

    for name in ("a", "b", "c"):
        (folder / name).mkdir()
        for number in range(4):
            (folder / name / str(number)).write_text(name)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    watching = limited()
    assert list(take(watching).left_out) == ["c/"]

    scanned.clear()
    (folder / "a/new").write_text("makes this folder the most crowded")
    taken = take(watching)
    assert str(folder / "c") not in scanned
    assert list(taken.left_out) == ["a/"]
    assert taken == take(limited())

    subprocess.run(["git", "add", "a"], cwd=folder, check=True)
    (folder / "b/0").write_text("changed")
    taken = take(watching)
    assert list(taken.left_out) == ["b/0", "c/"]
    assert taken == take(limited())


def test_the_nearest_mount_decides_whether_a_folder_is_watched(tmp_path, monkeypatch):
    share, disk = tmp_path / "my share", tmp_path / "my share/disk"
    (disk / "src").mkdir(parents=True)
    escaped = str(share).replace(" ", r"\040")
    mounts = tmp_path / "mounts"
    lines = ["a / ext4", f"b {escaped} nfs", f"c {escaped}/disk autofs", f"d {escaped}/disk xfs"]
    mounts.write_text("".join(f"{line} rw 0 0\n" for line in lines))
    monkeypatch.setattr(folder_watcher, "_MOUNTS", mounts)
    watcher = folder_watcher.FolderWatcher([tmp_path])
    assert [watcher.watch(str(path), 0) for path in (tmp_path, share, disk / "src")] == [True, False, True]
