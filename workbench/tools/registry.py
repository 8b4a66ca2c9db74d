"""What a user's tool file sees, and the calls to its functions. The functions run in the helper process."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from workbench.core.base_model import describe_validation_error
from workbench.core.tool import Params, ToolDefinition
from workbench.system.user_code.files import call_plain_or_async, registries, run_file
from workbench.util.json_schema import plain_schema


@dataclass
class ToolResult:
    # Text, or anything that can be JSON.
    content: object = ""
    success: bool = True
    # This is stored with the result. The model does not get it.
    metadata: dict[str, Any] = field(default_factory=dict)
    # Each is an image file's bytes, or its path.
    images: Sequence[bytes | Path | str] = ()


class ToolSpec(NamedTuple):
    """What Workbench's own process knows of a tool."""

    definition: ToolDefinition
    timeout: float


class _Registered(NamedTuple):
    spec: ToolSpec
    function: Callable[..., object]
    parameters: type[BaseModel]


class ToolRegistry:
    def __init__(self) -> None:
        self._tools: dict[str, _Registered] = {}

    def register(
        self,
        function: Callable[..., object],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: type[BaseModel] | None = None,
        timeout: float = 120.0,
    ) -> None:
        """Adds a plain or async function. It gets an instance of `parameters`, if there are any."""
        name = name or function.__name__
        if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name) or name.startswith("mcp__"):
            raise ValueError(f"{name!r} cannot be a tool's name: use up to 64 letters, digits, _ and -")
        is_model = isinstance(parameters, type) and issubclass(parameters, BaseModel)
        if parameters is not None and not is_model:
            raise TypeError("parameters must be a pydantic model")
        model = parameters or Params
        definition = ToolDefinition(
            name=name,
            description=description or inspect.getdoc(function) or name,
            parameters=plain_schema(model.model_json_schema()),
        )
        self._tools[name] = _Registered(ToolSpec(definition, float(timeout)), function, model)


def load_tool_file(key: str, path: Path, source: bytes) -> list[ToolSpec]:
    registry = ToolRegistry()
    call_plain_or_async(lambda: run_file(path, source, registry, "tool"))
    registries[key] = registry._tools
    return [tool.spec for tool in registry._tools.values()]


def problem_with_arguments(key: str, name: str, arguments: dict[str, Any]) -> str:
    tool: _Registered = registries[key][name]
    try:
        tool.parameters.model_validate(arguments)
    except ValidationError as error:
        return describe_validation_error(error)
    return ""


def call_tool(key: str, name: str, arguments: dict[str, Any], folder: Path) -> ToolResult:
    """Returns the tool's result as plain values, since Workbench does not know the user's classes."""
    tool: _Registered = registries[key][name]
    positional = () if tool.parameters is Params else (tool.parameters.model_validate(arguments),)
    keywords = {"folder": folder} if "folder" in inspect.signature(tool.function).parameters else {}
    returned = call_plain_or_async(lambda: tool.function(*positional, **keywords))
    result = returned if isinstance(returned, ToolResult) else ToolResult(returned)
    return ToolResult(
        to_jsonable_python(result.content, fallback=str),
        bool(result.success),
        to_jsonable_python(dict(result.metadata), fallback=str),
        [image if isinstance(image, bytes) else Path(image) for image in result.images],
    )
