"""Saves the window's layout, tabs and drafts to `window.json` whenever they change."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QWidget

from workbench.core.errors import StorageError
from workbench.store.window_state import SavedAttachment, SavedTab, WindowState, save_window_state
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.ui.desktop.geometry import WindowGeometry
from workbench.ui.desktop.session_restore import RestoreMode, restore_session
from workbench.ui.widgets.theme import theme
from workbench.workspace.attachments import Attachment
from workbench.workspace.files import digest

# A crash can lose at most this much typing.
_SAVE_DELAY_MS = 300
_LAYOUT_EVENTS = (QEvent.Type.Resize, QEvent.Type.Move, QEvent.Type.Hide, QEvent.Type.Show)


class _Snapshot(NamedTuple):
    """Holds a copy of the session that a thread can write while the window moves on."""

    layout: WindowGeometry
    # The attachments are kept apart from their tab, because hashing them is left to the thread.
    tabs: list[tuple[SavedTab, tuple[Attachment, ...]]]
    recent_folders: tuple[str, ...]


class SessionSaver(QObject):
    def __init__(self, open_runs: OpenRuns, layout: Callable[[], WindowGeometry], parent: QObject) -> None:
        super().__init__(parent)
        self._open_runs = open_runs
        self._current_layout = layout
        # This is true between `start` and `stop`, and so only in the primary window.
        self.is_saving = False
        self._last_saved: _Snapshot | None = None
        self._has_failed = False
        # This cache keeps the attachments from being hashed again after every key press.
        self._digests: dict[Attachment, str] = {}
        self._lock = asyncio.Lock()
        self._timer = QTimer(self, singleShot=True, interval=_SAVE_DELAY_MS)
        self._timer.timeout.connect(lambda: open_runs.tasks.start(self._save()))
        for signal in (open_runs.changed, open_runs.tab_changed, open_runs.typed, theme().changed):
            signal.connect(self.save_soon)

    async def start(self, mode: RestoreMode) -> None:
        """Restore the last session, and save every change from then on."""
        async with self._lock:
            await restore_session(self._open_runs, mode)
            self.is_saving = True
        self.save_soon()

    async def stop(self) -> None:
        """Save for the last time."""
        async with self._lock:  # This waits for a restore that is still running.
            was_saving = self.is_saving
            self.is_saving = False
        self._timer.stop()
        if was_saving:
            await self._save()

    def watch(self, *widgets: QWidget) -> None:
        """Save whenever one of the widgets is moved, resized, shown or hidden."""
        for widget in widgets:
            widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in _LAYOUT_EVENTS:
            self.save_soon()
        return False

    def save_soon(self) -> None:
        if self.is_saving and not self._timer.isActive():
            self._timer.start()

    async def _save(self) -> None:
        async with self._lock:
            snapshot = self._take_snapshot()
            if snapshot == self._last_saved:
                return
            try:
                await asyncio.to_thread(self._write, snapshot)
            except StorageError as error:
                # Reporting an error triggers another save, so only the first in a row is reported.
                if not self._has_failed:
                    self._open_runs.report(str(error))
                self._has_failed = True
            else:
                self._last_saved = snapshot
                self._has_failed = False

    def _take_snapshot(self) -> _Snapshot:
        tabs = []
        for tab in self._open_runs.tabs:
            if tab.is_restorable:
                tabs.append((self._describe_tab(tab), tuple(tab.draft.attachments)))
        recent_folders = tuple(str(folder) for folder in self._open_runs.recent_folders)
        return _Snapshot(self._current_layout(), tabs, recent_folders)

    def _describe_tab(self, tab: RunController) -> SavedTab:
        is_mode_in_log = tab.has_run and "mode" not in tab.unstored_options
        return SavedTab(
            run=tab.run_id,
            folder=str(tab.project_folder) if tab.project_folder else None,
            in_worktree=tab.worktree.is_chosen and not tab.has_run,
            draft=tab.draft.text,
            mode=None if is_mode_in_log else tab.options.mode,
            is_front=tab is self._open_runs.current,
            is_kept=tab.keeps_tab,
        )

    def _write(self, snapshot: _Snapshot) -> None:
        digests = {}
        tabs = []
        for tab, attachments in snapshot.tabs:
            saved = []
            for item in attachments:
                digests[item] = self._digests.get(item) or digest(item.data)
                saved.append(
                    SavedAttachment(name=item.name, media_type=item.media_type, digest=digests[item])
                )
            tabs.append(tab.model_copy(update={"attachments": tuple(saved)}))
        self._digests = digests
        state = WindowState(
            layout=snapshot.layout._asdict(), tabs=tuple(tabs), recent_folders=snapshot.recent_folders
        )
        contents = {item_digest: item.data for item, item_digest in digests.items()}
        save_window_state(self._open_runs.home, state, contents)
