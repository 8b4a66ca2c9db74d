"""Shows any unexpected exception in a dialog with a crash report, while the window keeps running."""

import asyncio
import contextlib
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

from PySide6.QtCore import Qt, qVersion
from PySide6.QtWidgets import QApplication, QDialog, QWidget

from workbench.system.diagnostic_log import log_exception
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.widgets.basic import STRETCH, CodeView, Label, column, named, push_button, row
from workbench.ui.widgets.dialogs import MARGINS, configure_dialog, fit
from workbench.ui.widgets.theme import GRID

_ADVICE = (
    "This is a bug in Workbench. Your runs are saved, and can be resumed. If the window misbehaves, "
    "restart Workbench. The report contains no API keys, and is not sent anywhere."
)


class CrashDialog(QDialog):
    """The dialog is not modal, so that the user can still type and press Stop."""

    def __init__(self, parent: QWidget, report: str) -> None:
        super().__init__(parent)
        configure_dialog(self, "fault-dialog", "Something went wrong")
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
        report_view = named(CodeView("The report", "code"), "fault-report")
        report_view.show_text(report)
        close = push_button("Close", self.close)
        copy = push_button("Copy the report", lambda: QApplication.clipboard().setText(report), "primary")
        copy.clicked.connect(lambda: copy.setText("Copied"))
        layout = column(
            Label("Something went wrong", "heading"),
            Label(_ADVICE, wraps=True),
            report_view,
            row(STRETCH, close, copy),
            margins=MARGINS,
            spacing=2 * GRID,
        )
        self.setLayout(layout)
        fit(self, 88 * GRID, 58 * GRID)


def _fingerprint(error: BaseException) -> object:
    """Return a value that is equal for exceptions of the same type with the same traceback."""
    locations = tuple((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
    return type(error), locations


@contextlib.contextmanager
def reporting_crashes(open_runs: OpenRuns, window: QWidget) -> Iterator[None]:
    """Report the uncaught exceptions of Qt slots, threads, asyncio tasks and the engine."""
    loop = asyncio.get_running_loop()
    reported: set[object] = set()

    async def show_report(error: BaseException) -> None:
        urls = [tab.options.base_url for tab in open_runs.tabs]
        report = await open_runs.diagnostics.crash_report(error, urls, f"Qt {qVersion()}")
        if sys.stderr:
            print(report, file=sys.stderr)
        if not open_runs.closing.is_set():
            CrashDialog(window, report).show()

    def report_once(error: BaseException) -> None:
        # An exception in painting code would otherwise open a dialog for every frame.
        fingerprint = _fingerprint(error)
        if fingerprint not in reported:
            reported.add(fingerprint)
            open_runs.tasks.start(show_report(error))

    def report_from_any_thread(error: BaseException | None) -> None:
        if isinstance(error, Exception):
            log_exception(error)
            loop.call_soon_threadsafe(report_once, error)

    def handle_loop_exception(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if "exception" in context:
            report_from_any_thread(context["exception"])
        else:
            loop.default_exception_handler(context)

    previous_sys_hook = sys.excepthook
    previous_thread_hook = threading.excepthook
    previous_loop_handler = loop.get_exception_handler()
    sys.excepthook = lambda kind, error, trace: report_from_any_thread(error)
    threading.excepthook = lambda arguments: report_from_any_thread(arguments.exc_value)
    loop.set_exception_handler(handle_loop_exception)
    open_runs.diagnostics.add_error_listener(report_once)
    try:
        yield
    finally:
        open_runs.diagnostics.remove_error_listener(report_once)
        sys.excepthook = previous_sys_hook
        threading.excepthook = previous_thread_hook
        loop.set_exception_handler(previous_loop_handler)
