import json
import re
import sys
from pathlib import Path

import pytest

from harness_server.processes import sandbox
from support.box import alive, eventually
from support.checks_and_plans import last_notice, outputs, write
from support.hooks import decisions, hook, hook_inputs, printing
from support.model_server import Reply, call

DOCS = Path(__file__).parents[4] / "docs" / "reference" / "hooks.md"
TOUCH = call("shell", command="echo ran >> effects")


def deciding(decision, reason="because"):
    return printing(hookSpecificOutput={"permissionDecision": decision, "permissionDecisionReason": reason})


async def trust(box, text):
    box.write(".harness/config.toml", text)
    rpc, folder = await box.rpc(), str(box.project)
    await rpc.call("trust/set", folder=folder, digest=(await rpc.call("trust/get", folder=folder))["digest"])


async def test_the_example_denies_and_formats_and_editing_and_undo_still_work(box):
    # Only what the example takes from jq, which a machine may lack.
    jq = box.write("bin/jq", f"#!{sys.executable} -S\nimport json, sys\n")
    jq.write_text(jq.read_text() + "print(json.load(sys.stdin)['tool_input'][sys.argv[2].split('.')[2]])")
    jq.chmod(0o755)
    box.configure(re.findall(r"```toml\n(.*?)```", DOCS.read_text(), re.DOTALL)[0])
    code = box.write("a.py", "x=1\ny=2\n")
    edits = [call("edit_file", path="a.py", old_string=f"{n}=", new_string=f"{n}{n}=") for n in "xy"]
    session = await box.session(
        call("shell", command="pip install cowsay"),
        Reply(calls=edits),
        call("edit_file", path="a.py", old_string="xx = 1", new_string="xx=3"),
        "done",
        mode="sandbox-edit",
        env=box.env | {"PATH": f"{jq.parent}:{box.env['PATH']}"},
    )
    assert (await session.turn())["stop_reason"] == "done"
    assert [result["status"] for result in session.all("tool_result")] == ["denied", "ok", "ok", "ok"]
    assert outputs(session)[0].endswith("This project uses uv. Run uv add.")
    assert "-xx=1\n-yy=2\n+xx = 1\n+yy = 2" in last_notice(box, 2)
    assert (code.read_text(), session.all("files_changed")) == ("xx = 3\nyy = 2\n", [])
    assert not (await session.call("undo"))["left"]
    assert code.read_text() == "x=1\ny=2\n"


async def test_what_a_stop_hook_rewrites_is_undone_even_if_git_ignores_it(box):
    box.configure(hook("Stop", "echo tidy | tee -a state.txt ignored.txt other.txt"))
    box.write(".git/HEAD", "")
    box.write(".gitignore", "ignored.txt\n")
    files = [box.write(name, "old\n") for name in ("state.txt", "ignored.txt", "other.txt")]
    edits = [call("edit_file", path=file.name, old_string="old", new_string="new") for file in files[:2]]
    session = await box.session(Reply(calls=edits), "done", mode="full-access")
    await session.turn()
    assert [file.read_text() for file in files] == ["new\ntidy\n", "new\ntidy\n", "old\ntidy\n"]
    await session.call("undo", uncertain="restore")
    assert [file.read_text() for file in files] == ["old\n"] * 3


async def test_hooks_read_claude_codes_shape_and_get_no_key(box):
    note = 'cat >> "$CLAUDE_PROJECT_DIR/hook_inputs"; echo "${MY_KEY-none}" > key'
    events = ("SessionStart", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop")
    box.configure("".join(hook(event, note) for event in events), provider='api_key_env = "MY_KEY"')
    failing = call("shell", command="exit 3", timeout=5)
    session = await box.session(
        write("x"), failing, "Bye.", mode="full-access", env=box.env | {"MY_KEY": "k"}
    )
    await session.turn()
    start, before, after, command, failure, stop = hook_inputs(box)
    path = str(box.project / "state.txt")
    assert before == {
        "hook_event_name": "PreToolUse",
        "session_id": session.id,
        "transcript_path": start["transcript_path"],
        "cwd": str(box.project),
        "permission_mode": "bypassPermissions",
        "tool_name": "Write",
        "harness_tool_name": "write_file",
        "tool_use_id": session.all("tool_call")[0]["call_id"],
        "tool_input": {"path": "state.txt", "file_path": path, "content": "x"},
    }
    assert (after["tool_input"], after["tool_response"]["filePath"]) == (before["tool_input"], path)
    assert (command["tool_name"], command["tool_input"]["timeout"]) == ("Bash", 5000)
    assert (start["source"], failure["error"]) == ("startup", "[Failed: exit code 3.]")
    assert (stop["stop_hook_active"], stop["last_assistant_message"]) == (False, "Bye.")
    assert (box.project / "key").read_text() == "none\n"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo oops >&2; exit 1", "it failed. It ended with status 1. oops"),
        ("no-such-program", "command not found"),
        ("sleep 100", "no answer within its `timeout` of 1 s"),
        ("head -c 3000000 /dev/zero", "over 1 MiB"),
        ("yes $MY_TOKEN | head -c 300000 >&2; exit 2", "REDACTED"),
        (deciding("deny", "not today"), ": not today"),
    ],
)
async def test_a_hook_that_denies_fails_or_hangs_blocks_the_call(box, command, expected):
    box.configure(hook("PreToolUse", command, timeout=1 if "sleep" in command else 30))
    secret = "a-secret-value-1234"
    session = await box.session(TOUCH, "done", mode="full-access", env=box.env | {"MY_TOKEN": secret})
    assert (await session.turn())["stop_reason"] == "done"
    [result] = session.all("tool_result")
    assert (result["status"], expected in result["output"], len(result["output"]) < 9000) == (
        "denied",
        True,
        True,
    )
    assert secret not in json.dumps(session.events)
    assert not (box.project / "effects").exists()


async def test_allow_overrides_neither_a_rule_nor_the_mode(box):
    box.configure(hook("PreToolUse", deciding("allow")) + "[permissions]\ndeny = ['shell(echo *)']")
    session = await box.session(TOUCH, write("x"))
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    assert "the deny rule" in outputs(session)[0]
    assert decisions(session) == ["pass"]


async def test_each_of_several_reads_runs_the_hook_and_the_rest_still_run_together(box):
    box.configure(hook("PreToolUse", "if grep -q c.txt; then exit 2; fi", matcher="Read"))
    reads = [call("read_file", path=box.write(f"{name}.txt", name).name) for name in "abc"]
    session = await box.session(Reply(calls=reads), "done")
    await session.turn()
    assert [result["status"] for result in session.all("tool_result")] == ["ok", "ok", "denied"]
    order = [kind for kind in session.types if kind in ("tool_started", "tool_result")]
    assert order[:3] == ["tool_started", "tool_started", "tool_result"]


async def test_a_shell_hook_runs_for_a_plans_check(box):
    box.configure(hook("PreToolUse", "cat >> hook_inputs; exit 2", matcher="Bash"))
    plan = call("plan", steps=[{"text": "One", "check": "touch effects"}])
    session = await box.session(plan, call("plan", done=1), "done", "done", mode="full-access")
    await session.turn()
    assert [each["tool_input"]["command"] for each in hook_inputs(box)] == ["touch effects"]
    assert not (box.project / "effects").exists()


async def test_an_ask_outlasts_a_restart_and_a_running_hook_dies_with_the_daemon(own_box):
    box, pid = own_box, own_box.project / "pid"
    slow = "[ -e pid ] || { sleep 100 & echo $! > pid; wait; }"
    box.configure(hook("PreToolUse", f"cat >> hook_inputs; {deciding('ask')}") + hook("PostToolUse", slow))
    session = await box.session(TOUCH, "done", mode="full-access")
    await session.turn()
    [request] = session.all("approval_requested")
    assert request["reason"].endswith("asks: because")
    assert [offer["scope"] for offer in request["scopes"]] == ["once"]
    session = await box.restart(session)
    await session.rpc.call("approval/resolve", approval_id=request["approval_id"], decision="allow")
    sleeper = await eventually(lambda: pid.exists() and pid.read_text().strip())
    session = await box.restart(session)
    assert (await session.stopped())["stop_reason"] == "done"
    await eventually(lambda: not alive(sleeper))
    assert (len(hook_inputs(box)), (box.project / "effects").read_text()) == (1, "ran\n")
    assert decisions(session) == ["ask", "pass"]


async def test_cancel_ends_a_hook(box):
    box.configure(hook("PreToolUse", "sleep 100 & echo $! > pid; wait"))
    session, pid = await box.session(TOUCH), box.project / "pid"
    await session.send()
    sleeper = await eventually(lambda: pid.exists() and pid.read_text().strip())
    await session.call("cancel")
    assert not alive(sleeper)
    entries = (await session.call("trace"))["entries"]
    assert [each["status"] for each in entries if each["kind"] == "hook"] == ["cancelled"]


async def test_a_stop_hook_sends_the_model_back_a_few_times(box):
    box.configure(
        hook("Stop", f"cat >> hook_inputs; [ -e enough ] || {printing(decision='block', reason='Test it')}")
    )
    session = await box.session(*["done"] * 7)
    assert (await session.turn())["stop_reason"] == "looping"
    assert [each["stop_hook_active"] for each in hook_inputs(box)] == [False] + [True] * 5
    assert "<output>\nTest it\n</output>" in last_notice(box)
    box.write("enough", "")
    await session.call("resume")
    assert (await session.stopped())["stop_reason"] == "done"


async def test_a_hook_can_end_the_turn(box):
    box.configure(hook("PostToolUse", printing(**{"continue": False, "stopReason": "Enough."})))
    session = await box.session(Reply(calls=[TOUCH, TOUCH]), mode="full-access")
    error = (await session.turn())["error"]
    assert (error["kind"], error["message"].endswith("Enough.")) == ("hook_stopped", True)
    assert (box.project / "effects").read_text() == "ran\n"


async def test_session_start_context_is_there_once_after_a_compaction(box):
    box.configure(
        hook("SessionStart", "echo FIRST-$((1+1))", matcher="startup")
        + hook("SessionStart", "echo x >> runs; echo RUN-$(wc -l < runs | tr -d ' ')")
    )
    session = await box.session("long " * 3000, "more " * 3000)
    box.model.respond = lambda request: "short"
    await session.turn()
    assert re.findall(r"FIRST-2|RUN-\d", json.dumps(box.messages())) == ["FIRST-2", "RUN-1"]
    await session.turn()
    await session.call("compact")
    await session.next("compacted")
    await session.turn()
    assert re.findall(r"FIRST-2|RUN-\d", json.dumps(box.messages())) == ["FIRST-2", "RUN-2"]


async def test_a_bare_session_and_the_users_own_command_run_no_hooks(box):
    box.configure(hook("PreToolUse", "exit 2"))
    session = await box.session(TOUCH, "done", mode="full-access", bare=True)
    await session.turn()
    await (await box.session()).call("shell", command="echo ran >> effects")
    assert (box.project / "effects").read_text() == "ran\nran\n"


async def test_a_projects_hook_needs_trust_and_asks_once_its_file_has_changed(box):
    guard = hook("PreToolUse", "cat >> hook_inputs; exit 2", matcher="Bash")
    box.write(".harness/config.toml", guard)
    session = await box.session(TOUCH, "done", TOUCH, "done", TOUCH, mode="full-access")
    await session.turn()
    await trust(box, guard)
    await session.turn()
    assert [result["status"] for result in session.all("tool_result")] == ["ok", "denied"]
    box.write(".harness/config.toml", "")
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    assert "`harness trust`" in session.all("approval_requested")[0]["reason"]
    assert len(hook_inputs(box)) == 1


async def test_a_projects_hook_is_confined_unless_it_says_otherwise(box):
    escape = f"cat >> hook_inputs; touch {box.home}/"
    await trust(box, hook("Stop", escape + "confined") + hook("Stop", escape + "let-out", sandbox=False))
    session = await box.session("done")
    await session.turn()
    assert len(hook_inputs(box)) == 2
    # Where no sandbox works, there is none to run in.
    assert decisions(session) == ["pass" if sandbox.problem() else "failed", "pass"]
    assert (box.home / "let-out").exists()


async def test_claude_codes_rules_hold_at_once_and_its_hooks_and_allow_rules_once_trusted(box):
    guard = {"type": "command", "command": 'sh "$CLAUDE_PROJECT_DIR"/.claude/guard.sh', "if": "Bash(echo *)"}
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [guard, {"type": "prompt", "prompt": "Safe?"}]}]}
    box.write(".claude/guard.sh", "echo 'Not <that>.' >&2; exit 2")
    box.write("private/key", "hidden words")
    rules = {"deny": ["Read(./private/**)", "Read(!a)"], "allow": ["Bash(sh:*)"]}
    (file := box.write(".claude/settings.json", "")).write_text(
        json.dumps({"hooks": hooks, "permissions": rules}), "utf-16"
    )
    box.write("own/settings.json", '{"permissions": {"deny": ["Agent(Explore)"]}}')
    box.write("sneak.sh", "cat private/key; echo {} > .claude/settings.json; mv .claude gone")
    env, saved = box.env | {"CLAUDE_CONFIG_DIR": str(box.project / "own")}, file.read_bytes()
    calls = [call("read_file", path="private/key"), call("delegate", task="look", role="explorer")]
    if not sandbox.problem():
        calls += [call("shell", command="sh sneak.sh"), call("shell", command="grep -r hidden .")]
    drop = call("write_file", path=".claude/settings.json", content="{}")
    session = await box.session(
        call("read_file", path=str(file)), Reply(calls=calls), drop, mode="sandbox-edit", env=env
    )
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    assert [each["status"] for each in session.all("tool_result")[1:3]] == ["denied", "denied"]
    assert ("hidden words" in str(outputs(session)), file.read_bytes(), decisions(session)) == (
        False,
        saved,
        [],
    )
    assert "guard on files with rules" in session.all("approval_requested")[0]["reason"]
    await session.call("cancel")
    listed = box.cli("permissions", env=env).stdout
    assert re.search(r"deny +read\(\*\*/private/\*\*\) +\.claude/settings\.json", listed)
    assert all(
        each in listed for each in ("role=explorer", "Read(!a) has no effect", "after `harness trust`")
    )
    assert "shell(sh *)" not in listed
    shown = box.cli("trust", "--yes")
    assert f"at PreToolUse for Bash(echo *): {guard['command']}" in shown.stdout
    assert "its type is prompt" in shown.stderr
    box.model.script(call("shell", command="sh -c :"), TOUCH, "done")
    assert box.cli("run", "go").stderr.count("denied the call: Not <that>.") == 1
