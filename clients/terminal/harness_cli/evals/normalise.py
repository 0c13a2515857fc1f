"""Takes out of a text what belongs to one machine or one run."""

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
    # A replay gets as restrictions the rules that the recording had from settings.
    (re.compile(r" from (your settings|the project's settings|this session's restrictions)(?= covers)"), ""),
]
_VOLATILE_IN_COMMANDS = [
    (re.compile(r"(?<![\w.])\d+(\.\d+)? ?(ms|s|secs?|seconds?)\b|\b\d+m\d+\.\d+s\b"), "<duration>"),
    (re.compile(r"(?<= at )0x[0-9a-f]{6,}\b"), "<address>"),
]
# Templates have such words of their own, which a case keeps apart by one more `=`.
_PLACEHOLDER = re.compile(r"\{\{(=*(?:project|harness-home|home))\}\}")


@dataclass(frozen=True)
class PathPlaceholders:
    """By placeholder, the paths that a case must not hold."""

    paths: dict[str, str]

    @classmethod
    async def of(cls, client: Client, root: Path | str) -> Self:
        settings = Path((await client.call(m.SETTINGS_GET, Params())).path)
        paths = {"{{project}}": root, "{{harness-home}}": settings.parent.resolve(), "{{home}}": Path.home()}
        return cls({name: str(path) for name, path in paths.items() if str(path) != "/"})

    def hide(self, text: str) -> str:
        text = _PLACEHOLDER.sub(r"{{=\1}}", text)
        # One usually lies in another, so the longest goes first.
        for name, path in sorted(self.paths.items(), key=lambda item: -len(item[1])):
            if path in text:
                text = re.sub(rf"(?<![\w.-]){re.escape(path)}(?![\w-])", name, text)
        return text

    def restore(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self.paths.get(found[0], found[0].replace("=", "", 1)), text)


def normalise_output(output: str, tool: str = "shell") -> str:
    """An output whose places are hidden, without what changes from run to run."""
    # In a file, "30s" is content.
    runs_commands = tool in ("shell", "job", "plan", "history")
    for pattern, replacement in _VOLATILE + _VOLATILE_IN_COMMANDS * runs_commands:
        output = pattern.sub(replacement, output)
    return output


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Changes every string of a JSON value, but not the keys."""
    match value:
        case str():
            return change(value)
        case dict():
            return {key: map_strings(item, change) for key, item in value.items()}
        case list() | tuple():
            return [map_strings(item, change) for item in value]
    return value
