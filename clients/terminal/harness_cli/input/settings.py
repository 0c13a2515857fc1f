"""Parses a setting's value as the user typed it."""

import json
import tomllib
from typing import Any


def parse_value(text: str) -> Any:
    try:
        value = tomllib.loads(f"value = {text}")["value"]
        json.dumps(value, allow_nan=False)
    except (ValueError, TypeError):
        return text
    return value
