"""Builds an agent's next prompt from the messages that it has not had yet."""

import base64
from collections.abc import Container, Sequence
from typing import Any

from workbench.agent.builtin.summary import conversation_as_text
from workbench.agent.project.slash_commands import parse_slash_command
from workbench.core.messages import Message
from workbench.store.blobs import Blobs

_SUMMARY_CHARACTERS = 40_000
_GO_ON = "Go on with the task. If a call was interrupted, check what it did before you repeat it."
_SUMMARY_HEADING = (
    "This conversation began in another session. This is what was said and done there, shortened. "
    "Files may have changed since, so read them before you rely on it."
)


def build_prompt(
    earlier: Sequence[Message],
    new: Sequence[Message],
    commands: Container[str],
    blobs: Blobs,
    *,
    takes_images: bool,
) -> list[dict[str, Any]]:
    """Returns the protocol's content blocks. `earlier` is what a new session has to be told."""
    reminders = []
    if earlier:
        summary = conversation_as_text(earlier, _SUMMARY_CHARACTERS, starts_with_summary=False)
        reminders.append(f"{_SUMMARY_HEADING}\n\n{summary}")
    reminders += [message.text for message in new if message.role == "reminder"]
    prompts = [message for message in new if message.role == "user"]
    from_user = [_text(message.text) for message in prompts if message.text]
    if not prompts:
        from_user.append(_text(_GO_ON))

    for message in new:
        if message.role not in ("user", "reminder"):
            continue
        for media in message.media:
            if takes_images and media.category == "image":
                data = base64.b64encode(blobs.get(media.blob)).decode()
                from_user.append({"type": "image", "mimeType": media.media_type, "data": data})
            else:
                reminders.append(f"The user attached {media.name}. It is at {blobs.path_of(media.blob)}.")
    from_workbench = [_text(f"<system-reminder>\n{text}\n</system-reminder>") for text in reminders]
    # An agent looks for its slash command at the very start.
    if prompts and parse_slash_command(prompts[0].text)[0] in commands:
        return [*from_user, *from_workbench]
    return [*from_workbench, *from_user]


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
