"""Shows the window first, and loads the rest while the user can already type."""

import gc
import importlib
import signal
import sys
import threading
from collections.abc import Callable

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from workbench.config.app_dirs import APP_ID, AppDirs
from workbench.ui.desktop.geometry import saved_geometry
from workbench.ui.gc_tuning import enable_short_collections
from workbench.ui.main_window import MainWindow

# While another thread runs Python, the window waits this long for the GIL, instead of the default 5 ms.
# Windows counts such waits in whole milliseconds.
SWITCH_SECONDS = 0.001 if sys.platform == "win32" else 0.0001
# The wait for the first paint needs a limit, because a window that starts hidden is never painted.
_PAINT_TIMEOUT_MS = 300
_POLL_INTERVAL_MS = 5
# These define Qt classes, so they must be imported on the main thread.
_UI_MODULES = (
    "controllers.open_runs",
    "composer.panel",
    "conversation.view",
    "events.panel",
    "review.panel",
    "runs.panel",
    "app",
)


def show_window(home: AppDirs) -> MainWindow:
    """Start Qt and show the main window, which has only its menus and the prompt box so far."""
    gc.disable()  # Importing leaves almost no garbage. `load_in_background` enables it again.
    app = QApplication.instance() or QApplication(sys.argv[:1])
    assert isinstance(app, QApplication)
    app.setApplicationName("Workbench")
    app.setDesktopFileName(APP_ID)
    if sys.platform == "win32":  # Otherwise the taskbar shows the window as one of Python's.
        import ctypes

        ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID(APP_ID)
    app.setQuitOnLastWindowClosed(False)
    window = MainWindow(home.appearance(), saved_geometry(home))
    window.show()
    return window


class _EngineLoader(threading.Thread):
    """Checks the command line and imports the engine, and keeps any exception for the main thread."""

    def __init__(self, check_options: Callable[[], None]) -> None:
        super().__init__(name="loading", daemon=True)
        self._check_options = check_options
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            self._check_options()
            importlib.import_module("workbench.agent.engine")
        except BaseException as error:
            self.error = error


def load_in_background(
    window: MainWindow, check_options: Callable[[], None], after_first_paint: Callable[[], None]
) -> None:
    """Import the rest of the app while the window stays responsive.

    `check_options` runs in a thread, and `after_first_paint` on the main thread. A Qt event loop of our own
    is safe here, because the asyncio loop has not started yet.
    """
    loop = QEventLoop()

    def process_events_for(milliseconds: int) -> None:
        timer = QTimer(singleShot=True)
        timer.timeout.connect(loop.quit)
        timer.start(milliseconds)
        loop.exec()

    # Qt would swallow a KeyboardInterrupt, so Ctrl+C ends the process directly for now.
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    window.painted.connect(loop.quit)
    process_events_for(_PAINT_TIMEOUT_MS)
    window.painted.disconnect(loop.quit)

    loader = _EngineLoader(check_options)
    loader.start()
    process_events_for(_POLL_INTERVAL_MS)  # Keys that are already waiting come first.
    after_first_paint()
    while loader.is_alive():
        process_events_for(_POLL_INTERVAL_MS)
    if loader.error:
        raise loader.error

    for name in _UI_MODULES:
        importlib.import_module(f"workbench.ui.{name}")
        process_events_for(0)
    signal.signal(signal.SIGINT, previous_handler)
    sys.setswitchinterval(SWITCH_SECONDS)
    enable_short_collections()
