import os

import pytest
from msgspec.structs import replace

from harness_server.tools.builtin import write_file
from harness_server.tools.tool import ToolError


async def test_a_new_file_gets_its_folders(caller):
    output = await caller.call("write_file", path="a/b/-c.txt", content="one\r\ntwo")
    assert output.text == "Created a/b/-c.txt (2 lines)."
    assert output.diff.startswith("--- /dev/null\n+++ b/a/b/-c.txt\n@@ -0,0 +1,2 @@\n+one")
    assert (caller.folder / "a/b/-c.txt").read_bytes() == b"one\r\ntwo"


async def test_a_proposal_creates_nothing_and_notices_a_file_that_appears(caller):
    proposal = caller.propose("write_file", path="a/b", content="x")
    assert not (caller.folder / "a").exists()
    caller.put("a/b", "")
    assert caller.propose("write_file", path="a/b", content="x").fingerprint != proposal.fingerprint


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_replaced_file_keeps_its_encoding_and_endings(caller, encoding):
    path = caller.put("a", "old\r\n".encode(encoding))
    await caller.text("write_file", path="a", content="é\nb\n")
    assert path.read_bytes() == "é\r\nb\r\n".encode(encoding)


async def test_a_file_that_was_deleted_or_became_binary_can_be_written(caller):
    await caller.text("write_file", path="a", content="1")
    (caller.folder / "a").unlink()
    await caller.text("write_file", path="a", content="2")
    caller.put("a", b"\0")
    await caller.failure("read_file", path="a")
    assert "-[binary" in (await caller.call("write_file", path="a", content="3")).diff


async def test_only_regular_files_are_written(caller):
    os.mkfifo(caller.folder / "pipe")
    for path in ("pipe", ".", "new/", ""):
        await caller.failure("write_file", path=path, content="x")


async def test_bad_syntax_is_reported_but_depth_is_no_crash(caller):
    assert "does not parse as JSON" in await caller.text("write_file", path="a.json", content="{,}")
    assert "where its line breaks should be" in await caller.text("write_file", path="a.py", content=r"a\nb")
    await caller.text("write_file", path="b.json", content="[" * 100_000)
    await caller.text("write_file", path="c.py", content="x = " + "-" * 100_000 + "1")


@pytest.mark.parametrize("shown", [None, "as it was shown"])
async def test_an_approval_does_not_cover_what_was_written_since(caller, shown):
    if shown:
        caller.put("a", shown)
    approved = caller.propose("write_file", path="a", content="mine").fingerprint
    path = caller.put("a", "another session's")
    with pytest.raises(ToolError, match="changed after the user approved"):
        await write_file.TOOL.run(
            write_file.Arguments("a", "mine"), replace(caller.context(), approved=approved)
        )
    assert path.read_text() == "another session's"
