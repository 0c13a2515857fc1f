"""What a hook reads on stdin. The names are Claude Code's, so that its scripts work unchanged."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness_protocol import events as ev
from harness_server.common.text import clean
from harness_server.permissions.access import Access, Command, Edit, Read

# The first is the `tool_name` that a hook gets.
_TOOL_NAMES = {
    "shell": ("Bash",),
    "read_file": ("Read",),
    "write_file": ("Write",),
    "edit_file": ("Edit",),
    "search": ("Grep",),
    "list_files": ("Glob",),
    "fetch": ("WebFetch",),
    "skill": ("Skill",),
    "delegate": ("Task", "Agent"),
}
_ARGUMENT_NAMES = {
    "shell": {"background": "run_in_background"},
    "list_files": {"glob": "pattern"},
    "skill": {"name": "skill"},
    "delegate": {"task": "prompt", "role": "subagent_type"},
}
_MODES = {
    "read-only": "plan",
    "ask": "default",
    "sandbox-edit": "acceptEdits",
    "full-access": "bypassPermissions",
}
_FILE_TOOLS = ("read_file", "write_file", "edit_file")


def names_of(tool: str, access: Access | None = None) -> tuple[str, ...]:
    """Whichever tool runs a command, the hooks that guard the shell hear of it."""
    as_shell = ("Bash", "shell") if isinstance(access, Command) else ()
    return *as_shell, *_TOOL_NAMES.get(tool, ()), tool


def session_payload(session_id: str, event: str, folder: Path, mode: str) -> dict[str, Any]:
    return {
        "hook_event_name": event,
        "session_id": session_id,
        # The log is in no file. Scripts open this path without looking, so it must be one that opens.
        "transcript_path": os.devnull,
        "cwd": str(folder),
        "permission_mode": _MODES[mode],
    }


def call_payload(
    call_id: str, tool: str, arguments: Mapping[str, Any], folder: Path, access: Access | None = None
) -> dict[str, Any]:
    """Blocks. With `access`, the path or command is the very one that the gate decided on."""
    given = dict(arguments)
    given |= {theirs: given[ours] for ours, theirs in _ARGUMENT_NAMES.get(tool, {}).items() if ours in given}
    if tool == "shell" and isinstance(seconds := given.get("timeout"), int | float):
        given["timeout"] = seconds * 1000
    match access:
        case Command():
            given["command"] = access.text
        case Read(path) | Edit(path) if tool in _FILE_TOOLS or isinstance(access, Edit):
            given["file_path"] = clean(str(path))
        case None if tool in _FILE_TOOLS:
            given["file_path"] = clean(os.path.realpath(folder / os.path.expanduser(str(given["path"]))))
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
    if result.tool == "shell":
        response |= {"stdout": result.output, "stderr": "", "interrupted": False}
    elif result.tool in _FILE_TOOLS:
        response["filePath"] = call["tool_input"]["file_path"]
    return call | {"tool_response": response}
