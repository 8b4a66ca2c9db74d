"""The schema of the user's `settings.json`, and how it is loaded and saved."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, PrivateAttr
from pydantic.alias_generators import to_camel

from workbench.config.acp_agents import AgentSettings
from workbench.config.app_dirs import AppDirs, Appearance
from workbench.config.check_settings import CheckSettings
from workbench.config.claude_settings import ClaudeSettings
from workbench.config.cloud_urls import default_base_url
from workbench.config.hook_settings import HookSettings
from workbench.config.presets import PROTOCOLS, Preset, preset_for, presets, server_of
from workbench.config.settings_file import JsonFile
from workbench.config.settings_warnings import describe_warnings
from workbench.config.settings_writer import save_values
from workbench.core.base_model import FrozenModel
from workbench.core.errors import SettingsError
from workbench.core.options import MODE_NAMES, BaseUrl, ModelOptions, Options, RunLimits
from workbench.util.atomic_files import read_small, set_aside
from workbench.util.text import did_you_mean

# The fields of a request's body that hold the conversation, or on which reading the reply depends.
_RESERVED_BODY_FIELDS = ("messages", "input", "contents", "tools", "stream")


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or not (value.isascii() and value.isprintable()):
            raise ValueError(f"the header {name!r} has a character that HTTP does not allow")
    return headers


def _check_extra_body(fields: dict[str, Any]) -> dict[str, Any]:
    for name in _RESERVED_BODY_FIELDS:
        if name in fields:
            raise ValueError(f"Workbench writes the field {name!r} itself")
    try:
        json.dumps(fields, allow_nan=False)
    except ValueError:
        raise ValueError("a request cannot hold NaN or Infinity") from None
    return fields


class Profile(ModelOptions):
    """A model and its options, saved under a name."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid")

    headers: Annotated[dict[str, str], AfterValidator(_check_headers)] = Field(default_factory=dict)
    # A shell command that prints the API key.
    key_command: Annotated[str, AfterValidator(str.strip)] = ""
    # These are merged into the body of every request.
    extra_body: Annotated[dict[str, Any], AfterValidator(_check_extra_body)] = Field(default_factory=dict)
    # The profile in AWS's own configuration with which to sign in to Bedrock.
    aws_profile: str = ""

    @classmethod
    def from_preset(cls, preset: Preset) -> "Profile":
        return cls(provider=preset.protocol, base_url=default_base_url(preset), route=preset.route)

    @property
    def address(self) -> str:
        """The base URL. A cloud's profile may leave that to the environment, as its preset does."""
        if self.route and not self.base_url and (preset := preset_for(self)):
            return default_base_url(preset)
        return self.base_url

    def changes(self) -> dict[str, object]:
        """Returns the options that a switch to this profile sets. A switch never removes a cost limit."""
        changes = self.model_part() | {"base_url": self.address}
        if not changes.get("max_cost"):
            changes.pop("max_cost", None)
        return changes


class SavedLimits(RunLimits):
    """The limits that every new run starts with."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid")


class Traces(FrozenModel):
    """Where OpenTelemetry traces are sent, and whether they include text."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid")

    endpoint: BaseUrl = ""
    headers: Annotated[dict[str, str], AfterValidator(_check_headers)] = Field(default_factory=dict)
    include_text: bool = False


class Settings(CheckSettings, ClaudeSettings):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")

    # These four mean the same as the command-line flags of the same names.
    provider: str = ""
    base_url: BaseUrl = ""
    model: str = ""
    acp: str = ""
    acp_agents: dict[str, AgentSettings] = Field(default_factory=dict)
    profiles: dict[str, Profile] = Field(default_factory=dict)
    theme: Appearance = "system"
    editor: str = ""
    terminal: str = ""
    notifications: bool = True
    disabled_hooks: tuple[str, ...] = ()
    # A shell command to run in each new worktree.
    worktree_setup: str = ""
    limits: SavedLimits = SavedLimits()
    traces: Traces = Traces()
    # Whether the offer to import Claude Code's settings has been answered.
    takeover_offered: bool = False

    _notice: str = PrivateAttr(default="")

    @property
    def options(self) -> Options:
        """The options that a new run starts with."""
        flags = {"provider": self.provider, "base_url": self.base_url, "model": self.model}
        given = {name: value for name, value in flags.items() if value}
        changes = self.resolved(given, Options()) | {"acp": self.acp or None}
        return self._options_without_model.changed(**changes)

    @property
    def _options_without_model(self) -> Options:
        return Options(mode=MODE_NAMES.get(self.permissions.default_mode, "ask"), **dict(self.limits))

    def options_with(self, flags: Mapping[str, object]) -> Options:
        """Returns the options of a new run that is started with these command-line flags."""
        if flags.get("provider") in (None, *PROTOCOLS):
            base = self.options
        else:  # A profile or a preset replaces the saved model altogether.
            base = self._options_without_model
        return base.changed(**self.resolved(flags, base))

    def resolved(self, flags: Mapping[str, object], current: Options) -> dict[str, object]:
        """Returns the changes to `current` that these flags ask for.

        The `provider` flag may name a profile, a preset or a protocol. With an ACP agent, the `model` flag
        chooses one of that agent's models.
        """
        changes = dict(flags)
        names_a_server = "provider" in flags or "base_url" in flags
        if flags.get("acp") and names_a_server:
            raise SettingsError(
                "An ACP agent has its own server, so --acp takes no --provider or --base-url."
            )
        agent = None if names_a_server else flags.get("acp", current.acp) or None
        if agent != current.acp or "acp" in flags:
            changes["acp"] = agent
        if agent != current.acp:
            changes["acp_choices"] = None
        if not agent:
            return self._resolved_model(changes, current)
        if model := changes.pop("model", None):
            kept = current.acp_choices if agent == current.acp else None
            changes["acp_choices"] = (kept or {}) | {"model": model}
        return changes

    def _resolved_model(self, flags: Mapping[str, object], current: Options) -> dict[str, object]:
        changes = dict(flags)
        provider = changes.pop("provider", None)
        name = str(provider)
        profile = None if provider is None else self.profiles.get(name)
        # The context window and the prices belong to one model.
        model = (profile or current).model
        if flags.get("model", model) != model:
            changes.setdefault("context_window", None)
            changes.setdefault("prices", None)
        if provider is None:
            return changes
        if profile:
            return profile.changes() | {"profile": name} | changes
        # Some names are both a protocol's and a preset's. On a cloud, such a name means the vendor's own API.
        is_current_protocol = name == current.provider and not current.route
        if name in PROTOCOLS and (is_current_protocol or name not in presets()):
            if "base_url" in flags:
                changes.setdefault("route", "")
            return {"provider": name} | changes
        if name in presets():
            return Profile.from_preset(presets()[name]).changes() | {"profile": ""} | changes
        known = dict.fromkeys([*self.profiles, *presets(), *PROTOCOLS])
        raise SettingsError(
            f"There is no provider {name!r}{did_you_mean(name, known)}; choose from {', '.join(known)}."
        )

    def name_for(self, profile: Profile) -> str:
        """Suggests a name for a profile: its model's, plus its host if another server's has that name."""
        server = server_of(profile.base_url)
        existing = self.profiles.get(profile.model)
        if existing is None or server_of(existing.base_url) == server:
            return profile.model
        host = server.partition("//")[2]
        return f"{profile.model} on {host}"

    def profile_for(self, options: Options) -> Profile | None:
        """Returns the options' profile, unless they name another server than it does.

        Like an API key, a profile's headers, key command and extra fields are only for its own server.
        """
        profile = self.profiles.get(options.profile)
        if profile and server_of(profile.address) == server_of(options.base_url):
            return profile
        return None

    def headers_for(self, options: Options) -> dict[str, str]:
        profile = self.profile_for(options)
        return profile.headers if profile else {}

    @property
    def notice(self) -> str:
        """The warnings about the file that these settings were read from."""
        return self._notice


def load_settings(home: AppDirs) -> Settings:
    file = JsonFile.read(home.settings_file)
    settings = _validate(file, file.content)
    settings._notice = describe_warnings(file, Settings)
    return settings


def save_settings(home: AppDirs, **changes: object) -> Settings:
    """Changes the named settings and keeps everything else in the file."""
    file = JsonFile.read(home.settings_file)
    values = {to_camel(name): value for name, value in changes.items()}
    _validate(file, file.content | values)
    save_values(home.settings_file, values)
    return load_settings(home)


def _validate(file: JsonFile, content: dict[str, Any]) -> Settings:
    settings = file.validated(Settings, content)
    try:
        settings.options_with({})
    except SettingsError as error:
        raise file.error_at(("provider",), str(error)) from None
    return settings


def without_profile(flags: Mapping[str, object]) -> dict[str, object]:
    """Drops a `provider` flag that names a profile, for use while the settings cannot be read."""
    result = dict(flags)
    if result.get("provider") not in (*PROTOCOLS, *presets()):
        result.pop("provider", None)
    return result


def asking_for_everything(flags: Mapping[str, object]) -> dict[str, object]:
    """Returns flags with which every tool call asks first, for use once the saved rules are lost."""
    mode = "plan" if flags.get("mode") == "plan" else "ask"
    return without_profile(flags) | {"ask": ("*",), "mode": mode}


def with_hooks(home: AppDirs, extra: HookSettings) -> dict[str, Any]:
    """Returns the user's `hooks` setting as it is written, plus the groups of `extra` that it lacks."""
    existing = load_settings(home).hooks
    written = read_object(home.settings_file).get("hooks", {})
    for event, groups in extra.items():
        added = [
            group.model_dump(mode="json", by_alias=True, exclude_unset=True)
            for group in groups
            if group not in existing.get(event, ())
        ]
        written[event] = [*written.get(event, ()), *added]
    return dict(written)


def set_aside_if_wiped(path: Path) -> str:
    """Renames a file that holds only NUL bytes, and returns a notice that says so, or else "".

    A crash can leave such a file behind, and nobody can correct it by hand.
    """
    try:
        data = read_small(path)
        if data and not data.strip(b"\0"):
            return f"{path.name} held only NUL bytes. It was set aside as {set_aside(path)}."
    except OSError:
        pass  # The error is reported when the file is loaded.
    return ""


def read_object(path: Path) -> dict[str, Any]:
    """Returns the JSON object in a file, which is empty if the file does not exist."""
    return JsonFile.read(path).content
