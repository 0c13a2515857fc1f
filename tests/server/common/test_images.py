import io
import random
import struct
import subprocess
import sys
import zlib

import pytest
from PIL import ExifTags, Image

from harness_server.common.images import MAX_BYTES, MAX_EDGE, Picture, looks_like_image, prepare_image


def encode(image, file_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def fitted(data):
    picture = prepare_image(data)
    image = Image.open(io.BytesIO(picture.data))
    assert picture.media_type == image.get_format_mimetype()
    assert image.format in ("PNG", "JPEG")
    assert len(picture.data) <= MAX_BYTES
    assert max(image.size) <= MAX_EDGE
    return image


def test_a_damaged_optional_chunk_is_dropped():
    Image.new("RGB", (2, 2)).save(buffer := io.BytesIO(), "PNG")
    sound = buffer.getvalue()
    assert prepare_image(sound[:33] + b"\0\0\0\1iCCPx\0\0\0\0" + sound[33:]).data == sound


def test_a_small_image_is_untouched():
    data = encode(Image.new("RGB", (9, 9)), "JPEG")
    assert prepare_image(data) == Picture("image/jpeg", data)


@pytest.mark.parametrize(
    ("mode", "file_format"),
    [("P", "GIF"), ("RGBA", "WEBP"), ("1", "BMP"), ("F", "TIFF"), ("CMYK", "JPEG"), ("LA", "PNG")],
)
def test_other_formats_are_converted(mode, file_format):
    data = encode(Image.new(mode, (9, 5)), file_format)
    assert looks_like_image(data)
    assert fitted(data).size == (9, 5)


def test_large_images_are_scaled_to_the_budget():
    assert fitted(encode(Image.new("RGB", (4000, 1000)), "PNG")).size == (2000, 500)
    assert fitted(encode(Image.new("RGB", (1, 9000)), "PNG")).size == (1, 2000)
    fitted(encode(Image.frombytes("RGBA", (1500, 1500), random.Random(0).randbytes(9_000_000)), "TIFF"))


def test_photos_are_rotated_upright_and_16_bit_greys_stay_grey():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert fitted(encode(Image.new("RGB", (9, 5)), "JPEG", exif=exif)).size == (5, 9)
    assert fitted(encode(Image.new("I;16", (2, 2), 0x8000), "PNG")).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize("edge", [9_000, 12_000, 100_000])
def test_a_decompression_bomb_is_refused_from_its_header(edge):
    data = bytearray(encode(Image.new("L", (1, 1)), "PNG"))
    data[16:24] = struct.pack(">II", edge, edge)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ValueError, match="million pixels"):
        prepare_image(bytes(data))


@pytest.mark.parametrize("data", [b"", b"<svg/>", b"%!PS-Adobe-3.0 EPSF-3.0\n", b"\x89PNG\r\n\x1a\n"])
def test_data_that_is_not_an_image_is_refused(data):
    with pytest.raises(ValueError, match="not a readable image"):
        prepare_image(data)


def test_heavy_libraries_are_imported_lazily():
    check = "import sys, harness_server.tools.builtin; assert not {'PIL', 'pypdf'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
