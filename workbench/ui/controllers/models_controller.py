"""Sets models up: finds servers, tests them, and saves profiles and API keys."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from workbench.agent.acp.installed import available_agents
from workbench.agent.engine import Engine
from workbench.config.presets import Preset, presets
from workbench.config.settings import Profile
from workbench.core.errors import ProviderError, SettingsError
from workbench.core.options import Options
from workbench.core.provider import ContextWindowInfo
from workbench.providers import api_keys

if TYPE_CHECKING:
    from workbench.providers.http_provider import HttpProvider
    from workbench.ui.controllers.open_runs import OpenRuns
    from workbench.ui.controllers.run_controller import RunController


class DetectedProvider(NamedTuple):
    """A provider that the user can use at once: its server runs here, or its key is in the environment."""

    preset: Preset
    # How it was found, in words for the user.
    evidence: str


class ModelList(NamedTuple):
    # Maps each model's name to its context window in tokens, if the server gives one.
    context_windows: dict[str, int | None]
    # The model to suggest, or "" if the server lists none.
    suggested: str


class ModelsController:
    def __init__(self, engine: Engine, open_runs: "OpenRuns") -> None:
        self._engine = engine
        self._open_runs = open_runs
        self._settings = open_runs.settings_controller
        self.detected: list[DetectedProvider] = []
        # The names of the ACP agents that are set up or installed.
        self.agents: list[str] = []
        # By base URL, what `models_of_server` last returned.
        self.listed_models: dict[str, dict[str, int | None]] = {}

    @property
    def current_options(self) -> Options:
        """The current run's options, or the saved ones if that run's model cannot be changed."""
        current = self._open_runs.current
        return current.options if current.can_change_model else self._settings.settings.options

    @property
    def offered_presets(self) -> dict[str, Preset]:
        """The presets by name, including the servers that the environment's variables point to."""
        from workbench.providers.discovery import gateway_presets, local_presets

        offered = presets() | {preset.name: preset for preset in local_presets()}
        return offered | {preset.name: preset for preset in gateway_presets()}

    def detect_providers(self) -> None:
        """Start looking for providers, if the welcome page is showing and no model is set up."""

        async def detect() -> None:
            from workbench.providers.discovery import discover

            await self._engine.services.wait_for_login_environment()  # It may hold an API key.
            found = await discover(self._engine.services.http)
            self.detected = [DetectedProvider(item.preset, item.evidence) for item in found]
            self._open_runs.changed.emit()

        current = self._open_runs.current
        if not current.has_model and not current.has_run:
            self._open_runs.tasks.start(detect())

    async def find_agents(self) -> None:
        search_path, _ = await self._engine.services.login_path()
        configured, project = self._settings.settings.acp_agents, self._open_runs.current.project_folder
        agents = await asyncio.to_thread(available_agents, configured, project, search_path)
        if agents != self.agents:
            self.agents = agents
            self._open_runs.changed.emit()

    async def use_agent(self, name: str | None) -> None:
        """Hand the current run and all new runs to an ACP agent or, given None, back to the model."""
        settings = self._settings
        await settings.save(acp=name or "")
        replaced = ("acp", "provider", "base_url", "model") if name or "acp" in settings.flags else ()
        settings.flags = {flag: value for flag, value in settings.flags.items() if flag not in replaced}
        for tab in self._open_runs.tabs:
            is_affected = tab is self._open_runs.current or not tab.has_run
            if tab.can_change_model and is_affected and tab.options.acp != name:
                tab.problem = ""
                tab.change_options(acp=name, acp_choices=None)

    async def use_detected(self, provider: DetectedProvider) -> None:
        """Pick one of the provider's models, save it as a profile, and switch to it."""
        from workbench.providers.discovery import gateway_presets, pick_model

        preset = provider.preset
        options = Options().changed(**Profile.from_preset(preset).model_part())
        server = await self._connect(options)
        try:
            models = await server.models()
        except ProviderError as error:
            if error.kind != "auth" or preset not in gateway_presets():
                raise
            raise SettingsError(
                f"{preset.base_url} wants a key, and a vendor's key is sent only to that vendor. "
                f"Click Set up, choose {preset.title} and enter the key."
            ) from None
        model = await pick_model(preset, options, models, self._engine.services.http)
        if model is None:
            raise SettingsError(
                f"Workbench found no suitable model at {preset.title}. Click Set up to choose one yourself."
            )
        server = await self._connect(options.changed(model=model.id))
        window, warning = await server.context_window(model.context_window)
        chosen = {"model": model.id, "context_window": window, "compact": bool(window and warning)}
        profile = Profile.model_validate(options.model_part() | chosen)
        await self.use_profile(self._settings.settings.name_for(profile), profile)
        self._open_runs.current.report(warning)

    async def list_models(self, profile: Profile, key: str, preset: Preset | None) -> ModelList:
        """Ask the server of an unsaved profile for its models. An empty `key` stands for the saved one."""
        from workbench.providers.discovery import pick_model

        server = await self._connect_unsaved(profile, key)
        models = await server.models()
        options = Options().changed(**profile.model_part())
        suggested = await pick_model(preset, options, models, self._engine.services.http)
        if suggested is None and models:
            suggested = models[0]
        context_windows = {model.id: model.context_window for model in models}
        return ModelList(context_windows, suggested.id if suggested else "")

    async def context_window(self, profile: Profile, key: str, listed: int | None) -> ContextWindowInfo:
        """Ask the server for the context window of the profile's model, given the size that it listed."""
        server = await self._connect_unsaved(profile, key)
        return await server.context_window(listed)

    async def models_of_server(self, options: Options) -> dict[str, int | None]:
        """Ask a run's server for its models, each with its context window if the server gives one."""
        server = await self._connect(options)
        models = {model.id: model.context_window for model in await server.models()}
        self.listed_models[options.base_url] = models
        return models

    async def switch_model(self, tab: "RunController", model: str) -> None:
        """Make one run use another model of the same server."""
        if tab.agent.name:
            tab.agent.choose("model", model)
            return
        if model == tab.options.model:
            return
        listed = self.listed_models.get(tab.options.base_url, {}).get(model)
        tab.change_options(model=model, context_window=listed)
        server = await self._connect(tab.options)
        window, warning = await server.context_window(listed)
        if tab.options.model == model:
            tab.change_options(context_window=window)
            tab.report(warning)

    def check_profile(self, profile: Profile) -> None:
        """Raise SettingsError if no run could start with this profile."""
        from workbench.providers.registry import check_options

        check_options(Options().changed(**profile.model_part()))

    async def use_profile(self, name: str, profile: Profile | None = None) -> None:
        """Switch the current run and all new runs to a profile. If `profile` is given, save it first."""
        settings = self._settings
        profiles = await self._read_profiles()
        if profile:
            profiles[name] = profile.model_dump(by_alias=True, exclude_defaults=True)
        no_agent = {"acp": ""} if settings.settings.acp else {}
        await settings.save(provider=name, base_url="", model="", profiles=profiles, **no_agent)
        model_options = settings.settings.resolved({"provider": name}, Options()) | {
            "acp": None,
            "acp_choices": None,
        }
        settings.flags = {flag: value for flag, value in settings.flags.items() if flag not in model_options}
        for tab in self._open_runs.tabs:
            if tab.can_change_model and (tab is self._open_runs.current or not tab.has_run):
                tab.problem = ""
                tab.change_options(**model_options)

    async def save_profile(self, name: str, profile: Profile) -> None:
        """Save a profile that the user has edited, and switch to it."""
        await self.use_profile(name, profile)
        current = self._open_runs.current
        if current.can_change_model:
            # Switching profiles never lifts a cost limit, but clearing the field does.
            current.change_options(max_cost=profile.max_cost)

    async def remove_profile(self, name: str) -> None:
        settings = self._settings
        profiles = await self._read_profiles()
        profiles.pop(name, None)
        if settings.flags.get("provider") == name:
            settings.flags = {flag: value for flag, value in settings.flags.items() if flag != "provider"}
        if settings.settings.provider == name:
            await settings.save(profiles=profiles, provider="")
        else:
            await settings.save(profiles=profiles)

    @property
    def key_file(self) -> Path:
        """The file that holds API keys where there is no system keyring."""
        return api_keys.key_file(self._engine.home)

    async def has_keyring(self) -> bool:
        return await asyncio.to_thread(api_keys.has_keyring)

    async def save_key(self, base_url: str, key: str, *, in_file: bool) -> None:
        await asyncio.to_thread(api_keys.save_key, self._engine.home, base_url, key, in_file=in_file)

    async def _read_profiles(self) -> dict[str, object]:
        await self._settings.read_file()  # If the file is invalid, this raises an error that says why.
        return await self._settings.read_section("profiles")

    async def _connect(self, options: Options) -> "HttpProvider":
        from workbench.providers.registry import create_http_provider

        engine = self._engine
        return await asyncio.to_thread(create_http_provider, options, engine.home, engine.services.http)

    async def _connect_unsaved(self, profile: Profile, key: str) -> "HttpProvider":
        from workbench.providers.registry import create_http_provider

        engine = self._engine
        key = api_keys.checked_key(key)
        options = Options().changed(**profile.model_part())
        return await asyncio.to_thread(
            create_http_provider, options, engine.home, engine.services.http, "", key, profile
        )
