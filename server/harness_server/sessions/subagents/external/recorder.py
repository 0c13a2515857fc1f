"""Writes what an external agent reports into its subagent session's log."""

import asyncio
import time

from harness_protocol import events as ev
from harness_protocol.values import DeltaKind, ScopeOffer, Usage
from harness_server.agent.gate import CallConfig
from harness_server.processes.stdio import Unreachable
from harness_server.providers.lenient_json import Json, amount, count, dig, mapping, mappings, string
from harness_server.sessions.subagents.external.tool_calls import ExternalCall
from harness_server.state import transitions
from harness_server.state.journal import Journal
from harness_server.state.session import SessionState
from harness_server.store.records import Record, new_id, now

MAX_REPLY = 2_000_000
_CHUNKS: dict[str, DeltaKind] = {"agent_message_chunk": "text", "agent_thought_chunk": "thinking"}


class Recorder:
    def __init__(self, journal: Journal, config: CallConfig) -> None:
        self._journal, self._config = journal, config
        self._calls: dict[str, ExternalCall] = {}
        # In dollars: the total that the agent has reported, and how much of that is in the log.
        self._cost: float | None = None
        self._cost_logged = 0.0
        self._begin_reply()

    async def update(self, update: Json) -> None:
        kind = string(update.get("sessionUpdate"))
        if kind in _CHUNKS:
            self._stream_text(_CHUNKS[kind], string(dig(update, "content", "text")))
        elif kind in ("tool_call", "tool_call_update"):
            await self._record_progress(self._merge_call(update, may_be_new=kind == "tool_call"))
        elif kind == "usage_update" and dig(update, "cost", "currency") == "USD":
            self._cost = max(self._cost or 0.0, amount(dig(update, "cost", "amount")) or 0.0)

    async def ask(self, fields: Json) -> str:
        """Puts a call in the approval queue, and returns its id."""
        call, agent = self._merge_call(fields, may_be_new=True), self._journal.state.agent
        redactor, expiry = self._config.redactor, self._config.expiry_minutes
        await self._record_call(call)
        request = ev.ApprovalRequested(
            new_id(),
            call.id,
            call.tool,
            f"the outside agent {agent} would do this, with no sandbox: {call.title(redactor)}",
            await asyncio.to_thread(call.preview, redactor),
            (ScopeOffer("once", None),),
            expires=now(expiry * 60) if expiry else None,
        )
        await self._journal.record([Record(request), transitions.pause("awaiting_human")], sync=True)
        return call.id

    def edited_paths(self, update: Json) -> list[str]:
        """Lists the paths of the call that an update is about, if that call changes files."""
        known = self._calls.get(string(update.get("toolCallId")))
        fields = (known.fields if known else {}) | update
        if fields.get("kind") not in ("edit", "delete", "move"):
            return []
        return [
            string(each.get("path")) for key in ("locations", "content") for each in mappings(fields.get(key))
        ]

    def cut_reply(self) -> list[Record]:
        """Returns what the agent has said since its last call, if anything."""
        return [self._reply(Usage(estimated=True), incomplete=True)] if self._size else []

    def last_reply(self, outcome: Json) -> Record:
        used = mapping(outcome.get("usage"))
        read, written = count(used.get("cachedReadTokens")), count(used.get("cachedWriteTokens"))
        fresh, output = count(used.get("inputTokens")), count(used.get("outputTokens"))
        usage = Usage(fresh + read + written, output, read, written, estimated=not used)
        return self._reply(usage, last=True)

    def _merge_call(self, update: Json, *, may_be_new: bool) -> ExternalCall:
        """Merges an update into its call. With `may_be_new`, the id of a finished call starts a new call."""
        external_id = string(update.get("toolCallId"))
        call = self._calls.get(external_id)
        if not call or (may_be_new and call.logged and not _is_open(self._journal.state, call)):
            call = self._calls[external_id] = ExternalCall()
        call.fields |= {name: value for name, value in update.items() if value is not None}
        return call

    async def _record_progress(self, call: ExternalCall) -> None:
        # A pending call's arguments are not known yet.
        if (status := call.fields.get("status")) not in ("in_progress", "completed", "failed"):
            return
        await self._record_call(call)
        turn = self._journal.state.turn
        if not turn or call.id not in turn.calls:
            return
        records = [] if turn.calls[call.id].started else [Record(ev.ToolStarted(call.id, call.tool))]
        if status != "in_progress":
            records.append(Record(await asyncio.to_thread(call.as_result, self._config.redactor)))
            call.fields = {}
        await self._journal.record(records)

    async def _record_call(self, call: ExternalCall) -> None:
        if not call.logged:
            call.logged, event = True, await asyncio.to_thread(call.as_call, self._config.redactor)
            await self._journal.record([self._reply(Usage()), Record(event)])

    def _stream_text(self, kind: DeltaKind, text: str, *, final: bool = False) -> None:
        self._size += len(text)
        if self._size > MAX_REPLY:
            raise Unreachable(f"wrote a reply of over {MAX_REPLY:,} characters.")
        if shown := self._streams[kind].feed(text, final):
            self._text[kind].append(shown)
            self._journal.delta(self._item_id, kind, shown)

    def _begin_reply(self) -> None:
        self._item_id, self._began, self._size = new_id(), time.monotonic(), 0
        self._streams = {kind: self._config.redactor.stream() for kind in _CHUNKS.values()}
        self._text: dict[str, list[str]] = {kind: [] for kind in _CHUNKS.values()}

    def _reply(self, usage: Usage, *, last: bool = False, incomplete: bool = False) -> Record:
        for kind in self._streams:
            self._stream_text(kind, "", final=True)
        cost = None if last and self._cost is None else (self._cost or 0.0) - self._cost_logged
        self._cost_logged = self._cost or 0.0
        text, thinking = "".join(self._text["text"]), "".join(self._text["thinking"])
        took = round((time.monotonic() - self._began) * 1000)
        model = self._journal.state.model
        event = ev.AssistantMessage(self._item_id, model, text, cost, took, usage, thinking, incomplete)
        self._begin_reply()
        return Record(event)


def _is_open(state: SessionState, call: ExternalCall) -> bool:
    return bool(state.turn and call.id in state.turn.calls)
