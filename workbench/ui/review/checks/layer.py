"""Works out the files that a review's ticks and edits would give, as a layer over their folder."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from workbench.core.file_state import FileState
from workbench.store.blobs import Blobs
from workbench.ui.review.model import Review
from workbench.ui.review.plan_review import ChangesReview, PlanReview, RewindReview
from workbench.workspace.checkpoints.restore import folders_following, state_at
from workbench.workspace.files import digest, read_file
from workbench.workspace.paths import name_in
from workbench.workspace.sandbox.layer import Layer, can_be_layered
from workbench.workspace.text.three_way_merge import three_way_merge

_OUTSIDE = "outside the folder"
_CONFLICT = "changed since in the same place"


class _TickedFile(NamedTuple):
    # The file that the review took to be on the disk, and its bytes if it is text that the review shows.
    base: FileState | None
    base_bytes: bytes | None
    # The file as the ticks and edits would make it.
    wanted: FileState | bytes | None


class ReviewLayer(NamedTuple):
    layer: Layer
    # Why the layer lacks each of these files.
    left_out: dict[str, str]


def layer_of(review: Review, working_folder: Path, blobs: Blobs) -> ReviewLayer:
    """This reads the disk, so call it in a thread."""
    if isinstance(review, PlanReview):
        return _layer_of_plan(review, blobs)

    def read(path: str, state: FileState) -> bytes:
        return blobs.get(state.ref)

    preview = review.preview
    ticked = {}
    for file, change in enumerate(review.changes):
        if review.ticked(file) is False:
            continue
        proposal = change.proposal
        wanted: FileState | bytes | None
        if preview and review.ticked(file) and not review.has_edits(file):
            wanted = preview.files[proposal.name].after  # It may be a deletion, a link or a new mode.
        else:
            wanted = change.result(review.choices[file])
        if preview:
            base = preview.files[proposal.name].before
        else:
            base = None if change.before is None else FileState(kind="file", ref=digest(change.before))
        ticked[name_in(working_folder, Path(proposal.path))] = _TickedFile(base, change.before, wanted)
    files, left_out = _with_later_saves(ticked, working_folder, read)
    folders = folders_following(preview.folders, preview.files, files, with_empty=True) if preview else {}
    return ReviewLayer(Layer(working_folder, files, folders, read), left_out)


def _layer_of_plan(review: PlanReview, blobs: Blobs) -> ReviewLayer:
    plan = review.plan
    on_disk = {undo.path: undo.now for undo in plan.undos}

    def read(path: str, state: FileState) -> bytes:
        return plan.bytes_of(state, path, on_disk[path], blobs)

    is_changes_view = isinstance(review, ChangesReview)
    versions = review.versions_to_check()
    ticked = {}
    for undo, change in zip(plan.undos, review.changes, strict=True):
        if undo.path not in versions:
            continue
        # The Changes view shows the way to the folder's files, and other reviews the way from them.
        if is_changes_view:
            ticked[undo.path] = _TickedFile(undo.with_run, change.after, versions[undo.path])
        else:
            ticked[undo.path] = _TickedFile(undo.now, change.before, versions[undo.path])
    files, left_out = _with_later_saves(ticked, plan.folder, read)
    if is_changes_view:
        for undo in plan.undos:
            if undo.with_run != undo.now and undo.path not in files:
                left_out[undo.path] = _CONFLICT
    folders = folders_following(plan.folders, on_disk, files, with_empty=isinstance(review, RewindReview))
    return ReviewLayer(Layer(plan.folder, files, folders, read), left_out)


def _with_later_saves(
    ticked: dict[str, _TickedFile], folder: Path, read: Callable[[str, FileState], bytes]
) -> tuple[dict[str, FileState | bytes | None], dict[str, str]]:
    """Merge in what the user has saved since the review opened. Return the files, and why any is left out."""
    files: dict[str, FileState | bytes | None] = {}
    left_out = {}
    for path, (base, base_bytes, wanted) in ticked.items():
        if not can_be_layered(path):
            left_out[path] = _OUTSIDE
            continue
        now = state_at(folder / path)
        if (now and now.ref) == (base and base.ref):
            files[path] = wanted
            continue
        if isinstance(wanted, FileState) and wanted.kind == "file":
            wanted = read(path, wanted)
        merged = None
        # A review that only describes a file, such as a link or a huge one, does not have its bytes.
        has_base = base is not None and base_bytes is not None and digest(base_bytes) == base.ref
        if has_base and isinstance(wanted, bytes) and now and now.kind == "file":
            merged = three_way_merge(base_bytes or b"", wanted, read_file(folder / path) or b"")
        if merged is None:
            left_out[path] = _CONFLICT
        else:
            files[path] = merged
    return files, left_out
