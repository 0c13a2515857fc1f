"""Redacts the bodies of PEM and PGP private keys.

A key's lines often come numbered, quoted, indented, or joined by an escaped newline. So between the markers
each long run of base64 is redacted, and the text between the runs is kept. Code that only mentions a marker
has no such run after it.
"""

from collections.abc import Callable

from harness_server.common.regex import lazy_regex
from harness_server.redaction.stream import MAX_SECRET_LENGTH, Hide

BEGIN = "-----BEGIN PRIVATE KEY-----"
_HINT = "PRIVATE KEY"
_MARKER = lazy_regex(r"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_LONGEST_MARKER = 60
# The longest gap between two runs: a line's prefix, or the headers of an encrypted key.
_GAP = 300
_RUN = 40
# A run does not start with the "n" of an escaped newline, or the "+" of a diff.
_FIRST = r"(?<!\\)[A-Za-z0-9/]"
_OTHER = r"(?:[A-Za-z0-9+/=]|\\/)"
_NEXT = lazy_regex(
    rf"(?s:(?P<gap>.{{0,{_GAP}}}?))"
    rf"(?:(?P<run>{_FIRST}{_OTHER}{{{_RUN - 1},{MAX_SECRET_LENGTH}}})|(?=-----(?P<marker>BEGIN|END)))"
)
# The key's short last line: the last word before a line break or the end marker.
_LAST_LINE = lazy_regex(rf"{_FIRST}{_OTHER}*+(?=[ \"',+]*(?:[\r\n]|\\[rn])| ?(?<!\d )(?<!\d)\Z)")
_CUT_SHORT = lazy_regex(rf"(?:\s|\\[rn]){{1,40}}+({_OTHER}{{12,{_RUN}}}+)")


class PrivateKeyStage:
    def __init__(self, hide: Hide) -> None:
        self._hide: Callable[[str], str] = lambda secret: hide(secret, "private-key")
        # `_context` is the end of the text already emitted, where a marker may have begun.
        self._context = self._held = ""
        self._inside = self._has_body = False

    def feed(self, text: str, final: bool) -> str:
        text, at = self._context + self._held + text, len(self._context)
        parts: list[str] = []
        while at < len(text):
            step = self._scan_key_body(text, at, final) if self._inside else self._scan_to_key(text, at)
            if step is None:
                break
            part, at = step
            parts.append(part)
        self._context, self._held = text[max(at - _LONGEST_MARKER, 0) : at], text[at:]
        return "".join(parts)

    def _scan_to_key(self, text: str, at: int) -> tuple[str, int]:
        markers = _MARKER.finditer(text, max(at - _LONGEST_MARKER, 0)) if _HINT in text else ()
        for marker in markers:
            if marker[1] == "BEGIN" and marker.end() > at:
                self._inside, self._has_body = True, False
                return text[at : marker.end()], marker.end()
        return text[at:], len(text)

    def _scan_key_body(self, text: str, at: int, final: bool) -> tuple[str, int] | None:
        """Redacts the next part of a key. Returns the output and next offset, or None to await more text."""
        step = _NEXT.match(text, at)
        if step is None:
            if not final and len(text) - at < _GAP + 2 * _RUN:
                return None
            self._inside = False
            if self._has_body and (rest := _CUT_SHORT.match(text, at)):
                return text[at : rest.start(1)] + self._hide(rest[1]), rest.end()
            return "", at
        gap, run = step["gap"], step["run"]
        if run and not final and step.end() >= len(text) - 1:
            return None
        if run and (self._has_body or _looks_random(run)):
            self._has_body = True
            return gap + self._hide(run), step.end()
        self._inside = False
        if self._has_body and step["marker"] == "END":
            gap = _LAST_LINE.sub(lambda match: self._hide(match[0]), gap)
        return gap, step.end("gap")


def _looks_random(run: str) -> bool:
    """Whether a run of base64 characters looks like key data, rather than a hash, path or identifier."""
    return run != run.upper() and sum(map(str.isupper, run)) > len(run) / 5


def starts_inside(text: str) -> bool:
    marker = _MARKER.search(text)
    return marker is not None and marker[1] == "END"
