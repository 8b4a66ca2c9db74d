"""The row above the message box that shows what is attached to the draft."""

import asyncio

from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QFrame

from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.widgets.basic import Button, ElidedLabel, Label, named, row
from workbench.ui.widgets.theme import GRID
from workbench.util.text import format_size
from workbench.workspace.attachments import Attachment, thumbnail_of

_THUMBNAIL_SIZE = (8 * GRID, 5 * GRID)
_MAX_THUMBNAILS = 4


class AttachmentBar(QFrame):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self._open_runs = open_runs
        self._shown: list[Attachment] = []
        self._thumbnails = [named(Label(), "thumbnail", "An attached image") for _ in range(_MAX_THUMBNAILS)]
        self._names = ElidedLabel(role="muted")
        remove = Button(actions["remove-attachments"], "quiet", text="", icon="close")
        self.setLayout(row(*self._thumbnails, self._names, remove, margins=(4, 0, 0, 0)))
        self.hide()
        actions.bind("remove-attachments", self._remove_all, lambda: open_runs.current.draft.attachments)
        open_runs.changed.connect(self._refresh)

    def _remove_all(self) -> None:
        self._open_runs.current.draft.attachments.clear()
        self._open_runs.current.changed.emit()

    def _refresh(self) -> None:
        attachments = list(self._open_runs.current.draft.attachments)
        if attachments == self._shown:
            return
        self._shown = attachments
        names = [f"{attachment.name} ({format_size(len(attachment.data))})" for attachment in attachments]
        self._names.setText("Attached: " + ", ".join(names))
        self.setVisible(bool(attachments))
        for label in self._thumbnails:
            label.hide()
        self._open_runs.tasks.start(self._show_thumbnails(attachments))

    async def _show_thumbnails(self, attachments: list[Attachment]) -> None:
        images = [attachment for attachment in attachments if attachment.media_type.startswith("image/")]
        for label, image in zip(self._thumbnails, images, strict=False):
            png = await asyncio.to_thread(thumbnail_of, image.data, *_THUMBNAIL_SIZE)
            if png and attachments is self._shown:
                pixmap = QPixmap()
                pixmap.loadFromData(png)
                label.setPixmap(pixmap)
                label.show()
