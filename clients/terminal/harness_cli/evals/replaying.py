"""Replays a recorded case through the real gate, tools and checks, in a scratch copy."""

import asyncio
import os
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct

from harness import Client, InvalidParams, Limits, Session
from harness_cli.evals import differences
from harness_cli.evals.cases import Call, Case, Step
from harness_cli.evals.differences import Difference
from harness_cli.evals.normalise import PathPlaceholders, map_strings
from harness_cli.evals.recording import extract_turns, project_files
from harness_cli.evals.scratch import scratch_folder
from harness_cli.evals.unattended import minimal_env, require_sandbox, run_until_stop, unattended_session
from harness_protocol import events as ev
from harness_protocol.limits import MAX_ANSWER
from harness_protocol.params import Resolve
from harness_protocol.values import RecordedCall, RecordedReply, Restrictions

# The prefix of the result of a call whose arguments could not be parsed.
_BAD_ARGUMENTS = "Not run. "


class ReplayResult(Struct, frozen=True):
    session_id: str
    steps: int
    difference: Difference | None


async def replay(client: Client, case: Case) -> ReplayResult:
    """Replays a case in a confined session, so that no call in it can leave the sandbox or the copy."""
    with scratch_folder() as scratch:
        await require_sandbox(client, scratch)
        root = scratch / "project"
        places = await PathPlaceholders.of(client, root)
        try:
            local = msgspec.convert(map_strings(msgspec.to_builtins(case), places.restore), Case)
            await asyncio.to_thread(_write_files, local, root)
        except (msgspec.ValidationError, OSError) as error:
            raise InvalidParams(f"The case's files cannot be laid out: {error}.", kind="bad_file") from error
        recorded, had_sandbox = list(case.steps()), case.mode != "full-access"
        async with unattended_session(
            client,
            root / local.folder,
            mode=case.mode if had_sandbox else "ask",
            limits=Limits(steps=len(recorded) + 1),
            tools=case.tools,
            env=minimal_env(),
            checks=local.checks,
            restrictions=Restrictions(local.deny, local.ask, confined=True),
            replies=[_reply(step) for step in local.steps()],
        ) as session:
            await session.configure(title="replay")
            log = await _play(client, session, local, root)
        files, _ = await project_files(client, session)
    steps = [step for turn in extract_turns(log) for step in turn.steps]
    replayed = msgspec.convert(map_strings(msgspec.to_builtins(steps), places.hide), list[Step])
    changed = map_strings({file.path: file.after for file in files if file.changed}, places.hide)
    found = chain(
        differences.compare_steps(recorded, replayed, approvals=case.compare_approvals and had_sandbox),
        differences.compare_files(case.changed, changed),
    )
    return ReplayResult(session.id, len(recorded), next(found, None))


def _write_files(case: Case, root: Path) -> None:
    (root / case.folder).mkdir(parents=True)
    if os.path.normpath(case.folder) != ".":
        # Create an empty repository, by which the daemon finds the project's root.
        for name in ("objects", "refs"):
            (root / ".git" / name).mkdir(parents=True)
        (root / ".git/HEAD").write_text("ref: refs/heads/main\n")
    for name, text in case.files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
        (root / name).chmod(0o755 if name in case.executable else 0o644)


def _reply(step: Step) -> RecordedReply:
    def fault(call: Call) -> str | None:
        unparsed = call.status == "error" and not call.arguments and call.output.startswith(_BAD_ARGUMENTS)
        return call.output.removeprefix(_BAD_ARGUMENTS) if unparsed else None

    calls = tuple(RecordedCall(call.tool, call.arguments, fault(call)) for call in step.calls)
    return RecordedReply(step.text, calls, step.profile)


async def _play(client: Client, session: Session, case: Case, root: Path) -> list[ev.Event]:
    log: list[ev.Event] = []
    answer, expected = partial(_answer, [call for step in case.steps() for call in step.calls], log), 0
    for turn in case.turns:
        expected += len(turn.steps)
        attached = [os.path.relpath(root / path, root / case.folder) for path in turn.attached]
        await session.send(turn.prompt, files=attached, careful=turn.careful, expand=turn.expand)
        while True:
            before = _replies_played(log)
            stop = await run_until_stop(client, session, log, answer)
            # A recording that goes on past a pause was resumed there.
            if isinstance(stop, ev.TurnEnded) or not before < _replies_played(log) < expected:
                break
            await session.resume()
        if _replies_played(log) != expected:
            break
    return log


def _replies_played(log: list[ev.Event]) -> int:
    return sum(isinstance(event, ev.AssistantMessage) for event in log)


def _answer(calls: list[Call], log: list[ev.Event], request: ev.ApprovalRequested) -> Resolve:
    """Answers an approval as the recording did, but only once, so that a replay leaves no grant behind."""
    if request.running:
        return Resolve(request.approval_id, "deny", reason="A replay reaches no host.")
    call = calls[[event.call_id for event in log if isinstance(event, ev.ToolCall)].index(request.call_id)]
    text = call.answer.text[:MAX_ANSWER] if call.answer and call.answer.text else None
    if call.answer.allow if call.answer else call.status != "denied":
        return Resolve(request.approval_id, "allow", answer=None if request.choices is None else text)
    return Resolve(request.approval_id, "deny", reason=text)
