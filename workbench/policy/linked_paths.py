"""Extends deny and ask rules from the symbolic links that they name to the places that those lead to.

The literal start of a pattern, as in `secrets/**`, is resolved when the rule is compiled. This module is for
the links that only a search can find: those that match a wildcard, or a bare name at any depth.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from workbench.policy.rule_matching import RuleMatcher
from workbench.workspace.paths import is_within
from workbench.workspace.search.gitignore import NEVER_ENTERED
from workbench.workspace.sensitive_paths import TooManyFilesError, scan

# The search comes before every exchange, so it must be quick. It sees the folders nearest the top first.
_MAX_SCANNED = 5000


def matchers_for_link_targets(matchers: Sequence[RuleMatcher], folders: Sequence[Path]) -> list[RuleMatcher]:
    """Return further matchers for the deny and ask rules that name a link in the run's folders."""
    pending = [matcher for matcher in matchers if _can_name_a_link(matcher)]
    if not pending:
        return []
    links = _find_links(folders)
    added: list[RuleMatcher] = []
    # What is left of a pattern can name another link. It is shorter each time, so the loop ends.
    while pending:
        for matcher in _follow_links(pending.pop(), links):
            if matcher not in added:
                added.append(matcher)
                pending.append(matcher)
    return added


def _can_name_a_link(matcher: RuleMatcher) -> bool:
    return matcher.rule.verdict != "allow" and matcher.glob not in ("", "/**")


def _find_links(folders: Sequence[Path]) -> list[str]:
    links = []
    for folder in folders:
        with contextlib.suppress(TooManyFilesError):
            for entry in scan(folder, lambda each: each.name not in NEVER_ENTERED, _MAX_SCANNED):
                # A link that leads back up would spread its rule over the whole project.
                if entry.is_symlink() and not is_within(folder, Path(os.path.realpath(entry.path))):
                    links.append(entry.path)
    return links


def _follow_links(matcher: RuleMatcher, links: Sequence[str]) -> Iterator[RuleMatcher]:
    """For each link that a part of the pattern names, yield the rest of the pattern under its target."""
    if not links or not _can_name_a_link(matcher):
        return
    parts = matcher.glob.strip("/").split("/")
    if not matcher.glob.startswith("/"):  # A bare name matches at any depth.
        parts.insert(0, "**")
    for length, part in enumerate(parts, start=1):
        # A link that merely lies in a covered folder is not followed. Otherwise a rule on a build folder
        # would spread to the sources and system programs that it links to.
        if part == "**":
            continue
        prefix = matcher.with_path(matcher.start, _anchored(parts[:length]))
        rest = _anchored(parts[length:])
        needs_folder = bool(rest) or matcher.glob.endswith("/")
        for link in links:
            is_named = prefix.covers(link) and not prefix.covers(os.path.dirname(link))
            if is_named and (not needs_folder or os.path.isdir(link)):
                yield matcher.with_path(os.path.realpath(link), rest)


def _anchored(parts: Sequence[str]) -> str:
    return "".join(f"/{part}" for part in parts)
