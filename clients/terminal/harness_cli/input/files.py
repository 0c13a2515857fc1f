"""Reads the text, TOML and JSON files that a user names, with errors that say what to fix."""

from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import webencodings

from harness import InvalidParams
from harness_protocol.limits import MIB
from harness_protocol.values import RuleText

T = TypeVar("T")


def decode(data: bytes | None, errors: str = "replace") -> str:
    """Decodes text as UTF-8, or as its byte order mark says."""
    return str(webencodings.decode(data or b"", "utf-8", errors)[0])


def bad_file(path: Path, problem: str) -> InvalidParams:
    return InvalidParams(f"{path}: {problem}.", kind="bad_file")


def read_text(path: Path, limit: int = 24 * MIB) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise bad_file(path, f"cannot be read ({error.strerror})") from error
    if len(data) > limit:
        raise bad_file(path, f"it is over {limit // MIB} MiB")
    try:
        return decode(data, "strict").replace("\r\n", "\n")
    except UnicodeError as error:
        raise bad_file(path, "some characters could not be read. Save the file as UTF-8") from error


def read_toml(path: Path, kind: type[T]) -> T:
    # Imported here, since every `harness run` loads this module.
    import tomllib

    try:
        return msgspec.convert(tomllib.loads(read_text(path)), kind)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise bad_file(path, f"not valid TOML: {error}") from error
    except msgspec.ValidationError as error:
        # For a malformed rule, msgspec quotes the pattern that checks it, which helps nobody.
        rule = get_args(RuleText)[1]
        problem = str(error).replace(f"`str` matching regex {rule.pattern!r}", rule.description)
        raise bad_file(path, problem) from error


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(read_text(path, MIB), type=dict[str, Any])
    except msgspec.ValidationError as error:
        raise InvalidParams(f"{path} must hold a JSON object, in curly brackets.") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidParams(f"{path} is not valid JSON: {error}.") from error
