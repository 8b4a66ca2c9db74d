"""What the user can ask of a run without a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.agent.git.picked_changes import PickedChanges
from workbench.core.run_summary import RunSummary
from workbench.workspace.file_change import FileChange


@dataclass(frozen=True)
class RunCommand:
    """Runs a command that the user typed after `!`."""

    command: str


@dataclass(frozen=True)
class RestartJob:
    """Stops a background job that runs in the sandbox, and starts its command again outside."""

    job: str


@dataclass(frozen=True)
class Compact:
    """Compacts the conversation now. `focus` says what the summary should keep above all."""

    focus: str = ""


@dataclass(frozen=True)
class DraftSkill:
    """Has the model write a skill from this run, and offers it to the user for review."""


@dataclass(frozen=True)
class WriteCommitMessage:
    """Has the model write a commit message for these changes."""

    picked: PickedChanges


@dataclass(frozen=True)
class ReviewChanges:
    """Has a subagent that can only read look for faults in these changes."""

    changes: Sequence[FileChange]


UserTask = RunCommand | RestartJob | Compact | DraftSkill | WriteCommitMessage | ReviewChanges


def why_agent_cannot(agent: str) -> str:
    """Says why a task that needs a model of Workbench's own cannot be done in a run of an ACP agent."""
    return f"That takes a request of Workbench's own, and {agent} makes its requests itself."


def can_draft_skill(summary: RunSummary) -> bool:
    """Says whether the run has done enough to make a skill of."""
    return summary.calls >= 5 and summary.turns >= 3
