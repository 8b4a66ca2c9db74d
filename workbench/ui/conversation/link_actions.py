"""Opens the conversation's internal links: events, diffs, summaries, full results and files.

A link's address is KIND:NUMBER:ARGUMENT. The number is an event's `seq`, or a line number in a link to a
file. An argument that is free text, such as a path, is written in hex.
"""

import asyncio
import os
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from workbench.core.changes import ChangesScope
from workbench.system.desktop.external_programs import open_in_editor
from workbench.ui.actions import Actions
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.conversation.compaction_dialog import CompactionDialog
from workbench.ui.conversation.file_links import FILE, decode_path
from workbench.ui.conversation.render.markdown import is_external_link
from workbench.ui.conversation.render.parts import (
    BISECT,
    CHANGES,
    CHECK_OUTPUT,
    COMMAND_CHANGES,
    EVENT,
    FINDINGS,
    FULL_RESULT,
    JOBS,
    RESTART_JOB,
    REVIEW,
    SUMMARY,
    UNDO_MERGE,
)
from workbench.ui.runs.bisect_dialog import BisectDialog
from workbench.ui.runs.jobs_dialog import JobsDialog, confirm_restart
from workbench.ui.widgets.paged_text import show_whole
from workbench.workspace.paths import written_as

_VIEWABLE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")


def link_target(url: QUrl) -> str:
    """Return the web address or the path that a link opens, or "" if it stays inside the window."""
    address = url.toString(QUrl.ComponentFormattingOption.FullyEncoded)
    if address.startswith(f"{FILE}:"):
        return decode_path(address.rpartition(":")[2])
    if is_external_link(address):
        return address
    return ""


def open_link(
    open_runs: OpenRuns, actions: Actions, parent: QWidget, kind: str, number: int, argument: str
) -> None:
    controller = open_runs.current
    folder = controller.folder
    assert folder, "only a run has a conversation"
    if kind == EVENT:
        open_runs.event_wanted.emit(number)
    elif kind == REVIEW:
        call_id = bytes.fromhex(argument).decode()
        controller.history.open_edit(number, call_id)
    elif kind == CHANGES:
        controller.history.show_changes(ChangesScope.PROMPT, at=number)
    elif kind == COMMAND_CHANGES:
        controller.history.show_changes(ChangesScope.COMMAND, at=number)
    elif kind == FINDINGS:
        controller.history.show_changes()
    elif kind == CHECK_OUTPUT:
        controller.tasks.start(_show_full_result(controller, parent, number, "The check's output"))
    elif kind == BISECT:
        controller.bisect.load(number)
        BisectDialog(open_runs, actions, parent).show()
    elif kind == UNDO_MERGE:
        controller.history.preview_merge(undoes=True)
    elif kind == JOBS:
        JobsDialog(controller, parent).show()
    elif kind == RESTART_JOB:
        confirm_restart(controller, parent, argument)
    elif kind == SUMMARY:
        CompactionDialog(controller, number, parent).open()
    elif kind == FULL_RESULT:
        controller.tasks.start(_show_full_result(controller, parent, number, "Full result"))
    elif kind == FILE:
        path = written_as(decode_path(argument), folder)
        controller.tasks.start(_open_file(open_runs, path, line=number))


async def _show_full_result(controller: RunController, parent: QWidget, seq: int, title: str) -> None:
    text = await controller.read_full_result(seq)
    show_whole(parent, title, text)


async def _open_file(open_runs: OpenRuns, path: Path, line: int) -> None:
    if await asyncio.to_thread(_is_safe_for_desktop_open, path):
        QDesktopServices.openUrl(QUrl.fromLocalFile(path))
    elif open_runs.settings.editor:
        await asyncio.to_thread(open_in_editor, path, line, open_runs.settings.editor)
    else:
        open_runs.file_wanted.emit(path, line)


def _is_safe_for_desktop_open(path: Path) -> bool:
    """Return whether the desktop would only display it. It runs a script, or a folder named like an app."""
    if path.is_dir():
        return not path.suffix
    return path.suffix.lower() in _VIEWABLE_SUFFIXES and not os.access(path, os.X_OK)
