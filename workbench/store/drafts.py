"""Saves what the user has not sent yet: choices in a review, comments in Changes, and a commit message."""

from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from workbench.core import events as ev
from workbench.core.base_model import FrozenModel, from_json
from workbench.core.changes import ChangesScope
from workbench.core.proposals import Choice, ModeAfterPlan
from workbench.store.database import storage_errors
from workbench.store.log_reader import RunLog
from workbench.util.atomic_files import read_small, set_aside, write_private

_REVIEW_FILE = "review.json"
_COMMIT_FILE = "commit.json"
_CHANGES_FILE = "changes.json"


class ReviewDraft(FrozenModel):
    """The ticks, notes and edits that the user has made so far."""

    # The `seq` of the question.
    question: int
    # There is a tuple for each file, with a choice for each of its hunks.
    choices: tuple[tuple[Choice, ...], ...] = ()
    note: str = ""
    # The command or the plan, if the user has edited it.
    altered: str | None = None
    # The mode that is chosen for a plan.
    mode: ModeAfterPlan = "ask"


def save_review_draft(directory: Path, draft: ReviewDraft) -> None:
    with storage_errors("save your choices in this review", directory):
        if directory.is_dir():  # Otherwise the run has been deleted.
            write_private(directory / _REVIEW_FILE, draft.to_json().encode())


def load_review_draft(log: RunLog) -> tuple[ev.ApprovalRequested, ReviewDraft] | None:
    """Returns the question and its saved draft, or None if its calls have finished or the draft is lost."""
    try:
        text = (log.directory / _REVIEW_FILE).read_text(encoding="utf-8")
        draft = from_json(TypeAdapter(ReviewDraft), text)
    except (OSError, ValueError):
        return None
    events = log.events(draft.question, draft.question)
    question = events[0] if events else None
    if not isinstance(question, ev.ApprovalRequested):
        return None
    finished_call_ids = {
        event.call_id
        for event in log.of_types("tool.finished", after=draft.question)
        if isinstance(event, ev.ToolFinished) and event.agent == question.agent
    }
    if question.call_ids and finished_call_ids.issuperset(question.call_ids):
        return None
    return question, draft


class CommitDraft(FrozenModel):
    # The run's latest event when the message was edited. A later commit makes the draft out of date.
    seq: int
    message: str


def save_commit_draft(run_directory: Path, draft: CommitDraft) -> None:
    with suppress(OSError):  # The window still has the message.
        if run_directory.is_dir():
            write_private(run_directory / _COMMIT_FILE, draft.to_json().encode(), synced=False)


def load_commit_draft(run_directory: Path) -> CommitDraft | None:
    try:
        return from_json(TypeAdapter(CommitDraft), read_small(run_directory / _COMMIT_FILE).decode())
    except (OSError, ValueError):
        return None


class Comment(FrozenModel):
    """A comment on some lines in the Changes view."""

    id: int
    path: str
    # The first and the last line, from 1.
    line: int
    last_line: int
    # The text of the first of those lines, by which they are found again after the file has changed.
    lines: tuple[str, ...]
    # The lines above them, which tell equal lines such as `}` apart.
    lines_above: tuple[str, ...] = ()
    # Whether they are lines that were removed, and so are counted in the old file.
    is_removed: bool = False
    text: str = ""
    # Whether the reviewer wrote it, and the user has not yet decided to keep it.
    is_finding: bool = False


class HunkEdit(FrozenModel):
    """The user's text for a hunk in the Changes view, until it is written to the file."""

    path: str
    # A digest of the hunk's place and lines.
    hunk: str
    text: str
    # The view in which it was made, and the hunk's first line there, from 1.
    scope: ChangesScope = ChangesScope.RUN
    line: int = 1


class ChangesDraft(FrozenModel):
    comments: tuple[Comment, ...] = ()
    edits: tuple[HunkEdit, ...] = ()
    # The `seq` of the latest review whose findings have been added to the comments.
    last_review: int = 0


def save_changes_draft(run_directory: Path, draft: ChangesDraft) -> None:
    with storage_errors("save your comments", run_directory):
        if run_directory.is_dir():
            write_private(run_directory / _CHANGES_FILE, draft.to_json().encode())


def load_changes_draft(run_directory: Path) -> tuple[ChangesDraft, str]:
    """Returns the draft, and a notice if its file was damaged."""
    path = run_directory / _CHANGES_FILE
    with storage_errors("read your comments", run_directory):
        try:
            text = path.read_text(encoding="utf-8")
            return from_json(TypeAdapter(ChangesDraft), text), ""
        except FileNotFoundError:
            return ChangesDraft(), ""
        except ValueError:
            return (
                ChangesDraft(),
                f"Your comments could not be read. Their file is kept as {set_aside(path)}.",
            )
