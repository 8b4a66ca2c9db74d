"""Searches file contents with ripgrep."""

import base64
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from workbench.core.errors import ToolError
from workbench.workspace.search.grep_query import GrepLine, GrepQuery, excerpt, replace_line_breaks
from workbench.workspace.search.left_out import MAX_FILE_BYTES

_NO_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)
# Ripgrep's reading of ignore files differs from git's and between its versions, so it is told what to skip.
_FLAGS = ("--no-config", "--hidden", "--no-ignore", "--glob=!.git", "--json", "--crlf", "--no-messages")
# What ripgrep and `glob_matcher` read alike.
_PLAIN_NAME_GLOB = re.compile(r"(?:[\w.-]|\*(?!\*)|\{[\w.-]+(?:,[\w.-]+)+\})+", re.ASCII)


def search_with_ripgrep(
    program: str, query: GrepQuery, ignored: Sequence[str], is_wanted: Callable[[str], bool]
) -> Generator[GrepLine, None, None]:
    """Yields the lines of the files that `is_wanted` accepts. `ignored` are not even opened."""
    is_folder = query.root.is_dir()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as stderr:
        ignore_file = Path(scratch, "ignored")
        ignore_file.write_text(_as_ignore_patterns(ignored), encoding="utf-8")
        argv = [program, *_FLAGS, f"--ignore-file={ignore_file}", *_arguments_for(query, is_folder)]
        directory = query.root if is_folder else None
        has_searched = False
        with subprocess.Popen(
            argv, cwd=directory, stdout=subprocess.PIPE, stderr=stderr, creationflags=_NO_CONSOLE
        ) as process:
            assert process.stdout
            try:
                for record in map(json.loads, process.stdout):
                    has_searched = True
                    if record["type"] not in ("match", "context"):
                        continue
                    path = os.fsdecode(_bytes_of(record["data"]["path"]))[2:] if is_folder else ""
                    path = path.replace(os.sep, "/")
                    if is_wanted(path):
                        yield from _lines_of(path, record)
            finally:
                process.kill()
        stderr.seek(0)
        if not has_searched and (message := stderr.read(2000).decode(errors="replace").strip()):
            raise ToolError(f"The pattern is not a valid regular expression:\n{message}")


def _as_ignore_patterns(paths: Sequence[str]) -> str:
    """An odd name is left out, since it could be misread. Its matches are dropped afterwards."""
    return "".join(
        "/" + re.sub(r"[*?\[\]{}\\ ]", r"\\\g<0>", path) + "\n" for path in paths if path.isprintable()
    )


def _arguments_for(query: GrepQuery, is_folder: bool) -> list[str]:
    arguments = [f"--before-context={query.before}", f"--after-context={query.after}"]
    pattern = query.pattern
    if query.ignore_case:
        arguments.append("--ignore-case")
    if query.first_only:
        arguments.append("--max-count=1")
    if query.multiline:
        arguments += ["--multiline", "--multiline-dotall"]
        pattern = replace_line_breaks(pattern, r"(?:\r?\n)")
    if not is_folder:
        return [*arguments, "--text", f"--regexp={pattern}", "--", str(query.root)]
    arguments += [f"--max-filesize={MAX_FILE_BYTES}", *_narrowing_flags(query.globs)]
    return [*arguments, f"--regexp={pattern}", "--", "."]


def _narrowing_flags(globs: Sequence[str]) -> list[str]:
    """Returns flags that let ripgrep skip names which cannot match.

    They define a file type, since ripgrep's own globs would override the ignore file.
    """
    for glob in globs:
        name = glob.rpartition("/")[2]
        if _PLAIN_NAME_GLOB.fullmatch(name) and not glob.startswith("!"):
            # A name with other characters than ASCII may match by its plain spelling.
            return [f"--type-add=wanted:{name}", "--type-add=wanted:*[! -~]*", "--type=wanted"]
    return []


def _bytes_of(field: dict[str, Any]) -> bytes:
    return field["text"].encode() if "text" in field else base64.b64decode(field["bytes"])


def _lines_of(path: str, record: dict[str, Any]) -> Iterator[GrepLine]:
    """Yields the lines of one record. A match across lines has several."""
    data = record["data"]
    raw = _bytes_of(data["lines"])
    start = data["submatches"][0]["start"] if data["submatches"] else 0
    column = len(raw[:start].decode(errors="replace"))
    lines = raw.decode(errors="replace").removesuffix("\n").split("\n")
    for number, line in enumerate(lines, data["line_number"]):
        yield GrepLine(path, number, excerpt(line, column), record["type"] == "match")
        column = 0
