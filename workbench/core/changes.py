"""Describes a run's changes as a whole: which of them are meant, and how large they are."""

from enum import StrEnum

from workbench.core.base_model import FrozenModel, optional
from workbench.util.text import pluralize


class ChangesScope(StrEnum):
    """Selects the changes that the Changes view shows."""

    # What the run has changed and nobody has committed yet.
    RUN = "run"
    RUN_WITH_COMMITS = "run-with-commits"
    # What the run did for one prompt.
    PROMPT = "prompt"
    # What one command did.
    COMMAND = "command"
    # Everything in the working folder that differs from git's HEAD, whoever changed it.
    UNCOMMITTED = "uncommitted"


class ChangeCount(FrozenModel):
    files: int
    # The lines are not counted in a very large change.
    added: int | None = optional()
    removed: int | None = optional()

    @property
    def lines_text(self) -> str:
        """The lines, as in "+61 -4", or the files if the lines are not known."""
        if self.added is None or self.removed is None:
            return pluralize(self.files, "file")
        return f"+{self.added:,} -{self.removed:,}"

    def __str__(self) -> str:
        if self.added is None:
            return self.lines_text
        return f"{pluralize(self.files, 'file')}, {self.lines_text}"
