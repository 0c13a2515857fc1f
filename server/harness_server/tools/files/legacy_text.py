"""Keeps an edit from damaging a file whose encoding is not known, such as Latin-1 or Shift-JIS."""

from collections import Counter

from harness_server.common.regex import lazy_regex
from harness_server.tools.tool import ToolError

# Runs of non-ASCII characters in Shift-JIS, and in GBK, Big5 and the like. A character's second byte
# can look like an ASCII letter or a backslash, and the encodings differ in which bytes start a pair.
_RUNS = (
    lazy_regex(rb"(?:[\x81-\x9f\xe0-\xfc][\x40-\x7e\x80-\xfc]|[\x80-\xff])++"),
    lazy_regex(rb"(?:[\x81-\xfe][\x40-\x7e\x80-\xfe]|[\x80-\xff])++"),
)


def refusal(name: str, problem: str) -> ToolError:
    return ToolError(
        f"Nothing was written: {name} is not UTF-8, and {problem}. Make the change with a shell command that "
        "reads and writes the file's own encoding, such as iconv or Python. If the user wants the file in "
        "UTF-8, convert it with iconv first."
    )


def check_edit(name: str, before: bytes, after: bytes) -> None:
    """Raises `ToolError` if an edit adds or alters non-ASCII bytes. Whole runs may stay or be removed."""
    if any(Counter(runs.findall(after)) - Counter(runs.findall(before)) for runs in _RUNS):
        raise refusal(
            name,
            "the edit would add or alter text that is not ASCII, which could leave two encodings in it or "
            "break a character (a letter or sign right after \ufffd may be half of one)",
        )
