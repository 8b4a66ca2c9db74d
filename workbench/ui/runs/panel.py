"""The Runs panel, which lists the stored runs and lets the user filter, search and open them."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QModelIndex, QPoint, QSize, Qt
from PySide6.QtWidgets import QApplication, QFrame, QListView, QMenu

from workbench.core.run_summary import RunListItem
from workbench.store.search import pattern_of
from workbench.ui.actions import Actions
from workbench.ui.chrome.status_bar import STATUSES
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.runs.actions import confirm_and_delete_runs
from workbench.ui.runs.cards import card_list
from workbench.ui.runs.model import RunsModel
from workbench.ui.runs.search_model import SearchModel, SearchRow
from workbench.ui.widgets.basic import (
    STRETCH,
    Button,
    Label,
    LineInput,
    add_choice,
    column,
    frame,
    header,
    named,
    row,
)
from workbench.ui.widgets.theme import GRID, RUNS_WIDTH
from workbench.util.text import format_size, pluralize
from workbench.workspace.paths import with_tilde

_MAX_FOLDERS = 25
_MAX_PATH_LENGTH = 60
_STATUS_LABELS: dict[str, str] = {status: label for status, (label, _, _) in STATUSES.items()}
_ROW_ACTIONS = (
    "resume",
    "inspect",
    "rename-run",
    "pin-run",
    "fork-run",
    "export-bundle",
    "export-markdown",
    "export-html",
)


def _shorten_path(path: str) -> str:
    """Cut off the start of a long path, since it is the end that tells folders apart."""
    if len(path) <= _MAX_PATH_LENGTH:
        return path
    return "…" + path[-(_MAX_PATH_LENGTH - 1) :]


def _add_choices(menu: QMenu, labels: dict[str, str], current: str, on_choose: Callable[[str], None]) -> None:
    """Add a checkable menu item for each value in `labels`, followed by a separator."""
    for value, label in labels.items():
        add_choice(menu, label, value == current, partial(on_choose, value))
    menu.addSeparator()


class RunsPanel(QFrame):
    def __init__(self, open_runs: OpenRuns, actions: Actions) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self._open_runs = open_runs
        self._actions = actions
        # An empty filter lets every run through.
        self._folder_filter = ""
        self._status_filter = ""
        self._runs_model = RunsModel()
        self._search_model = SearchModel(open_runs)
        # The ids of the runs that were selected when the list was last reordered.
        self._selected_ids: set[str] = set()
        self._was_current_out_of_view = False

        self._run_list = card_list(self._runs_model, "runs", "Runs")
        self._run_list.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self._run_list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self._hit_list = card_list(self._search_model, "hits", "Search results")
        self._search_input = named(LineInput("Search all runs"), "search")
        self._filter_button = Button(actions["filter-runs"], "quiet", text="", icon="filter")
        self._message = Label(role="muted", wraps=True)
        self._message.setContentsMargins(2 * GRID, GRID, 2 * GRID, 4)
        self._storage_button = Button(actions["storage"], "quiet")
        top = header(Label("Runs", "heading"), STRETCH, Button(actions["new-run"], "quiet", icon="plus"))
        tools = row(self._search_input, self._filter_button, margins=(GRID, GRID, GRID, 4), spacing=4)
        bottom = frame(row(self._storage_button, STRETCH, margins=(GRID, 4, GRID, 4)), "footer")
        self.setLayout(column(top, tools, self._message, self._run_list, self._hit_list, bottom, spacing=0))
        self.setMinimumWidth(24 * GRID)

        actions.bind("search-runs", self._focus_search)
        actions.bind("filter-runs", self._show_filter_menu)
        actions.bind("delete-run", self._delete_selected_runs, self._selected_runs)
        actions.bind("clear-runs", self._clear_listed_runs, lambda: self._runs_model.runs)
        for view in (self._run_list, self._hit_list):
            view.clicked.connect(self._open_row)
            view.activated.connect(self._open_row)
        self._run_list.customContextMenuRequested.connect(self._show_context_menu)
        self._run_list.selectionModel().selectionChanged.connect(actions.refresh)
        self._search_input.textChanged.connect(self._search)
        self._search_input.escaped.connect(self._search_input.clear)
        self._search_input.submitted.connect(self._hit_list.setFocus)
        self._search_model.page_loaded.connect(self._refresh)
        self._runs_model.modelAboutToBeReset.connect(self._remember_selection)
        self._runs_model.modelReset.connect(self._restore_selection)
        open_runs.switched.connect(self._select_current_run)
        open_runs.first_runs_listed.connect(self._show_runs)
        open_runs.runs_reloaded.connect(self._list_runs)
        open_runs.tab_changed.connect(self._on_run_changed)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(RUNS_WIDTH, 0)

    def set_grouping(self, *, by_project: bool) -> None:
        self._runs_model.groups_by_project = by_project
        self._runs_model.replace(self._runs_model.runs)

    def _selected_runs(self) -> list[RunListItem]:
        return [self._runs_model.runs[index.row()] for index in self._run_list.selectedIndexes()]

    def _delete_selected_runs(self) -> None:
        confirm_and_delete_runs(self._open_runs, self, self._selected_runs())

    def _clear_listed_runs(self) -> None:
        runs = [run for run in self._runs_model.runs if not run.pinned and not run.is_active]
        confirm_and_delete_runs(self._open_runs, self, runs)

    def _matches_filters(self, run: RunListItem) -> bool:
        if self._folder_filter and run.project != self._folder_filter:
            return False
        return not self._status_filter or run.status == self._status_filter

    def _show_runs(self, runs: list[RunListItem]) -> None:
        self._runs_model.replace([run for run in runs if self._matches_filters(run)])
        self._refresh()

    def _list_runs(self) -> None:
        runs = self._open_runs.runs
        self._show_runs(runs)
        total_size = sum(run.size for run in runs)
        self._storage_button.show_as(f"{pluralize(len(runs), 'run')} · {format_size(total_size)}")
        self._actions.refresh()

    def _on_run_changed(self, controller: RunController) -> None:
        """Keep the row of a working run up to date."""
        if not controller.summary or not controller.is_busy:
            return
        is_listed = self._runs_model.update(controller.summary.listed)
        has_filter = self._folder_filter or self._status_filter
        if not is_listed and not has_filter:
            self._list_runs()
        self._run_list.viewport().update()

    def _refresh(self) -> None:
        has_query = bool(self._search_model.terms)
        self._run_list.setVisible(not has_query)
        self._hit_list.setVisible(has_query)
        self._message.show_or_hide(f"{self._filter_text()} {self._empty_text()}".strip())

    def _filter_text(self) -> str:
        filters = []
        if self._folder_filter:
            filters.append(with_tilde(self._folder_filter))
        if self._status_filter:
            filters.append(_STATUS_LABELS[self._status_filter])
        if not filters:
            return ""
        return f"Filtered by: {', '.join(filters)}."

    def _empty_text(self) -> str:
        """Say why the visible list is empty, or return "" if it is not."""
        if self._search_model.terms:
            if self._search_model.rows:
                return ""
            if self._search_model.is_searching:
                return "Searching…"
            return "No run has all of these words."
        if self._runs_model.runs:
            return ""
        if self._open_runs.runs:
            return "No run matches."
        return "Every run is kept here, to read or to resume. Send a prompt to start one."

    def _focus_search(self) -> None:
        if not self.isVisible():
            self._actions["show-runs"].trigger()
        self._search_input.setFocus()
        self._search_input.selectAll()

    def _search(self) -> None:
        self._search_model.search(self._search_input.text().strip(), self._runs_model.runs)
        self._refresh()

    def _set_status_filter(self, status: str) -> None:
        self._status_filter = status
        self._list_runs()
        self._search()

    def _set_folder_filter(self, folder: str) -> None:
        self._folder_filter = folder
        self._list_runs()
        self._search()

    def _create_menu(self) -> QMenu:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        return menu

    def _show_filter_menu(self) -> None:
        status_labels = {"": "Any status"} | _STATUS_LABELS
        folder_labels = {"": "Any project"}
        runs_per_folder = Counter(run.project for run in self._open_runs.runs if run.project)
        for folder, _ in runs_per_folder.most_common(_MAX_FOLDERS):
            folder_labels[folder] = _shorten_path(with_tilde(folder))
        menu = self._create_menu()
        _add_choices(menu, status_labels, self._status_filter, self._set_status_filter)
        _add_choices(menu, folder_labels, self._folder_filter, self._set_folder_filter)
        menu.addActions([self._actions["group-by-project"], self._actions["clear-runs"]])
        menu.popup(self._filter_button.mapToGlobal(self._filter_button.rect().bottomLeft()))

    def _show_context_menu(self, point: QPoint) -> None:
        async def show(runs: list[RunListItem]) -> None:
            menu = self._create_menu()
            try:
                if len(runs) == 1:  # These actions apply to the current run, so open it first.
                    await self._open_runs.open_run(runs[0].id)
                    menu.addActions([self._actions[name] for name in _ROW_ACTIONS])
                    menu.addSeparator()
            finally:  # A run that cannot be opened can still be deleted.
                menu.addAction(self._actions["delete-run"])
                menu.popup(self._run_list.viewport().mapToGlobal(point))

        if runs := self._selected_runs():
            self._open_runs.tasks.start(show(runs))

    def _open_row(self, index: QModelIndex) -> None:
        if index.model() is self._search_model:
            self._open_runs.tasks.start(self._open_search_row(self._search_model.rows[index.row()]))
            return
        has_modifier = QApplication.keyboardModifiers() != Qt.KeyboardModifier.NoModifier
        if has_modifier and len(self._selected_runs()) > 1:  # The user is selecting several runs.
            return
        run = self._runs_model.runs[index.row()]
        self._open_runs.tasks.start(self._open_runs.open_run(run.id))

    async def _open_search_row(self, found: SearchRow) -> None:
        if found.unlisted_hits:
            await self._search_model.list_more_hits(found)
        elif found.hit:
            match = pattern_of(self._search_model.terms).search(found.hit.snippet)
            await self._open_runs.open_run(found.run.id, found.hit.seq, match[0] if match else "")
        else:
            await self._open_runs.open_run(found.run.id)

    def _index_of_current_run(self) -> QModelIndex:
        run_id = self._open_runs.current.run_id
        run_row = self._runs_model.row_of(run_id) if run_id else None
        return QModelIndex() if run_row is None else self._runs_model.index(run_row)

    def _select_current_run(self) -> None:
        self._run_list.selectionModel().setCurrentIndex(
            self._index_of_current_run(), QItemSelectionModel.SelectionFlag.ClearAndSelect
        )

    def _remember_selection(self) -> None:
        view, current = self._run_list, self._index_of_current_run()
        runs = self._selected_runs()
        self._selected_ids = {run.id for run in runs} if len(runs) > 1 else set()
        is_in_view = view.viewport().rect().intersects(view.visualRect(current))
        self._was_current_out_of_view = current.isValid() and not is_in_view

    def _restore_selection(self) -> None:
        """Select the same runs again. The list follows the current run, unless the user has left it."""
        view, model = self._run_list, self._runs_model
        view.setAutoScroll(not self._was_current_out_of_view)
        self._select_current_run()
        view.setAutoScroll(True)
        if not self._selected_ids:
            return
        selection = QItemSelection()
        for run_row, run in enumerate(model.runs):
            if run.id in self._selected_ids:
                selection.select(model.index(run_row), model.index(run_row))
        if not selection.isEmpty():
            view.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
