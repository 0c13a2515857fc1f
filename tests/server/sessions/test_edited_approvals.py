import json
from contextlib import suppress

from websockets import ConnectionClosed

from support.box import eventually
from support.model_server import call

SECRET = "hunter2hunter2hunter2"
TYPED_KEY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
PATCH = """*** Begin Patch
*** Update File: a.py
-mine
+patched
*** Add File: .env
+DB_PASSWORD=
*** Add File: b.py
+b
*** End Patch"""


async def test_the_users_version_is_written_reported_and_undone(box):
    original = f"token = '{SECRET}'\r\none\r\n".encode()
    (path := box.project / "a.py").write_bytes(original)
    session = await box.session(
        call("edit_file", path="a.py", old_string="one", new_string="two"),
        call("apply_patch", patch=PATCH),
        call("edit_file", path="b.py", old_string="b", new_string="c"),
        "done",
        env=box.env | {"MY_TOKEN": SECRET},
        tools=["edit_file", "apply_patch"],
    )
    await session.turn()
    asked = {"approval_id": session.all("approval_requested")[0]["approval_id"]}
    mine = (await session.call("versions", **asked))["after"].replace("two", f"mine\n# {TYPED_KEY}")
    for decision, edited, words in [
        ("deny", {str(path): mine}, "goes with `allow`"),
        ("allow", {str(box.project / "other.py"): mine}, "does not write"),
        ("allow", {str(path): "[REDACTED:OTHER]"}, "in place of a secret"),
    ]:
        error = await session.rpc.error("approval/resolve", **asked, decision=decision, edited=edited)
        assert words in error.message

    await session.answer("allow", edited={str(path): mine})
    await session.stopped()
    assert path.read_bytes() == original.replace(b"one", f"mine\r\n# {TYPED_KEY}".encode())
    assert session.all("approval_resolved")[0]["edited"] == [str(path)]
    assert "-one\r\n+mine" in session.all("tool_result")[0]["diff"]
    assert "-two\r\n+mine" in box.messages()[-1]["content"]

    # The patch builds on the user's line, with no read in between.
    env, b = box.project / ".env", box.project / "b.py"
    await session.answer("allow", edited={str(env): "DB_PASSWORD=typed-by-hand\n", str(b): "b\n"})
    await session.stopped()
    assert (env.read_text(), b.read_text()) == ("DB_PASSWORD=typed-by-hand\n", "b\n")
    assert b"patched" in path.read_bytes()
    assert session.all("approval_resolved")[1]["edited"] == [str(env)]

    b.write_text("b, by someone else\n")
    assert await session.answer("allow", edited={str(b): "late\n"}) == {"decision": "stale"}
    await session.stopped()
    assert b.read_text() == "b, by someone else\n"
    told = json.dumps([await session.call("events"), box.messages()])
    assert [each for each in (SECRET, TYPED_KEY, "typed-by-hand") if each in told] == []
    await session.call("undo", path="a.py")
    assert path.read_bytes() == original


DIE_BEFORE_THE_WRITE = """
import os
from harness_server.agent.tool_runner import ToolRunner
ToolRunner._run = lambda *_: os._exit(1)
"""


async def test_the_users_version_of_a_subagents_edit_outlasts_a_crash(own_box):
    box = own_box
    box.start(patch=DIE_BEFORE_THE_WRITE)
    write = call("write_file", path="a.py", content="proposed\n")
    session = await box.session(call("delegate", task="write"), write, "written", "done")
    await session.send()
    asked = (await session.next("child_approval"))["event"]
    edited = {str(path := box.project / "a.py"): "mine\n"}
    with suppress(ConnectionClosed):
        await session.rpc.call(
            "approval/resolve", approval_id=asked["approval_id"], decision="allow", edited=edited
        )
    await eventually(lambda: not box.running)
    assert not path.exists()
    session = await (await box.rpc()).attach(session.id)
    await session.next("turn_ended")
    assert path.read_text() == "mine\n"
    assert "-proposed\n+mine" in box.messages(-2)[-1]["content"]
