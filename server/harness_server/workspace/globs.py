"""Filters names by a glob that is written like a line of `.gitignore`, with `{a,b}` for alternatives.

pathspec's patterns can backtrack for minutes on a glob with many stars, holding the GIL. These cannot.
"""

import re
from contextlib import suppress

from harness_server.workspace.file_index import Listing

MAX_ALTERNATIVES = 256
# Translating a glob can take time in the square of its length.
MAX_LENGTH = 2000


def matching(listing: Listing, glob: str) -> list[str]:
    """Returns the names that fit, or lie in a folder that does. A leading `!` selects the rest."""
    if len(glob) > MAX_LENGTH:
        raise ValueError(f"The glob has over {MAX_LENGTH:,} characters. Use a shorter one, or several calls.")
    fits = _compile(glob.removeprefix("!")).match
    kinds, wanted = listing.kinds, not glob.startswith("!")
    return [n for n in listing.names if bool(fits(f"{n}/" if kinds.get(n) == "folder" else n)) == wanted]


def _compile(glob: str) -> re.Pattern[str]:
    anchored = "/" in glob.rstrip("/")
    with suppress(re.error):
        return re.compile("|".join(_regex(each, anchored) for each in _expanded(glob)) or "(?!)")
    # An invalid glob fits nothing.
    return re.compile("(?!)")


def _expanded(glob: str) -> list[str]:
    done, waiting = list[str](), [glob]
    while waiting:
        if group := re.search(r"(?<!\\)\{([^{}]*)\}", each := waiting.pop()):
            waiting += (each[: group.start()] + part + each[group.end() :] for part in group[1].split(","))
        else:
            done.append(each)
        if len(done) > MAX_ALTERNATIVES:
            raise ValueError(f"The glob has over {MAX_ALTERNATIVES} alternatives. Use fewer braces.")
    return done


def _regex(glob: str, anchored: bool) -> str:
    *folders, last = glob.strip("/").split("/")
    # The stretches between each `**` and the next. The first place where one fits is as good as any.
    stretches = [""] if anchored else ["", ""]
    for part in folders:
        if part == "**":
            stretches.append("")
        else:
            stretches[-1] += f"{_part_regex(part)}/"
    stretches[-1] += _part_regex(last) + ("/" if glob.endswith("/") else "")
    return stretches[0] + "".join(f"(?>(?:[^/]*+/)*?{each})" for each in stretches[1:])


def _part_regex(part: str) -> str:
    """Translates the glob for one name in a path."""
    pieces = [""]
    for token in re.findall(r"(?s)\*+|\\.|\[[!^]?+.[^\]]*\]|.", part):
        if token[0] == "*":
            pieces.append("")
        elif token[0] == "[" and len(token) > 1:
            negated = token[1] in "!^"
            members = re.sub(r"[^\w-]", lambda each: re.escape(each[0]), token[1 + negated : -1])
            pieces[-1] += f"[^/{members}]" if negated else f"[{members}]"
        else:
            pieces[-1] += "[^/]" if token == "?" else re.escape(token[-1])
    pieces[-1] += "(?![^/])"
    return "(?=[^/])" + pieces[0] + "".join(f"(?>[^/]*?{piece})" for piece in pieces[1:])
