"""Lists the hooks that apply to a tab's run, with the latest outcome of each."""

import asyncio
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from workbench.agent.engine import Engine
from workbench.config.hook_settings import hook_id
from workbench.config.settings import load_settings
from workbench.core.events import HookFinished
from workbench.hooks.examples import EXAMPLES, add_example

if TYPE_CHECKING:
    from workbench.agent.project.hook_loader import HookLoader
    from workbench.ui.controllers.run_controller import RunController

EXAMPLE_TITLES = tuple(EXAMPLES)
_MAX_WATCHED_PROJECT_FILES = 100
# Outcomes are looked for in this many of the run's latest events.
_RECENT_EVENTS = 5000


class HookInfo(NamedTuple):
    # The path of the file that defines the hook.
    source: str
    event: str
    # A Python hook's name, or a command hook's command.
    name: str
    matcher: str = ""
    # Why the hook can never run, or "".
    problem: str = ""

    @property
    def id(self) -> str:
        return hook_id(self.source, self.event, self.name)


class HookList(NamedTuple):
    hooks: tuple[HookInfo, ...] = ()
    disabled_ids: frozenset[str] = frozenset()
    # Whether the project has a configuration that is not trusted, whose hooks are therefore left out.
    is_project_untrusted: bool = False


class HooksController:
    def __init__(self, engine: Engine, tab: "RunController") -> None:
        self._home = engine.home
        self._services = engine.services
        self._tab = tab
        self._project_files: list[Path] = []

    async def load(self) -> HookList:
        from workbench.agent.project.hook_loader import HookLoader
        from workbench.system.user_code.host import UserPython

        self._project_files = []
        await asyncio.to_thread(load_settings, self._home)  # If the file is invalid, this says why.
        is_project_untrusted = False
        with closing(UserPython()) as python:
            loader = HookLoader(self._home, python)
            await loader.refresh()
            if self._tab.project_folder:
                project = await self._tab.project.load(self._tab.project_folder)
                self._project_files = [project.path / name for name in project.config.files]
                is_project_untrusted = project.trusted_config is None
                await loader.add_project(project)
        await self._load_logged_outcomes()
        return HookList(_list_hooks(loader), loader.disabled, is_project_untrusted)

    async def paths_to_watch(self) -> set[str]:
        """Return the files and folders whose change calls for another `load`, even if the last one failed."""
        hooks_folder = self._home.config / "hooks"
        paths = [self._home.config, self._home.settings_file, hooks_folder]
        paths += self._project_files[:_MAX_WATCHED_PROJECT_FILES]

        def find_existing() -> set[str]:
            return {str(path) for path in (*paths, *hooks_folder.glob("*.py")) if path.exists()}

        return await asyncio.to_thread(find_existing)

    def last_outcome(self, hook: HookInfo) -> HookFinished | None:
        return self._services.hook_outcomes.get(hook.id)

    async def add_example(self, title: str) -> None:
        await asyncio.to_thread(add_example, self._home, title)

    async def _load_logged_outcomes(self) -> None:
        """Take from the run's log the outcomes of hooks that have not run since Workbench started."""
        log = self._tab.log
        if log is None:
            return
        events = await asyncio.to_thread(log.of_types, "hook.finished", after=self._tab.seq - _RECENT_EVENTS)
        for event in reversed(events):
            assert isinstance(event, HookFinished)
            self._services.hook_outcomes.setdefault(hook_id(event.source, event.event, event.name), event)


def _list_hooks(loader: "HookLoader") -> tuple[HookInfo, ...]:
    hooks = []
    for _, spec in loader.python_hooks():
        hooks.append(HookInfo(spec.source, str(spec.event), spec.name))
    for hook in loader.commands:
        hooks.append(HookInfo(hook.source, hook.event, hook.command, hook.matcher, hook.problem))
    return tuple(hooks)
