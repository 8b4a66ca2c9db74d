"""The keys of Claude Code's settings that the user's file and a project's can both have."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from workbench.config.hook_settings import HookSettings
from workbench.config.mcp_settings import ServerEntry, ServerSettings, Variables
from workbench.core.base_model import FrozenModel
from workbench.core.options import Permissions
from workbench.core.rules import Restriction

SkillOverride = Literal["on", "name-only", "user-invocable-only", "off"]
# These are the calls that can change something, or reach another machine.
_CALLS_WITH_EFFECTS = ("Edit", "Bash", "WebFetch", "mcp__*")
_LISTS_AND_SWITCHES = {
    "sandbox",
    "disabled_mcpjson_servers",
    "allowed_mcp_servers",
    "denied_mcp_servers",
    "available_models",
    "denied_models",
}
_PERMISSION_SWITCHES = {
    "disableBypassPermissionsMode": Restriction.NO_BYPASS_MODE,
    "disableAutoMode": Restriction.NO_AUTO_MODE,
    "blockReadsOutsideWorkingDirectories": Restriction.NO_READS_OUTSIDE,
    "blockWritesOutsideWorkingDirectories": Restriction.NO_WRITES_OUTSIDE,
    "denyInsteadOfPrompting": Restriction.DENY_INSTEAD_OF_ASKING,
}


class _Section(FrozenModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _SandboxFiles(_Section):
    deny_read: tuple[str, ...] = ()
    deny_write: tuple[str, ...] = ()


class _SandboxNetwork(_Section):
    denied_domains: tuple[str, ...] = ()


class SandboxSettings(_Section):
    """The keys of `sandbox` that restrict. The others would open what Workbench's sandbox keeps closed."""

    enabled: bool = False
    fail_if_unavailable: bool = False
    allow_unsandboxed_commands: bool = True
    filesystem: _SandboxFiles = _SandboxFiles()
    network: _SandboxNetwork = _SandboxNetwork()


class ServerPattern(_Section):
    """An entry of `allowedMcpServers` or `deniedMcpServers`."""

    server_name: str = ""
    server_command: tuple[str, ...] = ()
    server_url: str = ""

    def matches(self, name: str, server: ServerSettings) -> bool:
        if self.server_command:
            return self.server_command == (server.command, *server.args)
        if self.server_url:
            return bool(server.url) and fnmatchcase(server.url, self.server_url)
        return self.server_name == name


class ClaudeSettings(FrozenModel):
    model_config = ConfigDict(alias_generator=to_camel)

    permissions: Permissions = Permissions()
    hooks: HookSettings = Field(default_factory=dict)
    mcp_servers: dict[str, ServerEntry] = Field(default_factory=dict)
    # Variables for commands and hooks. Workbench itself never reads them.
    env: Variables = Field(default_factory=dict)
    sandbox: SandboxSettings = SandboxSettings()
    disable_auto_mode: str | bool = ""
    disable_all_hooks: bool = False
    disabled_mcpjson_servers: tuple[str, ...] = ()
    allowed_mcp_servers: tuple[ServerPattern, ...] | None = None
    denied_mcp_servers: tuple[ServerPattern, ...] = ()
    skill_overrides: dict[str, SkillOverride] = Field(default_factory=dict)
    claude_md_excludes: tuple[str, ...] = ()
    available_models: tuple[str, ...] = ()
    denied_models: tuple[str, ...] = ()
    # The subagent that takes the main agent's place. Workbench has no such thing.
    agent: str = ""

    @property
    def restrictions(self) -> set[Restriction]:
        permissions, sandbox = self.permissions, self.sandbox
        never_asks = permissions.deny_instead_of_prompting or permissions.default_mode == "dontAsk"
        needs_sandbox = sandbox.fail_if_unavailable or not sandbox.allow_unsandboxed_commands
        is_set = {
            # In bypass mode, the ask rules that stand in for the agent's limits would not count.
            Restriction.NO_BYPASS_MODE: permissions.disable_bypass_permissions_mode or self.agent,
            Restriction.NO_AUTO_MODE: permissions.disable_auto_mode or self.disable_auto_mode,
            Restriction.NO_READS_OUTSIDE: permissions.block_reads_outside_working_directories,
            Restriction.NO_WRITES_OUTSIDE: permissions.block_writes_outside_working_directories,
            Restriction.DENY_INSTEAD_OF_ASKING: never_asks,
            Restriction.ASK_OUTSIDE_SANDBOX: sandbox.enabled,
            Restriction.DENY_OUTSIDE_SANDBOX: sandbox.enabled and needs_sandbox,
        }
        return {restriction for restriction, value in is_set.items() if value}

    def restricting_keys(self) -> dict[str, Any]:
        """Returns, as JSON, what restricts and is no rule. It holds while a changed file is untrusted."""
        keys = self.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=_LISTS_AND_SWITCHES)
        restrictions = self.restrictions
        permissions = {key: True for key, each in _PERMISSION_SWITCHES.items() if each in restrictions}
        overrides = {name: value for name, value in self.skill_overrides.items() if value != "on"}
        if permissions:
            keys["permissions"] = permissions
        if overrides:
            keys["skillOverrides"] = overrides
        return keys

    @property
    def implied_rules(self) -> Permissions:
        """The rules that stand for keys other than `permissions`."""
        files = self.sandbox.filesystem
        deny = [f"Read({_as_rule_path(path)})" for path in files.deny_read if path]
        deny += [f"Edit({_as_rule_path(path)})" for path in files.deny_write if path]
        deny += [f"WebFetch(domain:{domain})" for domain in self.sandbox.network.denied_domains]
        # A rule that cannot be compiled is reported when the policy is built, and then every call asks.
        return Permissions.model_construct(deny=tuple(deny), ask=_CALLS_WITH_EFFECTS if self.agent else ())

    def key_against_server(self, name: str, server: ServerSettings) -> str:
        """Returns the key that keeps an MCP server from starting, or ""."""
        if name in self.disabled_mcpjson_servers:
            return "disabledMcpjsonServers"
        if any(pattern.matches(name, server) for pattern in self.denied_mcp_servers):
            return "deniedMcpServers"
        allowed = self.allowed_mcp_servers
        if allowed is not None and not any(pattern.matches(name, server) for pattern in allowed):
            return "allowedMcpServers"
        return ""

    def key_against_model(self, model: str) -> str:
        """Returns the key that forbids a model, or ""."""
        if _names_model(self.denied_models, model):
            return "deniedModels"
        if self.available_models and not _names_model(self.available_models, model):
            return "availableModels"
        return ""


def _as_rule_path(path: str) -> str:
    """In the sandbox's settings one slash begins an absolute path, and in a rule two do."""
    if os.path.splitdrive(path)[0]:
        return path
    if path.startswith("/"):
        return f"//{path.lstrip('/')}"
    return path if path.startswith(("~", "./", "**")) else f"./{path}"


def _names_model(entries: Sequence[str], model: str) -> bool:
    """An entry may be a family such as `sonnet`, a version, or a whole name."""
    return any(entry.lower() in model.lower() for entry in entries if entry)
