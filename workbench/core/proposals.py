"""What a call would do, and what the user makes of it."""

from typing import Annotated, Literal

from pydantic import Field

from workbench.core.model import Frozen, optional


class Hunk(Frozen):
    """Lines `old_start:old_end` become lines `new_start:new_end`. Both count from 0."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int
    call_ids: tuple[str, ...] = ()


class FileProposal(Frozen):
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


class EditProposal(Frozen):
    kind: Literal["edit"] = "edit"
    files: tuple[FileProposal, ...]


class ActionProposal(Frozen):
    """Anything but an edit, such as a command."""

    kind: Literal["action"] = "action"
    title: str
    # The exact command or path, and anything else that decides what will happen.
    text: str
    details: dict[str, str] = Field(default_factory=dict)
    verb: str = "Allow"


Proposal = Annotated[EditProposal | ActionProposal, Field(discriminator="kind")]


class Choice(Frozen):
    """The user's word on one hunk."""

    keep: bool = True
    # Replaces the hunk's new lines.
    altered: str | None = optional()
    note: str = ""


class Answer(Frozen):
    approved: bool
    note: str = ""
    # By file, then by hunk. Left empty, every hunk is kept.
    choices: tuple[tuple[Choice, ...], ...] = ()

    def choices_for(self, index: int, file: FileProposal) -> list[Choice]:
        """One choice a hunk of that file. A denial keeps none."""
        choices = self.choices[index] if self.choices else [Choice()] * len(file.hunks)
        return [choice if self.approved else Choice(keep=False, note=choice.note) for choice in choices]
