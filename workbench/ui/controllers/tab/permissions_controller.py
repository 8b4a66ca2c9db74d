"""Lists and changes the permission rules of a tab's run, and tests a tool call against them."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from workbench.agent.engine import Engine
from workbench.agent.project.project import Project
from workbench.agent.project.rule_loader import store_permissions, stored_permissions
from workbench.config.project_state import save_project_state
from workbench.core.errors import InvalidOperationError, SettingsError
from workbench.core.rules import VERDICTS, Rule, Scope, Verdict, split_rule
from workbench.policy.rule_matching import matchers_of

if TYPE_CHECKING:
    from workbench.ui.controllers.run_controller import RunController

# The kind of entry that adds a folder. The other kinds are the verdicts.
ADDED_FOLDER = "additional_directories"


class PermissionEntry(NamedTuple):
    # A verdict, or ADDED_FOLDER.
    kind: str
    # The rule, or the folder's path.
    text: str
    # A scope, or the name of the project's file that holds the entry.
    source: str


class PermissionList(NamedTuple):
    entries: list[PermissionEntry]
    # Whether the project's own configuration is "trusted", "declined" or "unknown"; "none" if it has none.
    trust: str
    # Why some rules cannot be read, or "".
    problem: str


class CallVerdict(NamedTuple):
    verdict: Verdict
    # It is empty if the permission mode alone decided.
    reason: str


def testable_tools() -> list[str]:
    from workbench.agent.project.rule_tester import TRIED_ARGUMENTS

    return list(TRIED_ARGUMENTS)


class PermissionsController:
    def __init__(self, engine: Engine, tab: "RunController") -> None:
        self._services = engine.services
        self._tab = tab
        self._project: Project | None = None

    @property
    def _folder(self) -> Path:
        if self._tab.project_folder is None:
            raise InvalidOperationError("Choose a folder first: the paths in rules are relative to it.")
        return self._tab.project_folder

    async def load(self) -> PermissionList:
        project = await self._tab.project.load(self._folder)
        self._project = project
        sources = await asyncio.to_thread(project.rules.sources, self._tab.options)
        entries = []
        for kind in (*VERDICTS, ADDED_FOLDER):
            for source, permissions in sources.items():
                entries += [PermissionEntry(kind, text, source) for text in getattr(permissions, kind)]
        return PermissionList(entries, project.trust, project.rules.problem)

    async def test_call(self, tool: str, subject: str) -> CallVerdict:
        """Say what the rules of the last `load` would do with a call. Nothing runs. Raises ToolError."""
        from workbench.agent.project.rule_tester import try_call

        assert self._project, "the rules are loaded first"
        decision = await try_call(self._services, self._project.rules, self._tab.options, tool, subject)
        return CallVerdict(decision.verdict, decision.reason)

    async def add_rule(self, scope: Scope, verdict: Verdict, text: str) -> None:
        try:
            split_rule(text)
        except ValueError as error:
            raise SettingsError(f"{error}.") from None
        # This raises if the rule's pattern is invalid.
        await asyncio.to_thread(matchers_of, Rule(verdict, text, scope, "/"), [self._folder])
        await self._set_entry(scope, verdict, text, is_present=True)

    async def add_folder(self, scope: Scope, folder: Path) -> None:
        await self._set_entry(scope, ADDED_FOLDER, str(folder), is_present=True)

    async def remove(self, scope: Scope, kind: str, text: str) -> None:
        await self._set_entry(scope, kind, text, is_present=False)

    async def forget_trust(self) -> None:
        """Forget whether the user trusts the project's configuration, so that the next prompt asks."""
        self._tab.change_options(trusted="")
        await asyncio.to_thread(
            save_project_state,
            self._services.home,
            self._folder,
            trusted="",
            declined="",
            restrictions={},
            restricting_keys=[],
            trusted_for_agents="",
            declined_for_agents="",
        )

    async def _set_entry(self, scope: Scope, kind: str, text: str, *, is_present: bool) -> None:
        home = self._services.home
        folder = self._folder

        def updated(entries: tuple[str, ...]) -> tuple[str, ...]:
            others = tuple(entry for entry in entries if entry != text)
            return (*others, text) if is_present else others

        def save() -> None:
            stored = stored_permissions(home, folder, scope)
            changed = stored.model_copy(update={kind: updated(getattr(stored, kind))})
            store_permissions(home, folder, scope, changed)

        if scope == "run":
            option = "added_folders" if kind == ADDED_FOLDER else kind
            self._tab.change_options(**{option: updated(getattr(self._tab.options, option))})
        else:
            await asyncio.to_thread(save)
