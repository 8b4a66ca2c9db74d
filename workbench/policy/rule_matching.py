"""Compiles a written rule into matchers for tools, paths, commands and domains."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.errors import SettingsError
from workbench.core.rules import ACCESS_BY_RULE_NAME, SUBAGENT_ALIASES, TOOL_ALIASES, Access, Rule, split_rule
from workbench.core.tool_names import MCP_PREFIX, mcp_patterns
from workbench.policy.decision import Decision
from workbench.util import path_names
from workbench.util.lookalikes import plain_spelling

_GLOB_CHARACTER = re.compile(r"[*?\[\\]")
_VERBS = {"allow": "allows this", "ask": "asks about this", "deny": "denies this"}


class BadRuleError(SettingsError):
    """A rule cannot be compiled."""

    def __init__(self, rule: Rule, fault: str) -> None:
        super().__init__(f"The rule {rule.text} {rule.origin} {fault}; correct it.")
        self.fault = fault


@dataclass(frozen=True)
class RuleMatcher:
    """One compiled form of a rule. A rule has one for each way to spell its name and its path."""

    rule: Rule
    # The tool name in the rule, which may hold wildcards.
    tool: str
    # None matches every call of the tool.
    pattern: re.Pattern[str] | None
    # For a path: the file or folder that the pattern starts in, and the gitignore pattern from there.
    start: str = ""
    glob: str = ""
    # For a name whose specifier has no fixed meaning: the specifier read as a path, for calls that have one.
    path_matchers: tuple["RuleMatcher", ...] = ()

    @property
    def by(self) -> DecidedBy:
        return DecidedBy(Decider.RULE, self.rule.text)

    @property
    def reason(self) -> str:
        return f"The rule {self.rule.text} {self.rule.origin} {_VERBS[self.rule.verdict]}."

    @property
    def decision(self) -> Decision:
        """The decision on a call that this rule matches."""
        return Decision(self.rule.verdict, self.by, self.reason)

    def names(self, tool: str) -> bool:
        """Return whether the rule names the tool: exactly, by a wildcard, or by its MCP server."""
        is_whole_server = self.tool.count("__") == 1 and tool.startswith(f"{self.tool}__")
        return is_whole_server or fnmatchcase(tool, self.tool)

    def is_for(self, tool: str, access: Access | None = None) -> bool:
        """Return whether the rule binds the tool, by its name or by the access that the tool declares.

        If no access is given, a name that rules know stands for its usual access.
        """
        access = access or ACCESS_BY_RULE_NAME.get(tool)
        return self.tool == access or self.names(tool)

    def matches(self, text: str) -> bool:
        """Return whether the specifier matches a command, a domain, or a skill's or subagent's name."""
        if self.pattern is None or self.pattern.fullmatch(text):
            return True
        # A restriction holds for what looks the same too. A permission is never stretched.
        if self.rule.verdict == "allow" or text.isascii():
            return False
        return self.pattern.fullmatch(plain_spelling(text)) is not None

    def covers(self, path: str, is_folder: bool = False) -> bool:
        """Return whether the specifier matches a path. A folder counts if all that could lie in it does."""
        if self.path_matchers:
            return any(matcher.covers(path, is_folder) for matcher in self.path_matchers)
        path = path_names.without_stream(path.replace(os.sep, "/"))
        # No file is named NUL, so only a pattern that takes any name matches it.
        return self.matches(path) or (is_folder and self.matches(f"{path}/\0"))

    def with_path(self, start: str, glob: str) -> "RuleMatcher":
        """Return a matcher of the same rule for another path pattern."""
        return RuleMatcher(self.rule, self.tool, _path_pattern(self.rule, start, glob), start, glob)


def matchers_of(rule: Rule, folders: Sequence[Path]) -> list[RuleMatcher]:
    """Compile a rule, or raise BadRuleError. `folders` are the working folder and those added to it."""
    try:
        tool, specifier = split_rule(rule.text)
    except ValueError:  # This is an allow rule of a settings file, or one that another release stored.
        if rule.verdict == "allow":
            return []
        raise BadRuleError(rule, "cannot be understood") from None
    if specifier is None:
        return tool_matchers(rule, tool)

    access = ACCESS_BY_RULE_NAME.get(tool)
    if access is Access.WRITE and rule.verdict != "allow":
        tool = Access.WRITE.value  # Otherwise another tool could do what `Write(x)` is meant to prevent.
    matchers: list[RuleMatcher] = []
    try:
        spellings = _spellings(rule, specifier)
        if tool == TOOL_ALIASES["Agent"] and specifier in SUBAGENT_ALIASES:
            spellings.append(SUBAGENT_ALIASES[specifier])
        for spelling in spellings:
            matchers += _specifier_matchers(rule, tool, access, spelling, folders)
    except (ValueError, re.error):
        expected = "domain" if access is Access.FETCH else "path pattern"
        raise BadRuleError(rule, f"is no valid {expected}") from None
    return matchers


def tool_matchers(rule: Rule, tool: str) -> list[RuleMatcher]:
    """Return matchers for every call of the tool, whatever its arguments."""
    if not tool.startswith(MCP_PREFIX):
        return [RuleMatcher(rule, tool, None)]
    names = mcp_patterns(tool, include_similar=rule.verdict != "allow")
    return [RuleMatcher(rule, name, None) for name in names]


def escape_glob(path: str) -> str:
    """Return a gitignore pattern that matches this very path."""
    if path_names.IS_WINDOWS:  # There a backslash separates folders, and no name holds a star.
        # So a bracket cannot be escaped, and is put into a class, which pathspec needs to have two members.
        return path.replace("\\", "/").replace("[", "[*[]")
    return _GLOB_CHARACTER.sub(r"\\\g<0>", path)


def _spellings(rule: Rule, specifier: str) -> list[str]:
    """Return the specifier, and for a deny or ask rule also the spellings that look the same."""
    if rule.verdict == "allow" or specifier.isascii():
        return [specifier]
    # Text that is copied from a web page brings no-break spaces.
    texts = [specifier, specifier.replace("\xa0", " "), plain_spelling(specifier) or specifier]
    # macOS stores accents apart from their letters.
    texts += [unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD")]
    # Under a locale that is not UTF-8, the names that a search meets are decoded differently.
    texts += [os.fsdecode(text.encode(errors="surrogateescape")) for text in texts]
    return list(dict.fromkeys(texts))


def _specifier_matchers(
    rule: Rule, tool: str, access: Access | None, specifier: str, folders: Sequence[Path]
) -> list[RuleMatcher]:
    if access in (Access.READ, Access.WRITE):
        return _path_matchers(rule, tool, specifier, folders)
    if access is Access.FETCH:
        return [RuleMatcher(rule, tool, _domain_pattern(specifier))]

    pattern = _command_pattern(specifier)
    if access is Access.RUN or "*" in tool:
        return [RuleMatcher(rule, tool, pattern)]
    # Only a call shows whether this tool's specifier means a path, so it is compiled as one too.
    try:
        path_matchers = tuple(_path_matchers(rule, tool, specifier, folders))
    except (ValueError, re.error):
        path_matchers = ()
    return [RuleMatcher(rule, tool, pattern, path_matchers=path_matchers)]


def _wildcard_pattern(text: str, ending: str = "") -> re.Pattern[str]:
    """Compile text in which `*` stands for anything and `\\*` for a star. `ending` is a regex."""
    first, *rest = [re.escape(piece.replace("\\*", "*")) for piece in re.split(r"(?<!\\)\*+", text)]
    expression = first
    if rest:
        *inner, last = rest
        # Taking each inner piece at its first place keeps many stars from backtracking.
        expression += "".join(f"(?>.*?{piece})" for piece in inner)
        expression += f".*{last}"
    return re.compile(expression + ending, re.DOTALL)


def _domain_pattern(specifier: str) -> re.Pattern[str]:
    domain = specifier.removeprefix("domain:").lower().rstrip(".")
    if not domain.isascii():
        domain = domain.encode("idna", "strict").decode()
    return _wildcard_pattern(domain)


def _command_pattern(specifier: str) -> re.Pattern[str]:
    """Compile a command's specifier. A closing ` *` or `:*` also matches the command without arguments."""
    if specifier.endswith(":*"):
        return _wildcard_pattern(specifier[:-2].rstrip(), ending="(?:[ :].*)?")
    if specifier.endswith(" *"):
        return _wildcard_pattern(specifier[:-2].rstrip(), ending="(?: .*)?")
    return _wildcard_pattern(specifier)


def _path_matchers(rule: Rule, tool: str, specifier: str, folders: Sequence[Path]) -> list[RuleMatcher]:
    return [
        RuleMatcher(rule, tool, _path_pattern(rule, start, glob), start, glob)
        for start, glob in _starts_and_globs(rule, specifier, folders)
    ]


def _starts_and_globs(rule: Rule, specifier: str, folders: Sequence[Path]) -> set[tuple[str, str]]:
    """Return each place where a path pattern starts, with what is left of the pattern from there."""
    found = _starts_and_globs_as_written(rule, specifier, folders)
    # `/c/Users` is a path in the project, but Git's bash prints a drive like that, so a restriction is both.
    if path_names.IS_WINDOWS and rule.verdict != "allow" and re.match(r"/[a-zA-Z]/", specifier):
        found |= _starts_and_globs_as_written(rule, f"/{specifier}", folders)
    return found


def _starts_and_globs_as_written(rule: Rule, specifier: str, folders: Sequence[Path]) -> set[tuple[str, str]]:
    working_folder = folders[0]
    drive = ""
    if path_names.IS_WINDOWS:
        drive, specifier = path_names.split_windows_rule(specifier)
    if drive:
        base, pattern = drive, specifier
    elif specifier.startswith("//"):
        base, pattern = "/", specifier[1:]
    elif specifier == "~" or specifier.startswith("~/"):
        base, pattern = str(Path.home()), specifier[1:]
    elif specifier.startswith("/"):
        base, pattern = rule.base, specifier
    elif "/" in specifier.rstrip("/") or specifier.rstrip("/") in (".", ".."):
        base, pattern = str(working_folder), specifier
    elif rule.verdict == "allow":  # A bare name matches at any depth.
        return {(str(working_folder), specifier)}
    else:  # In a deny or ask rule it matches in the added folders too.
        return {(str(folder), specifier) for folder in folders}

    literal_names, glob = _split_at_first_wildcard(pattern)
    start = os.path.normpath(os.path.join(base, *literal_names))
    if rule.verdict == "allow" and Path(start).is_relative_to(working_folder):
        # A link in the folder must not stretch what an allow rule covers.
        return {(start, glob)}
    return {(start, glob), (os.path.realpath(start), glob)}


def _split_at_first_wildcard(pattern: str) -> tuple[list[str], str]:
    """Return the literal names that a pattern begins with, and the rest as an anchored pattern or ""."""
    names = pattern.strip("/").split("/")
    for index, name in enumerate(names):
        if _GLOB_CHARACTER.search(name):
            return names[:index], "/" + "/".join(names[index:])
    return names, ""


def _path_pattern(rule: Rule, start: str, glob: str) -> re.Pattern[str]:
    """Compile a gitignore pattern under `start` into a regular expression for absolute paths."""
    from pathspec import GitIgnoreSpec

    prefix = re.escape(start.replace(os.sep, "/").rstrip("/"))
    if not prefix and path_names.IS_WINDOWS:
        prefix = "(?:[A-Za-z]:|/)"  # The root stands for every drive and share.
    # A restriction holds in any letter case. A permission is never stretched, since some disks do differ.
    flags = re.DOTALL
    if path_names.IGNORES_CASE and rule.verdict != "allow":
        flags |= re.IGNORECASE
    if not glob:
        return re.compile(f"{prefix}(?:/.*)?", flags)

    line = glob
    if line.startswith(("!", "#")):  # In a rule these are neither a negation nor a comment.
        line = f"\\{line}"
    (pattern,) = GitIgnoreSpec.from_lines([line]).patterns
    if not pattern.regex:
        raise ValueError(glob)
    expression = pattern.regex.pattern
    if expression.startswith("^"):
        expression = expression[1:]
    else:
        expression = f".*?{expression}"
    return re.compile(f"{prefix}/(?:{expression}).*", flags)
