"""Every event of the run in front, live, with its details."""

import asyncio
import json

from PySide6.QtCore import QModelIndex, QSize, Qt, QTimer
from PySide6.QtWidgets import QApplication, QFrame, QSplitter, QTableView

from workbench.core import events as ev
from workbench.core.words import count
from workbench.ui.actions import Actions
from workbench.ui.desk import Desk
from workbench.ui.events.model import EventsModel
from workbench.ui.theme import GRID
from workbench.ui.widgets import (
    STRETCH,
    Button,
    CodeView,
    ElidedLabel,
    Label,
    column,
    frame,
    header,
    table_view,
)

_FRAME_MILLISECONDS = 50
_MOST_SHOWN = 60_000


class EventsPanel(QFrame):
    def __init__(self, desk: Desk, actions: Actions) -> None:
        super().__init__()
        self.setObjectName("events-panel")
        self._desk = desk
        self._model = EventsModel()
        self._table = _table(self._model)
        self._count = Label(role="muted")
        self._empty = Label("Each request, call and decision shows here as it happens.", "muted", wraps=True)
        self._empty.setContentsMargins(2 * GRID, 2 * GRID, 2 * GRID, 0)
        self._title, self._text, self._whole_text = ElidedLabel(role="heading"), CodeView("Event details"), ""
        self._text.setViewportMargins(12, 4, 0, 0)
        copy = Button(
            actions.local("Copy", lambda: QApplication.clipboard().setText(self._whole_text)), "quiet"
        )
        close = Button(
            actions.local("Close the details", self._close_details), "quiet", text="", icon="close"
        )
        self._details = frame(column(header(self._title, copy, close), self._text, spacing=0))
        self._details.hide()
        self._splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        self._splitter.addWidget(self._table)
        self._splitter.addWidget(self._details)
        hide = Button(
            actions.local("Hide the events", actions["show-events"].trigger), "quiet", text="", icon="close"
        )
        top = header(Label("Events", "heading"), self._count, STRETCH, hide)
        self.setLayout(column(top, self._empty, self._splitter, spacing=0))
        self._splitter.setSizePolicy(self._table.sizePolicy())
        self.setMinimumWidth(32 * GRID)

        self._frame = QTimer(self, singleShot=True, interval=_FRAME_MILLISECONDS)
        self._frame.timeout.connect(self._publish)
        self._is_following = True
        bar = self._table.verticalScrollBar()
        bar.actionTriggered.connect(self._scrolled_by_user)
        bar.rangeChanged.connect(self._follow)
        self._table.selectionModel().currentRowChanged.connect(self._select)
        desk.changed.connect(self._show_front)
        desk.happened.connect(self._take)

    def sizeHint(self) -> QSize:
        return QSize(48 * GRID, 30 * GRID)

    def _scrolled_by_user(self) -> None:
        bar = self._table.verticalScrollBar()
        self._is_following = bar.sliderPosition() == bar.maximum()

    def _follow(self, start: int, end: int) -> None:
        if self._is_following:
            self._table.verticalScrollBar().setValue(end)

    def _show_front(self) -> None:
        if self._model.run is not self._desk.front.run:
            self._model.show_run(self._desk.front.run)
            self._close_details()
            self._publish()

    def _take(self, event: ev.Event) -> None:
        self._model.take(event)
        if not self._frame.isActive():
            self._frame.start()

    def _publish(self) -> None:
        self._model.publish()
        rows = self._model.rowCount()
        self._count.setText(f" {rows:,}" if rows else "")
        self._empty.setVisible(not rows)

    def _close_details(self) -> None:
        self._table.selectionModel().clear()
        self._details.hide()
        self._is_following = True
        self._table.scrollToBottom()

    def _select(self, index: QModelIndex) -> None:
        if index.isValid():
            self._is_following = False
            self._desk.front.tasks.start(self._show_details(index.row()))

    async def _show_details(self, row: int) -> None:
        run, event = self._model.run, self._model.event_at(row)
        text = json.dumps(event.model_dump(), indent=2, ensure_ascii=False)
        if run and isinstance(event, ev.RequestStarted):
            body = await asyncio.to_thread(run.log.request_body, event.number)
            text += f"\n\nThe exact body:\n{body.decode(errors='replace')}"
        if self._model.run is not run or self._table.currentIndex().row() != row:
            return
        self._whole_text = text
        if len(text) > _MOST_SHOWN:
            left_out = count(len(text) - _MOST_SHOWN, "character")
            half = _MOST_SHOWN // 2
            text = f"{text[:half]}\n[{left_out} not shown. Copy takes them all.]\n{text[-half:]}"
        self._title.setText(event.type)
        self._text.show_text(text)
        if self._details.isHidden():
            self._details.show()
            self._splitter.setSizes([400, 600])
            self._table.scrollTo(self._table.currentIndex())


def _table(model: EventsModel) -> QTableView:
    table = table_view(model, "events", "Events")
    columns = table.horizontalHeader()
    columns.hide()
    for index, widest in enumerate(("00:00:00", "command.rehearsed")):
        columns.resizeSection(index, table.fontMetrics().horizontalAdvance(widest) + 2 * GRID + 4)
    return table
