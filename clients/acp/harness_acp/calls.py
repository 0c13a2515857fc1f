"""Converts a call's row to ACP's updates: its title, its location, and its output or diff."""

import os
import re
from typing import Any, cast, get_args

from acp import schema as acp

from harness import events as ev
from harness.formatting import escape_invisible
from harness.transcript import Call
from harness_acp.markdown import escape_markdown, fenced, inline_code
from harness_protocol.values import CallDisplay

Content = (
    acp.ContentToolCallContent
    | acp.FileEditToolCallContent
    | acp.TerminalToolCallContent
    | acp.ToolCallContentSession
)

_HUNK = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d+).*\n", re.MULTILINE)
_FILE_START = re.compile(r'^(?=--- "?a?/.*\n\+\+\+ "?b?/.*\n)', re.MULTILINE)


def from_request(request: ev.ApprovalRequested) -> Call:
    """Makes a row from an approval's preview, for a call that has none, such as a subagent's."""
    preview, arguments = request.preview, {}
    display = CallDisplay("other", request.title or "", "", "collapsed")
    if preview.kind == "command":
        display, arguments = CallDisplay("execute", "", preview.text, "tail"), {"command": preview.text}
    elif preview.kind == "diff" and preview.path:
        display, arguments = CallDisplay("edit", "Edit", preview.path, "collapsed"), {"path": preview.path}
    # A running command keeps its own row, which may have finished.
    return Call(request.approval_id if request.running else request.call_id, request.tool, display, arguments)


def start(call: Call, folder: str) -> acp.ToolCallStart:
    kind, offset = call.display.kind, call.arguments.get("offset")
    line = offset if type(offset) is int and 0 < offset < 2**32 else None
    return acp.ToolCallStart(
        tool_call_id=call.id,
        title=_title(call),
        kind=cast(acp.ToolKind, kind) if kind in get_args(acp.ToolKind) else "other",
        status="in_progress" if call.status == "running" else "pending",
        locations=_locations(call.arguments, folder, line),
        raw_input=call.arguments,
    )


def _title(call: Call) -> str:
    title, subject = call.display.verb or inline_code(call.name), call.display.subject
    if subject.strip() and call.display.kind == "execute":
        # Editors draw a command's title as code already. The display's subject may be clipped.
        return escape_invisible(str(call.arguments.get("command", subject)))
    return f"{title} {inline_code(subject)}" if subject.strip() else title


def finish(call: Call, folder: str, previewed: list[Content] | None) -> acp.ToolCallProgress:
    """Reports a call's result. `previewed` is its approval's whole-file diff, which says more than hunks."""
    update = acp.ToolCallProgress(
        tool_call_id=call.id, status="completed" if call.status == "ok" else "failed"
    )
    if call.summary:
        update.title = f"{_title(call)} · {escape_markdown(escape_invisible(call.summary))}"
    if call.diff and (first := _HUNK.search(call.diff)):
        update.locations = _locations(call.arguments, folder, int(first[1]) or None)
        if update.locations:
            update.content = list(previewed or hunks(call.diff, update.locations[0].path))
            # What follows the summary is a warning, such as that the file no longer parses.
            if warning := call.output.partition("\n")[2]:
                update.content.append(text(fenced(warning)))
            return update
    if call.diff and call.display.kind == "edit" and (files := _files(call, folder)):
        update.locations = [acp.ToolCallLocation(path=path) for path in files]
        changes = previewed or [each for path, diff in files.items() for each in hunks(diff, path)]
        update.content = [*changes, text(fenced(call.output))]
        return update
    update.content = [text(fenced(call.output))] if call.output.strip() else []
    return update


def text(markdown: str) -> acp.ContentToolCallContent:
    return acp.ContentToolCallContent(content=acp.TextContentBlock(text=markdown))


def hunks(diff: str, path: str) -> list[Content]:
    """Converts a unified diff, which ACP lacks, to each hunk's text before and after."""
    header, *parts = _HUNK.split(diff)
    created = header.startswith("--- /dev/null")
    return [
        acp.FileEditToolCallContent(
            path=path, old_text=None if created else _side(body, "-"), new_text=_side(body, "+")
        )
        for body in parts[1::2]
    ]


def _files(call: Call, folder: str) -> dict[str, str]:
    """Splits the diff of a call that edited several files, by each one's path."""
    files = {}
    for diff in _FILE_START.split(call.diff or "")[1:]:
        old, new = (line[4:] for line in diff.split("\n")[:2])
        name = re.sub("^[ab]/", "", (old if new == "/dev/null" else new).strip('"'))
        files[os.path.join(folder, name)] = diff
    return files


def _side(body: str, mark: str) -> str:
    lines = re.findall(rf"^[ {mark}]([^\n]*\n)(\\ No newline)?", body, re.MULTILINE)
    return "".join(line[:-1] if unended else line for line, unended in lines)


def _locations(arguments: dict[str, Any], folder: str, line: int | None) -> list[acp.ToolCallLocation]:
    if not isinstance(path := arguments.get("path"), str):
        return []
    # Looking up a `~name` that the model made up can raise.
    path = os.path.expanduser(path) if path.startswith("~/") else path
    return [acp.ToolCallLocation(path=os.path.normpath(os.path.join(folder, path)), line=line)]
