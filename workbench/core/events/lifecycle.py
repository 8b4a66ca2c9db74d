"""Events about a run as a whole: its creation, its exchanges, and where it came from."""

from collections.abc import Iterator
from typing import Literal

from workbench.core.base_model import optional
from workbench.core.changes import ChangeCount
from workbench.core.events.base import Event, Failure
from workbench.core.messages import (
    Todo,
)
from workbench.core.options import StoredOptions
from workbench.core.system_prompt import SystemPrompt

Ending = Literal["completed", "stopped", "limit", "failed", "interrupted"]


Status = Literal["running", "waiting"] | Ending


UNFINISHED = ("stopped", "limit", "failed", "interrupted")


class FolderEvent(Event):
    """Says where a run works from here on, and what the model is told about that place."""

    # The working folder, and the project if that is another folder, as it is for a worktree.
    folder: str
    project: str | None = optional()
    system_prompt: str
    # Where the system prompt's sections on the environment and the project instructions begin.
    prompt_sections: tuple[int, int] | None = optional()

    def prompt_in_sections(self) -> SystemPrompt:
        text = self.system_prompt
        environment, instructions = self.prompt_sections or _sections_in_older_format(text)
        return SystemPrompt(text[:environment], text[environment:instructions], text[instructions:])


def _sections_in_older_format(prompt: str) -> tuple[int, int]:
    """Finds the sections by the headings that they had in formats 1 and 2, which stored only the text."""
    before_instructions = prompt.partition("\n\n# Project instructions\n")[0]
    role = before_instructions.partition("\n\n# Environment\n")[0]
    return len(role), len(before_instructions)


class RunCreated(FolderEvent):
    type: Literal["run.created"] = "run.created"
    title: str
    options: StoredOptions
    # A digest of the first prompt, by which a run that began the same way can be found.
    prompt_digest: str = ""
    # The git branch that the project had checked out. A pull request is made against it.
    branch: str | None = optional()


class FolderChanged(FolderEvent):
    type: Literal["folder.changed"] = "folder.changed"


class Imported(FolderEvent):
    """The events before this one came from elsewhere, and nothing that they allowed still holds."""

    type: Literal["run.imported"] = "run.imported"
    source: str
    options: StoredOptions
    status: Ending


class OptionsChanged(Event):
    type: Literal["options.changed"] = "options.changed"
    options: StoredOptions
    # The model that the run has used until now, if this replaces it.
    previous_model: str | None = optional()


class RunStarted(Event):
    """An exchange begins."""

    type: Literal["run.started"] = "run.started"


class RunFinished(Event):
    """An exchange ends."""

    type: Literal["run.finished"] = "run.finished"
    status: Ending
    error: Failure | None = optional()
    # If the exchange has changed files: the changes since the prompt, and those of the whole run.
    changes: ChangeCount | None = optional()
    run_changes: ChangeCount | None = optional()
    # Whether it only did a task of the user's, such as a review, in a run that was unfinished before.
    was_unfinished: bool | None = optional()


class Rewound(Event):
    """The user rewinds to event `to`. The events in between stay in the log."""

    type: Literal["run.rewound"] = "run.rewound"
    to: int
    conversation: bool
    files: bool
    status: Ending
    # The to-do list at event `to`.
    todos: tuple[Todo, ...] = ()


class Labelled(Event):
    type: Literal["run.labelled"] = "run.labelled"
    title: str
    pinned: bool

    def searchable_texts(self) -> Iterator[str]:
        yield self.title


class Forked(Event):
    """The events before this one were copied from run `source`."""

    type: Literal["run.forked"] = "run.forked"
    source: str
    title: str
    status: Ending


class Repaired(Event):
    """The log was damaged after the event before this one."""

    type: Literal["log.repaired"] = "log.repaired"
    # The name under which the damaged log was set aside.
    kept_in: str


class Notice(Event):
    type: Literal["notice"] = "notice"
    text: str
