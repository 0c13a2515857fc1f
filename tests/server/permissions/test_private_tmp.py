"""File tools and sandboxed commands share the session's /tmp, and links in it lead nowhere unjudged."""

import tempfile
from pathlib import Path

import pytest

from harness_server.permissions.access import Edit, Read
from harness_server.permissions.decide import decide
from harness_server.permissions.policy import Policy
from harness_server.permissions.private_tmp import PrivateTmp
from harness_server.permissions.rules import Rule
from support.model_server import call


@pytest.mark.parametrize(
    ("target", "reached", "action"),
    [
        ("/tmp/b", "state/tmp/one/b", "allow"),
        ("../../token", "/token", "ask"),
        ("{home}/state/token", "state/token", "deny"),
        ("{home}/state/tmp/two/a", "state/tmp/two/a", "deny"),
        (".env", "state/tmp/one/.env", "ask"),
        ("private/a", "state/tmp/one/private/a", "deny"),
    ],
)
def test_a_link_is_judged_by_where_it_leads_for_a_command(tmp_path, target, reached, action):
    state = tmp_path / "state"
    tmp = PrivateTmp(state / "tmp/one", (tmp_path,))
    tmp.folder.mkdir(parents=True)
    (tmp.folder / "link").symlink_to(target.format(home=tmp_path))
    rules = (Rule("deny", "read(/tmp/private/**)", "your settings"),)
    policy = Policy("ask", Path("/project"), Path("/home"), state, state / "spill", rules=rules, tmp=tmp)
    real = tmp.resolve(Path("/tmp/link"))
    assert real == tmp_path / reached
    assert [decide(access, policy).action for access in (Read(real), Edit(real))] == [action, action]


async def test_file_tools_and_commands_share_it_unasked(box):
    steps = [
        call("write_file", path="/tmp/notes/a", content="one\n"),
        call("shell", command="cat a; echo two > /tmp/notes/b", cwd="/tmp/notes"),
        call("edit_file", path="/tmp/notes/b", old_string="two", new_string="three"),
        call("search", pattern="three", path="/tmp/notes"),
        call("list_files", path="/tmp/notes"),
        call("read_file", path="/tmp/notes/b"),
    ]
    session = await box.session(*steps, "ok")
    assert (await session.turn())["stop_reason"] == "done"
    written, printed, _, found, listed, read = (each["output"] for each in session.all("tool_result"))
    assert " /tmp/notes/a" in written
    assert (printed, found, read) == ("one\n", "/tmp/notes/b:1:three", "1\tthree")
    assert listed == "/tmp/notes/a\n/tmp/notes/b"


async def test_a_file_that_only_the_machine_has_needs_approval_and_is_not_overwritten(box):
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as file:
        Path(file.name).write_text("the user's\n")
        session = await box.session(call("read_file", path=file.name), "ok")
        assert (await session.turn())["stop_reason"] == "awaiting_human"
        await session.answer("allow")
        await session.stopped()
        assert session.all("tool_result")[0]["output"] == "1\tthe user's"
        other = await box.session(call("write_file", path=file.name, content="mine\n"), "ok")
        assert (await other.turn())["stop_reason"] == "done"
        assert Path(file.name).read_text() == "the user's\n"


async def test_a_redirect_through_a_link_into_the_project_asks(box):
    target = box.write("a.txt", "old\n")
    steps = call("shell", command=f"ln -s {target} /tmp/link"), call("shell", command="echo new > /tmp/link")
    session = await box.session(*steps, "ok")
    await session.turn()
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "awaiting_human"
    assert "a redirect writes a.txt" in session.all("approval_requested")[1]["reason"]


async def test_a_command_outside_the_sandbox_is_told_where_the_sessions_file_is(box):
    name = f"/tmp/{box.project.parent.name}.md"
    steps = call("write_file", path=name, content="a\n"), call("shell", command=f"cat {name}", sandbox=False)
    session = await box.session(*steps, "ok")
    await session.turn()
    await session.answer("allow")
    await session.stopped()
    real = session.all("tool_result")[1]["output"].rpartition(" is ")[2].removesuffix(".]")
    assert Path(real).read_text() == "a\n"
