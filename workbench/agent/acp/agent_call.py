"""One of an agent's tool calls, put together from its updates, in the terms of Workbench's own tools."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acp import schema

from workbench.core.errors import ToolError
from workbench.core.messages import ToolCall
from workbench.core.tool import CallTargets, Command
from workbench.core.tool_names import BUILTIN_TOOLS, MCP_PREFIX
from workbench.tools.builtin.web_fetch import domain_of
from workbench.util.text import one_line
from workbench.workspace.paths import resolve, written_as

CallUpdate = schema.ToolCallUpdate | schema.ToolCallStart | schema.ToolCallProgress

# By the protocol's kind of call, the tool under whose name rules and hooks know it.
_TOOLS = {
    "execute": "Bash",
    "read": "Read",
    "search": "Grep",
    "edit": "Edit",
    "delete": "Edit",
    "move": "Edit",
    "fetch": "WebFetch",
}
_PATH_ARGUMENTS = ("file_path", "filePath", "filepath", "notebook_path", "absolute_path", "path")
_DIRECTORY_ARGUMENTS = ("cwd", "workdir", "dir_path", "directory")
_SHELLS = ("bash", "sh", "zsh")


@dataclass
class AgentCall:
    id: str
    title: str = ""
    kind: str = "other"
    status: str = "pending"
    # The agent's own name for the tool, where it gives one.
    own_name: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    locations: list[str] = field(default_factory=list)
    diffs: list[schema.FileEditToolCallContent] = field(default_factory=list)
    text: str = ""
    raw_output: object = None
    # Codex sends a command's output piece by piece, in a field of its own.
    streamed_output: list[str] = field(default_factory=list)

    def update(self, update: CallUpdate) -> None:
        """A field that an update leaves out keeps its value."""
        self.title = update.title or self.title
        self.status = update.status or self.status
        self.own_name = update.name or self.own_name
        if update.kind and update.kind != "other":
            self.kind = update.kind
        if isinstance(update.raw_input, dict):
            self.arguments = self.arguments | update.raw_input
        if update.locations:
            self.locations = [location.path for location in update.locations]
        if update.raw_output is not None:
            self.raw_output = update.raw_output
        if update.content:
            diffs = [part for part in update.content if isinstance(part, schema.FileEditToolCallContent)]
            blocks = [
                part.content for part in update.content if isinstance(part, schema.ContentToolCallContent)
            ]
            self.diffs = diffs or self.diffs
            self.text = "\n".join(
                block.text for block in blocks if isinstance(block, schema.TextContentBlock)
            )
        match update.field_meta:
            case {"claudeCode": {"toolName": str(name)}}:
                self.own_name = name
            case {"terminal_output_delta": {"data": str(data)}}:
                self.streamed_output.append(data)

    @property
    def _mcp_name(self) -> str:
        return self.own_name if self.own_name.startswith(MCP_PREFIX) else ""

    @property
    def _builtin_tool(self) -> str | None:
        """The name of Workbench's own tool for this kind of call, if there is one."""
        return None if self._mcp_name else _TOOLS.get(self.kind)

    @property
    def name(self) -> str:
        if self._mcp_name:
            return self._mcp_name
        if self._builtin_tool:
            return self.own_name if self.own_name in BUILTIN_TOOLS else self._builtin_tool
        return one_line(self.own_name or self.title, 60) or "Tool"

    @property
    def command(self) -> str:
        """Gemini names the command only in the title."""
        match self.arguments.get("command"):
            case str(command):
                return command
            case [str(shell), "-c" | "-lc", str(script)] if Path(shell).name in _SHELLS:
                return script
            case list(words):
                return shlex.join(map(str, words))
        return self.title

    @property
    def paths(self) -> list[str]:
        named = [value for name in _PATH_ARGUMENTS if isinstance(value := self.arguments.get(name), str)]
        return [
            path
            for path in dict.fromkeys([*named, *(diff.path for diff in self.diffs), *self.locations])
            if path
        ]

    def as_tool_call(self) -> ToolCall:
        args = dict(self.arguments)
        tool = self._builtin_tool
        if tool == "Bash":
            args["command"] = self.command
        elif tool in ("Read", "Edit") and self.paths:
            args["file_path"] = self.paths[0]
        elif self.title and self.title != self.name and not self._mcp_name:
            args.setdefault("description", self.title)
        return ToolCall(id=self.id, name=self.name, args=args)

    def targets(self, folder: Path) -> CallTargets:
        """Says what the call would touch. One that does not say so itself is opaque, and so asks."""
        tool = self._builtin_tool
        paths = tuple(dict.fromkeys(resolve(path, folder) for path in self.paths))
        named = tuple(written_as(path, folder) for path in self.paths)
        if tool == "Bash":
            if "\0" in self.command:
                raise ToolError("A command cannot hold a NUL character.")
            return CallTargets(command=Command(self._command_in_its_directory(folder)), is_external=True)
        if tool == "Edit" and paths:
            return CallTargets(writes=paths, named=named, is_external=True)
        if tool in ("Read", "Grep") and paths:
            return CallTargets(reads=paths, named=named, is_external=True)
        if tool == "WebFetch" and isinstance(url := self.arguments.get("url"), str):
            return CallTargets(domains=(domain_of(url),), is_external=True)
        return CallTargets(is_opaque=True, is_external=True)

    def _command_in_its_directory(self, folder: Path) -> str:
        """The rules have to know where the command's relative paths lead."""
        for name in _DIRECTORY_ARGUMENTS:
            directory = self.arguments.get(name)
            if isinstance(directory, str) and resolve(directory, folder) != folder:
                return f"cd {shlex.quote(directory)} && {self.command}"
        return self.command

    @property
    def output(self) -> str:
        if text := "".join(self.streamed_output) or self.text:
            return text
        if self.raw_output is None or isinstance(self.raw_output, str):
            return self.raw_output or ""
        return json.dumps(self.raw_output, ensure_ascii=False, indent=2)
