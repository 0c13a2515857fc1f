"""Renders Markdown as styled terminal lines. Import it lazily: it takes a tenth of a second."""

import io
from functools import lru_cache
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.theme import Theme

from harness.formatting import escape_controls
from harness_cli.chat.paint import colour_enabled, paint_lines

# With HTML on, rich would drop anything that looks like a tag.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_THEME = Theme({"markdown.code": "cyan", "markdown.item.bullet": "none", "markdown.block_quote": "italic"})
# Longer text is shown plain, since rendering it would block the keyboard.
MAX_FORMATTED = 50_000


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Code is neither padded nor wrapped, so that it can be copied as it is.
        code = str(self.text).rstrip("\n")
        text = Syntax(code, self.lexer_name, theme="ansi_dark", background_color="default").highlight(code)
        text.rstrip()
        text.expand_tabs(4)
        yield from text.render(console, end="\n")


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.stylize("bold")
        yield self.text


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    # A narrow window must not cut a cell's words short.
                    column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
        "heading_open": _Heading,
    }


@lru_cache(maxsize=4)
def render(text: str, width: int) -> list[str]:
    if len(text) > MAX_FORMATTED:
        return paint_lines(text)
    document = _Markdown("", hyperlinks=False)
    document.parsed = _PARSER.parse(escape_controls(text))
    console = Console(file=io.StringIO(), width=width, theme=_THEME, force_terminal=True)
    rendered = [_line(segments) for segments in Segment.split_lines(console.render(document))]
    while rendered and not rendered[0]:
        del rendered[0]
    while rendered and not rendered[-1]:
        del rendered[-1]
    return rendered


def stable_length(text: str) -> int:
    """Returns the length of streaming Markdown's finished blocks, which later text cannot change."""
    whole_lines = text[: text.rfind("\n") + 1].replace("\r", " ")
    starts = [token.map[0] for token in _PARSER.parse(whole_lines) if token.level == 0 and token.map]
    return sum(len(line) + 1 for line in whole_lines.split("\n")[: starts[-1]]) if len(starts) > 1 else 0


def _line(segments: list[Segment]) -> str:
    while segments and not segments[-1].text.strip():
        segments.pop()
    parts = []
    for segment in segments:
        # Escaped again, because an entity such as &#x202e; has only now become a character.
        text = escape_controls(segment.text.rstrip() if segment is segments[-1] else segment.text)
        style = segment.style and (segment.style if colour_enabled() else segment.style.without_color)
        parts.append(style.render(text, color_system=ColorSystem.STANDARD) if style else text)
    return "".join(parts)
