"""Loads and runs the tools that users write themselves, in `tools/*.py`."""

import asyncio
import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from workbench.core.errors import SettingsError, ToolError
from workbench.core.messages import MediaBlock
from workbench.core.tool import ActionTool, CallTargets, ToolContext, ToolOutput
from workbench.system.user_code.host import UserCodeError, UserPython
from workbench.tools.registry import ToolSpec, call_tool, load_tool_file, problem_with_arguments
from workbench.workspace.attachments import attachment_of
from workbench.workspace.files import read_file
from workbench.workspace.media_types import media_type_of

T = TypeVar("T")


class _AnyArguments(BaseModel):
    """Takes whatever is sent. The user's own model checks it, in the helper process."""

    model_config = ConfigDict(extra="allow", defer_build=True)


def _as_media(images: Sequence[bytes | Path | str], context: ToolContext) -> tuple[MediaBlock, ...]:
    media = []
    for number, image in enumerate(images, 1):
        data = image if isinstance(image, bytes) else read_file(context.folder / image)
        if data is None or not media_type_of(data).startswith("image/"):
            raise ToolError(f"Image {number} of the tool's result is missing, or is no image.")
        name, kind, content = attachment_of(f"image-{number}", data)
        media.append(MediaBlock(media_type=kind, name=name, blob=context.keep(content)))
    return tuple(media)


class CustomTool(ActionTool[_AnyArguments]):
    params = _AnyArguments
    takes_values = None

    def __init__(self, spec: ToolSpec, python: UserPython, key: str) -> None:
        self.name = spec.definition.name
        self.description = spec.definition.description
        self.definition = spec.definition
        self._timeout = spec.timeout
        self._python = python
        self._key = key

    def json_as_text(self, value: object, args: Mapping[str, Any]) -> str:
        return json.dumps(value, ensure_ascii=False)

    def targets(self, args: BaseModel, folder: Path) -> CallTargets:
        return CallTargets(is_opaque=True)

    async def problem_with(self, args: dict[str, Any]) -> str:
        return await self._in_helper(problem_with_arguments, args)

    async def apply(self, args: BaseModel, targets: CallTargets, context: ToolContext) -> ToolOutput:
        result = await self._in_helper(call_tool, args.model_extra or {}, context.folder)
        content = result.content
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, indent=1)
        summary = "done" if result.success else "failed"
        media = await asyncio.to_thread(_as_media, result.images, context) if result.images else ()
        text = text or ("[See the images.]" if media else "[No output.]")
        return ToolOutput(text, summary, not result.success, result.metadata, media=media, content=content)

    async def _in_helper(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return await self._python.call(function, self._key, self.name, *arguments, seconds=self._timeout)
        except TimeoutError:
            raise ToolError(f"{self.name} failed: it took over {self._timeout:g} s.") from None
        except UserCodeError as error:
            raise ToolError(f"{self.name} failed: {error}.") from None


async def load_tools(
    sources: Mapping[Path, bytes], python: UserPython
) -> tuple[dict[str, CustomTool], list[str]]:
    """Loads the tool files. Returns the tools, and a message for each file that was skipped."""
    tools: dict[str, CustomTool] = {}
    problems = []
    for path, source in sources.items():
        key = secrets.token_hex(8)
        try:
            for spec in await python.load(load_tool_file, key, path, source, "tool"):
                tools[spec.definition.name] = CustomTool(spec, python, key)
        except SettingsError as error:
            problems.append(str(error))
    return tools, problems
