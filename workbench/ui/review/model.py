"""Holds what is being reviewed, and the user's ticks, edits and notes so far. It does not use Qt."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from workbench.core.errors import ToolError
from workbench.core.events import ApprovalRequested, EditsSettled, HookChangedFiles
from workbench.core.proposals import ActionProposal, Choice, CommandPreview, EditProposal, Hunk, ModeAfterPlan
from workbench.store.drafts import ReviewDraft
from workbench.ui.review.diff.annotations import Annotation
from workbench.util.text import pluralize
from workbench.workspace.file_change import FileChange
from workbench.workspace.text.diff import ChangedSpan, changed_spans

Reviewed = ApprovalRequested | EditsSettled | HookChangedFiles


class HunkPosition(NamedTuple):
    """Locates a hunk by its file's index in the review, and its own index in that file."""

    file: int
    hunk: int


FIRST_HUNK = HunkPosition(0, 0)


class FileTag(NamedTuple):
    """A remark on a file, such as "deleted", that the diff shows under the file's name."""

    text: str
    colour: str
    # The file list shows this in place of a long text.
    short_text: str = ""


@dataclass(eq=False)
class Review:
    # This is None for the review of a plan, such as a rewind, which no event asked for.
    event: Reviewed | None
    # This is False for a past edit, which is read-only.
    is_live: bool
    # These two have an entry for each file, and `choices` has one for each of the file's hunks.
    changes: list[FileChange] = field(default_factory=list)
    choices: list[list[Choice]] = field(default_factory=list)
    current: HunkPosition = FIRST_HUNK
    note: str = ""
    # A hunk's header shows one of these.
    unticked_label: str = "left out"
    ticked_label: str = ""
    # The keys are the files' indexes.
    tags: dict[int, list[FileTag]] = field(default_factory=dict)
    # The user cannot change the ticks of these files.
    locked_files: set[int] = field(default_factory=set)
    # This maps each half of a rename to the other half. The two share one tick.
    rename_partners: dict[int, int] = field(default_factory=dict)
    # For a command or a plan: whether its editor is open, and its text if the user has changed it.
    is_editing_text: bool = False
    edited_text: str | None = None
    mode_after_plan: ModeAfterPlan = "ask"
    check_messages: list[Annotation] = field(default_factory=list)
    comments: list[Annotation] = field(default_factory=list)
    # The annotation that the user last clicked or went to, as an index into `annotations`.
    current_annotation: int | None = None
    # An edited hunk has either the lines to write, or the reason why its text cannot be written.
    _edited_lines: dict[HunkPosition, list[str]] = field(default_factory=dict)
    _edit_errors: dict[HunkPosition, str] = field(default_factory=dict)

    @property
    def action(self) -> ActionProposal | None:
        """The proposal, if it is anything other than an edit."""
        if self.event and isinstance(self.event.proposal, ActionProposal):
            return self.event.proposal
        return None

    @property
    def about(self) -> str:
        """What the `action` is about, such as "plan" or "question", or "" if there is none."""
        return self.action.about if self.action else ""

    @property
    def preview(self) -> CommandPreview | None:
        """What a command or an ACP agent did over an overlay, if the changes came from one."""
        if self.event and isinstance(self.event.proposal, EditProposal):
            return self.event.proposal.rehearsal
        return None

    @property
    def previewed_command(self) -> CommandPreview | None:
        return None if self.preview is None or self.preview.agent else self.preview

    @property
    def is_text_empty(self) -> bool:
        return self.edited_text is not None and not self.edited_text.strip()

    @property
    def is_question(self) -> bool:
        """Whether the agent is waiting for this review's answer."""
        return self.is_live and self.event is not None

    @property
    def takes_comments(self) -> bool:
        return False

    @property
    def is_editable(self) -> bool:
        """Whether the user can replace the text of a hunk."""
        return self.is_question or self.takes_comments

    @property
    def shows_diff(self) -> bool:
        return bool(self.changes)

    @property
    def annotations(self) -> list[Annotation]:
        return [*self.comments, *self.check_messages]

    def annotate(self, comments: list[Annotation], check_messages: list[Annotation]) -> None:
        """Replace the annotations. If their number changes, none is the current one any more."""
        if (len(comments), len(check_messages)) != (len(self.comments), len(self.check_messages)):
            self.current_annotation = None
        self.comments = comments
        self.check_messages = check_messages

    @property
    def current_comment(self) -> Annotation | None:
        index = self.current_annotation
        return self.comments[index] if index is not None and index < len(self.comments) else None

    @property
    def is_touched(self) -> bool:
        """Whether the user has unticked, edited or noted anything."""
        if self.note.strip() or self.edited_text is not None or self.mode_after_plan != "ask":
            return True
        untouched = Choice()
        return any(choice != untouched for choices in self.choices for choice in choices)

    @property
    def positions(self) -> list[HunkPosition]:
        positions = []
        for file, choices in enumerate(self.choices):
            positions += [HunkPosition(file, hunk) for hunk in range(len(choices))]
        return positions

    @property
    def total(self) -> int:
        """The number of hunks."""
        return sum(len(choices) for choices in self.choices)

    @property
    def kept(self) -> int:
        """The number of ticked hunks."""
        return sum(choice.keep for choices in self.choices for choice in choices)

    @property
    def size_text(self) -> str:
        return f"{pluralize(self.total, 'change')} in {pluralize(len(self.changes), 'file')}"

    @property
    def edit_error(self) -> str:
        """Why the user's text for a ticked hunk cannot be written, or ""."""
        for position, error in self._edit_errors.items():
            if self.choice(position).keep:
                return error
        return ""

    @property
    def draft(self) -> ReviewDraft:
        """The user's work on this review, in the form in which it is saved."""
        assert self.event
        choices = tuple(map(tuple, self.choices))
        return ReviewDraft(
            question=self.event.seq or 0,
            choices=choices,
            note=self.note,
            altered=self.edited_text,
            mode=self.mode_after_plan,
        )

    def copy(self) -> Self:
        """Return a review that keeps the ticks and edits of this moment, for use in a thread."""
        choices = [list(file) for file in self.choices]
        return replace(
            self,
            choices=choices,
            _edited_lines=dict(self._edited_lines),
            _edit_errors=dict(self._edit_errors),
        )

    def hunk(self, position: HunkPosition) -> Hunk:
        return self.changes[position.file].proposal.hunks[position.hunk]

    def choice(self, position: HunkPosition) -> Choice:
        return self.choices[position.file][position.hunk]

    def old_lines(self, position: HunkPosition) -> list[str]:
        hunk = self.hunk(position)
        return self.changes[position.file].old[hunk.old_start : hunk.old_end]

    def proposed_lines(self, position: HunkPosition) -> list[str]:
        """Return the hunk's new lines as they were proposed, without the user's edits."""
        hunk = self.hunk(position)
        return self.changes[position.file].new[hunk.new_start : hunk.new_end]

    def new_lines(self, position: HunkPosition) -> tuple[list[str], range]:
        """Return the lines that would be written for a hunk, as a list and their indexes in it."""
        edited = self._edited_lines.get(position)
        if edited is not None:
            return edited, range(len(edited))
        hunk = self.hunk(position)
        return self.changes[position.file].new, range(hunk.new_start, hunk.new_end)

    def count_lines(self, file: int, before_hunk: int | None = None) -> tuple[int, int]:
        """Return how many lines the file's ticked hunks add and remove, optionally only up to one hunk."""
        added = 0
        removed = 0
        for index, choice in enumerate(self.choices[file][:before_hunk]):
            if choice.keep:
                position = HunkPosition(file, index)
                hunk = self.hunk(position)
                _, new_indexes = self.new_lines(position)
                added += len(new_indexes)
                removed += hunk.old_end - hunk.old_start
        return added, removed

    def ticked(self, file: int) -> bool | None:
        """Return whether the file is ticked, or None if only some of its hunks are."""
        states = {choice.keep for choice in self.choices[file]}
        return states.pop() if len(states) == 1 else None

    def has_edits(self, file: int) -> bool:
        """Return whether the user has replaced the text of one of the file's ticked hunks."""
        return any(choice.keep and choice.altered is not None for choice in self.choices[file])

    def line_on_disk(self, position: HunkPosition) -> int:
        """Return the number of the line at which an editor should open the hunk's file."""
        if self.changes[position.file].proposal.view != "text":
            return 1
        line = self.hunk(position).old_start + 1
        if self.is_live:
            return line
        # The review has been applied, so the hunks above this one have moved it.
        added, removed = self.count_lines(position.file, before_hunk=position.hunk)
        return line + added - removed

    # The user's choices

    def choose(self, position: HunkPosition, **changes: object) -> None:
        """Change some fields of a hunk's `Choice`, unless its file is locked."""
        file = position.file
        if file in self.locked_files:
            return
        choice = self.choice(position).model_copy(update=changes)
        self.choices[file][position.hunk] = choice
        if "keep" in changes and file in self.rename_partners:
            for half in (file, self.rename_partners[file]):
                self.choices[half] = [
                    other.model_copy(update={"keep": choice.keep}) for other in self.choices[half]
                ]
        if "altered" in changes:
            self._update_edited_lines(position, choice)

    def _update_edited_lines(self, position: HunkPosition, choice: Choice) -> None:
        self._edit_errors.pop(position, None)
        self._edited_lines.pop(position, None)
        if choice.altered is None:
            return
        try:
            self._edited_lines[position] = self.changes[position.file].replacement(
                self.hunk(position), choice
            )
        except ToolError as error:
            self._edit_errors[position] = str(error)

    def link_renames(self, renames: Mapping[str, str]) -> None:
        """Give both halves of each rename one tick. `renames` maps old names to new ones."""
        indexes = {change.proposal.name: index for index, change in enumerate(self.changes)}
        for old_name, new_name in renames.items():
            old_file = indexes[old_name]
            new_file = indexes[new_name]
            if old_file not in self.locked_files and new_file not in self.locked_files:
                self.rename_partners[old_file] = new_file
                self.rename_partners[new_file] = old_file

    def toggle(self, position: HunkPosition) -> None:
        self.current = position
        self.choose(position, keep=not self.choice(position).keep)

    def toggle_file(self, file: int) -> None:
        keep = not self.ticked(file)
        for index in range(len(self.choices[file])):
            self.choose(HunkPosition(file, index), keep=keep)

    # Moving between hunks

    def step(self, by: int) -> None:
        """Move forward or back by some hunks, wrapping around at the ends."""
        positions = self.positions
        self.current = positions[(positions.index(self.current) + by) % len(positions)]

    def go_to_next_file(self) -> None:
        self.current = HunkPosition((self.current.file + 1) % len(self.changes), 0)

    def go_to_call(self, call_id: str) -> None:
        """Move to the first hunk that a tool call made."""
        for position in self.positions:
            if call_id in self.hunk(position).call_ids:
                self.current = position
                return
        self.current = FIRST_HUNK

    # Carrying choices over when the same question is asked again

    def is_about_same_calls_as(self, other: "Review") -> bool:
        if self.event is None or other.event is None or self.event.agent != other.event.agent:
            return False
        our_calls = set(self.event.call_ids)
        their_calls = set(other.event.call_ids)
        return our_calls == their_calls or not our_calls.isdisjoint(their_calls)

    def inherit(self, earlier: "Review") -> None:
        """Carry the user's choices over from an earlier review to the hunks in the same places."""
        self.note = earlier.note
        self.mode_after_plan = earlier.mode_after_plan
        if self.action and earlier.action and self.action.text == earlier.action.text:
            self.edited_text = earlier.edited_text
            self.is_editing_text = earlier.edited_text is not None
        if self._has_same_diff_as(earlier):
            for position in self.positions:
                self.choose(position, **dict(earlier.choice(position)))
            return
        files_by_path = {change.proposal.path: file for file, change in enumerate(self.changes)}
        for earlier_file, change in enumerate(earlier.changes):
            if change.proposal.path in files_by_path:
                self._inherit_file(files_by_path[change.proposal.path], earlier, earlier_file)

    def _has_same_diff_as(self, other: "Review") -> bool:
        ours = [change.proposal for change in self.changes]
        theirs = [change.proposal for change in other.changes]
        return ours == theirs and self.locked_files == other.locked_files

    def _inherit_file(self, file: int, earlier: "Review", earlier_file: int) -> None:
        disk_changes = changed_spans(earlier.changes[earlier_file].old, self.changes[file].old)
        for earlier_index, choice in enumerate(earlier.choices[earlier_file]):
            if choice == Choice():
                continue
            earlier_position = HunkPosition(earlier_file, earlier_index)
            earlier_hunk = earlier.hunk(earlier_position)
            start = _map_line(earlier_hunk.old_start, disk_changes, to_end=False)
            end = _map_line(earlier_hunk.old_end, disk_changes, to_end=True)
            for index, hunk in enumerate(self.changes[file].proposal.hunks):
                if hunk.old_start > end or hunk.old_end < start:
                    continue
                position = HunkPosition(file, index)
                if self._content(position) == earlier._content(earlier_position):
                    self.choose(position, **dict(choice))
                else:
                    # The hunk came out differently, so it is unticked if the user had declined or edited it.
                    self.choose(position, keep=choice.keep and choice.altered is None, note=choice.note)

    def _content(self, position: HunkPosition) -> tuple[list[str], list[str]]:
        return self.old_lines(position), self.proposed_lines(position)


def _map_line(line: int, changes: list[ChangedSpan], to_end: bool) -> int:
    """Return a line's index after the file changed. A changed line maps to its change's start or end."""
    shift = 0
    for old_start, old_end, new_start, new_end in changes:
        if line < old_start:
            break
        if line < old_end:
            return new_end if to_end else new_start
        shift = new_end - old_end
    return line + shift
