"""Says what of a project's configuration is in force and what is not. It starts and runs nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.agent.project.project import Project
from workbench.agent.project.rule_lint import invalid_allow_rules
from workbench.agent.project.rule_loader import ProjectSettings
from workbench.config.hook_settings import TOOL_EVENTS, CommandHook, command_hooks
from workbench.config.settings_warnings import ignored_keys
from workbench.core.errors import SettingsError
from workbench.core.options import MODE_NAMES, Options
from workbench.core.rules import VERDICTS
from workbench.core.tool_names import BUILTIN_TOOLS
from workbench.hooks.command_hooks import effect_of_unsupported
from workbench.policy.path_access import PathPolicy
from workbench.system.user_code.files import python_files
from workbench.util.text import one_line, pluralize
from workbench.workspace.paths import name_in


class ReportLine(NamedTuple):
    is_in_force: bool
    text: str


def report_on(project: Project, options: Options) -> list[ReportLine]:
    """Reads the disk. Raises SettingsError if a part is so broken that a run would not start."""
    policy = project.rules.read(options)
    if project.rules.problem:
        raise SettingsError(project.rules.problem)
    lines = list(_on_instructions(project, policy))
    if project.trusted_config is None:
        files = pluralize(len(project.config.files), "file")
        lines.append(
            ReportLine(False, f"Its configuration of {files} is not trusted. --trust shows what it would do.")
        )
    else:
        lines += _on_settings(project)
    lines += [ReportLine(False, text) for text in invalid_allow_rules(project.rules, policy, options)]
    lines += [ReportLine(True, f"Restriction: {restriction}") for restriction in sorted(policy.restrictions)]
    return [*lines, *_on_hooks(project), *_on_servers(project), *_on_definitions(project, policy)]


def _on_instructions(project: Project, policy: PathPolicy) -> Iterator[ReportLine]:
    instructions = project.instructions(policy)
    for path in instructions.files:
        yield ReportLine(True, f"Instructions: {name_in(project.path, path)}")
    for rule in instructions.for_paths:
        patterns = one_line(", ".join(rule.patterns), 200)
        yield ReportLine(True, f"Instructions: {name_in(project.path, rule.path)}, for {patterns}")
    for problem in instructions.problems:
        yield ReportLine(False, problem)


def _on_settings(project: Project) -> Iterator[ReportLine]:
    for name, file in project.rules.project_files.items():
        settings = project.rules.project_settings[name]
        ignored = ignored_keys(file, ProjectSettings)
        if settings.model and not name.startswith(".workbench/"):
            ignored.append("model")
        default_mode = settings.permissions.default_mode
        if default_mode and MODE_NAMES.get(default_mode) in (None, "bypass"):
            ignored.append("permissions.defaultMode")
        counts = {verdict: len(getattr(settings.permissions, verdict)) for verdict in VERDICTS}
        obeyed = [pluralize(count, f"{verdict} rule") for verdict, count in counts.items() if count]
        obeyed += [key for key in file.content if key not in (*ignored, "$schema", "agent")]
        if obeyed:
            yield ReportLine(True, f"{name}: {', '.join(obeyed)}")
        if ignored:
            yield ReportLine(False, f"{name}: not supported, and ignored: {', '.join(ignored)}")
        if settings.agent:
            yield ReportLine(False, f"{name}: agent is not supported, so every call with an effect asks")


def _on_hooks(project: Project) -> Iterator[ReportLine]:
    is_disabled = any(settings.disable_all_hooks for _, settings in project.rules.all_settings())
    for name, settings in project.rules.project_settings.items():
        for hook in command_hooks(settings.hooks, name):
            label = f"Hook on {hook.event}: {one_line(hook.command)}"
            stand_in = effect_of_unsupported(hook)
            if is_disabled:
                yield ReportLine(False, f"{label}: disableAllHooks is set")
            elif not hook.problem and _fits_no_tool(hook, project):
                yield ReportLine(False, f"{label}: its matcher {hook.matcher} fits no tool")
            elif not hook.problem:
                yield ReportLine(True, label)
            elif stand_in.ask:
                yield ReportLine(False, f"{label}: {hook.problem}, so the calls that it matches ask")
            elif stand_in.block:
                yield ReportLine(False, f"{label}: {hook.problem}, so prompts are blocked")
            else:
                yield ReportLine(False, f"{label}: {hook.problem}")
    if project.trusted_config:
        for kind in ("hooks", "tools"):
            for path in project.trusted_config.python_in(kind):
                yield ReportLine(True, f"Python {kind}: {name_in(project.path, path)}")


def _fits_no_tool(hook: CommandHook, project: Project) -> bool:
    """The names of MCP and custom tools are not known without running something."""
    has_custom_tools = bool(project.config.python_in("tools") or python_files(project.home.config / "tools"))
    if hook.event not in TOOL_EVENTS or "mcp" in hook.matcher or has_custom_tools:
        return False
    return not any(hook.matches(name) for name in BUILTIN_TOOLS)


def _on_servers(project: Project) -> Iterator[ReportLine]:
    for name, server in project.mcp_servers().items():
        try:
            server.expanded(project.path)
            problem = "the settings switch it off" if server.disabled else ""
        except SettingsError as error:
            problem = str(error)
        yield ReportLine(not problem, f"MCP server {name}: {problem}".removesuffix(": "))


def _on_definitions(project: Project, policy: PathPolicy) -> Iterator[ReportLine]:
    definitions = project.definitions(policy)
    kinds = {"Skills": definitions.skills, "Commands": definitions.commands, "Subagents": definitions.agents}
    for kind, entries in kinds.items():
        names = []
        for name, definition in entries.items():
            if definition.is_for_model != definition.is_for_user and kind == "Skills":
                name += " (only for you)" if definition.is_for_user else " (only for the model)"
            if definition.is_from_project and (definition.is_for_model or definition.is_for_user):
                names.append(name)
        if names:
            yield ReportLine(True, f"{kind}: {', '.join(names)}")
    for definition in definitions.all:
        if definition.unsupported:
            keys = ", ".join(definition.unsupported)
            text = f"{name_in(project.path, definition.path)}: not supported: {keys}"
            if definition.limits.unasked == ():
                text += "; its calls with effects ask"
            yield ReportLine(False, text)
    for problem in definitions.problems:
        yield ReportLine(False, problem)
