"""Wraps text between words: finished lines, and the input as it is drawn."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.screen import Char
from prompt_toolkit.layout.utils import explode_text_fragments
from prompt_toolkit.utils import get_cwidth

from harness_cli.chat.paint import width

_STYLE = re.compile(r"\x1b\[[\d;]*m")
# A line's indent, with the first column of a table such as the one in /help.
_INDENT = re.compile(r"^[ ›]*(?:\S.{0,13}? {2,})?")
_RESET = "\x1b[0m"
# The width of the `› ` before the input.
PROMPT_WIDTH = 2


def wrap(lines: Iterable[str]) -> list[str]:
    """Wraps painted lines under their indent. A word wider than the window stays whole, to be copied."""
    columns = width()
    return [row for line in lines for row in _wrap_line(line, columns)]


def _wrap_line(line: str, columns: int) -> list[str]:
    if get_cwidth(plain := _STYLE.sub("", line)) <= columns:
        return [line]
    indent = " " * min(len(_INDENT.findall(plain)[0]), columns // 2)
    rows, row, used, style = [], "", 0, ""
    for gap, word in re.findall(r"( *)([^ ]+)", line):
        size = get_cwidth(_STYLE.sub("", word))
        if size and used > len(indent) and used + len(gap) + size > columns:
            rows.append(row + (_RESET if style else ""))
            row, used, gap = indent + style, len(indent), ""
        row, used = row + gap + word, used + len(gap) + size
        for code in _STYLE.findall(word):
            style = "" if code == _RESET else code
    return [*rows, row]


class InputLayout(Processor):
    """Draws each paste as its label, and pads a row where the window would otherwise cut a word."""

    def __init__(self, labels: Callable[[str], dict[str, str]]) -> None:
        self._labels = labels

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        labels = self._labels(transformation_input.document.text)
        source = explode_text_fragments(transformation_input.fragments)
        line = "".join(fragment[1] for fragment in source)
        cells = [labels.get(character, character) for character in line]
        sizes = [len(labels[each]) if each in labels else Char(each).width for each in line]
        columns, used = max(1, transformation_input.width - PROMPT_WIDTH), 0
        padding = [0] * (len(line) + 1)
        for word in re.finditer(r"[^ ]+| ", line):
            size = sum(sizes[word.start() : word.end()])
            # One column is left for the space or the cursor that follows the word.
            if word[0] != " " and used and size < columns <= used + size:
                padding[word.start()], used = columns - used, 0
            for each in sizes[word.start() : word.end()]:
                # The window moves a wide character whole to the next row.
                used = each if each == 2 and used + each > columns else (used + each) % columns
        fragments: StyleAndTextTuples = []
        for fragment, cell, pad in zip(source, cells, padding, strict=False):
            fragments += [("", " " * pad), (f"{fragment[0]} class:label" if cell[1:] else fragment[0], cell)]
        steps = (len(cell) + pad for cell, pad in zip(cells, padding[1:], strict=True))
        starts = list(accumulate(steps, initial=0))
        return Transformation(
            fragments,
            source_to_display=lambda position: starts[min(position, len(line))],
            display_to_source=lambda position: max(0, bisect_right(starts, position) - 1),
        )
