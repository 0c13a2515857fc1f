"""Finds the restrictions in a config.toml that could not be enforced as written."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol.values import TOOL_HOOK_EVENTS, Hook
from harness_server.common.regex import lazy_regex
from harness_server.common.spelling import nearest, normalize
from harness_server.common.text import clip
from harness_server.settings import claude_rules, rule_syntax, tool_names
from harness_server.settings.schema import Settings
from harness_server.settings.validate import Key

_TABLES = (
    "permissions", "sandbox", "limits", "resources", "secrets", "hooks", "checks", "mcp", "instructions",
)  # fmt: skip
_KEYS = (
    "ask", "mode", "network", "hidden", "patterns", "variables", "steps", "tokens", "cost", "minutes",
    "exclude", "matcher", "memory_mb", "processes",
)  # fmt: skip
# Words in restrictive keys, including other agents' `sandbox_mode`, `disallowedTools` and `max_turns`.
_WORDS = lazy_regex(
    "deny|denied|disallow|disabledtools|allowedtools|enabledtools|blocked|blocklist|forbid|sandbox|permission|"
    "approval|readonly|budget|max(cost|steps|turns)|(cost|step|token|time)limit"
)
# A matcher like this is a list of exact names, so `Edit` does not match `NotebookEdit`.
_NAME_LIST = lazy_regex(r"[\w|, -]+")
# What a matcher picks from, at the events that have a fixed list.
_MATCHED_VALUES = {
    "SessionStart": ("startup", "compact", "resume"),
    "PreCompact": ("manual", "auto"),
    "Notification": ("permission_prompt", "elicitation_dialog", "idle_prompt"),
    "SessionEnd": ("prompt_input_exit", "other"),
}
# In `10.0.0.0/8` and `a.test/*`, what follows the slash is not a path.
_HOST_WITH_PATH = lazy_regex(
    r"(fetch|network)\((?:[\w*]+://)?+(?![\d.]+/\d+\)|[\w:]*::?[\w:]*/\d+\))([^/]+)/(?!\*?\)).+"
)


class Problem(Struct, frozen=True):
    # The message has no closing full stop.
    message: str
    # False if the setting may be what the user meant, in which case it gets only a warning.
    fatal: bool = True


def find_problems(settings: Settings, values: dict[str, Any], unknown: Mapping[Key, str]) -> list[Problem]:
    """Lists a config's unenforceable restrictions and unknown keys. `values` is the parsed TOML."""
    found = [Problem(text.removesuffix("."), _may_restrict(key, values)) for key, text in unknown.items()]
    for action in ("deny", "ask", "allow"):
        for rule in getattr(settings.permissions, action):
            found += _rule_problems(f"permissions.{action}", rule, restricts=action != "allow")
    for hook in settings.hooks:
        found += hook_problems(hook)
    return [*found, *_path_problems(settings), *_secret_problems(settings)]


def matcher_names(matcher: str) -> list[str] | None:
    """Returns the tool names that a hook's matcher lists, or None if it is a regular expression."""
    return re.findall(r"[\w-]+", matcher) if _NAME_LIST.fullmatch(matcher) else None


def _problem(key: str, value: str, advice: str, *, fatal: bool = True) -> Problem:
    return Problem(f"`{key}` has {clip(msgspec.json.encode(value).decode(), 80)}: {clip(advice, 400)}", fatal)


def _may_restrict(key: Key, values: dict[str, Any]) -> bool:
    """Whether an unknown key was probably meant to restrict something."""
    if key[0] in (*_TABLES, "projects"):
        return True
    value: Any = reduce(getitem, key, values)
    names = [key[-1], *(value if isinstance(value, dict) else ())]
    # `model` is one letter from `mode`.
    is_typo = any(nearest(name, (*_TABLES, *_KEYS, "deny")) not in (None, "mode") for name in names)
    return is_typo or any(name == "mode" or _WORDS.search(name) for name in map(normalize, names))


def _rule_problems(key: str, rule: str, *, restricts: bool) -> Iterator[Problem]:
    try:
        rules = rule_syntax.canonical(rule, restricts=restricts)
    except ValueError as error:
        yield _problem(key, rule, str(error))
        return
    if found := _HOST_WITH_PATH.fullmatch(rules[0]):
        effect = f"covers all of {found[2]}" if restricts else "allows nothing"
        advice = f"rules go by host and not by path, so it {effect}. Write {found[1]}({found[2]})"
        yield _problem(key, rule, advice, fatal=False)
    if restricts and "(" not in rules[0] and not tool_names.is_known(name := rules[0]):
        advice = (
            f"it applies only to a script's own function of that name. Write tool({name}) if you mean that, "
            f"shell({name} *) for a command, or read({name}) for a path"
        )
        yield _problem(key, rule, advice, fatal=False)


def hook_problems(hook: Hook) -> Iterator[Problem]:
    yield from _matcher_problems(hook)
    if hook.when:
        try:
            claude_rules.convert(hook.when, restricts=True)
        except ValueError as error:
            yield _problem("hooks.when", hook.when, str(error))


def _matcher_problems(hook: Hook) -> Iterator[Problem]:
    matcher, guards = hook.matcher.strip(), hook.event == "PreToolUse"
    if matcher in ("", "*"):
        return
    if hook.event not in TOOL_HOOK_EVENTS:
        values = _MATCHED_VALUES.get(hook.event, ())
        pattern = "|".join(matcher_names(matcher) or [matcher])
        if values and not any(re.search(pattern, value) for value in values):
            advice = f"it never matches, as {hook.event} happens only as {' or '.join(values)}"
            yield _problem("hooks.matcher", matcher, advice, fatal=False)
        return
    only_names = (
        "a matcher picks tools by name, such as Bash or Edit|Write. Test the rest in the hook's command"
    )
    if (names := matcher_names(matcher)) is None:
        # A tool name cannot contain a bracketed pattern, a path or a command.
        with_pattern = any(map(tool_names.built_in, re.findall(r"(\w+)\((?!\?)[^|()]*\)(?![?*])", matcher)))
        if with_pattern or re.search(r"\\\.|[/ ]|(?<!\?)(?<!\?i):", re.sub(r"\s*\|\s*", "|", matcher)):
            yield _problem("hooks.matcher", matcher, only_names, fatal=guards)
        return
    for name in names:
        if tool_names.is_known(name):
            continue
        function = f"For a script's own function, write ^{name}$"
        if tool_names.is_program(name):
            yield _problem("hooks.matcher", matcher, f"{only_names}. {function}", fatal=guards)
        elif near := tool_names.misspelling(name):
            advice = f"{name} is not a tool. The nearest is {near}. {function}"
            yield _problem("hooks.matcher", matcher, advice, fatal=guards)
        else:
            yield _problem(
                "hooks.matcher", matcher, f"{name} is not a built-in tool. {function}", fatal=False
            )


def _path_problems(settings: Settings) -> Iterator[Problem]:
    for path in settings.sandbox.hidden:
        if re.search(r"[*?\[{$\\]|,\s|\s$", path) and not os.path.lexists(os.path.expanduser(path)):
            advice = (
                "each entry is one plain path, with no wildcard, variable, backslash or stray space. "
                "For a glob, put read(GLOB) in `permissions.deny`"
            )
            yield _problem("sandbox.hidden", path, advice)
    for pattern in settings.instructions.exclude:
        if problem := rule_syntax.glob_problem(pattern):
            yield _problem("instructions.exclude", pattern, problem)
    for check in settings.checks:
        for glob in check.paths:
            if problem := rule_syntax.glob_problem(glob) or _check_path_problem(glob):
                yield _problem("checks.paths", glob, problem)


def _check_path_problem(glob: str) -> str | None:
    if glob != glob.strip():
        return "remove the spaces around it"
    if glob.startswith("~/"):
        return "start it at the project's root, or at /"
    if glob.startswith("/") and not os.path.exists("/" + glob.split("/")[1]):
        return f"a leading / is the root of the disk. For the project's, write .{glob}"
    return None


def _secret_problems(settings: Settings) -> Iterator[Problem]:
    for number, name in enumerate(settings.secrets.variables, 1):
        if not re.fullmatch(r"[\w.-]+", name):
            # The entry is not quoted, since it may hold the secret itself.
            yield Problem(
                f"`secrets.variables.{number}` must be one variable's name, such as DEPLOY_TOKEN, "
                "with no $, wildcard, space or value"
            )
    for number, pattern in enumerate(settings.secrets.patterns, 1):
        if "\b" in pattern:
            yield Problem(
                rf"`secrets.patterns.{number}` has \b in double quotes, where TOML reads it as a backspace. "
                "Put the pattern in single quotes"
            )
