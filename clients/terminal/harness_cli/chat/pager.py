"""A full-screen pager for painted lines, with the keys of `less`. It follows the end as lines are added."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable

from prompt_toolkit.application import Application
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.utils import get_cwidth

from harness_cli.chat.key_encodings import KeyboardInput
from harness_cli.chat.paint import colour_enabled, paint, truncate, width

_STYLE = re.compile(r"(\x1b\[[\d;]*m)")
_HELP = "q closes · ↑↓ pgup pgdn g G scroll · / searches"


class Pager:
    """`tail` gives the lines that may still change, and `alert` a message for the status line."""

    def __init__(self, tail: Callable[[], list[str]], alert: Callable[[], str]) -> None:
        self._tail, self._alert = tail, alert
        self._lines: list[str] = []
        # The first `_wrapped` lines as rows of `_width` columns.
        self._rows: list[str] = []
        self._wrapped = self._width = 0
        # The first row on the screen, or None to follow the end.
        self._top: int | None = None
        self._query, self._typing, self._message = "", False, ""
        self._match: int | None = None

    def add(self, lines: Iterable[str]) -> None:
        self._lines += lines

    async def run(self) -> None:
        body = Window(FormattedTextControl(self._page), always_hide_cursor=True)
        app: Application[None] = Application(
            Layout(HSplit([body, Window(FormattedTextControl(self._status), height=1)])),
            key_bindings=self._keys(),
            full_screen=True,
            input=KeyboardInput(sys.stdin),
            color_depth=ColorDepth.DEPTH_4_BIT if colour_enabled() else ColorDepth.DEPTH_1_BIT,
            refresh_interval=0.2,
        )
        app.ttimeoutlen, app.timeoutlen = 0.03, 0.05
        await app.run_async(set_exception_handler=False)

    def _keys(self) -> KeyBindings:
        keys, typing = KeyBindings(), Condition(lambda: self._typing)

        def bind(names: str, action: Callable[[KeyPressEvent], object]) -> None:
            for name in names.split():
                keys.add(name, filter=~typing)(action)

        bind("q escape c-c c-o c-t", lambda event: event.app.exit())
        bind("up k", lambda _: self._scroll(-1))
        bind("down j enter", lambda _: self._scroll(1))
        bind("pageup b c-b", lambda _: self._scroll(-_height()))
        bind("pagedown space f c-f", lambda _: self._scroll(_height()))
        bind("u c-u", lambda _: self._scroll(-_height() // 2))
        bind("d c-d", lambda _: self._scroll(_height() // 2))
        bind("home g", lambda _: self._go_to(0))
        bind("end G", lambda _: self._go_to(len(self._all_rows())))
        bind("/", lambda _: self._begin_search())
        bind("n", lambda _: self._find(1))
        bind("N", lambda _: self._find(-1))
        for name in (Keys.Any, Keys.BracketedPaste, "enter", "backspace", "escape", "c-c"):
            keys.add(name, filter=typing)(self._type)
        return keys

    def _all_rows(self) -> list[str]:
        if self._width != width():
            self._rows, self._wrapped, self._width, self._match = [], 0, width(), None
        self._rows += (row for line in self._lines[self._wrapped :] for row in _split(line, self._width))
        self._wrapped = len(self._lines)
        return self._rows + [row for line in self._tail() for row in _split(line, self._width)]

    def _first(self, rows: list[str]) -> int:
        last_page = max(0, len(rows) - _height())
        return last_page if self._top is None else min(self._top, last_page)

    def _go_to(self, row: int) -> None:
        self._top = None if row >= len(self._all_rows()) - _height() else max(0, row)
        self._message, self._match = "", None

    def _scroll(self, rows: int) -> None:
        self._go_to(self._first(self._all_rows()) + rows)

    def _begin_search(self) -> None:
        self._query, self._typing = "", True

    def _type(self, event: KeyPressEvent) -> None:
        key = event.key_sequence[-1].key
        if key == Keys.Backspace:
            self._query = self._query[:-1]
        elif key in (Keys.Enter, Keys.Escape, Keys.ControlC):
            self._typing, self._match = False, None
            self._query = self._query if key == Keys.Enter else ""
            self._find(1)
        elif event.data.isprintable():
            self._query += event.data

    def _find(self, step: int) -> None:
        """Goes to the next or previous row that has the query, in any case, and round the ends."""
        if not self._query:
            return
        rows, query = self._all_rows(), self._query.lower()
        start = self._first(rows) if self._match is None else self._match + step
        order = ((start + step * distance) % len(rows) for distance in range(len(rows)))
        found = next((row for row in order if query in _STYLE.sub("", rows[row]).lower()), None)
        if found is None:
            self._message = f"No match for {self._query}"
        else:
            self._go_to(found - 2)
            self._message, self._match = "n and N go to the next and previous match", found

    def _page(self) -> ANSI:
        rows = self._all_rows()
        first = self._first(rows)
        if self._match is not None and self._match < len(rows):
            rows[self._match] = paint(_STYLE.sub("", rows[self._match]), "reverse")
        return ANSI("\n".join(rows[first : first + _height()]))

    def _status(self) -> ANSI:
        if self._typing:
            return ANSI(paint(f"/{self._query}"))
        rows, alert = self._all_rows(), self._alert()
        place = f"Transcript {min(len(rows), self._first(rows) + _height()):,}/{len(rows):,}"
        text = truncate(f" {alert or place} · {self._message or _HELP}", width())
        return ANSI(paint(text.ljust(width()), "reverse", "yellow" if alert else ""))


def _height() -> int:
    return max(1, shutil.get_terminal_size().lines - 1)


def _split(line: str, columns: int) -> list[str]:
    """Splits a painted line into rows. Each repeats the style in force, since it may be a page's first."""
    if line.isascii() and len(_STYLE.sub("", line)) <= columns:
        return [line]
    rows, style, used = [""], "", 0
    for index, part in enumerate(_STYLE.split(line)):
        if index % 2:
            rows[-1], style = rows[-1] + part, "" if part == "\x1b[0m" else style + part
            continue
        for character in part:
            if (used := used + get_cwidth(character)) > columns:
                rows.append(style)
                used = get_cwidth(character)
            rows[-1] += character
    return rows
