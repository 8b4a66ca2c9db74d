"""The tab bar, which has a tab for each open run and marks the runs that wait for the user."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLabel, QSizePolicy, QTabBar, QToolButton

from workbench.ui.actions import Actions
from workbench.ui.chrome.status_bar import STATUSES
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.widgets.basic import Button, frame, named, row
from workbench.ui.widgets.dialogs import confirm
from workbench.ui.widgets.safe_text import menu_text, tooltip
from workbench.ui.widgets.theme import GRID, theme
from workbench.util.text import one_line
from workbench.workspace.paths import with_tilde

_CLOSE_BUTTON_SIDE = QTabBar.ButtonPosition.RightSide
_MIN_TAB_WIDTH = 11 * GRID
# A narrow tab shows about this many characters of its title.
_NARROW_TAB_CHARACTERS = 8


def _title(tab: RunController) -> str:
    title = f"New run in {tab.folder.name}" if tab.folder and not tab.has_run else tab.title
    return f"{title} (worktree)" if tab.worktree.is_used else title


def _shared_length(words: list[str], other: list[str]) -> int:
    count = 0
    while count < min(len(words), len(other)) and words[count] == other[count]:
        count += 1
    return count


def _distinct_labels(titles: list[str]) -> list[str]:
    """Leave out the first words that titles share, since a narrow tab shows only a label's start."""
    labels = []
    for index, title in enumerate(titles):
        words = title.split()
        others = [other.split() for other in titles if other != title]
        shared = max((_shared_length(words, other) for other in others), default=0)
        label = title
        if shared < len(words) and len(" ".join(words[:shared])) >= _NARROW_TAB_CHARACTERS:
            label = "…" + " ".join(words[shared:])
        if titles.count(title) > 1:
            label = f"{titles[: index + 1].count(title)}. {label}"
        labels.append(label)
    return labels


class RunTabs(QTabBar):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__(
            drawBase=False, expanding=False, usesScrollButtons=True, elideMode=Qt.TextElideMode.ElideRight
        )
        named(self, "tabs", "Open runs")
        for button, label in zip(self.findChildren(QToolButton), ("Earlier tabs", "Later tabs"), strict=True):
            button.setAccessibleName(label)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(1)
        self._open_runs = open_runs
        # The label, title, status and theme with which each tab was last drawn.
        self._tab_states: list[tuple[object, ...]] = []
        actions.bind("close-tab", lambda: self._request_close(open_runs.current))
        for name, step in (("next-tab", 1), ("previous-tab", -1)):
            actions.bind(name, partial(self._switch_by, step), lambda: len(open_runs.tabs) > 1)
        self.currentChanged.connect(self._switch_to)
        for signal in (open_runs.changed, open_runs.tab_changed, theme().changed):
            signal.connect(self._refresh)

    def minimumTabSizeHint(self, index: int) -> QSize:
        """Keep tabs wide enough to read. The bar scrolls when they do not fit."""
        full_size = self.tabSizeHint(index)
        return QSize(min(full_size.width(), _MIN_TAB_WIDTH), full_size.height())

    def _switch_by(self, step: int) -> None:
        self._switch_to((self.currentIndex() + step) % self.count())

    def _switch_to(self, index: int) -> None:
        self._open_runs.switch_to(self._open_runs.tabs[index], closes_previews=False)

    def _request_close(self, tab: RunController) -> None:
        """Close a tab, but ask first if that would stop or lose anything."""

        def close() -> None:
            if tab in self._open_runs.tabs:
                self._open_runs.tasks.start(self._open_runs.close(tab))

        losses = []
        if tab.is_busy:
            losses.append(
                "The agent is still working. Closing the tab stops it, and you can resume the run later."
            )
        elif tab.jobs.running_count:
            losses.append("Closing the tab stops this run's background jobs.")
        title, verb = ("Close this run?", "Stop and close") if losses else ("Close this tab?", "Close")
        if tab.draft.has_content:
            losses.append("The message that you have not sent will be lost.")
        if losses:
            confirm(self, title, " ".join(losses), verb, close)
        else:
            close()

    def _refresh(self) -> None:
        tabs = self._open_runs.tabs
        labels = _distinct_labels([_title(tab) for tab in tabs])
        states: list[tuple[object, ...]] = [
            (label, _title(tab), tab.status, theme().name) for label, tab in zip(labels, tabs, strict=True)
        ]
        with QSignalBlocker(self):
            while self.count() > len(tabs):
                self.removeTab(self.count() - 1)
            for index, tab in enumerate(tabs):
                if index >= self.count():
                    self.addTab("")
                if index >= len(self._tab_states) or states[index] != self._tab_states[index]:
                    self._update_tab(index, tab, labels[index])
            self._tab_states = states
            if self._open_runs.current in tabs:
                self.setCurrentIndex(tabs.index(self._open_runs.current))

    def _set_buttons(self, index: int, is_in_worktree: bool) -> None:
        """Give a tab its close button. A worktree's also gets an icon, which stays when the text is cut."""
        action = QAction("Close this tab", self)
        action.triggered.connect(lambda: self._request_close(self._open_runs.tabs[index]))
        button = Button(action, "quiet", text="", icon="close")
        action.setParent(button)
        button.setFixedSize(22, 22)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        buttons = row(button, spacing=0)
        if is_in_worktree:
            mark = QLabel()
            mark.setAccessibleName("In a worktree")
            mark.setPixmap(theme().icon("branch", "accent").pixmap(2 * GRID))
            buttons.insertWidget(0, mark)
        if old_buttons := self.tabButton(index, _CLOSE_BUTTON_SIDE):
            old_buttons.deleteLater()
        container = frame(buttons)
        container.adjustSize()
        self.setTabButton(index, _CLOSE_BUTTON_SIDE, container)

    def _update_tab(self, index: int, tab: RunController, label: str) -> None:
        status, icon, colour = STATUSES[tab.status] if tab.status else ("", "plus", "muted")
        self.setAccessibleTabName(index, f"{status}: {_title(tab)}" if status else _title(tab))
        place = tab.folder_alias or (with_tilde(str(tab.folder)) if tab.folder else "")
        self.setTabText(index, menu_text(one_line(label, 60)))
        self.setTabIcon(index, theme().icon(icon, colour))
        buttons = self.tabButton(index, _CLOSE_BUTTON_SIDE)
        if not buttons or bool(buttons.findChild(QLabel)) != tab.worktree.is_used:
            self._set_buttons(index, tab.worktree.is_used)
        self.setTabToolTip(index, tooltip("\n".join(filter(None, [_title(tab), place, status]))))
