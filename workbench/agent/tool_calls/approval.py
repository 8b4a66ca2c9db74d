"""Asks the user about a command or any other call that is not an edit, and acts on the answer."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.project.rule_loader import RuleLoader, store_permissions, stored_permissions
from workbench.agent.state.journal import Journal
from workbench.agent.state.questions import Questions
from workbench.agent.tool_calls.changes.command_preview import CommandPreviews
from workbench.agent.tool_calls.changes.result_text import denial_text, note_line, notes_metadata
from workbench.agent.tool_calls.changes.reviewed_changes import ReviewedChanges
from workbench.agent.tool_calls.checked_call import CheckedCall, validate_call
from workbench.agent.tool_calls.permission_checker import PermissionChecker
from workbench.agent.tool_calls.results.writer import RefusedError
from workbench.core.decided_by import BY_USER
from workbench.core.errors import SettingsError, ToolError
from workbench.core.events import ApprovalRequested, Notice, ReminderAdded
from workbench.core.proposals import ActionProposal, Answer
from workbench.core.rules import Scope
from workbench.core.tool import ActionTool
from workbench.policy.decision import Decision


@dataclass(frozen=True)
class Approvals:
    journal: Journal
    questions: Questions
    rules: RuleLoader
    permissions: PermissionChecker
    previews: CommandPreviews
    checkpoints: Checkpoints

    async def approve(self, checked: CheckedCall) -> CheckedCall | ReviewedChanges:
        """Returns the call to run or, if the user chose a preview, the changes that they reviewed.

        Raises RefusedError if the call is denied.
        """
        previewed = self.journal.transcript.previews
        preview_failure = ""
        while checked.decision.verdict == "ask" and checked.call.id not in previewed:
            checked, answer = await self._ask_about(checked, preview_failure)
            if answer.preview:
                try:
                    await self.previews.run(checked)
                except ToolError as error:  # The question comes back, and says why there is no preview.
                    preview_failure = str(error)
            else:
                checked = _approved_by_user(checked)
        if proposal := previewed.get(checked.call.id):
            assert proposal.rehearsal
            reviewed = await self.previews.review(checked, proposal)
            return reviewed or await self._to_run_for_real(checked, proposal.rehearsal.command)
        return checked

    async def _to_run_for_real(self, checked: CheckedCall, previewed_command: str) -> CheckedCall:
        assert checked.targets.command
        if previewed_command != checked.targets.command.text:  # The user's edit of it came before a restart.
            checked = await self._with_altered_argument(checked, "command", previewed_command)
        await self.permissions.refuse_if_denied_meanwhile(checked)
        return _approved_by_user(checked)

    async def ask(self, call_ids: tuple[str, ...], decision: Decision, proposal: ActionProposal) -> Answer:
        """Asks one question, and saves the offered rules if the user chooses to always allow."""
        rules = decision.rules or ()
        proposal = proposal.model_copy(update={"marks": decision.marks, "rules": rules})
        question = ApprovalRequested(
            call_ids=call_ids, reason=decision.reason, proposal=proposal, asked_by=str(decision.by)
        )
        answer = await self.questions.ask(self.journal, question)
        if answer.approved and answer.always == "run":
            allowed = self.journal.summary.options.allow
            self.journal.change_options(allow=tuple(dict.fromkeys((*allowed, *rules))))
        elif answer.approved and answer.always:
            try:
                await asyncio.to_thread(self._save_allow_rules, rules, answer.always)
            except SettingsError as error:
                self.journal.emit(Notice(text=f"The rule was not saved. {error}"))
        return answer

    def _save_allow_rules(self, rules: Sequence[str], scope: Scope) -> None:
        home, project = self.rules.home, self.rules.project
        stored = stored_permissions(home, project, scope)
        allow = tuple(dict.fromkeys((*stored.allow, *rules)))
        store_permissions(home, project, scope, stored.model_copy(update={"allow": allow}))

    async def _ask_about(self, checked: CheckedCall, preview_failure: str) -> tuple[CheckedCall, Answer]:
        """Returns the call as the user left it, and an answer that is an approval or asks for a preview."""
        tool = checked.tool
        assert isinstance(tool, ActionTool)
        proposal = tool.prepare(checked.args, checked.targets)
        if command := checked.targets.command:
            directory = self.journal.transcript.current_directory(self.rules.working_folder)
            no_preview = preview_failure or await self.previews.why_unavailable(command)
            proposal = proposal.model_copy(update={"directory": str(directory), "no_preview": no_preview})
        if not tool.read_only:
            self.checkpoints.warm_up()

        answer = await self.ask((checked.call.id,), checked.decision, proposal)
        if answer.is_denial:
            if proposal.about == "plan":
                text = _plan_not_accepted_text(answer)
            else:
                text = denial_text("The user denied this call, so it was not run.", answer.note)
            raise RefusedError(text, BY_USER, "denied", notes_metadata([answer.note]))
        if answer.note:
            self.journal.emit(ReminderAdded(source="note", text=f"{note_line(answer.note)} (on {tool.name})"))
        if proposal.alterable and answer.altered is not None and answer.altered != proposal.text:
            checked = await self._with_altered_argument(checked, proposal.alterable, answer.altered)
        await self.permissions.refuse_if_denied_meanwhile(checked)
        if answer.mode:
            self.journal.change_options(mode=answer.mode)
        return checked, answer

    async def _with_altered_argument(self, checked: CheckedCall, argument: str, text: str) -> CheckedCall:
        """What the user has typed needs no second approval, but deny rules hold for it too."""
        call = checked.call.model_copy(update={"args": (checked.call.args or {}) | {argument: text}})
        valid = await validate_call(call, checked.tool, self.rules.working_folder)
        preface = f"The user changed the {argument} to:\n{text}\n\n"
        decision = await self.permissions.check(call.name, valid.targets)
        if decision.verdict == "deny":
            reason = f"{preface}That was denied. {decision.reason}"
            raise RefusedError(reason, decision.by, "denied")
        # It runs where the user was told that it would.
        decision = replace(
            decision, verdict="ask", sandboxed=checked.decision.in_runs_sandbox, is_confined=False
        )
        return replace(
            checked,
            call=call,
            args=valid.args,
            targets=valid.targets,
            decision=decision,
            preface=preface,
            is_altered=True,
        )


def _plan_not_accepted_text(answer: Answer) -> str:
    paragraphs = ["The user did not accept the plan. Keep planning, and ask them if you are unsure why."]
    if answer.note:
        paragraphs.append(note_line(answer.note))
    if answer.altered:
        paragraphs.append(f"They changed it to:\n{answer.altered}")
    return "\n".join(paragraphs)


def _approved_by_user(checked: CheckedCall) -> CheckedCall:
    asked = checked.decision
    approved = Decision("allow", BY_USER, sandboxed=asked.in_runs_sandbox, git_calls=asked.git_calls)
    return replace(checked, decision=approved)
