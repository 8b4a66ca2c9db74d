"""What the model is told about its surroundings."""

import datetime
import platform
from collections.abc import Mapping
from pathlib import Path
from string import Template

from workbench.core.errors import ToolError
from workbench.core.resources import prompt
from workbench.workspace.files import digest, read_file
from workbench.workspace.paths import name_in
from workbench.workspace.walking import entries_of, listing

_MOST_NAMED = 40


def system_prompt(folder: Path) -> str:
    try:
        entries = listing(entries_of(folder), 60).replace("\n", ", ")
    except OSError:
        entries = "not listed"
    return Template(prompt("system")).substitute(
        folder=folder,
        git="yes" if any((each / ".git").exists() for each in (folder, *folder.parents)) else "no",
        system=platform.system(),
        date=datetime.date.today().isoformat(),
        entries=entries,
    )


def changed_files(folder: Path, seen: Mapping[str, str]) -> tuple[str, str]:
    """A reminder of the files that are no longer as the model knows them, and a name for just that state."""
    changed = {}
    for path, known in seen.items():
        try:
            data = read_file(Path(path))
        except (OSError, ToolError):
            data = None
        if data is None or digest(data) != known:
            changed[name_in(folder, Path(path)) + " (gone)" * (data is None)] = data and digest(data)
    if not changed:
        return "", ""
    text = (
        f"These files have changed since you last read or wrote them:\n{listing(list(changed), _MOST_NAMED)}"
    )
    return text, f"files:{digest(ascii(changed).encode())[:12]}"
