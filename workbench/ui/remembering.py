"""Saves the layout, the tabs and the drafts as they change, and brings them back."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QWidget

from workbench.core.errors import StorageError, WorkbenchError
from workbench.store.window_state import (
    SavedAttachment,
    SavedTab,
    WindowState,
    attached_data,
    load_window_state,
    save_window_state,
)
from workbench.ui.controller import RunController
from workbench.ui.desk import Desk
from workbench.ui.layout import Layout
from workbench.ui.theme import theme
from workbench.workspace.attachments import Attachment
from workbench.workspace.files import digest

# How much typing a crash can cost.
_DELAY_MILLISECONDS = 300

_Tabs = list[tuple[SavedTab, tuple[Attachment, ...]]]


class Remembering(QObject):
    def __init__(self, desk: Desk, layout: Callable[[], Layout], parent: QObject) -> None:
        super().__init__(parent)
        self._desk, self._home, self._layout = desk, desk.engine.home, layout
        self._saved: object = None
        self._saving = asyncio.Lock()
        self._is_on = self._has_failed = False
        self._timer = QTimer(self, singleShot=True, interval=_DELAY_MILLISECONDS)
        self._timer.timeout.connect(lambda: desk.tasks.start(self._save()))
        for signal in (desk.changed, desk.tab_changed, desk.typed, theme().changed):
            signal.connect(self.save_soon)

    def watch(self, *widgets: QWidget) -> None:
        for widget in widgets:
            widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Move, QEvent.Type.Hide, QEvent.Type.Show):
            self.save_soon()
        return False

    def save_soon(self) -> None:
        if self._is_on and not self._timer.isActive():
            self._timer.start()

    async def stop(self) -> None:
        was_on, self._is_on = self._is_on, False
        self._timer.stop()
        if was_on:
            await self._save()

    async def _save(self) -> None:
        desk = self._desk
        async with self._saving:
            tabs = [
                (self._described(tab), tuple(tab.attachments))
                for tab in desk.tabs
                if tab.run or not tab.is_tour
            ]
            now = self._layout(), tabs, tuple(map(str, desk.recent_folders))
            if now == self._saved:
                return
            try:
                await asyncio.to_thread(self._write, *now)
                self._saved, self._has_failed = now, False
            except StorageError as error:
                if not self._has_failed:  # Telling of it is a change, which is saved in turn.
                    desk.front.report(str(error))
                self._has_failed = True

    def _described(self, tab: RunController) -> SavedTab:
        return SavedTab(
            run=tab.run.log.id if tab.run else None,
            folder=str(tab.folder) if tab.folder else None,
            draft=tab.draft,
            is_front=tab is self._desk.front,
            is_kept=tab.keeps_tab,
        )

    def _write(self, layout: Layout, tabs: _Tabs, recent: tuple[str, ...]) -> None:
        attached: dict[str, bytes] = {}

        def kept(attachment: Attachment) -> SavedAttachment:
            attached[name := digest(attachment.data)] = attachment.data
            return SavedAttachment(name=attachment.name, media_type=attachment.media_type, digest=name)

        saved = tuple(tab.model_copy(update={"attachments": tuple(map(kept, more))}) for tab, more in tabs)
        state = WindowState(layout=layout._asdict(), tabs=saved, recent_folders=recent)
        save_window_state(self._home, state, attached)

    async def restore(self, *, returns_to_front: bool) -> None:
        """The new run stays in front, unless it `returns_to_front` and nothing speaks against that."""
        desk, fresh, front = self._desk, self._desk.front, None
        state, notice = await asyncio.to_thread(load_window_state, self._home)
        desk.recent_folders = list(dict.fromkeys([*desk.recent_folders, *map(Path, state.recent_folders)]))
        notices = [notice]
        for saved in state.tabs:
            tab = await self._reopened(saved, fresh, notices)
            front = tab if saved.is_front else front
        is_untouched = desk.front is fresh and not (fresh.run or fresh.draft or fresh.attachments)
        if (
            returns_to_front
            and is_untouched
            and front
            and front is not fresh
            and fresh.folder in (None, front.folder)
        ):
            notices.append(fresh.problem)
            desk.bring(front, tidies=False)
            await desk.close(fresh)
        elif fresh in desk.tabs:
            desk.tabs.sort(key=lambda tab: tab is fresh)
        desk.front.report(" ".join(filter(None, [desk.front.problem, *notices])))
        self._is_on = not desk.closing.is_set()
        self.save_soon()

    async def _reopened(
        self, saved: SavedTab, fresh: RunController, notices: list[str]
    ) -> RunController | None:
        desk, folder = self._desk, Path(saved.folder) if saved.folder else None
        tab = None
        if saved.run:
            with contextlib.suppress(WorkbenchError):  # Deleted meanwhile, say. Its draft gets a new run.
                tab = await desk.open_behind(saved.run)
        has_draft = bool(saved.draft or saved.attachments)
        is_for_fresh = fresh.folder == folder if fresh.folder else saved.is_front
        if not saved.run and is_for_fresh and not (fresh.run or fresh.draft):
            tab = fresh
            if folder:
                fresh.set_folder(folder)
                fresh.look_at_folder()
        if tab is None and has_draft:
            tab = desk.new_tab(folder, desk.new_options)
        if tab:
            tab.keeps_tab |= saved.is_kept
            tab.give_back(saved.draft, await asyncio.to_thread(self._attachments, saved, notices))
        return tab

    def _attachments(self, saved: SavedTab, notices: list[str]) -> list[Attachment]:
        found = []
        for each in saved.attachments:
            try:
                found.append(Attachment(each.name, each.media_type, attached_data(self._home, each)))
            except StorageError as error:
                notices.append(str(error))
        return found
