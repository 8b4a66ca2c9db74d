"""Has the model write a skill from the conversation so far."""

import asyncio
import re
from pathlib import Path

from workbench.agent.builtin.model_client import ModelClient
from workbench.agent.builtin.summary import conversation_as_text
from workbench.core.errors import ProviderError
from workbench.tools.definitions.parser import parse_definition
from workbench.util.resources import prompt_text

_MAX_CONVERSATION_CHARACTERS = 24_000


async def draft_skill(model: ModelClient, skills_folder: Path) -> tuple[Path, str]:
    """Returns the path and the text of a new SKILL.md. It writes nothing."""
    transcript = model.journal.transcript
    conversation = await asyncio.to_thread(
        conversation_as_text,
        list(transcript.messages),
        _MAX_CONVERSATION_CHARACTERS,
        starts_with_summary=bool(transcript.compactions),
    )
    reply = await model.request_side_reply(
        "skill draft", prompt_text("skill_draft"), f"{conversation}\n\nWrite the SKILL.md now."
    )
    text = _skill_file_in(reply)
    try:
        skill = parse_definition("skills", Path("drafted/SKILL.md"), text.encode(errors="replace"))
    except ValueError as error:
        raise ProviderError("bad_response", f"The model's draft is no skill ({error}); try again.") from None
    name = await asyncio.to_thread(_unused_name, skill.name, skills_folder)
    text = re.sub(r"(?m)^name:.*", f"name: {name}", text, count=1)
    return skills_folder / name / "SKILL.md", text


def _skill_file_in(reply: str) -> str:
    """Drops a code fence around the file, and any words before its front matter."""
    if fenced := re.search(r"^(`{3,})\w*\n(---\n.*)\n\1\s*$", reply, re.DOTALL | re.MULTILINE):
        return f"{fenced[2]}\n"
    start = max(reply.find("---"), 0)
    return f"{reply[start:]}\n"


def _unused_name(wanted: str, skills_folder: Path) -> str:
    base = re.sub(r"[^a-z0-9]+", "-", wanted.lower()).strip("-")[:60] or "drafted"
    name, number = base, 1
    while (skills_folder / name).exists():
        number += 1
        name = f"{base}-{number}"
    return name
