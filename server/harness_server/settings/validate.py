"""Validates parsed TOML against the schema, with errors that name the key and its allowed values."""

import difflib
import math
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import ValidationError, inspect

from harness_server.common.spelling import normalize
from harness_server.common.text import clip
from harness_server.settings.parsing import settings_error
from harness_server.settings.schema import REGEX, Settings

Key = tuple[str, ...]

# What other agents call our settings, without case or punctuation.
_SYNONYMS = {
    **dict.fromkeys(("disallowedtools", "denied", "blocked"), "deny"),
    **dict.fromkeys(("sandboxmode", "approvalpolicy", "permissionmode", "defaultmode", "readonly"), "mode"),
    **dict.fromkeys(("maxcost", "budget", "maxbudgetusd"), "cost"),
    **dict.fromkeys(("maxsteps", "maxturns"), "steps"),
    "disabled": "enabled",
    "mcpservers": "mcp",
}


def validate(values: dict[str, Any], path: Path) -> tuple[Settings, dict[Key, str]]:
    """Converts a file's TOML to `Settings`, with a warning for each unknown key. Raises `InvalidParams`."""
    unknown: dict[Key, str] = {}
    try:
        return msgspec.convert(_check(values, _schema(), (), unknown), Settings), unknown
    except ValidationError as error:
        raise settings_error(path, str(error)) from error


def dotted(key: Sequence[str]) -> str:
    return ".".join(part if re.fullmatch(r"[\w-]+", part, re.ASCII) else f'"{part}"' for part in key)


@cache
def _schema() -> inspect.Type:
    return inspect.type_info(Settings)


def _check(value: Any, kind: inspect.Type, key: Key, unknown: dict[Key, str]) -> Any:
    """Validates a value against its schema type, and returns it without its unknown keys."""
    kind, description = _unwrap(kind)
    match kind, value:
        case inspect.StructType(), dict():
            fields = {field.name: field for field in kind.fields}
            for name in value:
                if name not in fields:
                    unknown[(*key, name)] = _unknown_key_message((*key, name), value[name], list(fields))
            if missing := [name for name, field in fields.items() if field.required and name not in value]:
                raise ValidationError(f"`{dotted(key)}` also needs `{missing[0]}`")
            return {n: _check(v, fields[n].type, (*key, n), unknown) for n, v in value.items() if n in fields}
        case inspect.DictType(), dict():
            return {
                name: _check(item, kind.value_type, (*key, name), unknown) for name, item in value.items()
            }
        case inspect.ListType() | inspect.VarTupleType(), list():
            return [_check(item, kind.item_type, (*key, str(n)), unknown) for n, item in enumerate(value, 1)]
    if not _is_valid(value, kind) or (description == REGEX and not _is_regex(value)):
        shown = clip(msgspec.json.encode(value).decode(), 80)
        raise ValidationError(f"`{dotted(key)}` is {shown}, but must be {description or _describe(kind)}")
    return value


def _unwrap(kind: inspect.Type) -> tuple[inspect.Type, str | None]:
    if isinstance(kind, inspect.UnionType):
        # TOML has no null, so an optional setting is just its other type.
        kind = next(member for member in kind.types if not isinstance(member, inspect.NoneType))
    if isinstance(kind, inspect.Metadata):
        return kind.type, (kind.extra_json_schema or {}).get("description")
    return kind, None


def _is_valid(value: Any, kind: inspect.Type) -> bool:
    match kind:
        case inspect.LiteralType():
            return value in kind.values
        case inspect.BoolType():
            return isinstance(value, bool)
        case inspect.StrType():
            return isinstance(value, str) and re.search(kind.pattern or "", value) is not None
        case inspect.IntType() | inspect.FloatType():
            numbers = (int,) if isinstance(kind, inspect.IntType) else (int, float)
            return (
                type(value) in numbers
                and abs(value) < 2**53
                and value >= (-math.inf if kind.ge is None else kind.ge)
                and value <= (math.inf if kind.le is None else kind.le)
                and value > (-math.inf if kind.gt is None else kind.gt)
            )
    return False


def _is_regex(text: str) -> bool:
    try:
        return not re.compile(text).match("")
    except (re.error, OverflowError, RecursionError):
        return False


def _describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.LiteralType():
            return "one of " + ", ".join(f'"{value}"' for value in kind.values)
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType():
            return "text in quotes"
        case inspect.IntType() | inspect.FloatType():
            noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            least = f" above {kind.gt}" if kind.gt is not None else f", {kind.ge or 0} or more"
            return noun + least + (f", up to {kind.le:,}" if kind.le else "")
        case inspect.VarTupleType(item_type=inspect.StructType()):
            return "a list of tables, each under a heading in [[double brackets]]"
        case inspect.ListType() | inspect.VarTupleType():
            return "a list in square brackets"
    return "a table"


def _unknown_key_message(key: Key, value: Any, siblings: list[str]) -> str:
    *table, name = key
    if name == "args" and key[0] in ("hooks", "checks"):
        return f"`{dotted(key)}` is not a setting. Write the arguments in `command`."
    near = [(*table, match) for match in difflib.get_close_matches(name, siblings, 1, cutoff=0.75)]
    fixed = [*_fixed_keys(_schema(), ()), *((each,) for each in Settings.__struct_fields__)]
    # A key written under the wrong heading is as common as one misspelt.
    meant = _SYNONYMS.get(normalize(name), name)
    elsewhere = [(*table, meant)] if meant in siblings else [known for known in fixed if known[-1] == meant]
    inner = [known for known in fixed if isinstance(value, dict) and known[-1] in value]
    nearest = [(*table, difflib.get_close_matches(name, siblings, 1, cutoff=0)[0])]
    suggestion = (elsewhere or near or inner or nearest)[0]
    return f"`{dotted(key)}` is not a setting. The nearest is `{dotted(suggestion)}`."


def _fixed_keys(kind: inspect.Type, key: Key) -> list[Key]:
    if not isinstance(kind, inspect.StructType):
        return [key]
    return [leaf for field in kind.fields for leaf in _fixed_keys(field.type, (*key, field.name))]
