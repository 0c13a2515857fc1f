"""Handles `delegate` calls: starts subagents, waits for them, and turns their reports into tool results."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import astuple, replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.values import Actor, CallStatus, SessionInfo
from harness_server.agent.gate import DENIAL_ADVICE, Allowed
from harness_server.agent.subagents import accept_changes, findings
from harness_server.common.file_list import file_list
from harness_server.common.text import clean
from harness_server.state import notices, transitions
from harness_server.state.journal import Journal
from harness_server.state.session import SessionState
from harness_server.state.subagent import changes_by_report
from harness_server.state.turn import OpenCall, Spent, Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Checkout
from harness_server.tools.builtin.delegate import Arguments
from harness_server.tools.tool import OUTPUT_BYTES, Tool
from harness_server.workspace.worktrees import Merge, Worktree, WorktreeError


class Subagent(Struct, frozen=True):
    info: SessionInfo
    state: SessionState

    @property
    def is_running(self) -> bool:
        """Whether the subagent will continue without its parent having to resume it."""
        return self.info.status == "running" or self.info.stop_reason == "awaiting_human"

    @property
    def spent(self) -> Spent:
        """The steps, tokens, cost and time that the subagent has used over all its turns."""
        ended, turn = self.state.report.spent, self.state.turn
        return ended + turn.spent_before + turn.spent if turn else ended


class Subagents(Protocol):
    """Creates, runs and stops one session's subagents."""

    async def create(self, call_id: str, wanted: Arguments) -> str:
        """Creates an idle subagent for a call, or finds the one it has, and returns its id."""

    async def get(self, child_id: str) -> Subagent | None:
        """Looks up a subagent. Returns None if its session was deleted."""

    async def assign(self, child_id: str, task: str, schema: dict[str, Any] | None) -> None: ...

    async def resume(self, child_id: str) -> None: ...

    async def stop(self, child_ids: Sequence[str], by: Actor | None) -> None:
        """Ends the subagents' turns and background jobs."""

    async def waiting_changes(self, child_id: str) -> list[str]:
        """Lists the changed files in a subagent's worktree that are not merged. Raises `WorktreeError`."""

    async def remove_worktree_if_unchanged(self, child_id: str) -> None:
        """Removes a subagent's worktree, unless it has unmerged changes."""

    def worktree(self, checkout: Checkout) -> Worktree: ...

    async def merge(self, tree: Worktree, merge: Merge, result: ev.ToolResult) -> dict[str, str]:
        """Writes and records a planned merge, all or nothing. Returns the conflicts that stopped it."""


class Delegations(Struct, frozen=True):
    journal: Journal
    subagents: Subagents
    root: Path

    async def start(self, batch: Sequence[Allowed], mode: str) -> None:
        """Creates a subagent for each call. Tasks are assigned after the commit, so a crash here is safe."""
        records: list[Record] = []
        for each in batch:
            try:
                child_id = await self.subagents.create(each.call.id, each.arguments)
            except HarnessError as error:
                # Results must be in call order, so this error is committed only once its call is first.
                records = records or [transitions.result(each.call, "error", clean(error.message))]
                break
            started = ev.ToolStarted(each.call.id, each.tool.name, child_id)
            records.append(Record(started, key=f"start {each.call.id}"))
        await self.journal.record(lambda state: records if state.effective_mode == mode else [], sync=True)

    async def collect(self, turn: Turn) -> list[Record]:
        """Sets the subagents to work, and returns their results, or a pause in which to wait for them."""
        for child_id, call in turn.delegated.items():
            child = await self.subagents.get(child_id)
            if child and not child.state.report.task:
                schema = findings.SCHEMA if call.review else None
                await self.subagents.assign(child_id, str(call.request.arguments["task"]), schema)
            elif child and turn.renewed and child.state.turn and not child.is_running:
                await self.subagents.resume(child_id)
        found = [child for child_id in turn.delegated if (child := await self.subagents.get(child_id))]
        if any(child.is_running for child in found):
            return [transitions.pause("awaiting_child")]
        for stop in (child.state.report.stop for child in found):
            # A looping subagent counts as failed rather than paused, so the parent can try another way.
            if isinstance(stop, ev.TurnPaused) and stop.stop_reason != "looping":
                why = f"A subagent is paused. {stop.message or ''}".rstrip()
                total = sum((child.spent for child in found), Spent())
                total = replace(total, seconds=max(child.spent.seconds for child in found))
                meta = md.TurnPaused(of_children=astuple(total))
                return [Record(ev.TurnPaused(stop.stop_reason, why), meta)]
        looping = [child.info.session_id for child in found if child.state.turn]
        results, offers = await self._close(turn, None, "error", looping)
        return [*results.values(), *offers]

    def accept_changes_tool(self, call: OpenCall) -> Tool[accept_changes.Arguments]:
        """Builds the tool that merges the worktree of the subagent that a call names. Does blocking I/O."""
        assert call.checkout
        child_id = call.request.arguments["session_id"]
        clean_up = partial(self.subagents.remove_worktree_if_unchanged, child_id)
        tree = self.subagents.worktree(call.checkout)
        return accept_changes.tool(tree, call.id, child_id, self.subagents.merge, clean_up)

    async def cancel(self, turn: Turn, by: Actor | None) -> dict[str, Record]:
        """Stops the turn's subagents, and returns their `delegate` calls' results by call id."""
        return (await self._close(turn, by, "cancelled", ()))[0]

    async def _close(
        self, turn: Turn, by: Actor | None, if_cancelled: CallStatus, looping: Sequence[str]
    ) -> tuple[dict[str, Record], list[Record]]:
        """Stops the subagents. Returns their results by call id, and calls that merge their worktrees."""
        await self.subagents.stop(list(turn.delegated), by)
        results, offers, longest = {}, [], 0.0
        found = {child_id: await self.subagents.get(child_id) for child_id in turn.delegated}
        own, here = self.journal.state.checkout, self.journal.state.location
        # The changes of the subagents that work in this folder become this turn's, for checks and undo.
        reports = {key: c.state.report for key, c in found.items() if c and c.state.checkout in (None, own)}
        changes = dict(zip(reports, changes_by_report(list(reports.values()), str(self.root)), strict=True))
        for child_id, call in turn.delegated.items():
            if not (child := found[child_id]):
                results[call.id] = transitions.result(call, if_cancelled, _DELETED)
                continue
            state = child.state
            status, why = _LOOPING if child_id in looping else _outcome(state, if_cancelled, call)
            # Subagents run in parallel, so together they are charged the time of the slowest.
            more = max(0.0, state.report.spent.seconds - longest)
            longest += more
            effort, worktree_note = (state.report.spent.steps, more), None
            if state.checkout and state.checkout != self.journal.state.checkout:
                worktree_note, waiting = await self._describe_worktree(state.checkout, child_id)
                # Unfinished work stays in the worktree, for the user to merge or discard.
                if waiting and status == "ok":
                    offers.append(accept_changes.call(child_id, state.checkout))
                meta = md.ToolResult(effort=effort, checkout=state.checkout if waiting else None)
            else:
                meta = md.ToolResult(
                    saved=changes[child_id],
                    unsaved=state.report.unsaved,
                    effort=effort,
                    location=None if state.location == here else state.location,
                )
            result = await asyncio.to_thread(self._result, call, child, status, why, worktree_note)
            results[call.id] = Record(result, meta)
        return results, offers

    async def _describe_worktree(self, checkout: Checkout, child_id: str) -> tuple[str, bool]:
        """Describes the changes in a subagent's worktree, and says whether there are any to merge."""
        try:
            changed = await self.subagents.waiting_changes(child_id)
        except WorktreeError as error:
            return f"{error.message} {notices.changes_kept(checkout.path, child_id)}", False
        if not changed:
            await self.subagents.remove_worktree_if_unchanged(child_id)
            return "It changed nothing in its worktree.", False
        return (
            f"In its worktree it changed: {file_list(changed, None)}. Unless they are merged, "
            f"`harness worktree diff {child_id[:8]}` shows them, in {checkout.path}."
        ), True

    def _result(
        self, call: OpenCall, child: Subagent, status: CallStatus, why: str, worktree_note: str | None
    ) -> ev.ToolResult:
        """Builds a `delegate` call's result from the subagent's answer, changes and denied calls."""
        report = child.state.report
        answer = _NEXT_TURN.join(filter(None, (*report.earlier, report.answer)))
        parts = [why, f"Its last message:\n{answer}" if why and answer else answer]
        text = _truncate("\n".join(filter(None, parts))) or "The subagent finished without an answer."
        if not worktree_note and (changed := [path for path, _, _ in child.state.file_changes.net(None)]):
            text += f"\n\n[It changed: {file_list(changed, self.root)}]"
        if denied := report.denials.count:
            listed = "".join(f"\n- {line.removesuffix(DENIAL_ADVICE)}" for line in report.denials.lines)
            text += f"\n\n[Denied: {denied} of its calls. Do not get their effect another way.{listed}]"
        if worktree_note:
            text += f"\n\n[{worktree_note}]"
        took = round(report.spent.seconds * 1000)
        return ev.ToolResult(
            call.id, call.request.tool, status, text, took, usage=child.info.usage, cost=child.info.cost
        )


_NEXT_TURN = "\n\n[After a message from the user:]\n"
_DELETED = "The user deleted the subagent's session."
_LOOPING: tuple[CallStatus, str] = "error", "The subagent went in circles, and was stopped."


def _outcome(child: SessionState, if_cancelled: CallStatus, call: OpenCall) -> tuple[CallStatus, str]:
    stop = child.report.stop
    if not isinstance(stop, ev.TurnEnded) or stop.stop_reason == "cancelled":
        return if_cancelled, "The subagent was cancelled before it finished."
    if not stop.error:
        return "ok", ""
    if call.review and stop.error.kind == "invalid_answer":
        return "error", findings.UNREADABLE
    status: CallStatus = "unknown" if stop.error.kind == "agent_lost" else "error"
    return status, f"The subagent failed: {stop.error.message}"


def _truncate(text: str) -> str:
    if len(data := text.encode()) <= OUTPUT_BYTES:
        return text
    head = data[: OUTPUT_BYTES // 2].decode(errors="ignore")
    tail = data[-OUTPUT_BYTES // 2 :].decode(errors="ignore")
    return f"{head}\n[{len(data) - OUTPUT_BYTES:,} bytes of the report are left out here.]\n{tail}"
