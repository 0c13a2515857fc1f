"""Turns a permission rule as a user typed it into the canonical rules that the gate matches.

A deny or ask rule that could match nothing raises `ValueError`, whose text gives the right spelling and can
follow the rule and a colon. An allow rule that matches nothing is safe, so it is checked less.
"""

import re

from harness_server.common.regex import lazy_regex
from harness_server.common.spelling import nearest, normalize
from harness_server.settings import tool_names

_FORMS = "shell(PATTERN), read(GLOB), edit(GLOB), fetch(HOST), network(HOST) or a tool's name"
_WITH_PATTERN = lazy_regex(r"([\w.*-]+)\s*\((.*)\)", re.DOTALL)
_NAME = lazy_regex(r"[\w*.-]+")
_KINDS = {
    **dict.fromkeys(("shell", "bash"), "shell"),
    **dict.fromkeys(("read", "readfile"), "read"),
    **dict.fromkeys(("edit", "write", "multiedit", "notebookedit", "editfile", "writefile"), "edit"),
    **dict.fromkeys(("applypatch", "editnotebook"), "edit"),
    **dict.fromkeys(("fetch", "webfetch"), "fetch"),
    "network": "network",
    "tool": "tool",
}

_QUOTED = lazy_regex(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_OPERATOR = lazy_regex(r"\|\||&&|>>|[|;>]")
_REGEX_ADVICE = "it is not a regular expression. Use * for any text, and one rule for each alternative"
# (regex, advice) pairs, matched against a shell pattern whose quoted parts are masked.
_SHELL_MISTAKES = (
    (r"^!", "a leading ! does not negate. List what is to be covered"),
    (r"^\^|\S\$$|\.\+|\(\S*\||\(\?", _REGEX_ADVICE),
    (
        r"(^|\s)[\w-]*\.\*",
        r"it is not a regular expression. Write * for any text, or \.* for a dot and any text",
    ),
    (r"\[[^\s\]]+\]|\{[^\s}]*,", "only * is a wildcard. Write one rule for each, or quote literal brackets"),
    (r"(^|\s)(\.\.\.|…|<\w+>)(\s|$)", "write * for any arguments"),
    (r",\s", "write one rule for each command, or quote a literal comma"),
)
_GLOB_MISTAKES = (
    (r"[\x00-\x1f]|\\[\w.*]|^[A-Za-z]:", "separate folders with /, as in private/**. A literal star is [*]"),
    (r"\$\{?[A-Z][A-Z_]|%[A-Z_]{3,}%|^~[\w-]+/", "variables are not expanded. Start at the project, / or ~/"),
    (r"^\^|\$$|\.\+", "it is not a regular expression. Use * within a name, and ** for any folders"),
    (r",\s|,\*|\||;\s*\*|\*\s+\*|\*\.\w+\s+\*", "list each glob apart"),
)
_HOST = lazy_regex(
    r"((https?|\*)://)?([^/\s]*@)?([\w*%-][\w*%.-]*|\[[\w:.%]+\]|[\w.]*:[\w.]*:[\w:.%]*)(:(\d{1,5}|\*))?(/.*)?",
    re.IGNORECASE | re.DOTALL,
)


def canonical(text: str, *, restricts: bool) -> tuple[str, ...]:
    """Converts a typed rule to canonical rules. With `restricts` (deny, ask), every reading is covered."""
    # Text that is copied from a web page has no-break spaces.
    text = text.replace("\xa0", " ").strip()
    if not (found := _WITH_PATTERN.fullmatch(text)):
        return _tool_rules(text, restricts)
    name, pattern = found[1], found[2].strip()
    if not (kind := _KINDS.get(normalize(name))):
        # `Task(*)` means every call of the tool, and a pattern is moot on a tool that Harness lacks.
        if name in tool_names.ABSENT or (pattern in ("*", "**") and tool_names.is_known(name)):
            return _tool_rules(name, restricts)
        raise ValueError(_kind_advice(name, pattern))
    if not pattern:
        everything = "network(*)" if kind == "network" else name
        raise ValueError(f"it has no pattern. To cover everything, write {everything}")
    if re.search(rf"\)\s*,?\s*({'|'.join(_KINDS)})\(", pattern, re.IGNORECASE):
        raise ValueError("put each rule in quotes of its own")
    # Claude Code's rules start with a capital, and give a few patterns another meaning.
    claude = name[0].isupper() and normalize(name) != "shell"
    if kind == "shell":
        patterns = _shell_patterns(pattern, claude, restricts)
    elif kind in ("fetch", "network"):
        patterns = _host_patterns(kind, pattern, restricts)
    elif kind == "tool":
        patterns = [pattern]
    else:
        patterns = _path_patterns(pattern, claude, restricts)
    return tuple(dict.fromkeys(f"{kind}({each})" for each in patterns))


def glob_problem(glob: str, *, restricts: bool = True) -> str | None:
    """Explains why a path glob would not match what its author meant, or returns None."""
    if glob.startswith("!"):
        return r"a leading ! does not negate. List what is to be covered, or write \! for the character"
    if re.search(r"\{[^}]*,", glob):
        return "a glob has no {a,b}, so list each one apart"
    mistakes = _GLOB_MISTAKES if restricts else ()
    return next((advice for mistake, advice in mistakes if re.search(mistake, glob)), None)


def _tool_rules(name: str, restricts: bool) -> tuple[str, ...]:
    if not _NAME.fullmatch(name):
        raise ValueError(_name_advice(name))
    if group := tuple(tool for tool, its in tool_names.TOOL_MODULES.items() if its == name.lower()):
        tools = (*group, f"{name.lower()}(**)") if restricts else group
    elif built_in_name := tool_names.built_in(name):
        # The `mcp` tool only finds the servers' tools, which are called under their own names.
        tools = ("mcp", "mcp__*") if built_in_name == "mcp" and restricts else (built_in_name,)
    elif restricts and name.lower() == "network":
        tools = ("network(*)",)
    else:
        if restricts and not tool_names.is_known(name):
            _check_unknown_tool(name)
        tools = (name,)
    # A script may have a function called `write` or `grep`.
    return (*tools, name) if name.islower() and name not in tools else tools


def _check_unknown_tool(name: str) -> None:
    if tool_names.is_program(name):
        meant = f"For the command, write shell({name.rstrip('*')} *)"
    elif near := tool_names.misspelling(name):
        meant = f"The nearest is {near}"
    elif "." in name:
        raise ValueError(f"it is not a tool. For files, write read({name}) or edit({name})")
    else:
        return
    raise ValueError(f"it is not a tool. {meant}. For a script's own function, write tool({name})")


def _name_advice(text: str) -> str:
    if not text or "(" in text or ")" in text:
        return f"write {_FORMS}"
    if near := tool_names.misspelling(text) if text.lower().startswith("mcp") else None:
        return f"write {near}"
    if (found := re.fullmatch(r"(\w+)\s*:\s*(.+)", text)) and (kind := _KINDS.get(normalize(found[1]))):
        return f"write {kind}({found[2]})"
    if "://" in text:
        return f"write fetch({text})"
    if " " not in text and "/" in text:
        return f"write read({text}) or edit({text})"
    return f"write {_FORMS}. For a command, that is shell({text.rstrip(' :*')} *)"


def _kind_advice(name: str, pattern: str) -> str:
    tool = tool_names.built_in(name)
    if tool and tool_names.TOOL_MODULES.get(tool) == "read":
        return f"write read({pattern}), which covers searches too"
    if tool or name.startswith("mcp__"):
        return f"this tool takes no pattern. To cover all its calls, write {tool or name}"
    near = nearest(name, _KINDS)
    return f"write {_KINDS[near]}({pattern})" if near else f"write {_FORMS}"


def _shell_patterns(pattern: str, claude: bool, restricts: bool) -> list[str]:
    if restricts:
        # A closing `.*` is a glob in `mkfs.*` and a regular expression in `git push.*`. A star covers both.
        pattern = re.sub(r"(^|\s)([\w-]+)\.\*$", r"\1\2*", pattern)
        _check_command(pattern)
    pattern = re.sub(r"(?<=\s)\*\*+$|^:\*$", "*", pattern)
    # In `git push origin :*`, the colon is git's own.
    if not (found := re.fullmatch(r"(.*\S)\s*:\*" if claude else r"(.*[^\s\\]):\*", pattern, re.DOTALL)):
        return [pattern]
    # Claude Code's `:*` means any arguments. The colon may also be literal, as in `npm run test:*`.
    return [f"{found[1]}*"] if found[1].endswith("=") else [f"{found[1]} *", pattern]


def _check_command(pattern: str) -> None:
    if re.search(r"(?<!\\)\\[sSwWdb]|\x08", re.sub(r"'[^']*'", "", pattern)):
        raise ValueError(_REGEX_ADVICE)
    if (quoted := _QUOTED.fullmatch(pattern)) and " " in pattern and "/" not in pattern.partition(" ")[0]:
        raise ValueError(f"the quotes make it one word. Write shell({quoted[0][1:-1]})")
    bare = _QUOTED.sub("_", pattern)
    for mistake, advice in _SHELL_MISTAKES:
        if re.search(mistake, bare):
            raise ValueError(advice)
    if any(_OPERATOR.search(word) and not _OPERATOR.fullmatch(word) for word in bare.split()):
        raise ValueError(
            "put spaces around |, &&, ; and >, as in shell(curl * | sh), or quote them if they are literal. "
            "For alternatives, write one rule each"
        )


def _path_patterns(glob: str, claude: bool, restricts: bool) -> list[str]:
    glob = re.sub(r"""^(["'])(.+)\1$""", r"\2", glob)
    glob = re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", glob)
    glob = re.sub(r"^\$(CLAUDE_PROJECT_DIR|\{CLAUDE_PROJECT_DIR\})(?=/|$)", ".", glob)
    if problem := glob_problem(glob, restricts=restricts):
        raise ValueError(problem)
    if restricts:
        # `src/**.pem` is meant at any depth, and `*.d/` like `*.d`.
        glob = re.sub(r"/\*\*(?=[^/*])", "/**/*", re.sub(r"(?<=[^\s/])/+$", "", glob))
    if glob.startswith("//"):
        return [glob[1:]]
    if claude and glob.startswith("/"):
        # Claude Code starts this at the project, though many who write it mean the real path.
        return [f".{glob}", glob] if restricts else [f".{glob}"]
    # Claude Code reads a bare name as .gitignore does: at any depth.
    anywhere = claude and restricts and "/" not in glob and glob not in ("~", ".", "..", "*", "**")
    return [f"**/{glob}" if anywhere else glob]


def _host_patterns(kind: str, pattern: str, restricts: bool) -> list[str]:
    host = re.sub(r"^domain\s*:\s*", "", pattern, flags=re.IGNORECASE)
    # As in a cookie or NO_PROXY, a leading dot means the domain and all below it.
    hosts = [host[1:], f"*{host}"] if re.match(r"\.\w", host) else [host]
    if re.match(r"[^/]*[,|]", host) or (restricts and not _HOST.fullmatch(hosts[0])):
        raise ValueError(f"write one host to a rule, as in {kind}(example.com) or {kind}(*.example.com)")
    return hosts
