"""Noticing that a write left a Python, JSON or TOML file unparsable."""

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

# The parsers hold the interpreter's lock, so a larger file would stall every session.
MAX_CHECKED_BYTES = 500_000
_SOURCE_NAME = "<edited>"


def warning(path: Path, old: bytes | None, new: bytes, redactor: Redactor) -> str | None:
    if path.suffix.lower() not in _LANGUAGES:
        return None
    language, parser = _LANGUAGES[path.suffix.lower()]
    fault = _fault(parser, new)
    if fault is None:
        return None
    fault = clip(redactor.redact(fault), 300)
    if b"\\n" in new and b"\n" not in new.strip():
        fault += ". It has a backslash and an n where its line breaks should be"
    if old and _fault(parser, old):
        return f"Note: the file does not parse as {language}, and did not before: {fault}"
    return f"Warning: the file now does not parse as {language}: {fault}. Fix that next."


def _fault(parser: Callable[[bytes], object], data: bytes) -> str | None:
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
    # Doubtful escapes in the user's code do not belong in the daemon's log.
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
