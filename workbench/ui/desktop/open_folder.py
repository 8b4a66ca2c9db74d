"""Opens a folder from the file dialog, from the Recent folders menu, or from a drop on the window."""

import asyncio
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject

from workbench.config.app_dirs import BUNDLE_SUFFIX
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.main_window import MainWindow
from workbench.ui.widgets.dialogs import choose_folder
from workbench.ui.widgets.safe_text import menu_text
from workbench.workspace.attachments import attachment_from
from workbench.workspace.paths import with_tilde


class FolderOpener(QObject):
    def __init__(self, open_runs: OpenRuns, window: MainWindow) -> None:
        super().__init__(window)
        self._open_runs = open_runs
        self._window = window
        self._recent_menu = window.commands.submenus["recent-folders"]
        self._folders_in_menu: list[Path] | None = None
        window.commands.bind("choose-folder", self._show_dialog)
        window.dropped.connect(lambda path: open_runs.tasks.start(self._open_dropped(path)))
        open_runs.changed.connect(self._update_recent_menu)

    def _show_dialog(self) -> None:
        start_folder = self._open_runs.current.user_folder
        choose_folder(self._window, "Open a folder", self._open_runs.new_run, start_folder)

    async def _open_dropped(self, path: Path) -> None:
        """Open a folder or a run bundle. Any other file is attached to the draft."""
        if path.suffix == BUNDLE_SUFFIX or await asyncio.to_thread(path.is_dir):
            await self._open_runs.open_path(path)
        else:
            self._open_runs.current.draft.attach(partial(attachment_from, path))

    def _open_recent(self, folder: Path, checked: bool = False) -> None:
        self._open_runs.tasks.start(self._open_runs.open_path(folder))

    def _update_recent_menu(self) -> None:
        folders = self._open_runs.recent_folders
        if folders == self._folders_in_menu:
            return
        self._folders_in_menu = list(folders)
        self._recent_menu.clear()
        for folder in folders:
            action = self._recent_menu.addAction(menu_text(with_tilde(str(folder))))
            action.triggered.connect(partial(self._open_recent, folder))
        self._recent_menu.setEnabled(bool(folders))
