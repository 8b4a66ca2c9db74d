"""The path that every tool call takes. `ToolPipeline._run_group` shows all of it, from top to bottom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.project.hook_runner import HookRunner
from workbench.agent.project.toolset import Toolset
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.action_runner import ActionRunner
from workbench.agent.tool_calls.approval import Approvals
from workbench.agent.tool_calls.changes.edit_review import EditReview
from workbench.agent.tool_calls.checked_call import ApprovedWork, CheckedCall
from workbench.agent.tool_calls.post_tool_hooks import PostToolHooks
from workbench.agent.tool_calls.preflight import Preflight
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.agent.tool_calls.subfolder_instructions import SubfolderInstructions
from workbench.core.decided_by import BY_VALIDATION
from workbench.core.events import ApprovalRequested, UserCalled
from workbench.core.events.calls import MentionId
from workbench.core.messages import ToolCall
from workbench.core.tool import ActionTool, EditTool
from workbench.util.tasks import in_slices, run_all


@dataclass(frozen=True)
class ToolPipeline:
    """Gives each of one agent's open calls exactly one result."""

    journal: Journal
    toolset: Toolset
    preflight: Preflight
    edit_review: EditReview
    approvals: Approvals
    actions: ActionRunner
    checkpoints: Checkpoints
    results: ResultWriter
    hooks: HookRunner
    post_tool_hooks: PostToolHooks
    subfolder_instructions: SubfolderInstructions

    async def run_open_calls(self, waiting_question: ApprovalRequested | None = None) -> None:
        """Runs the calls that have no result yet.

        `waiting_question` is one that a crash left unanswered. Its calls are checked and asked about again.
        """
        if waiting_question and waiting_question.agent != self.journal.agent:
            waiting_question = None
        self.post_tool_hooks.withhold_unchecked_results()
        repaired = [self.preflight.repair(call) for call in self.journal.transcript.open_calls.values()]
        for calls in self._groups(repaired):
            await self._run_group(calls, waiting_question)
        # A subagent that was waiting before a restart is left over if its call has now been refused.
        self.results.close_subagents("the call that started this subagent was not run", BY_VALIDATION)

    async def read_mention(self, tool_name: str, args: dict[str, Any], mention: MentionId) -> None:
        """Reads a file that a prompt names after `@`, under the same hooks and rules as the model's reads."""
        await self.run_user_call(tool_name, args, asks=False, mention=mention)

    async def run_user_call(
        self, tool_name: str, args: dict[str, Any], *, asks: bool, mention: MentionId | None = None
    ) -> None:
        """Runs a call that the user made, such as a command typed after `!`."""
        call = ToolCall(id=f"user-{self.journal.seq}", name=tool_name, args=args)
        self.journal.emit(UserCalled(call=call, asks=asks, mention=mention))
        await self.run_open_calls()

    async def _run_group(self, calls: Sequence[ToolCall], waiting_question: ApprovalRequested | None) -> None:
        preflight, results = self.preflight, self.results
        results.succeeded.clear()
        results.failed.clear()

        # Arguments, references, guards, pre_tool hooks and rules. Any of them can refuse the call.
        checked_calls: list[CheckedCall] = []
        async for call in in_slices(calls):
            with results.refusing_on_error(call):
                user_call = self.journal.transcript.user_call
                if user_call and user_call.mention:
                    hooked = await preflight.run_pre_tool_hooks(call)
                    checked = await preflight.apply_rules(call, hooked, references={})
                elif user_call:
                    checked = await preflight.check_user_call(call)
                else:
                    valid = await preflight.check_arguments(call)
                    valid = await preflight.use_real_file_names(valid)
                    references = preflight.find_references(valid)
                    await preflight.run_guards(valid, references)
                    filled_in = await preflight.fill_in_references(valid, references)
                    hooked = await preflight.run_pre_tool_hooks(filled_in)
                    checked = await preflight.apply_rules(filled_in, hooked, references)
                    preflight.refuse_after_denial(checked)
                checked_calls.append(preflight.require_permission(checked, waiting_question))

        # Prepare and approval. All edits of a group share one review.
        approved: list[ApprovedWork] = []
        if checked_calls and isinstance(checked_calls[0].tool, EditTool):
            if changes := await self.edit_review.review(checked_calls, waiting_question):
                approved.append(changes)
        else:
            for checked in checked_calls:
                with results.refusing_on_error(checked.call):
                    outcome = await self.approvals.approve(checked)
                    if isinstance(outcome, CheckedCall):
                        approved.append(self.actions.schedule(outcome, after=approved))
                    else:  # The user previewed the command, so only its changes are left to apply.
                        approved.append(outcome)

        # Checkpoint, apply, result, checkpoint.
        async def carry_out(work: ApprovedWork) -> None:
            expected = await work.expected_changes()
            if expected is None:
                await work.apply()
                return
            async with self.checkpoints.around(
                expected.call_ids,
                command=expected.command,
                named=expected.named_paths,
                writes=expected.writes,
            ):
                await work.apply()

        await run_all(*(carry_out(work) for work in approved))

        # PostToolUse hooks, and the instructions of the subfolders that the calls have entered.
        is_read_only = all(checked.is_read_only for checked in checked_calls)
        await self.post_tool_hooks.run(results, is_read_only=is_read_only)
        succeeded_ids = {call.id for call, _ in results.succeeded}
        await self.subfolder_instructions.add_for(
            [checked.targets for checked in checked_calls if checked.call.id in succeeded_ids]
        )
        self.hooks.raise_if_halted()

    def _groups(self, calls: Sequence[ToolCall]) -> Iterator[list[ToolCall]]:
        """Puts neighbouring reads together, and neighbouring edits. Any other call is a group by itself."""
        tools = self.toolset.tools

        def group_key(call: ToolCall) -> object:
            tool = tools.get(call.name)
            if isinstance(tool, EditTool):
                return "edit"
            if isinstance(tool, ActionTool) and tool.runs_beside_others(call.args or {}):
                return "read"
            return object()

        for _, group in groupby(calls, group_key):
            yield list(group)
