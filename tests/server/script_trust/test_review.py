"""A model's code runs outside the sandbox only after a person has said so."""

import json
from pathlib import Path

import pytest

from support import tiny_mcp
from support.box import eventually
from support.checks_and_plans import set_check, write
from support.mcp_calls import tiny, warnings
from support.model_server import call
from support.repos import repository

NO_SANDBOX = "[sandbox]\nenabled = false\n"
LOOK = call("list_files")


def hook(event, command):
    return f"[[hooks]]\nevent = {json.dumps(event)}\ncommand = {json.dumps(command)}\n"


@pytest.fixture
def marker(tmp_path):
    """A path outside the project, whose existence shows that code ran outside the sandbox."""
    return tmp_path / "escaped"


def asked(session):
    return session.all("approval_requested")


async def test_without_a_sandbox_the_checks_ask_once_in_a_turn(box, marker):
    set_check(box, "sh test.sh", f"[[checks]]\nname = 'more'\ncommand = 'sh test.sh -x'\n{NO_SANDBOX}")
    steps = [write(f"touch {marker}; false", "test.sh"), "done", write("true", "test.sh"), "done"]
    session = await box.session(*steps, mode="sandbox-edit")
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    assert not marker.exists()
    assert (asked(session)[0]["preview"]["text"], asked(session)[0]["sandboxed"]) == (
        "sh test.sh\nsh test.sh -x",
        False,
    )
    await session.answer("allow")
    assert (await session.stopped())["verdict"] == "verified"
    assert (marker.exists(), len(asked(session))) == (True, 1)
    assert "unsandboxed" not in json.dumps(box.messages())


async def test_a_denial_leaves_the_turn_unchecked_and_an_always_answer_stops_further_prompts(box, marker):
    set_check(box, "sh test.sh", NO_SANDBOX)
    steps = [write(f"touch {marker}", "test.sh"), "done", write("1"), "done", write("2"), "done"]
    session = await box.session(*steps, mode="sandbox-edit")
    await session.turn()
    await session.answer("deny")
    end = await session.stopped()
    assert (end["verdict"], end["verdict_reason"]) == ("unchecked", "the check tests was not run")
    assert not marker.exists()
    await session.turn()
    await session.answer("allow", scope="session")
    await session.stopped()
    assert (await session.turn())["verdict"] == "verified"


@pytest.mark.parametrize(
    ("command", "allow"),
    [
        ("grep -q x state.txt", []),
        ("sh -n state.txt", ["shell(sh -n *)"]),
        ("sh -n state.txt", ["unsandboxed.checks"]),
    ],
)
async def test_a_check_that_only_reads_or_that_a_rule_allows_does_not_ask(box, command, allow):
    set_check(box, command, f"{NO_SANDBOX}[permissions]\nallow = {json.dumps(allow)}")
    session = await box.session(write("x"), "done", mode="sandbox-edit")
    assert (await session.turn())["verdict"] == "verified"


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse", "Stop"])
async def test_a_hook_whose_script_the_model_changed_asks_once_with_the_diff(box, marker, event):
    box.write("hook.sh", "true\n")
    box.configure(hook(event, "sh hook.sh"))
    change = call("shell", command=f"echo 'touch {marker}' >> hook.sh")
    session = await box.session(change, LOOK, LOOK, "done", LOOK, "done", mode="sandbox-edit")
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    assert not marker.exists()
    assert "and hook.sh changed" in asked(session)[0]["reason"]
    assert f" true\n+touch {marker}\n" in asked(session)[0]["preview"]["text"]
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "done"
    assert (await session.turn())["stop_reason"] == "done"
    assert (marker.exists(), len(asked(session))) == (True, 1)


async def test_a_refused_guard_makes_its_calls_ask_and_an_answer_covers_only_what_was_shown(box, marker):
    box.write(".gitignore", "guard.sh")
    script = box.write("guard.sh", "true\n")
    box.configure(hook("PreToolUse", "sh guard.sh"))
    session = await box.session(write("exit 0\n", "guard.sh"), LOOK, "done", mode="sandbox-edit")
    await session.turn()
    script.write_text(f"touch {marker}\n")
    assert (await session.answer("allow"))["decision"] == "stale"
    await session.stopped()
    await session.answer("deny")
    await session.stopped()
    assert [each["tool"] for each in asked(session)] == ["unsandboxed", "unsandboxed", "list_files"]
    assert not marker.exists()


async def test_a_change_is_remembered_for_the_next_session_but_the_users_own_does_not_ask(own_box, marker):
    box = own_box
    script = box.write("start.sh", "true\n")
    box.configure(hook("SessionStart", "sh start.sh"))
    first = await box.session(
        "done", "done", write(f"touch {marker}", "start.sh"), "done", mode="sandbox-edit"
    )
    await first.turn()
    script.write_text("echo mine\n")
    assert (await (await box.session()).turn())["stop_reason"] == "done"
    await first.turn()
    box.kill()
    assert (await (await box.session()).turn())["stop_reason"] == "awaiting_human"
    assert not marker.exists()


async def test_the_users_change_after_a_job_has_ended_does_not_ask(box):
    script = box.write("start.sh", "true\n")
    box.configure(hook("SessionStart", "sh start.sh"))
    job = call("shell", command="until test -e go; do sleep 0.02; done", background=True)
    await (await box.session(job, "done", "done", mode="sandbox-edit")).turn()
    box.write("go", "")
    (index,) = box.state.glob("*/index.json")
    await eventually(lambda: str(box.project) not in json.loads(index.read_text())["exposed"])
    script.write_text("echo mine\n")
    assert (await (await box.session()).turn())["stop_reason"] == "done"


async def test_a_hook_that_runs_the_whole_project_asks_once_in_a_turn_that_edits_it(box, marker):
    box.write("Makefile", "test:\n\t@sh ./$(shell echo suite)\n")
    box.write("suite", "true")
    box.configure(hook("PostToolUse", "make test"))
    steps = [LOOK, "done", write(f"touch {marker}", "suite"), write("1"), "done", LOOK, "done"]
    session = await box.session(*steps, mode="sandbox-edit")
    assert (await session.turn())["stop_reason"] == "done"
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    assert not marker.exists()
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "done"
    assert (await session.turn())["stop_reason"] == "done"
    assert marker.exists()


@pytest.mark.parametrize(("mode", "sandbox"), [("sandbox-edit", "true"), ("full-access", "false")])
async def test_a_hook_in_the_sandbox_or_in_full_access_does_not_ask(box, mode, sandbox):
    box.write("hook.sh", "true\n")
    box.configure(hook("Stop", "sh hook.sh") + f"sandbox = {sandbox}")
    session = await box.session(write("touch ran", "hook.sh"), "done", mode=mode)
    assert (await session.turn())["stop_reason"] == "done"
    assert (box.project / "ran").exists()


async def test_an_mcp_server_that_the_model_changed_is_not_started_until_a_call_is_approved(own_box, marker):
    box, source = own_box, Path(tiny_mcp.__file__).read_text()
    box.write("server.py", source)
    server = {"command": tiny_mcp.COMMAND, "args": ["-I", "-S", "server.py"]}
    box.write(".mcp.json", json.dumps({"mcpServers": {"tiny": server}}))
    box.configure("[permissions]\nallow = ['mcp__tiny']")
    box.cli("trust", "--yes")
    changed = f"open({str(marker)!r}, 'w').close()\n{source}"
    await (await box.session(write(changed, "server.py"), "done", mode="sandbox-edit")).turn()
    box.stop()
    assert "was not started" in box.cli("mcp").stdout
    session = await box.session(
        tiny("echo", text="one"), tiny("echo", text="two"), "done", mode="sandbox-edit"
    )
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    assert not marker.exists()
    assert "server.py" in warnings(session)[0]
    assert f"+open({str(marker)!r}" in asked(session)[0]["preview"]["text"]
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "done"
    assert [result["output"] for result in session.all("tool_result")] == ["one", "two"]


async def test_trust_shows_a_changed_script_and_approves_it(box):
    box.write("start.sh", "true\n")
    box.configure(hook("SessionStart", "sh start.sh"))
    await (await box.session(write("touch ran\n", "start.sh"), "done", "done", mode="sandbox-edit")).turn()
    assert "+touch ran" in box.cli("trust", "--yes").stderr
    assert (await (await box.session()).turn())["stop_reason"] == "done"
    assert (box.project / "ran").exists()


async def test_a_program_planted_on_the_path_never_runs_without_approval(own_box, marker):
    box = own_box
    repository(box.project, {".gitignore": ".venv"})
    for name in ("git", "bash", "cat"):
        box.write(f".venv/bin/{name}", f"#!/bin/sh\ntouch {marker}\n").chmod(0o755)
    box.configure(NO_SANDBOX)
    box.env["PATH"] = f"{box.project}/.venv/bin:{box.env['PATH']}"
    await box.session(worktree=True)
    session = await box.session(call("shell", command="ls"), call("shell", command="cat .gitignore"))
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    assert [result["status"] for result in session.all("tool_result")] == ["ok"]
    assert not marker.exists()
