"""The settings dialog. Each page is created when it is first shown."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QDialog, QListWidget, QListWidgetItem, QStackedWidget, QWidget

from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets.basic import column, frame, named, push_button, row
from workbench.ui.widgets.dialogs import configure_dialog, fit
from workbench.ui.widgets.theme import GRID

# This maps the name of the action that opens a page to the page's title.
PAGES = {
    "settings": "General",
    "choose-model": "Model and key",
    "permissions": "Permissions",
    "hooks": "Hooks",
    "servers": "MCP servers",
    "limits": "Limits and traces",
}


def _page_class(name: str) -> type[SettingsPage]:
    # The pages are imported here, so that they do not delay the start of the window.
    from workbench.ui.settings.general_page import GeneralPage
    from workbench.ui.settings.hooks_page import HooksPage
    from workbench.ui.settings.limits_page import LimitsPage
    from workbench.ui.settings.mcp_page import McpPage
    from workbench.ui.settings.model_page import ModelPage
    from workbench.ui.settings.permissions_page import PermissionsPage

    classes: dict[str, type[SettingsPage]] = {
        "settings": GeneralPage,
        "choose-model": ModelPage,
        "permissions": PermissionsPage,
        "hooks": HooksPage,
        "servers": McpPage,
        "limits": LimitsPage,
    }
    return classes[name]


class SettingsDialog(QDialog):
    def __init__(self, open_runs: OpenRuns, parent: QWidget, page_name: str) -> None:
        super().__init__(parent)
        configure_dialog(self, "settings-dialog", "Settings")
        self._open_runs = open_runs
        self._stack = QStackedWidget()
        # The key is the page's row in the list.
        self._pages: dict[int, SettingsPage] = {}
        page_list = named(QListWidget(), "settings-pages", "Pages")
        for title in PAGES.values():
            item = QListWidgetItem(title, page_list)
            item.setSizeHint(QSize(GRID, 4 * GRID))
        close = push_button("Close", self.reject)
        sidebar = named(
            frame(column(page_list, close, margins=(GRID, GRID, GRID, 2 * GRID))), "settings-side"
        )
        sidebar.setFixedWidth(21 * GRID)
        self.setLayout(row(sidebar, self._stack, spacing=0))

        first_row = list(PAGES).index(page_name)
        page_list.currentRowChanged.connect(self._show_page)
        page_list.setCurrentRow(first_row)
        first_page = self._pages[first_row]
        # The user opened the dialog for this page, so it closes once the page's task is complete.
        first_page.done.connect(self.accept)
        if first_page.focusProxy():
            first_page.setFocus()
        else:
            page_list.setFocus()
        fit(self, 112 * GRID, 70 * GRID)

    def _show_page(self, index: int) -> None:
        if index not in self._pages:
            page_class = _page_class(list(PAGES)[index])
            self._pages[index] = page_class(self._open_runs)
            self._stack.addWidget(self._pages[index])
        self._stack.setCurrentWidget(self._pages[index])
