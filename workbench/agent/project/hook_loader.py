"""Loads the user's own hooks, and those of a trusted project."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from workbench.agent.project.project import Project
from workbench.config.app_dirs import AppDirs
from workbench.config.hook_settings import CommandHook, command_hooks, hook_id
from workbench.config.settings import load_settings
from workbench.core.errors import SettingsError
from workbench.hooks.command_hooks import INSIDE_HOOK
from workbench.hooks.hosted import HookSpec, LoadedHooks, PythonHook
from workbench.hooks.payload import HookEvent
from workbench.system.user_code.files import python_files
from workbench.system.user_code.host import UserPython
from workbench.util.file_stamps import file_stamp, stamps_in
from workbench.workspace.project_config import ProjectConfig

_NEVER_READ = object()


class HookLoader:
    def __init__(self, home: AppDirs, python: UserPython) -> None:
        self._home = home
        self.python = python
        self._user_hooks = LoadedHooks(python)
        self._user_commands: list[CommandHook] = []
        self._project_config: ProjectConfig | None = None
        self._project_hooks = LoadedHooks(python)
        self._project_commands: list[CommandHook] = []
        # The ids of the hooks that the user has switched off.
        self.disabled: frozenset[str] = frozenset()
        # What the setting `env` adds to the environment of a command hook. The exchange sets this.
        self.variables: dict[str, str] = {}
        self._are_all_commands_disabled = False
        self._settings_stamp: object = _NEVER_READ
        self._python_stamps: object = _NEVER_READ

    def python_hooks(self, event: HookEvent | None = None) -> list[PythonHook]:
        """Returns the Python hooks of one event or of all, with the user's first."""
        return self._user_hooks.hooks(event) + self._project_hooks.hooks(event)

    @property
    def commands(self) -> list[CommandHook]:
        """The command hooks, with the user's first."""
        if self._are_all_commands_disabled:
            return []
        return self._user_commands + self._project_commands

    def is_enabled(self, hook: CommandHook | HookSpec) -> bool:
        # A Workbench that a hook has started runs only guards, or the hook could start itself without end.
        if INSIDE_HOOK in os.environ and not hook.guard:
            return False
        name = hook.command if isinstance(hook, CommandHook) else hook.name
        return hook_id(hook.source, hook.event, name) not in self.disabled

    async def refresh(self) -> None:
        """Loads the user's hooks if their files have changed.

        Raises SettingsError if a Python file is broken. The hooks from before then stay in force.
        """
        settings_stamp = file_stamp(self._home.settings_file)
        if settings_stamp != self._settings_stamp:
            self._settings_stamp = settings_stamp
            with suppress(SettingsError):  # The rule loader reports this, and makes every call ask.
                settings = await asyncio.to_thread(load_settings, self._home)
                self._user_commands = command_hooks(settings.hooks, str(self._home.settings_file))
                self.disabled = frozenset(settings.disabled_hooks)
                self._are_all_commands_disabled = settings.disable_all_hooks

        folder = self._home.config / "hooks"
        python_stamps = stamps_in(folder)
        if python_stamps != self._python_stamps:
            self._python_stamps = python_stamps
            hooks = LoadedHooks(self.python)
            await hooks.load(await asyncio.to_thread(python_files, folder))
            self._user_hooks.unload()
            self._user_hooks = hooks

    async def add_project(self, project: Project) -> None:
        """Loads the project's hooks if it is trusted. Raises SettingsError if a Python file is broken."""
        config = project.trusted_config
        if config is None:
            return
        self._project_config = config
        self._project_commands = []
        for name, settings in project.rules.project_settings.items():
            self._project_commands += command_hooks(settings.hooks, str(project.path / name))
        # A project can switch off its own hooks, but never the user's.
        if any(settings.disable_all_hooks for settings in project.rules.project_settings.values()):
            self._project_commands = []
        hooks = LoadedHooks(self.python)
        await hooks.load(config.python_in("hooks"))
        self._project_hooks = hooks

    def leave_out_claude_files(self) -> None:
        """Keeps the hooks of the project's `.claude` from running twice, if the agent runs them itself."""
        self._project_commands = [
            hook for hook in self._project_commands if Path(hook.source).parent.name != ".claude"
        ]

    async def changed_script(self, hook: CommandHook, working_folder: Path) -> str | None:
        """Returns the name of a script of a project's hook, if that has changed since it was trusted."""
        if self._project_config is None or hook not in self._project_commands:
            return None
        return await asyncio.to_thread(self._project_config.changed_script_in, hook.command, working_folder)
