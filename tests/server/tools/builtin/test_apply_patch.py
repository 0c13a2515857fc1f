import codecs
import json
import os
import stat

import pytest

from harness_server.agent.patch_in_shell import unwrap_call
from harness_server.providers.conversation import Call
from harness_server.redaction import Redactor
from harness_server.tools.builtin import TOOLS, apply_patch
from harness_server.tools.tool import ToolError
from support.box import eventually
from support.checks_and_plans import outputs
from support.model_server import Reply, call, sse

TWO = "class A:\n    def f():\n        x\nclass B:\n    def f():\n        x\n"
UTF16 = codecs.BOM_UTF16_LE


def patch(*sections):
    return "\n".join(["*** Begin Patch", *sections, "*** End Patch"])


def planned(caller, *sections):
    versions = TOOLS["apply_patch"].versions(apply_patch.Arguments(patch(*sections)), caller.context())
    return {os.path.relpath(path, caller.folder): after for path, (_, after) in versions.items()}


def refusal(caller, text):
    with pytest.raises(ToolError) as raised:
        _ = caller.access("apply_patch", patch=text), caller.propose("apply_patch", patch=text)
    return str(raised.value)


def test_chunks_land_in_their_place_and_every_other_byte_stays(caller):
    for before, chunks, after in [
        ("a\nb\nc\n", "@@\n a\n-b\n+B\n c", "a\nB\nc\n"),
        ("a\r\nb\nc\r\n", "-a\n+A\n+A\n b\n+B", "A\r\nA\r\nb\nB\nc\r\n"),
        ("a\rb\r", "-b\n+B\n+C", "a\rB\rC\r"),
        ("a\r\nb", " b\n+c", "a\r\nb\r\nc"),
        ("", "+a", "a\n"),
        ("a\n\nb\n", " a\n\n-b\n+B\n", "a\n\nB\n"),
        ("a\nb\n", "-b\n+B\n ", "a\nB\n"),
        ("x\ny\nx\n", "-x\n+z\n*** End of File", "x\ny\nz\n"),
        ("a\nb\n", "@@ a\n+between", "a\nbetween\nb\n"),
        ("a\nb\n", "@@\n+last\n@@\n-a\n+A", "A\nb\nlast\n"),
        ("a\nb\n", "@@\n-b\n+B\n@@ -1,1 +1,1 @@\n-a\n+A", "A\nB\n"),
        ("x\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n2\n"),
        ("x\ny\nx\n", "@@\n-x\n+1\n@@\n-y\n+2", "1\n2\nx\n"),
        (TWO, "@@ class A:\n-        x\n+y", TWO.replace("        x", "y", 1)),
        ("x \nx\n", "-x\n+y", "x \ny\n"),
        ("  \u201cq\u201d \nb\n", ' "q"\n-b\n+B', "  \u201cq\u201d \nB\n"),
        ("*** End Patch\nb\n", " *** End Patch\n-b\n+\x0c", "*** End Patch\n\x0c\n"),
        (TWO, "@@ class B\n@@ def f():\n-        x\n+        y", TWO[:-2] + "y\n"),
        ("x\nA\nx\nx\n", "@@ A\n A\n-x\n+y\n@@ A\n-x\n+z", "x\nA\ny\nz\n"),
        (codecs.BOM_UTF8 + b"a\n", "-a\n+\u00e9", codecs.BOM_UTF8 + "\u00e9\n".encode()),
        (UTF16 + "a\r\n".encode("utf-16-le"), " a\n+b", UTF16 + "a\r\nb\r\n".encode("utf-16-le")),
        (b"caf\xe9 1\n\xe8\xe9\n", "-caf\ufffd 1\n+caf\ufffd 2\n \ufffd\ufffd", b"caf\xe9 2\n\xe8\xe9\n"),
    ]:  # fmt: skip
        caller.put("f", before)
        expected = after.encode() if isinstance(after, str) else after
        assert planned(caller, "*** Update File: f", chunks) == {"f": expected}, chunks


def test_each_section_sees_those_before_it(caller):
    caller.put("a", "1\r\n")
    caller.put("b", "2\n")
    assert planned(caller, "*** Delete File: a", "*** Add File: a\n+x\n\n+y\n") == {"a": b"x\r\n\r\ny\r\n"}
    moves = [f"*** Update File: {old}\n*** Move to: {new}" for old, new in ("at", "ba", "tb")]
    assert planned(caller, *moves, "*** Update File: a\n-2\n+3") == {"a": b"3\n", "b": b"1\r\n"}
    assert (
        "+++ /outside\n" in caller.propose("apply_patch", patch=patch("*** Add File: /outside")).preview.text
    )
    shown = caller.propose("apply_patch", patch=patch(moves[0], "*** Delete File: b"))
    assert shown.title == "Change 2 files"
    assert shown.preview.text == "--- a/a\n+++ b/t\n--- a/b\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-2\n"


def test_a_refusal_says_how_to_fix_the_patch(caller):
    caller.put("a", TWO)
    caller.put("latin", b"caf\xe9\n")
    caller.put("binary", b"\0")
    caller.seen[str(caller.put("stale", "x\n"))] = "other"
    (caller.folder / "link").symlink_to("a")
    for section, advice in [
        ("*** Add File: a\n+x", "a exists already"),
        ("*** Update File: a\n*** Move to: latin", "latin exists already"),
        ("*** Add File: n\n+x\n*** Add File: n/m\n+x", "cannot both be files"),
        ("*** Add File: n\nx", "line 3 of the patch"),
        ("*** Add File: n/", "folder"),
        ("*** Update File: a\n class A:", "changes nothing"),
        ("*** Update File: a\n-class Bee:\n+y", "Copy from it exactly:\n4\tclass B:"),
        ("*** Update File: a\n@@ class C\n-        x", "No line has 'class C'"),
        ("*** Update File: a\n-        x\n+y", "both at line 3 and at line 6"),
        ("*** Update File: a\n@@ def f():\n-        x\n+y", "both at line 3 and at line 6"),
        ("*** Update File: a\n@@ def f\n+y", "both at line 3 and at line 6"),
        ("*** Update File: a\n@@ class C\n+y", "No line has 'class C'"),
        ("*** Update File: a\n@@ class B\n-class A:", "at line 1, above"),
        ("*** Update File: a\n-class A:\n@@\n-class A:\n+y", "overlaps"),
        ("*** Update File: a\n-nothing\n*** Delete File: gone", "read_file now.\ngone does not exist"),
        ("*** Delete File: a\n*** Update File: a\n+x", "earlier in the patch"),
        ("*** Delete File: link", "symbolic link"),
        ("*** Update File: stale\n-x", "changed since you last saw it"),
        ("*** Update File: latin\n+\u00e9", "not UTF-8"),
        ("*** Update File: binary\n+x", "binary"),
        ("--- a/a", "start each file with"),
    ]:
        assert advice in refusal(caller, patch(section)), section
    assert "no end" in refusal(caller, "*** Begin Patch\n*** Add File: n\n+cut o")


def test_a_hidden_secret_can_be_context_and_nothing_else(caller):
    caller.redactor = Redactor({"API_KEY": "hunter2-hunter2-hunter2"})
    caller.put("f", "key = hunter2-hunter2-hunter2\nx\n")
    hidden = caller.redactor.redact("key = hunter2-hunter2-hunter2")
    assert planned(caller, f"*** Update File: f\n {hidden}\n-x") == {"f": b"key = hunter2-hunter2-hunter2\n"}
    for chunk in f"-{hidden}", f"+{hidden}", f"-{hidden}y":
        error = refusal(caller, patch("*** Update File: f", chunk))
        assert "hunter2" not in error
        assert "secret" in error or hidden in error


def test_a_patch_in_a_command_is_unwrapped_only_if_that_is_all_the_command_does():
    text = patch("*** Add File: a\n+$x's")

    def unwrapped(command, offered=("apply_patch",), **more):
        found = unwrap_call(Call("1", "shell", {"command": command, **more}), offered)
        return found.tool, found.fault is None and found.arguments.get("patch")

    assert unwrapped(f"apply_patch <<'EOF'\n{text}\nEOF\n") == ("apply_patch", text)
    assert unwrapped(f'applypatch "{text}"') == ("apply_patch", text)
    moved = text.replace(": a", ": top/my dir/a")
    assert unwrapped(f"cd 'my dir' && apply_patch <<P\n{text}\nP", cwd="top") == ("apply_patch", moved)
    assert unwrapped(f"apply_patch <<EOF\n{text}\nEOF\nmake") == ("apply_patch", False)
    assert unwrapped(f"cat <<EOF\napply_patch <<P\n{text}\nEOF") == ("shell", None)
    assert unwrapped(f"apply_patch <<EOF\n{text}\nEOF", offered=()) == ("shell", None)


def freeform(text):
    thought = {"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed", "summary": []}
    item = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "c1", "name": "apply_patch", "input": text}
    return sse({"type": "response.completed", "response": {"output": [thought, item]}})


def files(box):
    found = (path for path in box.project.rglob("*") if path.is_file())
    return {str(path.relative_to(box.project)): path.read_text() for path in found}


async def test_one_approval_then_hooks_checks_and_undo_for_each_file_and_history_fits_any_format(
    box, tmp_path
):
    log = tmp_path / "hooks"
    hooks = "".join(
        f"[[hooks]]\nevent = '{event}ToolUse'\nmatcher = 'Edit|Write'\n"
        f"sandbox = false\ncommand = 'cat >> {log}'\n"
        for event in ("Pre", "Post")
    )
    chat = f"[providers.chat]\napi = 'chat'\nbase_url = '{box.model.url}'\n"
    box.configure(
        f"[[checks]]\nname = 'c'\ncommand = 'true'\npaths = ['new/*']\n{hooks}{chat}", api="responses"
    )
    box.write("run.sh", "old\n").chmod(0o755)
    box.write("gone", "x\n")
    box.write("sub/AGENTS.md", "Mind the gap.")
    (tmp_path / "twin").hardlink_to(box.write("sub/a.py", "x = 1\n"))
    before = files(box)
    text = patch(
        "*** Update File: run.sh\n*** Move to: new/run.sh\n-old\n+new",
        "*** Delete File: gone\n*** Update File: sub/a.py\n-x = 1\n+x = (",
    )
    session = await box.session(freeform(text), "done", "again", model="test/gpt-5.1", mode="ask")
    await session.turn()
    (request,) = session.all("approval_requested")
    assert (request["title"], request["scopes"][1]["rule"]) == ("Change 3 files", "edit(**)")
    sides = await session.call("versions", approval_id=request["approval_id"], path=str(box.project / "gone"))
    assert (sides["before"], sides["after"], files(box)) == ("x\n", None, before)
    await session.answer("allow")
    assert (await session.stopped())["verdict"] == "verified"
    summary, warning = outputs(session)[0].split("\n")
    assert summary == "Applied the patch: D run.sh, A new/run.sh, D gone, M sub/a.py"
    assert warning.startswith("sub/a.py: Warning")
    assert files(box) == {"new/run.sh": "new\n", "sub/a.py": "x = (\n", "sub/AGENTS.md": "Mind the gap."}
    assert stat.S_IMODE((box.project / "new/run.sh").stat().st_mode) == 0o755
    assert (tmp_path / "twin").read_text() == "x = (\n"
    seen = [json.loads(line) for line in log.read_text().splitlines()]
    named = [
        (each["tool_name"], os.path.relpath(each["tool_input"]["file_path"], box.project)) for each in seen
    ]
    written = [("Write", "new/run.sh"), ("Edit", "sub/a.py")]
    assert named == [("Edit", "run.sh"), written[0], ("Edit", "gone"), written[1], *written]

    sent = box.model.requests[-1].body
    tools = {tool["name"]: tool["type"] for tool in sent["tools"]}
    assert tools["apply_patch"] == "custom"
    assert not tools.keys() & {"edit_file", "write_file"}
    assert "edit_file" not in json.dumps([sent["instructions"], sent["tools"]])
    made, result = (item for item in sent["input"] if item.get("call_id") == "c1")
    assert (made["id"], made["input"], result["type"]) == ("ctc_1", text, "custom_tool_call_output")
    assert "Mind the gap." in json.dumps(sent["input"])

    await session.call("undo")
    assert files(box) == before
    assert not (box.project / "new").exists()
    await session.call("configure", model="chat/m")
    await session.turn()
    (function,) = (each["function"] for message in box.messages() for each in message.get("tool_calls", ()))
    assert json.loads(function["arguments"]) == {"patch": text}
    assert b"grammar" not in box.model.requests[-1].raw


async def test_rules_judge_each_file_and_errors_quote_none_that_must_be_asked_for(box):
    box.configure("[permissions]\ndeny = ['Write', 'edit(locked/**)']\nask = ['read(private)']")
    for name in "a", "locked/b", "private":
        box.write(name, "top secret\n")
    change = "*** Update File: a\n-top secret\n+open"
    denied = [patch(change, each) for each in ("*** Add File: n\n+x", "*** Update File: locked/b\n+x")]
    calls = [call("apply_patch", input=each) for each in denied]
    calls.append(call("shell", command=f"apply_patch <<'EOF'\n{patch(change)}\nEOF"))
    calls.append(call("apply_patch", patch=patch("*** Update File: private\n-top secre")))
    session = await box.session(Reply(calls=calls), mode="sandbox-edit", tools=["apply_patch", "shell"])
    await session.turn()
    assert [result["status"] for result in session.all("tool_result")] == ["denied", "denied", "ok"]
    assert session.all("approval_requested")[0]["preview"]["kind"] == "text"
    assert files(box) == {"a": "open\n", "locked/b": "top secret\n", "private": "top secret\n"}


SECOND_WRITE_FAILS = """
import errno, os, signal
from harness_server.workspace.checkpoints.restoring import Write
def failing(write, apply=Write.apply, errors=[OSError(errno.ENOSPC, "No space left")], os=os, signal=signal):
    if write.path.endswith("/b"):
        if errors:
            raise errors.pop()
        os.kill(os.getpid(), signal.SIGKILL)
    apply(write)
Write.apply = failing
"""


async def test_a_full_disk_leaves_every_file_and_a_killed_daemon_s_patch_is_finished(own_box):
    box = own_box
    box.start(patch=SECOND_WRITE_FAILS)
    before = {name: box.write(name, "1\n").read_text() for name in "ab"}
    both = call("apply_patch", patch=patch(*(f"*** Update File: {name}\n-1\n+2" for name in "ab")))
    session = await box.session(both, "full", both, "done", mode="sandbox-edit", tools=["apply_patch"])
    await session.turn()
    assert "No space left" in outputs(session)[0]
    assert files(box) == before
    await session.send()
    await eventually(lambda: not box.running)
    assert (files(box)["a"], files(box)["b"]) == ("2\n", "1\n")
    session = await box.restart(session)
    await session.stopped()
    assert session.all("tool_result")[-1]["status"] == "ok"
    assert files(box) == {"a": "2\n", "b": "2\n"}
    await session.call("undo")
    assert files(box) == before


async def test_an_edit_goes_through_after_the_session_s_own_formatter_but_not_after_someone_else(box):
    file = box.write("a", "x=1\ny\nz\nw\n")
    edits = [
        call("edit_file", path="a", old_string="y", new_string="Y"),
        call("apply_patch", patch=patch("*** Update File: a\n-z\n+Z")),
        call("write_file", path="a", content=""),
    ]
    last = call("edit_file", path="a", old_string="w", new_string="W")
    box.write("format.sh", "sed s/=/' = '/ a > b; mv b a")
    tidy, tools = (
        call("shell", command="sh format.sh"),
        ["read_file", "shell", "edit_file", "write_file", "apply_patch"],
    )
    steps = call("read_file", path="a"), tidy, Reply(calls=edits), "done", tidy, last, "done"
    session = await box.session(*steps, mode="full-access", tools=tools)
    await session.turn()
    assert "You need not read them again" in box.messages(2)[-1]["content"]
    file.write_text(file.read_text() + "mine\n")
    await session.turn()
    assert [each["status"] for each in session.all("tool_result")][2:] == ["ok", "ok", "error", "ok", "error"]
    assert file.read_text() == "x  =  1\nY\nZ\nw\nmine\n"
