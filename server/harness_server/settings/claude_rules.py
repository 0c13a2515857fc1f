"""Converts one rule of a Claude Code settings file to canonical rules with the same meaning."""

import glob
import re
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.settings import rule_syntax, tool_names

_WITH_PATTERN = lazy_regex(r"(\w+)\((.*)\)", re.DOTALL)
_ONE_NAME = lazy_regex(r"""(?!(~|\.\.?|\*\*?)(/|$)|[$"'])[^/]+(/\*\*|/)?""")
_PATH_TOOLS = ("Read", "Edit", "Write", "MultiEdit", "NotebookEdit")
# Claude Code's names for the arguments that a rule can test, by tool, with ours.
_ARGUMENTS = {
    "delegate": {"subagent_type": "role"},
    "skill": {"skill": "name"},
    "shell": {"run_in_background": "background"},
}
_ROLES = {"explore": "explorer", "plan": "explorer"}


def convert(rule: str, *, restricts: bool, user_folder: Path | None = None) -> tuple[str, ...]:
    """Returns a rule's canonical forms. Raises `ValueError` with the reason if it has none.

    `user_folder` is the folder of the user's settings file, if the rule is from there.
    """
    rule = rule.strip()
    if not restricts and "*" in rule.partition("(")[0] and not re.match(r"mcp__[\w-]+__", rule):
        raise ValueError(
            "Claude Code too ignores a wildcard in an allow rule's tool, unless it names a server"
        )
    if "\ufffd" in rule:
        raise ValueError("the file is not UTF-8. Save it as that")
    if not (found := _WITH_PATTERN.fullmatch(rule)):
        forms = rule_syntax.canonical(rule, restricts=restricts)
        if restricts and "(" not in forms[0] and not tool_names.is_known(forms[0]):
            raise ValueError("Harness has no tool of that name")
        return forms
    name, pattern = found[1], found[2].strip()
    if by_argument := _argument_rules(name, pattern):
        if not restricts:
            raise ValueError("only a deny or ask rule can pick calls by an argument")
        return by_argument
    if name in _PATH_TOOLS:
        return _path_rules(name, pattern, restricts, user_folder)
    if name == "Bash" and restricts and not re.search(r"""['"\\]""", pattern):
        # Claude Code matches text, so `curl *|sh` needs no spaces there.
        rule = re.sub(r" *(\|\|?|&&) *", r" \1 ", rule)
    return rule_syntax.canonical(rule, restricts=restricts)


def _argument_rules(name: str, pattern: str) -> tuple[str, ...]:
    """Converts a rule that picks calls by an argument, such as `Agent(Explore)` or `Skill(deploy *)`."""
    tool = tool_names.built_in(name) or ""
    if tool not in _ARGUMENTS or pattern in ("", "*"):
        return ()
    key, _, value = (each.strip() for each in pattern.partition(":"))
    if argument := _ARGUMENTS[tool].get(key):
        pattern = value
    elif tool == "shell":
        return ("tool(shell sandbox=false)",) if (key, value) == ("dangerouslyDisableSandbox", "true") else ()
    elif tool == "delegate" and value:
        if (key, value) != ("isolation", "worktree"):
            raise ValueError(f"Harness's subagents take no `{key}`")
        return ("tool(delegate worktree=true)",)
    else:
        [argument] = _ARGUMENTS[tool].values()
    if pattern == "general-purpose":
        raise ValueError("Harness has no such role. To cover all subagents, write Agent")
    value = re.sub(r"[ :]\*$", "", pattern).lower()
    values = (value, _ROLES.get(value, value)) if tool == "delegate" else (value,)
    return tuple(dict.fromkeys(f"tool({tool} {argument}={each})" for each in values))


def _path_rules(name: str, pattern: str, restricts: bool, user_folder: Path | None) -> tuple[str, ...]:
    if pattern.startswith("!"):
        raise ValueError("Harness makes no exceptions to a rule, so the rules before it hold in full")
    patterns = [pattern]
    if user_folder and re.match(r"/(?!/)", pattern):
        # In the user's file, one slash starts at that file's folder. Many who write it mean the real path.
        patterns = [f"/{glob.escape(str(user_folder))}{pattern}", *([f"/{pattern}"] if restricts else [])]
    elif restricts and (one_name := _ONE_NAME.fullmatch(pattern.removeprefix("./"))):
        # As in .gitignore, a single name holds at any depth.
        patterns = [f"**/{one_name[0]}"]
    rules = (rule_syntax.canonical(f"{name}({each})", restricts=restricts) for each in patterns)
    return tuple(each for forms in rules for each in forms)
