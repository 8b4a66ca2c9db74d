"""The dialog that holds the settings pages."""

from PySide6.QtWidgets import QDialog, QTabWidget, QWidget

from workbench.ui.desk import Desk
from workbench.ui.dialogs import new_dialog
from workbench.ui.settings.permissions_page import PermissionsPage
from workbench.ui.theme import GRID
from workbench.ui.widgets import column


class SettingsDialog(QDialog):
    def __init__(self, desk: Desk, parent: QWidget, page: str) -> None:
        super().__init__(parent)
        new_dialog(self, "settings-dialog", "Settings")
        pages = {"Permissions": PermissionsPage(desk)}
        tabs = QTabWidget()
        for title, widget in pages.items():
            tabs.addTab(widget, title)
        tabs.setCurrentWidget(pages[page])
        self.setLayout(column(tabs))
        self.resize(96 * GRID, 76 * GRID)
