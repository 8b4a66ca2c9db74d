"""Puts a review into words: its title, its warning, and the label of the button that approves it."""

from workbench.core.events import EditsSettled, HookChangedFiles
from workbench.core.file_state import FolderTransition
from workbench.core.proposals import CommandPreview
from workbench.ui.review.model import Review
from workbench.ui.review.plan_review import PlanReview
from workbench.util.text import list_names, one_line
from workbench.workspace.search.gitignore import without_caches


def title_of(review: Review) -> str:
    if isinstance(review, PlanReview):
        return review.title
    size = review.size_text
    if review.action:
        title = review.action.title
    elif not review.is_live:
        title = f"Applied {review.kept} of {size}"
    elif review.preview and review.preview.agent and not review.changes:
        title = "Review the changes to folders"
    elif review.previewed_command:
        title = f"Preview: {size}"
    else:
        title = f"Review {size}"
    if review.is_question and review.event and review.event.agent:
        return f"Subagent {review.event.agent}: {title}"
    return title


def approve_label(review: Review | None) -> str:
    if review is None:
        return "Approve"
    if review.action:
        return review.action.verb
    if review.changes:
        return f"Apply {review.kept} of {review.total}"
    return "Accept the result"


def empty_text(review: Review) -> str:
    if isinstance(review, PlanReview):
        return review.empty_text
    return "The command changes no files." if review.previewed_command else "The agent has changed no files."


def warning_for(review: Review) -> str:
    """Return the text for the bar above the diff, or "" if there is nothing to say."""
    if isinstance(review, PlanReview):
        return review.warning
    event = review.event
    if isinstance(event, EditsSettled):
        sentences = [f"Not written: {cause}" for cause in event.failed.values()]
        if review.note:
            sentences.append(f"Your note: {review.note}")
        return " ".join(sentences).strip()
    if isinstance(event, HookChangedFiles):
        return f"Changed by a hook: {event.name}"
    if not review.is_live or event is None:
        return "This was proposed, but not applied."
    sentences = [review.edit_error]
    if event.stale:
        names = one_line(", ".join(event.stale), 300)
        sentences.append(f"{names} changed on disk, so nothing was written. Please review it again.")
    sentences.append(event.reason)
    if review.preview:
        sentences += _preview_warnings(review.preview)
    return " ".join(sentence for sentence in sentences if sentence)


def _preview_warnings(preview: CommandPreview) -> list[str]:
    sentences = []
    if preview.exit_code != 0:
        sentences.append(
            "The command failed. A preview has no network, and cannot write to .git or outside the folder. "
            "If that is why, you can run it for real."
        )
    if preview.clashes:
        sentences.append(f"You changed {list_names(preview.clashes)} in the same places meanwhile.")
    folders = []
    for path, transition in preview.folders.items():
        # A folder that is created or deleted together with files is already evident from those files.
        is_mode_change = transition.before is not None and transition.after is not None
        if is_mode_change or not any(name.startswith(f"{path}/") for name in preview.files):
            folders.append(f"{path}/ ({_describe_folder_change(transition)})")
    if folders:
        sentences.append(f"Folders: {list_names(folders)}.")
    dropped = [f"{path} ({reason})" for path, reason in without_caches(preview.dropped).items()]
    if dropped:
        sentences.append(f"Cannot be applied: {list_names(dropped)}.")
    return sentences


def _describe_folder_change(transition: FolderTransition) -> str:
    if transition.before is None:
        return "new"
    if transition.after is None:
        return "deleted"
    return f"mode {transition.after:o}"
