"""Turns a session's events and deltas into ACP's updates."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from acp import schema as acp

from harness import Delta, Session
from harness import events as ev
from harness.formatting import (
    check_outcome,
    format_decision,
    hook_outcome,
    notes_loaded_line,
    skills_listed_line,
    verdict_line,
)
from harness_acp import calls
from harness_acp.markdown import blockquote, escape_markdown, fenced, inline_code
from harness_protocol.values import PlanStep

Update = (
    acp.UserMessageChunk
    | acp.AgentMessageChunk
    | acp.AgentThoughtChunk
    | acp.ToolCallStart
    | acp.ToolCallProgress
    | acp.AgentPlanUpdate
    | acp.AvailableCommandsUpdate
    | acp.CurrentModeUpdate
    | acp.ConfigOptionUpdate
    | acp.SessionInfoUpdate
    | acp.UsageUpdate
)
# ACP replaces a call's content whole, so only the end of a running command's output is sent.
_LIVE_OUTPUT = 4000
_STEPS: dict[str, acp.PlanEntryStatus] = {
    "active": "in_progress",
    "done": "completed",
    "verified": "completed",
}


@dataclass
class OpenCall:
    event: ev.ToolCall
    output: str = ""
    previewed: list[calls.Content] | None = None


@dataclass
class Transcript:
    session: Session
    folder: str
    client_name: str
    send: Callable[[Update], Awaitable[None]]
    calls: dict[str, OpenCall] = field(default_factory=dict)
    # Messages that the editor has not shown, until the model gets them.
    _waiting: dict[str, ev.UserMessage] = field(default_factory=dict)
    _check: str = ""
    _item_id: str | None = None
    # How much of each kind the editor has of that item. It outlasts a reconnection, which sends it again.
    _sent: dict[str, int] = field(default_factory=dict)

    async def note(self, text: str) -> None:
        await self.send_text(blockquote(text))

    async def send_text(self, markdown: str) -> None:
        await self.send(acp.AgentMessageChunk(content=acp.TextContentBlock(text=markdown)))

    async def delta(self, delta: Delta) -> None:
        if call := self.calls.get(delta.item_id):
            call.output = (call.output + delta.text)[-_LIVE_OUTPUT:] if delta.kind == "tool_output" else ""
            content: list[calls.Content] = [calls.text(fenced(call.output))]
            await self.send(acp.ToolCallProgress(tool_call_id=delta.item_id, content=content))
        elif delta.kind in ("text", "thinking"):
            await self._reply(delta.item_id, delta.kind, delta.offset, delta.text)

    async def event(self, event: ev.Event) -> None:
        match event:
            case ev.UserMessage():
                self._waiting[event.message_id] = event
            case ev.MessageWithdrawn():
                self._waiting.pop(event.message_id, None)
            case ev.MessageDelivered() if message := self._waiting.pop(event.message_id, None):
                await self._user(message)
            case ev.AssistantMessage():
                await self._reply(event.item_id, "thinking", 0, event.thinking)
                await self._reply(event.item_id, "text", 0, event.text)
                self._sent = {}
            case ev.ToolCall():
                self.calls[event.call_id] = OpenCall(event)
                await self.send(calls.start(event, self.folder))
            case ev.ToolStarted() if event.call_id in self.calls:
                await self.send(acp.ToolCallProgress(tool_call_id=event.call_id, status="in_progress"))
            case ev.ToolResult() if call := self.calls.pop(event.call_id, None):
                await self.send(calls.finish(event, call.event.arguments, self.folder, call.previewed))
            case ev.ChildApproval(event=ev.ApprovalRequested() as request):
                await self.send(calls.start(self._open_for_child(request), self.folder))
            case ev.ChildApproval(event=ev.ApprovalResolved() as answer):
                await self._close_for_child(answer)
            case ev.CheckStarted():
                await self._end_check()
                self._check = event.check_id
                call_event = ev.ToolCall(event.check_id, "shell", {"command": event.command})
                self.calls[event.check_id] = OpenCall(call_event)
                await self.send(
                    calls.start(call_event, self.folder).model_copy(update={"status": "in_progress"})
                )
            case ev.CheckResult():
                await self._end_check(event)
                if event.failed_before:
                    await self.note(f"The check {event.name} {check_outcome(event)}.")
            case ev.PlanUpdated():
                await self.send(acp.AgentPlanUpdate(entries=list(map(_entry, event.steps))))
            case ev.UserCommand():
                await self.send_text(
                    f"\n\nA user ran {inline_code(event.command)}\n\n{fenced(event.output)}\n\n"
                )
            case ev.TurnEnded():
                self._sent = {}
                await self._end_check()
                if event.error:
                    await self.note(f"Error: {event.error.message}")
                if event.verdict:
                    await self.note(verdict_line(event))
            case _:
                if remark := self._remark(event):
                    await self.note(remark)

    def _open_for_child(self, request: ev.ApprovalRequested) -> ev.ToolCall:
        """An editor asks only about a call that it shows, and it does not show the child's."""
        preview = request.preview
        arguments = {"path": preview.path} if preview.path else {"command": preview.text}
        call = ev.ToolCall(request.call_id, request.tool, {} if preview.kind == "text" else arguments)
        self.calls[request.call_id] = OpenCall(call)
        return call

    async def _close_for_child(self, answer: ev.ApprovalResolved) -> None:
        if self.calls.pop(answer.call_id, None):
            said: list[calls.Content] = [
                calls.text(
                    escape_markdown(f"A subagent's call: {format_decision(answer, self.client_name)}.")
                )
            ]
            status: acp.ToolCallStatus = "completed" if answer.decision == "allow" else "failed"
            await self.send(acp.ToolCallProgress(tool_call_id=answer.call_id, status=status, content=said))

    async def _end_check(self, result: ev.CheckResult | None = None) -> None:
        """A check is shown as a command. One that was cut off gets no result."""
        if self.calls.pop(self._check, None):
            status, output = ("ok" if result.passed else "error", result.output) if result else ("error", "")
            await self.send(
                calls.finish(ev.ToolResult(self._check, "shell", status, output, 0), {}, self.folder, None)
            )

    def _remark(self, event: ev.Event) -> str | None:
        match event:
            case ev.ApprovalResolved() if event.decision != "cancelled":
                mine = event.by and event.by.client == self.client_name
                return None if mine else f"The call was {format_decision(event)}."
            case ev.TurnPaused() if not event.stop_reason.startswith("awaiting_"):
                back = "; `/undo` rolls back" * (event.stop_reason == "repair_limit")
                return f"Paused: {event.message or event.stop_reason} `/go` carries on{back}."
            case ev.HookResult():
                return "\n".join(hook_outcome(event))
            case ev.Nudge():
                return event.message
            case ev.NotesLoaded():
                return f"Loaded {notes_loaded_line(event)}."
            case ev.SkillsListed():
                return f"Listed {skills_listed_line(event)}."
            case ev.Instructions():
                return "\n".join(f"Warning: {warning}" for warning in event.warnings)
            case ev.Warned():
                return f"Warning: {event.message}"
            case ev.Compacted():
                return f"Compacted {event.tokens_before:,} tokens to {event.tokens_after:,}."
            case ev.WorktreeChanged():
                return event.message
            case ev.Undone() | ev.Redone():
                lines = [
                    f"- {'removed' if p in event.removed else 'restored'} {inline_code(p)}"
                    for p in event.restored
                ]
                lines += [f"- left {inline_code(path)}: {reason}" for path, reason in event.left.items()]
                return "\n".join(["Undone:" if isinstance(event, ev.Undone) else "Redone:", *lines])
        return None

    async def _reply(self, item_id: str, kind: str, offset: int, text: str) -> None:
        if item_id != self._item_id:
            # ACP cannot take text back.
            if self._sent.get("text"):
                await self.note("That reply was cut off.")
            self._item_id, self._sent = item_id, {}
        if new := text[max(0, self._sent.get(kind, 0) - offset) :]:
            self._sent[kind] = offset + len(text)
            chunk = acp.AgentMessageChunk if kind == "text" else acp.AgentThoughtChunk
            await self.send(chunk(content=acp.TextContentBlock(text=new), message_id=item_id))

    async def _user(self, message: ev.UserMessage) -> None:
        blocks: list[acp.TextContentBlock | acp.ImageContentBlock] = [acp.TextContentBlock(text=message.text)]
        for image in message.images:
            data = base64.b64encode(await self.session.blob(image.blob_id)).decode()
            blocks.append(acp.ImageContentBlock(data=data, mime_type=image.media_type))
        for block in blocks:
            await self.send(acp.UserMessageChunk(content=block, message_id=message.message_id))


def _entry(step: PlanStep) -> acp.PlanEntry:
    note = f" ({step.status})" * (step.status in ("verified", "stale"))
    return acp.PlanEntry(
        content=escape_markdown(step.text) + note,
        priority="medium",
        status=_STEPS.get(step.status, "pending"),
    )
