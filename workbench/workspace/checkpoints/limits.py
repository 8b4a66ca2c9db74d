"""Chooses what a checkpoint covers when a folder holds too much. Source files win over bulk data."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from workbench.util.text import format_size
from workbench.workspace.files import MAX_EDITABLE_BYTES

# Stored listings have no other mark for what a limit has left out, so these words are part of the format.
PAST_A_LIMIT = "past the limit of"

# A file that git tracks ranks like an untracked one that is this many times smaller.
_TRACKED_ADVANTAGE = 100
# New source files are not tracked yet, so tracked ones never take all the room.
_UNTRACKED_SHARE = 0.1


@dataclass(frozen=True)
class CheckpointLimits:
    file_bytes: int = MAX_EDITABLE_BYTES
    total_bytes: int = 1_000_000_000
    files: int = 80_000
    seconds: float = 30

    @property
    def past_files(self) -> str:
        return f"{PAST_A_LIMIT} {self.files:,} files"

    @property
    def past_bytes(self) -> str:
        return f"{PAST_A_LIMIT} {format_size(self.total_bytes)}"

    @property
    def past_time(self) -> str:
        return f"{PAST_A_LIMIT} {self.seconds:g} s"


class Candidate(NamedTuple):
    """A file that a checkpoint would cover if there were no limits."""

    prefix: str
    name: str
    size: int
    is_tracked: bool = False

    @property
    def path(self) -> str:
        return self.prefix + self.name


class FolderFiles(NamedTuple):
    """The files of one folder, the smallest first. A big project's limits are applied folder by folder."""

    prefix: str
    tracked: list[str]
    untracked: list[str]
    sizes: dict[str, int]
    total_bytes: int

    @classmethod
    def of(cls, prefix: str, sizes: dict[str, int], tracked_paths: Container[str]) -> Self:
        tracked, untracked = [], []
        for name in sorted(sizes, key=lambda name: (sizes[name], name)):
            if prefix + name in tracked_paths:
                tracked.append(name)
            else:
                untracked.append(name)
        return cls(prefix, tracked, untracked, sizes, sum(sizes.values()))


def by_priority(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Sorts small and tracked files to the front."""

    def rank(candidate: Candidate) -> float:
        if candidate.is_tracked:
            return candidate.size / _TRACKED_ADVANTAGE
        return candidate.size

    return sorted(candidates, key=rank)


def past_the_limits(folders: Sequence[FolderFiles], limits: CheckpointLimits) -> dict[str, dict[str, str]]:
    """Returns the files to leave out, by folder and name, each with the limit that it is past.

    The earlier a folder comes in `folders`, the likelier its files are to be covered.
    """
    untracked_count = sum(len(folder.untracked) for folder in folders)
    reserved = min(untracked_count, int(limits.files * _UNTRACKED_SHARE))
    tracked_room = min(sum(len(folder.tracked) for folder in folders), limits.files - reserved)
    untracked_room = limits.files - tracked_room
    left_out: dict[str, dict[str, str]] = {}
    covered_bytes, reason = 0, limits.past_files
    for folder in folders:
        names = folder.tracked[tracked_room:] + folder.untracked[untracked_room:]
        tracked_room = max(tracked_room - len(folder.tracked), 0)
        untracked_room = max(untracked_room - len(folder.untracked), 0)
        if names:
            left_out[folder.prefix] = dict.fromkeys(names, reason)
        if len(names) < len(folder.sizes):
            covered_bytes += folder.total_bytes - sum(folder.sizes[name] for name in names)
    if covered_bytes > limits.total_bytes:
        _leave_out_largest(folders, limits, left_out)
    return left_out


def _leave_out_largest(
    folders: Sequence[FolderFiles], limits: CheckpointLimits, left_out: dict[str, dict[str, str]]
) -> None:
    """Adds files to `left_out` until the others fit the limit of bytes."""
    candidates = [
        Candidate(folder.prefix, name, folder.sizes[name], is_tracked)
        for folder in folders
        for names, is_tracked in ((folder.tracked, True), (folder.untracked, False))
        for name in names
        if name not in left_out.get(folder.prefix, ())
    ]
    room, reason = limits.total_bytes, limits.past_bytes
    for candidate in by_priority(candidates):
        if candidate.size <= room:
            room -= candidate.size
        else:
            left_out.setdefault(candidate.prefix, {})[candidate.name] = reason
