"""Exports a session's transcript as Markdown, without the turns that were rewound."""

from harness import Session
from harness import events as ev
from harness.formatting import code_block
from harness.notices import Notice
from harness.transcript import Approval, Call, Check, Message, Row, TranscriptModel
from harness_cli.common import all_events
from harness_protocol.rewinds import Rewinds


async def as_markdown(session: Session) -> str:
    model, parts = TranscriptModel(), [f"# {(await session.info()).title or 'Session'}"]
    events = [event async for event in all_events(session)]
    rewinds = Rewinds().fold(events)
    for event in events:
        rows = model.apply(event)
        if not rewinds.dropped(event.seq):
            parts += filter(None, map(format_row, rows))
    if plan := (await session.plan()).markdown.strip():
        parts.append(plan)
    return "\n\n".join(parts) + "\n"


def format_row(row: Row) -> str | None:
    match row:
        case Message(event=message, withdrawn=False):
            files = ", ".join(
                [each.label for each in message.context] + [each.path for each in message.attachments]
            )
            attached = f"\n\n{code_block(f'attached: {files}')}" if files else ""
            return f"## {message.by.name if message.by else 'User'}\n\n{message.text}{attached}"
        case Notice(topic="attached"):
            return code_block(row.text)
        case ev.UserCommand():
            heading = "## Worktree set-up\n\n" if row.setup else ""
            return heading + code_block(f"$ {row.command}\n{row.output}")
        case ev.AssistantMessage() if row.text.strip():
            return f"## {row.model}\n\n{row.text}"
        case ev.Reviewed():
            return f"## Review\n\n{row.text}"
        case Check(finished=True):
            return f"*The check {row.name} {row.outcome}*"
        case Call(status="waiting"):
            return code_block(row.label)
        case Call(finished=True):
            return code_block(row.diff, "diff") if row.diff else code_block(row.output)
        case Approval(event=ev.ApprovalResolved()) | Notice(topic="error" | "cancelled" | "verdict"):
            return f"*{row.text}*"
    return None
