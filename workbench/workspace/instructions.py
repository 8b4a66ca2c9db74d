"""Project instructions: `AGENTS.md` and its kin."""

import os
import re
from pathlib import Path

from workbench.core.errors import ToolError
from workbench.workspace.files import read_file
from workbench.workspace.guarded import is_secret_file, secrets_at_home
from workbench.workspace.text import text_in

NAMES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
_MOST_CHARACTERS = 32 * 1024
_MOST_DEPTH = 5
_IMPORT = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)@(\S*[^\s.,;:)])", re.DOTALL)


def _text(path: Path, within: Path, trail: tuple[Path, ...] = ()) -> str:
    """Nothing from outside `within`, and no secret: a folder that nobody has trusted chooses these paths."""
    real = Path(os.path.realpath(path))
    is_secret = is_secret_file(str(real)) or any(map(real.is_relative_to, secrets_at_home()))
    if not real.is_relative_to(within) or is_secret or ".git" in real.parts or real in trail:
        return ""
    try:
        text = (text_in(read_file(real) or b"") or "").replace("\r\n", "\n").strip()[: _MOST_CHARACTERS + 1]
    except (OSError, ToolError):
        return ""
    if (path.name == "AGENTS.md" and within != Path(path.anchor) and not trail) or len(trail) >= _MOST_DEPTH:
        return text
    for name in dict.fromkeys(filter(None, _IMPORT.findall(text))):
        if len(text) <= _MOST_CHARACTERS and "\0" not in name:
            imported = _text(path.parent / os.path.expanduser(name), within, (*trail, real))
            text += f"\n\n## {name}\n{imported}" * bool(imported)
    return text


def _bounded(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}\n[Cut off at 32 KiB.]"


def instructions_in(directory: Path, root: Path) -> str:
    """Of that one level."""
    path = next((directory / name for name in NAMES if os.path.isfile(directory / name)), None)
    text = _text(path, root) if path else ""
    return _bounded(f"## {path}\n{text}") if text else ""


def instructions_for(folder: Path, settings_folder: Path) -> str:
    """The user's own, then those from the repository's root down to the folder."""
    root = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), folder)
    levels = [each for each in (*reversed(folder.parents), folder) if each.is_relative_to(root)]
    own = instructions_in(settings_folder, Path(settings_folder.anchor))
    return _bounded("\n\n".join(filter(None, [own, *(instructions_in(each, root) for each in levels)])))
