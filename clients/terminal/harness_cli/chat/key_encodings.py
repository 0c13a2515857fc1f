"""Reads keys in the kitty (CSI u) and xterm (modifyOtherKeys) encodings, which can report Shift-Enter.

prompt_toolkit knows neither, so each key is rewritten as its legacy bytes before its parser sees it.
"""

import re
from collections.abc import Callable
from typing import TextIO

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress

# Asks for both encodings, with the base layout's key so that Ctrl-C works on a Cyrillic keyboard.
ENABLE = "\x1b[>5u\x1b[>4;1m"
DISABLE = "\x1b[>4m\x1b[<u"

_CSI = re.compile(r"\x1b\[([0-?]{0,64})([@-Z^-~$])")
_UNFINISHED = re.compile(r"\x1b(\[[0-?]{0,64})?\Z")
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
# Some versions of tmux encode a paste's line breaks as Ctrl-J.
_PASTED_NEWLINES = ("\x1b[106;5u", "\x1b[27;5;106~")
_SHIFT, _ALT, _CTRL, _LOCKS = 1, 2, 4, 64 | 128
_RELEASE = 3
# The kitty protocol numbers keys that have no character from here up. The keypad's start at 57399.
_FUNCTIONAL = range(57344, 63744)
_KEYPAD = dict(enumerate("0123456789./*-+\r=,", 57399))
_KEYPAD_MOVES = dict(enumerate(("D", "C", "A", "B", "5~", "6~", "H", "F", "2~", "3~"), 57417))
# Any other key with Alt is dropped: it would read as Esc, which interrupts the turn, and then type itself.
_ALT_KEYS = "bcdfluvy<>\x7f"


class KeyTranslator:
    """Rewrites a stream of terminal input, which may be cut anywhere. Pastes pass through unchanged."""

    def __init__(self) -> None:
        self._held = ""
        self._pasting = False

    def feed(self, data: str) -> str:
        data, self._held = self._held + data, ""
        if unfinished := _UNFINISHED.search(data):
            data, self._held = data[: unfinished.start()], unfinished[0]
        return _CSI.sub(self._translate, data)

    def flush(self) -> str:
        """Called after a pause. A lone Esc is then the key, but half a sequence waits for its rest."""
        if self._pasting or len(self._held) > 2:
            return ""
        held, self._held = self._held, ""
        return held

    def _translate(self, match: re.Match[str]) -> str:
        if match[0] in (_PASTE_START, _PASTE_END):
            self._pasting = match[0] == _PASTE_START
        elif not self._pasting:
            return _legacy_sequence(match[1], match[2])
        return "\n" if match[0] in _PASTED_NEWLINES else match[0]


def _legacy_sequence(parameters: str, final: str) -> str:
    if not re.fullmatch(r"[\d:;]*", parameters):
        return ""
    fields = [[int(part or 0) for part in field.split(":")] for field in f"{parameters};;".split(";")]
    (code, shifted, base, *_), (modifiers, event, *_) = [*fields[0], 0, 0], [*fields[1], 0]
    modifiers = max(0, modifiers - 1) & ~_LOCKS
    if event == _RELEASE:
        return ""
    if final == "~" and code == 27:
        return _legacy_key(fields[2][0], modifiers)
    if final == "u":
        if base and code > 127 and modifiers & (_CTRL | _ALT):
            return _legacy_key(base, modifiers)
        return _legacy_key(shifted if shifted and modifiers & _SHIFT else code, modifiers)
    plain = f"\x1b[{code if final in '~$^' else ''}{final}"
    sequence = f"\x1b[{code or 1};{modifiers + 1}{final}" if modifiers else plain
    return sequence if sequence in ANSI_SEQUENCES else ""


def _legacy_key(code: int, modifiers: int) -> str:
    if code in _KEYPAD_MOVES:
        return f"\x1b[{_KEYPAD_MOVES[code]}"
    if code not in _KEYPAD and (code in _FUNCTIONAL or not 0 < code <= 0x10FFFF):
        return ""
    key = _KEYPAD.get(code) or chr(code)
    if key == "\r":
        return "\n" if modifiers else key
    if modifiers & ~(_SHIFT | _ALT | _CTRL):
        return ""
    if key == "\t":
        return {0: key, _SHIFT: "\x1b[Z"}.get(modifiers, "")
    if key in "\x7f\b":
        return "\x1b\x7f" if modifiers & (_ALT | _CTRL) else "\x7f"
    if key == "\x1b":
        return key
    if modifiers & _ALT:
        return f"\x1b{key}" if key in _ALT_KEYS and not modifiers & _CTRL else ""
    if modifiers & _CTRL:
        if key in "-/_":
            return "\x1f"
        # Ctrl-M and Ctrl-I are told apart from Enter and Tab here, so they send nothing.
        return chr(ord(key) & 31) if re.fullmatch(r"[a-hj-ln-zA-HJ-LN-Z\[]", key) else ""
    return (key.upper() if modifiers else key) if key.isprintable() else ""


class KeyboardInput(Vt100Input):
    """The terminal's input, with its keys translated."""

    def __init__(self, stdin: TextIO) -> None:
        super().__init__(stdin)
        self._translator = KeyTranslator()

    def read_keys(self) -> list[KeyPress]:
        return self._parse(self.vt100_parser.feed, self._translator.feed(self.stdin_reader.read()))

    def flush_keys(self) -> list[KeyPress]:
        return self._parse(self.vt100_parser.feed_and_flush, self._translator.flush())

    def _parse(self, feed: Callable[[str], None], data: str) -> list[KeyPress]:
        feed(data)
        keys, self._buffer = self._buffer, []
        return keys
