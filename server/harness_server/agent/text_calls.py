"""Recovers the tool calls in a reply that consists of nothing else, but that the server passed on as text."""

import json
import re
import secrets
from collections.abc import Sequence
from typing import Any

from harness_server.agent import aliases
from harness_server.common.regex import lazy_regex
from harness_server.providers.arguments import read_arguments
from harness_server.providers.conversation import Call, ToolSpec
from harness_server.providers.lenient_json import dig
from harness_server.settings.tool_names import PATCH

MAX_CHARACTERS = 500_000
MAX_CALLS = 32

# A tool's name, and its arguments as an object or as JSON text.
_Written = tuple[str, Any]

_THINKING = lazy_regex(r"\A<think>.*?</think>", re.DOTALL)
_FENCED = lazy_regex(r"```[\w-]*\n(.*)\n```", re.DOTALL)
# What chat templates put before, between and after calls.
_MARKS = lazy_regex(
    r"(?:\s|</?(?:[\w-]+:)?(?:tool_calls?|function_calls?)>|"
    r"<\|(?:tool_call|python_tag|eom_id)\|>|\[TOOL_CALLS\])*"
)
_NAME = r"[\w.-]{1,128}"
# Mistral's `name[ARGS]{…}` and Llama's `<function=name>{…}</function>`.
_NAME_THEN_JSON = lazy_regex(rf"({_NAME})\[ARGS\]|<function=({_NAME})>\s*(?=\{{)")
# Qwen's, Anthropic's and GLM's XML: the start of a call, one of its arguments, and its end.
_XML = (
    (rf"<function=({_NAME})>", rf"\s*<parameter=({_NAME})>\n?(.*?)\n?</parameter>", r"\s*</function>"),
    (rf'<invoke name="({_NAME})">', rf'\s*<parameter name="({_NAME})">(.*?)</parameter>', r"\s*</invoke>"),
    (rf"({_NAME})(?=\s*<arg_key>)", rf"\s*<arg_key>({_NAME})</arg_key>\s*<arg_value>(.*?)</arg_value>", ""),
)
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def recover(text: str, tools: Sequence[ToolSpec], *, expects_json: bool) -> tuple[Call, ...]:
    """Returns the calls that make up the whole of `text`. With any other words it has none.

    Plain JSON counts only if it names one of `tools`, and not at all if the answer is to be JSON.
    """
    if not tools or len(text) > MAX_CHARACTERS:
        return ()
    text = _THINKING.sub("", text.strip()).strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    offered = {tool.name: tool for tool in tools}
    if PATCH in offered and text.startswith("*** Begin Patch\n") and text.endswith("\n*** End Patch"):
        return (Call(_new_id(), PATCH, {"patch": text}),)
    written = _parse_all(text, offered)
    if text.startswith(("{", "[")) and not text.startswith("[TOOL_CALLS]"):
        known = all(name in offered or aliases.find_tool(name, offered) for name, _ in written)
        written = written if known and not expects_json else []
    return tuple(_call(*each) for each in written) if len(written) <= MAX_CALLS else ()


def _parse_all(text: str, offered: dict[str, ToolSpec]) -> list[_Written]:
    calls: list[_Written] = []
    at = _skip_marks(text, 0)
    while at < len(text) and len(calls) <= MAX_CALLS:
        if not (found := _json_calls(text, at) or _xml_call(text, at, offered)):
            return []
        calls += found[0]
        at = _skip_marks(text, found[1])
    return calls


def _skip_marks(text: str, at: int) -> int:
    found = _MARKS.match(text, at)
    return found.end() if found else at


def _json_calls(text: str, at: int) -> tuple[list[_Written], int] | None:
    named = _NAME_THEN_JSON.match(text, at)
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, named.end() if named else at)
    except (ValueError, RecursionError):
        return None
    if named:
        closing = re.compile(r"\s*</function>").match(text, end)
        return [(named[1] or named[2], value)], closing.end() if closing else end
    calls = list(map(_from_object, value if isinstance(value, list) else [value]))
    return (list(filter(None, calls)), end) if calls and all(calls) else None


def _from_object(value: object) -> _Written | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not isinstance(name := value.get("name"), str):
        return None
    # With another key, such as `description`, it is a tool's definition or some other data.
    keys = value.keys() - {"name", "id", "type"}
    if len(keys) != 1 or (key := keys.pop()) not in _ARGUMENT_KEYS or not re.fullmatch(_NAME, name):
        return None
    return name, value[key]


def _xml_call(text: str, at: int, offered: dict[str, ToolSpec]) -> tuple[list[_Written], int] | None:
    for opening, argument, closing in ([re.compile(each, re.DOTALL) for each in form] for form in _XML):
        if not (start := opening.match(text, at)):
            continue
        values, end = {}, start.end()
        while found := argument.match(text, end):
            values[found[1]], end = _typed(found[2], found[1], offered.get(start[1])), found.end()
        if finish := closing.match(text, end):
            return [(start[1], values)], finish.end()
    return None


def _typed(text: str, argument: str, tool: ToolSpec | None) -> object:
    """Parses an XML argument as JSON, if the tool's schema says that it is not a string."""
    if dig(tool and tool.parameters, "properties", argument, "type") in (None, "string"):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _call(name: str, arguments: object) -> Call:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return Call(_new_id(), name, *read_arguments(text))


def _new_id() -> str:
    return secrets.token_hex(5)[:9]
