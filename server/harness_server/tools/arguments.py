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
    wanted = schema(tool)
    fields, required = wanted["properties"], wanted["required"]
    # Some models fill in every optional argument, with null or an empty string for those they do not want.
    given = {
        name: value
        for name, value in arguments.items()
        if value is not None and (value != "" or name in required or name not in fields)
    }
    if unknown := [name for name in given if name not in fields]:
        problem = f"Unknown argument: {', '.join(unknown)}"
    elif missing := [name for name in required if name not in given]:
        problem = f"Missing argument: {', '.join(missing)}"
    else:
        mended = {name: _mend(value, fields[name]) for name, value in given.items()}
        try:
            return msgspec.convert(mended, tool.arguments, strict=False)
        except msgspec.ValidationError as error:
            problem = f"Bad argument: {error}".replace("`$.", "`")
    listed = ", ".join(_described(name, field, name in required) for name, field in fields.items())
    raise ToolError(f"{clip(problem, 300)}. Call {tool.name} again. Its arguments are: {listed}.")


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    # An optional argument is left out, so the schema need not offer null.
    [choice] = [choice for choice in field.get("anyOf", [{}]) if choice.get("type") != "null"]
    merged = {**field, **choice}
    if "enum" in merged:
        merged["type"] = "string"
    return {key: merged[key] for key in _KEPT if key in merged}


def _mend(value: Any, field: dict[str, Any]) -> Any:
    """Servers that guess an argument's type from its text turn the string "42" into a number."""
    return str(value) if field["type"] == "string" and type(value) is int else value


def _described(name: str, field: dict[str, Any], required: bool) -> str:
    choices = f" (one of {', '.join(field['enum'])})" if "enum" in field else ""
    return name + choices + ("" if required else " (optional)")
