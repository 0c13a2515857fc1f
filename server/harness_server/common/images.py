"""Converts an image to a format and size that every provider accepts."""

import io
import re
import zlib
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from harness_server.common.regex import lazy_regex

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_EDGE = 2000
MAX_BYTES = 1_000_000
MAX_SOURCE_PIXELS = 64_000_000
MAX_SOURCE_BYTES = 50_000_000

# Pillow supports more formats, but opens some of them by running external programs.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_SIGNATURE = lazy_regex(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0|II\*\0|MM\0\*", re.DOTALL)
_MAX_CHUNKS = 100
_TOO_MANY_PIXELS = f"The image has more than {MAX_SOURCE_PIXELS // 10**6} million pixels. Scale it down."


class Picture(Struct, frozen=True):
    media_type: str
    data: bytes
    # A note for the model on what the conversion dropped, such as later frames.
    note: str = ""


def looks_like_image(start: bytes) -> bool:
    """Whether a file's first bytes are the signature of a format that `prepare_image` reads."""
    return _SIGNATURE.match(start) is not None


def prepare_image(data: bytes) -> Picture:
    """Converts an image to a PNG or JPEG within `MAX_EDGE` and `MAX_BYTES`. Slow. Raises `ValueError`."""
    from PIL import ExifTags, ImageOps

    if len(data) > MAX_SOURCE_BYTES:
        raise ValueError(f"The image is larger than {MAX_SOURCE_BYTES // 10**6} MB. Scale it down.")
    image = _open(data := _drop_corrupt_chunks(data))
    if image.width * image.height > MAX_SOURCE_PIXELS:
        raise ValueError(_TOO_MANY_PIXELS)
    small = len(data) <= MAX_BYTES and max(image.size) <= MAX_EDGE
    try:
        image.draft(None, (MAX_EDGE, MAX_EDGE))
        # Decode even an image that needs no change: a provider would reject a corrupt one on every step.
        image.load()
        upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        multi_frame = getattr(image, "is_animated", False)
        plain = image.mode in ("RGB", "RGBA", "L", "P") and not multi_frame
        if small and upright and plain and image.format in ("PNG", "JPEG"):
            return Picture(f"image/{image.format.lower()}", data)
        ImageOps.exif_transpose(image, in_place=True)
        # The extra frames of a camera's MPO file are only previews and depth maps.
        is_photo = image.format in ("JPEG", "MPO")
        note = "Only its first frame or page is shown." if multi_frame and not is_photo else ""
        return replace(_shrink(_to_eight_bit(image), lossless=not is_photo), note=note)
    except Exception as error:  # Pillow's decoders raise many exception types.
        raise ValueError(f"The image is damaged: {error}.") from error


def _drop_corrupt_chunks(data: bytes) -> bytes:
    """Removes a PNG's optional chunks with bad checksums, which browsers skip but Pillow rejects."""
    if not data.startswith(b"\x89PNG"):
        return data
    kept, at = [data[:8]], 8
    for _ in range(_MAX_CHUNKS):
        chunk = data[at : at + 12 + int.from_bytes(data[at : at + 4])]
        if chunk[4:8] in (b"IDAT", b""):
            break
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        at += len(chunk)
    return b"".join([*kept, data[at:]])


def _open(data: bytes) -> "Image":
    from PIL import Image

    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ValueError(_TOO_MANY_PIXELS) from error
    except Exception as error:
        raise ValueError(f"This is not a readable image. The formats are {', '.join(_FORMATS)}.") from error


def _to_eight_bit(image: "Image") -> "Image":
    if image.mode.startswith("I;16"):
        # A direct conversion clips 16-bit values, which turns nearly everything white.
        image = image.convert("I").point(lambda value: value / 256).convert("L")
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _shrink(image: "Image", lossless: bool) -> Picture:
    from PIL import Image

    image.thumbnail((MAX_EDGE, MAX_EDGE))
    # PNG keeps the text of a screenshot sharp, so it gets the first try.
    if lossless and len(data := _encode(image, "PNG")) <= MAX_BYTES:
        return Picture("image/png", data)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    while len(data := _encode(image, "JPEG")) > MAX_BYTES:
        edge = max(image.size) * 3 // 4
        image.thumbnail((edge, edge))
    return Picture("image/jpeg", data)


def _encode(image: "Image", file_format: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, file_format, quality=85, icc_profile=None)
    return buffer.getvalue()
