"""Removes paths, durations and addresses from output, so that a replay can be compared with its recording."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness import Client
from harness_protocol import methods as m
from harness_protocol.params import Params

_VOLATILE = [
    (re.compile(r"(\{\{harness-home\}\}/state/spill)/[\w/%-]+\.log"), r"\1/output.log"),
    # A replay is not offered memory or skills.
    (re.compile(r"^(There is no tool named .*), memory\b"), r"\1"),
    (re.compile(r"^(There is no tool named .*), skill\b"), r"\1"),
    # Rules that came from settings in the recording are restrictions in a replay.
    (re.compile(r" from (your settings|the project's settings|this session's restrictions)(?= covers)"), ""),
]
_VOLATILE_IN_COMMANDS = [
    (re.compile(r"(?<![\w.])\d+(\.\d+)? ?(ms|s|secs?|seconds?)\b|\b\d+m\d+\.\d+s\b"), "<duration>"),
    (re.compile(r"(?<= at )0x[0-9a-f]{6,}\b"), "<address>"),
]
# A project's own text may contain these placeholders, so a case escapes them with one more `=`.
_PLACEHOLDER = re.compile(r"\{\{(=*(?:project|harness-home|home))\}\}")


@dataclass(frozen=True)
class PathPlaceholders:
    """Swaps this machine's paths for placeholders such as `{{project}}` in a case, and back."""

    paths: dict[str, str]

    @classmethod
    async def of(cls, client: Client, root: Path | str) -> Self:
        settings = Path((await client.call(m.SETTINGS_GET, Params())).path)
        paths = {"{{project}}": root, "{{harness-home}}": settings.parent.resolve(), "{{home}}": Path.home()}
        return cls({name: str(path) for name, path in paths.items() if str(path) != "/"})

    def hide(self, text: str) -> str:
        text = _PLACEHOLDER.sub(r"{{=\1}}", text)
        # One path usually contains another, so the longest is replaced first.
        for name, path in sorted(self.paths.items(), key=lambda item: -len(item[1])):
            if path in text:
                text = re.sub(rf"(?<![\w.-]){re.escape(path)}(?![\w-])", name, text)
        return text

    def restore(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self.paths.get(found[0], found[0].replace("=", "", 1)), text)


def normalise_output(output: str, tool: str = "shell") -> str:
    """Removes what changes from run to run from a tool's output, whose paths are already placeholders."""
    # Durations are removed only from commands' output: in a file, "30s" is content.
    runs_commands = tool in ("shell", "job", "plan", "history")
    for pattern, replacement in _VOLATILE + _VOLATILE_IN_COMMANDS if runs_commands else _VOLATILE:
        output = pattern.sub(replacement, output)
    return output


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Applies `change` to every string of a JSON value, except its keys."""
    match value:
        case str():
            return change(value)
        case dict():
            return {key: map_strings(item, change) for key, item in value.items()}
        case list() | tuple():
            return [map_strings(item, change) for item in value]
    return value
