"""A group of edits on the call path: one review, and one write a file."""

import asyncio
from contextlib import nullcontext
from pathlib import Path

from workbench.agent.approvals import denial_since
from workbench.agent.parts import Admitted, Parts
from workbench.agent.reports import edit_output, unchanged_output, wishes_in
from workbench.agent.staging import Staged, has_moved, is_heavy, stage
from workbench.core.errors import StorageError, ToolError, cause_of
from workbench.core.events import ApprovalRequested, EditsSettled
from workbench.core.proposals import Answer, Choice, EditProposal
from workbench.core.tasks import together, uninterrupted
from workbench.core.tools import Output
from workbench.policy.decisions import Decision, strictest
from workbench.workspace.changes import FileChange
from workbench.workspace.files import holds, write_file
from workbench.workspace.worker import in_worker


async def review_and_write(parts: Parts, edits: list[Admitted]) -> None:
    stale: tuple[str, ...] = ()
    preface = ""
    while True:
        staged = await _stage_and_keep(parts, edits)
        edits = _still_open(parts, edits, staged, preface)
        if not edits:
            return
        proposal = EditProposal(files=tuple(change.proposal for change in staged.changes))
        call_ids = tuple(edit.call.id for edit in edits)
        asking = [edit.decision for edit in edits if edit.decision.verdict == "ask"]
        if not asking:
            answer = Answer(approved=True)
            break
        why = strictest(asking)
        parts.checkpoints.warm_up()
        answer = await parts.ask(
            ApprovalRequested(
                call_ids=call_ids, reason=why.reason, proposal=proposal, stale=stale, asked_by=why.by
            ),
            staged.changes,
        )
        denials = [
            (edit, denied)
            for edit in edits
            if answer.approved and (denied := await denial_since(parts, edit))
        ]
        for edit, denied in denials:
            parts.refuse(edit.call, denied.reason, denied.by, "denied")
            edits.remove(edit)
        if denials:
            continue
        stale = await asyncio.to_thread(_stale_names, parts, edits, staged, answer)
        if not stale:
            break
        preface = f"{', '.join(stale)} changed on disk during the review, and this edit no longer fits."
        preface = "\n".join([preface, *wishes_in(answer, staged.changes), ""])
    async with parts.checkpoints.around(call_ids, None) if answer.approved else nullcontext():
        # Once the first byte may have been written, Stop waits for the truthful result.
        await uninterrupted(_settle(parts, edits, staged, proposal, answer, asked=bool(asking)))


async def _stage_and_keep(parts: Parts, edits: list[Admitted]) -> Staged:
    async def keep(data: bytes | None, digest: str | None) -> None:
        if data is not None:
            await asyncio.to_thread(parts.blobs.put, data, digest)

    arguments = edits, parts.folder, parts.journal.transcript.seen
    if await asyncio.to_thread(is_heavy, edits):
        staged = await in_worker(stage, *arguments)
    else:
        staged = await asyncio.to_thread(stage, *arguments)
    for change in staged.changes:
        await together(keep(change.before, change.proposal.before), keep(change.after, change.proposal.after))
    return staged


def _still_open(parts: Parts, edits: list[Admitted], staged: Staged, preface: str) -> list[Admitted]:
    """Answers the calls that have nothing to review, and returns the others."""
    remaining = []
    for edit in edits:
        if error := staged.errors.get(edit.call.id):
            parts.refuse(edit.call, preface + error, "validation")
        elif not (change := staged.change_of[edit.call.id]).proposal.hunks:
            parts.finish(edit.call, unchanged_output(change), "validation")
        else:
            remaining.append(edit)
    return remaining


def _stale_names(parts: Parts, edits: list[Admitted], staged: Staged, answer: Answer) -> tuple[str, ...]:
    moved = {staged.change_of[edit.call.id].proposal.path for edit in edits if has_moved(edit, parts.folder)}
    return tuple(
        change.proposal.name
        for index, change in enumerate(staged.changes)
        if any(choice.keep for choice in answer.choices_for(index, change.proposal))
        and (change.proposal.path in moved or not holds(Path(change.proposal.path), change.before))
    )


async def _settle(
    parts: Parts, edits: list[Admitted], staged: Staged, proposal: EditProposal, answer: Answer, asked: bool
) -> None:
    choices = {file.path: answer.choices_for(index, file) for index, file in enumerate(proposal.files)}
    decisions = {edit.call.id: Decision("allow", "user") if asked else edit.decision for edit in edits}
    written: dict[str, str] = {}
    failed: dict[str, str] = {}

    def write_all() -> None:
        for change in staged.changes:
            path = change.proposal.path
            try:
                if stored := _write(parts, change, choices[path]):
                    written[path] = stored
            except (ToolError, StorageError, OSError) as error:
                failed[path] = cause_of(error)

    def output_of(edit: Admitted) -> Output:
        change = staged.change_of[edit.call.id]
        path = change.proposal.path
        return edit_output(
            edit.call.id,
            change,
            choices[path],
            note=answer.note,
            remark=staged.remarks[edit.call.id],
            written=written.get(path),
            failure=failed.get(path),
            unfamiliar=path in staged.unfamiliar,
        )

    if answer.approved:
        for edit in edits:
            parts.begin(edit, decisions[edit.call.id])
        await parts.journal.sync()
        await asyncio.to_thread(write_all)
    outputs = await asyncio.to_thread(lambda: [output_of(edit) for edit in edits])
    parts.journal.emit(
        EditsSettled(
            call_ids=tuple(decisions), proposal=proposal, answer=answer, written=written, failed=failed
        )
    )
    for edit, output in zip(edits, outputs, strict=True):
        parts.finish(edit.call, output, decisions[edit.call.id].by)


def _write(parts: Parts, change: FileChange, choices: list[Choice]) -> str | None:
    """The digest of what was written, if anything was."""
    data = change.result(choices)
    if data is None or data == change.before:
        return None
    stored = parts.blobs.put(data)
    parts.blobs.sync(filter(None, [change.proposal.before]))  # The only copy, from here on.
    write_file(Path(change.proposal.path), data, change.before)
    return stored
