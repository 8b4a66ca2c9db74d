"""The forms that a tool call takes between the steps of the pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel, ValidationError

from workbench.core.base_model import describe_validation_error
from workbench.core.errors import ToolError, cause_of
from workbench.core.file_state import Transition
from workbench.core.messages import ToolCall
from workbench.core.tool import ActionTool, CallTargets, Tool
from workbench.policy.decision import Decision


@dataclass(frozen=True)
class ValidCall:
    """A call to a known tool, with arguments that fit the tool's schema."""

    call: ToolCall
    tool: Tool[Any]
    args: BaseModel
    targets: CallTargets


async def validate_call(call: ToolCall, tool: Tool[Any], working_folder: Path) -> ValidCall:
    """Parses the call's arguments and asks the tool what they touch. Raises ToolError if they are bad."""
    try:
        args = tool.params.model_validate(call.args)
        problem = await tool.problem_with(call.args or {})
    except ValidationError as error:
        problem = describe_validation_error(error)
    if problem:
        names = ", ".join(tool.definition.parameters["properties"])
        raise ToolError(f"Bad arguments: {problem}. {call.name} takes: {names}.")
    return ValidCall(call, tool, args, tool.targets(args, working_folder))


def failure_text(call: ToolCall, error: Exception) -> str:
    """Returns what the model is told about an exception in one of its calls."""
    if isinstance(error, ToolError):
        return str(error)
    return f"{call.name} failed: {cause_of(error)}."


@dataclass(frozen=True)
class CheckedCall(ValidCall):
    """A valid call that no guard, hook or rule has denied. Its decision says whether it has to ask."""

    decision: Decision
    # Whether a repair, a hook or the user has changed its arguments.
    is_altered: bool = False
    # The numbers of the earlier results that its arguments referred to.
    references: tuple[int, ...] = ()
    # Text that the model reads before the result.
    preface: str = ""

    @property
    def is_read_only(self) -> bool:
        return self.decision.read_only or (isinstance(self.tool, ActionTool) and self.tool.read_only)


class ExpectedChanges(NamedTuple):
    """What is known beforehand about a change to the working folder. The checkpoints record it."""

    call_ids: tuple[str, ...]
    # For a command or another action, these are its text and the paths that it names.
    command: str | None = None
    named_paths: Sequence[Path] = ()
    # For reviewed changes, these are the exact writes.
    writes: Mapping[str, Transition] | None = None


class ApprovedWork(Protocol):
    """An action, or a set of reviewed changes, about which nothing is left to ask."""

    async def expected_changes(self) -> ExpectedChanges | None:
        """Returns None if the work leaves the working folder as it is."""

    async def apply(self) -> None:
        """Carries the work out, and logs a result for each of its calls."""
