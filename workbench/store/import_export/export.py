"""Exports a run as a bundle, as Markdown, or as one HTML page."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from string import Template
from typing import Literal, NamedTuple

from workbench.core import events as ev
from workbench.core.errors import DamagedBlobError, InvalidOperationError, cause_of
from workbench.core.event_text import describe, is_noted
from workbench.core.messages import MediaBlock, ToolCall, subject_of
from workbench.core.run_summary import RunSummary
from workbench.store.blobs import Blobs
from workbench.store.import_export.bundle import Omissions, write_bundle
from workbench.store.log_reader import RunLog
from workbench.util.atomic_files import replacing
from workbench.util.resources import resource_text
from workbench.util.text import code_block, one_line, pluralize, well_formed
from workbench.workspace.media_types import media_type_of

ExportFormat = Literal["bundle", "markdown", "html"]


class Passage(NamedTuple):
    """One section of a readable transcript, in a form that any output format can render."""

    kind: Literal["prompt", "reply", "thinking", "call", "note"]
    seq: int | None
    heading: str
    texts: tuple[str, ...] = ()
    media: tuple[MediaBlock, ...] = ()


def passages(log: RunLog) -> Iterator[Passage]:
    """Yields the sections of the transcript of the run's current branch."""
    # The calls that have no result yet, by agent and call id.
    open_calls: dict[tuple[str | None, str], ToolCall] = {}
    for event in log.branch() + log.cut_off_reply():
        if isinstance(event, ev.UserMessage):
            yield Passage("prompt", event.seq, "You", (event.message.text,), tuple(event.message.media))
        elif isinstance(event, ev.ReplyFinished):
            for call in event.message.calls:
                open_calls[event.agent, call.id] = call
            yield from _reply_passages(event)
        elif isinstance(event, ev.ApprovalAnswered) and event.answer.notes:
            yield Passage("prompt", event.seq, "You", tuple(event.answer.notes))
        elif isinstance(event, ev.UserCalled | ev.AcpChangesFound):
            open_calls[None, event.call.id] = event.call
        elif isinstance(event, ev.ToolFinished):
            yield _call_passage(open_calls.pop((event.agent, event.call_id), None), event)
        elif is_noted(event) or (isinstance(event, ev.RunFinished) and event.status != "completed"):
            yield Passage("note", event.seq, describe(event))


def _reply_passages(event: ev.ReplyFinished) -> Iterator[Passage]:
    message = event.message
    if thinking := message.thinking.strip():
        yield Passage("thinking", event.seq, "Thinking", (thinking,))
    if text := message.text.strip():
        heading = f"Agent: {event.agent}" if event.agent else "Agent"
        yield Passage("reply", event.seq, heading, (text,))
    citations = message.sources
    if citations and citations.sources:
        urls = "\n".join(source.url for source in citations.sources)
        yield Passage("call", event.seq, "Sources", (urls,))


def _call_passage(call: ToolCall | None, result: ev.ToolFinished) -> Passage:
    args = call.args if call else None
    title = one_line(f"{result.name} {one_line(subject_of(args))}", 200)
    args_json = json.dumps(args, indent=2, ensure_ascii=False)
    return Passage("call", result.seq, f"{title}: {result.summary}", (args_json, result.text), result.media)


def describe_run(summary: RunSummary) -> str:
    """Returns the line of facts that goes under a run's title."""
    parts = [
        summary.id,
        summary.status,
        summary.options.agent_or_model,
        pluralize(summary.turns, "turn"),
        summary.listed.cost_text,
        summary.folder,
    ]
    return " · ".join(filter(None, parts))


def write_export(
    log: RunLog, blobs: Blobs, kind: ExportFormat, output: Path, is_restricted: Callable[[str], bool]
) -> Omissions:
    """Writes the run to `output`. An existing file is replaced only once the export is complete."""
    omissions = Omissions()
    try:
        output = output.resolve()
        if output.exists() and not output.is_file():
            raise InvalidOperationError(f"{output} is not a file; name one to export to.")
        with replacing(output) as file:
            if kind == "bundle":
                omissions = write_bundle(log, blobs, file, is_restricted)
            else:
                text = _render_markdown(log) if kind == "markdown" else _render_html(log, blobs)
                file.write(well_formed(text).encode())
    except OSError as error:
        raise InvalidOperationError(f"Cannot write {output}: {cause_of(error)}.") from None
    return omissions


def _render_markdown(log: RunLog) -> str:
    summary, _ = log.state()
    blocks = [f"# {_escape_markdown(summary.title)}", _escape_markdown(describe_run(summary))]
    for passage in passages(log):
        if passage.kind in ("prompt", "reply"):
            blocks.append(f"## {passage.heading}")
            blocks.extend(passage.texts)
        else:
            blocks.append(f"**{_escape_markdown(passage.heading)}**")
            blocks.extend(code_block(text) for text in passage.texts)
        blocks.extend(f"*Attachment: {_escape_markdown(media.name)}*" for media in passage.media)
    return "\n\n".join(blocks) + "\n"


def _escape_markdown(text: str) -> str:
    """Returns the text as one line in which no character has a meaning in Markdown."""
    return re.sub(r"[\\`*_\[\]<>#!|&~]", r"\\\g<0>", one_line(text, 400))


def _render_html(log: RunLog, blobs: Blobs) -> str:
    summary, _ = log.state()
    return Template(resource_text("export.html")).substitute(
        title=html.escape(summary.title),
        about=html.escape(describe_run(summary)),
        body="\n".join(_passage_html(passage, blobs) for passage in passages(log)),
    )


def _passage_html(passage: Passage, blobs: Blobs) -> str:
    heading = html.escape(passage.heading)
    body = "".join(f"<pre>{html.escape(text)}</pre>" for text in passage.texts)
    body += "".join(_attachment_html(media, blobs) for media in passage.media)
    if passage.kind in ("call", "thinking"):
        return f'<details class="{passage.kind}"><summary>{heading}</summary>{body}</details>'
    return f'<section class="{passage.kind}"><h2>{heading}</h2>{body}</section>'


def _attachment_html(media: MediaBlock, blobs: Blobs) -> str:
    """Embeds an image in the page. Any other attachment is only named."""
    name = html.escape(media.name)
    try:
        data = blobs.get(media.blob)
    except DamagedBlobError:
        return f"<p>Attachment: {name} (lost)</p>"
    media_type = media_type_of(data)
    if media_type.startswith("image/"):
        return f'<img alt="{name}" src="data:{media_type};base64,{base64.b64encode(data).decode()}">'
    return f"<p>Attachment: {name}</p>"
