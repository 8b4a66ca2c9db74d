"""Loads and runs the tools that users write themselves, in `tools/*.py`."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from workbench.core.errors import SettingsError, ToolError
from workbench.core.messages import MediaBlock
from workbench.core.tool import ActionTool, CallTargets, Params, ToolContext, ToolOutput
from workbench.system.user_code import UserCodeError, load_file, run_in_daemon_thread
from workbench.workspace.attachments import attachment_of
from workbench.workspace.files import read_file
from workbench.workspace.media_types import media_type_of


@dataclass
class ToolResult:
    # Text, or anything that can be JSON.
    content: object = ""
    success: bool = True
    # This is stored with the result. The model does not get it.
    metadata: dict[str, Any] = field(default_factory=dict)
    # Each is an image file's bytes, or its path.
    images: Sequence[bytes | Path | str] = ()


def _as_media(images: Sequence[bytes | Path | str], context: ToolContext) -> tuple[MediaBlock, ...]:
    media = []
    for number, image in enumerate(images, 1):
        data = image if isinstance(image, bytes) else read_file(context.folder / image)
        if data is None or not media_type_of(data).startswith("image/"):
            raise ToolError(f"Image {number} of the tool's result is missing, or is no image.")
        name, kind, content = attachment_of(f"image-{number}", data)
        media.append(MediaBlock(media_type=kind, name=name, blob=context.keep(content)))
    return tuple(media)


class CustomTool(ActionTool[Any]):
    takes_values = None

    def __init__(
        self,
        function: Callable[..., object],
        name: str,
        description: str,
        parameters: type[BaseModel] | None,
        timeout: float,
    ) -> None:
        self.name = name
        self.params = parameters or Params
        self.description = description
        self._function = function
        self._timeout = timeout

    def json_as_text(self, value: object, args: Mapping[str, Any]) -> str:
        return json.dumps(value, ensure_ascii=False)

    def targets(self, args: BaseModel, folder: Path) -> CallTargets:
        return CallTargets(is_opaque=True)

    async def apply(self, args: BaseModel, targets: CallTargets, context: ToolContext) -> ToolOutput:
        arguments = () if self.params is Params else (args,)
        wants_folder = "folder" in inspect.signature(self._function).parameters
        keywords = {"folder": context.folder} if wants_folder else {}
        try:
            returned = await run_in_daemon_thread(
                lambda: self._function(*arguments, **keywords), self._timeout
            )
        except TimeoutError:
            raise ToolError(f"{self.name} failed: it took over {self._timeout:g} s.") from None
        except UserCodeError as error:
            raise ToolError(f"{self.name} failed: {error}.") from None
        result = returned if isinstance(returned, ToolResult) else ToolResult(returned)
        content = to_jsonable_python(result.content, fallback=str)
        metadata = to_jsonable_python(dict(result.metadata), fallback=str)
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, indent=1)
        summary = "done" if result.success else "failed"
        media = await asyncio.to_thread(_as_media, result.images, context) if result.images else ()
        text = text or ("[See the images.]" if media else "[No output.]")
        return ToolOutput(text, summary, not result.success, metadata, media=media, content=content)


class ToolRegistry:
    def __init__(self) -> None:
        self._tools: dict[str, CustomTool] = {}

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
        tool = CustomTool(
            function, name, description or inspect.getdoc(function) or name, parameters, float(timeout)
        )
        self._tools[tool.definition.name] = tool


async def load_tools(sources: Mapping[Path, bytes]) -> tuple[dict[str, CustomTool], list[str]]:
    """Loads the tool files. Returns the tools, and a message for each file that was skipped."""
    tools: dict[str, CustomTool] = {}
    problems = []
    for path, source in sources.items():
        registry = ToolRegistry()
        try:
            await load_file(path, source, registry, "tool")
            tools |= registry._tools
        except SettingsError as error:
            problems.append(str(error))
    return tools, problems
