"""Which calls run unasked, by mode and by what they touch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from workbench.core.options import Mode
from workbench.core.tools import Targets

# What is written here gets run later, by git or by an agent, with nobody asked.
_PROTECTED_FOLDERS = frozenset({".git", ".workbench", ".claude", ".agents"})


@dataclass(frozen=True)
class Decision:
    verdict: Literal["allow", "ask", "deny"]
    # What decided, as a result records it: "mode:edits", "hook:NAME", "user".
    by: str
    reason: str = ""


def decide(targets: Targets, mode: Mode, folder: Path, own_folders: tuple[Path, ...]) -> Decision:
    """`own_folders` hold Workbench's settings and data."""
    by = f"mode:{mode}"
    if mode == "bypass":
        return Decision("allow", by)
    if targets.commands:
        return Decision("ask", by, "Commands run with your permissions.")
    for path in (*targets.reads, *targets.writes):
        if not path.is_relative_to(folder):
            return Decision("ask", by, f"{path} is outside the folder.")
        if any(path.is_relative_to(own) and own.is_relative_to(folder) for own in own_folders):
            return Decision("ask", by, f"{path} holds Workbench's own settings or data.")
    for path in targets.writes:
        if protected := _PROTECTED_FOLDERS.intersection(map(str.lower, path.relative_to(folder).parts)):
            return Decision("ask", by, f"Changes in {min(protected)} can run programs later.")
    if targets.writes and mode == "ask":
        return Decision("ask", by)
    return Decision("allow", by)
