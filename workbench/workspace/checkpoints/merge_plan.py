"""What merging a worktree into its project would write. The window reviews it like a rewind."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.core.file_state import FileState
from workbench.workspace.checkpoints.undo.undo_types import UndoPlan


@dataclass(frozen=True)
class MergePlan:
    """The plan's folder is the project, and each file's `target` has the worktree's changes."""

    plan: UndoPlan
    # What each changed file is in the worktree.
    sources: dict[str, FileState | None] = field(default_factory=dict)
    # If the plan takes a merge back, that merge's `seq`.
    undoes: int | None = None
    # The ignored files that the run has edited. No merge or commit takes them.
    ignored_edits: Sequence[str] = ()
