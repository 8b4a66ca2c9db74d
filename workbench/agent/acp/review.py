"""Turns what an agent has left in its overlay into one review, applies what is kept, and empties it."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from workbench.agent.acp.agent_tool import AgentTool, AnyArguments
from workbench.agent.acp.layer import AgentLayer, LayerInfo, count_undos
from workbench.agent.acp.merge import LayerMerge, read_effects
from workbench.agent.context import ExchangeContext
from workbench.agent.tool_calls.changes.layer_choices import (
    changed_on_disk,
    choices_by_name,
    store_chosen_contents,
)
from workbench.agent.tool_calls.changes.result_text import describe_layer_review, note_line
from workbench.agent.tool_calls.changes.reviewed_changes import ReviewedChanges
from workbench.agent.tool_calls.checked_call import CheckedCall
from workbench.agent.tool_calls.results.writer import ResultWriter
from workbench.core import events as ev
from workbench.core.decided_by import BY_USER, DecidedBy, Decider
from workbench.core.file_state import Transition
from workbench.core.messages import ToolCall
from workbench.core.proposals import ActionProposal, Answer, Choice, CommandPreview, EditProposal
from workbench.core.rules import Restriction
from workbench.core.tool import CallTargets, ToolOutput
from workbench.policy.decision import Decision, strictest
from workbench.policy.path_access import PathPolicy
from workbench.policy.permissions import decide
from workbench.util.tasks import run_shielded
from workbench.util.text import format_size, list_names, pluralize, well_formed
from workbench.workspace.checkpoints.restore import folders_following
from workbench.workspace.checkpoints.state_diff import stored_changes
from workbench.workspace.file_change import FileChange
from workbench.workspace.sandbox.bulk import Bulk, apply_whole, changed_paths, find_bulk

APPLY_CHANGES = "ApplyChanges"
APPLY_WHOLE = "ApplyWhole"
_CLASH = "the user changed the same lines meanwhile"
_NOBODY_TO_ASK = "it needs the user's approval, and nobody is there to give it"
_LEFT_OVER = "The agent made these changes before it was stopped."
_UNDONE_SINCE = "The agent made these changes before your last rewind or undo, which did not take them back."
_TOO_BIG = (
    "A review cannot hold this, so it is applied whole, with its deletions, or dropped. "
    "A rewind does not cover installed packages, or anything else that git ignores."
)


class LayerReview:
    def __init__(self, exchange: ExchangeContext, layer: AgentLayer) -> None:
        run = exchange.run
        self._layer = layer
        # Why the changes need an answer even where the mode and the rules would allow them, or "".
        self._reason_to_ask = ""
        self._journal = run.journal
        self._questions = run.questions
        self._checkpoints = run.checkpoints
        self._rules = exchange.project.rules
        self._folder = self._rules.working_folder
        self._blobs = run.services.store.blobs
        self._results = ResultWriter(
            run.journal, exchange.hooks, exchange.redact, self._blobs, has_post_tool_hooks=False
        )

    async def run(self, *, is_left_over: bool) -> None:
        """The agent must have ended. Changes that are left over from a Stop or a crash ask in any mode."""
        layer = self._layer
        if await asyncio.to_thread(layer.has_changes):
            info = await asyncio.to_thread(layer.load)
            if count_undos(self._journal.summary) != info.undos:
                self._reason_to_ask = _UNDONE_SINCE
            elif is_left_over and self._questions.attended:
                self._reason_to_ask = _LEFT_OVER
            bulk = await asyncio.to_thread(find_bulk, layer.upper, self._folder)
            if not info.is_reviewed:
                await self._review(info, bulk)
            if bulk.parts:
                await self._offer_whole(info, bulk)
        self._close_stale_calls()
        await run_shielded(asyncio.to_thread(layer.remove))

    def _close_stale_calls(self) -> None:
        self._results.close_open_calls("the run was interrupted", DecidedBy(Decider.INTERRUPTION))

    async def _policy(self) -> PathPolicy:
        options = self._journal.summary.options
        if self._reason_to_ask and options.mode == "plan":  # They were made before, and must not just vanish.
            options = options.changed(mode="ask")
        return await self._rules.policy(options)

    def _can_ask(self, policy: PathPolicy) -> bool:
        return self._questions.attended and Restriction.DENY_INSTEAD_OF_ASKING not in policy.restrictions

    def _open_call(self, name: str, description: str, decision: Decision) -> CheckedCall:
        """Reuses the call from before a restart, to which the user's ticks and notes belong."""
        call = next(
            (each for each in self._journal.transcript.open_calls.values() if each.name == name), None
        )
        if call is None:
            self._close_stale_calls()
            call = ToolCall(id=f"changes-{self._journal.seq}", name=name, args={"description": description})
            self._journal.emit(ev.AcpChangesFound(call=call))
        return CheckedCall(call, AgentTool(name, CallTargets()), AnyArguments(), CallTargets(), decision)

    # The review

    async def _review(self, info: LayerInfo, bulk: Bulk) -> None:
        """Merges and asks again whenever the user saves one of the files while the review is open."""
        stale: tuple[str, ...] = ()
        answer = Answer(approved=False)
        while True:
            policy = await self._policy()
            preview = await self._read_changes(info, bulk, policy)
            if not (preview.files or preview.folders or preview.dropped):
                self._finish_without_changes(answer)
                return
            changes = await asyncio.to_thread(stored_changes, self._folder, preview.files, self._blobs)
            proposal = EditProposal(files=tuple(change.proposal for change in changes), rehearsal=preview)
            decisions = await asyncio.to_thread(self._decide_each, policy, preview)
            decision = strictest([Decision("allow", policy.by_mode), *decisions.values()])
            checked = self._open_call(APPLY_CHANGES, list_names([*decisions, *preview.dropped]), decision)
            needs_answer = decision.verdict == "ask" or preview.clashes or stale
            if not needs_answer or decision.verdict == "deny" or not self._can_ask(policy):
                await self._apply_unasked(checked, proposal, changes, decisions)
                return
            question = ev.ApprovalRequested(
                call_ids=(checked.call.id,),
                reason=decision.reason,
                proposal=proposal,
                stale=stale,
                asked_by=str(decision.by),
            )
            answer = await self._questions.ask(self._journal, question, changes)
            if not answer.choices:  # The review opens with the clashes unticked.
                answer = _without(answer, proposal, preview.clashes or ())
            stale = await asyncio.to_thread(changed_on_disk, self._folder, preview) if answer.approved else ()
            if not stale:
                checked = replace(checked, decision=Decision("allow", BY_USER))
                await self._apply(checked, proposal, changes, answer, refused={})
                return

    def _finish_without_changes(self, answer: Answer) -> None:
        for call in list(self._journal.transcript.open_calls.values()):
            if call.name == APPLY_CHANGES:
                self._results.finish(call, ToolOutput("The folder has them already.", "no change"), BY_USER)
        if answer.notes:
            self._tell_agent_at_once("\n".join(map(note_line, answer.notes)))

    async def _read_changes(self, info: LayerInfo, bulk: Bulk, policy: PathPolicy) -> CommandPreview:
        skipped = {*bulk.parts, *bulk.caches}
        effects = await run_shielded(
            asyncio.to_thread(read_effects, self._layer, policy, self._blobs, skipped)
        )
        snapshot = await self._checkpoints.snapshot()
        return await asyncio.to_thread(
            LayerMerge(self._folder, info, self._blobs).merged, effects, snapshot.tree
        )

    def _decide_each(self, policy: PathPolicy, preview: CommandPreview) -> dict[str, Decision]:
        """A folder that comes or goes together with its files is judged by those."""
        empty_folders = folders_following(preview.folders, preview.files, (), with_empty=True)
        new_modes = [name for name, each in preview.folders.items() if None not in (each.before, each.after)]
        return {name: self._decide(policy, name) for name in (*preview.files, *empty_folders, *new_modes)}

    def _decide(self, policy: PathPolicy, name: str) -> Decision:
        decision = decide(policy, "Edit", CallTargets(writes=(self._folder / name,)))
        if self._reason_to_ask:
            return strictest([decision, Decision("ask", policy.by_mode, self._reason_to_ask)])
        return decision

    async def _apply_unasked(
        self,
        checked: CheckedCall,
        proposal: EditProposal,
        changes: Sequence[FileChange],
        decisions: Mapping[str, Decision],
    ) -> None:
        """Applies what the mode and the rules allow, and says why the rest is dropped."""
        assert proposal.rehearsal
        refused = dict.fromkeys(proposal.rehearsal.clashes or (), _CLASH)
        for name, decision in decisions.items():
            if decision.verdict != "allow":
                refused[name] = _NOBODY_TO_ASK if decision.verdict == "ask" else decision.reason.rstrip(".")
        answer = Answer(approved=bool(decisions.keys() - refused.keys()))
        await self._apply(checked, proposal, changes, _without(answer, proposal, tuple(refused)), refused)
        dropped = [f"{name} ({reason})" for name, reason in (refused | proposal.rehearsal.dropped).items()]
        if dropped:
            self._journal.emit(ev.Notice(text=f"Not applied: {list_names(dropped)}."))

    async def _apply(
        self,
        checked: CheckedCall,
        proposal: EditProposal,
        changes: Sequence[FileChange],
        answer: Answer,
        refused: Mapping[str, str],
    ) -> None:
        preview = proposal.rehearsal
        assert preview
        policy = await self._policy()
        writes, failures = await asyncio.to_thread(
            store_chosen_contents, self._blobs, policy, proposal, changes, answer, ()
        )
        choices = choices_by_name(proposal, answer)

        def describe(made: Mapping[str, Transition], failed: Mapping[str, str]) -> list[ToolOutput]:
            reasons = dict.fromkeys(preview.clashes or (), _CLASH) | dict(refused) | dict(failed)
            lines = describe_layer_review(preview, changes, choices, made, reasons, answer, policy.may_quote)
            if made != preview.files or preview.dropped:
                lines.insert(0, "Not all of them were applied. The folder holds only those that were.")
            summary = f"{len(made)} of {pluralize(len(changes), 'file')} applied"
            return [
                ToolOutput(
                    well_formed("\n".join(lines)), summary, is_error=not answer.approved, is_partial=True
                )
            ]

        folders = folders_following(preview.folders, preview.files, writes, with_empty=True)
        folders = {name: change for name, change in folders.items() if name not in refused}
        reviewed = ReviewedChanges(
            self._results, self._folder, [checked], proposal, answer, writes, failures, describe, folders
        )

        async def apply_once() -> None:
            await reviewed.apply()
            info = await asyncio.to_thread(self._layer.load)
            await asyncio.to_thread(self._layer.save, info.model_copy(update={"is_reviewed": True}))
            if answer.notes:
                self._tell_agent_at_once("Act on the user's notes.")

        if answer.approved:
            async with self._checkpoints.around((checked.call.id,), writes=writes):
                await run_shielded(apply_once())
        else:
            await run_shielded(apply_once())

    def _tell_agent_at_once(self, text: str) -> None:
        self._journal.emit(ev.ReminderAdded(source=ev.ReminderSource.NOTE_FOR_AGENT, text=text))

    # What is too big for a review

    async def _offer_whole(self, info: LayerInfo, bulk: Bulk) -> None:
        policy = await self._policy()
        decision = await asyncio.to_thread(self._decide_on_bulk, policy, bulk, info.started_ns)
        names = list_names(bulk.parts)
        checked = self._open_call(APPLY_WHOLE, names, decision)
        why_not = decision.reason if decision.verdict == "deny" else ""
        if decision.verdict == "ask" and not self._can_ask(policy):
            why_not = f"A review cannot hold it, so {_NOBODY_TO_ASK}."
        if why_not:
            self._results.fail(checked.call, f"Dropped: {names}. {why_not}", decision.by, "dropped")
            self._journal.emit(ev.Notice(text=f"Not applied: {names}. {why_not}"))
            return
        if decision.verdict == "ask":
            answer = await self._ask_about_bulk(checked, info, bulk, policy)
            if answer.note:
                self._tell_agent_at_once(note_line(answer.note))
            if not answer.approved:
                self._results.fail(checked.call, f"The user dropped {names}.", BY_USER, "dropped")
                return
            checked = replace(checked, decision=Decision("allow", BY_USER))
        async with self._checkpoints.around((checked.call.id,), command=f"{info.agent}'s changes to {names}"):
            await run_shielded(self._apply_whole(checked, bulk))

    def _decide_on_bulk(self, policy: PathPolicy, bulk: Bulk, since_ns: int) -> Decision:
        decisions = {Decision("allow" if policy.mode in ("auto", "bypass") else "ask", policy.by_mode)}
        decisions.update(self._decide(policy, name) for name in self._files_in(bulk))
        if saved := self._saved_in(bulk, since_ns):
            reason = f"It would replace or delete what has changed on disk meanwhile: {list_names(saved)}."
            decisions.add(Decision("ask", policy.by_mode, reason))
        return strictest(decisions)

    def _files_in(self, bulk: Bulk) -> Iterator[str]:
        for part in bulk.parts:
            yield from changed_paths(self._layer.upper, self._folder, part)

    def _saved_in(self, bulk: Bulk, since_ns: int) -> list[str]:
        paths = {name: self._folder / name for name in self._files_in(bulk)}
        return [
            name
            for name, path in paths.items()
            if os.path.lexists(path) and path.lstat().st_ctime_ns > since_ns
        ]

    async def _ask_about_bulk(
        self, checked: CheckedCall, info: LayerInfo, bulk: Bulk, policy: PathPolicy
    ) -> Answer:
        """Asks again if the user saves a file that would be replaced while the question is open."""
        lines = [
            f"{path}: {pluralize(size.files, 'file')}, {format_size(size.bytes)}"
            for path, size in bulk.parts.items()
        ]
        proposal = ActionProposal(
            title=f"Apply these changes of {info.agent} whole?", text="\n".join(lines), verb="Apply whole"
        )
        decision = checked.decision
        while True:
            known = await asyncio.to_thread(self._saved_in, bulk, info.started_ns)
            question = ev.ApprovalRequested(
                call_ids=(checked.call.id,),
                reason=f"{_TOO_BIG} {decision.reason}".strip(),
                proposal=proposal,
                asked_by=str(decision.by),
            )
            answer = await self._questions.ask(self._journal, question)
            if not answer.approved or await asyncio.to_thread(self._saved_in, bulk, info.started_ns) == known:
                return answer
            decision = await asyncio.to_thread(self._decide_on_bulk, policy, bulk, info.started_ns)

    async def _apply_whole(self, checked: CheckedCall, bulk: Bulk) -> None:
        self._results.start(checked)
        await self._journal.sync()
        lines = []
        has_failed = False
        for path in bulk.parts:
            problem = await asyncio.to_thread(apply_whole, self._layer.upper, self._folder, path)
            lines.append(
                f"{path} was applied only in part: {problem}." if problem else f"Applied whole: {path}"
            )
            has_failed = has_failed or bool(problem)
        output = ToolOutput(
            "\n".join(lines), "failed" if has_failed else "applied", has_failed, is_partial=True
        )
        self._results.finish(checked.call, output, checked.decision.by)
        await asyncio.to_thread(self._layer.remove)


def _without(answer: Answer, proposal: EditProposal, names: Sequence[str]) -> Answer:
    """Returns the answer with the hunks of those files unticked."""
    if not names:
        return answer
    choices = tuple((Choice(keep=file.name not in names),) * len(file.hunks) for file in proposal.files)
    return answer.model_copy(update={"choices": choices})
