"""Events about the project's check, the search for the step that broke it, and a reviewer's findings."""

from collections.abc import Iterator
from typing import Literal

from workbench.core.base_model import FrozenModel, optional
from workbench.core.events.base import Event

# What a check ran on: the ticked hunks of a review, the folder as it is, the folder at the end of an
# exchange, or one of the run's checkpoints. All but "exchange" run on an overlay.
CheckSubject = Literal["review", "folder", "exchange", "checkpoint"]
CheckOutcome = Literal["passed", "failed", "timeout", "stopped", "not_run"]


class CheckRunning(Event):
    """The check at the end of an exchange has begun."""

    type: Literal["check.running"] = "check.running"
    # The command.
    text: str


class CheckFinished(Event):
    type: Literal["check.finished"] = "check.finished"
    subject: CheckSubject
    command: str
    outcome: CheckOutcome
    # None unless the command ended by itself.
    exit_code: int | None
    # What it printed, or why it was not run.
    output: str
    seconds: float = 0
    sandboxed: bool = True
    # At the end of an exchange, this identifies the files that it left behind.
    tree: str | None = optional()

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("failed", "timeout")

    def searchable_texts(self) -> Iterator[str]:
        yield self.output


class BreakingStep(FrozenModel):
    """The step of a run after which the check first fails."""

    # The first checkpoint that has the step's changes.
    checkpoint: int
    # The call, and the `seq` of its result. These are None for a change that no call made.
    call_id: str | None
    result_seq: int | None
    description: str


class BisectFinished(Event):
    type: Literal["bisect.finished"] = "bisect.finished"
    command: str
    outcome: Literal["found", "fails_at_start", "passes_at_end"]
    step: BreakingStep | None = optional()
    # How often the check ran, and the `seq` of the result that shows the outcome.
    checks: int
    evidence: int


class Finding(FrozenModel):
    path: str
    # The first of the lines that it is about, from 1, and their text.
    line: int
    lines: tuple[str, ...]
    text: str


class ReviewFinished(Event):
    """A subagent has reviewed the run's changes, at the user's request."""

    type: Literal["review.finished"] = "review.finished"
    findings: tuple[Finding, ...]
    # All that it wrote.
    answer: str

    def searchable_texts(self) -> Iterator[str]:
        yield self.answer
