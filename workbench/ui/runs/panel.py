"""The list of stored runs. A click opens one."""

import asyncio
import datetime
from pathlib import PurePath

from PySide6.QtCore import QModelIndex, QRect, QSize, Qt
from PySide6.QtGui import QFont, QPainter
from PySide6.QtWidgets import QFrame, QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from workbench.core.summary import Summary
from workbench.ui.actions import Actions
from workbench.ui.desk import Desk
from workbench.ui.plain import visible
from workbench.ui.runs.model import Index, RunsModel
from workbench.ui.status import STATUSES
from workbench.ui.theme import GRID, theme
from workbench.ui.widgets import STRETCH, Button, Label, column, header, named

_ROW_HEIGHT = 6 * GRID


def _when(time: float) -> str:
    moment = datetime.datetime.fromtimestamp(time)
    return f"{moment:%H:%M}" if moment.date() == datetime.date.today() else f"{moment.day} {moment:%b}"


class _RunDelegate(QStyledItemDelegate):
    def __init__(self, model: RunsModel, view: QListView) -> None:
        super().__init__(view)
        self._model = model

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(GRID, _ROW_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        run, colours = self._model.runs[index.row()], theme()
        area = option.rect.adjusted(GRID, 1, -GRID, -1)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
            has_focus = option.state & QStyle.StateFlag.State_HasFocus
            painter.setPen(colours["outline"] if has_focus else colours["raised"])
            painter.setBrush(colours["raised"])
            painter.drawRoundedRect(area.toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        words, icon, colour = STATUSES[run.status]
        colours.paint_icon(painter, icon, colour, area.left() + GRID, area.top() + 7, 14)
        detail = [words] * (run.status != "completed") + [
            _when(run.updated),
            visible(PurePath(run.folder).name),
        ]
        font = QFont(colours.text_font)
        for top, pixels, token, text in (
            (5, 13, "text", index.data()),
            (23, 12, "muted", " · ".join(detail)),
        ):
            font.setPixelSize(pixels)
            painter.setFont(font)
            painter.setPen(colours[token])
            line = QRect(area.left() + 30, area.top() + top, area.width() - 38, 18)
            shown = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, line.width())
            painter.drawText(line, Qt.AlignmentFlag.AlignVCenter, shown)
        painter.restore()


class RunsPanel(QFrame):
    def __init__(self, desk: Desk, actions: Actions) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self._desk = desk
        self._model = RunsModel()
        self._list = named(QListView(uniformItemSizes=True), "runs", "Runs")
        self._list.setMouseTracking(True)
        self._list.setModel(self._model)
        self._list.setItemDelegate(_RunDelegate(self._model, self._list))
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._empty = Label(
            "Every run is kept here, to read or to resume. Send a prompt to start one.", "muted", wraps=True
        )
        self._empty.setContentsMargins(2 * GRID, GRID, 2 * GRID, 0)
        top = header(Label("Runs", "heading"), STRETCH, Button(actions["new-run"], "quiet", icon="plus"))
        self.setLayout(column(top, self._empty, self._list))
        self.setMinimumWidth(22 * GRID)
        self._list.clicked.connect(self._open)
        self._list.activated.connect(self._open)
        self._model.modelReset.connect(self._mark_front)
        desk.switched.connect(self._mark_front)
        desk.run_changed.connect(self._model.update)

    def sizeHint(self) -> QSize:
        return QSize(30 * GRID, 0)

    def reload(self) -> None:
        """Other windows and headless runs share the store."""

        async def load() -> None:
            before = {run.id: run for run in self._model.runs}
            stored: list[Summary] = await asyncio.to_thread(self._desk.engine.store.summaries)
            # What this window learnt while the store was being read is newer.
            newer = {run.id: run for run in self._model.runs if before.get(run.id) is not run}
            stored = [newer.pop(run.id, run) for run in stored]
            self._model.replace([*newer.values(), *stored])

        self._desk.tasks.start(load())

    def _open(self, index: QModelIndex) -> None:
        self._desk.tasks.start(self._desk.open_run(self._model.runs[index.row()].id))

    def _mark_front(self) -> None:
        run = self._desk.front.run
        row = self._model.row_of(run.log.id) if run else None
        self._list.setCurrentIndex(QModelIndex() if row is None else self._model.index(row))
        self._empty.setVisible(not self._model.runs)
