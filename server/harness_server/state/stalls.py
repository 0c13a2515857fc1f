"""Tracks the signs that a small model has stopped short of its task, and what has been tried about it."""

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md


class StallState(Struct):
    """The state since the user's latest message."""

    # The latest call's tool and path argument, if it failed and no nudge has followed.
    failed: tuple[str, str | None] | None = None
    # A person, rule or hook has said no, so stopping is right.
    denied: bool = False
    # The model's latest words, which may say what is wrong.
    remark: str = ""
    # The kind of each nudge so far.
    nudges: list[str] = field(default_factory=list)
    # The file and the request of a rewrite that is due.
    rewrite: tuple[str, str] | None = None

    def note_result(self, result: ev.ToolResult, path: object) -> None:
        self.denied |= result.status == "denied"
        is_error = result.status == "error"
        self.failed = (result.tool, path if isinstance(path, str) else None) if is_error else None

    def note_reply(self, reply: ev.AssistantMessage) -> None:
        self.rewrite, self.remark = None, reply.text or self.remark

    def note_nudge(self, meta: md.Nudge) -> None:
        self.nudges.append(meta.stall or "")
        self.failed, self.rewrite = None, meta.rewrite
