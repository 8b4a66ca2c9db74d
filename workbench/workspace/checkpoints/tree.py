"""Stores a folder's state as a tree of content-addressed listings, which share unchanged subfolders."""

import json
import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol

from workbench.core.errors import DamagedBlobError, StorageError

MAX_DEPTH = 100
# A stored tree can name one subtree many times, so its size says nothing of what it unfolds to.
MAX_ENTRIES = 500_000
DAMAGED = "its checkpoint is damaged"


class BlobReader(Protocol):
    def get(self, name: str) -> bytes: ...

    def __hash__(self) -> int: ...


class BlobWriter(Protocol):
    def put(self, data: bytes) -> str: ...


class BlobStore(BlobReader, BlobWriter, Protocol):
    pass


class TreeEntry(NamedTuple):
    kind: Literal["file", "link", "folder", "skipped"]
    # The digest of a file or of a folder's listing, where a link points, or why it was skipped.
    ref: str
    mode: int = 0
    # A file's size. For what was skipped, its time, so that a change to it can at least be told.
    size: int = 0


def content_unless_lost(contents: BlobReader, name: str) -> bytes | None:
    try:
        return contents.get(name)
    except DamagedBlobError:
        return None


def put_listing(contents: BlobWriter, entries: dict[str, TreeEntry]) -> str:
    return contents.put(json.dumps(entries, sort_keys=True, separators=(",", ":")).encode())


def is_plain_name(name: str) -> bool:
    """Says whether writing to that name stays in its folder, and out of a repository's own files."""
    separators = {"/", os.sep, "\0"} | ({":"} if os.name == "nt" else set())
    return name.lower() not in ("", ".", "..", ".git") and separators.isdisjoint(name)


def get_listing(contents: BlobReader, digest: str) -> dict[str, TreeEntry]:
    try:
        entries = {name: TreeEntry(*fields) for name, fields in json.loads(contents.get(digest)).items()}
        if all(
            (e.kind == "skipped" or is_plain_name(name)) and tuple(map(type, e)) == (str, str, int, int)
            for name, e in entries.items()
        ):
            return entries
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    raise StorageError(f"The checkpoint listing {digest[:12]} is damaged or names a path outside its folder.")


def _readable(contents: BlobReader, entry: TreeEntry | None) -> tuple[TreeEntry | None, dict[str, TreeEntry]]:
    """Returns an entry with its listing. A folder whose listing is damaged counts as skipped."""
    if entry is None or entry.kind != "folder":
        return entry, {}
    try:
        return entry, get_listing(contents, entry.ref)
    except DamagedBlobError:
        return TreeEntry("skipped", DAMAGED, entry.mode), {}


def is_skipped(entry: TreeEntry | None) -> bool:
    return entry is not None and entry.kind == "skipped"


def differences(
    contents: BlobReader, before: str | None, after: str | None
) -> Iterator[tuple[str, TreeEntry | None, TreeEntry | None]]:
    """Yields each path that differs between two trees, a folder before its content.

    What lies inside a skipped folder is not known. The root, ".", is yielded only if it is damaged.
    """
    roots = [TreeEntry("folder", digest) if digest else None for digest in (before, after)]
    pending = [(".", roots[0], roots[1])] if before != after else []
    visited = 0
    while pending:
        path, old, new = pending.pop()
        (old, old_listing), (new, new_listing) = _readable(contents, old), _readable(contents, new)
        is_known = not is_skipped(old) and not is_skipped(new)
        if path != "." or not is_known:
            yield path, old, new
        if not is_known or not (old_listing or new_listing):
            continue
        prefix = "" if path == "." else f"{path}/"
        visited += len(old_listing) + len(new_listing)
        if visited > 2 * MAX_ENTRIES or prefix.count("/") > MAX_DEPTH:
            raise StorageError(
                f"A checkpoint holds over {MAX_ENTRIES:,} files or {MAX_DEPTH} levels of folders."
            )
        for name in sorted(old_listing.keys() | new_listing.keys(), reverse=True):
            if old_listing.get(name) != new_listing.get(name):
                pending.append((prefix + name, old_listing.get(name), new_listing.get(name)))


# Looking up each of a big folder's files must not read its listing each time. A listing never changes.
@lru_cache(maxsize=32)
def _remembered_listing(contents: BlobReader, digest: str) -> dict[str, TreeEntry]:
    return get_listing(contents, digest)


def entry_at(contents: BlobReader, tree: str, path: str) -> TreeEntry | None:
    """Returns the entry of a path, or that of the skipped folder in which it lies."""
    entry: TreeEntry | None = TreeEntry("folder", tree)
    for name in path.split("/"):
        if entry is None or is_skipped(entry):
            break
        try:
            listing = _remembered_listing(contents, entry.ref) if entry.kind == "folder" else {}
        except DamagedBlobError:
            return TreeEntry("skipped", DAMAGED, entry.mode)
        entry = listing.get(name)
    return entry


def all_entries(contents: BlobReader, digest: str) -> Iterator[tuple[str, TreeEntry]]:
    return ((path, entry) for path, _, entry in differences(contents, None, digest) if entry)


def add_blobs_of(contents: BlobReader, digest: str, found: set[str], listings: set[str]) -> None:
    """Adds the digests of the tree's listings and files. Those in `listings` are not read again."""
    pending = [digest]
    while pending:
        if (current := pending.pop()) not in listings:
            listings.add(current)
            found.add(current)
            entries = _readable(contents, TreeEntry("folder", current))[1].values()
            found.update(entry.ref for entry in entries if entry.kind == "file")
            pending += [entry.ref for entry in entries if entry.kind == "folder"]
