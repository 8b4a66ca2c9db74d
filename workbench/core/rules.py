"""Permission rules as they are written: `Tool` or `Tool(specifier)`. What they match is in `policy`."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, ConfigDict
from pydantic.alias_generators import to_camel

from workbench.core.model import Frozen

Verdict = Literal["deny", "ask", "allow"]
# Where the user keeps a rule. A folder's own files can add more.
Scope = Literal["run", "folder", "everywhere"]

VERDICTS: tuple[Verdict, ...] = ("deny", "ask", "allow")
SCOPES: dict[Scope, str] = {
    "run": "for this run",
    "folder": "for this folder",
    "everywhere": "for every folder",
}

_RULE = re.compile(r"([\w*.-]+)(?:\((.*)\))?", re.DOTALL)


def split_rule(text: str) -> tuple[str, str | None]:
    """The tool, and the specifier if there is one. Raises ValueError."""
    if not (found := _RULE.fullmatch(text.strip())) or "\0" in text:
        raise ValueError(f"{text!r} is not a rule like Bash(make test), Read(.env) or WebFetch")
    tool, specifier = found[1], (found[2] or "").strip()
    if specifier in ("", "*"):
        return tool, None
    if tool == "WebFetch" and not re.fullmatch(r"domain:[^\s/]+", specifier):
        raise ValueError(f"{text!r} must name a domain, as in WebFetch(domain:example.com)")
    return tool, specifier


def _checked(text: str) -> str:
    split_rule(text)
    return text.strip()


RuleText = Annotated[str, AfterValidator(_checked)]


class Permissions(Frozen):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="allow")

    allow: tuple[RuleText, ...] = ()
    ask: tuple[RuleText, ...] = ()
    deny: tuple[RuleText, ...] = ()
    additional_directories: tuple[str, ...] = ()
    default_mode: str = ""


class Rule(NamedTuple):
    verdict: Verdict
    text: str
    # A scope, or the name of the folder's file that holds it.
    source: str
    # What a path that starts with one slash is relative to.
    base: str

    @property
    def origin(self) -> str:
        return origin_of(self.source)


def origin_of(source: str) -> str:
    return next((words for scope, words in SCOPES.items() if scope == source), f"in {source}")


def rules_of(permissions: Permissions, source: str, base: object) -> list[Rule]:
    return [
        Rule(verdict, text, source, str(base))
        for verdict in VERDICTS
        for text in getattr(permissions, verdict)
    ]
