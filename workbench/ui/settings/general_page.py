"""The settings page for the theme, zoom, default mode, editor and notifications. Changes save at once."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QLineEdit
from shiboken6 import isValid

from workbench.core.errors import WorkbenchError
from workbench.system.desktop.external_programs import open_in_editor
from workbench.ui.actions import MODE_LABELS
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.settings.fields import PAGE_MARGINS, combo_box, labelled
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets.basic import STRETCH, ElidedLabel, Label, column, named, push_button, row
from workbench.ui.widgets.theme import GRID, ZOOMS, theme
from workbench.workspace.paths import with_tilde

_THEMES = {"system": "System", "light": "Light", "dark": "Dark"}
_SAVING_NOTE = "Changes are saved at once. The file's comments and unknown keys are kept where possible."


class GeneralPage(SettingsPage):
    def __init__(self, open_runs: OpenRuns) -> None:
        super().__init__(open_runs)
        settings = open_runs.settings
        self._controller = open_runs.settings_controller

        self._theme = combo_box("setting-theme", _THEMES, theme().appearance)
        self._theme.currentIndexChanged.connect(self._save_theme)
        self._zoom = combo_box("setting-zoom", {zoom: f"{zoom}%" for zoom in ZOOMS}, theme().zoom)
        self._zoom.currentIndexChanged.connect(self._apply_zoom)

        modes = dict(MODE_LABELS)
        if settings.options.mode != "bypass":  # Only the settings file can make this the default.
            del modes["bypass"]
        self._mode = combo_box("setting-mode", modes, settings.options.mode)
        self._mode.currentIndexChanged.connect(self._save_mode)

        self._editor = named(QLineEdit(settings.editor), "setting-editor")
        self._editor.setPlaceholderText(
            "Links open in the viewer if left empty. Example: myeditor +{line} {file}"
        )
        self._editor.editingFinished.connect(self._save_editor)

        self._notify = QCheckBox("Notify me when a run in the background needs an answer or ends")
        self._notify.setObjectName("setting-notify")
        self._notify.setChecked(settings.notifications)
        self._notify.clicked.connect(self._save_notifications)
        self._lay_out()

    def _lay_out(self) -> None:
        path = ElidedLabel(with_tilde(str(self.open_runs.home.settings_file)), "muted")
        layout = column(
            row(labelled("Theme", self._theme), labelled("Zoom", self._zoom), spacing=2 * GRID),
            labelled("Default mode for new runs", self._mode),
            labelled("Editor", self._editor),
            self._notify,
            self.problem,
            STRETCH,
            Label(_SAVING_NOTE, "muted", wraps=True),
            row(path, push_button("Open in editor", self._open_settings_file)),
            margins=PAGE_MARGINS,
            spacing=2 * GRID,
        )
        self.setLayout(layout)

    def _open_settings_file(self) -> None:
        path = self.open_runs.home.settings_file
        self.start(asyncio.to_thread(open_in_editor, path, 1, self.open_runs.settings.editor))

    def _apply_zoom(self) -> None:
        """Change the zoom. It is saved with the window's layout, and not in the settings file."""
        self.report("")
        theme().set_zoom(self._zoom.currentData())

    def _save_theme(self) -> None:
        self._start_saving(self._controller.save_theme(self._theme.currentData()))

    def _save_mode(self) -> None:
        self._start_saving(self._controller.save_default_mode(self._mode.currentData()))

    def _save_editor(self) -> None:
        command = self._editor.text()
        if command != self.open_runs.settings.editor:
            self._start_saving(self._controller.save(editor=command))

    def _save_notifications(self) -> None:
        self._start_saving(self._controller.save(notifications=self._notify.isChecked()))

    def _start_saving(self, saving: Coroutine[Any, Any, None]) -> None:
        """Run a save. If it fails, the fields go back to the saved values."""

        async def save_or_revert() -> None:
            try:
                await saving
            except WorkbenchError:
                if isValid(self):
                    self._show_saved_values()
                raise

        self.report("")
        self.start(save_or_revert())

    def _show_saved_values(self) -> None:
        settings = self.open_runs.settings
        with QSignalBlocker(self._mode):
            self._mode.setCurrentIndex(self._mode.findData(settings.options.mode))
        self._editor.setText(settings.editor)
        self._notify.setChecked(settings.notifications)
