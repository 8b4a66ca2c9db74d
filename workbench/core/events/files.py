"""Events about changes to the user's files."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from workbench.core.base_model import optional
from workbench.core.changes import ChangeCount
from workbench.core.events.base import Event
from workbench.core.file_state import FolderTransition, Transition, blobs_in
from workbench.core.proposals import Answer, EditProposal


class EditsSettled(Event):
    """What became of a group of edits, whether or not anybody was asked."""

    type: Literal["edits.settled"] = "edits.settled"
    call_ids: tuple[str, ...]
    proposal: EditProposal
    answer: Answer
    # By path: the digest of what was written, or why nothing was.
    written: dict[str, str]
    failed: dict[str, str]
    # For a previewed command, every change that was made, including deletions, links and modes.
    made: dict[str, Transition] | None = optional()

    def blob_names(self) -> Iterator[str]:
        yield from self.proposal.blob_names()
        yield from self.written.values()
        yield from blobs_in(self.made or {})


class CommandPreviewed(Event):
    """A command has run over an overlay. It is never run again; its changes wait for a review."""

    type: Literal["command.rehearsed"] = "command.rehearsed"
    call_id: str
    proposal: EditProposal

    def blob_names(self) -> Iterator[str]:
        yield from self.proposal.blob_names()


class HookChangedFiles(Event):
    """What the PostToolUse commands did to the folder after these calls."""

    type: Literal["hook.changed_files"] = "hook.changed_files"
    name: str
    call_ids: tuple[str, ...]
    proposal: EditProposal

    def blob_names(self) -> Iterator[str]:
        yield from self.proposal.blob_names()


CheckpointMoment = Literal["before", "after", "restore", "import", "job", "worktree", "turn"]


class CheckpointTaken(Event):
    """Records the folder's state before or after something that can change it."""

    type: Literal["checkpoint.taken"] = "checkpoint.taken"
    moment: CheckpointMoment
    call_ids: tuple[str, ...] = ()
    # The command that changes are attributed to. It is None for edits, whose changes are known exactly.
    command: str | None = optional()
    # Whether a crash delayed this checkpoint, so that anybody may have changed files in the meantime.
    late: bool = False
    tree: str
    files: int
    new_bytes: int = 0
    # Some of the paths that it does not cover, with the reason, and how many there are.
    left_out: dict[str, str] = Field(default_factory=dict)
    left_out_count: int = 0

    # Formats 1 and 2 have none of the fields below.
    # When the scan of the folder began.
    started: float | None = optional()
    # The permissions of the folder itself, or that it does not exist.
    folder_mode: int | None = optional()
    folder_is_gone: bool | None = optional()
    # The commit that each git repository has checked out, by the repository's path relative to the folder.
    heads: dict[str, str] | None = optional()
    # Before edits, the changes that are about to be written. After a crash, those that may have been.
    writes: dict[str, Transition] | None = optional()
    # Whether the user made the call, as with a command typed after `!`.
    by_user: bool | None = optional()
    # Whether the command is the check at the end of an exchange.
    is_check: bool | None = optional()
    # The background jobs that ran since the previous checkpoint, and whether the run waited for the user.
    jobs: tuple[str, ...] | None = optional()
    after_waiting: bool | None = optional()
    # A blob with the sizes and times of the files that are not covered.
    inventory: str | None = optional()
    # A file that was not covered and that has disappeared since the previous checkpoint.
    vanished: str | None = optional()
    # A blob that lists the changed files which are older than the previous checkpoint, and so were moved.
    moved_in: str | None = optional()

    def blob_names(self) -> Iterator[str]:
        """The blobs of the tree's files and subfolders are found by reading the tree."""
        yield from filter(None, (self.tree, self.inventory, self.moved_in))
        yield from blobs_in(self.writes or {})


class FilesRestored(Event):
    """The user undoes changes. The event is stored before any file is touched."""

    type: Literal["files.restored"] = "files.restored"
    files: dict[str, Transition]
    folders: dict[str, FolderTransition]
    # Whether the user has edited hunks in the Changes view, instead of undoing them.
    is_edit: bool | None = optional()

    def blob_names(self) -> Iterator[str]:
        yield from blobs_in(self.files)


class RestoreFinished(Event):
    type: Literal["restore.finished"] = "restore.finished"
    # By path, why it was not restored.
    failed: dict[str, str]
    # What is left of the run's changes.
    run_changes: ChangeCount | None = optional()
