"""The settings page that sets up a model profile: its provider, API key, model and options."""

from pydantic import ValidationError
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QPushButton
from shiboken6 import isValid

from workbench.config.cloud_urls import is_cloud_host
from workbench.config.presets import PROTOCOLS, Preset, is_local, preset_for, server_of
from workbench.config.settings import Profile
from workbench.core.errors import SettingsError, WorkbenchError
from workbench.core.options import Options
from workbench.ui.controllers.open_runs import OpenRuns
from workbench.ui.settings.cloud_fields import CloudFields
from workbench.ui.settings.fields import invalid_input, labelled
from workbench.ui.settings.model_advanced_page import ModelAdvancedPage
from workbench.ui.settings.model_options_page import ModelOptionsPage
from workbench.ui.settings.page import SettingsPage
from workbench.ui.widgets.basic import STRETCH, Label, column, frame, named, push_button, row, tab_widget
from workbench.ui.widgets.safe_text import visible
from workbench.ui.widgets.theme import GRID
from workbench.util.text import pluralize
from workbench.workspace.paths import with_tilde

_KEYRING_NOTE = "The key is stored in the system keyring, and is sent only to this server."
_KEY_PLACEHOLDERS = {
    "": "Leave empty to keep the saved key. Local servers need none.",
    "bedrock": "Leave empty to use your AWS sign-in, or the saved key.",
    "vertex": "Leave empty to use your gcloud sign-in.",
    "azure": "Leave empty to use your Azure sign-in, or the saved key.",
}
_BASE_URL_PLACEHOLDERS = {
    "": "http://localhost:11434/v1",
    "bedrock": "Filled in from the region",
    "vertex": "Filled in from the region and the project",
    "azure": "https://RESOURCE.openai.azure.com",
}


class ModelPage(SettingsPage):
    def __init__(self, open_runs: OpenRuns) -> None:
        super().__init__(open_runs)
        self.setObjectName("model-page")
        # This maps each model that the server listed to its context window, if it gave one.
        self._listed_models: dict[str, int | None] = {}
        self._presets = open_runs.models.offered_presets

        self.preset = QComboBox()
        for preset in self._presets.values():
            self.preset.addItem(preset.title, preset.name)
        self.preset.addItem("Custom")
        self.preset.activated.connect(self._choose_preset)
        self.protocol = QComboBox()
        self.protocol.addItems(PROTOCOLS)
        self.base_url = QLineEdit()
        self.cloud = CloudFields()
        self.cloud.base_url_edited.connect(self.base_url.setText)
        self.base_url.textEdited.connect(self.cloud.follow_base_url)
        self.name = QLineEdit(placeholderText="The model's name, if left empty")

        self.key = QLineEdit()
        self.key.setEchoMode(QLineEdit.EchoMode.Password)
        self._key_note = Label(_KEYRING_NOTE, "muted", wraps=True)
        # This is shown only if the keyring is missing or has failed.
        self.in_file = QCheckBox("Keep the key in a file that only I can read")
        self.in_file.hide()

        self.model = QComboBox(editable=True)
        self.model.setAccessibleName("Model")
        self.model.textActivated.connect(lambda: self.start(self._check_context_window()))
        self.test = push_button("Test and list models", lambda: self.start(self._list_models()))
        self.options = ModelOptionsPage()
        self.advanced = ModelAdvancedPage()

        self.saved = named(QComboBox(), "saved-models", "Saved models")
        self.saved.activated.connect(self._choose_saved_profile)
        self.remove = push_button("Remove", lambda: self.start(self._remove(self.saved.currentData())))
        self.save = QPushButton("Save", default=True)
        self.save.setProperty("role", "primary")
        self.save.clicked.connect(lambda: self.start(self._save()))

        self._lay_out()
        self._fill(open_runs.models.current_options)
        self.start(self._check_for_keyring())

    def _lay_out(self) -> None:
        model_row = row(self.model, self.test)
        model_row.setStretch(0, 1)
        server = column(
            row(labelled("Provider", self.preset), labelled("Protocol", self.protocol), spacing=2 * GRID),
            self.cloud,
            row(labelled("Base URL", self.base_url), labelled("Save as", self.name), spacing=2 * GRID),
            column(labelled("API key", self.key), self._key_note, self.in_file, spacing=4),
            column(Label("Model", "heading"), model_row, spacing=4),
            STRETCH,
            margins=(2 * GRID, 2 * GRID, 2 * GRID, 0),
            spacing=12,
        )
        tabs = tab_widget("Pages")
        tabs.addTab(frame(server), "Server")
        tabs.addTab(self.options, "Options")
        tabs.addTab(self.advanced, "Advanced")
        buttons = row(self.saved, self.remove, STRETCH, self.save)
        footer = column(self.problem, buttons, margins=(2 * GRID, 0, 2 * GRID, 2 * GRID))
        self.setLayout(column(tabs, footer))
        self.setFocusProxy(self.preset)

    # Filling the form

    def _fill(self, options: Options) -> None:
        self._filled_from = options
        # The headers, the key command and the extra fields in this were saved for that server alone.
        saved = self.open_runs.settings.profile_for(options) or Profile()
        self._saved_profile = saved.model_copy(update=options.model_part())
        preset = self._preset_of(options)
        custom_index = self.preset.count() - 1
        self.preset.setCurrentIndex(self.preset.findData(preset.name) if preset else custom_index)
        self._show_fields_for(preset)
        self.cloud.fill(self._saved_profile)
        self.protocol.setCurrentText(options.provider)
        self.base_url.setText(options.base_url)
        self.model.setEditText(options.model)
        self.name.setText(options.profile if options.profile != options.model else "")
        self.options.fill(options, saved.headers)
        self.advanced.fill(self._saved_profile)
        self._list_saved_profiles()

    def _preset_of(self, options: Options) -> Preset | None:
        for preset in self._presets.values():
            if preset.base_url and preset.base_url == options.base_url and not options.route:
                return preset
        return preset_for(options)

    def _show_fields_for(self, preset: Preset | None) -> None:
        self.cloud.show_for(preset)
        self.key.setPlaceholderText(_KEY_PLACEHOLDERS[self.cloud.route])
        self.base_url.setPlaceholderText(_BASE_URL_PLACEHOLDERS[self.cloud.route])

    def _list_saved_profiles(self) -> None:
        profiles = self.open_runs.settings.profiles
        self.saved.clear()
        for name in profiles:
            self.saved.addItem(visible(name), name)
        self.saved.setPlaceholderText("Saved models")
        self.saved.setCurrentIndex(self.saved.findData(self._filled_from.profile))
        self.saved.setVisible(bool(profiles))
        self.remove.setVisible(bool(profiles))
        self.remove.setEnabled(self.saved.currentIndex() >= 0)

    def _choose_preset(self) -> None:
        self.report("", "muted")
        preset = self._chosen_preset
        if preset is None:
            self._show_fields_for(None)
            return
        self.model.clear()
        self.key.clear()  # It was meant for another server.
        max_cost = self._filled_from.max_cost
        self._fill(Options().changed(**Profile.from_preset(preset).changes(), max_cost=max_cost))
        if is_local(preset.base_url):
            self.test.setFocus()
        elif not preset.route:
            self.key.setFocus()

    def _choose_saved_profile(self) -> None:
        self.model.clear()
        self.key.clear()
        self._fill(self.open_runs.settings.options_with({"provider": self.saved.currentData()}))

    async def _check_for_keyring(self) -> None:
        if await self.open_runs.models.has_keyring() or not isValid(self):
            return
        path = with_tilde(str(self.open_runs.models.key_file))
        self._key_note.setText(f"No system keyring was found. The key can be kept, unencrypted, in {path}.")
        self.in_file.show()

    # Reading the form

    @property
    def _chosen_preset(self) -> Preset | None:
        return self._presets.get(self.preset.currentData())

    @property
    def _model_name(self) -> str:
        return self.model.currentText().strip()

    def _read_profile(self) -> Profile:
        """Return the form as a profile. What was saved for another server than its own is removed."""
        profile = self._validate_form()
        saved = self._saved_profile
        if _is_same_server(profile, saved):
            return profile
        # A header may hold a key, and the command prints one. Neither must be sent to another server.
        typed_headers = {}
        for name, value in profile.headers.items():
            if saved.headers.get(name) != value:
                typed_headers[name] = value
        self.options.headers.show_headers(typed_headers)
        if profile.key_command == saved.key_command:
            self.advanced.key_command.clear()
        if profile.extra_body == saved.extra_body:
            self.advanced.extra_body.clear()
        self._saved_profile = Profile()
        return self._validate_form()

    def _validate_form(self) -> Profile:
        fields = {
            "provider": self.protocol.currentText(),
            "base_url": self.base_url.text(),
            "model": self._model_name,
            **self.cloud.values(),
            **self.options.values(),
            **self.advanced.values(),
        }
        try:
            profile = Profile.model_validate(fields)
        except ValidationError as error:
            raise invalid_input(error) from None
        if not profile.base_url and profile.route in ("bedrock", "vertex"):
            missing = "a region" if profile.route == "bedrock" else "a region and a project"
            raise SettingsError(f"Enter {missing}, or a base URL.")
        if not profile.base_url:
            raise SettingsError("Enter a base URL, or pick a provider.")
        return profile

    # Testing, saving and removing

    async def _list_models(self) -> None:
        self.report("Asking the server…", "muted")
        profile = self._read_profile()
        models = await self.open_runs.models.list_models(profile, self.key.text(), self._chosen_preset)
        if not isValid(self):
            return
        self._listed_models = models.context_windows
        chosen = self._model_name or models.suggested
        self.model.clear()
        self.model.addItems(sorted(self._listed_models))
        self.model.setEditText(chosen)
        await self._check_context_window()

    async def _check_context_window(self) -> None:
        """Fill in the chosen model's context window, and warn if it is too small."""
        listed_size = self._listed_models.get(self._model_name)
        profile = self._read_profile()
        size, warning = await self.open_runs.models.context_window(profile, self.key.text(), listed_size)
        if not isValid(self):
            return
        saved = self._filled_from
        is_same_model = self.base_url.text() == saved.base_url and self._model_name == saved.model
        # If the server gives no size, the one that was saved for this model stays.
        if size or not is_same_model:
            self.options.set_context_window(size)
        if warning:
            self.report(warning, "warning")
        elif profile.route == "azure":
            self.report("Connected. As the model, enter the name of your deployment.", "muted")
        else:
            self.report(
                f"Connected. The server lists {pluralize(len(self._listed_models), 'model')}.", "muted"
            )

    async def _save(self) -> None:
        profile = self._read_profile()
        name = self.name.text().strip() or self.open_runs.settings.name_for(profile)
        if not profile.model:
            raise SettingsError("Choose a model. Click Test and list models to see which the server has.")
        self.open_runs.models.check_profile(profile)
        if key := self.key.text().strip():
            if profile.key_command:
                raise SettingsError("A key command is set under Advanced. Clear either that or the API key.")
            await self._save_key(profile.base_url, key)
        await self.open_runs.models.save_profile(name, profile)
        if isValid(self):
            self._fill(self.open_runs.settings.options)
            self.report("Saved for this run and for new ones.", "muted")
            self.done.emit()

    async def _save_key(self, base_url: str, key: str) -> None:
        in_file = self.in_file.isChecked()
        has_keyring = self.in_file.isHidden()
        if not in_file and not has_keyring:
            raise SettingsError("Tick the box to keep the key in a file, or set WORKBENCH_API_KEY instead.")
        try:
            await self.open_runs.models.save_key(base_url, key, in_file=in_file)
        except WorkbenchError:
            if isValid(self):
                self.in_file.show()
            raise

    async def _remove(self, name: str) -> None:
        await self.open_runs.models.remove_profile(name)
        if isValid(self):
            self._list_saved_profiles()
            self.report(f"{name} was removed. The key for its server is kept.", "muted")


def _is_same_server(profile: Profile, other: Profile) -> bool:
    """Say whether two profiles have one server. The regions of Bedrock or of Vertex AI count as one."""
    if profile.route in ("bedrock", "vertex"):
        urls = (profile.base_url, other.base_url)
        if all(is_cloud_host(profile.route, url) for url in urls):
            return True
    return server_of(profile.base_url) == server_of(other.base_url)
