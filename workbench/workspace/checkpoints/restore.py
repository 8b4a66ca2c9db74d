"""Writes a set of changes to the disk. Edits, previews and rewinds all go through here."""

import contextlib
import os
import stat
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from workbench.core.errors import DamagedBlobError, InvalidOperationError, ToolError, WorkbenchError, cause_of
from workbench.core.file_state import FileState, FolderTransition, Transition, is_same_state
from workbench.util.atomic_files import retry_while_in_use
from workbench.util.path_names import IS_WINDOWS
from workbench.util.text import format_size
from workbench.workspace.checkpoints.tree import DAMAGED, BlobReader, all_entries, content_unless_lost
from workbench.workspace.files import (
    MAX_EDITABLE_BYTES,
    StaleFileError,
    digest,
    read_file,
    temporary_beside,
    write_file,
)

_MAX_RESTORED_BYTES = 2_000_000_000


def _is_reached_directly(path: Path) -> bool:
    folder = str(path.parent)
    return os.path.realpath(folder) == folder


def state_at(path: Path, name_content: Callable[[bytes], str] = digest) -> FileState | None:
    """Returns what is at a path, or None if it is missing, is a folder or lies behind a link.

    Pass a blob store's `put` as `name_content` to keep a copy of the very bytes that the state names.
    """
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(status.st_mode) or not _is_reached_directly(path):
        return None
    if stat.S_ISLNK(status.st_mode):
        return FileState(kind="link", ref=os.readlink(path))
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_EDITABLE_BYTES:
        return FileState(kind="other", ref="")
    return FileState(kind="file", ref=name_content(read_file(path) or b""), mode=stat.S_IMODE(status.st_mode))


def is_in_state(path: Path, state: FileState | None) -> bool:
    try:
        return is_same_state(state_at(path), state)
    except (OSError, ToolError):
        return False


def parent_folders(name: str) -> Iterator[str]:
    """Yields the folders above a relative path, from the nearest up to "."."""
    while name != "." and not os.path.isabs(name):
        name = name.rpartition("/")[0] or "."
        yield name


def folders_following(
    folders: Mapping[str, FolderTransition], offered: Iterable[str], chosen: Iterable[str], with_empty: bool
) -> dict[str, FolderTransition]:
    """Selects the folders that hold or replace a chosen file, and perhaps those with no file to choose."""

    def with_parents(paths: Iterable[str]) -> set[str]:
        return {each for path in paths for each in (path, *parent_folders(path))}

    with_chosen, with_offered = with_parents(chosen), with_parents(offered)
    return {
        path: change
        for path, change in folders.items()
        if path in with_chosen or (with_empty and path not in with_offered)
    }


def write_changes(
    root: Path,
    files: Mapping[str, Transition],
    folders: Mapping[str, FolderTransition],
    contents: BlobReader,
    run_id: str,
    unlinked: Container[str] = (),
) -> dict[str, str]:
    """Makes each change whose path is still as its `before` says. Returns why any could not be made.

    A file that is moved is written to its new place first, so that it is never missing from both.
    A file among the `unlinked` is replaced without changing any hard link to it.
    """
    failed: dict[str, str] = {}
    # For content that could not be written, the path that was to get it.
    unwritten: dict[str, str] = {}

    def attempt(name: str) -> None:
        before, after = files[name].before, files[name].after
        try:
            if before and before.ref in unwritten:
                raise ToolError(
                    f"It stays, since its content could not be written to {unwritten[before.ref]}."
                )
            retry_while_in_use(
                lambda: _write_change(root / name, files[name], contents, run_id, name not in unlinked)
            )
        except (OSError, WorkbenchError) as error:
            failed[name] = cause_of(error)
            if after and not after.has_content_of(before):
                unwritten[after.ref] = name

    written = {name for name, change in files.items() if change.after}
    new_folders = {name for name, change in folders.items() if change.before is None}
    # A file may stand where a folder must, and the other way round. Those have to go first.
    needed_folders = new_folders.union(*map(parent_folders, written))
    in_the_way = {
        name
        for name in files.keys() - written
        if name in needed_folders or not written.isdisjoint(parent_folders(name))
    }
    with _writable_folders(root, files, folders):
        for name in sorted(in_the_way):
            attempt(name)
        _remove_folders(root, folders)
        for name in sorted(new_folders, key=lambda each: (each != ".", each)):
            if _is_reached_directly(root / name):
                with contextlib.suppress(OSError):
                    (root / name).mkdir()
        for name in _destinations_first({name: files[name] for name in files if name not in in_the_way}):
            attempt(name)
        _remove_folders(root, folders)
    return failed


def _destinations_first(files: Mapping[str, Transition]) -> list[str]:
    """Orders changes so that content reaches its new place before it leaves the old one."""
    arriving = Counter(
        change.after.ref
        for change in files.values()
        if change.after and not change.after.has_content_of(change.before)
    )
    order: list[str] = []
    waiting: dict[str, list[str]] = {}
    for name, change in files.items():
        if change.before and change.before.ref in arriving:
            waiting.setdefault(change.before.ref, []).append(name)
        else:
            order.append(name)
    for name in order:  # The list grows as the files that were waiting become free.
        before, after = files[name].before, files[name].after
        if after and not after.has_content_of(before):
            arriving[after.ref] -= 1
            if not arriving[after.ref]:
                order += waiting.pop(after.ref, [])
    # What is left swaps content in a circle, for which no order is better than another.
    return order + [name for names in waiting.values() for name in names]


def _remove_folders(root: Path, folders: Mapping[str, FolderTransition]) -> None:
    for name in sorted(folders, reverse=True):
        if folders[name].after is None and name != "." and _is_reached_directly(root / name):
            with contextlib.suppress(OSError):  # One that holds anything else stays.
                (root / name).rmdir()


def folder_mode_at(path: Path) -> int | None:
    """Returns None unless there is a folder, reached through no link."""
    try:
        status = path.lstat()
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode) and _is_reached_directly(path):
        return stat.S_IMODE(status.st_mode)
    return None


@contextlib.contextmanager
def _writable_folders(
    root: Path, files: Mapping[str, Transition], folders: Mapping[str, FolderTransition]
) -> Iterator[None]:
    """Opens up the read-only folders that are in the way, and in the end gives every folder its mode."""
    # An edit records no modes, and must respect a folder that the user has made read-only.
    with_modes = [name for name, each in files.items() if each.after is None or each.after.mode is not None]
    involved = set(folders).union(*map(parent_folders, [*with_modes, *folders]))
    outermost_first = sorted(involved, key=lambda name: (name != ".", name))
    found = {}
    for name in outermost_first:
        mode = found[name] = folder_mode_at(root / name)
        if mode is not None and mode & stat.S_IRWXU != stat.S_IRWXU:
            with contextlib.suppress(OSError):
                (root / name).chmod(mode | stat.S_IRWXU)
    try:
        yield
    finally:
        for name in reversed(outermost_first):
            wanted, change = found[name], folders.get(name)
            # A mode that somebody else has set in the meantime stays.
            if change and change.after is not None and change.before in (None, found[name]):
                wanted = change.after
            if wanted is not None and folder_mode_at(root / name) not in (None, wanted):
                with contextlib.suppress(OSError):
                    (root / name).chmod(wanted)


def _write_change(
    path: Path, change: Transition, contents: BlobReader, run_id: str, keep_links: bool
) -> None:
    if not _is_reached_directly(path):
        raise ToolError("A link now stands where its folder was.")
    now, target = state_at(path), change.after
    if now and is_same_state(now, target):  # It is a hard link to a file that has just been written.
        return
    if not is_same_state(now, change.before):
        raise StaleFileError
    if target is None:
        if IS_WINDOWS and now and now.kind == "file":  # It does not delete a read-only file.
            path.chmod(stat.S_IWRITE)
        path.unlink()
    elif target.kind == "link":
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = temporary_beside(path, run_id)
        temporary.symlink_to(target.ref)
        try:
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    elif target.has_content_of(now):
        if target.mode is not None:
            path.chmod(target.mode)
    else:
        data, expected = contents.get(target.ref), None
        if now and now.kind == "link":
            path.unlink()
        elif now:
            expected = read_file(path)
            if digest(expected or b"") != now.ref:
                raise StaleFileError
        write_file(path, data, expected, mode=target.mode, run_id=run_id, keep_links=keep_links)


@dataclass(eq=False)
class _Without:
    """Treats the blobs that a bundle withholds as lost, so that it cannot get at ours by naming them."""

    contents: BlobReader
    withheld: Container[str]

    def get(self, name: str) -> bytes:
        if name in self.withheld:
            raise DamagedBlobError(name)
        return self.contents.get(name)


def unpack(tree: str, folder: Path, contents: BlobReader, withheld: Container[str] = ()) -> list[str]:
    """Writes a checkpoint's files into a folder that is empty or not there yet.

    Returns the paths that it had to leave out, since their blobs are lost or among the `withheld`.
    """
    contents = _Without(contents, withheld)
    entries = list(all_entries(contents, tree))
    missing = [name for name, entry in entries if entry.ref == DAMAGED]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InvalidOperationError(
                f"{folder} is not empty; choose a folder in which nothing can be lost."
            )
        room = _MAX_RESTORED_BYTES
        # Links come last, so that nothing is ever written through one.
        for name, entry in sorted(entries, key=lambda pair: pair[1].kind == "link"):
            path, permissions = folder / name, entry.mode & 0o777
            if entry.kind == "folder":
                path.mkdir(permissions | 0o700)
            elif entry.kind == "link":
                path.symlink_to(entry.ref)
            elif entry.kind == "file":
                data = content_unless_lost(contents, entry.ref)
                if data is None:
                    missing.append(name)
                    continue
                with open(path, "xb", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
                    room -= file.write(data)
                path.chmod(permissions)
            if room < 0:
                raise InvalidOperationError(
                    f"The checkpoint holds over {format_size(_MAX_RESTORED_BYTES)} of files."
                )
    except (OSError, ValueError) as error:
        raise InvalidOperationError(f"Cannot write the files into {folder}: {cause_of(error)}.") from None
    return missing
