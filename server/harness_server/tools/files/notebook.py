"""Parses a Jupyter notebook, and remembers where each cell is, so that an edit can keep every other byte."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.tools.files.document import Document

SUFFIX = ".ipynb"
_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = lazy_regex(r"[\s,:]*")


class Span(Struct, frozen=True):
    """A JSON value, and where it starts and ends in the file's text."""

    value: Any
    start: int
    end: int


class Cell(Struct, frozen=True):
    # What the model calls it: its id or, in a notebook whose cells lack distinct ids, its number from 1.
    label: str
    span: Span

    @property
    def type(self) -> str:
        return str(self.span.value.get("cell_type"))

    @property
    def source(self) -> str:
        return multiline(self.span.value.get("source"))

    @property
    def text(self) -> str:
        """The source as the model sees it."""
        return Document(self.source).view


class Notebook(Struct, frozen=True):
    document: Document
    # The top-level values, by name.
    members: dict[str, Span]
    cells: list[Cell]
    has_ids: bool

    @classmethod
    def parse(cls, path: Path, data: bytes) -> "Notebook | None":
        """Returns None unless the file is a notebook in format 4, which Jupyter has written since 2015."""
        if path.suffix.lower() != SUFFIX:
            return None
        document = Document.parse(data)
        try:
            whole = json.loads(document.text)
        except (ValueError, RecursionError):
            return None
        listed = whole.get("cells") if isinstance(whole, dict) else None
        if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
            return None
        members = members_of(document.text, document.text.index("{"))
        ids = [each.get("id") for each in listed]
        has_ids = all(isinstance(each, str) and each.isprintable() and each for each in ids)
        has_ids = has_ids and len(set(ids)) == len(ids)
        spans = enumerate(_values(document.text, members["cells"].start), 1)
        cells = [Cell(span.value["id"] if has_ids else str(number), span) for number, span in spans]
        return cls(document, members, cells, has_ids)

    def get(self, name: str) -> Any:
        return self.members[name].value if name in self.members else None


def multiline(value: object) -> str:
    """Reads text that the format stores as one string or as a list of lines."""
    return "".join(each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str))


def members_of(text: str, start: int) -> dict[str, Span]:
    """Returns the values of the valid JSON object that opens at `start`, by name."""
    values = _values(text, start)
    return {name.value: value for name, value in zip(values, values, strict=True)}


def _values(text: str, start: int) -> Iterator[Span]:
    """Yields the items of the array, or the names and values of the object, that opens at `start`."""
    end = start + 1
    while (gap := _BETWEEN_VALUES.match(text, end)) and text[gap.end()] not in "]}":
        value, end = _DECODER.raw_decode(text, gap.end())
        yield Span(value, gap.end(), end)
