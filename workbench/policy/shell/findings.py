"""Collects what the checks find out about a command."""

from dataclasses import dataclass, field, replace

from workbench.core.decided_by import DecidedBy
from workbench.policy.decision import Decision, GitCall
from workbench.policy.shell.parser import Span


@dataclass
class Findings:
    # What a decision records as its cause when no rule made it.
    by_mode: DecidedBy
    # The stretch of the command that is being checked. It is highlighted if it causes a question.
    span: Span = (0, 0)

    # Decisions that deny, or that ask even if the command would run in the sandbox.
    restrictions: list[Decision] = field(default_factory=list)
    # Decisions that ask unless the command runs in the sandbox.
    doubts: list[Decision] = field(default_factory=list)
    # Decisions that allow.
    permissions: list[Decision] = field(default_factory=list)

    is_read_only: bool = True
    # Whether it works in the read-only sandbox, which holds only the system's programs and the run's folders.
    fits_read_only_sandbox: bool = True
    # Whether the run's sandbox would block something that a restriction asks the user about.
    is_blocked_by_sandbox: bool = False

    # The calls of git that can be isolated, and the reasons why others cannot.
    git_calls: list[GitCall] = field(default_factory=list)
    git_problems: list[str] = field(default_factory=list)

    @property
    def decisions(self) -> list[Decision]:
        return [*self.restrictions, *self.doubts, *self.permissions]

    def add_permission(self, decision: Decision) -> None:
        self.permissions.append(decision)

    def add_restriction(self, decision: Decision) -> None:
        self.restrictions.append(replace(decision, marks=(self.span,)))

    def add_doubt(self, reason: str, suggested_rules: tuple[str, ...] | None = None) -> None:
        """Records that the command may do something that the checks cannot see."""
        self.is_read_only = False
        self.doubts.append(Decision("ask", self.by_mode, reason, suggested_rules, marks=(self.span,)))

    def add_path_decision(self, decision: Decision | None) -> None:
        """Records what the path policy says about a path that the command uses."""
        if decision is None:
            return
        if decision.verdict == "allow":
            self.add_permission(decision)
        elif decision.rules is None:  # No allow rule could lift it, so the sandbox does not either.
            self.add_restriction(decision)
            self.is_blocked_by_sandbox = True
        else:
            self.doubts.append(replace(decision, marks=(self.span,)))
