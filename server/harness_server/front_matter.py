"""A Markdown file that starts with YAML between two lines of dashes, as skills, commands and roles do."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness_protocol.limits import KIB
from harness_server.files import RealPath, open_real
from harness_server.text import decode

MAX_BYTES = 256 * KIB
MAX_HEAD = 16 * KIB

_HEAD = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# YAML refuses `description: Use when: …`, but other agents take it, so people's files have it.
_PLAIN_WITH_COLON = re.compile(r"""^([\w-]+):[ \t]+(?![|>"'{#])(.*: .*|\[.*\][ \t]*\S.*)$""", re.MULTILINE)
# Likewise a field of prose or globs that is no YAML at all, unless it opens a quote and never closes it.
_LOOSE = re.compile(
    r"""^(description|when_to_use|argument-hint|allowed-tools|paths):[ \t]+"""
    r"""(?![|>]|"[^"]*\Z|'[^']*\Z)(\S.*(?:\n+[ \t].*)*)""",
    re.MULTILINE,
)


class Document(Struct, frozen=True):
    # Each scalar is text, as it was written.
    fields: dict[str, Any]
    body: str

    def text(self, name: str) -> str:
        """A field on one line. Empty if it is missing."""
        value = self.fields.get(name, "")
        return " ".join(value.split()) if isinstance(value, str) else ""


def read(path: Path) -> Document:
    """Raises `ValueError`, with words that can follow the path and a colon. Blocks."""
    try:
        if not path.is_file():
            raise ValueError("it is not a file")
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // KIB} KiB. Shorten it")
        with open(path, "rb", opener=open_real if isinstance(path, RealPath) else None) as file:
            text = decode(file.read(MAX_BYTES)).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise ValueError(f"cannot be read ({error.strerror})") from error
    if "\ufffd" in text or "\0" in text:
        raise ValueError("some characters could not be read. Save the file as UTF-8")
    if not (head := _HEAD.match(text)):
        return Document({}, text.strip())
    # Text that is copied from a web page has no-break spaces, which YAML does not take for spaces.
    return Document(_fields(head[1].replace("\xa0", " ")), text[head.end() :].strip())


def _fields(head: str) -> dict[str, Any]:
    import yaml

    if len(head) > MAX_HEAD:
        raise ValueError(f"its front matter is over {MAX_HEAD // KIB} KiB. Shorten it")

    class Loader(yaml.BaseLoader):
        def construct_scalar(self, node: Any) -> str:
            """An escape can spell NUL, or half of a surrogate pair, as JSON writes an emoji."""
            text = str(super().construct_scalar(node)).replace("\0", "\ufffd")
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def load(text: str) -> Any:
        return yaml.load(_PLAIN_WITH_COLON.sub(r"\1: >-\n  \2", text), Loader) or {}

    def as_text(field: re.Match[str]) -> str:
        try:
            load(field[0])
        except yaml.YAMLError:
            return f"{field[1]}: >-\n  {' '.join(field[2].split())}"
        return field[0]

    try:
        try:
            fields = load(head)
        except yaml.YAMLError:
            fields = load(_LOOSE.sub(as_text, head))
    # PyYAML lets the last two through for a number that is out of range.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ValueError(f"its front matter is not valid YAML ({problem})") from error
    if not isinstance(fields, dict):
        raise ValueError("its front matter must be lines of `name: value`")
    return fields
