"""What the loader must know of Markdown: comments, `@` mentions, and the code that hides both."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_COMMENT_START = re.compile(r"^[ \t\ufeff]*(?=<!--)", re.MULTILINE)
_SPACES = re.compile(r"[ \t]*")
_MENTION = re.compile(r"""(?<!\S)[(\[*_"'\u201c\u2018]*@((?:\\ |\S)+)""")
_CODE_SIGN = re.compile(r"`|~~~|    |\t")
_TICKS = re.compile(r"(?=[\\`])(\\*)(`*)")
_LOOKAHEAD = 1 << 15


class Document:
    """A file's text without its comments.

    Parsing costs seconds a megabyte, so nothing is looked for past `scan_limit` characters of text.
    """

    def __init__(self, source: str, scan_limit: int) -> None:
        self.source, self._scan_limit = source, scan_limit
        # A lone CR ends a line in Markdown, though read_file does not count it.
        lines = source.replace("\r", "\n")
        self._comments = list(_comments(lines, scan_limit))
        edges = [0, *(edge for comment in self._comments for edge in comment), len(lines)]
        self.text = "".join(lines[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    @property
    def blank(self) -> bool:
        return not self.text.replace("\ufeff", "").strip()

    def line_at(self, offset: int) -> int:
        """The source's line, as read_file counts, that holds this offset of `text`."""
        for start, end in self._comments:
            if start > offset:
                break
            offset += end - start
        return self.source.count("\n", 0, offset) + 1

    def mentions(self) -> list[str]:
        """What follows each `@` that starts a word outside code, once each."""
        if "@" not in self.text:
            return []
        code = _CodeIndex(self.text)
        found = _MENTION.finditer(self.text, 0, self._scan_limit)
        tokens = (match[1].replace("\\ ", " ") for match in found if not code.covers(match.start(1) - 1))
        return list(dict.fromkeys(tokens))


def close_fence(text: str) -> str:
    """`text`, with a closing line if it ends inside a fence."""
    if "```" not in text and "~~~" not in text:
        return text
    lines = text.split("\n")
    for token in _blocks(text + "\n"):
        if token.type == "fence" and token.map:
            first, end = token.map
            if end == len(lines) and token.content.count("\n") == end - first - 1:
                # Inside a list or a quotation, the closing line has to be there too.
                margin = re.sub(r"[^>\t]", " ", lines[first].partition(token.markup)[0])
                return f"{text}\n{margin}{token.markup}"
    return text


def _comments(text: str, scan_limit: int) -> Iterator[tuple[int, int]]:
    """The spans of whole lines that hold nothing but comments."""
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
    """The code in a text, parsed only as far as it is asked about."""

    def __init__(self, text: str) -> None:
        self._text = text
        # Starts and ends by turns.
        self._edges: list[int] = []
        # No code can come before the first sign of it, which spares plain files the parser's import.
        sign = _CODE_SIGN.search(text)
        self._known = sign.start() if sign else len(text)

    def covers(self, offset: int) -> bool:
        if offset >= self._known:
            self._known = 2 * offset + _LOOKAHEAD
            self._edges = [
                edge for span in _code_ranges(self._text[: self._known + _LOOKAHEAD]) for edge in span
            ]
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
    """markdown-it gives no positions inside a paragraph, so its runs of backticks are paired here."""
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
    # Its rule tables are built on first use, which is not safe for two threads at once.
    parser.parse("a\n")
    return parser
