"""A tool's arguments: the schema that the model sees, and reading what it sends."""

from typing import Any

import msgspec

from harness_server.text import clip
from harness_server.tools.tool import A, Tool, ToolError

_KEPT = ("type", "enum", "items", "description")


def schema(tool: Tool[Any]) -> dict[str, Any]:
    """Only what helps a model and what every provider accepts. Bounds are left to `parse`."""
    [root] = msgspec.json.schema(tool.arguments)["$defs"].values()
    properties = {name: _plain(field) for name, field in root["properties"].items()}
    return {"type": "object", "properties": properties, "required": root["required"]}


def parse(tool: Tool[A], arguments: dict[str, Any]) -> A:
    fields = {field.name: field for field in msgspec.structs.fields(tool.arguments)}
    listed = ", ".join(name if field.required else f"{name} (optional)" for name, field in fields.items())
    advice = f"Call {tool.name} again. Its arguments are: {listed}."
    given = {name: value for name, value in arguments.items() if value is not None}
    if unknown := [name for name in given if name not in fields]:
        raise ToolError(f"Unknown argument: {clip(', '.join(unknown), 200)}. {advice}")
    if missing := [name for name, field in fields.items() if field.required and name not in given]:
        raise ToolError(f"Missing argument: {', '.join(missing)}. {advice}")
    # Some models fill in every optional argument, with an empty string for those they do not want.
    given = {name: _mend(value, fields[name]) for name, value in given.items()}
    given = {name: value for name, value in given.items() if value != "" or fields[name].required}
    try:
        return msgspec.convert(given, tool.arguments, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"Bad argument: {clip(str(error), 300).replace('`$.', '`')}. {advice}") from error


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    # An optional argument is left out, so the schema need not offer null.
    [choice] = [choice for choice in field.get("anyOf", [{}]) if choice.get("type") != "null"]
    merged = {**field, **choice}
    if "enum" in merged:
        merged["type"] = "string"
    return {key: merged[key] for key in _KEPT if key in merged}


def _mend(value: Any, field: msgspec.structs.FieldInfo) -> Any:
    """Servers that guess an argument's type from its text turn the string "42" into a number."""
    if field.type is str and type(value) is int:
        return str(value)
    return value
