"""The Grep tool, which searches the contents of files."""

import asyncio
from pathlib import Path
from typing import Literal

from pydantic import Field

from workbench.core.errors import ToolError
from workbench.core.proposals import ActionProposal
from workbench.core.rules import Access
from workbench.core.tool import ActionTool, CallTargets, Params, ToolContext, ToolOutput
from workbench.system.worker_pool import in_worker
from workbench.util.path_names import with_slashes
from workbench.util.text import pluralize
from workbench.workspace.files import file_status
from workbench.workspace.paths import name_in, resolve, written_as
from workbench.workspace.search.file_types import glob_of_type
from workbench.workspace.search.grep import count_matches, search
from workbench.workspace.search.grep_query import GrepLine, GrepQuery
from workbench.workspace.text.read_range import page_characters

_MAX_CHARACTERS = 24_000
_MAX_LINES = 2000
_ALIASES = {
    "pattern": ("regex", "query"),
    "path": ("dir_path", "directory", "file_path"),
    "glob": ("include", "include_pattern", "file_pattern"),
    "-i": ("i", "ignore_case", "case_insensitive"),
    "-n": ("n", "line_numbers"),
    "-A": ("A", "after_context"),
    "-B": ("B", "before_context"),
    "-C": ("C", "context"),
    "head_limit": ("limit", "max_results"),
}


class GrepParams(Params):
    pattern: str = Field(min_length=1, description="A regular expression")
    path: str | None = Field(default=None, description="The file or folder to search")
    glob: str | None = Field(default=None, description="Only files that match, such as *.{ts,tsx}")
    type: str | None = Field(default=None, description="Only files of a type, such as py or rust")
    multiline: bool | None = Field(default=None, description="Let the pattern and . span lines")
    output_mode: Literal["content", "files_with_matches", "count"] = "content"
    ignore_case: bool | None = Field(default=None, alias="-i", description="Ignore case")
    line_numbers: bool = Field(default=True, alias="-n", description="Show line numbers")
    after: int | None = Field(default=None, ge=0, alias="-A", description="Lines after each match")
    before: int | None = Field(default=None, ge=0, alias="-B", description="Lines before each match")
    around: int | None = Field(default=None, ge=0, alias="-C", description="Lines around each match")
    head_limit: int = Field(default=200, ge=0, description=f"The most lines to return, up to {_MAX_LINES}")


class Grep(ActionTool[GrepParams]):
    name = "Grep"
    params = GrepParams
    argument_aliases = _ALIASES
    path_arguments = ("path",)
    access = Access.READ
    read_only = True
    is_parallel = True
    depends_on = "tree"

    def targets(self, args: GrepParams, folder: Path) -> CallTargets:
        return CallTargets(
            reads=(resolve(args.path or ".", folder),), named=(written_as(args.path or ".", folder),)
        )

    def prepare(self, args: GrepParams, targets: CallTargets) -> ActionProposal:
        details = {"Pattern": args.pattern}
        return ActionProposal(title="Search the files here?", text=str(targets.reads[0]), details=details)

    async def apply(self, args: GrepParams, targets: CallTargets, context: ToolContext) -> ToolOutput:
        root = targets.reads[0]
        is_folder = await asyncio.to_thread(root.is_dir)
        if not is_folder and not await asyncio.to_thread(file_status, root):
            raise ToolError(f"{name_in(context.folder, root)} does not exist.")
        limit = min(args.head_limit or _MAX_LINES, _MAX_LINES)
        globs = []
        if is_folder and args.glob:
            globs.append(with_slashes(args.glob))
        if is_folder and args.type:
            globs.append(glob_of_type(args.type))
        query = GrepQuery(
            args.pattern,
            root,
            context.folder,
            context.is_unreadable,
            context.is_unlisted,
            tuple(globs),
            ignore_case=bool(args.ignore_case),
            multiline=bool(args.multiline),
        )

        def name(path: str) -> str:
            return name_in(context.folder, root / path)

        if args.output_mode == "count":
            counts, notes = await in_worker(count_matches, query)
            lines = [f"{name(path)}:{total}" for path, total in counts[:limit]]
            has_more = len(counts) > limit
            summary = pluralize(sum(total for _, total in counts), "match", "matches")
        elif args.output_mode == "files_with_matches":
            found, has_more, notes = await in_worker(search, query._replace(first_only=True), limit)
            lines = [name(line.path) for line in found]
            summary = pluralize(len(found), "file")
        else:
            query = query._replace(
                before=args.before or args.around or 0, after=args.after or args.around or 0
            )
            found, has_more, notes = await in_worker(search, query, limit)
            named = [line._replace(path=name(line.path)) for line in found]
            lines = _format_lines(named, args.line_numbers, has_context=bool(query.before or query.after))
            summary = pluralize(sum(line.is_match for line in found), "match", "matches")
        text = "\n".join(lines)
        room = min(page_characters(context.context_window), _MAX_CHARACTERS)
        if len(text) > room:
            text = text[: text.rfind("\n", 0, room)]
            has_more = True
        if has_more:
            text += "\n[There is more. Narrow the pattern, the path or the glob.]"
        text = text or "No matches."
        return ToolOutput("\n".join([text, *notes]), summary, content=text)


def _format_lines(found: list[GrepLine], with_numbers: bool, has_context: bool) -> list[str]:
    """Formats the lines as grep does, with `--` between groups if there is context around the matches."""
    lines = []
    previous = None
    for line in found:
        if has_context and previous and (previous.path, previous.number + 1) != (line.path, line.number):
            lines.append("--")
        fields = [line.path, str(line.number), line.text] if with_numbers else [line.path, line.text]
        separator = ":" if line.is_match else "-"
        lines.append(separator.join(fields))
        previous = line
    return lines
