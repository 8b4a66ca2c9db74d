"""Says which step a bisect has found: its call, its diff, the model's words before it, and the way back."""

from pathlib import Path
from typing import NamedTuple

from workbench.agent.checks.run_steps import RunStep, RunSteps, Version
from workbench.core import events as ev
from workbench.core.file_state import FileState, is_same_state
from workbench.core.messages import subject_of
from workbench.store.blobs import Blobs
from workbench.store.log_reader import RunLog
from workbench.util.text import one_line
from workbench.workspace.checkpoints.state_diff import MAX_SHOWN_BYTES, Side, change_between
from workbench.workspace.checkpoints.tree import content_unless_lost
from workbench.workspace.file_change import FileChange
from workbench.workspace.files import digest

_MAX_SHOWN_FILES = 200


class StepDetails(NamedTuple):
    changes: list[FileChange]
    # What the model wrote in the reply that made the call.
    words: str
    # The last event that a rewind to before the step keeps, or None if no rewind would take it back.
    rewind_to: int | None


def describe_step(log: RunLog, step: RunStep) -> ev.BreakingStep:
    """Reads the disk."""
    checkpoint = step.after.seq or 0
    result = _result_of(log, step)
    if result is None:
        description = _describe_without_call(step.after)
        return ev.BreakingStep(checkpoint=checkpoint, call_id=None, result_seq=None, description=description)
    if (result.seq or 0) < (step.before.seq or 0):  # It is a hook's checkpoint, which follows the result.
        description = f"{step.after.command}, which ran after {result.name}"
    else:
        description = f"{result.name} {_subject_of_call(log, result)}".strip()
    if step.before.by_user:
        description = f"your own call, {description}"
    return ev.BreakingStep(
        checkpoint=checkpoint, call_id=result.call_id, result_seq=result.seq, description=description
    )


def _describe_without_call(checkpoint: ev.CheckpointTaken) -> str:
    if checkpoint.moment == "after":
        return one_line(checkpoint.command or "an edit that was interrupted")
    if checkpoint.moment == "restore":
        return "your own undo or edit"
    if checkpoint.jobs:
        return f"a change by you or by the background job {one_line(checkpoint.jobs[-1])}"
    return "a change between the run's calls, by you or by another program"


def _result_of(log: RunLog, step: RunStep) -> ev.ToolFinished | None:
    """Some servers reuse call ids in every reply, so this takes the result that is nearest to the step."""
    results = [
        event
        for event in log.of_types("tool.finished")
        if isinstance(event, ev.ToolFinished) and event.call_id == step.call_id
    ]
    earlier = [event for event in results if (event.seq or 0) < (step.after.seq or 0)]
    if results and (step.after.late or not earlier):  # After a crash, the result comes late too.
        return min(results, key=lambda event: abs((event.seq or 0) - (step.after.seq or 0)))
    return earlier[-1] if earlier else None


def _reply_before(log: RunLog, seq: int, agent: str | None) -> ev.ReplyFinished | None:
    replies = log.latest("reply.finished", seq, agent)
    return replies[0] if replies and isinstance(replies[0], ev.ReplyFinished) else None


def _subject_of_call(log: RunLog, result: ev.ToolFinished) -> str:
    reply = _reply_before(log, result.seq or 0, result.agent)
    calls = reply.message.calls if reply else []
    for event in log.latest("user.called", result.seq or 0, None):
        if isinstance(event, ev.UserCalled):
            calls.append(event.call)
    return next((one_line(subject_of(call.args)) for call in calls if call.id == result.call_id), "")


def read_step_details(log: RunLog, blobs: Blobs, folder: Path, found: ev.BreakingStep) -> StepDetails:
    """Reads the disk."""
    history = RunSteps(log, blobs)
    indexes = [index for index, step in enumerate(history.steps) if step.after.seq == found.checkpoint]
    if not indexes:  # The run has been imported since.
        return StepDetails([], "", None)
    index = next((each for each in indexes if history.steps[each].call_id == found.call_id), indexes[-1])
    step = history.steps[index]
    changes = _changes_of(history, index, folder, blobs)
    if step.before.by_user or step.after.moment != "after":
        return StepDetails(changes, "", None)  # A rewind leaves the user's own work alone.

    start = step.before.seq or 0
    agent = log.events(found.result_seq, found.result_seq)[0].agent if found.result_seq else None
    reply = _reply_before(log, start, agent)
    words = (reply.message.text or reply.message.thinking).strip() if reply else ""
    # The whole reply is taken back, unless it had changed files before this step.
    main_reply = _reply_before(log, start, None)
    previous_change = history.steps[indexes[0] - 1].after
    is_first_change = previous_change.moment != "after" or (
        main_reply is not None and (previous_change.seq or 0) < (main_reply.seq or 0)
    )
    if main_reply and main_reply.seq and is_first_change and found.call_id:
        return StepDetails(changes, words, main_reply.seq - 1)
    return StepDetails(changes, words, start)


def _changes_of(history: RunSteps, index: int, folder: Path, blobs: Blobs) -> list[FileChange]:
    room = MAX_SHOWN_BYTES

    def side_of(version: Version) -> Side:
        if isinstance(version, bytes):
            return FileState(kind="file", ref=digest(version)), version
        if version and version.kind == "file" and room > 0:
            return version, content_unless_lost(blobs, version.ref)
        return version, None

    changes = []
    for path, (before, after) in history.changes_of(index).items():
        old, new = side_of(before), side_of(after)
        if not is_same_state(old[0], new[0]):
            changes.append(change_between(folder, path, old, new))
            room -= len(old[1] or b"") + len(new[1] or b"")
        if len(changes) >= _MAX_SHOWN_FILES:
            break
    return changes
