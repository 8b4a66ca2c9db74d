"""Builds the review of an approval: one that is waiting, one that was saved, or one from the past."""

from collections.abc import Sequence

from workbench.core.errors import DamagedBlobError
from workbench.core.events import ApprovalRequested, EditsSettled, HookChangedFiles
from workbench.core.file_state import Transition
from workbench.core.proposals import Choice, EditProposal
from workbench.store.blobs import Blobs
from workbench.store.drafts import load_review_draft
from workbench.store.log_reader import RunLog
from workbench.ui.review.model import FileTag, HunkPosition, Review, Reviewed
from workbench.workspace.checkpoints.state_diff import held_back_by, mode_change, renames_in
from workbench.workspace.file_change import FileChange


def _transition_tags(transition: Transition, new_name: str | None, old_name: str | None) -> list[FileTag]:
    """Return the tags for what a diff does not show: a rename, a deletion and a change of mode."""
    before = transition.before
    after = transition.after
    tags = []
    if new_name:
        tags.append(FileTag(f"renamed to {new_name}", "danger", "renamed"))
    elif after is None:
        tags.append(FileTag("deleted", "danger"))
    if old_name:
        tags.append(FileTag(f"renamed from {old_name}", "muted", "renamed"))
    if modes := mode_change(before, after):
        tags.append(FileTag(modes, "warning"))
    if before is None and after and (after.mode or 0) & 0o111:
        tags.append(FileTag("executable", "warning"))
    return tags


def _tag_previewed_files(review: Review, conflicts: Sequence[str]) -> None:
    """Tag the files of a command's preview, and untick those that a conflict stands in the way of."""
    if review.preview is None:
        return
    transitions = review.preview.files
    new_names = renames_in(transitions)
    old_names = {new: old for old, new in new_names.items()}
    held_back = held_back_by(conflicts, transitions)
    for file, change in enumerate(review.changes):
        name = change.proposal.name
        new_name = new_names.get(name)
        old_name = old_names.get(name)
        tags = _transition_tags(transitions[name], new_name, old_name)
        if name in conflicts:
            text = "conflict: it changed on disk meanwhile, and stays as it is"
            tags.append(FileTag(text, "warning", "conflict"))
            review.toggle_file(file)
        elif name in held_back:
            tags.append(FileTag(held_back[name], "warning", "affected by a conflict"))
            review.toggle_file(file)
        elif name in (review.preview.clashes or ()):
            tags.append(
                FileTag("conflict: a ticked change replaces what you saved meanwhile", "warning", "conflict")
            )
            if review.is_live:
                review.toggle_file(file)
        review.tags[file] = tags
        if name in conflicts or new_name in conflicts or old_name in conflicts:
            review.locked_files.add(file)
    review.link_renames(new_names)


def live_review(question: ApprovalRequested, changes: Sequence[FileChange]) -> Review:
    """Return the review for a waiting approval, with every hunk ticked that can be applied."""
    choices = [[Choice()] * len(change.proposal.hunks) for change in changes]
    review = Review(question, is_live=True, changes=list(changes), choices=choices)
    # An agent's changes have been merged with a file that is stale, and a command's cannot be.
    _tag_previewed_files(review, question.stale if review.previewed_command else ())
    return review


def saved_review(log: RunLog, blobs: Blobs) -> Review | None:
    """Read the review that was waiting when Workbench last ended, as the user left it."""
    saved = load_review_draft(log)
    if saved is None:
        return None
    question, draft = saved
    files = question.proposal.files if isinstance(question.proposal, EditProposal) else ()
    if [len(file.hunks) for file in files] != [len(choices) for choices in draft.choices]:
        return None
    try:
        review = live_review(question, [FileChange.stored(file, blobs) for file in files])
    except DamagedBlobError:
        return None
    review.choices = [list(choices) for choices in draft.choices]
    review.note = draft.note
    review.edited_text = draft.altered
    review.mode_after_plan = draft.mode
    return review


def past_review(blobs: Blobs, event: Reviewed) -> Review:
    """Read a past edit as a read-only review, in which the hunks that were applied are ticked."""
    review = Review(event, is_live=False, unticked_label="not applied", ticked_label="applied")
    proposals = event.proposal.files if isinstance(event.proposal, EditProposal) else ()
    for file, proposal in enumerate(proposals):
        review.changes.append(FileChange.stored(proposal, blobs))
        review.choices.append([Choice(keep=isinstance(event, HookChangedFiles))] * len(proposal.hunks))
        if isinstance(event, EditsSettled):
            review.note = event.answer.note
            was_written = proposal.path not in event.failed
            for hunk, choice in enumerate(event.answer.choices_for(file, proposal)):
                keep = choice.keep and was_written
                review.choose(HunkPosition(file, hunk), keep=keep, altered=choice.altered, note=choice.note)
    _tag_previewed_files(review, conflicts=())
    return review
