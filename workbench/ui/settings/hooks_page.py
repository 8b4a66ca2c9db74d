"""The settings page that lists the current run's hooks, and enables or disables them."""

import asyncio
import time
from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher
from PySide6.QtWidgets import QComboBox
from shiboken6 import isValid

from workbench.core.events import Event, HookFinished
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.tab.hooks_controller import EXAMPLE_TITLES, HookInfo, HookList
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets.basic import STRETCH, Label, column, named, push_button, row
from workbench.ui.widgets.safe_text import visible
from workbench.ui.widgets.table import TablePage
from workbench.ui.widgets.table_row import TableRow
from workbench.ui.widgets.theme import GRID
from workbench.util.text import format_duration, one_line
from workbench.workspace.paths import name_in, with_tilde

_COLUMNS = ("State", "Event", "Hook", "Source", "Last result")
_EMPTY_TEXT = (
    "No hooks yet. A hook runs your own code at a step of the agent loop, such as before a tool call. "
    "Add an example below."
)
_UNTRUSTED_TEXT = "This project's hooks are not loaded, because its configuration is not trusted."


def _describe_outcome(outcome: HookFinished | None) -> str:
    if outcome is None:
        return "not run yet"
    when = time.strftime("%d %b %H:%M", time.localtime(outcome.time))
    return f"{outcome.outcome}, {format_duration(outcome.seconds)}, {when}"


class HooksPage(SettingsPage):
    def __init__(self, open_runs: OpenRuns) -> None:
        super().__init__(open_runs)
        self._hook_list = HookList()
        self._load_lock = asyncio.Lock()
        self._details = Label(role="muted", wraps=True)
        self._details.setMinimumHeight(7 * GRID)
        self._table = TablePage("Hooks", _COLUMNS, _EMPTY_TEXT, self._show_details, "hook-list")
        self._table.add_button("Enable or disable", lambda line: self.start(self._toggle(line.seq)))
        self._example = named(QComboBox(), "hook-example", "Example hook")
        self._example.addItems(EXAMPLE_TITLES)
        add = push_button("Add this example", lambda: self.start(self._add_example()))
        footer = column(
            self._details,
            self.problem,
            row(self._example, add, STRETCH),
            margins=(2 * GRID, 0, 2 * GRID, 2 * GRID),
        )
        layout = column(self._table, footer)
        layout.setStretch(0, 1)
        self.setLayout(layout)

        self._watcher = QFileSystemWatcher(self)
        self._watcher.fileChanged.connect(self._reload)
        self._watcher.directoryChanged.connect(self._reload)
        open_runs.event_received.connect(self._on_event)
        self._reload()

    def _reload(self) -> None:
        self.start(self._load())

    def _on_event(self, event: Event) -> None:
        if isinstance(event, HookFinished):
            self._fill_table()

    async def _load(self) -> None:
        async with self._load_lock:
            try:
                hook_list = await self.current.hooks.load()
                self.report(_UNTRUSTED_TEXT if hook_list.is_project_untrusted else "")
            finally:
                await self._watch_files()
            self._hook_list = hook_list
            if isValid(self):
                self._fill_table()

    async def _watch_files(self) -> None:
        paths = await self.current.hooks.paths_to_watch()
        if not isValid(self):
            return
        new_paths = paths - {*self._watcher.files(), *self._watcher.directories()}
        if new_paths:
            self._watcher.addPaths(sorted(new_paths))

    def _fill_table(self) -> None:
        hooks = self._hook_list.hooks
        self._table.refill([self._build_row(index, hook) for index, hook in enumerate(hooks)])

    def _build_row(self, index: int, hook: HookInfo) -> TableRow:
        outcome = self.current.hooks.last_outcome(hook)
        source = Path(name_in(self.current.project_folder or Path(), Path(hook.source)))
        cells = (
            self._describe_state(hook),
            f"{hook.event} {one_line(hook.matcher, 24)}".strip(),
            one_line(hook.name, 32),
            "/".join(source.parts[-2:]),
            _describe_outcome(outcome),
        )
        details = [one_line(hook.name, 300), f"From {with_tilde(hook.source)}"]
        if hook.problem:
            details.append(hook.problem)
        elif outcome and outcome.detail:
            details.append(outcome.detail)
        return TableRow(index, cells, "\n".join(details))

    def _describe_state(self, hook: HookInfo) -> str:
        if hook.id in self._hook_list.disabled_ids:
            return "Off"
        return "Never runs" if hook.problem else "On"

    def _show_details(self, line: TableRow) -> None:
        self._details.setText(visible(str(line.detail)))

    async def _toggle(self, index: int) -> None:
        disabled_ids = self._hook_list.disabled_ids ^ {self._hook_list.hooks[index].id}
        await self.open_runs.settings_controller.save(disabled_hooks=sorted(disabled_ids))
        await self._load()

    async def _add_example(self) -> None:
        await self.current.hooks.add_example(self._example.currentText())
        await self._load()
