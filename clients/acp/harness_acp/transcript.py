"""Sends a session's transcript rows and deltas to an editor, as ACP's updates."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from acp import schema as acp

from harness import Delta, Session
from harness import events as ev
from harness.notices import REPLY_CUT_OFF, SLASH_HINTS, Notice
from harness.transcript import Approval, Call, Check, Message, Plan, Row, TranscriptModel
from harness_acp import calls
from harness_acp.markdown import blockquote, escape_markdown, fenced, inline_code
from harness_protocol.rewinds import Rewinds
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
# The topics of notices that the editor shows in its own interface, or that would be noise there.
_SKIPPED = {"started", "worktree", "forked", "configured", "instructions", "files_changed", "cancelled"}


@dataclass
class Transcript:
    session: Session
    folder: str
    client_name: str
    send: Callable[[Update], Awaitable[None]]
    model: TranscriptModel = field(init=False)
    # The whole-file diffs that approvals showed, by call.
    previews: dict[str, list[calls.Content]] = field(default_factory=dict)
    # The end of the live output of each unfinished call that the editor has been sent.
    _outputs: dict[str, str] = field(default_factory=dict)
    _item_id: str | None = None
    # How much text and thinking the editor has of that reply, since a reconnection sends them again.
    _sent: dict[str, int] = field(default_factory=dict)
    _rewinds: Rewinds = field(default_factory=Rewinds)
    # The rewound events that a replay left out, to send if their rewind is taken back.
    _left_out: list[ev.Event] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.model = TranscriptModel(self.client_name, inline_code)

    @property
    def mid_reply(self) -> bool:
        return any(self._sent.values())

    async def note(self, text: str) -> None:
        await self.send_text(blockquote(text))

    async def send_text(self, markdown: str) -> None:
        await self.send(acp.AgentMessageChunk(content=acp.TextContentBlock(text=markdown)))

    async def delta(self, delta: Delta) -> None:
        if (output := self._outputs.get(delta.item_id)) is not None:
            output = (output + delta.text)[-_LIVE_OUTPUT:] if delta.kind == "tool_output" else ""
            self._outputs[delta.item_id] = output
            content: list[calls.Content] = [calls.text(fenced(output))]
            await self.send(acp.ToolCallProgress(tool_call_id=delta.item_id, content=content))
        elif delta.kind in ("text", "thinking"):
            await self._reply(delta.item_id, delta.kind, delta.offset, delta.text)

    async def replay(self, events: list[ev.Event]) -> None:
        """Sends a session's history, with the conversation as it stands after any rewinds."""
        self._rewinds, self._left_out = Rewinds().fold(events), events
        await self._send_standing()

    async def event(self, event: ev.Event) -> None:
        self._rewinds.apply(event)
        await self._send_rows(event)
        if isinstance(event, ev.Rewound) or (isinstance(event, ev.Redone) and event.rewind):
            await self._send_standing()
            if (steps := tuple((await self.session.plan()).steps)) != self.model.plan:
                previous, self.model.plan = self.model.plan, steps
                await self._draw(Plan(steps, previous))

    async def _send_standing(self) -> None:
        events, self._left_out = self._left_out, []
        for event in events:
            # A message is drawn at its delivery, which may come after the rewind.
            if self._rewinds.dropped(event.seq) and not isinstance(event, ev.UserMessage):
                self._left_out.append(event)
            else:
                await self._send_rows(event)

    async def _send_rows(self, event: ev.Event) -> None:
        if isinstance(event, ev.TurnEnded):
            self._sent = {}
        for row in self.model.apply(event):
            await self._draw(row)

    async def _draw(self, row: Row) -> None:
        match row:
            case Message(withdrawn=False):
                await self._user(row.event)
            case ev.AssistantMessage():
                await self._reply(row.item_id, "thinking", 0, row.thinking)
                await self._reply(row.item_id, "text", 0, row.text)
                self._sent = {}
            case ev.Reviewed():
                await self.send_text(f"\n\n{row.text}\n\n")
            case ev.UserCommand():
                who = "The worktree's set-up" if row.setup else "A user"
                await self.send_text(f"\n\n{who} ran {inline_code(row.command)}\n\n{fenced(row.output)}\n\n")
            case Call():
                await self._call(row)
            # An editor asks only about a call that it shows, so a subagent's call is shown until its answer.
            # The same goes for a request to reach a host.
            case Approval(event=ev.ApprovalRequested() as request) if row.from_subagent or request.running:
                await self._call(calls.from_request(request))
            case Approval(event=ev.ApprovalResolved() as answer) if answer.approval_id in self._outputs:
                del self._outputs[answer.approval_id]
                update = acp.ToolCallProgress(tool_call_id=answer.approval_id)
                update.status = "completed" if answer.decision == "allow" else "failed"
                update.content = [calls.text(escape_markdown(row.text))]
                await self.send(update)
            case Approval(event=ev.ApprovalResolved() as answer, from_subagent=True):
                self.previews.pop(answer.call_id, None)
                if self._outputs.pop(answer.call_id, None) is not None:
                    update = acp.ToolCallProgress(tool_call_id=answer.call_id)
                    update.status = "completed" if answer.decision == "allow" else "failed"
                    update.content = [calls.text(escape_markdown(f"A subagent's call: {row.text}."))]
                    await self.send(update)
            case Approval(event=ev.ApprovalResolved(by=by, decision=decision) as answer):
                # The result's diff then has what was written, which the preview does not.
                if answer.edited:
                    self.previews.pop(answer.call_id, None)
                if decision != "cancelled" and not (by and by.client == self.client_name):
                    await self.note(f"The call was {row.text}.")
            case Plan():
                await self.send(acp.AgentPlanUpdate(entries=list(map(_entry, row.steps))))
            case Notice(topic="suggested_check"):
                # The command is one code span, where an escape would be shown as part of it.
                await self.send_text(f"\n\n> {row.text}{SLASH_HINTS[row.topic]}\n\n")
            case Notice() if row.topic not in _SKIPPED:
                await self.note(row.text + SLASH_HINTS.get(row.topic, ""))

    async def _call(self, call: Call) -> None:
        if call.id not in self._outputs:
            self._outputs[call.id] = ""
            await self.send(calls.start(call, self.folder))
        elif call.status == "running":
            await self.send(acp.ToolCallProgress(tool_call_id=call.id, status="in_progress"))
        if call.finished:
            del self._outputs[call.id]
            await self.send(calls.finish(call, self.folder, self.previews.pop(call.id, None)))
            # ACP's status already says that a check passed or failed.
            if isinstance(call, Check) and call.outcome not in ("passed", "failed"):
                await self.note(f"The check {call.name} {call.outcome}.")

    async def _reply(self, item_id: str, kind: str, offset: int, text: str) -> None:
        if item_id != self._item_id:
            # ACP cannot take text back.
            if self._sent.get("text"):
                await self.note(REPLY_CUT_OFF)
            self._item_id, self._sent = item_id, {}
        if new := text[max(0, self._sent.get(kind, 0) - offset) :]:
            self._sent[kind] = offset + len(text)
            chunk = acp.AgentMessageChunk if kind == "text" else acp.AgentThoughtChunk
            await self.send(chunk(content=acp.TextContentBlock(text=new), message_id=item_id))

    async def _user(self, message: ev.UserMessage) -> None:
        labels = (f"Attached: {escape_markdown(each.label)}" for each in message.context)
        text = "\n\n".join([message.text, *labels])
        blocks: list[acp.TextContentBlock | acp.ImageContentBlock] = [acp.TextContentBlock(text=text)]
        for image in message.images:
            data = base64.b64encode(await self.session.blob(image.blob_id)).decode()
            blocks.append(acp.ImageContentBlock(data=data, mime_type=image.media_type))
        for block in blocks:
            await self.send(acp.UserMessageChunk(content=block, message_id=message.message_id))


def _entry(step: PlanStep) -> acp.PlanEntry:
    note = f" ({step.status})" if step.status in ("verified", "stale") else ""
    return acp.PlanEntry(
        content=escape_markdown(step.text) + note,
        priority="medium",
        status=_STEPS.get(step.status, "pending"),
    )
