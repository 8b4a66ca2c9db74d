"""The policy's answer about a call, and how the answers about its parts combine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.rules import VERDICTS, Verdict
from workbench.workspace.git.repository import Repository

_MAX_REASONS = 4


class GitCall(NamedTuple):
    """A place where a command calls git, with what is needed to run an isolated git there instead."""

    # Where the word `git` stands in the command.
    start: int
    end: int
    program: str
    repository: Repository
    # Lines of gitattributes that keep git from printing the files which may not be read.
    attributes: str


@dataclass(frozen=True)
class Decision:
    """Whether a call is allowed, denied or needs approval, and why."""

    verdict: Verdict
    by: DecidedBy
    reason: str = ""
    # The allow rules after which the call would not ask again. None when no rule can do that.
    rules: tuple[str, ...] | None = None
    # The spans of a command that need the user's answer.
    marks: tuple[tuple[int, int], ...] = ()
    sandboxed: bool = False
    # Whether the call is known to change nothing.
    read_only: bool = False
    # Whether the call asks even though a hook allows it.
    overrides_hook_allow: bool = False
    # Whether the sandbox is the read-only one, which holds nothing of the user's but the run's folders.
    is_confined: bool = False
    git_calls: tuple[GitCall, ...] = ()

    @property
    def in_runs_sandbox(self) -> bool:
        return self.sandboxed and not self.is_confined


def strictest(decisions: Iterable[Decision]) -> Decision:
    """Combine the decisions on the parts of a call into one, with the strictest of their verdicts."""
    decisions = list(decisions)
    verdict = min((decision.verdict for decision in decisions), key=VERDICTS.index)
    deciding = [decision for decision in decisions if decision.verdict == verdict]
    # A rule explains more than the mode does, so it is named first.
    deciding.sort(key=lambda decision: decision.by.kind is Decider.MODE)

    reasons = list(dict.fromkeys(decision.reason for decision in deciding if decision.reason))
    marks = {mark for decision in deciding for mark in decision.marks}
    return Decision(
        verdict,
        by=deciding[0].by,
        reason=" ".join(reasons[:_MAX_REASONS]),
        rules=_rules_to_allow_all(deciding),
        marks=tuple(sorted(marks)),
        read_only=all(decision.read_only for decision in decisions),
        overrides_hook_allow=any(
            decision.overrides_hook_allow or decision.by.kind is Decider.RULE for decision in deciding
        ),
    )


def _rules_to_allow_all(decisions: Sequence[Decision]) -> tuple[str, ...] | None:
    rules: list[str] = []
    for decision in decisions:
        if decision.rules is None:
            return None
        rules += decision.rules
    return tuple(dict.fromkeys(rules))
