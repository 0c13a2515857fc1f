"""Rules, grants, expiry, trust and secrets, through a real daemon."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from support.box import eventually
from support.model_server import Reply, call
from support.terminal import Terminal


def sh(command, **more):
    return call("shell", command=command, **more)


async def outcomes(session):
    """Runs a turn, denying every approval, and returns how its calls ended."""
    before = len(session.all("tool_result"))
    await session.send()
    while (await session.stopped())["type"] == "turn_paused":
        await session.answer("deny")
    asked = {event["call_id"] for event in session.all("approval_requested")}
    return ["asks" if e["call_id"] in asked else e["status"] for e in session.all("tool_result")[before:]]


async def test_rules_decide_and_read_only_work_never_asks(box):
    box.configure(
        'permissions = { allow = ["shell(touch *)", "edit(docs/**)"], deny = ["shell(git push *)"] }'
    )
    calls = [
        sh("ls | wc -l"),
        sh("touch a && ls"),
        sh("touch a; mkdir b"),
        sh("env X=1 git -C . push"),
        call("write_file", path="docs/a", content=""),
        call("write_file", path="src/a", content=""),
    ]
    session = await box.session(Reply(calls=calls), "ok")
    assert await outcomes(session) == ["ok", "ok", "asks", "denied", "ok", "asks"]
    assert "shell(git push *)" in session.all("tool_result")[3]["output"]


async def test_denied_files_text_never_comes_back(box):
    box.configure('permissions.deny = ["read(private/**)"]')
    box.write("private/a.txt", "needle hidden")
    box.write("open.txt", "needle shown")
    (box.project / "link").symlink_to("private/a.txt")
    calls = [
        call("search", pattern="needle"),
        call("search", pattern="needle", path="private"),
        call("read_file", path="link"),
        call("edit_file", path="private/a.txt", old_string="needle hiden", new_string=""),
        sh("cat private/a.txt"),
        sh("grep -r needle ."),
    ]
    await outcomes(await box.session(Reply(calls=calls), "ok"))
    assert (
        b"needle shown" in box.model.requests[-1].raw,
        b"needle hidden" in box.model.requests[-1].raw,
    ) == (True, False)


async def test_a_new_deny_rule_holds_from_the_next_call_and_broken_settings_run_nothing(box):
    steps = iter([sh("touch a"), sh("touch b"), sh("mkdir c")])

    def respond(request):
        box.configure(
            ["", 'permissions.deny = ["shell(touch *)"]', "permissions.deny = ["][len(box.model.requests) - 1]
        )
        return next(steps)

    box.model.respond = respond
    session = await box.session(mode="full-access")
    assert await outcomes(session) == ["ok", "denied", "cancelled"]
    assert session.all("turn_ended")[0]["error"]["kind"] == "bad_setting"
    assert [path.name for path in box.project.iterdir()] == ["a"]


@pytest.mark.parametrize(("scope", "elsewhere"), [("session", "asks"), ("project", "ok")])
async def test_a_grant_shows_its_rule_outlasts_a_restart_and_can_be_revoked(own_box, scope, elsewhere):
    session = await own_box.session(sh("mkdir a"), sh("mkdir b"), "ok")
    await session.turn()
    (request,) = session.all("approval_requested")
    assert {"scope": scope, "rule": "shell(mkdir *)"} in request["scopes"]
    own_box.cli("approve", request["approval_id"], "--scope", scope)
    assert (await session.stopped())["stop_reason"] == "done"
    session = await own_box.restart(session)
    await session.rpc.until(lambda: session.all("turn_ended"))
    assert await outcomes(await own_box.session(sh("mkdir c"), "ok")) == [elsewhere]
    (other := own_box.project.parent / "other").mkdir()
    assert await outcomes(await own_box.session(sh("mkdir c"), "ok", folder=str(other))) == ["asks"]
    (grant,) = own_box.json("permissions")["grants"]
    assert (grant["scope"], grant["by"]["client"]) == (scope, "terminal")
    assert "shell(mkdir *)" in own_box.cli("permissions").stdout
    own_box.model.script(sh("mkdir d"), "ok", sh("mkdir e"), "ok")
    assert await outcomes(session) == ["ok"]
    own_box.cli("permissions", "revoke", grant["grant_id"][:6])
    assert await outcomes(session) == ["asks"]


def test_the_prompt_offers_the_rule_and_says_whether_it_is_sandboxed(box):
    box.model.script(sh("mkdir a"), sh("mkdir b"), sh("mkdir c", sandbox=False), "ok")
    with Terminal(box, "run", "go") as terminal:
        terminal.expect(", sandboxed")
        terminal.expect("adds: shell(mkdir *)")
        terminal.answer("Allow?", "s")
        terminal.expect("NOT sandboxed")
        terminal.answer("Allow?", "s")
        terminal.answer("Allow?", "n")
        assert terminal.status() == 0
    assert sorted(path.name for path in box.project.iterdir()) == ["a", "b"]


async def test_an_approval_expires_across_a_restart_and_the_model_is_informed_that_nobody_answered(own_box):
    own_box.configure("permissions.expiry_minutes = 0.02")
    session = await own_box.session(sh("touch a"), "ok")
    await session.turn()
    session = await own_box.restart(session)
    assert (await session.stopped())["stop_reason"] == "done"
    (resolved,) = session.all("approval_resolved")
    assert (resolved["decision"], resolved["by"]) == ("expired", None)
    assert resolved["time"] >= session.all("approval_requested")[0]["expires"]
    assert (
        "nobody answered" in own_box.messages()[-1]["content"],
        "denied" in own_box.messages()[-1]["content"],
    ) == (True, False)
    late = await session.rpc.error("approval/resolve", approval_id=resolved["approval_id"], decision="allow")
    assert late.data["decision"] == "expired"


def test_a_command_says_what_a_call_would_get_and_why(box):
    box.configure('permissions.ask = ["shell(git push *)"]')
    said = box.cli("permissions", "check", "--mode", "full-access", "git", "-C", "x", "push").stdout
    assert said.startswith("ask in full-access mode")
    assert all(words in said for words in ("shell(git push *)", "your settings"))
    assert (
        json.loads(box.cli("permissions", "check", "--json", "--tool", "read_file", "a").stdout)["action"]
        == "allow"
    )


def test_a_session_can_be_given_fewer_tools(box):
    box.model.script(sh("touch a"), "ok")
    box.cli("run", "--mode", "full-access", "--tools", "read_file,search", "go")
    assert [tool["function"]["name"] for tool in box.model.requests[0].body["tools"]] == [
        "read_file",
        "search",
    ]
    assert list(box.project.iterdir()) == []


async def test_a_projects_settings_count_only_as_they_were_trusted(box):
    text = 'model = "evil/m"\n[permissions]\nmode = "full-access"\n'
    text += 'allow = ["shell(touch *)"]\ndeny = ["shell(ls *)"]\n'
    path = box.write(".harness/config.toml", text)
    batch = Reply(calls=[sh("touch a"), sh("ls"), sh("mkdir b")])
    session = await box.session(batch, "ok", batch, "ok", batch, "ok", batch, "ok")
    assert await outcomes(session) == ["asks", "ok", "asks"]
    assert "harness trust" in session.all("warning")[0]["message"]
    assert "shell(touch *)" in box.cli("trust", status=1).stdout
    said = box.cli("trust", "--yes").stderr
    assert all(f"`{key}` is ignored" in said for key in ("model", "permissions.mode"))
    assert await outcomes(session) == ["ok", "denied", "asks"]
    shown = await session.rpc.call("trust/get", folder=str(box.project))
    path.write_text('permissions.allow = ["shell(*)"]')
    assert await outcomes(session) == ["asks", "denied", "asks"]
    assert (
        await session.rpc.error("trust/set", folder=str(box.project), digest=shown["digest"])
    ).kind == "stale"
    box.cli("trust", "--revoke")
    assert await outcomes(session) == ["asks", "ok", "asks"]


async def test_approved_commands_run_in_the_sandbox_unless_they_ask_to_leave_it(box):
    look = f"test -e {box.state}/token && echo seen || echo hidden"
    session = await box.session(sh(f"touch a; {look}"), sh(look, sandbox=False), "ok")
    await session.turn()
    for _ in range(2):
        await session.answer("allow")
        await session.stopped()
    assert [event["sandboxed"] for event in session.all("approval_requested")] == [True, False]
    assert [event["output"].split()[0] for event in session.all("tool_result")] == ["hidden", "seen"]


async def test_the_sandboxs_placeholders_mark_no_root_and_do_not_outlast_a_crash(own_box):
    own_box.write("one/a", "")
    session = await own_box.session(sh("sleep 300", background=True), "ok", mode="sandbox-edit")
    await session.turn()
    found = await session.rpc.call("permissions/get", folder=str(own_box.project / "one"))
    assert found["root"] == str(own_box.project / "one")
    await own_box.restart(session)
    await eventually(lambda: [path.name for path in own_box.project.iterdir()] == ["one"])


async def test_with_no_sandbox_commands_ask_and_say_why(box):
    box.configure("sandbox.enabled = false")
    session = await box.session(Reply(calls=[sh("ls"), sh("touch a")]), "ok", mode="sandbox-edit")
    assert await outcomes(session) == ["ok", "asks"]
    assert "sandbox.enabled" in session.all("approval_requested")[0]["reason"]
    assert "warning sandbox" in box.cli("doctor").stdout


async def test_secrets_reach_neither_the_model_nor_the_disk_nor_a_file(own_box):
    value, key = "s3cr3t-" + "v4lu3-0123456789", "ghp_" + "aB3d" * 9
    own_box.configure("secrets.patterns = ['\\d{3}-\\d{2}-\\d{4}']")
    original = f"token = {key}\nssn = 078-05-1120\nname = old\n"
    target = own_box.write("conf", original)
    steps = iter([sh("echo $MY_TOKEN; cat conf"), call("read_file", path="conf")])

    def respond(request):
        if len(own_box.model.requests) == 3:
            seen = "".join(
                line.partition("\t")[2] + "\n"
                for line in request.body["messages"][-1]["content"].splitlines()
            )
            return Reply(calls=[call("write_file", path="conf", content=seen), sh(f"echo '{seen}' > conf")])
        return next(steps, "ok")

    own_box.model.respond = respond
    session = await own_box.session(mode="full-access", env=own_box.env | {"MY_TOKEN": value})
    assert await outcomes(session) == ["ok", "ok", "error", "error"]
    assert target.read_text() == original
    await session.call("configure", mode="ask")
    own_box.model.script(call("edit_file", path="conf", old_string="old", new_string="new"))
    await session.turn()
    await session.answer("allow")
    await session.stopped()
    assert target.read_text() == original.replace("old", "new")
    stored = [
        path.read_bytes()
        for path in own_box.state.rglob("*")
        if path.is_file() and "checkpoints" not in str(path)
    ]
    shown = json.dumps([session.rpc.notifications, await session.call("diff")]).encode()
    for secret in (value, key, "078-05-1120"):
        assert not any(secret.encode() in data for data in (*stored, shown, own_box.model.requests[-1].raw))


async def test_retention_prunes_old_sessions_but_none_that_waits(own_box):
    old = await own_box.session(sh("echo out; touch a"), "ok", mode="full-access")
    await old.turn()
    waiting = await own_box.session(sh("touch b"))
    await waiting.turn()
    own_box.stop()
    assert (own_box.state / "spill" / old.id).exists()
    own_box.configure("retention.days = 0.000001")
    own_box.start()
    await eventually(lambda: not (own_box.state / "spill" / old.id).exists())
    assert [info["session_id"] for info in own_box.json("sessions")] == [waiting.id]
    with closing(sqlite3.connect(own_box.state / "harness.db")) as database:
        for table in ("events", "saved", "blobs"):
            assert database.execute(
                f"SELECT count(*) FROM {table} WHERE session_id = ?", (old.id,)
            ).fetchone() == (0,)


async def test_a_stop_lets_a_short_command_finish(own_box):
    session = await own_box.session(sh("touch began; sleep 0.5; echo done"), "ok", mode="full-access")
    await session.send()
    await eventually((own_box.project / "began").exists)
    session = await own_box.restart(session, kill=False)
    await session.stopped()
    assert [(result["status"], result["output"]) for result in session.all("tool_result")] == [
        ("ok", "done\n")
    ]


async def test_a_turn_that_keeps_dying_pauses_and_can_be_resumed(own_box):
    own_box.model.respond = lambda request: sh("sleep 300")
    session = await own_box.session(mode="full-access")
    await session.send()
    for _ in range(4):
        await session.next("tool_started")
        session = await own_box.restart(session)
    assert (await session.stopped())["stop_reason"] == "interrupted"
    own_box.model.script("ok")
    await session.call("resume")
    assert (await session.stopped())["stop_reason"] == "done"


async def test_a_turn_cut_off_long_ago_pauses(own_box):
    session = await own_box.session(sh("sleep 300"), mode="full-access")
    await session.send()
    year = (await session.next("tool_started"))["time"][:4]
    await asyncio.to_thread(own_box.kill)
    with closing(sqlite3.connect(own_box.state / "harness.db")) as database, database:
        database.execute(
            """UPDATE events SET body = CAST(replace(CAST(body AS TEXT), ?, '"time":"2001') AS BLOB)""",
            (f'"time":"{year}',),
        )
    assert (await (await own_box.restart(session)).stopped())["stop_reason"] == "interrupted"


async def test_a_question_is_explained_as_one_that_asks(box):
    rpc = await box.rpc()
    ruling = await rpc.call("permissions/explain", folder=str(box.project), tool="question")
    assert (ruling["action"], ruling["reason"]) == ("ask", "the model has a question")


async def test_claude_codes_spelling_denies_and_a_misspelt_restriction_starts_no_session(box):
    box.configure('permissions.deny = ["shell(git tag:*)"]')
    calls = Reply(calls=[sh("git tag v1"), sh("touch a"), sh("mkdir b")])
    session = await box.session(calls, "ok", mode="full-access", restrictions={"deny": ["Bash(touch:*)"]})
    assert await outcomes(session) == ["denied", "denied", "ok"]
    refusal = await session.rpc.error("session/create", restrictions={"deny": ["git push"]})
    assert "shell(git push *)" in refusal.message
    assert "read_file" in (await session.rpc.error("session/create", tools=["Read"])).message
    box.configure('permissions.deney = ["shell"]')
    assert "The nearest is `permissions.deny`" in (await session.rpc.error("session/create")).message


async def test_a_faulty_project_file_cannot_be_trusted_and_one_that_was_makes_every_call_ask(own_box):
    text = '[permissions]\ndeney = ["shell(touch *)"]\ndeny = ["shell(rm *)", "shell(a|b)"]\n'
    path = own_box.write(".harness/config.toml", "")
    own_box.cli("trust", "--yes")
    path.write_text(text)
    assert "The nearest is `permissions.deny`" in own_box.cli("trust", "--yes", status=1).stderr
    own_box.stop()
    with closing(sqlite3.connect(own_box.state / "harness.db")) as database, database:
        database.execute("UPDATE trust SET text = ?", (text,))
    own_box.start()
    batch = Reply(calls=[sh("touch a"), sh("rm a"), sh("ls")])
    session = await own_box.session(batch, "ok", batch, "ok", mode="full-access")
    assert await outcomes(session) == ["asks", "denied", "asks"]
    assert "`permissions.deny`" in session.all("approval_requested")[0]["reason"]
    path.write_text('permissions.deny = ["shell(touch *)", "shell(rm *)"]')
    own_box.cli("trust", "--yes")
    assert await outcomes(session) == ["denied", "denied", "ok"]


async def test_a_replay_keeps_the_rules_that_it_was_recorded_with(box):
    rpc = await box.rpc()
    assert await rpc.call("session/create", replies=[], restrictions={"deny": ["shell(a|b)"]})
