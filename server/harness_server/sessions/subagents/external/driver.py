"""Takes the loop's place in a child session whose work an outside agent does. It has one turn."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.values import Failure
from harness_server.agent import budget
from harness_server.agent.tool_runner import Calls
from harness_server.common.text import clean, clip
from harness_server.processes.reaper import Reaper
from harness_server.processes.stdio import Peer, Unreachable
from harness_server.providers.lenient_json import Json, mapping, mappings, string
from harness_server.sessions.config.resolver import Surroundings
from harness_server.sessions.log import SessionLog
from harness_server.sessions.subagents.external.acp_client import Link
from harness_server.sessions.subagents.external.recorder import Transcript
from harness_server.state import transitions
from harness_server.state.turn import OpenCall, Spent
from harness_server.store.records import Private, Record

_WATCH_SECONDS = 0.25
_LOST = Failure(
    "agent_lost",
    "The daemon stopped while the outside agent worked, and it was not started again. Check what it did.",
)


class Driver(Struct):
    log: SessionLog
    calls: Calls
    around: Surroundings
    reaper: Reaper
    spent_by_others: Callable[[], Awaitable[Spent]]
    # Set it at each commit.
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    async def give_up(self) -> None:
        """For a turn that is open when the session is loaded, and so has no process."""
        if self.log.state.turn:
            # In one commit, since any that left the turn running would start the agent again.
            saved = await self.calls.checkpointer.settlement()
            await self.log.write(lambda state: [*saved, *transitions.end(state, _LOST, _unreported)])

    async def run(self) -> None:
        name, failure = self.log.state.agent, None
        try:
            await self._converse()
        except Unreachable as error:
            failure = Failure("agent_failed", clean(f"The outside agent {name} {error}"))
        except HarnessError as error:
            if error.kind == "stopping":
                return
            failure = Failure(error.kind, clean(error.message))
        await self.calls.checkpointer.settle()
        await self.log.record(partial(transitions.end, failure=failure, close=_unreported))

    async def _converse(self) -> None:
        state, terms = self.log.state, await self.calls.terms()
        if not (agent := terms.agents.get(state.agent or "")):
            raise Unreachable("is no longer in the settings.")
        env = {**terms.env, **self.around.variables(agent.pass_env), **agent.env}
        peer = Peer([agent.command, *agent.args], str(self.around.folder), env, self.reaper)
        link = Link(peer)
        try:
            await self._watch_files()
            await peer.start()
            await self._within_limits(self._talk(link, Transcript(self.log, terms)))
        except EOFError as error:
            await peer.stop()
            said = clip(terms.redactor.redact(peer.said).strip()[-2000:], 2000)
            raise Unreachable(f"{peer.ending} before it finished. {said}".strip()) from error
        except Unreachable as error:
            raise Unreachable(terms.redactor.redact(str(error))) from error
        finally:
            link.close()
            await peer.stop()

    async def _talk(self, link: Link, transcript: Transcript) -> None:
        async def heed(method: str, params: Json) -> Json | None:
            if method == "session/update":
                await transcript.update(mapping(params.get("update")))
            elif method == "session/request_permission":
                return {"outcome": await self._ask(link, transcript, params)}
            return None

        await link.open(str(self.around.folder))
        outcome = await link.prompt(self.log.state.report.task or "", heed)
        await self.log.record([transcript.last_reply(outcome)])
        if (reason := string(outcome.get("stopReason"))) != "end_turn":
            raise Unreachable(f"stopped early: {clip(reason, 80) or 'it gave no reason'}.")

    async def _ask(self, link: Link, transcript: Transcript, params: Json) -> Json:
        await self.calls.checkpointer.settle()
        call_id = await transcript.ask(mapping(params.get("toolCall")))
        link.reading.add_done_callback(lambda _: self.changed.set())
        while (turn := self.log.state.turn) and turn.waiting:
            if link.reading.done():
                raise link.reading.result()
            self.changed.clear()
            await self.changed.wait()
        await self._watch_files()
        # Never an option that lasts, which the person was not offered.
        wanted = "allow_once" if turn and call_id in turn.calls else "reject_once"
        chosen = next((each for each in mappings(params.get("options")) if each.get("kind") == wanted), None)
        return (
            {"outcome": "selected", "optionId": chosen.get("optionId")}
            if chosen
            else {"outcome": "cancelled"}
        )

    async def _watch_files(self) -> None:
        """From here to the next wait, the agent counts as one running command."""
        saved = await self.calls.checkpointer.before_command((), ())
        await self.log.record([Record(ev.Checkpoint(()), Private(saved=saved, unsaved=not saved))])

    async def _within_limits(self, work: Awaitable[None]) -> None:
        """It cannot be paused, so a limit ends it."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=_WATCH_SECONDS))[0]:
                others, turn = await self.spent_by_others(), self.log.state.running
                pause = turn and budget.pause_if_spent(turn, self.around.limits(), others)
                if pause and isinstance(pause.event, ev.TurnPaused):
                    raise Unreachable(f"was stopped. {pause.event.message}")
            task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])


def _unreported(call: OpenCall) -> Record:
    return transitions.result(call, "unknown", "The outside agent did not say how this call ended.")
