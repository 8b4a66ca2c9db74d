"""Turns the answer to a review of an overlay's changes into the writes to make."""

from collections.abc import Collection, Sequence
from pathlib import Path

from workbench.core.errors import ToolError
from workbench.core.file_state import FileState, Transition
from workbench.core.proposals import Answer, Choice, CommandPreview, EditProposal
from workbench.policy.path_access import PathPolicy
from workbench.store.blobs import Blobs
from workbench.workspace.checkpoints.restore import is_in_state
from workbench.workspace.checkpoints.state_diff import held_back_by, renames_in, why_deletion_is_held_back
from workbench.workspace.file_change import FileChange

_CONFLICT = "it changed on disk meanwhile, and was not overwritten"


def store_chosen_contents(
    blobs: Blobs,
    policy: PathPolicy,
    proposal: EditProposal,
    changes: Sequence[FileChange],
    answer: Answer,
    conflicts: Collection[str],
) -> tuple[dict[str, Transition], dict[str, str]]:
    """Returns the changes to make, by name, and why any that is not declined cannot be made."""
    assert proposal.rehearsal
    writes: dict[str, Transition] = {}
    failures: dict[str, str] = {}
    if not answer.approved:
        return writes, failures
    files, choices = proposal.rehearsal.files, choices_by_name(proposal, answer)
    failures |= dict.fromkeys(conflicts, _CONFLICT)
    if not answer.choices:  # The review opens with these unticked.
        failures |= held_back_by(conflicts, files)
    for change in changes:
        name = change.proposal.name
        if name in failures or not is_ticked(choices[name]):
            continue
        try:
            if reason := why_writing_is_denied(policy, policy.folders[0] / name):
                raise ToolError(reason)
            writes[name] = _chosen_part(files[name], change, choices[name], blobs)
        except ToolError as error:
            failures[name] = str(error)
    # A rename must not delete the old file unless the new one is written.
    for old, new in renames_in(files).items():
        if old in writes and new not in writes:
            failures[old] = why_deletion_is_held_back(new)
            del writes[old]
    return writes, failures


def changed_on_disk(folder: Path, preview: CommandPreview) -> tuple[str, ...]:
    """Names the files that are no longer as the overlay's changes expect to find them. Reads the disk."""
    return tuple(
        name for name, change in preview.files.items() if not is_in_state(folder / name, change.before)
    )


def why_writing_is_denied(policy: PathPolicy, path: Path) -> str:
    decision = policy.restriction_on_writing("Edit", path)
    if decision and decision.verdict == "deny":
        return decision.reason.rstrip(".")
    return ""


def choices_by_name(proposal: EditProposal, answer: Answer) -> dict[str, list[Choice]]:
    return {file.name: answer.choices_for(index, file) for index, file in enumerate(proposal.files)}


def is_ticked(choices: Sequence[Choice]) -> bool:
    return any(choice.keep for choice in choices)


def _chosen_part(whole: Transition, change: FileChange, choices: list[Choice], blobs: Blobs) -> Transition:
    """Returns the change to one file with only the hunks that the user kept, as the user edited them."""
    if all(choice.keep and choice.altered is None for choice in choices):
        return whole
    if change.proposal.is_described:
        raise ToolError("it has no lines that could be altered")
    state = whole.after or whole.before
    content = blobs.put(change.result(choices) or b"")
    return Transition(
        before=whole.before, after=FileState(kind="file", ref=content, mode=state.mode if state else None)
    )
