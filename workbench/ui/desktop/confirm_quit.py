"""Asks for confirmation if quitting would stop work or lose a draft."""

from collections.abc import Callable

from PySide6.QtWidgets import QDialog
from shiboken6 import isValid

from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.main_window import MainWindow
from workbench.ui.widgets.dialogs import confirm
from workbench.util.text import pluralize


def _describe_losses(open_runs: OpenRuns, saves_drafts: bool) -> str:
    """Return what quitting now would stop or lose, or "" if there is nothing."""
    tabs = open_runs.tabs
    # A run that waits for an approval loses nothing, because it asks again after a restart.
    active_runs = [tab for tab in tabs if not tab.is_idle and tab.status != "waiting"]
    job_count = sum(tab.jobs.running_count for tab in tabs)
    sentences = []
    if active_runs:
        runs = pluralize(len(active_runs), "active run")
        sentences.append(f"Quitting stops {runs}, which you can resume later.")
    if job_count:
        sentences.append(f"Quitting ends {pluralize(job_count, 'background job')}.")
    if not saves_drafts and any(tab.draft.has_content for tab in tabs):
        sentences.append("Only the first window saves unsent messages, so those in this one will be lost.")
    return " ".join(sentences)


def ask_before_quitting(open_runs: OpenRuns, window: MainWindow, saves_drafts: Callable[[], bool]) -> None:
    dialog: QDialog | None = None

    def may_close() -> bool:
        nonlocal dialog
        losses = _describe_losses(open_runs, saves_drafts())
        if not losses:
            return True
        is_already_asking = dialog is not None and isValid(dialog) and dialog.isVisible()
        if not is_already_asking:
            dialog = confirm(window, "Quit Workbench?", losses, "Quit", window.quit)
        return False

    window.may_close = may_close
