"""The Glob tool, which finds files by name."""

import asyncio
import re
from pathlib import Path

from pydantic import Field

from workbench.core.errors import ToolError
from workbench.core.proposals import ActionProposal
from workbench.core.rules import Access
from workbench.core.tool import ActionTool, CallTargets, Params, ToolContext, ToolOutput
from workbench.system.worker_pool import in_worker
from workbench.util.lookalikes import first_difference
from workbench.util.path_names import with_slashes
from workbench.util.text import pluralize
from workbench.workspace.paths import existing_spelling, name_in, resolve
from workbench.workspace.search.find_files import find_files

_MAX_FILES = 300
_ALIASES = {"pattern": ("glob", "glob_pattern"), "path": ("dir_path", "directory", "target_directory")}


class GlobParams(Params):
    pattern: str = Field(min_length=1)
    path: str | None = Field(default=None, description="The folder to look in")


class Glob(ActionTool[GlobParams]):
    name = "Glob"
    params = GlobParams
    argument_aliases = _ALIASES
    path_arguments = ("path",)
    access = Access.READ
    read_only = True
    is_parallel = True
    depends_on = "tree"

    def targets(self, args: GlobParams, folder: Path) -> CallTargets:
        start, _ = _split(args.pattern)
        return CallTargets(reads=(resolve(start, resolve(args.path or ".", folder)),))

    def prepare(self, args: GlobParams, targets: CallTargets) -> ActionProposal:
        details = {"Pattern": args.pattern}
        return ActionProposal(
            title="List the files in this folder?", text=str(targets.reads[0]), details=details
        )

    async def apply(self, args: GlobParams, targets: CallTargets, context: ToolContext) -> ToolOutput:
        root = targets.reads[0]
        if not await asyncio.to_thread(root.is_dir):
            name = name_in(context.folder, root)
            real = await asyncio.to_thread(existing_spelling, name, context.folder)
            if real != name:
                raise ToolError(f"There is no folder {name}. {real} has {first_difference(real, name)}.")
            raise ToolError(f"There is no folder {name}.")
        found, total, notes = await in_worker(
            find_files, root, context.folder, _split(args.pattern)[1], _MAX_FILES, context.is_unlisted
        )
        lines = [name_in(context.folder, root / path) for path in found]
        if total > len(found):
            lines.append(f"[The first {len(found)} of {total:,} files. Narrow the pattern or the path.]")
        text = "\n".join(lines) or "No files match."
        return ToolOutput("\n".join([text, *notes]), pluralize(total, "file"), content=text)


def _split(pattern: str) -> tuple[str, str]:
    """Splits a pattern into the folder that it starts in, which rules must see, and the rest."""
    pattern = with_slashes(pattern)
    plain_folders = re.match(r"[^*?\[{!\\]*/", pattern)
    if not plain_folders:
        return ".", pattern
    return plain_folders[0], "./" + (pattern[plain_folders.end() :] or "*")
