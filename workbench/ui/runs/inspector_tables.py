"""Builds the rows of the inspector's tables from a run's log. This module does not import Qt."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.core import events as ev
from workbench.core.event_text import describe
from workbench.core.messages import MediaBlock, Message, subject_of
from workbench.store.log_reader import RunLog
from workbench.store.usage import TITLES, UsageTotals
from workbench.ui.widgets.table_row import TableRow
from workbench.util.text import one_line, pluralize

_MOMENT_LABELS = {
    "import": "As imported",
    "restore": "After an undo",
    "job": "After a background job",
    "worktree": "Of the worktree",
    "turn": "Before a turn of the agent",
}


@dataclass
class InspectorTables:
    turns: list[TableRow] = field(default_factory=list)
    calls: list[TableRow] = field(default_factory=list)
    history: list[TableRow] = field(default_factory=list)
    attachments: list[TableRow] = field(default_factory=list)
    checkpoints: list[TableRow] = field(default_factory=list)
    # Every reply, including those that were rewound, for the usage totals.
    replies: list[ev.ReplyFinished] = field(default_factory=list)


def read_tables(log: RunLog) -> InspectorTables:
    tables = InspectorTables()
    current_branch = {event.seq for event in log.branch()}
    subject_by_call: dict[str, str] = {}
    last_message_seq = 0
    for event in log.events():
        seq = event.seq or 0
        if isinstance(event, ev.UserMessage | ev.ReplyFinished):
            last_message_seq = seq
            if isinstance(event, ev.ReplyFinished):
                tables.replies.append(event)
            if seq in current_branch:
                tables.turns.append(_turn_row(event))
            tables.attachments += _attachment_rows(event, event.message.media)
            for call in event.message.calls:
                subject_by_call[call.id] = one_line(subject_of(call.args))
        elif isinstance(event, ev.ToolFinished):
            tables.attachments += _attachment_rows(event, event.media)
            tables.calls.append(_call_row(event, subject_by_call.get(event.call_id, "")))
        elif isinstance(event, ev.Compacted):
            tables.history.append(_compaction_row(event, last_message_seq or seq))
        elif isinstance(event, ev.Rewound) and event.conversation:
            # The event before a rewind is the last one of the branch that the rewind left.
            tables.history.append(TableRow(seq - 1, (_time_of(event), "Before a rewind", describe(event))))
        elif isinstance(event, ev.FilesRestored):
            cells = (_time_of(event), "Replaced by an undo", describe(event))
            tables.history.append(TableRow(seq, cells, "\n".join(event.files), is_restore=True))
        elif isinstance(event, ev.CheckpointTaken):
            tables.checkpoints.append(_checkpoint_row(event))
    return tables


def _time_of(event: ev.Event) -> str:
    return time.strftime("%d %b %H:%M:%S", time.localtime(event.time))


def _text_and_calls(message: Message) -> str:
    lines = []
    if text := message.text.strip():
        lines.append(text)
    for call in message.calls:
        lines.append(f"{call.name} {one_line(subject_of(call.args))}")
    return "\n".join(lines)


def _turn_row(event: ev.UserMessage | ev.ReplyFinished) -> TableRow:
    text = _text_and_calls(event.message)
    if isinstance(event, ev.UserMessage):
        turn = "You"
        usage = [""] * len(TITLES[1:])
    else:
        turn = str(event.turn or "")
        usage = list(UsageTotals.of([event]).cells[1:])
    return TableRow(event.seq or 0, (turn, _time_of(event), *usage, one_line(text, 200)), text)


def _attachment_rows(event: ev.Event, attachments: Sequence[MediaBlock]) -> list[TableRow]:
    return [
        TableRow(event.seq or 0, (_time_of(event), media.media_type, media.name), media)
        for media in attachments
    ]


def _call_row(event: ev.ToolFinished, subject: str) -> TableRow:
    cells = (str(event.turn or ""), event.name, event.summary, event.decided_by, subject)
    metadata = json.dumps(event.metadata, indent=2, ensure_ascii=False) if event.metadata else "none"
    return TableRow(event.seq or 0, cells, f"Metadata: {metadata}\n\n{event.text}")


def _compaction_row(event: ev.Compacted, seq: int) -> TableRow:
    paragraphs = []
    for message in event.messages:
        if text := _text_and_calls(message):
            paragraphs.append(f"[{message.role}] {text}")
    outcome = f"The model continued with {pluralize(len(event.messages), 'message')}"
    return TableRow(seq, (_time_of(event), "Before a compaction", outcome), "\n\n".join(paragraphs))


def _checkpoint_row(event: ev.CheckpointTaken) -> TableRow:
    if event.moment in _MOMENT_LABELS:
        moment = _MOMENT_LABELS[event.moment]
    else:
        moment = f"{event.moment.capitalize()} {event.command or 'edits'}"
    return TableRow(event.seq or 0, (_time_of(event), pluralize(event.files, "file"), moment), event)
