"""Describes what is at a path, and how it changes, for checkpoints and undo."""

from collections.abc import Iterator, Mapping
from typing import Literal

from workbench.core.base_model import FrozenModel


class FileState(FrozenModel):
    # "other" is what cannot be stored: a huge file, a pipe, a device.
    kind: Literal["file", "link", "other"]
    # The digest of a file's bytes, or where a link points.
    ref: str
    # None where it was not recorded, and then the present one is kept.
    mode: int | None = None

    def has_content_of(self, other: "FileState | None") -> bool:
        return other is not None and (self.kind, self.ref) == (other.kind, other.ref)


# What is to lie at each path: a known state, bytes that were put together from hunks, or None for no file.
FileVersions = Mapping[str, FileState | bytes | None]


def is_same_state(a: FileState | None, b: FileState | None) -> bool:
    """Compares two states. A mode that was not recorded matches any."""
    if a is None or b is None:
        return a is b
    return a.has_content_of(b) and (a.mode == b.mode or None in (a.mode, b.mode))


class Transition(FrozenModel):
    """A file's state before and after a change. None means that there is no such file."""

    before: FileState | None
    after: FileState | None


class FolderTransition(FrozenModel):
    """A folder's mode before and after, or None where it did not exist."""

    before: int | None
    after: int | None


def blobs_in(files: Mapping[str, Transition]) -> Iterator[str]:
    for change in files.values():
        for state in (change.before, change.after):
            if state and state.kind == "file":
                yield state.ref
