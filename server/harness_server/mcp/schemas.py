"""Adapts MCP tool schemas for the model providers, where one rejected schema would fail every request."""

import re
from typing import Any

from harness_server.common.regex import lazy_regex
from harness_server.mcp.listing import clean_description

MAX_DEPTH = 20

_PROPERTY_NAME = lazy_regex(r"[\w.-]{1,64}", re.ASCII)
_LOCAL_REFERENCE = lazy_regex(r"#/(\$defs|definitions)/([\w.-]+)")
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref", "if")
_DROPPED = ("$schema", "$id", "$comment", "title")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLES = ("items", "additionalProperties", "not", "contains", "propertyNames", "if", "then", "else")


def portable(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Rewrites a schema so that every provider accepts it, or returns None if its meaning would change."""
    from jsonschema import Draft202012Validator, SchemaError

    if schema.get("type", "object") != "object" or any(key in schema for key in _NOT_AT_THE_TOP):
        return None
    try:
        plain: dict[str, Any] = {"type": "object", "properties": {}} | _simplify(schema, schema, 0)
        Draft202012Validator.check_schema(plain)
    except (ValueError, SchemaError, RecursionError):
        return None
    return plain if all(map(_PROPERTY_NAME.fullmatch, plain["properties"])) else None


def _simplify(node: Any, root: dict[str, Any], depth: int) -> Any:
    if not isinstance(node, dict):
        return node
    if depth > MAX_DEPTH or ("$ref" in node and not _resolves(node["$ref"], root)):
        raise ValueError
    plain: dict[str, Any] = {}
    for key, value in node.items():
        if key in _MAPS and isinstance(value, dict):
            plain[key] = {name: _simplify(each, root, depth + 1) for name, each in value.items()}
        elif key in _LISTS and isinstance(value, list):
            plain[key] = [_simplify(each, root, depth + 1) for each in value]
        elif key in _SINGLES:
            plain[key] = _simplify(value, root, depth + 1)
        elif key == "description" and isinstance(value, str):
            plain[key] = clean_description(value)
        elif key not in _DROPPED:
            plain[key] = value
    kind = plain.get("type")
    # OpenAI rejects an array with no `items`.
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        plain.setdefault("items", {})
    return plain


def _resolves(reference: Any, root: dict[str, Any]) -> bool:
    found = _LOCAL_REFERENCE.fullmatch(reference) if isinstance(reference, str) else None
    return bool(found and isinstance(root.get(found[1]), dict) and found[2] in root[found[1]])
