"""Tokens, cache hits, speed and cost, by day."""

import asyncio

from PySide6.QtWidgets import QDialog, QWidget
from shiboken6 import isValid

from workbench.store.spending import TITLES, by_day
from workbench.ui.desk import Desk
from workbench.ui.dialogs import fit, new_dialog
from workbench.ui.lines import Line
from workbench.ui.table_page import TablePage
from workbench.ui.theme import GRID
from workbench.ui.widgets import Label, column, header


class UsageDialog(QDialog):
    def __init__(self, desk: Desk, parent: QWidget) -> None:
        super().__init__(parent)
        new_dialog(self, "usage-dialog", "Usage")
        page = TablePage(
            "Days", ("Day", *TITLES), "No model was asked anything in the last 30 days.", lambda line: None
        )
        self.setLayout(
            column(header(Label("The stored runs of the last 30 days", "heading")), page, spacing=0)
        )
        fit(self, 76 * GRID, 52 * GRID)

        async def load() -> None:
            days = await asyncio.to_thread(by_day, desk.engine.store)
            if isValid(self):
                page.fill([Line(0, (f"{day:%a %d %b}", *spent.cells)) for day, spent in days])

        desk.tasks.start(load())
