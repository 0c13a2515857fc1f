"""Exports a session's transcript as Markdown."""

from harness import Session
from harness import events as ev
from harness.formatting import code_block
from harness.notices import Notice
from harness.transcript import Approval, Call, Check, Message, Row, TranscriptModel
from harness_cli.common import all_events


async def as_markdown(session: Session) -> str:
    model, parts = TranscriptModel(), [f"# {(await session.info()).title or 'Session'}"]
    async for event in all_events(session):
        parts += filter(None, map(format_row, model.apply(event)))
    if plan := (await session.plan()).markdown.strip():
        parts.append(plan)
    return "\n\n".join(parts) + "\n"


def format_row(row: Row) -> str | None:
    match row:
        case Message(event=message, withdrawn=False):
            return f"## {message.by.name if message.by else 'User'}\n\n{message.text}"
        case ev.UserCommand():
            heading = "## Worktree set-up\n\n" if row.setup else ""
            return heading + code_block(f"$ {row.command}\n{row.output}")
        case ev.AssistantMessage() if row.text.strip():
            return f"## {row.model}\n\n{row.text}"
        case Check(finished=True):
            return f"*The check {row.name} {row.outcome}*"
        case Call(status="waiting"):
            return code_block(row.label)
        case Call(finished=True):
            return code_block(row.diff, "diff") if row.diff else code_block(row.output)
        case Approval(event=ev.ApprovalResolved()) | Notice(topic="error" | "cancelled" | "verdict"):
            return f"*{row.text}*"
    return None
