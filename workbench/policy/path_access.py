"""Decides which paths may be read and written."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.rules import LIST_RULE, SEARCH_RULE, Access, Restriction, Verdict
from workbench.policy.decision import Decision
from workbench.policy.restrictions import PathRules
from workbench.policy.rule_matching import RuleMatcher, escape_glob
from workbench.util.path_names import fold_case
from workbench.workspace.paths import is_within, name_in
from workbench.workspace.sensitive_paths import is_secret_file, protected_part

if TYPE_CHECKING:  # Every search loads this module in a worker, which must not import pydantic.
    from workbench.core.options import Mode


@dataclass(frozen=True)
class PathPolicy:
    """The mode, the rules and the folders that hold for a run.

    In its methods, `tool` is the name that rules know the caller by, and `path` has its links resolved.
    `named` holds the path as the call wrote it, which differs if it led through a link.
    """

    mode: "Mode"
    matchers: Sequence[RuleMatcher]
    # The working folder, then those added to it.
    folders: Sequence[Path]
    # The folders of Workbench's settings and data.
    own_folders: Sequence[Path]
    # The folders and files in the user's home that hold secrets.
    secrets: Sequence[Path]
    restrictions: frozenset[Restriction] = frozenset()
    # The patterns of instruction files, such as CLAUDE.md, that are not to be loaded.
    excluded_instructions: Sequence[str] = ()

    @property
    def by_mode(self) -> DecidedBy:
        """The `by` of a decision that the mode makes."""
        return DecidedBy(Decider.MODE, self.mode)

    def rules(self, verdict: Verdict, tool: str, access: Access | None = None) -> Iterator[RuleMatcher]:
        """Yield the rules with this verdict that bind the tool, by its name or by its access."""
        for matcher in self.matchers:
            if matcher.rule.verdict == verdict and matcher.is_for(tool, access):
                yield matcher

    def folder_of(self, path: Path) -> Path | None:
        """Return the run's folder that holds the path, if any does."""
        for folder in self.folders:
            if is_within(path, folder):
                return folder
        return None

    def after_asking(self) -> "PathPolicy":
        """Return the policy for a call that is running, whose bare ask rules have had their answer."""
        matchers = [matcher for matcher in self.matchers if matcher.pattern or matcher.rule.verdict != "ask"]
        if len(matchers) == len(self.matchers):
            return self
        return replace(self, matchers=matchers)

    # Reading

    def on_reading(self, tool: str, path: Path, named: Sequence[Path] = ()) -> Decision:
        """Decide whether the tool may read the path."""
        if restriction := self.restriction_on_reading(tool, path, named):
            return restriction
        if self.mode == "bypass" or self.folder_of(path):
            return Decision("allow", self.by_mode, read_only=True)
        if rule := _first_covering(self.rules("allow", tool, Access.READ), [path]):
            return replace(rule.decision, read_only=True)
        reason = f"{self._name(path)} is outside the folder."
        return Decision("ask", self.by_mode, reason, rules=(f"Read(/{escape_glob(path.as_posix())})",))

    def restriction_on_reading(self, tool: str, path: Path, named: Sequence[Path] = ()) -> Decision | None:
        """Return the denial or the question that no allow rule can lift, if there is one."""
        restricted = self.restricted.get(tool, self.restricted[Access.READ])
        paths = [path, *named, *_hard_link_names(path, [restricted])]
        if rule := _first_covering(self.rules("deny", tool, Access.READ), paths):
            return rule.decision
        if Restriction.NO_READS_OUTSIDE in self.restrictions and not self.folder_of(path):
            return Decision("deny", self.by_mode, "The settings forbid reading outside the run's folders.")
        if self.mode == "bypass":
            return None
        if rule := _first_covering(self.rules("ask", tool, Access.READ), paths):
            return rule.decision
        if self._is_own(path):
            return self._always_ask(f"{self._name(path)} holds Workbench's own settings or data.")
        if any(self._is_secret(name) for name in (path, *named)):
            return self._always_ask(f"{self._name(path)} may hold secrets.")
        return None

    def is_unreadable(self, path: str, tool: str = SEARCH_RULE) -> bool:
        """Return whether reading a file would be denied or would ask. It is fast enough for a search."""
        restricted = self.restricted[tool]
        if restricted.covers(path) or restricted.covered_name_of(path):
            return True
        if self.mode == "bypass":
            return False
        return _as_prefix(path).startswith(self._private_prefixes) or is_secret_file(path)

    def may_quote(self, path: str) -> bool:
        """Return whether the model may be shown lines of a file that it has not asked to read."""
        real = Path(os.path.realpath(path))
        return self.on_reading(Access.READ, real, [Path(path)]).verdict == "allow"

    def is_unlisted(self, path: str) -> bool:
        """Return whether a listing must leave out even the file's name."""
        for matcher in self.restricting[LIST_RULE]:
            if matcher.rule.verdict == "deny" and matcher.covers(path):
                return True
        return False

    def rule_against_reading(self, path: Path) -> str:
        """Return the rule that forbids content which would reach the model without a call, or "".

        A rule that asks about a path counts too, since there is nobody to ask.
        """
        matchers = self.restricting[Access.READ]
        if not matchers:
            return ""
        real = os.path.realpath(path)
        names = [os.path.normpath(path), real]
        if hard_link := self.restricted[Access.READ].covered_name_of(real):
            names.append(hard_link)
        for matcher in matchers:
            only_asks_about_calls = matcher.pattern is None and matcher.rule.verdict == "ask"
            if not only_asks_about_calls and any(matcher.covers(name) for name in names):
                return matcher.rule.text
        return ""

    # Writing

    def on_writing(self, tool: str, path: Path, named: Sequence[Path] = ()) -> Decision:
        """Decide by the rules whether the tool may write the path.

        The mode is left to the caller, since it treats an edit and a shell's redirect differently.
        """
        if restriction := self.restriction_on_writing(tool, path, named):
            return restriction
        if rule := _first_covering(self.rules("allow", tool, Access.WRITE), [path]):
            return rule.decision
        name = escape_glob(self._name(path))
        anchor = "/" if os.path.isabs(name) else "./"
        return Decision("ask", self.by_mode, rules=(f"Edit({anchor}{name})",))

    def restriction_on_writing(self, tool: str, path: Path, named: Sequence[Path] = ()) -> Decision | None:
        """Return the denial or the question that no allow rule can lift, if there is one."""
        restricted = [self.restricted[Access.WRITE], self.restricted[Access.READ]]
        paths = [path, *named, *_hard_link_names(path, restricted)]
        # A file that may not be read may not be written either.
        deny_rules = [*self.rules("deny", tool, Access.WRITE), *self.rules("deny", Access.READ)]
        if rule := _first_covering(deny_rules, paths):
            return rule.decision
        if Restriction.NO_WRITES_OUTSIDE in self.restrictions and not self.folder_of(path):
            return Decision("deny", self.by_mode, "The settings forbid writing outside the run's folders.")
        if self.mode == "bypass":
            return None
        if rule := _first_covering(self.rules("ask", tool, Access.WRITE), paths):
            return rule.decision
        if self._is_own(path):
            return self._always_ask(f"{self._name(path)} holds Workbench's own settings or data.")

        folder = self.folder_of(path)
        if folder is None:
            return self._always_ask(f"{self._name(path)} is outside the folder.")
        for name in (path, *named):
            if name.is_relative_to(folder) and (protected := protected_part(name, folder)):
                return self._always_ask(f"Changes in {protected} can run programs later.")
        return None

    # Deny and ask rules, gathered for searches and for the sandbox

    @cached_property
    def restricting(self) -> dict[str, list[RuleMatcher]]:
        """The deny and ask rules that hold for reading, searching, listing and writing files."""
        restricting: dict[str, list[RuleMatcher]] = {}
        for name in (Access.READ, SEARCH_RULE, LIST_RULE, Access.WRITE):
            restricting[name] = list(self.rules("deny", name))
            if self.mode != "bypass":
                restricting[name] += self.rules("ask", name)
        return restricting

    @cached_property
    def restricted(self) -> dict[str, PathRules]:
        """The paths that the rules in `restricting` cover."""
        return {name: PathRules(matchers) for name, matchers in self.restricting.items()}

    @property
    def has_restrictions(self) -> bool:
        return any(self.restricting.values())

    # Paths that are private whatever the rules say

    def is_private(self, path: Path) -> bool:
        """Return whether a path holds secrets, or Workbench's own settings or data."""
        return self._is_secret(path) or self._is_own(path)

    def _is_own(self, path: Path) -> bool:
        working_folder = self.folders[0]
        for own_folder in self.own_folders:
            if not _as_prefix(path).startswith(_as_prefix(own_folder)):
                continue
            # The folder of a tour or an import lies among Workbench's data, and is not part of it.
            is_in_nested_run = own_folder in working_folder.parents and is_within(path, working_folder)
            if not is_in_nested_run:
                return True
        return False

    def _is_secret(self, path: Path) -> bool:
        if is_secret_file(str(path)):
            return True
        return _as_prefix(path).startswith(self._secret_prefixes)

    @cached_property
    def _secret_prefixes(self) -> tuple[str, ...]:
        return tuple(map(_as_prefix, self.secrets))

    @cached_property
    def _private_prefixes(self) -> tuple[str, ...]:
        above_working_folder = self.folders[0].parents
        own_folders = [folder for folder in self.own_folders if folder not in above_working_folder]
        return tuple(map(_as_prefix, (*self.secrets, *own_folders)))

    def _name(self, path: Path) -> str:
        return name_in(self.folders[0], path)

    def _always_ask(self, reason: str) -> Decision:
        """Return a question that neither an allow rule nor a hook can answer."""
        return Decision("ask", self.by_mode, reason, overrides_hook_allow=True)


def _as_prefix(path: str | Path) -> str:
    """Returns the path in a form in which it begins with every folder that holds it, in any letter case."""
    return fold_case(os.path.normcase(path)).rstrip(os.sep) + os.sep


def _first_covering(matchers: Iterable[RuleMatcher], paths: Sequence[Path]) -> RuleMatcher | None:
    for matcher in matchers:
        if any(matcher.covers(str(path), path.is_dir()) for path in paths):
            return matcher
    return None


def _hard_link_names(path: Path, restricted: Iterable[PathRules]) -> list[Path]:
    """Return the restricted names that the same file has, if it is a hard link."""
    names = [path_rules.covered_name_of(path) for path_rules in restricted]
    return [Path(name) for name in names if name]
