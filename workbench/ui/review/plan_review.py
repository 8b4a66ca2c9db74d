"""Presents a plan as a review: a rewind, a merge, or the Changes view. It does not use Qt."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from workbench.core.changes import ChangesScope
from workbench.core.errors import WorkbenchError
from workbench.core.file_state import FileState, FileVersions, Transition
from workbench.core.proposals import Choice
from workbench.store.blobs import Blobs
from workbench.ui.review.model import FileTag, HunkPosition, Review
from workbench.util.text import list_names, one_line
from workbench.workspace.checkpoints.merge_plan import MergePlan
from workbench.workspace.checkpoints.state_diff import (
    MAX_SHOWN_BYTES,
    change_between,
    mode_change,
    renames_in,
)
from workbench.workspace.checkpoints.undo.undo_types import Undo, UndoPlan
from workbench.workspace.files import EMPTY_FILE
from workbench.workspace.git.change_list import ChangeList
from workbench.workspace.search.gitignore import without_caches


@dataclass(frozen=True)
class RewindRequest:
    """Says what the user asks to rewind."""

    # This is the last event that is kept.
    to: int
    conversation: bool
    files: bool
    # If there are any, only the restores that were logged as these events are reversed.
    restores: tuple[int, ...] = ()


@dataclass(eq=False, kw_only=True)
class PlanReview(Review):
    """The ticked hunks show what the files will contain, as in any review."""

    # Whether confirming writes the hunks that are ticked, or else takes back those that are not.
    writes_ticked: ClassVar[bool] = True

    plan: UndoPlan

    @property
    def title(self) -> str:
        raise NotImplementedError

    @property
    def empty_text(self) -> str:
        """What to show in place of the diff if there is none."""
        return "No file will change."

    @property
    def warning(self) -> str:
        """What the plan cannot do, or will not do by default."""
        sentences = []
        uncovered = [f"{path} ({reason})" for path, reason in without_caches(self.plan.uncovered).items()]
        if uncovered:
            sentences.append(f"Not covered by checkpoints: {list_names(uncovered)}.")
        if any(undo.commands for undo in self.plan.undos):
            sentences.append("What a command did outside the folder or in .git cannot be undone.")
        return " ".join(sentences)

    @property
    def conflicts(self) -> str:
        return one_line(", ".join(undo.path for undo in self.plan.undos if undo.conflict), 120)

    def sides_of(self, undo: Undo) -> tuple[FileState | None, FileState | None]:
        """Return the old and the new side of a file's diff."""
        return undo.now, undo.target

    def tags_of(self, undo: Undo) -> list[FileTag]:
        old, new = self.sides_of(undo)
        tags = []
        if new is None:
            tags.append(FileTag("deleted", "danger"))
        if modes := mode_change(old, new):
            tags.append(FileTag(modes, "muted"))
        if undo.conflict:
            return [*tags, FileTag(undo.conflict, "warning", "conflict")]
        if undo.is_merged:
            tags.append(FileTag(self._merged_text, "muted"))
        if undo.commands:
            text = f"changed while this command ran: {one_line(undo.commands[-1], 60)}"
            tags.append(FileTag(text, "warning", "changed while a command ran"))
        return tags

    @property
    def _merged_text(self) -> str:
        return "your later changes stay"

    def load(self, blobs: Blobs) -> None:
        """Diff every file of the plan. This reads the disk, so call it in a thread."""
        plan = self.plan
        bytes_left = MAX_SHOWN_BYTES

        def read(undo: Undo, state: FileState | None) -> bytes | None:
            if bytes_left <= 0 or state is None or state.kind != "file":
                return None
            return plan.bytes_of(state, undo.path, undo.now, blobs)

        for file, undo in enumerate(plan.undos):
            old, new = self.sides_of(undo)
            try:
                before = read(undo, old)
                after = read(undo, new)
            except (OSError, WorkbenchError):
                before = None
                after = None
            bytes_left -= len(before or b"") + len(after or b"")
            change = change_between(plan.folder, undo.path, (old, before), (new, after))
            self.changes.append(change)
            is_ticked = not (self.writes_ticked and undo.conflict)
            self.choices.append([Choice(keep=is_ticked)] * len(change.proposal.hunks))
            self.tags[file] = self.tags_of(undo)
        self.link_renames(self._find_renames())

    def _find_renames(self) -> dict[str, str]:
        transitions = {}
        for undo in self.plan.undos:
            if not undo.conflict:
                old, new = self.sides_of(undo)
                transitions[undo.path] = Transition(before=old, after=new)
        renames = {}
        for old_name, new_name in renames_in(transitions).items():
            state = transitions[old_name].before
            # Empty files are all alike, so one going and another coming is no sign of a rename.
            if state is not None and state.ref != EMPTY_FILE:
                renames[old_name] = new_name
        return renames

    def ticked_versions(self) -> FileVersions:
        """Return each file that has a ticked hunk, with only the ticked ones applied."""
        versions: dict[str, FileState | bytes | None] = {}
        for file, undo in enumerate(self.plan.undos):
            ticked = self.ticked(file)
            if ticked is None or self.has_edits(file):
                versions[undo.path] = self.changes[file].result(self.choices[file])
            elif ticked:
                _, versions[undo.path] = self.sides_of(undo)
        return versions

    def build_targets(self) -> FileVersions:
        """Return what confirming writes."""
        return self.ticked_versions()

    def versions_to_check(self) -> FileVersions:
        """Return the files that would differ from the folder's if only the ticked hunks counted."""
        return self.ticked_versions()

    def keep_choices_of(
        self, earlier: "PlanReview", new_hunks: Literal["ticked", "unticked", "as the file"]
    ) -> None:
        """Take over the ticks of the hunks that are the same as before.

        With "as the file", a new hunk is ticked if all of its file was.
        """
        ticks: dict[tuple[object, ...], list[bool]] = {}
        for position in earlier.positions:
            ticks.setdefault(earlier._identity_of(position), []).append(earlier.choice(position).keep)
        wholly_ticked = {undo.path for file, undo in enumerate(earlier.plan.undos) if earlier.ticked(file)}
        for position in self.positions:
            if earlier_ticks := ticks.get(self._identity_of(position)):
                keep = earlier_ticks.pop(0)
            elif new_hunks == "as the file":
                keep = self.plan.undos[position.file].path in wholly_ticked
            else:
                keep = new_hunks == "ticked"
            self.choices[position.file][position.hunk] = Choice(keep=keep)

    def _identity_of(self, position: HunkPosition) -> tuple[object, ...]:
        undo = self.plan.undos[position.file]
        return undo.path, undo.conflict, tuple(self.old_lines(position)), tuple(self.proposed_lines(position))


@dataclass(eq=False, kw_only=True)
class RewindReview(PlanReview):
    """Shows the diff back to the earlier state."""

    rewind: RewindRequest
    heading: str
    # The label of the button that confirms it.
    verb: str = "Rewind"
    unticked_label: str = "stays as it is"

    @property
    def title(self) -> str:
        return self.heading

    @property
    def shows_diff(self) -> bool:
        return self.rewind.files and bool(self.changes)

    @property
    def warning(self) -> str:
        if not self.conflicts:
            return super().warning
        reason = f"Not ticked, since undoing may take away more than this run's work: {self.conflicts}."
        return f"{reason} {super().warning}".strip()


@dataclass(eq=False, kw_only=True)
class MergeReview(PlanReview):
    """Shows what merging a worktree, or undoing that, does to the project's files."""

    merge: MergePlan
    unticked_label: str = "stays as it is"

    @property
    def title(self) -> str:
        if self.merge.undoes:
            return f"Undo the merge in {self.plan.folder.name}"
        return f"Merge into {self.plan.folder.name}: {self.size_text}"

    @property
    def empty_text(self) -> str:
        if self.merge.undoes:
            return "Nothing of the merge is left in the project."
        return "The project has all of the worktree's changes."

    @property
    def warning(self) -> str:
        sentences = []
        if self.conflicts:
            sentences.append(
                f"Not ticked, since the project's own changes would be overwritten: {self.conflicts}."
            )
        left_out = self.plan.uncovered_changes | dict.fromkeys(self.merge.ignored_edits, "git ignores it")
        if left_out:
            sentences.append(
                f"Not merged: {list_names([f'{path} ({why})' for path, why in left_out.items()])}."
            )
        return " ".join(sentences)

    @property
    def _merged_text(self) -> str:
        return "the project's own changes stay"


@dataclass(eq=False, kw_only=True)
class ChangesReview(PlanReview):
    """Shows what the run did. The user can commit what is ticked, and undo what is not."""

    writes_ticked: ClassVar[bool] = False

    listed: ChangeList
    # For the scope of one prompt, an event of that prompt, or None for the last one.
    at: int | None = None

    @property
    def scope(self) -> ChangesScope:
        return self.listed.scope

    @property
    def takes_comments(self) -> bool:
        return True

    @property
    def title(self) -> str:
        if not self.changes:
            return "No changes"
        return self.size_text

    @property
    def empty_text(self) -> str:
        if self.scope is ChangesScope.UNCOMMITTED:
            return "Everything is committed."
        if self.scope in (ChangesScope.PROMPT, ChangesScope.COMMAND):
            return f"The folder contains no changes from this {self.scope}."
        if any(step.committed for step in self.listed.steps):
            return "All of this run's changes are committed."
        return "The folder contains no changes from this run."

    @property
    def warning(self) -> str:
        uncovered = [f"{path} ({why})" for path, why in self.plan.uncovered_changes.items()]
        if self.edit_error or not uncovered:
            return self.edit_error
        return f"Not shown, since no checkpoint covers them: {list_names(uncovered)}."

    def sides_of(self, undo: Undo) -> tuple[FileState | None, FileState | None]:
        return undo.target, undo.with_run

    def tags_of(self, undo: Undo) -> list[FileTag]:
        tags = super().tags_of(undo)
        if undo.with_run != undo.now:
            tags[-1] = tags[-1]._replace(text=f"{undo.conflict}, so only a rewind can undo it")
        if reason := self.listed.never_committed.get(undo.path):
            tags.append(FileTag(f"never committed, since {reason}", "muted", "never committed"))
        return tags

    def with_obstacles(self, obstacles: dict[str, str]) -> "ChangesReview":
        """Return a copy that tags the files which stood in the way of a commit, and starts at the first."""
        marked = replace(self, tags={})
        for file, undo in reversed(list(enumerate(self.plan.undos))):
            marked.tags[file] = self.tags_of(undo)
            if undo.path in obstacles:
                marked.tags[file].insert(0, FileTag(obstacles[undo.path], "danger", "cannot be committed"))
                marked.current = HunkPosition(file, 0)
        return marked

    def _can_undo(self, undo: Undo) -> bool:
        """This view shows only one side of a file that others have changed in the same place."""
        return self.scope is not ChangesScope.UNCOMMITTED and undo.with_run == undo.now

    def why_not_writable(self, file: int) -> str:
        """Return why an edit of this file's hunks could not be saved, or ""."""
        if self.scope is ChangesScope.UNCOMMITTED:
            return "This view has your own changes too. Choose This run to edit the agent's."
        if not self._can_undo(self.plan.undos[file]):
            return "This file has been changed since in the same place. Open it in your editor."
        return ""

    @property
    def edit_count(self) -> int:
        """The number of ticked hunks with an edit that is not saved yet."""
        return sum(choice.keep and choice.altered is not None for file in self.choices for choice in file)

    def edited_versions(self) -> FileVersions:
        """Return the files with the user's edits. A hunk that is unticked stays in them as it is."""
        versions = {}
        for file, undo in enumerate(self.plan.undos):
            if self.has_edits(file):
                choices = [choice if choice.keep else Choice() for choice in self.choices[file]]
                versions[undo.path] = self.changes[file].result(choices)
        return versions

    def versions_to_check(self) -> FileVersions:
        """The folder has all of the changes, so only a file with an unticked or edited hunk differs."""
        ticked = self.ticked_versions()
        versions = {}
        for file, undo in enumerate(self.plan.undos):
            if self.has_edits(file) or not self.ticked(file):
                without_run = undo.target
                versions[undo.path] = ticked.get(undo.path, without_run)
        return versions

    @property
    def undo_count(self) -> int:
        """The number of unticked hunks that can be undone."""
        files = [file for file, undo in enumerate(self.plan.undos) if self._can_undo(undo)]
        return sum(not choice.keep for file in files for choice in self.choices[file])

    @property
    def commit_count(self) -> int:
        """The number of ticked hunks that a commit takes."""
        files = [
            file for file, undo in enumerate(self.plan.undos) if undo.path not in self.listed.never_committed
        ]
        return sum(choice.keep for file in files for choice in self.choices[file])

    def build_targets(self) -> FileVersions:
        versions = self.ticked_versions()
        return {
            undo.path: versions.get(undo.path, undo.target)
            for file, undo in enumerate(self.plan.undos)
            if self._can_undo(undo) and not self.ticked(file)
        }
