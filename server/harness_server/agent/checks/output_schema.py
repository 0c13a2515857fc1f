"""Validates a turn's final answer against the JSON Schema that came with the user's message."""

import os
import signal
import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError, InvalidParams
from harness_protocol.limits import KIB, MAX_FRAME_IN, MAX_SCHEMA_BYTES
from harness_server.processes.piped import PipedRunner
from harness_server.processes.process import Program
from harness_server.state import notices
from harness_server.state.journal import Journal
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record

RETRIES = 3
_TIMEOUT_SECONDS = 60
_WORKER = (sys.executable, "-P", "-m", "harness_server.agent.checks.schema_worker")


class _Validation(Struct):
    faults: list[str]
    answer: str | None


class OutputValidator(Struct):
    journal: Journal
    piped: PipedRunner
    # The last request to the worker and its result, since the loop validates again after each `Stop` hook.
    _cached: tuple[bytes, _Validation] | None = None

    async def check_schema(self, schema: dict[str, Any]) -> None:
        if len(msgspec.json.encode(schema)) > MAX_SCHEMA_BYTES:
            faults = [f"it is over {MAX_SCHEMA_BYTES // KIB} KiB"]
        else:
            faults = (await self._run_worker({"schema": schema})).faults
        if faults:
            raise InvalidParams(f"The schema cannot be used: {faults[0]}.", kind="bad_schema")

    async def rejects(self, turn: Turn) -> bool:
        """Sends an answer that does not match the schema back to the model, or finally fails the turn."""
        if turn.schema is None or not (faults := (await self._validate(turn)).faults):
            return False
        if turn.schema_retries >= RETRIES:
            raise HarnessError(
                f"After {RETRIES + 1} tries the answer does not fit the schema: {'; '.join(faults[:3])}. "
                "Loosen the schema, or say more in the task.",
                kind="invalid_answer",
            )
        attempt = f"{turn.schema_retries + 1} of {RETRIES}"
        seen = f"The answer does not fit the schema ({faults[0]}). Sent back, {attempt}."
        # The schema is repeated, since a compaction may have shortened the message that had it.
        quoted = "\n".join([*faults, "", "The schema:", msgspec.json.encode(turn.schema).decode()])
        notice = f"Your answer was refused, for the faults below. {notices.ANSWER_IN_JSON}"
        nudge = Record(ev.Nudge("schema", seen), md.Nudge(notice=notice, quoted=quoted))
        return await self.journal.record([nudge])

    async def answer(self, turn: Turn) -> str | None:
        return None if turn.schema is None else (await self._validate(turn)).answer

    async def _validate(self, turn: Turn) -> _Validation:
        request = {"schema": turn.schema, "text": turn.last_reply}
        data = msgspec.json.encode(request)
        if not self._cached or self._cached[0] != data:
            self._cached = data, await self._run_worker(request)
        return self._cached[1]

    async def _run_worker(self, request: dict[str, Any]) -> _Validation:
        env = {key: value for key, value in os.environ.items() if key == "HOME" or key.startswith("PYTHON")}
        try:
            program = Program(_WORKER, Path("/"), env)
            ran = await self.piped.run(program, msgspec.json.encode(request), _TIMEOUT_SECONDS, MAX_FRAME_IN)
        except OSError as error:
            raise HarnessError(f"Cannot check the schema: {error}.") from error
        if ran.status == 0 and not ran.cut:
            return msgspec.json.decode(ran.stdout, type=_Validation)
        if ran.status in (None, -signal.SIGVTALRM):
            why = "checking it takes too long. Simplify its patterns"
        else:
            why = ran.stderr.strip().rpartition("\n")[2][:300]
        raise InvalidParams(f"The schema cannot be used: {why}.", kind="bad_schema")
