"""A tool's arguments: the schema that the model sees, and reading what it sends."""

from functools import cache
from typing import Any

import msgspec

from harness_server.common.text import clip
from harness_server.tools.tool import A, Tool, ToolError

_KEPT = ("type", "enum", "items", "description")


def schema(tool: Tool[Any]) -> dict[str, Any]:
    """Only what helps a model and what every provider accepts. Bounds are left to `parse`."""
    arguments: type = tool.arguments
    return _schema(arguments)


@cache
def _schema(arguments: type) -> dict[str, Any]:
    whole = msgspec.json.schema(arguments)
    return _plain(whole, whole["$defs"])


def parse(tool: Tool[A], arguments: dict[str, Any]) -> A:
    if tool.arguments is dict:
        return msgspec.convert(arguments, tool.arguments)
    wanted = schema(tool)
    fields, required = wanted["properties"], wanted["required"]
    given = _meant(arguments, wanted)
    if unknown := [name for name in given if name not in fields]:
        problem = f"Unknown argument: {', '.join(unknown)}"
    elif missing := [name for name in required if name not in given]:
        problem = f"Missing argument: {', '.join(missing)}"
    else:
        try:
            return msgspec.convert(_mend(given, wanted), tool.arguments, strict=False)
        except msgspec.ValidationError as error:
            problem = f"Bad argument: {error}".replace("`$.", "`")
    listed = ", ".join(_described(name, field, name in required) for name, field in fields.items())
    raise ToolError(f"{clip(problem, 300)}. Call {tool.name} again. Its arguments are: {listed}.")


def _plain(field: dict[str, Any], structs: dict[str, Any]) -> dict[str, Any]:
    if reference := field.get("$ref"):
        struct = structs[reference.rpartition("/")[2]]
        properties = {name: _plain(each, structs) for name, each in struct["properties"].items()}
        return {"type": "object", "properties": properties, "required": struct["required"]}
    # An optional argument is left out, so the schema need not offer null.
    [choice] = [choice for choice in field.get("anyOf", [{}]) if choice.get("type") != "null"]
    merged = {**field, **choice}
    if "enum" in merged:
        merged["type"] = "string"
    if "items" in merged:
        merged["items"] = _plain(merged["items"], structs)
    return {key: merged[key] for key in _KEPT if key in merged}


def _meant(values: dict[str, Any], struct: dict[str, Any]) -> dict[str, Any]:
    """Some models fill in every optional argument, with null or "" for those they do not want."""
    return {
        name: value
        for name, value in values.items()
        if value is not None
        and (value != "" or name in struct["required"] or name not in struct["properties"])
    }


def _mend(value: Any, field: dict[str, Any]) -> Any:
    match field.get("type"), value:
        case "string", int() if type(value) is int:
            # Servers that guess an argument's type from its text turn the string "42" into a number.
            return str(value)
        case "array", list():
            return [_mend(item, field["items"]) for item in value]
        case "object", str() if len(field["required"]) == 1:
            return {field["required"][0]: value}
        case "object", dict():
            return {
                name: _mend(item, field["properties"].get(name, {}))
                for name, item in _meant(value, field).items()
            }
    return value


def _described(name: str, field: dict[str, Any], required: bool) -> str:
    choices = f" (one of {', '.join(field['enum'])})" if "enum" in field else ""
    if parts := field.get("items", {}).get("properties"):
        choices = f" (a list of objects with {', '.join(parts)})"
    return name + choices + ("" if required else " (optional)")
