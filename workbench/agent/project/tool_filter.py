"""Decides which tools an agent is offered, and which calls its skills and its definition allow."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from workbench.agent.project.rule_loader import RuleLoader
from workbench.agent.project.toolset import Toolset
from workbench.agent.state.journal import Journal
from workbench.agent.state.transcript import Transcript
from workbench.core.events import CallLimits
from workbench.core.options import Options
from workbench.core.rules import Rule, Verdict
from workbench.core.tool import Tool
from workbench.policy.permissions import denial_of_tool
from workbench.policy.rule_matching import RuleMatcher, matchers_of
from workbench.tools.mcp.deferred import DEFERRAL_TOOLS

# A subagent can start subagents of its own, but those cannot.
MAX_SUBAGENT_DEPTH = 2


@dataclass(frozen=True)
class ToolFilter:
    journal: Journal
    toolset: Toolset
    rules: RuleLoader

    async def offered_tools(self, options: Options) -> list[Tool[Any]]:
        """Returns the tools for the agent's next request, which is made with those options."""
        policy = await self.rules.policy(self.journal.summary.options)
        allowlists = self.allowlists().values()
        denials = [
            matcher
            for owner, limits in self.limits().items()
            for matcher in self.matchers_of("deny", limits.denied, owner)
            if matcher.pattern is None
        ]
        depth = len(self._own_and_parent_transcripts()) - 1

        def is_offered(tool: Tool[Any]) -> bool:
            if tool.name in DEFERRAL_TOOLS or any(denial.names(tool.name) for denial in denials):
                return False
            if options.compact and not tool.is_core:
                return False
            if tool.only_in_mode not in (None, options.mode):
                return False
            if tool.is_main_only and depth > 0:
                return False
            if tool.starts_subagent and depth >= MAX_SUBAGENT_DEPTH:
                return False
            if denial_of_tool(policy, tool.name, tool.access):
                return False
            return all(any(rule.names(tool.name) for rule in rules) for rules in allowlists)

        return [tool for tool in self.toolset.tools.values() if is_offered(tool)]

    def allowlists(self) -> dict[str, list[RuleMatcher]]:
        """Returns the lists of allowed tools that bind the agent, by the skill or subagent that has each.

        A call has to match a rule of every list. A parent's lists bind its subagents too.
        """
        rule_texts: dict[str, tuple[str, ...]] = {}
        for transcript in self._own_and_parent_transcripts():
            for skill, allowed in transcript.pinned.allowed_tools.items():
                tools = self.toolset.tools.values()
                exempt = [tool.name for tool in tools if tool.is_allowed_in_every_skill]
                rule_texts[f"the skill {skill}"] = (*allowed, *exempt)
            if transcript.started_by and transcript.started_by.tools is not None:
                rule_texts[f"the subagent {transcript.started_by.kind}"] = transcript.started_by.tools

        return {
            owner: self.matchers_of("allow", (*texts, *DEFERRAL_TOOLS), owner)
            for owner, texts in rule_texts.items()
        }

    def limits(self) -> dict[str, CallLimits]:
        """Returns what else binds the agent, by the skill or subagent that says so."""
        limits: dict[str, CallLimits] = {}
        for transcript in self._own_and_parent_transcripts():
            limits |= {f"the skill {name}": each for name, each in transcript.pinned.limits.items()}
            if transcript.started_by and transcript.started_by.limits:
                limits[f"the subagent {transcript.started_by.kind}"] = transcript.started_by.limits
        return limits

    def matchers_of(self, verdict: Verdict, texts: Iterable[str], owner: str) -> list[RuleMatcher]:
        folder = self.rules.working_folder
        rules = [Rule(verdict, text, owner, str(folder)) for text in texts]
        return [matcher for rule in rules for matcher in matchers_of(rule, [folder])]

    def _own_and_parent_transcripts(self) -> list[Transcript]:
        transcripts = [self.journal.transcript]
        while started_by := transcripts[-1].started_by:
            transcripts.append(self.journal.main_transcript.of_agent(started_by.agent))
        return transcripts
