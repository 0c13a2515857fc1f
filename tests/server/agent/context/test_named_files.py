import pytest

from harness_server.common.named_paths import named_paths
from support.model_server import call


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("Fix a.py.", "a.py"),
        ("see src/a.py:12:3, please", "src/a.py"),
        ("`python3 -m x ./a.py` fails", "./a.py"),
        ("(in [docs/a.md])", "docs/a.md"),
        ("it's in 'my notes.txt'", "my notes.txt"),
        ("app/[id]/page.tsx is slow", "app/[id]/page.tsx"),
        ("Add it to .gitignore", ".gitignore"),
        ("the Makefile's test target", "Makefile"),
        ("tests/test_a.py::test_b fails", "tests/test_a.py"),
        ("“café.md”", "café.md"),
    ],
)
def test_a_path_is_found_as_people_write_it(text, path):
    assert path in named_paths(text)


def attached(session):
    return [[file["path"] for file in event["attachments"]] for event in session.all("files_attached")]


@pytest.mark.parametrize("mode", ["ask", "full-access"])
async def test_only_what_may_be_read_unasked_is_attached(box, mode):
    names = ["sub/a.py", ".env", "denied.txt", "asked.txt", "../outside.txt"]
    for name in names:
        box.write(name, f"X = 'inside {name}'\n")
    box.write("sub/AGENTS.md", "Rules of sub.")
    box.write("large.txt", "inside\n" * 4000)
    box.write("binary.dat", "inside\0")
    (box.project / "link.txt").symlink_to("denied.txt")
    box.configure(
        '[permissions]\ndeny = ["read(denied.txt)"]\nask = ["read(asked.txt)"]\nallow = ["read(.env)"]'
    )
    session = await box.session("ok", mode=mode)
    await session.turn(f"See {', '.join(names)}, link.txt, large.txt, binary.dat and missing.py.")
    sent = "".join(message["content"] for message in box.messages())
    assert attached(session) == [["sub/a.py"]]
    assert sent.count("inside") == 1
    assert "1\tX = 'inside sub/a.py'" in sent
    assert "Rules of sub." in sent


async def test_an_attached_file_counts_as_read(box):
    box.write("a.py", "x = 1\n")
    overwrite = call("write_file", path="a.py", content="x = 3\n")
    session = await box.session("one", "two", overwrite, "three", "four", mode="sandbox-edit")
    await session.turn("Explain a.py")
    await session.turn("More on a.py")
    assert attached(session) == [["a.py"]]
    box.write("a.py", "x = 2\n")
    await session.turn("Change it")
    assert (box.project / "a.py").read_text() == "x = 2\n"
    await session.turn("Look at a.py now")
    assert "x = 2" in box.messages()[-1]["content"]


async def test_nothing_is_attached_past_a_hook_that_watches_reads(box):
    box.write("a.py", "x = 1\n")
    box.configure('[[hooks]]\nevent = "PreToolUse"\nmatcher = "Read"\ncommand = "exit 2"')
    session = await box.session("ok")
    await session.turn("Explain a.py")
    assert not attached(session)


async def test_a_compaction_that_drops_a_file_does_not_let_an_older_read_overwrite_it(box):
    box.write("a.py", "x = 1\n")
    steps = call("read_file", path="a.py"), "word " * 2000, "two", "Notes."
    stale = call("write_file", path="a.py", content="x = 1\ny = 1\n")
    session = await box.session(*steps, stale, "three", mode="sandbox-edit")
    await session.turn("Look around")
    box.write("a.py", "x = 2\n")
    await session.turn("Look at a.py")
    await session.call("compact")
    await session.next("compacted")
    await session.turn("Add y")
    assert [each["status"] for each in session.all("tool_result")] == ["ok", "error"]


async def test_messages_that_arrive_together_each_get_their_files(box):
    for name in "a.py", "b.py":
        box.write(name, "x = 1\n")
    session = await box.session(call("write_file", path="c.py", content=""), "ok")
    await session.send("Go")
    await session.next("approval_requested")
    for name in "a.py", "b.py":
        await session.send(f"See {name}", delivery="steer")
    await session.answer("allow")
    await session.next("turn_ended")
    assert attached(session) == [["a.py", "b.py"]]
