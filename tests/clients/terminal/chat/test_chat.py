import io
import os
import re
import signal
import subprocess
import threading
import time

import pytest
from PIL import Image

from harness_cli.chat.approval import QUIET_AFTER, QUIET_BEFORE
from harness_cli.chat.chat import PAGE_SIZE
from harness_cli.chat.key_encodings import DISABLE, ENABLE
from support.box import alive, wait_for
from support.checks_and_plans import planned_work
from support.model_server import Fail, Reply, call
from support.tmux import Tmux

TOUCH = call("shell", command="echo ran >> effects")
READY = "/help"


@pytest.fixture
def tmux(request):
    with Tmux(request.getfixturevalue("own_box" if "own_box" in request.fixturenames else "box")) as server:
        yield server


def session_id(box):
    return box.json("sessions")[0]["session_id"]


def test_two_terminals_share_a_session_and_an_answer_in_one_clears_the_other(box, tmux):
    box.write("AGENTS.md", "rules")
    box.model.script("first answer", TOUCH, "second answer")
    first = tmux.open(ready="instructions: AGENTS.md (5 B)")
    first.send("hello")
    first.expect("first answer")
    second = tmux.open("attach", session_id(box)[:6], ready="first answer")
    assert re.search(r"› hello \(owner, terminal \S+\)", second.text())
    first.expect("with terminal")
    second.send("do it")
    assert "› do it (owner, terminal" in first.expect("Allow?")
    assert (first.property("pane_title"), first.property("window_bell_flag")) == (
        "Approval needed: hello",
        "1",
    )
    late = tmux.open("--continue", ready="Allow?")
    assert "echo ran >> effects" in late.text()
    second.answer("y")
    for window in (first, late):
        assert "Allow?" not in window.expect("second answer")
        assert "allowed by owner (terminal" in window.text()
    assert (box.project / "effects").read_text() == "ran\n"


def test_keys_typed_ahead_or_within_a_word_never_answer(box, tmux):
    hold = threading.Event()
    box.model.script(Reply("wait", [TOUCH], hold=hold), "ok", "ok")
    window = tmux.open(ready=READY)
    window.send("go")
    window.expect("wa")
    window.type("y")
    window.expect("› y")
    hold.set()
    window.expect("Allow?")
    window.press("BSpace")
    time.sleep(0.7)
    window.type("you should not")
    window.expect("send or clear your text")
    time.sleep(2 * QUIET_AFTER)
    window.press("Enter")
    window.expect("steering: you should not")
    assert len(box.json("approvals")) == 1
    window.answer("r")
    window.send("use make")
    window.expect("denied")
    box.model.wait_for_requests(2)
    assert "use make" in box.messages(1)[-2]["content"]


def test_shift_tab_plans_and_arrows_enter_and_digits_answer_unless_held(box, tmux):
    (box.project.parent / "my lib").mkdir()
    writes = [call("write_file", path=path, content="x") for path in ("src/a", "src/b", "c", "d")]
    box.model.script(call("plan", steps=["Write them"]), *writes, "all written")
    window = tmux.open(ready=READY)
    window.send("/add-dir ../my\\ lib")
    window.expect("project +1")
    window.press("BTab", "BTab")
    window.send("go")
    window.expect("› 1  yes, and carry it out in sandbox-edit")
    window.expect("· plan ·")
    time.sleep(QUIET_BEFORE)
    window.press("Enter", "Enter", "Enter")
    window.expect("too soon")
    time.sleep(QUIET_BEFORE)
    window.press("Down")
    window.expect("› 2  yes, and ask before changes")
    window.press("Enter")
    window.expect("5  always in this folder, for the session: edit(src/**)")
    window.expect("· ask ·")
    time.sleep(QUIET_BEFORE)
    window.type("5")
    window.expect("? write_file c")
    # Passing sandbox-edit on the way to plan allows nothing.
    window.press("BTab", "BTab")
    assert "mode: sandbox-edit" not in window.expect("mode: plan", 2)
    window.press("BTab", "BTab")
    assert "allowed: the mode is now sandbox-edit" in window.expect("all written")
    assert [grant["rule"] for grant in box.json("permissions")["grants"]] == ["edit(src/**)"]
    box.model.script(call("plan", steps=["Write more"]), call("write_file", path="e", content="x"), "more")
    window.send("/mode read-only")
    window.expect("mode: read-only")
    window.send("/plan again")
    window.expect("2  yes, and stay in read-only")
    window.answer("1")
    window.expect("\nmore")
    assert (box.project / "e").exists()


def test_a_long_diff_is_paged_before_it_can_be_allowed_and_always_adds_the_rule(box, tmux):
    content = "".join(f"row {n}\n" for n in range(70))
    box.model.script(
        call("write_file", path="a", content=content), call("write_file", path="b", content="x"), "done"
    )
    window = tmux.open(ready=READY, rows=30)
    window.send("go")
    assert "yes, once" not in window.expect("52 more lines")
    window.press("Space")
    window.expect("34 more lines")
    window.press("End")
    text = window.expect("always in this session: edit(**)")
    assert all(f"{n + 1} +row {n}\n" in text for n in range(70))
    window.answer("2")
    assert "1 +x" in window.expect("done")


def test_a_restart_is_one_line_and_the_reply_comes_once(own_box, tmux):
    own_box.model.script(Reply("lost words", hold=threading.Event()), "whole answer")
    own_box.start()
    window = tmux.open(ready=READY)
    window.send("go")
    window.expect("lost")
    own_box.kill()
    own_box.start()
    text = window.expect("whole answer")
    assert (text.count("restarted"), "lost\n" in text, "warning" in text) == (1, False, False)


def test_esc_ends_the_command_and_gives_waiting_messages_back(box, tmux):
    box.model.script(call("shell", command="echo $$ > pid; echo started-$((1+1)); sleep 300"))
    window = tmux.open("--mode", "full-access", ready=READY)
    window.send("go")
    window.expect("started-2")
    window.send("wrong", "Tab")
    window.expect("queued: wrong")
    window.press("Up")
    window.expect("› wrong")
    window.press("C-c")
    window.send("later", "Tab")
    window.expect("queued: later")
    window.press("Escape")
    assert "Cancelled." in window.expect("› later")
    assert not alive((box.project / "pid").read_text().strip())


def test_a_paste_is_one_unit_and_a_pasted_image_is_sent(box, tmux, tmp_path):
    box.write("a.txt", "must not be attached")
    pasted = "".join(f"line {n} @a.txt\n" for n in range(40))
    Image.new("RGB", (4, 4)).save(tmp_path / "shot.png")
    (tmp_path / "wl-paste").write_text(f"#!/bin/sh\ncat {tmp_path}/shot.png")
    (tmp_path / "wl-copy").write_text(f"#!/bin/sh\ncat > {tmp_path}/copied")
    for program in tmp_path.glob("wl-*"):
        program.chmod(0o755)
    box.model.script("one", "two")
    window = tmux.open(ready=READY, env={"PATH": f"{tmp_path}:{os.defpath}", "WAYLAND_DISPLAY": "stand-in"})
    window.type("see ")
    window.paste(pasted)
    window.expect("see [paste #1: 40 lines]")
    window.press("BSpace")
    window.expect_gone("[paste")
    window.press("C-_")
    window.send("\x1b[27;2;13~many\x1b[13;2u\x1b[57376uthanks")
    window.expect("\none")
    assert box.conversation()[0]["content"] == f"see {pasted}\nmany\nthanks"
    window.paste("other\n" * 9 + "the end")
    window.press("C-v")
    window.expect("[paste #1: 10 lines][image #1]")
    window.press("C-o")
    window.expect("the end[image #1]")
    window.press("Enter")
    assert "attached: an image" in window.expect("\ntwo")
    assert b"data:image/png" in box.model.requests[1].raw
    window.send("/copy 2")
    window.expect("Copied 1 line")
    assert (tmp_path / "copied").read_text() == "one"


def test_a_pasted_or_recalled_text_neither_runs_nor_answers(box, tmux):
    box.model.script("one", "two", "three", TOUCH)
    window = tmux.open(ready=READY)
    window.paste("!touch pasted\n" + "more\n" * 10)
    window.press("Enter")
    window.expect("\none")
    window.press("Up", "Enter")
    window.expect("\ntwo")
    window.paste("!touch pasted")
    window.press("Enter")
    window.expect("\nthree")
    window.send("3")
    window.expect("Allow?")
    time.sleep(0.7)
    window.press("C-p")
    window.expect("› 3", 2)
    time.sleep(2 * QUIET_AFTER)
    assert (len(box.json("approvals")), list(box.project.iterdir())) == (1, [])


def test_an_interruption_keeps_what_was_shown_and_a_draft_outlives_the_window(box, tmux):
    box.model.script(Reply("```\n" + "".join(f"code {n}\n" for n in range(200)), hold=threading.Event()))
    window = tmux.open(ready=READY)
    window.send("!echo kept-$((1+1)); sleep 300")
    window.expect("kept-2")
    window.press("Escape")
    assert "kept-2" in window.expect("[Interrupted.]")
    window.send("go")
    window.expect("code 99")
    window.press("Escape")
    assert "code 0\n" in window.expect("  Cancelled.")
    window.type("my unsent draft")
    window.expect("my unsent draft")
    window.tmux("kill-session")
    wait_for(lambda: "my unsent draft" in (box.home / "history").read_text())


def test_markdown_streams_and_survives_a_resize(box, tmux):
    hold = threading.Event()
    reply = "# Title\n\nSome **bold** 日本語 <b>\n\n"
    reply += "```python\ndef f():\n    pass\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"
    box.model.script(Reply(reply + "word " * 30 + "end", thinking="private thoughts", hold=hold))
    window = tmux.open(ready=READY)
    window.send("go")
    window.expect("def f():")
    window.tmux("resize-window", "-x", "50")
    window.type("typing on")
    window.expect("typing on")
    hold.set()
    window.expect("\nend")
    text = window.expect_gone("esc interrupts")
    for once in ("\nTitle\n", "Some bold 日本語 <b>", "def f():\n    pass", "1  2", "typing on", "test/m"):
        assert text.count(once) == 1, once
    assert max(len(line) for line in text.split("\n") if "word" in line) < 50
    assert "private thoughts" not in text
    assert re.search(r"\x1b\[[\d;]*mdef", window.text("-e"))
    window.press("C-o")
    window.expect("private thoughts")


def test_escape_codes_in_any_text_never_reach_the_terminal(box, tmux):
    hostile = "\x1b]2;PWNED\x07\x1b[2J\x1b[41m\x9b41m &#x202e;"
    box.write("f", hostile)
    (box.project / f"name{hostile}").touch()
    calls = [
        call("read_file", path="f"),
        call("list_files"),
        call("write_file", path=f"x{hostile}", content=hostile),
    ]
    box.model.script(
        Reply(f"{hostile}\n\n```{hostile}\n{hostile}\n```", calls, thinking=hostile), Fail(400, hostile)
    )
    window = tmux.open("--mode", "full-access", ready=READY, env={"NO_COLOR": "1"})
    raw = box.project.parent / "raw"
    window.tmux("pipe-pane", f"cat > {raw}")
    window.paste(hostile)
    window.press("Enter")
    window.expect("error:")
    window.press("C-o")
    window.expect("q closes")
    window.press("q")
    window.expect_gone("q closes")
    window.send("/diff")
    window.expect("new file mode")
    window.type("@name")
    window.expect(" name\\x1b")
    window.press("C-c", "C-d")
    wait_for(lambda: "status 0" in raw.read_text())
    written = raw.read_text()
    assert not any(code in written for code in ("\x1b]2;PWNED", "\x1b[2J", "\x1b[41m", "\x9b", "\u202e"))
    assert not re.search(r"\x1b\[(\d+;)*3[1-7](;\d+)*m", written)


def test_files_images_and_the_users_own_commands_reach_the_model(box, tmux):
    box.write("src/deep/prices.py", "THE CONTENT")
    png = io.BytesIO()
    Image.new("RGB", (4, 4)).save(png, "PNG")
    (box.project / "my shot.png").write_bytes(png.getvalue())
    box.model.script("seen")
    window = tmux.open(ready=READY)
    window.send("!echo out-$((2+2))")
    window.expect("  out-4")
    window.type("ask @nobody about @sdpri")
    window.expect(" src/deep/prices.py")
    window.press("Tab")
    window.paste(str(box.write("my notes", "dropped")).replace(" ", "\\ "))
    window.send("'my shot.png'")
    assert "attached: src/deep/prices.py, my notes, an image" in window.expect("seen")
    assert all(part in box.model.requests[0].raw for part in (b"THE CONTENT", b"data:image/png", b"out-4"))


def test_history_search_and_the_editor(box, tmux):
    box.model.respond = lambda request: f"reply {len(box.model.requests)}"
    entries = {str(box.project): "from here", "/elsewhere": "from another project"}
    history = (f'# {{"project": "{project}"}}\n+{text}\n' for project, text in entries.items())
    (box.home / "history").write_text("".join(history))
    window = tmux.open(ready=READY, env={"EDITOR": "sed -i s/apples/pears/"})
    window.press("Up")
    window.expect("› from here")
    window.press("C-u")
    # The window would cut the last word of this draft in two.
    window.type("word " * 18 + "unbreakable")
    window.until(lambda _: "\n  unbreakable" in window.tmux("capture-pane", "-p"), "the word on its own row")
    window.press("C-u")
    for number, text in enumerate(["about apples", "something else"], 1):
        window.send(text)
        window.expect(f"reply {number}")
    window.press("C-r")
    window.send("apple")
    window.expect("› about apples", 2)
    window.press("C-g")
    window.expect("› about pears")
    window.press("Enter")
    window.expect("reply 3")
    assert box.messages()[-1]["content"] == "about pears"


def test_a_saved_skill_shows_its_files_and_joins_the_menu(box, tmux):
    box.write("greet.sh", "echo hi\n")
    save = call("skill", name="greet", description="Say hello", text="Greet $1.", scripts=["greet.sh"])
    box.write(".claude/commands/jobs.md", "List vacancies")
    box.model.script(save, "saved it", "greeted", "listed")
    window = tmux.open(ready=READY)
    window.send("save that")
    window.expect("greet/scripts/greet.sh")
    window.answer("y")
    window.expect("saved it")
    window.type("/gre")
    window.expect("/greet  Say hello")
    window.send("et Ada")
    window.expect("greeted")
    assert any(each["content"].endswith("Greet Ada.") for each in box.messages()[-2:])
    window.type("/jo")
    window.expect("/skill:jobs  List vacancies")
    window.press("BSpace", "BSpace")
    window.send("skill:jobs")
    window.expect("listed")


def test_the_commands(box, tmux):
    box.configure("# my comment", provider="prices = { input = 1, output = 1 }")
    rules, target = box.write("AGENTS.md", "old rules"), box.write("a.txt", "one\n")
    box.model.models = ["m", "bigger"]
    box.model.script(call("edit_file", path="a.txt", old_string="one", new_string="two"), "edited", "NOTES")
    box.cli("memory", "add", "style", stdin=b"old habit")
    window = tmux.open(ready=READY, env={"EDITOR": "sed -i s/old/new/"})
    window.expect("memory: 1 note")
    steps = [
        ("/mode sandbox-edit", "mode: sandbox-edit"),
        ("change it", "edited"),
        ("/diff", "\na.txt\n    1 -one"),
        ("/diff a.txt", "/diff takes `last`"),
        ("/undo", "restored a.txt"),
        ("/redo", "Redone"),
        ("/cost", "tokens in"),
        ("/trace", "2 steps, 1 call in"),
        ("/context", "tool output"),
        ("/compact", "compacted: "),
        ("/model", "› test/m (current)"),
        ("big", "model: test/bigger"),
        ("/rename My work", "title: My work"),
        ("/export out.md", "Saved out.md"),
        ("/export out.md", "File exists"),
        ("/permissions", "No rules"),
        ("/permissions add", "write revoke GRANT"),
        ("/instructions 0000000019", "Give a number"),
        ("/instructions", "1  AGENTS.md"),
        ("/instructions 1", "AGENTS.md changed"),
        ("/instructions reload", "Reloaded"),
        ("/settings instructions.max_bytes 1000", "instructions.max_bytes = 1000"),
        ("/memory show style", "old habit"),
        ("/memory edit style", "Saved style"),
        ("/memory", "new habit"),
        ("/memory search habits", "note style"),
        ("/memory delete style", "Deleted style"),
        ("/help", "propose checks · anything"),
        ("/fork", "This is a copy"),
        ("/new", "new session ·"),
        ("/status", "Model     test/bigger\nMode      sandbox-edit"),
        ("/mode", "› sandbox-edit"),
        ("ask", "mode: ask"),
        ("/usage", "30 days"),
        ("/skills", "There are no skills"),
        ("/config limits.steps", "limits.steps = "),
        ("/clear", "new session ·"),
        ("/resume", "My work ·"),
        ("work", "Harness  My work"),
        ("/undone", "Did you mean /undo?"),
        # Ctrl-U clears the command that has come back.
        ("\x15/approvals", "Use /mode"),
    ]
    for typed, shown in steps:
        before = window.text().count(shown)
        window.send(typed)
        window.expect(shown, before + 1)
    assert (target.read_text(), rules.read_text()) == ("two\n", "new rules")
    assert "```diff\n--- a/a.txt" in (box.project / "out.md").read_text()
    assert "# my comment" in (box.home / "config.toml").read_text()
    assert len(box.json("sessions")) == 2


@pytest.mark.parametrize("exists", [False, True])
def test_init_asks_before_it_changes_an_agents_file_in_any_mode(box, tmux, exists):
    box.configure('permissions.allow = ["edit(**)"]')
    if exists:
        box.write("AGENTS.md", "mine\n")
    box.model.script(call("write_file", path="AGENTS.md", content="generated\n"), "written")
    window = tmux.open("--mode", "full-access", ready=READY)
    window.send("/init")
    if exists:
        assert "1 -mine" in window.expect("Allow?")
        window.answer("n")
    window.expect("\nwritten")
    assert (box.project / "AGENTS.md").read_text() == ("mine\n" if exists else "generated\n")


@pytest.mark.parametrize("how", ["keys", "signal"])
def test_leaving_keeps_the_turn_going_and_the_terminal_sane(box, tmux, how):
    hold = threading.Event()
    box.model.script(Reply("slow answer", hold=hold))
    window = tmux.open("go on", ready="slow")
    raw = box.project.parent / "raw"
    window.tmux("pipe-pane", f"cat > {raw}")
    if how == "keys":
        # Ctrl-C, as a terminal sends it once the chat has asked for the kitty protocol.
        window.type("\x1b[99;5u" * 2)
    else:
        child = subprocess.run(
            ["pgrep", "-P", window.property("pane_pid")], capture_output=True, text=True
        ).stdout
        os.kill(int(child), signal.SIGTERM)
    assert f"The turn goes on. To come back: harness attach {session_id(box)[:8]}" in window.expect(
        "status 0 sane"
    )
    assert window.property("cursor_flag") == "1"
    wait_for(lambda: "status 0" in raw.read_text())
    assert DISABLE in raw.read_text().rpartition(ENABLE)[2]
    hold.set()
    box.model.script("done")
    box.cli("run", "--no-folder", "later, but in no project")
    picker = tmux.open("attach" if how == "keys" else "--resume", ready="go on · project")
    picker.press("Enter")
    picker.expect("slow answer")


def test_an_unused_session_is_not_kept_and_a_bad_id_is_named(box, tmux):
    window = tmux.open(ready=READY)
    window.send("/exit")
    window.expect("status 0 sane")
    assert box.json("sessions") == []
    assert "harness sessions" in tmux.open("attach", "zzz", ready="status 1 sane").text()


def test_a_late_terminal_gets_the_tail_and_older_pages_on_demand(box, tmux):
    box.model.script(*(Reply(f"step-{n}.", [call("list_files")]) for n in range(30)), "the end")
    box.cli("run", "go")
    window = tmux.open("--continue", ready="the end")
    assert "step-0." not in window.text()
    window.send("/older")
    window.expect("step-0.")


def test_a_message_at_the_edge_of_a_page_is_shown_with_the_older_one(box, tmux):
    box.model.script(*[call("list_files")] * 14, "the end")
    box.cli("run", "the first words")
    events = box.cli("sessions", "show", session_id(box), "--json").stdout.splitlines()
    after = len(events) - next(n for n, line in enumerate(events) if "message_delivered" in line)
    for number in range(PAGE_SIZE - after):
        box.cli("sessions", "rename", session_id(box), f"title {number}")
    window = tmux.open("--continue", ready="the end")
    assert "› the first words" not in window.text()
    window.send("/older")
    assert "› the first words" in window.expect("back to now")


def test_a_retry_counts_down(box, tmux):
    box.model.script(Fail(503, "busy", {"retry-after": "60"}))
    window = tmux.open(ready=READY)
    window.send("go")
    first = re.search(r"trying again in \d+s", window.expect("trying again in"))[0]
    assert "trying again in" in window.expect_gone(first)


def test_the_tour_plays_in_the_chat_and_follows_the_answers(box, tmux):
    window = tmux.open("tour", ready=READY)
    window.press("Enter")
    for number, key in enumerate("ynyy", 1):
        window.expect("\n? ", number)
        window.expect("no, and say why")
        time.sleep(0.7)
        window.type(key)
    window.expect("the bug is still there. You allowed the deletion")
    window.send("and now?")
    window.expect("That is all of my script")
    window.press("C-d")
    window.expect("status 0 sane")


def test_the_shell_completes_commands(box):
    assert "_HARNESS_COMPLETE" in box.cli("completion", "bash").stdout
    env = {"_HARNESS_COMPLETE": "bash_complete", "COMP_WORDS": "harness appr", "COMP_CWORD": "1"}
    assert box.cli(env=env).stdout.split() == ["plain,approvals", "plain,approve"]


def test_a_question_a_plan_and_checks_show_in_the_chat(box, tmux):
    box.model.script(*planned_work(box), call("question", text="And a name?"), "Named.")
    window = tmux.open(ready=READY)
    window.send("go")
    window.expect("2  Files")
    window.answer("2")
    shown = window.expect("✓ verified")
    for line in (
        "answered: Files",
        "☐ 2. Tell the user",
        "✗ check tests failed",
        "Error: it is not good",
        "☑ 1.",
        "says: All tidy",
    ):
        assert line in shown
    window.send("more")
    window.expect("write your own")
    window.answer("r")
    window.expect("Enter sends it")
    window.send("my own words")
    window.expect("Named.")
    assert box.messages()[-1]["content"] == "The user answered: my own words"
