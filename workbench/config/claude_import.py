"""Imports the user's Claude Code configuration from their home folder. Its files are only read."""

import os
import re
from pathlib import Path
from typing import Any

from workbench.config.app_dirs import AppDirs
from workbench.config.settings import Settings, load_settings, save_settings, with_hooks
from workbench.config.settings_file import JsonFile
from workbench.core.errors import SettingsError, cause_of
from workbench.core.options import Permissions
from workbench.core.rules import ACCESS_BY_RULE_NAME, VERDICTS, Access
from workbench.util.atomic_files import read_small, write_private

# The lists of models are not copied, since they name only Claude's.
_COPIED_KEYS = (
    "env sandbox disableAutoMode disableAllHooks disabledMcpjsonServers allowedMcpServers deniedMcpServers"
    " skillOverrides claudeMdExcludes"
).split()


def can_import_claude_settings(settings: Settings) -> bool:
    """Says whether there is something to import, and the user has not answered the offer yet."""
    if settings.takeover_offered:
        return False
    return any(os.path.isfile(_claude_folder() / name) for name in ("settings.json", "CLAUDE.md"))


def import_claude_settings(home: AppDirs) -> Settings:
    """Adds Claude Code's rules, restrictions, hooks and instructions to the user's own.

    The default mode is not imported, since it may be one that never asks.
    """
    file = JsonFile.read(_claude_folder() / "settings.json")
    current = load_settings(home)
    content = {
        key: file.content[key] for key in ("permissions", "hooks", *_COPIED_KEYS) if key in file.content
    }
    imported = file.validated(Settings, content)
    own_keys = JsonFile.read(home.settings_file).content
    copied = {key: content[key] for key in _COPIED_KEYS if key in content and key not in own_keys}
    permissions = _merge_permissions(current.permissions, imported.permissions)
    _copy_instructions(home)
    hooks = with_hooks(home, imported.hooks)
    return save_settings(home, permissions=permissions, hooks=hooks, takeover_offered=True, **copied)


def _claude_folder() -> Path:
    return Path.home() / ".claude"


def _merge_permissions(current: Permissions, imported: Permissions) -> dict[str, Any]:
    known = set(Permissions.model_fields) - {"default_mode"}
    merged = imported.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=known)
    merged |= current.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    for verdict in VERDICTS:
        rules = [*getattr(current, verdict), *map(_anchor_rule, getattr(imported, verdict))]
        merged[verdict] = list(dict.fromkeys(rules))
    directories = current.additional_directories + imported.additional_directories
    merged["additionalDirectories"] = list(dict.fromkeys(directories))
    return merged


def _anchor_rule(rule: str) -> str:
    """Keeps a rule's meaning in another file: a path with one leading slash is relative to its file."""
    tool = rule.partition("(")[0]
    if ACCESS_BY_RULE_NAME.get(tool) not in (Access.READ, Access.WRITE):
        return rule
    return re.sub(r"^(\w+)\(\s*/(?!/)", r"\1(~/.claude/", rule)


def _copy_instructions(home: AppDirs) -> None:
    source = _claude_folder() / "CLAUDE.md"
    target = home.config / "AGENTS.md"
    try:
        if source.is_file() and not target.exists():
            write_private(target, read_small(source))
    except OSError as error:
        raise SettingsError(f"Cannot copy {source}: {cause_of(error)}.") from None
