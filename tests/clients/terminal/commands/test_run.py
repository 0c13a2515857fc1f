import json
import os
import signal
import socket
import threading

import pytest

from support.box import alive, wait_for
from support.model_server import Fail, Reply, call
from support.site import Site
from support.terminal import Terminal

TOUCH = call("shell", command="echo ran >> effects")
ASK = "Allow? [y/n]"


def test_the_answer_goes_to_stdout_and_progress_to_stderr(box):
    box.model.script(Reply("Looking.", [call("list_files")]), "The answer.")
    done = box.cli("run", "what", "is", "here", stdin="piped é".encode("utf-16"))
    assert done.stdout == "The answer.\n"
    assert ("Looking." in done.stderr, "● List" in done.stderr) == (True, True)
    assert box.conversation()[0]["content"] == "what is here\n\npiped é"


def test_json_gives_the_events_alone_and_a_session_goes_on(box):
    box.model.script("one\u2028", "two")
    first = [json.loads(line) for line in box.cli("run", "--json", "a").stdout.splitlines()]
    assert [event["seq"] for event in first] == [1, 2, 3, 4, 5, 6, 7, 8]
    second = box.cli("run", "--json", "--session", first[0]["session_id"][:6], "b").stdout.splitlines()
    assert [json.loads(line)["seq"] for line in second] == [9, 10, 11, 12, 13]
    assert [message["content"] for message in box.conversation()] == ["a", "one\u2028", "b"]


def test_with_no_terminal_it_exits_3_and_the_turn_waits(box):
    box.model.script(TOUCH, "done")
    said = box.cli("run", "go", status=3).stderr
    (pending,) = box.json("approvals")
    prefix = pending["approval_id"][:8]
    assert f"harness approve {prefix}" in said
    assert "echo ran >> effects" in box.cli("approvals").stdout
    box.cli("approve", prefix)
    assert "already settled: allow" in box.cli("deny", prefix, status=1).stderr
    assert box.cli("attach").stdout == "done\n"
    assert (box.project / "effects").read_text() == "ran\n"


def test_wait_stays_for_an_answer_and_through_a_crash(own_box):
    own_box.model.script(TOUCH, "done")
    own_box.start()
    run = own_box.spawn("run", "--wait", "--json", "go")
    lines = []
    while not lines or json.loads(lines[-1])["type"] != "turn_paused":
        lines.append(run.stdout.readline())
    own_box.kill()
    own_box.cli("deny", own_box.json("approvals")[0]["approval_id"], "--reason", "not today")
    lines += run.communicate()[0].splitlines()
    assert run.returncode == 0
    assert [json.loads(line)["seq"] for line in lines] == list(range(1, len(lines) + 1))
    assert "not today" in own_box.messages()[-1]["content"]


def test_a_message_queued_behind_an_approval_says_so_and_then_follows_its_own_turn(box):
    box.model.script(TOUCH, "first", "second", "third")
    box.cli("run", "one", status=3)
    (pending,) = box.json("approvals")
    assert "harness approve" in box.cli("run", "--session", pending["session_id"], "two", status=3).stderr
    run = box.spawn("run", "--session", pending["session_id"], "--wait", "three")
    while "waits" not in run.stderr.readline():
        pass
    box.cli("approve", pending["approval_id"])
    assert run.communicate()[0] == "third\n"


def test_on_a_terminal_it_shows_the_diff_and_asks_even_with_piped_input(box):
    target, piped = box.write("a.txt", "old\n"), box.write("log", "context")
    box.model.script(
        Reply(calls=[call("edit_file", path="a.txt", old_string="old", new_string="new"), TOUCH]), "ok"
    )
    with piped.open() as stdin, Terminal(box, "run", "go", stdin=stdin) as terminal:
        terminal.expect("+new")
        terminal.answer(ASK, "yes but do NOT run that")
        terminal.answer(ASK, "y")
        terminal.answer(ASK, "n, use make")
        assert terminal.status() == 0
    assert (target.read_text(), (box.project / "effects").exists()) == ("new\n", False)
    assert "use make" in box.messages()[-1]["content"]


def test_keys_typed_ahead_do_not_answer_and_an_answer_elsewhere_clears_the_prompt(box):
    hold = threading.Event()
    box.model.script(Reply("thinking", [TOUCH], hold=hold), "finished")
    with Terminal(box, "run", "go") as terminal:
        terminal.expect("thin")
        terminal.type("y\n")
        terminal.expect("y\n")
        hold.set()
        terminal.expect(ASK)
        box.cli("deny", box.json("approvals")[0]["approval_id"])
        terminal.expect("denied by")
        assert terminal.status() == 0
    assert not (box.project / "effects").exists()


def test_each_prompt_follows_its_own_request_when_a_job_asks_meanwhile(box):
    with Site() as site:
        get = f"until test -e go; do sleep 0.01; done; curl -s --noproxy '' {site.url}"
        box.model.script(
            call("shell", command=get, background=True), TOUCH, Reply("", hold=threading.Event())
        )
        with Terminal(box, "run", "go") as terminal:
            terminal.answer(ASK, "y")
            terminal.expect(ASK)
            box.write("go", "")
            wait_for(lambda: len(box.json("approvals")) == 2)
            terminal.type("n\n")
            terminal.expect("denied")
            terminal.expect("Connect to: localhost")
            terminal.answer(ASK, "y")
            wait_for(lambda: site.requests)
    assert terminal.text.count("Connect to: localhost") == 1
    assert not (box.project / "effects").exists()


def test_attaching_while_an_approval_waits_shows_the_prompt(box):
    box.model.script(TOUCH, TOUCH, "finished")
    box.cli("run", "go", status=3)
    box.cli("approve", box.json("approvals")[0]["approval_id"])
    wait_for(lambda: box.json("approvals"))
    with Terminal(box, "attach", "--wait") as terminal:
        terminal.answer(ASK, "y")
        assert terminal.status() == 0
    assert terminal.text.count(ASK) == 1


def test_text_cannot_act_on_the_terminal_and_a_preview_hides_nothing(box):
    command = "echo safe\x1b[2K\r\u202e\u200b; " + "x" * 5000 + " end"
    box.model.script(Reply("hi \x1b]0;title\x07 \x9b2J", [call("shell", command=command)]))
    with Terminal(box, "run", "go \x1b[5m") as terminal:
        terminal.expect(ASK)
        terminal.type("\x04")
        assert terminal.status() == 3
    assert "echo safe\\x1b[2K\\r\\u202e\\u200b; " + "x" * 5000 + " end" in terminal.text
    for shown in (terminal.text, box.cli("approvals").stdout, box.cli("sessions").stdout):
        assert not set(shown) & set("\x1b\x07\x9b\r\u202e")
    assert "needs approval" in shown


def test_ctrl_c_cancels_the_turn_and_its_command(box):
    box.model.script(call("shell", command="echo $$ > pid; sleep 300"))
    run = box.spawn("run", "--mode", "full-access", "go")
    pid = wait_for(lambda: (box.project / "pid").exists() and (box.project / "pid").read_text().strip())
    run.send_signal(signal.SIGINT)
    run.communicate()
    assert (run.returncode, alive(pid), box.json("sessions")[0]["stop_reason"]) == (130, False, "cancelled")


def test_a_limit_exits_3_and_resume_goes_on(box):
    box.configure("limits.steps = 1")
    box.model.script(call("list_files"), "done")
    assert "limits.steps" in box.cli("run", "go", status=3).stderr
    assert box.cli("sessions", "resume", box.json("sessions")[0]["session_id"]).stdout == "done\n"


def test_no_key_pauses_with_the_way_out_and_keeps_the_message(box):
    box.configure(provider='api_key_env = "TEST_KEY"')
    box.model.script("done")
    said = box.cli("run", "my task", status=3).stderr
    assert ("TEST_KEY" in said, "harness login" in said) == (True, True)
    (info,) = box.json("sessions")
    assert box.cli("sessions", "resume", info["session_id"], env={"TEST_KEY": "k"}).stdout == "done\n"
    assert box.conversation() == [{"role": "user", "content": "my task"}]


def test_a_wrong_key_is_named_and_not_shown(box):
    box.configure(provider='api_key_env = "TEST_KEY"')
    box.model.script(Fail(401, "bad key sk-wrong-123"))
    said = box.cli("run", "go", env={"TEST_KEY": "sk-wrong-123"}, status=1).stderr
    assert (said.count("error:"), "harness login" in said, "sk-wrong-123" in said) == (1, True, False)


def test_a_dead_server_is_named(box):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}/v1"
        box.configure(f'providers.dead = {{ base_url = "{url}", retries = 0 }}')
        said = box.cli("run", "--model", "dead/m", "go", status=1).stderr
    assert (said.count("error:"), url in said) == (1, True)


def test_a_bad_setting_is_an_error_and_an_unknown_one_a_warning(box):
    box.configure('permissions.mode = "yolo"')
    said = box.cli("run", "go", status=1).stderr
    assert all(words in said for words in ("config.toml", "permissions.mode", "full-access"))
    box.configure("limits.step = 5")
    assert "limits.steps" in box.cli("run", "go", status=1).stderr
    box.configure("retention.day = 5")
    box.model.script("ok")
    assert "retention.days" in box.cli("run", "go").stderr


@pytest.mark.parametrize("args", [["run"], ["run", "--mode", "yolo", "x"], ["run", "--what"], ["nope"]])
def test_bad_flags_exit_2(box, args):
    box.cli(*args, status=2)
    assert box.json("sessions") == []


def test_input_past_the_limit_is_refused_and_leaves_no_session(box):
    assert "32 MiB" in box.cli("run", "go", stdin=b"x" * 33 * 1024 * 1024, status=1).stderr
    assert "32 MiB" in box.cli("run", "go", stdin=b"\x01" * 8 * 1024 * 1024, status=1).stderr
    assert "Image 1" in box.cli("run", "go", "--image", str(box.write("a.png", "text")), status=1).stderr
    assert box.json("sessions") == []


def test_ctrl_c_on_a_queued_message_withdraws_it_and_spares_the_turn_ahead(box):
    hold = threading.Event()
    box.model.script(Reply("first answer", hold=hold))
    first = box.spawn("run", "one")
    box.model.wait_for_requests(1)
    second = box.spawn("run", "--session", box.json("sessions")[0]["session_id"], "two")
    assert "waits" in second.stderr.readline()
    second.send_signal(signal.SIGINT)
    assert ("Withdrawn" in second.communicate()[1], second.returncode) == (True, 130)
    hold.set()
    assert (first.communicate()[0], len(box.model.requests)) == ("first answer\n", 1)


@pytest.mark.parametrize("where", ["prompt", "command"])
def test_a_command_approved_after_a_restart_has_its_variables(own_box, where):
    own_box.model.script(call("shell", command="echo ${TARGET:-production} > effects"), "ok")
    own_box.start()
    env = {"TARGET": "staging"}
    with Terminal(own_box, "run", "go", env=env) as terminal:
        terminal.expect(ASK)
        if where == "command":
            terminal.process.kill()
        own_box.stop()
        if where == "command":
            own_box.cli("approve", own_box.json("approvals")[0]["approval_id"], env=env)
        else:
            terminal.type("y\n")
        own_box.model.wait_for_requests(2)
    assert (own_box.project / "effects").read_text() == "staging\n"


def test_output_that_cannot_be_written_gives_a_message(box):
    with open(os.devnull) as unwritable:
        listing = box.spawn("sessions", "--json", stdout=unwritable)
        said = listing.communicate()[1]
    assert (listing.returncode, said.startswith("error: Cannot write"), said.count("\n")) == (1, True, 1)
