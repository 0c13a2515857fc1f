"""The `accept_changes` tool, which merges a subagent's worktree. Only the daemon can call it."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.values import CallDisplay, Preview
from harness_server.common.file_list import file_list
from harness_server.common.text import clean
from harness_server.permissions.access import Edits
from harness_server.state import notices
from harness_server.store import metadata as md
from harness_server.store.records import Record, digest, new_id
from harness_server.store.values import Checkout
from harness_server.tools.tool import Context, Output, Proposal, Tool, ToolError
from harness_server.workspace.checkpoints.patches import is_truncated
from harness_server.workspace.worktrees import Merge, Worktree, WorktreeError, format_conflicts

NAME = "accept_changes"
_TITLE = "Accept a subagent's changes"
MAX_PREVIEW = 1_000_000
MAX_SHOWN = 120_000


class Arguments(Struct, frozen=True):
    session_id: str


def call(child_id: str, checkout: Checkout) -> Record:
    display = CallDisplay("other", _TITLE, "", "full")
    event = ev.ToolCall(new_id(), NAME, {"session_id": child_id}, by_daemon=True, display=display)
    return Record(event, md.ToolCall(checkout=checkout))


def tool(
    tree: Worktree,
    call_id: str,
    child_id: str,
    write: Callable[[Worktree, Merge, ev.ToolResult], Awaitable[dict[str, str]]],
    clean_up: Callable[[], Awaitable[object]],
) -> Tool[Arguments]:
    """Builds the tool that merges a subagent's worktree. Conflicts raise `ToolError`. Does blocking I/O."""
    try:
        merge = tree.plan(tree.pending())
    except WorktreeError as error:
        raise ToolError(error.message) from error
    if merge.conflicts:
        raise ToolError(_refusal(merge.conflicts))
    paths = tuple(tree.origin / each.name for each in merge.differences)

    def propose(_: Arguments, ctx: Context) -> Proposal:
        text = tree.text(merge.differences, MAX_PREVIEW, ctx.redactor.redact)
        if is_truncated(text):
            why = f"the diff has over {MAX_PREVIEW:,} characters, too many to approve"
            raise ToolError(f"Nothing was merged: {why}.")
        fingerprint = digest(ascii(merge.differences).encode())
        return Proposal(Preview("diff", text, cwd=str(tree.origin)), fingerprint, title=_TITLE)

    async def run(_: Arguments, ctx: Context) -> Output:
        merged = f"Merged: {file_list([clean(str(path)) for path in paths], ctx.folder)}"
        output = merged if paths else "The project had all of these changes already."
        try:
            diff = (
                await asyncio.to_thread(tree.text, merge.differences, MAX_SHOWN, ctx.redactor.redact) or None
            )
            if conflicts := await write(
                tree, merge, ev.ToolResult(call_id, NAME, "ok", output, 0, diff=diff)
            ):
                raise WorktreeError(_refusal(conflicts))
        except HarnessError as error:
            raise ToolError(f"{error.message}\n{notices.changes_kept(str(tree.path), child_id)}") from error
        await clean_up()
        return Output(output, diff=diff)

    return Tool(NAME, "", Arguments, lambda *_: Edits(paths), propose, run)


def _refusal(conflicts: dict[str, str]) -> str:
    return f"Nothing was merged, because of conflicts:{format_conflicts(conflicts)}"
