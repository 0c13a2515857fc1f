"""All that Harness offers to programs and people, a fact to a line. `make surface` records it."""

import ast
import inspect
import json
import re
import sys
from pathlib import Path

import click
import msgspec

import harness
from compat import promises, schemas, signatures
from harness.worktree import Worktree
from harness_cli.chat.commands import COMMANDS
from harness_cli.main import harness as main_command
from harness_protocol import PROTOCOL, errors, methods, openrpc
from harness_protocol.address import Address
from harness_protocol.events import EVENT_TYPES
from harness_server.settings.schema import Settings
from harness_server.tools import arguments
from harness_server.tools.builtin import TOOLS

RECORD = "tests/compat/surface.txt"
ROOT = Path(__file__).parents[2]
_VARIABLE = re.compile(r"_?HARNESS_[A-Z_]+|CLAUDE_[A-Z_]+|[A-Z]+_API_KEY|NO_COLOR|VISUAL|EDITOR")


def offered():
    parts = (protocol(), named_in_source(), commands(main_command), settings(), python_api(), others())
    return {line.replace("setting .", "setting ") for part in parts for line in part}


def protocol():
    document = openrpc.document()
    types = document["components"]["schemas"]
    yield f"protocol {PROTOCOL}"
    for described in document["methods"]:
        name = described["name"]
        yield f"method {name}: takes {methods.METHODS[name].params.__name__}, role {described['x-role']}"
        yield from schemas.value(f"method {name} result", described["result"]["schema"])
    for name, schema in document["x-notifications"].items():
        yield from schemas.value(f"notification {name}", schema)
    yield from (f"event {name}: {event.__name__}" for name, event in EVENT_TYPES.items())
    # Events are given too, by the logs of older releases.
    roots = [*(method.params for method in methods.METHODS.values()), *EVENT_TYPES.values()]
    given = schemas.reached([{"$ref": root.__name__} for root in roots], types)
    for name, schema in types.items():
        yield from schemas.fields(f"type {name}", schema, given=name in given)
    for name, error in inspect.getmembers(errors, inspect.isclass):
        if issubclass(error, errors.HarnessError):
            yield f"error {name}: code {error.code}, kind {error.kind}"


def named_in_source():
    """Finds environment variables and kinds of errors and warnings in the source: no table has them."""
    for package in ("protocol", "server", "clients/python", "clients/terminal", "clients/acp"):
        for path in (ROOT / package).rglob("*.py"):
            text = "" if "shipped" in path.relative_to(ROOT).parts else path.read_text()
            names = re.findall(r'"([A-Z_]+)"', text)
            yield from (f"variable {name}" for name in names if _VARIABLE.fullmatch(name))
            if package in ("server", "clients/python") and re.search(r"\bkind ?=", text):
                yield from (f"kind {kind}" for kind in _kinds(ast.parse(text)))


def _kinds(tree):
    for node in ast.walk(tree):
        match node:
            case (
                ast.keyword(arg="kind", value=value)
                | ast.ClassDef(body=[*_, ast.Assign(targets=[ast.Name("kind")], value=value)])
            ):
                choices = (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
                yield from (each.value for each in choices if isinstance(each, ast.Constant))


def commands(command, name="command harness"):
    needed = [each.opts[0] for each in command.params if each.required]
    yield f"{name} needs: {', '.join(needed) or 'nothing'}"
    placed = [each for each in command.params if isinstance(each, click.Argument)]
    for parameter in command.params:
        info = parameter.to_info_dict()
        kind = "flag" if info.get("is_flag") else info["type"]["param_type"].lower()
        kind += "".join(
            f", {end} {info['type'][end]}" for end in ("min", "max") if info["type"].get(end) is not None
        )
        kind += ", many" * (parameter.multiple or parameter.nargs != 1)
        if isinstance(parameter.default, str | int | float | tuple) and parameter.default is not False:
            kind += f" = {json.dumps(parameter.default)}"
        spellings = [*parameter.opts, *parameter.secondary_opts]
        for spelling in [f"argument {placed.index(parameter) + 1}"] if parameter in placed else spellings:
            yield f"{name} {spelling}: {kind}"
            yield from (f"{name} {spelling} may be {choice}" for choice in info["type"].get("choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for inner in command.list_commands(context):
            yield from commands(command.get_command(context, inner), f"{name} {inner}")


def settings(root=Settings):
    """The lines for settings, by key, since class names are no part of a settings file."""
    types = msgspec.json.schema(root)["$defs"]

    def table(name, schema):
        for line in schemas.fields(name, schema, given=True):
            yield re.sub(rf"\b({'|'.join(types)})\b", "table", line)
        for key, inner in schema["properties"].items():
            for kind in re.findall(r"#/\$defs/(\w+)", json.dumps(inner)):
                yield from table(f"{name}.{key}" + ".*" * ("additionalProperties" in inner), types[kind])

    return table("setting ", types[root.__name__])


def python_api():
    for name, thing in {
        **{name: getattr(harness, name) for name in harness.__all__},
        "Worktree": Worktree,
    }.items():
        yield f"python {name}"
        if inspect.isclass(thing) and issubclass(thing, msgspec.Struct):
            # Its fields are among the protocol's types, but only Python takes them by position.
            yield from (f"python {name}({field}): at {at}" for at, field in enumerate(thing.__match_args__))
        elif callable(thing):
            yield from signatures.lines(f"python {name}", thing)
    # `Client.call` takes these.
    for name, method in vars(methods).items():
        if isinstance(method, methods.Method):
            yield f"python methods.{name}: {method.name}"


def others():
    yield from (f"chat /{name}" for name in COMMANDS)
    for name, tool in TOOLS.items():
        yield from schemas.fields(f"tool {name}", arguments.schema(tool), given=True)
    yield from schemas.fields(
        "file daemon.json", msgspec.json.schema(Address)["$defs"]["Address"], given=False
    )
    editor = json.loads((ROOT / "clients/vscode/package.json").read_text())["contributes"]
    yield from (f"vscode command {each['command']}" for each in editor["commands"])
    yield from schemas.fields("vscode setting ", editor["configuration"], given=False)


def advice(lost, added):
    """What to do about lines that no longer hold."""
    names = ", ".join(f"`{name}`" for name in sorted(set(map(promises.name_of, lost))))
    return "\n".join(
        [
            *(f"- {line}" for line in sorted(lost)),
            *(f"+ {line}" for line in sorted(added)),
            "Programs may rely on the lines marked -, which no longer hold. Restore them; or, if users gain, "
            f'add an entry under Unreleased in CHANGELOG.md that names {names} and ends with "Upgrade:" and '
            "the step. Then run `make surface`. docs/internals/contributing.md says which changes need none.",
        ]
    )


def recorded(root=ROOT):
    return set((root / RECORD).read_text(encoding="utf-8").splitlines())


def check(now, root=ROOT):
    """Explains how `surface.txt` differs from the code. Empty if it matches."""
    before = recorded(root)
    if lost := before - now:
        return advice(lost, now - before)
    added = "".join(f"+ {line}\n" for line in sorted(now - before))
    return added and f"{added}If these are meant to be public, run `make surface`."


def record(now, root=ROOT):
    before = recorded(root)
    if before - now:
        changelog = (root / "CHANGELOG.md").read_text(encoding="utf-8")
        if lost := promises.without_step(before, now, changelog, promises.latest_release(root)):
            sys.exit(advice(lost, now - before))
    (root / RECORD).write_text("".join(f"{line}\n" for line in sorted(now)), encoding="utf-8")


if __name__ == "__main__":
    record(offered())
