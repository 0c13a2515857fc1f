"""JSON Schemas as lines of the record. What may grow, such as an enum, has a line for each member."""

import json

_BOUNDS = (
    "minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength", "minItems", "maxItems", "pattern",
    "format", "contentEncoding",
)  # fmt: skip


def fields(name, schema, *, given):
    """The lines for an object's fields. `given` marks input, which a new required field would break."""
    required = schema.get("required", ())
    if given:
        yield f"{name} needs: {', '.join(sorted(required)) or 'nothing'}"
    for field, inner in schema.get("properties", {}).items():
        default = f" = {json.dumps(inner['default'])}" if "default" in inner else ", optional"
        # An object's default is those of its fields, which have their own lines.
        if isinstance(inner.get("default"), dict) and inner["default"]:
            default = ", optional"
        yield from value(f"{name}.{field}", inner, ", required" if field in required else default)


def value(name, schema, ending=""):
    members = []
    yield f"{name}: {_kind(schema, members)}{ending}"
    yield from (f"{name} may be {member}" for member in members)


def reached(schema, definitions, found=None):
    """The names of the definitions that a schema leads to."""
    found = set() if found is None else found
    if isinstance(schema, dict) and "$ref" in schema and (name := _target(schema)) not in found:
        found.add(name)
        reached(definitions[name], definitions, found)
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            reached(inner, definitions, found)
    return found


def _target(schema):
    return schema["$ref"].rpartition("/")[2]


def _kind(schema, members):
    if "$ref" in schema:
        return _target(schema)
    if "enum" in schema:
        members += map(json.dumps, schema["enum"])
        return "choice"
    if "discriminator" in schema:
        members += [_kind(each, members) for each in schema["anyOf"]]
        return f"choice by {schema['discriminator']['propertyName']}"
    if "anyOf" in schema:
        return " | ".join(sorted(_kind(each, members) for each in schema["anyOf"]))
    kind = schema.get("type", "any")
    inside = [*schema.get("prefixItems", ()), schema.get("items"), schema.get("additionalProperties")]
    if inside := [_kind(each, members) for each in inside if isinstance(each, dict)]:
        kind += f"[{', '.join(inside)}]"
    bounds = [f"{name} {schema[name]}" for name in _BOUNDS if name in schema]
    return f"{kind} ({', '.join(bounds)})" if bounds else kind
