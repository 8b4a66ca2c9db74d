"""Shares each project's MCP servers among its runs, and stops them when the last run releases them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from workbench.config.mcp_settings import ServerSettings
from workbench.tools.mcp.connection import McpConnection


class McpPool:
    def __init__(self, path_variable: Callable[[], Awaitable[str]]) -> None:
        self._path_variable = path_variable
        self._servers: dict[Path, dict[str, McpConnection]] = {}
        self._holders: dict[object, Path] = {}
        self._roots: dict[object, Sequence[Path]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self.watchers: list[Callable[[], None]] = []

    def _notify_watchers(self) -> None:
        for watcher in tuple(self.watchers):
            watcher()

    def servers_of(self, folder: Path | None) -> list[McpConnection]:
        return list(self._servers.get(folder, {}).values()) if folder else []

    def roots_of(self, folder: Path) -> list[Path]:
        """Returns the project, and the folders that its open runs work in."""
        roots = [folder]
        for holder, held in self._holders.items():
            if held == folder:
                roots += self._roots[holder]
        return list(dict.fromkeys(roots))

    def hold(
        self, holder: object, folder: Path, wanted: Mapping[str, ServerSettings], roots: Sequence[Path]
    ) -> None:
        """Keeps the wanted servers running for `holder`. New and changed ones start in the background."""
        roots_before = self.roots_of(folder)
        if self._holders.get(holder) != folder:
            self.release(holder)
        self._holders[holder] = folder
        self._roots[holder] = roots
        running = self._servers.get(folder, {})
        kept = {name: server for name, server in running.items() if wanted.get(name) == server.settings}
        self._servers[folder] = {
            name: kept.get(name)
            or McpConnection(
                name,
                settings,
                folder,
                self._path_variable,
                partial(self.roots_of, folder),
                self._notify_watchers,
            )
            for name, settings in wanted.items()
        }
        self._close([server for name, server in running.items() if name not in kept])
        for name in wanted.keys() - kept.keys():
            self._servers[folder][name].start()
        if self.roots_of(folder) != roots_before:
            for server in kept.values():
                server.notify_of_new_roots()

    def release(self, holder: object) -> None:
        folder = self._holders.pop(holder, None)
        roots = self._roots.pop(holder, ())
        if folder is None:
            return
        if folder not in self._holders.values():
            self._close(list(self._servers.pop(folder).values()))
        elif not set(roots).issubset(self.roots_of(folder)):
            for server in self.servers_of(folder):
                server.notify_of_new_roots()

    def _close(self, servers: list[McpConnection]) -> None:
        for server in servers:
            task = asyncio.create_task(server.aclose())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def aclose(self) -> None:
        for holder in list(self._holders):
            self.release(holder)
        await asyncio.gather(*self._closing)
