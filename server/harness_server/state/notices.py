"""Formats the daemon's notices to the model, and the files, selections and schema that go with a message."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from harness_protocol.events import ToolResult, UserCommand
from harness_protocol.values import Attachment, EditorContext
from harness_server.common.file_list import file_list
from harness_server.common.text import escape_tags

ANSWER_IN_JSON = (
    "Your last reply must be one JSON value that is valid against the schema, with no other text."
)

STILL_EDITABLE = "You need not read them again: an edit whose old text still matches will work."


def output_schema(schema: dict[str, Any]) -> str:
    text = f"A program will read your answer. Do the task first. {ANSWER_IN_JSON} The JSON Schema is below."
    return f"\n\n{notice(text, msgspec.json.encode(schema).decode())}"


def attachment(file: Attachment) -> str:
    return f"\n\n<file path={file_list([file.path], None)[1:-1]}>\n{escape_tags(file.text, 'file')}\n</file>"


def editor_context(context: EditorContext) -> str:
    name, first, last = file_list([context.path], None)[1:-1], context.start_line, context.end_line
    name = escape_tags(f"the unsaved buffer {name}" if context.source == "untitled" else name)
    if not (context.text or context.problems or context.withheld):
        cursor = f", with the cursor on line {first}" if first else ""
        return "\n\n" + notice(f"The user's editor shows {name}{cursor}. That may be unrelated.", None)
    lines = f"lines {first}-{last} of " if last and last != first else f"line {first} of " if first else ""
    said = f"The user has selected {lines}{name} in their editor."
    if context.withheld:
        return "\n\n" + notice(f"{said} The text is withheld by the read rules.", None)
    if context.source == "project":
        said += " It is the project's copy, so the file in your worktree may differ."
    parts = {"selection": context.text, "problems": "\n".join(context.problems)}
    quoted = (f"\n<{tag}>\n{escape_tags(text, tag)}\n</{tag}>" for tag, text in parts.items() if text)
    return f"\n\n{notice(said, None)}{''.join(quoted)}"


def named_files(files: Sequence[Attachment], profile: str) -> str:
    if profile == "tiny":
        return "\n\n".join(map(code_block, files))
    preface = notice("The message below names these files. Here is what read_file gives for them.", None)
    return preface + "".join(map(attachment, files))


def code_block(file: Attachment) -> str:
    """Formats a file in Markdown, which a tiny model knows better than tags."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", file.text))])
    return escape_tags(f"{file.path}:\n{fence}\n{file.text}\n{fence}")


def user_command(event: UserCommand) -> str:
    return notice("For your information, the user ran this.", f"$ {event.command}\n{event.output}")


def worktree_setup(event: UserCommand) -> str:
    if event.status == "ok":
        return notice("The user's set-up command has run in your new worktree.", f"$ {event.command}")
    return notice(
        "The user's set-up command failed in your new worktree.", f"$ {event.command}\n{event.output}"
    )


def subagent_merge(result: ToolResult) -> str:
    outcome = {"ok": "are in the project now", "unknown": "may be in the project only in part"}
    text = f"A subagent's changes {outcome.get(result.status, 'are NOT in the project')}."
    return notice(text, result.output)


def changes_kept(worktree: str, child_id: str) -> str:
    name = child_id[:8]
    return (
        f"The changes stay in the worktree {worktree}. The user can run `harness worktree diff {name}`, "
        "and then `accept`, `update` (to settle conflicts) or `discard`."
    )


def added_folders(folders: Sequence[str]) -> str:
    names = file_list(folders, None)
    return (
        f"The user has added these folders, which you may use as you do the project, by full path: {names}."
    )


def removed_folders(folders: Sequence[str]) -> str:
    return f"The user has taken these added folders away again: {file_list(folders, None)}."


def notice(text: str, quoted: str | None) -> str:
    output = f"\n<output>\n{escape_tags(quoted, 'output')}\n</output>" if quoted else ""
    return f"<harness>{text}</harness>{output}"
