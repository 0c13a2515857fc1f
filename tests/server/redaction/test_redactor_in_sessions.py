"""Tests, through a real daemon, that no secret reaches the provider."""

import json
import sqlite3
from contextlib import closing

from harness_server.redaction import Redactor
from harness_server.sessions.environment import Environment
from harness_server.store.values import StoredEnv
from server.redaction.fakes import leaks, noise
from support.model_server import Reply, call
from support.repos import repository

A, B, C = (noise(24, seed=seed) for seed in range(3))


def sh(command):
    return call("shell", command=command)


def sent(box):
    return json.dumps([request.body for request in box.model.requests])


def outputs(session):
    return [event["output"] for event in session.all("tool_result")]


async def test_no_route_sends_a_value_from_env(box):
    box.configure("[[hooks]]\nevent = 'Stop'\ncommand = 'cat .env >&2; exit 1'")
    box.write(".env", f"PAYMENT_API_KEY={A}\nHOST=localhost\n")
    box.write("app.log", f"using {A}\n")
    calls = [
        sh("grep -rn PAYMENT_API_KEY ."),
        call("search", pattern="using"),
        call("read_file", path=".env"),
    ]
    session = await box.session(Reply(calls=calls), "ok")
    await session.call("shell", command="cat .env")
    assert (await session.turn(files=[".env", "app.log"]))["type"] == "turn_paused"
    assert outputs(session)[0] == "./.env:1:PAYMENT_API_KEY=[REDACTED:PAYMENT_API_KEY]\n"
    await session.answer("allow")
    await session.stopped()
    assert "HOST=localhost" in outputs(session)[2]
    assert "[REDACTED:PAYMENT_API_KEY]" in session.all("hook_result")[0]["reason"]
    note = await session.rpc.call("memory/set", folder=str(box.project), name="keys", text=f"It is {A}")
    assert not leaks(sent(box) + json.dumps([note, await session.rpc.log(session.id)]), A)


async def test_a_worktree_hides_the_checkouts_values(box):
    box.configure()
    repository(box.project, {".gitignore": ".env\n"})
    box.write(".env", f"PAYMENT_API_KEY={A}\n")
    session = await box.session(sh(f"cat {box.project}/.env"), "ok", worktree=True, mode="full-access")
    await session.turn()
    assert outputs(session) == ["PAYMENT_API_KEY=[REDACTED:PAYMENT_API_KEY]\n"]


async def test_commands_and_checks_cannot_read_what_a_rule_denies(box):
    box.configure('permissions.deny = ["read(private/**)"]')
    box.write("private/pay.csv", "hush")
    command = "find . -name '*.csv' | xargs head"
    checks = [{"name": "look", "command": f"{command}; true"}]
    session = await box.session(sh(f"touch a; {command}"), "ok", mode="sandbox-edit", checks=checks)
    await session.turn()
    for text in (*outputs(session), session.all("check_result")[0]["output"]):
        assert "hush" not in text
        assert "which the deny rule read(private/**) from your settings covers" in text


async def test_secrets_stay_hidden_after_a_restart_and_are_not_stored(box):
    box.configure('secrets.variables = ["LICENCE"]')
    box.write("deploy.log", f"{A} {B} {C}\n")
    server = {"command": "true", "env": {"SERVER_TOKEN": C}, "enabled": False}
    env = box.env | {"DEPLOY_TOKEN": A, "LICENCE": B}
    steps = sh("cat deploy.log"), sh("touch a; cat deploy.log"), "ok", sh("cat deploy.log"), "ok"
    session = await box.session(*steps, env=env, mcp_servers={"editor": server})
    await session.turn()
    approval_id = session.all("approval_requested")[0]["approval_id"]
    session = await box.restart(session)
    await session.rpc.call("approval/resolve", approval_id=approval_id, decision="allow")
    await session.stopped()
    fork = await session.rpc.attach((await session.call("fork"))["session_id"])
    fork = await box.restart(fork)
    await fork.send()
    await fork.rpc.until(lambda: len(outputs(fork)) == 3)
    assert outputs(fork) == ["[REDACTED:DEPLOY_TOKEN] [REDACTED:LICENCE] [REDACTED:SERVER_TOKEN]\n"] * 3
    box.stop()
    with closing(sqlite3.connect(next(box.state.glob("harness*.db")))) as database:
        assert not leaks("".join(database.iterdump()), A, B, C)


def test_a_restored_environment_hides_what_the_first_did_in_a_stream_too():
    values = {"A_TOKEN": f"{A}\nsecond line é1", "DB_PASSWORD": "hunter2", "DB": "x://me:pa55w0rd@db"}
    stored = Environment(values).updated({"A_TOKEN": B}).stored()
    stream = Redactor({}, fingerprints=Environment.restored(stored).fingerprints).stream()
    text = f"{A}{B} second line é1, hunter2 pa55w0rd {A[:-1]}"
    assert "".join(map(stream.feed, text)) + stream.feed("", final=True) == (
        f"{'[REDACTED:A_TOKEN]' * 2} [REDACTED:A_TOKEN], [REDACTED:DB_PASSWORD] [REDACTED:DB] {A[:-1]}"
    )


def test_only_a_secret_that_was_stored_without_a_fingerprint_is_unrecognizable():
    old = Environment.restored(StoredEnv({}, ("DEPLOY_TOKEN", "LICENCE", "COLUMNS")))
    assert old.unrecognizable(["LICENCE"]) == {"DEPLOY_TOKEN", "LICENCE"}
    assert Environment.restored(old.updated({}).stored()).unrecognizable([]) == {"DEPLOY_TOKEN"}
    for value in (A, "short"):
        assert not Environment.restored(old.updated({"DEPLOY_TOKEN": value}).stored()).unrecognizable([])
