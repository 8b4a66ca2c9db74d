"""The main window. It is shown, and accepts typing, before its panels and the engine are imported."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent, QPaintEvent
from PySide6.QtWidgets import QFrame, QMainWindow

from workbench.config.app_dirs import Appearance
from workbench.ui.actions import Actions
from workbench.ui.composer.prompt_edit import PromptEdit, dropped_paths
from workbench.ui.desktop.finder import FinderEvents
from workbench.ui.desktop.geometry import WindowGeometry
from workbench.ui.keyboard import keys_on_us_layout
from workbench.ui.widgets.basic import STRETCH, Label, column, exact_text, frame, row
from workbench.ui.widgets.theme import COLUMN_WIDTH, GRID, theme

if TYPE_CHECKING:
    from workbench.ui.controllers.open_runs import OpenRuns
    from workbench.workspace.attachments import Attachment

# Wayland tells a program the size of the whole screen, and not what its panel and a title bar leave of it.
_ROOM_FOR_THE_DESKTOP = QSize(32, 88)
_PREFERRED_SIZE = QSize(1440, 900)
_DEFAULT_LAYOUT = WindowGeometry()


def first_size(screen: QSize) -> QSize:
    return (screen - _ROOM_FOR_THE_DESKTOP).boundedTo(_PREFERRED_SIZE)


def _placeholder_panel(width: int, is_shown: bool) -> QFrame:
    """Return an empty frame that holds a side panel's place, so that nothing moves when the panel arrives."""
    panel = QFrame()
    panel.setObjectName("blank-panel")
    panel.setFixedWidth(width if is_shown else 0)
    return panel


class MainWindow(QMainWindow):
    painted = Signal()
    activated = Signal()
    closing = Signal()
    # A file or a folder was dropped on the window. The argument is its path.
    dropped = Signal(object)
    # This is set by `attach`.
    open_runs: "OpenRuns"

    def __init__(self, appearance: Appearance, layout: WindowGeometry = _DEFAULT_LAYOUT) -> None:
        super().__init__()
        theme().choose(appearance)
        theme().set_zoom(layout.zoom)
        self.initial_layout = layout
        # This may return False, ask the user, and then call `quit`.
        self.may_close: Callable[[], bool] = lambda: True
        self.setWindowTitle("Workbench")
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.finder = FinderEvents(self)
        if sys.platform == "darwin":
            self.finder.listen()
        self.commands = Actions(self)
        self.edit = PromptEdit()
        self.is_closed = False
        # These hold what the user sent or attached while the app was still loading.
        self.queued_prompts: list[str] = []
        self._queued_attachments: list[Callable[[], Attachment]] = []
        self._loading_label = Label("Starting…", "muted")
        self._lay_out_loading_screen(layout)

        send = self.commands["send"]
        self._loading_connections = [
            self.edit.textChanged.connect(lambda: send.setEnabled(bool(exact_text(self.edit).strip()))),
            self.edit.submitted.connect(send.trigger),
            self.edit.attached.connect(lambda load: self._queued_attachments.append(load)),
            send.triggered.connect(self._queue_prompt),
        ]
        self.resize(first_size(self.screen().availableSize()))
        self.restoreGeometry(QByteArray.fromHex(layout.geometry.encode(errors="replace")))
        self.edit.setFocus()

    def _lay_out_loading_screen(self, layout: WindowGeometry) -> None:
        self._loading_label.setFixedHeight(4 * GRID)
        contents = column(self.edit, self._loading_label, margins=(GRID, GRID, GRID, GRID), spacing=4)
        prompt_box = frame(contents, "input-focused")
        prompt_box.setMaximumWidth(COLUMN_WIDTH)
        bottom = row(STRETCH, prompt_box, STRETCH, margins=(3 * GRID, 0, 3 * GRID, 2 * GRID), spacing=0)
        bottom.setStretch(1, 1000)
        left = _placeholder_panel(layout.runs_width, layout.shows_runs)
        right = _placeholder_panel(layout.events_width, layout.shows_events)
        self.setCentralWidget(frame(row(left, column(STRETCH, bottom), right, spacing=0)))
        self.statusBar().setSizeGripEnabled(False)

    @property
    def has_typing(self) -> bool:
        """Whether the user typed, sent or attached anything while the app was loading."""
        return bool(self.queued_prompts or exact_text(self.edit).strip() or self._queued_attachments)

    def _queue_prompt(self) -> None:
        self.queued_prompts.append(exact_text(self.edit))
        self.edit.clear()
        self._loading_label.setText("Starting… Your message will be sent in a moment.")

    def attach(self, open_runs: "OpenRuns") -> None:
        """End the loading phase, and pass the draft and its attachments to the current tab."""
        self.open_runs = open_runs
        open_runs.current.draft.text = exact_text(self.edit)
        for connection in self._loading_connections:
            self.disconnect(connection)  # type: ignore[call-overload]  # The stubs lack this form.
        for load in self._queued_attachments:
            open_runs.current.draft.attach(load)
        self.setAcceptDrops(True)

    def bring_to_front(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.raise_()
        self.activateWindow()

    def quit(self) -> None:
        """Close the window without asking for confirmation."""
        self.may_close = lambda: True
        self.close()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if dropped_paths(event.mimeData()):
            # After a move, a file manager would delete the original.
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        for path in dropped_paths(event.mimeData()):
            self.dropped.emit(path)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Handle a key that the focused widget had no use for."""
        if event.isAutoRepeat():
            return
        if event.key() == Qt.Key.Key_Escape:
            self.commands.escape.close_latest()
        elif keys := keys_on_us_layout(event):
            self.commands.trigger_shortcut(keys)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        self.painted.emit()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow() and not self.is_closed:
            self.activated.emit()
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.may_close():
            event.ignore()
            return
        self.is_closed = True
        self.closing.emit()
        super().closeEvent(event)
