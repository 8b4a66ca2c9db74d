"""Computes a run's totals. They are stored beside its log, so that listing or opening it reads no events."""

import hashlib
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from workbench.core import events as ev
from workbench.core.base_model import FrozenModel
from workbench.core.changes import ChangeCount
from workbench.core.messages import Message, Todo, Usage
from workbench.core.options import StoredOptions
from workbench.util.text import format_cost, well_formed

_NO_WORKTREE: dict[str, Any] = {"worktree": None, "worktree_state": None, "merges": ()}


class RunListItem(NamedTuple):
    """A run as a list shows it. It is a tuple, since thousands are read at once."""

    id: str
    title: str
    folder: str
    status: ev.Status
    model: str = ""
    created: float = 0
    updated: float = 0
    turns: int = 0
    cost: float | None = None
    unpriced: int = 0
    size: int = 0
    pinned: bool = False
    branches: int = 0
    prompt_digest: str = ""
    project: str = ""
    # The git branch that it works on, and the size of its changes, as in "+61 -4".
    branch: str | None = None
    lines_changed: str = ""
    in_worktree: bool = False

    @property
    def is_active(self) -> bool:
        return self.status in ("running", "waiting")

    @property
    def cost_text(self) -> str:
        return format_cost(self.cost, self.unpriced)


class RunSummary(FrozenModel):
    id: str
    title: str
    # The working folder, and the project if that is another folder.
    folder: str
    separate_project: str | None = None
    status: ev.Status
    created: float
    updated: float
    options: StoredOptions
    turns: int = 0
    requests: int = 0
    usage: Usage = Field(default_factory=Usage)
    # In US dollars, of the replies whose price is known, and how many others there are.
    cost: float | None = None
    unpriced: int = 0
    # What it had cost when the user last chose to go on past its limit.
    excused_cost: float = 0
    # The tokens of the last turn, and how many the model can hold.
    context: tuple[int, int | None] = (0, None)
    queued: tuple[Message, ...] = ()
    pinned: bool = False
    prompt_digest: str = ""
    checkpoints: int = 0
    # The `seq` of a "before" checkpoint or a restore that has not ended, and of a rewind nothing followed.
    open_checkpoint: int | None = None
    last_rewind: int | None = None
    # How many times the user has undone changes to files.
    restores: int = 0
    # How many stretches of conversation rewinds have left behind.
    branches: int = 0
    # Bytes of the copies that its checkpoints made. A listing adds those of the log.
    size: int = 0
    agents: tuple[str, ...] = ()
    todos: tuple[Todo, ...] = ()
    # How many calls have a result, and how many of those have a value.
    calls: int = 0
    values: int = 0
    # How many background jobs there have been, and by id the command of each that has not ended.
    jobs: int = 0
    open_jobs: dict[str, str] = Field(default_factory=dict)
    # Whether a checkpoint has recorded what those jobs did, in case they were lost in a crash.
    are_jobs_recorded: bool = True
    # Whether the folder did not exist at the latest checkpoint.
    is_folder_deleted: bool = False
    changes: ChangeCount | None = None
    # The git branch on which the task began, and the one on which it has last committed or got a worktree.
    base_branch: str | None = None
    branch: str | None = None
    # The `seq` of a commit that has begun and not ended, and how many commits have been made.
    open_commit: int | None = None
    commits: int = 0
    worktree: ev.Worktree | None = None
    worktree_state: ev.WorktreeState | None = None
    # The `seq` of each merge into the project that has not been undone.
    merges: tuple[int, ...] = ()
    # The latest session of an ACP agent, and whether it still holds the conversation as the run has it.
    acp_session: ev.AcpSession | None = None
    is_acp_session_current: bool = False

    @classmethod
    def of(cls, event: ev.RunCreated) -> "RunSummary":
        return cls(
            id=event.run,
            title=event.title,
            folder=event.folder,
            separate_project=event.project,
            status="running",
            created=event.time,
            updated=event.time,
            options=event.options,
            prompt_digest=event.prompt_digest,
            base_branch=event.branch,
            branch=event.branch,
        )

    @property
    def project(self) -> str:
        """The folder that the user opened. Trust, rules, settings and MCP servers belong to it."""
        return self.separate_project or self.folder

    @property
    def in_worktree(self) -> bool:
        return self.worktree is not None

    @property
    def lines_changed(self) -> str:
        return self.changes.lines_text if self.changes and self.changes.files else ""

    @property
    def listed(self) -> RunListItem:
        fields = {name: getattr(self, name) for name in RunListItem._fields if name != "model"}
        return RunListItem(model=self.options.agent_or_model, **fields)

    def after(self, event: ev.Event) -> "RunSummary":
        """Returns the summary after one more event, or this very object if the event changes nothing."""
        if isinstance(event, ev.Labelled):  # Naming a run is no work on it.
            return self.model_copy(update={"title": event.title, "pinned": event.pinned})
        changes = (
            self._changes_from_exchange(event)
            or self._changes_from_calls(event)
            or self._changes_from_history(event)
            or self._changes_from_git(event)
        )
        is_rewind = isinstance(event, ev.Rewound) and event.conversation
        if is_rewind or isinstance(event, ev.Forked | ev.Imported | ev.FolderChanged):
            changes["is_acp_session_current"] = False
        return self.model_copy(update=changes | {"updated": event.time}) if changes else self

    def _changes_from_exchange(self, event: ev.Event) -> dict[str, Any]:
        match event:
            case ev.RunStarted() | ev.ApprovalAnswered() | ev.ApprovalWithdrawn():
                return {"status": "running", "last_rewind": None}
            case ev.ApprovalRequested():
                return {"status": "waiting"}
            case ev.RunFinished():
                return {"status": event.status, "changes": event.run_changes or self.changes}
            case ev.OptionsChanged():
                return {"options": event.options}
            case ev.RequestStarted():
                changes: dict[str, Any] = {"requests": event.number, "turns": event.turn or 0}
                if not event.acp:
                    changes["is_acp_session_current"] = False
                return changes
            case ev.AcpSessionChanged():
                return {"acp_session": event.session, "is_acp_session_current": True}
            case ev.ReplyFinished():
                return self._changes_from_reply(event)
            case ev.MessageQueued():
                return {"queued": (*self.queued, event.message)}
            case ev.MessageUnqueued():
                return {"queued": self.queued[: event.index] + self.queued[event.index + 1 :]}
            case ev.UserMessage(queued=True):
                return {"queued": self.queued[1:]}
        return {}

    def _changes_from_reply(self, reply: ev.ReplyFinished) -> dict[str, Any]:
        changes: dict[str, Any] = {
            "usage": self.usage + reply.usage,
            "turns": max(self.turns, reply.turn or 0),
        }
        if reply.context_tokens is not None:
            changes["context"] = (reply.context_tokens, reply.context_window)
        elif reply.usage.input_tokens and not reply.agent:
            changes["context"] = (reply.usage.total, reply.context_window)
        if reply.cost is not None:
            changes["cost"] = (self.cost or 0) + reply.cost
        elif not reply.partial and not reply.is_midway:
            changes["unpriced"] = self.unpriced + 1
        return changes

    def _changes_from_calls(self, event: ev.Event) -> dict[str, Any]:
        match event:
            case ev.ToolFinished():
                return {"calls": self.calls + 1, "values": event.value or self.values}
            case ev.GuardFired(name="cost", action="excused"):
                return {"excused_cost": self.cost or 0}
            case ev.TodosSet():
                return {"todos": event.todos}
            case ev.AgentStarted():
                return {"agents": (*self.agents, event.child)}
            case ev.JobStarted():
                return {
                    "jobs": self.jobs + 1,
                    "open_jobs": self.open_jobs | {event.job: event.command},
                    "are_jobs_recorded": False,
                }
            case ev.JobFinished():
                return {"open_jobs": {job: each for job, each in self.open_jobs.items() if job != event.job}}
        return {}

    def _changes_from_history(self, event: ev.Event) -> dict[str, Any]:
        match event:
            case ev.CheckpointTaken():
                still_open = event.seq if event.moment == "before" else None
                return {
                    "open_checkpoint": still_open,
                    "checkpoints": self.checkpoints + 1,
                    "size": self.size + event.new_bytes,
                    "are_jobs_recorded": self.are_jobs_recorded or event.late,
                    "is_folder_deleted": bool(event.folder_is_gone),
                }
            case ev.Rewound():
                changes: dict[str, Any] = {"status": event.status, "last_rewind": event.seq}
                if event.conversation:
                    changes |= {"branches": self.branches + 1, "queued": (), "todos": event.todos}
                return changes
            case ev.FilesRestored():
                return {"open_checkpoint": event.seq, "restores": self.restores + 1}
            case ev.RestoreFinished():
                return {"open_checkpoint": None, "changes": event.run_changes or self.changes}
            case ev.FolderChanged():
                changes = {"folder": event.folder, "separate_project": event.project}
                if event.folder != self.folder:
                    changes |= _NO_WORKTREE
                return changes
            case ev.Forked():
                return {
                    "title": event.title,
                    "status": event.status,
                    "pinned": False,
                    "queued": (),
                    "last_rewind": None,
                    "are_jobs_recorded": True,
                    "open_commit": None,
                }
            case ev.Imported():
                return {
                    "folder": event.folder,
                    "separate_project": event.project,
                    "options": event.options,
                    "status": event.status,
                    "open_checkpoint": None,
                    "are_jobs_recorded": True,
                    "open_commit": None,
                    "base_branch": None,
                    "branch": None,
                    **_NO_WORKTREE,
                }
            case ev.Repaired():
                return {"status": "interrupted"}
        return {}

    def _changes_from_git(self, event: ev.Event) -> dict[str, Any]:
        match event:
            case ev.CommitStarted():
                # A run of an older format has not stored the branch on which it began.
                return {"open_commit": event.seq, "base_branch": self.base_branch or event.branch or None}
            case ev.CommitFinished(commit=""):
                return {"open_commit": None}
            case ev.CommitFinished():
                return {"open_commit": None, "commits": self.commits + 1, "branch": event.branch or None}
            case ev.WorktreePlanned():
                return _worktree_fields(event.worktree, "planned")
            case ev.WorktreeAdded():
                return _worktree_fields(event.worktree, "added")
            case ev.WorktreeReady() if self.worktree:
                return _worktree_fields(
                    self.worktree.model_copy(update={"base": event.base or self.worktree.base}), "ready"
                )
            case ev.WorktreeRemoved():
                return _worktree_fields(event.worktree, "removed")
            case ev.MergeStarted(undoes=None):
                return {"merges": (*self.merges, event.seq)}
            case ev.MergeStarted():
                return {"merges": tuple(seq for seq in self.merges if seq != event.undoes)}
        return {}


def _worktree_fields(worktree: ev.Worktree, state: ev.WorktreeState) -> dict[str, Any]:
    return {"worktree": worktree, "worktree_state": state, "branch": worktree.branch}


def summary_of(events: Sequence[ev.Event]) -> RunSummary:
    first = events[0]
    assert isinstance(first, ev.RunCreated), "a log begins with its creation"
    return reduce(RunSummary.after, events, RunSummary.of(first))


def digest_of_prompt(prompt: str) -> str:
    return hashlib.sha256(well_formed(" ".join(prompt.split())).encode()).hexdigest()[:16]


def find_concurrent_run(runs: list[RunListItem], folder: Path, own_id: str | None) -> RunListItem | None:
    """Returns another run that is at work on files of that folder, if there is one."""
    for run in runs:
        if run.is_active and run.id != own_id:
            other_folder = Path(run.folder)
            if other_folder.is_relative_to(folder) or folder.is_relative_to(other_folder):
                return run
    return None
