"""Makes a message for the model out of what the user typed and attached."""

from collections.abc import Sequence

from workbench.core.messages import MediaBlock, Message, TextBlock
from workbench.providers.api_keys import without_keys
from workbench.store.blobs import Blobs
from workbench.workspace.attachments import TEXT, Attachment


def build_user_message(text: str, attachments: Sequence[Attachment], blobs: Blobs) -> Message:
    """A text file becomes part of the prompt, which every model can read. Other files are stored as blobs."""
    files = []
    media = []
    for attachment in attachments:
        if attachment.media_type == TEXT:
            files.append(f"<file name={attachment.name!r}>\n{attachment.data.decode()}\n</file>")
        else:
            blob = blobs.put(attachment.data)
            media.append(MediaBlock(media_type=attachment.media_type, name=attachment.name, blob=blob))
    if attachments:
        text = text.lstrip("\n")
    whole = "\n\n".join(part for part in (text, *files) if part)
    typed_length = len(text) if files else None
    return Message(role="user", blocks=(TextBlock(text=whole), *media), typed_length=typed_length)


def message_without_keys(message: Message, secrets: Sequence[str]) -> Message:
    """Takes the user's keys out of a prompt. Returns the same object if it holds none."""
    typed = without_keys(message.typed_text, secrets)
    files = without_keys(message.text.removeprefix(message.typed_text), secrets)
    if typed + files == message.text:
        return message
    blocks = (TextBlock(text=typed + files), *message.media)
    return Message(role="user", blocks=blocks, typed_length=len(typed) if files else None)
