"""Reads the files that users write for evals: tasks, variants and cases."""

import tomllib
from pathlib import Path
from typing import TypeVar, get_args

import msgspec
import webencodings

from harness import InvalidParams
from harness_protocol.limits import MIB
from harness_protocol.values import RuleText

T = TypeVar("T")

MAX_BYTES = 24 * MIB


def bad_file(path: Path, problem: str) -> InvalidParams:
    return InvalidParams(f"{path}: {problem}.", kind="bad_file")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise bad_file(path, f"cannot be read ({error.strerror})") from error
    if len(data) > MAX_BYTES:
        raise bad_file(path, f"it is over {MAX_BYTES // MIB} MiB")
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeError as error:
        raise bad_file(path, "some characters could not be read. Save the file as UTF-8") from error
    return text.replace("\r\n", "\n")


def read_toml(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.convert(tomllib.loads(read_text(path)), kind)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise bad_file(path, f"not valid TOML: {error}") from error
    except msgspec.ValidationError as error:
        # For a malformed rule, msgspec quotes the pattern that checks it, which helps nobody.
        rule = get_args(RuleText)[1]
        problem = str(error).replace(f"`str` matching regex {rule.pattern!r}", rule.description)
        raise bad_file(path, problem) from error
