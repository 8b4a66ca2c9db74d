"""Describes the events of checks and of reviews by a subagent."""

from collections.abc import Callable
from typing import Any

from workbench.core import events as ev
from workbench.util.text import format_duration, one_line, pluralize

_SUBJECTS = {
    "review": "The check of the ticked changes",
    "folder": "The check of the folder as it is",
    "exchange": "The check",
    "checkpoint": "The check of a checkpoint",
}


def describe_outcome(check: ev.CheckFinished) -> str:
    """Returns words that can follow "the check", such as "passed in 2 s"."""
    duration = format_duration(check.seconds)
    match check.outcome:
        case "passed":
            return f"passed in {duration}"
        case "failed":
            return f"failed with exit code {check.exit_code}"
        case "timeout":
            return f"reached its time limit after {duration}"
        case "stopped":
            return "was stopped"
    return "was not run"


def _describe_check(event: ev.CheckFinished) -> str:
    line = f"{_SUBJECTS[event.subject]} {describe_outcome(event)}"
    if event.outcome == "not_run":
        return f"{line}. {event.output}"
    return f"{line}: {one_line(event.command)}"


def _describe_bisect(event: ev.BisectFinished) -> str:
    if event.step:
        return f"The check first fails after {event.step.description}."
    if event.outcome == "fails_at_start":
        return "The check already fails on the files that the run began with."
    return "The check passes on the files as the run left them, so none of its steps broke it."


def _describe_review(event: ev.ReviewFinished) -> str:
    if event.findings:
        return f"The reviewer left {pluralize(len(event.findings), 'finding')} in Changes."
    return f"The reviewer named no line of the changes. It said: {event.answer}"


CHECK_EVENT_LINES: dict[type[ev.Event], Callable[[Any], str]] = {
    ev.CheckRunning: lambda e: f"Running the check: {e.text}",
    ev.CheckFinished: _describe_check,
    ev.BisectFinished: _describe_bisect,
    ev.ReviewFinished: _describe_review,
}
