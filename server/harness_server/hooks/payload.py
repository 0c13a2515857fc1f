"""Builds the JSON that a hook reads on stdin. It uses Claude Code's names, so existing scripts work."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from harness_protocol import events as ev
from harness_server.common.text import clean
from harness_server.permissions.access import Access, Command, Edit, Read
from harness_server.settings.tool_names import editing_as
from harness_server.tools.builtin import TOOLS, shell
from harness_server.tools.tool import FileEdit

_MODES = {
    "read-only": "plan",
    "ask": "default",
    "plan": "plan",
    "sandbox-edit": "acceptEdits",
    "full-access": "bypassPermissions",
}


class Part(Struct, frozen=True):
    """A call as hooks see it, or the edit of one file if it edits several."""

    # The names by which a hook can match it. The first is its `tool_name`.
    names: tuple[str, ...]
    edit: FileEdit | None = None


def parts_of(event: str, tool: str, arguments: Mapping[str, Any], access: Access | None = None) -> list[Part]:
    if not (tool in TOOLS and (file_edits := TOOLS[tool].file_edits)):
        # Any tool that runs a command also has the shell's names.
        as_shell = [shell.TOOL.name] if isinstance(access, Command) else []
        path = str(access.path if isinstance(access, Edit) else arguments.get("path"))
        return [Part(_names([*as_shell, *editing_as(tool, path)]))]
    parts = []
    for edit in file_edits(arguments):
        # A formatter would fail on a file that is gone.
        like = () if edit.removes and event == "PostToolUse" else edit.as_tools
        parts.append(
            Part(_names([*(name for each in like for name in editing_as(each, edit.path)), tool]), edit)
        )
    return parts


def _names(tools: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        name for tool in tools for name in (*(TOOLS[tool].hook_names if tool in TOOLS else ()), tool)
    )


def session_payload(session_id: str, event: str, folder: Path, mode: str, transcript: Path) -> dict[str, Any]:
    return {
        "hook_event_name": event,
        "session_id": session_id,
        "transcript_path": str(transcript),
        "cwd": str(folder),
        "permission_mode": _MODES[mode],
    }


def agent_types(role: str | None) -> tuple[str, ...]:
    """Returns the names by which a hook can match a subagent. The first is its `agent_type`."""
    return ("Explore", role) if role == "explorer" else (role or "general-purpose",)


def call_payload(
    event: str,
    part: int,
    call_id: str,
    tool: str,
    arguments: Mapping[str, Any],
    folder: Path,
    access: Access | None = None,
) -> dict[str, Any]:
    """Builds a hook's input fields for a tool call, with `access`'s path or command. Does blocking I/O."""
    given, renames = dict(arguments), TOOLS[tool].hook_arguments if tool in TOOLS else {}
    given |= {theirs: given[ours] for ours, theirs in renames.items() if ours in given}
    if _runs_command(tool) and isinstance(seconds := given.get("timeout"), int | float):
        given["timeout"] = seconds * 1000
    seen_as = parts_of(event, tool, arguments, access)[part]
    if edit := seen_as.edit:
        given |= edit.arguments | {"path": edit.path, "file_path": _real(folder, edit.path)}
    match access:
        case Command():
            given["command"] = access.text
        case Read(path) | Edit(path) if _is_about_one_file(tool) or isinstance(access, Edit):
            given["file_path"] = clean(str(path))
        case None if _is_about_one_file(tool):
            given["file_path"] = _real(folder, str(given.get("path", ".")))
    if "NotebookEdit" in seen_as.names:
        given["notebook_path"] = given["file_path"]
    return {
        "tool_name": seen_as.names[0],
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
    elif result.tool in TOOLS and "file_path" in call["tool_input"]:
        response["filePath"] = call["tool_input"]["file_path"]
    return call | {"tool_response": response}


def _real(folder: Path, path: str) -> str:
    return clean(os.path.realpath(folder / os.path.expanduser(path)))


def _runs_command(tool: str) -> bool:
    return tool in TOOLS and TOOLS[tool].kind == "execute"


def _is_about_one_file(tool: str) -> bool:
    return tool in TOOLS and TOOLS[tool].kind in ("read", "edit") and TOOLS[tool].takes_path
