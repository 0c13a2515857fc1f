import codecs
import io
import os
import re
import tracemalloc

import pypdf
import pytest
from PIL import Image
from pypdf.annotations import Link, Text
from pypdf.generic import DictionaryObject, NameObject, StreamObject, TextStringObject


async def test_only_a_newline_ends_a_line(caller):
    caller.put("a", "a\n\f\nb\u2028c\rd\x85\nMARK\n")
    assert await caller.text("read_file", path="a") == "1\ta\n2\t\f\n3\tb\u2028c\rd\x85\n4\tMARK"


@pytest.mark.parametrize(
    "data",
    [
        "é\nb".encode(),
        "é\r\nb\r\n".encode(),
        "é\nb\n".encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + "é\r\nb\r\n".encode("utf-16-le"),
        codecs.BOM_UTF16_BE + "é\nb\n".encode("utf-16-be"),
    ],
)
async def test_encodings_and_endings_read_alike(caller, data):
    caller.put("a", data)
    assert await caller.text("read_file", path="a") == "1\té\n2\tb"


async def test_stray_bytes_and_empty_files(caller):
    caller.put("latin", b"caf\xe9\n")
    caller.put("empty", "")
    caller.put("meant", "\ufffd\n")
    line, note = (await caller.text("read_file", path="latin")).split("\n")
    assert (line, "not UTF-8" in note) == ("1\tcaf\ufffd", True)
    assert await caller.text("read_file", path="meant") == "1\t\ufffd"
    assert await caller.text("read_file", path="empty") == "[The file is empty.]"


async def test_a_page_says_how_to_continue(caller):
    caller.put("a", "a\nb\nc\nd\n")
    page = await caller.text("read_file", path="a", offset=2, limit=2)
    assert page == "2\tb\n3\tc\n[Lines 2-3 of 4. Continue with offset=4.]"
    assert await caller.text("read_file", path="a", offset=4, limit=1) == "4\td"
    assert await caller.text("read_file", path="a", offset=0, limit=0) == "1\ta\n2\tb\n3\tc\n4\td"
    for offset in (5, 10**30):
        assert "has 4 lines" in await caller.failure("read_file", path="a", offset=offset)


async def test_following_the_hints_reads_every_line_once(caller):
    lines = [f"{number} {'語' * (number % 90)}" for number in range(4000)]
    caller.put("a", "\r\n".join(lines))
    read, offset = [], 1
    while offset:
        page = await caller.text("read_file", path="a", offset=offset)
        read += re.findall(r"^\d+\t(.*)$", page, re.MULTILINE)
        offset = (hint := re.search(r"offset=(\d+)", page)) and hint[1]
    assert read == lines


async def test_a_long_line_is_cut_and_the_next_is_kept(caller):
    caller.put("a", "x" * 1_000_000 + "\r\n" + "y" * 2000 + "\r\nend\n")
    first, second, third, note = (await caller.text("read_file", path="a")).split("\n")
    assert first == f"1\t{'x' * 2000}[... 998,000 more characters]"
    assert (second, third) == (f"2\t{'y' * 2000}", "3\tend")
    assert "cut" in note


async def test_a_huge_file_is_not_loaded(caller):
    caller.put("log", (b"x" * 99 + b"\n") * 400_000 + b"last")
    tracemalloc.start()
    try:
        assert await caller.text("read_file", path="log", offset=400_001) == "400001\tlast"
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


async def test_what_is_not_text_is_named(caller):
    caller.put("a.bin", b"\x7fELF\0\0\1")
    caller.put("src/a.py", "")
    os.mkfifo(caller.folder / "pipe")
    assert "binary file of 7 bytes" in await caller.failure("read_file", path="a.bin")
    assert "src/a.py" in await caller.failure("read_file", path="src")
    for path in ("pipe", "/dev/zero"):
        assert "not a regular file" in await caller.failure("read_file", path=path)


@pytest.mark.parametrize("wrong", ["/srv/notes.md", "docs/notes.md", "note.md", "NOTES.MD"])
async def test_a_slightly_wrong_path_is_offered_the_near_match(caller, wrong):
    caller.put("notes.md", "")
    caller.put("other.txt", "")
    if not (caller.folder / wrong).exists():  # On macOS, case is no mistake.
        assert "Did you mean notes.md?" in await caller.failure("read_file", path=wrong)


async def test_near_matches_are_ranked_and_hide_what_is_denied(caller):
    for folder in ("a", "b", "c", "private", "z"):
        caller.put(f"src/{folder}/main.py", "")
    caller.may_show = lambda path: "private" not in path.relative_to(caller.folder).parts
    assert "Did you mean src/z/main.py or" in await caller.failure("read_file", path="z/main.py")
    assert "src/private" not in await caller.failure("read_file", path="private/main.py")


async def test_an_image_is_known_by_its_bytes(caller):
    buffer = io.BytesIO()
    Image.new("RGB", (8, 8)).save(buffer, "PNG")
    caller.put("shot.jpg", buffer.getvalue())
    caller.put("cut.png", buffer.getvalue()[:45])
    caller.put("text.png", "GIF89a is a format")
    [picture] = (await caller.call("read_file", path="shot.jpg")).pictures
    assert picture.media_type == "image/png"
    assert "damaged" in await caller.failure("read_file", path="cut.png")
    assert await caller.text("read_file", path="text.png") == "1\tGIF89a is a format"


@pytest.mark.parametrize("kind", ["GIF", "TIFF"])
async def test_frames_that_are_not_shown_are_named(caller, kind):
    first, second = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    first.save(caller.folder / "two", kind, save_all=True, append_images=[second])
    first.save(caller.folder / "one", kind)
    assert "Only its first frame or page" in await caller.text("read_file", path="two")
    assert await caller.text("read_file", path="one") == "The image one is attached."


def make_pdf(*texts, password=None):
    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = pypdf.PdfWriter()
    font = names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in texts:
        page = writer.add_blank_page(200, 200)
        page[NameObject("/Resources")] = names(Font=names(F=font))
        stream = StreamObject()
        stream.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(stream)
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()


async def test_a_pdf_is_read_by_page(caller):
    caller.put("-a.pdf", make_pdf("one", "two", "", "x" * 40_000))
    assert await caller.text("read_file", path="-a.pdf", offset=2) == (
        "--- Page 2 of 4 ---\ntwo\n--- Page 3 of 4 ---\n[No text. It may be a scan.]\n"
        "[Continue with offset=4.]"
    )
    assert "The rest of this page is cut" in await caller.text("read_file", path="-a.pdf", offset=4)
    assert "has 4 pages" in await caller.failure("read_file", path="-a.pdf", offset=5)


async def test_a_pdf_gives_its_form_values_comments_and_links_and_names_its_images(caller):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(make_pdf("Total:")))
    box = (0, 0, 9, 9)
    field = DictionaryObject({NameObject("/Subtype"): NameObject("/Widget")})
    field.update({NameObject("/T"): TextStringObject("total"), NameObject("/V"): TextStringObject("42")})
    for each in (field, Text(rect=box, text="Too high"), Link(rect=box, url="https://example.com/terms")):
        writer.add_annotation(0, each)
    Image.new("RGB", (8, 8)).save(chart := io.BytesIO(), "PDF")
    writer.pages[0].merge_page(pypdf.PdfReader(chart).pages[0])
    # Encrypted like a bank statement, which anyone may open but not change.
    writer.encrypt("", "owner", algorithm="AES-128")
    writer.write(caller.folder / "a.pdf")
    assert (await caller.text("read_file", path="a.pdf")).split("\n")[1:] == [
        "Total:",
        "[Form field total: 42]",
        "[Comment: Too high]",
        "[Link: https://example.com/terms]",
        "[Images on this page, not shown: 1.]",
    ]


async def test_locked_and_broken_pdfs_say_so(caller):
    caller.put("locked.pdf", make_pdf("one", password="secret"))
    caller.put("broken.pdf", make_pdf("one")[:200])
    assert (await caller.failure("read_file", path="locked.pdf")).startswith("The PDF is encrypted.")
    assert (await caller.failure("read_file", path="broken.pdf")).startswith("The PDF is damaged")
