"""Prepares text and queries for SQLite's FTS5 full-text search, and decodes its results."""

import re

from harness_server.common.regex import lazy_regex

MAX_QUERY = 1000
MAX_TERMS = 32
# What `highlight` puts around a match.
MARK = "\x01"

# Kana, Han and Hangul are not split into words by spaces, so each character is indexed as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uac00-\ud7af\U00020000-\U0003ffff"
# Compiled on first use, since such ranges would slow the daemon's start.
_CHARACTER = f"[{_UNSPACED}]"
_TERM = f"([{_UNSPACED}]+)|([^\\s\\x00{_UNSPACED}]+)"
_GAP = "\u200b"
_STOP_WORD = lazy_regex(
    r"(an?|and|are|d(o|id|oes)|for|how|i[nst]?|o[fnr]|that|the|this|to|was|we|what|why|with)\W*",
    re.IGNORECASE,
)


def indexed(text: str) -> str:
    return re.sub(_CHARACTER, f"{_GAP}\\g<0>{_GAP}", text.replace(MARK, " ").replace("\0", " "))


def unmarked(highlighted: str) -> tuple[str, set[str]]:
    """Splits FTS5's highlighted text into the original text and the words that matched."""
    parts = highlighted.replace(_GAP, "").split(MARK)
    return "".join(parts), set(parts[1::2])


def expression(query: str) -> str:
    """Builds an FTS5 expression that matches any of the query's words, quoted. Empty if there are none."""
    terms: list[str] = []
    for run, word in re.findall(_TERM, query[:MAX_QUERY]):
        terms += [word] if word else [" ".join(run[at : at + 2]) for at in range(max(1, len(run) - 1))]
    significant = [term for term in terms if not _STOP_WORD.fullmatch(term)] or terms
    quoted = ('"' + term.replace('"', '""') + '"' for term in dict.fromkeys(significant))
    return " OR ".join(list(quoted)[:MAX_TERMS])
