"""Lists a folder's files, leaving out what git would ignore and never following a link."""

import os
import re
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import filterfalse, islice
from pathlib import Path
from typing import NamedTuple

from workbench.core.errors import ToolError
from workbench.util.file_stamps import Stamp, is_recent, stamp_of
from workbench.util.lookalikes import plain_spelling
from workbench.util.path_names import IS_WINDOWS, is_link
from workbench.workspace.search.ignore_rules import rules_inherited_by

# Takes the names of a folder's files, and returns those that are of interest.
NameFilter = Callable[[list[str]], list[str]]

_MAX_REMEMBERED_FOLDERS = 20_000


class _Names(NamedTuple):
    """What lies directly in a folder."""

    regular_files: list[str]
    subfolders: list[str]
    links: list[str]


class Listing(NamedTuple):
    """What a walk found and what it skipped. Paths are relative to its root, and a folder's ends in "/"."""

    files: list[str]
    ignored: list[str]
    links: list[str]
    unreadable: list[str]


def entries_of(folder: Path) -> list[str]:
    """Lists the names directly in a folder. Subfolders come first, and end in a slash."""
    with os.scandir(folder) as found:
        entries = [f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name for entry in found]
    return sorted(entries, key=lambda name: (not name.endswith("/"), name))


def format_list(entries: list[str], limit: int) -> str:
    lines = entries[:limit]
    if len(entries) > limit:
        lines.append(f"[and {len(entries) - limit:,} more]")
    return "\n".join(lines) or "nothing"


def list_files(root: Path) -> Iterator[str]:
    """Yields paths relative to `root`, with forward slashes."""
    for listing in _walk(root, None, _scan):
        yield from listing.files


def first_files(root: Path, limit: int) -> list[str]:
    return list(islice(list_files(root), limit))


def folders_of(files: list[str]) -> list[str]:
    """Returns the folders that those paths lead through. Each ends in a slash."""
    folders = set()
    for path in files:
        folder = path.rpartition("/")[0]
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return [f"{folder}/" for folder in folders]


def listing_of(root: Path, filter_names: NameFilter | None = None) -> Listing:
    whole = Listing([], [], [], [])
    for listing in _walk(root, filter_names, _scan_unless_unchanged):
        for paths, more in zip(whole, listing, strict=True):
            paths.extend(more)
    return whole


def _walk(root: Path, filter_names: NameFilter | None, scan: Callable[[str], _Names]) -> Iterator[Listing]:
    """Yields a listing for each folder that is not ignored."""
    pending = [("", rules_inherited_by(root))]
    while pending:
        prefix, rules = pending.pop()
        folder = os.path.join(root, prefix)
        try:
            names, subfolders, links = scan(folder)
        except OSError:
            yield Listing([], [], [], [prefix])
            continue
        if any(".git" in found or ".gitignore" in found for found in (subfolders, links, names)):
            rules = rules.with_those_of(folder)
            names = [name for name in names if name != ".git"]
            subfolders = [name for name in subfolders if name != ".git"]
        if filter_names:
            names = filter_names(names)

        ignored = rules.files.ignored_among(names)
        listing = Listing(
            files=[prefix + name for name in names if name not in ignored],
            ignored=[prefix + name for name in ignored],
            links=[prefix + name for name in links],
            unreadable=[],
        )
        ignored_folders = rules.folders.ignored_among(subfolders)
        for name in subfolders:
            if name in ignored_folders:
                listing.ignored.append(f"{prefix}{name}/")
            else:
                pending.append((f"{prefix}{name}/", rules.inside(name)))
        yield listing


def _scan_unless_unchanged(folder: str) -> _Names:
    """An agent searches the same tree again and again, and a folder's stamp changes whenever its names do."""
    stamp = stamp_of(os.stat(folder))
    if is_recent(stamp, time.time_ns()):
        return _scan(folder)
    return _remembered_scan(folder, stamp)


@lru_cache(maxsize=_MAX_REMEMBERED_FOLDERS)
def _remembered_scan(folder: str, stamp: Stamp) -> _Names:
    return _scan(folder)


def _scan(folder: str) -> _Names:
    with os.scandir(folder) as found:
        entries = list(found)
    is_link_entry = is_link if IS_WINDOWS else os.DirEntry.is_symlink
    # `filter` with a method runs no Python for each entry, which matters for tens of thousands of files.
    links = [entry.name for entry in filter(is_link_entry, entries)]
    if links:
        entries = list(filterfalse(is_link_entry, entries))
    files = [entry.name for entry in filter(os.DirEntry.is_file, entries)]
    subfolders = [entry.name for entry in filter(os.DirEntry.is_dir, entries)]
    return _Names(files, subfolders, links)


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """Compiles a glob with `*`, `**`, `?`, `[...]` and `{a,b}`. One without a slash matches at any depth.

    A name also matches if it only looks the same.
    """
    if pattern.startswith("!"):
        excluded = glob_matcher(pattern[1:])
        return lambda path: not excluded(path)
    expression = _compile_glob(plain_spelling(pattern))
    return lambda path: expression.fullmatch(plain_spelling(path)) is not None


def name_filter(pattern: str) -> NameFilter | None:
    """Returns a quick way to drop the names that cannot match a glob, if its last part allows one."""
    folders, _, name = plain_spelling(pattern).rpartition("/")
    if (
        pattern.startswith("!")
        or "**" in name
        or re.search(r"[{\[\\]", folders)
        or re.search(r"\[[!^]", name)
    ):
        return None
    matches = _compile_glob(f"./{name}").fullmatch

    def filter_names(names: list[str]) -> list[str]:
        if "".join(names).isascii():
            return list(filter(matches, names))
        return [each for each in names if matches(each) or not each.isascii()]

    return filter_names


def _compile_glob(pattern: str) -> re.Pattern[str]:
    parts = [] if "/" in pattern else ["(?:.*/)?"]
    plain = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    depth = 0
    for token in re.findall(r"\*\*/|\*\*|\[[^\]]+\]|\\.|.", pattern.removeprefix("./"), re.DOTALL):
        if token == "{" or (depth and token in ",}"):
            depth += {"{": 1, ",": 0, "}": -1}[token]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        elif len(token) > 2 and token[0] == "[":
            inside = token[1:-1].replace("\\", "\\\\").replace("[", "\\[")
            # A folder really named [id], as web frameworks have them, matches too.
            parts.append(f"(?:[{re.sub('^!', '^', inside)}]|{re.escape(token)})")
        else:
            parts.append(plain.get(token) or re.escape(token[-1]))
    try:
        return re.compile("".join(parts), re.DOTALL)
    except re.error:
        raise ToolError(f"{pattern!r} is not a valid glob: check its braces and brackets.") from None
