"""The interface between a tool and the pipeline that checks and runs its calls."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from workbench.core.base_model import FrozenModel
from workbench.core.events import CallLimits, Event
from workbench.core.messages import FinalAnswer, MediaBlock
from workbench.core.proposals import ActionProposal, Answer
from workbench.core.rules import Access
from workbench.util.json_schema import plain_schema
from workbench.util.line_ranges import LineRanges
from workbench.util.resources import prompt_text

# About how many characters a request spends on a tool beyond its definition.
_DEFINITION_OVERHEAD = 40


class ToolDefinition(FrozenModel):
    """What the model is told about a tool."""

    name: str
    description: str
    parameters: dict[str, Any]


# The base of every built-in tool's arguments. It has no docstring, which would end up in schemas.
class Params(BaseModel):
    # A misspelt argument that was ignored would make the call do something else than was meant.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


@dataclass(frozen=True)
class Command:
    """A shell command, and how it is to be run."""

    text: str
    stdin: str | None = None
    # The time limit.
    seconds: float = 120
    in_background: bool = False
    leaves_sandbox: bool = False


@dataclass(frozen=True)
class CallTargets:
    """What a call would read, write, run and reach. This is all that the permission rules see."""

    # These paths are absolute, with links resolved.
    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    # The same paths as the call wrote them, which differ where they lead through a link.
    named: tuple[Path, ...] = ()
    command: Command | None = None
    domains: tuple[str, ...] = ()
    # Whether the call asks to leave plan mode.
    leaves_plan: bool = False
    # The name of the skill or the subagent, as rules write it.
    subject: str = ""
    # What a user's or an MCP server's tool does is not known, though it may claim to change nothing.
    is_opaque: bool = False
    claims_to_read: bool = False
    # Whether an ACP agent carries the call out itself, and so outside Workbench's sandbox.
    is_external: bool = False

    @property
    def accesses(self) -> list[Access]:
        """The kinds of access that the call declares."""
        declared = {
            Access.READ: self.reads,
            Access.WRITE: self.writes,
            Access.RUN: self.command,
            Access.FETCH: self.domains,
        }
        return [access for access, targets in declared.items() if targets]


@dataclass(frozen=True)
class ToolOutput:
    """The result of a call."""

    # What the model gets.
    text: str
    # A few words for the call's line in the conversation.
    summary: str = ""
    is_error: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)
    # By path: the digest of each file that the model has been shown, and the lines that it has not.
    seen: dict[str, str] = field(default_factory=dict)
    unseen: dict[str, LineRanges] | None = None
    media: tuple[MediaBlock, ...] = ()
    # The text with its terminal colours, if it has any. Only people are shown this.
    coloured: str | None = None
    # The directory that a command ended in.
    directory: str | None = None
    # The final answer, if the call ends the exchange.
    last_word: FinalAnswer | None = None
    # The value that a reference to this result stands for, if it is not `text`: JSON, or bare text without
    # remarks and line numbers.
    content: object = None
    # Whether the tool limits the size itself, so that the text is never truncated.
    is_paged: bool = False
    # Whether the value lacks a part, and so must not be passed on by a reference.
    is_partial: bool = False


class SubagentSpec(NamedTuple):
    """What a subagent is started with."""

    kind: str
    description: str
    role: str
    prompt: str
    tools: tuple[str, ...] | None
    model: str
    # Whether its definition comes from the project, and not from the user or from Workbench.
    is_from_project: bool
    limits: CallLimits | None = None
    max_turns: int | None = None
    # Whether it gets the project's instructions.
    has_instructions: bool = True


class WebResponse(NamedTuple):
    """The answer to one HTTP request."""

    status: int
    content_type: str
    # Where a redirect leads.
    location: str | None
    body: bytes
    # Whether the body was truncated at the size limit.
    is_cut: bool


@dataclass(frozen=True)
class FileUnderEdit:
    """A file as an edit finds it, after the earlier edits of the same turn."""

    name: str
    # None if the file does not exist.
    data: bytes | None
    # Fixed when the file is first read, so that every edit and the review agree on it.
    encoding: str


@dataclass(frozen=True)
class EditResult:
    """The bytes that an edit proposes for a file."""

    data: bytes
    # Something that the model should know, such as that its text was re-indented.
    remark: str = ""


class ToolContext(Protocol):
    """What a tool can use while it runs."""

    @property
    def folder(self) -> Path:
        """The working folder."""

    @property
    def context_window(self) -> int | None:
        """How many tokens the calling model can hold, if that is known."""

    @property
    def run_id(self) -> str:
        """The id of the run that makes the call."""

    @property
    def deferred_tools(self) -> Sequence[ToolDefinition]:
        """The tools of which the model has been told only the names."""

    def show(self, text: str) -> None:
        """Show output while the call is still running."""

    def keep(self, data: bytes) -> str:
        """Store media for a result, and return its digest. This writes to the disk."""

    def holds_key(self, text: str) -> bool:
        """Return whether an API key will be redacted from this text before the model gets it."""

    @property
    def is_unreadable(self) -> Callable[[str], bool]:
        """A test of whether a search must skip an absolute path's content. It can be sent to a worker."""

    @property
    def is_unlisted(self) -> Callable[[str], bool]:
        """A test of whether a listing must skip an absolute path. It can be sent to a worker."""

    async def permit(self, targets: CallTargets, proposal: ActionProposal) -> None:
        """Check a target that the call meets on its way, such as a redirect.

        The user is asked if the rules say so. A denial raises ToolError.
        """

    async def get(self, url: str, max_bytes: int, /) -> WebResponse:
        """Fetch a URL without following redirects."""

    async def run(self, command: Command) -> ToolOutput:
        """Run a command in the way that was permitted for this call."""

    def job_output(self, job: str) -> ToolOutput:
        """Return the output of a background job."""

    async def stop_job(self, job: str) -> ToolOutput:
        """Stop a background job, and return its last output."""

    def record(self, event: Event) -> None:
        """Log an event whose effect lasts beyond the call's result."""

    async def ask(self, proposal: ActionProposal) -> Answer | None:
        """Ask the user, or return None if nobody is there to answer."""

    async def spawn(self, spec: SubagentSpec, /) -> ToolOutput:
        """Run a subagent to its end, and return its answer."""

    def leave_plan(self) -> str:
        """Leave plan mode, and return the mode that holds afterwards."""


P = TypeVar("P", bound=BaseModel)


class Tool(ABC, Generic[P]):
    """Something that the model can call. Subclass ActionTool or EditTool."""

    name: str
    params: type[P]
    # The access that every call has. A bare deny rule for it, such as `Edit`, keeps the tool from being
    # offered. Each call is judged by its `targets`, whatever this says.
    access: ClassVar[Access | None] = None
    # Whether a small model is offered the tool too.
    is_core: ClassVar[bool] = True
    # Whether the tool is withheld from subagents.
    is_main_only: ClassVar[bool] = False
    # Whether the tool starts a subagent, and so is withheld where subagents may nest no deeper.
    starts_subagent: ClassVar[bool] = False
    # Whether a call ends the exchange, so that the model does not read the other results of its turn.
    ends_exchange: ClassVar[bool] = False
    # Whether the tool stays available under a skill whose `allowed-tools` leaves it out.
    is_allowed_in_every_skill: ClassVar[bool] = False
    # The one mode in which the tool is offered, if it is not offered in all.
    only_in_mode: ClassVar[str | None] = None
    # The arguments in which a reference to an earlier result is replaced by that result's text.
    # None means every argument, and that the value keeps its JSON type.
    takes_values: ClassVar[tuple[str, ...] | None] = ()
    # By argument, the names that other agents give it. Those that differ only in style need no entry.
    argument_aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The arguments that hold a path, or a list of paths, on this machine.
    path_arguments: ClassVar[tuple[str, ...]] = ()

    @cached_property
    def description(self) -> str:
        """The text in `resources/prompts/tools/NAME.md`, unless the tool sets its own."""
        return prompt_text(f"tools/{self.name}")

    @cached_property
    def definition(self) -> ToolDefinition:
        schema = plain_schema(self.params.model_json_schema())
        return ToolDefinition(name=self.name, description=self.description, parameters=schema)

    @cached_property
    def estimated_characters(self) -> int:
        """About how many characters the tool adds to a request."""
        return len(self.definition.to_json()) + _DEFINITION_OVERHEAD

    def json_as_text(self, value: object, args: Mapping[str, Any]) -> str | None:
        """Return the text for an object that was sent in the place of a string, or None to refuse it."""
        return None

    async def problem_with(self, args: dict[str, Any]) -> str:
        """Say what is wrong with arguments that `params` has accepted, if that cannot know."""
        return ""

    @abstractmethod
    def targets(self, args: P, folder: Path) -> CallTargets:
        """Declare what a call would read, write, run and reach. Raise ToolError for unusable arguments."""


class ActionTool(Tool[P]):
    """A tool that carries out its own calls once they are permitted."""

    # Whether the tool leaves the working folder as it is.
    read_only: ClassVar[bool] = False
    # Whether neighbouring calls may run at the same time.
    is_parallel: ClassVar[bool] = False
    # A result can be cached if it depends only on the one path that is read, or on the tree under it.
    depends_on: ClassVar[Literal["path", "tree"] | None] = None

    def runs_beside_others(self, args: dict[str, Any]) -> bool:
        """Return whether this call may run at the same time as its neighbours."""
        return self.is_parallel

    def prepare(self, args: P, targets: CallTargets) -> ActionProposal:
        """Describe the call for the user's approval."""
        arguments = args.model_dump(mode="json", by_alias=True, exclude_unset=True)
        text = json.dumps(arguments, indent=2, ensure_ascii=False)
        return ActionProposal(title=f"Call {self.name}?", text=text)

    @abstractmethod
    async def apply(self, args: P, targets: CallTargets, context: ToolContext) -> ToolOutput:
        """Carry out a call that has been permitted."""


class EditTool(Tool[P]):
    """A tool that proposes new bytes for one file. The pipeline has them reviewed and writes them."""

    access = Access.WRITE
    # Whether a call quotes all that it replaces. If not, the model must have read those lines.
    quotes_old_text: ClassVar[bool] = False

    @abstractmethod
    def path(self, args: P) -> str:
        """Return the file's path as the model wrote it."""

    @abstractmethod
    def prepare(self, args: P, file: FileUnderEdit, /) -> EditResult:
        """Return the file's new bytes. Raise ToolError if the edit cannot be made."""
