"""The inspector dialog, with tables of a run's turns, calls, history, attachments and checkpoints."""

import asyncio
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QDialog, QSplitter, QWidget
from shiboken6 import isValid

from workbench.core.errors import InvalidOperationError, cause_of
from workbench.core.events import CheckpointTaken
from workbench.core.messages import MediaBlock
from workbench.store.blobs import Blobs
from workbench.store.import_export.export import describe_run
from workbench.store.usage import TITLES, UsageTotals
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.event_loop import Tasks
from workbench.ui.runs.inspector_tables import read_tables
from workbench.ui.widgets.basic import Button, CodeView, ElidedLabel, Label, column, frame, row, tab_widget
from workbench.ui.widgets.dialogs import choose_folder, choose_new_file, configure_dialog, fit
from workbench.ui.widgets.table import TablePage
from workbench.ui.widgets.table_row import TableRow
from workbench.ui.widgets.theme import GRID
from workbench.util.text import format_size
from workbench.workspace.checkpoints.tree import all_entries
from workbench.workspace.media_types import media_type_of
from workbench.workspace.text.text_file import text_in

_MAX_SHOWN_CHARACTERS = 60_000
_MAX_IMAGE_WIDTH = 480
_MAX_IMAGE_HEIGHT = 200


class Inspector(QDialog):
    def __init__(self, open_runs: OpenRuns, actions: Actions, parent: QWidget) -> None:
        super().__init__(parent)
        configure_dialog(self, "inspector", "Inspector")
        self._open_runs = open_runs
        self._controller = open_runs.current
        self._error_label = Label(role="error", wraps=True)
        self._error_label.hide()
        self._tasks = Tasks(self._report_error)

        def page(name: str, columns: tuple[str, ...], empty_text: str) -> TablePage:
            return TablePage(name, columns, empty_text, self._on_row_selected)

        self._turns = page("Turns", ("Turn", "When", *TITLES[1:], "Message"), "This run has no messages yet.")
        self._calls = page(
            "Calls", ("Turn", "Tool", "Result", "Decided by", "Target"), "No tool has been called."
        )
        self._history = page("History", ("When", "What", ""), "Nothing was compacted or rewound.")
        self._attachments = page("Attachments", ("When", "Kind", "Name"), "This run has no attachments.")
        self._checkpoints = page("Checkpoints", ("When", "Files", "Taken"), "This run has changed no file.")
        self._files = page("Files", ("Size", "File"), "Select a checkpoint to see its files.")
        self._tabs = tab_widget("Pages")
        self._tabs.addTab(self._turns, "Turns")
        self._tabs.addTab(self._calls, "Calls")
        self._tabs.addTab(self._history, "History")
        self._tabs.addTab(self._attachments, "Attachments")
        self._tabs.addTab(self._checkpoints, "Checkpoints")
        self._totals = Label(role="muted")
        self._text = CodeView("Details")
        self._text.setPlaceholderText("Select a row to see its details.")
        self._image = Label()
        self._image.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._image.hide()
        self._bisect = Button(actions["bisect"])
        self._bisect.clicked.connect(self.close)
        self._add_buttons()
        self._lay_out()
        self._tabs.currentChanged.connect(self._on_tab_changed)
        open_runs.switched.connect(self.close)
        self._start_task(self._load())

    def _add_buttons(self) -> None:
        for page in (self._turns, self._calls, self._history, self._attachments):
            page.add_button("Show in the conversation", self._show_in_conversation)
        self._turns.add_button("Rewind to here…", self._rewind)
        self._turns.add_button("Fork here", self._fork)
        self._history.add_button("Bring the files back…", self._undo_restore, lambda row: row.is_restore)
        self._attachments.add_button("Save…", self._save_attachment)
        self._checkpoints.add_button("Restore into an empty folder…", self._restore_checkpoint)

    def _lay_out(self) -> None:
        summary = self._controller.summary
        assert summary, "only a stored run can be inspected"
        heading = column(
            row(ElidedLabel(summary.title, "heading"), self._bisect),
            ElidedLabel(describe_run(summary), "muted"),
            self._totals,
            self._error_label,
            margins=(2 * GRID, 2 * GRID, 2 * GRID, 0),
            spacing=4,
        )
        details = QSplitter(childrenCollapsible=False, handleWidth=1)
        details.addWidget(self._files)
        details.addWidget(frame(column(self._text, self._image, margins=(12, GRID, 0, 0))))
        details.setSizes([400, 600])
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        splitter.addWidget(self._tabs)
        splitter.addWidget(details)
        splitter.setSizes([600, 400])
        layout = column(heading, splitter)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        fit(self, 112 * GRID, 78 * GRID)
        self._files.fill([])
        self._files.hide()

    def _report_error(self, message: str) -> None:
        if isValid(self):
            self._error_label.show_or_hide(message)
        else:  # The dialog has been closed.
            self._open_runs.current.report(message)

    def _start_task(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.start(work)
        # The run's log stays open until its controller's tasks have ended.
        self._open_runs.current.tasks.start(self._tasks.finish())

    async def _load(self) -> None:
        assert self._controller.log
        tables = await asyncio.to_thread(read_tables, self._controller.log)
        if not isValid(self):
            return
        self._turns.fill(tables.turns)
        self._calls.fill(tables.calls)
        self._history.fill(tables.history)
        self._attachments.fill(tables.attachments)
        self._checkpoints.fill(tables.checkpoints)
        totals = zip(TITLES[1:], UsageTotals.of(tables.replies).cells[1:], strict=True)
        self._totals.setText(" · ".join(f"{title}: {cell}" for title, cell in totals if cell))

    def _on_tab_changed(self, index: int) -> None:
        page = self._tabs.widget(index)
        assert isinstance(page, TablePage)
        self._files.setVisible(page is self._checkpoints)
        self._show_detail("")
        page.refresh_selection()

    def _on_row_selected(self, row: TableRow) -> None:
        if isinstance(row.detail, CheckpointTaken):
            self._start_task(self._show_checkpoint(row, row.detail))
        elif isinstance(row.detail, MediaBlock):
            self._start_task(self._show_file(row, row.detail))
        else:
            self._show_detail(row.detail)

    def _show_detail(self, content: str | QImage) -> None:
        self._text.setVisible(isinstance(content, str))
        self._image.setVisible(isinstance(content, QImage))
        if isinstance(content, QImage):
            self._image.setPixmap(QPixmap.fromImage(content))
        elif len(content) > _MAX_SHOWN_CHARACTERS:
            self._text.show_text(f"{content[:_MAX_SHOWN_CHARACTERS]}\n[The rest is not shown.]")
        else:
            self._text.show_text(content)

    async def _show_checkpoint(self, row: TableRow, checkpoint: CheckpointTaken) -> None:
        files = await asyncio.to_thread(_file_rows, self._open_runs.store.blobs, checkpoint)
        # This can be called twice for one row, and listing its files again would drop the selection.
        if isValid(self) and self._checkpoints.selected_row is row and files != self._files.rows:
            self._files.fill(files)
            self._show_detail("")

    async def _show_file(self, row: TableRow, media: MediaBlock) -> None:
        """Show an attachment, or a file of a checkpoint."""
        data = await asyncio.to_thread(self._open_runs.store.blobs.get, media.blob)
        content = await asyncio.to_thread(_text_or_image, data)
        if isValid(self) and (row is self._files.selected_row or row is self._attachments.selected_row):
            self._show_detail(content)

    def _show_in_conversation(self, row: TableRow) -> None:
        self._open_runs.tasks.start(self._open_runs.current.go_to(row.seq))

    def _rewind(self, row: TableRow) -> None:
        self._open_runs.current.history.preview_rewind(row.seq)
        self.close()

    def _fork(self, row: TableRow) -> None:
        self._open_runs.tasks.start(self._open_runs.stored_runs.fork(self._controller, row.seq))

    def _undo_restore(self, row: TableRow) -> None:
        self._open_runs.current.history.preview_undo_of_rewind(row.seq)
        self.close()

    def _save_attachment(self, row: TableRow) -> None:
        media = row.detail
        if not isinstance(media, MediaBlock):
            return

        def write(path: Path) -> None:
            try:
                path.write_bytes(self._open_runs.store.blobs.get(media.blob))
            except OSError as error:
                message = f"Cannot write {path}: {cause_of(error)}. Try another folder."
                raise InvalidOperationError(message) from None

        def on_chosen(path: Path) -> None:
            self._start_task(asyncio.to_thread(write, path))

        choose_new_file(self, "Save the attachment", media.name, on_chosen)

    def _restore_checkpoint(self, row: TableRow) -> None:
        async def restore(folder: Path) -> None:
            await self._open_runs.stored_runs.restore_checkpoint(self._controller, row.seq, folder)

        choose_folder(self, "Choose an empty folder", lambda folder: self._start_task(restore(folder)))


def _file_rows(blobs: Blobs, checkpoint: CheckpointTaken) -> list[TableRow]:
    seq = checkpoint.seq or 0
    rows = []
    for path, entry in sorted(all_entries(blobs, checkpoint.tree)):
        if entry.kind == "file":
            content = MediaBlock(media_type="", name=path, blob=entry.ref)
            rows.append(TableRow(seq, (format_size(entry.size), path), content))
        elif entry.kind == "link":
            rows.append(TableRow(seq, ("link", path), f"A link to {entry.ref}"))
        elif entry.kind != "folder":
            rows.append(TableRow(seq, ("left out", path), f"Left out: {entry.ref}"))
    return rows


def _text_or_image(data: bytes) -> str | QImage:
    if media_type_of(data).startswith("image/"):
        image = QImage.fromData(data)
        if not image.isNull():
            return _shrink_to_fit(image)
    text = text_in(data)
    if text is None:
        return f"Binary, {format_size(len(data))}."
    return text


def _shrink_to_fit(image: QImage) -> QImage:
    if image.width() <= _MAX_IMAGE_WIDTH and image.height() <= _MAX_IMAGE_HEIGHT:
        return image
    return image.scaled(
        _MAX_IMAGE_WIDTH,
        _MAX_IMAGE_HEIGHT,
        Qt.AspectRatioMode.KeepAspectRatio,
        Qt.TransformationMode.SmoothTransformation,
    )
