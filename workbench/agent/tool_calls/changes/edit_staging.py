"""Prepares a group of edits, each on the files as the edits before it would leave them. Writes nothing."""

import contextlib
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workbench.agent.state.transcript import SeenFile
from workbench.agent.tool_calls.checked_call import CheckedCall, failure_text
from workbench.core.errors import ToolError
from workbench.core.proposals import EditProposal
from workbench.core.tool import EditTool, FileUnderEdit
from workbench.util.line_ranges import (
    LineRanges,
    describe_ranges,
    intersect_ranges,
    merge_ranges,
    ranges_after_changes,
)
from workbench.workspace.file_change import ChangeBuilder, FileChange
from workbench.workspace.files import MAX_EDITABLE_BYTES, check_editable_size, digest, file_status, read_file
from workbench.workspace.paths import link_to, name_in
from workbench.workspace.text.diff import ChangedSpan, changed_spans
from workbench.workspace.text.encoding import detect_encoding
from workbench.workspace.text.shown_lines import shown_lines

_SLOW_BYTES = 3_000_000
_ASCII = bytes(range(128))


@dataclass
class _StagedFile:
    path: Path
    name: str
    # The link through which the first edit reached the file, if there is one.
    via: str | None
    before: bytes | None
    encoding: str
    changed_since_read: bool
    # The lines that the model has not seen, as they lie after the latest edit.
    unseen: LineRanges = ()
    builder: ChangeBuilder = field(init=False)

    def __post_init__(self) -> None:
        self.builder = ChangeBuilder(str(self.path), self.name, self.via, self.encoding, self.before)


@dataclass(frozen=True)
class StagedEdits:
    changes: list[FileChange]
    # By call id, the change that an edit is part of and a remark for the model, or else why it failed.
    change_of: dict[str, FileChange]
    remarks: dict[str, str]
    errors: dict[str, str]
    # The paths of the files that somebody else has changed since the model read them.
    changed_since_read: set[str]

    @property
    def proposal(self) -> EditProposal:
        return EditProposal(files=tuple(change.proposal for change in self.changes))


def stage_edits(
    edits: Sequence[CheckedCall], folder: Path, seen: Mapping[str, SeenFile], just_read: Container[str]
) -> StagedEdits:
    """Works out the changes. `just_read` are the files whose latest read the model has not received yet."""
    files: dict[object, _StagedFile] = {}
    remarks, errors = {}, {}
    for edit in edits:
        assert isinstance(edit.tool, EditTool)
        try:
            if has_path_changed(edit, folder):
                raise ToolError("The path now leads to another file than it did. Read it again.")
            (path,) = edit.targets.writes
            identity = _identity_of(path)
            file = files.get(identity)
            if file is None:
                file = _open(path, link_to(edit.tool.path(edit.args), folder), folder, seen)
            remarks[edit.call.id] = _stage_edit(edit, file, just_read)
            files[identity] = file
        except Exception as error:
            errors[edit.call.id] = failure_text(edit.call, error)

    changes: list[FileChange] = []
    change_of: dict[str, FileChange] = {}
    for file in files.values():
        change = file.builder.build()
        if change.proposal.hunks:
            changes.append(change)
        change_of |= dict.fromkeys(file.builder.call_ids, change)
    changed_since_read = {str(file.path) for file in files.values() if file.changed_since_read}
    return StagedEdits(changes, change_of, remarks, errors, changed_since_read)


def _identity_of(path: Path) -> object:
    """Returns a key under which hard links count as one file."""
    status = file_status(path)
    if status and status.st_nlink > 1:
        return status.st_dev, status.st_ino
    return path


def _open(path: Path, via: str | None, folder: Path, seen: Mapping[str, SeenFile]) -> _StagedFile:
    name = name_in(folder, path)
    data = read_file(path)
    if data is None:
        return _StagedFile(path, name, via, None, "utf-8", changed_since_read=False)
    # This comes first, before any other error could quote the file.
    if str(path) not in seen:
        raise ToolError(f"{name} exists, and you have not read it in this run. Read it first.")
    encoding = detect_encoding(data)
    if encoding is None:
        raise ToolError(f"{name} is a binary file, which cannot be edited as text.")
    known = seen[str(path)]
    return _StagedFile(path, name, via, data, encoding, known.digest != digest(data), known.unseen)


def _stage_edit(edit: CheckedCall, file: _StagedFile, just_read: Container[str]) -> str:
    """Adds the edit to the file's steps, and returns a remark for the model."""
    assert isinstance(edit.tool, EditTool)
    overwrites = not edit.tool.quotes_old_text
    if overwrites and file.changed_since_read:
        raise ToolError(
            f"{file.name} has changed since you read it, and overwriting it would lose that change. "
            "Read it again."
        )
    if overwrites and file.before and str(file.path) in just_read:
        raise ToolError(
            f"Nothing was written: you read {file.name} in this same reply, so you had not seen what this "
            "would overwrite. Look at that result first."
        )
    content = file.builder.content
    edited = edit.tool.prepare(edit.args, FileUnderEdit(file.name, content, file.encoding))
    check_editable_size(file.name, len(edited.data))
    if file.unseen:
        spans = _changed_spans(file.name, file.encoding, content or b"", edited.data)
        if overwrites:
            _check_all_seen(file, spans)
        file.unseen = ranges_after_changes(file.unseen, spans)
    file.builder.add(edit.call.id, edited.data)
    return f"{edited.remark} {_encoding_remark(file.encoding, content or b'', edited.data)}".strip()


def _changed_spans(name: str, encoding: str, before: bytes, after: bytes) -> list[ChangedSpan]:
    return changed_spans(shown_lines(name, before, encoding), shown_lines(name, after, encoding))


def _check_all_seen(file: _StagedFile, spans: Sequence[ChangedSpan]) -> None:
    replaced = merge_ranges((old_start, old_end) for old_start, old_end, _, _ in spans)
    if unseen := intersect_ranges(file.unseen, replaced):
        raise ToolError(
            f"Nothing was written: this would overwrite lines of {file.name} that you have not seen in full "
            f"({describe_ranges(unseen)}). Read them first, or change only a part with Edit. "
            "Read never shows the whole of a very long line, or a key."
        )


def _encoding_remark(encoding: str, before: bytes, after: bytes) -> str:
    """Warns when an edit adds non-ASCII text in an encoding that was only guessed."""
    if encoding.startswith("utf-"):
        return ""
    if len(after.translate(None, _ASCII)) <= len(before.translate(None, _ASCII)):
        return ""
    return f"The file was taken for {encoding}. If its old text read wrongly, tell the user."


def unseen_after(change: FileChange, written: bytes, known: SeenFile) -> LineRanges:
    """Returns the lines of a file that the model has still not seen once a change is written."""
    if change.before is None:
        return ()
    spans = _changed_spans(change.proposal.name, change.proposal.encoding, change.before, written)
    return ranges_after_changes(known.unseen, spans)


def is_slow_to_stage(edits: Sequence[CheckedCall]) -> bool:
    """Says whether staging in a thread would hold the interpreter long enough to stall the window."""
    total = 0
    for edit in edits:
        total += sum(len(value) for value in (edit.call.args or {}).values() if isinstance(value, str))
        with contextlib.suppress(OSError):
            size = edit.targets.writes[0].stat().st_size
            if size <= MAX_EDITABLE_BYTES:
                total += size
    return total > _SLOW_BYTES


def has_path_changed(edit: CheckedCall, folder: Path) -> bool:
    """Says whether a link has been changed since the rules saw this call."""
    return edit.tool.targets(edit.args, folder) != edit.targets
