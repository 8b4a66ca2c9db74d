"""Reports what a rewind or a merge did with each file, or what it would do."""

from typing import Literal

from workbench.cli.output import print_err, print_out
from workbench.core.file_state import FileVersions
from workbench.workspace.checkpoints.undo.undo_types import Undo, UndoPlan


def report_files(
    plan: UndoPlan, targets: FileVersions, failed: dict[str, str], verb: Literal["written", "restored"]
) -> list[Undo]:
    """Prints and returns the files that change. The conflicts and the failures go to standard error."""
    changed = []
    for undo in plan.undos:
        if undo.path not in targets:
            print_err(f"workbench: Left alone, as a conflict: {undo.path} ({undo.conflict}).")
        elif undo.path in failed:
            print_err(f"workbench: Not {verb}: {undo.path} ({failed[undo.path].rstrip('.')}).")
        else:
            print_out(f"{_outcome_of(undo, verb)}  {undo.path}")
            changed.append(undo)
    return changed


def _outcome_of(undo: Undo, verb: str) -> str:
    if undo.target is None:
        return "removed"
    if verb == "restored" and undo.is_merged:
        return "merged"
    return verb
