"""Turns a message into paragraphs: its text, its thinking, its tool calls and the notes after it."""

from workbench.core import events as ev
from workbench.core.messages import FinalAnswer
from workbench.ui.conversation.file_links import FileLinks, file_link
from workbench.ui.conversation.message_item import (
    PROMPT_PART,
    THINKING_PART,
    CallParts,
    MessageItem,
    Note,
    note_part,
)
from workbench.ui.conversation.render.calls import render_call
from workbench.ui.conversation.render.markdown import StreamingMarkdown, is_external_link
from workbench.ui.conversation.render.paragraphs import (
    Paragraph,
    Piece,
    TextSpan,
    panel,
    plain_lines,
)
from workbench.ui.conversation.render.parts import (
    BISECT,
    BOLD,
    CHANGES,
    CHECK_OUTPUT,
    EVENT,
    FINDINGS,
    JOBS,
    RESTART_JOB,
    REVIEW,
    SUMMARY,
    TOGGLE,
    UNDO_MERGE,
    address_of,
    chevron,
    collapsible_lines,
    trailing_link,
)
from workbench.ui.widgets.safe_text import safe, visible
from workbench.util.text import one_line

# By the outcome of an exchange's last check, the text on its card and that text's colour.
_CHECK_LABELS = {
    "passed": ("Check passed", "success"),
    "failed": ("Check failed", "danger"),
    "timeout": ("Check timed out", "danger"),
    "not_run": ("Check not run", "warning"),
}


def render_message(
    message: MessageItem, markdown: StreamingMarkdown, folder: str, is_live: bool, length: int
) -> list[Piece]:
    """Return a message's paragraphs, with the first `length` characters of a reply's text.

    `is_live` says that the agent is still working on this message.
    """
    if message.role == "user":
        pieces = _render_prompt(message)
    else:
        pieces = _render_thinking(message) + markdown.render(message.text[:length]) + _render_sources(message)
    for index, call in enumerate(message.calls.values()):
        if call.result and call.result.last_word:
            pieces += _render_final_answer(call.result.last_word, markdown.file_links)
        else:
            pieces += render_call(message, call, CallParts.of(index), folder, is_live)
    for note in message.notes:
        if isinstance(note.event, ev.ApprovalAnswered):  # The user wrote this, so it looks like a prompt.
            pieces += panel("prompt", collapsible_lines(message, note_part(note.event.seq), note.text))
        else:
            pieces.append(_render_note(note))
    return pieces


def render_activity(text: str) -> list[Piece]:
    """Return the line at the end of the conversation that says what the agent is waiting for."""
    if not text:
        return []
    return [Paragraph("note", (TextSpan(visible(text), colour="muted"),), icon="running:accent")]


def _render_prompt(message: MessageItem) -> list[Piece]:
    lines = collapsible_lines(message, PROMPT_PART, message.text)
    for media in message.media:
        if thumbnail := message.thumbnails.get(media.blob):
            lines.append((TextSpan("", image=thumbnail),))
        lines.append((TextSpan(visible(f"Attachment: {one_line(media.name)}"), colour="muted"),))
    return panel("prompt", lines)


def _render_card(note: Note) -> Paragraph:
    """Return the card that opens the changes of a prompt. A click anywhere on its text does that."""
    address = address_of(CHANGES, note.event.seq)
    spans = [TextSpan(note.text, BOLD, link=address)]
    if check := note.check:
        text, colour = _CHECK_LABELS[check.outcome]
        spans += trailing_link(text, address_of(CHECK_OUTPUT, check.seq), colour)
    return Paragraph("card", (*spans, *trailing_link("Open the changes", address)))


def _render_note(note: Note) -> Paragraph:
    if note.is_card:
        return _render_card(note)
    spans = [TextSpan(safe(one_line(note.text, 1000)), colour=note.colour)]
    match note.event:
        case ev.HookChangedFiles():
            spans += trailing_link("View diff", address_of(REVIEW, note.event.seq))
        case ev.Compacted():
            spans += trailing_link("Read the summary", address_of(SUMMARY, note.event.seq))
        case ev.JobStarted():
            spans += trailing_link("Output", address_of(JOBS, note.event.seq))
            if note.event.sandboxed and note.event.job.isdecimal():
                address = address_of(RESTART_JOB, note.event.seq, note.event.job)
                spans += trailing_link("Restart outside the sandbox…", address)
        case ev.CheckFinished() if note.event.outcome != "not_run":
            spans += trailing_link("Output", address_of(CHECK_OUTPUT, note.event.seq))
        case ev.BisectFinished():
            spans += trailing_link("Show", address_of(BISECT, note.event.seq))
        case ev.ReviewFinished() if note.event.findings:
            spans += trailing_link("Open the changes", address_of(FINDINGS, note.event.seq))
        case ev.MergeStarted(undoes=None):
            spans += trailing_link("Undo…", address_of(UNDO_MERGE, note.event.seq))
        case ev.PullRequestOpened() if is_external_link(note.event.url):
            spans += trailing_link("Open", note.event.url)
        case ev.HookFinished() | ev.RequestRetrying() | ev.CommitFinished() | ev.PushFinished():
            spans += trailing_link("Details", address_of(EVENT, note.event.seq))
    icon = "minus" if note.colour == "muted" else "alert"
    return Paragraph("note", tuple(spans), icon=f"{icon}:{note.colour}")


def _render_thinking(message: MessageItem) -> list[Piece]:
    thinking = message.thinking.strip()
    if not thinking:
        return []
    if message.seq is None and not message.text and not message.calls:
        label = "Thinking…"
    elif message.thinking_seconds and message.thinking_seconds >= 1:
        label = f"Thought for {message.thinking_seconds:.0f} s"
    else:
        label = "Thought"
    is_expanded = THINKING_PART in message.expanded
    toggle = TextSpan(label, colour="muted", link=address_of(TOGGLE, message.seq, THINKING_PART))
    pieces: list[Piece] = [Paragraph("call", (toggle,), icon=chevron(is_expanded))]
    if is_expanded:
        for spans in plain_lines(thinking, "muted"):
            if spans[0].text:
                pieces.append(Paragraph("note", spans))
    return pieces


def _render_sources(message: MessageItem) -> list[Piece]:
    """List what the vendor's own web search looked for, and the pages that the reply cites."""
    if message.sources is None:
        return []
    pieces: list[Piece] = []
    for query in message.sources.queries:
        span = TextSpan(visible(one_line(f"Searched for {query}", 120)), colour="muted")
        pieces.append(Paragraph("note", (span,), icon="search:muted"))
    for source in message.sources.sources:
        if is_external_link(source.url):
            title = visible(one_line(source.title or source.url, 120))
            span = TextSpan(title, colour="accent", link=source.url)
            pieces.append(Paragraph("note", (span,), icon="external:muted"))
    return pieces


def _render_final_answer(answer: FinalAnswer, file_links: FileLinks | None) -> list[Piece]:
    pieces = StreamingMarkdown(file_links).render(answer.reason)
    for path in answer.paths:
        span = TextSpan(visible(path), colour="accent", link=file_link(path))
        pieces.append(Paragraph("note", (span,), icon="external:muted"))
    return pieces
