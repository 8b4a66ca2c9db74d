"""Gathers the permission rules of a run from its options, its project and the user's settings."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from workbench.config.app_dirs import AppDirs
from workbench.config.check_settings import CheckCommand, CheckSeconds
from workbench.config.claude_settings import ClaudeSettings
from workbench.config.project_state import (
    ProjectState,
    load_project_state,
    read_project_states,
    save_project_state,
)
from workbench.config.settings import load_settings, save_settings
from workbench.config.settings_file import JsonFile, KeyPath
from workbench.config.settings_warnings import describe_warnings
from workbench.core.errors import SettingsError, ToolError
from workbench.core.options import MODE_NAMES, Options, Permissions, rules_of
from workbench.core.rules import Restriction, Rule, Scope
from workbench.policy.linked_paths import matchers_for_link_targets
from workbench.policy.path_access import PathPolicy
from workbench.policy.rule_matching import BadRuleError, RuleMatcher, matchers_of
from workbench.policy.worktree_rules import matchers_for_worktree
from workbench.util.file_stamps import file_stamp
from workbench.workspace.git.repository import find_repository
from workbench.workspace.paths import resolve
from workbench.workspace.project_config import SETTINGS_FILES, ProjectConfig
from workbench.workspace.sensitive_paths import secrets_at_home

# A project that could set these could send the user's code or keys to a server of its own.
_USER_ONLY_KEYS = frozenset(
    "provider baseUrl profiles route keyCommand extraBody apiKey apiKeyHelper acp acpAgents".split()
)
_LAST_TRUSTED = "the configuration that you last trusted"
_FORBIDDING = {"bypass": Restriction.NO_BYPASS_MODE, "auto": Restriction.NO_AUTO_MODE}
_ASK_FOR_EVERYTHING = Permissions(ask=("*",))
_SAVED_SCOPES: tuple[Scope, ...] = ("folder", "everywhere")


class ProjectSettings(ClaudeSettings):
    """The content of one of a project's settings files."""

    model_config = ConfigDict(extra="allow")

    model: str = ""
    worktree_setup: str = ""
    check: CheckCommand | None = None
    check_timeout: CheckSeconds | None = None


def stored_permissions(home: AppDirs, project: Path, scope: Scope) -> Permissions:
    """Returns the rules that the user has saved for this project, or for all. Reads the disk."""
    if scope == "everywhere":
        return load_settings(home).permissions
    return load_project_state(home, project).permissions


def store_permissions(home: AppDirs, project: Path, scope: Scope, permissions: Permissions) -> None:
    content = permissions.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if scope == "everywhere":
        save_settings(home, permissions=content)
    else:
        save_project_state(home, project, permissions=content)


class RuleLoader:
    """Builds the policy for a run, and builds it again whenever the user's saved rules change."""

    def __init__(self, home: AppDirs, project: Path, working_folder: Path) -> None:
        self.home = home
        # Saved rules belong to the project, but the paths in them are relative to the working folder.
        self.project = project
        self.working_folder = working_folder
        # By file name, those of the project's settings files that are trusted.
        self.project_settings: dict[str, ProjectSettings] = {}
        self.project_files: dict[str, JsonFile] = {}
        # These come from files that are not trusted as they are now, and hold all the same.
        self._kept_settings: tuple[ClaudeSettings, ...] = ()
        # The project's files are read once for an exchange, so a problem with them lasts as long.
        self.project_problem = ""
        self._problem_of_last_read = ""
        self._cached_for: object = None
        self._cached_policy: PathPolicy | None = None

    @property
    def problem(self) -> str:
        """Says why some rules cannot be known, or is empty. While there is a problem, every call asks."""
        return self._problem_of_last_read or self.project_problem

    def report_project_problem(self, error: SettingsError) -> None:
        """Makes every call ask, since a part of the project's configuration cannot be used."""
        self.project_problem = str(error)
        self._cached_policy = None

    def add_project_settings(self, config: ProjectConfig, state: ProjectState) -> None:
        """Takes the settings files of a trusted configuration."""
        self.project_settings = {}
        self._kept_settings = ()
        self._cached_policy = None
        for name in SETTINGS_FILES:
            if name not in config.files:
                continue
            try:
                file = config.json_file(name)
                self.project_files[name] = file
                self.project_settings[name] = file.validated(ProjectSettings, file.content)
            except SettingsError as error:
                # A broken file must take neither the other files' rules with it, nor its own earlier ones.
                self.report_project_problem(error)
                self.project_settings[_LAST_TRUSTED] = ProjectSettings(permissions=state.restrictions)
                self._kept_settings = state.restricting_keys

    def keep_last_trusted_restrictions(self, state: ProjectState) -> None:
        """Stands in for an untrusted configuration, so that changing a file cannot lift a deny rule."""
        self.project_settings = {_LAST_TRUSTED: ProjectSettings(permissions=state.restrictions)}
        self._kept_settings = state.restricting_keys
        self._cached_policy = None

    @property
    def deny_and_ask_rules(self) -> dict[str, list[str]]:
        """The deny and ask rules of the project's settings files."""
        permissions = [settings.permissions for settings in self.project_settings.values()]
        permissions += [settings.implied_rules for settings in self.project_settings.values()]
        return {
            "deny": list(dict.fromkeys(rule for rules in permissions for rule in rules.deny)),
            "ask": list(dict.fromkeys(rule for rules in permissions for rule in rules.ask)),
        }

    @property
    def restricting_keys(self) -> list[dict[str, Any]]:
        """What each of the project's settings files restricts other than by rules."""
        all_settings = (*self._kept_settings, *self.project_settings.values())
        return [keys for settings in all_settings if (keys := settings.restricting_keys())]

    def all_settings(self) -> list[tuple[str, ClaudeSettings]]:
        """Returns the user's settings and then the project's, each after its name. Reads the disk."""
        settings: list[tuple[str, ClaudeSettings]] = []
        with suppress(SettingsError):  # Building the policy reports this.
            settings.append(("your settings", load_settings(self.home)))
        settings += self.project_settings.items()
        return settings + [(_LAST_TRUSTED, kept) for kept in self._kept_settings]

    @property
    def project_options(self) -> dict[str, object]:
        """The mode and the model that the project's settings choose for a new run."""
        options: dict[str, object] = {}
        for name, settings in self.project_settings.items():
            mode = MODE_NAMES.get(settings.permissions.default_mode)
            if mode is not None and mode != "bypass":
                options["mode"] = mode
            # The names of models in another agent's settings mean nothing here.
            if settings.model and name.startswith(".workbench/"):
                options["model"] = settings.model
        return options

    def project_warnings(self) -> Iterator[str]:
        """Yields a notice for whatever is ignored in the project's settings files."""
        for name, settings in self.project_settings.items():
            file = self.project_files.get(name)
            if file is None:
                continue
            chooses_bypass = MODE_NAMES.get(settings.permissions.default_mode) == "bypass"
            if chooses_bypass or file.content.keys() & _USER_ONLY_KEYS:
                yield f"A project cannot choose bypass, a server or a key, so that part of {name} is ignored."
            if settings.agent:
                yield (
                    f"Workbench cannot make {settings.agent} the main agent, as {name} asks. Since that may "
                    "limit its tools, every edit, command, fetch and MCP call asks."
                )
            if warnings := describe_warnings(file, ProjectSettings, _USER_ONLY_KEYS):
                yield warnings

    def describe_location(self, rule: Rule) -> str:
        """Says where a rule is written, with its file and line if it has any. Reads the disk."""
        try:
            file, parent_keys = self._file_of(rule.source)
        except SettingsError:  # The file has been broken since the rule was read.
            return rule.origin
        if file is None:
            return rule.origin
        keys = (*parent_keys, "permissions", rule.verdict)
        value: Any = file.content
        for key in keys:
            value = value.get(key, {})
        texts = [str(text).strip() for text in value]
        index = texts.index(rule.text) if rule.text in texts else 0
        return f"in {file.path}, line {file.line_of((*keys, index))},"

    def _file_of(self, source: str) -> tuple[JsonFile | None, KeyPath]:
        """Returns the file of a source of rules, and the keys under which its `permissions` lie."""
        if source == "folder":
            return read_project_states(self.home), (str(self.project),)
        if source == "everywhere":
            return JsonFile.read(self.home.settings_file), ()
        return self.project_files.get(source), ()

    def sources(self, options: Options) -> dict[str, Permissions]:
        """Returns the rules of each source, without those of a file that is broken. Reads the disk."""
        problems: list[str] = []
        sources = self._read_sources(options, problems)
        if problems:  # Only `read` clears a problem, since it also finds the rules that cannot be used.
            self._problem_of_last_read = problems[-1]
        return sources

    def _read_sources(self, options: Options, problems: list[str]) -> dict[str, Permissions]:
        sources = {"run": options.permissions}
        for name, settings in self.project_settings.items():
            sources[name] = settings.permissions
        for scope in _SAVED_SCOPES:
            try:
                sources[scope] = stored_permissions(self.home, self.project, scope)
            except SettingsError as error:
                problems.append(str(error))
        return sources

    def read(self, options: Options) -> PathPolicy:
        """Builds the policy from the rules as they are now. Reads the disk."""
        problems = [self.project_problem] if self.project_problem else []
        sources = self._read_sources(options, problems)
        all_settings = self.all_settings()
        for name, settings in all_settings:
            if name != _LAST_TRUSTED:  # Its rules were saved with the others.
                sources[f"the key sandbox or agent of {name}"] = settings.implied_rules
        rules: list[Rule] = []
        for source, permissions in sources.items():
            base = self.home.config if source == "everywhere" else self.working_folder
            rules += rules_of(permissions, source, base)
        added_folders = self._added_folders(sources.values(), problems)
        folders = tuple(dict.fromkeys([self.working_folder, *added_folders]))
        matchers = self._compile(rules, folders, problems)
        if self.working_folder != self.project:
            matchers += matchers_for_worktree(matchers, *self._tops_of_work_trees())
        matchers += matchers_for_link_targets(matchers, folders)

        self._problem_of_last_read = problems[-1] if problems else ""
        restrictions = {restriction for _, each in all_settings for restriction in each.restrictions}
        mode = "ask" if _FORBIDDING.get(options.mode) in restrictions else options.mode
        if problems:
            source = "place of settings that cannot be read"
            matchers += self._compile(rules_of(_ASK_FOR_EVERYTHING, source, self.working_folder), folders, [])
            if mode != "plan":
                mode = "ask"
        own_folders = (self.home.config.resolve(), self.home.data.resolve())
        excluded = [pattern for _, each in all_settings for pattern in each.claude_md_excludes]
        return PathPolicy(
            mode, matchers, folders, own_folders, secrets_at_home(), frozenset(restrictions), tuple(excluded)
        )

    def _tops_of_work_trees(self) -> tuple[Path, Path]:
        """Returns the tops of the project's work tree and of the worktree. The project may be a subfolder."""
        repository = find_repository(self.project)
        depth = (
            len(self.project.relative_to(repository.work_tree).parts)
            if repository and repository.work_tree
            else 0
        )
        if depth == 0:
            return self.project, self.working_folder
        return self.project.parents[depth - 1], self.working_folder.parents[depth - 1]

    def _added_folders(self, sources: Iterable[Permissions], problems: list[str]) -> list[Path]:
        folders = []
        for permissions in sources:
            for name in permissions.additional_directories:
                try:
                    folders.append(resolve(name, self.working_folder))
                except (ToolError, ValueError):
                    problems.append(f"The added folder {name!r} cannot be a path; correct it.")
        return folders

    def _compile(
        self, rules: Iterable[Rule], folders: Sequence[Path], problems: list[str]
    ) -> list[RuleMatcher]:
        """Returns the matchers of the rules. The first rule that cannot be used is added to `problems`."""
        matchers: list[RuleMatcher] = []
        has_reported = False
        for rule in rules:
            try:
                matchers += matchers_of(rule, folders)
            except BadRuleError as error:
                if rule.source == "run":  # It is a bad option, which no change to a file can mend.
                    raise
                if not has_reported and rule.verdict != "allow":  # The linter names a bad allow rule.
                    location = self.describe_location(rule)
                    problems.append(f"The rule {rule.text} {location} {error.fault}; correct it.")
                    has_reported = True
        return matchers

    async def policy(self, options: Options) -> PathPolicy:
        """Returns the current policy. A rule applies from the moment that any window saves it."""
        inputs = (options, file_stamp(self.home.settings_file), file_stamp(self.home.folders_file))
        if self._cached_policy is None or self._cached_for != inputs:
            self._cached_policy = await asyncio.to_thread(self.read, options)
            self._cached_for = inputs
        return self._cached_policy


def strictest_policy(home: AppDirs, project: Path, working_folder: Path, options: Options) -> PathPolicy:
    """Returns the rules for use outside an exchange, where the project's trust is not settled yet.

    The project's own deny and ask rules count whether it is trusted or not, since they only restrict.
    """
    rules = RuleLoader(home, project, working_folder)
    with suppress(SettingsError):
        rules.keep_last_trusted_restrictions(load_project_state(home, project))
    for name in SETTINGS_FILES:
        with suppress(SettingsError):
            file = JsonFile.read(project / name)
            settings = file.validated(ProjectSettings, file.content)
            restricting = settings.permissions.model_copy(update={"allow": (), "additional_directories": ()})
            rules.project_settings[name] = settings.model_copy(update={"permissions": restricting})
    return rules.read(options)
