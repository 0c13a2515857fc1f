"""Reads Markdown files with YAML front matter, such as skills, commands and roles."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness_protocol.limits import KIB
from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import RealPath, open_real
from harness_server.common.spelling import nearest, normalize
from harness_server.common.text import clip, decode

MAX_BYTES = 256 * KIB
MAX_HEAD = 16 * KIB
# In a file without front matter, a field within this many lines counts as misplaced front matter.
_MISPLACED_SEARCH_LINES = 12

HEAD = lazy_regex(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# `description: Use when: …` is invalid YAML, but other agents accept it, so real files contain it.
_PLAIN_WITH_COLON = lazy_regex(r"""^([\w-]+):[ \t]+(?![|>"'{#])(.*: .*|\[.*\][ \t]*\S.*)$""", re.MULTILINE)
# A prose or glob field that is invalid YAML is read as plain text, unless it has an unclosed quote.
_FREE_TEXT_FIELD = lazy_regex(
    r"""^(description|when_to_use|argument-hint|allowed-tools|paths):[ \t]+"""
    r"""(?![|>]|"[^"]*\Z|'[^']*\Z)(\S.*(?:\n+[ \t].*)*)""",
    re.MULTILINE,
)
# To YAML, a list's unquoted `- **/*.py` is an alias.
_GLOB_ITEM = lazy_regex(r"""^([ \t]*- +)([*{][^\s']*)[ \t]*$""", re.MULTILINE)


class Document(Struct, frozen=True):
    # Scalars stay strings, exactly as written.
    fields: dict[str, Any]
    body: str
    # The field names as written, including duplicates.
    names: tuple[str, ...] = ()

    def text(self, name: str) -> str:
        """Returns a field's value collapsed to one line, or "" if it is missing."""
        value = self.fields.get(name, "")
        return " ".join(value.split()) if isinstance(value, str) else ""

    def restrictions(self, wanted: Collection[str], others: Collection[str]) -> dict[str, Any]:
        """Returns the `wanted` front matter fields, matching names in any case or punctuation.

        `others` are valid fields with similar names. Raises `ValueError` if a typo, a duplicate or broken
        `---` lines would make a wanted field be ignored.
        """
        found, spellings = {}, {normalize(name): name for name in (*wanted, *others)}
        if not self.fields:
            start = "\n".join(self.body.splitlines()[:_MISPLACED_SEARCH_LINES])
            if stray := next((name for name in wanted if re.search(rf"(?m)^{name} ?[:=]", start)), None):
                raise ValueError(
                    f"`{stray}` must be in front matter: between lines of `---`, at the very top"
                )
        repeated = [normalize(name) for name in self.names]
        for key, value in self.fields.items():
            name = spellings.get(normalize(key), "")
            if name in wanted:
                if repeated.count(normalize(key)) > 1:
                    raise ValueError(f"it has `{name}` twice. Keep one")
                found[name] = value
            elif not name and (near := nearest(key, spellings.values())) in wanted:
                raise ValueError(f"`{clip(key, 80)}` is not a field. The nearest is `{near}`")
        return found


def flag(fields: dict[str, Any], name: str, *, default: bool) -> bool:
    """Reads a boolean front matter field. Raises `ValueError` unless it is missing, true or false."""
    if name not in fields:
        return default
    value = fields[name]
    match value.strip().partition(" ")[0].lower() if isinstance(value, str) else None:
        case "true" | "yes" | "on" | "1":
            return True
        case "false" | "no" | "off" | "0":
            return False
    raise ValueError(f"`{name}` must be true or false")


def reject_guard_hooks(fields: dict[str, Any]) -> None:
    """Raises `ValueError` if front matter declares `PreToolUse` hooks, since only hooks in settings run."""
    hooks = fields.get("hooks")
    if isinstance(hooks, dict) and "pretooluse" not in map(normalize, hooks):
        return
    if hooks:
        raise ValueError("its `hooks` would not guard calls here. Move them to [[hooks]] in config.toml")


def read(path: Path) -> Document:
    """Parses a file into front matter and body. Blocking I/O. A `ValueError`'s text can follow "PATH: "."""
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
    if not (head := HEAD.match(text)):
        return Document({}, text.strip())
    # Text copied from a web page has no-break spaces, which YAML does not treat as spaces.
    fields = _parse_fields(head[1].replace("\xa0", " "))
    return Document(fields, text[head.end() :].strip(), tuple(re.findall(r"(?m)^([\w-]+) *:", head[1])))


def _parse_fields(head: str) -> dict[str, Any]:
    import yaml

    if len(head) > MAX_HEAD:
        raise ValueError(f"its front matter is over {MAX_HEAD // KIB} KiB. Shorten it")

    class Loader(yaml.BaseLoader):
        def construct_scalar(self, node: Any) -> str:
            """Decodes a YAML scalar, replacing escaped NULs and joining escaped surrogate pairs."""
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
            fields = load(_FREE_TEXT_FIELD.sub(as_text, _GLOB_ITEM.sub(r"\1'\2'", head)))
    # PyYAML raises ValueError or OverflowError for a number that is out of range.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ValueError(f"its front matter is not valid YAML ({problem})") from error
    if not isinstance(fields, dict):
        raise ValueError("its front matter must be lines of `name: value`")
    return fields
