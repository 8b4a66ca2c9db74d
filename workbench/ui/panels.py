"""Lays the panels out in the main window; each of them does its own work."""

from functools import partial
from typing import get_args

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QDockWidget, QStackedWidget, QWidget

from workbench.agent.chores import can_draft_skill, compact, draft_skill
from workbench.core.home import Appearance
from workbench.ui.composer import Composer
from workbench.ui.conversation.view import ConversationView
from workbench.ui.desk import Desk
from workbench.ui.dialogs import choose_folder
from workbench.ui.events.panel import EventsPanel
from workbench.ui.jobs_dialog import JobsDialog
from workbench.ui.plain import visible
from workbench.ui.review.panel import ApprovalPanel
from workbench.ui.runs.commands import RunCommands
from workbench.ui.runs.inspector import Inspector
from workbench.ui.runs.panel import RunsPanel
from workbench.ui.runs.storage_dialog import StorageDialog
from workbench.ui.runs.usage_dialog import UsageDialog
from workbench.ui.settings.dialog import PAGES, SettingsDialog
from workbench.ui.settings.model_dialog import ModelDialog
from workbench.ui.status import StatusBar
from workbench.ui.tabs import RunTabs
from workbench.ui.theme import GRID, theme
from workbench.ui.values_dialog import ValuesDialog
from workbench.ui.welcome import Welcome
from workbench.ui.widgets import STRETCH, Button, Label, column, frame, header, named, row
from workbench.ui.window import MainWindow

_NARROWEST_CONVERSATION = 48 * GRID


class Panels(QObject):
    def __init__(self, window: MainWindow, desk: Desk) -> None:
        super().__init__(window)
        self._window, self.desk, actions = window, desk, window.commands
        theme().choose(desk.settings.theme)
        window.setWindowIcon(theme().icon("workbench", size=64))
        window.hand_over(desk)

        self._badge = Label("Scripted model", "badge")
        self._badge.setFixedHeight(3 * GRID)
        self._pages = QStackedWidget()
        self._pages.addWidget(Welcome(desk, actions))
        self._pages.addWidget(ConversationView(desk, actions))
        self._composer = Composer(desk, actions, window.edit)
        bottom = row(STRETCH, self._composer, STRETCH, margins=(3 * GRID, 0, 3 * GRID, 2 * GRID), spacing=0)
        bottom.setStretch(1, 1000)
        tools = (("show-changes", "diff"), ("rewind", "rewind"), ("inspect", "list"))
        self._history = frame(
            row(*(Button(actions[name], "quiet", text="", icon=icon) for name, icon in tools), spacing=0)
        )
        tabs = RunTabs(desk, actions)
        top = header(tabs, self._badge, self._history, left=GRID)
        layout = column(top, self._pages, bottom, spacing=0)
        layout.setStretch(1, 1)
        center = frame(layout)
        center.setObjectName("center")
        center.setMinimumWidth(_NARROWEST_CONVERSATION)
        window.setCentralWidget(center)
        window.setStatusBar(StatusBar(desk, actions))

        self._runs, self._approval = RunsPanel(desk, actions), ApprovalPanel(desk, actions)
        self._runs_dock = self._dock("Runs", self._runs, Qt.DockWidgetArea.LeftDockWidgetArea)
        self._review_dock = self._dock("Review", self._approval, Qt.DockWidgetArea.RightDockWidgetArea)
        self._events_dock = self._dock(
            "Events", EventsPanel(desk, actions), Qt.DockWidgetArea.RightDockWidgetArea
        )
        self._review_dock.hide()
        self._usual_width = 0
        self._approval.wants_room.connect(self._make_room)

        self._bind_actions()
        desk.changed.connect(self._refresh)
        desk.switched.connect(self._composer.edit.setFocus)
        desk.changed.emit()
        window.activated.connect(self._look_again)
        self._composer.edit.setFocus()
        self.desk.reload()

    def _dock(self, title: str, content: QWidget, area: Qt.DockWidgetArea) -> QDockWidget:
        dock = named(QDockWidget(title, self._window), f"{title.lower()}-dock")
        dock.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
        dock.setTitleBarWidget(QWidget(maximumHeight=0))
        dock.setWidget(content)
        self._window.addDockWidget(area, dock)
        return dock

    def _bind_actions(self) -> None:
        actions, desk = self._window.commands, self.desk

        def bind_dock(name: str, dock: QDockWidget) -> None:
            actions.bind(name, lambda: dock.setVisible(dock.isHidden()), checked=lambda: not dock.isHidden())

        def bind_theme(appearance: Appearance) -> None:
            def choose() -> None:
                theme().choose(appearance)
                desk.tasks.start(desk.save(theme=appearance))

            actions.bind(f"theme-{appearance}", choose, checked=lambda: theme().appearance == appearance)

        actions.bind("new-run", desk.new_run)
        actions.bind("tour", desk.start_tour)
        actions.bind("choose-folder", self._choose_folder)
        actions.bind("choose-model", lambda: ModelDialog(desk, self._window).open())
        for name in PAGES:
            actions.bind(name, partial(self._open_settings, name))
        actions.bind(
            "add-folder",
            lambda: choose_folder(self._window, "Add a folder to this run", desk.front.add_folder),
        )
        actions.bind("jobs", self._show_jobs, lambda: desk.front.run)
        actions.bind("values", self._show_values, lambda: desk.front.run)
        actions.bind(
            "compact", lambda: desk.front.do(compact("")), lambda: desk.front.run and desk.front.is_idle
        )
        actions.bind(
            "draft-skill",
            lambda: desk.front.do(draft_skill),
            lambda: desk.front.run and desk.front.is_idle and can_draft_skill(desk.front.run.summary),
        )
        actions.bind("inspect", self._inspect, lambda: desk.front.run)
        actions.bind("usage", lambda: UsageDialog(desk, self._window).show())
        actions.bind("storage", lambda: StorageDialog(desk, actions, self._window).show())
        self._run_commands = RunCommands(desk, actions, self._window)
        actions.bind("quit", self._window.close)
        bind_dock("show-runs", self._runs_dock)
        bind_dock("show-events", self._events_dock)
        for appearance in get_args(Appearance):
            bind_theme(appearance)

    def _choose_folder(self) -> None:
        front = self.desk.front
        choose_folder(
            self._window, "Choose a folder", self.desk.new_run, None if front.is_tour else front.folder
        )

    def _open_settings(self, page: str) -> None:
        SettingsDialog(self.desk, self._window, page).open()

    def _show_jobs(self) -> None:
        if run := self.desk.front.run:
            JobsDialog(self.desk.front, run.jobs, self._window).show()

    def _show_values(self) -> None:
        if run := self.desk.front.run:
            ValuesDialog(self.desk.front, run, self.desk.engine.store.blobs, self._window).show()

    def _inspect(self) -> None:
        if run := self.desk.front.run:
            Inspector(self.desk, run, self._window).show()

    def _refresh(self) -> None:
        front = self.desk.front
        self._badge.setVisible(front.is_tour)
        self._history.setVisible(front.run is not None)
        title = f"{front.title} (scripted model)" if front.is_tour else front.title
        self._window.setWindowTitle(f"{visible(title).replace('[*]', '[*][*]')} – Workbench")
        self._pages.setCurrentIndex(int(front.run is not None))
        self._review_dock.setVisible(front.review is not None)
        # Not between two reviews of one exchange, which would rewrap the conversation again and again.
        if self._usual_width and front.review is None and not front.is_busy:
            self._window.resizeDocks([self._events_dock], [self._usual_width], Qt.Orientation.Horizontal)
            self._usual_width = 0
        self._window.commands.refresh()

    def _make_room(self, width_share: float, height_share: float) -> None:
        """Widens the right column for a review, but never narrows what the user has dragged."""
        self._usual_width = self._usual_width or self._events_dock.width()
        self._review_dock.show()
        docks = [self._review_dock, self._events_dock]
        height = self._window.height()
        self._window.resizeDocks(
            docks, [round(height * height_share), round(height * (1 - height_share))], Qt.Orientation.Vertical
        )
        width = max(round(self._window.width() * width_share), self._events_dock.width())
        left = 0 if self._runs_dock.isHidden() else self._runs_dock.width()
        width = min(width, self._window.width() - left - _NARROWEST_CONVERSATION - 2)
        self._window.resizeDocks(docks, [width, width], Qt.Orientation.Horizontal)

    def _look_again(self) -> None:
        self.desk.reload()
        self.desk.front.look_at_folder()
