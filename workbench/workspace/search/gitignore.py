"""Names and reads the files that say what git ignores. `ignore_rules.py` applies their patterns."""

import os
from collections.abc import Mapping
from pathlib import Path

IGNORE_FILES = (".git/info/exclude", ".gitignore")
# Tools make these folders again whenever they are missing, so nobody needs a warning about them.
CACHES = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox"})
# These folders are made by tools, are huge, and are not always named in an ignore file.
ALWAYS_IGNORED = CACHES | {"node_modules", ".venv"}
# A walk that looks for the user's own files does not go into these.
NEVER_ENTERED = ALWAYS_IGNORED | {".git"}


def without_caches(reasons: Mapping[str, str]) -> dict[str, str]:
    """Takes reasons by relative path, and drops those of caches."""
    return {path: reason for path, reason in reasons.items() if CACHES.isdisjoint(path.split("/"))}


def ignore_lines_in(folder: str) -> list[str]:
    lines: list[str] = []
    for name in IGNORE_FILES:
        path = os.path.join(folder, name)
        if os.path.isfile(path) and os.access(path, os.R_OK):
            lines += Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return lines
