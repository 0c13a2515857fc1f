"""Runs one hook's process: writes its input, waits for it, and reads its answer."""

import asyncio
import shutil
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.limits import MIB
from harness_server.agent.gate import CallConfig
from harness_server.agent.hooks.transcript_file import TranscriptFile
from harness_server.common.text import decode
from harness_server.hooks import output, payload
from harness_server.hooks.matching import ActiveHook
from harness_server.hooks.output import HookOutput
from harness_server.processes.piped import PipedRunner
from harness_server.processes.process import Program, Trace
from harness_server.processes.reaper import Reaper
from harness_server.state.session import SessionState

MAX_STDOUT = MIB


class HookProcess(Struct, frozen=True):
    session_id: str
    state: SessionState
    folder: Path
    temp: Path
    reaper: Reaper
    transcript: TranscriptFile
    parent_transcript: TranscriptFile | None

    def is_confined(self, due: ActiveHook, config: CallConfig) -> bool:
        return due.sandboxed and self.state.mode != "full-access" and not config.policy.no_sandbox

    async def run(
        self, due: ActiveHook, fields: dict[str, Any], config: CallConfig, trace: Trace | None = None
    ) -> HookOutput:
        hook, root = due.hook, config.policy.root
        sandbox = config.sandbox_config if self.is_confined(due, config) else None
        piped = PipedRunner(self.reaper, self.temp, config.redactor, sandbox, config.resource_limits)
        argv = [shutil.which("bash") or "/bin/sh", "-c", "--", hook.command]
        program = Program(argv, root, {**config.env, "CLAUDE_PROJECT_DIR": str(root)}, trace=trace)
        try:
            hook_input = await self._common_input(hook.event, config) | fields
            ran = await piped.run(program, msgspec.json.encode(hook_input) + b"\n", hook.timeout, MAX_STDOUT)
        except OSError as error:
            return HookOutput("failed", f"It could not start: {error}.")
        if ran.exceeded:
            return HookOutput("failed", f"It was killed, because {ran.exceeded}.")
        if ran.status is None:
            why = f"It gave no answer within its `timeout` of {hook.timeout:g} s."
            return HookOutput("failed", why, timed_out=True)
        if ran.cut and ran.status == 0 and hook.event == "PreToolUse":
            return HookOutput("failed", f"It printed over {MAX_STDOUT // MIB} MiB.")
        stdout = decode(ran.stdout)
        answer = await asyncio.to_thread(output.interpret, hook_input, ran.status, stdout, ran.stderr)
        if sandbox and answer.decision == "failed":
            hint = "It ran in the sandbox. To run it outside, give it `sandbox = false` in a config.toml."
            return replace(answer, reason=f"{answer.reason}\n{hint}")
        return answer

    async def _common_input(self, event: str, config: CallConfig) -> dict[str, Any]:
        state, path = self.state, await self.transcript.update(config.redactor)
        fields = payload.session_payload(self.session_id, event, self.folder, state.effective_mode, path)
        if not (state.parent_id and self.parent_transcript):
            return fields
        fields |= {"agent_id": self.session_id, "agent_type": payload.agent_types(state.role)[0]}
        if event in ("SubagentStart", "SubagentStop"):
            # These two are events of the parent's session.
            parents = str(await self.parent_transcript.update(config.redactor))
            fields |= {
                "session_id": state.parent_id,
                "transcript_path": parents,
                "agent_transcript_path": str(path),
            }
        return fields
