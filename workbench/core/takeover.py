"""Takes over what a user has set up for Claude Code in their home folder. Its own files are only read."""

import os
import re
from pathlib import Path

from pydantic import ValidationError

from workbench.core.errors import SettingsError, cause_of
from workbench.core.home import Home
from workbench.core.model import problems_in
from workbench.core.permissions import Permissions
from workbench.core.rules import VERDICTS
from workbench.core.settings import (
    Settings,
    load_settings,
    read_object,
    save_settings,
    with_hooks,
    write_private,
)


def _claude() -> Path:
    return Path.home() / ".claude"


def can_take_over(settings: Settings) -> bool:
    files = (_claude() / name for name in ("settings.json", "CLAUDE.md"))
    return not settings.takeover_offered and any(map(os.path.isfile, files))


def take_over(home: Home) -> Settings:
    """Adds to what Workbench has. A default mode is not taken over, since it may be to never ask."""
    file = _claude() / "settings.json"
    theirs, ours = read_object(file), load_settings(home)
    try:
        permissions = Permissions.model_validate(theirs.get("permissions", {}))
        hooks = Settings.model_validate({"hooks": theirs.get("hooks", {})}).hooks
    except ValidationError as error:
        raise SettingsError(f"Correct {file}: {problems_in(error)}.") from None
    merged = ours.permissions.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    for verdict in VERDICTS:
        # One slash is relative to the settings file, which is now another.
        rules = (
            re.sub(r"^(Read|Edit|Write)\(/(?!/)", r"\1(~/.claude/", each)
            for each in getattr(permissions, verdict)
        )
        merged[verdict] = list(dict.fromkeys([*getattr(ours.permissions, verdict), *rules]))
    merged["additionalDirectories"] = list(
        dict.fromkeys(ours.permissions.additional_directories + permissions.additional_directories)
    )
    try:
        if (_claude() / "CLAUDE.md").is_file() and not (home.config / "AGENTS.md").exists():
            write_private(home.config / "AGENTS.md", (_claude() / "CLAUDE.md").read_bytes())
    except OSError as error:
        raise SettingsError(f"Cannot copy {_claude() / 'CLAUDE.md'}: {cause_of(error)}.") from None
    return save_settings(home, permissions=merged, hooks=with_hooks(home, hooks), takeover_offered=True)
