"""Who or what decided on a call. A result stores it as text, such as "rule:Bash(ls *)"."""

from enum import StrEnum
from typing import NamedTuple, Self


class Decider(StrEnum):
    USER = "user"
    RULE = "rule"
    MODE = "mode"
    HOOK = "hook"
    GUARD = "guard"
    # A skill's or a subagent's list of allowed tools.
    ALLOWLIST = "narrowing"
    TRUST = "trust"
    # An ACP agent ran the call without asking.
    AGENT = "agent"
    # The call could not run at all, for example because its arguments were wrong.
    VALIDATION = "validation"
    # The exchange ended before the call did.
    STOP = "stop"
    FAILURE = "failure"
    INTERRUPTION = "interruption"
    # The stored text is none of the above, as in an imported run.
    UNKNOWN = ""


class DecidedBy(NamedTuple):
    kind: Decider
    # The rule's text, or the name of the mode, the hook, the guard or the list's owner.
    name: str = ""

    def __str__(self) -> str:
        return ":".join(part for part in self if part)

    @classmethod
    def parse(cls, stored: str) -> Self:
        kind, _, name = stored.partition(":")
        try:
            return cls(Decider(kind), name)
        except ValueError:
            return cls(Decider.UNKNOWN, stored)


BY_USER = DecidedBy(Decider.USER)
BY_VALIDATION = DecidedBy(Decider.VALIDATION)
