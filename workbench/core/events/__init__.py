"""Everything that can happen in a run. A run is the list of its events."""

import json
import re
from functools import cache
from typing import Annotated, get_args

from pydantic import Field, TypeAdapter, ValidationError

from workbench.core.base_model import from_json
from workbench.core.events.acp import (
    AcpChangesFound,
    AcpMessage,
    AcpMessages,
    AcpSession,
    AcpSessionChanged,
    AcpStarting,
    AcpTurnFinished,
    AgentChoice,
    AgentOption,
)
from workbench.core.events.base import Event, Failure, Unreadable, call_ids_of
from workbench.core.events.calls import (
    ApprovalAnswered,
    ApprovalRequested,
    ApprovalWithdrawn,
    CallRepaired,
    GuardFired,
    HookFinished,
    HookOutcome,
    HookRunning,
    JobFinished,
    JobStarted,
    ResultChecked,
    ToolFinished,
    ToolOutputDelta,
    ToolStarted,
    UserCalled,
    ValueNamed,
)
from workbench.core.events.checks import (
    BisectFinished,
    BreakingStep,
    CheckFinished,
    CheckOutcome,
    CheckRunning,
    CheckSubject,
    Finding,
    ReviewFinished,
)
from workbench.core.events.conversation import (
    AgentFinished,
    AgentStarted,
    CallLimits,
    Compacted,
    CompactionRequested,
    CompactionSkipped,
    CompactionUndone,
    MessageBlocked,
    MessageQueued,
    MessageUnqueued,
    PlanAccepted,
    ReminderAdded,
    ReminderSource,
    ReplyFinished,
    RequestAdapted,
    RequestRetrying,
    RequestStarted,
    SkillLoaded,
    SummaryEdited,
    TextDelta,
    ThinkingDelta,
    TodosSet,
    ToolInputDelta,
    Trigger,
    UserMessage,
    partial_reply,
)
from workbench.core.events.files import (
    CheckpointMoment,
    CheckpointTaken,
    CommandPreviewed,
    EditsSettled,
    FilesRestored,
    HookChangedFiles,
    RestoreFinished,
)
from workbench.core.events.git import (
    CommitDrafted,
    CommitFinished,
    CommitStarted,
    CommittedFile,
    MergeFinished,
    MergeStarted,
    PullRequestOpened,
    PushFinished,
    PushStarted,
    Worktree,
    WorktreeAdded,
    WorktreePlanned,
    WorktreeReady,
    WorktreeRemoved,
    WorktreeState,
)
from workbench.core.events.lifecycle import (
    UNFINISHED,
    Ending,
    FolderChanged,
    FolderEvent,
    Forked,
    Imported,
    Labelled,
    Notice,
    OptionsChanged,
    Repaired,
    Rewound,
    RunCreated,
    RunFinished,
    RunStarted,
    Status,
)

__all__ = [
    "SEARCHABLE_TYPES",
    "STORED_TYPES",
    "TYPES_WITH_BLOBS",
    "UNFINISHED",
    "AcpChangesFound",
    "AcpMessage",
    "AcpMessages",
    "AcpSession",
    "AcpSessionChanged",
    "AcpStarting",
    "AcpTurnFinished",
    "AgentChoice",
    "AgentFinished",
    "AgentOption",
    "AgentStarted",
    "ApprovalAnswered",
    "ApprovalRequested",
    "ApprovalWithdrawn",
    "BisectFinished",
    "BreakingStep",
    "CallLimits",
    "CallRepaired",
    "CheckFinished",
    "CheckOutcome",
    "CheckRunning",
    "CheckSubject",
    "CheckpointMoment",
    "CheckpointTaken",
    "CommandPreviewed",
    "CommitDrafted",
    "CommitFinished",
    "CommitStarted",
    "CommittedFile",
    "Compacted",
    "CompactionRequested",
    "CompactionSkipped",
    "CompactionUndone",
    "Delta",
    "EditsSettled",
    "Ending",
    "Event",
    "Failure",
    "FilesRestored",
    "Finding",
    "FolderChanged",
    "FolderEvent",
    "Forked",
    "GuardFired",
    "HookChangedFiles",
    "HookFinished",
    "HookOutcome",
    "HookRunning",
    "Imported",
    "JobFinished",
    "JobStarted",
    "Labelled",
    "MergeFinished",
    "MergeStarted",
    "MessageBlocked",
    "MessageQueued",
    "MessageUnqueued",
    "Notice",
    "OptionsChanged",
    "PlanAccepted",
    "PullRequestOpened",
    "PushFinished",
    "PushStarted",
    "ReminderAdded",
    "ReminderSource",
    "Repaired",
    "ReplyFinished",
    "RequestAdapted",
    "RequestRetrying",
    "RequestStarted",
    "RestoreFinished",
    "ResultChecked",
    "ReviewFinished",
    "Rewound",
    "RunCreated",
    "RunFinished",
    "RunStarted",
    "SkillLoaded",
    "Status",
    "StoredEvent",
    "SummaryEdited",
    "TextDelta",
    "ThinkingDelta",
    "TodosSet",
    "ToolFinished",
    "ToolInputDelta",
    "ToolOutputDelta",
    "ToolStarted",
    "Trigger",
    "Unreadable",
    "UserCalled",
    "UserMessage",
    "ValueNamed",
    "Worktree",
    "WorktreeAdded",
    "WorktreePlanned",
    "WorktreeReady",
    "WorktreeRemoved",
    "WorktreeState",
    "call_ids_of",
    "parse_event",
    "parse_event_strictly",
    "partial_reply",
]

# Deltas are shown as they come and have no `seq`. The event that follows them holds their whole text.
Delta = (
    TextDelta | ThinkingDelta | ToolInputDelta | ToolOutputDelta | HookRunning | CheckRunning | AcpStarting
)


StoredEvent = (
    RunCreated
    | OptionsChanged
    | RunStarted
    | RunFinished
    | MessageQueued
    | UserMessage
    | ReminderAdded
    | Notice
    | RequestStarted
    | RequestRetrying
    | RequestAdapted
    | ReplyFinished
    | ApprovalRequested
    | ApprovalAnswered
    | ApprovalWithdrawn
    | EditsSettled
    | CommandPreviewed
    | JobStarted
    | JobFinished
    | CallRepaired
    | ResultChecked
    | ToolStarted
    | ToolFinished
    | HookFinished
    | MessageUnqueued
    | UserCalled
    | TodosSet
    | PlanAccepted
    | SkillLoaded
    | AgentStarted
    | AgentFinished
    | ValueNamed
    | CompactionRequested
    | CompactionSkipped
    | SummaryEdited
    | CompactionUndone
    | HookChangedFiles
    | GuardFired
    | MessageBlocked
    | CheckpointTaken
    | Rewound
    | FilesRestored
    | RestoreFinished
    | Compacted
    | Labelled
    | FolderChanged
    | Forked
    | Imported
    | Repaired
    | CommitDrafted
    | CommitStarted
    | CommitFinished
    | PushStarted
    | PushFinished
    | PullRequestOpened
    | WorktreePlanned
    | WorktreeAdded
    | WorktreeReady
    | WorktreeRemoved
    | MergeStarted
    | MergeFinished
    | CheckFinished
    | BisectFinished
    | ReviewFinished
    | AcpSessionChanged
    | AcpMessages
    | AcpTurnFinished
    | AcpChangesFound
)


_KINDS = {kind.model_fields["type"].default: kind for kind in get_args(StoredEvent | Delta)}
_LEADING_TYPE = re.compile(r'\{"type":"([\w.]+)"')


@cache
def _adapter(kind: type[Event] | None) -> TypeAdapter[Event]:
    """Building a validator for every kind of event would delay the start, so each is built when needed."""
    if kind is None:
        return TypeAdapter(Annotated[StoredEvent | Delta, Field(discriminator="type")])
    return TypeAdapter(kind)


def parse_event_strictly(text: str) -> Event:
    """Raises ValueError unless this release can interpret the event."""
    leading_type = _LEADING_TYPE.match(text)
    kind = _KINDS.get(leading_type[1]) if leading_type else None
    return from_json(_adapter(kind), text)


def parse_event(text: str) -> Event:
    """Reads a stored event. Raises ValueError only for text that is no event of any release."""
    try:
        return parse_event_strictly(text)
    except ValidationError:
        stored = json.loads(text)
        return Unreadable(stored=stored, **dict(Event.model_validate(stored)))


def _types_overriding(method: str) -> tuple[str, ...]:
    kinds = (kind for kind in get_args(StoredEvent) if getattr(kind, method) is not getattr(Event, method))
    return tuple(kind.model_fields["type"].default for kind in kinds)


STORED_TYPES = frozenset(kind.model_fields["type"].default for kind in get_args(StoredEvent))
TYPES_WITH_BLOBS = _types_overriding("blob_names")
SEARCHABLE_TYPES = _types_overriding("searchable_texts")
