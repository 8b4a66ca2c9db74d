"""The main window. It shows, and takes typing, before its panels and the engine are even imported."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QPaintEvent
from PySide6.QtWidgets import QFrame, QMainWindow

from workbench.core.home import Appearance
from workbench.ui.actions import Actions
from workbench.ui.prompt_edit import PromptEdit
from workbench.ui.theme import COLUMN_WIDTH, EVENTS_WIDTH, GRID, RUNS_WIDTH, theme
from workbench.ui.widgets import STRETCH, Label, column, exact_text, frame, row

if TYPE_CHECKING:
    from workbench.ui.desk import Desk
    from workbench.workspace.attachments import Attachment

_SMALLEST_SIZE, _PREFERRED_SIZE = QSize(1000, 600), QSize(1440, 900)


def _blank(width: int) -> QFrame:
    blank = QFrame()
    blank.setObjectName("blank-panel")
    blank.setFixedWidth(width)
    return blank


class MainWindow(QMainWindow):
    painted = Signal()
    activated = Signal()
    closing = Signal()
    # There from `hand_over` on.
    desk: "Desk"

    def __init__(self, appearance: Appearance) -> None:
        super().__init__()
        theme().choose(appearance)
        self.setWindowTitle("Workbench")
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.commands, self.edit = Actions(self), PromptEdit()
        self.is_closed = False
        # What was sent, and what was pasted or dropped, before there was a desk to take it.
        self.queued: list[str] = []
        self._attached: list[Callable[[], Attachment]] = []

        self._state = Label("Starting…", "muted")
        self._state.setFixedHeight(4 * GRID)
        box = frame(
            column(self.edit, self._state, margins=(GRID, GRID, GRID, GRID), spacing=4), "input-focused"
        )
        box.setMaximumWidth(COLUMN_WIDTH)
        bottom = row(STRETCH, box, STRETCH, margins=(3 * GRID, 0, 3 * GRID, 2 * GRID), spacing=0)
        bottom.setStretch(1, 1000)
        sides = _blank(RUNS_WIDTH), _blank(EVENTS_WIDTH)
        self.setCentralWidget(frame(row(sides[0], column(STRETCH, bottom), sides[1], spacing=0)))
        self.statusBar().setSizeGripEnabled(False)

        send = self.commands["send"]
        self._until_handed_over = [
            self.edit.textChanged.connect(lambda: send.setEnabled(bool(exact_text(self.edit).strip()))),
            self.edit.submitted.connect(send.trigger),
            self.edit.attached.connect(lambda make: self._attached.append(make)),
            send.triggered.connect(self._queue),
        ]
        self.resize(
            (self.screen().availableSize() * 0.95).boundedTo(_PREFERRED_SIZE).expandedTo(_SMALLEST_SIZE)
        )
        self.edit.setFocus()

    def _queue(self) -> None:
        self.queued.append(exact_text(self.edit))
        self.edit.clear()
        self._state.setText("Starting… Your message is sent in a moment.")

    def hand_over(self, desk: "Desk") -> None:
        self.desk, desk.front.draft = desk, exact_text(self.edit)
        for connection in self._until_handed_over:
            self.disconnect(connection)  # type: ignore[call-overload]  # The stubs lack this form.
        for make in self._attached:
            desk.front.attach_to_draft(make)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        self.painted.emit()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow() and not self.is_closed:
            self.activated.emit()
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.is_closed = True
        self.closing.emit()
        super().closeEvent(event)
