"""A proposed change to one file. The review shows it and the write comes from it, so they cannot differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from workbench.core.errors import ToolError
from workbench.core.proposals import Choice, FileProposal, Hunk
from workbench.workspace.checkpoints.tree import BlobReader
from workbench.workspace.files import check_editable_size, digest
from workbench.workspace.text.diff import StepTracker
from workbench.workspace.text.notebook import HEADER, Notebook
from workbench.workspace.text.shown_lines import is_notebook
from workbench.workspace.text.text_file import TextFile, line_ending_of, rewrite


@dataclass(frozen=True)
class FileChange:
    proposal: FileProposal
    before: bytes | None
    after: bytes
    # The lines that the hunks count.
    old: list[str]
    new: list[str]
    file: TextFile

    @classmethod
    def propose(
        cls,
        path: str,
        name: str,
        via: str | None,
        encoding: str,
        before: bytes | None,
        steps: dict[str, bytes],
    ) -> "FileChange":
        """Builds the change from `steps`, which holds the file's bytes after each call, by call id."""
        builder = ChangeBuilder(path, name, via, encoding, before)
        for call_id, data in steps.items():
            builder.add(call_id, data)
        return builder.build()

    @classmethod
    def stored(cls, proposal: FileProposal, contents: BlobReader) -> "FileChange":
        before = None if proposal.before is None else contents.get(proposal.before)
        after = contents.get(proposal.after)
        file = TextFile.decode(before or b"", proposal.encoding)
        old, new = file.lines, file.lines_in(after)
        if proposal.view == "cells":
            old, new = Notebook("".join(old)).lines, Notebook("".join(new)).lines
        return cls(proposal, before, after, old, new, file)

    def replacement(self, hunk: Hunk, choice: Choice) -> list[str]:
        """Returns the lines that replace the hunk's old ones if it is kept."""
        proposed = self.new[hunk.new_start : hunk.new_end]
        if choice.altered is None:
            return proposed
        text = choice.altered
        if text and not line_ending_of(text) and hunk.old_end < len(self.old):
            text += "\n"
        newline = "\n" if self.proposal.view == "cells" else self.file.newline_near(hunk.old_start)
        lines = rewrite(proposed, text, newline)
        untouched = set(proposed)
        self.file.check_can_hold("".join(line for line in lines if line not in untouched))
        return lines

    def result(self, choices: Sequence[Choice]) -> bytes | None:
        """Returns the file's bytes, given one choice for each hunk, or None if a new file is declined."""
        if not any(choice.keep for choice in choices):
            return self.before
        if all(choice.keep and choice.altered is None for choice in choices):
            return self.after
        lines: list[str] = []
        done = 0
        for hunk, choice in zip(self.proposal.hunks, choices, strict=True):
            if choice.keep:
                lines += self.old[done : hunk.old_start] + self.replacement(hunk, choice)
                done = hunk.old_end
        lines += self.old[done:]
        if self.proposal.view == "cells":
            proposed = Notebook("".join(self.file.lines_in(self.after)))
            lines = [Notebook("".join(self.file.lines)).with_lines(lines, proposed.cells)]
        data = self.file.encode(lines)
        check_editable_size(self.proposal.name, len(data))
        return data


class ChangeBuilder:
    """Builds a file's change call by call, so that the versions in between need not be kept."""

    def __init__(self, path: str, name: str, via: str | None, encoding: str, before: bytes | None) -> None:
        self._path, self._name, self._via, self._before = path, name, via, before
        self._file = TextFile.decode(before or b"", encoding)
        self._tracker = StepTracker(self._file.lines)
        # Whether a notebook can be shown as cells depends on all its versions.
        self._notebook_versions = [self._file.lines]
        self.call_ids: list[str] = []
        self.content = before

    def add(self, call_id: str, data: bytes) -> None:
        """Takes the file's bytes after one more call."""
        lines = self._file.lines_in(data)
        self._tracker.add(lines)
        if is_notebook(self._name):
            self._notebook_versions.append(lines)
        self.call_ids.append(call_id)
        self.content = data

    def build(self) -> FileChange:
        before, after, tracker = self._before, self.content or b"", self._tracker
        old, new = tracker.first, tracker.latest
        view: Literal["text", "cells"] = "text"
        if is_notebook(self._name) and (cells := _as_cells(self._notebook_versions)):
            view, old, new = "cells", cells[0], cells[-1]
            tracker = StepTracker(_tied_to_cells(old))
            for lines in cells[1:]:
                tracker.add(_tied_to_cells(lines))
        hunks = [
            Hunk(
                old_start=old_start,
                old_end=old_end,
                new_start=new_start,
                new_end=new_end,
                call_ids=tuple(self.call_ids[step] for step in sorted(made_by)),
            )
            for (old_start, old_end, new_start, new_end), made_by in tracker.spans()
        ]
        if before is None and not hunks:  # A new, empty file still needs something to tick.
            hunks = [Hunk(old_start=0, old_end=0, new_start=0, new_end=0, call_ids=tuple(self.call_ids))]
        proposal = FileProposal(
            path=self._path,
            name=self._name,
            via=self._via,
            before=None if before is None else digest(before),
            after=digest(after),
            encoding=self._file.encoding,
            view=view,
            hunks=tuple(hunks),
        )
        return FileChange(proposal, before, after, old, new, self._file)


def _tied_to_cells(lines: list[str]) -> list[str]:
    """Prefixes each line with its cell's header, so that no hunk moves text between cells."""
    tied = []
    header = ""
    for line in lines:
        if line.startswith(HEADER):
            header = line
        tied.append(header + line)
    return tied


def _as_cells(versions: list[list[str]]) -> list[list[str]] | None:
    """Returns each version as the text of its cells, or None if that would hide a part of the change."""
    try:
        notebooks = [Notebook("".join(lines)) for lines in versions]
        rebuilt = notebooks[0].with_lines(notebooks[-1].lines, notebooks[-1].cells)
    except ToolError:
        return None
    known = {cell.header for cell in notebooks[0].cells}
    added = [cell.content for cell in notebooks[-1].cells if cell.header not in known]
    hides_something = any(
        cell.get(key) for cell in added for key in cell.keys() - {"cell_type", "id", "source"}
    )
    if hides_something or rebuilt != "".join(versions[-1]):
        return None
    return [notebook.lines for notebook in notebooks]
