"""Recognises a patch that a model sends through the shell, as Codex has taught it to."""

import os
import re
import shlex
from collections.abc import Collection
from contextlib import suppress

from harness_server.common.regex import lazy_regex
from harness_server.providers.conversation import Call
from harness_server.settings.tool_names import PATCH
from harness_server.tools.files.patch_format import BEGIN, END, HEADER

_START = lazy_regex(r"\s*(?:cd +(?P<folder>[^\n&;$`]+?) *&&\s*)?apply_?patch(?=[\s<])")
_HERE_DOCUMENT = lazy_regex(
    r"""\s*<<-? *(['"]?)(\w+)\1 *\r?\n(?P<patch>.*?)(\n\2[ \r]*(\n(?P<rest>.*))?)?""", re.DOTALL
)
_NOT_ALONE = "apply_patch is a tool, and not a program. Call it with the patch, and run other commands apart."


def unwrap_call(call: Call, offered: Collection[str]) -> Call:
    """Turns a `shell` call that runs `apply_patch` into a call of that tool, if the session has it."""
    command = call.arguments.get("command")
    if call.tool != "shell" or PATCH not in offered or not isinstance(command, str) or BEGIN not in command:
        return call
    if not (start := _START.match(command)):
        return call
    patch, folders = _patch(command[start.end() :]), _words(start["folder"] or ".")
    if patch is None or len(folders) != 1:
        return Call(call.wire_id, PATCH, {}, _NOT_ALONE)
    cwd = call.arguments.get("cwd") or "."
    if (folder := _joined(str(cwd), folders[0])) != ".":
        patch = HEADER.sub(lambda header: f"*** {header[1]}: {_joined(folder, header[2])}", patch)
    return Call(call.wire_id, PATCH, {"patch": patch})


def _patch(operands: str) -> str | None:
    """Returns the patch in a here-document or one quoted word, or None if the command does more."""
    if found := _HERE_DOCUMENT.fullmatch(operands):
        return None if (found["rest"] or "").strip() else found["patch"]
    words = _words(operands)
    return words[0] if len(words) == 1 and END in words[0] else None


def _words(text: str) -> list[str]:
    with suppress(ValueError):
        return shlex.split(text)
    return []


def _joined(folder: str, path: str) -> str:
    if path == ".":
        return folder
    return path if folder == "." or path.startswith("~") else os.path.join(folder, path)
