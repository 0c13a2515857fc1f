"""Renders the settings' schema as Markdown. A key's description is the docstring under its field."""

import ast
import json
from collections.abc import Iterator
from functools import cache
from inspect import getsource
from itertools import pairwise
from textwrap import dedent

from msgspec import NODEFAULT, Struct, inspect

_TYPE_NAMES: dict[type[inspect.Type], str] = {
    inspect.StrType: "string",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.VarTupleType: "list",
    inspect.DictType: "table",
}


def render(root: type[Struct]) -> str:
    """Raises `ValueError` if a key has no description."""
    kind = inspect.type_info(root)
    assert isinstance(kind, inspect.StructType)
    return "\n".join(_entries(kind, 0, set()))


def _entries(table: inspect.StructType, depth: int, listed: set[tuple[type, str]]) -> Iterator[str]:
    """Yields a nested list of the table's keys. A key that two tables share is listed under the first."""
    for field in table.fields:
        owner = next(each for each in table.cls.__mro__ if field.name in each.__annotations__)
        if (owner, field.name) in listed:
            continue
        listed.add((owner, field.name))
        if not (description := _descriptions(owner).get(field.name)):
            raise ValueError(f"Describe {owner.__name__}.{field.name} in a docstring under the field")
        label, inner = _label(field)
        yield f"{'  ' * depth}- {label}: {description}"
        if inner:
            yield from _entries(inner, depth + 1, listed)


def _label(field: inspect.Field) -> tuple[str, inspect.StructType | None]:
    """Returns the key as the list shows it, and the table that it holds, if any."""
    name, kind = field.encode_name, _unwrap(field.type)
    match kind:
        case inspect.StructType():
            return f"**`{name}`**", kind
        case inspect.DictType(value_type=inspect.StructType() as inner):
            return f"**`{name}.NAME`**", inner
        case inspect.VarTupleType(item_type=inspect.StructType() as inner):
            return f"**`[[{name}]]`**", inner
        case inspect.LiteralType(values=values):
            facts = ", ".join(f"`{value}`" for value in values)
        case _:
            facts = _TYPE_NAMES[type(kind)]
    if field.required:
        facts += "; required"
    elif field.default not in (NODEFAULT, None, (), ""):
        facts += f"; default `{json.dumps(field.default)}`"
    return f"`{name}` ({facts})", None


def _unwrap(kind: inspect.Type) -> inspect.Type:
    """Strips annotations and `| None`, which TOML writes by leaving the key out."""
    if isinstance(kind, inspect.Metadata):
        return _unwrap(kind.type)
    if isinstance(kind, inspect.UnionType):
        [only] = (each for each in kind.types if not isinstance(each, inspect.NoneType))
        return _unwrap(only)
    return kind


@cache
def _descriptions(owner: type) -> dict[str, str]:
    """Reads the docstrings of a class's fields from its source, since Python discards them."""
    [definition] = ast.parse(dedent(getsource(owner))).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found
