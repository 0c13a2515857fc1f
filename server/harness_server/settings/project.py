"""Reads a project's `.harness/config.toml`. It applies only while unchanged since it was trusted."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness_protocol.limits import KIB
from harness_server.common.text import decode
from harness_server.settings.parsing import NOT_UTF8, parse_toml, settings_error
from harness_server.settings.restrictions import find_problems
from harness_server.settings.schema import Settings
from harness_server.settings.validate import dotted, validate

MAX_BYTES = 256 * KIB
# What a project may set: these keys of these tables, and all of the `_ALLOWED_WHOLE` tables.
_ALLOWED = {"permissions": ("allow", "ask", "deny")}
_ALLOWED_WHOLE = ("checks", "hooks", "mcp", "resources", "worktree")


class ProjectSettings(Struct, frozen=True):
    settings: Settings
    warnings: tuple[str, ...]
    # Describes an unenforceable restriction. The file cannot be trusted now, but may have been before.
    error: str | None = None


def path_in(root: Path) -> Path:
    return root / ".harness" / "config.toml"


def read(root: Path, own_config: Path) -> str | None:
    """Returns the text of the project's config file, or None if it has none. Raises `InvalidParams`."""
    path = path_in(root)
    # In a home folder that is also a project, that file is the user's own.
    is_own = os.path.lexists(path) and Path(os.path.realpath(path.parent)) == own_config.parent
    return None if is_own else read_text(path)


def read_text(path: Path) -> str | None:
    try:
        if not path.is_file():
            return None
        if path.stat().st_size > MAX_BYTES:
            raise settings_error(path, f"it is over {MAX_BYTES // KIB} KiB")
        return decode(path.read_bytes()).replace("\r\n", "\n")
    except OSError as error:
        raise settings_error(path, f"cannot be read ({error.strerror})") from error


@lru_cache(maxsize=64)
def parse(text: str, root: Path) -> ProjectSettings:
    path = path_in(root)
    kept, ignored = _split_allowed(parse_toml(text, path))
    settings, unknown = validate(kept, path)
    if "\ufffd" in text:
        raise settings_error(path, NOT_UTF8)
    found = find_problems(settings, kept, unknown)
    warnings = [
        f"`{key}` is ignored: a project cannot set it. Put it in your own config.toml" for key in ignored
    ]
    warnings += (each.message for each in found)
    fatal = next((each.message for each in found if each.fatal), None)
    return ProjectSettings(settings, tuple(f"{path}: {each}." for each in warnings), fatal)


def check(text: str, root: Path) -> None:
    """Validates a project's config before it is trusted. Raises `InvalidParams`."""
    if error := parse(text, root).error:
        raise settings_error(path_in(root), error)


def _split_allowed(values: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Splits a project's config into the values to validate, and the keys that only the user may set."""
    kept, ignored = {}, []
    for table, value in values.items():
        if table in _ALLOWED and isinstance(value, dict):
            known = getattr(Settings(), table).__struct_fields__
            barred = [name for name in value if name in known and name not in _ALLOWED[table]]
            kept[table] = {name: item for name, item in value.items() if name not in barred}
            ignored += [dotted((table, name)) for name in barred]
        elif table in Settings.__struct_fields__ and table not in (*_ALLOWED, *_ALLOWED_WHOLE):
            ignored.append(table)
        else:
            kept[table] = value
    return kept, ignored


def untrusted_warning(path: Path, trusted: str | None) -> str:
    state = "is not trusted" if trusted is None else "has changed since it was trusted"
    return f"{path} {state}, so it is ignored. `harness trust` shows what it asks for."
