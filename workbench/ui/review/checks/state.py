"""The state of one review's check, and the words for it. This module does not use Qt."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from workbench.core.event_text.checks import describe_outcome
from workbench.core.events import CheckFinished
from workbench.ui.review.diff.annotations import Annotation, diff_line_of
from workbench.ui.review.model import HunkPosition, Review
from workbench.util.text import list_names
from workbench.workspace.checks.locations import messages_in
from workbench.workspace.paths import name_in

# For each hunk, whether it is ticked, and the user's text for it.
Selection = tuple[tuple[bool, str | None], ...]


def selection_of(review: Review) -> Selection:
    choices = (choice for file in review.choices for choice in file)
    return tuple((choice.keep, choice.altered if choice.keep else None) for choice in choices)


@dataclass(eq=False)
class ReviewCheck:
    review: Review
    # What was checked, or None if that is known to be out of date.
    selection: Selection | None
    task: asyncio.Task[None] | None = None
    # What the running command has printed lately.
    live_output: str = ""
    result: CheckFinished | None = None
    # The result without the changes, if the user has asked for a comparison.
    baseline: CheckFinished | None = None
    # The files that were checked as they are on the disk, and not as they are ticked, with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    left_out_of_baseline: dict[str, str] = field(default_factory=dict)
    messages: list[Annotation] = field(default_factory=list)
    # By file, the texts of the messages that the folder gives without the changes.
    baseline_messages: set[tuple[int | None, str]] = field(default_factory=set)

    @property
    def is_running(self) -> bool:
        return self.task is not None and not self.task.done()

    @property
    def is_stale(self) -> bool:
        return self.selection != selection_of(self.review)

    @property
    def has_failed(self) -> bool:
        """Whether the changes as they are ticked now are known to fail."""
        return self.result is not None and self.result.has_failed and not self.is_stale

    @property
    def annotations(self) -> list[Annotation]:
        is_stale = self.is_stale
        annotations = []
        for message in self.messages:
            if is_stale:
                message = message._replace(kind="old_message", heading="From a check that is out of date")
            elif (message.file, message.text) in self.baseline_messages:
                message = message._replace(
                    kind="old_message", heading="The check says this without the changes too"
                )
            annotations.append(message)
        return annotations

    @property
    def status(self) -> tuple[str, str]:
        """The line that says how the check stands, and the role of its label."""
        result = self.result
        if result is None and not self.is_running:
            return "The check was stopped.", "muted"
        if result is None:
            what = "the ticks as they were" if self.is_stale else "the ticked changes"
            return f"Checking {what}…", "muted"
        if result.outcome == "not_run":
            return f"The check could not be run. {result.output}", "error"
        outcome = describe_outcome(result)
        if self.is_stale:
            return f"Out of date. Before the latest changes, the check {outcome}.", "warning"
        when = " when the agent finished" if result.subject == "exchange" else ""
        return f"The check {outcome}{when}.", "error" if result.has_failed else "success"

    @property
    def details(self) -> str:
        sentences = []
        if self.has_failed:
            if self.is_running:
                sentences.append("Checking without these changes…")
            elif self.baseline:
                sentences.append(describe_comparison(self.baseline))
        if left_out := self.left_out_of_baseline | self.left_out:
            names = list_names([f"{name} ({reason})" for name, reason in left_out.items()])
            sentences.append(f"Checked as on the disk, whatever the ticks: {names}.")
        return " ".join(sentences)

    @property
    def output(self) -> str:
        if self.result is None:
            return self.live_output
        text = f"$ {self.result.command}\n{self.result.output}"
        if self.baseline and self.baseline.has_failed and not self.is_stale:
            text = f"Without the changes:\n{self.baseline.output}\n\nWith the ticked changes:\n{text}"
        return text


def describe_comparison(baseline: CheckFinished) -> str:
    if baseline.outcome == "passed":
        return "It passes without these changes."
    if baseline.has_failed:
        return "It also fails without these changes."
    return f"Without these changes it {describe_outcome(baseline)}."


def messages_for(result: CheckFinished, review: Review, folder: Path) -> list[Annotation]:
    """Return what the output says about lines of the review's files. This reads the disk."""
    files = {name_in(folder, Path(change.proposal.path)): file for file, change in enumerate(review.changes)}
    annotations = []
    for name, number, text in messages_in(result.output, folder, files):
        file = files[name]
        change = review.changes[file]
        line = None
        if change.proposal.view == "text" and not change.proposal.is_described:
            line = diff_line_of(change, _added_lines(review, file), number - 1)
        heading = "From the check" if line else f"From the check, on line {number}"
        annotations.append(
            Annotation("message" if result.has_failed else "old_message", file, line, heading, text)
        )
    return annotations


def _added_lines(review: Review, file: int) -> list[int | None]:
    counts: list[int | None] = []
    for hunk, choice in enumerate(review.choices[file]):
        _, indexes = review.new_lines(HunkPosition(file, hunk))
        counts.append(len(indexes) if choice.keep else None)
    return counts


def describe_selection(review: Review) -> str:
    """Tell the model which of its changes the check ran on."""
    left_out = []
    edited = []
    for position in review.positions:
        place = f"{review.changes[position.file].proposal.name}:{review.hunk(position).old_start + 1}"
        if not review.choice(position).keep:
            left_out.append(place)
        elif review.choice(position).altered is not None:
            edited.append(place)
    text = "I ran the check on a copy of the folder that had your changes"
    if left_out:
        text += f", except for those at {list_names(left_out)}"
    if edited:
        text += f", with my own edits at {list_names(edited)}"
    return f"{text}."
