"""A session as Markdown."""

from harness import Session
from harness import events as ev
from harness.formatting import check_outcome, code_block, format_decision
from harness_cli.common import all_events
from harness_protocol.calls import display_of


async def as_markdown(session: Session) -> str:
    parts = [f"# {(await session.info()).title or 'Session'}"]
    waiting: dict[str, ev.Event] = {}
    async for event in all_events(session):
        # A message takes its place when the model gets it, which a withdrawn one never does.
        if isinstance(event, ev.UserMessage):
            waiting[event.message_id] = event
        elif part := _part(
            waiting.pop(event.message_id) if isinstance(event, ev.MessageDelivered) else event
        ):
            parts.append(part)
    if plan := (await session.plan()).markdown.strip():
        parts.append(plan)
    return "\n\n".join(parts) + "\n"


def _part(event: ev.Event) -> str | None:
    match event:
        case ev.UserMessage():
            return f"## {event.by.name if event.by else 'User'}\n\n{event.text}"
        case ev.UserCommand():
            return code_block(f"$ {event.command}\n{event.output}")
        case ev.AssistantMessage() if event.text.strip():
            return f"## {event.model}\n\n{event.text}"
        case ev.ToolCall():
            return code_block(f"{event.tool} {display_of(event).subject}")
        case ev.ToolResult():
            return code_block(event.diff, "diff") if event.diff else code_block(event.output)
        case ev.ApprovalResolved():
            return f"*{format_decision(event)}*"
        case ev.CheckResult():
            return f"*The check {event.name} {check_outcome(event)}*"
        case ev.TurnEnded() if event.stop_reason != "done":
            return f"*{event.error.message if event.error else event.stop_reason}*"
    return None
