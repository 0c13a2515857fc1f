"""Recognises the programs that list processes, and the arguments with which they show no variables."""

from collections.abc import Sequence

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell.words import Word

# Read-only only in a sandbox. Elsewhere they show other programs' arguments.
PROCESS_LISTERS = {"ps", "pgrep", "pstree"}

_LONG = r" --(sort[= ][\w%,+-]+|forest|no-headers?)"
_VALUE = r"[\w%,=:]+"
# `e` shows variables as a BSD option, and ps reads every option as one if it cannot read them otherwise.
_EVERY_PROCESS = lazy_regex(rf"(-e[lL]?[fF]?H?w*|-e -f|-e(o| -o) {_VALUE})({_LONG})*")
_WITH_VALUE = lazy_regex(rf" (-[Aafwx]*o|-[CuU]|[auwx]*o) {_VALUE}|{_LONG}")


def shows_no_variables(name: str, words: Sequence[Word]) -> bool:
    line = " ".join(word.text for word in words)
    if name != "ps":
        return "--env" not in line
    if not all(word.known for word in words) or "env" in line.lower():
        return False
    return "e" not in _WITH_VALUE.sub("", f" {line}").lower() or bool(_EVERY_PROCESS.fullmatch(line))
