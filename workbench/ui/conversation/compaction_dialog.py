"""The dialog that shows a compaction's summary. The user can edit the summary or undo the compaction."""

from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget
from shiboken6 import isValid

from workbench.core.errors import WorkbenchError
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.widgets.basic import STRETCH, CodeView, Label, column, exact_text, named, push_button, row
from workbench.ui.widgets.dialogs import MARGINS, configure_dialog, fit
from workbench.ui.widgets.theme import GRID

_MAX_SHOWN_CHARACTERS = 60_000


class CompactionDialog(QDialog):
    def __init__(self, controller: RunController, seq: int, parent: QWidget) -> None:
        super().__init__(parent)
        configure_dialog(self, "summary-dialog", "Compaction summary")
        self._controller = controller
        self._seq = seq
        self._summary = named(QPlainTextEdit(tabChangesFocus=True), "summary", "Summary")
        self._summary.setProperty("role", "field")
        self._kept = CodeView("Kept in addition to the summary", "code")
        self._status = Label(role="muted", wraps=True)
        self._undo = push_button("Undo compaction", lambda: controller.tasks.start(self._revise(None)))
        close = push_button("Close", self.reject)
        self._save = push_button(
            "Save", lambda: controller.tasks.start(self._revise(exact_text(self._summary))), "primary"
        )
        layout = column(
            Label("Summary", "heading"),
            self._summary,
            Label("Kept in addition to the summary", "heading"),
            self._kept,
            self._status,
            row(self._undo, STRETCH, close, self._save),
            margins=MARGINS,
        )
        layout.setStretch(1, 3)
        layout.setStretch(3, 2)
        self.setLayout(layout)
        fit(self, 88 * GRID, 80 * GRID)
        self._set_editable(False)
        controller.tasks.start(self._load())

    def _set_editable(self, is_editable: bool) -> None:
        self._summary.setReadOnly(not is_editable)
        self._undo.setEnabled(is_editable)
        self._save.setEnabled(is_editable)

    async def _load(self) -> None:
        compaction = await self._controller.read_compaction(self._seq)
        if not isValid(self) or not compaction:
            return
        self._summary.setPlainText(compaction.summary)
        self._kept.show_text(compaction.kept_text[:_MAX_SHOWN_CHARACTERS])
        self._set_editable(compaction.can_change)
        if compaction.can_change:
            self._status.setText("The original turns are still stored in the run.")
        else:
            self._status.setText("Only the latest summary can be changed.")

    async def _revise(self, summary: str | None) -> None:
        """Save the edited summary, or undo the compaction if `summary` is None."""
        try:
            await self._controller.revise_compaction(self._seq, summary)
        except WorkbenchError as error:
            if isValid(self):
                self._status.setText(str(error))
            return
        if isValid(self):
            self.accept()
