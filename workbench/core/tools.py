"""The seam between the call path and a tool."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from workbench.core.messages import MediaBlock
from workbench.core.model import Frozen
from workbench.core.proposals import ActionProposal
from workbench.core.resources import prompt


class ToolDefinition(Frozen):
    """What the model is told about a tool."""

    name: str
    description: str
    parameters: dict[str, Any]


class Params(BaseModel):
    # A misspelt argument that was ignored would make the call do something else than was meant.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


@dataclass(frozen=True)
class Command:
    text: str
    stdin: str | None = None
    seconds: float = 120
    in_background: bool = False
    leaves_sandbox: bool = False


@dataclass(frozen=True)
class Targets:
    """What a call would touch: all that rules see. Paths are absolute, with links resolved."""

    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    # The paths as the call wrote them, which differ where a link led on.
    named: tuple[Path, ...] = ()
    command: Command | None = None
    domains: tuple[str, ...] = ()
    leaves_plan: bool = False


@dataclass(frozen=True)
class Output:
    text: str
    summary: str = ""
    is_error: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    media: tuple[MediaBlock, ...] = ()
    # For people, where it differs from the text by its colours.
    coloured: str | None = None
    directory: str | None = None


class WebResponse(NamedTuple):
    status: int
    content_type: str
    location: str | None
    body: bytes
    is_cut: bool


@dataclass(frozen=True)
class Draft:
    """A file as an edit finds it: its bytes after the group's earlier edits."""

    name: str
    data: bytes | None
    # Fixed when the file is first read, so that every edit and the review agree on it.
    encoding: str
    changed_since_read: bool = False


@dataclass(frozen=True)
class Edited:
    data: bytes
    # Something that the model should know, such as that its text was re-indented.
    remark: str = ""


class Context(Protocol):
    @property
    def folder(self) -> Path: ...

    def show(self, text: str) -> None:
        """Shows output while the call is still running."""

    def keep(self, data: bytes) -> str:
        """Stores media for a result, and returns its digest. Touches the disk."""

    @property
    def is_unreadable(self) -> Callable[[str], bool]:
        """Whether a search must leave out the content of this absolute path. A worker can be given it."""

    @property
    def is_unlisted(self) -> Callable[[str], bool]:
        """The same, for its name."""

    async def permit(self, targets: Targets, proposal: ActionProposal) -> None:
        """For what a call meets on its way. Asks if the rules say so, and raises ToolError on a denial."""

    async def get(self, url: str, most_bytes: int) -> WebResponse:
        """Follows no redirect."""

    async def run(self, command: Command) -> Output: ...

    def job_output(self, job: str) -> Output: ...

    async def stop_job(self, job: str) -> Output: ...

    def leave_plan(self) -> str:
        """Returns the mode that now holds."""


P = TypeVar("P", bound=Params)


class Tool(ABC, Generic[P]):
    name: ClassVar[str]
    params: type[P]
    # Whether a small model is offered it too.
    is_core: ClassVar[bool] = True
    only_in_mode: ClassVar[str | None] = None

    @cached_property
    def definition(self) -> ToolDefinition:
        schema = _plain_schema(self.params.model_json_schema())
        return ToolDefinition(name=self.name, description=prompt(f"tools/{self.name}"), parameters=schema)

    @abstractmethod
    def targets(self, args: P, folder: Path) -> Targets: ...


class ActionTool(Tool[P]):
    # Whether it leaves the folder as it is, and whether it may then run beside its neighbours.
    read_only: ClassVar[bool] = False
    is_parallel: ClassVar[bool] = False

    @abstractmethod
    def prepare(self, args: P, targets: Targets) -> ActionProposal: ...

    @abstractmethod
    async def apply(self, args: P, targets: Targets, context: Context) -> Output: ...


class EditTool(Tool[P]):
    """Proposes new bytes for one file. The call path writes them, so no edit tool touches the disk."""

    @abstractmethod
    def path(self, args: P) -> str:
        """The file, as the model named it."""

    @abstractmethod
    def prepare(self, args: P, draft: Draft) -> Edited: ...


def _plain_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Without titles, references and null unions, which cost tokens and which some servers reject."""
    definitions = schema.pop("$defs", {})

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        node = dict(node)
        if "$ref" in node:
            node |= definitions[node.pop("$ref").rpartition("/")[2]]
        kinds = [kind for kind in node.get("anyOf", ()) if kind != {"type": "null"}]
        if len(kinds) == 1:
            del node["anyOf"]
            node |= kinds[0]
        if "items" in node:
            node["items"] = plain(node["items"])
        if "properties" in node:
            node["properties"] = {name: plain(child) for name, child in node["properties"].items()}
        return {key: value for key, value in node.items() if key != "title" and value is not None}

    return plain(schema)
