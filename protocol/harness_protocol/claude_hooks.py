"""Converts a Claude Code hook to a bash command. The CLI uses it to import, the daemon to verify."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

_PROJECT = "${CLAUDE_PROJECT_DIR}"
_PLUGIN = re.compile(r"\$\{(CLAUDE_PLUGIN_\w+|user_config\.\w+)\}")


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
