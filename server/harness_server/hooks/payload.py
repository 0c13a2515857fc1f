"""Builds the JSON that a hook reads on stdin. It uses Claude Code's names, so existing scripts work."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness_protocol import events as ev
from harness_server.common.text import clean
from harness_server.permissions.access import Access, Command, Edit, Read
from harness_server.tools.builtin import TOOLS, shell

_MODES = {
    "read-only": "plan",
    "ask": "default",
    "sandbox-edit": "acceptEdits",
    "full-access": "bypassPermissions",
}


def names_of(tool: str, access: Access | None = None) -> tuple[str, ...]:
    """Lists the names by which a hook can match a call. Any tool that runs a command also has the shell's."""
    as_shell = (*shell.TOOL.hook_names, shell.TOOL.name) if isinstance(access, Command) else ()
    return *as_shell, *(TOOLS[tool].hook_names if tool in TOOLS else ()), tool


def session_payload(session_id: str, event: str, folder: Path, mode: str) -> dict[str, Any]:
    return {
        "hook_event_name": event,
        "session_id": session_id,
        # There is no transcript file, but scripts open this path without checking that it exists.
        "transcript_path": os.devnull,
        "cwd": str(folder),
        "permission_mode": _MODES[mode],
    }


def call_payload(
    call_id: str, tool: str, arguments: Mapping[str, Any], folder: Path, access: Access | None = None
) -> dict[str, Any]:
    """Builds a hook's input fields for a tool call, with `access`'s path or command. Does blocking I/O."""
    given, renames = dict(arguments), TOOLS[tool].hook_arguments if tool in TOOLS else {}
    given |= {theirs: given[ours] for ours, theirs in renames.items() if ours in given}
    if _runs_command(tool) and isinstance(seconds := given.get("timeout"), int | float):
        given["timeout"] = seconds * 1000
    match access:
        case Command():
            given["command"] = access.text
        case Read(path) | Edit(path) if _is_about_one_file(tool) or isinstance(access, Edit):
            given["file_path"] = clean(str(path))
        case None if _is_about_one_file(tool):
            target = folder / os.path.expanduser(str(given.get("path", ".")))
            given["file_path"] = clean(os.path.realpath(target))
    return {
        "tool_name": names_of(tool, access)[0],
        "harness_tool_name": tool,
        "tool_use_id": call_id,
        "tool_input": given,
    }


def with_result(call: dict[str, Any], result: ev.ToolResult) -> dict[str, Any]:
    if result.status != "ok":
        return call | {"error": result.output}
    response: dict[str, Any] = {"success": True, "output": result.output}
    if _runs_command(result.tool):
        response |= {"stdout": result.output, "stderr": "", "interrupted": False}
    elif _is_about_one_file(result.tool):
        response["filePath"] = call["tool_input"]["file_path"]
    return call | {"tool_response": response}


def _runs_command(tool: str) -> bool:
    return tool in TOOLS and TOOLS[tool].kind == "execute"


def _is_about_one_file(tool: str) -> bool:
    return tool in TOOLS and TOOLS[tool].kind in ("read", "edit") and TOOLS[tool].takes_path
