"""Changes a notebook's cells. New JSON is laid out like the file's own, and every other byte stays."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from harness_server.common.regex import lazy_regex
from harness_server.store.records import digest
from harness_server.tools.files import diffs, notebook_text
from harness_server.tools.files.document import LineEdit
from harness_server.tools.files.notebook import Cell, Notebook, members_of
from harness_server.tools.tool import ToolError

# The minor version of format 4 from which cells must have ids. Before it they may not.
_IDS_SINCE = 5
_INDENT = lazy_regex(r"\s*\{\s*[\r\n]([ \t]*)")
_ESCAPED_LETTER = lazy_regex(r"(?<!\\)\\u(?!00[0-7])[0-9a-fA-F]{4}")


def with_sources(notebook: Notebook, sources: Mapping[int, str]) -> bytes:
    """Replaces the sources of the cells at these indexes. Their outputs stay, as they do in Jupyter."""
    text = notebook.document.text
    for index in sorted(sources, reverse=True):
        cell = notebook.cells[index]
        stored = _stored(sources[index], cell)
        if span := members_of(text, cell.span.start).get("source"):
            text = text[: span.start] + _json(notebook, stored, depth=3) + text[span.end :]
        else:
            whole = _json(notebook, cell.span.value | {"source": stored}, depth=2)
            text = text[: cell.span.start] + whole + text[cell.span.end :]
    return notebook.document.encode(text)


def with_type(notebook: Notebook, index: int, kind: str, source: str) -> bytes:
    cell, text = notebook.cells[index], notebook.document.text
    # The format allows outputs only in code, and attachments only in the other types.
    dropped = ("attachments",) if kind == "code" else ("outputs", "execution_count")
    kept = {name: value for name, value in cell.span.value.items() if name not in dropped}
    fields = _blank(kind) | kept | {"cell_type": kind, "source": _stored(source, cell)}
    whole = _json(notebook, dict(sorted(fields.items())), depth=2)
    return notebook.document.encode(text[: cell.span.start] + whole + text[cell.span.end :])


def insert(notebook: Notebook, index: int, kind: str, source: str) -> tuple[bytes, str]:
    """Adds a cell before the one at `index`. Returns the file's bytes and the new cell's label."""
    text, cells, minor = notebook.document.text, notebook.cells, notebook.get("nbformat_minor")
    fields = _blank(kind) | {"source": diffs.split_lines(source)}
    if (cells and notebook.has_ids) or (isinstance(minor, int) and minor >= _IDS_SINCE):
        # The id is not random, so that the preview, the write and a replay all agree.
        fields["id"] = digest(f"{index} {source} {[each.label for each in cells]}".encode())[:8]
    whole, gap = _json(notebook, dict(sorted(fields.items())), depth=2), _line_break(notebook, 2)
    if not cells:
        array = notebook.members["cells"]
        text = f"{text[: array.start]}[{gap}{whole}{_line_break(notebook, 1)}]{text[array.end :]}"
    elif index:
        at = cells[index - 1].span.end
        text = f"{text[:at]},{gap}{whole}{text[at:]}"
    else:
        at = cells[0].span.start
        text = f"{text[:at]}{whole},{gap}{text[at:]}"
    label = fields.get("id") if notebook.has_ids else None
    return notebook.document.encode(text), str(label or index + 1)


def delete(notebook: Notebook, index: int) -> bytes:
    spans, array = [cell.span for cell in notebook.cells], notebook.members["cells"]
    if index:
        start, end = spans[index - 1].end, spans[index].end
    else:
        start, end = (spans[0].start, spans[1].start) if spans[1:] else (array.start + 1, array.end - 1)
    return notebook.document.encode(notebook.document.text[:start] + notebook.document.text[end:])


def lines_of(notebook: Notebook) -> list[str]:
    """Returns the lines that a patch is matched against: each cell's heading and source."""
    return [line for cell in notebook.cells for line in _cell_lines(cell)]


def replace_lines(notebook: Notebook, edits: Sequence[LineEdit]) -> bytes:
    """Applies edits of `lines_of`, each of which must lie inside one cell's source."""
    sources, start, left = {}, 0, list(edits)
    for index, cell in enumerate(notebook.cells):
        lines = _cell_lines(cell)
        end = start + len(lines)
        inside = [each for each in left if start < each.start and each.end <= end]
        for edit in reversed(inside):
            lines[edit.start - start : edit.end - start] = edit.lines
            left.remove(edit)
        if inside:
            sources[index] = "\n".join(lines[1:])
        start = end
    if left or any(re.fullmatch(r"\[cell \S+: \w+\]", line) for edit in edits for line in edit.lines):
        raise ToolError(
            "A patch changes only the text inside a notebook's cells. To add, remove or retype a cell, use "
            "edit_notebook if you have it, or else a command."
        )
    return with_sources(notebook, sources)


def _cell_lines(cell: Cell) -> list[str]:
    return [notebook_text.heading(cell.label, cell.type), *notebook_text.source_lines(cell)]


def _blank(kind: str) -> dict[str, Any]:
    return {"cell_type": kind, "metadata": {}} | (
        {"execution_count": None, "outputs": []} if kind == "code" else {}
    )


def _stored(source: str, cell: Cell) -> str | list[str]:
    """Returns a source in the form that the cell has now: one string or a list, with LF or CRLF."""
    if "\r\n" in cell.source and "\r" not in source:
        source = source.replace("\n", "\r\n")
    return source if isinstance(cell.span.value.get("source"), str) else diffs.split_lines(source)


def _indent(notebook: Notebook) -> str | None:
    return found[1] if (found := _INDENT.match(notebook.document.text)) else None


def _line_break(notebook: Notebook, depth: int) -> str:
    indent = _indent(notebook)
    return "" if indent is None else notebook.document.newline + indent * depth


def _json(notebook: Notebook, value: object, depth: int) -> str:
    document, indent = notebook.document, _indent(notebook)
    escapes = document.is_legacy or (document.text.isascii() and bool(_ESCAPED_LETTER.search(document.text)))
    separators = (",", ":") if indent is None else None
    text = json.dumps(value, indent=indent, separators=separators, ensure_ascii=escapes)
    # Half of a surrogate pair can be stored only as an escape.
    return text.encode(errors="backslashreplace").decode().replace("\n", _line_break(notebook, depth))
