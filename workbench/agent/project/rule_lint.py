"""Warns of permission rules that can never match a call, since nothing else would show that."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from workbench.agent.project.rule_loader import RuleLoader
from workbench.agent.project.toolset import Toolset
from workbench.core.errors import ToolError
from workbench.core.options import Options
from workbench.core.rules import Rule, split_rule
from workbench.core.tool_names import mcp_name
from workbench.policy.path_access import PathPolicy
from workbench.policy.rule_matching import tool_matchers
from workbench.tools.builtin.skill import Skill
from workbench.util.lookalikes import first_difference, plain_spelling
from workbench.util.text import nearest, one_line
from workbench.workspace.paths import existing_spelling, name_in

_MAX_WARNINGS = 8
# These are tools of Claude Code, and only look like misspellings of ours.
_FOREIGN_TOOLS = ("NotebookRead", "TodoRead", "EnterPlanMode")


def lint_rules(rules: RuleLoader, policy: PathPolicy, toolset: Toolset, options: Options) -> list[str]:
    """Returns warnings on rules, and on the tools that skills, subagents and caps name. Reads the disk."""
    return list(islice(_warnings(rules, policy, toolset, options), _MAX_WARNINGS))


def invalid_allow_rules(rules: RuleLoader, policy: PathPolicy, options: Options) -> Iterator[str]:
    valid = {matcher.rule.text for matcher in policy.matchers}
    for source, permissions in rules.sources(options).items():
        for text in permissions.allow:
            if text not in valid:
                location = rules.describe_location(Rule("allow", text, source, ""))
                yield f"The allow rule {one_line(text)!r} {location} is not a valid rule, and is skipped."


def _warnings(rules: RuleLoader, policy: PathPolicy, toolset: Toolset, options: Options) -> Iterator[str]:
    tools = {*toolset.tools, Skill.name}
    # The tools of these MCP servers are not known yet.
    pending_servers = {mcp_name(server.name) for server in toolset.servers if server.state != "ready"}

    yield from invalid_allow_rules(rules, policy, options)
    for rule in dict.fromkeys(matcher.rule for matcher in policy.matchers):
        if problem := _problem_with(rule, tools, pending_servers) or _unseen_difference(rule, policy):
            yield f"The rule {one_line(rule.text)} {rules.describe_location(rule)} {problem}."
    for definition in (*toolset.definitions.skills.values(), *toolset.definitions.agents.values()):
        for text in definition.tools or definition.limits.unasked or ():
            if problem := _problem_with(Rule("allow", text, "", ""), tools, pending_servers):
                yield f"{definition.path}, line {definition.tools_line}: {one_line(text)} {problem}."
    for name in options.tool_caps.keys() - tools:
        if suggestion := nearest(name, tools):
            yield f"The cap on {name} fits no tool (did you mean {suggestion}?)."


def _problem_with(rule: Rule, tools: Collection[str], pending_servers: Collection[str]) -> str | None:
    """Says why the rule can match no call, or returns None if it can."""
    tool, specifier = split_rule(rule.text)
    is_mcp = tool.startswith("mcp__")
    if specifier and re.match(r"[^()]*\)[\s,]*[A-Z]\w*\(", specifier):
        return "is read as one rule; write each by itself"
    if specifier and is_mcp:
        return "fits no call: an MCP tool takes nothing in brackets"
    matchers = tool_matchers(rule, tool)
    if tool in tools or any(matcher.names(name) for matcher in matchers for name in tools):
        return None
    if is_mcp and pending_servers:
        server, _ = _split_mcp_name(tool)
        if mcp_name(server) in pending_servers or "*" in server:
            return None
    if suggestion := _suggest_tool(tool, tools, pending_servers):
        if specifier:
            suggestion += f"({one_line(specifier)})"
        return f"fits no tool (did you mean {suggestion}?)"
    # Allowing a tool that does not exist does no harm, but the user relies on a restriction.
    return None if rule.verdict == "allow" else "fits no tool"


def _unseen_difference(rule: Rule, policy: PathPolicy) -> str | None:
    """Names the character by which an allow rule misses what it looks like. Other rules match either way."""
    _, specifier = split_rule(rule.text)
    if rule.verdict != "allow" or not specifier:
        return None
    matcher = next(matcher for matcher in policy.matchers if matcher.rule == rule)
    unchecked = specifier
    if matcher.start:
        # A name without wildcards or slashes matches at any depth, so the top is only its likeliest place.
        is_anchored = matcher.glob.startswith("/")
        path = str(Path(matcher.start, "" if is_anchored else matcher.glob))
        with suppress(ToolError):
            real = existing_spelling(path, policy.folders[0])
            if real != path:
                name = name_in(policy.folders[0], Path(real))
                return f"does not match {name}, whose name has {first_difference(real, path)}"
        if os.path.lexists(path):
            unchecked = matcher.glob if is_anchored else ""
    plain = plain_spelling(unchecked)
    if plain == unchecked:
        return None
    return f"has {first_difference(unchecked, plain)}, so it does not match the same text typed plainly"


def _split_mcp_name(name: str) -> tuple[str, str]:
    """Returns the server's part and the tool's part of a name such as `mcp__github__get_issue`."""
    server, _, tool = name.removeprefix("mcp__").partition("__")
    return server, tool


def _suggest_tool(name: str, tools: Collection[str], pending_servers: Collection[str]) -> str | None:
    """Returns the tool that a misspelt name probably means."""
    tools_by_server: dict[str, list[str]] = {server.removeprefix("mcp__"): [] for server in pending_servers}
    for tool in tools:
        if tool.startswith("mcp__"):
            server, short_name = _split_mcp_name(tool)
            tools_by_server.setdefault(server, []).append(short_name)

    if name in _FOREIGN_TOOLS:
        return None
    if not name.startswith("mcp__"):
        return nearest(name, [*tools, *(f"mcp__{server}" for server in tools_by_server)])

    # The two parts are compared one by one, or all of a server's tools would seem alike.
    written_server, written_tool = _split_mcp_name(name)
    likely_server = nearest(written_server, tools_by_server)
    if likely_server is None:
        return None
    likely_tool = nearest(written_tool, tools_by_server[likely_server])
    if likely_server == written_server:
        return f"mcp__{likely_server}__{likely_tool}" if likely_tool else None
    if not written_tool:
        return f"mcp__{likely_server}"
    return f"mcp__{likely_server}__{likely_tool or written_tool}"
