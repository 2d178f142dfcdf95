"""Recognises images by their bytes, and makes them fit: a refused one breaks a session."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import TYPE_CHECKING

from kirocord_acp.events import Image

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_SIDE = 2000
MAX_BYTES = int(3.75 * 2**20)
MAX_PIXELS = 100_000_000

# What models take. MPO is the JPEG of many phones.
_PASSED_ON = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg", "GIF": "gif", "WEBP": "webp"}
_RECOGNISED = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
# One at a time, as each can take 400 MB.
_WORKER = ThreadPoolExecutor(1)


class TooManyPixelsError(Exception):
    """An image is over `MAX_PIXELS`."""


async def fitted(data: bytes) -> Image | None:
    """The data as an image that models take, or None if it can't be decoded as one."""
    return await asyncio.get_running_loop().run_in_executor(_WORKER, _fitted, data)


def _fitted(data: bytes) -> Image | None:
    import PIL.Image

    PIL.Image.MAX_IMAGE_PIXELS = None
    try:
        with PIL.Image.open(BytesIO(data), formats=_RECOGNISED) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise TooManyPixelsError
            kind = _PASSED_ON.get(picture.format or "")
            if kind and max(picture.size) <= MAX_SIDE and len(data) <= MAX_BYTES:
                picture.load()
                return Image(data, f"image/{kind}")
            return _scaled(picture, is_photo=kind == "jpeg")
    except (OSError, ValueError, SyntaxError, EOFError):
        return None


def _scaled(picture: "Picture", *, is_photo: bool) -> Image:
    import PIL.Image
    import PIL.ImageOps

    picture.draft("RGB", (MAX_SIDE, MAX_SIDE))
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    PIL.ImageOps.exif_transpose(picture, in_place=True)
    # Without loss if possible, as most are screenshots of text.
    if not is_photo and len(data := _encoded(picture, "PNG")) <= MAX_BYTES:
        return Image(data, "image/png")
    flat = PIL.Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    while len(data := _encoded(flat, "JPEG")) > MAX_BYTES:
        flat = flat.reduce(2)
    return Image(data, "image/jpeg")


def _encoded(picture: "Picture", kind: str) -> bytes:
    output = BytesIO()
    picture.save(output, kind, quality=85)
    return output.getvalue()
