"""What lies at a path, as a rewind knows it."""

from typing import Literal

from workbench.core.model import Frozen


class FileState(Frozen):
    # "other" is what cannot be stored: a huge file, a pipe, a device.
    kind: Literal["file", "link", "other"]
    # The digest of a file's bytes, or where a link points.
    ref: str
    # None where it was not recorded, and then the present one is kept.
    mode: int | None = None

    def has_content_of(self, other: "FileState | None") -> bool:
        return other is not None and (self.kind, self.ref) == (other.kind, other.ref)


class Transition(Frozen):
    """None stands for nothing there."""

    before: FileState | None
    after: FileState | None


class FolderTransition(Frozen):
    """A folder's mode before and after, or None where it did not exist."""

    before: int | None
    after: int | None
