"""Lists the files of a rules folder, such as `.claude/rules/`, and reads their front matter."""

import os
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from msgspec import Struct

from harness_server.common.front_matter import HEAD, MAX_HEAD
from harness_server.common.regex import lazy_regex
from harness_server.common.spelling import normalize
from harness_server.instructions import path_patterns
from harness_server.instructions.place import real_path

PROJECT_FOLDER = ".claude/rules"
# In the Harness home.
USER_FOLDER = "rules"
MAX_ENTRIES = 2000

# A field's value goes on over the lines that are indented, list items, comments or a list's closing bracket.
_FIELD = lazy_regex(
    r"""^([ \t]*)["']?([\w-]+)["']?[ \t]*:(.*(?:\n(?:\1[ \t].*|\1[-#\]].*|[ \t]*$))*)""", re.MULTILINE
)
# What Cursor and Copilot call `paths`, and its usual misspelling.
_OTHER_NAMES = ("globs", "glob", "applyto", "path")


class Head(Struct, frozen=True):
    """A rule's front matter."""

    # The offset at which the rule's text starts.
    end: int = 0
    # Empty for a rule that always applies.
    paths: tuple[str, ...] = ()
    # Why the rule always applies, though its author seems to have meant otherwise.
    problem: str | None = None


def read_head(source: str) -> Head:
    start = source[:MAX_HEAD].replace("\r", "\n").replace("\xa0", " ").replace("\ufeff", " ")
    if not (head := HEAD.match(start)):
        if re.search(r"(?m)^paths:", "\n".join(start.split("\n")[:12])):
            return Head(problem="`paths` must be between two lines of `---`, at the very top")
        return Head()
    if not (fields := _FIELD.findall(head[1])) and head[1].strip():
        # These are two horizontal rules with prose between.
        return Head()
    values = [value for _, name, value in fields if normalize(name) == "paths"]
    other = next(
        (name for _, name, value in fields if normalize(name) in _OTHER_NAMES and value.strip()), None
    )
    if other and not values:
        return Head(head.end(), problem=f"`{other}` is not read. Rename it to `paths`")
    try:
        return Head(head.end(), tuple(each for value in values for each in path_patterns.parse(value)))
    except ValueError as error:
        return Head(head.end(), problem=str(error))


def list_files(folder: Path, refusal: Callable[[Path], str | None]) -> dict[Path, str | None]:
    """Maps each file below `folder` to None, or to why it is no rule. `refusal` judges a linked folder."""
    found: dict[Path, str | None] = {}
    pending, seen, left = [folder], set[Path](), MAX_ENTRIES
    while pending:
        if (real := real_path(directory := pending.pop())) in seen:
            continue
        seen.add(real)
        if real != directory and (why := refusal(directory)):
            found[directory] = why
            continue
        try:
            with os.scandir(directory) as entries:
                names = sorted(entry.name for entry in islice(entries, left + 1))
        except OSError as error:
            if os.path.lexists(directory):
                found[directory] = f"it cannot be listed ({error.strerror})"
            continue
        for path in (directory / name for name in names[:left] if not name.startswith(".")):
            if os.path.isdir(path):
                pending.append(path)
            elif path.suffix.lower() == ".md" or not os.path.exists(path):
                found[path] = None
            elif not path.name.endswith("~"):
                found[path] = "a rule's name must end in .md"
        if (left := left - len(names)) < 0:
            found[folder] = f"it holds over {MAX_ENTRIES:,} entries, so some are not read"
            break
    return found
