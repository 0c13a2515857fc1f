"""Finds here-documents before tree-sitter parses a command, because it misreads many common ones.

A match is only a candidate, since it may be inside a quote or a comment. It counts once the parser confirms
that a redirect starts there.
"""

import itertools
import re

from msgspec import Struct

from harness_server.common.regex import lazy_regex

MAX_HEREDOCS = 200

_OPERATOR = lazy_regex(r"""(?<!<)<<(-?)[ \t]*+('[^'\n]+'|"[^"\\\n]+"|\\?[\w.+-]++)(?=[ \t\n;&|<>)])""")


class Heredoc(Struct, frozen=True):
    # Offsets into the command. The operator includes the delimiter; `end` is the end of the closing line.
    operator: tuple[int, int]
    body: tuple[int, int]
    end: int
    literal: bool


def find(text: str) -> dict[int, Heredoc]:
    """Finds the candidate here-documents in a command, keyed by the offset of their `<<`."""
    found: dict[int, Heredoc] = {}
    at = 0
    for _ in range(MAX_HEREDOCS):
        if not (first := _OPERATOR.search(text, at)) or (line_end := text.find("\n", first.end())) < 0:
            break
        at = line_end
        for operator in itertools.islice(_OPERATOR.finditer(text, first.start(), line_end + 1), 4):
            if heredoc := _read(text, operator, at + 1):
                found[operator.start()], at = heredoc, heredoc.end
    return found


def masked(text: str, heredocs: dict[int, Heredoc]) -> str:
    """Replaces each here-document with a plain redirect and blanks, keeping all offsets unchanged."""
    chars = list(text)
    for heredoc in heredocs.values():
        start, end = heredoc.operator
        chars[start:end] = "<".ljust(end - start, ".")
        chars[heredoc.body[0] : heredoc.end] = " " * (heredoc.end - heredoc.body[0])
    return "".join(chars)


def _read(text: str, operator: re.Match[str], start: int) -> Heredoc | None:
    delimiter = operator[2][1:-1] if operator[2][0] in "'\"" else operator[2].lstrip("\\")
    literal = delimiter != operator[2]
    indent = "\t*" if operator[1] else ""
    closing = re.compile(f"^{indent}{re.escape(delimiter)}$", re.MULTILINE)
    if not (last := closing.search(text, start)):
        return None
    if not literal:
        # Backslash-joined lines could form the delimiter earlier, or absorb it.
        body = text[start : last.start()]
        if body.endswith("\\\n") or closing.search(body.replace("\\\n", "")):
            return None
    return Heredoc(operator.span(), (start, last.start()), last.end(), literal)
