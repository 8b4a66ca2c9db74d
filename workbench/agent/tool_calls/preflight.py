"""The checks that a call passes before anybody is asked: arguments, references, guards, hooks and rules."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from workbench.agent.project.hook_runner import HookResult, HookRunner
from workbench.agent.project.toolset import Toolset
from workbench.agent.state.journal import Journal
from workbench.agent.tool_calls.checked_call import CheckedCall, ValidCall, validate_call
from workbench.agent.tool_calls.definition_limits import DefinitionLimits
from workbench.agent.tool_calls.guard_runner import GuardRunner
from workbench.agent.tool_calls.permission_checker import PermissionChecker, is_denied_by_rule, refusal_for
from workbench.agent.tool_calls.repair import repair_call
from workbench.agent.tool_calls.results.references import find_references, replace_references
from workbench.agent.tool_calls.results.writer import RefusedError
from workbench.core.decided_by import BY_USER, DecidedBy, Decider
from workbench.core.errors import ToolError
from workbench.core.events import ApprovalRequested, CallRepaired, ReminderAdded
from workbench.core.messages import ToolCall
from workbench.core.rules import Restriction
from workbench.hooks.claude_format import call_fields
from workbench.policy.decision import Decision
from workbench.policy.guards import AttemptedCall
from workbench.policy.permissions import denial_of_tool
from workbench.store.blobs import Blobs
from workbench.tools.mcp.deferred import unwrap_call
from workbench.util.lookalikes import first_difference
from workbench.workspace.paths import existing_spelling

_FILE_NAME_REMINDER = "file name"


@dataclass(frozen=True)
class Preflight:
    """Each method is one step of the pipeline, and raises ToolError or RefusedError to end the call."""

    journal: Journal
    working_folder: Path
    toolset: Toolset
    limits: DefinitionLimits
    guards: GuardRunner
    hooks: HookRunner
    permissions: PermissionChecker
    blobs: Blobs
    attended: bool

    def repair(self, call: ToolCall) -> ToolCall:
        """Returns the call with the name and the arguments that it clearly means."""
        inner = unwrap_call(call, self.toolset.tools)
        repaired, repairs = repair_call(inner or call, self.toolset.tools)
        if inner:
            repairs.insert(0, f"it was made through {call.name}")
        if repairs:
            self._log_repair(repaired, repairs)
        return repaired

    def _log_repair(self, call: ToolCall, repairs: list[str]) -> None:
        self.journal.emit(
            CallRepaired(call_id=call.id, name=call.name, args=call.args, repairs=tuple(repairs))
        )

    async def check_arguments(self, call: ToolCall) -> ValidCall:
        if denial := denial_of_tool(await self.permissions.policy(), call.name):
            self.raise_if_refused(denial)
        request = self.journal.transcript.last_request
        tools = self.toolset.tools
        offered = [name for name in request.tools if name in tools] if request else []
        deferred = (request.deferred_tools or ()) if request else ()
        if call.name not in tools or (call.name not in offered and call.name not in deferred):
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(offered) or 'none'}.")
        if call.args is None:
            raise ToolError(
                "Not run: the arguments were cut off or are not one JSON object. "
                "Send the call again; if it was long, split it into smaller ones."
            )
        tool = tools[call.name]
        if tool.takes_values is None and find_references(call, tool, self.journal.main_transcript.results):
            # A reference is text until it is filled in, so the arguments are validated only after that.
            args = tool.params.model_construct()
            return ValidCall(call, tool, args, tool.targets(args, self.working_folder))
        return await validate_call(call, tool, self.working_folder)

    async def use_real_file_names(self, valid: ValidCall) -> ValidCall:
        """Replaces each path that does not exist by the one existing path that looks the same."""
        if valid.targets.named and all(path.exists() for path in valid.targets.named):
            return valid  # This spares most calls the way through a thread.
        args = dict(valid.call.args or {})
        repairs = []

        real_names: list[str] = []

        async def real_name(path: str) -> str:
            real = await asyncio.to_thread(existing_spelling, path, self.working_folder)
            if real != path:
                real_names.append(real)
                repairs.append(f"{path} was taken for {real}, which has {first_difference(real, path)}")
            return real

        for name in valid.tool.path_arguments:
            if isinstance(args.get(name), str):
                args[name] = await real_name(args[name])
            elif isinstance(args.get(name), list):
                args[name] = [await real_name(path) for path in args[name]]
        if not repairs:
            return valid
        call = valid.call.model_copy(update={"args": args})
        self._log_repair(call, repairs)
        state = "\n".join(real_names)
        if not self.journal.transcript.was_reminded(_FILE_NAME_REMINDER, state):
            text = f"{'; '.join(repairs)}. In a command, write the real name or use a wildcard."
            self.journal.emit(ReminderAdded(source=_FILE_NAME_REMINDER, text=text, state=state))
        return await validate_call(call, valid.tool, self.working_folder)

    def find_references(self, valid: ValidCall) -> dict[str, int]:
        """Maps each argument such as `$v3` to the number of the result that it refers to."""
        return find_references(valid.call, valid.tool, self.journal.main_transcript.results)

    async def run_guards(self, valid: ValidCall, references: Mapping[str, int]) -> None:
        known = self.journal.main_transcript.results.results
        unknown = [text for text, number in references.items() if number not in known]
        attempt = AttemptedCall(valid.call, valid.targets, unknown, valid.tool.definition)
        await self.guards.before_call(self.journal, attempt)

    async def fill_in_references(self, valid: ValidCall, references: Mapping[str, int]) -> ToolCall:
        if not references:
            return valid.call
        results = self.journal.main_transcript.results
        return await asyncio.to_thread(replace_references, valid.call, valid.tool, results, self.blobs)

    async def run_pre_tool_hooks(self, call: ToolCall) -> HookResult:
        hooked = await self.hooks.run_pre_tool_hooks(call, partial(self.permissions.matches_rule, call))
        self._raise_if_blocked(hooked)
        return hooked

    def _raise_if_blocked(self, hooked: HookResult) -> None:
        self.hooks.raise_if_halted()
        if hooked.effect.block:
            raise RefusedError(f"A hook denied this call: {hooked.effect.block}", hooked.decided_by, "denied")

    async def apply_rules(
        self, call: ToolCall, hooked: HookResult, references: Mapping[str, int]
    ) -> CheckedCall:
        """Decides on the call with the arguments that the hooks have left it."""
        sent = self.journal.transcript.open_calls[call.id]
        # The values of references are not logged a second time, so they alone are no alteration.
        was_repaired = not references and call.args != sent.args
        is_altered = was_repaired or hooked.effect.arguments != call.args
        call = call.model_copy(update={"args": hooked.effect.arguments})
        valid = await validate_call(call, self.toolset.tools[call.name], self.working_folder)
        decision = _combine_with_hooks(await self.permissions.check(call.name, valid.targets), hooked)
        decision = await self.limits.apply_to(valid, decision)
        if decision.verdict == "ask" and not valid.targets.leaves_plan:
            decision = await self._before_asking(call, decision)
        return CheckedCall(
            call, valid.tool, valid.args, valid.targets, decision, is_altered, tuple(references.values())
        )

    async def _before_asking(self, call: ToolCall, decision: Decision) -> Decision:
        """Lets a PermissionRequest hook answer in the user's place, and denies if nothing may ask."""
        if self.hooks.commands_for("PermissionRequest", call.name):
            matches_rule = partial(self.permissions.matches_rule, call)
            fields = call_fields(call, self.working_folder)
            hooked = await self.hooks.run_commands("PermissionRequest", call.name, matches_rule, **fields)
            self._raise_if_blocked(hooked)
            decision = _combine_with_hooks(decision, hooked)
        restrictions = (await self.permissions.policy()).restrictions
        never_asks = (
            Restriction.DENY_INSTEAD_OF_ASKING in restrictions or self.limits.denies_instead_of_asking
        )
        if decision.verdict == "ask" and never_asks:
            reason = f"It needs approval, and the settings say to deny such calls. {decision.reason}"
            return replace(decision, verdict="deny", reason=reason.strip())
        return decision

    def refuse_after_denial(self, checked: CheckedCall) -> None:
        """The model wrote this call in the belief that the earlier ones of its reply would be carried out."""
        tool = checked.tool
        has_effects = not checked.is_read_only or tool.starts_subagent or tool.ends_exchange
        if has_effects and self.journal.transcript.has_denied_call:
            text = (
                "Not run: the user denied an earlier call of this reply. Send it again if it still applies."
            )
            raise RefusedError(text, BY_USER, "not run, after your denial")

    async def check_user_call(self, call: ToolCall) -> CheckedCall:
        """Checks a call that the user made, such as a command typed after `!`. Only deny rules stop it."""
        valid = await validate_call(call, self.toolset.tools[call.name], self.working_folder)
        decision = await self.permissions.check(call.name, valid.targets)
        if not is_denied_by_rule(decision):
            user_call = self.journal.transcript.user_call
            asks = user_call is not None and user_call.asks
            decision = Decision("ask" if asks else "allow", BY_USER, read_only=decision.read_only)
        return CheckedCall(call, valid.tool, valid.args, valid.targets, decision)

    def require_permission(
        self, checked: CheckedCall, waiting_question: ApprovalRequested | None
    ) -> CheckedCall:
        """Refuses a denied call. One that was waiting before a restart asks again, even if it need not."""
        call_id = checked.call.id
        if checked.targets.is_opaque and call_id in self.journal.transcript.started_calls:
            # Its server was asking the user something when Workbench ended, and nothing may run twice.
            text = "Outcome unknown: the run was interrupted. Check its effect before you repeat it."
            raise RefusedError(text, DecidedBy(Decider.INTERRUPTION), "outcome unknown")
        was_waiting = (
            waiting_question is not None
            and call_id in waiting_question.call_ids
            and call_id not in self.journal.transcript.started_calls
        )
        if was_waiting and self.attended and checked.decision.verdict == "allow":
            asking = replace(checked.decision, verdict="ask", reason="This was waiting for you.", rules=None)
            return replace(checked, decision=asking)
        self.raise_if_refused(checked.decision)
        return checked

    def raise_if_refused(self, decision: Decision) -> None:
        if refusal := refusal_for(decision, self.attended):
            raise refusal


def _combine_with_hooks(decision: Decision, hooked: HookResult) -> Decision:
    """A hook can make any call ask, but can allow only one that asks merely because of the mode."""
    effect, by_hook = hooked.effect, hooked.decided_by
    if effect.ask and decision.verdict != "deny":
        return replace(decision, verdict="ask", by=by_hook, reason=effect.ask, rules=None)
    is_asked_by_mode = decision.verdict == "ask" and decision.by.kind == Decider.MODE
    if effect.allow is not None and is_asked_by_mode and not decision.overrides_hook_allow:
        return replace(decision, verdict="allow", by=by_hook, reason=effect.allow)
    return decision
