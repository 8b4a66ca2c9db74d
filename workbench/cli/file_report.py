"""Reports what a rewind or a merge did with each file, or what it would do."""

from typing import Literal

from workbench.cli.output import print_err, print_out
from workbench.core.file_state import FileVersions
from workbench.workspace.checkpoints.undo.undo_types import Undo, UndoPlan

_PARTICIPLES = {"write": "written", "restore": "restored", "merge": "merged", "remove": "removed"}


def report_files(
    plan: UndoPlan,
    targets: FileVersions,
    failed: dict[str, str],
    action: Literal["write", "restore"],
    *,
    is_dry_run: bool,
) -> list[Undo]:
    """Prints and returns the files that change. The conflicts and the failures go to standard error."""
    changed = []
    for undo in plan.undos:
        if undo.path not in targets:
            print_err(f"workbench: Left alone, as a conflict: {undo.path} ({undo.conflict}).")
        elif undo.path in failed:
            print_err(
                f"workbench: Not {_PARTICIPLES[action]}: {undo.path} ({failed[undo.path].rstrip('.')})."
            )
        else:
            verb = _verb_for(undo, action)
            outcome = f"would {verb}" if is_dry_run else _PARTICIPLES[verb]
            print_out(f"{outcome}  {undo.path}")
            changed.append(undo)
    return changed


def _verb_for(undo: Undo, action: str) -> str:
    if undo.target is None:
        return "remove"
    if action == "restore" and undo.is_merged:
        return "merge"
    return action
