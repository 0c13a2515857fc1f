"""Warns when a write leaves a Python, JSON or TOML file with a syntax error."""

import importlib.util
import json
import symtable
import sys
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path

from harness_server.common.text import clip, decode
from harness_server.redaction import Redactor

# The parsers hold the GIL, so a larger file would stall every session.
MAX_CHECKED_BYTES = 500_000
_SOURCE_NAME = "<edited>"


def warning(path: Path, old: bytes | None, new: bytes, redactor: Redactor) -> str | None:
    if not (problem := _problem(path, new, redactor)):
        return None
    if old and _problem(path, old, redactor):
        return f"Note: the file does not parse as {problem[0]}, and did not before: {problem[1]}"
    return f"Warning: the file now does not parse as {problem[0]}: {problem[1]}. Fix that next."


def new_error(path: Path, old: bytes | None, new: bytes, redactor: Redactor) -> str | None:
    """Describes the syntax error in `new`, unless the file had one already."""
    if not (problem := _problem(path, new, redactor)) or (old and _problem(path, old, redactor)):
        return None
    return f"does not parse as {problem[0]}: {problem[1]}"


def _problem(path: Path, data: bytes, redactor: Redactor) -> tuple[str, str] | None:
    """Returns the file's language and its first syntax error, if it has one."""
    if path.suffix.lower() not in _LANGUAGES:
        return None
    language, parser = _LANGUAGES[path.suffix.lower()]
    if (problem := _syntax_error(parser, data)) is None:
        return None
    problem = clip(redactor.redact(problem), 300)
    if b"\\n" in data and b"\n" not in data.strip():
        problem += ". It has a backslash and an n where its line breaks should be"
    return language, problem


def _syntax_error(parser: Callable[[bytes], object], data: bytes) -> str | None:
    try:
        if len(data) <= MAX_CHECKED_BYTES:
            parser(data)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})" if error.lineno else error.msg
    except (ValueError, LookupError) as error:
        return str(error)
    except (RecursionError, MemoryError):
        pass  # Too deeply nested to judge.
    return None


def _python(data: bytes) -> object:
    # Keep warnings about the user's code, such as invalid escapes, out of the daemon's log.
    warnings.filterwarnings("ignore", module=_SOURCE_NAME)
    # This parses without building the tree as objects, in a third of the time that ast.parse takes.
    return symtable.symtable(importlib.util.decode_source(data), _SOURCE_NAME, "exec")


_PYTHON = (f"Python {sys.version_info.major}.{sys.version_info.minor}", _python)
_JSON = ("JSON", lambda data: json.loads(decode(data)))
_LANGUAGES: dict[str, tuple[str, Callable[[bytes], object]]] = {
    ".py": _PYTHON,
    ".pyi": _PYTHON,
    ".json": _JSON,
    ".ipynb": _JSON,
    ".toml": ("TOML", lambda data: tomllib.loads(decode(data))),
}
