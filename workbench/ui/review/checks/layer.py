"""Works out the files that a review's ticks and edits would give, as a layer over their folder."""

from pathlib import Path

from workbench.core.file_state import FileState
from workbench.store.blobs import Blobs
from workbench.ui.review.model import Review
from workbench.ui.review.plan_review import PlanReview, RewindReview
from workbench.workspace.checkpoints.restore import folders_following
from workbench.workspace.paths import name_in
from workbench.workspace.sandbox.layer import Layer


def layer_of(review: Review, working_folder: Path, blobs: Blobs) -> Layer:
    """This takes a while for big files, so call it in a thread."""
    if isinstance(review, PlanReview):
        return _layer_of_plan(review, blobs)
    preview = review.preview
    files: dict[str, FileState | bytes | None] = {}
    for file, change in enumerate(review.changes):
        ticked = review.ticked(file)
        if ticked is False:
            continue
        name = name_in(working_folder, Path(change.proposal.path))
        if preview and ticked and not review.has_edits(file):  # It may be a deletion, a link or a new mode.
            files[name] = preview.files[change.proposal.name].after
        else:
            files[name] = change.result(review.choices[file])
    folders = folders_following(preview.folders, preview.files, files, with_empty=True) if preview else {}
    return Layer(working_folder, files, folders, lambda path, state: blobs.get(state.ref))


def _layer_of_plan(review: PlanReview, blobs: Blobs) -> Layer:
    plan = review.plan
    files = review.versions_to_check()
    on_disk = {undo.path: undo.now for undo in plan.undos}
    folders = folders_following(plan.folders, on_disk, files, with_empty=isinstance(review, RewindReview))
    return Layer(
        plan.folder, files, folders, lambda path, state: plan.bytes_of(state, path, on_disk[path], blobs)
    )
