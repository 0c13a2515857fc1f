"""Reads a JSON file that a user names."""

from pathlib import Path
from typing import Any

import msgspec
import webencodings

from harness import InvalidParams
from harness_protocol.limits import MIB


def read_object(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MIB + 1)
        if len(data) > MIB:
            raise InvalidParams(f"{path} is over 1 MiB. Check that it is the right file.")
        value = msgspec.json.decode(webencodings.decode(data, "utf-8", "strict")[0])
    except OSError as error:
        raise InvalidParams(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InvalidParams(f"{path} is not UTF-8. Save it as that.") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidParams(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(value, dict):
        raise InvalidParams(f"{path} must hold a JSON object, in curly brackets.")
    return value
