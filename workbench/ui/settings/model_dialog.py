"""Sets the base URL, the model and the key."""

import asyncio

from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QPushButton, QWidget

from workbench.core.errors import SettingsError, WorkbenchError
from workbench.core.options import checked_base_url
from workbench.providers.keys import has_keyring, key_file, save_key
from workbench.ui.desk import Desk
from workbench.ui.dialogs import new_dialog
from workbench.ui.theme import GRID
from workbench.ui.widgets import STRETCH, Label, column, row
from workbench.workspace.paths import with_tilde


class ModelDialog(QDialog):
    def __init__(self, desk: Desk, parent: QWidget) -> None:
        super().__init__(parent)
        new_dialog(self, "model-dialog", "Model and key")
        self._desk = desk
        self._is_open = True
        options = desk.settings.options if desk.front.is_tour else desk.front.options
        self.base_url = QLineEdit(options.base_url, placeholderText="http://localhost:11434/v1")
        self.model = QLineEdit(options.model, placeholderText="As the server names it")
        self.key = QLineEdit(placeholderText="Empty keeps the saved one; local servers need none")
        self.key.setEchoMode(QLineEdit.EchoMode.Password)
        self.in_file = QCheckBox("Keep the key in a file that only I can read")
        self.in_file.hide()
        self._key_place = Label(
            "The key goes into the system keyring, and only to this server.", "muted", wraps=True
        )
        self.problem = Label(role="error", wraps=True)
        self.problem.hide()
        cancel, self.save = QPushButton("Cancel"), QPushButton("Save", default=True)
        self.save.setProperty("role", "primary")

        fields = []
        for name, field in (("Base URL", self.base_url), ("Model", self.model), ("API key", self.key)):
            field.setAccessibleName(name)
            fields.append(column(Label(name, "heading"), field, spacing=4))
        intro = Label(
            "Any server that speaks OpenAI's Chat Completions will do, local or not.", "muted", wraps=True
        )
        margins = (3 * GRID,) * 4
        items = (
            intro,
            *fields,
            self._key_place,
            self.in_file,
            self.problem,
            STRETCH,
            row(STRETCH, cancel, self.save),
        )
        self.setLayout(column(*items, margins=margins, spacing=12))
        self.resize(60 * GRID, 52 * GRID)
        cancel.clicked.connect(self.reject)
        self.save.clicked.connect(lambda: desk.tasks.start(self._save()))
        self.finished.connect(lambda: setattr(self, "_is_open", False))
        desk.tasks.start(self._look_for_keyring())

    async def _look_for_keyring(self) -> None:
        if not await asyncio.to_thread(has_keyring) and self._is_open:
            path = with_tilde(str(key_file(self._desk.engine.home)))
            self._key_place.setText(
                f"This computer has no system keyring. The key can be kept, unencrypted, in {path}."
            )
            self.in_file.show()

    async def _save(self) -> None:
        model, key, in_file = self.model.text().strip(), self.key.text().strip(), self.in_file.isChecked()
        try:
            base_url = checked_base_url(self.base_url.text())
            if not base_url or not model:
                raise SettingsError("Give both a base URL and a model.")
            if key and not in_file and not self.in_file.isHidden():
                raise SettingsError(
                    "Tick the box to keep the key in a file, or set WORKBENCH_API_KEY instead."
                )
            if key:
                await asyncio.to_thread(save_key, self._desk.engine.home, base_url, key, in_file=in_file)
            await self._desk.use_model(provider="openai-chat", base_url=base_url, model=model)
        except (WorkbenchError, ValueError) as error:
            if self._is_open:
                self.problem.say(str(error))
                self.in_file.setVisible(bool(key) or not self.in_file.isHidden())
        else:
            if self._is_open:
                self.accept()
