"""The dialog that holds the settings pages."""

from PySide6.QtWidgets import QDialog, QTabWidget, QWidget

from workbench.ui.desk import Desk
from workbench.ui.dialogs import new_dialog
from workbench.ui.settings.hooks_page import HooksPage
from workbench.ui.settings.limits_page import LimitsPage
from workbench.ui.settings.page import Page
from workbench.ui.settings.permissions_page import PermissionsPage
from workbench.ui.settings.servers_page import ServersPage
from workbench.ui.theme import GRID
from workbench.ui.widgets import column

# By the name of the action that opens it.
PAGES: dict[str, tuple[str, type[Page]]] = {
    "permissions": ("Permissions", PermissionsPage),
    "hooks": ("Hooks", HooksPage),
    "servers": ("MCP servers", ServersPage),
    "limits": ("Guards and traces", LimitsPage),
}


class SettingsDialog(QDialog):
    def __init__(self, desk: Desk, parent: QWidget, page: str) -> None:
        super().__init__(parent)
        new_dialog(self, "settings-dialog", "Settings")
        tabs = QTabWidget()
        for title, make in PAGES.values():
            tabs.addTab(make(desk), title)
        tabs.setCurrentIndex(list(PAGES).index(page))
        self.setLayout(column(tabs))
        self.resize(96 * GRID, 76 * GRID)
