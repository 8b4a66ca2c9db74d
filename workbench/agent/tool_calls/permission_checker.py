"""Asks the policy about a call, with the run's current rules, mode and directory."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.agent.project.rule_loader import RuleLoader
from workbench.agent.project.toolset import Toolset
from workbench.agent.shell.session import ShellSession
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.checked_call import ValidCall, validate_call
from workbench.agent.tool_calls.results.writer import RefusedError
from workbench.core.decided_by import Decider
from workbench.core.messages import ToolCall
from workbench.core.rules import Rule
from workbench.core.tool import CallTargets
from workbench.policy.decision import Decision
from workbench.policy.path_access import PathPolicy
from workbench.policy.permissions import decide
from workbench.policy.rule_matching import matchers_of
from workbench.store.blobs import Blobs
from workbench.workspace.sensitive_paths import is_secret_file

_GO_ON = "Go on without it if you can, and say in your answer what could not be done."


@dataclass(frozen=True)
class PermissionChecker:
    journal: Journal
    rules: RuleLoader
    toolset: Toolset
    shell: ShellSession
    blobs: Blobs

    async def policy(self) -> PathPolicy:
        return await self.rules.policy(self.journal.summary.options)

    async def check(self, tool: str, targets: CallTargets, policy: PathPolicy | None = None) -> Decision:
        """Decides on a call by the run's policy, or by the one that is given."""
        policy = policy or await self.policy()
        if targets.command and targets.is_external:
            return await self._check_external_command(tool, targets, policy)
        if targets.command:
            directory = self.journal.transcript.current_directory(self.rules.working_folder)
            environment = await self.shell.describe_environment(policy, directory)
            return await asyncio.to_thread(decide, policy, tool, targets, environment)
        # Looking for the other names of a file can mean a walk through the folder.
        if policy.has_restrictions:
            decision = await asyncio.to_thread(decide, policy, tool, targets)
        else:
            decision = decide(policy, tool, targets)
        is_held_by_mode = decision.verdict != "allow" and decision.by == policy.by_mode
        if is_held_by_mode and not targets.writes and self._reads_only_what_workbench_named(targets):
            return Decision("allow", decision.by, "Workbench pointed the model to this.", read_only=True)
        return decision

    async def _check_external_command(self, tool: str, targets: CallTargets, policy: PathPolicy) -> Decision:
        if policy.mode == "auto":  # That mode allows only what the sandbox holds.
            policy = replace(policy, mode="edits")
        environment = await self.shell.describe_environment(policy, self.rules.working_folder)
        environment = replace(environment, has_sandbox=False)
        decision = await asyncio.to_thread(decide, policy, tool, targets, environment)
        if decision.verdict == "allow" and any(call.attributes for call in decision.git_calls):
            reason = "The agent's own git could print files that your rules keep it from reading."
            return Decision("ask", policy.by_mode, reason, overrides_hook_allow=True)
        return decision

    async def matches_rule(self, call: ToolCall, rule: str) -> bool:
        """Says whether the call matches the rule as it would a deny rule, for which any part is enough."""
        folder = self.rules.working_folder
        policy = await self.policy()
        matchers = matchers_of(Rule("deny", rule, "", str(folder)), policy.folders)
        targets = (await validate_call(call, self.toolset.tools[call.name], folder)).targets
        decision = await self.check(
            call.name, targets, replace(policy, mode="bypass", matchers=matchers, restrictions=frozenset())
        )
        return decision.verdict == "deny"

    async def refuse_if_denied_meanwhile(self, valid: ValidCall) -> None:
        """Raises RefusedError if a deny rule was added while the call waited for its approval."""
        decision = await self.check(valid.call.name, valid.targets)
        if is_denied_by_rule(decision):
            raise RefusedError(f"Denied. {decision.reason}", decision.by, "denied")

    def _reads_only_what_workbench_named(self, targets: CallTargets) -> bool:
        """Says whether the call reads only stored results that were too long, or files of loaded skills."""
        loaded = {Path(skill.directory).resolve() for skill in self.journal.transcript.pinned.skills.values()}
        installed = {skill.path.parent.resolve() for skill in self.toolset.definitions.skills.values()}
        skill_folders = loaded & installed

        def was_named(path: Path) -> bool:
            blob = path.parent.name + path.name
            if blob in self.journal.main_transcript.results.overflow_blobs:
                return path == Path(self.blobs.path_of(blob)).resolve()
            is_in_a_skill = any(path.is_relative_to(folder) for folder in skill_folders)
            return is_in_a_skill and not is_secret_file(str(path))

        return bool(targets.reads) and all(was_named(path) for path in targets.reads)


def is_denied_by_rule(decision: Decision) -> bool:
    return decision.verdict == "deny" and decision.by.kind == Decider.RULE


def refusal_for(decision: Decision, attended: bool) -> RefusedError | None:
    """Returns the refusal of a call that is denied, or that has to ask when nobody is there."""
    decided_by = decision.by
    if decision.verdict == "deny":
        text = f"Denied. {decision.reason} Do not try it another way. {_GO_ON}"
        return RefusedError(text, decided_by, "denied")
    if decision.verdict == "ask" and not attended:
        text = f"Denied: this needs the user's approval, and nobody is there to give it. {decision.reason}"
        return RefusedError(f"{text.strip()} {_GO_ON}", decided_by, "denied, nobody to ask")
    return None
