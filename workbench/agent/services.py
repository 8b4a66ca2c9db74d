"""What all the runs of one process share."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from workbench.config.app_dirs import AppDirs
from workbench.core.events import HookFinished
from workbench.core.tool import Tool
from workbench.providers.http import Http
from workbench.store.snapshot_cache import SnapshotCache
from workbench.store.store import Store
from workbench.system.diagnostic_log import log_exception
from workbench.system.login_shell import load_login_environment
from workbench.tools.mcp.pool import McpPool
from workbench.workspace.sandbox.bubblewrap import SandboxState, find_bubblewrap, probe_sandbox

T = TypeVar("T")


@dataclass(frozen=True)
class Services:
    home: AppDirs
    store: Store
    # Whether anybody is there to answer a question.
    attended: bool
    http: Http
    # By its id, each hook's latest outcome in any run.
    hook_outcomes: dict[str, HookFinished] = field(default_factory=dict)
    # These are called with each unexpected exception from an exchange or from a listener.
    fault_watchers: list[Callable[[Exception], None]] = field(default_factory=list)
    _background_tasks: set[asyncio.Task[None]] = field(default_factory=set)
    _snapshot_caches: dict[Path, SnapshotCache] = field(default_factory=dict)
    _repository_locks: dict[Path, asyncio.Lock] = field(default_factory=dict)
    _probes: dict[object, asyncio.Task[object]] = field(default_factory=dict)

    @cached_property
    def tools(self) -> dict[str, Tool[Any]]:
        from workbench.tools.builtin import BUILT_IN  # The window's panels do not wait for this import.

        return {tool.name: tool for tool in BUILT_IN}

    @cached_property
    def mcp(self) -> McpPool:
        async def path_variable() -> str:
            path, _ = await self.login_path()
            return path

        return McpPool(path_variable)

    async def sandbox(self, folder: Path | None) -> SandboxState:
        """Says whether there is a working sandbox for commands in that folder."""
        program = await self._once(("bwrap", folder), lambda: asyncio.to_thread(find_bubblewrap, folder))
        return await self._once(("sandbox", program), lambda: probe_sandbox(program))

    async def login_path(self) -> tuple[str, str]:
        """Returns the PATH of the user's login shell, and a notice if it could not be found out."""
        return await self._once("login shell", load_login_environment)

    async def wait_for_login_environment(self) -> None:
        """Returns once `os.environ` has the variables that the user's profile exports."""
        await self.login_path()

    async def _once(self, key: object, run_probe: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Runs a probe the first time that its key is asked for, and remembers the result."""
        if key not in self._probes:
            self._probes[key] = asyncio.create_task(run_probe())
        return cast(T, await asyncio.shield(self._probes[key]))

    def snapshot_cache_of(self, folder: Path) -> SnapshotCache:
        if folder not in self._snapshot_caches:
            own_folders = (self.home.config, self.home.data)
            cache = SnapshotCache(self.store.root, self.store.blobs, folder, excluded=own_folders)
            self._snapshot_caches[folder] = cache
        return self._snapshot_caches[folder]

    def lock_of_repository(self, git_dir: Path) -> asyncio.Lock:
        return self._repository_locks.setdefault(git_dir, asyncio.Lock())

    def report_fault(self, error: Exception) -> None:
        """Passes on an exception that shows a bug in Workbench."""
        log_exception(error)
        for watcher in self.fault_watchers:
            watcher(error)

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Starts work that nobody waits for until the process ends."""
        task = asyncio.create_task(work)
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)

    async def aclose(self) -> None:
        await asyncio.gather(*self._background_tasks, self.mcp.aclose())
        for task in self._probes.values():
            task.cancel()
        await asyncio.gather(*self._probes.values(), return_exceptions=True)
        await self.http.aclose()
