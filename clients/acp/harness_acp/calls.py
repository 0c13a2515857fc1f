"""A tool call as an editor shows it: its title, its place, and its output or diff."""

import os
import re
from typing import Any

from acp import schema as acp

from harness import events as ev
from harness.formatting import escape_invisible
from harness_acp.markdown import fenced, inline_code
from harness_protocol.calls import display_of

Content = (
    acp.ContentToolCallContent
    | acp.FileEditToolCallContent
    | acp.TerminalToolCallContent
    | acp.ToolCallContentSession
)

_LOOKS: dict[str, tuple[acp.ToolKind, str]] = {
    "read_file": ("read", "Read"),
    "write_file": ("edit", "Write"),
    "edit_file": ("edit", "Edit"),
    "search": ("search", "Search for"),
    "list_files": ("search", "List"),
    "shell": ("execute", "Run"),
    "job": ("other", "Job:"),
    "history": ("search", "Look back at"),
    "plan": ("think", "Plan"),
    "delegate": ("other", "Delegate"),
    "fetch": ("fetch", "Fetch"),
    "skill": ("other", "Skill:"),
    "question": ("other", "Question:"),
}
_HUNK = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d+).*\n", re.MULTILINE)


def start(call: ev.ToolCall, folder: str) -> acp.ToolCallStart:
    kind, verb = _LOOKS.get(call.tool, ("other", inline_code(call.tool)))
    what, offset = display_of(call).subject, call.arguments.get("offset")
    line = offset if type(offset) is int and 0 < offset < 2**32 else None
    return acp.ToolCallStart(
        tool_call_id=call.call_id,
        # Editors draw the title of a command as code already.
        title=verb
        if not what.strip()
        else escape_invisible(what)
        if kind == "execute"
        else f"{verb} {inline_code(what)}",
        kind=kind,
        status="pending",
        locations=_locations(call.arguments, folder, line),
        raw_input=call.arguments,
    )


def finish(
    result: ev.ToolResult, arguments: dict[str, Any], folder: str, previewed: list[Content] | None
) -> acp.ToolCallProgress:
    """`previewed` is the whole-file diff that the editor was asked about, which says more than hunks."""
    update = acp.ToolCallProgress(
        tool_call_id=result.call_id, status="completed" if result.status == "ok" else "failed"
    )
    if result.diff and (first := _HUNK.search(result.diff)):
        update.locations = _locations(arguments, folder, int(first[1]) or None)
        if update.locations:
            update.content = list(previewed or hunks(result.diff, update.locations[0].path))
            # What follows the summary is a warning, such as that the file no longer parses.
            if warning := result.output.partition("\n")[2]:
                update.content.append(text(fenced(warning)))
            return update
    update.content = [text(fenced(result.output))] if result.output.strip() else []
    return update


def text(markdown: str) -> acp.ContentToolCallContent:
    return acp.ContentToolCallContent(content=acp.TextContentBlock(text=markdown))


def hunks(diff: str, path: str) -> list[Content]:
    """ACP has no unified diff, so each hunk goes as its text before and after."""
    header, *parts = _HUNK.split(diff)
    created = header.startswith("--- /dev/null")
    return [
        acp.FileEditToolCallContent(
            path=path, old_text=None if created else _side(body, "-"), new_text=_side(body, "+")
        )
        for body in parts[1::2]
    ]


def _side(body: str, mark: str) -> str:
    lines = re.findall(rf"^[ {mark}]([^\n]*\n)(\\ No newline)?", body, re.MULTILINE)
    return "".join(line[:-1] if unended else line for line, unended in lines)


def _locations(arguments: dict[str, Any], folder: str, line: int | None) -> list[acp.ToolCallLocation]:
    if not isinstance(path := arguments.get("path"), str):
        return []
    # Looking up a `~name` that the model made up can raise.
    path = os.path.expanduser(path) if path.startswith("~/") else path
    return [acp.ToolCallLocation(path=os.path.normpath(os.path.join(folder, path)), line=line)]
