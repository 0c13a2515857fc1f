"""The `delegate` calls of a batch: starting their children, waiting for them, and taking their reports."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import astuple, replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.values import Actor, CallStatus, SessionInfo
from harness_server.agent.gate import Allowed
from harness_server.agent.subagents import accept_changes
from harness_server.common.file_list import file_list
from harness_server.common.text import clean
from harness_server.state import notices, transitions
from harness_server.state.journal import Journal
from harness_server.state.session import SessionState
from harness_server.state.subagent import joint_changes
from harness_server.state.turn import OpenCall, Spent, Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Checkout, Saved
from harness_server.tools.builtin.delegate import Arguments
from harness_server.tools.tool import OUTPUT_BYTES, Tool
from harness_server.workspace.worktrees import Worktree, WorktreeError


class Subagent(Struct, frozen=True):
    info: SessionInfo
    state: SessionState

    @property
    def is_running(self) -> bool:
        """It will go on with no word from its parent."""
        return self.info.status == "running" or self.info.stop_reason == "awaiting_human"

    @property
    def spent(self) -> Spent:
        """Since it was made."""
        ended, turn = self.state.report.spent, self.state.turn
        return ended + turn.spent_before + turn.spent if turn else ended


class Subagents(Protocol):
    """One session's."""

    async def create(self, call_id: str, wanted: Arguments) -> str:
        """An idle session, and the same one if it is asked again. Raises `HarnessError`."""

    async def get(self, child_id: str) -> Subagent | None:
        """None if it was deleted."""

    async def assign(self, child_id: str, task: str) -> None: ...

    async def resume(self, child_id: str) -> None: ...

    async def stop(self, child_ids: Sequence[str], by: Actor | None) -> None:
        """Ends their turns and their jobs."""

    async def waiting_changes(self, child_id: str) -> list[str]:
        """The files in its worktree that have not been accepted. Raises `WorktreeError`."""

    async def remove_worktree_if_unchanged(self, child_id: str) -> None:
        """Removes its worktree, if nothing would be lost."""

    def worktree(self, checkout: Checkout) -> Worktree: ...


class Delegations(Struct, frozen=True):
    journal: Journal
    subagents: Subagents
    root: Path

    async def start(self, batch: Sequence[Allowed], mode: str) -> None:
        """No child has its task until its call's start is committed, so a crash here does no harm."""
        records: list[Record] = []
        for each in batch:
            try:
                child_id = await self.subagents.create(each.call.id, each.arguments)
            except HarnessError as error:
                # Results are in the order of the calls, so this one waits until it is first.
                records = records or [transitions.result(each.call, "error", clean(error.message))]
                break
            started = ev.ToolStarted(each.call.id, each.tool.name, child_id)
            records.append(Record(started, once=f"start {each.call.id}"))
        await self.journal.record(lambda state: records if state.effective_mode == mode else [], sync=True)

    async def collect(self, turn: Turn) -> list[Record]:
        """The calls' results, or the pause in which to wait for them."""
        for child_id, call in turn.delegated.items():
            child = await self.subagents.get(child_id)
            if child and not child.state.report.task:
                await self.subagents.assign(child_id, str(call.request.arguments["task"]))
            elif child and turn.renewed and child.state.turn and not child.is_running:
                await self.subagents.resume(child_id)
        found = [child for child_id in turn.delegated if (child := await self.subagents.get(child_id))]
        if any(child.is_running for child in found):
            return [transitions.pause("awaiting_child")]
        for stop in (child.state.report.stop for child in found):
            # One that goes in circles has failed, and the parent can try another way.
            if isinstance(stop, ev.TurnPaused) and stop.stop_reason != "looping":
                why = f"A subagent is paused. {stop.message or ''}".rstrip()
                total = sum((child.spent for child in found), Spent())
                total = replace(total, seconds=max(child.spent.seconds for child in found))
                return [
                    Record(ev.TurnPaused(stop.stop_reason, why), md.TurnPaused(of_children=astuple(total)))
                ]
        looping = [child.info.session_id for child in found if child.state.turn]
        results, offers = await self._close(turn, None, "error", looping)
        return [*results.values(), *offers]

    def accept_changes_tool(self, call: OpenCall) -> Tool[accept_changes.Arguments]:
        """Blocks."""
        assert call.checkout
        child_id = call.request.arguments["session_id"]
        return accept_changes.tool(
            self.subagents.worktree(call.checkout),
            child_id,
            lambda: self.subagents.remove_worktree_if_unchanged(child_id),
        )

    async def cancel(self, turn: Turn, by: Actor | None) -> dict[str, Record]:
        """The calls' results, by call."""
        return (await self._close(turn, by, "cancelled", ()))[0]

    async def _close(
        self, turn: Turn, by: Actor | None, if_cancelled: CallStatus, looping: Sequence[str]
    ) -> tuple[dict[str, Record], list[Record]]:
        """The results by call, and the calls that would bring back what is in the children's worktrees."""
        await self.subagents.stop(list(turn.delegated), by)
        results, offers, longest = {}, [], 0.0
        found = {child_id: await self.subagents.get(child_id) for child_id in turn.delegated}
        joint = joint_changes([child.state.report for child in found.values() if child])
        # The first result that names such a file takes all that was done to it.
        unclaimed, here = dict(joint), self.journal.state.location
        for child_id, call in turn.delegated.items():
            if not (child := found[child_id]):
                results[call.id] = transitions.result(
                    call, if_cancelled, "The user deleted the subagent's session."
                )
                continue
            status, why = _LOOPING if child_id in looping else _outcome(child.state, if_cancelled)
            # They worked side by side, so together they took as long as the slowest.
            more = max(0.0, child.state.report.spent.seconds - longest)
            longest += more
            worktree_note, waiting = None, False
            if (checkout := child.state.checkout) and checkout != self.journal.state.checkout:
                worktree_note, waiting = await self._describe_worktree(checkout, child_id)
                # Work that was cut short is not for the project, unless a person says so.
                offers += [accept_changes.call(child_id, checkout)] * (waiting and status == "ok")
            own = [] if worktree_note else child.state.file_changes.net(None)
            taken = (unclaimed.pop(each[0], None) if each[0] in joint else each for each in own)
            changes = tuple(filter(None, taken))
            kept = (
                ()
                if worktree_note
                else tuple(sorted(p for each in child.state.file_changes.turns for p in each.kept))
            )
            meta = md.ToolResult(
                # Its changes become this turn's, for the checks and for undo.
                saved=Saved(str(self.root), changes=changes, kept=kept) if changes or kept else None,
                unsaved=child.state.report.unsaved and not worktree_note,
                effort=(child.state.report.spent.steps, more),
                checkout=checkout if waiting else None,
                location=None if worktree_note or child.state.location == here else child.state.location,
            )
            results[call.id] = Record(
                await asyncio.to_thread(self._result, call, child, status, why, worktree_note), meta
            )
        return results, offers

    async def _describe_worktree(self, checkout: Checkout, child_id: str) -> tuple[str, bool]:
        """Words on what a child has left in its own worktree, and whether that can be offered."""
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
        """`worktree_note` is what to say of its worktree, whose changes are not this turn's yet."""
        report = child.state.report
        answer = _NEXT_TURN.join(filter(None, (*report.earlier, report.answer)))
        parts = [why, f"Its last words:\n{answer}" if why and answer else answer]
        text = _truncate("\n".join(filter(None, parts))) or "The subagent finished without a word."
        if not worktree_note and (changed := [path for path, _, _ in child.state.file_changes.net(None)]):
            text += f"\n\n[It changed: {file_list(changed, self.root)}]"
        if report.denials:
            text += f"\n\n[Denied: {report.denials} of its calls. Do not get their effect another way.]"
        if worktree_note:
            text += f"\n\n[{worktree_note}]"
        took = round(report.spent.seconds * 1000)
        return ev.ToolResult(
            call.id, call.request.tool, status, text, took, usage=child.info.usage, cost=child.info.cost
        )


_NEXT_TURN = "\n\n[After a message from the user:]\n"
_LOOPING: tuple[CallStatus, str] = "error", "The subagent went in circles, and was stopped."


def _outcome(child: SessionState, if_cancelled: CallStatus) -> tuple[CallStatus, str]:
    stop = child.report.stop
    if not isinstance(stop, ev.TurnEnded) or stop.stop_reason == "cancelled":
        return if_cancelled, "The subagent was cancelled before it finished."
    if not stop.error:
        return "ok", ""
    return (
        "unknown" if stop.error.kind == "agent_lost" else "error",
        f"The subagent failed: {stop.error.message}",
    )


def _truncate(text: str) -> str:
    if len(data := text.encode()) <= OUTPUT_BYTES:
        return text
    head, tail = (
        part.decode(errors="ignore") for part in (data[: OUTPUT_BYTES // 2], data[-OUTPUT_BYTES // 2 :])
    )
    return f"{head}\n[{len(data) - OUTPUT_BYTES:,} bytes of the report are left out here.]\n{tail}"
