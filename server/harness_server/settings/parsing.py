"""TOML parsing and error reporting shared by the user's settings and a project's."""

import tomllib
from pathlib import Path
from typing import Any

from harness_protocol.errors import InvalidParams

NOT_UTF8 = "some characters could not be read. Save the file as UTF-8"


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise settings_error(path, "it is nested too deeply. Flatten it") from error
    except ValueError as error:  # A number with thousands of digits is not a `TOMLDecodeError`.
        raise settings_error(path, f"not valid TOML in UTF-8: {error}") from error


def settings_error(path: Path, problem: str) -> InvalidParams:
    return InvalidParams(f"{path}: {problem}.", kind="bad_setting")
