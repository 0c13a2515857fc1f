"""How the shell tools of Claude Code, Codex, opencode and pi map to `shell`."""

import shlex
from typing import Any

from harness_server.tools.tool import Aliases, Pairs

# The longest timeout of a command.
MAX_SECONDS = 3600
_BASH = ("bash", "/bin/bash", "/usr/bin/bash")


def seconds(timeout: Any, *, in_milliseconds: bool = False) -> Any:
    """Converts a timeout to seconds. Unless its unit is known, only a round number past the limit is ms."""
    number = (
        int(timeout) if isinstance(timeout, str) and timeout.isdecimal() and timeout[12:] == "" else timeout
    )
    if type(number) not in (int, float):
        return timeout
    if in_milliseconds or (number > MAX_SECONDS and number % 1000 == 0):
        return min(number, MAX_SECONDS * 1000) / 1000
    return timeout


def _command_line(words: list[str]) -> str | list[str]:
    match words:
        case [line]:
            return line
        case [program, "-c" | "-lc", line] if program in _BASH:
            return line
        # If the first word has a space, these are more likely several commands than one.
        case [program, *_] if " " not in program:
            return shlex.join(words)
    return words


def _convert(given: dict[str, Any], called: str) -> Pairs:
    for name, value in given.items():
        match name, value:
            case "command" | "cmd", list() if all(isinstance(word, str) for word in value):
                yield name, _command_line(value)
            case "timeout", int() | float() if called == "Bash" and value >= 1000:
                yield name, seconds(value, in_milliseconds=True)
            case "timeout" | "timeout_ms", _:
                yield "timeout", seconds(value, in_milliseconds=name == "timeout_ms")
            case "dangerouslyDisableSandbox" | "with_escalated_permissions", True:
                yield "sandbox", False
            case "sandbox_permissions", "require_escalated":
                yield "sandbox", False
            case _:
                yield name, value


ALIASES = Aliases(
    names=("exec_command", "shell_command", "local_shell", "run_shell_command"),
    arguments={"cmd": "command", "workdir": "cwd", "directory": "cwd", "run_in_background": "background"},
    ignored=("yield_time_ms", "max_output_tokens", "login", "prefix_rule"),
    defaults={
        "tty": (False,),
        "shell": ("", *_BASH),
        "sandbox_permissions": ("", "use_default"),
        "dangerouslyDisableSandbox": (False,),
        "with_escalated_permissions": (False,),
    },
    convert=_convert,
)
