"""The Events panel: the current run's events as a live list or a timeline, with details of one."""

import asyncio

from PySide6.QtCore import QModelIndex, QSize, Qt, QTimer
from PySide6.QtWidgets import QCheckBox, QComboBox, QFrame, QSplitter, QStackedWidget, QTableView

from workbench.core import events as ev
from workbench.store.log_reader import RunLog
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.events.details import EventDetails
from workbench.ui.events.filters import ALL_AGENTS, KINDS, MAIN_AGENT, NO_FILTER, EventFilter
from workbench.ui.events.model import EventsModel
from workbench.ui.events.timeline import TimelinePage
from workbench.ui.widgets.basic import (
    STRETCH,
    Button,
    Label,
    LineInput,
    column,
    frame,
    header,
    named,
    row,
    table_view,
)
from workbench.ui.widgets.safe_text import visible
from workbench.ui.widgets.theme import EVENTS_WIDTH, GRID

_FRAME_MILLISECONDS = 50
# The agent filter lists these before the run's subagents.
_FIXED_AGENT_CHOICES = {"All agents": ALL_AGENTS, "Main agent": MAIN_AGENT}


class EventsPanel(QFrame):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self.setObjectName("events-panel")
        self._open_runs = open_runs
        self._actions = actions
        # Whether the views scroll to each new event.
        self._is_following = True
        self._is_reading_log = False
        self._selected: ev.Event | None = None
        self._model = EventsModel()
        self._table = _create_table(self._model)
        self._timeline = TimelinePage()
        self._pages = QStackedWidget()
        self._pages.addWidget(self._table)
        self._pages.addWidget(self._timeline)
        self._filter_bar = self._create_filter_bar()
        self._bind_actions()

        self._count_label = Label(role="muted")
        self._empty_label = Label(role="muted", wraps=True)
        self._empty_label.setContentsMargins(2 * GRID, 2 * GRID, 2 * GRID, 0)
        self._details = EventDetails(open_runs, actions)
        self._details.hide()
        self._splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        self._splitter.addWidget(self._pages)
        self._splitter.addWidget(self._details)
        self._splitter.setSizePolicy(self._table.sizePolicy())
        top = self._create_header()
        self.setLayout(column(top, self._filter_bar, self._empty_label, self._splitter, spacing=0))
        self.setMinimumWidth(32 * GRID)

        self._refresh_timer = QTimer(self, singleShot=True, interval=_FRAME_MILLISECONDS)
        self._refresh_timer.timeout.connect(self._refresh)
        self._watch_scrolling(self._table)
        self._watch_scrolling(self._timeline.table)
        self._table.selectionModel().currentRowChanged.connect(self._on_row_selected)
        self._table.doubleClicked.connect(actions["event-to-conversation"].trigger)
        self._timeline.bar_selected.connect(self._on_bar_selected)
        self._details.closed.connect(self._close_details)
        actions.escape.closes(self._details, self._close_details)
        open_runs.changed.connect(self._show_current_run)
        open_runs.event_received.connect(self._on_event)
        open_runs.event_wanted.connect(self._go_to)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(EVENTS_WIDTH, 30 * GRID)

    def _create_header(self) -> QFrame:
        actions = self._actions
        hide = actions.local("Hide events", actions["show-events"].trigger)
        buttons = (
            Button(actions["filter-events"], "quiet", text="", icon="filter"),
            Button(actions["show-timeline"], "quiet", text="", icon="timeline"),
            Button(actions["follow-events"], "quiet", text="", icon="down"),
            Button(hide, "quiet", text="", icon="close"),
        )
        return header(Label("Events", "heading"), self._count_label, STRETCH, *buttons)

    def _create_filter_bar(self) -> QFrame:
        self._text_filter = named(LineInput("Filter by text"), "events-text")
        self._kind_filter = named(QComboBox(), "events-kind", "Kind")
        self._kind_filter.addItems(list(KINDS))
        self._agent_filter = named(QComboBox(), "events-agent", "Agent")
        for label, agent in _FIXED_AGENT_CHOICES.items():
            self._agent_filter.addItem(label, agent)
        self._errors_filter = named(QCheckBox("Errors"), "events-errors")
        self._text_filter.textChanged.connect(self._reload)
        self._kind_filter.currentIndexChanged.connect(self._reload)
        self._agent_filter.currentIndexChanged.connect(self._reload)
        self._errors_filter.toggled.connect(self._reload)
        self._text_filter.escaped.connect(self._actions["filter-events"].trigger)
        choices = row(self._kind_filter, self._agent_filter, self._errors_filter, STRETCH)
        bar = frame(column(self._text_filter, choices, margins=(2 * GRID, GRID, GRID, GRID)), "header")
        bar.hide()
        return bar

    def _bind_actions(self) -> None:
        bind = self._actions.bind
        bind("filter-events", self._toggle_filter_bar, checked=lambda: not self._filter_bar.isHidden())
        bind("show-timeline", self._toggle_timeline, checked=self._is_timeline_shown)
        bind(
            "follow-events",
            lambda: self._set_following(not self._is_following),
            checked=lambda: self._is_following,
        )
        bind("event-to-conversation", self._show_in_conversation, self._selected_seq)

    def _toggle_filter_bar(self) -> None:
        self._filter_bar.setVisible(self._filter_bar.isHidden())
        self._pages.setCurrentWidget(self._table)
        if self._filter_bar.isVisible():
            self._text_filter.setFocus()
        else:
            self._actions["focus-composer"].trigger()
        self._reload()

    def _is_timeline_shown(self) -> bool:
        return self._pages.currentWidget() is self._timeline

    def _toggle_timeline(self) -> None:
        self._pages.setCurrentWidget(self._table if self._is_timeline_shown() else self._timeline)
        self._refresh()

    def _selected_seq(self) -> int | None:
        return self._selected.seq if self._selected else None

    def _show_in_conversation(self) -> None:
        controller = self._open_runs.current
        controller.tasks.start(controller.go_to(self._selected_seq()))

    def _watch_scrolling(self, view: QTableView) -> None:
        bar = view.verticalScrollBar()

        def on_range_changed(minimum: int, maximum: int) -> None:
            if self._is_following:
                bar.setValue(maximum)

        bar.actionTriggered.connect(lambda: self._set_following(bar.sliderPosition() == bar.maximum()))
        bar.rangeChanged.connect(on_range_changed)

    def _set_following(self, is_following: bool) -> None:
        self._is_following = is_following
        if is_following:
            self._table.scrollToBottom()
            self._timeline.table.scrollToBottom()
        self._actions.refresh()

    def _show_current_run(self) -> None:
        controller = self._open_runs.current
        fixed_count = len(_FIXED_AGENT_CHOICES)
        if self._model.log is not controller.log:
            self._timeline.show_run(controller)
            self._close_details()
            self._agent_filter.setCurrentIndex(0)
            while self._agent_filter.count() > fixed_count:
                self._agent_filter.removeItem(fixed_count)
            self._reload()
        if controller.summary:
            listed_count = self._agent_filter.count() - fixed_count
            for agent in controller.summary.agents[listed_count:]:
                self._agent_filter.addItem(visible(agent), agent)

    def _current_filter(self) -> EventFilter:
        if self._filter_bar.isHidden():
            return NO_FILTER
        return EventFilter(
            kind=self._kind_filter.currentText(),
            text=self._text_filter.text(),
            only_errors=self._errors_filter.isChecked(),
            agent=self._agent_filter.currentData(),
        )

    def _reload(self) -> None:
        controller = self._open_runs.current
        self._model.show_run(controller.log, controller.seq, self._current_filter())
        self._refresh()

    def _on_event(self, event: ev.Event) -> None:
        self._model.add_event(event)
        if not self._refresh_timer.isActive():
            self._refresh_timer.start()

    def _refresh(self) -> None:
        """Show the new rows, and read more of the log if the filter or the timeline needs it."""
        self._model.publish()
        self._count_label.setText(self._count_text())
        self._empty_label.show_or_hide(self._empty_text())
        if not self._is_reading_log and (self._model.is_filtering or self._timeline.is_behind):
            self._is_reading_log = True
            self._open_runs.current.tasks.start(self._read_next_page())

    def _count_text(self) -> str:
        rows = self._model.rowCount()
        if self._model.log and self._model.has_filter:
            return f" {rows:,} of {self._open_runs.current.seq:,}"
        if rows:
            return f" {rows:,}"
        return ""

    def _empty_text(self) -> str:
        if self._model.rowCount():
            return ""
        if self._model.is_filtering:
            return "Searching…"
        if self._model.has_filter:
            return "No events match the filter."
        return "Each request, call and decision shows here as it happens."

    async def _read_next_page(self) -> None:
        try:
            if self._model.is_filtering:
                await self._model.filter_next_page()
            elif self._timeline.is_behind:
                await self._timeline.read_next_page()
        finally:
            self._is_reading_log = False
        if not self._open_runs.closing.is_set():
            self._refresh()

    def _close_details(self) -> None:
        self._table.selectionModel().clear()
        self._details.hide()
        self._selected = None
        self._set_following(True)

    def _go_to(self, seq: int) -> None:
        if not self.isVisible():
            self._actions["show-events"].trigger()
        self._pages.setCurrentWidget(self._table)
        self._model.publish()
        if self._model.row_of(seq) is None:  # The filter hides it.
            self._filter_bar.hide()
            self._reload()
        self._table.selectRow(self._model.row_of(seq) or 0)

    def _on_bar_selected(self, seq: int) -> None:
        async def load(log: RunLog) -> None:
            (event,) = await asyncio.to_thread(log.events, seq, seq)
            await self._show_details(log, event)

        if self._model.log:
            self._open_runs.current.tasks.start(load(self._model.log))

    def _on_row_selected(self, index: QModelIndex) -> None:
        if index.isValid() and self._model.log:
            event = self._model.event_at(index.row())
            self._open_runs.current.tasks.start(self._show_details(self._model.log, event))

    async def _show_details(self, log: RunLog, event: ev.Event) -> None:
        self._selected = event
        self._set_following(False)
        await self._details.show_event(log, event)
        if self._details.isHidden() and self._selected is event:
            self._details.show()
            self._splitter.setSizes([400, 600])
            self._table.scrollTo(self._table.currentIndex())


def _create_table(model: EventsModel) -> QTableView:
    table = table_view(model, "events", "Events")
    columns = table.horizontalHeader()
    columns.hide()
    for index, widest_text in enumerate(("00:00:00", "command.rehearsed")):
        columns.resizeSection(index, table.fontMetrics().horizontalAdvance(widest_text) + 2 * GRID + 4)
    return table
