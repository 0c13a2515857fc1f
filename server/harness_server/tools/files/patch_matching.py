"""Finds where a patch's chunks belong among a file's lines."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip
from harness_server.redaction import Redactor, placeholders
from harness_server.tools.files import nearest
from harness_server.tools.files.document import LineEdit
from harness_server.tools.files.patch_format import Chunk
from harness_server.tools.tool import ToolError

_MAX_PROBLEMS = 3
_PLAIN_PUNCTUATION = {
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " "),
}
_UNREADABLE_RUN = lazy_regex("\ufffd+")


def _plain(line: str) -> str:
    return (
        line.strip()
        if line.isascii()
        else _UNREADABLE_RUN.sub("\ufffd", line.translate(_PLAIN_PUNCTUATION)).strip()
    )


# The ways to compare lines, strictest first. The models are trained to rely on the looser ones.
_COMPARISONS: tuple[Callable[[str], str], ...] = (str, str.rstrip, _plain)


class _Lines:
    """A file's lines, searched as one string, which is fast however repetitive they are."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self._text = cache(lambda key: _joined(lines, key))

    def find(self, wanted: Sequence[str], start: int, most: int = 2) -> list[int]:
        """Returns the first places from `start` on that match under the strictest comparison that has any."""
        searches = (list(itertools.islice(self._places(wanted, start, key), most)) for key in _COMPARISONS)
        return next(filter(None, searches), [])

    def find_anchor(self, anchor: str, start: int) -> int | None:
        """Finds a line that is `anchor`, or else one that has it, as `def total(items):` has `def total`."""
        if found := self.find([anchor], start, 1):
            return found[0]
        part = re.compile(rf"(?<!\w){re.escape(anchor.strip())}(?!\w)")
        return next((at for at in range(start, len(self.lines)) if part.search(self.lines[at])), None)

    def _places(self, wanted: Sequence[str], start: int, key: Callable[[str], str]) -> Iterator[int]:
        text, passage = self._text(key), _joined(wanted, key)
        offset, line = sum(len(key(each)) + 1 for each in self.lines[:start]), start
        at = text.find(passage, offset)
        while at >= 0:
            offset, line = at, line + text.count("\n", offset, at)
            yield line
            at = text.find(passage, at + 1)


def _joined(lines: Sequence[str], key: Callable[[str], str]) -> str:
    return "\n".join(["", *map(key, lines), ""])


def locate(chunks: Sequence[Chunk], lines: list[str], name: str, redactor: Redactor) -> list[LineEdit]:
    """Turns chunks into edits, in the file's order. Raises one `ToolError` for all with no clear place."""
    shown = cache(lambda: _Lines(redactor.redact("\n".join(lines)).split("\n")))
    real, cursor = _Lines(lines), 0
    edits: list[LineEdit] = []
    problems: list[str] = []
    placed: list[tuple[str, list[int]]] = []
    for number, chunk in enumerate(chunks, 1):
        which = f"Change {number} of {name}" if len(chunks) > 1 else f"The change to {name}"
        # A line with a hidden secret can be context, since the file keeps its own text there.
        hides = placeholders.find_first("\n".join(chunk.old)) and len(shown().lines) == len(lines)
        file = shown() if hides and not real.find(chunk.old, 0) else real
        chunk, places = _place(chunk, file, cursor)
        if not places:
            problems.append(f"{which} does not fit. {_advice(chunk, shown())}")
            continue
        made = list(_edits(chunk, places[0]))
        if any(file.lines[each.start : each.end] != lines[each.start : each.end] for each in made):
            problems.append(f"{which} removes a line with a secret that is hidden from you. Ask the user.")
        elif any(new.start < old.end and old.start < new.end for new in made for old in edits):
            problems.append(f"{which} overlaps an earlier one. Join the two.")
        placed.append((which, places if made else places[:1]))
        edits += made
        cursor = places[0] + len(chunk.old) if chunk.old or chunk.anchors else cursor
    problems = problems or list(_ambiguous(placed))
    if problems:
        more = [f"{len(problems) - _MAX_PROBLEMS} more do not fit."] if len(problems) > _MAX_PROBLEMS else []
        raise ToolError("\n".join(problems[:_MAX_PROBLEMS] + more))
    return sorted(edits, key=lambda edit: (edit.start, edit.end))


def _ambiguous(placed: Sequence[tuple[str, list[int]]]) -> Iterator[str]:
    """Reports each chunk with a second place, unless the next chunk rules it out by lying no lower."""
    for (which, places), following in itertools.zip_longest(placed, placed[1:]):
        if len(places) > 1 and not (following and places[0] < following[1][0] <= places[1]):
            yield (
                f"{which} fits both at line {places[0] + 1} and at line {places[1] + 1}. Add unchanged lines "
                "around it, or put a line after @@ that occurs once, such as its class or def."
            )


def _place(chunk: Chunk, file: _Lines, cursor: int) -> tuple[Chunk, list[int]]:
    """Returns the chunk, less an empty last line that the file lacks, and the first places where it fits."""
    places = _places(chunk, file, cursor)
    if not places and len(chunk.old) > 1 and chunk.rows[-1] == (" ", ""):
        shorter = Chunk(chunk.anchors, chunk.rows[:-1], chunk.at_end)
        if places := _places(shorter, file, cursor):
            return shorter, places
    return chunk, places


def _places(chunk: Chunk, file: _Lines, cursor: int) -> list[int]:
    old, end = chunk.old, len(file.lines)
    if not old and (chunk.at_end or not chunk.anchors):
        return [end]
    if chunk.at_end and len(old) <= end and file.find(old, end - len(old)):
        return [end - len(old)]
    # An anchor may lie behind the cursor, as when two chunks name the same class.
    for origin in (cursor, 0):
        if (start := _after_anchors(chunk.anchors, file, origin)) is None:
            continue
        found = file.find(old, max(start, cursor)) if old else [start + 1]
        if found:
            return _with_rival(chunk, file, start, found[0]) if chunk.anchors else found
    # A chunk that is out of order, or has a made-up anchor, is clear if it fits only one place.
    found = file.find(old, start or 0) if old else []
    return found if len(found) == 1 else []


def _with_rival(chunk: Chunk, file: _Lines, anchor: int, place: int) -> list[int]:
    """Returns an anchored chunk's place, and another if its anchors occur again with its lines below them."""
    again = _after_anchors(chunk.anchors, file, max(anchor + 1, place))
    # A line that only contains the anchor is no rival to one that is the anchor.
    is_whole = [_plain(file.lines[at]) == _plain(chunk.anchors[-1]) for at in (anchor, again or anchor)]
    if again is None or is_whole == [True, False]:
        return [place]
    found = file.find(chunk.old, again, 1) if chunk.old else [again + 1]
    return [place, *(each for each in found if each != place)]


def _after_anchors(anchors: Sequence[str], file: _Lines, start: int) -> int | None:
    """Returns the line of the last anchor, each found below the one before, or `start` if there are none."""
    for index, anchor in enumerate(anchors):
        if (found := file.find_anchor(anchor, start + bool(index))) is None:
            return None
        start = found
    return start


def _edits(chunk: Chunk, at: int) -> Iterator[LineEdit]:
    for is_context, run in itertools.groupby(chunk.rows, lambda row: row[0] == " "):
        part = Chunk(rows=list(run))
        if not is_context:
            yield LineEdit(at, at + len(part.old), part.new)
        at += len(part.old)


def _advice(chunk: Chunk, shown: _Lines) -> str:
    if _after_anchors(chunk.anchors, shown, 0) is None and (not chunk.old or shown.find(chunk.old, 0)):
        return f"No line has {clip(chunk.anchors[-1], 120)!r}. After @@, copy a line from above the change."
    if places := shown.find(chunk.old, 0, 10):
        return (
            f"Its lines are at line {' and '.join(str(place + 1) for place in places)}, above its @@ "
            "line or the change before it. List changes from the top of the file down, with more context."
        )
    old, new = "\n".join(chunk.old), "\n".join(chunk.new)
    return nearest.advice("\n".join(shown.lines), old, new, "Its new text")
