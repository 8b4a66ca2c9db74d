"""Turns a tool call into its line, and into what stands under that: output, a diff, or its details."""

import json
from typing import Any

from pydantic_core import from_json

from workbench.core import events as ev
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.messages import SUBJECT_ARGUMENTS, subject_of
from workbench.system.ansi import Styled, styled_lines
from workbench.ui.conversation.file_links import file_link
from workbench.ui.conversation.message_item import (
    MAX_LIVE_OUTPUT,
    CallParts,
    CallState,
    MessageItem,
)
from workbench.ui.conversation.render.markdown import StreamingMarkdown
from workbench.ui.conversation.render.paragraphs import (
    Kind,
    Paragraph,
    Piece,
    Spans,
    TextSpan,
    panel,
)
from workbench.ui.conversation.render.parts import (
    BOLD,
    COMMAND_CHANGES,
    EVENT,
    FULL_RESULT,
    GAP,
    REVIEW,
    TOGGLE,
    address_of,
    chevron,
    collapsible_lines,
    trailing_link,
)
from workbench.ui.widgets.safe_text import LONGEST_LINE, safe, visible
from workbench.util.text import one_line

_LIVE_LINES = 8
_LAST_LINES = 3
_LAST_LINES_OF_FAILURE = 6
_LIVE_LINE_LENGTH = 200
_LIVE_SUBAGENT_CALLS = 3
_EXPANDED_SUBAGENT_CALLS = 200
_STAGE_LABELS = {
    "streaming": "writing…",
    "queued": "",
    "waiting": "waiting for you",
    "previewing": "previewing…",
    "running": "running…",
}


def render_call(
    message: MessageItem, call: CallState, parts: CallParts, folder: str, is_live: bool
) -> list[Piece]:
    """Return a call's line and, under it, its arguments, subagent calls, result and live output."""
    args = _arguments_of(call)
    result = call.result
    is_expanded = parts.call in message.expanded
    spans = _call_line(call, args, address_of(TOGGLE, message.seq, parts.call), folder, is_live)
    if result and (is_expanded or _was_refused_by_policy(call, result)):
        spans += trailing_link("Why?", address_of(EVENT, result.seq))
    if call.plan and result:
        label = "Hide the plan" if is_expanded else "Read the plan"
        spans += trailing_link(label, address_of(TOGGLE, message.seq, parts.call))
    icon = "alert:danger" if _has_failed(call) and not is_expanded else chevron(is_expanded)
    pieces: list[Piece] = [Paragraph("call", tuple(spans), icon=icon)]
    if call.plan and is_expanded:
        return pieces + StreamingMarkdown().render(call.plan)
    if is_expanded:
        raw_args = call.call.raw_args if call.call else call.streamed_args
        text = _format_arguments(args) or raw_args or "No arguments"
        pieces += panel("code", collapsible_lines(message, parts.arguments, text), depth=1)
    pieces += _render_subagent_calls(call, is_expanded, folder, is_live)
    # Whoever runs a command themselves wants to see its output.
    always_shows_result = call.by_user and not call.review_seq and not call.is_mention
    kind: Kind = "failure" if _has_failed(call) else "code"
    if result and (is_expanded or always_shows_result):
        pieces += panel(kind, _result_lines(message, parts.result, result), depth=1)
    elif result and call.stage == "running" and "command" in args:
        pieces += panel(kind, _last_lines(call, result), depth=1)
    if call.diff_lines and not is_expanded:
        pieces += panel("code", [_diff_line(line) for line in call.diff_lines], depth=1)
    if is_live:
        pieces += _render_live_text(call, args)
    return pieces


def _has_failed(call: CallState) -> bool:
    """Return whether the call ran and went wrong. One that was denied or stopped has not failed."""
    if call.result is None or not call.result.is_error or call.stage != "running":
        return False
    return DecidedBy.parse(call.result.decided_by).kind is not Decider.STOP


def _last_lines(call: CallState, result: ev.ToolFinished) -> list[Spans]:
    """Return the end of a command's output, which stays in view under its line."""
    if result.metadata.get("no_output") or "job" in result.metadata:
        return []
    text = result.coloured or result.text
    if call.applied and call.applied.proposal.rehearsal:  # Its result goes on to report on the review.
        text = call.applied.proposal.rehearsal.output
    elif (
        DecidedBy.parse(result.decided_by).kind is Decider.STOP
    ):  # Its first line tells the model of the stop.
        text = text.partition("\n")[2]
    text = text[-MAX_LIVE_OUTPUT:].rstrip()
    if not text:
        return []
    count = _LAST_LINES_OF_FAILURE if result.is_error else _LAST_LINES
    return _terminal_lines(text, "muted", _LIVE_LINE_LENGTH)[-count:]


def _diff_line(line: str) -> Spans:
    text = line if len(line) <= _LIVE_LINE_LENGTH else line[:_LIVE_LINE_LENGTH] + "…"
    return (TextSpan(visible(text), colour="success" if line.startswith("+") else "danger"),)


def _was_refused_by_policy(call: CallState, result: ev.ToolFinished) -> bool:
    """Return whether a named rule, mode, hook, guard or allowlist kept the call from running."""
    if not result.is_error or call.stage == "running":
        return False
    decided_by = DecidedBy.parse(result.decided_by)
    return decided_by.kind is not Decider.UNKNOWN and bool(decided_by.name)


def _result_lines(message: MessageItem, part: str, result: ev.ToolFinished) -> list[Spans]:
    if result.coloured:
        return collapsible_lines(message, part, result.coloured, "muted", _terminal_lines)
    return collapsible_lines(message, part, result.text, "muted")


def _render_live_text(call: CallState, args: dict[str, Any]) -> list[Piece]:
    """Show the last lines of a running call's output, or of the argument that the model is writing."""
    text = call.live_output if call.call else _text_being_written(args)
    if not text.strip():
        return []
    lines = _terminal_lines(text[-MAX_LIVE_OUTPUT:].rstrip(), "muted", _LIVE_LINE_LENGTH)
    return panel("code", lines[-_LIVE_LINES:], depth=1)


def _render_subagent_calls(parent: CallState, is_expanded: bool, folder: str, is_live: bool) -> list[Piece]:
    """List a subagent's calls as links to their events. A collapsed list goes away when the work ends."""
    if is_expanded:
        limit = _EXPANDED_SUBAGENT_CALLS
    elif parent.result is None:
        limit = _LIVE_SUBAGENT_CALLS
    else:
        return []
    pieces: list[Piece] = []
    for call in list(parent.subagent_calls.values())[-limit:]:
        address = address_of(EVENT, call.result.seq) if call.result else ""
        spans = _call_line(call, _arguments_of(call), address, folder, is_live)
        pieces.append(Paragraph("call", tuple(spans), depth=1, icon="minus:muted"))
    return pieces


def _call_line(
    call: CallState, args: dict[str, Any], address: str, folder: str, is_live: bool
) -> list[TextSpan]:
    """Return the line that shows a call's tool, subject and status. A click on it opens `address`."""
    result = call.result
    name = call.subagents[0] if call.subagents else call.name
    if call.is_mention:
        name = "Mentioned"
    elif call.by_user:
        name = f"You: {name}"
    spans = [TextSpan(visible(one_line(name, 60)) + "  ", BOLD, "muted", address)]

    subject = visible(one_line(subject_of(args).removeprefix(f"{folder}/"), 60))
    file_address = _file_address(args) if result and not result.is_error else None
    if file_address:
        spans.append(TextSpan(subject, colour="accent", link=file_address))
        spans.append(TextSpan(GAP, link=address))
    elif subject:
        spans.append(TextSpan(subject + GAP, link=address))

    status, colour = _status_and_colour(call, is_live)
    spans.append(TextSpan(visible(one_line(status)), colour=colour, link=address))

    if call.review_seq and (result or not is_live):
        encoded_id = call.id.encode(errors="replace").hex()
        spans += trailing_link("View diff", address_of(REVIEW, call.review_seq, encoded_id))
    elif call.changed_at:
        spans += trailing_link("Diff and undo", address_of(COMMAND_CHANGES, call.changed_at))
    if result and result.whole:
        spans += trailing_link("Open all", address_of(FULL_RESULT, result.seq))
    return spans


def _status_and_colour(call: CallState, is_live: bool) -> tuple[str, str]:
    if call.result:
        colour = "danger" if call.result.is_error else "muted"
        return call.result.summary, colour
    if not is_live:
        return "unfinished", "muted"
    colour = "accent" if call.stage == "waiting" else "muted"
    return _STAGE_LABELS[call.stage], colour


def _file_address(args: dict[str, Any]) -> str | None:
    """Return a link to the file that the arguments name, if they name one."""
    path = args.get("file_path") or args.get("notebook_path")
    if not isinstance(path, str):
        return None
    offset = args.get("offset")
    if isinstance(offset, int) and 0 < offset < 10**9:
        return file_link(path, line=offset)
    return file_link(path)


def _arguments_of(call: CallState) -> dict[str, Any]:
    """Return the arguments to show, which are incomplete while the call streams in."""
    if call.replaced_args:
        return call.replaced_args
    if call.call:
        return call.call.args or {}
    try:
        args = from_json(call.streamed_args, allow_partial="trailing-strings")
    except (ValueError, TypeError):
        return {}
    return args if isinstance(args, dict) else {}


def _text_being_written(value: object) -> str:
    """Return the last string in incomplete arguments, leaving out the call's subject."""
    if isinstance(value, dict):
        value = [item for name, item in value.items() if name not in SUBJECT_ARGUMENTS]
    if isinstance(value, list) and value:
        return _text_being_written(value[-1])
    if isinstance(value, str):
        return value
    return ""


def _format_arguments(args: dict[str, Any]) -> str:
    lines = []
    for name, value in args.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
        separator = "\n" if "\n" in text else " "
        lines.append(f"{name}:{separator}{text}")
    return visible("\n".join(lines))


def _terminal_lines(output: str, colour: str, max_length: int = LONGEST_LINE) -> list[Spans]:
    """Return a command's output in its own colours, with long lines cut off."""
    return [_terminal_line(line, colour, max_length) for line in styled_lines(output)]


def _terminal_line(line: list[Styled], colour: str, max_length: int) -> Spans:
    spans = []
    room = max_length
    for segment in line:
        if room <= 0:
            break
        text = safe(segment.text[:room])
        if len(segment.text) > room:
            text += "…"
        styles = BOLD if segment.is_bold else frozenset()
        spans.append(TextSpan(text, styles, segment.colour or colour))
        room -= len(segment.text)
    return tuple(spans)
