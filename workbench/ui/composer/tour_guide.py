"""The hints that tell the user what to try at each step of the tour."""

from typing import NamedTuple

from workbench.ui.controllers.open_runs import OpenRuns

# Maps each action that a hint can offer to the label of its button.
HINT_BUTTONS = {
    "run-check": "Check",
    "preview": "Preview changes",
    "show-timeline": "Timeline",
    "rewind": "Rewind…",
    "new-run": "New run",
}


class TourHint(NamedTuple):
    text: str = ""
    # The keys of `HINT_BUTTONS` to show beside the text.
    actions: tuple[str, ...] = ()


def tour_hint(open_runs: OpenRuns) -> TourHint:
    """Return the hint for the tour's current step. It is empty if there is nothing to suggest."""
    current = open_runs.current
    if not current.is_tour or current.summary is None:
        return TourHint()
    review = current.review
    if review and review.is_question and review.preview:
        return TourHint(
            "The command ran in a sandbox, on a copy of the folder. Only what you apply is written."
        )
    if review and review.is_question and review.changes and not current.checks.why_unavailable:
        if current.checks.current is None:
            return TourHint(
                "Does it work? Check runs the tests on the ticked changes, before any is written.",
                ("run-check",),
            )
        if review.kept == review.total:
            return TourHint("Now untick a change and check again. Your folder is still untouched.")
        return TourHint("The check sees only what is ticked. Tick the change again to apply both.")
    if review and review.action and review.action.no_preview == "":
        return TourHint("What will that script write? See its diff before it touches anything.", ("preview",))
    if current.summary.last_rewind and not review:
        return TourHint("A rewind also reverts what commands wrote, and you can undo it.", ("new-run",))
    if review or not current.is_idle or current.status != "completed":
        return TourHint()
    return TourHint(
        "The Events panel lists every request and decision. Click one, then rewind to undo the run.",
        ("show-timeline", "rewind"),
    )
