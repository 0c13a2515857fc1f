"""Draws the chat: prints finished lines to the scrollback, and redraws the few live rows below them."""

import base64
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.data_structures import Size
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from harness_cli.chat import key_encodings
from harness_cli.chat.composer import Composer
from harness_cli.chat.paint import colour_enabled, paint, truncate
from harness_cli.chat.wrapping import InputLayout
from harness_cli.input.editor import open_editor

_STYLE = Style.from_dict(
    {
        "label": "fg:ansicyan",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:ansicyan bold noreverse",
        "completion-menu.meta.completion": "bg:default fg:default dim",
        "completion-menu.meta.completion.current": "bg:default fg:ansicyan nodim",
        "scrollbar.background": "bg:default",
        "scrollbar.button": "bg:default",
    }
)


class _Output(Vt100_Output):
    """Terminal output that can batch an erase, new lines and a redraw in one write, to avoid flicker."""

    held = False

    def flush(self) -> None:
        # An OSError means that the terminal has closed, and SIGHUP is about to end the chat.
        if not self.held:
            with suppress(OSError):
                super().flush()

    # The renderer calls these two whenever it takes the terminal or gives it up: to exit, suspend or edit.
    def enable_bracketed_paste(self) -> None:
        super().enable_bracketed_paste()
        self.write_raw(key_encodings.ENABLE)

    def disable_bracketed_paste(self) -> None:
        self.write_raw(key_encodings.DISABLE)
        super().disable_bracketed_paste()


class _Capture(io.StringIO):
    encoding = sys.stdout.encoding

    def isatty(self) -> bool:
        return True


class Display:
    def __init__(
        self,
        composer: Composer,
        keys: KeyBindingsBase,
        above: Callable[[], list[str]],
        below: Callable[[], list[str]],
    ) -> None:
        self._pending: list[str] = []
        self._title = ""
        self._output = _Output(sys.stdout, _size, os.environ.get("TERM"), enable_cpr=False)
        search = SearchToolbar(ignore_case=True)
        editor = Window(
            BufferControl(
                composer.buffer,
                input_processors=[InputLayout(composer.pastes.labels)],
                search_buffer_control=search.control,
                preview_search=True,
            ),
            height=lambda: Dimension(min=1, max=max(3, _size().rows // 3)),
            wrap_lines=True,
            dont_extend_height=True,
            get_line_prefix=lambda line, wrap: ANSI("  " if line or wrap else paint("› ", "bold", "cyan")),
        )
        rows: list[AnyContainer] = [
            _rows(above, wrap=True),
            editor,
            search,
            CompletionsMenu(max_height=8),
            _rows(below, wrap=False),
        ]
        self.app: Application[None] = Application(
            Layout(HSplit(rows), editor),
            style=_STYLE,
            key_bindings=keys,
            input=key_encodings.KeyboardInput(sys.stdin),
            output=self._output,
            color_depth=ColorDepth.DEPTH_4_BIT if colour_enabled() else ColorDepth.DEPTH_1_BIT,
            erase_when_done=True,
            # SIGWINCH reports a resize. Polling would erase the pager or an editor while it has the screen.
            terminal_size_polling_interval=None,
            min_redraw_interval=1 / 30,
            before_render=self._before_render,
            after_render=self._after_render,
        )
        # How long Esc waits to see whether it begins a longer key.
        self.app.ttimeoutlen, self.app.timeoutlen = 0.03, 0.05

    async def run(self, ready: Callable[[], None]) -> None:
        self._output.write_raw("\x1b[22;0t")
        try:
            # prompt_toolkit's exception handler waits for Enter, for ever if the terminal is gone.
            await self.app.run_async(pre_run=ready, set_exception_handler=False)
        finally:
            # Print what is left, and restore the window's title.
            self._output.held = False
            self._output.write_raw("".join(f"{line}\n" for line in self._pending) + "\x1b]2;\x07\x1b[23;0t")
            self._output.flush()

    def show(self, lines: Iterable[str]) -> None:
        self._pending += lines
        self.app.invalidate()

    def clear(self) -> None:
        """Scrolls the screen's lines into the scrollback, where erasing would lose them."""
        self.show(["\n" * (_size().rows - 1) + "\x1b[H"])

    def copy(self, text: str) -> None:
        """Asks the terminal to put text on its clipboard (OSC 52), which works over SSH too."""
        self._output.write_raw(f"\x1b]52;c;{base64.b64encode(text.encode(errors='replace')).decode()}\x07")
        self.app.invalidate()

    def ring_bell(self) -> None:
        self._output.write_raw("\a")
        self.app.invalidate()

    def set_title(self, title: str) -> None:
        if title != self._title:
            self._title = title
            self._output.write_raw(f"\x1b]2;{truncate(title, 80)}\x07")

    @contextmanager
    def capture(self, into: Callable[[list[str]], None]) -> Iterator[None]:
        """Captures printed output, and passes its lines to `into`. The block must not await."""
        with redirect_stdout(_Capture()) as text, redirect_stderr(text):
            yield
        into(text.getvalue().rstrip("\n").split("\n"))

    async def edit(self, path: Path) -> None:
        async with in_terminal():
            await open_editor(path)

    def _before_render(self, app: Application[None]) -> None:
        self._output.held = True
        self._output.write_raw("\x1b[?2026h")
        if self._pending:
            app.renderer.erase(leave_alternate_screen=False)
            self._output.write_raw("".join(f"{line}\n" for line in self._pending))
            self._pending.clear()

    def _after_render(self, app: Application[None]) -> None:
        self._output.write_raw("\x1b[?2026l")
        self._output.held = False
        self._output.flush()


def _rows(lines: Callable[[], list[str]], *, wrap: bool) -> Window:
    control = FormattedTextControl(lambda: ANSI("\n".join(lines())))
    return Window(control, wrap_lines=wrap, dont_extend_height=True)


def _size() -> Size:
    size = shutil.get_terminal_size()
    return Size(size.lines, size.columns)
