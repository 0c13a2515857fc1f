"""Runs one task inside its container: `runner.py run|stop HOME LOGS`.

The daemon is left running, and with it the servers that the verifier will look for.
"""

import asyncio
import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import tomlkit

import harness
from harness import events as ev
from harness_protocol.home import Home

NOBODY = "Nobody is here to answer. Choose what seems best, and go on."
# The model has had its chance after these, and its work is graded as it stands.
FINISHED = ("done", "step_limit", "token_limit", "cost_limit", "time_limit", "repair_limit", "looping")


async def run(home: Path, logs: Path) -> None:
    request = json.loads((home / "request.json").read_bytes())
    (home / "request.json").unlink()
    (home / "config.toml").write_text(tomlkit.dumps(request["config"]))
    if request["skills"] and Path(request["skills"]).is_dir():
        shutil.copytree(request["skills"], home / "skills", dirs_exist_ok=True)

    # The image's Python settings are for the task's commands, and would break the daemon.
    python = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PYTHON")}
    async with harness.connect(home=home) as client:
        session = await client.create_session(
            mode="full-access",
            env=client.env | python | request["env"],
            mcp_servers=msgspec.convert(request["mcp_servers"], dict[str, harness.McpServer]),
        )
        (home / "session").write_text(session.id)
        # Written as they come, in case the container dies.
        with open(logs / "events.jsonl", "wb", buffering=0) as log:

            def record(update: object) -> None:
                if isinstance(update, ev.BaseEvent):
                    log.write(msgspec.json.encode(update) + b"\n")

            result = await session.run(request["instruction"], approve=_answer, on_update=record)
        await _save_logs(await _with_subagents(client, session.id), home, logs)

    if result.error:
        raise harness.HarnessError(result.error.message, kind=result.error.kind)
    if result.stop_reason not in FINISHED:
        raise harness.HarnessError(result.message or "The turn did not finish.", kind=result.stop_reason)


async def stop(home: Path, logs: Path) -> None:
    """Ends the work after Harbor's timeout, and saves its log."""
    (home / "request.json").unlink(missing_ok=True)
    with suppress(FileNotFoundError, ProcessLookupError, ValueError):
        os.kill(int((home / "runner.pid").read_text()), signal.SIGKILL)
    if not (home / "session").exists():
        return
    async with harness.connect(home=home, start=False) as client:
        sessions = await _with_subagents(client, (home / "session").read_text())
        if await sessions[0].jobs.list():
            # A cancel would end the turn's servers. Instead it waits at its next change, for an answer
            # that never comes.
            for session in sessions:
                await session.configure(mode="ask")
        else:
            await sessions[0].cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(sessions[0].follow(), 5)
        await _save_logs(sessions, home, logs)


def _answer(request: ev.ApprovalRequested) -> harness.Answer:
    is_question = request.choices is not None
    return harness.Answer(False, NOBODY) if is_question else harness.Answer(True)


async def _with_subagents(client: harness.Client, session_id: str) -> list[harness.Session]:
    sessions = [await client.session(session_id)]
    for child in await sessions[0].children():
        sessions += await _with_subagents(client, child.session_id)
    return sessions


async def _save_logs(sessions: list[harness.Session], home: Path, logs: Path) -> None:
    with open(logs / "events.partial", "wb") as log:
        for session in sessions:
            after = 0
            while page := await session.events(after=after):
                log.write(msgspec.json.Encoder().encode_lines(page))
                after = page[-1].seq
    (logs / "events.partial").replace(logs / "events.jsonl")
    shutil.copyfile(Home.locate(home).log, logs / "daemon.log")


def main() -> None:
    action, home, logs = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    try:
        if action == "run":
            # An earlier step of the task may have left its own.
            (home / "session").unlink(missing_ok=True)
            (home / "runner.pid").write_text(str(os.getpid()))
        asyncio.run({"run": run, "stop": stop}[action](home, logs))
    except harness.HarnessError as error:
        sys.exit(f"Harness stopped ({error.kind}): {error.message}")
    finally:
        (home / "runner.pid").unlink(missing_ok=True)


if __name__ == "__main__":
    main()
