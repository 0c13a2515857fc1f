"""Runs an external agent in place of the agent loop, for a subagent session's single turn."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.values import Failure
from harness_server.agent import budget, targets
from harness_server.agent.tool_runner import ToolRunner
from harness_server.common.text import clean, clip
from harness_server.processes.reaper import Reaper
from harness_server.processes.stdio import StdioProcess, Unreachable
from harness_server.providers.lenient_json import Json, mapping, mappings, string
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.sessions.log import SessionLog
from harness_server.sessions.subagents.external.acp_client import AcpClient
from harness_server.sessions.subagents.external.recorder import Recorder
from harness_server.state import transitions
from harness_server.state.journal import keep_if_cancelled
from harness_server.state.turn import OpenCall, Spent
from harness_server.store import metadata as md
from harness_server.store.records import Record

_WATCH_SECONDS = 0.25
_LOST = Failure(
    "agent_lost",
    "The daemon stopped while the outside agent worked, and it was not started again. Check what it did.",
)


class ExternalAgent(Struct):
    log: SessionLog
    tool_runner: ToolRunner
    config: SessionConfig
    reaper: Reaper
    spent_by_others: Callable[[], Awaitable[Spent]]
    # The session sets this at each commit.
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    async def give_up(self) -> None:
        """Fails a turn that was open when the session was loaded, since its process is gone."""
        if self.log.state.turn:
            # In one commit, since any that left the turn running would start the agent again.
            saved = await self.tool_runner.checkpointer.pending_changes()
            await self.log.write(lambda state: [*saved, *transitions.end(state, _LOST, _unknown_result)])

    async def run(self) -> None:
        name, failure = self.log.state.agent, None
        try:
            await self._run_process()
        except Unreachable as error:
            failure = Failure("agent_failed", clean(f"The outside agent {name} {error}"))
        except HarnessError as error:
            if error.kind == "stopping":
                return
            failure = Failure(error.kind, clean(error.message))
        await self.tool_runner.checkpointer.flush()
        await self.log.record(partial(transitions.end, failure=failure, close=_unknown_result))

    async def _run_process(self) -> None:
        state, call_config = self.log.state, await self.tool_runner.call_config()
        if not (agent := call_config.agents.get(state.agent or "")):
            raise Unreachable("is no longer in the settings.")
        env = {**call_config.env, **self.config.variables(agent.pass_env), **agent.env}
        peer = StdioProcess([agent.command, *agent.args], str(self.config.folder), env, self.reaper)
        client, recorder = AcpClient(peer), Recorder(self.log, call_config)
        try:
            await self._checkpoint()
            await peer.start()
            await self._within_limits(self._prompt(client, recorder))
        except asyncio.CancelledError:
            await keep_if_cancelled(self.log, recorder.cut_reply())
            raise
        except EOFError as error:
            await peer.stop()
            output = clip(call_config.redactor.redact(peer.recent_output).strip()[-2000:], 2000)
            raise Unreachable(f"{peer.exit_description} before it finished. {output}".strip()) from error
        except Unreachable as error:
            raise Unreachable(call_config.redactor.redact(str(error))) from error
        finally:
            client.close()
            await peer.stop()

    async def _prompt(self, client: AcpClient, recorder: Recorder) -> None:
        async def handle(method: str, params: Json) -> Json | None:
            if method == "session/update":
                await self._note_names(recorder, mapping(params.get("update")))
                await recorder.update(mapping(params.get("update")))
            elif method == "session/request_permission":
                return {"outcome": await self._request_permission(client, recorder, params)}
            return None

        await client.open(str(self.config.folder))
        outcome = await client.prompt(self.log.state.report.task or "", handle)
        await self.log.record([recorder.last_reply(outcome)])
        if (reason := string(outcome.get("stopReason"))) != "end_turn":
            raise Unreachable(f"stopped early: {clip(reason, 80) or 'it gave no reason'}.")

    async def _request_permission(self, client: AcpClient, recorder: Recorder, params: Json) -> Json:
        await self.tool_runner.checkpointer.flush()
        call_id = await recorder.ask(mapping(params.get("toolCall")))
        client.reading.add_done_callback(lambda _: self.changed.set())
        while (turn := self.log.state.turn) and turn.waiting:
            if client.reading.done():
                raise client.reading.result()
            self.changed.clear()
            await self.changed.wait()
        await self._checkpoint()
        # Never choose a lasting option, which the user was not offered.
        wanted = "allow_once" if turn and call_id in turn.calls else "reject_once"
        if wanted == "allow_once":
            await self._note_names(recorder, mapping(params.get("toolCall")))
        chosen = next((each for each in mappings(params.get("options")) if each.get("kind") == wanted), None)
        if not chosen:
            return {"outcome": "cancelled"}
        return {"outcome": "selected", "optionId": chosen.get("optionId")}

    async def _note_names(self, recorder: Recorder, update: Json) -> None:
        """Takes the files that one of the agent's calls says that it changes to be the agent's."""
        if paths := recorder.edited_paths(update):
            real = await asyncio.to_thread(targets.of_arguments, paths, self.config.folder)
            named = targets.in_project(real, self.config.root, self.config.folder)
            self.tool_runner.checkpointer.comparison.add_names(named)

    async def _checkpoint(self) -> None:
        """Takes a checkpoint, so that changes until the next approval count as one command's."""
        await self.tool_runner.buffers.save([self.config.root])
        saved = await self.tool_runner.checkpointer.before_command((), traced=False, lasting=True)
        await self.log.record([Record(ev.Checkpoint(()), md.Checkpoint(saved=saved, unsaved=not saved))])

    async def _within_limits(self, work: Awaitable[None]) -> None:
        """Awaits the agent's work, and stops it at a budget limit, since an external agent cannot pause."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=_WATCH_SECONDS))[0]:
                others, turn = await self.spent_by_others(), self.log.state.running
                pause = turn and budget.pause_if_over_limit(turn, self.config.limits(), others)
                if pause and isinstance(pause.event, ev.TurnPaused):
                    raise Unreachable(f"was stopped. {pause.event.message}")
            task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])


def _unknown_result(call: OpenCall) -> Record:
    return transitions.result(call, "unknown", "The outside agent did not say how this call ended.")
