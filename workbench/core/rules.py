"""Permission rules as they are written: `Tool` or `Tool(specifier)`. What they match is in `policy`."""

import re
from enum import StrEnum
from typing import Literal, NamedTuple

from workbench.util.text import one_line

Verdict = Literal["deny", "ask", "allow"]
# Where the user keeps a rule. A project's own files can add more rules.
Scope = Literal["run", "folder", "everywhere"]

# The strictest comes first.
VERDICTS: tuple[Verdict, ...] = ("deny", "ask", "allow")
SCOPES: dict[Scope, str] = {
    "run": "for this run",
    "folder": "for this folder",
    "everywhere": "for every folder",
}


class Access(StrEnum):
    """A kind of thing that a tool does. The value names the rules that bind every tool which does it."""

    READ = "Read"
    WRITE = "Edit"
    RUN = "Bash"
    FETCH = "WebFetch"


# Two narrower rules about reading. They also bind a shell command that searches or lists files.
SEARCH_RULE = "Grep"
LIST_RULE = "Glob"

# The names whose specifier has a fixed meaning: a path, a command or a domain. This is the grammar of
# rules, not a list of tools. A new tool needs no entry, because it is bound by what its calls declare.
ACCESS_BY_RULE_NAME: dict[str, Access] = {
    "Read": Access.READ,
    SEARCH_RULE: Access.READ,
    LIST_RULE: Access.READ,
    "Edit": Access.WRITE,
    "MultiEdit": Access.WRITE,
    "Write": Access.WRITE,
    "NotebookEdit": Access.WRITE,
    "Bash": Access.RUN,
    "WebFetch": Access.FETCH,
}

# What Claude Code calls tools and subagents that have other names here.
TOOL_ALIASES = {"Agent": "Task", "AskUserQuestion": "AskUser", "KillBash": "KillShell"}
SUBAGENT_ALIASES = {"general-purpose": "general", "Explore": "explorer", "explore": "explorer"}


class Restriction(StrEnum):
    """A limit that a settings file puts on every mode, and that no rule can express."""

    NO_BYPASS_MODE = "no bypass mode"
    NO_AUTO_MODE = "no auto mode"
    NO_READS_OUTSIDE = "no reads outside the folders"
    NO_WRITES_OUTSIDE = "no writes outside the folders"
    DENY_INSTEAD_OF_ASKING = "deny instead of asking"
    ASK_OUTSIDE_SANDBOX = "ask outside the sandbox"
    DENY_OUTSIDE_SANDBOX = "deny outside the sandbox"


_RULE = re.compile(r"([\w*.-]+)(?:\((.*)\))?", re.DOTALL)
_MAX_QUOTED = 200


class Rule(NamedTuple):
    """One rule, with where it was written."""

    verdict: Verdict
    text: str
    # A scope, or the name of the project's file that holds the rule.
    source: str
    # The folder that a path with one leading slash is relative to.
    base: str

    @property
    def origin(self) -> str:
        return origin_of(self.source)


def origin_of(source: str) -> str:
    """Return the words that tell the user where a rule comes from, such as "for this run"."""
    for scope, words in SCOPES.items():
        if scope == source:
            return words
    return f"in {source}"


def split_rule(text: str) -> tuple[str, str | None]:
    """Return a rule's tool name, and its specifier if it has one. Raise ValueError for a malformed rule."""
    quoted = repr(text[:_MAX_QUOTED])
    match = _RULE.fullmatch(text.strip())
    if not match or "\0" in text:
        hint = _bracket_hint(text.strip())
        raise ValueError(f"{quoted} is not a rule like Bash(make test), Read(.env) or WebFetch{hint}")

    tool = TOOL_ALIASES.get(match[1], match[1])
    specifier = (match[2] or "").strip()
    if specifier in ("", "*"):
        return tool, None
    if tool == Access.FETCH and not re.fullmatch(r"domain:[^\s/]+", specifier):
        host = re.match(r"(?:domain: *)?(?:https?://)?([\w*-]+\.[\w.-]+)", specifier[:_MAX_QUOTED])
        example = host[1] if host else "example.com"
        raise ValueError(f"{quoted} must name a domain, as in WebFetch(domain:{example})")
    return tool, specifier


def _bracket_hint(text: str) -> str:
    """Suggest a correction for a rule whose bracket is missing or stands apart from the name."""
    match = re.fullmatch(r"([A-Z]\w*)[ :(]+([^()\0]+)\)?", text[:_MAX_QUOTED])
    if not match:
        return ""
    return f" (did you mean {match[1]}({one_line(match[2], _MAX_QUOTED)})?)"
