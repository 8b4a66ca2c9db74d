"""Has a subagent review the run's changes, and turns its answer into findings on lines."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path

from workbench.agent.builtin.model_client import ModelClient
from workbench.agent.builtin.subagents import Subagents
from workbench.core.errors import InvalidOperationError
from workbench.core.events import Finding, ReviewFinished
from workbench.core.tool import SubagentSpec
from workbench.policy.path_access import PathPolicy
from workbench.tools.builtin.glob import Glob
from workbench.tools.builtin.grep import Grep
from workbench.tools.builtin.read import Read
from workbench.util.resources import prompt_text
from workbench.util.text import one_line
from workbench.workspace.checks.locations import Location, LocationFinder
from workbench.workspace.file_change import FileChange
from workbench.workspace.numbered_diff import numbered_diff

_TOOLS = (Read.name, Glob.name, Grep.name)
_MAX_DIFF_CHARACTERS = 60_000
_MAX_REQUEST_CHARACTERS = 2000
_MAX_FINDINGS = 50
_MAX_FINDING_CHARACTERS = 1000
_MAX_QUOTED_LINES = 20
# The marks of a Markdown heading or list item, and emphasis.
_LEADING_MARKS = re.compile(r"[\s#>*`\[-]*(\d+[.)])?[\s*`\[]*")


async def review_changes(
    subagents: Subagents, model: ModelClient, changes: Sequence[FileChange], policy: PathPolicy
) -> None:
    journal = model.journal
    readable = await asyncio.to_thread(
        lambda: [change for change in changes if policy.may_quote(change.proposal.path)]
    )
    if not readable:
        raise InvalidOperationError("Your rules keep the model from reading any of the changed files.")
    request = "\n\n".join(message.typed_text for message in journal.transcript.pinned.request)
    # The diff takes about a quarter of a small context, which leaves room for reading files.
    limit = min(journal.summary.options.context_window or _MAX_DIFF_CHARACTERS, _MAX_DIFF_CHARACTERS)
    diff = await asyncio.to_thread(numbered_diff, readable, limit)
    prompt = f"# The user's last request\n{request[:_MAX_REQUEST_CHARACTERS]}\n\n# The changes\n{diff}"
    spec = SubagentSpec(
        kind="reviewer",
        description="Review these changes",
        role=prompt_text("reviewer"),
        prompt=model.redact(prompt),
        tools=_TOOLS,
        model="",
        is_from_project=False,
    )
    answer = (await subagents.run(model, f"review-{journal.seq}", spec)).text
    findings = await asyncio.to_thread(findings_in, answer, Path(journal.summary.folder), readable)
    journal.emit(ReviewFinished(findings=findings, answer=answer))


def findings_in(answer: str, folder: Path, changes: Sequence[FileChange]) -> tuple[Finding, ...]:
    """Reads an answer leniently. Models number their findings, use bold, and write paragraphs."""
    by_name = {change.proposal.name: change for change in changes}
    finder = LocationFinder(folder, by_name, finds_other_files=True)
    found: list[tuple[Location, list[str]]] = []
    # The lines of the finding that is being read, if any.
    current: list[str] | None = None
    was_blank = False
    for line in answer.splitlines():
        location = finder.find(line)
        marks = _LEADING_MARKS.match(line)
        assert marks, "every part of it is optional"
        is_indented = line.startswith((" ", "\t"))
        if location and location.start <= marks.end():
            current = [line[location.end :].lstrip(" *`:]–—-")]
            found.append((location, current))
        elif location and not (current and is_indented):
            current = [line[marks.end() :]]
            found.append((location, current))
        elif current is not None and line.strip() and not line.startswith("```"):
            has_text = any(current)
            if has_text and not is_indented and (was_blank or marks.end() > 0):
                current = None  # This is another item, or a closing remark.
            else:
                current.append(line)
        was_blank = not line.strip()

    findings = []
    for location, texts in found:
        if text := one_line(" ".join(texts), _MAX_FINDING_CHARACTERS):
            first = max(location.first, 1)
            # A finding may be about a file that has not changed, such as a caller.
            source = by_name[location.name].new if location.name in by_name else []
            lines = source[first - 1 : location.last][:_MAX_QUOTED_LINES]
            quoted = tuple(line.rstrip("\r\n") for line in lines)
            findings.append(Finding(path=location.name, line=first, lines=quoted, text=text))
    return tuple(dict.fromkeys(findings))[:_MAX_FINDINGS]
