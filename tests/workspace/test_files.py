import contextlib
import os
import resource
import stat

import pytest

from workbench.workspace.files import StaleFileError, write_file


@contextlib.contextmanager
def room_for(byte_count):
    """Makes writes fail part of the way, as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_mode_owner_and_attributes_stay(folder):
    file = folder / "a"
    file.write_bytes(b"old")
    if os.geteuid() == 0:
        os.chown(file, 1234, 4321)
    file.chmod(0o4751)
    with contextlib.suppress(OSError):
        os.setxattr(file, "user.colour", b"red")

    def traits():
        status = file.stat()
        return (
            status.st_mode,
            status.st_uid,
            status.st_gid,
            {n: os.getxattr(file, n) for n in os.listxattr(file)},
        )

    before = traits()
    with file.open("rb") as reader:
        write_file(file, b"new", b"old")
        assert reader.read() == b"old"  # It was replaced, not written over.
    assert (file.read_bytes(), traits()) == (b"new", before)


def test_a_new_file_follows_the_umask(folder):
    umask = os.umask(0o027)
    try:
        write_file(folder / "a", b"x", None)
    finally:
        os.umask(umask)
    assert stat.S_IMODE((folder / "a").stat().st_mode) == 0o640


@pytest.mark.parametrize("linked", [False, True])
def test_a_full_disk_leaves_the_old_file_whole(folder, linked):
    file = folder / "a"
    file.write_bytes(b"old" * 100)
    if linked:
        os.link(file, folder / "b")
    names = os.listdir(folder)
    with pytest.raises(OSError, match="too large"), room_for(1000):
        write_file(file, b"new" * 1000, b"old" * 100)
    with pytest.raises(OSError, match="too large"), room_for(1000):
        write_file(folder / "deep/er/c", b"new" * 1000, None)
    assert file.read_bytes() == b"old" * 100
    assert os.listdir(folder) == names


@pytest.mark.parametrize("expected", [b"other", None])
def test_bytes_that_were_not_reviewed_are_never_overwritten(folder, expected):
    (folder / "a").write_bytes(b"mine")
    with pytest.raises(StaleFileError):
        write_file(folder / "a", b"new", expected)
    assert (folder / "a").read_bytes() == b"mine"
