"""Finds HTML comments and `@` mentions in Markdown instructions, ignoring those inside code."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from harness_server.common.regex import lazy_regex

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_COMMENT_START = lazy_regex(r"^[ \t\ufeff]*(?=<!--)", re.MULTILINE)
_SPACES = lazy_regex(r"[ \t]*")
_MENTION = lazy_regex(r"""(?<!\S)[(\[*_"'\u201c\u2018]*@((?:\\ |\S)+)""")
_CODE_SIGN = lazy_regex(r"`|~~~|    |\t")
_TICKS = lazy_regex(r"(?=[\\`])(\\*)(`*)")
_LOOKAHEAD = 1 << 15


class Document:
    """A Markdown instruction file with its HTML comments removed.

    Parsing costs seconds per megabyte, so only the first `scan_limit` characters of text are examined.
    What comes before `start`, such as front matter, is removed too.
    """

    def __init__(self, source: str, scan_limit: int, start: int = 0) -> None:
        self.source, self._scan_limit = source, scan_limit
        # A lone CR ends a line in Markdown, though read_file does not count it.
        lines = source.replace("\r", "\n")
        later = _comments(lines[start:], scan_limit)
        self._comments = [(0, start), *((start + first, start + end) for first, end in later)]
        edges = [0, *(edge for comment in self._comments for edge in comment), len(lines)]
        self.text = "".join(lines[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    def line_at(self, offset: int) -> int:
        """Maps an offset in `text` to its line number in the source, counted as read_file does."""
        for start, end in self._comments:
            if start > offset:
                break
            offset += end - start
        return self.source.count("\n", 0, offset) + 1

    def mentions(self) -> list[str]:
        """Lists the distinct `@path` mentions outside code, without the `@`."""
        if "@" not in self.text:
            return []
        code = _CodeIndex(self.text)
        found = _MENTION.finditer(self.text, 0, self._scan_limit)
        tokens = (match[1].replace("\\ ", " ") for match in found if not code.covers(match.start(1) - 1))
        return list(dict.fromkeys(tokens))


def close_fence(text: str) -> str:
    """Appends a closing fence if the text ends inside a fenced code block."""
    if "```" not in text and "~~~" not in text:
        return text
    lines = text.split("\n")
    for token in _blocks(text + "\n"):
        if token.type == "fence" and token.map:
            first, end = token.map
            if end == len(lines) and token.content.count("\n") == end - first - 1:
                # Inside a list or block quote, the closing fence needs the same indentation and markers.
                margin = re.sub(r"[^>\t]", " ", lines[first].partition(token.markup)[0])
                return f"{text}\n{margin}{token.markup}"
    return text


def _comments(text: str, scan_limit: int) -> Iterator[tuple[int, int]]:
    """Yields the spans of whole lines that contain only HTML comments."""
    if "<!--" not in text:
        return
    code, at, removed = _CodeIndex(text), 0, 0
    while (opening := _COMMENT_START.search(text, at)) and opening.start() - removed < scan_limit:
        at = opening.end()
        if code.covers(at):
            at += 1
            continue
        while text.startswith("<!--", at):
            if (close := text.find("-->", at + 2)) < 0:
                return
            spaces = _SPACES.match(text, close + 3)
            at = spaces.end() if spaces else close + 3
        if text[at : at + 1] in ("\n", ""):
            at = min(at + 1, len(text))
            removed += at - opening.start()
            yield opening.start(), at


class _CodeIndex:
    """Answers whether an offset in Markdown is inside code, parsing only as far as needed."""

    def __init__(self, text: str) -> None:
        self._text = text
        # The start and end offsets of code, alternating.
        self._edges: list[int] = []
        # Text before the first code character needs no parsing, so plain files never import the parser.
        sign = _CODE_SIGN.search(text)
        self._known = sign.start() if sign else len(text)

    def covers(self, offset: int) -> bool:
        if offset >= self._known:
            self._known = 2 * offset + _LOOKAHEAD
            spans = _code_ranges(self._text[: self._known + _LOOKAHEAD])
            self._edges = [edge for span in spans for edge in span]
        return bisect_right(self._edges, offset) % 2 == 1


def _code_ranges(text: str) -> Iterator[tuple[int, int]]:
    starts = [0, *(match.end() for match in re.finditer("\n", text)), len(text)]
    for token in _blocks(text):
        if token.map:
            start, end = (starts[line] for line in token.map)
            if token.type in ("fence", "code_block"):
                yield start, end
            elif token.type in ("inline", "html_block"):
                yield from _code_spans(text, start, end)


def _code_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Finds a paragraph's inline code by pairing backticks, as markdown-it gives no inline positions."""
    if text.find("`", start, end) < 0:
        return
    runs = [match for match in _TICKS.finditer(text, start, end) if match[2]]
    ends_by_length: dict[int, list[int]] = {}
    for run in runs:
        ends_by_length.setdefault(len(run[2]), []).append(run.end())
    for run in runs:
        # A backslash escapes one backtick of an opening run, and none of a closing one.
        ends = ends_by_length.get(len(run[2]) - len(run[1]) % 2, [])
        if run.end() > start and (index := bisect_right(ends, run.end())) < len(ends):
            start = ends[index]
            yield run.start(2), start


def _blocks(text: str) -> list["Token"]:
    # To CommonMark, a fence right under `<example>` or after an unclosed comment is HTML. Authors mean code.
    closed = text.rfind("-->") + 1
    return _parser().parse(re.sub("<(?!!--)", "x", text[:closed]) + text[closed:].replace("<", "x"))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").disable(["inline", "text_join", "reference"])
    # The parser builds its rule tables on first use, which is not thread-safe.
    parser.parse("a\n")
    return parser
