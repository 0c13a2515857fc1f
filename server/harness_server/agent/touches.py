"""The paths that a call names. They only choose instruction files, so a rough reading will do."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness_server.permissions.access import Access, Command, Edit, Read
from harness_server.text import clean

MAX_COMMAND = 20_000
MAX_TOUCHES = 200
_HEREDOC = re.compile(r"<<-?\s*(['\"]?)(\w+)\1([^\n]*\n).*?^\s*\2$", re.DOTALL | re.MULTILINE)


def touches(access: Access, folder: Path) -> tuple[str, ...]:
    """Real paths below the folder. For a command, only those that exist."""
    match access:
        case Read(path) | Edit(path):
            found = [path]
        case Command(text, cwd):
            found = [cwd, *itertools.islice(_named(text[:MAX_COMMAND], cwd), MAX_TOUCHES)]
        case _:
            found = []
    return tuple(sorted({clean(str(path)) for path in found if folder in path.parents}))


def _named(command: str, cwd: Path) -> Iterator[Path]:
    words = shlex.shlex(_HEREDOC.sub(r"\3", command), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    bases, previous = [cwd], ""
    # An unclosed quote ends the reading.
    with suppress(ValueError):
        for word in words:
            # The value of `--file=x`, and the folder of `src/*.py`.
            for name in {word, re.sub(r"[^/]*[*?[{].*", "", word.rpartition("=")[2])} - {""}:
                # A `cd` in a subshell does not last, so earlier folders stay candidates.
                paths = (base / os.path.expanduser(name) for base in reversed(bases))
                if found := next(filter(os.path.exists, paths), None):
                    yield (real := Path(os.path.realpath(found)))
                    if previous in ("cd", "pushd"):
                        bases.append(real)
            previous = word
