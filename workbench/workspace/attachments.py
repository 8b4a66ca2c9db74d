"""Makes a file or a pasted picture fit to be sent to a model."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.errors import InvalidOperationError, ToolError, cause_of
from workbench.util.text import format_size
from workbench.workspace.files import file_status, start_of
from workbench.workspace.media_types import UNKNOWN_MEDIA, media_type_of
from workbench.workspace.text.text_file import text_in

if TYPE_CHECKING:
    from PIL import Image

MAX_MEDIA_BYTES = 20_000_000
_MAX_TEXT_BYTES = 200_000
_MAX_IMAGE_BYTES = 3_500_000
_LONGEST_EDGE = 2000
TEXT = "text/plain"


class Attachment(NamedTuple):
    name: str
    media_type: str
    data: bytes


def is_media(path: Path) -> bool:
    return media_type_of(start_of(path, 16)) != UNKNOWN_MEDIA


def attachment_from(path: Path) -> Attachment:
    try:
        status = file_status(path)
        if status is None:
            raise ToolError("it does not exist")
        kind = media_type_of(start_of(path, 16))
        limit = _MAX_TEXT_BYTES if kind == UNKNOWN_MEDIA else MAX_MEDIA_BYTES
        if status.st_size > 5 * limit:  # An image that big may still shrink, and so may UTF-32.
            raise ToolError(f"it is {format_size(status.st_size)}, and the limit is {format_size(limit)}")
        return attachment_of(path.name, start_of(path, 5 * limit))
    except (OSError, ToolError) as error:
        raise InvalidOperationError(
            f"{path.name} cannot be sent to a model: {cause_of(error).rstrip('.')}."
        ) from None


def attachment_of(name: str, data: bytes) -> Attachment:
    kind = media_type_of(data)
    limit = MAX_MEDIA_BYTES
    if kind.startswith("image/"):
        data = _scale_down(data)
        kind = media_type_of(data)
    elif kind == UNKNOWN_MEDIA:
        if (text := text_in(data)) is None:
            raise ToolError("it is no image, PDF, audio, video or text")
        kind = TEXT
        limit = _MAX_TEXT_BYTES
        data = text.encode(errors="replace")
    if len(data) > limit:
        raise ToolError(f"it is {format_size(len(data))}, and the limit is {format_size(limit)}")
    return Attachment(name, kind, data)


@contextmanager
def _opened_image(data: bytes) -> Iterator["Image.Image"]:
    """Opens an image. A failure to decode it, here or in the block, is raised as a ToolError."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            opened = Image.open(io.BytesIO(data))
        with opened:
            yield opened
    except (
        OSError,
        ValueError,
        SyntaxError,
        MemoryError,
        Image.DecompressionBombError,
        Image.DecompressionBombWarning,
    ):
        raise ToolError("the image is damaged, or has too many pixels") from None


def _scale_down(data: bytes) -> bytes:
    from PIL import Image, ImageOps

    with _opened_image(data) as opened:
        opened.load()  # One broken image would have every later request of the run rejected.
        if max(opened.size) <= _LONGEST_EDGE and len(data) <= _MAX_IMAGE_BYTES:
            return data
        ImageOps.exif_transpose(opened, in_place=True)
        image: Image.Image = opened
        if image.mode.startswith("I"):  # Converting would clip 16-bit grey to white.
            image = image.convert("I").point(lambda level: level / 257)
        image = image.convert("RGBA")
        image.thumbnail((_LONGEST_EDGE, _LONGEST_EDGE))
        if opened.format != "JPEG":
            lossless = io.BytesIO()
            image.save(lossless, "PNG")
            if lossless.tell() <= _MAX_IMAGE_BYTES:
                return lossless.getvalue()
        flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        lossy = io.BytesIO()
        flat.save(lossy, "JPEG", quality=85)
        return lossy.getvalue()


def thumbnail_of(data: bytes, width: int, height: int) -> bytes | None:
    """Returns an image scaled down to fit that size, as PNG, or None if it cannot be read."""
    from PIL import ImageOps

    try:
        with _opened_image(data) as opened:
            image = ImageOps.exif_transpose(opened).convert("RGBA")
    except ToolError:
        return None
    image.thumbnail((width, height))
    png = io.BytesIO()
    image.save(png, "PNG")
    return png.getvalue()
