"""Creates the panels, places them in the main window, and binds the actions that belong to no panel."""

import asyncio
from functools import partial
from typing import get_args

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QStackedWidget

from workbench.config.app_dirs import Appearance
from workbench.system.desktop.external_programs import open_terminal
from workbench.ui.chrome.command_palette import CommandPalette
from workbench.ui.chrome.focus import FocusNavigation
from workbench.ui.chrome.help import show_about, show_shortcuts
from workbench.ui.chrome.status_bar import StatusBar
from workbench.ui.chrome.tabs import RunTabs
from workbench.ui.chrome.welcome import Welcome
from workbench.ui.composer.panel import Composer
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.conversation.find_bar import FindBar
from workbench.ui.conversation.view import ConversationView
from workbench.ui.desktop.notifications import notify_about_background_runs
from workbench.ui.desktop.open_folder import FolderOpener
from workbench.ui.docks import MIN_CONVERSATION_WIDTH, Docks
from workbench.ui.events.panel import EventsPanel
from workbench.ui.files.quick_open import QuickOpen
from workbench.ui.files.viewer import FileViewer
from workbench.ui.main_window import MainWindow
from workbench.ui.review.panel import ApprovalPanel
from workbench.ui.runs.actions import RunActions
from workbench.ui.runs.bisect_dialog import start_bisect
from workbench.ui.runs.inspector import Inspector
from workbench.ui.runs.jobs_dialog import JobsDialog
from workbench.ui.runs.panel import RunsPanel
from workbench.ui.runs.storage_dialog import StorageDialog
from workbench.ui.runs.usage_dialog import UsageDialog
from workbench.ui.runs.values_dialog import ValuesDialog
from workbench.ui.runs.worktree_actions import bind_worktree_actions
from workbench.ui.settings.dialog import PAGES, SettingsDialog
from workbench.ui.widgets.basic import STRETCH, Button, Label, column, frame, header, row
from workbench.ui.widgets.dialogs import choose_folder
from workbench.ui.widgets.safe_text import visible
from workbench.ui.widgets.theme import GRID, ZOOMS, theme

# These are the action and the icon of each button beside the tabs.
_HISTORY_BUTTONS = (("show-changes", "diff"), ("rewind", "rewind"), ("inspect", "list"))


class WindowLayout(QObject):
    def __init__(self, window: MainWindow, open_runs: OpenRuns) -> None:
        super().__init__(window)
        self._window = window
        self._open_runs = open_runs
        self._actions = window.commands
        theme().choose(open_runs.settings.theme)
        window.setWindowIcon(theme().icon("workbench", size=64))
        window.attach(open_runs)

        self._build_center()
        window.setStatusBar(StatusBar(open_runs, self._actions))
        self.docks = self._build_docks()
        FolderOpener(open_runs, window)
        notify_about_background_runs(open_runs, window)
        self._bind_run_actions()
        self._bind_file_actions()
        self._bind_window_actions()

        open_runs.changed.connect(self._refresh)
        theme().changed.connect(self._refresh)
        open_runs.switched.connect(self._composer.edit.setFocus)
        open_runs.changed.emit()
        window.activated.connect(self._reload_from_disk)
        self._composer.edit.setFocus()
        open_runs.reload()

    def _build_center(self) -> None:
        """Build the middle column: the tabs, the welcome page or the conversation, and the composer."""
        open_runs = self._open_runs
        actions = self._actions
        self._badge = Label("Scripted model", "badge")
        self._badge.setFixedHeight(3 * GRID)

        self._pages = QStackedWidget()
        self._welcome_page = Welcome(open_runs, actions)
        self._pages.addWidget(self._welcome_page)
        conversation = ConversationView(open_runs, actions)
        find_bar = FindBar(open_runs, actions, conversation)
        self._conversation_page = frame(column(find_bar, conversation, spacing=0))
        self._pages.addWidget(self._conversation_page)
        self._viewer = FileViewer(open_runs, actions)
        self._viewer.changed.connect(self._refresh)
        self._pages.addWidget(self._viewer)

        self._composer = Composer(open_runs, actions, self._window.edit)
        bottom = row(STRETCH, self._composer, STRETCH, margins=(3 * GRID, 0, 3 * GRID, 2 * GRID), spacing=0)
        bottom.setStretch(1, 1000)

        buttons = [Button(actions[name], "quiet", text="", icon=icon) for name, icon in _HISTORY_BUTTONS]
        self._history_buttons = frame(row(*buttons, spacing=0))
        top = header(RunTabs(open_runs, actions), self._badge, self._history_buttons, left=GRID)

        layout = column(top, self._pages, bottom, spacing=0)
        layout.setStretch(1, 1)
        center = frame(layout)
        center.setObjectName("center")
        center.setMinimumWidth(MIN_CONVERSATION_WIDTH)
        self._window.setCentralWidget(center)

    def _build_docks(self) -> Docks:
        runs = RunsPanel(self._open_runs, self._actions)
        approval = ApprovalPanel(self._open_runs, self._actions)
        self._diff = approval.diff
        events = EventsPanel(self._open_runs, self._actions)
        docks = Docks(self._open_runs, self._window, runs, approval, events)
        approval.wants_room.connect(docks.make_room)
        focus_order = (self._window.edit, approval, events, runs, self._pages)
        FocusNavigation(self._window, self._actions, focus_order)
        return docks

    def _bind_run_actions(self) -> None:
        open_runs = self._open_runs
        actions = self._actions
        window = self._window

        def has_run() -> bool:
            return open_runs.current.has_run

        def can_compact() -> bool:
            return has_run() and open_runs.current.is_idle

        def can_draft_skill() -> bool:
            return open_runs.current.can_draft_skill

        def why_no_own_request() -> str:
            return open_runs.current.agent.why_no_own_request()

        def bisect() -> None:
            start_bisect(open_runs, actions, window)

        def add_folder() -> None:
            choose_folder(window, "Add a folder to this run", open_runs.current.add_folder)

        actions.bind("new-run", open_runs.new_run)
        actions.bind("tour", open_runs.start_tour)
        actions.bind("add-folder", add_folder)
        actions.bind("jobs", lambda: JobsDialog(open_runs.current, window).show(), has_run)
        actions.bind("values", lambda: ValuesDialog(open_runs.current, window).show(), has_run)
        actions.bind("inspect", lambda: Inspector(open_runs, actions, window).show(), has_run)
        actions.bind("bisect", bisect, lambda: has_run() and open_runs.current.is_idle)
        actions.bind("compact", lambda: open_runs.current.compact(), can_compact, why_not=why_no_own_request)
        actions.bind(
            "draft-skill",
            lambda: open_runs.current.draft_skill(),
            can_draft_skill,
            why_not=why_no_own_request,
        )
        bind_worktree_actions(open_runs, actions, window)
        self._run_actions = RunActions(open_runs, actions, window)

    def _bind_file_actions(self) -> None:
        open_runs = self._open_runs

        def quick_open() -> None:
            assert open_runs.current.folder
            QuickOpen(open_runs, self._window, open_runs.current.folder).show()

        def start_terminal() -> None:
            folder = open_runs.current.folder
            assert folder
            open_runs.tasks.start(asyncio.to_thread(open_terminal, folder, open_runs.settings.terminal))

        def add_to_prompt() -> None:
            is_from_diff = self._diff.hasFocus() or self._viewer.path is None
            source = self._diff if is_from_diff else self._viewer
            self._composer.add_to_prompt(source.text_for_prompt())

        def has_file_or_diff() -> bool:
            review = open_runs.current.review
            return self._viewer.path is not None or bool(review and review.changes)

        self._actions.bind("quick-open", quick_open, lambda: open_runs.current.folder)
        self._actions.bind("open-terminal", start_terminal, lambda: open_runs.current.folder)
        self._actions.bind("add-to-prompt", add_to_prompt, has_file_or_diff)

    def _bind_window_actions(self) -> None:
        open_runs = self._open_runs
        actions = self._actions
        window = self._window
        for page in PAGES:
            actions.bind(page, partial(self._open_settings, page))
        actions.bind("usage", lambda: UsageDialog(open_runs, window).show())
        actions.bind("storage", lambda: StorageDialog(open_runs, actions, window).show())
        actions.bind("quit", window.close)
        actions.bind("palette", lambda: CommandPalette(window, actions.listed).show())
        actions.bind("shortcuts", lambda: show_shortcuts(window, actions))
        actions.bind("about", lambda: show_about(window, open_runs.home))
        actions.bind("zoom-in", lambda: theme().step_zoom(1), lambda: theme().zoom < ZOOMS[-1])
        actions.bind("zoom-out", lambda: theme().step_zoom(-1), lambda: theme().zoom > ZOOMS[0])
        actions.bind("zoom-reset", lambda: theme().set_zoom(100), lambda: theme().zoom != 100)
        for appearance in get_args(Appearance):
            self._bind_theme_action(appearance)

    def _bind_theme_action(self, appearance: Appearance) -> None:
        def save() -> None:
            self._open_runs.tasks.start(self._open_runs.settings_controller.save_theme(appearance))

        self._actions.bind(f"theme-{appearance}", save, checked=lambda: theme().appearance == appearance)

    def _open_settings(self, page: str) -> None:
        SettingsDialog(self._open_runs, self._window, page).open()

    def _refresh(self) -> None:
        tab = self._open_runs.current
        self._badge.setVisible(tab.is_tour and len(self._open_runs.tabs) == 1)
        self._history_buttons.setVisible(tab.has_run)
        title = f"{tab.title} (scripted model)" if tab.is_tour else tab.title
        title = visible(title).replace("[*]", "[*][*]")  # Qt takes a single "[*]" for a placeholder.
        self._window.setWindowTitle(f"{title} – Workbench")
        if self._viewer.path:
            self._pages.setCurrentWidget(self._viewer)
        else:
            self._pages.setCurrentWidget(self._conversation_page if tab.has_run else self._welcome_page)
        self._actions.refresh()

    def _reload_from_disk(self) -> None:
        """Pick up what other programs changed while the window was in the background."""
        open_runs = self._open_runs
        open_runs.reload()
        self._viewer.reload()
        open_runs.current.refresh_folder_info()
        open_runs.tasks.start(open_runs.settings_controller.reload(open_runs.report))
