"""The dialog that shows the search for the step that broke the check, and its answer."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QProgressBar, QWidget

from workbench.core.event_text import describe
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.tab.bisect_controller import BisectAnswer
from workbench.ui.review.checks.dialog import with_check
from workbench.ui.review.diff.view import DiffView
from workbench.ui.widgets.ansi_view import OutputView
from workbench.ui.widgets.basic import (
    STRETCH,
    Label,
    column,
    frame,
    named,
    push_button,
    row,
    set_role,
    tab_widget,
)
from workbench.ui.widgets.dialogs import MARGINS, configure_dialog, fit
from workbench.ui.widgets.theme import GRID
from workbench.util.text import one_line, pluralize

_MAX_WORDS_CHARACTERS = 600


def start_bisect(open_runs: OpenRuns, actions: Actions, parent: QWidget) -> None:
    tab = open_runs.current

    def start() -> None:
        if tab.is_idle and tab is open_runs.current:
            tab.bisect.start()
            BisectDialog(open_runs, actions, parent).show()

    with_check(tab, parent, start)


class BisectDialog(QDialog):
    """It stays with the tab that was the current one when it opened. Closing it stops the search."""

    def __init__(self, open_runs: OpenRuns, actions: Actions, parent: QWidget) -> None:
        super().__init__(parent)
        configure_dialog(self, "bisect-dialog", "Find the step that broke the check")
        self._open_runs = open_runs
        self._tab = open_runs.current
        self._shown: BisectAnswer | None = None

        self._heading = named(Label(role="heading", wraps=True), "bisect-answer")
        self._status = Label(role="muted", wraps=True)
        self._progress = named(QProgressBar(textVisible=False), "bisect-progress", "Checks that have run")
        self._words = Label(wraps=True)
        words = column(
            Label("Before it, the model wrote", "muted"), self._words, margins=(12, GRID, 12, GRID), spacing=4
        )
        self._words_card = frame(words, "note")
        self._diff = named(DiffView(actions), "bisect-diff", "What the step changed")
        self._diff.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self._output = named(OutputView("What the check printed"), "bisect-output")
        self._pages = tab_widget("Details")
        self._pages.addTab(self._diff, "Changes")
        self._pages.addTab(self._output, "The check's output")
        self._close = push_button("Close", self.reject)
        self._show_call = push_button("Show in the conversation", self._show_in_conversation)
        self._rewind = push_button("Rewind to before this…", self._preview_rewind, "primary")
        buttons = row(STRETCH, self._close, self._show_call, self._rewind)
        parts = (self._heading, self._status, self._progress, self._words_card, self._pages)
        layout = column(*parts, buttons, margins=MARGINS, spacing=12)
        layout.setStretchFactor(self._pages, 1)
        self.setLayout(layout)
        self.resize(64 * GRID, 24 * GRID)

        self._tab.changed.connect(self._refresh)
        open_runs.tab_changed.connect(self._close_with_tab)
        self.finished.connect(self._stop_search)
        self._refresh()

    def _stop_search(self) -> None:
        self._tab.bisect.stop()

    def _close_with_tab(self) -> None:
        if self._tab not in self._open_runs.tabs:
            self.reject()

    def _refresh(self) -> None:
        bisect = self._tab.bisect
        answer = bisect.answer
        is_searching = bisect.is_running and answer is None  # The task ends a moment after its answer.
        self._progress.setVisible(is_searching)
        self._close.setText("Stop" if is_searching else "Close")
        self._words_card.setVisible(answer is not None and bool(answer.words))
        self._pages.setVisible(answer is not None)
        self._show_call.setVisible(bool(answer and answer.event.step and answer.event.step.result_seq))
        self._rewind.setVisible(answer is not None and answer.rewind_to is not None)
        set_role(self._status, "error" if bisect.problem else "muted")
        if answer:
            self._show_answer(answer)
            return
        self._heading.setText("Find the step that broke the check")
        if bisect.problem or bisect.progress is None:
            self._status.setText(bisect.problem or "Reading the checkpoints…")
        else:
            number, most, place = bisect.progress
            self._status.setText(f"Check {number} of at most {most}, on {place}. Your folder is not touched.")
            self._progress.setRange(0, most)
            self._progress.setValue(number - 1)

    def _show_answer(self, answer: BisectAnswer) -> None:
        if answer is self._shown:
            return
        self._shown = answer
        self._heading.setText(describe(answer.event))
        self._status.setText(
            f"That took {pluralize(answer.event.checks, 'run')} of {one_line(answer.event.command)}"
        )
        self._words.setText(one_line(answer.words, _MAX_WORDS_CHARACTERS))
        self._diff.show_review(answer.diff)
        self._pages.setTabVisible(0, answer.diff is not None)
        self._output.show_output(answer.output)
        fit(self, 100 * GRID, 72 * GRID)
        if parent := self.parentWidget():
            self.move(self.pos() + parent.window().geometry().center() - self.geometry().center())

    def _show_in_conversation(self) -> None:
        if self._shown and self._shown.event.step:
            self._open_runs.switch_to(self._tab)
            self._tab.tasks.start(self._tab.go_to(self._shown.event.step.result_seq))
            self.accept()

    def _preview_rewind(self) -> None:
        answer = self._shown
        if answer and answer.event.step and answer.rewind_to:
            self._open_runs.switch_to(self._tab)
            title = f"Rewind to before {answer.event.step.description}"
            self._tab.history.preview_rewind_to(answer.rewind_to, title)
            self.accept()
