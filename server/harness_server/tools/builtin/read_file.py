"""The `read_file` tool, which reads text in pages, images, PDFs and notebooks."""

import io
import os
import re
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from msgspec import Meta, Struct
from msgspec.structs import replace

from harness_server.common import images
from harness_server.common.text import clean
from harness_server.permissions.access import Read
from harness_server.redaction.lines import RedactedLines
from harness_server.tools.builtin import list_files
from harness_server.tools.files import content, notebook, notebook_text, paths, pdf
from harness_server.tools.files.content import DEFAULT_LINES, MAX_LINE
from harness_server.tools.files.document import Document
from harness_server.tools.threads import Deadline, run_cancellable
from harness_server.tools.tool import (
    OUTPUT_BYTES,
    PATH_ALIASES,
    Aliases,
    Context,
    Output,
    Pairs,
    Tool,
    ToolError,
)

_SECONDS = 30
# Plots make a notebook large, though its cells are not.
MAX_NOTEBOOK_BYTES = 50_000_000
_NOT_UTF8 = "[\ufffd stands for bytes that are not UTF-8. A shell command such as iconv shows their text.]"


class Arguments(Struct, frozen=True):
    path: str
    offset: Annotated[int, Meta(ge=0, description="First line (or PDF page). Default 1")] = 1
    limit: Annotated[int, Meta(ge=0, description=f"Most lines (or pages). Default {DEFAULT_LINES}")] = (
        DEFAULT_LINES
    )


def _read(args: Arguments, ctx: Context, deadline: Deadline) -> Output:
    path = paths.resolve(args.path, ctx)
    name = paths.show(path, ctx)
    first, limit = args.offset or 1, args.limit or DEFAULT_LINES
    if os.path.isdir(path):
        entries = list_files.top_level(path, ctx)
        raise ToolError(f"{name} is a folder. Call again with one of these as path:\n{entries}")
    with paths.as_tool_errors("read", path, ctx), content.open_regular(path) as file:
        data, digest = content.load(file)
        source = file if data is None else io.BytesIO(data)
        size = source.seek(0, os.SEEK_END)
        source.seek(0)
        start = source.read(content.SNIFF_BYTES)
        source.seek(0)
        if start.startswith(b"%PDF-") or (path.suffix.lower() == ".pdf" and b"%PDF-" in start):
            output = Output(pdf.read_pages(path, first, limit, ctx.redactor, deadline))
        elif (cells := _notebook(path, source, size, ctx)) is not None:
            lines = RedactedLines(iter([cells]), ctx.redactor, MAX_LINE)
            output = _page(lines, first, limit, str(cells.count("\n")))
        elif not content.is_binary(start):
            lines = RedactedLines(content.decoded(source, deadline), ctx.redactor, MAX_LINE)
            output = _page(lines, first, limit, _describe_length(data, size), not ctx.tiny_model)
            if "\ufffd" in output.text and (data is None or Document.parse(data).has_stray_bytes):
                output = replace(output, text=f"{output.text}\n{_NOT_UTF8}")
        elif images.looks_like_image(start):
            output = _picture(source, name)
        else:
            advice = "Look at it with a shell command, such as file, xxd or iconv."
            output = Output(f"{name} is a binary file of {size:,} bytes. {advice}", failed=True)
    return replace(output, seen={clean(str(path)): digest})


def _notebook(path: Path, source: BinaryIO, size: int, ctx: Context) -> str | None:
    """Returns a notebook's cells as text. A damaged one, as after a merge conflict, is read as any file."""
    if path.suffix.lower() != notebook.SUFFIX or size > MAX_NOTEBOOK_BYTES:
        return None
    parsed = notebook.Notebook.parse(path, source.read(size))
    source.seek(0)
    return notebook_text.for_model(parsed, ctx.redactor) if parsed else None


def _picture(source: BinaryIO, name: str) -> Output:
    try:
        picture = images.prepare_image(source.read(images.MAX_SOURCE_BYTES + 1))
    except ValueError as error:
        return Output(f"Could not show {name}. {error}", failed=True)
    return Output(f"The image {name} is attached. {picture.note}".strip(), pictures=(picture,))


def _describe_length(data: bytes | None, size: int) -> str:
    if data is None or data.startswith(content.UTF16_BOMS):
        return f"a file of {size:,} bytes"
    return str(data.count(b"\n") + (not data.endswith(b"\n")))


def _page(lines: RedactedLines, first: int, limit: int, extent: str, numbered: bool = True) -> Output:
    shown: list[str] = []
    notes: list[str] = []
    room, cut = OUTPUT_BYTES, False
    number = first
    while found := lines.get(number):
        line, length = found
        hidden = length - len(line)
        entry = (f"{number}\t{line}" if numbered else line) + (
            f"[... {hidden:,} more characters]" if hidden > 0 else ""
        )
        room -= len(entry.encode()) + 1
        if room < 0 or len(shown) == limit:
            notes.append(f"[Lines {first}-{number - 1} of {extent}. Continue with offset={number}.]")
            break
        shown.append(entry)
        cut = cut or hidden > 0
        number += 1
    if not shown and first > 1:
        raise ToolError(f"offset {first} is past the end: the file has {lines.total} lines. Use a lower one.")
    if cut:
        notes.append("[Long lines are cut. A shell command such as cut -c shows the rest.]")
    if not shown:
        return Output("\n".join(notes) or "[The file is empty.]", summary="empty")
    span = f"line {first}" if len(shown) == 1 else f"lines {first}-{number - 1}"
    is_whole = first == 1 and not found
    return Output("\n".join(shown + notes), summary=span if is_whole else f"{span} of {extent}")


def _convert(given: dict[str, Any], _: str) -> Pairs:
    """Turns a range of pages or lines into `offset` and `limit`."""
    first = given.get("start_line", given.get("offset")) or 1
    for name, value in given.items():
        if name == "pages" and (pages := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", str(value))):
            count = int(pages[2] or pages[1]) - int(pages[1]) + 1
            yield from (("offset", int(pages[1])), ("limit", count)) if count > 0 else ((name, value),)
        elif name == "end_line" and isinstance(value, int) and isinstance(first, int) and value >= first:
            yield "limit", value - first + 1
        elif (name, value) != ("pages", ""):
            yield name, value


TOOL = Tool(
    "read_file",
    "Read a text file or notebook as numbered lines, an image, or a PDF's text. Long files come in pages.",
    Arguments,
    lambda args, ctx: Read(paths.resolve(args.path, ctx)),
    lambda args, ctx: paths.propose_read("Read", args.path, ctx),
    lambda args, ctx: run_cancellable(lambda deadline: _read(args, ctx, deadline), _SECONDS),
    kind="read",
    verb="Read",
    hook_names=("Read",),
    aliases=Aliases(("view_image",), PATH_ALIASES | {"start_line": "offset"}, ("detail",), convert=_convert),
)
