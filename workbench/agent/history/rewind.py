"""Undoes what a run did to its files, and takes its conversation back."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from workbench.agent.history.apply import apply_changes, describe_failures
from workbench.agent.history.checkpoints import Checkpoints
from workbench.agent.history.undo_report import describe_undo
from workbench.agent.state.journal import Journal
from workbench.agent.state.transcript import build_transcript
from workbench.core import events as ev
from workbench.core.errors import InvalidOperationError, StalePlanError
from workbench.core.file_state import FileState, FileVersions, Transition
from workbench.store.blobs import Blobs
from workbench.store.log_reader import RunLog
from workbench.workspace.checkpoints.restore import folders_following, state_at
from workbench.workspace.checkpoints.undo.undo_types import UndoPlan


@dataclass(frozen=True)
class Rewind:
    to: int
    conversation: bool
    files: bool
    # If there are any, only the restores that were logged as these events are taken back.
    restores: tuple[int, ...] = ()


def safe_targets(plan: UndoPlan) -> FileVersions:
    """Chooses every undo that is no conflict."""
    return {undo.path: undo.target for undo in plan.undos if not undo.conflict}


def all_targets(plan: UndoPlan) -> FileVersions:
    return {undo.path: undo.target for undo in plan.undos}


def opposite_of_undo(log: RunLog, at: int | None = None) -> Rewind:
    """Returns the rewind that takes back the latest undo, or the one whose restore is event `at`.

    Until the run goes on, that brings back the conversation too. Later it brings back only the files.
    """
    events = log.of_types("run.rewound", "files.restored", "restore.finished", "run.started")
    if at is not None:
        if not any(isinstance(event, ev.FilesRestored) and event.seq == at for event in events):
            raise InvalidOperationError(
                f"No files were restored at event {at}; `runs show` gives the numbers."
            )
        return Rewind(at - 1, conversation=False, files=True, restores=(at,))

    attempts = _attempts_of_latest_undo(events)
    if not attempts:
        raise InvalidOperationError("Nothing has been rewound or undone in this run.")
    first_seq = attempts[0].seq or 0
    rewinds = [event for event in attempts if isinstance(event, ev.Rewound)]
    has_gone_on = any(isinstance(event, ev.RunStarted) and (event.seq or 0) > first_seq for event in events)
    if has_gone_on or not rewinds:
        restores = tuple(event.seq or 0 for event in attempts if isinstance(event, ev.FilesRestored))
        if not restores:
            raise InvalidOperationError("The last rewind changed no file, and the run has gone on since.")
        return Rewind(first_seq - 1, conversation=False, files=True, restores=restores)

    last = rewinds[-1]
    undoes_a_rewind = any(isinstance(event, ev.Rewound) and event.seq == last.to + 1 for event in events)
    if undoes_a_rewind and _was_cut_short(attempts[-1]):  # Asking again means finishing it.
        return Rewind(last.to, last.conversation, last.files)
    return Rewind(
        first_seq - 1,
        conversation=any(each.conversation for each in rewinds),
        files=any(each.files for each in rewinds),
    )


def _attempts_of_latest_undo(events: list[ev.Event]) -> list[ev.Event]:
    """Returns the events of the latest undo.

    Several rewinds in a row to the same event count as one, since the first may have been cut short.
    """
    attempts: list[ev.Event] = []
    previous: ev.Event | None = None
    target = None
    for event in events:
        if isinstance(event, ev.RunStarted):
            target = None
        elif isinstance(event, ev.Rewound):
            attempts = [*attempts, event] if event.to == target else [event]
            target = event.to
        elif isinstance(event, ev.FilesRestored) and not _belongs_to(event, previous):
            attempts, target = [event], None
        else:
            attempts.append(event)
        previous = event
    return attempts


def _belongs_to(restore: ev.FilesRestored, previous: ev.Event | None) -> bool:
    return isinstance(previous, ev.Rewound) and previous.files and restore.seq == (previous.seq or 0) + 1


def _was_cut_short(last: ev.Event) -> bool:
    return isinstance(last, ev.FilesRestored) or (isinstance(last, ev.RestoreFinished) and bool(last.failed))


async def apply_undo(
    journal: Journal,
    checkpoints: Checkpoints,
    blobs: Blobs,
    plan: UndoPlan | None,
    targets: FileVersions,
    rewind: Rewind | None,
    is_edit: bool = False,
) -> dict[str, str]:
    """Logs and carries out an undo, and returns why any file could not be restored.

    The caller must own the run's log.
    """
    restore = (
        await asyncio.to_thread(prepare_restore, plan, targets, blobs, rewind is not None) if plan else None
    )
    if restore and is_edit:
        restore = restore.model_copy(update={"is_edit": True})
    events: list[ev.Event] = [restore] if restore else []
    if rewind and not rewind.restores:
        changes_conversation = rewind.conversation and await asyncio.to_thread(
            _would_change_conversation, journal.log, rewind.to
        )
        # One that changes nothing is not logged, or it would stand in the way of undoing the one before.
        if restore or changes_conversation:
            events.insert(0, await _rewound_event(journal, rewind))
    if not events:
        return {}
    journal.emit_together(events)
    if rewind and rewind.conversation:
        await asyncio.to_thread(journal.rebuild_transcript)
    if not plan or not restore:
        return {}

    # A command may have made a file a hard link to another one, which the undo must not overwrite.
    unlinked = {undo.path for undo in plan.undos if undo.commands}
    failed = await apply_changes(journal, blobs, plan.folder, restore.files, restore.folders, unlinked)
    await checkpoints.after_restore(failed)
    if failed:
        journal.emit(ev.Notice(text=describe_failures(failed, "restored")))
    if restore.files.keys() - failed.keys() and not (rewind and rewind.conversation):
        text = describe_undo(plan, restore, failed)
        journal.emit(ev.ReminderAdded(source=ev.ReminderSource.RESTORE, text=text))
    return failed


async def _rewound_event(journal: Journal, rewind: Rewind) -> ev.Rewound:
    upto = rewind.to if rewind.conversation else journal.seq
    then = await asyncio.to_thread(lambda: build_transcript(journal.log.branch(upto=upto)))
    return ev.Rewound(
        to=rewind.to,
        conversation=rewind.conversation,
        files=rewind.files,
        status=then.ending,
        todos=then.pinned.todos,
    )


def _would_change_conversation(log: RunLog, to: int) -> bool:
    """Says whether going back to that event would change the conversation."""

    def message_seqs(branch: Iterable[ev.Event]) -> list[int | None]:
        kinds = ev.UserMessage | ev.MessageQueued | ev.ReplyFinished | ev.ToolFinished
        return [event.seq for event in branch if isinstance(event, kinds)]

    return message_seqs(log.branch(upto=to)) != message_seqs(log.branch())


def prepare_restore(
    plan: UndoPlan, targets: FileVersions, blobs: Blobs, is_rewind: bool
) -> ev.FilesRestored | None:
    """Stores what is about to be replaced, so that it can be brought back. Returns None for no change."""
    files = {}
    for undo in plan.undos:
        if undo.path not in targets:
            continue
        path = plan.folder / undo.path
        now = undo.now
        target = targets[undo.path]
        if state_at(path, name_content=blobs.put) != now:
            raise StalePlanError(undo.path)
        if isinstance(target, bytes):
            target = FileState(kind="file", ref=blobs.put(target), mode=now.mode if now else None)
        elif target and target.ref in plan.merges:
            blobs.put(plan.merges[target.ref])
        files[undo.path] = Transition(before=now, after=target)

    folders = folders_following(plan.folders, (undo.path for undo in plan.undos), files, is_rewind)
    return ev.FilesRestored(files=files, folders=folders) if files or folders else None
