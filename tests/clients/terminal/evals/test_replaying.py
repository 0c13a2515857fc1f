import json
import subprocess
from pathlib import Path

import pytest

from harness import Answer, InvalidParams
from harness_cli.evals.cases import Answer as Recorded
from harness_cli.evals.cases import Call, Case, Step, Turn, encode_case, load_case
from harness_cli.evals.recording import record
from harness_cli.evals.replaying import replay
from harness_protocol.values import Restrictions
from support.model_server import Call as RawCall
from support.model_server import call

# Recorded from granite-4.0-350m on llama.cpp.
REAL = Path(__file__).with_name("small-model.case.json")


def test_a_real_models_session_replays(box):
    assert {"read_file", "edit_file", "shell"} <= {c.tool for s in load_case(REAL).steps() for c in s.calls}
    assert "the same" in box.cli("eval", "replay", str(REAL)).stdout
    assert box.model.requests == []


def test_a_changed_result_is_named_as_the_first_difference(box):
    case = load_case(REAL)
    case.files["shapes.py"] = case.files["shapes.py"].replace("area(3, 4)", "area(3, 5)")
    (box.project / "c.json").write_bytes(encode_case(case))
    shown = box.cli("eval", "replay", "c.json", status=1).stdout
    assert "the first difference is in step 1 of" in shown
    assert "read_file shapes.py: its output differs" in shown
    assert any(line.startswith("+") and "area(3, 5)" in line for line in shown.splitlines())


async def test_a_session_is_recorded_as_it_began_with_no_secret_or_path(box, client):
    box.configure("[[checks]]\nname = 'new'\ncommand = 'grep new a.txt'\n[permissions]\ndeny = ['search']")
    secret = "hunter2-0123456789abcdef"
    for name, text in {"a.txt": "old\n", "gone.txt": "x", "notes.txt": secret, ".env": "A=b"}.items():
        box.write(name, text)
    box.model.script(
        call("read_file", path=str(box.project / "a.txt")),
        call("edit_file", path="a.txt", old_string="old", new_string="new"),
        call("search", pattern="x"),
        RawCall("shell", "{broken"),
        "Done.",
        call("shell", command="mkdir no"),
        call("shell", command="rm gone.txt; pwd | tee where.txt; echo took 0.$RANDOM s"),
        "Done again.",
    )
    session = await client.create_session(box.project, env=box.env | {"MY_TOKEN": secret})
    await session.run(f"The token is {secret}", approve=lambda request: True)
    await session.run("More", approve=lambda request: Answer("mkdir" not in request.preview.text, "Not that"))
    assert "Left out .env" in box.cli("eval", "record", "-o", "../c.json").stderr
    text = (box.project / "../c.json").read_text()
    assert secret not in text
    assert str(box.project) not in text

    box.configure()
    case = load_case(box.project / "../c.json")
    assert case.files["a.txt"] == "old\n"
    assert case.changed == {"a.txt": "new\n", "gone.txt": None, "where.txt": "{{project}}\n"}
    assert (await replay(client, case)).difference is None
    case.changed["a.txt"] = "newer\n"
    assert (await replay(client, case)).difference.what == "a.txt differs"
    case.turns[0].steps[4].checks[0].passed = False
    assert (await replay(client, case)).difference.step == 5
    case.mode = "sandbox-edit"
    assert "no longer does" in (await replay(client, case)).difference.what


async def test_a_replay_has_the_patch_tool_if_the_recorded_model_did(box, client):
    box.model.script(
        call("apply_patch", patch="*** Begin Patch\n*** Add File: a\n+x\n*** End Patch"), "Done."
    )
    session = await client.create_session(box.project, model="test/gpt-5", mode="sandbox-edit")
    await session.run("go")
    case, _ = await record(client, session)
    assert (case.changed, (await replay(client, case)).difference) == ({"a": "x\n"}, None)


async def test_a_large_project_comes_in_pages(box, client):
    for number in range(6):
        box.write(f"{number}.txt", "word\n" * 40_000)
    box.model.script("Done.")
    await (session := await client.create_session(box.project)).run("go")
    case, _ = await record(client, session)
    assert len(case.files) == 6


async def test_a_case_cannot_approve_its_way_out(box, client, tmp_path):
    box.configure(f"[permissions]\nallow = ['edit(/**)']\n[sandbox]\nwritable = ['{tmp_path}']")
    outside = tmp_path / "outside"
    tries = [
        ("write_file", {"path": str(outside), "content": "x"}),
        ("shell", {"command": f"touch {outside}", "sandbox": False}),
        ("shell", {"command": f"touch {outside}"}),
    ]
    steps = [Step(calls=[Call(tool, arguments, "ok", answer=Recorded(True))]) for tool, arguments in tries]
    case = Case(format=1, model="m", mode="full-access", turns=[Turn("go", steps)], files={}, changed={})
    replayed = await replay(client, case)
    assert "is now denied" in replayed.difference.what
    events = await (await client.session(replayed.session_id)).events()
    assert [event.status for event in events if hasattr(event, "status")][:2] == ["denied", "denied"]
    assert not outside.exists()


async def test_a_confined_session_cannot_have_full_access(box, client):
    session = await client.create_session(box.project, restrictions=Restrictions(confined=True))
    with pytest.raises(InvalidParams, match="needs the sandbox"):
        await session.configure(mode="full-access")


@pytest.mark.parametrize("name", ["../up", "/abs", "a/../../up", ".git/config"])
def test_a_case_cannot_name_a_file_outside_its_copy(tmp_path, name):
    (path := tmp_path / "c.json").write_text(json.dumps(json.loads(REAL.read_text()) | {"files": {name: ""}}))
    with pytest.raises(InvalidParams, match="not a case"):
        load_case(path)


async def test_a_session_in_a_subfolder_differs_only_when_something_did(box, client):
    subprocess.run(["git", "init", "-q", box.project], check=True)
    box.write("top.txt", "wait 30s for {{project}}-dev in {{=home}}\n")
    box.write("a/b/x.txt", "x\n")
    box.model.script(
        call("read_file", path="../../top.txt"),
        call("shell", command="pwd; wc -c ../../top.txt >size.txt"),
        call("frobnicate"),
        "Done.",
    )
    session = await client.create_session(box.project / "a/b", mode="sandbox-edit", env=box.env)
    await session.run("go")
    case, _ = await record(client, session)
    assert (case.folder, list(case.changed)) == ("a/b", ["a/b/size.txt"])
    assert (await replay(client, case)).difference is None
    case.files["top.txt"] = case.files["top.txt"].replace("30s", "60s")
    assert (await replay(client, case)).difference.step == 1
    case.folder = "{{home}}"
    with pytest.raises(InvalidParams, match="cannot be laid out"):
        await replay(client, case)
