"""Gathers the rules that hold for a run: its own, its folder's, and those for every folder."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ConfigDict, Field, ValidationError

from workbench.core.errors import SettingsError
from workbench.core.folders import FolderChoices, choices_for, save_choices
from workbench.core.home import Home
from workbench.core.hook_settings import HookSettings
from workbench.core.mcp_settings import ServerSettings
from workbench.core.model import Frozen, problems_in
from workbench.core.options import MODE_NAMES, Options
from workbench.core.permissions import Permissions, rules_of
from workbench.core.rules import Rule, Scope
from workbench.core.settings import load_settings, object_in, save_settings
from workbench.policy.matching import matchers_of
from workbench.policy.places import Places
from workbench.workspace.files import stamp_of
from workbench.workspace.folder_setup import SETTINGS_FILES, FolderSetup
from workbench.workspace.guarded import secrets_at_home
from workbench.workspace.paths import resolve

_NEVER_A_FOLDERS = frozenset({"provider", "baseUrl", "profiles", "apiKey", "apiKeyHelper", "env"})
_ASK_FOR_EVERYTHING = Permissions(ask=("*",))


class FolderSettings(Frozen):
    model_config = ConfigDict(extra="allow")

    permissions: Permissions = Permissions()
    hooks: HookSettings = Field(default_factory=dict)
    mcp_servers: dict[str, ServerSettings] = Field(default_factory=dict, alias="mcpServers")
    model: str = ""


def options_in(files: dict[str, FolderSettings]) -> dict[str, object]:
    """What a folder chooses for a new run. Other agents' names for models mean nothing here."""
    chosen: dict[str, object] = {}
    for name, settings in files.items():
        if (mode := MODE_NAMES.get(settings.permissions.default_mode, "bypass")) != "bypass":
            chosen["mode"] = mode
        if settings.model and name.startswith(".workbench/"):
            chosen["model"] = settings.model
    return chosen


def notices_about(files: dict[str, FolderSettings]) -> Iterable[str]:
    for name, settings in files.items():
        extra = {key for key in settings.model_extra or () if key != "$schema"}
        extra |= {f"permissions.{key}" for key in settings.permissions.model_extra or ()}
        if extra & _NEVER_A_FOLDERS or MODE_NAMES.get(settings.permissions.default_mode) == "bypass":
            yield f"A folder cannot choose bypass, a server or a key, so that part of {name} is ignored."
        if unknown := sorted(extra - _NEVER_A_FOLDERS):
            yield f"Workbench ignores these settings of {name}: {', '.join(unknown)}."


def stored_permissions(home: Home, folder: Path, scope: Scope) -> Permissions:
    return load_settings(home).permissions if scope == "everywhere" else choices_for(home, folder).permissions


def store_permissions(home: Home, folder: Path, scope: Scope, permissions: Permissions) -> None:
    written = permissions.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if scope == "everywhere":
        save_settings(home, permissions=written)
    else:
        save_choices(home, folder, permissions=written)


@dataclass
class Rulebook:
    home: Home
    folder: Path
    # Those of the folder's own files that are trusted.
    files: dict[str, FolderSettings] = field(default_factory=dict)
    # Why some rules cannot be known. A call then always asks.
    problem: str = ""
    _latest: tuple[object, Places] | None = None

    def trust(self, setup: FolderSetup) -> None:
        """One file that cannot be read does not take the others' rules with it."""
        for name in (each for each in SETTINGS_FILES if each in setup.files):
            try:
                self.files[name] = FolderSettings.model_validate(
                    object_in(setup.files[name], setup.folder / name)
                )
            except ValidationError as error:
                self.problem = f"Correct {setup.folder / name}: {problems_in(error)}."
            except SettingsError as error:
                self.problem = str(error)
        self._latest = None

    def distrust(self, choices: FolderChoices) -> None:
        self.files = {"the set-up that you last trusted": FolderSettings(permissions=choices.restrictions)}
        self._latest = None

    @property
    def restrictions(self) -> dict[str, list[str]]:
        found = [each.permissions for each in self.files.values()]
        return {
            "deny": [rule for each in found for rule in each.deny],
            "ask": [rule for each in found for rule in each.ask],
        }

    def sources(self, options: Options) -> dict[str, Permissions]:
        """Reads the disk."""
        scopes: tuple[Scope, ...] = ("folder", "everywhere")
        sources = {"run": options.permissions} | {name: each.permissions for name, each in self.files.items()}
        for scope in scopes:
            try:
                sources[scope] = stored_permissions(self.home, self.folder, scope)
            except SettingsError as error:
                self.problem = str(error)
        return sources

    def read(self, options: Options) -> Places:
        sources, rules = self.sources(options), list[Rule]()
        for source, permissions in sources.items():
            rules += rules_of(
                permissions, source, self.home.config if source == "everywhere" else self.folder
            )
        if self.problem:
            rules += rules_of(_ASK_FOR_EVERYTHING, "place of settings that cannot be read", self.folder)
        added = (
            resolve(each, self.folder)
            for source in sources.values()
            for each in source.additional_directories
        )
        folders = tuple(dict.fromkeys([self.folder, *added]))
        return Places(
            "ask" if self.problem and options.mode != "plan" else options.mode,
            [matcher for rule in rules for matcher in matchers_of(rule, folders)],
            folders,
            (self.home.config.resolve(), self.home.data.resolve()),
            secrets_at_home(),
        )

    async def places(self, options: Options) -> Places:
        """A rule holds from the moment that it is saved, by whichever window."""
        state = options, *map(stamp_of, (self.home.settings_file, self.home.folders_file))
        if self._latest is None or self._latest[0] != state:
            self._latest = state, await asyncio.to_thread(self.read, options)
        return self._latest[1]
