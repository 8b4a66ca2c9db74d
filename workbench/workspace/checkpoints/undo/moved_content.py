"""Keeps an undo from removing content that a run has moved, unless it also puts that content back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from workbench.core.errors import StorageError, ToolError
from workbench.core.file_state import FileState
from workbench.workspace.checkpoints.tree import BlobReader
from workbench.workspace.checkpoints.undo.undo_types import Step, Undo, UndoPlan
from workbench.workspace.files import EMPTY_FILE

# A few short lines, such as an import, turn up in another file by chance.
_TELLING_BYTES = 40


def _content_of(state: FileState | None) -> str | None:
    return state.ref if state and state.kind == "file" and state.ref != EMPTY_FILE else None


class _Moves:
    """Follows content from file to file, through the steps in their order."""

    def __init__(self, steps: Sequence[Step]) -> None:
        # For each path, the paths that its content came from, and why it may be an only copy.
        self.sources: dict[str, set[str]] = {}
        self.only_copies: dict[str, str] = {}
        # The same for content that has left a file, by its digest.
        self._sources_of_content: dict[str, set[str]] = {}
        self._only_copies_of_content: dict[str, str] = {}
        for step in steps:
            self._follow(step)

    def _follow(self, step: Step) -> None:
        arrived = {_content_of(change.after) for change in step.files.values()}
        consumed = ""
        for path, change in step.files.items():
            if content := _content_of(change.before):
                self._sources_of_content.setdefault(content, set()).update({path}, self.sources.get(path, ()))
                if reason := self.only_copies.get(path):
                    self._only_copies_of_content[content] = reason
                    if step.command and change.after is None and content not in arrived:
                        consumed = reason  # The command may have turned it into any of the files it wrote.
        for path, change in step.files.items():
            if change.after is None:
                self.sources.pop(path, None)
                self.only_copies.pop(path, None)
            elif content := _content_of(change.after):
                self.sources.setdefault(path, set()).update(self._sources_of_content.get(content, ()))
                reason = step.only_copies.get(path) or self._only_copies_of_content.get(content) or consumed
                if reason:
                    self.only_copies[path] = reason


def protect_moved_content(
    plan: UndoPlan, undos: dict[str, Undo], steps: Sequence[Step], blobs: BlobReader
) -> None:
    """Turns each undo that would discard moved content, or an only copy, into a conflict."""
    moves = _Moves(steps)
    discarding = [
        path for path, undo in undos.items() if _content_of(undo.now) not in (None, _content_of(undo.target))
    ]
    moved_to: dict[str, set[str]] = {}
    for path in discarding:
        if not undos[path].conflict and path in moves.only_copies:
            undos[path] = replace(undos[path], conflict=moves.only_copies[path])
        for source in moves.sources.get(path, ()):
            moved_to.setdefault(source, set()).add(path)

    unrestored = [*sorted(plan.impossible), *(path for path, undo in undos.items() if undo.conflict)]
    if not unrestored:
        return
    lines = _MovedLines(plan, [undos[path] for path in discarding if not undos[path].conflict], steps, blobs)
    for source in unrestored:  # The list grows, since each new conflict can strand more content.
        holders = moved_to.get(source, set())
        if source in undos:
            holders = holders | lines.holders_of(undos[source])
        for path in sorted(holders):
            if not undos[path].conflict:
                undos[path] = replace(
                    undos[path], conflict=f"holds what was in {source}, which is not restored"
                )
                unrestored.append(path)


class _MovedLines:
    """Finds lines that left one file and are now in another, as after a refactoring or `cat a >> b`."""

    def __init__(
        self, plan: UndoPlan, undos: Sequence[Undo], steps: Sequence[Step], blobs: BlobReader
    ) -> None:
        self._plan, self._blobs = plan, blobs
        self._earlier_states: dict[str, set[FileState]] = {}
        for step in steps:
            for path, change in step.files.items():
                if change.before:
                    self._earlier_states.setdefault(path, set()).add(change.before)
        # For each line that an undo would discard, the files that have it.
        self._discarded_from: dict[bytes, list[str]] = {}
        for undo in undos:
            for line in self._lines(undo, undo.now) - self._lines(undo, undo.target):
                self._discarded_from.setdefault(line, []).append(undo.path)

    def _lines(self, undo: Undo, state: FileState | None) -> set[bytes]:
        if state is None or state.kind != "file":
            return set()
        try:
            data = self._plan.bytes_of(state, undo.path, undo.now, self._blobs)
        except (OSError, ToolError, StorageError):
            return set()
        return {line.strip() for line in data.splitlines()}

    def holders_of(self, unrestored: Undo) -> set[str]:
        """Returns the files whose undo would discard what this file once held and holds no more."""
        stranded: set[bytes] = set()
        for state in self._earlier_states.get(unrestored.path, ()):
            stranded |= self._lines(unrestored, state)
        stranded -= self._lines(unrestored, unrestored.now)
        held: Counter[str] = Counter()
        for line in stranded:
            for path in self._discarded_from.get(line, ()):
                held[path] += len(line)
        enough = min(_TELLING_BYTES, sum(map(len, stranded)) / 2)
        return {path for path, byte_count in held.items() if byte_count and byte_count >= enough}
