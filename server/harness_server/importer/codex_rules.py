"""Plans the import of Codex's `rules/*.rules`. They are Starlark, which is parsed and never run."""

import ast
import re
import shlex
from itertools import product
from math import prod

import msgspec

from harness_server.importer import links
from harness_server.importer.plan import Source

_ACTIONS = {"forbidden": "deny", "prompt": "ask", "allow": "allow"}
_MAX_ALTERNATIVES = 1000


def add(folder: Source) -> None:
    sources = [folder.at(path) for path in links.children(folder.path) if path.suffix == ".rules"]
    found = [(source, *rule) for source in sources for rule in _read(source)]
    for source, action, rule in sorted(found, key=lambda each: each[1] == "allow"):
        source.add_rule(action, rule)


def _read(source: Source) -> list[tuple[str, str]]:
    """Returns a file's rules, each with its action."""
    try:
        statements = ast.parse((source.text(restricts=True) or "").replace("\xa0", " ")).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f"line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else "it"
        source.leave_out("rule", "the whole file", f"{where} is not valid Starlark", restricts=True)
        return []
    rules = []
    for statement in statements:
        name = f"line {statement.lineno}"
        match statement:
            case ast.Expr(ast.Call(ast.Name("prefix_rule" | "network_rule" as function)) as call):
                try:
                    rules += _prefix_rules(call) if function == "prefix_rule" else _network_rules(call)
                except (ValueError, TypeError, KeyError):
                    reason = "only a rule written out with plain strings and lists is converted"
                    source.leave_out("rule", name, reason, restricts=True)
            case ast.Expr(ast.Call(ast.Name("host_executable"))):
                source.leave_out("rule", name, "`host_executable` has no equivalent")
            case ast.Expr(ast.Constant()):
                pass
            case _:
                source.leave_out("rule", name, "variables, loops and functions are not run", restricts=True)
    return rules


def _arguments(call: ast.Call, *names: str) -> dict[str | None, object]:
    nodes = [*zip(names, call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
    if any(name not in (*names, "justification", "match", "not_match") for name, _ in nodes):
        raise ValueError("an argument is unknown")
    return {name: ast.literal_eval(node) for name, node in nodes if name in names}


def _prefix_rules(call: ast.Call) -> list[tuple[str, str]]:
    given = _arguments(call, "pattern", "decision")
    action = _ACTIONS[str(given.get("decision", "allow"))]
    pattern = msgspec.convert(given["pattern"], list[str | list[str]])
    choices = [[each] if isinstance(each, str) else each for each in pattern]
    if not choices or not 0 < prod(map(len, choices)) <= _MAX_ALTERNATIVES:
        raise ValueError("the pattern is empty or too large")
    # Quoting keeps a star in a word literal.
    return [(action, f"shell({shlex.join(words)} *)") for words in product(*choices)]


def _network_rules(call: ast.Call) -> list[tuple[str, str]]:
    given = _arguments(call, "host", "protocol", "decision")
    action, host = (_ACTIONS | {"deny": "deny"})[str(given["decision"])], str(given["host"])
    # Codex drops a port from the host.
    host = re.sub(r"^([^:]+|\[.*\]):\d+$", r"\1", host)
    if action == "allow":
        # Codex allows one protocol, which is nearest to one port.
        host += {"http": ":80", "https": ":443"}[str(given["protocol"])]
    return [(action, f"network({host})")]
