"""Puts the steps of the tool pipeline together for one agent."""

from collections.abc import Awaitable, Callable

from workbench.agent.context import ExchangeContext
from workbench.agent.project.tool_filter import ToolFilter
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.action_runner import ActionRunner
from workbench.agent.tool_calls.approval import Approvals
from workbench.agent.tool_calls.changes.command_preview import CommandPreviews
from workbench.agent.tool_calls.changes.edit_review import EditReview
from workbench.agent.tool_calls.checked_call import CheckedCall
from workbench.agent.tool_calls.definition_limits import DefinitionLimits
from workbench.agent.tool_calls.permission_checker import PermissionChecker
from workbench.agent.tool_calls.pipeline import ToolPipeline
from workbench.agent.tool_calls.post_tool_hooks import PostToolHooks
from workbench.agent.tool_calls.preflight import Preflight
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.agent.tool_calls.subfolder_instructions import SubfolderInstructions
from workbench.agent.tool_calls.tool_context import CallContext
from workbench.core.tool import SubagentSpec, ToolOutput
from workbench.policy.path_access import PathPolicy


def build_pipeline(
    exchange: ExchangeContext,
    journal: Journal,
    run_subagent: Callable[[str, SubagentSpec], Awaitable[ToolOutput]],
) -> ToolPipeline:
    """Returns the pipeline of the agent whose journal this is."""
    run, toolset, redact = exchange.run, exchange.toolset, exchange.redact
    services, questions, shell, checkpoints = run.services, run.questions, run.shell, run.checkpoints
    rules = exchange.project.rules
    folder = rules.working_folder
    blobs = services.store.blobs

    hooks = exchange.hooks.for_agent(journal)
    results = ResultWriter(journal, hooks, redact, blobs)
    permissions = PermissionChecker(journal, rules, toolset, shell, blobs)
    previews = CommandPreviews(journal, folder, services, shell, questions, permissions, checkpoints, results)
    approvals = Approvals(journal, questions, rules, permissions, previews, checkpoints)

    def create_context(checked: CheckedCall, policy: PathPolicy) -> CallContext:
        return CallContext(
            checked=checked,
            policy=policy,
            folder=folder,
            journal=journal,
            services=services,
            toolset=toolset,
            questions=questions,
            permissions=permissions,
            approvals=approvals,
            shell=shell,
            redact=redact,
            run_subagent=run_subagent,
        )

    preflight = Preflight(
        journal=journal,
        working_folder=folder,
        toolset=toolset,
        limits=DefinitionLimits(ToolFilter(journal, toolset, rules), permissions),
        guards=exchange.guards,
        hooks=hooks,
        permissions=permissions,
        blobs=blobs,
        attended=questions.attended,
    )
    return ToolPipeline(
        journal=journal,
        toolset=toolset,
        preflight=preflight,
        edit_review=EditReview(journal, folder, questions, permissions, checkpoints, results, blobs),
        approvals=approvals,
        actions=ActionRunner(journal, folder, permissions, results, run.cache, create_context),
        checkpoints=checkpoints,
        results=results,
        hooks=hooks,
        post_tool_hooks=PostToolHooks(journal, folder, hooks, permissions, checkpoints, blobs),
        subfolder_instructions=SubfolderInstructions(journal, exchange.project, redact),
    )
