"""Tests redaction on the routes to the model other than tool output."""

import asyncio
import json
import sqlite3
from contextlib import closing

from support.model_server import call


async def test_instruction_files_bring_in_nothing_that_a_rule_denies(box):
    box.configure("[permissions]\ndeny = ['read(private/**)']\nask = ['read(hr/**)']")
    box.write("AGENTS.md", "See @private/pay.csv, @hr/staff.md and @style.md")
    for name, text in {
        "private/pay.csv": "salaries",
        "hr/staff.md": "reviews",
        "style.md": "Use tabs.",
    }.items():
        box.write(name, text)
    session = await box.session("done")
    await session.turn()
    sent = json.dumps(box.messages())
    assert ("salaries" in sent, "reviews" in sent, "Use tabs." in sent) == (False, False, True)
    assert "read(private/**)" in " ".join(session.all("instructions")[0]["warnings"])


def test_a_secret_is_hidden_in_piped_output_and_in_an_import(box):
    key = "pk9Xw27LmQ04vTz81Rb6"
    box.write(".env", f"PAYMENT_API_KEY={key}\n")
    box.write("AGENTS.md", "See @compose.yml")
    box.write("compose.yml", f"key: {key}")
    box.model.script("done")
    filler = "a line of the log\n" * 6000
    box.cli("run", "why?", stdin=f"{filler}401 for {key}\n".encode())
    sent = box.messages()[0]["content"]
    assert "key: [REDACTED:PAYMENT_API_KEY]" in sent
    assert sent.rstrip().endswith(f"why?\n\n{filler}401 for [REDACTED:PAYMENT_API_KEY]")


async def test_a_path_in_the_project_that_the_sandbox_hides_is_closed_to_file_tools(box):
    box.write("private/pay.csv", "salaries")
    box.configure(f"[sandbox]\nhidden = ['{box.project}/private']")
    session = await box.session(
        call("read_file", path="private/pay.csv"), call("search", pattern="sal"), "done"
    )
    await session.turn()
    assert "salaries" not in json.dumps(box.messages())


async def test_a_session_stored_without_fingerprints_pauses_until_its_secrets_are_supplied(own_box):
    box, token = own_box, "q8Zr41mXw07bKd93"
    box.write("deploy.log", token)
    steps = [call("shell", command="sleep 60"), call("read_file", path="deploy.log"), "done"]
    session = await box.session(*steps, mode="full-access", env=box.env | {"DEPLOY_TOKEN": token})
    await session.send()
    await session.next("tool_started")
    await asyncio.to_thread(box.kill)
    with closing(sqlite3.connect(box.state / "harness.db")) as database, database:
        without = "json_remove(CAST(private AS TEXT), '$.env.fingerprints')"
        database.execute(f"UPDATE events SET private = CAST({without} AS BLOB)")
    session = await box.restart(session)
    assert "DEPLOY_TOKEN" in (await session.stopped())["message"]
    await asyncio.to_thread(box.cli, "sessions", "resume", session.id, env={"DEPLOY_TOKEN": token})
    assert "[REDACTED:DEPLOY_TOKEN]" in box.messages()[-1]["content"]
