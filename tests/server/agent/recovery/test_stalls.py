import pytest

from support.model_server import call
from support.repos import repository

CODE = "def area(width, height):\n    return width + height\n"
FIXED = CODE.replace("+", "*")
TASK = "area in a.py is wrong. Fix it."
MISREAD = call("read_file", path="nothing.py")


async def run(box, profile, *steps, task=TASK, mode="sandbox-edit", settings=""):
    box.configure(settings, provider=f'profile = "{profile}"')
    box.write("a.py", CODE)
    session = await box.session(*steps, mode=mode)
    assert (await session.turn(task))["stop_reason"] == "done"
    assert len(box.model.requests) == len(steps)
    return session


@pytest.mark.parametrize(
    ("steps", "task", "notice"),
    [
        ((MISREAD, "I cannot.", MISREAD, "I cannot."), TASK, "Your last call failed"),
        (("I have fixed it.", "I have fixed it."), TASK, "No file has changed"),
        (("It is 7.", "It is 7."), "Write the count to n.txt.", "n.txt does not exist"),
    ],
)
async def test_a_small_model_is_nudged_once(box, steps, task, notice):
    session = await run(box, "small", *steps, task=task)
    assert [each["reason"] for each in session.all("nudge")] == ["stalled"]
    assert sum(notice in (message["content"] or "") for message in box.messages()) == 1


@pytest.mark.parametrize(
    ("profile", "steps", "options"),
    [
        ("capable", (MISREAD, "I have fixed it."), {}),
        ("small", (call("write_file", path="a.py", content=FIXED), "I have fixed it."), {}),
        ("tiny", (f"It is:\n```\n{CODE}```",), {"task": "What does a.py do?"}),
        ("small", ("It was changed in May.",), {"task": "When did a.py last change?"}),
        ("tiny", ("I have fixed it.",), {"mode": "read-only"}),
        (
            "tiny",
            (call("write_file", path="a.py", content=FIXED), "I have fixed it."),
            {"settings": '[permissions]\ndeny = ["edit(a.py)"]'},
        ),
    ],
)
async def test_a_rightful_stop_is_left_alone(box, profile, steps, options):
    assert not (await run(box, profile, *steps, **options)).all("nudge")


async def test_a_tiny_models_slips_lose_nothing(box):
    slips = {"/nowhere/a.py": FIXED, "a.py": "return width * height\n", "./a.py": CODE, "b.json": "a: 1"}
    steps = [call("write_file", path=path, content=content) for path, content in slips.items()]
    session = await run(box, "tiny", *steps, "No.", "No.", task="Look around.")
    assert [each["output"][:12] for each in session.all("tool_result")] == ["Not written:"] * 4
    assert (box.project / "a.py").read_text() == CODE
    assert not (box.project / "b.json").exists()


async def test_a_tiny_model_may_replace_one_line_but_no_binary_file_or_test(box):
    files = {"VERSION": "1.2.3\n", "logo.bin": "\0\1", "test_a.py": CODE}
    paths = [box.write(name, text) for name, text in files.items()]
    steps = [call("write_file", path=name, content="2.0.0") for name in ("VERSION", "logo.bin")]
    await run(box, "tiny", *steps, "No.", "No.", task="Make test_a.py pass.")
    assert [path.read_text() for path in paths] == ["2.0.0\n", "\0\1", CODE]
    assert all("tools" in request.body for request in box.model.requests)


async def test_a_tiny_model_writes_the_file_as_text_and_the_case_replays(box):
    slip = call("write_file", path="a.py", content="x")
    session = await run(box, "tiny", slip, CODE, f"Here:\n```python\n{FIXED}```\nEnjoy.", "Fixed.")
    assert (box.project / "a.py").read_text() == FIXED
    first, rewrite, _, last = (request.body for request in box.model.requests)
    assert "tools" not in rewrite
    assert [CODE in each["content"] for each in rewrite["messages"]] == [True]
    assert last["messages"][:2] == first["messages"]
    assert [each["status"] for each in session.all("tool_result")] == ["error", "error", "ok"]
    case = str(box.project.parent / "a.case.json")
    box.cli("eval", "record", session.id, "-o", case)
    box.cli("eval", "replay", case)


async def test_a_rewrite_asks_as_any_edit_does_and_spares_the_users_edit(box):
    box.configure(provider='profile = "tiny"')
    box.write("a.py", CODE)
    session = await box.session("I have fixed it.", FIXED)
    # The model's own text is from before the user's edit, so repeating it must never work.
    again = [call("write_file", path="a.py", content=FIXED + "#" * n) for n in range(2)]
    box.model.respond = lambda request: again.pop() if again and "tools" in request.body else "No."
    await session.send(TASK)
    request = await session.next("approval_requested")
    assert "+    return width * height" in request["preview"]["text"]
    box.write("a.py", mine := CODE + "# Mine.\n")
    await session.rpc.call("approval/resolve", approval_id=request["approval_id"], decision="allow")
    assert (await session.next("turn_ended", "approval_requested"))["type"] == "turn_ended"
    assert (box.project / "a.py").read_text() == mine


async def test_a_larger_model_that_takes_over_is_said_to_lack_tools(box):
    session = await run(box, "tiny", "Hello.", task="Hello")
    box.configure(provider='profile = "capable"')
    box.model.script("One.", "Two.")
    await session.turn()
    await session.turn()
    assert ["three tools" in each["message"] for each in session.all("warning")] == [True]


async def test_no_rewrite_of_a_file_that_is_done_or_spared_or_shown_in_part(box):
    repository(box.project, {".gitignore": "a.py\n", "b.py": CODE, "c.txt": "word " * 500})
    session = await run(box, "tiny", call("write_file", path="a.py", content=FIXED), "I have fixed it.")
    box.model.respond = lambda request: "Try:\n```\nx\n```"
    await session.turn("Fix the bug, but do not edit b.py.")
    await session.turn("Add a line to c.txt.")
    assert not session.all("nudge")
