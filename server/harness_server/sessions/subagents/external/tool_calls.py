"""Converts an external agent's tool calls to events. They are untrusted, and any field may be malformed."""

from typing import get_args

import msgspec
from msgspec import Struct, field

from harness_protocol import calls
from harness_protocol import events as ev
from harness_protocol.values import CallDisplay, Preview, ToolKind
from harness_server.common.text import clip
from harness_server.providers.lenient_json import Json, dig, mapping, mappings, string
from harness_server.redaction import Redactor
from harness_server.store.records import new_id
from harness_server.tools.files import diffs
from harness_server.tools.tool import MAX_SUBJECT, OUTPUT_BYTES

_KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch")


class ExternalCall(Struct):
    """One tool call, as an external agent has reported it so far. Redacting blocks, so use a thread."""

    id: str = field(default_factory=new_id)
    # The ACP fields, merged from all of the call's updates.
    fields: Json = field(default_factory=dict)
    logged: bool = False

    @property
    def tool(self) -> str:
        return kind if (kind := string(self.fields.get("kind"))) in _KINDS else "other"

    def title(self, redactor: Redactor) -> str:
        return clip(redactor.redact(string(self.fields.get("title"))), 300)

    def as_call(self, redactor: Redactor) -> ev.ToolCall:
        given = {
            name: clip(redactor.redact(value if isinstance(value, str) else _json(value)), OUTPUT_BYTES)
            for name, value in mapping(self.fields.get("rawInput")).items()
        }
        arguments = {"text": self.title(redactor)} | given
        kind = self.tool if self.tool in get_args(ToolKind) else "edit"
        style = "tail" if kind == "execute" else "collapsed"
        display = CallDisplay(kind, "", clip(calls.subject(arguments), MAX_SUBJECT), style)
        return ev.ToolCall(self.id, self.tool, arguments, display=display)

    def as_result(self, redactor: Redactor) -> ev.ToolResult:
        texts = (string(dig(each, "content", "text")) for each in mappings(self.fields.get("content")))
        output = clip(redactor.redact("\n".join(filter(None, texts))), OUTPUT_BYTES)
        if self.fields.get("status") != "completed":
            return ev.ToolResult(self.id, self.tool, "error", output, 0)
        return ev.ToolResult(self.id, self.tool, "ok", output, 0, diff=self._diff(redactor) or None)

    def preview(self, redactor: Redactor) -> Preview:
        given = self.fields.get("rawInput")
        if diff := self._diff(redactor):
            return Preview("diff", diff)
        if command := string(dig(given, "command")):
            return Preview("command", redactor.redact(command))
        title = self.title(redactor)
        return Preview("text", redactor.redact(f"{title}\n{_json(given)}" if given else title))

    def _diff(self, redactor: Redactor) -> str:
        parts = []
        for each in mappings(self.fields.get("content")):
            if each.get("type") == "diff":
                path, old, new = (string(each.get(key)) for key in ("path", "oldText", "newText"))
                parts.append(diffs.unified(path, old or None, new, redactor))
        return redactor.redact_diff("".join(parts))


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()
