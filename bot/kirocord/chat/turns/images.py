"""Recognises images by their bytes, and makes them fit: a refused one breaks a session."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import TYPE_CHECKING

from kirocord_acp.events import Image

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_SIDE = 2000
MAX_BYTES = int(3.75 * 2**20)
# With the scaled copy and one strip, this keeps an image below 200 MiB.
MAX_DECODED_BYTES = 128 << 20

_LONGEST_SIDE = 30_000
_STRIP_PIXELS = 1 << 20
# Pillow stores a pixel of any other mode in four bytes.
_PIXEL_BYTES = {"1": 1, "L": 1, "P": 1}
# These decoders hold so many whole copies.
_COPIES = {"WEBP": 4, "TIFF": 2, "BMP": 2}
# What models take. MPO is the JPEG of many phones.
_PASSED_ON = {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg", "GIF": "gif", "WEBP": "webp"}
_RECOGNISED = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
# One at a time, as each can take 200 MiB.
_WORKER = ThreadPoolExecutor(1)


class TooManyPixelsError(Exception):
    """An image would take too much memory to scale."""


async def fitted(data: bytes) -> Image | None:
    """The data as an image that models take, or None if it can't be decoded as one."""
    return await asyncio.get_running_loop().run_in_executor(_WORKER, _fitted, data)


def _fitted(data: bytes) -> Image | None:
    import PIL.Image

    PIL.Image.MAX_IMAGE_PIXELS = None
    try:
        with PIL.Image.open(BytesIO(data), formats=_RECOGNISED) as picture:
            kind = _PASSED_ON.get(picture.format or "")
            if kind and max(picture.size) <= MAX_SIDE and len(data) <= MAX_BYTES:
                picture.load()
                return Image(data, f"image/{kind}")
            _prepare_to_decode(picture)
            scaled = _scaled(picture)
        return _as_image(scaled, is_photo=kind == "jpeg")
    except (OSError, ValueError, SyntaxError, EOFError):
        return None


def _fitting_size(picture: "Picture") -> tuple[int, int]:
    scale = max(max(picture.size) / MAX_SIDE, 1)
    return max(round(picture.width / scale), 1), max(round(picture.height / scale), 1)


def _prepare_to_decode(picture: "Picture") -> None:
    """Have a JPEG decoded at a fraction of its size, and refuse what would still take too much."""
    if max(picture.size) > _LONGEST_SIDE:
        raise TooManyPixelsError
    needed = 0
    if picture.info.get("progressive"):
        # Its decoder keeps two bytes for each sample of the full size. Colours may have fewer.
        samples = [across * down for _, across, down, _ in getattr(picture, "layer", ())] or [1]
        needed = picture.width * picture.height * 2 * sum(samples) // max(*samples, 1)
    picture.draft("RGB", _fitting_size(picture))
    copy_bytes = picture.width * picture.height * _PIXEL_BYTES.get(picture.mode, 4)
    needed += copy_bytes * _COPIES.get(picture.format or "", 1)
    if needed > MAX_DECODED_BYTES:
        raise TooManyPixelsError


def _scaled(picture: "Picture") -> "Picture":
    """Scale strip by strip, since converting or resizing the whole would copy it."""
    import PIL.Image

    picture.load()
    width, height = _fitting_size(picture)
    scaled = PIL.Image.new("RGBA" if picture.has_transparency_data else "RGB", (width, height))
    scale = picture.height / height
    rows = max(int(_STRIP_PIXELS / (picture.width * scale)), 1)
    # The filter reads this far beyond a strip.
    margin = 2 * scale
    for first in range(0, height, rows):
        last = min(first + rows, height)
        top = max(math.floor(first * scale - margin), 0)
        bottom = min(math.ceil(last * scale + margin), picture.height)
        strip = picture.crop((0, top, picture.width, bottom)).convert(scaled.mode)
        box = (0, first * scale - top, picture.width, min(last * scale, bottom) - top)
        scaled.paste(strip.resize((width, last - first), box=box), (0, first))
    if "exif" in picture.info:
        scaled.info["exif"] = picture.info["exif"]
    picture.close()
    return scaled


def _as_image(picture: "Picture", *, is_photo: bool) -> Image:
    import PIL.Image
    import PIL.ImageOps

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
