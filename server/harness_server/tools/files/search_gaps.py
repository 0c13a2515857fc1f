"""The notes after a search's hits, which name the files in which it may have missed a match."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from harness_server.common.text import clean
from harness_server.tools.files import paths
from harness_server.tools.files.text_files import Gap, suffix, text_files
from harness_server.workspace.file_index import Listing

_NAMED = 3
# Media files are not reported: most projects have some, and nobody expects a match in them.
_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".woff", ".woff2", ".ttf", ".otf", ".mp3", ".mp4")
_NOTES: dict[Gap, str] = {
    "binary": "Not searched, being binary: {}.",
    "link": "Not searched, being links: {}. Give one as path to search it.",
    "unreadable": "Not searched, being unreadable: {}.",
    "not UTF-8": "Not UTF-8, so only ASCII can match: {}. To search one, pipe it through iconv.",
}


def notes(
    gaps: Mapping[str, Gap],
    pattern: str,
    folder: Path,
    listing: Listing,
    prefix: str,
    may_show: Callable[[str], bool],
    has_hits: bool,
) -> list[str]:
    """Builds the notes on files that a search skipped, with `prefix` before each name. Does blocking I/O."""
    text_suffixes = text_files(listing).suffixes(gaps) if has_hits and gaps else set()

    def matters(name: str, gap: Gap) -> bool:
        if gap == "link":
            target = os.path.realpath(folder / name)
            return os.path.exists(target) and not listing.has(os.path.relpath(target, folder))
        if gap == "binary":
            # When there are hits, name only files that look like source, such as a .js file with a NUL.
            if has_hits:
                return suffix(name) in text_suffixes
            return len(listing.names) == 1 or suffix(name) not in _MEDIA
        return gap == "unreadable" or not pattern.isascii()

    lines, in_order = [], sorted(gaps.items())
    for kind, note in _NOTES.items():
        names = [name for name, gap in in_order if gap == kind and matters(name, gap) and may_show(name)]
        if names:
            shown = ", ".join(clean(paths.one_line(prefix + name)) for name in names[:_NAMED])
            more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
            lines.append(f"[{note.format(shown + more)}]")
    if listing.unreadable:
        lines.append(f"[Not searched: {listing.unreadable} closed folders or names that are not UTF-8.]")
    return lines
