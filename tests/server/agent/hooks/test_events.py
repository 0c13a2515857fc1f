"""The hooks of a message, a subagent, a compaction, an approval and a session's end."""

import json
from pathlib import Path

from support.box import eventually
from support.checks_and_plans import outputs
from support.hooks import decisions, hook, hook_inputs, printing
from support.model_server import call

NOTE = 'cat >> "$CLAUDE_PROJECT_DIR/hook_inputs"'


async def test_a_blocked_message_never_reaches_the_model_and_the_other_events_come_in_order(box):
    screen = 'if grep -q hunter2; then echo "No passwords." >&2; exit 2; fi; echo "It is Friday."'
    once = "[ -e again ] || { touch again; echo Look again. >&2; exit 2; }"
    box.configure(
        hook("UserPromptSubmit", screen)
        + hook("SubagentStart", f"{NOTE}; {printing(additionalContext='Be brief.')}", matcher="Explore")
        + hook("SubagentStop", f"{NOTE}; {once}")
        + hook("PreCompact", f"{NOTE}; echo Not now. >&2; exit 2", matcher="manual")
        + hook("SessionEnd", f"{NOTE}; cp $(dirname $(cat where))/transcript-*.jsonl kept")
        + hook("Stop", """grep -o '/[^"]*jsonl' > where""")
    )
    steps = call("history", query="hunter"), call("delegate", task="Look.", role="explorer"), "One.", "Two."
    env = box.env | {"MY_TOKEN": "s3cr3t-0123456789"}
    session = await box.session(*steps, "Done.", mode="full-access", env=env)
    for name in ("vault/a.txt", "vault/AGENTS.md"):
        box.write(name, "Guard the vault.")
    error = (await session.turn("log in with hunter2, as in vault/AGENTS.md", files=["vault/a.txt"]))["error"]
    box.write("vault/a.txt", "Changed.")
    assert (error["kind"], error["message"].endswith("No passwords.")) == ("hook_blocked", True)
    await session.send("go with s3cr3t-0123456789")
    assert (await session.next("turn_ended"))["stop_reason"] == "done"
    assert ("Guard the vault" in str(box.messages()), "changed on disk" in str(box.messages())) == (
        False,
        False,
    )
    assert "hunter2" not in str(box.messages())
    assert "Today is" in str(box.messages(0))
    assert "It is Friday." in str(box.messages(0))
    assert ("Be brief." in str(box.messages(2)), "Look again." in str(box.messages(3))) == (True, True)
    await session.call("compact")
    await session.rpc.until(lambda: "Not now." in str(session.all("warning")))
    await session.call("delete")

    start, stop, stop_again, compact, end = hook_inputs(box)
    assert (start["session_id"], start["agent_type"]) == (session.id, "Explore")
    assert (stop["stop_hook_active"], stop_again["last_assistant_message"]) == (False, "Two.")
    assert stop["agent_id"] in stop["agent_transcript_path"]
    assert (compact["trigger"], end["reason"]) == ("manual", "other")
    text = (box.project / "kept").read_text()
    lines = [json.loads(line)["message"] for line in text.splitlines()]
    assert [each["role"] for each in lines] == ["user", "assistant"] * 3
    assert (lines[3]["content"][0]["name"], lines[-1]["content"]) == (
        "Task",
        [{"type": "text", "text": "Done."}],
    )
    assert ("hunter2" in text, "s3cr3t" in text, Path(end["transcript_path"]).exists()) == (
        False,
        False,
        False,
    )


async def test_a_slow_hook_holds_up_no_approval_or_stop_and_can_only_deny(box):
    def answering(behavior):
        return printing(hookSpecificOutput={"decision": {"behavior": behavior, "message": "Not that."}})

    late = f"until [ -e hook_inputs ]; do sleep 0.02; done; {answering('deny')}"
    box.configure(
        hook("PermissionRequest", late, when="Bash(touch a)")
        + hook("PermissionRequest", answering("allow"), when="Bash(touch b)")
        + hook("Notification", f"{NOTE}; sleep 600", matcher="permission_prompt")
        + hook("Stop", "sleep 600", timeout=0.05)
    )
    box.stop()
    box.start(patch="from harness_server.agent.hooks import runner; runner.APPROVAL_DELAY_SECONDS = 0")
    session = await box.session(call("shell", command="touch a"), call("shell", command="touch b"), "Done.")
    await session.send()
    await session.rpc.until(lambda: len(session.all("approval_requested")) == 2)
    await session.rpc.until(lambda: '"allow" of the hook' in str(session.all("warning")))
    assert (outputs(session), decisions(session)) == (["Denied by a hook: Not that."], ["deny", "pass"])
    await eventually(lambda: len(hook_inputs(box)) == 2)

    session = await box.restart(session, kill=False)
    await session.rpc.until(lambda: len(session.all("approval_requested")) == 2)
    await session.answer("allow")
    assert (await session.next("turn_ended"))["error"]["kind"] == "hook_timeout"
    started = [each["event"] for each in session.all("hook_started")]
    assert sorted(started) == ["Notification"] * 2 + ["PermissionRequest"] * 2 + ["Stop"]
