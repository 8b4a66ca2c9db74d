"""Loads a project's configuration. Exchanges, the token count and the window all start here."""

from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from workbench.agent.project.rule_loader import RuleLoader
from workbench.config.app_dirs import AppDirs
from workbench.config.check_settings import CheckSettings
from workbench.config.claude_settings import SkillOverride
from workbench.config.mcp_settings import ServerSettings
from workbench.config.project_state import ProjectState, load_project_state, save_project_state
from workbench.config.settings import load_settings
from workbench.core.errors import SettingsError
from workbench.core.options import Options, Permissions
from workbench.policy.path_access import PathPolicy
from workbench.tools.definitions.definition import Definitions
from workbench.tools.definitions.loader import read_definitions
from workbench.workspace.instructions import Instructions, read_instructions
from workbench.workspace.project_config import SETTINGS_FILES, ProjectConfig, read_project_config


class Trust(StrEnum):
    # The project has no configuration of its own, so there is nothing to trust.
    NOT_NEEDED = "none"
    TRUSTED = "trusted"
    DECLINED = "declined"
    # The user has not been asked about the configuration as it is now.
    UNDECIDED = "unknown"


@dataclass
class Project:
    """The folder that the user opened, with its configuration as it was when it was loaded."""

    home: AppDirs
    # The project's own files of settings, hooks, tools and skills, whether they are trusted or not.
    config: ProjectConfig
    # What the user has decided about this project.
    state: ProjectState
    trust: Trust
    rules: RuleLoader

    @property
    def path(self) -> Path:
        return self.config.folder

    @property
    def trusted_config(self) -> ProjectConfig | None:
        """The project's own files if they may be used, and otherwise None."""
        if self.trust in (Trust.TRUSTED, Trust.NOT_NEEDED):
            return self.config
        return None

    def accept(self) -> None:
        """Trusts the configuration as it was loaded, and saves that decision. Writes to the disk."""
        self.rules.add_project_settings(self.config, self.state)
        save_project_state(
            self.home,
            self.path,
            trusted=self.config.digest,
            trusted_files=self.config.digests,
            restrictions=self.rules.deny_and_ask_rules,
            restricting_keys=self.rules.restricting_keys,
        )
        self.trust = Trust.TRUSTED

    def remember_restrictions(self) -> None:
        """Saves the deny and ask rules of a configuration that is trusted for one run only, as by `--trust`.

        They then hold on if the configuration changes, as those of `accept` do. Writes to the disk.
        """
        restrictions = Permissions.model_validate(self.rules.deny_and_ask_rules)
        keys = self.rules.restricting_keys
        if self.state.trusted:  # Those of the version that the user accepted for good must stay.
            restrictions = _with_restrictions(self.state.restrictions, restrictions)
            keys = _with_keys(_saved_keys(self.state), keys)
        if (restrictions, keys) != (self.state.restrictions, _saved_keys(self.state)):
            save_project_state(
                self.home, self.path, restrictions=_as_json(restrictions), restricting_keys=keys
            )

    def decline(self) -> None:
        """Saves that the user does not trust this version of the configuration. Writes to the disk."""
        save_project_state(self.home, self.path, declined=self.config.digest)
        self.trust = Trust.DECLINED

    def mcp_servers(self) -> dict[str, ServerSettings]:
        """Returns the user's MCP servers and those of the trusted configuration. Reads the disk."""
        all_settings = self.rules.all_settings()
        servers: dict[str, ServerSettings] = {}
        for _, settings in all_settings:
            servers |= settings.mcp_servers
        for name, server in servers.items():
            if any(settings.key_against_server(name, server) for _, settings in all_settings):
                servers[name] = server.model_copy(update={"disabled": True})
        return servers

    def instructions(self, policy: PathPolicy) -> Instructions:
        """Reads the instruction files, such as AGENTS.md, from the disk."""
        return read_instructions(
            self.rules.working_folder,
            self.home.config,
            policy.rule_against_reading,
            policy.excluded_instructions,
        )

    def definitions(self, policy: PathPolicy) -> Definitions:
        """Reads the skills, subagents and slash commands from the disk."""
        overrides: dict[str, SkillOverride] = {}
        for _, settings in self.rules.all_settings():
            overrides |= settings.skill_overrides
        return read_definitions(self.home.config, self.trusted_config, policy.rule_against_reading, overrides)

    def variables(self) -> dict[str, str]:
        """Returns what the setting `env` gives to commands and hooks. Reads the disk."""
        variables: dict[str, str] = {}
        for _, settings in self.rules.all_settings():
            variables |= settings.env
        return variables

    def check_model(self, model: str) -> None:
        """Raises SettingsError if a settings file forbids the model. Reads the disk."""
        for source, settings in self.rules.all_settings():
            if key := settings.key_against_model(model):
                raise SettingsError(f"The key {key} of {source} forbids the model {model}; choose another.")

    def worktree_setup(self) -> str:
        """Returns the setup command of the trusted configuration, or else the user's own. Reads the disk."""
        command = ""
        with suppress(SettingsError):  # The rule loader reports broken settings.
            command = load_settings(self.home).worktree_setup
        for settings in self.rules.project_settings.values():
            command = settings.worktree_setup or command
        return command.strip()

    def check_settings(self, options: Options) -> CheckSettings:
        """Returns the check's settings for a run with those options. Reads the disk.

        The run's own command comes first. Next is what the user has saved in the window, then the trusted
        configuration, and last the user's own settings file.
        """
        settings = self._check_settings_of_files()
        with suppress(SettingsError):  # The user may have saved it since this project was loaded.
            settings = settings.model_copy(update=load_project_state(self.home, self.path).check_values)
        if options.check is not None:
            settings = settings.model_copy(update={"check": options.check.strip()})
        if options.is_tour:  # Its script cannot answer a failed check, and its user is to press the button.
            return CheckSettings(check=options.check or "", check_at_end=False)
        return settings

    def save_check_settings(self, settings: CheckSettings) -> None:
        """Saves only what differs from the settings files, so that later changes to those still count."""
        inherited = dict(self._check_settings_of_files())
        values = {name: value for name, value in settings if value != inherited[name]}
        saved = CheckSettings.model_validate(values).model_dump(by_alias=True, exclude_unset=True)
        save_project_state(self.home, self.path, check=saved)

    def has_untrusted_check(self) -> bool:
        return self.trusted_config is None and self.has_setting("check")

    def _check_settings_of_files(self) -> CheckSettings:
        values: dict[str, object] = {}
        with suppress(SettingsError):  # The rule loader reports broken settings.
            values = load_settings(self.home).model_dump(include=set(CheckSettings.model_fields))
        for settings in self.rules.project_settings.values():
            values |= settings.model_dump(include={"check", "check_timeout"}, exclude_none=True)
        return CheckSettings.model_validate(values)

    def has_setting(self, key: str) -> bool:
        """Says whether the project's own settings give that key a value, whether they are trusted or not."""
        for name in self.config.files.keys() & SETTINGS_FILES:
            with suppress(SettingsError):
                if self.config.json_file(name).content.get(key):
                    return True
        return False


def load_project(home: AppDirs, path: Path, options: Options, working_folder: Path | None = None) -> Project:
    """Reads a project's configuration from the disk, and applies it if the user trusts it.

    Give `working_folder` if the run's files are not in the project itself. If something cannot be read,
    `rules.problem` says why, and every call asks.
    """
    rules = RuleLoader(home, path, working_folder or path)
    state = ProjectState()
    try:
        state = load_project_state(home, path)
        config = read_project_config(path, home.config)
    except SettingsError as error:
        rules.keep_last_trusted_restrictions(state)
        rules.report_project_problem(error)
        return Project(home, ProjectConfig(path, {}), state, Trust.NOT_NEEDED, rules)

    if config.digest in ("", state.trusted, options.trusted):
        trust = Trust.TRUSTED if config.files else Trust.NOT_NEEDED
        rules.add_project_settings(config, state)
    else:
        trust = Trust.DECLINED if state.declined == config.digest else Trust.UNDECIDED
        rules.keep_last_trusted_restrictions(state)
    return Project(home, config, state, trust, rules)


def copy_restrictions(home: AppDirs, old_project: Path, new_project: Path) -> str:
    """Gives a project's copy, or its new place, the deny and ask rules that the user saved for it.

    Trust and allow rules are not copied. Returns a notice for the user, which is empty if nothing was new.
    """
    old, new = load_project_state(home, old_project), load_project_state(home, new_project)
    permissions = _with_restrictions(new.permissions, old.permissions)
    restrictions = _with_restrictions(new.restrictions, old.restrictions)
    keys = _with_keys(_saved_keys(new), _saved_keys(old))
    if (permissions, restrictions, keys) == (new.permissions, new.restrictions, _saved_keys(new)):
        return ""
    save_project_state(
        home,
        new_project,
        permissions=_as_json(permissions),
        restrictions=_as_json(restrictions),
        restricting_keys=keys,
    )
    return f"The deny and ask rules of {old_project} now hold for {new_project} too."


def _with_restrictions(permissions: Permissions, added: Permissions) -> Permissions:
    deny = tuple(dict.fromkeys((*permissions.deny, *added.deny)))
    ask = tuple(dict.fromkeys((*permissions.ask, *added.ask)))
    return permissions.model_copy(update={"deny": deny, "ask": ask})


def _saved_keys(state: ProjectState) -> list[dict[str, Any]]:
    return [settings.restricting_keys() for settings in state.restricting_keys]


def _with_keys(keys: list[dict[str, Any]], added: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return keys + [each for each in added if each not in keys]


def _as_json(permissions: Permissions) -> dict[str, object]:
    return permissions.model_dump(mode="json", by_alias=True, exclude_defaults=True)
