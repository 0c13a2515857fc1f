"""Functions and classes as lines of the record, read from source so that each Python gives the same."""

import ast
import inspect


def lines(name, thing):
    [node] = ast.parse(inspect.getsource(thing)).body
    return _class(name, node) if isinstance(node, ast.ClassDef) else _function(name, node)


def _class(name, node):
    yield f"{name}: class({', '.join(map(ast.unparse, node.bases))})"
    declared = [each for each in node.body if isinstance(each, ast.AnnAssign) and _public(each.target.id)]
    if any("dataclass" in ast.unparse(each) for each in node.decorator_list):
        given = [(each.target.id, each.annotation, each.value, at) for at, each in enumerate(declared)]
        yield from _parameters(name, given)
    for member in node.body:
        if not isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if _public(member.name):
            yield from _function(f"{name}.{member.name}", member)
        elif member.name == "__init__":
            stored = (each for each in ast.walk(member) if isinstance(getattr(each, "ctx", None), ast.Store))
            names = (each.attr for each in stored if isinstance(each, ast.Attribute))
            yield from (f"{name}.{each}: attribute" for each in names if _public(each))
            # What takes an `RpcClient` is made by the package, never by its users.
            if "RpcClient" not in ast.unparse(member.args):
                yield from _function(name, member)


def _function(name, node):
    kind = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
    marks = "".join(f"@{ast.unparse(each)} " for each in node.decorator_list)
    yield f"{name}: {marks}{kind} -> {ast.unparse(node.returns)}"
    args = node.args
    placed = [each for each in (*args.posonlyargs, *args.args) if each.arg != "self"]
    defaults = [None] * (len(placed) - len(args.defaults)) + args.defaults
    given = [(each.arg, each.annotation, defaults[at], at) for at, each in enumerate(placed)]
    given += [
        (each.arg, each.annotation, args.kw_defaults[at], None) for at, each in enumerate(args.kwonlyargs)
    ]
    yield from _parameters(name, given)
    yield from (
        f"{name}({mark}{each.arg})" for mark, each in (("*", args.vararg), ("**", args.kwarg)) if each
    )


def _parameters(name, given):
    """Each parameter's name, annotation, default and position."""
    yield f"{name} needs: {', '.join(each[0] for each in given if each[2] is None) or 'nothing'}"
    for parameter, annotation, default, at in given:
        ending = f" = {ast.unparse(default)}" if default else ""
        place = "by name" if at is None else f"at {at}"
        yield f"{name}({parameter}): {ast.unparse(annotation)}{ending}, {place}"


def _public(name):
    return not name.startswith("_")
