"""What the model is told about changes that were applied, partly applied or denied."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from workbench.agent.state.transcript import SeenFile
from workbench.core.file_state import Transition
from workbench.core.proposals import Answer, Choice, CommandPreview
from workbench.core.tool import ToolOutput
from workbench.system.ansi import plain_output
from workbench.util.text import pluralize, well_formed
from workbench.workspace.file_change import FileChange
from workbench.workspace.search.list_files import format_list
from workbench.workspace.text.notebook import HEADER

# The model knows the lines that it proposed, so a few identify a hunk. What the user wrote is new to it.
_MAX_KNOWN_LINES = 12
_MAX_NEW_LINES = 300
_MAX_QUOTED_CHARACTERS = 20_000
_MAX_LOCATIONS = 12
_MAX_LISTED_FILES = 60


def note_line(note: str) -> str:
    return f"The user's note: {note}"


def notes_metadata(notes: Iterable[str]) -> dict[str, object]:
    """Returns the user's notes as metadata of a result, which has none if they are all empty."""
    written = [note for note in notes if note]
    return {"notes": written} if written else {}


def denial_text(what_happened: str, note: str) -> str:
    if note:
        return f"{what_happened}\n{note_line(note)}"
    return f"{what_happened} Do not try it another way; ask if unsure."


def describe_choices(answer: Answer, changes: Sequence[FileChange]) -> list[str]:
    """Returns lines on what the user had declined, edited and noted in a review that was not applied."""
    lines = []
    for index, change in enumerate(changes):
        file = change.proposal
        for hunk, choice in zip(file.hunks, answer.choices_for(index, file), strict=True):
            if choice == Choice():
                continue
            if not choice.keep:
                verb = "declined"
            elif choice.altered is None:
                verb = "noted"
            else:
                verb = "altered it to"
            old, new = change.old[hunk.old_start : hunk.old_end], change.replacement(hunk, choice)
            lines.append(f"In {file.name} the user had {verb} this:")
            lines += _diff_lines(old, new, _MAX_NEW_LINES)
            if choice.note:
                lines.append(note_line(choice.note))
    if answer.note:
        lines.append(note_line(answer.note))
    return _within_limit(lines)


def unchanged_output(change: FileChange) -> ToolOutput:
    text = (
        f"This call makes no change of its own to {change.proposal.name}: its text was already there, "
        "or another edit of this reply makes or undoes the same change."
    )
    if b"\r" in (change.before or b""):
        text += " Edits keep the file's CR line endings; converting them takes a command."
    return ToolOutput(text, "no change")


@dataclass
class _HunkReport:
    """What became of the hunks of one call."""

    added: int = 0
    removed: int = 0
    # Where each hunk that was kept now lies.
    locations: list[str] = field(default_factory=list)
    # Lines on the hunks that the user declined, edited or commented on.
    details: list[str] = field(default_factory=list)


def _report_hunks(
    call_id: str | None, change: FileChange, choices: Sequence[Choice], *, may_quote: bool = True
) -> _HunkReport:
    """Reports on the hunks of one call, or on all of them if `call_id` is None."""

    def quote(old: Sequence[str], new: Sequence[str], max_lines: int) -> list[str]:
        return _diff_lines(old, new, max_lines) if may_quote else ["[These lines may not be shown.]"]

    report = _HunkReport()
    shift = 0
    for hunk, choice in zip(change.proposal.hunks, choices, strict=True):
        old = change.old[hunk.old_start : hunk.old_end]
        new = change.replacement(hunk, choice)
        first_line = hunk.old_start + shift + 1
        if choice.keep:
            shift += len(new) - len(old)
        if call_id is not None and call_id not in hunk.call_ids:
            continue
        location = _describe_location(change, hunk.old_start, first_line, len(new if choice.keep else old))
        if choice.keep:
            report.added += len(new)
            report.removed += len(old)
            report.locations.append(location)

        if not choice.keep:
            report.details.append(f"Declined {location}; this was not done:")
            report.details += quote(old, new, _MAX_KNOWN_LINES)
        elif choice.altered is not None:
            report.details.append(f"Altered by the user {location}; this was done instead:")
            report.details += quote(old, new, _MAX_NEW_LINES)
        elif choice.note:
            report.details.append(f"Applied {location}:")
            report.details += quote(old, new, _MAX_KNOWN_LINES)
        if choice.note:
            report.details.append(note_line(choice.note))
    return report


def edit_output(
    call_id: str,
    change: FileChange,
    choices: Sequence[Choice],
    *,
    note: str,
    remark: str,
    written: str | None,
    failure: str | None,
    changed_since_read: bool,
) -> ToolOutput:
    """Returns the result of one call's share of a file. `written` is the digest of the file's new content."""
    file = change.proposal
    own = [choice for hunk, choice in zip(file.hunks, choices, strict=True) if call_id in hunk.call_ids]
    notes = [text for text in (note, *(choice.note for choice in own)) if text]
    if failure:
        lines = [f"Nothing was written to {file.name}: {failure}", *map(note_line, notes)]
        return ToolOutput("\n".join(lines), "not written", is_error=True, metadata=notes_metadata(notes))
    if not own:
        return unchanged_output(change)

    report = _report_hunks(call_id, change, choices)
    kept = len(report.locations)
    headline, summary = _edit_headline(change, own, report)
    if not kept and not any(choice.note for choice in own):  # The model knows what it proposed.
        return ToolOutput(denial_text(headline, note), summary, is_error=True, metadata=notes_metadata(notes))

    lines = [headline, *_within_limit(report.details)]
    if kept and remark:
        lines.append(remark)
    if note:
        lines.append(note_line(note))
    if kept and changed_since_read:
        lines.append("The file had also changed in other ways since you read it.")
    metadata = {"added": report.added, "removed": report.removed, "hunks": len(own), "kept": kept}
    if altered := sum(choice.altered is not None for choice in own):
        metadata["altered"] = altered
    return ToolOutput(
        well_formed("\n".join(lines)),
        summary,
        is_error=not kept,
        metadata=metadata | notes_metadata(notes),
        seen={file.path: written} if written and not changed_since_read else {},
    )


def _edit_headline(change: FileChange, choices: Sequence[Choice], report: _HunkReport) -> tuple[str, str]:
    """Returns the first line of an edit's result for the model, and a summary of it for the user."""
    name, kept = change.proposal.name, len(report.locations)
    if not kept:
        outcome = "was not created" if change.before is None else "has none of them"
        return f"The user declined this call's changes, so {name} {outcome}.", "declined"

    counts = f"+{report.added} −{report.removed}"
    locations = _list_locations(report)
    partly = f"The user applied {kept} of {pluralize(len(choices), 'change')} to {name}: {locations}."
    if kept < len(choices):
        return partly, f"{kept} of {len(choices)} applied, {counts}"
    if any(choice.altered is not None for choice in choices):
        return partly, f"altered, {counts}"
    if change.before is None:
        return f"Applied: created {name} with {pluralize(report.added, 'line')}.", f"new, +{report.added}"
    return f"Applied to {name}: {locations}.", counts


def _list_locations(report: _HunkReport) -> str:
    locations = ", ".join(dict.fromkeys(report.locations[:_MAX_LOCATIONS]))
    if len(report.locations) > _MAX_LOCATIONS:
        locations += " and more"
    return locations


def preview_output(
    preview: CommandPreview,
    changes: Sequence[FileChange],
    choices: Mapping[str, Sequence[Choice]],
    made: Mapping[str, Transition],
    failed: Mapping[str, str],
    answer: Answer,
    may_quote: Callable[[str], bool],
) -> ToolOutput:
    """Returns a previewed command's result. `may_quote` says whether the model may read a path."""
    lines = [
        plain_output(preview.output) or "[No output. Exit code 0.]",
        "[The user previewed this: it ran once, in a sandbox without network, on a copy of the folder.]",
        *describe_layer_review(preview, changes, choices, made, failed, answer, may_quote),
    ]
    return ToolOutput(
        well_formed("\n".join(lines)),
        f"previewed, {len(made)} of {pluralize(len(changes), 'file')} applied",
        is_error=preview.exit_code != 0 or not answer.approved,
        metadata={} if preview.exit_code is None else {"exit_code": preview.exit_code},
    )


def describe_layer_review(
    preview: CommandPreview,
    changes: Sequence[FileChange],
    choices: Mapping[str, Sequence[Choice]],
    made: Mapping[str, Transition],
    failed: Mapping[str, str],
    answer: Answer,
    may_quote: Callable[[str], bool],
) -> list[str]:
    """Returns lines on what became of each change that was made over an overlay."""
    applied, partly_applied, dropped, notes, details = [], [], [], [], []
    for change in changes:
        name = change.proposal.name
        file_notes = [choice.note for choice in choices[name] if choice.note]
        is_partly_applied = name in made and made[name] != preview.files[name]
        # The hunks' choices say what is in the file only if they were carried out.
        is_as_chosen = name in made or not any(choice.keep for choice in choices[name])
        if is_as_chosen and (is_partly_applied or file_notes) and not change.proposal.is_described:
            details += _describe_previewed_file(change, choices[name], may_quote(change.proposal.path))
        else:
            notes += [f"{note_line(note)} (on {name})" for note in file_notes]
        if name not in made:
            dropped.append(f"{name} ({failed.get(name, 'the user declined it')})")
            continue
        entry = f"{name} (deleted)" if made[name].after is None else name
        if is_partly_applied:
            partly_applied.append(entry)
        else:
            applied.append(entry)
    dropped += [f"{name} ({reason})" for name, reason in preview.dropped.items()]
    if preview.folders and not answer.approved:
        dropped.append("its changes to folders")

    lines = []
    groups = {"Applied": applied, "Partly applied or altered; read it": partly_applied, "Dropped": dropped}
    for title, names in groups.items():
        if names:
            lines.append(f"{title}:\n{format_list(names, _MAX_LISTED_FILES)}")
    if not any(groups.values()):
        lines.append("It changed no file.")
    lines += [*_within_limit(details), *notes]
    if answer.note:
        lines.append(note_line(answer.note))
    return lines


def _describe_previewed_file(change: FileChange, choices: Sequence[Choice], may_quote: bool) -> list[str]:
    """Says what became of each hunk that a command made in one file, in the words of an edit's result."""
    report = _report_hunks(None, change, choices, may_quote=may_quote)
    applied = f"{len(report.locations)} of {pluralize(len(choices), 'change')}"
    locations = f": {_list_locations(report)}" if report.locations else ""
    return [f"The user applied {applied} to {change.proposal.name}{locations}.", *report.details]


def describe_undone_lines(changes: Sequence[FileChange], may_quote: Callable[[str], bool]) -> str:
    """Says which lines an undo changed, and quotes them where the model may read the file."""
    lines = []
    for change in changes:
        file = change.proposal
        for hunk in file.hunks[:_MAX_LOCATIONS]:
            old, new = change.old[hunk.old_start : hunk.old_end], change.replacement(hunk, Choice())
            location = _describe_location(change, hunk.old_start, hunk.new_start + 1, len(new))
            if may_quote(file.path):
                lines += [f"In {file.name} {location}:", *_diff_lines(old, new, _MAX_KNOWN_LINES)]
            else:
                lines.append(f"In {file.name} {location}.")
        if len(file.hunks) > _MAX_LOCATIONS:
            lines.append(f"In {file.name} at {pluralize(len(file.hunks) - _MAX_LOCATIONS, 'more place')}.")
    return well_formed("\n".join(_within_limit(lines)))


def describe_hook_changes(changes: Sequence[FileChange], seen: Mapping[str, SeenFile]) -> str:
    """Says what a hook changed. It quotes only files that the model had seen as they were before."""
    listed = changes[:_MAX_LISTED_FILES]
    lines = [f"After that, a hook changed: {', '.join(change.proposal.name for change in listed)}."]
    for change in listed:
        file = change.proposal
        if file.path not in seen or seen[file.path].digest != file.before:
            continue
        for hunk in file.hunks[:_MAX_LOCATIONS]:
            old, new = change.old[hunk.old_start : hunk.old_end], change.replacement(hunk, Choice())
            lines.append(f"{file.name}, line {hunk.new_start + 1}:")
            lines += _diff_lines(old, new, _MAX_KNOWN_LINES)
    return well_formed("\n".join([*_within_limit(lines), "Read a file again before you overwrite it."]))


def _describe_location(change: FileChange, old_start: int, first_line: int, length: int) -> str:
    """Names a hunk's lines or, in a notebook, its cell."""
    if change.proposal.view == "text":
        if length > 1:
            return f"at lines {first_line}-{first_line + length - 1}"
        return f"at line {first_line}"
    for line in reversed(change.old[:old_start]):
        if line.startswith(HEADER):
            return f"in or after {line.strip(HEADER).strip()}"
    return "at the start"


def _diff_lines(old: Sequence[str], new: Sequence[str], max_lines: int) -> list[str]:
    diff = []
    for sign, lines in (("-", old), ("+", new)):
        diff += [sign + line.rstrip("\r\n").replace(HEADER, "--- ")[:2000] for line in lines[:max_lines]]
        if len(lines) > max_lines:
            diff.append(f"{sign}[{pluralize(len(lines) - max_lines, 'more line')}]")
    return diff


def _within_limit(lines: list[str]) -> list[str]:
    """Drops the diff lines when there are too many, but never a verdict or a note."""
    if sum(map(len, lines)) <= _MAX_QUOTED_CHARACTERS:
        return lines
    without_diffs = [line for line in lines if line[0] not in "+-"]
    return [*without_diffs, "The lines are too many to quote; read the file."]
