"""Reads and writes the user's files. A write keeps their owner, permissions, attributes and links."""

import contextlib
import hashlib
import os
import re
import secrets
import stat
import sys
from pathlib import Path
from typing import BinaryIO

from workbench.core.errors import ToolError
from workbench.util.atomic_files import replacing, sync_file
from workbench.util.text import format_size

MAX_EDITABLE_BYTES = 10_000_000

_TEMPORARY_NAME = re.compile(r"\.workbench-[0-9a-f]{12,20}")
_KINDS = {
    stat.S_IFDIR: "a folder, not a file",
    stat.S_IFIFO: "a pipe, not a file",
    stat.S_IFSOCK: "a socket, not a file",
}


class StaleFileError(ToolError):
    def __init__(self) -> None:
        super().__init__("The file changed on disk just before it was to be written.")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


EMPTY_FILE = digest(b"")


def file_status(path: Path) -> os.stat_result | None:
    """Returns a regular file's status, or None if it does not exist.

    Raises ToolError for anything else, so that callers never open a pipe or a device.
    """
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is {_KINDS.get(stat.S_IFMT(status.st_mode), 'a device, not a file')}.")
    return status


def read_file(path: Path) -> bytes | None:
    """Reads a file that is small enough to edit. Returns None if it does not exist."""
    status = file_status(path)
    if status is None:
        return None
    check_editable_size(path.name, status.st_size)
    with _open_without_blocking(path) as file:
        data = file.read(status.st_size + 1) or b""
        if len(data) > status.st_size:
            data += file.read(MAX_EDITABLE_BYTES) or b""
    check_editable_size(path.name, len(data))
    return data


def start_of(path: Path, limit: int) -> bytes:
    """Reads the first bytes of a file of any size."""
    file_status(path)
    with _open_without_blocking(path) as file:
        return file.read(limit) or b""


def _open_without_blocking(path: Path) -> BinaryIO:
    # Some files under /proc claim to be empty and then block, or never end.
    return open(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)), "rb")


def check_editable_size(name: str, byte_count: int) -> None:
    if byte_count > MAX_EDITABLE_BYTES:
        raise ToolError(
            f"{name} is too big to edit: {format_size(byte_count)} ({byte_count:,} bytes), "
            f"and the limit is {format_size(MAX_EDITABLE_BYTES)}. Change it with a command."
        )


def holds(path: Path, data: bytes | None) -> bool:
    """Says whether the path still leads to these bytes, through no new link. None stands for no file."""
    try:
        return Path(os.path.realpath(path)) == path and read_file(path) == data
    except (OSError, ToolError):
        return False


def temporary_beside(path: Path, run_id: str) -> Path:
    """Names a temporary file after the run that writes it, so that the run can tidy up after a crash."""
    return path.with_name(f".workbench-{run_id or secrets.token_hex(6)}{secrets.token_hex(4)}")


def is_temporary_name(name: str) -> bool:
    return _TEMPORARY_NAME.fullmatch(name) is not None


def remove_temporary_files(directory: Path, run_id: str) -> None:
    """Removes what that run left half written in a directory when it was killed."""
    with contextlib.suppress(OSError):
        for name in os.listdir(directory):
            if is_temporary_name(name) and name.startswith(f".workbench-{run_id}"):
                os.unlink(directory / name)


def write_file(
    path: Path,
    data: bytes,
    expected: bytes | None,
    *,
    mode: int | None = None,
    run_id: str = "",
    keep_links: bool = True,
) -> None:
    """Replaces `expected` with `data`. On any error the file is as it was.

    Without a `mode`, the file keeps its permissions, and a read-only one is refused. With `keep_links`, its
    other names get the new content too.
    """
    if not holds(path, expected):
        raise StaleFileError
    status = file_status(path)
    temporary = temporary_beside(path, run_id)
    if status is None:
        _create(path, temporary, data, mode)
        return
    if mode is None and not os.access(path, os.W_OK):
        raise ToolError(f"{path} is read-only.")
    if status.st_nlink == 1 or not keep_links:  # A rename would part a file from its other names.
        # We may be allowed to write the file, but not its folder or its owner.
        with contextlib.suppress(PermissionError):
            _swap_in(path, temporary, data, expected, status, mode)
            return
    if mode is not None and not os.access(path, os.W_OK):
        path.chmod(status.st_mode | stat.S_IWUSR)
    _overwrite(path, data, expected or b"")
    if mode is not None and stat.S_IMODE(path.stat().st_mode) != mode:
        path.chmod(mode)


def _create(path: Path, temporary: Path, data: bytes, mode: int | None) -> None:
    missing = [folder for folder in path.parents if not folder.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _swap_in(path, temporary, data, None, None, mode)
    except OSError:
        for folder in missing:
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise


def _swap_in(
    path: Path,
    temporary: Path,
    data: bytes,
    expected: bytes | None,
    original: os.stat_result | None,
    mode: int | None,
) -> None:
    # A file that is to get other permissions stays private until it has them.
    first_mode = 0o666 if original is None and mode is None else 0o600
    # The caller retries, since the file must be compared again after any wait.
    with replacing(path, temporary, mode=first_mode, retries=False) as file:
        file.write(data)
        sync_file(file)
        if original:
            _copy_attributes(path, temporary, original)
        if mode is not None:
            temporary.chmod(mode)
        # Syncing takes long enough for an editor to save meanwhile.
        if not holds(path, expected):
            raise StaleFileError


def _copy_attributes(source: Path, target: Path, original: os.stat_result) -> None:
    made = target.stat()
    if sys.platform != "win32" and (made.st_uid, made.st_gid) != (original.st_uid, original.st_gid):
        os.chown(target, original.st_uid, original.st_gid)
    # After the owner, since changing that clears the set-id bits.
    target.chmod(stat.S_IMODE(original.st_mode))
    if sys.platform == "linux":
        try:
            names, inherited = os.listxattr(source), os.listxattr(target)
        except OSError:  # This file system has none.
            return
        for name in set(inherited) - set(names):
            os.removexattr(target, name)
        for name in names:
            os.setxattr(target, name, os.getxattr(source, name))


def _overwrite(path: Path, data: bytes, old: bytes) -> None:
    with open(path, "r+b", buffering=0) as file:

        def put(offset: int, content: bytes) -> None:
            file.seek(offset)
            rest = memoryview(content)
            while rest:
                rest = rest[file.write(rest) :]
            sync_file(file)

        # Growing comes first, so that a full disk shows before any old byte is touched.
        try:
            put(len(old), data[len(old) :])
        except OSError:
            file.truncate(len(old))
            raise
        try:
            put(0, data[: len(old)])
        except OSError:
            file.truncate(len(old))
            put(0, old)
            raise
        file.truncate(len(data))
