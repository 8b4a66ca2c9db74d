"""Loads what the conversation shows in line but the log only refers to: small diffs and thumbnails."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from workbench.core.errors import WorkbenchError
from workbench.core.events import EditsSettled
from workbench.store.blobs import Blobs
from workbench.ui.conversation.message_item import CallState, MessageItem
from workbench.ui.event_loop import Tasks
from workbench.ui.review.builders import past_review
from workbench.workspace.attachments import thumbnail_of

_MAX_DIFF_LINES = 12
_MAX_DIFF_FILES = 20
_THUMBNAIL_SIZE = (200, 120)


def _is_small(event: EditsSettled, call_id: str) -> bool:
    """Judge by the hunks alone, so that no file is read for a large change."""
    files = event.proposal.files
    if not event.written or len(files) > _MAX_DIFF_FILES:
        return False
    hunks = [hunk for file in files for hunk in file.hunks if call_id in hunk.call_ids]
    line_count = sum(hunk.old_end - hunk.old_start + hunk.new_end - hunk.new_start for hunk in hunks)
    return 0 < line_count <= _MAX_DIFF_LINES


def _read_diff_lines(blobs: Blobs, event: EditsSettled, call_id: str) -> list[str]:
    """Return the lines that the call really removed and added, each after its sign."""
    review = past_review(blobs, event)
    lines = []
    for position in review.positions:
        if review.choice(position).keep and call_id in review.hunk(position).call_ids:
            source, indexes = review.new_lines(position)
            lines += [f"- {line}" for line in review.old_lines(position)]
            lines += [f"+ {source[index]}" for index in indexes]
    return [line.rstrip("\r\n") for line in lines] if len(lines) <= _MAX_DIFF_LINES else []


class InlineContent:
    def __init__(self, blobs: Blobs, tasks: Tasks, on_loaded: Callable[[], None]) -> None:
        self._blobs = blobs
        self._tasks = tasks
        self._on_loaded = on_loaded
        # One thread at a time, or a page of edits would compete with the window.
        self._lock = asyncio.Lock()

    def load_for(self, message: MessageItem) -> None:
        """Start loading whatever the message lacks. What is lost or damaged is simply not shown."""
        for call in message.calls.values():
            if call.applied and call.diff_lines is None:
                call.diff_lines = []
                if _is_small(call.applied, call.id):
                    self._tasks.start(self._load_diff(message, call, call.applied))
        for media in message.media:
            if media.category == "image" and media.blob not in message.thumbnails:
                message.thumbnails[media.blob] = b""
                self._tasks.start(self._load_thumbnail(message, media.blob))

    async def _load_diff(self, message: MessageItem, call: CallState, event: EditsSettled) -> None:
        async with self._lock:
            with suppress(WorkbenchError):
                call.diff_lines = await asyncio.to_thread(_read_diff_lines, self._blobs, event, call.id)
        self._show(message)

    async def _load_thumbnail(self, message: MessageItem, blob: str) -> None:
        def read() -> bytes:
            return thumbnail_of(self._blobs.get(blob), *_THUMBNAIL_SIZE) or b""

        async with self._lock:
            with suppress(WorkbenchError):
                message.thumbnails[blob] = await asyncio.to_thread(read)
        self._show(message)

    def _show(self, message: MessageItem) -> None:
        message.version += 1
        self._on_loaded()
