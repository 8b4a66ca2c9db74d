"""The dialog that lists a run's values and lets the user name them.

A value is a tool result that a later call or prompt can refer to by a label such as `$v3`.
"""

import asyncio
from collections import Counter
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QSplitter, QWidget
from shiboken6 import isValid

from workbench.core import events as ev
from workbench.store.log_reader import RunLog
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.widgets.basic import Label, column
from workbench.ui.widgets.dialogs import ask_for_text, configure_dialog, fit
from workbench.ui.widgets.paged_text import TextPages
from workbench.ui.widgets.table import TablePage
from workbench.ui.widgets.table_row import TableRow
from workbench.ui.widgets.theme import GRID
from workbench.util.text import one_line, pluralize


class _Value(NamedTuple):
    # The event of the tool result.
    seq: int
    number: int
    # The name that the user gave it, or "".
    name: str
    uses: int
    is_cached: bool
    # The tool and the subject of the call that produced it.
    source: str

    @property
    def label(self) -> str:
        return f"$v{self.number}"

    def to_row(self) -> TableRow:
        name = f"${self.name}" if self.name else ""
        uses = pluralize(self.uses, "time") if self.uses else "no"
        cache = "hit" if self.is_cached else ""
        return TableRow(self.seq, (self.label, name, uses, cache, self.source))


def _read_values(log: RunLog) -> list[_Value]:
    events = log.branch()
    uses: Counter[int] = Counter()
    names: dict[int, str] = {}
    for event in events:
        if isinstance(event, ev.ToolStarted):
            uses.update(event.values)
        elif isinstance(event, ev.ValueNamed):
            names[event.value] = event.name
    values = []
    subjects: dict[tuple[str | None, str], str] = {}
    for event in events:
        if isinstance(event, ev.ToolStarted):
            subjects[event.agent, event.call_id] = event.subject
        elif isinstance(event, ev.ToolFinished) and event.value:
            subject = subjects.get((event.agent, event.call_id), "")
            value = _Value(
                seq=event.seq or 0,
                number=event.value,
                name=names.get(event.value, ""),
                uses=uses[event.value],
                is_cached=bool(event.cached),
                source=one_line(f"{event.name} {subject}", 120),
            )
            values.append(value)
    return values


class ValuesDialog(QDialog):
    def __init__(self, controller: RunController, parent: QWidget) -> None:
        super().__init__(parent)
        configure_dialog(self, "values-dialog", "Values")
        self._controller = controller
        self._values_by_seq: dict[int, _Value] = {}
        self._totals = Label(role="muted", wraps=True)
        self._totals.setContentsMargins(2 * GRID, 12, 2 * GRID, 4)
        self._text = TextPages("The value")
        columns = ("Label", "Name", "Used", "Cache", "From")
        empty_text = "Each successful tool result is listed here, with a label that refers to its full text."
        self._table = TablePage("Values", columns, empty_text, self._show_value, "value-list")
        self._table.add_button("Name…", self._ask_for_name)
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=1)
        splitter.addWidget(self._table)
        splitter.addWidget(self._text)
        splitter.setSizes([300, 300])
        layout = column(self._totals, splitter, spacing=0)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        fit(self, 96 * GRID, 80 * GRID)
        controller.event_received.connect(self._on_event)
        controller.destroyed.connect(self.close)
        controller.tasks.start(self._load())

    def _on_event(self, event: ev.Event) -> None:
        if isinstance(event, ev.RunFinished | ev.ValueNamed | ev.Rewound | ev.ApprovalRequested):
            self._controller.tasks.start(self._load())

    async def _load(self) -> None:
        assert self._controller.log, "only a stored run has values"
        values = await asyncio.to_thread(_read_values, self._controller.log)
        if not isValid(self):
            return
        self._values_by_seq = {value.seq: value for value in values}
        used = sum(1 for value in values if value.uses)
        cache_hits = sum(1 for value in values if value.is_cached)
        totals = f"{pluralize(len(values), 'value')}, {used:,} used, {pluralize(cache_hits, 'cache hit')}."
        self._totals.setText(f"{totals} Mention one in a prompt by its label or its name.")
        self._table.refill([value.to_row() for value in values])

    def _show_value(self, row: TableRow) -> None:
        async def load() -> None:
            text = await self._controller.read_full_result(row.seq)
            if isValid(self) and self._table.selected_row == row:
                self._text.show_text(text)

        self._controller.tasks.start(load())

    def _ask_for_name(self, row: TableRow) -> None:
        value = self._values_by_seq[row.seq]

        def set_name(name: str) -> None:
            self._controller.tasks.start(self._controller.name_value(value.number, name))

        ask_for_text(self, f"A name for {value.label}", value.name, "Name it", set_name)
