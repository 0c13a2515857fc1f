"""Finds the words in a message that may be files' paths."""

import re
from itertools import islice

from harness_server.common.regex import lazy_regex

MAX_PATHS = 50
_MAX_CHARACTERS = 20_000
# A path with spaces is in quotes or backticks.
_QUOTED = lazy_regex(r"""(?<!\w)([`"'])([^`"'\n]{1,255})\1""")
# Brackets inside a word stay, for routes such as app/[id]/page.tsx.
_WORD = lazy_regex(r"[\w./~+-][\w./@+\[\]-]*")
_LIKE_A_PATH = lazy_regex(r"\.\w|/|^[A-Z]{3}|^[A-Z]\w+file$")


def named_paths(text: str) -> list[str]:
    """Returns each word with a suffix or a slash, or with a name such as LICENSE or Makefile, once."""
    text = text[:_MAX_CHARACTERS].replace("\0", " ")
    words = (word.rstrip(".]") for word in _WORD.findall(text))
    quoted = (found[2] for found in _QUOTED.finditer(text) if re.search(r"\.\w+$", found[2]))
    paths = (word for word in (*words, *quoted) if len(word) < 256 and _LIKE_A_PATH.search(word))
    return list(islice(dict.fromkeys(paths), MAX_PATHS))
