"""Reopens the tabs of the last session, with their drafts."""

import asyncio
import contextlib
from enum import Enum, auto
from pathlib import Path

from workbench.core.errors import StorageError, WorkbenchError
from workbench.store.window_state import SavedTab, WindowState, attached_data, load_window_state
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.controllers.run_controller import RunController
from workbench.workspace.attachments import Attachment


class RestoreMode(Enum):
    """Says what happens to the new tab that every window starts with."""

    # The tab that was active in the last session replaces it.
    LAST_ACTIVE_TAB = auto()
    # It stays the current tab, and gets the draft that was left for its folder.
    FOLDER_DRAFT = auto()
    # It is in use, or has a prompt to send, so it is not changed.
    KEEP_NEW_TAB = auto()


async def restore_session(open_runs: OpenRuns, mode: RestoreMode) -> None:
    await _SessionRestorer(open_runs, mode).restore()


class _SessionRestorer:
    def __init__(self, open_runs: OpenRuns, mode: RestoreMode) -> None:
        self._open_runs = open_runs
        self._mode = mode
        self._new_tab = open_runs.current
        # The new tab can stand in for one saved tab that has no run.
        self._is_new_tab_free = mode is not RestoreMode.KEEP_NEW_TAB
        self._notices: list[str] = []

    async def restore(self) -> None:
        open_runs = self._open_runs
        state, notice = await asyncio.to_thread(load_window_state, open_runs.home)
        self._notices.append(notice)
        folders = [*open_runs.recent_folders, *map(Path, state.recent_folders)]
        open_runs.recent_folders = list(dict.fromkeys(folders))
        if self._mode is RestoreMode.LAST_ACTIVE_TAB and not self._new_tab.folder:
            self._use_last_folder(state)

        last_active = None
        for saved in state.tabs:
            tab = await self._open_tab_for(saved)
            if tab:
                await self._fill_tab(tab, saved)
            if saved.is_front:
                last_active = tab

        if last_active is not self._new_tab:
            if last_active and self._should_switch_to(last_active):
                await self._switch_to(last_active)
            else:
                open_runs.tabs.sort(key=lambda tab: tab is self._new_tab)  # The new tab goes last.
        open_runs.current.refresh_folder_info()
        messages = [open_runs.current.problem, *self._notices]
        open_runs.current.report(" ".join(message for message in messages if message))

    def _use_last_folder(self, state: WindowState) -> None:
        for saved in state.tabs:
            if saved.is_front and saved.folder:
                folder = Path(saved.folder)
                # The folder of a tour or of an imported run is not one of the user's projects.
                if not folder.is_relative_to(self._open_runs.store.runs):
                    self._new_tab.set_folder(folder)
                return

    async def _open_tab_for(self, saved: SavedTab) -> RunController | None:
        """Return the tab that takes the saved one's place, or None if there is nothing to restore."""
        folder = Path(saved.folder) if saved.folder else None
        if saved.run:
            # If the run has been deleted, for example, its draft gets a new tab below.
            with contextlib.suppress(WorkbenchError):
                return await self._open_runs.open_in_background(saved.run)
        elif self._can_use_new_tab(folder, saved):
            self._is_new_tab_free = False
            return self._new_tab
        if saved.draft or saved.attachments:
            return self._open_runs.new_tab(folder, self._open_runs.settings_controller.cautious_options)
        return None

    def _can_use_new_tab(self, folder: Path | None, saved: SavedTab) -> bool:
        if not self._is_new_tab_free or not self._new_tab.is_unsent or self._new_tab.folder != folder:
            return False
        return folder is not None or saved.is_front

    async def _fill_tab(self, tab: RunController, saved: SavedTab) -> None:
        if saved.is_kept:
            tab.keeps_tab = True
        if saved.in_worktree and saved.draft:
            tab.worktree.choose(True)
        if self._should_restore_mode(tab, saved):
            tab.change_options(mode=saved.mode)
        attachments = await asyncio.to_thread(self._load_attachments, saved)
        tab.draft.restore(saved.draft, attachments)

    def _should_restore_mode(self, tab: RunController, saved: SavedTab) -> bool:
        if saved.mode is None or saved.mode == tab.options.mode:
            return False
        if saved.mode == "bypass":  # The user has to choose this mode again after every start.
            return False
        if tab is self._new_tab and "mode" in self._open_runs.settings_controller.flags:
            return False
        return bool(saved.run or saved.draft or saved.attachments)

    def _load_attachments(self, saved: SavedTab) -> list[Attachment]:
        attachments = []
        for attachment in saved.attachments:
            try:
                data = attached_data(self._open_runs.home, attachment)
            except StorageError as error:
                self._notices.append(str(error))
            else:
                attachments.append(Attachment(attachment.name, attachment.media_type, data))
        return attachments

    def _should_switch_to(self, last_active: RunController) -> bool:
        """Return False if the user has begun to work meanwhile, or started the window in another folder."""
        new_tab = self._new_tab
        if self._mode is not RestoreMode.LAST_ACTIVE_TAB:
            return False
        if self._open_runs.current is not new_tab or not new_tab.is_unsent:
            return False
        if self._is_new_tab_free and new_tab.draft.has_content:  # That draft was typed, and not restored.
            return False
        return new_tab.folder is None or new_tab.folder == last_active.project_folder

    async def _switch_to(self, tab: RunController) -> None:
        self._notices.append(self._new_tab.problem)
        self._open_runs.switch_to(tab, closes_previews=False)
        if not self._new_tab.draft.has_content:
            await self._open_runs.close(self._new_tab)
