"""Reads and saves the user's settings, and works out the options that new runs start with."""

import asyncio
from collections.abc import Callable
from typing import Any

from workbench.config.app_dirs import AppDirs, Appearance
from workbench.config.claude_import import can_import_claude_settings, import_claude_settings
from workbench.config.settings import (
    Settings,
    asking_for_everything,
    load_settings,
    read_object,
    save_settings,
    set_aside_if_wiped,
    without_profile,
)
from workbench.core.errors import SettingsError
from workbench.core.options import Options, RunLimits
from workbench.providers.api_keys import key_file
from workbench.ui.widgets.theme import theme


def _describe_unreadable(error: SettingsError) -> str:
    return f"{error} Until then, every tool call asks for approval."


class SettingsController:
    """Holds the settings file's content, and the command line's flags that override it."""

    def __init__(
        self, home: AppDirs, flags: dict[str, object], on_new_options: Callable[[Options, Options], None]
    ) -> None:
        """`on_new_options` gets the old and the new value whenever `new_run_options` changes."""
        self._home = home
        self._on_new_options = on_new_options
        self._lock = asyncio.Lock()
        self.flags = flags
        self.settings = Settings()
        # Why the settings file cannot be read, or "" if it can.
        self.problem = ""
        # Whether to offer to import the user's Claude Code settings.
        self.can_import_from_claude = False

    def load_at_startup(self) -> str:
        """Read the settings for the first time, and return what the user should know about them."""
        settings_notice = set_aside_if_wiped(self._home.settings_file)
        notices = [settings_notice, set_aside_if_wiped(key_file(self._home))]
        given_flags = self.flags
        if settings_notice:  # The file's rules are lost, and nobody knows what they denied.
            self.flags = asking_for_everything(given_flags)
            notices.append("In new runs, every tool call asks for approval until you restart Workbench.")
        try:
            self.settings = load_settings(self._home)
            notices.append(self.settings.notice)
        except SettingsError as error:
            self.flags = without_profile(given_flags)
            self.problem = _describe_unreadable(error)
            notices.append(self.problem)
        return " ".join(filter(None, notices))

    @property
    def new_run_options(self) -> Options:
        return self.settings.options_with(self.flags)

    def default_limits(self, guards: str) -> RunLimits:
        """Return the limits that hold in the window with these guards, where the user has set none."""
        from workbench.policy.guards import limits_of

        return limits_of(RunLimits.model_validate({"guards": guards}), attended=True)

    @property
    def cautious_options(self) -> Options:
        """The options for a folder that the command line did not name.

        They leave out the flags that grant permissions, and the check, which is for another project.
        """
        granting = {"allow", "added_folders", "check"}
        if self.flags.get("mode") not in ("ask", "plan"):
            granting.add("mode")
        flags = {name: value for name, value in self.flags.items() if name not in granting}
        return self.settings.options_with(flags)

    async def read_file(self) -> Settings:
        """Return what the file holds at this moment, without applying it. Raises SettingsError."""
        return await asyncio.to_thread(load_settings, self._home)

    async def read_section(self, key: str) -> dict[str, Any]:
        """Return one object of the file as it is written, with any keys that Workbench does not know."""
        content = await asyncio.to_thread(read_object, self._home.settings_file)
        return dict(content.get(key, {}))

    async def save(self, **changes: object) -> None:
        async with self._lock:
            self._apply(await asyncio.to_thread(save_settings, self._home, **changes))

    async def save_theme(self, appearance: Appearance) -> None:
        theme().choose(appearance)
        await self.save(theme=appearance)

    async def save_default_mode(self, mode: str) -> None:
        permissions = await self.read_section("permissions")
        await self.save(permissions=permissions | {"defaultMode": mode})

    async def save_mcp_server(self, name: str, server: dict[str, object] | None) -> None:
        """Save an MCP server for every folder, or remove it if `server` is None."""
        servers = await self.read_section("mcpServers")
        servers[name] = server
        await self.save(mcp_servers={key: value for key, value in servers.items() if value})

    async def reload(self, report: Callable[[str], None]) -> None:
        """Read the file again, since it may have been edited by hand. Any news goes to `report`."""
        async with self._lock:
            old_problem = self.problem
            old_settings = self.settings
            try:
                settings = await self.read_file()
            except SettingsError as error:
                self.problem = _describe_unreadable(error)
            else:
                self.problem = ""
                if settings.theme != old_settings.theme:
                    theme().choose(settings.theme)
                self._apply(settings)
            has_new_notice = self.settings != old_settings and self.settings.notice
            if self.problem != old_problem or has_new_notice:
                report(self.problem or self.settings.notice)

    async def check_for_claude_settings(self) -> None:
        self.can_import_from_claude = await asyncio.to_thread(can_import_claude_settings, self.settings)

    async def answer_claude_import(self, *, accepts: bool) -> None:
        """Import the Claude Code settings or decline to. Either way, the offer is not made again."""
        if accepts:
            self.settings = await asyncio.to_thread(import_claude_settings, self._home)
        else:
            await self.save(takeover_offered=True)
        self.can_import_from_claude = False

    def _apply(self, settings: Settings) -> None:
        before = self.new_run_options
        after = settings.options_with(self.flags)
        self.settings = settings
        if before != after:
            self._on_new_options(before, after)
