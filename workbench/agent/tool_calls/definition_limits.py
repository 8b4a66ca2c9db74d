"""Holds a call to the limits of the skills that are loaded, and of the subagent that makes it."""

from dataclasses import dataclass, replace

from workbench.agent.project.tool_filter import ToolFilter
from workbench.agent.tool_calls.checked_call import ValidCall
from workbench.agent.tool_calls.permission_checker import PermissionChecker
from workbench.agent.tool_calls.results.writer import RefusedError
from workbench.core.decided_by import DecidedBy, Decider
from workbench.core.tool import ActionTool
from workbench.policy.decision import Decision
from workbench.policy.rule_matching import RuleMatcher
from workbench.tools.mcp.deferred import DEFERRAL_TOOLS


@dataclass(frozen=True)
class DefinitionLimits:
    tool_filter: ToolFilter
    permissions: PermissionChecker

    @property
    def denies_instead_of_asking(self) -> bool:
        return any(limits.denies_instead_of_asking for limits in self.tool_filter.limits().values())

    async def apply_to(self, valid: ValidCall, decision: Decision) -> Decision:
        """Returns the decision, which may now ask. Raises RefusedError if a limit forbids the call."""
        for owner, rules in self.tool_filter.allowlists().items():
            if not await self._is_on_list(valid, rules):
                texts = dict.fromkeys(matcher.rule.text for matcher in rules)
                names = ", ".join(text for text in texts if text not in DEFERRAL_TOOLS)
                raise _refusal(owner, f"allows only {names}")

        for owner, limits in self.tool_filter.limits().items():
            for rule in limits.denied:
                # Unlike a bare deny rule, `Edit` names one tool here, and leaves Write and Bash.
                named = self.tool_filter.matchers_of("deny", [rule], owner)
                is_other_tool = all(
                    each.pattern is None and not each.names(valid.call.name) for each in named
                )
                if not is_other_tool and await self.permissions.matches_rule(valid.call, rule):
                    raise _refusal(owner, f"does not allow {rule}")
            if decision.verdict == "deny" or await self._only_reads(valid):
                continue
            if limits.is_read_only and not valid.targets.claims_to_read:
                raise _refusal(owner, "may only read")
            if limits.unasked is not None and decision.verdict == "allow":
                rules = self.tool_filter.matchers_of("allow", limits.unasked, owner)
                if not await self._is_on_list(valid, rules):
                    by = DecidedBy(Decider.ALLOWLIST, owner)
                    reason = f"The limits of {owner} do not cover this call."
                    decision = replace(decision, verdict="ask", by=by, reason=reason, rules=None)
        return decision

    async def _only_reads(self, valid: ValidCall) -> bool:
        if valid.targets.command is None:
            return isinstance(valid.tool, ActionTool) and valid.tool.read_only
        # Unlike bypass mode, plan mode finds out whether a command only reads.
        policy = replace(await self.permissions.policy(), mode="plan")
        return (await self.permissions.check(valid.call.name, valid.targets, policy)).read_only

    async def _is_on_list(self, valid: ValidCall, allowlist: list[RuleMatcher]) -> bool:
        rules = [rule for rule in allowlist if rule.is_for(valid.call.name)]
        if not rules:
            return False
        if any(rule.pattern is None for rule in rules):
            return True
        if valid.targets.subject:  # The policy below allows any skill and any subagent.
            return any(rule.matches(valid.targets.subject) for rule in rules)
        # Reads are checked here, since it also allows any read in the working folder.
        for path in valid.targets.reads:
            if not any(rule.covers(str(path), path.is_dir()) for rule in rules):
                return False
        policy = replace(
            await self.permissions.policy(), mode="ask", matchers=rules, restrictions=frozenset()
        )
        decision = await self.permissions.check(valid.call.name, valid.targets, policy)
        return decision.verdict == "allow"


def _refusal(owner: str, why: str) -> RefusedError:
    return RefusedError(f"Not run: {owner} {why}.", DecidedBy(Decider.ALLOWLIST, owner), "not allowed here")
