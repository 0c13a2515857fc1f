"""Converts Claude Code's hooks to Harness's, for `harness hooks convert` and for the daemon."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, get_args

import msgspec
from msgspec import Struct

from harness_protocol.values import MAX_HOOK_SECONDS, TOOL_HOOK_EVENTS, Hook, HookEvent

_PROJECT = "${CLAUDE_PROJECT_DIR}"
_PLUGIN = re.compile(r"\$\{(CLAUDE_PLUGIN_\w+|user_config\.\w+)\}")
_TIMEOUT = 600
# For SessionEnd, this is the most that Claude Code allows.
_SHORTER_TIMEOUTS = {"UserPromptSubmit": 30, "SessionEnd": 60}
_CONVERTED_KEYS = ("type", "command", "args", "shell", "timeout", "if", "async", "asyncRewake")
# The first only changes how Claude Code shows a hook, and it ignores the second in a settings file.
_IDLE_KEYS = ("statusMessage", "once")


class LeftOut(Struct, frozen=True):
    """Something in another agent's settings that has no effect in Harness, and why."""

    what: str
    reason: str

    def __str__(self) -> str:
        return f"{self.what}: {self.reason}"


class _Group(Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


def convert_hooks(settings: Mapping[str, Any]) -> tuple[list[Hook], list[LeftOut]]:
    """Returns the hooks of a parsed settings file, and what could not be converted."""
    events = settings.get("hooks") or {}
    if events and settings.get("disableAllHooks") is True:
        return [], [LeftOut("all hooks", "`disableAllHooks` turns them off")]
    if not isinstance(events, dict):
        return [], [LeftOut("all hooks", "`hooks` must be an object, with a list for each event")]
    hooks: list[Hook] = []
    left_out: list[LeftOut] = []
    for event, groups in events.items():
        if event not in get_args(HookEvent):
            left_out.append(LeftOut(f"the {event} hooks", "Harness has no such event"))
            continue
        for entry in groups if isinstance(groups, list) else [groups]:
            try:
                group = msgspec.convert(entry, _Group)
            except msgspec.ValidationError as error:
                left_out.append(LeftOut(f"a {event} hook", f"it is not as Claude Code writes it ({error})"))
                continue
            for handler in group.hooks:
                try:
                    hooks.append(hook := _hook(event, group.matcher or "", handler))
                except ValueError as error:
                    left_out.append(LeftOut(f"a {event} hook", str(error)))
                else:
                    left_out += _lost_keys(hook, handler)
    return hooks, left_out


def _hook(event: str, matcher: str, handler: Mapping[str, Any]) -> Hook:
    command = command_line(handler)
    if handler.get("if") and event not in TOOL_HOOK_EVENTS:
        raise ValueError("it has an `if`, with which Claude Code never runs it at this event")
    # Claude Code sets no time limit on an `async` hook.
    endless = handler.get("async") is True
    timeout = MAX_HOOK_SECONDS if endless else handler.get("timeout", _SHORTER_TIMEOUTS.get(event, _TIMEOUT))
    fields = {
        "event": event,
        "command": command,
        "matcher": matcher,
        "timeout": min(timeout, MAX_HOOK_SECONDS) if isinstance(timeout, int | float) else timeout,
        "when": handler.get("if") or "",
        "background": endless or handler.get("asyncRewake") is True,
    }
    return msgspec.convert(fields, Hook)


def _lost_keys(hook: Hook, handler: Mapping[str, Any]) -> list[LeftOut]:
    reasons = {key: "Harness has no such key" for key in handler if key not in _CONVERTED_KEYS + _IDLE_KEYS}
    if handler.get("asyncRewake"):
        reasons["asyncRewake"] = "the model gets the hook's objection with its next request, and is not woken"
    return [LeftOut(f"`{key}` of the {hook.event} hook {hook.command}", why) for key, why in reasons.items()]


def command_line(handler: Mapping[str, Any]) -> str:
    """Returns the bash command for a Claude Code hook. Raises `ValueError` if Harness cannot run it."""
    command, args = handler.get("command"), handler.get("args")
    if handler.get("type", "command") != "command":
        raise ValueError(f"its type is {handler['type']}, and Harness runs only commands")
    if not isinstance(command, str) or not command.strip():
        raise ValueError("it has no `command`")
    if args is None:
        if handler.get("shell", "bash") != "bash":
            raise ValueError(f"its shell is {handler['shell']}, and Harness runs only bash")
        return command
    if not isinstance(args, list) or not all(isinstance(each, str) for each in args):
        raise ValueError("its `args` must be a list of strings")
    if placeholder := _PLUGIN.search(" ".join([command, *args])):
        raise ValueError(f"only a plugin has {placeholder[0]}. Write its value instead")
    # With `args`, Claude Code uses no shell: each word is literal, apart from the placeholder.
    return " ".join(map(_word, [command, *args]))


def _word(text: str) -> str:
    pieces = (shlex.quote(piece) if piece else "" for piece in text.split(_PROJECT))
    return '"$CLAUDE_PROJECT_DIR"'.join(pieces) or "''"
