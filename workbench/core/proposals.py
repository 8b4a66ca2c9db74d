"""Defines proposals, which say what a call would do, and the user's answers to them."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from workbench.core.base_model import FrozenModel, optional
from workbench.core.file_state import FolderTransition, Transition, blobs_in
from workbench.core.rules import Scope


class Hunk(FrozenModel):
    """Lines `old_start:old_end` become lines `new_start:new_end`. Both count from 0."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int
    call_ids: tuple[str, ...] = ()


class FileProposal(FrozenModel):
    # Where the bytes go: absolute, with links resolved.
    path: str
    # How the user knows the file, and the link that led to it, if any.
    name: str
    via: str | None = optional()
    # Digests of blobs. A new file has no `before`.
    before: str | None
    after: str
    encoding: str
    # Whether hunks count lines of the file or lines of a notebook's cells.
    view: Literal["text", "cells"] = "text"
    hunks: tuple[Hunk, ...]
    # Whether the lines only describe the file, as they do for a link or a binary file.
    is_described: bool = False


class CommandPreview(FrozenModel):
    """What a command, or an ACP agent, did over an overlay of the folder. Paths are relative to it."""

    command: str
    output: str
    # None when it reached its time limit.
    exit_code: int | None
    directory: str
    files: dict[str, Transition]
    folders: dict[str, FolderTransition]
    # By path, why what it did there cannot be applied.
    dropped: dict[str, str]
    # If the changes are those of an ACP agent's turn, these are its name and the files whose changes clash
    # with what the user saved meanwhile. Applying such a file replaces the user's lines.
    agent: str | None = optional()
    clashes: tuple[str, ...] | None = optional()


class EditProposal(FrozenModel):
    kind: Literal["edit"] = "edit"
    files: tuple[FileProposal, ...]
    # The field's name is part of the stored format.
    rehearsal: CommandPreview | None = optional()

    def blob_names(self) -> Iterator[str]:
        for file in self.files:
            yield from filter(None, (file.before, file.after))
        if self.rehearsal:
            yield from blobs_in(self.rehearsal.files)


class ActionProposal(FrozenModel):
    """A proposal for anything but an edit, such as a command."""

    kind: Literal["action"] = "action"
    title: str
    # The exact command or path, and anything else that decides what will happen.
    text: str
    details: dict[str, str] = Field(default_factory=dict)
    verb: str = "Allow"
    # What the model says that the call is for. Nothing checks that.
    description: str | None = optional()
    # The argument that `text` is, if the user may alter it.
    alterable: str | None = optional()
    # The stretches of `text` that need an answer, and the rules that "always allow" would save.
    marks: tuple[tuple[int, int], ...] = ()
    rules: tuple[str, ...] = ()
    # For a command: where it starts, and why it cannot be previewed, or "" if it can.
    directory: str | None = optional()
    no_preview: str | None = optional()
    # What the user is asked about. The text of a plan is Markdown.
    about: Literal["call", "plan", "trust", "pause", "question", "setup", "failed setup", "check"] = "call"
    choices: tuple[str, ...] = ()


Proposal = Annotated[EditProposal | ActionProposal, Field(discriminator="kind")]


class Choice(FrozenModel):
    """The user's decision on one hunk."""

    keep: bool = True
    # Replaces the hunk's new lines.
    altered: str | None = optional()
    note: str = ""


# The modes in which an accepted plan can be carried out.
ModeAfterPlan = Literal["ask", "edits", "auto"]


class Answer(FrozenModel):
    approved: bool
    note: str = ""
    # By file, then by hunk. Left empty, every hunk is kept.
    choices: tuple[tuple[Choice, ...], ...] = ()
    # Replaces the text of an action.
    altered: str | None = optional()
    # Where to save the rules that were offered.
    always: Scope | None = optional()
    # Instead of an approval or a denial: preview the command, then ask again.
    preview: bool = False
    # Instead of applying a preview's changes: drop them, and run its command in the folder itself.
    runs_for_real: bool | None = optional()
    # The mode that the run goes on in, if this accepts a plan.
    mode: ModeAfterPlan | None = optional()

    @property
    def is_denial(self) -> bool:
        return not (self.approved or self.preview or self.runs_for_real)

    @property
    def notes(self) -> list[str]:
        """What the user has written to the model: the notes on hunks, and then the one on the whole."""
        notes = [choice.note for file in self.choices for choice in file]
        return [note for note in (*notes, self.note) if note]

    def choices_for(self, index: int, file: FileProposal) -> list[Choice]:
        """Returns a choice for each hunk of that file. A denial keeps none."""
        choices = self.choices[index] if self.choices else [Choice()] * len(file.hunks)
        return [choice if self.approved else Choice(keep=False, note=choice.note) for choice in choices]
