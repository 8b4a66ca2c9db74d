"""Opens what is dropped on the Dock icon or opened from Finder. macOS sends an event, and no argument."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication


class FinderEvents(QObject):
    """Finder's event for the launch itself comes before the panels are there, so paths wait until then."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._waiting: list[Path] = []
        self._open: Callable[[Path], None] = self._waiting.append

    def listen(self) -> None:
        """This costs a call for every event of the application, so it is only for macOS."""
        if app := QApplication.instance():
            app.installEventFilter(self)

    def hand_to(self, open_path: Callable[[Path], None]) -> None:
        self._open = open_path
        while self._waiting:
            open_path(self._waiting.pop(0))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent) and event.file():
            self._open(Path(event.file()))
            return True
        return False
