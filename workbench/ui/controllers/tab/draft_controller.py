"""Holds the message that the user is writing in one tab, with its attachments."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from workbench.core.messages import Message
from workbench.store.blobs import Blobs
from workbench.workspace.attachments import Attachment

if TYPE_CHECKING:
    from workbench.ui.controllers.run_controller import RunController


class DraftController:
    def __init__(self, tab: "RunController", blobs: Blobs) -> None:
        self._tab = tab
        self._blobs = blobs
        self.text = ""
        self.attachments: list[Attachment] = []
        # A text that begins with an unknown /command, while the user decides whether to send it.
        self.unknown_command = ""
        # What the user began to type before a question came is not an answer to it.
        self.is_older_than_question = False

    @property
    def has_content(self) -> bool:
        """Whether the composer holds something of the user's. The tour's prepared prompt does not count."""
        return bool(self.text.strip() or self.attachments) and self._tab.is_restorable

    def attach(self, load: Callable[[], Attachment]) -> None:
        async def add() -> None:
            attachment = await asyncio.to_thread(load)  # A send meanwhile replaces the list.
            self.attachments.append(attachment)
            self._tab.keeps_tab = True
            self._tab.changed.emit()

        self._tab.tasks.start(add())

    def take(self) -> tuple[str, list[Attachment]]:
        """Empty the composer, and return what it held."""
        taken = (self.text, self.attachments)
        self.text = ""
        self.attachments = []
        self.unknown_command = ""
        self._tab.report("")
        return taken

    def restore(self, text: str | None, attachments: Sequence[Attachment] = ()) -> None:
        """Put a message back at the start of the composer, without the parts that are there already."""
        self.attachments[:0] = [item for item in attachments if item not in self.attachments]
        if text and f"\n\n{text.strip()}\n\n" not in f"\n\n{self.text.strip()}\n\n":
            self.text = f"{text}\n\n{self.text}" if self.text else text

    async def restore_messages(self, messages: Sequence[Message]) -> None:
        """Put stored messages back at the start of the composer, in their order, with their attachments."""

        def read_attachments() -> list[Attachment]:
            return [
                Attachment(media.name, media.media_type, self._blobs.get(media.blob))
                for message in messages
                for media in message.media
            ]

        # The texts come first, so that an attachment that cannot be read does not lose them.
        for message in reversed(messages):
            self.restore(message.text)
        self._tab.changed.emit()
        self.restore(None, await asyncio.to_thread(read_attachments))
        self._tab.changed.emit()
