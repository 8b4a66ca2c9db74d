"""Loads Python hooks into the helper process for the user's code, and calls them there."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.errors import SettingsError, cause_of
from workbench.hooks.manager import HookManager, Registration
from workbench.hooks.payload import HookEvent, HookPayload, changes_made, copy_payload
from workbench.system.user_code.files import call_plain_or_async, registries, run_file
from workbench.system.user_code.host import UserCodeError, UserPython


class HookSpec(NamedTuple):
    """A registration without its function, which stays in the helper process."""

    number: int
    event: HookEvent
    name: str
    timeout: float
    guard: bool
    source: str


@dataclass
class LoadedHooks:
    """The hooks of one folder's files."""

    python: UserPython
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    # A hook may add or remove hooks, so each call brings this up to date.
    specs: list[HookSpec] = field(default_factory=list)

    async def load(self, sources: Mapping[Path, bytes]) -> None:
        """A file that cannot be loaded is an error, since it may hold a guard."""
        try:
            for path, source in sources.items():
                self.specs = await self.python.load(_load_file, self.key, path, source, "hook")
        except SettingsError:
            self.unload()
            raise

    def unload(self) -> None:
        self.python.unload(self.key)

    def hooks(self, event: HookEvent | None = None) -> list["PythonHook"]:
        return [PythonHook(self, spec) for spec in self.specs if event in (None, spec.event)]


class PythonHook(NamedTuple):
    owner: LoadedHooks
    spec: HookSpec

    async def call(self, payload: HookPayload) -> tuple[HookPayload, list[str]]:
        """Returns the changed payload, and the names of the fields that the hook has changed.

        Raises UserCodeError if the hook fails, and TimeoutError if it takes too long.
        """
        owner = self.owner
        changes, error, owner.specs = await owner.python.call(
            _call_hook, owner.key, self.spec, payload, seconds=self.spec.timeout
        )
        if error is not None:
            raise UserCodeError(error)
        return replace(payload, **changes), list(changes)


# All that follows runs in the helper process.


@dataclass
class _Registry:
    manager: HookManager = field(default_factory=HookManager)
    # Every hook that was ever listed. One that has been removed may still be due for the current event.
    functions: dict[HookSpec, Registration] = field(default_factory=dict)

    def specs(self) -> list[HookSpec]:
        listed = {
            HookSpec(each.number, each.event, each.name, each.timeout, each.guard, each.source): each
            for each in self.manager._registrations
        }
        self.functions |= listed
        return list(listed)


def _load_file(key: str, path: Path, source: bytes) -> list[HookSpec]:
    registry: _Registry = registries.setdefault(key, _Registry())
    registry.manager._source = str(path)
    call_plain_or_async(lambda: run_file(path, source, registry.manager, "hook"))
    return registry.specs()


def _call_hook(
    key: str, spec: HookSpec, payload: HookPayload
) -> tuple[dict[str, Any], str | None, list[HookSpec]]:
    """Returns the fields that the hook has changed, why it failed, and the hooks as they are afterwards."""
    registry: _Registry = registries[key]
    if spec not in registry.functions:
        return {}, "another hook had added it, and their process has since been restarted", registry.specs()
    changed = copy_payload(payload)
    try:
        call_plain_or_async(lambda: registry.functions[spec].hook(changed))
    except (Exception, SystemExit) as error:
        return {}, cause_of(error), registry.specs()
    try:
        changes = changes_made(payload, changed)
    except (TypeError, ValueError) as error:
        return {}, str(error), registry.specs()
    # Workbench's own process does not know the user's classes, such as an enum of strings.
    for name in changes.keys() - {"tools", "provider_messages"}:
        changes[name] = json.loads(json.dumps(changes[name]))
    return changes, None, registry.specs()
