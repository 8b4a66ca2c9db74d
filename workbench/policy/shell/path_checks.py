"""Applies the path policy to the files that a command is seen to read or write."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from workbench.core.decided_by import Decider
from workbench.policy.path_access import PathPolicy
from workbench.policy.shell.findings import Findings
from workbench.policy.shell.parser import SimpleCommand
from workbench.policy.shell.read_only_programs import ReadOnlyAccess, paths_in_revisions
from workbench.policy.shell.writing_programs import (
    deleted_by_find,
    relocated_by,
    removed_by,
    sources_and_target,
    written_by,
)
from workbench.util.text import one_line
from workbench.workspace.git.repository import find_repository
from workbench.workspace.paths import depends_on_the_process, name_in, resolve, written_as
from workbench.workspace.search.list_files import list_files
from workbench.workspace.sensitive_paths import TooManyFilesError, scan

_MAX_SCANNED = 200_000
_MAX_PATH_LENGTH = 4095
_STANDARD_DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/stdin")
# The sandbox has its own copy of these folders.
_TEMPORARY_FOLDERS = ("/tmp/", "/var/tmp/")
_SEARCH_PROGRAMS = ("grep", "egrep", "rg")
_RIPGREP_IGNORE_FILES = (".ignore", ".rgignore")


class _PathArgument(NamedTuple):
    # Both are absolute. Links are followed in the first and not in the second. Rules apply to both.
    real: Path
    written: Path


class PathChecker:
    """Checks the paths of one command line, and adds what it finds to `findings`."""

    def __init__(self, policy: PathPolicy, findings: Findings, is_sandboxed: bool) -> None:
        self._policy = policy
        self._findings = findings
        self._is_sandboxed = is_sandboxed

    def note_access(self, path: Path) -> None:
        """Records that the command needs a path, which the read-only sandbox may lack."""
        if not self._policy.folder_of(path):
            self._findings.fits_read_only_sandbox = False

    def check_redirects(self, command: SimpleCommand, directory: Path) -> None:
        for path in self._resolve([word.value for word in command.reads], directory):
            self._findings.add_path_decision(self._policy.on_reading("Read", path.real, [path.written]))
        for path in self._resolve([word.value for word in command.writes], directory):
            self._findings.is_read_only = False
            decision = self._policy.on_writing("Edit", path.real, [path.written])
            if not decision.reason:
                decision = replace(decision, reason=f"It writes to {self._display_name(path.real)}.")
            self._findings.add_path_decision(decision)

    def check_read_only_command(
        self, program: str, access: ReadOnlyAccess, directory: Path, has_allow_rule: bool
    ) -> None:
        """Checks a command of which everything that it reads is known."""
        if access.describes_system:
            self._findings.fits_read_only_sandbox = False
        files = self._resolve(access.files, directory)
        for path in files:
            self._check_read(path.real, path.written)
            if access.is_recursive and path.real.is_dir():
                self._check_search(path.real, access)

        listed = [path.real for path in (*files, *self._resolve(access.names, directory))]
        if program == "git":
            listed.append(directory)
        for real_path in listed:
            self._check_listing(real_path, has_allow_rule)

    def check_other_command(self, command: Sequence[str], directory: Path) -> None:
        """Checks a command that may do anything, as far as its arguments show which files it uses."""
        for path in self._resolve(_possible_paths_in(command), directory):
            if os.path.lexists(path.real):
                self._check_read(path.real, path.written)
                if command[0] in _SEARCH_PROGRAMS and os.path.isdir(path.real):
                    self._check_search(path.real, ReadOnlyAccess())
        for path in self._resolve(written_by(command), directory):
            self._check_write(path.real, path.written)
        if not self._is_sandboxed:  # In the sandbox, these operations fail on a protected file.
            self._check_folder_operations(command, directory)

    def _display_name(self, path: Path) -> str:
        return name_in(self._policy.folders[0], path)

    def _resolve(self, names: Sequence[str], directory: Path) -> list[_PathArgument]:
        """Resolves the paths that rules apply to, and records that the command needs them."""
        paths = []
        for name in dict.fromkeys(names):
            path = _PathArgument(resolve(name, directory), written_as(name, directory))
            if name in _STANDARD_DEVICES or self._is_private_to_sandbox(name, path.real):
                continue
            self.note_access(path.real)
            self.note_access(path.written)
            if depends_on_the_process(directory / os.path.expanduser(name)):
                self._findings.add_doubt(f"Workbench cannot tell where {one_line(name, 40)} leads.")
            paths.append(path)
        return paths

    def _is_private_to_sandbox(self, name: str, real_path: Path) -> bool:
        is_temporary = f"{real_path}/".startswith(_TEMPORARY_FOLDERS) and ".." not in name
        return self._is_sandboxed and is_temporary and not self._policy.folder_of(real_path)

    def _check_read(self, path: Path, *other_names: Path) -> None:
        self._findings.add_path_decision(self._policy.restriction_on_reading("Read", path, other_names))

    def _check_write(self, path: Path, *other_names: Path) -> None:
        self._findings.add_path_decision(self._policy.restriction_on_writing("Edit", path, other_names))

    def _check_listing(self, path: Path, has_allow_rule: bool) -> None:
        """Checks that the command may learn that a path exists and, for a folder, what is in it."""
        decision = self._policy.on_reading("Glob", path)
        is_decided_by_rule = decision.by.kind is Decider.RULE
        if not is_decided_by_rule and self._policy.folder_of(path) and not path.is_dir():
            return  # A file may hold secrets, but its name is not one.
        if has_allow_rule and decision.rules:
            return  # An allow rule on the path would settle it, and so does the one on the command.
        self._findings.add_path_decision(decision)

    def _check_search(self, root: Path, access: ReadOnlyAccess) -> None:
        """Checks a command that reads the files under a folder."""
        has_deny_rule = any(self._policy.rules("deny", "Read"))
        if not has_deny_rule:
            if self._is_sandboxed:
                return
            if not self._policy.folder_of(root):
                self._findings.add_doubt(f"It reads everything under {root}, which may hold secrets.")
                return
            if self._policy.mode == "bypass":
                return
        try:
            self._check_searched_files(root, access, has_deny_rule)
        except TooManyFilesError as error:
            self._findings.add_doubt(str(error))

    def _check_searched_files(self, root: Path, access: ReadOnlyAccess, has_deny_rule: bool) -> None:
        for path in _files_searched(root, access):
            if not self._policy.is_unreadable(path) or not access.may_read(os.path.relpath(path, root)):
                continue
            decision = self._policy.restriction_on_reading("Grep", Path(path))
            if decision is None:
                continue
            # The sandbox hides the file, so there is no need to ask about it there.
            if decision.verdict == "deny" or not self._is_sandboxed:
                advice = f"It would read {self._display_name(Path(path))}, which Grep leaves out."
                self._findings.add_path_decision(replace(decision, reason=f"{decision.reason} {advice}"))
            if decision.verdict == "deny" or not has_deny_rule:
                return  # No later file can make the verdict stricter.

    def _check_folder_operations(self, command: Sequence[str], directory: Path) -> None:
        """Checks the files that go along when a folder is moved, copied or removed."""
        unreadable = self._policy.restricted["Read"]
        unwritable = self._policy.restricted["Edit"]
        for source in self._resolve(relocated_by(command), directory):
            if not source.real.is_dir() or not source.real.name:
                continue
            for path in unreadable.covered_under(source.real):
                if unreadable.is_lifted_by_renaming(source.real, path):
                    self._check_read(path)
                    break
        if unwritable.rules:
            for path in _new_paths_of(command, directory, unwritable.starts):
                self._check_write(path)
        for folder in self._resolve(removed_by(command), directory):
            if folder.real.is_dir() and (inner := next(unwritable.covered_under(folder.real), None)):
                self._check_write(inner)
        searched, name_pattern = deleted_by_find(command)
        for folder in self._resolve(searched, directory):
            for path in unwritable.covered_under(folder.real):
                if fnmatchcase(path.name.lower(), name_pattern):
                    self._check_write(path)
                    break


def _new_paths_of(arguments: Sequence[str], directory: Path, starts: Sequence[str]) -> Iterator[Path]:
    """Yields what a move or a copy creates: a name in the target folder, and any of `starts` under that."""
    sources, targets = relocated_by(arguments), sources_and_target(arguments)[1]
    if not sources or not targets:
        return
    target = resolve(targets[0], directory)
    for source in (written_as(name, directory) for name in sources):
        new_path = target / source.name if target.is_dir() else target
        yield new_path
        for start in map(Path, starts):
            if start.is_relative_to(new_path) and os.path.lexists(source / start.relative_to(new_path)):
                yield start


def _possible_paths_in(command: Sequence[str]) -> list[str]:
    """Returns the arguments as paths, which includes the `x` of `--file=x` and of `@x`."""
    names = [argument.rpartition("=")[2].removeprefix("@") for argument in command[1:]]
    if command[0] == "git":
        names += paths_in_revisions(names)
    return [name for name in names if 0 < len(name) <= _MAX_PATH_LENGTH]


def _files_searched(root: Path, access: ReadOnlyAccess) -> Iterator[str]:
    """Yields the files that a search of a folder goes through. Raises TooManyFilesError."""
    if not access.reads_ignored_files and find_repository(root):
        names = list(list_files(root))
        if not _has_ripgrep_ignore_files(root, names):
            for name in names:
                yield os.path.join(root, name)
            return
    for entry in scan(root, lambda _: True, _MAX_SCANNED):
        if entry.is_file():
            yield entry.path


def _has_ripgrep_ignore_files(root: Path, names: Sequence[str]) -> bool:
    """Says whether there is a file that can make ripgrep search what git ignores."""
    folders = {root, *root.parents}
    for subfolder in {os.path.dirname(name) for name in names}:
        folders.add(root / subfolder)
        folders.update((root / subfolder).parents)
    for folder in folders:
        if any(os.path.lexists(folder / name) for name in _RIPGREP_IGNORE_FILES):
            return True
    return False
