"""Keeps which of a subagent's calls were denied, and by whom, for the report to its parent."""

from msgspec import Struct, field

from harness_protocol import calls
from harness_protocol import events as ev
from harness_server.common.text import clip

MAX_LISTED = 10


class Denials(Struct):
    count: int = 0
    # One line for each of the first few.
    lines: list[str] = field(default_factory=list)
    # Each open call in a few words, and who has refused it, by call id.
    open_calls: dict[str, str] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.ToolCall():
                subject = _one_line(calls.display_of(event).subject, 200)
                self.open_calls[event.call_id] = f"{event.tool} `{subject}`" if subject else event.tool
            case ev.ApprovalResolved(decision="deny") if event.call_id in self.open_calls:
                who = f"the user ({event.by.name})" if event.by else "the user"
                self.refusals[event.call_id] = f"denied by {who}" + (
                    f", who said: {event.reason}" if event.reason else ""
                )
            case ev.ApprovalResolved(decision="expired") if event.call_id in self.open_calls:
                self.refusals[event.call_id] = "denied, as nobody answered before the approval expired"
            case ev.ToolResult():
                call, refusal = (
                    self.open_calls.pop(event.call_id, event.tool),
                    self.refusals.pop(event.call_id, ""),
                )
                if event.status == "denied":
                    # The gate's message names the rule, mode or hook.
                    self._add(call, refusal or event.output)
                elif refusal:
                    self._add(call, f"it ran, but a connection was {refusal}")

    def _add(self, call: str, why: str) -> None:
        self.count += 1
        if len(self.lines) < MAX_LISTED:
            self.lines.append(f"{call}: {_one_line(why, 500)}")


def _one_line(text: str, width: int) -> str:
    return clip(" ".join(text[: 2 * width].split()), width)
