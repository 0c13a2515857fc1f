"""Changes values in the text of a TOML file, keeping its comments and layout."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from pathlib import Path
from typing import Any

from harness_server.settings.parsing import settings_error
from harness_server.settings.validate import Key

# Turns a plain value into the item that is written for it.
Style = Callable[[Any], Any]


def edited(text: str, keys: Mapping[Key, Any], additions: Mapping[Key, list[Any]], path: Path) -> str:
    """Sets keys, removes those whose value is None, and adds to lists. Raises `InvalidParams`."""
    import tomlkit

    def apply(table: Any, style: Style) -> Any:
        for edit, entries in ((_assign, keys), (_append, additions)):
            for key, value in entries.items():
                try:
                    edit(table, key, value, style)
                except (TypeError, ValueError) as error:
                    raise settings_error(
                        path, f"`{'.'.join(key)}` cannot take that value ({error})"
                    ) from error
        return table

    expected = _comparable(apply(tomllib.loads(text), deepcopy))
    # Among dotted keys, a new heading would take the keys after it into its own table.
    for style in (_with_headings, _inline):
        result = tomlkit.dumps(apply(tomlkit.parse(text), style))
        with suppress(tomllib.TOMLDecodeError):
            if _comparable(tomllib.loads(result)) == expected:
                return result
    raise settings_error(path, "its layout cannot take the change. Write its dotted keys under [headings]")


def _assign(table: Any, key: Key, value: Any, style: Style) -> None:
    for part in key[:-1]:
        if part not in table:
            if value is None:
                return
            table[part] = style({})
        table = table[part]
    if not isinstance(table, dict):
        raise TypeError("it is not inside a table")
    if value is None:
        table.pop(key[-1], None)
    else:
        table[key[-1]] = style(value)


def _append(table: Any, key: Key, entries: list[Any], style: Style) -> None:
    if (current := reduce(lambda at, part: at.get(part, {}), key, table)) == {}:
        _assign(table, key, entries, style)
    else:
        current.extend(deepcopy(entries))


def _with_headings(value: Any) -> Any:
    import tomlkit

    is_long = isinstance(value, list) and len(str(value)) > 80 and isinstance(value[0], str)
    return tomlkit.item(value).multiline(True) if is_long else value


def _inline(value: Any) -> Any:
    import tomlkit

    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({name: _inline(each) for name, each in value.items()})
    return table


def _comparable(value: Any) -> Any:
    """Returns parsed TOML in a form to compare: with no empty tables, and with nan equal to itself."""
    if isinstance(value, list | tuple):
        return list(map(_comparable, value))
    if not isinstance(value, dict):
        return repr(value) if isinstance(value, float) else value
    pruned = {name: _comparable(each) for name, each in value.items()}
    return {name: each for name, each in pruned.items() if each != {}}
