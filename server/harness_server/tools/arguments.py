"""Builds the JSON Schema of a tool's arguments, and validates the arguments that the model sends."""

from functools import cache
from typing import Any

import msgspec

from harness_server.common.text import clip
from harness_server.tools.tool import A, Tool, ToolError

_KEPT_KEYWORDS = ("type", "enum", "items", "description")


def schema(tool: Tool[Any]) -> dict[str, Any]:
    """Returns a built-in tool's schema, in the subset that every provider accepts. `parse` checks bounds."""
    arguments: type = tool.arguments
    return _schema(arguments)


@cache
def _schema(arguments: type) -> dict[str, Any]:
    whole = msgspec.json.schema(arguments)
    return _simplify(whole, whole["$defs"])


def parse(tool: Tool[A], arguments: dict[str, Any]) -> A:
    if tool.arguments is dict:
        return msgspec.convert(arguments, tool.arguments)
    struct = schema(tool)
    fields, required = struct["properties"], struct["required"]
    given = _drop_blanks(arguments, struct)
    if unknown := [name for name in given if name not in fields]:
        problem = f"Unknown argument: {', '.join(unknown)}"
    elif missing := [name for name in required if name not in given]:
        problem = f"Missing argument: {', '.join(missing)}"
    else:
        try:
            return msgspec.convert(_coerce(given, struct), tool.arguments, strict=False)
        except msgspec.ValidationError as error:
            problem = f"Bad argument: {error}".replace("`$.", "`")
    listed = ", ".join(_describe_field(name, field, name in required) for name, field in fields.items())
    raise ToolError(f"{clip(problem, 300)}. Call {tool.name} again. Its arguments are: {listed}.")


def _simplify(field: dict[str, Any], structs: dict[str, Any]) -> dict[str, Any]:
    if reference := field.get("$ref"):
        struct = structs[reference.rpartition("/")[2]]
        properties = {name: _simplify(each, structs) for name, each in struct["properties"].items()}
        return {"type": "object", "properties": properties, "required": struct["required"]}
    # An optional argument is left out, so the schema need not offer null.
    [choice] = [choice for choice in field.get("anyOf", [{}]) if choice.get("type") != "null"]
    merged = {**field, **choice}
    if "enum" in merged:
        merged["type"] = "string"
    if "items" in merged:
        merged["items"] = _simplify(merged["items"], structs)
    return {key: merged[key] for key in _KEPT_KEYWORDS if key in merged}


def _drop_blanks(values: dict[str, Any], struct: dict[str, Any]) -> dict[str, Any]:
    """Drops optional arguments that are null or "", which some models send for those they do not want."""
    return {
        name: value
        for name, value in values.items()
        if value is not None
        and (value != "" or name in struct["required"] or name not in struct["properties"])
    }


def _coerce(value: Any, field: dict[str, Any]) -> Any:
    match field.get("type"), value:
        case "string", int() if type(value) is int:
            # Servers that guess an argument's type from its text turn the string "42" into a number.
            return str(value)
        case "array", list():
            return [_coerce(item, field["items"]) for item in value]
        case "array", int() if field["items"]["type"] == "integer":
            return [value]
        case "array", str() if field["items"]["type"] == "integer":
            return [part.strip() for part in value.strip("[] ").split(",") if part.strip()]
        case "object", str() if len(field["required"]) == 1:
            return {field["required"][0]: value}
        case "object", dict():
            return {
                name: _coerce(item, field["properties"].get(name, {}))
                for name, item in _drop_blanks(value, field).items()
            }
    return value


def _describe_field(name: str, field: dict[str, Any], required: bool) -> str:
    choices = f" (one of {', '.join(field['enum'])})" if "enum" in field else ""
    if parts := field.get("items", {}).get("properties"):
        choices = f" (a list of objects with {', '.join(parts)})"
    return name + choices + ("" if required else " (optional)")
