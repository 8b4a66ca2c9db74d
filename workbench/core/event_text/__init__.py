"""Describes each event in one line, for the Events panel, the conversation and the command line."""

from collections.abc import Callable
from typing import Any

from workbench.core import events as ev
from workbench.core.event_text.acp import ACP_EVENT_LINES
from workbench.core.event_text.checks import CHECK_EVENT_LINES
from workbench.core.event_text.git import GIT_EVENT_LINES
from workbench.core.messages import checklist, subject_of
from workbench.core.proposals import EditProposal
from workbench.core.rules import SCOPES
from workbench.util.text import format_duration, format_size, one_line, pluralize

_NOTED = (
    ev.Notice
    | ev.Rewound
    | ev.FilesRestored
    | ev.Compacted
    | ev.FolderChanged
    | ev.Forked
    | ev.Imported
    | ev.Repaired
    | ev.JobFinished
    | ev.CompactionSkipped
    | ev.SummaryEdited
    | ev.CompactionUndone
    | ev.HookChangedFiles
    | ev.MessageBlocked
    | ev.Unreadable
    | ev.CommitFinished
    | ev.PushFinished
    | ev.PullRequestOpened
    | ev.WorktreeAdded
    | ev.WorktreeRemoved
    | ev.MergeStarted
    | ev.BisectFinished
    | ev.ReviewFinished
)
_GUARD_VERBS = {"warn": "Warned the model: ", "pause": "Paused: ", "excused": "You chose to continue."}
# By the kind of error. The error's own message is not used, since it ends in advice such as "resume to try
# again", which is wrong while the request is being retried.
_RETRY_REASONS = {
    "rate_limit": "The server's rate limit was reached",
    "overloaded": "The server is overloaded",
    "server": "The server failed",
    "network": "The connection to the server failed or timed out",
}


def _describe_reply(event: ev.ReplyFinished) -> str:
    parts = []
    if event.message.calls:
        parts.append("Calls " + ", ".join(call.name for call in event.message.calls))
    if text := one_line(event.message.text, 160):
        parts.append(text)
    line = " · ".join(parts) or "empty"
    if event.truncated or event.partial:
        line += " (cut off)"
    return line


def _describe_question(event: ev.ApprovalRequested) -> str:
    proposal = event.proposal
    if not isinstance(proposal, EditProposal):
        return f"{proposal.title} {proposal.text}"
    verb = "Apply to" if proposal.rehearsal else "Edit"
    return f"{verb} {', '.join(file.name for file in proposal.files)}"


def _describe_answer(event: ev.ApprovalAnswered) -> str:
    answer = event.answer
    if answer.preview:
        line = "Preview the changes"
    elif answer.runs_for_real:
        line = "Drop the preview, and run the command for real"
    elif answer.approved:
        line = "Approved"
    else:
        line = "Denied"
    if answer.always:
        line += f", and always {SCOPES[answer.always]}"
    if answer.mode:
        line += f", in {answer.mode} mode"
    if answer.altered:
        line += f", changed to {answer.altered}"
    choices = [choice for file in answer.choices for choice in file]
    if answer.approved and choices:
        line += f" {sum(choice.keep for choice in choices)} of {pluralize(len(choices), 'change')}"
    if answer.note:
        line += f": {answer.note}"
    return line


def _describe_edits(event: ev.EditsSettled) -> str:
    return f"Changed {len(event.made or event.written)} of {pluralize(len(event.proposal.files), 'file')}"


def _describe_rewind(event: ev.Rewound) -> str:
    parts = []
    if event.files:
        parts.append("the files")
    if event.conversation:
        parts.append("the conversation")
    return f"You rewound {' and '.join(parts)} to an earlier point."


def _describe_restore(event: ev.FilesRestored) -> str:
    verb = "You edited" if event.is_edit else "Restored"
    return f"{verb} {pluralize(len(event.files), 'file')}: {', '.join(list(event.files)[:5])}".rstrip(": ")


def describe_retry(event: ev.RequestRetrying) -> str:
    """Says when the next attempt comes, and why there is one."""
    reason = _RETRY_REASONS.get(event.error.kind, "The request failed")
    return f"{_next_attempt(event)}. {reason}."


def _next_attempt(event: ev.RequestRetrying) -> str:
    line = f"Trying again in {event.delay:.0f} s"
    if event.attempt:
        line += f" (attempt {event.attempt} of {event.attempts})"
    return line


def _describe_compaction(event: ev.Compacted) -> str:
    line = "Compaction replaced the turns before this with a summary"
    if event.tokens_before and event.tokens_after:
        line += f", from about {event.tokens_before:,} tokens to {event.tokens_after:,}"
    return f"{line}."


def _describe_job(event: ev.JobStarted) -> str:
    if not event.call_id:
        return f"Setting up the worktree, as job {event.job}: {event.command}"
    if event.sandboxed:
        return f"Job {event.job} runs in the sandbox, where your browser cannot reach it: {event.command}"
    return f"Job {event.job} is running in the background: {event.command}"


def _describe_options(event: ev.OptionsChanged) -> str:
    if event.previous_model:
        return f"Switched the model from {event.previous_model} to {event.options.agent_or_model}."
    return f"Model {event.options.agent_or_model}, mode {event.options.mode}"


def _describe_call(event: ev.ToolStarted) -> str:
    line = f"{event.name} {event.subject}"
    if event.sandboxed:
        line += " (in the sandbox)"
    return line


_LINES: dict[type[ev.Event], Callable[[Any], str]] = {
    ev.RunCreated: lambda e: f"In {e.folder or 'an unknown folder'}",
    ev.OptionsChanged: _describe_options,
    ev.RunStarted: lambda e: "Working",
    ev.RunFinished: lambda e: e.status.capitalize() + (f": {e.error.message}" if e.error else ""),
    ev.MessageQueued: lambda e: e.message.text,
    ev.UserMessage: lambda e: e.message.text,
    ev.ReminderAdded: lambda e: f"{e.source}: {e.text}",
    ev.Notice: lambda e: e.text,
    ev.RequestStarted: lambda e: f"Request {e.number} to {e.model}, {format_size(e.size)}",
    ev.RequestRetrying: lambda e: f"{_next_attempt(e)}: {e.error.message}",
    ev.RequestAdapted: lambda e: e.text or "The request was changed to suit the server.",
    ev.TextDelta: lambda e: e.text,
    ev.ThinkingDelta: lambda e: e.text,
    ev.ToolInputDelta: lambda e: f"{e.name} {e.text}",
    ev.ToolOutputDelta: lambda e: e.text,
    ev.HookRunning: lambda e: e.text,
    ev.ReplyFinished: _describe_reply,
    ev.ApprovalRequested: _describe_question,
    ev.ApprovalAnswered: _describe_answer,
    ev.ApprovalWithdrawn: lambda e: "No longer waiting",
    ev.EditsSettled: _describe_edits,
    ev.CommandPreviewed: lambda e: f"It would change {pluralize(len(e.proposal.files), 'file')}",
    ev.JobStarted: _describe_job,
    ev.JobFinished: lambda e: f"Job {e.job} has ended ({e.ending}): {e.command}",
    ev.CallRepaired: lambda e: f"The call of {e.name} was repaired: {'; '.join(e.repairs)}.",
    ev.ToolStarted: _describe_call,
    ev.ToolFinished: lambda e: f"{e.name}: {e.summary or e.text} ({e.decided_by})",
    ev.HookFinished: lambda e: (
        f"{one_line(e.name, 60)} on {e.event}: {e.outcome}, {format_duration(e.seconds)}. {e.detail}"
    ),
    ev.HookChangedFiles: lambda e: f"A hook changed {', '.join(file.name for file in e.proposal.files)}.",
    ev.GuardFired: lambda e: f"{_GUARD_VERBS[e.action]}{e.reason}",
    ev.MessageBlocked: lambda e: "This prompt was blocked, and is not sent to the model.",
    ev.CheckpointTaken: lambda e: (
        f"{e.moment.capitalize()}: {pluralize(e.files, 'file')}, {e.left_out_count:,} left out"
    ),
    ev.Rewound: _describe_rewind,
    ev.FilesRestored: _describe_restore,
    ev.RestoreFinished: lambda e: f"Not restored: {', '.join(e.failed)}" if e.failed else "All restored",
    ev.Compacted: _describe_compaction,
    ev.CompactionRequested: lambda e: f"You asked for compaction. {e.focus}",
    ev.CompactionSkipped: lambda e: e.reason,
    ev.SummaryEdited: lambda e: "You edited the summary.",
    ev.CompactionUndone: lambda e: "You undid the compaction, so the model has the older turns again.",
    ev.MessageUnqueued: lambda e: "You removed a queued message.",
    ev.UserCalled: lambda e: f"{e.call.name} {subject_of(e.call.args)}",
    ev.TodosSet: lambda e: checklist(e.todos) or "The checklist is empty.",
    ev.PlanAccepted: lambda e: e.plan,
    ev.ResultChecked: lambda e: (
        "unchanged" if e.replacement is None else f"replaced by: {one_line(e.replacement, 160)}"
    ),
    ev.SkillLoaded: lambda e: e.name,
    ev.AgentStarted: lambda e: f"{e.child}: {e.description}",
    ev.AgentFinished: lambda e: f"{e.child} has ended.",
    ev.ValueNamed: lambda e: f"$v{e.value} is named ${e.name}.",
    ev.Labelled: lambda e: f"{e.title}, pinned" if e.pinned else e.title,
    ev.FolderChanged: lambda e: f"The run now works on {e.folder}.",
    ev.Forked: lambda e: f"Forked here from run {e.source}.",
    ev.Imported: lambda e: (
        f"Imported from {e.source}. It continues with your own model, and earlier approvals no longer apply."
    ),
    ev.Unreadable: lambda e: f"This release cannot interpret a stored {e.type} event, and skips it.",
    ev.Repaired: lambda e: f"The log was damaged after this point. The damaged file is kept in {e.kept_in}.",
    **GIT_EVENT_LINES,
    **CHECK_EVENT_LINES,
    **ACP_EVENT_LINES,
}


def describe(event: ev.Event, limit: int = 240) -> str:
    return one_line(_LINES[type(event)](event), limit)


def is_noted(event: ev.Event) -> bool:
    """Says whether a conversation has a note on the event between its messages."""
    if isinstance(event, ev.CheckFinished):
        # A bisect has one note for all its checks, and applying a review stops its check.
        return event.subject != "checkpoint" and event.outcome != "stopped"
    return isinstance(event, _NOTED)


def is_problem(event: ev.Event) -> bool:
    match event:
        case ev.ToolFinished():
            return event.is_error
        case ev.HookFinished():
            return event.outcome in ("error", "timeout", "unmatched")
        case ev.GuardFired():
            return event.action != "excused"
        case ev.RunFinished():
            return event.error is not None
        case ev.CommitFinished() | ev.PushFinished():
            return bool(event.problem)
        case ev.CheckFinished():
            return event.has_failed or event.outcome == "not_run"
    return isinstance(event, ev.RequestRetrying | ev.Repaired)
